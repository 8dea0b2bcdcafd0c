"""Pages, commands and generated specs."""

import pytest

from pgrig.cases.spec.page import sql_of

PAGES = '[[suites]]\nkind = "docs"\nfiles = ["*.md"]\n'


def test_a_page_fails_at_its_own_line(project):
    page = "# Use\n\n```sql\ncreate table t()\n```\n\n```sql no-run\nnonsense\n```\n\n"
    page += "- item\n\n  ```SQL\n  table t;\n"
    repository = project({"pgrig.toml": PAGES, "guide.md": page + "  ```\n", "prose.md": "Words."})
    repository.run("test").expect(0, "2 assertions", "it has no SQL block")
    repository.write({"guide.md": page + "  select 1/0;\n  ```\n"}).run("test").expect(
        1, "guide.md:15  ERROR"
    )
    repository.write({"guide.md": page + "  \\q\n  ```\n"}).run("test").expect(1, "only 1 of its 2")


def test_each_example_on_a_page_is_held_to_its_own_plan(project):
    def example(planned):
        return f"```sql\nselect tap.plan({planned}); select tap.pass(); select * from tap.finish();\n```\n"

    repository = project({"pgrig.toml": PAGES, "data.md": "```sql\nselect '1..3';\n```\n"})
    repository.write({"guide.md": example(1) * 2}).run("test").expect(0, "2 passed")
    for page in (example(2) + example(1), example(1) + example(2)):
        repository.write({"guide.md": page}).run("test").expect(1, "planned 2 assertions, but 1 ran")
    repository.write({"guide.md": "```sql\n\\echo Bail out! no data\n```\n"}).run("test").expect(
        1, "bailed out"
    )


def test_commands_get_a_database(project):
    config = """
        [commands]
        good.run = 'test "$(psql -XAtc "select double_it(2)" "$DATABASE_URL")" = 4'
        bad.run = ["python", "-c", "print('why'); exit(3)"]
        absent.run = ["no-such-program"]
        skipped.run = "echo needs node; exit 77"
    """
    run = project({"pgrig.toml": config}).run("test")
    run.expect(
        1, "exit status 3\n    why", "cannot run no-such-program", "needs node", "1 passed, 2 failed, 1 skip"
    )


GENERATOR = """
import os, pathlib
open("runs", "a").write("x")
pathlib.Path(os.environ["PGRIG_OUTPUT"], "made.sql").write_text(open("input.txt").read())
"""


@pytest.fixture
def generating(project):
    def make(assertions=2, divergences=""):
        config = f"""
            [generators.oracle]
            command = "python generate.py"
            inputs = ["input.txt"]
            files = ["made"]
            assertions = {assertions}
            divergences = {{ {divergences} }}
        """
        two = "select tap.plan(2); select tap.pass('first'); select tap.ok(double_it(1) = 2, 'second');"
        own = "select tap.plan(1); select tap.pass();"
        return project(
            {"pgrig.toml": config, "generate.py": GENERATOR, "input.txt": two, "spec/own.sql": own}
        )

    return make


def test_a_generator_runs_only_when_wanted_and_changed(generating):
    repository = generating()
    runs = repository.root / "runs"
    repository.run("test", "own").expect(0, "1 passed")
    repository.write({"tasks.py": "from pgrig.cli.tasks import collection\nnamespace = collection()"})
    repository.run("test", "--no-oracle", program="invoke").expect(0, "SKIP  made  --no-oracle")
    repository.run("test", "--no-orakel").expect(2, "no generator 'orakel'")
    assert not runs.exists()
    racers = [repository.start("test") for _ in range(2)]
    assert all("2 passed, 0 failed" in racer.communicate()[0] for racer in racers)
    assert runs.read_text() == "x"
    repository.write({"input.txt": "select tap.plan(1); select tap.pass();"})
    repository.run("test").expect(1, "must yield 2 assertions, but 1 ran")


def test_generated_specs_and_pages_run_as_files_do(generating):
    own = "create extension probe; select tap.plan(2); select tap.pass(), tap.pass();"
    repository = generating().write(
        {"input.txt": own, "a.md": "```sql\nselect tap.pass(), tap.fail('second');\n```\n"}
    )
    (config := repository.root / "pgrig.toml").write_text(PAGES + config.read_text())
    repository.run("test").expect(1, "ok    made", "a.md:2  second", "2 passed, 1 failed")


def test_a_wrong_total_stays_red_under_changed(generating):
    repository = generating(assertions=3)
    for _ in range(2):
        repository.run("test", "--changed").expect(1, "must yield 3")


def test_a_divergence_must_diverge(generating):
    repository = generating(divergences='second = "rounds up"')
    repository.run("test").expect(1, "no longer diverges")
    repository.write({"probe--1.sql": "create function double_it(int) returns int return 3;"})
    repository.run("test").expect(0, "xfail  second (rounds up)")
    generating(divergences='third = "gone"').run("test").expect(
        1, "no assertion matches the divergence 'third'"
    )


@pytest.mark.parametrize(
    ("info", "blocks"),
    [("sql,linenos", 1), ("{.sql}", 1), ("SQL{2}", 1), ("sql,no-run", 0), ("sql-output", 0)],
)
def test_a_block_is_known_however_its_language_is_written(info, blocks):
    assert sql_of(f"```{info}\nselect 1;\n```\n")[1] == blocks


@pytest.mark.parametrize(
    "settings", ["command = 'sh g.sh'\ninputs = ['probe.control']", "command = 'sh o.sh'"]
)
def test_an_edit_to_a_generator_is_tested(project, settings):
    script = "echo 'select tap.plan(1); select tap.pass();' >$PGRIG_OUTPUT/made.sql"
    config = f"[generators.g]\n{settings}\nfiles = ['made']\nassertions = 1"
    repository = project({"pgrig.toml": config, "g.sh": script, "o.sh": "sh g.sh"})
    repository.run("test").expect(0)
    repository.write({"g.sh": script.replace("pass", "fail")}).run("test").expect(1)


def test_a_loop_from_one_is_no_plan(project):
    files = {
        "test/demo.sql": "do $$begin for i in  1..5 loop null; end loop; end$$;",
        "t/a.sql": "\\echo 1..1\n\\echo ok",
    }
    project(files).run("test").expect(0, "SKIP  test/", "1 passed")
