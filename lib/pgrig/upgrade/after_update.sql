-- Of the relations that were there before: those with a new file, and those under an ACCESS EXCLUSIVE lock.
select pg_catalog.jsonb_build_array(
  pg_catalog.jsonb_agg(name) filter (where kind in ('r', 'm') and pg_catalog.pg_relation_filenode(id) <> file),
  pg_catalog.jsonb_agg(name) filter (where id in (
    select relation from pg_catalog.pg_lock_status() where mode = 'AccessExclusiveLock' and pid = pg_catalog.pg_backend_pid())))
from pg_catalog.json_to_recordset(nullif(pg_catalog.current_setting('pgrig.relations'), '')::pg_catalog.json)
  as (id pg_catalog.oid, file pg_catalog.oid, kind pg_catalog.text, name pg_catalog.text)
