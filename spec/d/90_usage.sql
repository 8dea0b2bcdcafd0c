-- The examples of docs/repository/pg_permissions.md give the results that the page states.
select tap.plan(12);

set permissions.subject_id = 'anne';
select tap.is(permissions.current_subject_type() || ':' || permissions.current_subject_id(), 'user:anne', 'the subject');

select permissions.rbac_create_role('viewer', array['documents.read']);
select permissions.rbac_create_role('editor', array['documents.edit'], inherits => array['viewer']);
select permissions.rbac_assign_role('anne', 'editor', scope => 'acme', expires_at => now() + interval '30 days');
select tap.is(permissions.rbac_has_permission('documents.read', 'acme'), true, 'an inherited permission');
select tap.is(permissions.rbac_has_permission('documents.read'), false, 'holds in its scope alone');
select tap.is(array(select permissions.rbac_scopes_with_permission('documents.edit')), '{acme}', 'which is listed');

select permissions.fga_write_authorization_model('{
  "schema_version": "1.1",
  "type_definitions": [
    {"type": "user"},
    {"type": "team",
     "relations": {"member": {"this": {}}},
     "metadata": {"relations": {"member": {"directly_related_user_types": [
       {"type": "user"}, {"type": "team", "relation": "member"}]}}}},
    {"type": "document",
     "relations": {"viewer": {"this": {}}},
     "metadata": {"relations": {"viewer": {"directly_related_user_types": [
       {"type": "team", "relation": "member"}, {"type": "user", "condition": "on_network"}]}}}}
  ],
  "conditions": {"on_network": {
    "name": "on_network",
    "expression": "ip.in_cidr(network)",
    "parameters": {"ip": {"type_name": "TYPE_NAME_IPADDRESS"}, "network": {"type_name": "TYPE_NAME_STRING"}}}}
}');

select permissions.fga_write_tuple('user:anne', 'member', 'team:design');
select permissions.fga_write_tuple('team:design#member', 'member', 'team:staff');
select permissions.fga_write_tuple('team:staff#member', 'viewer', 'document:1');
select tap.is(permissions.fga_check('user:anne', 'viewer', 'document:1'), true, 'a check through nested teams');
select tap.set_eq(array(select permissions.fga_list_objects('user:anne', 'team', 'member')), '{team:design,team:staff}', 'a list of objects');
select tap.is(array(select permissions.fga_list_users('document:1', 'viewer', array['user'])), '{user:anne}', 'a list of users');

select permissions.fga_write('[{
  "user": "user:bob", "relation": "viewer", "object": "document:2",
  "condition": {"name": "on_network", "context": {"network": "10.0.0.0/8"}}}]');
select tap.is(permissions.fga_check('user:bob', 'viewer', 'document:2', context => '{"ip": "10.1.2.3"}'), true, 'on the network');
select tap.is(permissions.fga_check('user:bob', 'viewer', 'document:2', context => '{"ip": "192.0.2.1"}'), false, 'off the network');

create table documents (id integer primary key, org text, title text);
insert into documents values (1, 'globex', 'Handbook'), (2, 'globex', 'Payroll'), (3, 'acme', 'Roadmap');
alter table documents enable row level security;
grant select, update on documents to authenticated;

create policy reading on documents for select using (
    id = any(array(select permissions.fga_list_object_ids_current('document', 'viewer')::integer))
    or org = any(array(select permissions.rbac_scopes_with_permission('documents.read'))));
create policy editing on documents for update using (permissions.rbac_has_permission('documents.edit', org));

set role authenticated;
select tap.set_eq(array(select title from documents), '{Handbook,Roadmap}', 'a policy joins both models');
with changed as (update documents set title = title returning id)
select tap.is(array_agg(id), '{3}', 'a check guards single rows') from changed;
set permissions.subject_id = 'bob';
select tap.is(array(select title from documents), '{}', 'a condition that needs a context denies');
reset role;

select * from tap.finish();
