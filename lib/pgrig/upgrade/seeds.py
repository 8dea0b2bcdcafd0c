"""Where a seeded fresh install is the wrong measure of a seeded upgrade."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pgrig.errors import SourceError
from pgrig.postgres import script
from pgrig.snapshot.difference import Difference, Existence, Values


def without_widened_views(found: list[Difference], seeds: list[Path]) -> list[Difference]:
    """A user's view with `*` keeps the columns that its table had when it was made. No upgrade mends that."""
    views = [it for it in found if it.address.type in ("view", "materialized view")]
    changed = [it for it in views if isinstance(it, Values) and it.attribute == "definition"]
    if not (changed and seeds):
        return found
    from pgrig.sql.expression import tree

    statements = (it.text for seed in seeds for it in script.statements(seed, seed.parent))
    starred = {name for text in statements for name in _starred_views(script.substitute(text, lambda _: "x"))}
    widened = set()
    for it in changed:
        with suppress(ValueError):
            view = tree(f"drop view {it.address.identity}")[0]["stmt"]["DropStmt"]["objects"][0]
            schema, name = (part["String"]["sval"] for part in view["List"]["items"])
            if starred & {(schema, name), (None, name)} and _is_wider(tree(it.left[0]), tree(it.right[0])):
                widened.add(it.address.name)

    def is_explained(it: Difference) -> bool:
        if isinstance(it, Existence) and it.left and it.address.catalog == "pg_class" and it.address.parent:
            return it.address.parent.name in widened and it.address.type.endswith("view column")
        return it in changed and it.object in widened

    return [it for it in found if not is_explained(it)]


def _starred_views(sql: str) -> Iterator[tuple[str | None, str]]:
    """The schema and name of each view that it creates with `*`, also in a DO block or an EXECUTE."""
    from pgrig.sql.expression import find_all, tree
    from pgrig.sql.parsing import Script, string_value

    if "view" not in sql.lower():
        return
    with suppress(SourceError):
        for statement in Script(sql).statements:
            for token in statement.tokens:
                yield from _starred_views(string_value(token) or "")
                with suppress(ValueError):
                    made = tree(sql[token.start : statement.end]) if token.word == "create" else []
                    if list(find_all(made, "A_Star")):
                        for view in (*find_all(made, "view"), *find_all(made, "rel")):
                            yield view.get("schemaname"), view["relname"]


def _is_wider(wide: Any, narrow: Any) -> bool:
    """Whether two parse trees are equal but for further columns in the first's select lists."""
    if isinstance(wide, list) and isinstance(narrow, list):
        if wide and "ResTarget" in wide[0]:
            return all(any(_is_wider(column, wanted) for column in wide) for wanted in narrow)
        return len(wide) == len(narrow) and all(map(_is_wider, wide, narrow))
    if isinstance(wide, dict) and isinstance(narrow, dict):
        return wide.keys() == narrow.keys() and all(_is_wider(wide[key], narrow[key]) for key in wide)
    return bool(wide == narrow)
