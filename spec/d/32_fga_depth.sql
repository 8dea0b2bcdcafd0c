-- A grant may run through 25 tuples. One more is error 2002, or a denial for the current subject.
\ir ../../fixtures/d/fga.sql
call fga_t.define($$
    team#member: [user, team#member]
    folder#parent: [folder]
    folder#banned: [user]
    folder#viewer: [user, team#member] or viewer from parent
    folder#open: viewer but not banned
    folder#guest: [user] but not viewer
    folder#guarded: [user] or guarded from parent but not banned
$$, $$
    user:anne       member  team:1
    user:bob        viewer  folder:1
    user:bob        guarded folder:1
    user:bob        guest   folder:26
    user:bob        guest   folder:27
    team:10#member  viewer  folder:11
$$);
select count(permissions.fga_write(fga_t.keys(
    format(e'team:%1$s#member member team:%2$s\nfolder:%1$s parent folder:%2$s', n, n + 1))))
from generate_series(1, 25) n;
select tap.plan(48);

-- Object n is n tuples from its user.
create function pg_temp.limits(person text, type text, relation text) returns setof text language sql as $$
    select set_config('permissions.subject_id', person, false);
    select fga_t.gives(format(call, 'user:' || person, relation, type), wanted, concat_ws(' ', person, relation, description))
    from (values
        ($c$fga_check(%L, %L, '%s:25')$c$, 'true', 'passes 25 tuples'),
        ($c$fga_check(%L, %L, '%s:26')$c$, '2002 the relation resolves through over 25 tuples', 'fails at 26'),
        ($c$fga_check_current(%2$L, '%3$s:25')$c$, 'true', 'passes 25 tuples as the current subject'),
        ($c$fga_check_current(%2$L, '%3$s:26')$c$, 'false', 'is denied at 26 as the current subject'),
        ($c$fga_list_object_ids_current(%3$L, %2$L)$c$, '% 24 25%', 'is listed up to 25'),
        ($c$fga_list_objects(%1$L, %3$L, %2$L)$c$, '2002 %', 'cannot be listed in full'),
        ($c$fga_list_users('%3$s:26', %2$L, '{user}')$c$, '2002 %', 'has users too far away to list')
    ) cases (call, wanted, description)
    union all
    select tap.is(max(id::int), 25, concat_ws(' ', person, relation, 'is listed no further'))
    from permissions.fga_list_object_ids_current(type, relation) id;
$$;
select pg_temp.limits('anne', 'team', 'member');
select pg_temp.limits('bob', 'folder', 'viewer');
select pg_temp.limits('bob', 'folder', 'open');
select pg_temp.limits('bob', 'folder', 'guarded');
select pg_temp.limits('anne', 'folder', 'viewer');

set permissions.subject_id = 'bob';
select fga_t.gives($$fga_list_object_ids_current('folder', 'guest')$$, '27', 'an exclusion that is too far away does not let through');
select fga_t.gives($$fga_list_users('team:25', 'member', '{user}')$$, 'user:anne', 'a user 25 tuples away is listed');
select fga_t.gives($$fga_check('user:carl', 'member', 'team:26')$$, 'false', 'a stranger to a deep team is simply denied');
select permissions.fga_write(fga_t.keys(e'team:5#member member team:26\nteam:1#member viewer folder:26\nuser:bob member team:1'));
select fga_t.gives(call, wanted, description) from (values
    ($$fga_check('user:anne', 'member', 'team:26')$$, 'true', 'a short path wins over one that is too long'),
    ($$fga_check('user:bob', 'viewer', 'folder:26')$$, 'true', 'also when the long one is found first'),
    ($$fga_list_objects('user:anne', 'team', 'member')$$, '%team:26%', 'and in a list'),
    ($$fga_check('team:1#member', 'member', 'team:25')$$, 'true', 'a userset is found deep down'),
    ($$fga_check('user:anne', 'open', 'folder:26')$$, 'true', 'a gate adds no depth')
) cases (call, wanted, description);

select * from tap.finish();
