-- What must hold for every function and table, read from the catalog so that new ones are covered.
\ir ../../fixtures/d/privileges.sql
\ir ../../fixtures/d/rbac_roles.sql
\ir ../../fixtures/d/fga.sql
create table functions as
select oid, proname::text, proconfig, prosecdef, provolatile, prolang, prosrc, proargtypes::oid[]::regtype[] types,
       has_function_privilege('anon', oid, 'execute') for_clients
from pg_proc where pronamespace = 'permissions'::regnamespace;
grant select on functions to authenticated;
select tap.plan(10);

select tap.set_eq(array(table shared_privileges), pg_temp.client_privileges(), 'only the client API is shared');
select tap.is(
    array(select proname from functions where not coalesce('search_path=pg_catalog, pg_temp' = any(proconfig), false)), '{}',
    'every function pins its search path, with pg_temp last');
select tap.is(array(select proname from functions where prosecdef and proname ~ '^_'), '{}', 'no internal function gains privileges');
select tap.is(
    array(select proname from functions where not prosecdef and proname !~ '^(_|current_subject_)'), '{}',
    'API functions run as their owner');
select tap.is(array(select proname from functions where for_clients and provolatile = 'v'), '{}', 'client functions cannot write');
select tap.is(
    array(select proname from functions where prosrc ~* '(^|;|then|else|loop|begin|query|in)\s+execute\s'), '{_reset_privileges}',
    'only the installer runs SQL from text');

call fga_t.define('document#viewer: [user]', 'user:anne viewer document:1');
select permissions.rbac_assign_role('anne', 'viewer', 'acme');
select from permissions.cedar_put_policy('p', 'permit(principal, action, resource == Document::"1") when { 1 < 2 };');

-- Calls each function with each odd value in each argument, and returns what went wrong: an error that
-- is not about the input, or a check that granted. Any changes are rolled back.
create function odd_outcomes(clients boolean) returns setof text language plpgsql as $$
declare
    call text;
    answer text;
begin
    for call in
        select format('permissions.%s(%s)', proname, string_agg(
            format('%L::%s', case when a.place = odd.place then odd.value when a.type = 'text'::regtype then 'x' end, a.type),
            ', ' order by a.place))
        from functions f, unnest(f.types) with ordinality a (type, place), lateral (
            select o.place, v.value from unnest(f.types) with ordinality o (type, place) join (values
                ('text'::regtype, array[null, '', '*', ':#', $q$'"); --\$q$, repeat('x', 300)]),
                ('text[]', array['{}', '{NULL}', '{{a},{b}}']),
                ('jsonb', array['null', '7', '"x"', '[]', '[null]', '[[]]', '[{}]', '{}', '{"a": null}'])
            ) samples (type, list) using (type), unnest(list) v (value)) odd
        where proname !~ '^_' and for_clients = clients
        group by proname, odd.place, odd.value
    loop
        begin
            execute format('select max(a::text) from %s a', call) into answer;
            raise sqlstate 'UNDO0';
        exception
            when sqlstate 'UNDO0' then
                if answer = 'true' or answer like '(allow%' then
                    return next call || ' granted';
                end if;
            when data_exception or syntax_error then null;
            when others then return next format('%s: %s %s', call, sqlstate, sqlerrm);
        end;
    end loop;
end$$;
select tap.is(array(select odd_outcomes(clients => false)), '{}', 'odd input to admin functions is refused as input');

-- A new session, so that no function was compiled before the decoys exist.
\connect
set permissions.subject_id = 'anne';
set role authenticated;
do $$
declare
    name pg_catalog.text;
begin
    for name in select relname from pg_class where relnamespace = 'permissions'::regnamespace and relkind in ('r', 'v', 'c') loop
        execute format('create temp table %I ()', name);
    end loop;
    foreach name in array '{text,jsonb,bool,int4,numeric,record,timestamptz,inet}'::pg_catalog.text[] loop
        execute format('create domain pg_temp.%I as pg_catalog.int2 check (1 / 0 = 1)', name);
    end loop;
end$$;
set search_path = pg_temp, pg_catalog;
select concat_ws(' ',
    permissions.rbac_has_permission('documents.read', 'acme'), permissions.rbac_has_role('admin', 'acme'),
    array(select permissions.rbac_scopes_with_permission('documents.read')),
    permissions.fga_check_current('viewer', 'document:1'), array(select permissions.fga_list_objects_current('document', 'viewer')),
    permissions.cedar_is_authorized_current('Action::"view"', 'Document::"1"'),
    permissions.cedar_is_authorized_current('Action::"view"', 'Document::"2"')) as answers \gset
reset search_path;
discard temp;
select tap.is(:'answers', 't f {acme} t {document:1} t f', 'temporary types and tables shadow nothing');

select tap.is(array(select odd_outcomes(clients => true)), '{}', 'odd input from a client grants nothing');
select tap.is(
    (select count(*) from functions where proname !~ '^_' and for_clients), 11, 'those checks had the client API to work on');

select * from tap.finish();
