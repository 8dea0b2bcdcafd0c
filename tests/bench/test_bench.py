"""`pgrig bench` on small real projects."""

import json
from pathlib import Path

import pytest

QUICK = ("--duration", "0.02", "--repeats", "2")
TWO_FILES = {
    "bench/seed.sql": "create table items as select n as id from generate_series(1, :rows / 100) n;\n",
    "bench/workloads/lookup.sql": "\\set id random(1, 100)\n"
    "select double_it(id) from items where id = :id;\n",
}
POLICY = "create policy own on notes using (id % 3 = current_setting('app.user')::int{});\n"
DESIGNS = {
    "bench/bench.toml": """
        setup = ["notes.sql"]
        equivalence.users = "values (0), (1), (2)"
        equivalence.become = "select set_config('app.user', $1, true)"
        equivalence.rows = "select id from notes"
        [[phase]]
        name = "owners"
        seed = "policy.sql"
        workloads = ["count"]
        [[phase]]
        name = "extra"
        seed = "extra.sql"
        same-as = "owners"
        workloads = ["special"]
    """,
    "bench/notes.sql": "create table notes as select generate_series(1, 30) id;\n"
    "alter table notes enable row level security;\n",
    "bench/policy.sql": POLICY.format(""),
    "bench/workloads/count.sql": 'set app."user" = 1;\n'
    "select 1 as ok from notes having count(*) = 10 \\gset\n",
    "bench/designs/x/extra.sql": "select 1;\n",
    "bench/designs/x/workloads/special.sql": "select 1;\n",
    "bench/designs/y/policy.sql": POLICY.format(" and true"),
}


def baselines(repository):
    return {
        path.stem: json.loads(path.read_text()) for path in repository.root.glob("bench/baselines/data/*")
    }


def test_two_files_make_a_benchmark_with_reports_and_history(project):
    repository = project(TWO_FILES, "my project")
    env = {"BENCH_HOST": "<b>big|box</b>", "BENCH_ENVIRONMENT": "lab"}
    for _ in range(2):
        repository.run("bench", *QUICK, "--tag", "try", env=env).expect(0, "lookup", "100 rows", "0 failures")
    ((name, run),) = baselines(repository).items()
    assert name == f"pg{run['major']}-lab-none-small-default-try"
    assert (run["format"], len(run["history"])) == (1, 1)
    figures = run["phases"][0]["workloads"][0]["figures"]
    assert 0 < figures["latency_ms"]["50"] <= figures["latency_ms"]["95"] <= figures["latency_ms"]["99"]
    assert (figures["buffers"], len(figures["repeats_p50_ms"])) == (1, 2)
    results = repository.root / "bench/results"
    assert "Seq Scan on items" in max(results.glob("*T*.md")).read_text()

    (results / "index.html").unlink()
    repository.run("bench-report").expect(0, "index.html")
    page = (results / "index.html").read_text()
    assert "&lt;b&gt;big|box" in page and 'class="history' in page and "http" not in page
    assert r"\<b\>big\|box" in (results / f"{name}.md").read_text()


def test_writes_roll_back_however_the_script_is_written(project):
    writes = {
        "a_bare": "\ufeffinsert into items values (0) -- no semicolon\r\n",
        "b_commits": "BEGIN ISOLATION LEVEL REPEATABLE READ;\n"
        "insert into items select case when true then 0\nend;\n"
        "select 1 as ok where current_setting('transaction_isolation') = 'repeatable read' \\gset\nEND;\n"
        "delete from items;\n",
        "c_insists": "begin read write;\ndelete from items;\ncommit;\n",
        "z_unchanged": "select 1 as ok from items having count(*) = 100 \\gset\n",
    }
    files = TWO_FILES | {f"bench/workloads/{name}.sql": text for name, text in writes.items()}
    project(files).run("bench", *QUICK, "-c", "1").expect(0, "5 workloads measured")


def test_an_invalid_workload_fails_and_leaves_no_baseline(project):
    conflict = "do $$ begin if random() < 0.5 then raise serialization_failure; end if; end $$;\n"
    repository = project(
        TWO_FILES
        | {
            "bench/workloads/aborts.sql": "select 1 / 0;\n",
            "bench/workloads/conflicts.sql": conflict,
            "bench/workloads/garbled.sql": "\\sett id 1\nselect 1;\n",
        }
    )
    repository.run("bench", *QUICK).expect(
        1,
        "aborts.sql",
        "division by zero",
        "transactions failed",
        "garbled.sql:1",
        "1 workload measured, 3 failures",
    )
    assert not baselines(repository)


def test_budgets_fail_only_a_check(project):
    budgets = "scale\tworkload\tp95_ms\tbuffers\nsmall\tlookup\t0.0001\t0.5\n"
    repository = project(TWO_FILES | {"bench/budgets.tsv": budgets, "bench/workloads/free.sql": "select 1;"})
    repository.run("bench", *QUICK, "--only", "look").expect(0, "OVER", never=["free"])
    assert not baselines(repository)
    repository.run("bench", *QUICK, "--check", "--report", "out").expect(
        1, "lookup: p95", "lookup: 1 buffers", never=["free:"]
    )
    stored = json.loads((repository.root / "out/results.json").read_text())["results"]
    assert {it["name"]: len(it.get("checks", [])) for it in stored} == {"free": 0, "lookup": 2}
    repository.run("bench", *QUICK, "--check", "--scale", "medium").expect(2, "no budget applies")
    repository.run("bench", *QUICK, "--scale", "medium", "--no-baseline").expect(0, "1,000 rows")
    assert len(baselines(repository)) == 1


def test_designs_must_show_users_the_same_rows(project):
    repository = project(DESIGNS)
    repository.run("bench", *QUICK, "--design", "x").expect(0, "users see 10 / 10 / 10", "special")
    repository.run("bench", *QUICK, "--design", "y").expect(
        0, "same rows as in pg", "skipped, design y has no extra.sql"
    )
    # As many rows, but other ones, and for two users only.
    swapped = "create policy own on notes using ((3 - id % 3) % 3 = current_setting('app.user')::int);"
    repository.write({"bench/designs/y/policy.sql": swapped})
    repository.run("bench", *QUICK, "--design", "y").expect(
        1, "policy of phase owners", "user 1 sees 10 rows", "user 2 sees", never=["user 0"]
    )
    repository.write({"bench/designs/x/extra.sql": "delete from notes where id = 3;"})
    repository.run("bench", *QUICK, "--design", "x").expect(
        1, "phase extra shows other rows than phase owners"
    )


@pytest.mark.parametrize(
    ("files", "says"),
    [
        (DESIGNS | {"bench/policy.sql": POLICY.format(" and false")}, "shows no row to any"),
        (TWO_FILES | {"bench/seed.sql": "create table items (id int);"}, "left every table"),
    ],
)
def test_a_seed_that_leaves_everything_empty_fails(project, files, says):
    project(files).run("bench", *QUICK).expect(1, says, "0 workloads measured")


@pytest.mark.parametrize(
    ("isolation", "status", "says"),
    [("read committed", 1, "must return no row"), ("repeatable read", 0, "retried, 0 failed")],
)
def test_an_invariant_catches_lost_updates(project, isolation, status, says):
    files = {
        "bench/bench.toml": f"""
            [[phase]]
            name = "race"
            seed = "seed.sql"
            workloads = ["bump"]
            invariant = "total.sql"
            tries = 1000
            settings.default_transaction_isolation = "{isolation}"
        """,
        "bench/seed.sql": "create table total as select 0 n; create table bumps ();",
        "bench/workloads/bump.sql": "begin;\nselect n from total \\gset\n\\sleep 5 ms\n"
        "update total set n = :n + 1;\ninsert into bumps default values;\ncommit;\n",
        "bench/total.sql": "select n from total where n <> (select count(*) from bumps) or n = 0;",
    }
    project(files).run("bench", *QUICK).expect(status, says)


def test_a_comparison_fails_on_a_slowdown_alone(project):
    slow = "create function double_it(int) returns int language sql as 'select $1 * 2 from pg_sleep(0.01)';\n"
    repository = project(TWO_FILES | {".gitattributes": "*.control export-ignore\n", "slow.sql": slow})
    repository.git("init")
    repository.git("add", ".")
    repository.git("commit", "-m", "quick")
    options = (*QUICK, "-c", "1", "--tolerance", "100")
    repository.run("bench", *options, "--against", "slow.sql").expect(0, "faster")
    repository.write({"probe--1.sql": slow})
    repository.run("bench", *options, "--against", "HEAD").expect(1, "times as long as in HEAD")
    assert not baselines(repository)
    assert repository.git("status", "--porcelain") == "M probe--1.sql"


PHASE = '[[phase]]\nname = "p"\n'


@pytest.mark.parametrize(
    ("files", "arguments", "says"),
    [
        ({}, ["--scale", "huge"], "no scale 'huge'"),
        ({}, ["--only", "lookup,nope"], "matches 'nope'"),
        ({}, ["--design", "q"], "no design 'q'"),
        ({}, ["--tag", "../up"], "part of a file name"),
        ({}, ["--against", "nothing"], "no git revision"),
        ({"bench/seed.sql": "select 1;\nselect nope;\n"}, [], "bench/seed.sql:2"),
        ({"bench/workloads/lookup.sql": "-- nothing\n\\set a 1\n"}, [], "no SQL to measure"),
        (
            {"bench/budgets.tsv": "scale\tworkload\tp95_ms\nsmall\tgone\t1\n"},
            [],
            "budgets.tsv:2: unknown workload",
        ),
        ({"bench/bench.toml": "\nclient = 2\n"}, [], "bench.toml:2: unknown key"),
        ({"bench/bench.toml": PHASE + 'seed = "sede.sql"\nworkloads = ["lookup"]'}, [], "bench.toml:3"),
        (
            {"bench/bench.toml": PHASE + 'workloads = ["lookup"]', "bench/workloads/x.sql": ""},
            [],
            "in no phase",
        ),
        ({"bench/baselines/data/new.json": '{"format": 2}'}, [], "has format 2"),
    ],
)
def test_a_mistake_gets_one_message(project, files, arguments, says):
    project(TWO_FILES | files).run("bench", *QUICK, *arguments).expect(2, says)


def test_the_manuals_first_example_runs(project):
    manual = (Path(__file__).parents[2] / "docs/how-to/benchmark.md").read_text()
    blocks = [block.partition("```")[0] for block in manual.split("```sql\n")[1:3]]
    files = {block.splitlines()[0].removeprefix("-- "): block for block in blocks}
    project(files).run("bench", *QUICK).expect(0, "1 workload measured")


def test_no_secret_is_stored_with_a_run(project):
    files = {
        "bench/workloads/plan.sql": "select 'canary-8f3a1c';\n",
        "bench/workloads/error.sql": "select 'canary-8f3a1c'::int;\n",
    }
    repository = project(files)
    repository.run("bench", *QUICK, env={"API_TOKEN": "canary-8f3a1c"}).expect(1, never=["canary"])
    stored = "".join(path.read_text() for path in repository.root.glob("bench/results/pg*"))
    assert "[redacted]" in stored and "canary" not in stored


def test_a_revision_gets_the_configured_files_that_it_lacks(project):
    repository = project({"old.sql": "create table then_();"})
    for command in (["init"], ["add", "."], ["commit", "-m", "old"]):
        repository.git(*command)
    newer = {
        "pgrig.toml": 'setup = ["old.sql", "new/*.sql"]\ndesigns.x.extension = true',
        "new/a.sql": "create table newer();",
        "bench/workloads/read.sql": "select from newer, then_;",
    }
    repository.write(newer).run("bench", *QUICK, "--against", "HEAD", "--tolerance", "1000").expect(0)


@pytest.mark.parametrize("name", ["index.html", "equivalence-small-default-none.tsv"])
def test_a_file_of_the_users_among_the_results_stops_the_run(project, name):
    repository = project(TWO_FILES | {f"bench/results/{name}": "mine"})
    repository.run("bench", *QUICK).expect(2, name, never=["lookup"])
    assert [it.read_text() for it in (repository.root / "bench/results").iterdir()] == ["mine"]
