import re
import signal
from itertools import takewhile
from pathlib import Path

import pytest

SCRIPT = """
create table seeded (n int);
create function one() returns int language plpgsql as $$ begin return 1; end $$;
create function two() returns int language sql as 'select 2';
create function seed() returns int return 3;
create function unused() returns int return 4;
insert into seeded select seed();
"""


def spec(have, want, before=""):
    return (
        f"{before}\nselect tap.plan(1);\nselect tap.is({have}, {want}, 'it');\nselect * from tap.finish();\n"
    )


FILES = {
    "probe--1.sql": SCRIPT,
    "fixtures/x.sql": "select 1;",
    "spec/one.sql": spec("one()", 1),
    "spec/two.sql": spec("two()", 2, "\\i fixtures/x.sql"),
}


def ran(repository, files, status=0, *says):
    output = repository.write(files).run("test", "--changed").expect(status, *says).output
    return sorted(re.findall(r"(?m)^(?:ok|FAIL) +(\S+)", output))


def test_only_what_a_change_reaches_runs_again(project):
    repository = project(FILES)
    assert ran(repository, {}) == ["one", "two"]
    assert ran(repository, {}, 0, "0 passed, 0 failed, 2 not run") == []
    assert ran(repository, {"spec/one.sql": spec("one() + 1", 2)}, 0, "1 passed, 0 failed, 1 not run") == [
        "one"
    ]
    assert ran(repository, {"fixtures/x.sql": "select 2;"}) == ["two"]
    assert ran(repository, {"probe--1.sql": "-- a remark\n" + SCRIPT.replace("return 4", "return 5")}) == []
    assert ran(repository, {"probe--1.sql": SCRIPT.replace("select 2", "select 9")}, 1) == ["two"]
    assert ran(repository, {}, 1) == ["two"]


def test_what_cannot_be_attributed_runs_everything(project):
    repository = project(FILES)
    assert ran(repository, {}) == ["one", "two"]
    assert ran(repository, {"data.csv": "1"}) == ["one", "two"]
    assert ran(repository, {"probe--1.sql": (script := SCRIPT.replace("(n int)", "(m int)"))}) == [
        "one",
        "two",
    ]
    assert ran(repository, {"probe--1.sql": script.replace("return 3", "return 6")}) == ["one", "two"]
    assert ran(repository, {"probe--1.sql": script.replace("return 4", "return absent()")}, 2, "absent") == []


def test_a_file_that_reads_files_or_source_depends_on_them(project):
    reads = spec("count(*)::int", 0).replace("'it')", "'it') from pg_proc where prosrc like '%TO' || 'DO%'")
    repository = project(FILES | {"spec/cat.sql": spec(":x", 1, "\\set x `wc -l < fixtures/x.sql`")})
    assert ran(repository, {"spec/reads.sql": reads, "fixtures/x.sql": "\n"}) == [
        "cat",
        "one",
        "reads",
        "two",
    ]
    assert ran(repository, {"fixtures/x.sql": "\n\n"}, 1) == ["cat", "two"]
    edited = SCRIPT.replace("return 1;", "return 1; /* TODO */")
    assert ran(repository, {"probe--1.sql": edited}, 1, "2 failed") == ["cat", "one", "reads"]


@pytest.mark.parametrize("pg", ["15", "18"])
@pytest.mark.parametrize(
    ("have", "edit"),
    [
        ("(select count(two()) from seeded where false or n < 0)::int", ("select 2", "select nosuch")),
        (
            "(select count(*) from sources where prosrc like '%TO' || 'DO%')::int",
            ("return 1;", "return 1; /* TODO */"),
        ),
        ("position('TO' || 'DO' in shown('one'))", ("return 1;", "return 1; /* TODO */")),
    ],
    ids=["planned", "read by a view", "read by a helper"],
)
def test_a_routine_that_is_used_but_never_run_is_reached(project, pg, have, edit):
    script = (
        SCRIPT
        + """
        create view sources as select prosrc from pg_proc;
        create function shown(name text) returns text language plpgsql as $$
        declare it text; begin execute format('select pg_get_function%s(%L::regproc)', 'def', name) into it;
        return it; end $$;"""
    )
    repository = project(
        {"probe--1.sql": script, "spec/a.sql": spec(have, 0), "spec/b.sql": spec("seed()", 3)}
    )
    repository.run("test", "--changed", "--pg", pg).expect(0, "2 passed")
    repository.write({"probe--1.sql": script.replace(*edit)})
    repository.run("test", "--changed", "--pg", pg).expect(1, "0 passed, 1 failed, 1 not run")


def test_what_reads_outside_the_project_always_runs(project, tmp_path):
    reads = "create function listed() returns bigint return (select count(*) from pg_ls_dir('.'));"
    files = {"spec/env.sql": spec(":x", 1, "\\getenv x ANSWER"), "spec/dir.sql": spec("listed() > 0", "true")}
    repository = project(FILES | files | {"probe--1.sql": SCRIPT + reads})
    repository.run("test", "--changed", env={"ANSWER": "1"}).expect(0, "4 passed")
    repository.run("test", "--changed", env={"ANSWER": "2"}).expect(1, "1 passed, 1 failed, 2 not run")


def test_a_verdict_comes_from_the_code_as_shipped(project):
    plan = """create function plan_of(query text) returns text language plpgsql as $$
        declare it text;
        begin execute 'explain (verbose, format json) ' || query into it; return it; end $$;"""
    repository = project(
        FILES | {"spec/plan.sql": spec("plan_of('select two()') like '%two()%'", "true", plan)}
    )
    for task in (["test"], ["test", "--changed"], ["coverage"]):
        repository.run(*task).expect(1, "FAIL  plan")
    repository.write({"probe--1.sql": SCRIPT + "create function big(n int) returns bool return n > 9;"})
    repository.run("mutate").expect(2, "needs a green suite")


def test_watch_reruns_a_saved_spec_and_outlives_a_mistake(project):
    repository = project(FILES)
    child = repository.start("test", "--watch")

    def next_round():
        return "".join(takewhile(lambda line: not line.startswith("Watching"), child.stdout))

    try:
        assert "2 passed" in next_round()
        repository.write({"spec/one.sql": spec("one()", 2)})
        assert "0 passed, 1 failed, 1 not run" in next_round()
        repository.write({"pgrig.toml": "nonsense = 1"})
        assert "unknown key" in next_round()
        (repository.root / "pgrig.toml").unlink()
        assert "0 passed, 1 failed, 1 not run" in next_round()
    finally:
        child.send_signal(signal.SIGINT)
        child.communicate(timeout=60)
    assert child.returncode == 130


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="it reads /proc")
def test_a_long_watch_holds_only_the_current_build_in_the_cache(project):
    repository = project(FILES)
    child = repository.start("test", "--watch")
    held = []
    try:
        for answer in range(5, 9):
            assert "0 failed" in "".join(
                takewhile(lambda line: not line.startswith("Watching"), child.stdout)
            )
            files = [it.resolve() for it in Path(f"/proc/{child.pid}/fd").iterdir()]
            held.append(sum(it.name == ".complete" and it.parts[-3] == "stages" for it in files))
            repository.write({"probe--1.sql": f"{SCRIPT} create table t{answer}();"})
    finally:
        child.send_signal(signal.SIGINT)
        child.communicate(timeout=60)
    assert held[0] and max(held) == held[0]


def test_a_procedure_that_failed_before_its_probe_counts_as_reached(project):
    script = "create procedure p() language sql as 'table absent';"
    repository = project({"spec/a.sql": "select tap.plan(1); select tap.throws_ok('call p()');"})
    assert ran(repository, {"probe--1.sql": script}) == ["a"]
    assert ran(repository, {"probe--1.sql": script.replace("table absent", "select")}, 1) == ["a"]


def test_what_make_hands_a_suite_is_among_its_inputs(project):
    makefile = "EXTENSION = probe\nDATA = probe--1.sql\nREGRESS = a\nexport PGOPTIONS = -c my.n=$(N)\n"
    sql = "do $$begin assert current_setting('my.n') = '1'; end$$;\n"
    files = {"Makefile": makefile + "PGXS := $(shell pg_config --pgxs)\ninclude $(PGXS)\n", "sql/a.sql": sql}
    repository = project(files | {"expected/a.out": sql})
    for n, status, says in (("1", 0, "1 passed"), ("1", 0, "1 not run"), ("2", 1, "1 failed")):
        repository.run("test", "--changed", env={"N": n}).expect(status, says)
