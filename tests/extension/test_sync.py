BEGIN, END = "-- >>> pricing section: begin\n", "-- <<< pricing section: end\n"
PRICE = "create function price() returns text language sql as $$select '5 €'$$;\n"
SPEC = "select tap.plan(1); select tap.ok(true, 'runs'); select * from tap.finish();"


def scripts(install, upgrade):
    control = {"probe.control": "default_version = '2'\n", "probe--1.sql": ""}
    return control | {"probe--2.sql": install, "probe--1--2.sql": upgrade, "spec/a.sql": SPEC}


def test_check_then_copy(project):
    stale = b"-- caf\xe9\r\n" + (BEGIN + END).replace("\n", "\r\n").encode()
    repository = project(scripts(BEGIN + PRICE + END + "comment on function price is 'x';", stale))
    upgrade = repository.root / "probe--1--2.sql"
    repository.run("sync-upgrade", "--check").expect(
        1, "+create function price()", "probe--1--2.sql:2  out of step: section pricing"
    )
    repository.run("test").expect(1, "FAIL  sync-upgrade", "1 passed, 1 failed")
    assert upgrade.read_bytes() == stale
    repository.run("sync-upgrade").expect(
        0, "copied pricing", "probe--2.sql:4: this COMMENT on price is outside"
    )
    assert upgrade.read_bytes() == b"-- caf\xe9\r\n" + (BEGIN + PRICE + END).replace("\n", "\r\n").encode()
    repository.run("test").expect(0, "2 passed")


def test_a_section_on_one_side_only(project):
    project(scripts(BEGIN + END, "")).run("sync-upgrade").expect(
        2, "probe--2.sql:1", "markers to probe--1--2.sql"
    )
    project(scripts("", BEGIN + END)).run("sync-upgrade").expect(
        2, "probe--1--2.sql:1", "not in probe--2.sql"
    )


def test_a_fault_in_one_script_changes_none(project):
    repository = project(scripts(BEGIN + PRICE + END, BEGIN + END) | {"probe--1.5--2.sql": BEGIN})
    repository.run("sync-upgrade").expect(2, "probe--1.5--2.sql:1", "never ends")
    assert (repository.root / "probe--1--2.sql").read_text() == BEGIN + END


def test_without_markers_a_run_has_no_such_case_and_loads_no_parser(project):
    run = project(scripts(PRICE, PRICE)).run("test", env={"PYTHONPROFILEIMPORTTIME": "1"})
    run.expect(0, "1 passed", "pgrig.cases.in_step", never=["sync-upgrade", "pglast"])
