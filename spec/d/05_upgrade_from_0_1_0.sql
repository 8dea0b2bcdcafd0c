-- Data written under 0.1.0 reads the same after the update, and the stricter rules apply to it at once.
set client_min_messages = warning;
drop extension if exists pg_permissions cascade;
drop schema if exists permissions cascade;

-- A server that lacks the extension's files takes the same scripts as plain SQL.
select exists (select from pg_available_extension_versions where name = 'pg_permissions' and version = '0.1.0') as available \gset
\if :available
    create extension pg_permissions version '0.1.0';
\else
    \ir ../../extension/pg_permissions--0.1.0.sql
\endif
\ir ../../fixtures/d/fga.sql
\ir ../../fixtures/d/cedar_seed.sql
call fga_t.define($$
    doc#blocked: [user, user with inside]
    doc#viewer: [user:*] but not blocked
    doc#editor: [user with outside]
    condition inside(ip ipaddress, network string): ip.in_cidr(network)
    condition outside(ip ipaddress): !ip.in_cidr("::ffff:10.0.0.0/104")
$$, $$
    user:*    viewer  doc:1
    user:ana  blocked doc:1
    user:bo   blocked doc:1  inside  {"network": "::ffff:10.0.0.0/104"}
    user:bo   editor  doc:1  outside
$$);
select from permissions.cedar_put_policy('open', 'permit (principal, action, resource == Doc::"1");');
select from permissions.cedar_put_policy('ban', 'forbid (principal in Team::"design", action, resource == Doc::"1");');

create view facts as
select array(select t::text from permissions.fga_read() t order by 1) as tuples, permissions.fga_read_authorization_model() as model,
       permissions.cedar_is_authorized('user::"ana"', 'Action::"view"', 'Folder::"brand"')::text as linked;
create table facts_before as table facts;
create view from_the_range as
select concat(permissions.fga_check('user:bo', 'viewer', 'doc:1', context => '{"ip": "10.1.1.1"}'),
              permissions.fga_check('user:bo', 'editor', 'doc:1', context => '{"ip": "10.1.1.1"}')) as allowed;
set permissions.subject_id = 'google:123';

select tap.plan(8);
select tap.is(allowed, 'tt', '0.1.0 misses a mapped range') from from_the_range;
select tap.is(array(select permissions.fga_list_objects_current('doc', 'viewer')), '{doc:1}', 'and allows an id with a colon');

\if :available
    alter extension pg_permissions update;
\else
    \ir ../../extension/pg_permissions--0.1.0--0.1.1.sql
\endif

select tap.is(facts::text, facts_before::text, 'tuples, the model and a Cedar answer read the same') from facts, facts_before;
select tap.is((cardinality(tuples), linked like '(allow%')::text, '(4,t)', 'and they are the seed''s') from facts;
select tap.is(allowed, 'ff', 'a mapped range in a stored tuple or model now matches') from from_the_range;
select tap.is(array(select permissions.fga_list_objects_current('doc', 'viewer')), '{}', 'the id with a colon is denied');

select permissions.delete_subject('user', 'ana');
set permissions.subject_id = 'ana';
select tap.is(permissions.fga_check_current('viewer', 'doc:1'), false, 'a stored exclusion outlives its subject');
select tap.is(permissions.cedar_is_authorized_current('Action::"view"', 'Doc::"1"'), false, 'and so does a stored forbid');

select * from tap.finish();
