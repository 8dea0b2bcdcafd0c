-- Malformed uids, values, entities and JSON policies are refused with 22023, and never allow.
\ir ../../fixtures/d/cedar.sql
select tap.no_plan();
set permissions.subject_id = 'ana';
select from permissions.cedar_put_policy('all', 'permit (principal, action, resource);');

select cedar_t.gives(format('select permissions.' || call, uid), '22023')
from unnest(array['', 'ana', 'user:ana', 'user::ana', 'user::"ana', 'user::"a"b"', 'user::"a\"', '::"a"', 'a b::"a"',
                  'user::"\q"', 'user::"a" ']) uid,
     unnest(array[$$cedar_is_authorized(%L, 'Action::"a"', 'A::"a"')$$, $$cedar_is_authorized_current('Action::"a"', %L)$$]) call;
select cedar_t.gives('select permissions.' || call, '22023 ' || problem) from (values
    ($$cedar_is_authorized('A::"a"', 'view', 'A::"a"')$$, 'not an entity uid such as User::"alice": view'),
    ($$cedar_is_authorized('A::"a"', 'Action::"a"', 'plan')$$, 'not an entity uid'),
    ($$cedar_is_authorized('A::"a"', 'Action::"a"', 'A::"a"', '[]')$$, 'context must be a JSON object'),
    ($$cedar_is_authorized_current('view', 'A::"a"')$$, 'not an entity uid'),
    ($$cedar_is_authorized_current('Action::"a"', 'A::"a"', 'null')$$, 'resource_attrs must be a JSON object'),
    ($$cedar_list_resources_current('view', 'Doc')$$, 'not an entity uid'),
    ($$cedar_list_resources_current('Action::"a"', 'Doc::"')$$, 'not a Cedar type name'),
    ($$cedar_delete_entities('{}')$$, 'uids must be a JSON array'),
    ($$cedar_delete_entities('[null]')$$, 'not an entity uid such as User::"alice": nothing'),
    ($$cedar_put_policy('p')$$, 'give either'),
    ($$cedar_put_policy('p', 'permit (principal, action, resource);', '{}')$$, 'give either'),
    ($$cedar_put_policy('p', null, '[]')$$, 'malformed policy')) cases (call, problem);

create table bad_values (value, problem) as values
    ('null', 'not a Cedar value'), ('1.5', 'not a Cedar value'), ('1.0', 'not a Cedar value'), ('[{"a": null}]', 'not a Cedar value'),
    ('9223372036854775808', 'long overflow'), ('{"__expr": "1"}', 'not a Cedar value'),
    ('{"__entity": {"type": "A"}}', 'not an entity uid'), ('{"__entity": {"type": "A", "id": 1}}', 'not an entity uid'),
    ('{"__entity": {"type": true, "id": "a"}}', 'not an entity uid'),
    ('{"__extn": 1}', 'malformed extension value'), ('{"__extn": {"fn": "exec", "arg": "x"}}', 'malformed extension value'),
    ('{"__extn": {"fn": "offset", "arg": 1}}', 'malformed extension value'), ('{"__extn": {"fn": "ip", "args": 1}}', 'args must be'),
    ('{"__extn": {"fn": "ip", "arg": "x"}}', 'malformed ip'), ('{"__extn": {"fn": "ip", "arg": 1}}', 'type error');
create view attempts as
select cedar_t.gives(format($$select permissions.cedar_is_authorized_current('Action::"a"', 'A::"a"', '{"x": %s}')$$, value),
                     '22023 ' || problem, value || ' under ' || current_setting('spec.permit')) from bad_values;
set spec.permit = 'an unconditional permit';
table attempts;
select from permissions.cedar_put_policy('all', cedar_t.policy('resource has x'));
set spec.permit = 'a conditional permit';
table attempts;

select cedar_t.gives(format('select permissions.cedar_put_entities(%L)', entities), '22023 ' || problem, entities) from (values
    ('{}', 'entities must be a JSON array'),
    ('[1]', 'malformed entity'),
    ('[{}]', 'malformed entity'),
    ('[{"uid": "A::\"a\"", "parent": []}]', 'malformed entity'),
    ('[{"uid": "A::\"a\"", "parents": {}}]', 'parents must be a JSON array'),
    ('[{"uid": "A::\"a\"", "parents": [1]}]', 'not an entity uid'),
    ('[{"uid": "A::\"a\"", "attrs": []}]', 'attrs must be a JSON object'),
    ('[{"uid": "A::\"a\"", "tags": {"a": null}}]', 'not a Cedar value'),
    ('[{"uid": "Action::\"a\"", "parents": ["A::\"a\""]}]', 'the parent of an action must be an action'),
    ('[{"uid": "A::\"a\""}, {"uid": "A::\"b\""}, {"uid": "A::\"a\"", "attrs": {"a": 1}}]', 'two different entities have one uid')
) cases (entities, problem);

create function put_with(changes jsonb) returns jsonb
return permissions.cedar_put_policy('p', null, '{"effect": "permit", "principal": {"op": "All"}, "action": {"op": "All"},
    "resource": {"op": "All"}, "conditions": []}' || changes);

select cedar_t.gives(format('select put_with(%L)', changes), '22023 ' || problem, changes) from (values
    ('{"condition": []}', 'malformed policy'),
    ('{"effect": "allow"}', 'a policy''s effect'),
    ('{"effect": null}', 'a policy''s effect'),
    ('{"principal": null}', 'malformed principal scope'),
    ('{"principal": {"op": "All", "entity": "A::\"a\""}}', 'malformed principal scope'),
    ('{"principal": {"op": "=="}}', 'malformed principal scope'),
    ('{"principal": {"op": "in", "slot": "?resource"}}', 'malformed principal scope'),
    ('{"resource": {"op": "is", "entity_type": "A", "entity": "A::\"a\""}}', 'malformed resource scope'),
    ('{"resource": {"op": "is", "entity_type": "A", "in": null}}', 'malformed resource scope'),
    ('{"resource": {"op": "is", "entity_type": null}}', 'not a Cedar type name'),
    ('{"action": {"op": "is", "entity": "Action::\"a\""}}', 'malformed action scope'),
    ('{"action": {"op": "==", "entities": []}}', 'malformed action scope'),
    ('{"action": {"op": "in", "entities": {}}}', 'entities must be a JSON array'),
    ('{"action": {"op": "==", "entity": "Action::Verb::\"a\""}}', 'an action must have the type Action'),
    ('{"conditions": null}', 'conditions must be a JSON array'),
    ('{"conditions": [{"kind": "when"}]}', 'malformed condition'),
    ('{"conditions": [{"kind": "if", "body": {"Value": true}}]}', 'a condition''s kind')) cases (changes, problem);

select cedar_t.gives(format($$select put_with('{"conditions": [{"kind": "when", "body": %s}]}')$$, body), '22023 ' || problem, body)
from (values
    ('true', 'an expression must be a JSON object'),
    ('{}', 'not a Cedar expression'),
    ('{"Value": true, "Var": "context"}', 'an expression has exactly one key'),
    ('{"Var": "lineages"}', 'not a Cedar expression'),
    ('{"Slot": "?principal"}', 'not a Cedar expression'),
    ('{"Unknown": "context"}', 'not a Cedar expression'),
    ('{"Value": null}', 'not a Cedar value'),
    ('{"!": []}', 'malformed ! expression'),
    ('{"==": {"left": {"Value": 1}}}', 'malformed == expression'),
    ('{"has": {"left": {"Value": 1}, "attr": 1}}', 'attr must be a JSON string'),
    ('{"has": {"left": {"Value": 1}, "attr": []}}', 'attr must be a JSON string'),
    ('{"has": {"left": {"Value": 1}, "attr": ["a", 1]}}', 'attr must be a JSON string'),
    ('{"has": {"left": {"Value": 1}, "attr": [["a"]]}}', 'attr must be a JSON string'),
    ('{"is": {"left": {"Value": 1}}}', 'entity_type must be a JSON string'),
    ('{"is": {"left": {"Value": 1}, "entity_type": "a b"}}', 'not a Cedar type name'),
    ('{"like": {"left": {"Value": 1}, "pattern": "a*"}}', 'pattern must be a JSON array'),
    ('{"like": {"left": {"Value": 1}, "pattern": ["a"]}}', 'a pattern''s Literal'),
    ('{"Set": {}}', 'Set must be a JSON array'),
    ('{"Record": []}', 'Record must be a JSON object')) cases (body, problem);

select tap.is(cedar_t.eval($$"'); drop schema cedar_t; --" like "*drop*"$$), 'true', 'policy text is never SQL');

select * from tap.finish();
