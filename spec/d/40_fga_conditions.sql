-- A conditional tuple counts while its condition holds; one that cannot be evaluated never grants.
\ir ../../fixtures/d/fga.sql
call fga_t.define($$
    team#member: [user, user with small]
    folder#viewer: [user]
    document#parent: [folder with small]
    document#banned: [user with small]
    document#viewer: [user, user with small, team#member, team#member with small] or viewer from parent
    document#open: viewer but not banned
    condition small(x int): x < 10
$$, $$
    user:anne      viewer document:yes     small  {"x": 1}
    user:anne      viewer document:no      small  {"x": 11}
    user:anne      member team:a           small  {"x": 1}
    user:anne      member team:b           small  {"x": 11}
    user:bob       member team:b
    team:a#member  viewer document:team
    team:b#member  viewer document:other
    team:b#member  viewer document:closed  small  {"x": 11}
    user:carl      viewer folder:1
    folder:1       parent document:in      small  {"x": 1}
    folder:1       parent document:out     small  {"x": 11}
    user:anne      banned document:yes     small  {"x": 1}
    user:anne      banned document:team    small  {"x": 11}
$$);
select tap.plan(22);

select fga_t.grants('document', 'viewer', 'anne:team anne:yes bob:other carl:in', 'conditions hold on users, usersets and parents');
select fga_t.grants('document', 'open', 'anne:team bob:other carl:in', 'and on exclusions');

select permissions.fga_write(fga_t.keys($$
    user:dana      viewer document:ask     small
    user:erin      viewer document:ask     small
    team:e#member  viewer document:ask
    user:erin      member team:e
    user:erin      banned document:ask     small
    team:f#member  viewer document:behind  small
    user:fay       member team:f
$$));
set permissions.subject_id = 'dana';
select fga_t.gives(call, wanted, description) from (values
    ($$fga_check('user:dana', 'viewer', 'document:ask', context => '{"x": 1}')$$, 'true', 'the request supplies a parameter'),
    ($$fga_check('user:dana', 'viewer', 'document:ask', context => '{"x": 10}')$$, 'false', 'which can fail the condition'),
    ($$fga_check('user:anne', 'viewer', 'document:no', context => '{"x": 1}')$$, 'false', 'it cannot override the tuple'),
    ($$fga_check('user:dana', 'viewer', 'document:ask')$$, '2000 condition ''small'' lacks a valid value for: x', 'a missing parameter is an error'),
    ($$fga_check('user:fay', 'viewer', 'document:behind')$$, '2000 %', 'anywhere on the path'),
    ($$fga_check('user:erin', 'viewer', 'document:ask')$$, 'true', 'unless another path grants'),
    ($$fga_check('user:bob', 'viewer', 'document:behind')$$, 'false', 'or it could not have granted'),
    ($$fga_check('user:erin', 'open', 'document:ask')$$, '2000 %', 'an exclusion that cannot be evaluated does not let through'),
    ($$fga_check('user:dana', 'open', 'document:ask', context => '{"x": 10}')$$, 'false', 'a failed base denies'),
    ($$fga_list_objects('user:dana', 'document', 'viewer', context => '{"x": 1}')$$, 'document:ask', 'a list of objects takes a context'),
    ($$fga_list_objects('user:dana', 'document', 'viewer')$$, '2000 %', 'and fails without'),
    ($$fga_list_objects('user:erin', 'document', 'viewer')$$, 'document:ask', 'unless another path grants the object'),
    ($$fga_list_users('document:ask', 'viewer', '{user}', context => '{"x": 1}')$$, 'user:dana user:erin', 'a list of users takes a context'),
    ($$fga_list_users('document:ask', 'viewer', '{user}', context => '{"x": 10}')$$, 'user:erin', 'and leaves out who fails'),
    ($$fga_list_users('document:closed', 'viewer', '{user}')$$, '', 'with all behind a failed userset'),
    ($$fga_list_users('document:ask', 'viewer', '{user}')$$, '2000 condition ''small'' lacks%', 'it fails without a context'),
    ($$fga_check_current('viewer', 'document:ask')$$, 'false', 'the current subject is denied instead'),
    ($$fga_list_objects_current('document', 'viewer')$$, '', 'and the object is left out'),
    ($$fga_check('user:gus', 'viewer', 'document:1', fga_t.keys('user:gus viewer document:1 small {"x": 10}'))$$, 'false',
     'a contextual tuple has its condition too')
) cases (call, wanted, description);
select permissions.fga_delete_tuple('user:dana', 'viewer', 'document:ask');
select fga_t.gives($$fga_list_users('document:ask', 'viewer', '{user}')$$, '2000 %', 'as in OpenFGA, a list of users fails even if another path grants');

select * from tap.finish();
