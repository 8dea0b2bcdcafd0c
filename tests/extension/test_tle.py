"""`--tle`. The tests that need pg_tle take it from PGRIG_TLE, a checkout of its source."""

import os

import pytest

needs_pg_tle = pytest.mark.skipif(
    not os.environ.get("PGRIG_TLE"), reason="PGRIG_TLE names no pg_tle checkout"
)
FACTS = """select tap.plan(3);
select tap.is(rolsuper, false) from pg_extension e join pg_roles r on r.oid = extowner
where extname = 'probe';
select tap.is(array(select name::text from pgtle.available_extensions()), '{probe}');
select tap.is(obj_description('double_it'::regproc), %s);
select * from tap.finish();
"""
VERSIONS = {
    "probe.control": "default_version = '2'\nrequires = 'pgcrypto'\n",
    "probe--1.sql": "\\echo no \\quit\ncreate function double_it(int) returns int return $1 * 2;",
    "probe--1--2.sql": "comment on function double_it is 'it''s \\ updated';",
    "probe--2.sql": "create function double_it(int) returns int return $1 * 2;",
}


def test_without_pg_tle_it_is_an_error_with_the_cure(project):
    repo = project({"spec/a.sql": ""})
    repo.run("test", "--tle", env={"PGRIG_TLE": ""}).expect(2, "[requires.pg_tle]", "PGRIG_TLE")
    repo.run("test", "--tle", env={"PGRIG_TLE": "nowhere"}).expect(2, "nowhere, which is no folder")


@needs_pg_tle
def test_a_plain_role_installs_and_updates(project):
    repo = project(VERSIONS | {"spec/a.sql": FACTS % "null"})
    repo.run("test", "--tle").expect(0, "through pg_tle")
    repo.write({"spec/a.sql": FACTS % "'it''s \\ updated'"}).run(
        "test", "--tle", "--upgrade-from", "1"
    ).expect(0)


@needs_pg_tle
def test_a_script_that_needs_a_superuser_does_not_install(project):
    repo = project({"probe--1.sql": "create role boss superuser;", "spec/a.sql": FACTS % "null"})
    repo.run("test", "--tle").expect(2, "probe--1.sql")


@needs_pg_tle
def test_a_golden_suite_creates_the_extension_from_pg_tle(project):
    sql = "create extension probe;\nselect name from pgtle.available_extensions() \\gset\n"
    makefile = "EXTENSION = probe\nDATA = probe--1.sql\nREGRESS = a\n"
    makefile += "PGXS := $(shell pg_config --pgxs)\ninclude $(PGXS)\n"
    project({"Makefile": makefile, "sql/a.sql": sql, "expected/a.out": sql}).run("test", "--tle").expect(0)
