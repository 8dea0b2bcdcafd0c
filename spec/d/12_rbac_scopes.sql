-- A scoped grant holds in its scope alone, and an application-wide grant in no scope.
\ir ../../fixtures/ids.sql
\ir ../../fixtures/d/rbac_roles.sql
select permissions.rbac_assign_role(:'alice', 'admin'),
       permissions.rbac_assign_role(:'bob', 'editor', :'acme'),
       permissions.rbac_assign_role(:'bob', 'viewer', :'acme'),
       permissions.rbac_assign_role(:'bob', 'viewer', :'globex'),
       permissions.rbac_assign_role(:'carol', 'admin', :'initech');
select tap.plan(17);

select tap.is(array(select permissions.rbac_scopes_with_permission('documents.read')), '{}', 'no subject has no scopes');

set permissions.subject_id = :'bob';
select tap.is(permissions.rbac_has_permission('documents.edit', :'acme'), true, 'an editor of acme edits in acme');
select tap.is(permissions.rbac_has_permission('documents.edit', :'globex'), false, 'an editor of acme cannot edit in globex');
select tap.is(permissions.rbac_has_permission('documents.edit'), false, 'a scoped permission is not application-wide');
select tap.is(permissions.rbac_has_role('editor', :'globex'), false, 'a role stays in its scope');
select tap.is(permissions.rbac_has_role('editor'), false, 'a scoped role is not application-wide');
select tap.is(
    array(select permissions.rbac_scopes_with_permission('documents.read') order by 1), array[:'acme', :'globex'],
    'each scope with the permission is listed once');
select tap.is(array(select permissions.rbac_scopes_with_permission('documents.edit')), array[:'acme'], 'and no other');

set permissions.subject_id = :'alice';
select tap.is(permissions.rbac_has_permission('documents.read', :'acme'), false, 'an application-wide permission is in no scope');
select tap.is(permissions.rbac_has_role('admin', :'acme'), false, 'nor is an application-wide role');
select tap.is(array(select permissions.rbac_scopes_with_permission('documents.read')), '{}', 'so it lists no scope');

select tap.is(array(select permissions.rbac_user_permissions(:'bob', :'globex')), '{documents.read}', 'permissions are listed by scope');
select tap.is(array(select permissions.rbac_user_permissions(:'bob')), '{}', 'scoped ones are not listed as application-wide');
select tap.is(array(select permissions.rbac_users_with_role('viewer', :'acme')), array[:'bob'], 'holders are listed by scope');
select tap.is(array(select permissions.rbac_users_with_role('viewer')), array[:'alice'], 'scoped holders are not application-wide');

set permissions.subject_id = :'bob';
select permissions.rbac_unassign_role(:'bob', 'viewer');
select tap.is(permissions.rbac_has_role('viewer', :'globex'), true, 'an application-wide withdrawal leaves scoped grants');
select permissions.rbac_unassign_role(:'bob', 'viewer', :'globex');
select tap.is(array(select permissions.rbac_scopes_with_permission('documents.read')), array[:'acme'], 'a scoped one ends that grant');

select * from tap.finish();
