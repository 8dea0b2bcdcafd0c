"""The tutorial, followed word for word."""

import re
from pathlib import Path

from markdown_it import MarkdownIt


def test_the_tutorial_works(project):
    repository = project({"shop.control": ""})
    name, commands = None, 0
    for token in MarkdownIt().parse((Path(__file__).parents[1] / "docs/tutorial.md").read_text()):
        if token.type == "inline" and (names := re.findall(r"`([\w/.-]+\.(?:sql|control))`", token.content)):
            name = names[-1]
        elif token.type == "fence" and token.info == "console":
            for session in token.content.split("$ pgrig ")[1:]:
                command, *shown = session.splitlines()
                repository.run(*command.split()).expect(int("1 failed" in shown[-1]), *shown)
                commands += 1
        elif token.type == "fence":
            repository.write({name: token.content})
    assert commands == 5
