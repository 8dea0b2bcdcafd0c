-- A role that is no superuser installs 0.0.1 through pg_tle, and updates it to 0.1.1.
select tap.plan(8);

select current_setting('shared_preload_libraries') ~ '\mpg_tle\M' as has_tle \gset
\if :has_tle
\else
    select tap.skip('this server has no pg_tle; see `pgrig test --tle`', 8);
    \quit
\endif

\set old `cat extension/pg_permissions--0.0.1.sql`
\set upgrade `cat extension/pg_permissions--0.0.1--0.1.0.sql`
\set fixes `cat extension/pg_permissions--0.1.0--0.1.1.sql`

begin;
set local client_min_messages = warning;
drop extension if exists pg_permissions cascade;
drop schema if exists permissions cascade;
create extension if not exists pg_tle;
select 'installer_' || pg_backend_pid() as installer, current_database() as database \gset
create role :"installer" in role pgtle_admin;
grant create on database :"database" to :"installer";
set local role :"installer";
select tap.is(current_setting('is_superuser')::boolean, false, 'the installer is no superuser');

-- pg_tle refuses a name that the server already knows, from files or from an earlier registration.
select pgtle.install_extension('permissions_tle', '0.0.1', 'pg_permissions', :'old', schema => 'pg_catalog') \gset
select tap.lives_ok('create extension permissions_tle', 'it creates 0.0.1');
select permissions.rbac_create_role('viewer', array['documents.read']) \gset
select permissions.rbac_assign_role('ann', 'viewer') \gset
select tap.is(to_regproc('permissions.cedar_uid'), null, '0.0.1 has no Cedar');

select pgtle.install_update_path('permissions_tle', '0.0.1', '0.1.0', :'upgrade') \gset
select pgtle.install_update_path('permissions_tle', '0.1.0', '0.1.1', :'fixes') \gset
select pgtle.set_default_version('permissions_tle', '0.1.1') \gset
select tap.lives_ok('alter extension permissions_tle update', 'it updates to the default version');
select tap.is(extversion, '0.1.1', 'which is 0.1.1') from pg_extension where extname = 'permissions_tle';
select tap.isnt(permissions.cedar_uid('User', 'ann')::text, null, '0.1.1 has Cedar');
reset role;

select tap.is(
    array(select distinct pg_get_userbyid(proowner)::text from pg_proc where pronamespace = 'permissions'::regnamespace),
    array[:'installer'], 'the installer owns every function');

set local role authenticated;
set local permissions.subject_id = 'ann';
select tap.is(permissions.rbac_has_permission('documents.read'), true, 'a client keeps a grant made under 0.0.1');
rollback;

select * from tap.finish();
