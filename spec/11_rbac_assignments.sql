-- Assignments can be repeated, withdrawn and left to expire; bad arguments are refused.
\ir ../fixtures/ids.sql
\ir ../fixtures/rbac_roles.sql
select tap.plan(29);
set permissions.subject_id = :'bob';

select permissions.assign_role(:'bob', 'editor'), permissions.assign_role(:'bob', 'editor'),
       permissions.assign_role(:'bob', 'viewer'), permissions.assign_role(:'carol', 'editor');
select permissions.unassign_role(:'bob', 'editor');
select tap.is(permissions.has_role('editor'), false, 'one withdrawal undoes a repeated assignment');
select tap.is(permissions.has_role('viewer'), true, 'it leaves the other roles of the user');
select tap.is(array(select permissions.users_with_role('editor')), array[:'carol'], 'and the other users of the role');

select permissions.assign_role(:'bob', 'admin', :'acme', now() + interval '1 hour');
select tap.is(permissions.has_role('admin', :'acme'), true, 'an assignment holds until it expires');
begin;
select permissions.assign_role(:'bob', 'admin', :'acme', statement_timestamp()) \;
select tap.is(permissions.has_role('admin', :'acme'), false, 'it is over at the very instant of expiry');
select tap.is(permissions.has_role('admin', :'acme'), false, 'and stays over, though the transaction began before');
commit;
select tap.is(permissions.has_permission('documents.read', :'acme'), false, 'an expired role gives no permission');
select tap.is(array(select permissions.scopes_with_permission('documents.read')), '{}', 'nor a scope');
select tap.is(array(select permissions.user_permissions(:'bob', :'acme')), '{}', 'its permissions are not listed');
select tap.is(array(select permissions.users_with_role('admin', :'acme')), '{}', 'nor is its holder');
select permissions.assign_role(:'bob', 'admin', :'acme');
select tap.is(permissions.has_role('admin', :'acme'), true, 'assigning again replaces the expiry');

select permissions.delete_subject('service', :'bob');
select tap.is(permissions.has_role('viewer'), true, 'deleting a subject of another type leaves the user');
select permissions.delete_subject('user', :'bob');
select tap.is(
    permissions.has_role('viewer') or permissions.has_role('admin', :'acme'), false,
    'deleting a user withdraws every role');
select tap.is(array(select permissions.users_with_role('editor')), array[:'carol'], 'of that user alone');

select tap.throws_ok('select permissions.' || call, state, call || ' raises ' || state)
from (values
    ($$create_role(null)$$, '22004'),
    ($$create_role('r', null)$$, '22004'),
    ($$create_role('r', array[null])$$, '22004'),
    ($$create_role('r', inherits => null)$$, '22004'),
    ($$drop_role(null)$$, '22004'),
    ($$drop_role('ghost')$$, '22023'),
    ($$assign_role(null, 'viewer')$$, '22004'),
    ($$assign_role('u', null)$$, '22004'),
    ($$assign_role('u', 'ghost')$$, '22023'),
    ($$unassign_role(null, 'viewer')$$, '22004'),
    ($$unassign_role('u', 'ghost')$$, '22023'),
    ($$user_permissions(null)$$, '22004'),
    ($$users_with_role('ghost')$$, '22023'),
    ($$delete_subject(null, 'u')$$, '22004'),
    ($$delete_subject('user', null)$$, '22004')) refused (call, state);

select * from tap.finish();
