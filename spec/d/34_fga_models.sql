-- The newest model wins, older ones stay usable, and a faulty model is refused with its cause.
\ir ../../fixtures/d/fga.sql
select tap.plan(58);

set permissions.subject_id = 'anne';
select fga_t.gives(call, '2020 no authorization model%', 'without a model: ' || call) from unnest(array[
    $$fga_check('user:anne', 'viewer', 'document:1')$$, $$fga_check_current('viewer', 'document:1')$$,
    $$fga_list_objects_current('document', 'viewer')$$, $$fga_write_tuple('user:anne', 'viewer', 'document:1')$$]) call;

select fga_t.model($$
    team#member: [user, user with never, team#member]
    document#owner: [user]
    document#viewer: [user, user:*, user with never, team#member] or owner
    condition never(): false
$$) as model \gset
select permissions.fga_write_authorization_model(:'model') as first \gset
select permissions.fga_write(fga_t.keys($$
    user:anne         owner  document:1
    user:*            viewer document:2
    user:anne         viewer document:3  never
    user:anne         viewer document:4
    user:anne         member team:a      never
    team:a#member     viewer document:5
    user:anne         member team:b
    team:b#member     viewer document:6
$$));
call fga_t.define($$
    team#member: [user, team#member]
    document#owner: [user]
    document#viewer: [user, team#member]
$$);
select fga_t.grants('document', 'viewer', 'anne:4 anne:6', 'tuples that the newest model does not accept grant nothing');
select fga_t.gives(call, wanted, description) from (values
    (format($$fga_list_objects('user:anne', 'document', 'viewer', model_id => %L)$$, :'first'),
     'document:1 document:2 document:4 document:6', 'an older model can be named in a list'),
    (format($$fga_check('user:anne', 'viewer', 'document:1', model_id => %L)$$, :'first'), 'true', 'and in a check'),
    ($$fga_list_users('document:1', 'viewer', '{user}')$$, '', 'its rules do not leak into the newest'),
    ($$fga_write_tuple('user:*', 'viewer', 'document:9')$$, '2000 %does not let%', 'writes follow the newest model'),
    ($$fga_write(deletes => fga_t.keys('user:* viewer document:2'))$$, '', 'a stale tuple can still be deleted'),
    ($$fga_read_authorization_model('nope')$$, '2001 %''nope'' does not exist', 'an unknown model id is refused')
) cases (call, wanted, description);
select tap.is(
    permissions.fga_read_authorization_model(:'first'), :'model'::jsonb || jsonb_build_object('id', :'first'),
    'a model is read back with its id');
select tap.isnt(permissions.fga_read_authorization_model() ->> 'id', :'first', 'the newest is read by default');

call fga_t.define($$
    document#viewer: [user with always]
    condition always(): true
$$);
select fga_t.grants('document', 'viewer', '', 'tuples without a condition that is now required grant nothing');
select fga_t.gives($$fga_check_current('owner', 'document:1')$$, '2000 relation%', 'a dropped relation is gone');

create function pg_temp.refused(model jsonb, cause text, description text) returns text language sql
return fga_t.gives(format('fga_write_authorization_model(%L)', model), '2056 ' || cause, 'refused: ' || description);

select pg_temp.refused(fga_t.model(replace(lines, '; ', e'\n')), cause, left(lines, 80)) from (values
    ('doc#a: b', 'doc#a names the undefined doc#b'),
    ('doc#a: [user] or b', 'doc#a names the undefined doc#b'),
    ('doc#a: [robot]', 'doc#a names the undefined robot'),
    ('doc#a: [user, user#b]', 'doc#a names the undefined user#b'),
    ('doc#a: [user, user]', 'doc#a lists user twice'),
    ('doc#a: []', 'doc#a is assignable but lists no types'),
    ('doc#a: [user]; doc#b: a or a', 'doc#b has a missing or repeated operand'),
    ('doc#a: [user]; doc#b: a but not a', '%repeated operand'),
    ('user#a: [user]', 'type ''user'' is defined twice'),
    ('self#a: [user]', '''self'' is not a valid type name'),
    ('doc#this: [user]', '''this'' is not a valid relation name'),
    ('doc#' || repeat('r', 51) || ': [user]', '%not a valid relation name'),
    (repeat('t', 255) || '#a: [user]', '%not a valid type name'),
    ('doc#a: b; doc#b: a', 'no tuple can grant%'),
    ('doc#a: [doc#a]', 'no tuple can grant doc#a'),
    ('doc#a: [user]; doc#b: [doc#b] and a', 'no tuple can grant doc#b'),
    ('doc#a: [user] but not b; doc#b: [user] but not a', 'no tuple can grant%'),
    ('doc#p: [doc]; doc#a: [user] or b from p', 'no tuple can grant doc#a 2'),
    ('doc#a: [user] or a from p', '%must be a direct relation%'),
    ('doc#q: [doc]; doc#p: q; doc#a: [user] or a from p', '%must be a direct relation%'),
    ('doc#p: [doc, doc:*]; doc#a: [user] or a from p', '%must be a direct relation%'),
    ('doc#p: [doc, doc#a]; doc#a: [user] or a from p', '%must be a direct relation%'),
    ('doc#a: [user with always]', 'doc#a names the undefined condition ''always'''),
    ('doc#a: [user]; condition always(): true', 'condition ''always'' is not used')
) cases (lines, cause);

select pg_temp.refused(jsonb_set(fga_t.model(e'doc#a: [user]\ndoc#p: [doc]'), path::text[], value::jsonb), cause, path || ' = ' || value)
from (values
    ('{schema_version}', '"1.0"', 'schema_version must be "1.1"'),
    ('{type_definitions}', '[]', 'the model defines no type'),
    ('{type_definitions}', '{}', 'type_definitions must be a JSON array'),
    ('{type_definitions,0}', '{}', 'NULL is not a valid type name'),
    ('{type_definitions,0,type}', '"a:b"', '%not a valid type name'),
    ('{type_definitions,1,relations,a}', '{"those": {}}', 'doc#a has the unknown rewrite ''those'''),
    ('{type_definitions,1,relations,a}', '{"union": {"child": []}}', '%missing or repeated operand'),
    ('{type_definitions,1,relations,a}', '{"computedUserset": {}}', 'NULL is not a valid relation name'),
    ('{type_definitions,1,relations,a}', '{"tupleToUserset": {"tupleset": {"relation": "p"}}}', 'NULL is not a valid relation name'),
    ('{type_definitions,1,relations,a}', '{"computedUserset": {"relation": "p"}}', 'doc#a lists types but is not assignable'),
    ('{type_definitions,1,metadata,relations,a,directly_related_user_types,0}', '{"type": "doc#p"}', '%not a valid type name'),
    ('{type_definitions,1,metadata,relations,a,directly_related_user_types,0}', '{"type": "doc", "relation": "p 1"}',
     '%not a valid relation name')
) cases (path, value, cause);

create function pg_temp.nested(levels int) returns jsonb language sql
return jsonb_set(fga_t.model('doc#a: [user]'), '{type_definitions,1,relations,a}',
                 (repeat('{"union": {"child": [', levels - 1) || '{"this": {}}' || repeat(']}}', levels - 1))::jsonb);
create function pg_temp.padded(bytes int) returns jsonb language sql
return (select jsonb_set(m, '{note}', to_jsonb(repeat('x', bytes - length(m::text))))
        from jsonb_set(fga_t.model('doc#a: [user]'), '{note}', '""') m);
select pg_temp.refused(pg_temp.nested(26), 'doc#a nests over 25 deep', '26 levels');
select pg_temp.refused(pg_temp.padded(262145), 'the model is over 256 KiB', 'one byte too many');
select tap.throws_ok('select permissions.fga_write_authorization_model(null)', '22004', 'refused: null');
select tap.lives_ok(format('select permissions.fga_write_authorization_model(%L)', model), 'accepted: ' || description) from (values
    (pg_temp.nested(25), '25 levels'),
    (pg_temp.padded(262144), '256 KiB'),
    (fga_t.model(repeat('t', 254) || '#' || repeat('r', 50) || ': [user]'), 'the longest names'),
    (fga_t.model('doc#a: [doc#a] or b' || e'\ndoc#b: [user]'), 'a union with one way in')
) cases (model, description);

select * from tap.finish();
