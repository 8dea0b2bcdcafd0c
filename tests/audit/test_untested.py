"""A rule is never ok for an object that it could not put to the test, or that crashed the server."""

import pytest

from tests.audit.projects import in_c, operator, text_type

REFUSES = "language plpgsql immutable strict as $$begin raise 'not yet'; end$$;"
TEXTS = {"spec/a.sql": "select 'a'::word, 'b'::word;"}
EQUAL = operator("=", "word_eq", "word", "a::text = b::text")
BINARY = """create type word;
create function word_in(cstring) returns word language internal immutable strict as 'textin';
create function word_out(word) returns cstring language internal immutable strict as 'textout';
create function word_recv(internal) returns word language internal immutable strict as 'textrecv';
create function word_send(word) returns bytea strict immutable AS_C;
create type word (input = word_in, output = word_out, receive = word_recv, send = word_send, like = text);
"""
BTREE = """create function word_cmp(a word, b word) returns int language plpgsql immutable strict as $$begin
  {} return bttextcmp(a::text collate "C", b::text); end$$;
create operator class word_ops default for type word using btree as
  operator 3 =, {} function 1 word_cmp(word, word);
"""
FAILS_WHEN_LARGE = "if pg_relation_size(to_regclass('pg_temp.t')) > 30000 then raise 'too many'; end if;"
BROKEN_LESS = f"""create function word_lt(word, word) returns bool {REFUSES}
create operator < (leftarg = word, rightarg = word, function = word_lt);"""
UNTESTED = {
    "types/binary": (
        in_c(BINARY, 'Datum word_send(PG_FUNCTION_ARGS) { elog(ERROR, "not yet"); }\n'),
        "none of the values could be sent",
    ),
    "types/negator": (
        {
            "probe--1.sql": text_type("word")
            + f"create function word_ne(word, word) returns bool {REFUSES}"
            + "create operator <> (leftarg = word, rightarg = word, function = word_ne, negator = =);"
            + operator("=", "word_eq", "word", "a::text = b::text", ", negator = <>")
        },
        "it compared none of the values",
    ),
    "types/order": (
        {"probe--1.sql": text_type("word") + EQUAL + BROKEN_LESS + BTREE.format("", "operator 1 <,")},
        "it compared none of the values",
    ),
    "types/index": (
        {"probe--1.sql": text_type("word") + EQUAL + BTREE.format(FAILS_WHEN_LARGE, "")},
        "a large index could not be made: too many",
    ),
}


@pytest.mark.parametrize("rule", UNTESTED)
def test_what_could_not_be_tested_is_a_visible_skip(project, rule):
    files, reason = UNTESTED[rule]
    project(files | TEXTS).run("audit", rule).expect(0, reason)


def test_a_function_is_not_ok_if_no_table_could_hold_its_arguments(project):
    sql = """create function width(text) returns int strict immutable AS_C;
    create function refuse() returns event_trigger language plpgsql as $$begin raise 'no tables'; end$$;
    create event trigger refuse on ddl_command_start when tag in ('CREATE TABLE AS')
    execute function refuse();"""
    repository = project(in_c(sql, "Datum width(PG_FUNCTION_ARGS) { PG_RETURN_INT32(1); }\n"))
    repository.run("audit", "calls/stored").expect(0, "its arguments could not be stored: no tables")


@pytest.mark.parametrize(
    ("rule", "control", "when"),
    [
        ("install/owner", "trusted = true", "session_user = 'database_owner'"),
        ("install/schema", "", "current_schema like 'Odd%'"),
    ],
)
def test_an_install_that_crashes_is_a_finding(project, rule, control, when):
    sql = f"create function die() returns int AS_C; select die() where {when};"
    files = in_c(sql, "Datum die(PG_FUNCTION_ARGS) { abort(); }\n") | {
        "pgrig.toml": "audit.skip.die = 'it dies'"
    }
    files["probe.control"] += control
    project(files).run("audit", rule).expect(1, f"FAIL  {rule}", "signal 6")
