-- A scoped grant holds in its scope alone, and an application-wide grant in no scope.
\ir ../fixtures/ids.sql
\ir ../fixtures/rbac_roles.sql
select permissions.assign_role(:'alice', 'admin'),
       permissions.assign_role(:'bob', 'editor', :'acme'),
       permissions.assign_role(:'bob', 'viewer', :'acme'),
       permissions.assign_role(:'bob', 'viewer', :'globex'),
       permissions.assign_role(:'carol', 'admin', :'initech');
select tap.plan(17);

select tap.is(array(select permissions.scopes_with_permission('documents.read')), '{}', 'no subject has no scopes');

set permissions.subject_id = :'bob';
select tap.is(permissions.has_permission('documents.edit', :'acme'), true, 'an editor of acme edits in acme');
select tap.is(permissions.has_permission('documents.edit', :'globex'), false, 'an editor of acme cannot edit in globex');
select tap.is(permissions.has_permission('documents.edit'), false, 'a scoped permission is not application-wide');
select tap.is(permissions.has_role('editor', :'globex'), false, 'a role stays in its scope');
select tap.is(permissions.has_role('editor'), false, 'a scoped role is not application-wide');
select tap.is(
    array(select permissions.scopes_with_permission('documents.read') order by 1), array[:'acme', :'globex'],
    'each scope with the permission is listed once');
select tap.is(array(select permissions.scopes_with_permission('documents.edit')), array[:'acme'], 'and no other');

set permissions.subject_id = :'alice';
select tap.is(permissions.has_permission('documents.read', :'acme'), false, 'an application-wide permission is in no scope');
select tap.is(permissions.has_role('admin', :'acme'), false, 'nor is an application-wide role');
select tap.is(array(select permissions.scopes_with_permission('documents.read')), '{}', 'so it lists no scope');

select tap.is(array(select permissions.user_permissions(:'bob', :'globex')), '{documents.read}', 'permissions are listed by scope');
select tap.is(array(select permissions.user_permissions(:'bob')), '{}', 'scoped ones are not listed as application-wide');
select tap.is(array(select permissions.users_with_role('viewer', :'acme')), array[:'bob'], 'holders are listed by scope');
select tap.is(array(select permissions.users_with_role('viewer')), array[:'alice'], 'scoped holders are not application-wide');

set permissions.subject_id = :'bob';
select permissions.unassign_role(:'bob', 'viewer');
select tap.is(permissions.has_role('viewer', :'globex'), true, 'an application-wide withdrawal leaves scoped grants');
select permissions.unassign_role(:'bob', 'viewer', :'globex');
select tap.is(array(select permissions.scopes_with_permission('documents.read')), array[:'acme'], 'a scoped one ends that grant');

select * from tap.finish();
