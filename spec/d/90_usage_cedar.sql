-- The story of docs/repository/pg_permissions-cedar.md ends as the page says.
select permissions.cedar_put_entities('[
  {"uid": {"type": "user", "id": "ana"}, "parents": [{"type": "Team", "id": "design"}]},
  {"uid": {"type": "Doc", "id": "logo"}, "parents": [{"type": "Folder", "id": "brand"}]},
  {"uid": {"type": "Doc", "id": "pitch"}, "parents": [{"type": "Folder", "id": "brand"}], "attrs": {"draft": true}}
]');
select permissions.cedar_put_policy('hide-drafts', $$
  forbid (principal, action, resource is Doc) when { resource has draft && resource.draft };
$$);
select permissions.cedar_put_template('viewer', $$
  permit (principal in ?principal, action == Action::"view", resource in ?resource);
$$);
select permissions.cedar_link_template('design-views-brand', 'viewer', 'Team::"design"', 'Folder::"brand"');

create table docs (id text primary key, draft boolean not null);
alter table docs enable row level security;
create policy listed on docs for select using (
  id in (select permissions.cedar_list_resources_current('Action::"view"', 'Doc')));
create policy checked on docs for update using (
  permissions.cedar_is_authorized_current(
    'Action::"edit"', permissions.cedar_uid('Doc', id), jsonb_build_object('draft', draft)));

insert into docs values ('logo', false), ('pitch', true), ('payroll', false);
grant select, update on docs to authenticated;

select tap.plan(5);

select tap.is(answer::text, '(deny,{hide-drafts},{})', 'the forbid decides')
from permissions.cedar_is_authorized('user::"ana"', 'Action::"view"', 'Doc::"pitch"') answer;

set role authenticated;
select tap.is(count(*), 0, 'nobody sees nothing') from docs;
set permissions.subject_id = 'ana';
select tap.set_eq(array(select id from docs), array['logo'], 'ana sees her team''s folder, without its draft');
with changed as (update docs set draft = false returning 1)
select tap.is(count(*), 0, 'viewing is not editing') from changed;

reset role;
select permissions.cedar_put_policy('ana-edits', 'permit (principal == user::"ana", action == Action::"edit", resource);');
set role authenticated;
with changed as (update docs set draft = false returning 1)
select tap.is(count(*), 2, 'an editor changes every row but the draft') from changed;
reset role;

select * from tap.finish();
