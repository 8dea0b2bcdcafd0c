"""Annotations and the job summary, read as GitHub's runner and its Markdown renderer read them."""

import random
import re
from html.parser import HTMLParser
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt

from pgrig.redact import disarm
from pgrig.report.github.annotations import workflow_commands
from pgrig.report.github.problems import problems_of
from pgrig.report.github.summary import MAX_STEP_BYTES, append_summary
from pgrig.results import Check, Result, Status
from tests.conftest import Repository

FAILING = "select tap.plan(1);\nselect tap.is(double_it(2), 5, 'doubles');\n"


def commands(log):
    """Each line that the runner would obey, as its name, properties and message."""
    found = []
    for line in re.split(r"\r\n|\r|\n", log):
        if command := re.match(r"\s*::([\w-]+)(?: (.*?))?::(.*)", line):
            pairs = [it.split("=", 1) for it in (command[2] or "").split(",") if "=" in it]
            found.append((command[1], {key: unquote(it) for key, it in pairs}, unquote(command[3])))
        elif older := re.search(r"##\[([\w-]+)", line):
            found.append((older[1], {}, line))
    return found


class Rendered(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(MarkdownIt().enable("table").render(path.read_text()))

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def summary(tmp_path):
    return tmp_path / "summary.md"


@pytest.fixture
def runner(tmp_path, summary):
    return {
        "GITHUB_ACTIONS": "true",
        "GITHUB_WORKSPACE": str(tmp_path),
        "GITHUB_STEP_SUMMARY": str(summary),
        "GITHUB_SERVER_URL": "https://github.invalid",
        "GITHUB_REPOSITORY": "a/b",
        "GITHUB_SHA": "abc",
    }


def test_a_failure_is_annotated_from_the_top_of_the_checkout(project, runner, summary):
    skipped = "\\echo 1..0 # SKIP no network\n"
    repo = project({"spec/a.sql": FAILING, "spec/b.sql": skipped}, "checkout/my, ext")
    Repository(repo.root.parent).git("init")
    summary.write_text("an earlier step's words")
    run = Repository(repo.root / "spec").run("test", "--pg", "17,18", env=runner).expect(1)
    ((level, properties, message),) = commands(run.output)
    assert (level, properties) == (
        "error",
        {"file": "my, ext/spec/a.sql", "line": "2", "title": "pg17/a, pg18/a"},
    )
    assert message.splitlines() == ["doubles", "have: 4", "want: 5", "rerun: pgrig test a --pg 17 --keep"]
    text = Rendered(summary).text
    assert all(it in text for it in ("earlier step's", "Failed: 0 passed, 2 failed", "want: 5", "no network"))
    assert 'href="https://github.invalid/a/b/blob/abc/my%2C%20ext/spec/a.sql#L2"' in summary.read_text()


def test_what_a_test_prints_is_no_command_no_markup_and_no_secret(project, runner, summary):
    said = (
        "x\n::add-mask::a\n \t::stop-commands::b\n##[error]c %0A\n\n</pre><img src=x> [d](e)\ncanary,8f%3a1c"
    )
    spec = f"select tap.plan(1); do $$ begin raise exception '%', $said${said}$said$; end $$;"
    repo = project({"spec/a.sql": spec})
    env = runner | {"API_TOKEN": "canary,8f%3a1c"}
    in_a_test = repo.run("test", env=env).expect(1, never=["canary"])
    in_the_install = repo.write({"probe--1.sql": spec[19:]}).run("test", env=env).expect(2, never=["canary"])
    for run in (in_a_test, in_the_install):
        ((level, _, message),) = commands(run.output)
        assert level == "error" and "::add-mask::a\n" in message and "c %0A" in message
    page = Rendered(summary)
    assert page.tags == {"h3", "p", "b", "code", "pre", "a"}
    assert page.text.count("</pre><img src=x> [d](e)") >= 2 and "canary" not in page.text


@pytest.mark.parametrize(
    ("task", "files", "status", "place"),
    [
        ("test", {"probe--1.sql": "\nselect 1/0;", "spec/a.sql": FAILING}, 2, ("probe--1.sql", "2")),
        ("doctor", {"pgrig.toml": "\ncolour = 1"}, 2, ("pgrig.toml", "2")),
        (
            "check-upgrade",
            {"probe--0.sql": "", "probe--0--1.sql": ""},
            1,
            ("probe--1.sql", "1"),
        ),
        (
            "check-upgrade",
            {"probe--0.sql": "", "probe--0--1.sql": "\n\nselect 1/0;"},
            1,
            ("probe--0--1.sql", "3"),
        ),
    ],
)
def test_other_commands_and_errors_are_annotated_at_their_lines(project, runner, task, files, status, place):
    repo = project(files)
    run = repo.run(task, env=runner | {"GITHUB_WORKSPACE": str(repo.root)}).expect(status)
    assert place in [(it.get("file"), it.get("line")) for _, it, _ in commands(run.output)]


def test_nothing_is_published_elsewhere_or_for_a_list(project, runner, summary):
    repo = project({"spec/a.sql": FAILING})
    assert commands(repo.run("test", env=runner | {"GITHUB_ACTIONS": ""}).expect(1).output) == []
    assert repo.run("test", "--list", env=runner).output == "a\n"
    repo.run("-c", "import pgrig; pgrig.run_tests()", program="python", env=runner).expect(0, never=["::"])
    assert not summary.exists()


def test_a_summary_that_cannot_be_written_leaves_the_verdict(project, runner):
    env = runner | {"GITHUB_STEP_SUMMARY": "/nowhere/summary.md"}
    project({"spec/a.sql": FAILING.replace("5", "4")}).run("test", env=env).expect(0, "no job summary")


def test_one_broken_file_does_not_crowd_out_the_others(summary):
    def failed(name, checks):
        return Result(
            name, Status.FAIL, checks=[Check(f"{name}{n} " * 2000, Status.FAIL) for n in range(checks)]
        )

    problems = problems_of([failed("a", 100), failed("b", 1)])
    found = commands("\n".join(workflow_commands("error", problems)))
    assert [it["title"] for _, it, _ in found] == ["a", "b", *"a" * 7, "pgrig"]
    assert "92 more" in found[-1][2]
    for _ in range(40):
        append_summary(str(summary), "pgrig test", "Failed", problems, [])
    assert summary.stat().st_size + 5000 > MAX_STEP_BYTES - 1000 and summary.stat().st_size <= MAX_STEP_BYTES
    assert "The rest is in the log" in Rendered(summary).text


def test_no_text_is_left_that_the_runner_would_obey(monkeypatch):
    chance = random.Random(5)
    pieces = ["::", ":", "error", " ", "\n", "\r", "\u00a0", "#", "##[", "]", "x=1"]
    texts = ["".join(chance.choices(pieces, k=12)) for _ in range(3000)]
    assert sum(bool(commands(it)) for it in texts) > 100 and list(map(disarm, texts)) == texts
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    assert [it for it in texts if commands(disarm(it))] == []
    assert disarm("  ::text,\n") == "  ::text,\n"
