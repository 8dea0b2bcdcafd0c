-- Tuples are checked against the model, written all or nothing, read back and deleted.
\ir ../../fixtures/d/fga.sql
call fga_t.define($$
    team#member: [user]
    document#owner: [user]
    document#viewer: [user, user:*, user with small, team#member]
    document#guest: [user with small]
    document#reader: viewer
    condition small(x int): x < 10
$$, $$
    user:anne         owner  document:1
    user:anne         viewer document:2  small  {"x": 1}
    user:*            viewer document:1
    team:anne#member  viewer document:2
    user:anne         member team:1
    user:bob          member team:anne
$$);
create function pg_temp.stored(object text default null, relation text default null, subject text default null)
returns text language sql as $$
    select string_agg(concat_ws(' ', t.object, t.relation, t.subject, t.condition), ', ')
    from permissions.fga_read(object, relation, subject) t;
$$;
select tap.plan(59);

select tap.is(pg_temp.stored('document:1'), 'document:1 owner user:anne, document:1 viewer user:*', 'tuples are read by object');
select tap.is(pg_temp.stored('team:'), 'team:1 member user:anne, team:anne member user:bob', 'by type');
select tap.is(pg_temp.stored(relation => 'owner'), 'document:1 owner user:anne', 'by relation');
select tap.is(pg_temp.stored(subject => 'team:anne#member'), 'document:2 viewer team:anne#member', 'by userset');
select tap.is(pg_temp.stored(subject => 'user:bob'), 'team:anne member user:bob', 'by user');
select tap.is(
    pg_temp.stored('document:2', 'viewer', 'user:anne'), 'document:2 viewer user:anne {"name": "small", "context": {"x": 1}}',
    'with their conditions');
select fga_t.gives($$fga_read('document')$$, '2000 %type:id', 'an object to read needs its colon');
select fga_t.gives($$fga_read(subject => 'anne')$$, '2000 %type:id', 'and so does a subject');

select fga_t.gives(format('fga_write(%L)', fga_t.keys(e'user:new owner document:new\n' || tuple)), wanted, 'refused: ' || left(tuple, 60))
from (values
    ('anne owner document:1', '2000 %malformed'),
    ('user: owner document:1', '2000 %malformed'),
    ('user:a:b owner document:1', '2000 %malformed'),
    ('team:*#member viewer document:1', '2000 %malformed'),
    ('user:anne owner document', '2000 %malformed'),
    ('user:anne owner document:*', '2000 %malformed'),
    ('user:anne owner document:1#owner', '2000 %malformed'),
    ('user:' || repeat('a', 508) || ' owner document:1', '2000 %malformed'),
    ('user:anne boss document:1', '2000 %does not let user hold document#boss'),
    ('user:anne reader document:1', '2000 %does not let%'),
    ('user:* owner document:1', '2000 %does not let%'),
    ('team:1 viewer document:1', '2000 %does not let%'),
    ('user:anne guest document:1', '2000 %condition must be one of {small}'),
    ('user:anne owner document:3 small', '2000 %condition must be%'),
    ('user:anne guest document:1 small {"y": 1}', '2000 %no such value for ''y'''),
    ('user:anne guest document:1 small {"x": "many"}', '2000 %no such value for ''x'''),
    ('user:anne guest document:1 small [1]', '2000 context must be a JSON object'),
    ('user:anne owner document:1', '2017 %already exists%'),
    ('user:new owner document:new', '2017 %given twice')
) cases (tuple, wanted);
select fga_t.gives(call, wanted, description) from (values
    ($$fga_write('{}')$$, '2000 tuples must be a JSON array', 'writes are an array'),
    ($$fga_write('[7]')$$, '2000 %malformed', 'of objects'),
    ($$fga_write('[{"user": "user:a", "relation": "viewer", "object": "document:1", "conditions": {"name": "small"}}]')$$,
     '2000 %unknown key', 'a misspelt key is refused'),
    ($$fga_write('[{"user": "user:a", "relation": "viewer", "object": "document:1", "condition": "small"}]')$$,
     '2000 %has no name', 'so is a condition of the wrong shape'),
    ($$fga_write('[{"user": "user:a", "relation": "guest", "object": "document:1", "condition": {"name": "small", "contxt": {"x": 99}}}]')$$,
     '2000 %condition has an unknown key', 'and a misspelt context, which would leave the values to the request'),
    ($$fga_write_tuple('user:a b', 'owner', 'document:1')$$, '2000 %malformed', 'ids hold no white space'),
    ($$fga_write_tuple('user:a', null, 'document:1')$$, '2000 %malformed', 'a tuple needs a relation'),
    ($$fga_delete_tuple('anne', 'owner', 'document:1')$$, '2000 %malformed', 'a tuple to delete must be well formed'),
    ($$fga_write(deletes => fga_t.keys(e'user:anne owner document:1\nuser:bob owner document:1'))$$,
     '2017 %does not exist%', 'deleting a missing tuple is refused'),
    ($$fga_write('null', 'null')$$, '', 'writing nothing is fine'),
    (format('fga_write_tuple(%L, %L, %L)', 'user:' || repeat('a', 507), 'member', 'team:long'), '', 'a subject may have 512 bytes')
) cases (call, wanted, description);
select tap.is(count(*), 7, 'a refused write changes nothing') from permissions.fga_read();

select permissions.fga_write(fga_t.keys('user:anne viewer document:2 small'), fga_t.keys('user:anne viewer document:2'));
select tap.is(
    pg_temp.stored('document:2', subject => 'user:anne'), 'document:2 viewer user:anne {"name": "small"}',
    'deletes come first, so one call replaces a tuple');
select fga_t.gives($$fga_write_tuple('user:anne', 'viewer', 'document:2')$$, '2017 %exists with the condition ''small''%',
                   'fga_write_tuple does not drop a condition');
select fga_t.gives(format('fga_write(%L)', fga_t.keys('user:anne viewer document:2')), '2017 %already exists%', 'nor does fga_write');
select permissions.fga_delete_tuple('user:anne', 'viewer', 'document:2');
select permissions.fga_write_tuple('user:anne', 'viewer', 'document:2'), permissions.fga_write_tuple('user:anne', 'viewer', 'document:2');
select tap.is(
    pg_temp.stored('document:2', subject => 'user:anne'), 'document:2 viewer user:anne',
    'fga_write_tuple can be repeated');

select permissions.fga_write(fga_t.keys(e'user:bob owner document:1\nuser:bob viewer document:1\nuser:bob owner document:2'));
select permissions.fga_delete_tuple('user:bob', 'owner', 'document:1'), permissions.fga_delete_tuple('user:bob', 'owner', 'document:1');
select tap.is(
    pg_temp.stored('document:', subject => 'user:bob'), 'document:1 viewer user:bob, document:2 owner user:bob',
    'fga_delete_tuple can be repeated, and deletes one tuple');
select tap.is(pg_temp.stored('document:1', 'owner'), 'document:1 owner user:anne', 'other subjects keep theirs');

select fga_t.gives(format('fga_delete_tuple(%L, %L, %L)', variadic string_to_array(tuple, ' ')),
                   '2000 there is no tuple%does not let%', 'a revoke is refused for ' || what)
from (values
    ('user:bob veiwer document:1', 'an unknown relation'), ('user:bob viewer docment:1', 'an unknown type of object'),
    ('usr:bob viewer document:1', 'an unknown type of subject'), ('team:anne#membr viewer document:2', 'an unknown userset'),
    ('team:anne viewer document:2', 'a team in place of its members'), ('user:bob reader document:1', 'a computed relation')
) cases (tuple, what);
begin;
call fga_t.define('document#editor: [user]');
select fga_t.gives($$fga_delete_tuple('user:bob', 'viewer', 'document:1')$$, '', 'a tuple of an older model can be deleted');
select tap.is(pg_temp.stored('document:1', subject => 'user:bob'), null, 'and is gone');
select fga_t.gives($$fga_delete_tuple('user:bob', 'viewer', 'document:1')$$, '2000 there is no tuple%', 'but only while it exists');
rollback;

select permissions.delete_subject('user', 'anne');
select tap.is(pg_temp.stored(subject => 'user:anne'), null, 'deleting a user deletes their tuples');
select tap.is(count(*), 6, 'and none of a team with the same id') from permissions.fga_read();
select permissions.delete_subject('team', 'anne');
select tap.is(pg_temp.stored(subject => 'team:anne#member'), null, 'deleting a team deletes its grants');
select tap.is(array(select object from permissions.fga_read('team:')), '{team:long}', 'and its memberships');
select tap.is(count(*), 4, 'and nothing else') from permissions.fga_read();

select * from tap.finish();
