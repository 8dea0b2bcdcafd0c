-- Roles drive row-level security for a client that owns nothing.
\ir ../fixtures/ids.sql
\ir ../fixtures/rbac_roles.sql
create table documents (id int primary key, org_id uuid not null, title text);
insert into documents values (1, :'acme', 'plan'), (2, :'acme', 'budget'), (3, :'globex', 'memo'), (4, :'initech', 'report');
alter table documents enable row level security;
grant select, insert, update, delete on documents to anon, authenticated;
create policy reading on documents for select
    using (org_id = any(array(select permissions.scopes_with_permission('documents.read')::uuid)));
create policy adding on documents for insert with check (permissions.has_permission('documents.edit', org_id::text));
create policy editing on documents for update using (permissions.has_permission('documents.edit', org_id::text));
create policy deleting on documents for delete using (permissions.has_role('admin', org_id::text));
select permissions.assign_role(:'alice', 'admin', :'acme'),
       permissions.assign_role(:'bob', 'editor', :'acme'),
       permissions.assign_role(:'bob', 'viewer', :'globex');
select tap.plan(9);

set role anon;
select tap.is(array(select id from documents), '{}', 'a visitor sees nothing');

set role authenticated;
select set_config('request.jwt.claims', json_build_object('sub', :'bob')::text, false);
prepare visible as select tap.set_eq(array(select id from documents), $1::int[], $2);
execute visible('{1,2,3}', 'a member sees the documents of their organisations');
with changed as (update documents set title = 'new' returning id)
select tap.set_eq(array_agg(id), '{1,2}', 'an editor changes documents only where they edit') from changed;
with gone as (delete from documents returning id)
select tap.is(count(*), 0, 'an editor deletes nothing') from gone;
select tap.lives_ok(format('insert into documents values (5, %L)', :'acme'), 'an editor adds a document');
select tap.throws_ok(format('insert into documents values (6, %L)', :'globex'), '42501', 'a viewer cannot');

select set_config('request.jwt.claims', json_build_object('sub', :'alice')::text, false);
execute visible('{1,2,5}', 'a prepared statement follows the subject');
with gone as (delete from documents where id in (2, 3) returning id)
select tap.is(array_agg(id), '{2}', 'an admin deletes in their organisation') from gone;

reset role;
select permissions.unassign_role(:'alice', 'admin', :'acme');
set role authenticated;
execute visible('{}', 'a withdrawal hides the rows at once');
reset role;

select * from tap.finish();
