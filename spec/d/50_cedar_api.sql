-- Cedar decisions, the life of a policy, and who may call what.
\ir ../../fixtures/d/cedar.sql
select tap.no_plan();
\set request '''user::"ana"'', ''Action::"view"'', ''Doc::"plan"'''

select tap.is(permissions.cedar_uid(type => 'Shop::Order', id => '7'), 'Shop::Order::"7"', 'a uid');
select tap.is(permissions.cedar_uid('T', e'a"b\\c\r'), 'T::"a\"b\\c\r"', 'an id is escaped');
select tap.is(permissions.cedar_uid('T', null), null, 'a null id has no uid');
select cedar_t.gives(format('select permissions.cedar_uid(%L, ''x'')', type), '22023 not a Cedar type name')
from unnest(array['', '1a', 'a b', 'a-b', 'a::', '::a', 'a:b', 'if', 'A::in', '__cedar', 'é', 'A::"x"']) type;

select tap.is(answer::text, '(deny,{},{})', 'with no policy, the answer is deny')
from permissions.cedar_is_authorized(
    principal => 'user::"ana"', action => 'Action::"view"', resource => 'Doc::"plan"', context => null, entities => null) answer;

select tap.is(
    permissions.cedar_put_policy(policy_id => 'b', policy => 'permit (principal, action, resource);'),
    '{"effect": "permit", "principal": {"op": "All"}, "action": {"op": "All"}, "resource": {"op": "All"}, "conditions": []}',
    'storing a policy returns its JSON form');
select from permissions.cedar_put_policy(policy_id => 'a', policy_json => '{
    "effect": "permit", "principal": {"op": "==", "entity": {"type": "user", "id": "ana"}},
    "action": {"op": "All"}, "resource": {"op": "is", "entity_type": "Doc"}, "conditions": [], "annotations": {"id": "x"}}');
select tap.is(cedar_t.authz(:request), 'allow a,b', 'every satisfied permit is a reason, in order');
select tap.is(cedar_t.authz('user::"\u{61}n\x61"', 'Action::"view"', 'Doc::"plan"'), 'allow a,b', 'a uid may be spelt with escapes');
select tap.is(cedar_t.authz('user::"Ana"', 'Action::"view"', 'Doc::"plan"'), 'allow b', 'letter case counts');
select tap.is(cedar_t.authz('user::"ana"', 'Action::"view"', 'Doc::Page::"plan"'), 'allow b', '"is" takes the whole type');

select from permissions.cedar_put_policy('z', 'forbid (principal, action, resource) unless { context.mfa };');
select from permissions.cedar_put_policy('y', 'forbid (principal is user, action, resource) when { context.mfa == false };');
select tap.is(cedar_t.authz(:request, '{"mfa": false}'), 'deny y,z', 'forbids win, and are the only reasons');
select tap.is(cedar_t.authz(:request, '{"mfa": true}'), 'allow a,b', 'an unsatisfied forbid has no say');
select tap.is(cedar_t.authz(:request), 'allow a,b !y !z', 'a forbid that fails is reported and skipped');
select tap.is(cedar_t.authz('user::Bot::"x"', 'Action::"view"', 'Doc::"plan"'), 'allow b !z', 'a policy out of scope is not evaluated');

select permissions.cedar_delete_policy(policy_id => 'y'), permissions.cedar_delete_policy('z');
select from permissions.cedar_put_policy('a', 'forbid (principal == user::"bo", action, resource);');
select tap.is(cedar_t.authz(:request), 'allow b', 'a replaced policy loses its old scope, and a deleted one is gone');
select tap.is(cedar_t.authz('user::"bo"', 'Action::"view"', 'Tag::"x"'), 'deny a', 'a replaced policy has its new scope and effect');
select cedar_t.gives($$select permissions.cedar_delete_policy('never there')$$, 'ok');

select cedar_t.gives('select permissions.' || call, '22004 ' || argument || ' must not be null')
from (values
    ('policy_id', $$cedar_put_policy(null, 'permit (principal, action, resource);')$$),
    ('policy_id', $$cedar_delete_policy(null)$$),
    ('policy_id', $$cedar_link_template(null, 't')$$),
    ('template_id', $$cedar_link_template('p', null)$$),
    ('template_id', $$cedar_put_template(null, 'permit (principal == ?principal, action, resource);')$$),
    ('template_id', $$cedar_delete_template(null)$$),
    ('entities', $$cedar_put_entities(null)$$),
    ('uids', $$cedar_delete_entities(null)$$),
    ('principal', $$cedar_is_authorized(null, 'Action::"a"', 'A::"a"')$$),
    ('action', $$cedar_is_authorized('A::"a"', null, 'A::"a"')$$),
    ('resource', $$cedar_is_authorized('A::"a"', 'Action::"a"', null)$$),
    ('subject_type', $$delete_subject(null, 'a')$$)) calls (argument, call);

set role authenticated;
select cedar_t.gives('select permissions.' || call, '42501')
from unnest(array[
    $$cedar_put_policy('p', 'permit (principal, action, resource);')$$, $$cedar_delete_policy('a')$$,
    $$cedar_put_template('t', '')$$, $$cedar_delete_template('t')$$, $$cedar_link_template('p', 't')$$,
    $$cedar_put_entities('[]')$$, $$cedar_delete_entities('[]')$$, $$delete_subject('user', 'ana')$$,
    $$cedar_is_authorized('A::"a"', 'Action::"a"', 'A::"a"')$$]) call;
select tap.is(permissions.cedar_uid('Doc', 'x'), 'Doc::"x"', 'a client can spell a uid');
reset role;

select * from tap.finish();
