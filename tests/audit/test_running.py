"""How an audit runs: its configuration, its limits, its front ends, and the data that it lends."""

import random
import xml.etree.ElementTree as ET

import pytest

import pgrig
from pgrig.audit.nodes import Use, uses_in
from pgrig.audit.replaying import shortest
from pgrig.calls.literals import strings_in
from pgrig.calls.values import quoted
from pgrig.scratch import Scratch
from tests.audit.projects import in_c, text_type

DAY = "create function day_of(t timestamptz) returns date language sql immutable as 'select t::date';\n"
ACCEPT = '[[audit.accept]]\nrule = "{}"\nobject = "{}"\nreason = "until 2.0"\n'


def test_an_accepted_finding_passes_and_a_stale_entry_fails(project):
    repository = project({"probe--1.sql": DAY, "pgrig.toml": ACCEPT.format("labels/*", "day_of")})
    repository.run("audit", "labels").expect(0, "until 2.0", "no findings, 1 accepted")
    repository.write({"probe--1.sql": DAY.replace("immutable", "stable")})
    repository.run("audit", "labels").expect(1, "STALE", "pgrig.toml:3", "finds nothing in it")
    repository.run("audit", "meta").expect(0)
    repository.write({"pgrig.toml": ACCEPT.format("label", "day_of")})
    repository.run("audit").expect(2, "there is no rule 'label'")
    repository.run("audit", "nothing").expect(2, "no rule matches 'nothing'")


def test_a_skipped_function_is_named_and_never_called(project):
    skip = '[audit.skip]\nday_of = "it sends mail"\ngone = "it was removed"\n'
    repository = project({"probe--1.sql": DAY, "pgrig.toml": skip})
    repository.run("audit", "crash", "immutable").expect(
        1, "pgrig.toml: it sends mail", "'gone' is skipped, but there is no such", never=["IMMUTABLE, but"]
    )


def test_the_same_seed_makes_the_same_calls_and_no_literal_of_the_tests_becomes_text(project, tmp_path):
    source = """Datum note(PG_FUNCTION_ARGS) {
    FILE *file = fopen(getenv("PROBE_NOTES"), "a");
    fprintf(file, "%.40s %d\\n", text_to_cstring(PG_GETARG_TEXT_PP(0)), PG_GETARG_INT32(1));
    fclose(file);
    PG_RETURN_INT32(0);
}
"""
    sql = text_type("word") + "create function note(word, int) returns int strict AS_C;"
    sql += "create function note(text, int) returns int strict AS_C;"
    test = "select note('/etc/secret', 1), note('db.example.org'::word, 1), note('plain'::word, 1);"
    repository = project(in_c(sql, source) | {"spec/a.sql": test})
    with Scratch() as scratch:
        notes = scratch.server_folder("notes") / "calls"

        def calls(*options):
            notes.unlink(missing_ok=True)
            repository.run("audit", "crash", *options, env={"PROBE_NOTES": str(notes)}).expect(0)
            return set(notes.read_bytes().splitlines())

        first = calls()
        assert first == calls("-j", "1") != calls("--seed", "2")
        assert len(calls("--time", "0.5")) > len(first)
    assert b"plain 1" in first
    assert [it for it in first if b"secret" in it or b"example" in it] == []


def test_it_gives_results_to_python_and_to_reports_on_several_majors(project):
    repository = project({"probe--1.sql": DAY})
    (result,) = pgrig.run_audit(only=["immutable"], root=repository.root)
    assert (result.name, [it.line for it in result.failures]) == ("labels/immutable", [1])
    run = repository.run("audit", "immutable", "--pg", "13,18", "--junit", "out.xml")
    run.expect(1, "pg13/labels/immutable", "rerun: pgrig audit labels/immutable --pg 13", "as on Postgres 13")
    assert len(ET.parse(repository.root / "out.xml").findall(".//failure")) == 2


RATIO = """create type ratio;
create function ratio_in(cstring) returns ratio language internal immutable strict as 'float8in';
create function ratio_out(ratio) returns cstring immutable strict AS_C;
create type ratio (input = ratio_in, output = ratio_out, like = float8);
"""


@pytest.mark.parametrize(("digits", "status"), [(6, 1), (17, 0)])
def test_a_roundtrip_with_no_seed_gets_values_of_the_own_types(project, digits, status):
    printed = f'psprintf("%.{digits}g", PG_GETARG_FLOAT8(0))'
    source = f"Datum ratio_out(PG_FUNCTION_ARGS) {{ PG_RETURN_CSTRING({printed}); }}"
    project(in_c(RATIO, source)).run("roundtrip").expect(status, "values of ratio")


@pytest.mark.parametrize(("order", "status"), [("b::text, a::text", 1), ("a::text, b::text", 0)])
def test_the_newest_upgrade_path_gets_them_with_an_index(project, order, status):
    compare = """create or replace function tag_cmp(a tag, b tag) returns int language sql immutable strict
      as 'select bttextcmp({} collate "C")';"""
    rest = """create function tag_lt(tag, tag) returns bool language sql immutable
      as 'select tag_cmp($1, $2) < 0';
      create operator < (leftarg = tag, rightarg = tag, function = tag_lt);
      create operator class tag_ops for type tag using btree as operator 1 <, function 1 tag_cmp(tag, tag);"""
    files = {
        "probe.control": "default_version = '2'\n",
        "probe--1.sql": text_type("tag") + compare.format("a::text, b::text") + rest,
        "probe--2.sql": text_type("tag") + compare.format(order) + rest,
        "probe--1--2.sql": compare.format(order),
    }
    project(files).run("check-upgrade").expect(status, "version 1 gets", *["REINDEX"] * status)


def test_shrinking_keeps_just_what_a_failure_needs():
    chance = random.Random(1)
    for _ in range(200):
        items = list(range(chance.randint(2, 60)))
        needed = set(chance.sample(items, chance.randint(1, 2)))
        assert shortest(items, needed.issubset, 500) == sorted(needed)


def test_quoted_text_is_found_again_as_a_literal():
    chance = random.Random(1)
    for _ in range(500):
        text = "".join(chance.choices("a'\\\"$;-é ", k=chance.randint(0, 8)))
        assert text in strings_in(f"select {quoted(text)}, 'b' -- 'c")


def test_a_tree_gives_the_types_of_arguments_as_they_were_written():
    cast = "{RELABELTYPE :arg {VAR :vartype 1043} :resulttype 25 :relabelformat 2}"
    tree = f"{{FUNCEXPR :funcid 870 :funcresulttype 25 :funcformat 0 :name a\\(\\ b :args ({cast})}}"
    assert list(uses_in(tree)) == [Use("function", 870, (1043,), 25)]


def test_a_crash_that_two_rules_meet_is_one_finding(project):
    source = """#include "postgres.h"
#include "fmgr.h"
PG_MODULE_MAGIC;
PG_FUNCTION_INFO_V1(step);
Datum step(PG_FUNCTION_ARGS)
{
    PG_RETURN_INT32(PG_ARGISNULL(1) ? *(volatile int *) 0 : Max(PG_GETARG_INT32(0), PG_GETARG_INT32(1)));
}
"""
    script = """create function step(int, int) returns int language c as 'probe';
        create aggregate most(int) (sfunc = step, stype = int, initcond = 0, combinefunc = int4larger);"""
    makefile = (
        "MODULES = probe\nEXTENSION = probe\nDATA = probe--1.sql\n"
        "PGXS := $(shell $(PG_CONFIG) --pgxs)\ninclude $(PGXS)\n"
    )
    run = project({"probe.c": source, "probe--1.sql": script, "Makefile": makefile}).run(
        "audit", "-v", "crash", "aggregate"
    )
    run.expect(1, "as calls/crash shows", "transition and final", "2 findings")
