-- Intersections and exclusions hold in checks and lists, also when nested or in a cycle.
\ir ../../fixtures/d/fga.sql
call fga_t.define($$
    team#member: [user, team#member]
    document#parent: [document]
    document#reader: [user, user:*, team#member]
    document#cleared: [user]
    document#trained: [user]
    document#banned: [user, team#member]
    document#pardoned: [user]
    document#owner: [user]
    document#blocked: banned but not pardoned
    document#secret: reader and cleared and trained
    document#open: reader but not blocked
    document#any: secret or owner
    document#inherited: owner or inherited from parent but not banned
    link#viewer: [document#open]
$$, $$
    user:anne        reader   document:1
    user:anne        cleared  document:1
    user:anne        trained  document:1
    user:bob         reader   document:1
    user:bob         cleared  document:1
    user:carl        cleared  document:1
    user:carl        trained  document:1
    user:*           reader   document:2
    team:out#member  banned   document:2
    user:bob         member   team:out
    user:carl        member   team:out
    user:carl        pardoned document:2
    user:bob         owner    document:1
    user:anne        owner    document:1
    document:1       parent   document:2
    document:2       parent   document:3
    document:2#open  viewer   link:2
$$);
select tap.plan(20);

select fga_t.grants('document', 'secret', 'anne:1', 'an intersection needs every operand');
select fga_t.grants('document', 'blocked', 'bob:2', 'an exclusion takes its second operand away');
select fga_t.grants('document', 'open', 'anne:1 anne:2 bob:1 carl:2 nobody:2', 'exclusions nest, and cut into a wildcard');
select fga_t.grants('document', 'any', 'anne:1 bob:1', 'a failed gate leaves the rest of a union');
select fga_t.grants('document', 'inherited', 'anne:1 anne:2 anne:3 bob:1', 'a ban stops inheritance where it stands');
select fga_t.grants('link', 'viewer', 'anne:2 carl:2 nobody:2', 'a gate holds behind a userset');

select fga_t.gives(call, wanted, description) from (values
    ($$fga_list_users('document:1', 'secret', '{user}')$$, 'user:anne', 'listed users pass the intersection'),
    ($$fga_list_users('document:2', 'open', '{user}')$$, 'user:* user:carl', 'and the exclusion'),
    ($$fga_list_objects('document:2#reader', 'document', 'open')$$, 'document:2', 'a userset passes an exclusion'),
    ($$fga_list_objects('document:1#reader', 'document', 'secret')$$, '', 'one operand does not pass an intersection'),
    ($$fga_check('document:1#reader', 'secret', 'document:1')$$, 'false', 'in a check either'),
    ($$fga_list_objects('team:out#member', 'document', 'open')$$, '', 'being excluded grants nothing')
) cases (call, wanted, description);

select permissions.fga_write_tuple('document:3', 'parent', 'document:1');
select fga_t.grants('document', 'inherited', 'anne:1 anne:2 anne:3 bob:1', 'a cycle through a gate grants nothing new');

call fga_t.define($$
    page#viewer: [user] but not hidden
    page#hidden: [user, page#viewer]
    page#ok: [user]
    page#left: [page#right] or own and ok
    page#own: [user] and ok
    page#b: left and right
    page#right: [page#left] and ok
$$, $$
    user:anne      viewer page:1
    page:1#viewer  hidden page:1
    user:anne      viewer page:2
    user:anne      ok     page:3
    user:anne      ok     page:4
    user:anne      ok     page:5
    user:anne      own    page:5
    page:3#right   left   page:3
    page:3#left    right  page:3
    page:4#right   left   page:3
    page:5#left    right  page:4
$$);
select fga_t.grants('page', 'viewer', 'anne:2', 'a relation that excludes itself denies');
select fga_t.grants('page', 'b', 'anne:3', 'a gate first met inside a cycle is decided again');

-- OpenFGA denies everyone here. A cycle of plain usersets holds only those whom a tuple puts into it.
call fga_t.define($$
    note#blocked: [user, note#banned]
    note#banned: [user, note#blocked]
    note#viewer: [user] but not blocked
$$, $$
    note:1#banned   blocked note:1
    note:1#blocked  banned  note:1
    user:anne       viewer  note:1
    user:bob        viewer  note:1
    user:bob        banned  note:1
$$);
select fga_t.grants('note', 'viewer', 'anne:1', 'a cycle under the subtracted side excludes only its members');
select fga_t.gives($$fga_list_users('note:1', 'viewer', '{user}')$$, 'user:anne', 'in a list of users too');

-- Each of 20 levels has two parents, so there are a million paths.
call fga_t.define($$
    level#parent: [level]
    level#banned: [user]
    level#viewer: [user] or viewer from parent but not banned
$$);
select count(permissions.fga_write_tuple(format('level:%s-%s', n + 1, a), 'parent', format('level:%s-%s', n, b)))
from generate_series(1, 20) n, generate_series(1, 2) a, generate_series(1, 2) b;
select permissions.fga_write_tuple('user:anne', 'viewer', 'level:21-2');
set statement_timeout = '20s';
select tap.is(permissions.fga_check('user:anne', 'viewer', 'level:1-1'), true, 'a grant is found through a lattice of gates');
select tap.is(permissions.fga_check('user:bob', 'viewer', 'level:1-1'), false, 'a denial does not try every path');
select permissions.fga_write_tuple('level:1-1', 'parent', 'level:21-1');
select tap.is(permissions.fga_check('user:bob', 'viewer', 'level:1-1'), false, 'not even when all paths are cycles');

select * from tap.finish();
