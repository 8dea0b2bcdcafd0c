-- Each Cedar operator at its edges, with the message of each failure.
\ir ../../fixtures/d/cedar.sql
select tap.no_plan();

select permissions.cedar_put_entities('[{"uid": "user::\"ana\"", "tags": {"level": 3}, "attrs": {
    "boss": {"__entity": {"type": "user", "id": "bo"}}, "sizes": [2, 1, 2], "v": 7,
    "lookalike": {"t": "error", "v": "x"}, "plain": {"__entity": 1, "__extn": 2, "__expr": 3},
    "since": {"__extn": {"fn": "offset", "args": [
        {"__extn": {"fn": "datetime", "arg": "1970-01-01"}}, {"__extn": {"fn": "duration", "arg": "1d"}}]}}}}]');

select tap.is(cedar_t.eval(condition, '{"yes": true}'), 'true', condition) from unnest(array[
    'context.yes', '!false', '1 != "1"', 'true && true', 'false || true', 'true || 1', '!(false && 1)',
    'if true then true else 1 + ""', 'if false then 1 + "" else true', '!(false && ip())',
    '1 < 2 && !(2 < 2) && 2 <= 2 && !(3 <= 2)', '2 > 1 && !(2 > 2) && 2 >= 2 && !(2 >= 3)',
    '2 + 3 * 4 == 14', '7 - 2 - 1 == 4', '-(2) == 0 - 2',
    '9223372036854775806 + 1 == 9223372036854775807', '-9223372036854775807 - 1 == -9223372036854775808',
    '[1, 2] == [2, 1, 1]', 'principal.sizes == [1, 2]', '[principal, 1] == [1, user::"ana"]', '[] != {}',
    '{a: 1, b: principal} == {b: user::"ana", a: 1}', '{a: context.yes, b: 2}.b == 2',
    '[].isEmpty() && ![1].isEmpty()', '[1, 2].contains(2) && ![1].contains(2)', '![[1, 2]].contains([1])',
    '![{a: 1, b: 2}].containsAll([{a: 1}])', '[1, 2].containsAll([2]) && ![2].containsAll([1, 2])',
    '[1, 2].containsAny([2, 3]) && ![1].containsAny([2])',
    '"abc" like "a*"', '!("abc" like "a_c")', '!("abc" like "a%")', '"a*" like "a\*"', '!("ab" like "a\*")', '"a\\" like "*\\"',
    'principal is user && !(principal is Doc)', 'principal is user in principal', '!(principal is user in resource)',
    '!(principal is Doc in 1 + "")',
    'principal has boss && !(principal has level) && !(resource has a)', 'principal.boss == user::"bo"',
    'principal.hasTag("level") && !principal.hasTag("boss")', 'principal.getTag("level") == 3',
    'principal.lookalike.t == "error"', 'principal.plain["__extn"] == 2', 'principal has lookalike.v', '!(principal has x.y)',
    'ip("10.0.0.1") == ip("10.0.0.1/32")', 'ip("10.0.0.1/8") != ip("10.0.0.0/8")', 'ip("::1") == ip("0:0:0:0:0:0:0:1")',
    'ip("10.0.0.1").isIpv4() && !ip("::").isIpv4() && ip("::").isIpv6()',
    'ip("127.0.0.2").isLoopback() && ip("::1").isLoopback() && !ip("127.0.0.1/7").isLoopback()',
    'ip("224.0.0.0/4").isMulticast() && ip("ff02::1").isMulticast() && !ip("240.0.0.1").isMulticast()',
    'ip("10.0.0.0/8").isInRange(ip("10.1.1.1/8")) && !ip("10.0.0.0/7").isInRange(ip("10.0.0.0/8"))',
    'ip("1:2:3:4:5:6:7::").isIpv6()',
    'decimal("1.5") == decimal("01.5000")', 'decimal("-0.0001").lessThan(decimal("0.0"))', 'decimal("0.0001") != 1',
    'decimal("1.0").lessThanOrEqual(decimal("1.0")) && !decimal("1.0").lessThan(decimal("1.0"))',
    'decimal("1.0").greaterThanOrEqual(decimal("1.0")) && !decimal("1.0").greaterThan(decimal("1.0"))',
    'decimal("922337203685477.5807").greaterThan(decimal("-922337203685477.5808"))',
    'principal.since == datetime("1970-01-02")', 'datetime("0000-02-29") < datetime("0000-03-01")',
    'datetime("2024-02-29T01:30:00+0130") == datetime("2024-02-28T22:59:00.000-0101").offset(duration("0ms"))',
    'datetime("1970-01-02T01:01:01.001Z").durationSince(datetime("1970-01-01")).toMilliseconds() == 90061001',
    'datetime("1969-12-31T23:00:00Z").toDate() == datetime("1969-12-31")',
    'datetime("1969-12-31T23:00:00Z").toTime() == duration("23h")', 'datetime("1970-01-02").toTime() == duration("0s")',
    'duration("-1d2h3m4s5ms").toMilliseconds() == -93784005', 'duration("59s") < duration("1m")',
    'duration("1d").toDays() == 1 && duration("-86399999ms").toDays() == 0',
    'duration("1h").toHours() == 1 && duration("3599999ms").toHours() == 0',
    'duration("1m").toMinutes() == 1 && duration("59999ms").toMinutes() == 0',
    'duration("1s").toSeconds() == 1 && duration("999ms").toSeconds() == 0']) condition;

select tap.is(cedar_t.eval(condition), 'false', condition)
from unnest(array['false', '1 == 2', '1 != 1', 'true && false', 'false || false', 'if true then false else true']) condition;

select tap.is(cedar_t.eval(condition), message, condition) from (values
    ('9223372036854775807 + 1 > 0', 'long overflow'),
    ('-9223372036854775808 - 1 > 0', 'long overflow'),
    ('--9223372036854775808 > 0', 'long overflow'),
    ('[4294967296 * 4294967296].isEmpty()', 'long overflow'),
    ('decimal("922337203685477.5808") == 1', 'decimal overflow'),
    ('duration("106751991168d") == 1', 'duration overflow'),
    ('datetime("1971-01-01").offset(duration("9223372036854775807ms")) == 1', 'datetime overflow'),
    ('principal.age == 1', 'user::"ana" has no "age" in its attrs'),
    ('resource.getTag("x") == 1', 'Doc::"plan" has no "x" in its tags'),
    ('context.x', 'record has no "x" in its attrs'),
    ('ip("::", "::") == 1', 'wrong number of arguments to ip'),
    ('ip("::").isInRange()', 'wrong number of arguments to isInRange')) cases (condition, message);

select tap.is(cedar_t.eval(format('%s("%s") == 1', function, source)), 'malformed ' || function, function || ' ' || source)
from (values
    ('ip', '{10.0.0,10.0.0.256,10.0.0.01,10.0.0.1/33,::/129,::1.2.3.4,1::2::3,1:2:3:4:5:6:7,1:2:3:4::5:6:7:8,1:2:3:4:5:6:7:8:9}'),
    ('decimal', '{1,1.,.1,1.00000,+1.0}'),
    ('datetime', '{2023-02-29,2024-01-00,2024-13-01,2024-01-01T00:00:00,2024-01-01T24:00:00Z,2024-01-01T00:00:00+2400}'),
    ('duration', '{"",-,1,1s1m,1.5h}'::text[])) cases (function, sources), unnest(sources) source;

select tap.is(cedar_t.eval(condition), 'type error: ' || message, condition) from (values
    ('1', '&& cannot take long'),
    ('false || "a"', '|| cannot take string'),
    ('if [] then true else true', 'if cannot take set'),
    ('!1', '! cannot take long'),
    ('-true', 'neg cannot take boolean'),
    ('1 + "a"', '+ cannot take long and string'),
    ('"a" < "b"', '< cannot take string and string'),
    ('decimal("1.0") < decimal("2.0")', '< cannot take decimal and decimal'),
    ('duration("1d") < datetime("2024-01-01")', '< cannot take duration and datetime'),
    ('1.lessThan(2)', 'lessThan cannot take long and long'),
    ('1 like "*"', 'like cannot take long and string'),
    ('context is user', 'is cannot take record and string'),
    ('1 is user in principal', 'is cannot take long and string'),
    ('1 in []', 'in cannot take long and set'),
    ('principal in [principal, 1]', 'in cannot take entity and long'),
    ('1 has a', 'has cannot take long and string'),
    ('context.hasTag("a")', 'hasTag cannot take record and string'),
    ('principal.getTag(1)', 'getTag cannot take entity and long'),
    ('"".isEmpty()', 'isEmpty cannot take string'),
    ('1.contains(1)', 'contains cannot take long and long'),
    ('[1].containsAll(1)', 'containsAll cannot take set and long'),
    ('[1].containsAny(1)', 'containsAny cannot take set and long'),
    ('ip(1)', 'ip cannot take long')) cases (condition, message);

select from permissions.cedar_put_policy('eval',
    'permit (principal, action, resource) when { context.a } unless { context.b } when { context.c };');
select tap.is(cedar_t.authz('A::"a"', 'Action::"a"', 'A::"a"', context), want, 'clauses run in order: ' || context::text)
from (values
    ('{"a": false}'::jsonb, 'deny'), ('{"a": true}', 'deny !eval'), ('{"a": true, "b": true}', 'deny'),
    ('{"a": true, "b": false, "c": true}', 'allow eval')) cases (context, want);

select from permissions.cedar_put_policy('eval', null, '{
    "effect": "permit", "principal": {"op": "all"}, "action": {"op": "all"}, "resource": {"op": "all"},
    "conditions": [{"kind": "when", "body": {"has": {"left": {"Var": "context"}, "attr": ["a", "b c"]}}}]}');
select tap.is(cedar_t.authz('A::"a"', 'Action::"a"', 'A::"a"', context), want, 'a path in JSON: ' || context::text)
from (values ('{}'::jsonb, 'deny'), ('{"a": 1}', 'deny !eval'), ('{"a": {}}', 'deny'),
             ('{"a": {"b c": 1}}', 'allow eval')) cases (context, want);

select * from tap.finish();
