-- On seeded random worlds, a deletion leaves exactly what was allowed before it and would be without its data.
\ir ../../fixtures/d/cedar.sql
create function pg_temp.pick(choices text[], variadic salt text[]) returns text language sql
return choices[1 + abs(hashtext(salt::text) % cardinality(choices))];

create temp view questions as
select u::text as person, d::text as doc from generate_series(0, 2) u, generate_series(0, 2) d;

-- Who may view which document, as 'person doc', by way of one of the three functions.
create function pg_temp.allowed(way text) returns text[] language plpgsql as $$
declare
    q record;
    answer text[] := '{}';
begin
    for q in select *, permissions.cedar_uid('Doc', doc) as uid from questions loop
        perform set_config('permissions.subject_id', q.person, true);
        if (case way
            when 'check' then cedar_t.authz(permissions.cedar_uid('user', q.person), 'Action::"view"', q.uid) like 'allow%'
            when 'current' then permissions.cedar_is_authorized_current('Action::"view"', q.uid)
            else q.doc in (select permissions.cedar_list_resources_current('Action::"view"', 'Doc')) end)
        then
            answer := answer || (q.person || ' ' || q.doc);
        end if;
    end loop;
    return answer;
end$$;

create function pg_temp.allowed_without(way text, uids text[]) returns text[] language plpgsql as $$
declare
    answer text[];
begin
    perform permissions.cedar_delete_entities(to_jsonb(uids));
    answer := pg_temp.allowed(way);
    raise sqlstate 'UNDO0';
exception when sqlstate 'UNDO0' then
    return answer;
end$$;

create temp table lifted (access text);  -- what a plain deletion would have let in

create function pg_temp.trial(seed text) returns setof text language plpgsql as $$
declare
    tests constant text[] := array[
        'principal in Team::"0"', 'principal in Team::"1"', '!(principal in Team::"2")', 'principal has flag', 'principal.flag',
        '!(principal has flag)', 'resource in Folder::"0"', '!(resource in Folder::"1")', 'resource.owner in Team::"1"',
        '(resource.owner has flag && resource.owner.flag)', 'false'];
    victim record;
    gone text[];
    earlier jsonb;
    bare text[];
    way text;
begin
    perform permissions.cedar_put_entities(jsonb_agg(cedar_t.entity(
        permissions.cedar_uid(type, n::text),
        array(select permissions.cedar_uid(container, p::text) from generate_series(0, 2) p
              where (type <> container or p < n) and hashtext(concat(seed, type, n, p)) % 2 = 0),
        case type when 'user' then pg_temp.pick(array['{}', '{"flag": true}', '{"flag": false}'], seed, n::text)::jsonb
                  else jsonb_build_object('owner', jsonb_build_object(
                      '__entity', jsonb_build_object('type', 'user', 'id', (2 - n)::text))) end)))
    from (values ('user', 'Team'), ('Team', 'Team'), ('Doc', 'Folder'), ('Folder', 'Folder')) kinds (type, container),
         generate_series(0, 2) n;
    perform permissions.cedar_put_policy(n, format('%s (%s, action, %s) when { %s %s %s };', effect,
        pg_temp.pick(principals::text[], seed, n, 'principal'), pg_temp.pick(resources::text[], seed, n, 'resource'),
        pg_temp.pick(tests, seed, n, 'left'), pg_temp.pick('{||,||,&&}', seed, n, 'operator'), pg_temp.pick(tests, seed, n, 'right')))
    from (values
        ('1', 'permit', '{principal}', '{resource}'),
        ('2', 'permit', '{principal}', '{resource,"resource in Folder::\"0\""}'),
        ('3', 'forbid', '{principal,"principal in Team::\"0\"","principal in Team::\"2\""}', '{resource,"resource in Folder::\"1\""}')
    ) policies (n, effect, principals, resources);

    for victim in
        select type, id::text from unnest('{user,Team,Folder}'::text[]) type, generate_series(0, 2) id
        order by hashtext(concat(seed, type, id)) limit 4
    loop
        earlier := jsonb_build_object('check', pg_temp.allowed('check'), 'current', pg_temp.allowed('current'));
        perform permissions.delete_subject(victim.type, victim.id);
        gone := gone || permissions.cedar_uid(victim.type, victim.id);
        foreach way in array '{check,current}'::text[] loop
            bare := pg_temp.allowed_without(way, gone);
            insert into lifted select unnest(bare) except select jsonb_array_elements_text(earlier -> way);
            return next tap.set_eq(
                pg_temp.allowed(way), array(select unnest(bare) intersect select jsonb_array_elements_text(earlier -> way)),
                format('seed %s: %s after deleting %s', seed, way, victim));
        end loop;
        return next tap.set_eq(pg_temp.allowed('list'), pg_temp.allowed('current'), format('seed %s: list after deleting %s', seed, victim));
    end loop;
end$$;

set jit = off;
select tap.plan(121);
select pg_temp.trial(seed::text) from generate_series(1, 10) seed;
select tap.ok(count(*) > 0, 'the trials had bans to lift') from lifted;
select * from tap.finish();
