"""Coverage, mutation and --changed on migrations, where a later one may undo an earlier."""

from tests.supabase.projects import AS_ALICE, FIRST, LATER, pgtap

TESTS = "supabase/tests/notes.test.sql"
REPLACED = """create index concurrently on notes (body); alter policy mine on notes
    using (author = auth.uid());
create policy add on notes for insert to authenticated
    with check (true);
create policy gone on notes using (body = 'a');
drop policy gone on notes;
"""


def test_coverage_says_which_answers_a_policy_never_gave(notes):
    only_hers = pgtap(
        "delete from notes where body = 'bob'", AS_ALICE, "select isnt_empty('select from notes')"
    )
    it = notes({LATER: REPLACED, TESTS: only_hers})
    it.run("coverage", "--fail-under", "100", "--lcov", "lcov.info", "--html", "page").expect(
        1,
        f"{LATER}:2  policy mine on public.notes, USING: never refuses a row",
        f"{LATER}:4  policy add on public.notes, WITH CHECK: never applied to a row",
        "policies   0 of 2",
        never=[FIRST, "gone", "auth.uid", "fail with probes"],
    )
    assert "DA:4,0" in (it.root / "lcov.info").read_text()
    page = (it.root / "page/index.html").read_text()
    assert "Policies<dd>0 of 2" in page and "never applied to a row" in page
    it.write(
        {
            TESTS: pgtap(
                AS_ALICE, "insert into notes default values", "select is(count(*), 1::bigint) from notes"
            )
        }
    )
    it.run("coverage", "--fail-under", "100").expect(0, "policies   2 of 2")


def test_a_mutant_that_a_later_migration_undoes_is_no_survivor(notes):
    it = notes({LATER: REPLACED})
    run = it.run("mutate", "-j2").expect(1, "4 had no effect", f"SURVIVED  {LATER}:3  dropped role")
    survivors = [line.split()[1] for line in run.output.splitlines() if line.startswith("SURVIVED")]
    assert sorted(survivors) == [f"{FIRST}:1", f"{LATER}:3", f"{LATER}:3", f"{LATER}:4"]


def test_changed_follows_the_function_that_is_in_force(notes):
    def function(n):
        return f"create or replace function f() returns int language plpgsql as 'begin return {n}; end'"

    it = notes({LATER: function(1), "supabase/tests/f.sql": pgtap("select is(f(), 1)")})
    it.run("test", "--changed").expect(0, "2 passed")
    it.write({LATER: function(2)}).run("test", "--changed").expect(1, "2 files, 1 assertion")
    it.write({"supabase/migrations/30_mend.sql": function(1)}).run("test", "--changed").expect(0, "2 passed")
    it.write({"supabase/seed.sql": ""}).run("test", "--changed").expect(1, "only her own")
