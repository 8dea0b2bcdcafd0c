"""What a release adds to, changes in and removes from the SQL that users can call."""

from collections.abc import Callable

from pgrig.snapshot.difference import Difference, Existence, Values
from pgrig.snapshot.grants import Privileges
from pgrig.sql.expression import tree
from pgrig.writing.findings import SurfaceEntry

_CALLED = ("pg_proc", "pg_class", "pg_type", "pg_operator", "pg_cast", "pg_namespace", "pg_opclass", "pg_am")
_NAMED = ("pg_collation", "pg_ts_config", "pg_ts_dict", "pg_language", "pg_foreign_data_wrapper")
_NOT_SURFACE = ("pg_extension", "pg_amop", "pg_amproc")


def surface(differences: list[Difference], shown: Callable[[str], str]) -> list[SurfaceEntry]:
    """What a release adds, changes and removes.

    The left side is the new version, and the right the old one before its update.
    """
    entries: dict[str, SurfaceEntry] = {}
    for it in differences:
        if it.address.catalog in _NOT_SURFACE:
            continue
        change = "changed"
        if isinstance(it, Existence):
            change = "added" if it.left else "removed"
        entry = entries.setdefault(it.object, SurfaceEntry(change, shown(it.object), [], []))
        if change == "changed":
            entry.attributes.append(it.attribute)
        if reason := _breakage(it):
            entry.breaks.append(shown(reason))
    return sorted(entries.values(), key=lambda it: (it.change, it.object))


def _breakage(difference: Difference) -> str | None:
    """How SQL that worked may now fail, or give another type."""
    address = difference.address
    if isinstance(difference, Existence):
        is_used = address.catalog in (*_CALLED, *_NAMED) and address.type != "index"
        return "it is gone" if difference.right and is_used else None
    if not isinstance(difference, Values):
        return None
    new, old = difference.left[0], difference.right[0]
    match difference.attribute:
        case "result" | "kind" | "base type":
            return f"another {difference.attribute}"
        case "type" if address.type.endswith("column"):
            return f"it was {old}, and is {new}"
        case "not null" if new == "true":
            return "it refuses NULL"
        case "column order":
            return "its columns have moved"
        case "labels" if lost := [it for it in difference.right if it and it not in difference.left]:
            return f"it lacks {', '.join(lost)}"
        case "arguments" if _refuses_old_calls(new, old):
            return "an argument lost its name or its default"
        case "privileges" if isinstance(new, Privileges) and isinstance(old, Privileges):
            had, has = ({(it.grantee, it.privilege) for it in side.grants} for side in (old, new))
            if lost := sorted(
                f"{what} from {who or 'PUBLIC'}" for who, what in had - has if who != old.owner
            ):
                return f"revokes {', '.join(lost)}"
    return None


def _refuses_old_calls(new: str, old: str) -> bool:
    def parameters(text: str) -> list[dict[str, object]]:
        listed = tree(f"create function f({text})")[0]["stmt"]["CreateFunctionStmt"].get("parameters", [])
        return [it["FunctionParameter"] for it in listed]

    try:
        pairs = list(zip(parameters(old), parameters(new), strict=False))
    except ValueError:  # such as the ORDER BY of an aggregate
        return True
    return any(
        before.get("name", after.get("name")) != after.get("name")
        or ("defexpr" in before) > ("defexpr" in after)
        for before, after in pairs
    )
