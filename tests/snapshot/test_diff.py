from pathlib import Path

import pytest

from pgrig.snapshot.catalog import CatalogSource, ObjectAddress
from pgrig.snapshot.diff import Snapshot, compare
from pgrig.snapshot.difference import Existence, Position, Values
from pgrig.snapshot.forms import Secret
from pgrig.snapshot.grants import Grant
from pgrig.snapshot.layout import Attribute
from pgrig.snapshot.rows import read_data

HERE = Path(__file__).parent
LINES = (HERE / "changes.txt").read_text().splitlines()
CHANGES = [line.split(" | ") for line in LINES if not line.startswith("#")]
HOLDERS = [
    "alter table x add constraint c check ({})",
    "alter table x add constraint c exclude (n with =) where ({})",
    "alter table x add g bool generated always as ({}) stored",
    "create policy p on x using (exists (select from x where {0})) with check ({0})",
    "create index i on x (({0})) where {0}",
    "create view w as select a from x where {}",
    "create rule r as on delete to x do also delete from t where exists (select from x where {})",
    "create table y (like x) partition by list (({}))",
    "create statistics sx on ({}), n from x",
    "create function g(a varchar, b varchar, n bigint) returns bool return {}",
]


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
    address = ObjectAddress("table public.extra", "pg_class", "table", "public.extra")
    assert compare(added, unchanged) == [Existence(address, "existence", True, False)]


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
        (
            "create trigger w before update on t for each row when (new.code in ('x', 'y'))"
            " execute function tf()",
            "create trigger w before update on t for each row when (new.code = any ('{x,y}'::text[]))"
            " execute function tf()",
        ),
        (
            "create domain d as varchar check (value in ('x', 'y'))",
            "create domain d as varchar check (value = any ('{x,y}'::text[]))",
        ),
        ("create table x(a int default 60 * 60)", "create table x(a int default 3600)"),
        (
            "create view w as select 'x' in (select 'y') a",
            "create view w as select 'x' in (select 'y'::text) a",
        ),
        (
            "create table x(n int); create publication px for table x where (n between 1 and 5 and n <> 3)",
            "create table x(n int); create publication px for table x where (n >= 1 and n <= 5 and n <> 3)",
        ),
        ("select nextval('seq')", "alter sequence seq restart 2"),
    ],
)
def test_two_ways_to_the_same_end(after, database, one, other):
    assert compare(after(one), after(other), database=database) == []


@pytest.mark.parametrize(
    ("sql", "one", "other"),
    [
        ("create table x(a int {})", "check (a > 0) check (a < 9)", "check (a < 9) check (a > 1)"),
        ("create table x(a bool, b bool check ({}))", "(a or b) and a", "a or (b and a)"),
        ("create table x(a bool, b bool, c bool check ({}))", "a or (b and c)", "a or (b or c)"),
        ("create table x(a varchar check (a in ({})))", "'a b', 'c'", "'a  b', 'c'"),
        ("create domain d as text default 'a'; create table x(a d {})", "default null", ""),
        ("create domain d as varchar(2); create table x(a d default {})", "'ab'", "'abc'"),
        ("create table x(a varchar(2) default {})", "'ab'", "'abc'"),
        ("create table x(a text default {})", "'abc'::varchar(2)", "'abc'"),
        ("create table x(a text default {})", "''", "null"),
        ("create table x(a numeric default {})", "1 / 2", "1 / 2.0"),
        ("create table x(a int default {})", "1 / 0", "2 / 0"),
        ("create table x(a int default {})", "f(1)", "1"),
        ("create table x(a int check ({} > 0))", "a * 2", "a * 2::bigint"),
        ("create table x(a int check ({} > 0))", "a - (a - 1)", "a - a - 1"),
        ("create table x(a int check ({}))", "a::text > '9'", "a > '9'"),
        ("create table x(a char(3) check ({}))", "a = 'a '", "a::text = 'a '"),
        ("create table x(a text check (a > 'm' {}))", 'collate "C"', 'collate "POSIX"'),
        ("create view x as select sum(1) over ({})", "rows 1 preceding", "rows 2 preceding"),
        ("create view x as select to_json(s) from (select 'x'{}) s", "", "::text"),
        ("alter function f set app.answer = {}", "'on'", "'yes'"),
    ],
)
def test_near_misses_are_drift(after, database, sql, one, other):
    assert compare(after(sql.format(one)), after(sql.format(other)), database=database)


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_kind_of_expression_is_folded_and_keeps_its_meaning(after, database, holder):
    def made(expression):
        return after("create table x(a varchar, b varchar, n bigint);" + holder.format(expression))

    written = made("n between 1 and 5 and a in ('x', 'y') or b = 'z'")
    printed = "((n >= 1 and n <= 5) and a::text = any (array['x'::varchar::text, '{}'::text])) or b = 'z'"
    reparsed = made(printed.format("y"))
    assert compare(written, reparsed)
    assert compare(written, reparsed, database=database) == []
    for other in (printed.format("Y"), "n between 1 and 5 and (a in ('x', 'y') or b = 'z')"):
        assert compare(written, made(other), database=database)


@pytest.mark.parametrize(
    ("old", "new", "rest"),
    [
        ("varchar(9)", "text", "default 'x' check (a in ('x', 'it''s', E'\\\\', ''))"),
        ("text", "varchar(9)", "default 'x' check (a not in ('x', 'y') and a like 'x%')"),
        ("varchar(9)", "text", "default null"),
        ("varchar(9)", "varchar(20)", "check (array[a, 'x']::varchar[]::text[] <> '{}')"),
        ("int", "bigint", "default 0 check (a in (0, 1, 2))"),
        ("int", "numeric", "default 1 check (a in (0, 1, -2) and a > -5)"),
        ("varchar(40)", "text", "default gen_random_uuid()"),
    ],
)
def test_a_type_change_ends_where_a_fresh_table_does(after, database, old, new, rest):
    altered = after(f"create table x(a {old} {rest}); alter table x alter a type {new}")
    assert compare(after(f"create table x(a {new} {rest})"), altered, database=database) == []


def test_a_difference_has_an_address_and_typed_values(after, unchanged):
    changed = after(
        "grant select (memo) on t to snap_a with grant option; select setval('seq', 7);"
        "alter foreign data wrapper fdw options (add password 'hunter2'); alter function f stable strict;"
        "comment on function pg_sleep(float8) is 'new'"
    )
    found = {(it.address.type, it.attribute): it for it in compare(unchanged, changed)}
    column = found["table column", "privileges"]
    assert (column.address.identity, column.address.parent.identity) == ("public.t.memo", "public.t")
    (privileges,) = column.right
    assert privileges.grants == (Grant("snap_a", privileges.owner, "SELECT", True),)
    assert column.is_only_privilege("SELECT")
    assert not column.is_only_privilege("MAINTAIN")
    position = found["sequence", "next value"]
    assert (type(position), position.left, position.right) == (Position, 1, 8)
    assert found["function", "strict"].right == ("true",)
    assert found["function", "comment"].address.identity == "pg_catalog.pg_sleep(double precision)"
    assert ("password", Secret("hunter2")) in found["foreign-data wrapper", "options"].right[0]
    assert "hunter" not in repr(found)


def test_an_odd_name_keeps_its_address(after, unchanged):
    name = '"a,b ""c"" \\ (d)\ne"'
    (found,) = compare(unchanged, after(f"create table {name}()"))
    assert (found.address.type, found.address.identity) == ("table", f"public.{name}")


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
    assert str(rows.left).splitlines() == ["2 rows, 1 only here", "(k=version, v=2)"]


@pytest.mark.parametrize(
    ("sql", "one", "other"),
    [
        ("create table x as select {} v", "gen_random_uuid()::text", "''::text"),
        ("create table x as select jsonb_build_object('id', gen_random_uuid(), 'v', {}) v", "1", "2"),
        (
            "create table x as select {} v from generate_series(1, 2)",
            "gen_random_uuid()",
            "(select gen_random_uuid())",
        ),
        ("select setval('seq', {})", "(random() * 1e9)::int + 9", "7"),
        (
            "do $$begin execute format('comment on table t is %L', {}); end$$",
            "md5(random()::text)",
            "md5('')",
        ),
        (
            "do $$begin execute format('comment on table t is %L', '{} ' || clock_timestamp()); end$$",
            "1",
            "2",
        ),
    ],
)
def test_chance_must_show_on_both_sides(after, sql, one, other):
    first, again, third, fourth = (after(sql.format(one)) for _ in range(4))
    assert compare(first, third, again, right_again=fourth) == []
    assert compare(first, after(sql.format(other)), again, right_again=after(sql.format(other)))


@pytest.mark.parametrize(
    "sql",
    [
        "create table x_key{}(a int); create table x_key{}(b int)",
        "create table x(a int, b int); create index my_key{} on x(a); create index my_key{} on x(b)",
        "create table x(a int constraint my_check{} check (a > 0) constraint my_check{} check (a < 9))",
    ],
)
def test_names_that_users_chose_are_never_swapped(after, sql):
    assert compare(after(sql.format("", 2)), after(sql.format(2, "")))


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
    address = ObjectAddress("function f()", "pg_proc", "function", "f()")
    lines = Values(address, "body", ("a\nb\nc",), ("a\nx\nc",), Attribute()).lines("fresh", "upgraded")
    assert lines == ["--- fresh", "+++ upgraded", "@@ -1,3 +1,3 @@", " a", "-b", "+x", " c"]
