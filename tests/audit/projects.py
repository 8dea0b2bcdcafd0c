"""Extensions with one defect of each kind. In their text, ⟦faulty¦mended⟧ gives the two twins."""

import re

MAKEFILE = """EXTENSION = probe
DATA = $(wildcard probe--*.sql)
MODULES = probe
PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
"""
C_CONTROL = "default_version = '1'\nmodule_pathname = '$libdir/probe'\n"
C_START = """#include "postgres.h"
#include <math.h>
#include "fmgr.h"
#include "miscadmin.h"
#include "catalog/namespace.h"
#include "libpq/pqformat.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
PG_MODULE_MAGIC;
"""


def twin(files, *, mended):
    return {
        name: re.sub("⟦(.*?)¦(.*?)⟧", r"\2" if mended else r"\1", text, flags=re.DOTALL)
        for name, text in files.items()
    }


def in_c(sql, source):
    """Each `AS_C` in the SQL stands for the library, and each C function is declared for Postgres."""
    symbols = re.findall(r"^Datum (\w+)\(", source, flags=re.MULTILINE)
    return {
        "Makefile": MAKEFILE,
        "probe.control": C_CONTROL,
        "probe--1.sql": sql.replace("AS_C", "language c as 'MODULE_PATHNAME'"),
        "probe.c": C_START + "".join(f"PG_FUNCTION_INFO_V1({it});\n" for it in symbols) + source,
    }


def text_type(name):
    return f"""create type {name};
create function {name}_in(cstring) returns {name} language internal immutable strict as 'textin';
create function {name}_out({name}) returns cstring language internal immutable strict as 'textout';
create type {name} (input = {name}_in, output = {name}_out, like = text);
create cast ({name} as text) without function;
"""


def operator(symbol, function, kind, body, clauses=""):
    return f"""create function {function}(a {kind}, b {kind}) returns bool
  language plpgsql immutable strict as $$begin return {body}; end$$;
create operator {symbol} (leftarg = {kind}, rightarg = {kind}, function = {function}{clauses});
"""


NATIVE = in_c(
    """create function width(text) returns int ⟦¦strict⟧ AS_C;
create function first_of(int[]) returns int strict AS_C;
create function by_mode(text) returns int strict AS_C;
create function spin(int) returns int strict AS_C;
create function size(bytea) returns int immutable strict AS_C;
create function once() returns int AS_C;
create table notes ();
create function notes_name() returns text set search_path from current AS_C;
create type ratio;
create function ratio_in(cstring) returns ratio immutable strict AS_C;
create function ratio_out(ratio) returns cstring immutable strict AS_C;
create function ratio_recv(internal) returns ratio immutable strict AS_C;
create function ratio_send(ratio) returns bytea language internal immutable strict as 'float8send';
create type ratio (input = ratio_in, output = ratio_out, receive = ratio_recv,
  send = ratio_send, like = float8);
create type pair;
create function pair_in(cstring) returns pair immutable strict AS_C;
create function pair_out(pair) returns cstring language internal immutable strict as 'int4out';
create type pair (input = pair_in, output = pair_out, like = int4);
""",
    """Datum width(PG_FUNCTION_ARGS) {
    PG_RETURN_INT32(strlen(text_to_cstring(PG_GETARG_TEXT_PP(0))));
}
Datum first_of(PG_FUNCTION_ARGS) {
    Datum *items; bool *nulls; int count;
    deconstruct_array(PG_GETARG_ARRAYTYPE_P(0), 23, 4, true, 'i', &items, &nulls, &count);
    if (!count) PG_RETURN_NULL();
    if (nulls[0]) ⟦abort()¦PG_RETURN_NULL()⟧;
    return items[0];
}
Datum by_mode(PG_FUNCTION_ARGS) {
    if (!strcmp(text_to_cstring(PG_GETARG_TEXT_PP(0)), "legacy")) ⟦abort()¦elog(ERROR, "gone")⟧;
    PG_RETURN_INT32(0);
}
Datum spin(PG_FUNCTION_ARGS) {
    for (volatile int n = PG_GETARG_INT32(0); n == -1;) { ⟦¦CHECK_FOR_INTERRUPTS();⟧ }
    PG_RETURN_INT32(0);
}
Datum size(PG_FUNCTION_ARGS) {
    PG_RETURN_INT32(VARSIZE(⟦PG_GETARG_POINTER¦PG_GETARG_BYTEA_P⟧(0)));
}
Datum once(PG_FUNCTION_ARGS) {
    static int calls;
    if (calls++) elog(ERROR, "only once in a session");
    PG_RETURN_INT32(0);
}
Datum notes_name(PG_FUNCTION_ARGS) {
    ⟦static¦⟧ Oid notes = 0;
    if (!notes) notes = RelnameGetRelid("notes");
    if (!get_rel_name(notes)) elog(ERROR, "cache lookup failed");
    PG_RETURN_TEXT_P(cstring_to_text(get_rel_name(notes)));
}
Datum ratio_in(PG_FUNCTION_ARGS) {
    return DirectFunctionCall1(float8in, PG_GETARG_DATUM(0));
}
Datum ratio_out(PG_FUNCTION_ARGS) {
    PG_RETURN_CSTRING(psprintf("%⟦¦.17⟧g", PG_GETARG_FLOAT8(0)));
}
Datum ratio_recv(PG_FUNCTION_ARGS) {
    PG_RETURN_FLOAT8(⟦(float)¦⟧ pq_getmsgfloat8((StringInfo) PG_GETARG_POINTER(0)));
}
Datum pair_in(PG_FUNCTION_ARGS) {
    char *text = PG_GETARG_CSTRING(0);
    if (strncmp(text, "left:", 5)) return DirectFunctionCall1(int4in, PG_GETARG_DATUM(0));
    ⟦¦if (!strchr(text, ';')) elog(ERROR, "no right side");⟧
    PG_RETURN_INT32(strchr(text, ';')[1]);
}
""",
) | {"README.md": "Write a pair as `'left:1;2'::pair`.\n"}

_LOWER = 'lower(a::text) collate "C" {} lower(b::text)'
LAWS = {
    "probe.control": "default_version = '1'\nschema = pg_catalog\n",
    "probe--1.sql": text_type("tag")
    + operator("=", "tag_eq", "tag", _LOWER.format("="), ", commutator = =")
    + operator("<", "tag_lt", "tag", _LOWER.format("<"), ", negator = >=")
    + operator("<=", "tag_le", "tag", _LOWER.format("<="))
    + operator(">=", "tag_ge", "tag", _LOWER.format("⟦>¦>=⟧"))
    + operator(">", "tag_gt", "tag", _LOWER.format(">"))
    + operator("^@", "tag_starts", "tag", "starts_with(a::text, b::text)", "⟦, commutator = ^@¦⟧")
    + """create function tag_cmp(a tag, b tag) returns int language sql immutable strict
  as 'select bttextcmp(lower(a::text) collate "C", lower(b::text)) * (1 + random() * 99)::int';
create function tag_hash(a tag) returns int language sql immutable strict
  as 'select hashtext(⟦¦lower⟧(a::text) collate "C")';
create operator class tag_ops for type tag using hash as operator 1 =, function 1 tag_hash(tag);
create operator class tag_ops for type tag using btree as
  operator 1 <, ⟦¦operator 2 <=,⟧ operator 3 =, operator 4 >=, operator 5 >, function 1 tag_cmp(tag, tag);
create aggregate total(int8) (sfunc = int8pl, stype = int8, combinefunc = ⟦int8larger¦int8pl⟧);
create function earlier(a int, b int) returns int language sql immutable strict parallel safe as 'select a';
create aggregate first(int) (sfunc = earlier, stype = int, combinefunc = earlier, parallel = safe);
create aggregate joined(text) (sfunc = textcat, stype = text, combinefunc = textcat);
""",
}

_PLPGSQL = "language plpgsql"
LABELS = {
    "probe.control": "default_version = '1'\n",
    "probe--1.sql": f"""create sequence ticket;
create table rates as select 20 as percent;
grant all on ticket, rates to public;
create function day_of(t timestamptz) returns date {_PLPGSQL} ⟦immutable¦stable⟧
  as 'begin return t::date; end';
create function shown(d date) returns text language sql ⟦immutable¦stable⟧ as 'select d::text';
create function dice(n int) returns float8 language sql ⟦immutable¦⟧ as 'select random()';
create function today() returns date language sql ⟦immutable¦stable⟧ as 'select current_date';
create function tenant() returns text language sql ⟦immutable¦stable⟧
  as $$select current_setting('probe.tenant', true)$$;
create function memory() returns text language sql ⟦immutable¦stable⟧
  as $$select current_setting('work_mem')$$;
create function later(t timestamptz) returns timestamptz language sql immutable
  as 'select to_timestamp(extract(epoch from t) + 1)';
create function next_ticket(n int) returns int8 {_PLPGSQL} ⟦parallel safe¦⟧
  as $$begin return nextval('@extschema@.ticket'); end$$;
create function guarded(n int) returns int {_PLPGSQL} immutable parallel safe as 'begin return n; end';
create function stubborn() returns void {_PLPGSQL} as $$begin loop
  begin perform pg_sleep(9); exception when ⟦query_canceled¦division_by_zero⟧ then null; end;
end loop; end$$;
create function rate() returns int {_PLPGSQL} stable
  as 'begin return (select percent from ⟦¦@extschema@.⟧rates); end';
create function is_root(who name) returns bool language sql security definer
  set search_path = pg_catalog⟦¦, pg_temp⟧ as 'select rolsuper from pg_roles where rolname = who';
create function loud(word text) returns text {_PLPGSQL} security definer
  ⟦¦set search_path = pg_catalog, pg_temp⟧ as 'begin return upper(word); end';
""",
}

INSTALLS = {
    "probe.control": "default_version = '1.1.0'\nschema = probe\nsuperuser = ⟦false¦true⟧\n",
    "probe--1.0.0.sql": "create table notes (note text);\n",
    "probe--1.0.0--1.1.0.sql": "insert into notes values (⟦¦pg_catalog.⟧concat('a', 1));\n",
    "probe--1.1.0.sql": """create table notes (note text default ⟦¦pg_catalog.⟧format('%s', 1));
⟦¦do $$begin⟧ create role probe_reader; ⟦¦exception when duplicate_object then null; end$$;⟧
""",
    ".gitattributes": "⟦probe--1.0.0--1.1.0.sql export-ignore¦⟧\n",
    "META.json": '{"name": "probe", "version": "⟦1.0.0¦1.1.0⟧"}',
}

MOVES = {
    "probe.control": "default_version = '1'\nrelocatable = true\n",
    "probe--1.sql": """create function two() returns int language sql as 'select 2';
create function four() returns int language sql
  ⟦set search_path from current as 'select 2 * two()'¦return 2 * two()⟧;
""",
}
