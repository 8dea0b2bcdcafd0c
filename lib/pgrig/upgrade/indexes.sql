-- The valid indexes of tables with rows, with the operators by which their first key can be searched.
select
  pg_describe_object(x.tableoid, x.oid, 0) as name,
  x.oid::regclass::text as identity,
  m.amname::text as method,
  i.indrelid::regclass::text as table,
  pg_get_indexdef(x.oid, 1, false) as key,
  coalesce(pg_get_expr(i.indpred, i.indrelid), 'true') as predicate,
  array(
    select format('operator(%s.%s)', o.oprnamespace::regnamespace, o.oprname)
    from pg_opclass c join pg_amop a on a.amopfamily = c.opcfamily join pg_operator o on o.oid = a.amopopr
    where c.oid = i.indclass[0] and a.amoppurpose = 's' and (a.amoplefttype, a.amoprighttype) = (c.opcintype, c.opcintype)
    order by a.amopstrategy
  ) as operators
from pg_index i join pg_class x on x.oid = i.indexrelid join pg_am m on m.oid = x.relam
where x.oid >= 16384 and x.relkind = 'i' and i.indisvalid and x.relpersistence <> 't'
  and x.relnamespace <> 'pg_toast'::regnamespace and pg_relation_size(i.indrelid) > 0
order by 1
