-- Adds Cedar. Edit the sections in pg_permissions--0.1.0.sql, then run `pgrig sync-upgrade`.

-- >>> cedar section: begin

-- Cedar: storage ----------------------------------------------------------------------------------
--
-- A uid is stored as cedar_uid() spells it, so two uids are equal when their texts are.

create table permissions.cedar_entities (
    uid text collate "C" primary key,
    attrs jsonb not null,
    tags jsonb not null
);

-- Direct parents only. A parent need not be a stored entity.
create table permissions.cedar_parents (
    child text collate "C",
    parent text collate "C",
    primary key (child, parent)
);
create index cedar_parents_downwards on permissions.cedar_parents (parent, child);

-- One row, which every transaction that adds a parent writes.
create table permissions.cedar_hierarchy_lock (only_row boolean primary key);

-- A compiled policy or template. An entity of '' matches any, and a null one is a slot.
create table permissions.cedar_rules (
    is_template boolean,
    rule_id text collate "C",
    slots text[] not null,
    definition jsonb not null,
    is_permit boolean not null,
    principal text collate "C",
    principal_exact boolean not null,
    principal_type text,
    actions text[] not null,
    action_exact boolean not null,
    resource text collate "C",
    resource_exact boolean not null,
    resource_type text,
    condition jsonb,
    reads_resource boolean not null,
    primary key (is_template, rule_id),
    unique (is_template, rule_id, slots)
);

-- A rule in force, filed under the entities of its scope ('' for none). A link copies nothing from
-- its template but the slots, so the foreign key alone settles a race between linking and replacing.
create table permissions.cedar_policies (
    policy_id text collate "C" primary key,
    is_link boolean not null,
    rule_id text collate "C" not null,
    slots text[] not null,
    principal_key text collate "C" not null,
    resource_key text collate "C" not null,
    foreign key (is_link, rule_id, slots) references permissions.cedar_rules (is_template, rule_id, slots)
);
create index cedar_policies_by_scope on permissions.cedar_policies (principal_key, resource_key);
create index cedar_policies_by_rule on permissions.cedar_policies (is_link, rule_id);

call permissions._keep_in_dumps(
    'permissions.cedar_entities', 'permissions.cedar_parents', 'permissions.cedar_hierarchy_lock',
    'permissions.cedar_rules', 'permissions.cedar_policies');

-- "offset 0" makes every plan start from the scope index, whatever the statistics say.
create view permissions._cedar_in_force as
select p.policy_id, p.principal_key, p.resource_key, r.*
from permissions.cedar_policies p, lateral (
    select r.is_permit, r.actions, r.action_exact, r.condition, r.reads_resource,
           coalesce(r.principal, p.principal_key) as principal, r.principal_exact, r.principal_type,
           coalesce(r.resource, p.resource_key) as resource, r.resource_exact, r.resource_type
    from permissions.cedar_rules r
    where r.is_template = p.is_link and r.rule_id = p.rule_id
    offset 0) r;

-- Cedar: names ------------------------------------------------------------------------------------

-- Never returns. Its type lets it stand for the value that could not be had.
create function permissions._cedar_refuse(problem text, culprit text) returns jsonb
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    raise invalid_parameter_value using message = format('%s: %s', problem, left(coalesce(culprit, 'nothing'), 200));
end$$;

-- Refuses anything but an object with all the required keys and no unknown one.
create function permissions._cedar_require_keys(what text, item jsonb, required text[], optional text[] default '{}')
returns void language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    if (case when jsonb_typeof(item) = 'object' then item ?& required and item - required - optional = '{}' end)
        is not true
    then
        perform permissions._cedar_refuse('malformed ' || what, item::text);
    end if;
end$$;

create function permissions._cedar_require_type(what text, item jsonb, wanted text) returns jsonb
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    if jsonb_typeof(item) = wanted then
        return item;
    end if;
    return permissions._cedar_refuse(format('%s must be a JSON %s', what, wanted), item::text);
end$$;

create function permissions._cedar_is_name(name text) returns boolean
language plpgsql immutable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return name collate "C" ~ '^[A-Za-z_][A-Za-z0-9_]*(?:::[A-Za-z_][A-Za-z0-9_]*)*$'
        and not string_to_array(name, '::') && '{true,false,if,then,else,in,is,like,has,__cedar}';
end$$;

create function permissions._cedar_type_name(name text) returns text
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    if permissions._cedar_is_name(name) then
        return name;
    end if;
    return permissions._cedar_refuse('not a Cedar type name', name);
end$$;

create function permissions.cedar_uid(type text, id text) returns text
language plpgsql immutable strict parallel safe security definer set search_path = pg_catalog, pg_temp as $$
begin
    return permissions._cedar_type_name(type) || '::"'
        || replace(replace(replace(id, e'\\', e'\\\\'), '"', e'\\"'), e'\r', e'\\r') || '"';
end$$;

-- What one piece of a string literal stands for: an escape, or a run of plain characters.
create function permissions._cedar_unescape(piece text) returns text
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    code integer;
begin
    if left(piece, 1) not in (e'\\', e'\r') then
        return piece;
    elsif piece ~ $re$^\\[nrt\\'"]\Z$re$ then
        return translate(right(piece, 1), 'nrt', e'\n\r\t');
    elsif piece ~ $re$^\\(?:x[0-7][0-9a-fA-F]|u\{(?:[0-9a-fA-F]_*){1,6}\})\Z$re$ then
        code := ('x' || lpad(translate(substr(piece, 3), '{_}', ''), 8, '0'))::bit(32)::integer;
    end if;
    -- Postgres cannot store NUL, and a surrogate is no character.
    if code between 1 and 55295 or code between 57344 and 1114111 then
        return chr(code);
    end if;
    return permissions._cedar_refuse('unsupported escape in a string', piece);
end$$;

create function permissions._cedar_pieces(literal text) returns setof text
language plpgsql immutable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return query
    select (regexp_matches(substr(literal, 2, length(literal) - 2), $re$\\u\{\w*\}|\\x..|\\.|\r|[^\\\r]+$re$, 'g'))[1];
end$$;

-- The text of a string literal, given with its quotes.
create function permissions._cedar_unquote(literal text) returns text
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    if literal !~ $re$[\\\r]$re$ then
        return substr(literal, 2, length(literal) - 2);
    end if;
    return (select string_agg(permissions._cedar_unescape(piece), '') from permissions._cedar_pieces(literal) piece);
end$$;

-- A caller's Type::"id" in its stored spelling.
create function permissions._cedar_read_uid(uid text) returns text
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    type text := split_part(uid, '::"', 1);
    literal text := substr(uid, length(type) + 3);
begin
    if literal ~ $re$^"[^"\\\r]*"\Z$re$ and permissions._cedar_is_name(type) then
        return uid;
    elsif literal ~ $re$^"(?:[^"\\]|\\.)*"\Z$re$ then
        return permissions.cedar_uid(type, permissions._cedar_unquote(literal));
    end if;
    return permissions._cedar_refuse('not an entity uid such as User::"alice"', uid);
end$$;

-- The same from JSON: {"type", "id"}, that object under "__entity", or a string.
create function permissions._cedar_json_uid(uid jsonb) returns text
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    pair jsonb := coalesce(uid -> '__entity', uid);
begin
    if jsonb_typeof(pair -> 'type') = 'string' and jsonb_typeof(pair -> 'id') = 'string' then
        return permissions.cedar_uid(pair ->> 'type', pair ->> 'id');
    end if;
    return permissions._cedar_read_uid(uid #>> '{}');
end$$;

create function permissions._cedar_is_action(uid text) returns boolean
language plpgsql immutable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return split_part(split_part(uid, '::"', 1), '::', -1) = 'Action';
end$$;

-- Cedar: values -----------------------------------------------------------------------------------
--
-- Booleans, longs and strings are their JSON selves, and a set is a sorted array without repeats.
-- The rest are {"t": kind, "v": content}: entity, record, ip, decimal, datetime and duration. Equal
-- values are thus equal as jsonb. A failure is a value too, of kind error, because catching an
-- exception costs a subtransaction.

create function permissions._cedar_value(kind text, content anyelement) returns jsonb
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return jsonb_build_object('t', kind, 'v', content);
end$$;

create function permissions._cedar_failure(message text) returns jsonb
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return permissions._cedar_value('error', message);
end$$;

-- A long, or a kind that is counted in one. A null amount stands for text that could not be read.
create function permissions._cedar_counted(kind text, amount numeric) returns jsonb
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    if amount is null then
        return permissions._cedar_failure('malformed ' || kind);
    elsif amount not between -9223372036854775808 and 9223372036854775807 then
        return permissions._cedar_failure(kind || ' overflow');
    elsif kind = 'long' then
        return to_jsonb(amount);
    end if;
    return permissions._cedar_value(kind, amount::bigint);
end$$;

create function permissions._cedar_set(members jsonb[]) returns jsonb
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return to_jsonb(array(select m from unnest(members) m group by m order by m::text collate "C"));
end$$;

-- inet is more lenient than Cedar, and raises on what it cannot read, so the text is vetted first.
create function permissions._cedar_ip(source text) returns jsonb
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    address text := split_part(source, '/', 1);
    groups integer := cardinality(array_remove(string_to_array(address, ':'), ''));
begin
    if source ~ $re$^(?:(?:25[0-5]|(?:2[0-4]|1[0-9]|[1-9])?[0-9])(?:\.(?=[0-9])|(?![0-9.]))){4}(?:/(?:3[0-2]|[12]?[0-9]))?\Z$re$
        or source ~ '^[0-9a-fA-F:]+(?:/(?:12[0-8]|(?:1[01]|[1-9])?[0-9]))?$'
            and address !~ '[^:]{5}|:::|::.*::|^:[^:]|[^:]:$'
            and (case when address like '%::%' then groups < 8 else groups = 8 end)
    then
        return permissions._cedar_value('ip', source::inet::text);
    end if;
    return permissions._cedar_failure('malformed ip');
end$$;

-- Milliseconds since 1970, or null. Postgres has no year 0, so dates are read one 400-year cycle later.
create function permissions._cedar_datetime(source text) returns numeric
language plpgsql immutable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    day date;
    zone text := right(source, 5);
begin
    if source !~ ('^[0-9]{4}-(?:0[1-9]|1[0-2])-[0-9]{2}'
        '(?:T(?:[01][0-9]|2[0-3])(?::[0-5][0-9]){2}(?:[.][0-9]{3})?(?:Z|[+-](?:[01][0-9]|2[0-3])[0-5][0-9]))?$')
    then
        return null;
    end if;
    day := make_date(left(source, 4)::integer + 400, substr(source, 6, 2)::integer, 1)
        + substr(source, 9, 2)::integer - 1;
    if to_char(day::timestamp, 'DD') <> substr(source, 9, 2) then
        return null;
    end if;
    return (day - date '2370-01-01') * 86400000::numeric
        + coalesce(extract(epoch from substring(source from 'T([0-9:.]+)')::time) * 1000, 0)
        - case when zone ~ '^[+-][0-9]{4}' then (zone::integer / 100 * 60 + zone::integer % 100) * 60000 else 0 end;
end$$;

-- Milliseconds, or null.
create function permissions._cedar_duration(source text) returns numeric
language plpgsql immutable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    amounts numeric[] := regexp_match(source,
        '^-?(?=[0-9])(?!.*[1-9][0-9]{19})(?:([0-9]+)d)?(?:([0-9]+)h)?(?:([0-9]+)m)?(?:([0-9]+)s)?(?:([0-9]+)ms)?$');
begin
    amounts := array_replace(amounts, null, 0);
    return ((((amounts[1] * 24 + amounts[2]) * 60 + amounts[3]) * 60 + amounts[4]) * 1000 + amounts[5])
        * case when source like '-%' then -1 else 1 end;
end$$;

-- The extension functions and methods, with the number of arguments that each takes.
create function permissions._cedar_arity(name text) returns integer
language plpgsql immutable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return case
        when name in ('ip', 'decimal', 'datetime', 'duration', 'isIpv4', 'isIpv6', 'isLoopback', 'isMulticast',
                      'toDate', 'toTime', 'toDays', 'toHours', 'toMinutes', 'toSeconds', 'toMilliseconds') then 1
        when name in ('isInRange', 'lessThan', 'lessThanOrEqual', 'greaterThan', 'greaterThanOrEqual',
                      'offset', 'durationSince') then 2
    end;
end$$;

create function permissions._cedar_type_error(op text, variadic operands jsonb[]) returns jsonb
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    names constant jsonb := '{"number": "long", "array": "set"}';
begin
    return permissions._cedar_failure(format('type error: %s cannot take %s', op, concat_ws(' and ',
        coalesce(operands[1] ->> 't', names ->> jsonb_typeof(operands[1]), jsonb_typeof(operands[1])),
        coalesce(operands[2] ->> 't', names ->> jsonb_typeof(operands[2]), jsonb_typeof(operands[2])))));
end$$;

-- Every operation that needs nothing but its one or two operands.
create function permissions._cedar_apply(op text, a jsonb, b jsonb) returns jsonb
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    kinds text := concat_ws(' ', coalesce(a ->> 't', jsonb_typeof(a)), coalesce(b ->> 't', jsonb_typeof(b)));
    x jsonb := coalesce(a -> 'v', a);
    y jsonb := coalesce(b -> 'v', b);
    words text;
    time_of_day numeric;
begin
    if op in ('<', '<=', '>', '>=') and kinds in ('number number', 'datetime datetime', 'duration duration')
        or op like '%Than%' and kinds = 'decimal decimal'
    then
        return to_jsonb(case
            when op in ('<', 'lessThan') then x < y
            when op in ('<=', 'lessThanOrEqual') then x <= y
            when op in ('>', 'greaterThan') then x > y
            else x >= y end);
    elsif op = '!' and kinds = 'boolean' then
        return to_jsonb(a = 'false');
    elsif op = 'neg' and kinds = 'number' then
        return permissions._cedar_counted('long', -x::numeric);
    elsif op in ('+', '-', '*') and kinds = 'number number' then
        return permissions._cedar_counted('long', case op
            when '+' then x::numeric + y::numeric when '-' then x::numeric - y::numeric else x::numeric * y::numeric end);
    elsif op = 'like' and kinds = 'string string' then
        return to_jsonb(a #>> '{}' like b #>> '{}');
    elsif op = 'is' and kinds = 'entity string' then
        return to_jsonb(split_part(a ->> 'v', '::"', 1) = b #>> '{}');
    elsif op = 'isEmpty' and kinds = 'array' then
        return to_jsonb(a = '[]');
    -- jsonb's own containment would accept a part of a nested set or record.
    elsif op = 'contains' and kinds like 'array %' then
        return to_jsonb(b in (select jsonb_array_elements(a)));
    elsif op = 'containsAll' and kinds = 'array array' then
        return to_jsonb(not exists (select jsonb_array_elements(b) except select jsonb_array_elements(a)));
    elsif op = 'containsAny' and kinds = 'array array' then
        return to_jsonb(exists (select jsonb_array_elements(b) intersect select jsonb_array_elements(a)));
    end if;

    words := x #>> '{}';
    case op || ' ' || kinds
    when 'ip string' then
        return permissions._cedar_ip(words);
    when 'decimal string' then
        return permissions._cedar_counted(op,
            case when words ~ '^-?0*[0-9]{1,19}[.][0-9]{1,4}$' then words::numeric * 10000 end);
    when 'datetime string' then
        return permissions._cedar_counted(op, permissions._cedar_datetime(words));
    when 'duration string' then
        return permissions._cedar_counted(op, permissions._cedar_duration(words));
    when 'isIpv4 ip', 'isIpv6 ip' then
        return to_jsonb(family(words::inet)::text = right(op, 1));
    when 'isLoopback ip' then
        return to_jsonb(words::inet <<= any('{127.0.0.0/8,::1}'));
    when 'isMulticast ip' then
        return to_jsonb(words::inet <<= any('{224.0.0.0/4,ff00::/8}'));
    when 'isInRange ip ip' then
        return to_jsonb(words::inet <<= (b ->> 'v')::inet);
    when 'offset datetime duration' then
        return permissions._cedar_counted('datetime', x::numeric + y::numeric);
    when 'durationSince datetime datetime' then
        return permissions._cedar_counted('duration', x::numeric - y::numeric);
    when 'toDate datetime', 'toTime datetime' then
        time_of_day := (x::numeric % 86400000 + 86400000) % 86400000;
        return case op
            when 'toDate' then permissions._cedar_counted('datetime', x::numeric - time_of_day)
            else permissions._cedar_counted('duration', time_of_day) end;
    when 'toDays duration', 'toHours duration', 'toMinutes duration', 'toSeconds duration', 'toMilliseconds duration' then
        return to_jsonb(x::bigint / case op
            when 'toDays' then 86400000 when 'toHours' then 3600000 when 'toMinutes' then 60000
            when 'toSeconds' then 1000 else 1 end);
    else
        return permissions._cedar_type_error(op, a, b);
    end case;
end$$;

-- Keeps recursion well inside Postgres's default stack.
create function permissions._cedar_deeper(depth integer) returns integer
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    if depth >= 200 then
        raise program_limit_exceeded using message = 'Cedar expressions and values nest at most 200 deep';
    end if;
    return depth + 1;
end$$;

-- A value from Cedar's JSON form.
create function permissions._cedar_read_value(item jsonb, depth integer) returns jsonb
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    kind text := jsonb_typeof(item);
    operands jsonb;
    result jsonb;
begin
    if kind in ('string', 'boolean') then
        return item;
    elsif kind = 'number' and scale(item::numeric) = 0 then
        result := permissions._cedar_counted('long', item::numeric);
    elsif kind = 'array' then
        depth := permissions._cedar_deeper(depth);
        return permissions._cedar_set(
            array(select permissions._cedar_read_value(m, depth) from jsonb_array_elements(item) m));
    elsif kind <> 'object' or item ? '__expr' and item - '__expr' = '{}' then
        result := permissions._cedar_failure('not a Cedar value');
    elsif item ? '__entity' and item - '__entity' = '{}' then
        return permissions._cedar_value('entity', permissions._cedar_json_uid(item));
    elsif item ? '__extn' and item - '__extn' = '{}' then
        depth := permissions._cedar_deeper(depth);
        operands := coalesce(item #> '{__extn,args}', jsonb_build_array(item #> '{__extn,arg}'));
        if jsonb_array_length(permissions._cedar_require_type('args', operands, 'array'))
            is distinct from permissions._cedar_arity(item #>> '{__extn,fn}')
        then
            return permissions._cedar_refuse('malformed extension value', item::text);
        end if;
        result := permissions._cedar_apply(item #>> '{__extn,fn}', permissions._cedar_read_value(operands -> 0, depth),
            case when operands -> 1 is not null then permissions._cedar_read_value(operands -> 1, depth) end);
    else
        return permissions._cedar_value('record', permissions._cedar_read_fields('a record', item, depth));
    end if;
    if result ->> 't' = 'error' then
        return permissions._cedar_refuse(result ->> 'v', item::text);
    end if;
    return result;
end$$;

-- An object of values, such as attributes or a context. Null is an empty one.
create function permissions._cedar_read_fields(what text, fields jsonb, depth integer default 0) returns jsonb
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    if fields is null or fields = '{}' then
        return '{}';
    end if;
    depth := permissions._cedar_deeper(depth);
    return (select jsonb_object_agg(key, permissions._cedar_read_value(value, depth))
            from jsonb_each(permissions._cedar_require_type(what, fields, 'object')));
end$$;

-- Cedar: entities ---------------------------------------------------------------------------------
--
-- An overlay, "overlaid" in code, is {uid: {"attrs", "tags", "parents"}}. Its parts hide the stored ones.

create function permissions._cedar_read_entity(
    entity jsonb, out uid text, out attrs jsonb, out tags jsonb, out parents text[])
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    listed jsonb := permissions._cedar_require_type('parents', coalesce(entity -> 'parents', '[]'), 'array');
begin
    perform permissions._cedar_require_keys('entity', entity, '{uid}', '{attrs,tags,parents}');
    uid := permissions._cedar_json_uid(entity -> 'uid');
    attrs := permissions._cedar_read_fields('attrs', entity -> 'attrs');
    tags := permissions._cedar_read_fields('tags', entity -> 'tags');
    parents := '{}';
    for i in 1 .. jsonb_array_length(listed) loop
        parents[i] := permissions._cedar_json_uid(listed -> (i - 1));
    end loop;
    if permissions._cedar_is_action(uid) then
        perform permissions._cedar_refuse('the parent of an action must be an action', parent)
        from unnest(parents) parent where not permissions._cedar_is_action(parent);
    end if;
end$$;

-- One row for each uid. An entity may be repeated, but not contradicted.
create function permissions._cedar_read_entities(entities jsonb)
returns table (uid text, attrs jsonb, tags jsonb, parents text[])
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    previous text;
begin
    for uid, attrs, tags, parents in
        select distinct e.uid collate "C", e.attrs, e.tags, e.parents
        from jsonb_array_elements(permissions._cedar_require_type('entities', entities, 'array')) entity,
             permissions._cedar_read_entity(entity) e
        order by 1
    loop
        if uid = previous then
            perform permissions._cedar_refuse('two different entities have one uid', uid);
        end if;
        previous := uid;
        return next;
    end loop;
end$$;

-- The entity itself, first, and then all that it is in.
create function permissions._cedar_lineage(uid text, overlaid jsonb default '{}') returns text[]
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
                select jsonb_array_elements_text(overlaid #> array[node, 'parents'])) p)
        select node from up);
end$$;

create function permissions._cedar_refuse_cycle(uid text, parents text[], overlaid jsonb) returns void
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    parent text;
begin
    foreach parent in array parents loop
        if uid = any(permissions._cedar_lineage(parent, overlaid)) then
            perform permissions._cedar_refuse('an entity cannot be its own ancestor', uid);
        end if;
    end loop;
end$$;

create function permissions.cedar_put_entities(entities jsonb) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    uids text[];
    children text[];
    their_parents text[];
begin
    perform permissions._require('entities', entities);
    -- Two writers could each add half of a cycle. Writing one row makes the later one wait and then
    -- see the other's half, or fail to serialize if its snapshot is older. Once a transaction will do.
    if entities @? '$[*].parents[*]' then
        insert into permissions.cedar_hierarchy_lock as held values (true)
        on conflict (only_row) do update set only_row = true where held.xmin <> pg_current_xact_id()::xid;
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
    insert into permissions.cedar_parents select * from unnest(children, their_parents) on conflict do nothing;

    -- Only an entity with children can be on a cycle, which spares the many leaves a walk.
    perform permissions._cedar_refuse_cycle(edge.child, array[edge.parent], '{}')
    from unnest(children, their_parents) edge (child, parent),
         lateral (select from permissions.cedar_parents p where p.parent = edge.child limit 1) has_children;
end$$;

create function permissions._cedar_delete_entities(uids text[]) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    delete from permissions.cedar_entities where uid = any(uids);
    delete from permissions.cedar_parents where child = any(uids);
    delete from permissions.cedar_parents where parent = any(uids);
end$$;

create function permissions.cedar_delete_entities(uids jsonb) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require('uids', uids);
    perform permissions._cedar_delete_entities(array(
        select permissions._cedar_json_uid(uid)
        from jsonb_array_elements(permissions._cedar_require_type('uids', uids, 'array')) uid));
end$$;

-- Cedar: evaluator --------------------------------------------------------------------------------
--
-- A compiled expression is {"value"}, {"var"} or {"op", "args"}. A request holds the four variables,
-- and under "lineages" those that were already looked up.

-- Attributes and tags: ".", has, getTag and hasTag.
create function permissions._cedar_look_up(op text, owner jsonb, name jsonb, overlaid jsonb) returns jsonb
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    part text := case when op in ('.', 'has') then 'attrs' else 'tags' end;
    key text := name #>> '{}';
    holder text := owner ->> 't';
    content jsonb;
begin
    if holder = 'record' and part = 'attrs' then
        content := owner -> 'v' -> key;
    elsif holder = 'entity' and jsonb_typeof(name) = 'string' then
        holder := owner ->> 'v';
        if overlaid -> holder ? part then
            content := overlaid #> array[holder, part, key];
        else
            select case part when 'attrs' then attrs else tags end -> key into content
            from permissions.cedar_entities where uid = holder;
        end if;
    else
        return permissions._cedar_type_error(op, owner, name);
    end if;
    if op like 'has%' then
        return to_jsonb(content is not null);
    end if;
    return coalesce(content, permissions._cedar_failure(format('%s has no %s in its %s', holder, name, part)));
end$$;

create function permissions._cedar_in(member jsonb, groups jsonb, request jsonb, overlaid jsonb) returns jsonb
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    candidates jsonb := '[]'::jsonb || groups;
    lineage jsonb := request -> 'lineages' -> (member ->> 'v');
    is_in boolean := false;
begin
    if member ->> 't' is distinct from 'entity' then
        return permissions._cedar_type_error('in', member, groups);
    end if;
    lineage := coalesce(lineage, to_jsonb(permissions._cedar_lineage(member ->> 'v', overlaid)));
    for i in 0 .. jsonb_array_length(candidates) - 1 loop
        if candidates -> i ->> 't' is distinct from 'entity' then
            return permissions._cedar_type_error('in', member, candidates -> i);
        end if;
        is_in := is_in or lineage ? (candidates -> i ->> 'v');
    end loop;
    return to_jsonb(is_in);
end$$;

create function permissions._cedar_evaluate(node jsonb, request jsonb, overlaid jsonb) returns jsonb
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
declare
    op text := node ->> 'op';
    args jsonb := node -> 'args';
    operand jsonb;
    operands jsonb[];
begin
    if op is null then
        return coalesce(node -> 'value', request -> (node ->> 'var'));
    end if;
    for i in 0 .. jsonb_array_length(args) - 1 loop
        -- Half of all nodes are leaves, and these are read without a call.
        operand := coalesce(args -> i -> 'value', request -> (args -> i ->> 'var'),
                            permissions._cedar_evaluate(args -> i, request, overlaid));
        if operand ->> 't' = 'error' then
            return operand;
        elsif op not in ('&&', '||', 'if') then
            operands[i + 1] := operand;
        elsif jsonb_typeof(operand) <> 'boolean' then
            return permissions._cedar_type_error(op, operand);
        elsif op = 'if' then
            return permissions._cedar_evaluate(args -> case when operand::boolean then 1 else 2 end, request, overlaid);
        elsif operand::boolean = (op = '||') then
            return operand;
        end if;
    end loop;

    if op in ('&&', '||') then
        return operand;
    elsif op in ('==', '!=') then
        return to_jsonb((operands[1] = operands[2]) = (op = '=='));
    elsif op in ('.', 'has', 'getTag', 'hasTag') then
        -- "has" may name a whole path.
        for i in 2 .. cardinality(operands) - 1 loop
            operand := permissions._cedar_look_up(op, operands[1], operands[i], overlaid);
            if operand <> 'true' then
                return operand;
            end if;
            operands[1] := permissions._cedar_look_up('.', operands[1], operands[i], overlaid);
        end loop;
        return permissions._cedar_look_up(op, operands[1], operands[cardinality(operands)], overlaid);
    elsif op = 'in' then
        return permissions._cedar_in(operands[1], operands[2], request, overlaid);
    elsif op = 'is in' then
        operand := permissions._cedar_apply('is', operands[1], operands[2]);
        if operand <> 'true' then
            return operand;
        end if;
        return permissions._cedar_evaluate(jsonb_build_object(
            'op', 'in', 'args', array[jsonb_build_object('value', operands[1]), node -> 'in']), request, overlaid);
    elsif op = 'Set' then
        return permissions._cedar_set(operands);
    elsif op = 'Record' then
        return permissions._cedar_value('record', (
            select coalesce(jsonb_object_agg(key, operands[place]), '{}')
            from jsonb_array_elements_text(node -> 'keys') with ordinality field (key, place)));
    end if;
    return permissions._cedar_apply(op, operands[1], operands[2]);
end$$;

-- Cedar: compiler ---------------------------------------------------------------------------------

create function permissions._cedar_like_pattern(pattern jsonb) returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    return array_to_string(array(
        select case when piece = '"Wildcard"' then '%' else regexp_replace(
            permissions._cedar_require_type('a pattern''s Literal', piece -> 'Literal', 'string') #>> '{}',
            $re$[\\%_]$re$, $re$\\\&$re$, 'g') end
        from jsonb_array_elements(permissions._cedar_require_type('pattern', pattern, 'array')) piece), '');
end$$;

-- Checks an expression in Cedar's JSON form and compiles it.
create function permissions._cedar_compile(expression jsonb, depth integer) returns jsonb
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    op text;
    body jsonb;
    fields text[];     -- the keys of body that hold its operands
    operands jsonb;
    literals jsonb[];  -- last operands that are not expressions
    arg jsonb;
    args jsonb[] := '{}';
    node jsonb := '{}';
begin
    depth := permissions._cedar_deeper(depth);
    select key, value into op, body
    from jsonb_each(permissions._cedar_require_type('an expression', expression, 'object'));
    if expression - op <> '{}' then
        return permissions._cedar_refuse('an expression has exactly one key', expression::text);
    elsif op = 'Value' then
        return jsonb_build_object('value', permissions._cedar_read_value(body, depth));
    elsif op = 'Var' and body #>> '{}' in ('principal', 'action', 'resource', 'context') then
        return jsonb_build_object('var', body);
    elsif op in ('!', 'neg', 'isEmpty') then
        fields := '{arg}';
    elsif op in ('==', '!=', '<', '<=', '>', '>=', '&&', '||', '+', '-', '*', 'in',
                 'contains', 'containsAll', 'containsAny', 'getTag', 'hasTag') then
        fields := '{left,right}';
    elsif op = 'if-then-else' then
        op := 'if';
        fields := '{if,then,else}';
    elsif op = 'has' and jsonb_typeof(body #> '{attr,0}') = 'string' then
        literals := array(
            select permissions._cedar_require_type('attr', name, 'string') from jsonb_array_elements(body -> 'attr') name);
        body := body - 'attr';
        fields := '{left}';
    elsif op in ('.', 'has') then
        literals[1] := permissions._cedar_require_type('attr', body -> 'attr', 'string');
        body := body - 'attr';
        fields := '{left}';
    elsif op = 'like' then
        literals[1] := to_jsonb(permissions._cedar_like_pattern(body -> 'pattern'));
        body := body - 'pattern';
        fields := '{left}';
    elsif op = 'is' then
        literals[1] := permissions._cedar_require_type('entity_type', body -> 'entity_type', 'string');
        perform permissions._cedar_type_name(body ->> 'entity_type');
        if body ? 'in' then
            op := 'is in';
            node := jsonb_build_object('in', permissions._cedar_compile(body -> 'in', depth));
        end if;
        body := body - 'entity_type' - 'in';
        fields := '{left}';
    elsif op = 'Record' then
        select jsonb_build_object('keys', coalesce(jsonb_agg(key), '[]')), coalesce(jsonb_agg(value), '[]')
        into node, operands from jsonb_each(permissions._cedar_require_type(op, body, 'object'));
    elsif op = 'Set' or permissions._cedar_arity(op) is not null then
        operands := permissions._cedar_require_type(op, body, 'array');
    else
        return permissions._cedar_refuse('not a Cedar expression', expression::text);
    end if;

    if fields is not null then
        perform permissions._cedar_require_keys(op || ' expression', body, fields);
    end if;
    for i in 1 .. coalesce(cardinality(fields), jsonb_array_length(operands)) loop
        -- In two steps: a statement that recurses cannot grow an array in place.
        arg := permissions._cedar_compile(coalesce(body -> fields[i], operands -> (i - 1)), depth);
        args[i] := arg;
    end loop;
    args := args || array(select jsonb_build_object('value', literal) from unnest(literals) literal);
    node := node || jsonb_build_object('op', op, 'args', args);

    -- Cedar accepts a call with the wrong number of arguments, and fails only if it is reached.
    if cardinality(args) <> permissions._cedar_arity(op) then
        return jsonb_build_object('value', permissions._cedar_failure('wrong number of arguments to ' || op));
    -- Literal sets, records and extension values are built now, not for every request.
    elsif op in ('Set', 'Record', 'ip', 'decimal', 'datetime', 'duration')
        and not node @? '$.args[*].keyvalue() ? (@.key != "value")'
    then
        return jsonb_build_object('value', permissions._cedar_evaluate(node, '{}', '{}'));
    end if;
    return node;
end$$;

-- The constraint on the principal or the resource, as cedar_rules keeps it.
create function permissions._cedar_compile_scope(
    variable text, scope jsonb, out entity text, out exact boolean, out type text)
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    op text := scope ->> 'op';
    target jsonb;
begin
    exact := op = '==';
    if op = 'is' then
        perform permissions._cedar_require_keys(variable || ' scope', scope, '{op,entity_type}', '{in}');
        type := permissions._cedar_type_name(scope ->> 'entity_type');
        target := scope -> 'in';
    elsif op in ('==', 'in') then
        target := scope - 'op';
    elsif scope not in ('{"op": "All"}', '{"op": "all"}') then
        perform permissions._cedar_refuse(format('malformed %s scope', variable), scope::text);
    end if;
    if target is null then
        entity := '';
    elsif target <> jsonb_build_object('slot', '?' || variable) then
        perform permissions._cedar_require_keys(variable || ' scope', target, '{entity}');
        entity := permissions._cedar_json_uid(target -> 'entity');
    end if;
end$$;

create function permissions._cedar_compile_actions(scope jsonb) returns text[]
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    key text := case when scope ->> 'op' = 'in' and scope ? 'entities' then 'entities' else 'entity' end;
    actions text[];
begin
    if scope in ('{"op": "All"}', '{"op": "all"}') then
        return '{""}';
    end if;
    perform permissions._cedar_require_keys('action scope', scope, array['op', key]);
    if scope -> 'op' not in ('"=="', '"in"') then
        perform permissions._cedar_refuse('malformed action scope', scope::text);
    end if;
    actions := array(
        select permissions._cedar_json_uid(uid) from jsonb_array_elements(case key
            when 'entity' then jsonb_build_array(scope -> key)
            else permissions._cedar_require_type(key, scope -> key, 'array') end) uid);
    perform permissions._cedar_refuse('an action must have the type Action', uid)
    from unnest(actions) uid where not permissions._cedar_is_action(uid);
    return actions;
end$$;

-- All the when and unless clauses as one expression, or null if there are none.
create function permissions._cedar_compile_conditions(conditions jsonb) returns jsonb
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    clause jsonb;
    clauses jsonb[];
begin
    for clause in select jsonb_array_elements(permissions._cedar_require_type('conditions', conditions, 'array')) loop
        perform permissions._cedar_require_keys('condition', clause, '{kind,body}');
        clauses := clauses || case clause ->> 'kind'
            when 'when' then permissions._cedar_compile(clause -> 'body', 0)
            when 'unless' then jsonb_build_object('op', '!', 'args', array[permissions._cedar_compile(clause -> 'body', 0)])
            else permissions._cedar_refuse('a condition''s kind is when or unless', clause ->> 'kind') end;
    end loop;
    return case when clauses is not null then jsonb_build_object('op', '&&', 'args', clauses) end;
end$$;

-- Cedar: parser -----------------------------------------------------------------------------------
--
-- From policy text to Cedar's JSON form. Each function starts at the token numbered pos, and gives
-- back what it read and the number of the next token. The last token is ''.

create function permissions._cedar_tokens(source text) returns text[]
language plpgsql immutable set search_path = pg_catalog, pg_temp as $$
begin
    return array(
        select token[1] from regexp_matches(regexp_replace(source, $re$^\uFEFF$re$, '') collate "C",
            $re$//[^\n\r]*|"(?:[^"\\]|\\[^\n])*"?|\??[A-Za-z_][A-Za-z0-9_]*|[0-9]+|::|[=!<>]=|&&|\|\||\S$re$, 'g') token
        where token[1] not like '//%') || ''::text;
end$$;

create function permissions._cedar_unexpected(tokens text[], pos integer, wanted text) returns void
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    raise syntax_error using
        message = format('Cedar syntax error: expected %s, found %s', wanted,
                         coalesce(nullif(left(tokens[pos], 200), ''), 'the end')),
        detail = 'It follows: ' || right(array_to_string(tokens[pos - 12 : pos - 1], ' '), 200);
end$$;

create function permissions._cedar_skip(tokens text[], pos integer, wanted text) returns integer
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    if tokens[pos] <> wanted then
        perform permissions._cedar_unexpected(tokens, pos, wanted);
    end if;
    return pos + 1;
end$$;

-- After an item of a list: its comma, which the last item may leave out.
create function permissions._cedar_skip_comma(tokens text[], pos integer, closer text) returns integer
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    return case when tokens[pos] = closer then pos else permissions._cedar_skip(tokens, pos, ',') end;
end$$;

create function permissions._cedar_identifier(tokens text[], pos integer) returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    if not permissions._cedar_is_name(tokens[pos]) then
        perform permissions._cedar_unexpected(tokens, pos, 'a name');
    end if;
    return tokens[pos];
end$$;

-- A string literal with its quotes. The tokenizer lets an unclosed one through, so as never to rescan.
create function permissions._cedar_literal(tokens text[], pos integer) returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    if tokens[pos] !~ $re$^"(?:[^"\\]|\\.)*"\Z$re$ then
        perform permissions._cedar_unexpected(tokens, pos, 'a string');
    end if;
    return tokens[pos];
end$$;

create function permissions._cedar_string(tokens text[], pos integer) returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    return permissions._cedar_unquote(permissions._cedar_literal(tokens, pos));
end$$;

create function permissions._cedar_object(keys text[], items jsonb[]) returns jsonb
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._cedar_refuse('a record or the annotations repeat a name', key)
    from unnest(keys) key group by key having count(*) > 1;
    return (select coalesce(jsonb_object_agg(key, item), '{}') from unnest(keys, items) field (key, item));
end$$;

-- A type, such as Shop::Order.
create function permissions._cedar_parse_type(tokens text[], inout pos integer, out node jsonb)
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    names text[] := array[permissions._cedar_identifier(tokens, pos)];
begin
    while tokens[pos + 1] = '::' and tokens[pos + 2] not like '"%' loop
        pos := pos + 2;
        names := names || permissions._cedar_identifier(tokens, pos);
    end loop;
    pos := pos + 1;
    node := to_jsonb(array_to_string(names, '::'));
end$$;

create function permissions._cedar_parse_entity(tokens text[], inout pos integer, out node jsonb)
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    type record := permissions._cedar_parse_type(tokens, pos);
begin
    pos := permissions._cedar_skip(tokens, type.pos, '::');
    node := jsonb_build_object('type', type.node, 'id', permissions._cedar_string(tokens, pos));
    pos := pos + 1;
end$$;

-- Expressions up to and including the closing bracket.
create function permissions._cedar_parse_list(tokens text[], inout pos integer, closer text, depth integer, out node jsonb)
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    item record;
    items jsonb[] := '{}';
begin
    while tokens[pos] <> closer loop
        item := permissions._cedar_parse_expression(tokens, pos, 0, depth);
        items := items || item.node;
        pos := permissions._cedar_skip_comma(tokens, item.pos, closer);
    end loop;
    pos := pos + 1;
    node := to_jsonb(items);
end$$;

-- Fields up to and including the closing brace.
create function permissions._cedar_parse_record(tokens text[], inout pos integer, depth integer, out node jsonb)
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    item record;
    keys text[];
    items jsonb[];
begin
    while tokens[pos] <> '}' loop
        keys := keys || case when tokens[pos] like '"%'
            then permissions._cedar_string(tokens, pos) else permissions._cedar_identifier(tokens, pos) end;
        item := permissions._cedar_parse_expression(tokens, permissions._cedar_skip(tokens, pos + 1, ':'), 0, depth);
        items := items || item.node;
        pos := permissions._cedar_skip_comma(tokens, item.pos, '}');
    end loop;
    pos := pos + 1;
    node := permissions._cedar_object(keys, items);
end$$;

create function permissions._cedar_parse_primary(tokens text[], inout pos integer, depth integer, out node jsonb)
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    token text := tokens[pos];
    part record;
begin
    -- Brackets take more stack than operators, so they count as two levels.
    depth := depth + 1;
    if tokens[pos + 1] = '::' then
        part := permissions._cedar_parse_entity(tokens, pos);
        node := jsonb_build_object('Value', jsonb_build_object('__entity', part.node));
    elsif token = '(' then
        part := permissions._cedar_parse_expression(tokens, pos + 1, 0, depth);
        node := part.node;
        part.pos := permissions._cedar_skip(tokens, part.pos, ')');
    elsif token = '[' then
        part := permissions._cedar_parse_list(tokens, pos + 1, ']', depth);
        node := jsonb_build_object('Set', part.node);
    elsif token = '{' then
        part := permissions._cedar_parse_record(tokens, pos + 1, depth);
        node := jsonb_build_object('Record', part.node);
    elsif token in ('ip', 'decimal', 'datetime', 'duration') then
        part := permissions._cedar_parse_list(tokens, permissions._cedar_skip(tokens, pos + 1, '('), ')', depth);
        node := jsonb_build_object(token, part.node);
    else
        node := case
            when token in ('principal', 'action', 'resource', 'context') then jsonb_build_object('Var', token)
            when token in ('true', 'false') then jsonb_build_object('Value', token::boolean)
            when token ~ '^0*[0-9]{1,19}$' then jsonb_build_object('Value', token::numeric)
            when token like '"%' then jsonb_build_object('Value', permissions._cedar_string(tokens, pos)) end;
        if node is null then
            perform permissions._cedar_unexpected(tokens, pos, 'an expression');
        end if;
        pos := pos + 1;
        return;
    end if;
    pos := part.pos;
end$$;

create function permissions._cedar_method_call(method text, receiver jsonb, args jsonb) returns jsonb
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    if method in ('contains', 'containsAll', 'containsAny', 'getTag', 'hasTag') and jsonb_array_length(args) = 1 then
        return jsonb_build_object(method, jsonb_build_object('left', receiver, 'right', args -> 0));
    elsif method = 'isEmpty' and args = '[]' then
        return jsonb_build_object(method, jsonb_build_object('arg', receiver));
    elsif permissions._cedar_arity(method) is not null and method not in ('ip', 'decimal', 'datetime', 'duration') then
        return jsonb_build_object(method, jsonb_build_array(receiver) || args);
    end if;
    return permissions._cedar_refuse(format('no such method of %s arguments', jsonb_array_length(args)), method);
end$$;

-- A primary with its attributes and method calls, after at most four of the same sign.
create function permissions._cedar_parse_unary(tokens text[], inout pos integer, depth integer, out node jsonb)
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    sign text := tokens[pos];
    signs integer := 0;
    name text;
    part record;
begin
    while sign in ('!', '-') and tokens[pos + signs] = sign and signs < 4 loop
        signs := signs + 1;
    end loop;
    part := permissions._cedar_parse_primary(tokens, pos + signs, depth);
    node := part.node;
    -- A minus belongs to a bare number, or the least long could not be written.
    if sign = '-' and tokens[pos + signs] ~ '^[0-9]' and tokens[part.pos] not in ('.', '[') then
        node := jsonb_build_object('Value', -(node -> 'Value')::numeric);
        signs := signs - 1;
    end if;
    pos := part.pos;

    while tokens[pos] in ('.', '[') loop
        depth := permissions._cedar_deeper(depth);
        if tokens[pos] = '[' then
            name := permissions._cedar_string(tokens, pos + 1);
            pos := permissions._cedar_skip(tokens, pos + 2, ']');
        else
            name := permissions._cedar_identifier(tokens, pos + 1);
            pos := pos + 2;
            if tokens[pos] = '(' then
                part := permissions._cedar_parse_list(tokens, pos + 1, ')', depth);
                node := permissions._cedar_method_call(name, node, part.node);
                pos := part.pos;
                continue;
            end if;
        end if;
        node := jsonb_build_object('.', jsonb_build_object('left', node, 'attr', name));
    end loop;
    for i in 1 .. signs loop
        node := jsonb_build_object(case sign when '-' then 'neg' else '!' end, jsonb_build_object('arg', node));
    end loop;
end$$;

-- What follows "has". As in Cedar, "e has a.b" becomes "e has a && e.a has b".
create function permissions._cedar_parse_has(tokens text[], inout pos integer, owner jsonb, depth integer, out node jsonb)
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    quoted boolean := tokens[pos] like '"%';
    access jsonb := jsonb_build_object('left', owner, 'attr',
        case when quoted then permissions._cedar_string(tokens, pos) else permissions._cedar_identifier(tokens, pos) end);
begin
    node := jsonb_build_object('has', access);
    while tokens[pos + 1] = '.' and not quoted loop
        depth := permissions._cedar_deeper(depth);
        pos := pos + 2;
        access := jsonb_build_object(
            'left', jsonb_build_object('.', access), 'attr', permissions._cedar_identifier(tokens, pos));
        node := jsonb_build_object('&&', jsonb_build_object('left', node, 'right', jsonb_build_object('has', access)));
        -- Each step repeats the owner, so nested paths would double the tree again and again.
        if pg_column_size(node) > 100000 then
            raise program_limit_exceeded using message = 'a Cedar "has" path expands to more than 100 kB';
        end if;
    end loop;
    pos := pos + 1;
end$$;

-- The string after "like". Every star is a wildcard, even one written as a code, except \*.
create function permissions._cedar_parse_pattern(tokens text[], pos integer) returns jsonb
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    return to_jsonb(array(
        select case when letter = '*' and piece <> e'\\*' then '"Wildcard"' else jsonb_build_object('Literal', letter) end
        from permissions._cedar_pieces(permissions._cedar_literal(tokens, pos)) piece,
             string_to_table(case piece when e'\\*' then '*' else permissions._cedar_unescape(piece) end, null) letter));
end$$;

-- Reads operators that bind more tightly than the given level. Level 0 takes them all, and "if".
create function permissions._cedar_parse_expression(
    tokens text[], inout pos integer, level integer, depth integer, out node jsonb)
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    levels constant jsonb := '{"||": 1, "&&": 2, "==": 3, "!=": 3, "<": 3, "<=": 3, ">": 3, ">=": 3,
                               "in": 3, "has": 3, "like": 3, "is": 3, "+": 4, "-": 4, "*": 5}';
    tightest integer := 5;
    binding integer;
    op text;
    part record;
begin
    depth := permissions._cedar_deeper(depth);
    if level = 0 and tokens[pos] = 'if' then
        node := '{}';
        foreach op in array '{if,then,else}'::text[] loop
            part := permissions._cedar_parse_expression(tokens, permissions._cedar_skip(tokens, pos, op), 0, depth);
            node := node || jsonb_build_object(op, part.node);
            pos := part.pos;
        end loop;
        node := jsonb_build_object('if-then-else', node);
        return;
    end if;

    part := permissions._cedar_parse_unary(tokens, pos, depth);
    node := part.node;
    loop
        pos := part.pos;
        op := tokens[pos];
        binding := levels -> op;
        exit when binding is null or binding <= level or binding > tightest;
        -- Relations do not chain.
        tightest := case binding when 3 then 2 else binding end;
        if op = 'has' then
            part := permissions._cedar_parse_has(tokens, pos + 1, node, depth);
            node := part.node;
        elsif op = 'like' then
            node := jsonb_build_object(op,
                jsonb_build_object('left', node, 'pattern', permissions._cedar_parse_pattern(tokens, pos + 1)));
            part.pos := pos + 2;
        elsif op = 'is' then
            part := permissions._cedar_parse_type(tokens, pos + 1);
            node := jsonb_build_object('left', node, 'entity_type', part.node);
            if tokens[part.pos] = 'in' then
                part := permissions._cedar_parse_expression(tokens, part.pos + 1, binding, depth);
                node := node || jsonb_build_object('in', part.node);
            end if;
            node := jsonb_build_object(op, node);
        else
            part := permissions._cedar_parse_expression(tokens, pos + 1, binding, depth);
            node := jsonb_build_object(op, jsonb_build_object('left', node, 'right', part.node));
        end if;
        depth := permissions._cedar_deeper(depth);
    end loop;
end$$;

create function permissions._cedar_parse_scope(tokens text[], inout pos integer, variable text, out node jsonb)
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    op text;
    part record;
    entities jsonb[] := '{}';
    target jsonb;
begin
    pos := permissions._cedar_skip(tokens, pos, variable);
    node := '{"op": "All"}';
    if tokens[pos] = 'is' and variable <> 'action' then
        part := permissions._cedar_parse_type(tokens, pos + 1);
        node := jsonb_build_object('op', 'is', 'entity_type', part.node);
        pos := part.pos;
    end if;
    op := tokens[pos];
    if not (op = 'in' or op = '==' and node ->> 'op' = 'All') then
        return;
    end if;

    pos := pos + 1;
    if tokens[pos] = '?' || variable and variable <> 'action' then
        target := jsonb_build_object('slot', tokens[pos]);
        pos := pos + 1;
    elsif tokens[pos] = '[' and variable = 'action' and op = 'in' then
        pos := pos + 1;
        while tokens[pos] <> ']' loop
            part := permissions._cedar_parse_entity(tokens, pos);
            entities := entities || part.node;
            pos := permissions._cedar_skip_comma(tokens, part.pos, ']');
        end loop;
        target := case cardinality(entities)
            when 1 then jsonb_build_object('entity', entities[1]) else jsonb_build_object('entities', entities) end;
        pos := pos + 1;
    else
        part := permissions._cedar_parse_entity(tokens, pos);
        target := jsonb_build_object('entity', part.node);
        pos := part.pos;
    end if;
    node := case node ->> 'op'
        when 'is' then node || jsonb_build_object('in', target) else jsonb_build_object('op', op) || target end;
end$$;

create function permissions._cedar_parse_policy(source text) returns jsonb
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    tokens text[] := permissions._cedar_tokens(source);
    pos integer := 1;
    word text;
    part record;
    names text[];
    notes jsonb[];
    conditions jsonb[] := '{}';
    policy jsonb;
begin
    while tokens[pos] = '@' loop
        names := names || tokens[pos + 1];
        if tokens[pos + 1] !~ '^[A-Za-z_]' then
            perform permissions._cedar_unexpected(tokens, pos + 1, 'a name');
        elsif tokens[pos + 2] = '(' then
            notes := notes || to_jsonb(permissions._cedar_string(tokens, pos + 3));
            pos := permissions._cedar_skip(tokens, pos + 4, ')');
        else
            notes := notes || 'null'::jsonb;
            pos := pos + 2;
        end if;
    end loop;

    if tokens[pos] not in ('permit', 'forbid') then
        perform permissions._cedar_unexpected(tokens, pos, 'permit or forbid');
    end if;
    policy := jsonb_build_object('effect', tokens[pos]);
    pos := permissions._cedar_skip(tokens, pos + 1, '(');
    foreach word in array '{principal,action,resource}'::text[] loop
        part := permissions._cedar_parse_scope(tokens, pos, word);
        policy := policy || jsonb_build_object(word, part.node);
        pos := permissions._cedar_skip_comma(tokens, part.pos, ')');
    end loop;
    pos := permissions._cedar_skip(tokens, pos, ')');

    while tokens[pos] in ('when', 'unless') loop
        part := permissions._cedar_parse_expression(tokens, permissions._cedar_skip(tokens, pos + 1, '{'), 0, 0);
        conditions := conditions || jsonb_build_object('kind', tokens[pos], 'body', part.node);
        pos := permissions._cedar_skip(tokens, part.pos, '}');
    end loop;
    pos := permissions._cedar_skip(tokens, pos, ';');
    if tokens[pos] <> '' then
        perform permissions._cedar_unexpected(tokens, pos, 'the end, since a call takes one policy');
    end if;
    return policy || jsonb_build_object('conditions', conditions)
        || case when names is null then '{}' else jsonb_build_object('annotations', permissions._cedar_object(names, notes)) end;
end$$;

-- Cedar: policies and templates -------------------------------------------------------------------

-- Compiles and stores a policy or a template, given as text or as JSON.
create function permissions._cedar_put_rule(as_template boolean, id text, source text, source_json jsonb)
returns permissions.cedar_rules language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    rule permissions.cedar_rules;
begin
    if num_nulls(source, source_json) <> 1 then
        raise invalid_parameter_value using message = 'give either Cedar text or Cedar JSON';
    elsif octet_length(coalesce(source, source_json::text)) > 1000000 then
        raise program_limit_exceeded using message = 'a Cedar policy has at most 1,000,000 bytes';
    end if;
    rule.is_template := as_template;
    rule.rule_id := id;
    rule.definition := coalesce(source_json, permissions._cedar_parse_policy(source));
    perform permissions._cedar_require_keys(
        'policy', rule.definition, '{effect,principal,action,resource,conditions}', '{annotations}');
    if rule.definition -> 'effect' not in ('"permit"', '"forbid"') then
        perform permissions._cedar_refuse('a policy''s effect is permit or forbid', rule.definition ->> 'effect');
    end if;
    rule.is_permit := rule.definition ->> 'effect' = 'permit';
    select * into rule.principal, rule.principal_exact, rule.principal_type
    from permissions._cedar_compile_scope('principal', rule.definition -> 'principal');
    select * into rule.resource, rule.resource_exact, rule.resource_type
    from permissions._cedar_compile_scope('resource', rule.definition -> 'resource');
    rule.actions := permissions._cedar_compile_actions(rule.definition -> 'action');
    rule.action_exact := rule.definition #>> '{action,op}' = '==';
    rule.condition := permissions._cedar_compile_conditions(rule.definition -> 'conditions');
    rule.reads_resource := rule.definition @? 'strict $.conditions.** ? (@.Var == "resource")';
    rule.slots := array_remove(array[
        case when rule.principal is null then 'principal' end, case when rule.resource is null then 'resource' end], null);
    if as_template <> (rule.slots <> '{}') then
        perform permissions._cedar_refuse('a template must have a slot, and a policy cannot', id);
    end if;

    insert into permissions.cedar_rules select rule.*
    on conflict (is_template, rule_id) do update
    set (slots, definition, is_permit, principal, principal_exact, principal_type, actions, action_exact,
         resource, resource_exact, resource_type, condition, reads_resource)
      = (rule.slots, rule.definition, rule.is_permit, rule.principal, rule.principal_exact, rule.principal_type,
         rule.actions, rule.action_exact, rule.resource, rule.resource_exact, rule.resource_type,
         rule.condition, rule.reads_resource);
    return rule;
end$$;

-- Puts a rule in force. A link and a written policy never replace each other.
create function permissions._cedar_enforce(id text, rule permissions.cedar_rules, principal text, resource text)
returns void language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    insert into permissions.cedar_policies as p values (id, rule.is_template, rule.rule_id, rule.slots, principal, resource)
    on conflict (policy_id) do update
    set (rule_id, slots, principal_key, resource_key) = (rule.rule_id, rule.slots, principal, resource)
    where p.is_link = rule.is_template;
    if not found then
        raise unique_violation using message = format('the id %L belongs to a %s: delete that first', id,
            case when rule.is_template then 'written policy' else 'template link' end);
    end if;
end$$;

create function permissions.cedar_put_policy(policy_id text, policy text default null, policy_json jsonb default null)
returns jsonb language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    rule permissions.cedar_rules;
begin
    perform permissions._require('policy_id', policy_id);
    rule := permissions._cedar_put_rule(false, policy_id, policy, policy_json);
    perform permissions._cedar_enforce(policy_id, rule, rule.principal, rule.resource);
    return rule.definition;
end$$;

create function permissions.cedar_delete_policy(policy_id text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
begin
    perform permissions._require('policy_id', policy_id);
    with gone as (delete from permissions.cedar_policies p where p.policy_id = policy_id returning p.*)
    delete from permissions.cedar_rules r using gone
    where not gone.is_link and not r.is_template and r.rule_id = gone.rule_id;
end$$;

create function permissions.cedar_put_template(template_id text, template text default null, template_json jsonb default null)
returns jsonb language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require('template_id', template_id);
    return (permissions._cedar_put_rule(true, template_id, template, template_json)).definition;
exception when foreign_key_violation then
    raise dependent_objects_still_exist
        using message = format('template %L has links, so its slots cannot change', template_id);
end$$;

create function permissions.cedar_delete_template(template_id text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require('template_id', template_id);
    delete from permissions.cedar_rules where is_template and rule_id = template_id;
exception when foreign_key_violation then
    raise dependent_objects_still_exist using message = format('template %L has links: delete them first', template_id);
end$$;

create function permissions.cedar_link_template(
    policy_id text, template_id text, principal text default null, resource text default null)
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    rule permissions.cedar_rules;
begin
    perform permissions._require('policy_id', policy_id), permissions._require('template_id', template_id);
    select * into rule from permissions.cedar_rules where is_template and rule_id = template_id for key share;
    if not found then
        perform permissions._cedar_refuse('unknown template', template_id);
    elsif (principal is null) = (rule.principal is null) or (resource is null) = (rule.resource is null) then
        perform permissions._cedar_refuse('a link fills exactly the slots of its template', array_to_string(rule.slots, ', '));
    end if;
    perform permissions._cedar_enforce(policy_id, rule,
        case when principal is null then '' else permissions._cedar_read_uid(principal) end,
        case when resource is null then '' else permissions._cedar_read_uid(resource) end);
end$$;

-- Cedar: decisions --------------------------------------------------------------------------------
--
-- The entry points pin their plans: every query below is a few index probes at any size, and must
-- neither be planned again for each row of a table nor fall back to a scan on stale statistics.

create function permissions._cedar_request(principals text[], actions text[], resources text[], context jsonb)
returns jsonb language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return jsonb_build_object(
        'principal', jsonb_build_object('t', 'entity', 'v', principals[1]),
        'action', jsonb_build_object('t', 'entity', 'v', actions[1]),
        'resource', jsonb_build_object('t', 'entity', 'v', resources[1]),
        'context', jsonb_build_object('t', 'record', 'v', context),
        'lineages', jsonb_build_object(principals[1], principals, actions[1], actions, resources[1], resources));
end$$;

-- The policies whose scope covers a request, given as three lineages, each with its verdict: true,
-- false or a failure.
create function permissions._cedar_verdicts(principals text[], actions text[], resources text[], context jsonb, overlaid jsonb)
returns table (policy_id text, is_permit boolean, verdict jsonb)
language plpgsql stable parallel safe rows 5 set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
    principal_keys text[] := principals || ''::text;
    resource_keys text[] := resources || ''::text;
    condition jsonb;
    request jsonb;
begin
    for policy_id, is_permit, condition in
        select p.policy_id, p.is_permit, p.condition
        from unnest(resource_keys) holder, lateral (
            select * from permissions._cedar_in_force p
            where p.principal_key = any(principal_keys) and p.resource_key = holder
            offset 0) p
        where p.principal = any(case when p.principal_exact then principals[:1] else principal_keys end)
          and p.actions && case when p.action_exact then actions[:1] else actions || ''::text end
          and p.resource = any(case when p.resource_exact then resources[:1] else resource_keys end)
          and coalesce(starts_with(principals[1], p.principal_type || '::"'), true)
          and coalesce(starts_with(resources[1], p.resource_type || '::"'), true)
    loop
        verdict := 'true';
        if condition is not null then
            request := coalesce(request, permissions._cedar_request(principals, actions, resources, context));
            verdict := permissions._cedar_evaluate(condition, request, overlaid);
        end if;
        return next;
    end loop;
end$$;

create function permissions.cedar_is_authorized(
    principal text, action text, resource text, context jsonb default null, entities jsonb default null,
    out decision text, out reasons text[], out errors jsonb)
language plpgsql stable parallel safe security definer set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    overlaid jsonb := '{}';
    permits text[];
    forbids text[];
begin
    perform permissions._require('principal', principal), permissions._require('action', action),
            permissions._require('resource', resource);
    if entities is not null then
        select coalesce(jsonb_object_agg(e.uid, to_jsonb(e) - 'uid'), '{}') into overlaid
        from permissions._cedar_read_entities(entities) e;
        perform permissions._cedar_refuse_cycle(key, array(select jsonb_array_elements_text(value -> 'parents')), overlaid)
        from jsonb_each(overlaid);
    end if;

    select array_agg(policy_id order by policy_id collate "C") filter (where verdict = 'true' and is_permit),
           array_agg(policy_id order by policy_id collate "C") filter (where verdict = 'true' and not is_permit),
           coalesce(jsonb_object_agg(policy_id, verdict -> 'v') filter (where verdict ->> 't' = 'error'), '{}')
    into permits, forbids, errors
    from permissions._cedar_verdicts(
        permissions._cedar_lineage(permissions._cedar_read_uid(principal), overlaid),
        permissions._cedar_lineage(permissions._cedar_read_uid(action), overlaid),
        permissions._cedar_lineage(permissions._cedar_read_uid(resource), overlaid),
        permissions._cedar_read_fields('context', context), overlaid);
    decision := case when forbids is null and permits is not null then 'allow' else 'deny' end;
    reasons := coalesce(forbids, permits, '{}');
end$$;

-- Cedar skips a forbid that fails to evaluate. Row security has nobody to report that to, so it denies.
create function permissions._cedar_allows(principals text[], actions text[], resource text, overlaid jsonb)
returns boolean language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return (
        select coalesce(bool_and(is_permit), false)
        from permissions._cedar_verdicts(principals, actions, permissions._cedar_lineage(resource), '{}', overlaid)
        where verdict = 'true' or verdict <> 'false' and not is_permit);
end$$;

-- Null when there is no subject, or when its type is one that no policy could name.
create function permissions._cedar_subject(type text, id text) returns text
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return case when permissions._cedar_is_name(type) then permissions.cedar_uid(type, id) end;
end$$;

create function permissions.cedar_is_authorized_current(action text, resource text, resource_attrs jsonb default null)
returns boolean language plpgsql stable parallel safe security definer cost 1000 set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
declare
    me text := permissions._cedar_subject(permissions.current_subject_type(), permissions.current_subject_id());
    overlaid jsonb := '{}';
begin
    if num_nulls(me, action, resource) > 0 then
        return false;
    end if;
    resource := permissions._cedar_read_uid(resource);
    if resource_attrs is not null then
        overlaid := jsonb_build_object(resource, jsonb_build_object('attrs',
            coalesce((select attrs from permissions.cedar_entities where uid = resource), '{}')
            || permissions._cedar_read_fields('resource_attrs', resource_attrs)));
    end if;
    return permissions._cedar_allows(
        permissions._cedar_lineage(me), permissions._cedar_lineage(permissions._cedar_read_uid(action)), resource, overlaid);
end$$;

-- The types that have children. All uids of a type sort between Type::" and Type::#, so each
-- takes one probe.
create function permissions._cedar_container_types() returns text[]
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return array(
        with recursive containers (type) as (
            select split_part(min(parent), '::"', 1) from permissions.cedar_parents
            union all
            select (select split_part(min(parent), '::"', 1) from permissions.cedar_parents where parent > type || '::#')
            from containers where type is not null)
        select type from containers where type is not null);
end$$;

-- The entities of one type that are among "exact", or in one of "roots", some more than once. A root
-- of '' holds every stored entity. The walk never reads the leaves of another type.
create function permissions._cedar_within(type text, exact text[], roots text[]) returns setof text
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
                where parent = node and child > kind || '::"' and child < kind || '::#' offset 0) of_kind
            offset 0) p)
    select p.child from down, lateral (
        select child from permissions.cedar_parents where parent = node and child > prefix and child < beyond offset 0) p
    union all
    select node from unnest(exact || roots) node where starts_with(node, prefix)
    union all
    select uid from permissions.cedar_entities where '' = any(roots) and uid > prefix and uid < beyond;
end$$;

-- Walks down from the scopes of the policies that apply to the subject and the action. A resource is
-- checked on its own only if a forbid reaches it, or if its permit depends on the resource.
create function permissions.cedar_list_resources_current(action text, resource_type text) returns setof text
language plpgsql stable parallel safe security definer set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
#variable_conflict use_variable
declare
    me text := permissions._cedar_subject(permissions.current_subject_type(), permissions.current_subject_id());
    principals text[];
    actions text[];
    request jsonb;
begin
    if num_nulls(me, action, resource_type) > 0 then
        return;
    end if;
    resource_type := permissions._cedar_type_name(resource_type);
    principals := permissions._cedar_lineage(me);
    actions := permissions._cedar_lineage(permissions._cedar_read_uid(action));
    request := permissions._cedar_request(principals, actions, '{""}', '{}');

    return query
    with applicable as materialized (
        select p.is_permit, p.resource, p.resource_exact, case
            when p.condition is null then 'true'
            when not p.reads_resource then permissions._cedar_evaluate(p.condition, request, '{}') end as verdict
        from permissions._cedar_in_force p
        where p.principal_key = any(principals || ''::text)
          and p.principal = any(case when p.principal_exact then principals[:1] else principals || ''::text end)
          and p.actions && case when p.action_exact then actions[:1] else actions || ''::text end
          and coalesce(starts_with(me, p.principal_type || '::"'), true)
          and coalesce(p.resource_type = resource_type, true)
    ), scopes as (
        select is_permit, verdict is not null as settled,
               array_agg(resource) filter (where resource_exact) as exact,
               array_agg(resource) filter (where not resource_exact) as roots
        from applicable
        where verdict is null or verdict = 'true' or verdict <> 'false' and not is_permit
        group by 1, 2
    ), everywhere as (
        select from scopes where not is_permit and '' = any(roots)
    ), reached as (
        select uid collate "C", bool_or(is_permit) as permitted, bool_or(is_permit and settled) and bool_and(is_permit) as sure
        from scopes, permissions._cedar_within(resource_type, exact, roots) uid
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

-- <<< cedar section: end

-- >>> cleanup section: begin

-- Forbids stay: removing one could only widen what a later subject with the same id may do.
create or replace function permissions.delete_subject(subject_type text, subject_id text)
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    subject text := permissions._cedar_subject(subject_type, subject_id);
begin
    perform permissions._delete_grants(subject_type, subject_id);
    perform permissions._cedar_delete_entities(array[subject]);
    perform permissions.cedar_delete_policy(policy_id)
    from permissions._cedar_in_force where principal_key = subject and is_permit;
end$$;

-- <<< cleanup section: end

call permissions._reset_privileges();
