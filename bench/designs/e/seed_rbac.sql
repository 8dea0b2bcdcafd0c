-- A role is a group of actions, and an assignment links that role's template to a user and an organisation.
select permissions.cedar_put_entities(jsonb_agg(jsonb_build_object(
    'uid', permissions.cedar_uid('Action', action), 'parents', array[permissions.cedar_uid('Action', wider)])))
from (values
    ('documents.read', 'role/viewer'), ('documents.edit', 'role/editor'), ('documents.delete', 'role/admin'),
    ('role/viewer', 'role/editor'), ('role/editor', 'role/admin'),
    ('viewer', 'editor'), ('editor', 'admin')) actions (action, wider);

select permissions.cedar_put_template(action, format(
    'permit (principal in ?principal, action in Action::"%s", resource in ?resource);', action))
from unnest('{role/viewer, role/editor, role/admin, viewer, editor, admin}'::text[]) action;

select count(permissions.cedar_link_template(
    format('role/%s/%s', user_id, org_id), 'role/' || role,
    permissions.cedar_uid('user', user_id::text), permissions.cedar_uid('org', org_id::text)))
from bench.roles;
grant execute on function permissions.cedar_link_template, permissions.cedar_put_entities to authenticated;

create policy visible on documents for select
    using (org_id = any (array(select permissions.cedar_list_resources_current('Action::"documents.read"', 'org')::integer)));
