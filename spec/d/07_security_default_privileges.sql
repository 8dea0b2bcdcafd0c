-- Installing and upgrading give clients no more than the client API, however lax the default privileges.
\ir ../../fixtures/d/privileges.sql
set client_min_messages = warning;
drop extension if exists pg_permissions cascade;
drop schema if exists permissions cascade;

alter default privileges grant all on schemas to public, anon;
alter default privileges grant all on tables to public, anon;
alter default privileges grant all on sequences to public, anon;
alter default privileges grant all on types to public, anon;
alter default privileges grant all on functions to authenticated with grant option;
create procedure pg_temp.loosen_schema() language sql as $$
    alter default privileges in schema permissions grant all on tables to service_role;
    alter default privileges in schema permissions grant all on functions to service_role;
$$;
select tap.plan(7);

begin;
\i :impl_path
select tap.set_eq(array(table shared_privileges), pg_temp.client_privileges(), 'the script as a plain file');
rollback;

begin;
\ir ../../extension/pg_permissions--0.0.1.sql
call pg_temp.loosen_schema();
\ir ../../extension/pg_permissions--0.0.1--0.1.0.sql
\ir ../../extension/pg_permissions--0.1.0--0.1.1.sql
select tap.set_eq(array(table shared_privileges), pg_temp.client_privileges(), 'the upgrade as plain files');
rollback;

select exists (select from pg_available_extension_versions where name = 'pg_permissions' and version = '0.0.1') as available \gset
\if :available
    begin;
    create extension pg_permissions;
    select tap.set_eq(array(table shared_privileges), pg_temp.client_privileges(), 'CREATE EXTENSION');
    select tap.is(
        array(select relname from pg_class, pg_extension
              where extname = 'pg_permissions' and relnamespace = 'permissions'::regnamespace and relkind = 'r'
                and not pg_class.oid = any(coalesce(extconfig, '{}'))),
        '{}', 'every table is dumped');
    rollback;

    begin;
    grant create on database :"DBNAME" to service_role;
    set local role service_role;
    alter default privileges grant all on functions to anon;
    create extension pg_permissions version '0.0.1';
    alter extension pg_permissions update;
    reset role;
    select tap.set_eq(array(table shared_privileges), pg_temp.client_privileges(), 'installed and updated by a non-superuser');
    rollback;

    create extension pg_permissions version '0.0.1';
    select tap.set_eq(array(table shared_privileges), pg_temp.client_privileges(cedar => false), 'version 0.0.1');
    grant execute on function permissions.rbac_assign_role, permissions.delete_subject to service_role;
    call pg_temp.loosen_schema();
    alter extension pg_permissions update;
    select tap.set_eq(
        array(table shared_privileges),
        pg_temp.client_privileges() || array['service_role: EXECUTE rbac_assign_role', 'service_role: EXECUTE delete_subject'],
        'an update adds no privilege and keeps those that were granted on purpose');
\else
    select tap.skip('the server does not have the extension''s files', 5);
\endif

select * from tap.finish();
