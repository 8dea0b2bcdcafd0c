-- Policy text becomes Cedar's JSON form, and anything else is refused with its cause.
\ir ../../fixtures/d/cedar.sql
select tap.no_plan();

create function parsed(condition text) returns jsonb
return permissions.cedar_put_policy('p', cedar_t.policy(condition)) #> '{conditions,0,body}';

select tap.is(
    permissions.cedar_put_policy('p', U&'\FEFF' || e'// a; "comment\r\n@id("x\\n") @if\tforbid(principal is A :: B in C::"//",\r\n'
        'action in [Action::"a", N::Action::"b",], resource == D::"d",) unless { true } when { false }; // end'),
    '{"effect": "forbid", "annotations": {"id": "x\n", "if": null},
      "principal": {"op": "is", "entity_type": "A::B", "in": {"entity": {"type": "C", "id": "//"}}},
      "action": {"op": "in", "entities": [{"type": "Action", "id": "a"}, {"type": "N::Action", "id": "b"}]},
      "resource": {"op": "==", "entity": {"type": "D", "id": "d"}},
      "conditions": [{"kind": "unless", "body": {"Value": true}}, {"kind": "when", "body": {"Value": false}}]}',
    'a whole policy, saved with a BOM and CRLF');
select tap.is(permissions.cedar_put_policy('p', 'permit (principal, action in [Action::"a"], resource);') -> 'action',
              '{"op": "in", "entity": {"type": "Action", "id": "a"}}', 'a list of one action is that action');

select tap.is(parsed(source), want::jsonb, source) from (values
    ('007', '{"Value": 7}'),
    ('-1', '{"Value": -1}'),
    ('--1', '{"neg": {"arg": {"Value": -1}}}'),
    ('-(1)', '{"neg": {"arg": {"Value": 1}}}'),
    ('!1', '{"!": {"arg": {"Value": 1}}}'),
    ('-1.a', '{"neg": {"arg": {".": {"left": {"Value": 1}, "attr": "a"}}}}'),
    ('"\n\r\t\\\"\''\x41\u{1F600}\u{0_0e9}"', '{"Value": "\n\r\t\\\"''A😀é"}'),
    ('"\x01\u{d7ff}\u{e000}\u{10ffff}"', '{"Value": "\u0001\ud7ff\ue000\udbff\udfff"}'),
    ('principal::"x"', '{"Value": {"__entity": {"type": "principal", "id": "x"}}}'),
    ('{a: [], "b c": {},}', '{"Record": {"a": {"Set": []}, "b c": {"Record": {}}}}'),
    ('context has "if"', '{"has": {"left": {"Var": "context"}, "attr": "if"}}'),
    ('"" like "a*\*\x2a"', '{"like": {"left": {"Value": ""}, "pattern": [{"Literal": "a"}, "Wildcard", {"Literal": "*"}, "Wildcard"]}}'),
    ('ip("::").isInRange(1)', '{"isInRange": [{"ip": [{"Value": "::"}]}, {"Value": 1}]}'),
    ('context.isEmpty()', '{"isEmpty": {"arg": {"Var": "context"}}}')) cases (source, want);

select tap.is(parsed(source), parsed(bracketed), source) from (values
    ('1 || 2 && 3 || 4', '(1 || (2 && 3)) || 4'),
    ('1 < 2 && 3 in 4', '(1 < 2) && (3 in 4)'),
    ('1 - 2 + 3 * 4 * 5 == 6', '((1 - 2) + ((3 * 4) * 5)) == 6'),
    ('1 - -2', '1 - (-2)'),
    ('!!!!context.a["b"]', '!(!(!(!((context.a).b))))'),
    ('if 1 then 2 else 3 || 4', 'if 1 then 2 else (3 || 4)'),
    ('1 is A in 2 + 3 && 4', '(1 is A in (2 + 3)) && 4'),
    ('1 like "a" || 2', '(1 like "a") || 2'),
    ('context has a.b.c', 'context has a && context.a has b && context.a.b has c')) cases (source, bracketed);

select cedar_t.gives(format('select parsed(%L)', source), '42601 Cedar syntax error: expected ' || problem, source) from (values
    ('', 'an expression, found }'),
    ('!!!!!true', 'an expression, found !'),
    ('!-1', 'an expression, found -'),
    ('1 + if true then 1 else 2', 'an expression, found if'),
    ('?principal', 'an expression, found ?principal'),
    ('foo(1)', 'an expression, found foo'),
    ('if true then 1', 'else, found }'),
    ('1 < 2 < 3', '}, found <'),
    ('true && 1 == 2 == 3', '}, found =='),
    ('context has a + 1', '}, found +'),
    ('context has "a".b', '}, found .'),
    ('1 / 2', '}, found /'),
    ('1.5', 'a name, found 5'),
    ('(1', '), found }'),
    ('[1 2]', ',, found 2'),
    ('{a 1}', ':, found 1'),
    ('{if: 1}', 'a name, found if'),
    ('context[a]', 'a string, found a'),
    ('context["a"', '], found }'),
    ('ip', '(, found }'),
    ('A::B', '::, found }'),
    ('"open', 'a string, found "open'),
    ('"" like context', 'a string, found context')) cases (source, problem);

select cedar_t.gives(format('select parsed(%L)', source), '22023 ' || problem, source) from (values
    ('9223372036854775808', 'long overflow'),
    ('{a: 1, "a": 2}', 'a record or the annotations repeat a name: a'),
    ('context.foo()', 'no such method'),
    ('context.ip()', 'no such method'),
    ('context.contains()', 'no such method of 0 arguments: contains'),
    ('context.contains(1, 2)', 'no such method'),
    ('context.isEmpty(1)', 'no such method')) cases (source, problem);
select cedar_t.gives(format('select parsed(%L)', '"' || piece || '"'), '22023 unsupported escape', 'the escape ' || piece)
from unnest(array['\q', '\*', '\0', '\x00', '\x80', '\u{}', '\u{d800}', '\u{dfff}', '\u{110000}', '\u{0000041}', e'\r']) piece;

select cedar_t.gives(format('select permissions.cedar_put_policy(''p'', %L)', source),
                     '42601 Cedar syntax error: expected ' || problem, 'the policy ' || source) from (values
    ('', 'permit or forbid, found the end'),
    ('Permit (principal, action, resource);', 'permit or forbid, found Permit'),
    ('permit (action, principal, resource);', 'principal, found action'),
    ('permit (principal, action);', 'resource, found )'),
    ('permit (principal, action, resource)', ';, found the end'),
    ('permit (principal, action, resource, context);', '), found context'),
    ('permit (principal, action, resource) when true;', '{, found true'),
    ('permit (principal, action, resource) when { [', 'an expression, found the end'),
    ('permit (principal is A == A::"a", action, resource);', ',, found =='),
    ('permit (principal in [A::"a"], action, resource);', 'a name, found ['),
    ('permit (principal == ?resource, action, resource);', 'a name, found ?resource'),
    ('permit (principal, action == ?action, resource);', 'a name, found ?action'),
    ('permit (principal, action == [Action::"a"], resource);', 'a name, found ['),
    ('permit (principal, action is Action, resource);', ',, found is'),
    ('@a("open\"', 'a string, found "open'),
    ('@1 permit (principal, action, resource);', 'a name, found 1'),
    ('@a("x" permit (principal, action, resource);', '), found permit'),
    ('permit (principal, action, resource); forbid (principal, action, resource);', 'the end')) cases (source, problem);

select cedar_t.gives($$select permissions.cedar_put_policy('p', '@a @a permit (principal, action, resource);')$$, '22023 a record or');

create function detail(condition text) returns text language plpgsql as $$
declare
    words text;
begin
    return parsed(condition);
exception when syntax_error then
    get stacked diagnostics words = pg_exception_detail;
    return words;
end$$;
select tap.is(detail('1 + 2 + ;'), 'It follows: principal , action , resource ) when { 1 + 2 +', 'an error shows where it is');

select * from tap.finish();
