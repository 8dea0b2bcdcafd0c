-- Clients can ask about themselves, and can neither change grants nor read tables.
\ir ../../fixtures/ids.sql
\ir ../../fixtures/d/rbac_roles.sql
select permissions.rbac_assign_role(:'alice', 'viewer');
select tap.plan(12);

set permissions.subject_id = :'alice';
set role authenticated;
select tap.ok(permissions.rbac_has_permission('documents.read'), 'a client checks its own permission');
select tap.throws_ok('select permissions.' || call, '42501', 'a client cannot call ' || call)
from unnest(array[
    $$rbac_create_role('root')$$,
    $$rbac_drop_role('admin')$$,
    $$rbac_assign_role('x', 'admin')$$,
    $$rbac_unassign_role('x', 'admin')$$,
    $$rbac_user_permissions('x')$$,
    $$rbac_users_with_role('admin')$$,
    $$delete_subject('user', 'x')$$]) call;
select tap.throws_ok('create table permissions.mine ()', '42501', 'a client cannot create objects in the schema');
reset role;

select tap.is(
    (select bool_or(has_table_privilege(client, oid, 'select, insert, update, delete, truncate'))
     from pg_class, unnest(array['anon', 'authenticated', 'service_role']) client
     where relnamespace = 'permissions'::regnamespace and relkind in ('r', 'v')),
    false, 'no client role can touch a table');

grant execute on function permissions.rbac_assign_role to service_role;
set role service_role;
select tap.lives_ok(
    format($$select permissions.rbac_assign_role(%L, 'admin')$$, :'alice'), 'EXECUTE is all that an administrator needs');
set role anon;
select tap.ok(permissions.rbac_has_role('admin'), 'and the grant it made holds');
reset role;

select * from tap.finish();
