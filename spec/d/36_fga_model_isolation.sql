-- Models that use the same names for different rules never affect each other.
\ir ../../fixtures/d/fga.sql
create temp table models (name text, lines text, id text);
insert into models values ('loose', $$
    team#member: [user, user with c, user with d, team#member]
    team#viewer: [user]
    doc#parent: [doc, team]
    doc#a: [user, team#member]
    doc#b: [user]
    doc#gate: a but not b
    doc#both: a or b
    doc#viewer: gate or viewer from parent
    doc#only: [user]
    condition c(x int): x > 0
    condition d(y string): y == "open"
$$), ('strict', $$
    team#member: [user, user with c, team#member]
    team#viewer: [user]
    doc#parent: [doc]
    doc#a: [team#member]
    doc#b: [user]
    doc#gate: a and b
    doc#both: gate
    doc#viewer: b or viewer from parent
    condition c(x double): x < 0.0
$$);
create procedure pg_temp.use(wanted text) language sql as $$
    update models set id = permissions.fga_write_authorization_model(fga_t.model(lines || 'spare#spare: [user]')) where name = wanted;
$$;
call pg_temp.use('strict');
call pg_temp.use('loose');
select permissions.fga_write(fga_t.keys($$
    user:anne      a      doc:1
    user:bob       member team:t  c  {"x": 1}
    user:carl      member team:t  c  {"x": -1}
    user:dana      member team:t  d  {"y": "open"}
    team:t#member  a      doc:1
    user:carl      b      doc:1
    user:dana      b      doc:1
    user:erin      viewer team:t
    team:t         parent doc:2
    doc:1          parent doc:3
$$));
select tap.plan(22);

select fga_t.grants('doc', 'gate', 'anne:1 bob:1', 'loose: an exclusion');
select fga_t.grants('doc', 'both', 'anne:1 bob:1 carl:1 dana:1', 'loose: a union');
select fga_t.grants('doc', 'viewer', 'anne:1 anne:3 bob:1 bob:3 erin:2', 'loose: two types of parent');
select fga_t.gives(format('fga_write(%L)', fga_t.keys(tuple)), '2000 %no such value%', 'loose refuses ' || tuple)
from unnest(array['user:x member team:t c {"x": 0.5}', 'user:x member team:t c {"y": "open"}']) tuple;

call pg_temp.use('strict');
select fga_t.grants('doc', 'gate', 'carl:1', 'strict: an intersection');
select fga_t.grants('doc', 'both', 'carl:1', 'strict: another name for it');
select fga_t.grants('doc', 'viewer', 'carl:1 carl:3 dana:1 dana:3', 'strict: one type of parent');
select fga_t.gives(format('fga_write(%L)', fga_t.keys('user:x member team:u c {"x": 0.5}')), '', 'strict takes a double');

select fga_t.gives(format(call, id), wanted, name || ' by id: ' || call) from models join (values
    ('loose', $$fga_list_objects('user:anne', 'doc', 'viewer', model_id => %L)$$, 'doc:1 doc:3'),
    ('loose', $$fga_list_users('doc:3', 'viewer', '{user}', model_id => %L)$$, 'user:anne user:bob'),
    ('loose', $$fga_check('doc:1#b', 'viewer', 'doc:1', model_id => %L)$$, 'false'),
    ('loose', $$fga_list_objects('doc:1#b', 'doc', 'both', model_id => %L)$$, 'doc:1'),
    ('loose', $$fga_list_objects('doc:1#a', 'doc', 'gate', model_id => %L)$$, 'doc:1'),
    ('strict', $$fga_check('doc:1#a', 'both', 'doc:1', model_id => %L)$$, 'false'),
    ('strict', $$fga_list_objects('doc:1#gate', 'doc', 'viewer', model_id => %L)$$, '')
) cases (name, call, wanted) using (name);

select fga_t.gives(
    format('fga_write_authorization_model(%L)', fga_t.model(replace(lines, '; ', e'\n'))), wanted, 'judged alone: ' || lines)
from (values
    ('doc#a: only', '2056 %undefined doc#only'),
    ('doc#b: [doc#b]', '2056 no tuple can grant doc#b'),
    ('doc#a: [user with c, user with d]; condition c(): true', '2056 %undefined condition ''d'''),
    ('doc#b: [user]; condition c(): true', '2056 condition ''c'' is not used'),
    ('doc#parent: [doc]; doc#viewer: [user] or b from parent', '2056 no tuple can grant%')
) cases (lines, wanted);
call fga_t.define('doc#parent: [doc, doc:*]');
select tap.lives_ok(
    format('call fga_t.define(%L)', e'doc#parent: [doc]\ndoc#b: [user] or b from parent'), 'an older model cannot spoil a tupleset');

select * from tap.finish();
