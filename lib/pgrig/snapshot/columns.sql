-- Every column of every system catalog, with its type and the catalog that it refers to.
select r.relname::text, a.attname::text, format_type(a.atttypid, null), k.pktable::text
from pg_class r
join pg_attribute a on a.attrelid = r.oid and a.attnum > 0
left join pg_get_catalog_foreign_keys() k
  on k.fktable = r.oid and k.fkcols = array[a.attname::text] and k.pkcols = '{oid}'
where r.relnamespace = 'pg_catalog'::regnamespace and r.relkind = 'r' and r.oid < 16384
order by r.relname, a.attnum
