"""A line of a script that ends in `-- N` must have run N times, and no other line may be counted."""

import re

CONTROL = {"probe.control": "default_version = '1'\n"}
MAKEFILE = "EXTENSION = probe\nDATA_built = probe--1.sql\n{}\n"
MAKEFILE += "PGXS := $(shell pg_config --pgxs)\ninclude $(PGXS)\n"


def spec(*lines):
    return "\n".join(
        ["select tap.no_plan();", *lines, "select tap.pass('end');", "select * from tap.finish();"]
    )


def counts(repository):
    records = (repository.root / "out.info").read_text().split("end_of_record")[:-1]
    return {
        re.search("SF:(.*)", record)[1]: {
            int(a): int(b) for a, b in re.findall(r"(?m)^DA:(\d+),(\d+)", record)
        }
        for record in records
    }


def marked(script):
    lines = enumerate(script.split("\n"), 1)
    return {number: int(found[1]) for number, line in lines if (found := re.search(r"-- (\d+)\r?$", line))}


def statements(repository, found, name, script):
    """Without the lines that are listed only because a function or branch starts there."""
    starts = set(map(int, re.findall(r"(?m)^(?:FN|BRDA):(\d+)", (repository.root / "out.info").read_text())))
    assert list(found) == [name]
    return {
        line: count for line, count in found[name].items() if line in marked(script) or line not in starts
    }


def cover(repository, *arguments, says=()):
    repository.run("coverage", "--lcov", "out.info", *arguments).expect(0, *says, never=["fail with probes"])
    return counts(repository)


EVERY_STATEMENT = """\
\\echo Use "CREATE EXTENSION" to load this file. \\quit
create table log (n int);
create function walk(n int) returns int language plpgsql as $é$
#variable_conflict use_variable
<<top>>
declare
  total int := 0;  /* ünïcode; end */
  exit int[];
  c cursor for select 1;
begin
  <<rounds>>
  for i in 1..n loop                               -- 1
    continue when i = 1;                           -- 4
    exit rounds when case when i > 3 then true end;  -- 3
    total = total + i;                             -- 2
  end loop rounds;
  exit[1] := 5;                                    -- 1
  if total > 99 then                               -- 1
    return -1;                                     -- 0
  elsif total > 0 then
    insert into log values (1), (2);               -- 1
  end if;
  get diagnostics top.total = row_count;           -- 1
  perform 1 where false;                           -- 1
  case found when true then                        -- 1
    raise 'end; %', 'if';                          -- 0
  else
    begin
      perform 1 / 0;                               -- 1
      total := 0;                                  -- 0
    exception when unique_violation then
      null;                                        -- 0
    when others then
      total := total * 10;                         -- 1
    end;
  end case;
  return total;                                    -- 1
end top $é$;
"""


def test_each_statement_is_counted_and_behaves_as_before(project):
    script = EVERY_STATEMENT.replace("\n", "\r\n")
    test = spec("begin;", "select tap.is(walk(9), 20, 'walk');", "rollback;")
    repository = project({"probe--1.sql": script, "spec/a.sql": test}, folder="my prøject")
    found = cover(repository, says=["missed 19, 26, 30-32"])
    assert statements(repository, found, "probe--1.sql", script) == marked(script)
    branches = re.findall(r"BRDA:(\d+),\d+,\d+,(.*)", (repository.root / "out.info").read_text())
    assert sorted((int(line), count) for line, count in branches) == [
        *[(13, "1"), (13, "3"), (14, "1"), (14, "2"), (18, "0"), (18, "0"), (18, "1")],
        *[(25, "0"), (25, "1"), (28, "0"), (28, "1"), (28, "1")],
    ]


EVERY_FORM = r"""
create function quoted(t text) returns text as '
begin
  if t = ''it''''s'' then     -- 1
    return ''yes'';           -- 1
  end if;
  return ''no'';              -- 0
end' language 'plpgsql' immutable;
create function escaped() returns text language plpgsql stable as E'begin\n return \'a\\b\'; end';  -- 1
create function twin(int) returns int language sql immutable as 'select $1';  -- 1
create function twin(text) returns int language sql as $$ select 0 $$;        -- 0
create function standard(n int) returns int return n + 1;                     -- 1
create function atomic() returns int begin atomic
  select case when true then 1 end;                                           -- 1
end;
create function early(n int) returns int language plpgsql as $$
declare bad int := 1 / n;
begin return bad; end$$;                                                      -- 0
create function secret() returns int language plpgsql security definer set search_path = '' as $$
begin return 1; end$$;                                                        -- 1
create procedure commits() language plpgsql as $$
begin
  commit;                                           -- 1
  set transaction isolation level repeatable read;  -- 1
  rollback;                                         -- 1
end$$;
create function built_in(int, int) returns int language internal as 'int4pl';
do $$ begin execute 'create function made() returns int return 1'; end $$;
"""


def test_every_form_of_body_for_any_role_in_a_read_only_transaction(project):
    test = spec(
        "call commits(); create role guest; set role guest; set client_min_messages = debug1;",
        "begin read only;",
        r"select tap.is(quoted('it''s') || escaped(), 'yesa\b', 'strings');",
        "select tap.is(twin(1) + standard(1) + atomic() + secret(), 5, 'others');",
        "select tap.throws_ok('select early(0)', '22012', 'declaration');",
        "commit;",
    )
    repository = project({"probe--1.sql": EVERY_FORM, "spec/a.sql": test})
    says = [
        "not measured  public.built_in(integer,integer): language internal",
        "not measured  public.made()",
        "public.twin(text): never called",
    ]
    found = cover(repository, says=says)
    assert statements(repository, found, "probe--1.sql", EVERY_FORM) == marked(EVERY_FORM)
    assert "FNDA:1,public.early(integer)" in (repository.root / "out.info").read_text()


def test_parallel_workers_count_and_hot_code_stops_counting(project):
    script = """
create function odd(n int) returns boolean language plpgsql parallel safe as $$
begin
  if n = 60000 then
    return false;
  end if;
  return n % 2 = 1;
end$$;"""
    test = spec(
        "create table t as select generate_series(1, 60000) n;",
        "set parallel_setup_cost = 0; set min_parallel_table_scan_size = 0;",
        "set parallel_leader_participation = off;",
        "select count(*) as odds from t where odd(n) \\gset",
        "select tap.is(:odds, 30000, 'odd');",
    )
    lines = cover(project({"probe--1.sql": script, "spec/a.sql": test}))["probe--1.sql"]
    assert lines[5] == 1
    assert 500 < lines[7] < 10000


def test_only_the_last_definition_on_an_upgrade_chain_counts(project):
    first = """create function f() returns int language plpgsql as $$ begin return 1; end $$;
create function gone() returns int return 1;
create function kept() returns int return 1;  -- 0
select kept();"""
    second = """create or replace function f() returns int language plpgsql as $$ begin return 2; end $$; -- 1
drop function gone;"""
    files = {"probe.control": "default_version = '2'", "probe--1.sql": first, "probe--1--2.sql": second}
    repository = project(files | {"spec/a.sql": spec("select f();")})
    assert cover(repository) == {"probe--1.sql": marked(first), "probe--1--2.sql": marked(second)}


def test_golden_output_is_unchanged_and_a_generated_script_maps_to_its_parts(project):
    part = """create function boom() returns int language plpgsql as $$
begin
  raise 'boom';  -- 1
end$$;
"""
    session = (
        "create extension probe;\nset client_min_messages = log;\n\\set SHOW_CONTEXT always\nselect boom();\n"
    )
    repository = project(
        CONTROL
        | {
            "Makefile": MAKEFILE.format("REGRESS = a") + "probe--1.sql: src/a.sql src/b.sql\n\tcat $^ > $@\n",
            "src/a.sql": "create table t ();\n\n\n",
            "src/b.sql": part,
            "sql/a.sql": session,
            "expected/a.out": session + "ERROR:  boom\nCONTEXT:  PL/pgSQL function boom() line 3 at RAISE\n",
        }
    )
    assert statements(repository, cover(repository), "src/b.sql", part) == marked(part)


def test_a_plain_file_with_psql_commands(project):
    script = "\ufeff\\set x 1\n\\ir more.sql\ncreate function f() returns int return g();  -- 1\n"
    files = {"db/main.sql": script, "db/more.sql": "create function g() returns int return 1;"}
    repository = project(files | {"spec/a.sql": spec("select f();")})
    assert cover(repository, "--impl", "db/main.sql", says=["public.g()"]) == {"db/main.sql": marked(script)}


def test_a_test_that_sees_the_probes_keeps_its_result(project):
    reads = "select tap.is(prosrc, 'select $1 * 2', 'source') from pg_proc where proname = 'double_it';"
    repository = project({"spec/reads.sql": spec(reads), "spec/red.sql": spec("select tap.fail('red');")})
    repository.run("coverage").expect(1, "1 passed, 1 failed", "fail with probes: reads\n", never=["pgrig:"])


def test_threshold_and_page(project):
    script = "create function a() returns text return '<b>';\ncreate function b() returns int return 1;\n"
    repository = project({"probe--1.sql": script, "spec/a.sql": spec("select a();")})
    repository.run("coverage", "--fail-under", "50").expect(0, "1 of 2 (50.0%)")
    repository.run("coverage", "--fail-under", "50.1", "--html", "out").expect(1, "under 50.1%")
    page = (repository.root / "out" / "index.html").read_text()
    assert re.search(r'class="hit">.*&lt;b&gt;', page)
    assert re.search(r'class="missed">.*function b\(\)', page)
    assert re.findall(r'<a href="#f1-(\d)">public\.(\w)', page) == [("2", "b"), ("1", "a")]


def test_a_golden_suite_that_prepares_its_own_install(project):
    script = "create function f() returns void language sql as 'select';  -- 1\n"
    script += "grant execute on function f to guest;"
    session = "create role guest;\ncreate extension probe;\nselect f() \\gset\n"
    files = {"Makefile": MAKEFILE.format("REGRESS = a").replace("_built", ""), "probe--1.sql": script}
    repository = project(CONTROL | files | {"sql/a.sql": session, "expected/a.out": session})
    assert cover(repository) == {"probe--1.sql": marked(script)}


def test_the_page_shows_no_secret_and_a_rerun_line_finds_its_test(project):
    config = """[generators.extra]
        command = "echo 'select tap.plan(1); select tap.fail();' > $PGRIG_OUTPUT/g.sql"
        files = ["g"]
        assertions = 1
        default = false"""
    script = "create role app password 'hunter2';\ncreate function one() returns int return 1;\n"
    repository = project({"pgrig.toml": config, "probe--1.sql": script})
    repository.run("coverage", "--with", "extra", "--html", "out").expect(1, "pgrig test g --with extra")
    page = (repository.root / "out/index.html").read_text()
    assert "create role app" in page and "hunter2" not in page
