from pathlib import Path

import pytest

from pgrig.snapshot.catalog import CatalogSource
from pgrig.snapshot.diff import Difference, Snapshot, compare
from pgrig.snapshot.rows import read_data

HERE = Path(__file__).parent
LINES = (HERE / "changes.txt").read_text().splitlines()
CHANGES = [line.split(" | ") for line in LINES if not line.startswith("#")]


@pytest.fixture(scope="module")
def after(connection, template1, tmp_path_factory):
    """Takes a snapshot of objects.sql after a change, and undoes the change."""
    source, folder = CatalogSource(), tmp_path_factory.mktemp("rows")

    def take(sql, since=None):
        with connection.transaction(force_rollback=True):
            # Restarting a sequence makes its later moves part of the transaction.
            connection.execute("alter sequence seq restart")
            connection.execute(sql)
            return Snapshot(
                source.read(connection, template1), read_data(connection, folder, since=since, views=True)
            )

    with connection.transaction(force_rollback=True):
        connection.execute((HERE / "objects.sql").read_text())
        yield take


@pytest.fixture(scope="module")
def unchanged(after):
    return after("select")


def report(differences):
    return "\n".join(f"{d.object}: {d.attribute} {d.lines('old', 'new')}" for d in differences)


@pytest.mark.parametrize(("finding", "sql"), CHANGES)
def test_change(after, unchanged, finding, sql):
    changed = after(sql)
    for text in (report(compare(unchanged, changed)), report(compare(changed, unchanged))):
        assert text == "" if finding == "same" else finding in text
        assert "hunter" not in text


def test_a_missing_table_is_one_finding(after, unchanged):
    added = after(
        "create table extra(id serial primary key, memo text check (memo > '')); insert into extra values (1)"
    )
    assert compare(added, unchanged) == [Difference("table public.extra", "existence", "present", "missing")]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (
            "grant select on t to snap_a; grant insert on t to snap_b",
            "grant insert on t to snap_b; grant select on t to snap_a",
        ),
        (
            "alter index t_id set (fillfactor = 50, deduplicate_items = off)",
            "alter index t_id set (deduplicate_items = false, fillfactor = 50)",
        ),
        (
            "alter function f set work_mem = 99 set jit = on",
            "alter function f set jit = true set work_mem = 99",
        ),
        ("create table o(r oid); insert into o values ('o'::regclass), (lo_from_bytea(0, 'a'))",) * 2,
        ("create table x(a int not null); alter table x rename a to b", "create table x(b int not null)"),
        (
            "alter table t alter code set default 'x'; alter table t alter code type text",
            "alter table t alter code type text, alter code set default 'x'",
        ),
        (
            "create table x(a int check (a > 0) check (a < 9)); create index on x(a);"
            "create index on x(a desc)",
            "create table x(a int check (a < 9) check (a > 0)); create index on x(a desc);"
            "create index on x(a)",
        ),
        (
            "create table x(a varchar(5) check (a between 'a' and 'z' and a in ('x', 'y,]')));"
            "alter table x alter a type varchar(9)",
            "create table x(a varchar(9) check (a between 'a' and 'z' and a in ('x', 'y,]')))",
        ),
        ("select nextval('seq')", "alter sequence seq restart 2"),
    ],
)
def test_two_ways_to_the_same_end(after, one, other):
    assert compare(after(one), after(other)) == []


@pytest.mark.parametrize(
    ("sql", "one", "other"),
    [
        ("create table x(a int {})", "check (a > 0) check (a < 9)", "check (a < 9) check (a > 1)"),
        ("create table x(a bool, b bool check ({}))", "(a or b) and a", "a or (b and a)"),
        ("create table x(a varchar check (a in ({})))", "'a b', 'c'", "'a  b', 'c'"),
        ("alter function f set app.answer = {}", "'on'", "'yes'"),
    ],
)
def test_near_misses_are_drift(after, sql, one, other):
    assert compare(after(sql.format(one)), after(sql.format(other)))


def test_findings_give_the_values(after):
    one = after("grant set on parameter jit to snap_a; select lo_from_bytea(42, 'a')")
    text = report(compare(one, after("select lo_from_bytea(42, 'b')")))
    assert "snap_a (SET)" in text
    assert "large object 42: MD5" in text


def test_values_that_vary_by_chance_hide_no_others(after):
    sql = """create table meta(k text, v text);
        insert into meta values ('id', gen_random_uuid()), ('version', '{}');
        do $$begin execute format('comment on table meta is %L', '{} ' || clock_timestamp()); end$$"""
    first, second, third = (after(sql.format(2, "made")) for _ in range(3))
    assert len(compare(first, third)) == 2
    assert compare(first, third, second) == []
    comment, rows = compare(first, after(sql.format(1, "built")), second)
    assert comment.attribute == "comment"
    assert rows.left.splitlines() == ["2 rows, 1 only here", "(k=version, v=2)"]


def test_only_recent_timestamps_read_alike(after, connection):
    (since,) = connection.execute("select now()").fetchone()
    sql = "create table log as select clock_timestamp() as at, timestamptz '{}' as due"
    first = after(sql.format("2001-01-01"), since=since)
    assert compare(first, after(sql.format("2001-01-01"), since=since)) == []
    assert "due=2002" in report(compare(first, after(sql.format("2002-01-01"), since=since)))


def test_a_time_relative_to_the_install_counts_to_the_hour(after, connection):
    (since,) = connection.execute("select now()").fetchone()
    sql = "create table trial as select clock_timestamp() + '{} days' as ends"
    first, second, same, longer = (after(sql.format(days), since) for days in (30, 30, 30, 60))
    assert compare(first, same, second) == []
    assert "trial: rows" in report(compare(first, longer, second))


def test_a_body_is_shown_as_a_diff():
    lines = Difference("function f()", "body", "a\nb\nc", "a\nx\nc").lines("fresh", "upgraded")
    assert lines == ["--- fresh", "+++ upgraded", "@@ -1,3 +1,3 @@", " a", "-b", "+x", " c"]
