-- An extension's tables and sequences, each with its filter if pg_extension_config_dump was called for it.
select
  pg_describe_object(r.tableoid, r.oid, 0),
  r.oid::regclass::text,
  e.extcondition[array_position(e.extconfig, r.oid)]
from pg_extension e
join pg_depend d on d.refclassid = e.tableoid and d.refobjid = e.oid and d.deptype = 'e'
join pg_class r on d.classid = r.tableoid and d.objid = r.oid
where e.extname = %s and r.relkind in ('r', 'S')
