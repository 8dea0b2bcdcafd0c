import hashlib
import json

PASSES = "select tap.plan(1);\nselect tap.is(double_it(2), 4, 'doubles');\n"
FAILS = "do $$ begin raise log 'seen by the server'; end $$;\n" + PASSES.replace("4", "5")


def read(repository, name):
    text = (repository.root / "out" / name).read_text()
    return json.loads(text) if name.endswith(".json") else text


def test_a_failed_run_leaves_its_tests_results_logs_versions_and_digests(project):
    repository = project({"spec/a.sql": PASSES, "spec/b.sql": FAILS})
    repository.run("test", "--report", "out").expect(1)
    facts = read(repository, "run.json")
    assert (facts["status"], facts["exit"]) == ("fail", 1)
    assert {"pgrig", "postgres", "python"} <= facts["versions"].keys()
    assert facts["digests"]["spec/a.sql"] == f"sha256:{hashlib.sha256(PASSES.encode()).hexdigest()}"
    assert read(repository, "tests.txt") == "a\nb\n"
    assert [it["status"] for it in read(repository, "results.json")["results"]] == ["pass", "fail"]
    assert "seen by the server" in read(repository, "server.log")
    assert "want: 5" in read(repository, "output.log")


def test_an_error_replaces_an_earlier_pass_and_spares_other_files(project):
    repository = project({"spec/a.sql": PASSES})
    repository.run("test", "--report", "out").expect(0)
    repository.write({"out/notes.txt": "mine", "probe--1.sql": "select 1 / 0;"})
    repository.run("test", "--report", "out").expect(2)
    assert "division by zero" in read(repository, "server.log")
    repository.write({"pgrig.toml": "typo = 1"}).run("test", "--report", "out").expect(2)
    assert read(repository, "run.json")["status"] == "error"
    assert read(repository, "results.json")["status"] == "fail"
    assert "unknown key" in read(repository, "junit.xml")
    assert not (repository.root / "out/server.log").exists()
    assert read(repository, "notes.txt") == "mine"


def test_a_folder_that_pgrig_did_not_make_is_refused(project):
    repository = project({"spec/a.sql": PASSES, "out/results.json": '"mine"'})
    repository.run("test", "--report", "out").expect(2, "pgrig did not make this")
    assert [path.name for path in (repository.root / "out").iterdir()] == ["results.json"]
    assert read(repository, "results.json") == "mine"


def test_only_a_complete_run_must_have_the_expected_count(project):
    repository = project({"spec/a.sql": PASSES, "spec/b.sql": PASSES, "pgrig.toml": "expected-tests = 2"})
    repository.run("test").expect(0)
    repository.run("test", "--shard", "1/2").expect(0)
    (repository.root / "spec/b.sql").unlink()
    repository.run("test").expect(2, "expected-tests is 2, but the suite has 1")
    repository.run("test", "a").expect(0)
