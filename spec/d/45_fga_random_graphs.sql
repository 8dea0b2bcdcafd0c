-- On seeded random graphs, cycles included, every function agrees with the model written out in plain SQL.
\ir ../../fixtures/d/fga.sql
call fga_t.define($$
    team#member: [user, team#member]
    folder#parent: [folder]
    folder#banned: [user, team#member]
    folder#viewer: [user, team#member] or viewer from parent
    folder#open: viewer but not banned
    folder#guarded: [user, team#member] or guarded from parent but not banned
$$);
create temp table facts (subject text, relation text, object text);

create temp view direct as
with recursive held (person, relation, object) as (
    select subject, relation, object from facts where subject like 'user:%'
    union
    select h.person, f.relation, f.object from held h join facts f on f.subject = h.object || '#member'
)
select * from held;

create temp view expected as
with recursive flowing as (
    select * from direct d
    where relation = 'viewer' or relation = 'guarded' and (person, 'banned', object) not in (table direct)
    union
    select h.person, h.relation, f.object from flowing h join facts f on f.relation = 'parent' and f.subject = h.object
    where h.relation = 'viewer' or (h.person, 'banned', f.object) not in (table direct)
)
table flowing
union all
select person, 'open', object from flowing where relation = 'viewer' and (person, 'banned', object) not in (table direct);

create function pg_temp.trial(seed int) returns setof text language plpgsql as $$
declare
    asked text;
begin
    perform permissions.fga_delete_tuple(subject, relation, object) from facts;
    delete from facts;
    insert into facts
    select distinct format(subject, abs(hashtext(concat(seed, n, subject, relation)) % 5)), relation,
           object || abs(hashtext(concat(relation, subject, n, seed)) % 5)
    from (values
        ('user:%s', 'member', 'team:', 4), ('team:%s#member', 'member', 'team:', 4), ('folder:%s', 'parent', 'folder:', 6),
        ('user:%s', 'viewer', 'folder:', 2), ('team:%s#member', 'viewer', 'folder:', 2),
        ('user:%s', 'guarded', 'folder:', 3), ('team:%s#member', 'guarded', 'folder:', 2),
        ('user:%s', 'banned', 'folder:', 3), ('team:%s#member', 'banned', 'folder:', 1)
    ) kinds (subject, relation, object, how_many), generate_series(1, how_many) n;
    perform permissions.fga_write_tuple(subject, relation, object) from facts;

    foreach asked in array array['viewer', 'open', 'guarded'] loop
        return next fga_t.grants('folder', asked, coalesce((
            select string_agg(pair, ' ' order by pair collate "C")
            from expected, concat(substr(person, 6), substr(object, 7)) pair where relation = asked), ''),
            format('seed %s: checks and lists of %s', seed, asked));
        return next tap.set_eq(
            array(select permissions.fga_list_users('folder:' || n, asked, '{user}') || ' folder:' || n from generate_series(0, 4) n),
            array(select person || ' ' || object from expected where relation = asked),
            format('seed %s: users with %s', seed, asked));
    end loop;
end$$;

set jit = off;
select tap.plan(18);
select pg_temp.trial(seed) from generate_series(1, 3) seed;
select * from tap.finish();
