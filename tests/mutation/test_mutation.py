import re

BAND = """create function band(n int) returns text language plpgsql as $$
begin
  if n >= 10 then
    return 'high';
  end if;
  return 'low';
end$$;
"""
MAKEFILE = "EXTENSION = probe\nDATA = probe--1.sql\nREGRESS = a b\n"
MAKEFILE += "PGXS := $(shell pg_config --pgxs)\ninclude $(PGXS)\n"


def spec(*conditions, before=""):
    checks = [f"select tap.ok({condition}, 'it');" for condition in conditions]
    return "\n".join([before, f"select tap.plan({len(checks)});", *checks, "select * from tap.finish();"])


WEAK = spec("band(1) = 'low'", "band(99) = 'high'")


def fates(run):
    return re.findall(r"(?m)^([A-Z ]+)  \S+:(\d+)  (.*)  \S+$", run.output)


def test_a_survivor_is_shown_then_excused_or_caught_and_a_run_resumes(project):
    repository = project({"probe--1.sql": BAND, "spec/a.sql": WEAK})
    run = repository.run("mutate").expect(1, "- if n >= 10 then\n  + if n > 10 then\n", "caught 3 of 4")
    assert fates(run) == [("SURVIVED", "3", "boundary")]
    repository.write({"spec/b.sql": spec("band(10) = 'high'")})
    repository.run("mutate").expect(0, "3 of them judged", "caught 4 of 4")
    repository.write({"spec/b.sql": spec("band(11) = 'high'")})
    repository.run("mutate", "--fail-under", "75").expect(0, "it passes", "caught 3 of 4")
    name = re.search(r"band:\w+", run.output)[0]
    repository.write({"pgrig.toml": f'[mutate.equivalent]\n"{name}" = "why"\n"band:000000" = "old"'})
    repository.run("mutate").expect(0, "1 excused", "excuses band:000000, which is no mutant now")


def test_a_red_suite_is_refused(project):
    repository = project({"probe--1.sql": BAND, "spec/a.sql": spec("band(1) = 'high'")})
    repository.run("mutate").expect(2, "spec/a.sql:3", "needs a green suite", never=["caught"])


def test_loops_are_ended_and_mutants_that_do_not_install_do_not_count(project):
    script = """create function spin(n int) returns int as 'begin
  while n <> 0 loop n := 0; end loop; return n; end' language plpgsql;
create function guard() returns void language plpgsql as $$ begin if 1 = 2 then raise 'no'; end if; end $$;
select guard();
create function idle(a boolean) returns int return case when not a then 1 end;
"""
    run = project({"probe--1.sql": script, "spec/a.sql": spec("spin(1) = 0")}).run("mutate", "-v", "-j4")
    run.expect(1, "caught 3 of 5", "2 did not install")
    assert fates(run) == [
        ("TIMED OUT", "2", "dropped condition"),
        ("CAUGHT", "2", "negated comparison"),
        ("TIMED OUT", "2", "dropped statement"),
        ("DOES NOT INSTALL", "3", "dropped condition"),
        ("DOES NOT INSTALL", "3", "negated comparison"),
        ("UNREACHED", "3", "dropped RAISE"),
        ("UNREACHED", "5", "dropped NOT"),
    ]


def test_security_ddl(project):
    script = """create table t (n int not null);
create function f() returns bigint language sql security definer as 'select count(*) from public.t';
revoke all on function f from public;
"""
    test = spec("not has_function_privilege('public', 'f()', 'execute')")
    run = project({"probe--1.sql": script, "spec/a.sql": test}).run("mutate").expect(1, "caught 1 of 3")
    assert fates(run) == [
        ("SURVIVED", "1", "dropped constraint"),
        ("SURVIVED", "2", "dropped SECURITY DEFINER"),
    ]


def test_a_golden_suite_sees_mutants_and_a_listing_of_source_catches_none(project):
    one = "create extension probe;\n\\pset format unaligned\n\\t on\nselect band(1), band(99);\n"
    two = "\\pset format unaligned\n\\t on\n"
    two += "select prosrc ~ 'begin\\s+if n >= 10' from pg_proc where proname = 'band';\n"
    files = {"Makefile": MAKEFILE, "probe--1.sql": BAND, "sql/a.sql": one, "sql/b.sql": two}
    repository = project(files | {"expected/a.out": one + "low|high\n", "expected/b.out": two + "t\n"})
    run = repository.run("mutate").expect(1, "fails them: regress/b", "caught 3 of 4")
    assert fates(run) == [("SURVIVED", "3", "boundary")]


def test_choosing_by_function_revision_and_sample(project):
    repository = project({"probe--1.sql": BAND, "spec/a.sql": WEAK})
    for step in (["init"], ["add", "-A"], ["commit", "-m", "first"]):
        repository.git(*step)
    repository.run("mutate", "--since", "HEAD").expect(0, "No mutant")
    repository.write(
        {"probe--1.sql": BAND + "create function s.odd(n int) returns int return (n = 1)::int;\n"}
    )
    repository.write({"pgrig.toml": "schema = 's'"})

    def listed(*arguments):
        return re.findall(r"  (\w+):\w{6}\n", repository.run("mutate", "--list", *arguments).expect(0).output)

    assert listed("--since", "HEAD") == ["odd"]
    assert (
        listed("--function", "S.O*", "--function", "band", "--except", "odd", "--sample", "3") == ["band"] * 3
    )
    repository.run("mutate", "--since", "nowhere").expect(2, "not 'nowhere'")
    repository.run("mutate", "--function", "absent").expect(2, "no mutant is in 'absent'")


def test_named_mutants(project):
    def with_mutants(**changes):
        tables = [
            f'[[mutants]]\nname = "{n}"\nfind = "{a}"\nreplace = "{b}"' for n, (a, b) in changes.items()
        ]
        return repository.write({"m.toml": "\n".join(["version = 1", *tables])}).run("mutate", "--named")

    repository = project(
        {"probe--1.sql": BAND, "spec/a.sql": WEAK, "pgrig.toml": "mutate.named = ['m.toml']"}
    )
    run = with_mutants(
        seen=("then return 'high'", "then return ''"), unseen=("10", "11"), bad=("create", "x")
    )
    run.expect(1, "seen  caught by a", "no test catches it", "it does not install", "1 passed, 2 failed")
    with_mutants(twice=("return", "")).expect(2, "m.toml", "stands 3 times")


def test_a_service_with_a_database_holds_the_mutant(project):
    service = """[services.app]
database = true
command = "python -m http.server $PORT --bind $HOST"
[commands.ask]
run = "test $(psql -XAt $PGRIG_SERVICE_APP_DATABASE_URL -c 'select band(1) || band(99)') = lowhigh"
"""
    run = project({"probe--1.sql": BAND, "pgrig.toml": service}).run("mutate").expect(1, "caught 3 of 4")
    assert fates(run) == [("SURVIVED", "3", "boundary")]
