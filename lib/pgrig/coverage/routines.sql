-- The routines that the subject left installed. With :'extension' empty, those that belong to no extension.
set search_path = pg_catalog, pg_temp;
set pgrig.own_query = on;
select json_build_object(
    'signature', p.oid::regprocedure::text,
    'name', p.proname,
    'language', l.lanname,
    'entry', substring(pg_get_functiondef(p.oid) from 'pgrig_probe\((\d+)\)')::int,
    'needs', array(
        select pg_describe_object(refclassid, refobjid, refobjsubid) from pg_depend
        where classid = p.tableoid and objid = p.oid order by 1),
    'ours', coalesce(e.extname, '') = :'extension' and p.proowner is distinct from to_regrole('supabase_auth_admin'),
    'schema', e.extnamespace::regnamespace::text)
from pg_proc p
join pg_language l on l.oid = p.prolang
left join pg_depend d on d.classid = 'pg_proc'::regclass and d.objid = p.oid and d.deptype = 'e'
left join pg_extension e on e.oid = d.refobjid
where p.oid >= 16384 and p.proname !~ '^pgrig_' and p.prokind <> 'a'
  and not exists (select from pg_depend where classid = p.tableoid and objid = p.oid and deptype = 'i')
order by p.oid;

-- The conditions of policies that have probes in them.
select json_build_object(
    'signature', format('policy %I on %s, %s', polname, polrelid::regclass, clause),
    'name', polname, 'language', 'policy', 'entry', entry::int, 'ours', true, 'schema', null)
from pg_policy, lateral (values ('USING', polqual), ('WITH CHECK', polwithcheck)) c (clause, condition),
    substring(pg_get_expr(condition, polrelid) from 'pgrig_count\((\d+),') entry
where entry is not null;
