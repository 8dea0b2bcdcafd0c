-- On seeded random graphs, deleting any subject adds no access and leaves none that its tuples gave.
\ir ../../fixtures/d/fga.sql
call fga_t.define($$
    team#member: [user, team#member]
    folder#parent: [folder]
    folder#exempt: [user, team#member]
    folder#banned: [user, team#member] or banned from parent
    folder#viewer: [user, user:*, team#member] or viewer from parent
    folder#open: viewer but not banned
    folder#guarded: [user:*, team#member] or guarded from parent but not banned
    folder#barred: banned but not exempt
    folder#lenient: viewer but not barred
    folder#both: open and lenient
$$);
create temp view questions as
select 'user:' || u as person, relation, 'folder:' || f as object
from generate_series(0, 3) u, unnest('{viewer,open,guarded,lenient,both}'::text[]) relation, generate_series(0, 3) f;

create function pg_temp.checked() returns text[] language sql
return array(select concat_ws(' ', person, relation, object) from questions where permissions.fga_check(person, relation, object));
create function pg_temp.listed() returns text[] language sql
return array(select concat_ws(' ', person, relation, permissions.fga_list_objects(person, 'folder', relation))
             from questions group by person, relation);

-- What would be allowed if the tuples that deletions kept were gone too.
create function pg_temp.checked_without_kept() returns text[] language plpgsql as $$
declare
    answer text[];
begin
    perform permissions.fga_delete_tuple(subject, relation, object) from permissions.fga_read() where condition ? 'deleted';
    answer := pg_temp.checked();
    raise sqlstate 'UNDO0';
exception when sqlstate 'UNDO0' then
    return answer;
end$$;

create temp table lifted (access text);  -- what a plain deletion would have let in

create function pg_temp.trial(seed int) returns setof text language plpgsql as $$
declare
    victim record;
    earlier text[];
    later text[];
    bare text[];
begin
    perform permissions.fga_delete_tuple(subject, relation, object) from permissions.fga_read();
    perform permissions.fga_write_tuple(
        format(subject, abs(hashtext(concat(seed, n, subject, relation)) % 4)), relation,
        object || abs(hashtext(concat(relation, subject, n, seed)) % 4))
    from (values
        ('user:%s', 'member', 'team:', 4), ('team:%s#member', 'member', 'team:', 2), ('folder:%s', 'parent', 'folder:', 2),
        ('user:*', 'viewer', 'folder:', 3), ('team:%s#member', 'viewer', 'folder:', 2),
        ('user:*', 'guarded', 'folder:', 2), ('team:%s#member', 'guarded', 'folder:', 2),
        ('user:%s', 'banned', 'folder:', 2), ('team:%s#member', 'banned', 'folder:', 2),
        ('user:%s', 'exempt', 'folder:', 2), ('team:%s#member', 'exempt', 'folder:', 2)
    ) kinds (subject, relation, object, how_many), generate_series(1, how_many) n;

    later := pg_temp.checked();
    for victim in
        select type, id::text from unnest('{user,team,folder}'::text[]) type, generate_series(0, 3) id
        order by hashtext(concat(seed, type, id)) limit 4
    loop
        earlier := later;
        perform permissions.delete_subject(victim.type, victim.id);
        later := pg_temp.checked();
        bare := pg_temp.checked_without_kept();
        insert into lifted select unnest(bare) except select unnest(earlier);
        return next tap.set_eq(later, array(select unnest(later) intersect select unnest(earlier) intersect select unnest(bare)),
                               format('seed %s: deleting %s gains nothing, and what is kept grants nothing', seed, victim));
        return next tap.set_eq(pg_temp.listed(), later, format('seed %s: lists agree after deleting %s', seed, victim));
    end loop;
end$$;

set jit = off;
select tap.plan(33);
select pg_temp.trial(seed) from generate_series(1, 4) seed;
select tap.ok(count(*) > 0, 'the trials had bans to lift') from lifted;
select * from tap.finish();
