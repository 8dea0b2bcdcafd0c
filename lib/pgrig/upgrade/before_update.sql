-- Notes each relation and its file, for after_update.sql in the same transaction.
select null from pg_catalog.set_config('pgrig.relations', (
  select pg_catalog.json_agg(r)::pg_catalog.text from (
    select oid as id, relfilenode as file, relkind as kind, (pg_catalog.pg_identify_object(tableoid, oid, 0)).identity as name
    from pg_catalog.pg_class where oid >= 16384 and relkind in ('r', 'p', 'm', 'v', 'f', 'S')) r), true)
