-- Contextual tuples count for one request, and a faulty request gets OpenFGA's error number.
\ir ../../fixtures/d/fga.sql
call fga_t.define($$
    team#member: [user, user:*]
    document#banned: [user]
    document#editor: [user]
    document#viewer: [user, team#member] but not banned
$$, $$
    team:core#member  viewer document:1
    user:bob          viewer document:1
$$);
select tap.plan(24);

select fga_t.gives(format(call, fga_t.keys(tuples)), wanted, description) from (values
    ($$fga_check('user:anne', 'viewer', 'document:1', %L)$$, 'user:anne member team:core', 'true', 'a contextual tuple joins stored ones'),
    ($$fga_check('user:anne', 'viewer', 'document:1', %L)$$, 'user:* member team:core', 'true', 'it may be a wildcard'),
    ($$fga_check('user:anne', 'viewer', 'document:1', %L)$$, 'user:carl member team:core', 'false', 'it counts for its subject alone'),
    ($$fga_check('user:anne', 'viewer', 'document:1', %L)$$, 'user:anne member team:other', 'false', 'its object'),
    ($$fga_check('user:anne', 'viewer', 'document:1', %L)$$, 'user:anne editor document:1', 'false', 'and its relation'),
    ($$fga_check('user:bob', 'viewer', 'document:1', %L)$$, 'user:bob banned document:1', 'false', 'it can exclude'),
    ($$fga_list_objects('user:anne', 'document', 'viewer', %L)$$, 'user:anne member team:core', 'document:1', 'it counts in a list of objects'),
    ($$fga_list_objects('user:anne', 'document', 'editor', %L)$$,
     e'user:anne editor document:1\nuser:bob editor document:2\nuser:anne banned document:3', 'document:1', 'for its subject and relation alone'),
    ($$fga_list_users('document:1', 'viewer', '{user}', %L)$$, 'user:anne member team:core', 'user:anne user:bob', 'and in a list of users'),
    ($$fga_check('user:anne', 'viewer', 'document:1', %L)$$, 'user:* viewer document:1', '2027 invalid tuple%', 'it must fit the model')
) cases (call, tuples, wanted, description);
select tap.is(permissions.fga_check('user:anne', 'viewer', 'document:1'), false, 'it is not kept');

select fga_t.gives(call, wanted, call) from (values
    ($$fga_check('anne', 'viewer', 'document:1')$$, '2000 ''anne'' is not a subject%'),
    ($$fga_check('robot:1', 'viewer', 'document:1')$$, '2000 type ''robot'' is not in the model'),
    ($$fga_check('team:1#boss', 'viewer', 'document:1')$$, '2000 relation ''team#boss'' is not in the model'),
    ($$fga_check('user:anne', 'boss', 'document:1')$$, '2000 relation%'),
    ($$fga_check('user:bob', 'viewer 1', 'document:1')$$, '2000 relation%'),
    ($$fga_check('user:anne', 'viewer', 'document')$$, '2000 ''document'' is not an object%'),
    ($$fga_check('user:anne', 'viewer', 'document:*')$$, '2000 %not an object%'),
    ($$fga_check('user:anne', 'viewer', 'document:1', context => '[]')$$, '2000 context must be a JSON object'),
    ($$fga_list_objects('user:anne', 'file', 'viewer')$$, '2021 type ''file''%'),
    ($$fga_list_objects('user:anne', 'document', 'boss')$$, '2022 relation ''document#boss''%'),
    ($$fga_list_users('document:1', 'viewer', '{robot}')$$, '2021 type%'),
    ($$fga_list_users('document:1', 'viewer', '{team#boss}')$$, '2022 relation%'),
    ($$fga_list_users('document:1', 'viewer', '{}')$$, '2000 user_filters%')
) cases (call, wanted);

select * from tap.finish();
