-- The columns that hold a base type of an extension's, also inside a domain, an array, a range or a row.
with recursive holds(whole, part) as (
  select oid, typbasetype from pg_type where oid >= 16384
  union all select oid, typelem from pg_type where oid >= 16384
  union all select rngtypid, rngsubtype from pg_range
  union all select (to_jsonb(r) ->> 'rngmultitypid')::oid, rngsubtype from pg_range r -- none in Postgres 13
  union all select t.oid, a.atttypid from pg_type t join pg_attribute a on a.attrelid = t.typrelid where t.oid >= 16384
), custom(type) as (
  select oid from pg_type where oid >= 16384 and typtype = 'b' and typoutput <> 'array_out'::regproc
  union select whole from holds join custom on part = type
)
select pg_describe_object(r.tableoid, r.oid, 0), r.oid::regclass::text, a.attname::text, a.atttypid::regtype::text
from pg_class r join pg_attribute a on a.attrelid = r.oid
where r.oid >= 16384 and r.relkind = 'r' and r.relpersistence <> 't' and a.attnum > 0 and a.attgenerated = ''
  and a.atttypid in (select type from custom)
order by 1, 3
