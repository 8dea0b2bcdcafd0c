-- A role that is no superuser installs the file, and what it installs is closed to everyone else.
select tap.plan(4);

begin;
set local client_min_messages = warning;
drop schema permissions cascade;
select 'installer_' || pg_backend_pid() as installer, current_database() as database \gset
create role :"installer";
grant create on database :"database" to :"installer";
set local role :"installer";
\i :impl_path
select permissions.create_role('viewer', array['documents.read']), permissions.assign_role('ann', 'viewer');
reset role;

set local role authenticated;
set local permissions.subject_id = 'ann';
select tap.is(permissions.has_permission('documents.read'), true, 'a client uses what a plain role installed');
reset role;

create temp view api as select * from pg_proc where pronamespace = 'permissions'::regnamespace;
select tap.is(
    array(select proname::text from api where 'search_path=pg_catalog, pg_temp' <> all (coalesce(proconfig, '{}'))),
    '{}', 'every function pins its search_path');
select tap.is(
    array(select proname::text from api where has_function_privilege('anon', oid, 'execute') and provolatile = 'v'),
    '{}', 'no function that can write is public');
select tap.is(
    array(select proname::text from api where has_function_privilege('anon', oid, 'execute') and proname like '\_%'),
    '{}', 'no internal function is public');
rollback;

select * from tap.finish();
