-- pg_permissions: authorization in plain SQL and PL/pgSQL.
--
-- This script loads through CREATE EXTENSION, through pg_tle and as a plain file. Names that start
-- with an underscore are internal. API functions run as their owner, so EXECUTE is the only
-- privilege that a caller needs, and no caller needs one on a table.

create schema permissions;

-- Installation ------------------------------------------------------------------------------------

-- pg_dump skips the rows of an extension's tables unless told otherwise. A plain file needs no telling.
create procedure permissions._keep_in_dumps(variadic relations regclass[])
language sql set search_path = pg_catalog, pg_temp as $$
    select pg_extension_config_dump(relation, '')
    from unnest(relations) relation
    join pg_depend d on d.classid = 'pg_class'::regclass and d.objid = relation and d.deptype = 'e';
$$;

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

-- Removing a subject ------------------------------------------------------------------------------

create function permissions._delete_grants(subject_type text, subject_id text)
returns void language plpgsql set search_path = pg_catalog, pg_temp as $$
#variable_conflict use_variable
begin
    perform permissions._require('subject_type', subject_type), permissions._require('subject_id', subject_id);
    delete from permissions.rbac_assignments a where subject_type = 'user' and a.user_id = subject_id;
end$$;

create function permissions.delete_subject(subject_type text, subject_id text)
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._delete_grants(subject_type, subject_id);
end$$;

call permissions._reset_privileges();
