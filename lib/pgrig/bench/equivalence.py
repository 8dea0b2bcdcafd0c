"""Whether users see what they should: something, and the same as under other designs."""

from collections.abc import Iterable

from pgrig.bench.record import Run, View

Views = dict[str, View]
_SHOWN_USERS = 10


def peers(run: Run, stored: Iterable[Run]) -> list[Run]:
    """The latest run of each other design on the same data."""
    alike = (it for it in stored if it.data == run.data and it.design != run.design)
    latest = {it.design: it for it in sorted(alike, key=lambda it: it.started)}
    return [latest[design] for design in sorted(latest)]


def mismatch(phase: str, ours: Views, theirs: Views, other: str) -> str | None:
    users = [user for user in ours | theirs if ours.get(user) != theirs.get(user)]
    if not users:
        return None
    lines = [f"the policy of phase {phase} shows other rows than {other}"]
    for user in users[:_SHOWN_USERS]:
        lines.append(f"user {user} sees {_described(ours.get(user))}, against {_described(theirs.get(user))}")
    if len(users) > _SHOWN_USERS:
        lines.append(f"and {len(users) - _SHOWN_USERS} more users")
    return "\n  ".join(lines)


def _described(view: View | None) -> str:
    return f"{view.rows:,} rows ({view.digest[:8]})" if view else "no sample"
