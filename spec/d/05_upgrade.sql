-- Data written under 0.0.1 survives the update to 0.1.1, and Cedar works beside it.
set client_min_messages = warning;
drop extension if exists pg_permissions cascade;
drop schema if exists permissions cascade;

-- A server that lacks the extension's files takes the same scripts as plain SQL.
select exists (select from pg_available_extension_versions where name = 'pg_permissions' and version = '0.0.1') as available \gset
\if :available
    create extension pg_permissions version '0.0.1';
\else
    \ir ../../extension/pg_permissions--0.0.1.sql
\endif
\ir ../../fixtures/d/upgrade_seed.sql

create view facts as
select array(select permissions.rbac_user_permissions('ana', 'acme')) as ana_may,
       array(select permissions.rbac_users_with_role('viewer')) as viewers,
       array(select t::text from permissions.fga_read() t order by 1) as tuples,
       permissions.fga_read_authorization_model() as model;
create table facts_before as table facts;

select tap.plan(10);
select tap.is(to_regproc('permissions.cedar_uid'), null, '0.0.1 has no Cedar');

\if :available
    alter extension pg_permissions update to '0.1.1';
\else
    \ir ../../extension/pg_permissions--0.0.1--0.1.0.sql
    \ir ../../extension/pg_permissions--0.1.0--0.1.1.sql
\endif

select tap.is(facts::text, facts_before::text, 'roles, tuples and the model read the same') from facts, facts_before;
select tap.is((ana_may, viewers, cardinality(tuples))::text, '("{documents.edit,documents.read}",{bo},4)', 'and they are the seed''s')
from facts;
select tap.is(permissions.fga_check('user:bo', 'viewer', 'document:logo'), true, 'a stored condition still holds');

set permissions.subject_id = 'ana';
set role authenticated;
select tap.is(array(select id from documents), '{logo}', 'a row policy from before the update still guards its table');
reset role;

select from permissions.cedar_put_policy('ana', 'permit (principal == user::"ana", action, resource);');
set role authenticated;
select tap.is(permissions.cedar_is_authorized_current('Action::"view"', 'Doc::"logo"'), true, 'a client can ask Cedar');
select tap.throws_ok($$select permissions.cedar_delete_policy('ana')$$, '42501', 'but cannot administer it');
reset role;

select permissions.delete_subject('user', 'ana');
select tap.is(permissions.cedar_is_authorized_current('Action::"view"', 'Doc::"logo"'), false, 'delete_subject now covers Cedar');
select tap.is(count(*), 0, 'and still covers roles') from acme_editors;
select tap.is(permissions.fga_check_current('viewer', 'document:logo'), false, 'and relations');

select * from tap.finish();
