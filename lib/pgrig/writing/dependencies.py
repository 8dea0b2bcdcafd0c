"""What depends on what in one database, under the names that snapshots use."""

from collections import defaultdict
from typing import Any

from psycopg import Connection

from pgrig.snapshot.catalog import Catalog
from pgrig.snapshot.layout import FIRST_USER_OID, name_of

_EDGES = f"""
select d.classid, d.objid, d.objsubid, {name_of("d.classid", "d.objid", "d.objsubid")}, d.deptype::text,
  case when d.deptype <> 'e' then {name_of("d.refclassid", "d.refobjid", "d.refobjsubid")} end,
  d.classid = 'pg_attrdef'::regclass
from pg_depend d where d.objid >= {FIRST_USER_OID}
union all
select tableoid, oid, 0, pg_describe_object(tableoid, oid, 0), '', null, false
from (select tableoid, oid from pg_authid union all select tableoid, oid from pg_publication) independent"""


class Dependencies:
    """What depends on what. The connection must have the settings that reading `catalog` left it with."""

    def __init__(self, connection: Connection[Any], catalog: Catalog) -> None:
        self.oids: dict[str, int] = {}
        self.names: dict[tuple[int, int], str] = {}
        self.defaults: dict[str, str] = {}  # each default expression, with its column
        self._owners: dict[str, str] = {}
        self._parts: defaultdict[str, list[str]] = defaultdict(list)
        self._users: defaultdict[str, list[str]] = defaultdict(list)
        for table, oid, column, name, kind, needed, is_default in connection.execute(_EDGES).fetchall():
            if not column:
                self.oids[name], self.names[table, oid] = oid, name
            if needed:
                (self._users if kind == "n" else self._parts)[needed].append(name)
            if kind == "i" and not column:
                self._owners[name] = needed
            if is_default and kind in "ai":
                self.defaults[name] = needed
        for name, parent in catalog.parents.items():
            if name.startswith("column "):
                self._parts[parent].append(name)
                if not parent.startswith("table "):
                    self._owners[name] = parent

    def owner(self, name: str) -> str:
        """What must be dropped for it to go: a view for its rule, or a type for its array type."""
        seen = {name}
        while (above := self._owners.get(name)) and above not in seen:
            seen.add(name := above)
        return name

    def parts(self, name: str) -> dict[str, None]:
        """Itself, and all that Postgres drops with it."""
        found, pending = {name: None}, [name]
        while pending:
            new = [it for it in self._parts.get(pending.pop(), ()) if it not in found]
            found |= dict.fromkeys(new)
            pending += new
        return found

    def users(self, name: str) -> list[str]:
        """What keeps it from being dropped."""
        parts = self.parts(name)
        found = (it for part in parts for it in self._users.get(part, ()) if it not in parts)
        return sorted({it if it in self.defaults else self.owner(it) for it in found} - parts.keys())

    def direct_users(self, name: str) -> list[str]:
        return sorted({self.owner(it) for it in self._users.get(name, ())})
