-- delete_subject takes away what a subject's tuples granted, and nothing that they denied.
\ir ../../fixtures/d/fga.sql
call fga_t.define($$
    team#member: [user, team#member]
    org#banned: [user]
    doc#org: [org]
    doc#owner: [user]
    doc#exempt: [user]
    doc#blocked: [user, team#member] or banned from org
    doc#viewer: [user:*, team#member] but not blocked
    doc#muted: [user with always]
    doc#writer: [user:*] but not muted
    doc#locked: [user:*] but not exempt
    doc#visitor: [user:*] but not locked
    doc#gagged: [user] and muted
    doc#speaker: [user:*] but not gagged
    doc#either: gagged or speaker
    condition always(x int): x > 0
$$, $$
    user:*             viewer   doc:direct
    user:anne          blocked  doc:direct
    user:*             viewer   doc:team
    user:anne          member   team:inner
    user:bob           member   team:inner
    team:inner#member  member   team:outer
    team:outer#member  blocked  doc:team
    team:inner#member  viewer   doc:shared
    user:*             viewer   doc:org
    org:acme           org      doc:org
    user:anne          banned   org:acme
    user:bob           banned   org:acme
    user:anne          owner    doc:direct
    user:*             writer   doc:1
    user:anne          muted    doc:1  always  {"x": 1}
    user:bob           muted    doc:1  always  {"x": 0}
    user:anne          gagged   doc:1
    user:*             speaker  doc:1
    user:*             visitor  doc:1
    user:*             locked   doc:1
    user:anne          exempt   doc:1
$$);

-- Which documents a user views, if a check, both lists and a check with a contextual tuple agree.
create function pg_temp.views(person text, relation text default 'viewer') returns text[] language plpgsql as $$
declare
    docs constant text[] := '{doc:1,doc:direct,doc:org,doc:shared,doc:team}';
begin
    perform set_config('permissions.subject_id', person, true);
    return array(select distinct array_to_string(answer, ' ') from (values
        (array(select d from unnest(docs) d where permissions.fga_check_current(relation, d))),
        (array(select d from unnest(docs) d where permissions.fga_check('user:' || person, relation, d, fga_t.keys('user:x spare spare:x')))),
        (array(select permissions.fga_list_objects('user:' || person, 'doc', relation) order by 1)),
        (array(select permissions.fga_list_objects_current('doc', relation) order by 1))) answers (answer));
end$$;
create function pg_temp.stored(subject text) returns text language sql
return (select string_agg(concat_ws(' ', object, relation, condition), ', ') from permissions.fga_read(subject => subject));
select tap.plan(29);

select tap.is(pg_temp.views('anne'), '{doc:shared}', 'before: anne views what her team shares');
select tap.is(pg_temp.views('bob'), '{doc:direct doc:shared}', 'before: so does bob');
select tap.is(pg_temp.views('anne', 'visitor'), '{doc:1}', 'before: an exemption lets anne in');

begin;
select permissions.delete_subject('team', 'outer');
select tap.is(pg_temp.views('bob'), '{doc:direct doc:shared}', 'the members of a deleted team stay blocked');
select tap.is(permissions.fga_check('user:bob', 'member', 'team:outer'), false, 'though they are members no more');
select permissions.delete_subject('team', 'inner');
select tap.is(pg_temp.views('bob'), '{doc:direct}', 'a team inside it takes its grants along, and not its ban');
select permissions.delete_subject('org', 'acme');
select tap.is(pg_temp.views('bob'), '{doc:direct}', 'a ban that came from a deleted parent stays');
select permissions.delete_subject('doc', 'direct');
select tap.is(permissions.fga_check('user:anne', 'viewer', 'doc:direct', fga_t.keys('user:* viewer doc:direct')), false,
              'a ban on a deleted object holds against a contextual grant');
select permissions.delete_subject('user', 'bob');
select tap.is(pg_temp.views('bob', 'writer'), '{doc:1}', 'a ban whose condition was false still does not apply');
select tap.is(pg_temp.views('carl'), '{doc:org doc:team}', 'others lose only the deleted document');
rollback;

select permissions.delete_subject('user', 'anne'), permissions.delete_subject('user', 'anne');
select tap.is(pg_temp.views('anne'), '{""}', 'a deleted user stays blocked directly, by team and by parent, and loses the share');
select tap.is(pg_temp.views('anne', 'writer'), '{""}', 'a ban with a condition stays');
select tap.is(pg_temp.views('anne', 'visitor'), '{""}', 'an exemption from a ban is a grant, and goes');
select tap.is(pg_temp.views('anne', 'either'), '{""}', 'a relation met on both sides of one check grants nothing and still bans');
select fga_t.gives($$fga_list_users('doc:shared', 'viewer', '{user}')$$, 'user:bob', 'she is in no list of users');
select tap.is(pg_temp.stored('user:anne'), concat_ws(', ',
    'doc:1 exempt {"deleted": true}', 'doc:1 gagged {"deleted": true}',
    'doc:1 muted {"name": "always", "context": {"x": 1}, "deleted": true}',
    'doc:direct blocked {"deleted": true}', 'org:acme banned {"deleted": true}', 'team:inner member {"deleted": true}'),
    'fga_read marks what was kept, and a tuple that no exclusion reaches is gone');
select fga_t.gives(
    format('fga_write(%L)', jsonb_build_array(jsonb_build_object(
        'user', subject, 'relation', relation, 'object', 'doc:copy', 'condition', condition))),
    '2000 %its condition has%', 'a copy of it does not come back to life: ' || relation)
from permissions.fga_read('doc:1', subject => 'user:anne');

select permissions.fga_write_tuple('user:anne', 'member', 'team:inner');
select tap.is(pg_temp.views('anne'), '{doc:shared}', 'a new grant to the id counts, and lifts no ban');
select permissions.fga_write(fga_t.keys('user:anne exempt doc:1'));
select tap.is(pg_temp.views('anne', 'visitor'), '{doc:1}', 'fga_write also replaces what was kept');
select fga_t.gives(format('fga_write(%L)', fga_t.keys(e'user:anne banned org:acme\nuser:anne banned org:acme')),
                   '2017 %given twice', 'but not twice in a call');
select permissions.fga_delete_tuple('user:anne', 'blocked', 'doc:direct');
select tap.is(pg_temp.views('anne'), '{doc:direct doc:shared}', 'deleting the tuple itself lifts the ban');

select permissions.fga_read_authorization_model() ->> 'id' as strict \gset
call fga_t.define('doc#viewer: [user:*]');
select permissions.delete_subject('user', 'bob');
select tap.is(permissions.fga_check('user:bob', 'viewer', 'doc:team', model_id => :'strict'), false, 'a ban of an older model stays');

select fga_t.gives($$delete_subject('usr', 'bob')$$, '2021 type ''usr'' is in no model%', 'a misspelt type is refused');
select fga_t.gives($$delete_subject('team#member', 'inner')$$, '2021 %', 'and so is a userset');
select fga_t.gives($$delete_subject('org', 'none')$$, '', 'a type of an older model is not');
select permissions.cedar_put_entities('[{"uid": "Bot::\"a\"", "parents": ["Fleet::\"a\""]}]');
select fga_t.gives(format('delete_subject(%L, ''b'')', type), '', 'nor is the Cedar type ' || type) from unnest('{Bot,Fleet}'::text[]) type;

select * from tap.finish();
