-- Stored entities: "in" follows parents, a put replaces the whole entity, and no write makes a cycle.
\ir ../../fixtures/d/cedar.sql
select tap.no_plan();

select permissions.cedar_put_entities(entities => '[
    {"uid": {"type": "user", "id": "ana"}, "attrs": {"age": 30}, "tags": {"t": 1},
     "parents": [{"type": "Team", "id": "red"}, {"__entity": {"type": "Team", "id": "blue"}}, "Team::\"red\""]},
    {"uid": {"__entity": {"type": "Team", "id": "red"}}, "parents": ["Org::\"acme\""]},
    {"uid": "Team::\"blue\"", "parents": ["Org::\"acme\""]},
    {"uid": "Team::\"blue\"", "parents": ["Org::\"acme\""]},
    {"uid": "Action::\"view\"", "parents": ["Shop::Action::\"read\""]},
    {"uid": "Doc::\"plan\"", "parents": ["Folder::\"q1\""]}]');

select tap.is(cedar_t.eval(condition), want, condition) from (values
    ('principal in principal', 'true'),
    ('principal in Team::"blue"', 'true'),
    ('principal in Org::"acme"', 'true'),
    ('Team::"red" in Org::"acme"', 'true'),
    ('Org::"acme" in principal', 'false'),
    ('Team::"red" in Team::"blue"', 'false'),
    ('Ghost::"x" in Ghost::"x"', 'true'),
    ('principal in [Org::"acme", Org::"other"]', 'true'),
    ('principal in [Org::"a", Org::"acme"]', 'true'),
    ('principal in []', 'false'),
    ('action in Shop::Action::"read" && resource in Folder::"q1"', 'true')) cases (condition, want);
select from permissions.cedar_delete_policy('eval');

create function covers(scope text) returns boolean language plpgsql as $$
begin
    perform permissions.cedar_put_policy('p', format('permit (%s);', scope));
    return cedar_t.authz('user::"ana"', 'Action::"view"', 'Doc::"plan"') = 'allow p';
end$$;
select tap.is(covers(scope), want, scope) from (values
    ('principal in Org::"acme", action in Shop::Action::"read", resource in Folder::"q1"', true),
    ('principal == user::"ana", action == Action::"view", resource == Doc::"plan"', true),
    ('principal == Org::"acme", action, resource', false),
    ('principal, action == Shop::Action::"read", resource', false),
    ('principal, action, resource == Folder::"q1"', false),
    ('principal in Org::"other", action, resource', false),
    ('principal, action, resource in Folder::"q2"', false),
    ('principal, action in [Action::"edit", Shop::Action::"read"], resource', true),
    ('principal, action in [], resource', false),
    ('principal is user in Team::"red", action, resource is Doc in Folder::"q1"', true),
    ('principal is Team in Team::"red", action, resource', false),
    ('principal, action, resource is Folder in Folder::"q1"', false)) cases (scope, want);

select cedar_t.gives(statement, '22023 an entity cannot be its own ancestor', description) from (values
    ($$call cedar_t.put('A::"a"', array['A::"a"'])$$, 'its own parent'),
    ($$call cedar_t.put('Org::"acme"', array['Org::"holding"', 'user::"ana"'])$$, 'a cycle through stored entities'),
    ($$select permissions.cedar_put_entities(jsonb_build_array(
        cedar_t.entity('A::"a"', array['A::"b"']), cedar_t.entity('A::"b"', array['A::"a"'])))$$, 'a cycle within one call')
) cases (statement, description);
select cedar_t.gives($$select permissions.cedar_put_entities(jsonb_build_array(
    cedar_t.entity('Org::"acme"', array['Team::"red"']), cedar_t.entity('Team::"red"')))$$, 'ok', 'one call may turn an edge round');

select permissions.cedar_put_entities(jsonb_agg(cedar_t.entity(format('N::"%s"', n), array[format('N::"%s"', n + 1)])))
from generate_series(1, 300) n;
select tap.is(cedar_t.eval('N::"1" in N::"301"'), 'true', 'depth has no limit');

call cedar_t.put('user::"ana"', array['Team::"blue"'], '{"name": "Ana"}');
select tap.is(cedar_t.eval('principal in Team::"red" || principal has age || principal.hasTag("t")'), 'false',
              'a put drops the old parents, attributes and tags');
select tap.is(cedar_t.eval('principal in Org::"acme" && principal.name == "Ana"'), 'true', 'and keeps the new ones');

call cedar_t.put('Team::"blue"', array['Org::"acme"'], '{"size": 1}');
select tap.is(cedar_t.eval('principal in Team::"blue"'), 'true', 'replacing a parent keeps its children');
select permissions.cedar_delete_entities(uids => '[{"type": "Team", "id": "blue"}, "Ghost::\"x\""]');
select tap.is(cedar_t.eval(condition), want, 'after a delete: ' || condition) from (values
    ('Team::"blue" has size', 'false'),
    ('Team::"blue" in Org::"acme"', 'false'),
    ('principal in Team::"blue"', 'false'),
    ('principal has name && Team::"red" in Org::"acme"', 'true')) cases (condition, want);

select * from tap.finish();
