"""Random changes to a random schema with rows. PGRIG_TEST_SEEDS=N tries more."""

import os
import random
from contextlib import suppress

import psycopg
import pytest

from pgrig.postgres.database import Database

TYPES = ["int", "bigint", "numeric(9,2)", "numeric(12,4)", "text", "varchar(8)"]
HARMLESS = [
    "alter table {t} add {new} {type}",
    "alter table {t} add {new} {type} not null default '{n}'",
    "alter table {t} alter {c} set default '{n}'",
    "alter table {t} alter {c} set not null",
    "alter table {t} alter {c} type text",
    "alter table {t} add check ({c} is not null)",
    "alter table {t} add unique (id, {c})",
    "create index on {t} ({c})",
    "create or replace view v{n} as select id, {c} from {t}",
    "create view {new} as select * from v{n}",
    "drop view v{n} cascade",
    "grant select on v{n} to public",
    "comment on view v{n} is '{new}'",
    "create or replace function f{n}() returns {type} begin atomic select {c}::{type} from {t}; end",
    "drop function f{n} cascade",
    "create view {new} as select f{n}()",
    "create policy {new} on {t} using ({c} is not null)",
    "create table {new} (id int references {t})",
    "insert into {t} (id) values (-{n})",
]
RISKY = [
    "alter table {t} drop {c} cascade",
    "alter table {t} rename {c} to {new}",
    "alter table {t} alter {c} type {type} using {c}::{type}",
    "alter table {t} add {new} int not null",
    "drop table {t} cascade",
]


def random_ddl(chance, connection, forms, count):
    """Those of the random statements that Postgres accepts."""
    accepted = []
    while len(accepted) < count:
        names = {"t": f"t{chance.randrange(3)}", "c": f"c{chance.randrange(3)}", "n": chance.randrange(3)}
        sql = chance.choice(forms).format(**names, type=chance.choice(TYPES), new=f"x{chance.randrange(999)}")
        with suppress(psycopg.Error), connection.transaction():
            connection.execute(sql)
            accepted.append(f"{sql};\n")
    return "".join(accepted)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PGRIG_TEST_SEEDS", "2"))))
def test_the_script_is_proven_or_declined_and_loses_no_row(seed, versions, cluster):
    chance = random.Random(seed)
    tables = {f"t{n}": [chance.choice(TYPES) for _ in range(3)] for n in range(3)}
    old = "".join(
        f"create table {name} (id int primary key, c0 {a}, c1 {b}, c2 {c});\n"
        for name, (a, b, c) in tables.items()
    )
    rows = "".join(
        f"insert into {name} (id, c0, c1, c2) values (1, 1.25, 2.5, 3), (2, 4, 5, 6.75);" for name in tables
    )
    is_risky = seed % 2
    with Database.of(cluster).connect() as connection:
        with connection.transaction(force_rollback=True):
            connection.execute(old)
            old += random_ddl(chance, connection, HARMLESS, 15)
            new = old + random_ddl(chance, connection, HARMLESS + RISKY * is_risky, 15)
        repository = versions(old, new)
        run = repository.run("write-upgrade")
        run.expect(run.status if is_risky else 0, "DECIDE" if run.status else "same  1 -> 2")

        read = " union all ".join(
            f"select '{name}', id, c0::numeric, c1::numeric, c2::numeric from {name} where id > 0"
            for name in tables
        )
        connection.execute(old + rows)
        before = set(connection.execute(read))
        written = (repository.root / "probe--1--2.sql").read_text().partition("\n")[2]
        try:
            connection.execute(written.replace("@extschema@", "public"))
        except psycopg.IntegrityError:
            assert "Fails if an existing row" in written
        assert len(before) == 6 and set(connection.execute(read)) == before
