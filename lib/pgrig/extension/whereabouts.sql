-- For each object with this name: whether the search path finds it, its extension, and its schema.
select o.is_visible, e.extname, n.nspname
from (
    select 'relation', tableoid, oid, relnamespace, pg_table_is_visible(oid) from pg_class where relname = :name
    union all
    select 'type', tableoid, oid, typnamespace, pg_type_is_visible(oid) from pg_type where typname = :name
    union all
    select 'function', tableoid, oid, pronamespace, pg_function_is_visible(oid) from pg_proc where proname = :name
) o (kind, classid, objid, namespace, is_visible)
join pg_namespace n on n.oid = o.namespace
left join pg_depend d on (d.classid, d.objid, d.deptype) = (o.classid, o.objid, 'e')
left join pg_extension e on e.oid = d.refobjid
where :kind in (o.kind, 'any') and n.nspname not in ('information_schema', 'tap')
order by e.extname, n.nspname
