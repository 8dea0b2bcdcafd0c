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

-- delete_subject puts '#' before the condition of a tuple that an exclusion may rest on. No model has such
-- a condition, so the tuple is ignored, except by a search on the subtracted side, which trims the mark.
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
    context jsonb,
    subtracted boolean                -- under an odd number of exclusions; null at the top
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

create function permissions._fga_name(node text, id text) returns text
language plpgsql immutable set search_path = pg_catalog, pg_temp as $$
begin
    return case when id = '*' then node
                else split_part(node, '#', 1) || ':' || id || coalesce('#' || nullif(split_part(node, '#', 2), ''), '') end;
end$$;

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

create type permissions.fga_tuple as (object text, relation text, subject text, condition jsonb);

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

-- Relations: evaluation ---------------------------------------------------------------------------
--
-- The searches count tuples in the scale of a numeric zero: 0, 0.0, 0.00. These are all equal, so UNION
-- visits a place once, by its shortest path, and ends on cycles, where an integer would make every
-- lap a new row. OFFSET 0, the planner settings and array_position (where = ANY would tempt the
-- planner to the other index) keep each hop one index probe at any table size.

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
-- An overlay, "overlaid" in code, is {uid: {"attrs", "tags", "parents"}}. Its parts hide the stored ones,
-- but for a part "extra", whose attributes are added to them. Two more keys say which deletions are
-- assumed: those up to "done" have happened, and those from "undone" on have not.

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

-- Cedar: evaluator --------------------------------------------------------------------------------
--
-- A compiled expression is {"value"}, {"var"} or {"op", "args"}. A request holds the four variables,
-- and under "lineages" those that were already looked up.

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

-- Removing a subject ------------------------------------------------------------------------------
--
-- One fact, such as a membership, can both grant and deny. What a denial may rest on is therefore kept,
-- in a form that grants nothing. The rest is deleted.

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
