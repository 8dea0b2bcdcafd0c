"""`init` and `doctor`."""

WORKFLOW = ".github/workflows/pgrig.yml"


def test_after_init_all_three_commands_pass(project):
    repo = project()
    repo.run("init").expect(0, "wrote tasks.py", "set `source` in the workflow")
    repo.run("test").expect(0, "1 passed")
    repo.run("test", program="invoke").expect(0, "1 passed")
    repo.run("-s", "test(18)", program="nox").expect(0, "1 passed")


def test_init_overwrites_nothing(project):
    mine = {"tasks/__init__.py": "", "noxfile.py": "import nox\n", "PGRIG.toml": "majors = [17]\n"}
    repo = project(mine)
    repo.run("init").expect(0, "kept  noxfile.py", "import register", "kept  tasks/__init__.py")
    assert {name: (repo.root / name).read_text() for name in mine} == mine
    assert not (repo.root / "tasks.py").exists()
    assert "pg: [17]" in (repo.root / WORKFLOW).read_text()
    repo.run("init").expect(0, never=["wrote"])


def test_init_writes_nothing_where_there_is_no_extension(project):
    repo = project({"notes.control.txt": ""})
    repo.run("init").expect(2, "found no NAME.control")
    assert len(list(repo.root.iterdir())) == 1


def test_doctor_shows_what_it_found(project):
    project().run("doctor").expect(0, "probe 1", "pgrig init", "installs in it", never=["missing"])


def test_doctor_reports_every_fault_at_once(project):
    run = project({"pgrig.toml": "colour = 1"}).run("doctor", env={"PGBIN": "/nowhere"})
    run.expect(2, "missing postgres", "PGBIN", "missing project", "pgrig.toml:1")


def test_doctor_tries_the_install(project):
    project({"probe--1.sql": "\nselect 1/0;"}).run("doctor").expect(2, "missing install", "probe--1.sql:2")


def test_init_writes_no_spec_that_would_lack_the_makefiles_settings(project):
    repo = project({"Makefile": "REGRESS_OPTS = --temp-config=my.conf\ninclude $(PGXS)\n"})
    repo.run("init").expect(0, "no first spec", "wrote tasks.py")
    assert not (repo.root / "spec").exists()


def test_nox_checks_the_upgrade_from_a_version_that_only_a_tag_has(project):
    repo = project({"noxfile.py": "from pgrig.cli.sessions import register\nregister()"})
    for command in (["init"], ["add", "."], ["commit", "-m", "one"], ["tag", "v1"], ["rm", "probe--1.sql"]):
        repo.git(*command)
    repo.write({"probe.control": "default_version = '2'", "probe--2.sql": ""})
    repo.run("-s", "upgrade(18-from-1)", program="nox").expect(1, "NO PATH")
    repo.write({"probe.control": "default_version = '@VERSION@'"})
    repo.run("-l", program="nox").expect(0, "upgrade(18-from-any)")
