-- Relations drive row-level security, and the current subject can never pass for another.
\ir ../../fixtures/d/fga.sql
call fga_t.define($$
    service#admin: [user]
    team#member: [user, team#member]
    document#editor: [user, service]
    document#banned: [user]
    document#viewer: [user:*, team#member] or editor but not banned
$$, $$
    user:anne         editor document:1
    service:anne      editor document:2
    user:anne         member team:core
    team:core#member  viewer document:3
    user:*            viewer document:4
    user:bob          banned document:4
$$);
create table documents as select id, 'draft' title from generate_series(1, 5) id;
alter table documents enable row level security;
grant select, update on documents to authenticated;
create policy reading on documents for select
    using (id = any(array(select permissions.fga_list_object_ids_current('document', 'viewer')::int)));
create policy editing on documents for update using (permissions.fga_check_current('editor', 'document:' || id));
create function seen_by(subject text) returns int[] language sql as $$
    select set_config('request.jwt.claims', json_build_object('sub', subject)::text, false);
    select array(select id from documents order by id);
$$;
select tap.plan(17);

set role authenticated;
select tap.is(seen_by(null), '{}', 'without a subject not even public documents are seen');
select tap.is(permissions.fga_check_current('viewer', 'document:4'), false, 'and every check denies');
select tap.is(seen_by('bob'), '{}', 'a ban hides a public document');
select tap.is(seen_by('core#member'), '{}', 'an id that looks like a userset sees nothing');
select tap.is(seen_by('*'), '{}', 'nor does a star');
select tap.is(seen_by('anne'), '{1,3,4}', 'a user sees their own, their team''s and the public documents');
with changed as (update documents set title = 'final' returning id)
select tap.is(array_agg(id), '{1}', 'and changes only what they edit') from changed;
select tap.is(array(select permissions.fga_list_objects_current('document', 'editor')), '{document:1}', 'objects are listed by name');
select tap.is(permissions.fga_check_current('viewer', null), false, 'a null object is denied');
select fga_t.gives($$fga_check_current('veiwer', 'document:1')$$, '2000 relation%', 'a misspelt relation is an error');
select fga_t.gives($$fga_check_current('viewer 1', 'document:1')$$, '2000 relation%', 'half of a relation cannot be asked for');
select fga_t.gives($$fga_list_objects_current('file', 'viewer')$$, '2021 type%', 'a misspelt type is an error');

set permissions.subject_type = 'service';
select tap.is(seen_by('anne'), '{2}', 'a service has its own grants');
set permissions.subject_type = 'team#member';
select tap.is(seen_by('core'), '{}', 'a userset is no type of subject');
reset permissions.subject_type;

reset role;
begin;
savepoint before;
select permissions.fga_delete_tuple('user:anne', 'member', 'team:core');
set local role authenticated;
select tap.is(seen_by('anne'), '{1,4}', 'leaving a team hides its documents at once');
rollback to before;
set local role authenticated;
select tap.is(seen_by('anne'), '{1,3,4}', 'rolling back restores them');
commit;

begin read only;
set local role authenticated;
select tap.is(seen_by('anne'), '{1,3,4}', 'policies work in a read-only transaction');
commit;

select * from tap.finish();
