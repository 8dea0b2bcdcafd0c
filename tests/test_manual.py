"""The manual, held to the code: its tables, its examples and its links."""

import ast
import json
import re
import shlex
import tomllib
from pathlib import Path
from typing import get_args
from urllib.parse import unquote

import msgspec
import pytest
import yaml
from markdown_it import MarkdownIt

from pgrig.bench.folder import BenchConfig
from pgrig.cases.differential.declaration import Declaration, Null
from pgrig.cli.builtin import TASKS
from pgrig.cli.parser import parse, task_named
from pgrig.config import Config
from pgrig.config.decoding import Table
from pgrig.contracts.assertions import Assertions, Contract
from pgrig.contracts.capabilities import Capabilities
from pgrig.mutation.named import MutantsFile
from pgrig.options import flag_of

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
SOURCES = sorted((ROOT / "lib").rglob("*.py"))
MARKDOWN = MarkdownIt().enable("table")
TOKENS = {page: MARKDOWN.parse(page.read_text()) for page in PAGES}


def name_of(page):
    return str(page.relative_to(ROOT))


def spans(text):
    return re.findall(r"`([^`]+)`", text)


def sections(name):
    """The text under each heading of a reference page."""
    text = re.sub(r"```.*?```", "", (DOCS / "reference" / name).read_text(), flags=re.DOTALL)
    parts = re.split(r"^#+ (.*)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def rows(text, header):
    """The cells of each table whose header starts so."""
    tables = re.findall(rf"^\| {re.escape(header)}.*\n\|-.*\n((?:\|.*\n)+)", text, flags=re.MULTILINE)
    return [[cell.strip() for cell in line.split("|")[1:-1]] for it in tables for line in it.splitlines()]


def links(page):
    inline = [child for token in TOKENS[page] for child in token.children or []]
    addresses = [unquote(it.attrs["href"]) for it in inline if it.type == "link_open"]
    local = [it.partition("#") for it in addresses if "://" not in it]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in local]


def anchors(page):
    """As GitHub makes them."""
    tokens = TOKENS[page]
    titles = [tokens[at + 1].content for at, it in enumerate(tokens) if it.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def blocks(*languages):
    found = [(page, it) for page in PAGES for it in TOKENS[page] if it.type == "fence"]
    return [(f"{name_of(page)}:{it.map[0] + 1}", it.content) for page, it in found if it.info in languages]


def table_in(annotation):
    """The Table that a field holds, whether alone, in a list or by name."""
    if isinstance(annotation, type) and issubclass(annotation, Table) and annotation is not Null:
        return annotation
    return next(filter(None, map(table_in, get_args(annotation))), None)


def fields_of(table, prefix=""):
    """Each key that holds a value, as `services.ready.http`."""
    found = {}
    for field in msgspec.structs.fields(table):
        inner, key = table_in(field.type), prefix + field.encode_name
        found |= fields_of(inner, f"{key}.") if inner else {key: field}
    return found


def default_of(field):
    if field.required:
        return "required"
    value = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    return "" if value in (None, [], "") or isinstance(value, dict) else f"`{json.dumps(value)}`"


def test_every_link_resolves():
    broken = [
        f"{name_of(page)}: {target}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_every_page():
    assert set(DOCS.rglob("*.md")) - {target for target, _ in links(ROOT / "README.md")} == set()


def test_every_page_that_the_code_names_exists():
    named = {it for path in SOURCES for it in re.findall(r"docs/[\w/-]+\.md", path.read_text())}
    assert named and [it for it in named if not (ROOT / it).exists()] == []


def test_every_page_for_users_has_an_example_before_its_first_subheading():
    pages = [*DOCS.glob("how-to/*.md"), *DOCS.glob("reference/*.md")]
    assert [name_of(it) for it in pages if "\n```" not in it.read_text().partition("\n## ")[0]] == []


@pytest.mark.parametrize("task", sorted(TASKS))
def test_the_option_tables_match_the_tasks(task):
    page = sections("commands.md")
    own = [row[0] for row in rows(page[f"`{task}`"], "Option")]
    shared = {spans(row[0])[-1].split()[0]: row[0] for row in rows(page["Shared options"], "Option")}
    named = spans("".join(re.findall(r"^Shared options:.*", page[f"`{task}`"], flags=re.MULTILINE)))
    documented = [[it.split()[0] for it in spans(cell)] for cell in own + [shared[it] for it in named]]
    options = [(it.metadata["about"].short, flag_of(it.name)) for it in TASKS[task].fields]
    assert sorted(documented) == sorted([f"-{short}", flag] if short else [flag] for short, flag in options)


@pytest.mark.parametrize(
    ("page", "table"),
    [
        ("configuration.md", Config),
        ("bench.md", BenchConfig),
        ("differential.md", Declaration),
        ("mutation.md", MutantsFile),
    ],
)
def test_the_key_tables_match_the_configuration(page, table):
    documented = {}
    for title, text in sections(page).items():
        prefix = "".join(f"{it.strip('[]').removesuffix('.NAME')}." for it in spans(title))
        documented |= {prefix + key: row[1] for row in rows(text, "Key | Default") for key in spans(row[0])}
    assert documented == {key: default_of(field) for key, field in fields_of(table).items()}


def test_the_table_of_assertions_matches_the_contract():
    documented = {
        f"{spans(group)[0]}.{key}": key in spans(required)
        for group, required, optional in rows(sections("contracts.md")["Assertions"], "Under `verify`")
        for key in spans(required + optional)
    }
    del documented["tables.columns"]  # it has a row of its own
    assert documented == {key: field.required for key, field in fields_of(Assertions).items()}


def test_the_table_of_sessions_matches_nox():
    functions = ast.walk(ast.parse((ROOT / "lib/pgrig/cli/sessions.py").read_text()))
    registered = {
        f"`{it.name}`": "No" if "default=False" in ast.unparse(it.decorator_list[0]) else "Yes"
        for it in functions
        if isinstance(it, ast.FunctionDef) and it.decorator_list
    }
    assert {row[0]: row[2] for row in rows(sections("commands.md")["nox sessions"], "Session")} == registered


def test_the_table_of_variables_has_pgrigs_own():
    used = {it for path in SOURCES for it in re.findall(r'"((?:PGRIG|BENCH)_[A-Z_]+)"', path.read_text())}
    table = rows(sections("configuration.md")["Environment"], "Variable")
    documented = {it for row in table for it in spans(row[0]) if it.startswith(("PGRIG_", "BENCH_"))}
    set_by_pgrig = {"PGRIG_MARK", "PGRIG_OUTPUT", "PGRIG_INSTALLING", "PGRIG_PG_CONFIG"}
    assert documented == used - set_by_pgrig


def test_the_table_of_inputs_matches_the_action():
    inputs = yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]
    documented = {row[0]: row[1].strip("`") for row in rows((DOCS / "how-to/ci.md").read_text(), "Input")}
    assert documented == {f"`{name}`": it["default"] for name, it in inputs.items()}


def test_every_command_in_an_example_parses():
    lines = [line for _, text in blocks("sh", "console", "text", "yaml") for line in text.splitlines()]
    commands = [re.fullmatch(r"(?:\$ | *- run: )?(?:\w+=\S+ )*(pgrig .*)", it) for it in lines]
    assert sum(map(bool, commands)) > 40
    for command in filter(None, commands):
        _, name, *words = shlex.split(re.sub(r"\$\{\{.*?}}", "1", command[1]), comments=True)
        if not name.startswith("-"):
            parse(task_named(name), [it for it in words if it != "--help"])


def test_every_toml_example_is_a_file_that_pgrig_reads():
    def fits(text, table):
        try:
            return bool(msgspec.convert(tomllib.loads(text), table))
        except msgspec.ValidationError:
            return False

    tables = (Config, BenchConfig, Declaration, MutantsFile, Contract, Capabilities)
    examples = [(where, text) for where, text in blocks("toml") if not text.startswith("# Cargo.toml")]
    assert len(examples) > 20
    assert [where for where, text in examples if not any(fits(text, it) for it in tables)] == []
