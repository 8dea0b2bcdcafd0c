-- pg_permissions: authorization in plain SQL and PL/pgSQL.
--
-- This script loads through CREATE EXTENSION, through pg_tle and as a plain file. Names that start
-- with an underscore are internal. API functions run as their owner, so EXECUTE is the only
-- privilege that a caller needs, and no caller needs one on a table.

create schema permissions;

-- Installation ------------------------------------------------------------------------------------

-- pg_dump skips the rows of an extension's tables unless told otherwise. A plain file needs no telling.
create procedure permissions._keep_in_dumps(variadic relations regclass[])
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    relation regclass;
begin
    -- Each call updates the extension's row, so each needs a statement of its own.
    foreach relation in array relations loop
        perform pg_extension_config_dump(relation, '')
        from pg_depend where classid = 'pg_class'::regclass and objid = relation and deptype = 'e';
    end loop;
end$$;

-- Leaves each object to its owner alone, whatever default privileges gave it, then opens the client
-- API. Objects that an earlier script of the extension has settled are in pg_init_privs and are left
-- alone, so an upgrade keeps the administrator's grants. Scripts must grant and revoke only here.
create procedure permissions._reset_privileges()
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    home constant oid := 'permissions'::regnamespace;
    client_api constant name[] := array[
        'current_subject_id', 'current_subject_type',
        'rbac_has_permission', 'rbac_has_role', 'rbac_scopes_with_permission',
        'fga_check_current', 'fga_list_objects_current', 'fga_list_object_ids_current',
        'cedar_is_authorized_current', 'cedar_list_resources_current', 'cedar_uid'];
    item record;
    holder regrole;
begin
    for item in
        select * from (
            select tableoid, oid, 'schema permissions', nspowner, nspacl, 'usage'
            from pg_namespace where oid = home
            union all
            select tableoid, oid, 'routine ' || oid::regprocedure, proowner, proacl,
                   case when proname = any(client_api) then 'execute' end
            from pg_proc where pronamespace = home
            union all
            select tableoid, oid, 'table ' || oid::regclass, relowner, relacl, null
            from pg_class where relnamespace = home and relkind in ('r', 'v', 'S')
            union all
            select t.tableoid, t.oid, 'type ' || t.oid::regtype, typowner, typacl, null
            from pg_type t left join pg_class c on c.oid = t.typrelid
            where typnamespace = home and typarray <> 0 and coalesce(c.relkind, 'c') = 'c'
        ) o (catalog, id, target, owner, acl, for_anyone)
        where not exists (select from pg_init_privs where classoid = o.catalog and objoid = o.id)
    loop
        execute format('revoke all on %s from public', item.target);
        for holder in select distinct grantee from aclexplode(item.acl) where grantee not in (0, item.owner) loop
            execute format('revoke all on %s from %s', item.target, holder);
        end loop;
        if item.for_anyone is not null then
            execute format('grant %s on %s to public', item.for_anyone, item.target);
        end if;
    end loop;
end$$;

create function permissions._require(argument text, value anyelement) returns void
language plpgsql immutable set search_path = pg_catalog, pg_temp as $$
begin
    if value is null then
        raise null_value_not_allowed using message = format('%s must not be null', argument);
    end if;
end$$;

-- Subject -----------------------------------------------------------------------------------------

-- Claims that are not JSON raise an error: falling back to the setting could pick another subject.
create function permissions.current_subject_id() returns text
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return coalesce(
        nullif(nullif(current_setting('request.jwt.claims', true), '')::jsonb ->> 'sub', ''),
        nullif(current_setting('permissions.subject_id', true), ''));
end$$;

create function permissions.current_subject_type() returns text
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return coalesce(nullif(current_setting('permissions.subject_type', true), ''), 'user');
end$$;

-- RBAC --------------------------------------------------------------------------------------------

-- A role never changes, so what it inherits is flattened once, when it is created.
create table permissions.rbac_roles (
    role text primary key,
    permissions text[] not null
);

create table permissions.rbac_ancestors (
    role text references permissions.rbac_roles on delete cascade,
    ancestor text references permissions.rbac_roles,
    primary key (role, ancestor)
);

create table permissions.rbac_assignments (
    user_id text not null,
    scope text,
    role text not null references permissions.rbac_roles on delete cascade,
    expires_at timestamptz,
    unique nulls not distinct (user_id, scope, role)
);
create index rbac_assignments_by_role on permissions.rbac_assignments (role, scope);

create view permissions._rbac_in_force as
select a.user_id, a.scope, a.role, r.permissions
from permissions.rbac_assignments a join permissions.rbac_roles r using (role)
where a.expires_at is null or a.expires_at > pg_catalog.statement_timestamp();

call permissions._keep_in_dumps(
    'permissions.rbac_roles', 'permissions.rbac_ancestors', 'permissions.rbac_assignments');

-- Roles belong to users: a subject of another type with the same id holds none.
create function permissions._rbac_current_user() returns text
language plpgsql stable parallel safe set search_path = pg_catalog, pg_temp as $$
begin
    return case when permissions.current_subject_type() = 'user' then permissions.current_subject_id() end;
end$$;

create function permissions._rbac_require_role(role text) returns void
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require('role', role);
    if not exists (select from permissions.rbac_roles r where r.role = _rbac_require_role.role) then
        raise invalid_parameter_value using message = format('role %L does not exist', role);
    end if;
end$$;

create function permissions.rbac_create_role(role text, permissions text[] default '{}', inherits text[] default '{}')
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
begin
    perform permissions._require('role', role), permissions._require('permissions', permissions),
            permissions._require('inherits', inherits);
    perform permissions._require('a permission', p) from unnest(permissions) p;
    perform permissions._rbac_require_role(parent) from unnest(inherits) parent;
    insert into permissions.rbac_roles
    values (role, array(
        select unnest(permissions)
        union
        select unnest(r.permissions) from permissions.rbac_roles r where r.role = any(inherits)
        order by 1))
    on conflict do nothing;
    if not found then
        raise unique_violation using message = format('role %L already exists', role);
    end if;
    insert into permissions.rbac_ancestors
    select role, unnest(inherits)
    union
    select role, a.ancestor from permissions.rbac_ancestors a where a.role = any(inherits);
end$$;

create function permissions.rbac_drop_role(role text)
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
    heirs text[] := array(select a.role from permissions.rbac_ancestors a where a.ancestor = role order by 1);
begin
    perform permissions._rbac_require_role(role);
    if heirs <> '{}' then
        raise dependent_objects_still_exist using
            message = format('role %L is inherited by %s', role, array_to_string(heirs, ', ')),
            hint = 'Drop its heirs first.';
    end if;
    delete from permissions.rbac_roles r where r.role = role;
end$$;

create function permissions.rbac_assign_role(
    user_id text, role text, scope text default null, expires_at timestamptz default null)
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_column
begin
    perform permissions._require('user_id', user_id), permissions._rbac_require_role(role);
    insert into permissions.rbac_assignments values (user_id, scope, role, expires_at)
    on conflict (user_id, scope, role) do update set expires_at = excluded.expires_at;
end$$;

create function permissions.rbac_unassign_role(user_id text, role text, scope text default null)
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
begin
    perform permissions._require('user_id', user_id), permissions._rbac_require_role(role);
    delete from permissions.rbac_assignments a
    where a.user_id = user_id and a.role = role and a.scope is not distinct from scope;
end$$;

create function permissions.rbac_user_permissions(user_id text, scope text default null)
returns setof text language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
begin
    perform permissions._require('user_id', user_id);
    return query
    select distinct unnest(a.permissions) from permissions._rbac_in_force a
    where a.user_id = user_id and a.scope is not distinct from scope
    order by 1;
end$$;

create function permissions.rbac_users_with_role(role text, scope text default null)
returns setof text language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
begin
    perform permissions._rbac_require_role(role);
    return query
    select distinct a.user_id from permissions._rbac_in_force a
    where a.role = any(role || array(select h.role from permissions.rbac_ancestors h where h.ancestor = role))
      and (a.scope = scope or a.scope is null and scope is null)
    order by 1;
end$$;

create function permissions.rbac_has_permission(permission text, scope text default null)
returns boolean language plpgsql stable parallel safe security definer
set search_path = pg_catalog, pg_temp set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_variable
declare
    me text := permissions._rbac_current_user();
begin
    return exists (
        select from permissions._rbac_in_force a
        where a.user_id = me and a.scope is not distinct from scope and permission = any(a.permissions));
end$$;

create function permissions.rbac_has_role(role text, scope text default null)
returns boolean language plpgsql stable parallel safe security definer
set search_path = pg_catalog, pg_temp set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_variable
declare
    me text := permissions._rbac_current_user();
begin
    return exists (
        select from permissions._rbac_in_force a
        where a.user_id = me and a.scope is not distinct from scope
          and (a.role = role
               or exists (select from permissions.rbac_ancestors h where h.role = a.role and h.ancestor = role)));
end$$;

create function permissions.rbac_scopes_with_permission(permission text)
returns setof text language plpgsql stable parallel safe security definer rows 10
set search_path = pg_catalog, pg_temp set plan_cache_mode = force_generic_plan as $$
declare
    me text := permissions._rbac_current_user();
begin
    return query
    select distinct a.scope from permissions._rbac_in_force a
    where a.user_id = me and a.scope is not null and permission = any(a.permissions);
end$$;

-- Relations: storage ------------------------------------------------------------------------------
--
-- A model compiles to a graph whose nodes are named 'user' (a type), 'user:*' (its wildcard),
-- 'document#viewer' (a relation) and 'document#viewer 2' (an operand in its definition). A place is
-- a node with an object id. A tuple leads from one place to another, and a check asks whether the
-- subject's place can be reached from the object's. Intersections and exclusions are called gates.

create table permissions.fga_models (
    model integer primary key,
    definition jsonb not null
);

create table permissions.fga_conditions (
    model integer,
    condition text collate "C",
    parameters jsonb not null,  -- type by name
    expression jsonb not null,  -- as parsed by _fga_parse
    primary key (model, condition)
);

-- What a tuple says, less its ids. Kinds outlive models, as tuples do.
create table permissions.fga_kinds (
    kind integer primary key,
    node text collate "C" not null,    -- 'document#viewer'
    target text collate "C" not null,  -- 'user', 'user:*' or 'team#member'
    unique (node, target)
);

-- The kinds of tuple that a model accepts, each with its conditions; '' stands for none.
create table permissions.fga_assignable (
    model integer,
    node text collate "C",
    target text collate "C",
    kind integer not null,
    conditions text[] collate "C" not null,
    primary key (model, node, target)
);

create table permissions.fga_nodes (
    model integer,
    node text collate "C",
    operator text not null,                            -- 'type', or OpenFGA's name for the rewrite
    operands text[] collate "C" not null default '{}', -- nodes of the same object
    gates text[] collate "C" not null default '{}',    -- the gates that it includes through unions
    reach text[] collate "C" not null default '{}',    -- the relations that its tuples can lead to
    groups text[] collate "C" not null default '{}',   -- those best searched from the subject's side
    plain boolean not null default true,               -- no gate or condition within reach
    newest boolean not null default false,             -- it is a relation of the newest model
    primary key (model, node)
);
create index fga_nodes_newest on permissions.fga_nodes (node) where newest;

-- The nodes of the same object that a node is built from, itself included. `via` is 0 through unions
-- alone, 1 through first operands of gates, which every grant must pass, and 2 through other operands.
create table permissions.fga_includes (
    model integer,
    part text collate "C",
    node text collate "C",
    via integer not null,
    primary key (model, part, node)
);

-- Every kind of tuple that leads on from a node or from one that it includes.
create table permissions.fga_steps (
    model integer not null,
    node text collate "C" not null,
    target text collate "C" not null,
    kind integer not null,
    conditions text[] collate "C" not null,
    via integer not null,
    style text not null  -- 'direct', 'userset' or 'parent'
);
create index fga_steps_down on permissions.fga_steps (node, model);
create index fga_steps_up on permissions.fga_steps (target, model);

create table permissions.fga_tuples (
    kind integer,
    object_id text collate "C",
    subject_id text collate "C",
    condition text collate "C" not null,
    context jsonb,
    primary key (object_id, kind, subject_id) include (condition)
);
create index fga_tuples_up on permissions.fga_tuples (subject_id, kind, object_id) include (condition);

call permissions._keep_in_dumps(
    'permissions.fga_models', 'permissions.fga_conditions', 'permissions.fga_kinds', 'permissions.fga_assignable',
    'permissions.fga_nodes', 'permissions.fga_includes', 'permissions.fga_steps', 'permissions.fga_tuples');

create type permissions._fga_request as (
    model integer,
    subject text,                     -- a node; null when listing users
    subject_id text,
    aliases text[],                   -- the nodes that include the subject's through unions
    tuples permissions.fga_tuples[],  -- contextual tuples; null for none
    context jsonb
);

-- Raises OpenFGA's error `number`.
create function permissions._fga_refuse(number integer, problem text) returns void
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    raise invalid_parameter_value using message = problem, detail = number;
end$$;

-- A JSON array or object, with an empty one in place of null. Any other value is refused.
create function permissions._fga_json(value jsonb, empty jsonb, label text, number integer) returns jsonb
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    value := coalesce(nullif(value, 'null'), empty);
    if jsonb_typeof(value) <> jsonb_typeof(empty) then
        perform permissions._fga_refuse(number, format('%s must be a JSON %s', label, jsonb_typeof(empty)));
    end if;
    return value;
end$$;

-- Relations: conditions ---------------------------------------------------------------------------

-- A value in the form in which it is compared, or null if it is not of the type.
-- Timestamps become seconds, which keeps the nanoseconds that timestamptz would round away.
create function permissions._fga_value(type text, value jsonb) returns jsonb
language plpgsql stable set search_path = pg_catalog, pg_temp set extra_float_digits = 1 as $$
declare
    words constant text := value #>> '{}';
    octets constant text := '(0|[1-9][0-9]*)(\.(0|[1-9][0-9]*)){3}';
    parts text[];
begin
    if type = 'bool' and jsonb_typeof(value) = 'boolean' or type = 'string' and jsonb_typeof(value) = 'string' then
        return value;
    elsif type in ('int', 'double') and words ~ '^-?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?$' then
        return case when type = 'double' then to_jsonb(words::float8)
                    when words::numeric % 1 = 0 then to_jsonb(words::numeric::bigint) end;
    elsif type = 'timestamp' then
        parts := regexp_match(words, '^(\d{4}-\d\d-\d\dT(?:[01]\d|2[0-3]):\d\d:[0-5]\d)(\.\d+)?(Z|[-+]\d\d:\d\d)$');
        return to_jsonb(extract(epoch from (parts[1] || parts[3])::timestamptz) + coalesce(parts[2], '0')::numeric);
    elsif type = 'ipaddress' and words ~ ('^(' || octets || '|[^/]*:[^/]*)$') then
        return to_jsonb(regexp_replace(host(words::inet), '^::ffff:(?=.*\.)', ''));
    elsif type = 'cidr' and words ~ ('^(' || octets || '|.*:.*)/[0-9]+$') then
        return to_jsonb(words::inet);
    end if;
    return null;
exception when data_exception then
    return null;
end$$;

create function permissions._fga_literal(token text, out tree jsonb, out type text)
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    value jsonb;
begin
    if token in ('true', 'false') then
        type := 'bool';
        value := token::jsonb;
    elsif token ~ '^["''].' then
        type := 'string';
        select to_jsonb(coalesce(string_agg(coalesce(translate(piece[1], 'nrt', e'\n\r\t'), piece[2]), ''), ''))
        into value
        from regexp_matches(substr(token, 2, length(token) - 2), '\\(.)|(.)', 'g') piece;
    else
        type := case when token ~ '[.eE]' then 'double' else 'int' end;
        value := permissions._fga_value(type, to_jsonb(token));
    end if;
    if value is null then
        perform permissions._fga_refuse(2056, format('unexpected %s', coalesce(quote_literal(token), 'end')));
    end if;
    tree := jsonb_build_array('value', value);
end$$;

-- Parses and type-checks CEL by precedence climbing, up to the first operator that binds less than
-- `tightness`. The tree is [operator, operand...]; the tokens that are left over come back.
create function permissions._fga_parse(
    parameters jsonb, tightness integer, inout tokens text[], out tree jsonb, out type text)
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    binding constant jsonb := '{"||": 1, "&&": 2, "==": 3, "!=": 3, "<": 3, "<=": 3, ">": 3, ">=": 3, ".in_cidr": 4}';
    token text := tokens[1];
    operand record;
    fits boolean;
begin
    if token in ('(', '!', 'timestamp') and not parameters ? token then
        if token = 'timestamp' and tokens[2] is distinct from '(' then
            perform permissions._fga_refuse(2056, 'timestamp needs an argument in parentheses');
        end if;
        operand := permissions._fga_parse(
            parameters, case token when '(' then 1 when '!' then 4 else 5 end, tokens[2:]);
        tokens := operand.tokens;
        if token = '(' then
            if tokens[1] is distinct from ')' then
                perform permissions._fga_refuse(2056, format('expected ")" at %s', coalesce(quote_literal(tokens[1]), 'end')));
            end if;
            tokens := tokens[2:];
            tree := operand.tree;
            type := operand.type;
        elsif operand.type = (case token when '!' then 'bool' else 'string' end) then
            tree := jsonb_build_array(token, operand.tree);
            type := case token when '!' then 'bool' else 'timestamp' end;
        else
            perform permissions._fga_refuse(2056, format('%s does not apply to %s', token, operand.type));
        end if;
    else
        if parameters ? token then
            tree := jsonb_build_array('parameter', token);
            type := parameters ->> token;
        else
            select * into tree, type from permissions._fga_literal(token);
        end if;
        tokens := tokens[2:];
    end if;

    while (binding -> tokens[1])::integer >= tightness loop
        token := tokens[1];
        operand := permissions._fga_parse(parameters, (binding -> token)::integer + 1, tokens[2:]);
        fits := case
            when token = '.in_cidr' then type = 'ipaddress' and operand.type = 'string' and tokens[2] = '('
            when token in ('&&', '||') then type = 'bool' and operand.type = 'bool'
            else type = operand.type and (type <> 'ipaddress' or token in ('==', '!='))
        end;
        if not fits then
            perform permissions._fga_refuse(2056, format('%s does not apply to %s and %s', token, type, operand.type));
        end if;
        tokens := operand.tokens;
        tree := jsonb_build_array(token, tree, operand.tree);
        type := 'bool';
    end loop;
end$$;

-- Null is CEL's error: && and || absorb it just as SQL's AND and OR absorb null.
create function permissions._fga_evaluate(tree jsonb, arguments jsonb) returns jsonb
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    operator constant text := tree ->> 0;
    a jsonb;
    b jsonb;
    ordering integer;
begin
    if operator = 'value' then
        return tree -> 1;
    elsif operator = 'parameter' then
        return arguments -> (tree ->> 1);
    end if;
    a := permissions._fga_evaluate(tree -> 1, arguments);
    if operator = '!' then
        return to_jsonb(not a::boolean);
    elsif operator = 'timestamp' then
        return permissions._fga_value('timestamp', a);
    end if;
    b := permissions._fga_evaluate(tree -> 2, arguments);
    ordering := case when jsonb_typeof(a) = 'string' then bttextcmp(a #>> '{}' collate "C", b #>> '{}')
                     else jsonb_cmp(a, b) end;
    return to_jsonb(case operator
        when '&&' then a::boolean and b::boolean
        when '||' then a::boolean or b::boolean
        when '.in_cidr' then (a #>> '{}')::inet <<= (permissions._fga_value('cidr', b) #>> '{}')::inet
        when '==' then ordering = 0
        when '!=' then ordering <> 0
        when '<' then ordering < 0
        when '<=' then ordering <= 0
        when '>' then ordering > 0
        when '>=' then ordering >= 0
    end);
end$$;

-- Verdicts are text and sort as 'denied' < 'endless' (a cycle through a gate) < 'error NUMBER message'
-- < 'granted'. So greatest() is their OR and least() their AND, and an error decides nothing else.
create function permissions._fga_condition_verdict(model integer, condition text, context jsonb) returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
    compiled permissions.fga_conditions;
    arguments jsonb;
    unusable text;
begin
    select * into compiled from permissions.fga_conditions c where c.model = model and c.condition = condition;
    select jsonb_object_agg(p.key, argument), string_agg(p.key, ', ') filter (where argument is null)
    into arguments, unusable
    from jsonb_each_text(compiled.parameters) p, permissions._fga_value(p.value, context -> p.key) argument;
    if unusable is not null then
        return format('error 2000 condition %L lacks a valid value for: %s', condition, unusable);
    end if;
    return case permissions._fga_evaluate(compiled.expression, arguments)
        when 'true' then 'granted'
        when 'false' then 'denied'
        else format('error 2000 condition %L met an invalid timestamp or CIDR', condition)
    end;
end$$;

-- Relations: compiling a model --------------------------------------------------------------------

create function permissions._fga_require_name(label text, name text, longest integer) returns void
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    if name is null or name !~ '^[^:#@*\s]+$' or length(name) > longest or name in ('self', 'this') then
        perform permissions._fga_refuse(2056, format('%L is not a valid %s name', name, label));
    end if;
end$$;

create function permissions._fga_add_condition(model integer, name text, definition jsonb) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    parameters jsonb;
    tokens text[] := array(
        select token[1]
        from regexp_matches(definition ->> 'expression', $re$(?x)
            "(?: [^"\\\n] | \\[\\"'nrt] )*" | '(?: [^'\\\n] | \\[\\"'nrt] )*'
            | -?[0-9]*\.?[0-9]+ (?: [eE][-+]?[0-9]+ )? | \.?\w+ | [=!<>]= | && | \|\| | \S $re$, 'g') token);
    parsed record;
begin
    perform permissions._fga_require_name('condition', name, 50);
    if definition ->> 'name' is distinct from name then
        perform permissions._fga_refuse(2056, 'its name differs from its key');
    elsif cardinality(tokens) > 500 then
        perform permissions._fga_refuse(2056, 'its expression has over 500 tokens');
    end if;
    select coalesce(jsonb_object_agg(key, lower(substring(value ->> 'type_name', '^TYPE_NAME_(.*)'))), '{}')
    into parameters
    from jsonb_each(permissions._fga_json(definition -> 'parameters', '{}', 'parameters', 2056));
    perform permissions._fga_refuse(2056, format('parameter %L has an unsupported name or type', key))
    from jsonb_each_text(parameters)
    where key !~ '^(?!(true|false)$)[A-Za-z_]\w*$'
       or coalesce(value, '') not in ('int', 'double', 'bool', 'string', 'timestamp', 'ipaddress');

    parsed := permissions._fga_parse(parameters, 1, tokens);
    if parsed.tokens <> '{}' then
        perform permissions._fga_refuse(2056, format('unexpected %L', parsed.tokens[1]));
    elsif parsed.type <> 'bool' then
        perform permissions._fga_refuse(2056, format('its expression is %s, not bool', parsed.type));
    end if;
    insert into permissions.fga_conditions values (model, name, parameters, parsed.tree);
exception when invalid_parameter_value then
    perform permissions._fga_refuse(2056, format('condition %L: %s', name, sqlerrm));
end$$;

-- Records which subjects the relation `node` accepts in tuples.
create function permissions._fga_add_restrictions(model integer, node text, restrictions jsonb) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
    restriction jsonb;
    target text;
    condition text;
begin
    for restriction in
        select jsonb_array_elements(permissions._fga_json(restrictions, '[]', 'directly_related_user_types', 2056))
    loop
        perform permissions._fga_require_name('type', restriction ->> 'type', 254);
        perform permissions._fga_require_name('relation', restriction ->> 'relation', 50) where restriction ->> 'relation' <> '';
        target := concat(restriction ->> 'type', '#' || nullif(restriction ->> 'relation', ''),
                         case when restriction ->> 'wildcard' is not null then ':*' end);
        condition := coalesce(restriction ->> 'condition', '');
        if condition <> '' and not exists (
            select from permissions.fga_conditions c where c.model = model and c.condition = condition
        ) then
            perform permissions._fga_refuse(2056, format('%s names the undefined condition %L', node, condition));
        end if;
        insert into permissions.fga_kinds
        select coalesce(max(k.kind), 0) + 1, node, target from permissions.fga_kinds k
        on conflict on constraint fga_kinds_node_target_key do nothing;
        insert into permissions.fga_assignable as a
        select model, node, target, k.kind, array[condition]
        from permissions.fga_kinds k where k.node = node and k.target = target
        on conflict on constraint fga_assignable_pkey
        do update set conditions = a.conditions || condition where condition <> all(a.conditions);
        if not found then
            perform permissions._fga_refuse(2056, format('%s lists %s twice', node, target));
        end if;
    end loop;
end$$;

-- Adds the nodes for a rewrite and the steps that leave them. Restrictions must be in place.
create function permissions._fga_add_rewrite(model integer, definition jsonb, node text, rewrite jsonb) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
    relation constant text := split_part(node, ' ', 1);
    prefix constant text := split_part(node, '#', 1) || '#';
    operator constant text := (
        select string_agg(key, ', ') from jsonb_object_keys(permissions._fga_json(rewrite, '{}', relation, 2056)) key);
    body constant jsonb := rewrite -> operator;
    children jsonb;
    operands text[] := '{}';
    tupleset text;
begin
    if cardinality(string_to_array(node, ' ')) > 25 then
        perform permissions._fga_refuse(2056, format('%s nests over 25 deep', relation));
    elsif operator = 'this' then
        insert into permissions.fga_steps
        select model, node, a.target, a.kind, a.conditions, 0,
               case when a.target like '%#%' then 'userset' else 'direct' end
        from permissions.fga_assignable a where a.model = model and a.node = relation;
        if not found then
            perform permissions._fga_refuse(2056, format('%s is assignable but lists no types', relation));
        end if;
    elsif operator = 'computedUserset' then
        perform permissions._fga_require_name('relation', body ->> 'relation', 50);
        operands := array[prefix || (body ->> 'relation')];
    elsif operator = 'tupleToUserset' then
        tupleset := body #>> '{tupleset,relation}';
        if definition #> array['relations', tupleset, 'this'] is null or exists (
            select from permissions.fga_assignable a
            where a.model = model and a.node = prefix || tupleset and a.target ~ '[#*]'
        ) then
            perform permissions._fga_refuse(
                2056, format('%s reads from %L, which must be a direct relation to plain types', relation, tupleset));
        end if;
        perform permissions._fga_require_name('relation', body #>> '{computedUserset,relation}', 50);
        insert into permissions.fga_steps
        select model, node, a.target || '#' || (body #>> '{computedUserset,relation}'), a.kind, a.conditions, 0, 'parent'
        from permissions.fga_assignable a where a.model = model and a.node = prefix || tupleset;
    elsif operator in ('union', 'intersection', 'difference') then
        children := case when operator = 'difference' then jsonb_build_array(body -> 'base', body -> 'subtract')
                         else permissions._fga_json(body -> 'child', '[]', 'child', 2056) end;
        if (select count(*) = 0 or count(distinct child) < count(*) from jsonb_array_elements(children) child) then
            perform permissions._fga_refuse(2056, format('%s has a missing or repeated operand', relation));
        end if;
        for place in 1 .. jsonb_array_length(children) loop
            operands := operands || (node || ' ' || place);
            perform permissions._fga_add_rewrite(model, definition, operands[place], children -> (place - 1));
        end loop;
    else
        perform permissions._fga_refuse(2056, format('%s has the unknown rewrite %L', relation, operator));
    end if;
    insert into permissions.fga_nodes values (model, node, operator, operands);
end$$;

create function permissions._fga_add_type(model integer, definition jsonb) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    type constant text := definition ->> 'type';
    relations constant jsonb := permissions._fga_json(definition -> 'relations', '{}', 'relations', 2056);
begin
    perform permissions._fga_require_name('type', type, 254);
    insert into permissions.fga_nodes values (model, type, 'type'), (model, type || ':*', 'type') on conflict do nothing;
    if not found then
        perform permissions._fga_refuse(2056, format('type %L is defined twice', type));
    end if;
    perform permissions._fga_require_name('relation', key, 50), permissions._fga_add_restrictions(
        model, type || '#' || key, definition #> array['metadata', 'relations', key, 'directly_related_user_types'])
    from jsonb_each(relations);
    perform permissions._fga_add_rewrite(model, definition, type || '#' || key, value) from jsonb_each(relations);
end$$;

-- Refuses a graph with loose ends, or with a relation that no tuples could ever grant.
create function permissions._fga_validate(model integer) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
    defined constant jsonb := (select jsonb_object_agg(n.node, 0) from permissions.fga_nodes n where n.model = model);
    grantable jsonb := '{}';
    more jsonb;
begin
    perform permissions._fga_refuse(2056, format('%s names the undefined %s', split_part(r.node, ' ', 1), min(r.target)))
    from (
        select n.node, unnest(n.operands) from permissions.fga_nodes n where n.model = model
        union all
        select a.node, a.target from permissions.fga_assignable a where a.model = model
    ) r (node, target)
    where not defined ? r.target group by r.node;

    -- Only some of a tupleset's types need have the relation.
    delete from permissions.fga_steps s where s.model = model and not defined ? s.target;

    perform permissions._fga_refuse(2056, format('%s lists types but is not assignable', a.node))
    from (
        select a.node, a.kind from permissions.fga_assignable a where a.model = model
        except
        select split_part(s.node, ' ', 1), s.kind from permissions.fga_steps s where s.model = model and s.style <> 'parent'
    ) a;

    loop
        select jsonb_object_agg(n.node, 0) into more from permissions.fga_nodes n
        where n.model = model and not grantable ? n.node and case
            when n.operator = 'type' then true
            when n.operator in ('intersection', 'difference') then grantable ?& n.operands
            else grantable ?| (n.operands || array(
                select s.target from permissions.fga_steps s where s.model = model and s.node = n.node))
        end;
        exit when more is null;
        grantable := grantable || more;
    end loop;
    perform permissions._fga_refuse(2056, format('no tuple can grant %s', n.node))
    from permissions.fga_nodes n
    where n.model = model and not grantable ? n.node and (n.node not like '% %' or n.operator = 'tupleToUserset'
        and not exists (select from permissions.fga_steps s where s.model = model and s.node = n.node));
end$$;

-- Works out, once, all that the graph alone can tell a query.
create function permissions._fga_flatten(model integer) returns void
language plpgsql set search_path = pg_catalog, pg_temp set jit = off as $$
#variable_conflict use_variable
begin
    with recursive included (node, part, via) as (
        select n.node, n.node, 0 from permissions.fga_nodes n where n.model = model
        union
        select i.node, o.operand, greatest(
            i.via, case when n.operator in ('intersection', 'difference') then least(o.place::integer, 2) end)
        from included i
        join permissions.fga_nodes n on n.model = model and n.node = i.part,
        unnest(n.operands) with ordinality o (operand, place)
    )
    insert into permissions.fga_includes select model, i.part, i.node, min(i.via) from included i group by 2, 3;

    insert into permissions.fga_steps
    select model, i.node, s.target, s.kind, s.conditions, min(i.via), s.style
    from permissions.fga_steps s
    join permissions.fga_includes i on i.model = model and i.part = s.node and i.node <> s.node
    where s.model = model
    group by 2, 3, 4, 5, 7;

    update permissions.fga_nodes n set gates = g.gates
    from (
        select i.node, array_agg(i.part order by i.part) gates
        from permissions.fga_nodes gate join permissions.fga_includes i on i.model = model and i.part = gate.node
        where gate.model = model and gate.operator in ('intersection', 'difference') and i.via = 0
        group by i.node
    ) g
    where n.model = model and n.node = g.node;

    -- A team has few ancestors and may have any number of descendants, so relations that nest through
    -- usersets alone are searched upwards from the subject.
    with recursive reached (node, target, led) as (
        select n.node, n.node, false from permissions.fga_nodes n where n.model = model
        union
        select r.node, s.target, true
        from reached r join permissions.fga_steps s on s.model = model and s.node = r.target
        where s.style <> 'direct' and s.via < 2
    ), summary as (
        select r.node,
               coalesce(array_agg(distinct r.target) filter (where r.led), '{}') reach,
               bool_and(n.gates = '{}' and coalesce(s.conditions, '{""}') = '{""}') plain,
               bool_or(r.led and r.target = r.node) and not bool_or(s.style = 'parent') nests
        from reached r
        join permissions.fga_nodes n on n.model = model and n.node = r.target
        left join permissions.fga_steps s on s.model = model and s.node = r.target
        group by r.node
    ), nesting as materialized (
        select * from summary where nests
    )
    update permissions.fga_nodes n
    set reach = s.reach, plain = s.plain,
        groups = array(select distinct unnest(g.reach) from nesting g where g.node = any(s.reach) order by 1)
    from summary s where n.model = model and n.node = s.node;
end$$;

create function permissions.fga_write_authorization_model(model jsonb) returns text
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
    insert into permissions.fga_models values (number, model);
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

-- The number of the model with this id, or of the newest for null.
create function permissions._fga_model(model_id text) returns integer
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    number integer;
begin
    select model into number from permissions.fga_models
    where model_id is null or model::text = model_id order by model desc limit 1;
    if not found and model_id is null then
        perform permissions._fga_refuse(2020, 'no authorization model has been written');
    elsif not found then
        perform permissions._fga_refuse(2001, format('authorization model %L does not exist', model_id));
    end if;
    return number;
end$$;

create function permissions.fga_read_authorization_model(model_id text default null) returns jsonb
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
declare
    number constant integer := permissions._fga_model(model_id);
begin
    return (select definition || jsonb_build_object('id', model::text) from permissions.fga_models where model = number);
end$$;

-- Relations: tuples -------------------------------------------------------------------------------

-- The place that 'user:anne', 'user:*' or 'team:core#member' stands for; nulls for any other text.
create function permissions._fga_place(name text, out node text, out id text)
language plpgsql immutable set search_path = pg_catalog, pg_temp as $$
begin
    if name ~ '^[^:#\s]+:(?!\*#)[^:#\s]+(#[^:#\s]+)?$' and octet_length(name) <= 512 then
        id := split_part(split_part(name, ':', 2), '#', 1);
        node := split_part(name, ':', 1)
            || case when id = '*' then ':*' else coalesce('#' || nullif(split_part(name, '#', 2), ''), '') end;
    end if;
end$$;

create function permissions._fga_name(node text, id text) returns text
language plpgsql immutable set search_path = pg_catalog, pg_temp as $$
begin
    return case when id = '*' then node
                else split_part(node, '#', 1) || ':' || id || coalesce('#' || nullif(split_part(node, '#', 2), ''), '') end;
end$$;

-- Reads a JSON array of OpenFGA tuple keys and checks them against a model. Without a model, as for
-- deleting, any well-formed tuple will do. Problems are raised as error `number`.
create function permissions._fga_read_keys(model integer, keys jsonb, number integer) returns permissions.fga_tuples[]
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
            when key ->> 'condition' is not null and tuple.condition = '' then 'its condition has no name'
            when model is null then null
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

-- Returns how many of the tuples were there.
create function permissions._fga_delete(keys jsonb) returns bigint
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    tuple permissions.fga_tuples;
    deleted bigint := 0;
begin
    foreach tuple in array coalesce(permissions._fga_read_keys(null, keys, 2000), '{}') loop
        delete from permissions.fga_tuples
        where (object_id, kind, subject_id) = (tuple.object_id, tuple.kind, tuple.subject_id);
        deleted := deleted + found::integer;
    end loop;
    return deleted;
end$$;

-- As in OpenFGA, it is an error to delete a missing tuple or to write one that exists.
create function permissions.fga_write(writes jsonb default null, deletes jsonb default null) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    tuples constant permissions.fga_tuples[] := permissions._fga_read_keys(permissions._fga_model(null), writes, 2000);
    deleted constant bigint := permissions._fga_delete(deletes);
    written bigint;
begin
    if deleted < jsonb_array_length(nullif(deletes, 'null')) then
        perform permissions._fga_refuse(2017, 'a tuple to delete does not exist, or is given twice');
    end if;
    insert into permissions.fga_tuples select * from unnest(tuples) on conflict do nothing;
    get diagnostics written = row_count;
    if written < cardinality(tuples) then
        perform permissions._fga_refuse(2017, 'a tuple to write already exists, or is given twice');
    end if;
end$$;

create function permissions.fga_write_tuple(subject text, relation text, object text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    tuples constant permissions.fga_tuples[] := permissions._fga_read_keys(
        permissions._fga_model(null),
        jsonb_build_array(jsonb_build_object('user', subject, 'relation', relation, 'object', object)), 2000);
begin
    insert into permissions.fga_tuples as t values ((tuples[1]).*)
    on conflict (object_id, kind, subject_id) do update set condition = '', context = null where t.condition <> '';
end$$;

create function permissions.fga_delete_tuple(subject text, relation text, object text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._fga_delete(
        jsonb_build_array(jsonb_build_object('user', subject, 'relation', relation, 'object', object)));
end$$;

create type permissions.fga_tuple as (object text, relation text, subject text, condition jsonb);

-- A null argument matches anything, and the object 'document:' every document.
create function permissions.fga_read(object text default null, relation text default null, subject text default null)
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
           case when t.condition <> '' then
               jsonb_strip_nulls(jsonb_build_object('name', t.condition, 'context', t.context)) end
    from permissions.fga_kinds k join permissions.fga_tuples t using (kind)
    where (object is null or split_part(k.node, '#', 1) = object_type)
      and (id is null or t.object_id = id)
      and (relation is null or split_part(k.node, '#', 2) = relation)
      and (subject is null or k.target = who.node and t.subject_id = who.id)
    order by 1, 2, 3;
end$$;

-- Relations: evaluation ---------------------------------------------------------------------------
--
-- The searches count tuples in the scale of a numeric zero: 0, 0.0, 0.00. These are all equal, so UNION
-- visits a place once, by its shortest path, and ends on cycles, where an integer would make every
-- lap a new row. OFFSET 0, the planner settings and array_position (where = ANY would tempt the
-- planner to the other index) keep each hop one index probe at any table size.

-- Every place that tuples lead to from a start. A check stops at gates and probes for its one subject.
-- Without a subject, the walk goes through gates and to everyone.
create function permissions._fga_walk(request permissions._fga_request, start text, start_id text)
returns table (node text, id text, verdict text, hops integer) language plpgsql stable
set search_path = pg_catalog, pg_temp set plan_cache_mode = force_generic_plan
set jit = off set enable_seqscan = off set enable_memoize = off as $$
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
            select * from permissions.fga_tuples t where s.wanted is null and t.object_id = d.id and t.kind = s.kind
            union all
            select * from permissions.fga_tuples t where t.subject_id = s.wanted and t.object_id = d.id and t.kind = s.kind
            union all
            select * from unnest(request.tuples) t
            where t.subject_id = coalesce(s.wanted, t.subject_id) and t.object_id = d.id and t.kind = s.kind
            offset 0) t
        where t.condition = any(s.conditions)
    )
    select d.node, d.id, d.verdict, scale(d.hops) from down d where d.verdict <> 'denied';
end$$;

-- A quicker check for a plain relation and a subject that is no userset; null if the path that it
-- finds is too long. It goes down from the object as far as the nested groups. Only if one of those has
-- subgroups, which a node prefixed with ':' marks, does it also go up from the subject.
create function permissions._fga_reaches(
    in_model integer, who text, who_id text, goal text, goal_id text, nested text[], spent integer)
returns boolean language plpgsql stable
set search_path = pg_catalog, pg_temp set plan_cache_mode = force_generic_plan
set jit = off set enable_seqscan = off set enable_memoize = off as $$
declare
    wildcard constant text := who || ':*';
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
            where d.node like '%#%' and (t.condition = '' or s.stops)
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
                where t.subject_id = u.id and t.kind = s.kind and t.condition = ''
                offset 0) t
        )
        select scale(hops) + (distance ->> (node || ':' || id))::integer into length
        from up where distance ? (node || ':' || id) limit 1;
    end if;
    return case when length is null then false when spent + length <= 25 then true end;
end$$;

-- The verdict on one place, `spent` tuples into a check. `known` holds the verdict on each gate met
-- so far, and 'endless' for those still being decided.
create function permissions._fga_holds(
    request permissions._fga_request, start text, start_id text, spent integer, inout known jsonb, out verdict text)
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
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
            request.model, request.subject, request.subject_id, goal.node, start_id, goal.groups, spent)
            when true then verdict := 'granted'; return;
            when false then return;
            else null;
        end case;
    end if;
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
                        else coalesce(known ->> key, 'granted') end;
        if place.hops <= 25 and not known ? key then
            known := known || jsonb_build_object(key, 'endless');
            for i in 1 .. cardinality(place.operands) loop
                operand := permissions._fga_holds(request, place.operands[i], place.id, place.hops, known);
                known := operand.known;
                outcome := least(outcome, case
                    when place.operator = 'intersection' or i = 1 then operand.verdict
                    when operand.verdict = 'granted' then 'denied'
                    when operand.verdict = 'denied' then 'granted'
                    else operand.verdict end);
                exit when outcome = 'denied';
            end loop;
            known := known || jsonb_build_object(key, outcome);
        end if;
        verdict := greatest(verdict, least(place.verdict, outcome));
        exit when verdict = 'granted';
    end loop;
end$$;

-- Whether the subject has the relation. Where the answer hangs on an error, that is raised if
-- `loud`, and denies otherwise.
create function permissions._fga_decide(request permissions._fga_request, node text, id text, loud boolean)
returns boolean language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    settled jsonb := '{}';
    earlier jsonb;
    result record;
begin
    -- A gate left undecided by a cycle may be decidable with what was settled after it, so go again.
    loop
        result := permissions._fga_holds(request, node, id, 0, settled);
        exit when result.verdict in ('granted', 'denied');
        earlier := settled;
        select coalesce(jsonb_object_agg(key, value), '{}') into settled
        from jsonb_each_text(result.known) where value in ('granted', 'denied');
        exit when settled = earlier;
    end loop;
    if loud and result.verdict like 'error%' then
        perform permissions._fga_refuse(substr(result.verdict, 7, 4)::integer, substr(result.verdict, 12));
    end if;
    return result.verdict = 'granted';
end$$;

-- The objects that the subject can reach upwards from `origin`, a node that includes the subject's.
-- One is sure if some path to it is short enough and has no condition and no undecided gate.
create function permissions._fga_candidates(request permissions._fga_request, start text, origin text)
returns table (id text, sure boolean) language plpgsql stable
set search_path = pg_catalog, pg_temp set plan_cache_mode = force_generic_plan
set jit = off set enable_seqscan = off set enable_memoize = off as $$
#variable_conflict use_column
declare
    goal permissions.fga_nodes;
begin
    select * into goal from permissions.fga_nodes where model = request.model and node = start;
    -- A gate on the listed objects themselves is decided for all at once, if its later operands are plain.
    if not goal.plain and goal.operator in ('computedUserset', 'intersection', 'difference') and origin not like '%#%'
       and not exists (
           select from permissions.fga_nodes where model = request.model and node = any(goal.operands[2:]) and not plain)
    then
        return query
        select c.id, bool_and(c.sure and (o.place = 1 or goal.operator = 'intersection'))
        from unnest(goal.operands) with ordinality o (node, place), permissions._fga_candidates(request, o.node, origin) c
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
            select t.object_id, t.condition from permissions.fga_tuples t where t.subject_id = u.id and t.kind = s.kind
            union all
            select t.object_id, t.condition from unnest(request.tuples) t
            where request.tuples is not null and t.subject_id = u.id and t.kind = s.kind
            offset 0) t
        where (u.node <> goal.node or u.node = any(goal.reach)) and t.condition = any(s.conditions)
    )
    select u.id, bool_or(u.sure) from up u where u.node = goal.node group by u.id;
end$$;

-- Relations: queries ------------------------------------------------------------------------------

-- A type or relation of a model. If it is missing, the error is `number`, or else says which part is.
create function permissions._fga_node(model integer, node text, number integer default null)
returns permissions.fga_nodes language plpgsql stable set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
declare
    result permissions.fga_nodes;
begin
    select * into result from permissions.fga_nodes n where n.model = model and n.node = node;
    if found and node not like '% %' then
        return result;
    elsif node like '%#%' then
        perform permissions._fga_node(model, split_part(node, '#', 1), number);
        perform permissions._fga_refuse(coalesce(number, 2022), format('relation %L is not in the model', node));
    end if;
    perform permissions._fga_refuse(coalesce(number, 2021), format('type %L is not in the model', node));
end$$;

create function permissions._fga_object(object text, out type text, out id text)
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    select * into type, id from permissions._fga_place(object);
    if type is null or type ~ '[#*]' then
        perform permissions._fga_refuse(2000, format('%L is not an object of the form type:id', left(object, 300)));
    end if;
end$$;

create function permissions._fga_new_request(contextual_tuples jsonb, model_id text, context jsonb)
returns permissions._fga_request language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    request permissions._fga_request;
begin
    request.model := permissions._fga_model(model_id);
    request.context := permissions._fga_json(context, '{}', 'context', 2000);
    if contextual_tuples is not null then
        request.tuples := permissions._fga_read_keys(request.model, contextual_tuples, 2027);
    end if;
    return request;
end$$;

create function permissions._fga_ask_about(request permissions._fga_request, subject text)
returns permissions._fga_request language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    who record := permissions._fga_place(subject);
begin
    if who.node is null then
        perform permissions._fga_refuse(2000, format('%L is not a subject of the form type:id', left(subject, 300)));
    end if;
    request.subject := who.node;
    request.subject_id := who.id;
    request.aliases := array(
        select node from permissions.fga_includes where model = request.model and part = who.node and via = 0);
    if request.aliases = '{}' then
        perform permissions._fga_node(request.model, who.node, 2000);
    end if;
    return request;
end$$;

-- The request of the current subject, without a model; null if there is no subject. The id is
-- never parsed, so no token can pass itself off as a userset.
create function permissions._fga_current_request() returns permissions._fga_request
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
declare
    type constant text := permissions.current_subject_type();
    id constant text := permissions.current_subject_id();
begin
    if id is null or type like '%#%' then
        return null;
    end if;
    return row(null, type, id, array[type], null, '{}')::permissions._fga_request;
end$$;

create function permissions.fga_check(
    subject text, relation text, object text,
    contextual_tuples jsonb default null, model_id text default null, context jsonb default null)
returns boolean language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
declare
    request permissions._fga_request := permissions._fga_new_request(contextual_tuples, model_id, context);
    target record := permissions._fga_object(object);
    goal constant permissions.fga_nodes := permissions._fga_node(request.model, concat(target.type, '#', relation), 2000);
begin
    return permissions._fga_decide(permissions._fga_ask_about(request, subject), goal.node, target.id, true);
end$$;

create function permissions.fga_list_objects(
    subject text, type text, relation text,
    contextual_tuples jsonb default null, model_id text default null, context jsonb default null)
returns setof text language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
declare
    request permissions._fga_request := permissions._fga_new_request(contextual_tuples, model_id, context);
    goal constant permissions.fga_nodes := permissions._fga_node(request.model, concat(type, '#', relation));
begin
    request := permissions._fga_ask_about(request, subject);
    return query
    select type || ':' || c.id collate "default"
    from permissions.fga_includes i, permissions._fga_candidates(request, goal.node, i.node) c
    where i.model = request.model and i.part = request.subject and i.via < 2
      and (i.node = any(goal.reach || goal.node) or i.node not like '%#%')
    group by c.id having bool_or(c.sure) or permissions._fga_decide(request, goal.node, c.id, true);
end$$;

-- A filter is a type, which also finds its wildcard, or a userset such as 'team#member'.
create function permissions.fga_list_users(
    object text, relation text, user_filters text[],
    contextual_tuples jsonb default null, model_id text default null, context jsonb default null)
returns setof text language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
declare
    request permissions._fga_request := permissions._fga_new_request(contextual_tuples, model_id, context);
    target record := permissions._fga_object(object);
    goal constant permissions.fga_nodes := permissions._fga_node(request.model, concat(target.type, '#', relation));
    wanted constant text[] := user_filters || array(select unnest(user_filters) || ':*');
    candidate record;
begin
    if wanted = '{}' then
        perform permissions._fga_refuse(2000, 'user_filters must name a type or a userset');
    end if;
    perform permissions._fga_node(request.model, filter) from unnest(user_filters) filter;
    for candidate in
        select permissions._fga_name(i.part, w.id) name, min(w.verdict) verdict, min(w.hops) hops
        from permissions._fga_walk(request, goal.node, target.id) w
        join permissions.fga_includes i on i.model = request.model and i.part = any(wanted) and i.node = w.node
        group by i.part, w.id
    loop
        if candidate.verdict <> 'granted' then
            perform permissions._fga_refuse(2000, substr(candidate.verdict, 12));
        end if;
        if goal.plain and candidate.hops <= 25
           or permissions._fga_decide(permissions._fga_ask_about(request, candidate.name), goal.node, target.id, true) then
            return next candidate.name;
        end if;
    end loop;
end$$;

-- These three serve row-level security, where one undecidable row must not fail a query: it is denied.
create function permissions.fga_check_current(relation text, object text) returns boolean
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
    if who_id is null or who like '%#%' or object is null then
        return false;
    end if;
    select model, plain, groups into in_model, is_plain, nested from permissions.fga_nodes where newest and node = goal;
    if not found then
        perform permissions._fga_node(permissions._fga_model(null), goal, 2000);
    elsif is_plain then
        allowed := permissions._fga_reaches(in_model, who, who_id, goal, id, nested, 0);
    end if;
    if allowed is not null then
        return allowed;
    end if;
    request := permissions._fga_current_request();
    request.model := in_model;
    return permissions._fga_decide(request, goal, id, false);
end$$;

-- Every list policy runs this, so a plain relation gets a leaner query than that of _fga_candidates.
create function permissions.fga_list_object_ids_current(type text, relation text) returns setof text
language plpgsql stable security definer
set search_path = pg_catalog, pg_temp set plan_cache_mode = force_generic_plan
set jit = off set enable_seqscan = off set enable_memoize = off as $$
declare
    request permissions._fga_request := permissions._fga_current_request();
    goal permissions.fga_nodes;
begin
    if request.subject is null then
        return;
    end if;
    select * into goal from permissions.fga_nodes where newest and node = type || '#' || relation;
    if not found then
        perform permissions._fga_node(permissions._fga_model(null), concat(type, '#', relation));
    end if;
    if not goal.plain then
        request.model := goal.model;
        return query
        select c.id from permissions._fga_candidates(request, goal.node, request.subject) c
        where c.sure or permissions._fga_decide(request, goal.node, c.id, false);
        return;
    end if;
    return query
    with recursive steps as materialized (
        select s.node, s.target, s.kind from permissions.fga_steps s
        where s.node = any(goal.reach || goal.node) and s.model = goal.model
    ), up (node, id, hops) as (
        values (request.subject collate "C", request.subject_id collate "C", 0::numeric), (request.subject || ':*', '*', 0)
        union
        select s.node, t.object_id, u.hops * 1.0
        from up u,
        lateral (select s.node, s.kind from steps s where s.target = u.node and s.node = any(goal.reach) offset 0) s,
        lateral (
            select t.object_id from permissions.fga_tuples t
            where t.subject_id = u.id and t.kind = s.kind and t.condition = ''
            offset 0) t
    )
    -- The last hop finds most of the rows, so it stays out of the recursion.
    select distinct t.object_id
    from up u,
    lateral (select s.kind from steps s where s.target = u.node and s.node = goal.node offset 0) s,
    lateral (
        select t.object_id from permissions.fga_tuples t
        where t.subject_id = u.id and t.kind = s.kind and t.condition = ''
        offset 0) t
    where scale(u.hops) < 25;
end$$;

create function permissions.fga_list_objects_current(type text, relation text) returns setof text
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
begin
    return query select type || ':' || id from permissions.fga_list_object_ids_current(type, relation) id;
end$$;

-- Removing a subject ------------------------------------------------------------------------------

create function permissions._delete_grants(subject_type text, subject_id text)
returns void language plpgsql set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
begin
    perform permissions._require('subject_type', subject_type), permissions._require('subject_id', subject_id);
    delete from permissions.rbac_assignments a where subject_type = 'user' and a.user_id = subject_id;
    delete from permissions.fga_tuples t using permissions.fga_kinds k
    where t.kind = k.kind and t.subject_id = subject_id and split_part(k.target, '#', 1) = subject_type;
    delete from permissions.fga_tuples t using permissions.fga_kinds k
    where t.kind = k.kind and t.object_id = subject_id and split_part(k.node, '#', 1) = subject_type;
end$$;

create function permissions.delete_subject(subject_type text, subject_id text)
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._delete_grants(subject_type, subject_id);
end$$;

call permissions._reset_privileges();
