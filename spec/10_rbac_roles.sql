-- Roles carry permissions, inherit from other roles, and are created and dropped safely.
\ir ../fixtures/ids.sql
\ir ../fixtures/rbac_roles.sql
select permissions.create_role('billing', array['invoices.read']);
select permissions.create_role('owner', inherits => array['editor', 'billing', 'billing']);
select permissions.assign_role(:'alice', 'admin'), permissions.assign_role(:'bob', 'editor'),
       permissions.assign_role(:'carol', 'owner'), permissions.assign_role(:'carol', 'billing');
select tap.plan(21);

select tap.is(permissions.has_permission('documents.read'), false, 'no subject has no permission');
select tap.is(permissions.has_role('viewer'), false, 'no subject has no role');

set permissions.subject_id = :'bob';
select tap.is(permissions.has_permission('documents.edit'), true, 'an editor edits');
select tap.is(permissions.has_permission('documents.read'), true, 'an editor inherits reading');
select tap.is(permissions.has_permission('documents.delete'), false, 'an editor gets nothing from its heirs');
select tap.is(permissions.has_permission(null), false, 'a null permission is denied');
select tap.is(permissions.has_role('editor'), true, 'an editor has the role');
select tap.is(permissions.has_role('admin'), false, 'an editor is no admin');
select tap.is(permissions.has_role('billing'), false, 'nor has it the ancestors of other roles');

set permissions.subject_id = :'alice';
select tap.is(permissions.has_role('viewer'), true, 'inheritance is transitive');
set permissions.subject_type = 'service';
select tap.is(permissions.has_role('admin'), false, 'a service does not get the roles of a user with its id');
reset permissions.subject_type;

select tap.is(
    array(select permissions.user_permissions(:'carol')), array['documents.edit', 'documents.read', 'invoices.read'],
    'a role has the permissions of all its parents, listed once and in order');
select tap.is(
    array(select permissions.users_with_role('billing')), array[:'carol'], 'a holder of a role is listed once');
select tap.set_eq(
    array(select permissions.users_with_role('editor')), array[:'alice', :'bob', :'carol'],
    'the holders of a role include those of its heirs');

select tap.throws_ok($$select permissions.create_role('viewer')$$, '23505', 'a role is created once');
select tap.throws_ok(
    $$select permissions.create_role('self', inherits => array['self'])$$, '22023',
    'a parent must exist first, so there are no cycles');
select tap.throws_ok($$select permissions.drop_role('editor')$$, '2BP01', 'a role with heirs cannot be dropped');
select tap.lives_ok($$select permissions.drop_role('admin')$$, 'a role without heirs can');
select permissions.create_role('admin', array['documents.delete']);
select tap.is(permissions.has_role('admin'), false, 'its assignments went with it');
select tap.set_eq(
    array(select permissions.users_with_role('viewer')), array[:'bob', :'carol'], 'other assignments stay');
select permissions.assign_role(:'alice', 'admin');
select tap.is(permissions.has_role('editor'), false, 'a new role of the same name inherits nothing');

select * from tap.finish();
