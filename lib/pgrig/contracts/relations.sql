-- All that a contract can ask about the named relations. Joins by name need no privilege on a schema.
select n.nspname, c.relname, json_build_object(
    'oid', c.oid::int8, 'kind', c.relkind, 'owner', pg_get_userbyid(c.relowner),
    'rls', c.relrowsecurity, 'force_rls', c.relforcerowsecurity,
    'columns', coalesce((
        select json_object_agg(a.attname, json_build_object(
            'name', a.attname, 'type', format_type(a.atttypid, a.atttypmod),
            'type_id', a.atttypid::int8, 'modifier', a.atttypmod, 'not_null', a.attnotnull,
            'unproven', a.attnotnull and exists (
                select from pg_constraint k
                where k.conrelid = c.oid and k.contype = 'n' and k.conkey[1] = a.attnum and not k.convalidated)))
        from pg_attribute a where a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped), '{}'),
    'constraints', coalesce((
        select json_object_agg(k.conname, json_build_object('type', k.contype, 'weakness', case
            when to_jsonb(k) ->> 'conenforced' = 'false' then 'NOT ENFORCED'
            when not k.convalidated then 'NOT VALID'
            when exists (select from pg_index i where i.indexrelid = k.conindid and not i.indisvalid)
                then 'its index is not valid'
            when k.contype in ('f', 't') and exists (
                with recursive family (id) as (
                    select k.oid union select child.oid from pg_constraint child, family where child.conparentid = id)
                select from family join pg_trigger t on t.tgconstraint = id where t.tgenabled not in ('O', 'A'))
                then 'its triggers are disabled'
            end))
        from pg_constraint k where k.conrelid = c.oid), '{}'),
    'indexes', coalesce((
        select json_object_agg(x.relname, json_build_object(
            'unique', i.indisunique, 'primary', i.indisprimary, 'valid', i.indisvalid,
            'predicate', pg_get_expr(i.indpred, i.indrelid)))
        from pg_index i join pg_class x on x.oid = i.indexrelid where i.indrelid = c.oid), '{}'),
    'policies', coalesce((
        select json_object_agg(p.polname, json_build_object(
            'name', p.polname, 'command', p.polcmd, 'permissive', p.polpermissive,
            'roles', array(select case r when 0 then 'public' else pg_get_userbyid(r) end from unnest(p.polroles) r),
            'using', pg_get_expr(p.polqual, p.polrelid), 'with_check', pg_get_expr(p.polwithcheck, p.polrelid)))
        from pg_policy p where p.polrelid = c.oid), '{}'))
from unnest(%s::text[], %s::text[]) wanted (schema, name)
join pg_namespace n on n.nspname = wanted.schema::name
join pg_class c on c.relnamespace = n.oid and c.relname = wanted.name::name
