"""pgbench's transaction logs: `client number latency script seconds microseconds [retries]`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pgrig.bench.histogram import Histogram

_LEADING = 500


@dataclass
class Sample:
    """One pgbench run, without its warm-up."""

    latencies: Histogram = field(default_factory=Histogram)
    leading: dict[tuple[bytes, int], int] = field(default_factory=dict)  # latency by client and turn
    tps: float = 0
    logged: int = 0  # these three count the warm-up too: a failure there is still one
    failed: int = 0
    retried: int = 0


@dataclass
class _Client:
    seen: int = 0
    measured: int = 0
    first_start: int = 0
    last_end: int = 0


def read_logs(paths: Iterable[Path], warm_up: int) -> Sample:
    """Merges the threads' logs, leaving out the first `warm_up` transactions of each client."""
    sample = Sample()
    clients: defaultdict[bytes, _Client] = defaultdict(_Client)
    for path in paths:
        with path.open("rb") as log:
            for line in log:
                name, _, latency, _, seconds, microseconds, *retries = line.split()
                client = clients[name]
                client.seen += 1
                sample.logged += 1
                sample.retried += bool(retries and int(retries[-1]))
                if not latency.isdigit():
                    sample.failed += 1
                elif client.seen > warm_up:
                    # A script can finish within the clock's resolution; ratios need more than zero.
                    elapsed = max(1, int(latency))
                    sample.latencies.add(elapsed)
                    if client.measured < _LEADING:
                        sample.leading[name, client.seen] = elapsed
                    client.last_end = int(seconds) * 1_000_000 + int(microseconds)
                    client.first_start = client.first_start or client.last_end - elapsed
                    client.measured += 1
    sample.tps = sum(1e6 * c.measured / (c.last_end - c.first_start) for c in clients.values() if c.measured)
    return sample
