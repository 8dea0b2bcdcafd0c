"""Time `pgrig verify` on contracts of 1,000 assertions: `python -m tools.speed.contract`."""

import json
import resource
import statistics
import sys
import time

from pgrig import process
from pgrig.postgres.cluster import Cluster
from pgrig.postgres.database import Database
from pgrig.postgres.installation import locate_postgres

SIZE = 1000
RUNS = 5
TABLE = """
create table t{n} (id int8 primary key, state varchar(9), open bool);
create index i{n} on t{n} (id) where state = '{n}' and open;
"""


def contracts() -> dict[str, dict[str, list[dict[str, object]]]]:
    tables = {n: f"public.t{n}" for n in range(SIZE)}
    columns = [{"name": "id", "type": "int8"}, {"name": "state", "type": "varchar(9)"}, {"name": "open"}]
    denied = {"role": "pg_monitor", "allowed": False}
    kinds: dict[str, list[dict[str, object]]] = {
        "tables": [{"name": it, "columns": columns} for it in tables.values()],
        "constraints": [{"table": it, "name": f"t{n}_pkey"} for n, it in tables.items()],
        "indexes": [
            {"table": it, "name": f"i{n}", "predicate": f"state = '{n}' and open"} for n, it in tables.items()
        ],
        "ownership": [{"object": it, "owner": "postgres"} for it in tables.values()],
        "privileges": [{**denied, "object": it, "privilege": "DELETE"} for it in tables.values()],
    }
    per_table = len(kinds) + len(columns)
    return {
        "mixed": {kind: assertions[: SIZE // per_table] for kind, assertions in kinds.items()},
        "predicates": {"indexes": kinds["indexes"]},
        "probes": {"probes": [{**denied, "sql": f"delete from {it}"} for it in tables.values()]},
    }


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    with Cluster(locate_postgres(18)) as cluster:
        cluster.init({})
        cluster.start()
        database = Database.of(cluster, "postgres")
        database.query(*(TABLE.format(n=n) for n in range(SIZE)))
        cluster.stop(cleanly=True)
        path = cluster.scratch.path / "contract.json"
        for name, assertions in contracts().items():
            path.write_text(json.dumps({"database": {"urlEnv": "URL"}, "verify": assertions}))
            seconds, before = [], _cpu_seconds()
            cluster.start()
            for _ in range(RUNS):
                started = time.monotonic()
                command = [sys.executable, "-m", "pgrig", "verify", "--config", str(path)]
                process.output(command, env=process.environment({"URL": database.url}))
                seconds.append(time.monotonic() - started)
            cluster.stop(cleanly=True)  # only then is the server's time counted
            cpu = (_cpu_seconds() - before) / RUNS
            print(f"{name:<11} wall {statistics.median(seconds):.2f} s, CPU with the server's {cpu:.2f} s")


if __name__ == "__main__":
    main()
