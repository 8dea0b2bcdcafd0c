-- Closes several ways to a wrong allow, and changes no stored row. Edit the sections in
-- pg_permissions--0.1.1.sql, then run `pgrig sync-upgrade`.

alter type permissions._fga_request add attribute subtracted boolean;

drop function permissions._fga_reaches(integer, text, text, text, text, text[], integer);
drop function permissions._cedar_within(text, text[], text[]);
drop function permissions._cedar_delete_entities(text[]);
drop function permissions._delete_grants(text, text);

-- >>> condition-values section: begin
-- A value in the form in which it is compared, or null if it is not of the type.
-- Timestamps become seconds, which keeps the nanoseconds that timestamptz would round away.
create or replace function permissions._fga_value(type text, value jsonb) returns jsonb
language plpgsql stable set search_path = pg_catalog, pg_temp set extra_float_digits = 1 as $$
declare
    words constant text := value #>> '{}';
    octets constant text := '(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){3}';
    mapped constant inet := '::ffff:0:0/96';
    parts text[];
    address inet;
begin
    if type = 'bool' and jsonb_typeof(value) = 'boolean' or type = 'string' and jsonb_typeof(value) = 'string' then
        return value;
    elsif type in ('int', 'double') and words ~ '^-?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?$' then
        return case when type = 'double' then to_jsonb(words::float8)
                    when words::numeric % 1 = 0 then to_jsonb(words::numeric::bigint) end;
    elsif type = 'timestamp' then
        parts := regexp_match(words, '^(\d{4}-\d\d-\d\dT(?:[01]\d|2[0-3]):\d\d:[0-5]\d)(\.\d+)?(Z|[-+]\d\d:\d\d)$');
        return to_jsonb(extract(epoch from (parts[1] || parts[3])::timestamptz) + coalesce(parts[2], '0')::numeric);
    elsif type = 'ipaddress' and words ~ ('^(' || octets || '|[^/]*:[^/]*)$')
       or type = 'cidr' and words ~ ('^(' || octets || '|.*:.*)/[0-9]+$')
    then
        address := words::inet;
        if not host(address)::inet <<= mapped then
            return to_jsonb(address);
        -- IPv4 in IPv6's mapped form is IPv4. A shorter prefix, as in ::ffff:10.0.0.0/8, is a slip that would match nothing.
        elsif masklen(address) >= 96 then
            return to_jsonb(set_masklen('0.0.0.0'::inet + (address - mapped), masklen(address) - 96));
        end if;
    end if;
    return null;
exception when data_exception then
    return null;
end$$;
-- <<< condition-values section: end

-- >>> model-writer section: begin
create or replace function permissions.fga_write_authorization_model(model jsonb) returns text
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
    number integer;
begin
    perform permissions._require('model', model);
    if octet_length(model::text) > 262144 then
        perform permissions._fga_refuse(2056, 'the model is over 256 KiB');
    elsif model ->> 'schema_version' is distinct from '1.1' then
        perform permissions._fga_refuse(2056, 'schema_version must be "1.1"');
    elsif permissions._fga_json(model -> 'type_definitions', '[]', 'type_definitions', 2056) = '[]' then
        perform permissions._fga_refuse(2056, 'the model defines no type');
    end if;

    -- Writers take turns at numbering models and kinds. Readers do not wait.
    lock table permissions.fga_models in share row exclusive mode;
    number := (select coalesce(max(m.model), 0) + 1 from permissions.fga_models m);
    -- A snapshot from before the last writer's commit picks a number that is taken. ON CONFLICT makes that
    -- a serialization failure, which callers retry, and not a duplicate key.
    insert into permissions.fga_models values (number, model) on conflict do nothing;
    perform permissions._fga_add_condition(number, key, value)
    from jsonb_each(permissions._fga_json(model -> 'conditions', '{}', 'conditions', 2056));
    perform permissions._fga_add_type(number, value) from jsonb_array_elements(model -> 'type_definitions');
    perform permissions._fga_refuse(2056, format('condition %L is not used', c.condition))
    from permissions.fga_conditions c
    where c.model = number and not exists (
        select from permissions.fga_assignable a where a.model = number and c.condition = any(a.conditions));
    perform permissions._fga_validate(number);
    perform permissions._fga_flatten(number);
    update permissions.fga_nodes n set newest = not n.newest where n.newest or n.model = number and n.node ~ '#[^ ]+$';
    return number;
end$$;
-- <<< model-writer section: end

-- >>> tuple-names section: begin
-- The place that 'user:anne', 'user:*' or 'team:core#member' stands for; nulls for any other text.
create or replace function permissions._fga_place(name text, out node text, out id text)
language plpgsql immutable set search_path = pg_catalog, pg_temp as $$
begin
    -- What counts as white space depends on the collation, so the caller's must not decide.
    if name collate "default" ~ '^[^:#\s]+:(?!\*#)[^:#\s]+(#[^:#\s]+)?$' and octet_length(name) <= 512 then
        id := split_part(split_part(name, ':', 2), '#', 1);
        node := split_part(name, ':', 1)
            || case when id = '*' then ':*' else coalesce('#' || nullif(split_part(name, '#', 2), ''), '') end;
    end if;
end$$;
-- <<< tuple-names section: end

-- >>> tuple-keys section: begin
-- Reads a JSON array of OpenFGA tuple keys and checks them against a model. Without a model, as for
-- deleting, any well-formed tuple will do. Problems are raised as error `number`.
create or replace function permissions._fga_read_keys(model integer, keys jsonb, number integer) returns permissions.fga_tuples[]
language plpgsql stable set search_path = pg_catalog, pg_temp set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_variable
declare
    key jsonb;
    object record;
    subject record;
    node text;
    shape text[];
    conditions text[];
    tuple permissions.fga_tuples;
    tuples permissions.fga_tuples[];
    problem text;
begin
    for key in select jsonb_array_elements(permissions._fga_json(keys, '[]', 'tuples', number)) loop
        object := permissions._fga_place(key ->> 'object');
        subject := permissions._fga_place(key ->> 'user');
        node := object.node || '#' || (key ->> 'relation');
        if shape is distinct from array[node, subject.node] then  -- a bulk load repeats its kinds
            shape := array[node, subject.node];
            select k.kind, a.conditions into tuple.kind, conditions
            from permissions.fga_kinds k
            left join permissions.fga_assignable a on a.model = model and a.node = k.node and a.target = k.target
            where k.node = node and k.target = subject.node;
        end if;
        tuple := row(tuple.kind, object.id, subject.id, coalesce(key #>> '{condition,name}', ''),
                     nullif(key #> '{condition,context}', 'null'));
        problem := case
            when node is null or subject.node is null or object.node ~ '[#*]' then 'it is malformed'
            -- A misspelt condition must not become a grant without one.
            when key - '{user,relation,object,condition}'::text[] <> '{}' then 'it has an unknown key'
            when model is null then null
            when key ->> 'condition' is not null and tuple.condition = '' then 'its condition has no name'
            when nullif(key -> 'condition', 'null') - '{name,context}'::text[] <> '{}' then 'its condition has an unknown key'
            when conditions is null then format('the model does not let %s hold %s', subject.node, node)
            when tuple.condition <> all(conditions) then format('its condition must be one of %s', conditions)
        end;
        if problem is null and tuple.context is not null then
            select format('its condition takes no such value for %L', given.key) into problem
            from permissions.fga_conditions c, jsonb_each(permissions._fga_json(tuple.context, '{}', 'context', number)) given
            where c.model = model and c.condition = tuple.condition
              and permissions._fga_value(c.parameters ->> given.key, given.value) is null;
        end if;
        if problem is not null then
            perform permissions._fga_refuse(number, format('invalid tuple %s: %s', left(key::text, 300), problem));
        end if;
        tuples := array_append(tuples, tuple);
    end loop;
    return tuples;
end$$;
-- <<< tuple-keys section: end

-- >>> tuple-writers section: begin
-- As in OpenFGA, it is an error to delete a missing tuple or to write one that exists.
create or replace function permissions.fga_write(writes jsonb default null, deletes jsonb default null) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    tuples constant permissions.fga_tuples[] := permissions._fga_read_keys(permissions._fga_model(null), writes, 2000);
    deleted constant bigint := permissions._fga_delete(deletes);
    written bigint;
begin
    if deleted < jsonb_array_length(nullif(deletes, 'null')) then
        perform permissions._fga_refuse(2017, 'a tuple to delete does not exist, or is given twice');
    end if;
    -- What delete_subject left of a tuple gives way to a new one.
    insert into permissions.fga_tuples as t select distinct on (object_id, kind, subject_id) * from unnest(tuples)
    on conflict (object_id, kind, subject_id) do update set condition = excluded.condition, context = excluded.context
    where t.condition like '#%';
    get diagnostics written = row_count;
    if written < cardinality(tuples) then
        perform permissions._fga_refuse(2017, 'a tuple to write already exists, or is given twice');
    end if;
end$$;

create or replace function permissions.fga_write_tuple(subject text, relation text, object text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    tuples constant permissions.fga_tuples[] := permissions._fga_read_keys(
        permissions._fga_model(null),
        jsonb_build_array(jsonb_build_object('user', subject, 'relation', relation, 'object', object)), 2000);
    tuple constant permissions.fga_tuples := tuples[1];
begin
    -- This locks a tuple that it leaves alone, so the condition that is read next cannot change.
    insert into permissions.fga_tuples as t values (tuple.*)
    on conflict (object_id, kind, subject_id) do update set condition = '', context = null where t.condition like '#%';
    if not found then
        perform permissions._fga_refuse(2017, format(
            'the tuple %s %s %s exists with the condition %L: delete it first', subject, relation, object, t.condition))
        from permissions.fga_tuples t
        where (t.object_id, t.kind, t.subject_id) = (tuple.object_id, tuple.kind, tuple.subject_id) and t.condition <> '';
    end if;
end$$;

-- A missing tuple is no error, unless the model could not hold it: that is a slip, and access would stay.
create or replace function permissions.fga_delete_tuple(subject text, relation text, object text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    keys constant jsonb := jsonb_build_array(jsonb_build_object('user', subject, 'relation', relation, 'object', object));
    holder constant text := (permissions._fga_place(object)).node || '#' || relation;
    held constant text := (permissions._fga_place(subject)).node;
    newest integer;
begin
    if permissions._fga_delete(keys) = 0 then
        newest := permissions._fga_model(null);
        if not exists (select from permissions.fga_assignable where model = newest and node = holder and target = held) then
            perform permissions._fga_refuse(2000, format(
                'there is no tuple %s %s %s to delete, and the model does not let %s hold %s',
                subject, relation, object, held, holder));
        end if;
    end if;
end$$;
-- <<< tuple-writers section: end

-- >>> tuple-reader section: begin
-- A null argument matches anything, and the object 'document:' every document.
create or replace function permissions.fga_read(object text default null, relation text default null, subject text default null)
returns setof permissions.fga_tuple language plpgsql stable security definer
set search_path = pg_catalog, pg_temp set plan_cache_mode = force_custom_plan as $$
declare
    object_type constant text := split_part(object, ':', 1);
    id constant text := nullif(substr(object, length(object_type) + 2), '');
    who record := permissions._fga_place(subject);
begin
    if object not like '%:%' or subject is not null and who.node is null then
        perform permissions._fga_refuse(2000, 'an object or subject must have the form type:id');
    end if;
    return query
    select (split_part(k.node, '#', 1) || ':' || t.object_id) collate "default",
           split_part(k.node, '#', 2) collate "default",
           permissions._fga_name(k.target, t.subject_id) collate "default",
           case when t.condition <> '' then jsonb_strip_nulls(jsonb_build_object(
               'name', nullif(ltrim(t.condition, '#'), ''), 'context', t.context,
               'deleted', nullif(t.condition like '#%', false))) end
    from permissions.fga_kinds k join permissions.fga_tuples t using (kind)
    where (object is null or split_part(k.node, '#', 1) = object_type)
      and (id is null or t.object_id = id)
      and (relation is null or split_part(k.node, '#', 2) = relation)
      and (subject is null or k.target = who.node and t.subject_id = who.id)
    order by 1, 2, 3;
end$$;
-- <<< tuple-reader section: end

-- >>> searches section: begin
-- Every place that tuples lead to from a start. A check stops at gates and probes for its one subject.
-- Without a subject, the walk goes through gates and to everyone.
create or replace function permissions._fga_walk(request permissions._fga_request, start text, start_id text)
returns table (node text, id text, verdict text, hops integer) language plpgsql stable
set search_path = pg_catalog, pg_temp set plan_cache_mode = force_generic_plan
set jit = off set enable_seqscan = off set enable_memoize = off as $$
declare
    mark constant text := case when request.subtracted then '#' else '' end;  -- see fga_tuples
begin
    return query
    with recursive down (node, id, verdict, hops) as (
        select start collate "C", start_id collate "C", 'granted' collate "C", 0::numeric
        union
        select s.target, t.subject_id, least(d.verdict, case when t.condition <> '' then
                   permissions._fga_condition_verdict(
                       request.model, t.condition, request.context || coalesce(t.context, '{}')) end),
               d.hops * 1.0
        from down d,
        lateral (
            select *, case when s.style = 'direct' and request.subject is not null then
                          case when s.target = request.subject then request.subject_id else '*' end end wanted
            from permissions.fga_steps s
            where s.model = request.model and s.node = d.node and d.verdict <> 'denied'
              and (request.subject is null
                   or s.via = 0 and (s.style <> 'direct' or s.target in (request.subject, request.subject || ':*')))
            offset 0) s,
        lateral (
            select t.subject_id, ltrim(t.condition, mark) as condition, t.context from permissions.fga_tuples t
            where s.wanted is null and t.object_id = d.id and t.kind = s.kind
            union all
            select t.subject_id, ltrim(t.condition, mark), t.context from permissions.fga_tuples t
            where t.subject_id = s.wanted and t.object_id = d.id and t.kind = s.kind
            union all
            select t.subject_id, t.condition, t.context from unnest(request.tuples) t
            where t.subject_id = coalesce(s.wanted, t.subject_id) and t.object_id = d.id and t.kind = s.kind
            offset 0) t
        where t.condition = any(s.conditions)
    )
    select d.node, d.id, d.verdict, scale(d.hops) from down d where d.verdict <> 'denied';
end$$;

-- A quicker check for a plain relation and a subject that is no userset; null if the path that it
-- finds is too long. It goes down from the object as far as the nested groups. Only if one of those has
-- subgroups, which a node prefixed with ':' marks, does it also go up from the subject.
create or replace function permissions._fga_reaches(
    in_model integer, who text, who_id text, goal text, goal_id text, nested text[], spent integer, subtracted boolean)
returns boolean language plpgsql stable
set search_path = pg_catalog, pg_temp set plan_cache_mode = force_generic_plan
set jit = off set enable_seqscan = off set enable_memoize = off as $$
declare
    wildcard constant text := who || ':*';
    mark constant text := case when subtracted then '#' else '' end;  -- see fga_tuples
    length integer;
    entries text[];  -- the groups with subgroups
    distances text[];
    distance jsonb;  -- by entry
    place record;
begin
    for place in
        with recursive down (node, id, hops) as (
            select goal collate "C", goal_id collate "C", 0::numeric
            union
            select case when s.stops then ':' || d.node else s.target end,
                   case when s.stops then d.id else t.subject_id end, d.hops * 1.0
            from down d,
            lateral (
                select s.target, s.kind, s.style, s.style <> 'direct' and d.node = any(nested) as stops
                from permissions.fga_steps s
                where s.model = in_model and s.node = d.node
                  and (s.style <> 'direct' or s.target = who or s.target = wildcard)
                offset 0) s,
            lateral (
                -- For a direct step, the subject's tuple is the first from its id on, if there is one.
                select t.subject_id, t.condition from permissions.fga_tuples t
                where t.object_id = d.id and t.kind = s.kind
                  and t.subject_id >= case when s.target = who then who_id else '' end
                order by t.subject_id limit case when s.style = 'direct' or s.stops then 1::bigint end) t
            where d.node like '%#%' and (t.condition = '' or t.condition = mark or s.stops)
        )
        select * from down
    loop
        if place.node = who and place.id = who_id or place.node = wildcard then
            return case when spent + scale(place.hops) <= 25 then true end;
        elsif place.node like ':%' then
            entries := array_append(entries, substr(place.node, 2) || ':' || place.id);
            distances := array_append(distances, (scale(place.hops) - 1)::text);
        end if;
    end loop;

    if entries is not null then
        distance := jsonb_object(entries, distances);
        with recursive steps as materialized (
            select s.node, s.target, s.kind from permissions.fga_steps s
            where s.node = any(nested) and s.model = in_model
        ), up (node, id, hops) as (
            values (who collate "C", who_id collate "C", 0::numeric), (wildcard, '*', 0)
            union
            select s.node, t.object_id, u.hops * 1.0
            from up u,
            lateral (select s.node, s.kind from steps s where s.target = u.node offset 0) s,
            lateral (
                select t.object_id from permissions.fga_tuples t
                where t.subject_id = u.id and t.kind = s.kind and (t.condition = '' or t.condition = mark)
                offset 0) t
        )
        select scale(hops) + (distance ->> (node || ':' || id))::integer into length
        from up where distance ? (node || ':' || id) limit 1;
    end if;
    return case when length is null then false when spent + length <= 25 then true end;
end$$;

-- The verdict on one place, `spent` tuples into a check. `known` holds 'endless' for each gate that is
-- being decided, and the verdict on each that was, by side: a deleted subject's tuples count on one side only.
create or replace function permissions._fga_holds(
    request permissions._fga_request, start text, start_id text, spent integer, inout known jsonb, out verdict text)
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    side constant text := case when request.subtracted then ' subtracted' else ' granting' end;
    opposite permissions._fga_request := request;
    goal permissions.fga_nodes;
    place record;
    operand record;
    key text;
    outcome text;
begin
    verdict := 'denied';
    select * into goal from permissions.fga_nodes where model = request.model and node = start;
    if goal.plain and request.tuples is null and request.subject not like '%#%' then
        case permissions._fga_reaches(
            request.model, request.subject, request.subject_id, goal.node, start_id, goal.groups, spent, request.subtracted)
            when true then verdict := 'granted'; return;
            when false then return;
            else null;
        end case;
    end if;
    opposite.subtracted := request.subtracted is not true;
    for place in
        select w.id, w.verdict, spent + w.hops hops, gate.node gate, gate.operator, gate.operands
        from permissions._fga_walk(request, start, start_id) w
        cross join lateral (
            select null, null, null
            where w.node = request.subject || ':*' or w.node = any(request.aliases) and w.id = request.subject_id
            union all
            select g.node, g.operator, g.operands
            from permissions.fga_nodes n, unnest(n.gates) name, permissions.fga_nodes g
            where n.model = request.model and n.node = w.node and g.model = request.model and g.node = name
            offset 0) gate (node, operator, operands)
        order by gate.node is not null, w.hops
    loop
        key := place.gate || ':' || place.id;
        outcome := case when place.hops > 25 then 'error 2002 the relation resolves through over 25 tuples'
                        else coalesce(known ->> (key || side), known ->> key, 'granted') end;
        if place.hops <= 25 and not known ? key and not known ? (key || side) then
            known := known || jsonb_build_object(key, 'endless');
            for i in 1 .. cardinality(place.operands) loop
                operand := permissions._fga_holds(
                    case when place.operator = 'difference' and i = 2 then opposite else request end,
                    place.operands[i], place.id, place.hops, known);
                known := operand.known;
                outcome := least(outcome, case
                    when place.operator = 'intersection' or i = 1 then operand.verdict
                    when operand.verdict = 'granted' then 'denied'
                    when operand.verdict = 'denied' then 'granted'
                    else operand.verdict end);
                exit when outcome = 'denied';
            end loop;
            known := (known - key) || jsonb_build_object(key || side, outcome);
        end if;
        verdict := greatest(verdict, least(place.verdict, outcome));
        exit when verdict = 'granted';
    end loop;
end$$;
-- <<< searches section: end

-- >>> candidates section: begin
-- The objects that the subject can reach upwards from `origin`, a node that includes the subject's.
-- One is sure if some path to it is short enough and has no condition and no undecided gate.
create or replace function permissions._fga_candidates(request permissions._fga_request, start text, origin text)
returns table (id text, sure boolean) language plpgsql stable
set search_path = pg_catalog, pg_temp set plan_cache_mode = force_generic_plan
set jit = off set enable_seqscan = off set enable_memoize = off as $$
#variable_conflict use_column
declare
    mark constant text := case when request.subtracted then '#' else '' end;  -- see fga_tuples
    opposite permissions._fga_request := request;
    goal permissions.fga_nodes;
begin
    select * into goal from permissions.fga_nodes where model = request.model and node = start;
    -- A gate on the listed objects themselves is decided for all at once, if its later operands are plain.
    if not goal.plain and goal.operator in ('computedUserset', 'intersection', 'difference') and origin not like '%#%'
       and not exists (
           select from permissions.fga_nodes where model = request.model and node = any(goal.operands[2:]) and not plain)
    then
        opposite.subtracted := request.subtracted is not true;
        return query
        select c.id, bool_and(c.sure and (o.place = 1 or goal.operator = 'intersection'))
        from unnest(goal.operands) with ordinality o (node, place), permissions._fga_candidates(
            case when goal.operator = 'difference' and o.place = 2 then opposite else request end, o.node, origin) c
        group by c.id
        having case when goal.operator = 'difference' then min(o.place) = 1 and not bool_or(o.place = 2 and c.sure)
                    else count(*) = cardinality(goal.operands) end;
        return;
    end if;

    return query
    with recursive up (node, id, sure, hops) as (
        values (origin collate "C", request.subject_id collate "C", origin = any(request.aliases), 0::numeric),
               (request.subject || ':*', '*', true, 0)
        union
        select s.node, t.object_id, s.sure and t.condition = '', s.hops
        from up u,
        lateral (
            select s.node, s.kind, s.conditions, u.sure and s.via = 0 and scale(u.hops) < 25 sure, u.hops * 1.0 hops
            from permissions.fga_steps s
            where s.model = request.model and s.target = u.node and s.via < 2
              and (s.node = goal.node or array_position(goal.reach, s.node) is not null)
            offset 0) s,
        lateral (
            select t.object_id, ltrim(t.condition, mark) as condition from permissions.fga_tuples t
            where t.subject_id = u.id and t.kind = s.kind
            union all
            select t.object_id, t.condition from unnest(request.tuples) t
            where request.tuples is not null and t.subject_id = u.id and t.kind = s.kind
            offset 0) t
        where (u.node <> goal.node or u.node = any(goal.reach)) and t.condition = any(s.conditions)
    )
    select u.id, bool_or(u.sure) from up u where u.node = goal.node group by u.id;
end$$;
-- <<< candidates section: end

-- >>> current-request section: begin
-- Whether a tuple could name this one subject. If none could, none could block it either, so it must
-- get nothing from a wildcard. This is _fga_place's rule without wildcards and usersets, and much quicker.
create or replace function permissions._fga_is_subject(type text, id text) returns boolean
language plpgsql immutable set search_path = pg_catalog, pg_temp as $$
begin
    return id is not null and id <> '*' and (type || id) collate "default" !~ '[:#\s]' and octet_length(type || ':' || id) <= 512;
end$$;

-- The request of the current subject, without a model; null if there is none that a tuple could name.
create or replace function permissions._fga_current_request() returns permissions._fga_request
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    type constant text := permissions.current_subject_type();
    id constant text := permissions.current_subject_id();
begin
    if not permissions._fga_is_subject(type, id) then
        return null;
    end if;
    return row(null, type, id, array[type], null, '{}', null)::permissions._fga_request;
end$$;
-- <<< current-request section: end

-- >>> current-check section: begin
-- These three serve row-level security, where one undecidable row must not fail a query: it is denied.
create or replace function permissions.fga_check_current(relation text, object text) returns boolean
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
declare
    who constant text := permissions.current_subject_type();
    who_id constant text := permissions.current_subject_id();
    type constant text := split_part(object, ':', 1);
    id constant text := substr(object, length(type) + 2);
    goal constant text := concat(type, '#', relation);
    in_model integer;
    is_plain boolean;
    nested text[];
    allowed boolean;
    request permissions._fga_request;
begin
    if object is null or not permissions._fga_is_subject(who, who_id) then
        return false;
    end if;
    select model, plain, groups into in_model, is_plain, nested from permissions.fga_nodes where newest and node = goal;
    if not found then
        perform permissions._fga_node(permissions._fga_model(null), goal, 2000);
    elsif is_plain then
        allowed := permissions._fga_reaches(in_model, who, who_id, goal, id, nested, 0, false);
    end if;
    if allowed is not null then
        return allowed;
    end if;
    request := permissions._fga_current_request();
    request.model := in_model;
    return permissions._fga_decide(request, goal, id, false);
end$$;
-- <<< current-check section: end

-- >>> deleted-entities section: begin
-- What delete_subject removed and a denial may rest on. Deletions are numbered in the order of their
-- commits, and a request is allowed only if it also is with the later ones undone: see _cedar_decide.
create table permissions.cedar_deleted_entities (
    uid text collate "C" primary key,
    attrs jsonb not null,
    tags jsonb not null,
    deletion bigint not null
);

create table permissions.cedar_deleted_parents (
    child text collate "C",
    parent text collate "C",
    deletion bigint not null,
    primary key (child, parent)
);
create index cedar_deleted_parents_downwards on permissions.cedar_deleted_parents (parent, child);

create sequence permissions.cedar_deletions;

call permissions._keep_in_dumps(
    'permissions.cedar_deleted_entities', 'permissions.cedar_deleted_parents', 'permissions.cedar_deletions');
-- <<< deleted-entities section: end

-- >>> lineage section: begin
-- The entity itself, first, and then all that it is in.
create or replace function permissions._cedar_lineage(uid text, overlaid jsonb default '{}') returns text[]
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    if overlaid = '{}' then
        return array(
            with recursive up (node) as (
                select uid collate "C"
                union
                select p.parent
                from up, lateral (select parent from permissions.cedar_parents where child = node offset 0) p)
            select node from up);
    end if;
    return array(
        with recursive up (node) as (
            select uid collate "C"
            union
            select p.parent from up, lateral (
                select parent from permissions.cedar_parents
                where child = node and overlaid #> array[node, 'parents'] is null
                union all
                select parent from permissions.cedar_deleted_parents
                where child = node and overlaid #> array[node, 'parents'] is null
                  and deletion >= (overlaid -> 'undone')::bigint
                union all
                select jsonb_array_elements_text(overlaid #> array[node, 'parents'])) p)
        select node from up);
end$$;
-- <<< lineage section: end

-- >>> entity-writers section: begin
-- Two writers could each add half of a cycle. Writing one row makes the later one wait and then see
-- the other's half, or fail to serialize if its snapshot is older. Once a transaction will do.
create or replace function permissions._cedar_lock_hierarchy() returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    insert into permissions.cedar_hierarchy_lock as held values (true)
    on conflict (only_row) do update set only_row = true where held.xmin <> pg_current_xact_id()::xid;
end$$;

create or replace function permissions.cedar_put_entities(entities jsonb) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    uids text[];
    children text[];
    their_parents text[];
begin
    perform permissions._require('entities', entities);
    if entities @? '$[*].parents[*]' then
        perform permissions._cedar_lock_hierarchy();
    end if;

    with given as (
        select * from permissions._cedar_read_entities(entities)
    ), stored as (
        insert into permissions.cedar_entities select uid, attrs, tags from given
        on conflict (uid) do update set attrs = excluded.attrs, tags = excluded.tags
    )
    select array(select uid from given), array_agg(uid), array_agg(parent) into uids, children, their_parents
    from given, unnest(parents) parent;

    delete from permissions.cedar_parents where child = any(uids);
    delete from permissions.cedar_deleted_parents where child = any(uids);
    delete from permissions.cedar_deleted_entities where uid = any(uids);
    insert into permissions.cedar_parents select * from unnest(children, their_parents) on conflict do nothing;

    -- Only an entity with children can be on a cycle, which spares the many leaves a walk.
    perform permissions._cedar_refuse_cycle(edge.child, array[edge.parent], '{}')
    from unnest(children, their_parents) edge (child, parent),
         lateral (select from permissions.cedar_parents p where p.parent = edge.child limit 1) has_children;
end$$;

create or replace function permissions.cedar_delete_entities(uids jsonb) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    named text[];
begin
    perform permissions._require('uids', uids);
    named := array(
        select permissions._cedar_json_uid(uid)
        from jsonb_array_elements(permissions._cedar_require_type('uids', uids, 'array')) uid);
    delete from permissions.cedar_entities where uid = any(named);
    delete from permissions.cedar_parents where child = any(named) or parent = any(named);
    delete from permissions.cedar_deleted_entities where uid = any(named);
    delete from permissions.cedar_deleted_parents where child = any(named) or parent = any(named);
end$$;
-- <<< entity-writers section: end

-- >>> entity-lookups section: begin
-- The failure that asks _cedar_decide to settle a deletion first; null if the overlay has settled it.
create or replace function permissions._cedar_unsettled(deletion bigint, overlaid jsonb) returns jsonb
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    if deletion > coalesce((overlaid -> 'done')::bigint, 0) then
        return permissions._cedar_failure('depends on a deleted subject') || jsonb_build_object('deletion', deletion);
    end if;
    return null;
end$$;

-- The last deletion, of those not undone, that took a parent from one of these entities.
create or replace function permissions._cedar_last_deletion(uids text[], overlaid jsonb) returns bigint
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    -- One probe, where the query below would take one for each uid.
    if not exists (select from permissions.cedar_deleted_parents) then
        return null;
    end if;
    return (select max(deletion) from permissions.cedar_deleted_parents
            where child = any(uids) and (deletion >= (overlaid -> 'undone')::bigint) is not true);
end$$;

-- Attributes and tags: ".", has, getTag and hasTag.
create or replace function permissions._cedar_look_up(op text, owner jsonb, name jsonb, overlaid jsonb) returns jsonb
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    part text := case when op in ('.', 'has') then 'attrs' else 'tags' end;
    key text := name #>> '{}';
    holder text := owner ->> 't';
    content jsonb;
    deleted_by bigint;
    unsettled jsonb;
begin
    if holder = 'record' and part = 'attrs' then
        content := owner -> 'v' -> key;
    elsif holder = 'entity' and jsonb_typeof(name) = 'string' then
        holder := owner ->> 'v';
        if overlaid -> holder ? part then
            content := overlaid #> array[holder, part, key];
        elsif part = 'attrs' and overlaid -> holder -> 'extra' ? key then
            content := overlaid -> holder -> 'extra' -> key;
        else
            select case part when 'attrs' then attrs else tags end -> key into content
            from permissions.cedar_entities where uid = holder;
            if not found then
                select case part when 'attrs' then attrs else tags end -> key, deletion into content, deleted_by
                from permissions.cedar_deleted_entities where uid = holder;
                if content is not null and (deleted_by >= (overlaid -> 'undone')::bigint) is not true then
                    unsettled := permissions._cedar_unsettled(deleted_by, overlaid);
                    if unsettled is not null then
                        return unsettled;
                    end if;
                    content := null;
                end if;
            end if;
        end if;
    else
        return permissions._cedar_type_error(op, owner, name);
    end if;
    if op like 'has%' then
        return to_jsonb(content is not null);
    end if;
    return coalesce(content, permissions._cedar_failure(format('%s has no %s in its %s', holder, name, part)));
end$$;

create or replace function permissions._cedar_in(member jsonb, groups jsonb, request jsonb, overlaid jsonb) returns jsonb
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    candidates jsonb := '[]'::jsonb || groups;
    lineage jsonb := request -> 'lineages' -> (member ->> 'v');
    walked text[];
    is_in boolean := false;
begin
    if member ->> 't' is distinct from 'entity' then
        return permissions._cedar_type_error('in', member, groups);
    end if;
    if lineage is null then
        walked := permissions._cedar_lineage(member ->> 'v', overlaid);
        lineage := to_jsonb(walked);
    end if;
    for i in 0 .. jsonb_array_length(candidates) - 1 loop
        if candidates -> i ->> 't' is distinct from 'entity' then
            return permissions._cedar_type_error('in', member, candidates -> i);
        end if;
        is_in := is_in or lineage ? (candidates -> i ->> 'v');
    end loop;
    if walked is not null and not is_in then
        return coalesce(permissions._cedar_unsettled(permissions._cedar_last_deletion(walked, overlaid), overlaid), 'false');
    end if;
    return to_jsonb(is_in);
end$$;
-- <<< entity-lookups section: end

-- >>> decisions section: begin
-- Decides a request, given as three lineages. An allow must also hold before each deletion that the
-- request meets, so these are undone one by one, the last first. Most requests meet none.
-- Cedar skips a forbid that fails to evaluate; if `wary`, it denies.
create or replace function permissions._cedar_decide(
    principals text[], actions text[], resources text[], context jsonb, overlaid jsonb, wary boolean,
    out allowed boolean, out reasons text[], out errors jsonb)
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    done bigint := permissions._cedar_last_deletion(principals || actions || resources, overlaid);
    rule record;
    permits text[];
    forbids text[];
    failures jsonb;
begin
    <<attempt>>
    loop
        permits := null;
        forbids := null;
        failures := '{}';
        for rule in
            select * from permissions._cedar_verdicts(principals, actions, resources, context,
                case when done is null then overlaid else overlaid || jsonb_build_object('done', done) end)
        loop
            if rule.verdict -> 'deletion' is not null then
                done := rule.verdict -> 'deletion';
                continue attempt;
            elsif rule.verdict ->> 't' = 'error' then
                failures := failures || jsonb_build_object(rule.policy_id, rule.verdict -> 'v');
            end if;
            if rule.is_permit and rule.verdict = 'true' then
                permits := permits || rule.policy_id;
            elsif not rule.is_permit and (rule.verdict = 'true' or wary and rule.verdict <> 'false') then
                forbids := forbids || rule.policy_id;
            end if;
        end loop;

        allowed := forbids is null and permits is not null;
        if reasons is null or not allowed then
            reasons := coalesce(forbids, permits, '{}');
            errors := failures;
        end if;
        exit when done is null or not allowed;

        overlaid := overlaid || jsonb_build_object('undone', done);
        principals := permissions._cedar_lineage(principals[1], overlaid);
        actions := permissions._cedar_lineage(actions[1], overlaid);
        resources := permissions._cedar_lineage(resources[1], overlaid);
        done := permissions._cedar_last_deletion(principals || actions || resources, overlaid);
    end loop;
end$$;

-- Whether a forbid could be filed under this principal. A long uid may not fit an index entry, so it
-- counts only once it is stored.
create or replace function permissions._cedar_is_principal(principal text) returns boolean
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    if principal is null or octet_length(principal) <= 1300 then
        return principal is not null;
    end if;
    return exists (select from permissions.cedar_entities where uid = principal)
        or exists (select from permissions.cedar_policies where principal_key = principal);
end$$;

create or replace function permissions.cedar_is_authorized(
    principal text, action text, resource text, context jsonb default null, entities jsonb default null,
    out decision text, out reasons text[], out errors jsonb)
language plpgsql stable parallel safe security definer set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    overlaid jsonb := '{}';
    answer record;
begin
    perform permissions._require('principal', principal), permissions._require('action', action),
            permissions._require('resource', resource);
    if entities is not null then
        select coalesce(jsonb_object_agg(e.uid, to_jsonb(e) - 'uid'), '{}') into overlaid
        from permissions._cedar_read_entities(entities) e;
        perform permissions._cedar_refuse_cycle(key, array(select jsonb_array_elements_text(value -> 'parents')), overlaid)
        from jsonb_each(overlaid);
    end if;

    principal := permissions._cedar_read_uid(principal);
    answer := permissions._cedar_decide(
        permissions._cedar_lineage(principal, overlaid),
        permissions._cedar_lineage(permissions._cedar_read_uid(action), overlaid),
        permissions._cedar_lineage(permissions._cedar_read_uid(resource), overlaid),
        permissions._cedar_read_fields('context', context), overlaid, wary => false);
    if answer.allowed and not (overlaid ? principal or permissions._cedar_is_principal(principal)) then
        answer.allowed := false;
        answer.reasons := '{}';
    end if;
    decision := case when answer.allowed then 'allow' else 'deny' end;
    reasons := array(select id from unnest(answer.reasons) id order by id collate "C");
    errors := answer.errors;
end$$;

-- Row security has nobody to tell that a forbid failed to evaluate, so it denies.
create or replace function permissions._cedar_allows(principals text[], actions text[], resource text, overlaid jsonb)
returns boolean language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return (permissions._cedar_decide(
        principals, actions, permissions._cedar_lineage(resource), '{}', overlaid, wary => true)).allowed;
end$$;

-- Null when there is no subject, or when its type is one that no policy could name.
create or replace function permissions._cedar_subject(type text, id text) returns text
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return case when permissions._cedar_is_name(type) then permissions.cedar_uid(type, id) end;
end$$;

create or replace function permissions.cedar_is_authorized_current(action text, resource text, resource_attrs jsonb default null)
returns boolean language plpgsql stable parallel safe security definer cost 1000 set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    me text := permissions._cedar_subject(permissions.current_subject_type(), permissions.current_subject_id());
    overlaid jsonb := '{}';
begin
    if num_nulls(action, resource) > 0 or not permissions._cedar_is_principal(me) then
        return false;
    end if;
    resource := permissions._cedar_read_uid(resource);
    if resource_attrs is not null then
        overlaid := jsonb_build_object(
            resource, jsonb_build_object('extra', permissions._cedar_read_fields('resource_attrs', resource_attrs)));
    end if;
    return permissions._cedar_allows(
        permissions._cedar_lineage(me), permissions._cedar_lineage(permissions._cedar_read_uid(action)), resource, overlaid);
end$$;

-- The types that have children, or had before a deletion. All uids of a type sort between Type::" and
-- Type::#, so each takes one probe of each table.
create or replace function permissions._cedar_container_types() returns text[]
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return array(
        with recursive containers (type) as (
            select '' collate "C"
            union all
            select split_part(least(
                (select min(parent) from permissions.cedar_parents where parent > beyond),
                (select min(parent) from permissions.cedar_deleted_parents where parent > beyond)), '::"', 1)
            from containers, concat(nullif(type, '') || '::#') beyond where type is not null)
        select type from containers where type <> '');
end$$;

-- The entities of one type that are among "exact", or in one of "roots", some more than once. A root
-- of '' holds every stored entity. The walk never reads the leaves of another type.
create or replace function permissions._cedar_within(type text, exact text[], roots text[], with_deleted boolean) returns setof text
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    prefix text := type || '::"';
    beyond text := type || '::#';
    containers text[] := permissions._cedar_container_types();
begin
    return query
    with recursive down (node) as (
        select root collate "C" from unnest(roots) root where split_part(root, '::"', 1) = any(containers)
        union
        select p.child from down, lateral (
            select child from unnest(containers) kind, lateral (
                select child from permissions.cedar_parents
                where parent = node and child > kind || '::"' and child < kind || '::#'
                union all
                select child from permissions.cedar_deleted_parents
                where with_deleted and parent = node and child > kind || '::"' and child < kind || '::#'
                offset 0) of_kind
            offset 0) p)
    select p.child from down, lateral (
        select child from permissions.cedar_parents where parent = node and child > prefix and child < beyond
        union all
        select child from permissions.cedar_deleted_parents
        where with_deleted and parent = node and child > prefix and child < beyond
        offset 0) p
    union all
    select node from unnest(exact || roots) node where starts_with(node, prefix)
    union all
    select uid from permissions.cedar_entities where '' = any(roots) and uid > prefix and uid < beyond;
end$$;

-- Walks down from the scopes of the policies that apply to the subject and the action. A resource is
-- checked on its own only if a forbid reaches it, or if its permit depends on the resource or on a deletion.
create or replace function permissions.cedar_list_resources_current(action text, resource_type text) returns setof text
language plpgsql stable parallel safe security definer set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
#variable_conflict use_variable
declare
    me text := permissions._cedar_subject(permissions.current_subject_type(), permissions.current_subject_id());
    principals text[];
    actions text[];
    former_principals text[];  -- the lineages with every deletion undone, which is how far a forbid reaches
    former_actions text[];
    request jsonb;
begin
    if num_nulls(action, resource_type) > 0 or not permissions._cedar_is_principal(me) then
        return;
    end if;
    resource_type := permissions._cedar_type_name(resource_type);
    principals := permissions._cedar_lineage(me);
    actions := permissions._cedar_lineage(permissions._cedar_read_uid(action));
    request := permissions._cedar_request(principals, actions, '{""}', '{}');
    former_principals := principals;
    former_actions := actions;
    if permissions._cedar_last_deletion(principals || actions, '{}') is not null then
        former_principals := permissions._cedar_lineage(me, '{"undone": 0}');
        former_actions := permissions._cedar_lineage(actions[1], '{"undone": 0}');
        request := request - 'lineages';  -- so that "in" notices the deletion
    end if;

    return query
    with applicable as materialized (
        select p.is_permit, p.resource, p.resource_exact, case
            when p.condition is null then 'true'
            when not p.reads_resource then permissions._cedar_evaluate(p.condition, request, '{}') end as verdict
        from permissions._cedar_in_force p
        where p.principal_key = any(former_principals || ''::text)
          and p.principal = any(case when p.principal_exact then principals[:1]
                                     when p.is_permit then principals || ''::text else former_principals || ''::text end)
          and p.actions && case when p.action_exact then actions[:1]
                                when p.is_permit then actions || ''::text else former_actions || ''::text end
          and coalesce(starts_with(me, p.principal_type || '::"'), true)
          and coalesce(p.resource_type = resource_type, true)
    ), scopes as (
        select is_permit, verdict is not null and not verdict ? 'deletion' as settled,
               array_agg(resource) filter (where resource_exact) as exact,
               array_agg(resource) filter (where not resource_exact) as roots
        from applicable
        where verdict is null or verdict ? 'deletion' or verdict = 'true' or verdict <> 'false' and not is_permit
        group by 1, 2
    ), everywhere as (
        select from scopes where not is_permit and '' = any(roots)
    ), reached as (
        select uid collate "C", bool_or(is_permit) as permitted, bool_or(is_permit and settled) and bool_and(is_permit) as sure
        from scopes, permissions._cedar_within(resource_type, exact, roots, with_deleted => not is_permit) uid
        where is_permit or '' <> all(coalesce(roots, '{}'))
        group by 1
    )
    select case when strpos(uid, e'\\') = 0 then left(substr(uid, length(resource_type) + 4), -1)
                else permissions._cedar_unquote(substr(uid, length(resource_type) + 3)) end collate "default"
    from reached
    where case when not permitted then false
               when sure and not exists (select from everywhere) then true
               else permissions._cedar_allows(principals, actions, uid, '{}') end;
end$$;
-- <<< decisions section: end

-- >>> cleanup section: begin
create or replace function permissions._fga_delete_subject(type text, id text) returns void
language plpgsql set search_path = pg_catalog, pg_temp set jit = off as $$
declare
    as_subject constant integer[] := array(select kind from permissions.fga_kinds where split_part(target, '#', 1) = type);
    as_object constant integer[] := array(select kind from permissions.fga_kinds where split_part(node, '#', 1) = type);
    -- Every model counts, since a query may name an older one.
    excluding constant integer[] := array(
        with recursive subtracted (model, node) as (
            select model, operands[2] from permissions.fga_nodes where operator = 'difference'
            union
            select model, s.target from subtracted join permissions.fga_steps s using (model, node))
        select distinct s.kind from subtracted join permissions.fga_steps s using (model, node));
begin
    delete from permissions.fga_tuples
    where (subject_id = id and kind = any(as_subject) or object_id = id and kind = any(as_object)) and kind <> all(excluding);
    update permissions.fga_tuples set condition = '#' || condition
    where (subject_id = id and kind = any(as_subject) or object_id = id and kind = any(as_object)) and condition not like '#%';
end$$;

-- Keeps the attributes that a condition names, the tags if one reads tags, and the parents and children
-- if a condition or the scope of a forbid uses "in".
create or replace function permissions._cedar_delete_subject(subject text) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    words text[];  -- every operator and string in a condition
    keep_parents boolean;
    number bigint;
begin
    if exists (select from permissions.cedar_entities where uid = subject)
       or exists (select from permissions.cedar_parents where parent = subject)
    then
        perform permissions._cedar_lock_hierarchy();  -- so that deletions commit in the order of their numbers
        number := nextval('permissions.cedar_deletions');
        words := array(
            select distinct word #>> '{}'
            from permissions.cedar_rules, jsonb_path_query(condition, 'strict $.** ? (@.type() == "string")') word);
        keep_parents := words && '{in,"is in"}' or exists (
            select from permissions.cedar_rules
            where not is_permit and (principal is distinct from '' and not principal_exact
                or resource is distinct from '' and not resource_exact or actions <> '{""}' and not action_exact));

        with gone as (delete from permissions.cedar_entities where uid = subject returning attrs, tags)
        insert into permissions.cedar_deleted_entities
        select subject, kept.attrs, kept.tags, number from gone, lateral (
            select (select coalesce(jsonb_object_agg(key, value), '{}') from jsonb_each(gone.attrs) where key = any(words)),
                   case when words && '{getTag,hasTag}' then gone.tags else '{}' end) kept (attrs, tags)
        where kept.attrs <> '{}' or kept.tags <> '{}'
        -- A writer with an old snapshot may have stored the entity again without seeing what was kept of it.
        on conflict (uid) do update set (attrs, tags, deletion) = (excluded.attrs, excluded.tags, excluded.deletion);

        with gone as (delete from permissions.cedar_parents where child = subject or parent = subject returning child, parent)
        insert into permissions.cedar_deleted_parents select child, parent, number from gone where keep_parents;
    end if;
    perform permissions.cedar_delete_policy(policy_id)
    from permissions._cedar_in_force where principal_key = subject and is_permit;
end$$;

-- Whether an entity or the principal of a policy has this type.
create or replace function permissions._cedar_has_type(type text) returns boolean
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    return exists (
        select from (
            select uid from permissions.cedar_entities
            union all select parent from permissions.cedar_parents
            union all select uid from permissions.cedar_deleted_entities
            union all select child from permissions.cedar_deleted_parents
            union all select parent from permissions.cedar_deleted_parents
            union all select principal_key from permissions.cedar_policies) named (uid)
        where uid > type || '::"' and uid < type || '::#')
        or exists (select from permissions.cedar_rules where principal_type = type);
end$$;

create or replace function permissions.delete_subject(subject_type text, subject_id text)
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require('subject_type', subject_type), permissions._require('subject_id', subject_id);
    -- Only a model lists types, so without one a misspelt type cannot be told from an unused one.
    if subject_type <> 'user' and exists (select from permissions.fga_models)
       and not exists (select from permissions.fga_nodes where node = subject_type and operator = 'type')
       and not permissions._cedar_has_type(subject_type)
    then
        perform permissions._fga_refuse(2021, format('type %L is in no model, and no Cedar entity or policy has it', subject_type));
    end if;
    delete from permissions.rbac_assignments where subject_type = 'user' and user_id = subject_id;
    perform permissions._fga_delete_subject(subject_type, subject_id);
    perform permissions._cedar_delete_subject(permissions._cedar_subject(subject_type, subject_id));
end$$;
-- <<< cleanup section: end

call permissions._reset_privileges();
