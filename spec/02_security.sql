-- Clients can ask about themselves, and can neither change grants nor read tables.
\ir ../fixtures/ids.sql
\ir ../fixtures/rbac_roles.sql
select permissions.assign_role(:'alice', 'viewer');
select tap.plan(12);

set permissions.subject_id = :'alice';
set role authenticated;
select tap.ok(permissions.has_permission('documents.read'), 'a client checks its own permission');
select tap.throws_ok('select permissions.' || call, '42501', 'a client cannot call ' || call)
from unnest(array[
    $$create_role('root')$$,
    $$drop_role('admin')$$,
    $$assign_role('x', 'admin')$$,
    $$unassign_role('x', 'admin')$$,
    $$user_permissions('x')$$,
    $$users_with_role('admin')$$,
    $$delete_subject('user', 'x')$$]) call;
select tap.throws_ok('create table permissions.mine ()', '42501', 'a client cannot create objects in the schema');
reset role;

select tap.is(
    (select bool_or(has_table_privilege(client, oid, 'select, insert, update, delete, truncate'))
     from pg_class, unnest(array['anon', 'authenticated', 'service_role']) client
     where relnamespace = 'permissions'::regnamespace and relkind in ('r', 'v')),
    false, 'no client role can touch a table');

grant execute on function permissions.assign_role to service_role;
set role service_role;
select tap.lives_ok(
    format($$select permissions.assign_role(%L, 'admin')$$, :'alice'), 'EXECUTE is all that an administrator needs');
set role anon;
select tap.ok(permissions.has_role('admin'), 'and the grant it made holds');
reset role;

select * from tap.finish();
