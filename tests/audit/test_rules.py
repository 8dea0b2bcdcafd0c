"""Each rule finds its defect in a faulty extension, and nothing at all in the mended twin."""

import json

import pytest

from pgrig.audit.rules import RULES
from tests.audit.projects import INSTALLS, LABELS, LAWS, MOVES, NATIVE, in_c, twin

WANTED = {
    "native": (
        NATIVE,
        {
            "calls/crash": ["width(text)", "first_of(integer[])", "by_mode(text)", "pair_in(cstring)"],
            "calls/cancel": ["spin(integer)"],
            "calls/stored": ["size(bytea)"],
            "types/text": ["ratio"],
            "types/binary": ["ratio"],
            "install/recreate": ["notes_name()"],
        },
        ["probe--1.sql:1  width(text) crashes", "select width(null::text);", "in width at probe.c", "STRICT"],
    ),
    "laws": (
        LAWS,
        {
            "types/hash": ["tag_ops"],
            "types/order": [">=(tag,tag)"],
            "types/commutator": ["^@(tag,tag)"],
            "types/negator": [">=(tag,tag)"],
            "types/index": ["tag_ops"],
            "types/aggregate": ["total(bigint)"],
            "types/opclass": ["tag_ops"],
        },
        ["select 'a'::tag = 'A'::tag;  -- t", "probe--1.sql:23  ^@(tag,tag)"],
    ),
    "labels": (
        LABELS,
        {
            "calls/cancel": ["stubborn()"],
            "labels/immutable": [
                "day_of(timestamp",
                "shown(date)",
                "dice(integer)",
                "today()",
                "tenant()",
                "memory()",
            ],
            "labels/parallel": ["next_ticket(integer)"],
            "install/schema": ["rate()"],
            "privilege/definer": ["is_root(name)", "loud(text)"],
        },
        ["changes with datestyle", "the planted code ran as postgres", "let query_canceled pass"],
    ),
    "installs": (
        INSTALLS,
        {
            "install/recreate": ["probe"],
            "install/owner": ["probe"],
            "privilege/planted": ["format(text,", "concat(text,"],
            "release/archive": ["probe--1.0.0--1.1.0.sql"],
            "release/meta": ["META.json"],
        },
        ["then binds it", "then runs it", 'role "probe_reader" already exists'],
    ),
    "moves": (MOVES, {"install/relocate": ["four()"]}, ["fails once the extension has moved"]),
}


def committed(repository):
    repository.git("init")
    repository.git("add", "-A")
    repository.git("commit", "-m", "first")
    return repository


def test_every_rule_has_a_defect_here():
    tried = {rule for _, wanted, _ in WANTED.values() for rule in wanted}
    assert tried | {"release/library"} == {it.id for it in RULES}


@pytest.mark.parametrize("name", WANTED)
def test_each_defect_is_found_and_nothing_else(project, name):
    files, wanted, says = WANTED[name]
    repository = committed(project(twin(files, mended=False)))
    repository.run("audit", "--json", "out.json").expect(1, *says)
    results = json.loads((repository.root / "out.json").read_text())["results"]
    found = {
        it["name"]: [check["description"].split()[0] for check in it["checks"] if check["status"] == "fail"]
        for it in results
        if it["status"] == "fail"
    }
    assert found == wanted


@pytest.mark.parametrize("name", WANTED)
def test_the_mended_twin_is_clean(project, name):
    files, wanted, _ = WANTED[name]
    ran = [f"ok    {rule}" for rule in wanted if rule != "install/owner"]
    committed(project(twin(files, mended=True))).run("audit", *wanted).expect(0, "no findings", *ran)


def test_the_last_release_is_called_on_the_new_library(project):
    source = """Datum width(PG_FUNCTION_ARGS) {{
    PG_RETURN_INT32({});
}}
Datum size(PG_FUNCTION_ARGS) {{ PG_RETURN_INT32(VARSIZE(PG_GETARG_TEXT_P(0))); }}
Datum {}(PG_FUNCTION_ARGS) {{ PG_RETURN_INT32(1); }}
"""
    sql = """create function width({}) returns int strict AS_C; create function {}() returns int AS_C;
      create function size(text) returns int {} AS_C;"""  # which crashed in the release already
    repository = committed(project(in_c(sql.format("int", "gone", ""), source.format(4, "gone"))))
    repository.git("tag", "v1")
    new = in_c(sql.format("text", "kept", "strict"), source.format("VARSIZE(PG_GETARG_TEXT_P(0))", "kept"))
    new["probe--2.sql"] = new.pop("probe--1.sql")
    repository.write(new | {"probe.control": new["probe.control"].replace("'1'", "'2'")})
    repository.run("audit", "library").expect(
        1, "width(integer) of version 1 crashes", "gone() of version 1 fails", "2 findings"
    )


def test_no_function_is_blamed_for_postgres_or_for_its_argument(project):
    sql = """create type code;
create function code_in(cstring) returns code language internal immutable strict as 'uuid_in';
create function code_out(code) returns cstring language internal immutable strict as 'uuid_out';
create type code (input = code_in, output = code_out, like = uuid);
create function size(code) returns int language internal immutable strict as 'uuid_hash';
create function seven() returns code language sql immutable as $$select md5('7')::code$$;
create function slow() returns text language sql
  as $$select translate(repeat('1', 90000), repeat('a', 90000), '')$$;
"""
    run = project({"probe--1.sql": sql}).run("audit", "cancel", "schema")
    run.expect(1, "seven() fails when its schema is off", "1 finding", never=["size(code)", "ignores"])
