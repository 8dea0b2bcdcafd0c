-- The functions and tables that the security contract covers, with what it asks about each.
with covered as (
    select catalog, id from (
        select 'pg_proc'::regclass, oid, pronamespace from pg_proc where oid >= 16384
        union all
        select 'pg_class'::regclass, oid, relnamespace from pg_class where oid >= 16384
    ) objects (catalog, id, home)
    join pg_namespace n on n.oid = home
    left join pg_depend d on d.classid = catalog and d.objid = id and d.deptype = 'e'
    cross join (values (%s::oid, %s::oid[])) scope (extension, schemas)
    where case
        when extension is null and schemas = '{}' then d.objid is null and n.nspname !~ '^pg_(toast|temp)'
        else d.refobjid = extension or home = any(schemas) end
)
select 'function', p.oid::int8, format('%%I.%%I(%%s)', n.nspname, p.proname, oidvectortypes(p.proargtypes)) as name,
    json_build_object(
        'definer', p.prosecdef, 'owner', pg_get_userbyid(p.proowner),
        'public', has_function_privilege('public', p.oid, 'EXECUTE'),
        'search_path', (select substr(s, 13) from unnest(p.proconfig) s where starts_with(s, 'search_path=')))
from covered join pg_proc p on catalog = 'pg_proc'::regclass and p.oid = id
join pg_namespace n on n.oid = p.pronamespace
where (n.nspname, pg_get_userbyid(p.proowner)) <> ('auth', 'supabase_auth_admin')  -- the platform's own
union all
select 'table', c.oid::int8, format('%%I.%%I', n.nspname, c.relname), to_json(array(
    select privilege from unnest('{INSERT,UPDATE,DELETE,TRUNCATE,TRIGGER}'::text[]) privilege
    where case when privilege in ('INSERT', 'UPDATE') then has_any_column_privilege('public', c.oid, privilege)
               else has_table_privilege('public', c.oid, privilege) end))
from covered join pg_class c on catalog = 'pg_class'::regclass and c.oid = id
join pg_namespace n on n.oid = c.relnamespace
where c.relkind in ('r', 'p', 'v', 'f')
order by name
