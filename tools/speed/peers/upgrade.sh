. "$PEERS/server.sh"
# pg_dump leaves out an extension's members, so they are set free first.
dump() {
  createdb "v$1"
  psql -Xq -v ON_ERROR_STOP=1 -d "v$1" >/dev/null <<SQL
create extension probe version '$1';
set client_min_messages = warning;
alter extension probe update;
select format('alter extension probe drop %s %s', type, identity)
from pg_depend, pg_identify_object(classid, objid, 0)
where deptype = 'e' and refobjid = (select oid from pg_extension where extname = 'probe')
  and type in ('table', 'view', 'function', 'sequence') \gexec
SQL
  pg_dump "v$1" | grep -v '^\\' >"$WORK/$1.sql"
}
dump "$NEWEST"
for version in $(seq $((NEWEST - 1))); do
  dump "$version"
  diff "$WORK/$NEWEST.sql" "$WORK/$version.sql" || echo "failed $version"
done
