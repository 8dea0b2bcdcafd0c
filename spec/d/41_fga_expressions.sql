-- Conditions follow CEL over six types; anything else is refused when the model is written.
\ir ../../fixtures/d/fga.sql
create function pg_temp.outcome(parameters text, expression text, context jsonb default null) returns text
language plpgsql as $$
begin
    perform permissions.fga_write_authorization_model(
        fga_t.model(format(e'doc#a: [user with c]\ncondition c(%s): %s', parameters, expression)));
    return permissions.fga_check('user:u', 'a', 'doc:1', fga_t.keys('user:u a doc:1 c'), context => context);
exception when invalid_parameter_value then
    return replace(sqlerrm, 'condition ''c''', '');
end$$;
select tap.no_plan();

-- Each comparison, with the left side less than, equal to and greater than the right.
select tap.is(
    array(select pg_temp.outcome('x int', format('x %s 10', operator), jsonb_build_object('x', x)) from unnest('{9,10,11}'::int[]) x),
    wanted::boolean[]::text[], 'the operator ' || operator)
from (values ('==', '{f,t,f}'), ('!=', '{t,f,t}'), ('<', '{t,f,f}'), ('<=', '{t,t,f}'), ('>', '{f,f,t}'), ('>=', '{f,t,t}')) cases (operator, wanted);

select tap.is(pg_temp.outcome('', expression), wanted::text, expression) from (values
    ('true && true', true), ('true && false', false), ('false || true', true), ('false || false', false),
    ('!false', true), ('!!false', false), ('!true && false', false), ('!false == true', true),
    ('true || true && false', true), ('false && true || true', true), ('(true || true) && false', false),
    ('1 < 2 == true', true), ('false && false == false', false), ('false < true', true),
    ('-1 < 0', true), ('9007199254740993 > 9007199254740992', true), ('1.5e1 == 15.0', true), ('0.1 == 0.10000000000000000001', true),
    ($$"a" == 'a'$$, true), ('"Z" < "a"', true), ('"10" < "9"', true), ('"" == ""', true),
    ($$"\"\\\'" == '"\\\''$$, true), ($$"\n" < " " && "\t" < "\n" && "\n" < "\r"$$, true), ('"a && b" != "a"', true),
    ($$"'); drop table t; --" == "x"$$, false),
    ('timestamp("2030-01-01T01:00:00+01:00") == timestamp("2030-01-01T00:00:00Z")', true),
    ('timestamp("2030-01-01T00:00:00.000000001Z") > timestamp("2030-01-01T00:00:00Z")', true),
    ('true || timestamp("soon") > timestamp("soon")', true), ('timestamp("soon") > timestamp("soon") && false', false)
) cases (expression, wanted);

select tap.is(pg_temp.outcome('x ' || type, expression, ('{"x": ' || value || '}')::jsonb), wanted, concat_ws(' ', expression, 'with', value))
from (values
    ('bool', 'x', 'true', 'true'),
    ('int', 'x == 7', '"7"', 'true'),
    ('int', 'x == 7', '7.0', 'true'),
    ('double', 'x > 0.5', '1', 'true'),
    ('string', 'x == "é"', '"é"', 'true'),
    ('timestamp', 'x < timestamp("2030-01-01T00:00:00Z")', '"2029-12-31T23:59:59.9Z"', 'true'),
    ('ipaddress', 'x.in_cidr("10.0.0.0/8")', '"10.1.2.3"', 'true'),
    ('ipaddress', 'x.in_cidr("10.0.0.0/8")', '"11.1.2.3"', 'false'),
    ('ipaddress', 'x.in_cidr("10.0.0.1/32")', '"10.0.0.1"', 'true'),
    ('ipaddress', '!x.in_cidr("10.0.0.0/8")', '"::ffff:10.1.2.3"', 'false'),
    ('ipaddress', 'x.in_cidr("2001:db8::/32") == true', '"2001:DB8::1"', 'true'),
    ('ipaddress', 'x == x', '"::1"', 'true'),
    ('ipaddress', '!x.in_cidr("10/8")', '"11.1.2.3"', ' met an invalid timestamp or CIDR'),
    ('ipaddress', 'x.in_cidr("10.1.2.3")', '"10.1.2.3"', ' met an invalid timestamp or CIDR'),
    ('string', 'timestamp(x) != timestamp("2030-01-01T00:00:00Z")', '"now"', ' met an invalid timestamp or CIDR')
) cases (type, expression, value, wanted);
select tap.is(pg_temp.outcome('timestamp int', 'timestamp > 1', '{"timestamp": 2}'), 'true', 'a parameter may be called timestamp');
set extra_float_digits = -15;
select tap.is(pg_temp.outcome('x double', 'x == 1.0', '{"x": 1.25}'), 'false', 'the caller''s settings cannot round a double');

select tap.is(
    pg_temp.outcome('x ' || type, 'true', ('{"x": ' || value || '}')::jsonb), ' lacks a valid value for: x', value || ' is no ' || type)
from (values
    ('bool', '"true"'), ('string', '1'), ('string', 'null'), ('string', 'true'), ('int', '1.5'), ('int', '9223372036854775808'),
    ('int', 'true'), ('double', '"NaN"'), ('double', '1e309'), ('timestamp', '"2030-01-01"'), ('timestamp', '"2030-02-30T00:00:00Z"'),
    ('timestamp', '"2030-01-01T24:00:00Z"'), ('ipaddress', '"10.0.0.0/8"'), ('ipaddress', '"010.0.0.1"'), ('ipaddress', '"::1/64"'),
    ('ipaddress', '"256.0.0.1"'), ('ipaddress', '"::g"'), ('ipaddress', '"2030-01-01T00:00:00Z"'), ('bool', '"10.0.0.1"'), ('bool', '1')
) cases (type, value);

select tap.is(pg_temp.outcome('x int, s string, ip ipaddress', expression), ': ' || cause, 'refused: ' || expression) from (values
    ('', 'unexpected end'), ('x <', 'unexpected end'), ('y < 1', 'unexpected ''y'''), ('x + 1 < 2', 'unexpected ''+'''),
    ('x in [1]', 'unexpected ''in'''), ('s.startsWith("a")', 'unexpected ''.startsWith'''), ('s == "open', 'unexpected ''"'''),
    ($$s == "\x41"$$, 'unexpected ''"'''), ('x < 9223372036854775808', 'unexpected ''9223372036854775808'''),
    ('(x < 1', 'expected ")" at end'), ('x < 1)', 'unexpected '')'''), ('x', 'its expression is int, not bool'),
    ('x < 1.0', '< does not apply to int and double'), ('!x', '! does not apply to int'),
    ('x && true', '&& does not apply to int and bool'), ('true || x', '|| does not apply to bool and int'),
    ('ip < ip', '< does not apply to ipaddress and ipaddress'), ('s.in_cidr(s)', '.in_cidr does not apply to string and string'),
    ('ip.in_cidr(x)', '.in_cidr does not apply to ipaddress and int'), ('ip.in_cidr s', '.in_cidr does not apply to ipaddress and string'),
    ('timestamp(x) < timestamp(s)', 'timestamp does not apply to int'), ('timestamp s', 'timestamp needs an argument in parentheses')
) cases (expression, cause);
select tap.is(pg_temp.outcome('x duration', 'true'), ': parameter ''x'' has an unsupported name or type', 'refused: another type');
select tap.is(pg_temp.outcome('true bool', 'true'), ': parameter ''true'' has an unsupported name or type', 'refused: a keyword as a name');
select tap.is(pg_temp.outcome('', repeat('!', 499) || 'true'), 'false', 'an expression may have 500 tokens');
select tap.is(pg_temp.outcome('', repeat('!', 500) || 'true'), ': its expression has over 500 tokens', 'and no more');
select fga_t.gives(
    format('fga_write_authorization_model(%L)', jsonb_set(fga_t.model(e'doc#a: [user with c]\ncondition c(): true'), path::text[], value::jsonb)),
    wanted, 'refused: ' || path || ' = ' || value)
from (values
    ('{conditions,c,name}', '"d"', '2056 %its name differs from its key'),
    ('{conditions,a b}', '{"name": "a b", "expression": "true"}', '2056 %not a valid condition name'),
    ('{conditions,c,parameters}', '{"x": {}}', '2056 %unsupported name or type')
) cases (path, value, wanted);

select * from tap.finish();
