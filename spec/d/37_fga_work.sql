-- A query reads the tuples that bear on its answer, however many others there are.
\ir ../../fixtures/d/fga.sql
call fga_t.define($$
    team#member: [user, team#member]
    folder#viewer: [user]
    doc#parent: [folder]
    doc#banned: [team#member]
    doc#cleared: [user]
    doc#viewer: [user, team#member] or viewer from parent
    doc#open: viewer but not banned
    doc#secret: viewer and cleared
    doc#timed: [user, team#member with never]
    doc#any: secret or timed
    condition never(): false
$$, $$
    user:anne        member  team:1
    team:all#member  viewer  doc:wiki
    team:all#member  timed   doc:wiki  never
    user:bob         viewer  folder:big
    user:carl        viewer  doc:one
$$);
select count(permissions.fga_write(fga_t.keys(format($$
    team:%1$s#member  member   team:all
    folder:big        parent   doc:%1$s
    user:bob          cleared  doc:%1$s
    user:carl         cleared  doc:%1$s
    user:%1$s         viewer   doc:wiki
    user:%1$s         timed    doc:wiki
$$, n)))) from generate_series(1, 100) n;

-- Counts index probes and the entries that they return, which unlike time is the same on every run.
create function pg_temp.work() returns numeric language sql as $$
    select sum(pg_stat_get_xact_numscans(indexrelid) + pg_stat_get_xact_tuples_returned(indexrelid))
    from pg_index where indrelid = 'permissions.fga_tuples'::regclass;
$$;
create function pg_temp.costs_under(budget int, person text, call text, description text) returns text language plpgsql as $$
declare
    before numeric := pg_temp.work();
begin
    perform set_config('permissions.subject_id', person, true);
    execute 'select count(*) from permissions.' || call;
    return tap.is(greatest(pg_temp.work() - before, budget), budget, description);
end$$;
select tap.plan(11);

select pg_temp.costs_under(budget, person, call, description) from (values
    (20, 'anne', $$fga_check_current('viewer', 'doc:wiki')$$, 'a check visits neither subteams nor other viewers'),
    (20, 'anne', $$fga_check_current('open', 'doc:wiki')$$, 'nor does a check through a gate'),
    (20, 'bob', $$fga_check_current('viewer', 'doc:1')$$, 'a check does not visit the rest of a folder'),
    (20, 'anne', $$fga_check_current('timed', 'doc:wiki')$$, 'a check stops at a failed condition'),
    (20, 'bob', $$fga_list_objects_current('folder', 'viewer')$$, 'listing folders does not visit documents'),
    (20, 'bob', $$fga_list_objects('user:bob', 'folder', 'viewer')$$, 'for an administrator either'),
    (30, 'carl', $$fga_list_objects_current('doc', 'any')$$, 'candidates come from the first operand of an inner gate'),
    (120, 'bob', $$fga_list_objects_current('doc', 'open')$$, 'an exclusion is decided for all objects at once'),
    (220, 'bob', $$fga_list_objects_current('doc', 'secret')$$, 'and so is an intersection'),
    (620, 'anne', $$fga_list_users('doc:wiki', 'viewer', '{user}')$$, 'the users of a plain relation are not checked again')
) cases (budget, person, call, description);
begin;
select pg_temp.work() as before \gset
select count(*) from permissions.fga_list_objects('user:bob', 'doc', 'viewer');
select tap.ok(pg_temp.work() - :before > 20, 'work is counted');
commit;

select * from tap.finish();
