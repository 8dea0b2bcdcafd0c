-- Input up to each Cedar limit works, and input past it is refused with 54000.
\ir ../../fixtures/d/cedar.sql
select tap.no_plan();

create function nested(opening text, core text, closing text, depth integer) returns text
return repeat(opening, depth) || core || repeat(closing, depth);

create table shapes (what, opening, closing, most) as values
    ('brackets', '(', ')', 99),
    ('a chain', 'false || ', '', 198),
    ('if', 'if false then false else ', '', 199),
    ('method calls', '[true].contains(', ')', 99);
select tap.is(cedar_t.eval(nested(opening, 'true', closing, most)), 'true', format('%s levels of %s', most, what)) from shapes;
select cedar_t.gives(format('select cedar_t.eval(%L)', nested(opening, 'true', closing, depth)), '54000',
                     format('%s levels of %s', depth, what))
from shapes, unnest(array[most + 2, 1000]) depth;

select tap.is(cedar_t.eval(nested('[', 'principal', ']', 99) || ' != 1'), 'true', 'deep sets');
select tap.is(cedar_t.eval(nested('{a: ', 'principal', '}', 99) || ' != 1'), 'true', 'deep records');
select cedar_t.gives(format('select cedar_t.eval(%L)', 'context' || repeat('.a', 5000)), '54000', 'a long path');
select cedar_t.gives(format('select cedar_t.eval(%L)', 'context has a' || repeat('.a', 5000)), '54000', 'a long path after has');
select cedar_t.gives(format('select cedar_t.eval(%L)', nested('(', 'context', ' has a.b)', 60)),
                     '54000 a Cedar "has" path', 'nested has paths, which double at each level');
select cedar_t.gives(
    format($$select permissions.cedar_put_policy('p', null, '{"effect": "permit", "principal": {"op": "All"},
        "action": {"op": "All"}, "resource": {"op": "All"}, "conditions": [{"kind": "when", "body": %s}]}')$$,
        nested('{"!": {"arg": ', '{"Value": true}', '}}', depth)), outcome, depth || ' levels of JSON')
from (values (199, 'ok'), (200, '54000')) cases (depth, outcome);

select cedar_t.gives(format('select cedar_t.eval(''true'', %L)', '{"a": ' || nested(opening, '1', closing, depth) || '}'),
                     outcome, format('a context with %s levels of %s', depth, opening))
from (values ('[', ']'), ('{"a": ', '}')) kinds (opening, closing), (values (199, 'ok'), (200, '54000')) cases (depth, outcome);
select cedar_t.gives(
    format('select cedar_t.eval(''true'', %L)', '{"a": ' || nested('{"__extn": {"fn": "toDate", "arg": ', '1', '}}', 200) || '}'),
    '54000', 'a context with nested extension values');

select cedar_t.gives(format('select permissions.cedar_put_policy(''p'', %L)', rpad('permit (principal, action, resource); //', bytes, 'x')),
                     outcome, format('a policy of %s bytes', bytes))
from (values (1000000, 'ok'), (1000001, '54000')) cases (bytes, outcome);
select tap.is(cedar_t.eval('[' || string_agg(n::text, ', ') || '].contains(499)'), 'true', 'a wide set is not a deep one')
from generate_series(1, 500) n;
select tap.is(cedar_t.eval(format('%s("%s%s") == 1', function, repeat('9', 200000), suffix)), 'malformed ' || function, 'a huge ' || function)
from (values ('decimal', '.0'), ('duration', 's')) cases (function, suffix);

-- A principal too long for an index entry cannot be put in a forbid's scope or a banned group.
create function answers(id text) returns text language plpgsql as $$
begin
    perform set_config('permissions.subject_id', id, true);
    return concat_ws(' ', cedar_t.authz(permissions.cedar_uid('user', id), 'Action::"view"', 'Doc::"a"'),
                     permissions.cedar_is_authorized_current('Action::"view"', 'Doc::"a"'), nullif(cedar_t.list('Action::"view"', 'Doc'), ''));
end$$;
select from permissions.cedar_put_policy('eval', 'permit (principal, action, resource == Doc::"a");');
select string_agg(md5(n::text), '') as long_id from generate_series(1, 200) n \gset
select cedar_t.gives(format('call cedar_t.put(%L)', permissions.cedar_uid('user', :'long_id')), '54000', 'a long uid cannot be stored');
select tap.is(answers(:'long_id'), 'deny f', 'so it is denied');
select tap.is(answers(left(:'long_id', 1292)), 'allow eval t a', 'a uid of 1,300 bytes is allowed');
select tap.is(answers(left(:'long_id', 1293)), 'deny f', 'a longer one is denied');
call cedar_t.put(permissions.cedar_uid('user', left(:'long_id', 1293)));
select tap.is(answers(left(:'long_id', 1293)), 'allow eval t a', 'until it is stored');
select from permissions.cedar_put_policy('own', format('permit (principal == user::"%s", action, resource);', left(:'long_id', 1400)));
select tap.is(answers(left(:'long_id', 1400)), 'allow eval,own t a', 'or is the principal of a policy');
select tap.is(cedar_t.authz(uid, 'Action::"view"', 'Doc::"a"', entities => jsonb_build_array(cedar_t.entity(uid))), 'allow eval',
              'or an entity of the request')
from permissions.cedar_uid('user', :'long_id') uid;

select * from tap.finish();
