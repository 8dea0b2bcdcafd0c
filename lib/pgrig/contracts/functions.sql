-- Every overload of the named functions and procedures.
select n.nspname, p.proname, json_build_object(
    'oid', p.oid::int8, 'owner', pg_get_userbyid(p.proowner), 'definer', p.prosecdef,
    'signature', format('%%I.%%I(%%s)', n.nspname, p.proname, oidvectortypes(p.proargtypes)),
    'types', array(select t::int8 from unnest(p.proargtypes::oid[]) t),
    'type_names', array(select format_type(t, null) from unnest(p.proargtypes::oid[]) t),
    'search_path', (select substr(s, 13) from unnest(p.proconfig) s where starts_with(s, 'search_path=')))
from unnest(%s::text[], %s::text[]) wanted (schema, name)
join pg_namespace n on n.nspname = wanted.schema::name
join pg_proc p on p.pronamespace = n.oid and p.proname = wanted.name::name
order by p.oid
