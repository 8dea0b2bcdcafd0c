"""Differential cases, run by the real command against a small closure with faults planted in it."""

import json
import random
import re
import subprocess
import textwrap
from pathlib import Path

import pytest

from pgrig.cases.differential.declaration import fill, load
from pgrig.cases.differential.generate import generate
from pgrig.cases.differential.steps import Compare, Transaction, Write, well_formed
from pgrig.errors import SourceError
from pgrig.postgres.database import Database

ROOT = Path(__file__).parents[2]

CLOSURE = """
create table edges (child int, parent int, primary key (child, parent));
create table paths (child int, parent int);
create view reachable as
    with recursive up as (
        table edges union select up.child, e.parent from up join edges e on e.child = up.parent)
    table up;
create function rebuild() returns trigger language plpgsql as $$
begin
    delete from paths;
    insert into paths table reachable;
    return null;
end$$;
create trigger rebuild after insert or update or delete or truncate on edges execute function rebuild();
"""
INVARIANT = """
[[invariants]]
name = "paths is the closure"
have = "table paths"
want = "table reachable; -- a closing semicolon and a comment do no harm"
"""
EDGES = """
[values]
node = [1, 2, 3, 4, 5]

[[tables]]
name = "edges"
columns = { child = "node", parent = "node" }
key = ["child", "parent"]
"""
DECLARATION = "writes = 80\n" + EDGES + INVARIANT


@pytest.fixture
def rig(project):
    def make(declaration=DECLARATION, sql=CLOSURE):
        control = "default_version = '1'\n"
        return project({"x.control": control, "x--1.sql": sql, "spec/x.differential.toml": declaration})

    return make


def printed_script(run):
    """Just as it would be copied from the terminal, indentation and all."""
    return re.search(r"^ +-- to reproduce.*\n(?:    .*\n)+", run.output, re.MULTILINE)[0]


def statements(run):
    return re.findall(
        r"^ +(insert|update|delete|merge|truncate|\\copy|select (?!'|string_agg))", printed_script(run), re.M
    )


def psql_script(cluster, install, script):
    database = Database.of(cluster)
    database.query(install)
    command = [database.installation.program("psql"), "-X", "-f", "-"]
    return subprocess.run(command, input=script, env=database.env, capture_output=True, text=True)


def test_a_right_closure_passes_and_leaves_no_file(rig):
    repository = rig()
    before = set(repository.root.rglob("*"))
    run = repository.run("test").expect(0, "seed 1", "1 passed")
    assert int(re.search(r"(\d+) assertions", run.output)[1]) > 60
    assert set(repository.root.rglob("*")) == before


def test_the_example_in_the_manual_runs_as_a_configured_suite(project):
    page = (ROOT / "docs/how-to/random-writes.md").read_text()
    example = re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]
    link = """create function link(int, int) returns void language sql
        as 'insert into edges values ($1, $2) on conflict do nothing';"""
    files = {
        "x.control": "default_version = '1'\n",
        "x--1.sql": CLOSURE + link,
        "pgrig.toml": '[[suites]]\nkind = "differential"\nfiles = ["my checks/*.toml"]\n',
        "my checks/closure.toml": example,
    }
    project(files).run("test").expect(0, "my checks/closure", "1 passed")


def test_a_bug_planted_in_prototype_b_is_found_shrunk_and_reproduced(project, cluster):
    sound = (ROOT / "extension/prototypes/b-policy-first.sql").read_text()
    planted = sound.replace("where a.ancestor = any (moved)", "where false")
    assert planted != sound
    declaration = (ROOT / "spec/b/32_closure.differential.toml").read_text()
    repository = project({"b.sql": planted, "spec/b.differential.toml": declaration})
    run = repository.run("test", "--impl", "b.sql")
    run.expect(1, "invariant broken: ancestors is the closure of parents", "PGRIG_SEED=1")
    assert int(re.search(r"shrunk to (\d+)", run.output)[1]) <= 3
    done = psql_script(cluster, planted, printed_script(run))
    assert done.returncode == 3 and "invariant broken" in done.stderr
    Database.of(cluster).query("drop schema permissions cascade")
    assert psql_script(cluster, sound, printed_script(run)).returncode == 0


@pytest.mark.parametrize(
    ("old", "new", "last"),
    [
        (" or truncate", "", "truncate"),
        (
            "    delete from paths;",
            "if current_query() ~ '^merge' then return null; end if; delete from paths;",
            "merge",
        ),
        (
            "    delete from paths;",
            "if current_query() ~ '^COPY' then return null; end if; delete from paths;",
            "\\copy",
        ),
    ],
)
def test_a_fault_in_one_kind_of_write_shrinks_to_that_write(rig, cluster, old, new, last):
    planted = CLOSURE.replace(old, new)
    run = rig(sql=planted).run("test").expect(1, "spec/x.differential.toml:12  invariant broken")
    assert statements(run)[-1] == last and len(statements(run)) <= 2
    assert "invariant broken" in psql_script(cluster, planted, printed_script(run)).stderr


def test_state_that_survives_a_rollback_is_found_with_its_transaction(rig, cluster):
    sql = "create table t (n int); create sequence s minvalue 0; select setval('s', 0);"
    declaration = """
        calls = ["insert into t select nextval('s')"]
        [[invariants]]
        name = "no gaps"
        have = "select count(*) from t"
        want = "select last_value from s"
    """
    run = rig(declaration, sql).run("test").expect(1, "extra:   (0)", "missing: (1)", "shrunk to 1")
    assert re.search(r"begin;\s+(savepoint \w+;\s+)?insert .*\s+rollback", printed_script(run))
    assert "invariant broken" in psql_script(cluster, sql, printed_script(run)).stderr


def test_a_deferred_invariant_is_compared_only_outside_transactions(rig):
    trigger = """
        create constraint trigger rebuild after insert or update or delete on edges
            initially deferred for each row execute function rebuild();
    """
    sql = CLOSURE.partition("create trigger")[0] + trigger
    declaration = EDGES + 'kinds = ["insert", "delete"]\n' + INVARIANT
    rig(declaration, sql).run("test").expect(1, "begin;")
    rig(declaration + "deferred = true", sql).run("test").expect(0)


def test_a_seed_gives_the_same_scripts_in_parallel_threads(rig):
    repository = rig(sql=CLOSURE.replace(" or delete", ""))
    repository.write({f"spec/{name}.differential.toml": DECLARATION for name in "yz"})
    repository.run("test", "-j", "3", "--json", "out.json", env={"PGRIG_SEED": "42"}).expect(1, "3 failed")
    results = json.loads((repository.root / "out.json").read_text())["results"]
    x, y, z = (result["checks"][0]["details"] for result in results)
    assert x == y == z and any("PGRIG_SEED=42" in line for line in x)


def test_the_seed_can_be_random_but_not_nonsense(rig):
    rig().run("test", env={"PGRIG_SEED": "random"}).expect(0, "seed ", never=["seed 1\n"])
    rig().run("test", env={"PGRIG_SEED": "x"}).expect(2, "PGRIG_SEED takes a whole number")


def test_runs_that_prove_nothing_fail(project):
    setup = f"setup = '''{CLOSURE}'''\n"
    files = {
        "refused": setup.replace("child int, parent int, ", "child int check (false), parent int, ")
        + DECLARATION,
        "idle": setup + EDGES + 'kinds = ["delete", "truncate"]\n' + INVARIANT,
        "call": setup + 'calls = ["select 1 / 0"]\nrefusals = ["22"]\n' + DECLARATION,
        "typo": setup + DECLARATION.replace("table paths", "table pathz"),
        "setup": "setup = 'selec'\n" + DECLARATION,
        "quit": "setup = '\\q'\n" + DECLARATION,
        "quote": setup + 'calls = ["select \'open"]\n' + DECLARATION,
    }
    run = project({f"spec/{name}.differential.toml": text for name, text in files.items()}).run("test")
    run.expect(
        1,
        "0 passed, 7 failed",
        "no write changed a row of edges",
        "last refusal: ERROR: new row",
        "this call never succeeded: select 1 / 0",
        'cannot run: ERROR: relation "pathz" does not exist (before any write)',
        "the setup failed: ERROR: syntax error",
    )


@pytest.mark.parametrize("kind", ["copy", "merge"])
def test_one_kind_of_write_is_enough_to_count_as_a_change(rig, kind):
    rig("writes = 20\n" + EDGES + f'kinds = ["{kind}"]\n' + INVARIANT).run("test").expect(0)


def test_a_constraint_that_a_trigger_breaks_is_no_refusal(rig):
    sql = CLOSURE.replace("delete from paths;", "") + "alter table paths add unique (child, parent);"
    run = rig(EDGES + 'kinds = ["insert"]\n' + INVARIANT, sql).run("test")
    run.expect(1, "a write failed: ERROR: duplicate key", "SQLSTATE: 23505", "shrunk to 2")


def test_a_write_that_hangs_is_ended_by_the_timeout(rig):
    run = rig('calls = ["select pg_sleep(60)"]\n' + DECLARATION).run("test", "--timeout", "1.5")
    run.expect(1, "timed out after 1.5 s")
    assert printed_script(run).endswith("select pg_sleep(60);\n")


def test_a_lost_connection_is_shrunk_too(rig):
    run = rig('calls = ["select pg_terminate_backend(pg_backend_pid())"]\n' + DECLARATION).run("test")
    run.expect(1, "a write failed: FATAL: terminating connection", "shrunk to 1")


def test_a_fault_that_does_not_come_back_still_fails(rig):
    first_time_only = r"""
        setup = '\set seen `test -e mark && echo 1 || echo 0; touch mark`'
        calls = ["select 1 / :'seen'::int"]
    """
    rig(first_time_only + DECLARATION).run("test").expect(
        1, "division by zero", "did not fail so on a replay"
    )


def test_values_stay_as_they_were_written_in_every_kind_of_write(rig):
    texts = [
        "it's",
        'a"b',
        "a,b",
        "\\N",
        "\\.",
        "$(id) `id`",
        "%s",
        "a\nb\tc\r",
        "",
        " é\u2028",
        ":word",
        "-n",
    ]
    sql = """
        create type mood as enum ('sad', 'glad');
        create table t ("Id" int primary key, word text, mood mood, data json);
        create table known (word text);
    """ + "".join(f"insert into known values (convert_from('\\x{t.encode().hex()}', 'UTF8'));" for t in texts)
    declaration = f"""
        calls = ["insert into t values (:id, :word) on conflict do nothing -- isn't :here"]
        [values]
        word = [{json.dumps(texts)[1:-1]}, {{ null = true }}]
        id = [-1, 2, 3, 4, 5, 6, 7, 8, 9]
        [[tables]]
        name = "t"
        columns = {{ '"Id"' = "id", word = "word", mood = ["sad", "glad"], data = ['{{"a": 1}}', true, 1.5] }}
        key = ['"Id"']
        [[invariants]]
        name = "it's $check$ known"
        have = "select word as found from t where word is not null except table known"
        want = "select '' where false"
    """
    saved = "\ufeff" + textwrap.dedent(declaration).replace("\n", "\r\n")
    rig(saved, sql).run("test").expect(0)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (INVARIANT, "nothing to write"),
        (EDGES, "the key 'invariants' is missing"),
        ("writes = 0\n" + EDGES + INVARIANT, ":1: writes"),
        (DECLARATION.replace('child = "node"', 'child = "nod"'), ":8: no values are named 'nod'"),
        (DECLARATION.replace('["child", ', '["kid", '), ":9: the key column 'kid'"),
        ('calls = ["select f(:nod)"]\n' + DECLARATION, ":1: no values are named 'nod'"),
        ('calls = ["select 1; select 2"]\n' + DECLARATION, ":1: a call must be one whole SQL statement"),
        ('calls = ["select f("]\n' + DECLARATION, "one whole SQL statement"),
        (DECLARATION.replace('"table paths"', '""'), "`have` of 'paths is the closure' must be one"),
        (DECLARATION.replace("[1, ", "[{ null = false }, "), "null = true"),
    ],
)
def test_a_mistake_in_a_declaration_is_located(tmp_path, text, complaint):
    (path := tmp_path / "x.differential.toml").write_text(text)
    with pytest.raises(SourceError, match=re.escape(complaint)):
        load(path)


def test_placeholders_leave_casts_strings_and_slices_alone():
    call = "select :a::b, 'x:a', E'\\':a', \":a\", v[1:a] /* :a */, :a -- :a"
    assert fill(call, str.upper) == "select A::b, 'x:a', E'\\':a', \":a\", v[1:a] /* :a */, A -- :a"
    assert fill("do $x$ call f(:a, ':a') $x$", str.upper) == "do $x$ call f(A, ':a') $x$"


def test_runs_have_every_kind_of_step_and_any_part_of_one_is_valid_sql(tmp_path, cluster):
    (path := tmp_path / "x.differential.toml").write_text(EDGES + INVARIANT)
    declaration = load(path)
    runs = [generate(declaration, seed) for seed in range(20)]
    assert len({tuple(step.sql for step in steps) for steps in runs}) == 20
    controls = []
    for seed, steps in enumerate(runs):
        writes = [n for n, step in enumerate(steps) if isinstance(step, Write)]
        assert len(writes) == 300 and len({steps[n].kind for n in writes}) == 7
        assert all(isinstance(steps[n + 1], Compare) for n in writes)
        chance = random.Random(seed)
        part = well_formed(step for step in steps if isinstance(step, Transaction) and chance.random() < 0.8)
        controls += [*(step.sql for step in part), "\\connect"]
    assert {text.split()[0] for text in controls} >= {"begin;", "commit;", "rollback", "release"}
    assert psql_script(cluster, "select", "\n".join(controls)).stderr == ""
