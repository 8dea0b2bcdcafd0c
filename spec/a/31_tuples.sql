-- Tuples must fit the rules, and walks end on cycles.
select permissions.define_relation('team', 'member', '{user, team#member}');
select permissions.write_tuple('team:x#member', 'member', 'team:y'), permissions.write_tuple('team:y#member', 'member', 'team:x'),
       permissions.write_tuple('user:a:b', 'member', 'team:x');
select tap.plan(14);

set permissions.subject_id = 'a:b';
select tap.set_eq(array(select permissions.list_object_ids('team', 'member')), '{x,y}', 'a list ends on a cycle');
set permissions.subject_id = 'a';
select tap.is(permissions.has_relation('member', 'team:y'), false, 'so does a check, and an id may hold a colon');

select tap.throws_ok('select permissions.' || call, state, call || ' raises ' || state)
from (values
    ($$define_relation('role', 'holder', '{user}')$$, '22023'),
    ($$define_relation('team', 'lead', '{parent>}')$$, '22023'),
    ($$define_relation('team', 'lead', '{""}')$$, '22023'),
    ($$define_relation('team', 'lead', null)$$, '22004'),
    ($$write_tuple('user:a', 'lead', 'team:x')$$, '22023'),
    ($$write_tuple('team:y', 'member', 'team:x')$$, '22023'),
    ($$write_tuple('user:a', 'admin', 'scope:acme')$$, '22023'),
    ($$write_tuple('user', 'member', 'team:x')$$, '22023'),
    ($$write_tuple('user:a', 'member', ':x')$$, '22023'),
    ($$write_tuple('user:a#member#more', 'member', 'team:x')$$, '22023'),
    ($$write_tuple(null, 'member', 'team:x')$$, '22004'),
    ($$delete_tuple('user:a', null, 'team:x')$$, '22004')) refused (call, state);

select * from tap.finish();
