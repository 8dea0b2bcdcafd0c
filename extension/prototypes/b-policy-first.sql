-- Prototype b: permit and forbid policies over closures that triggers maintain.
--
-- Principals, actions and resources are all entities, written type:id, and each may be in others: a
-- user in a team, an action in a wider one, a document in a folder. A policy names one entity of each
-- kind and covers all that is in them. A request needs a permit and no forbid.
--
-- The owner may load and change `parents` and `policies` with any SQL. `ancestors` follows.

create schema permissions;
grant usage on schema permissions to public;

-- The subject

create function permissions.current_subject_id() returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    return coalesce(
        nullif(nullif(current_setting('request.jwt.claims', true), '')::jsonb ->> 'sub', ''),
        nullif(current_setting('permissions.subject_id', true), ''));
end$$;

create function permissions.current_subject_type() returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    return coalesce(nullif(current_setting('permissions.subject_type', true), ''), 'user');
end$$;

create function permissions._require(variadic arguments text[]) returns void
language plpgsql immutable set search_path = pg_catalog, pg_temp as $$
begin
    if array_position(arguments, null) is not null then
        raise null_value_not_allowed using message = 'a required argument is null';
    end if;
end$$;

create function permissions._principal() returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    return permissions.current_subject_type() || ':' || permissions.current_subject_id();
end$$;

-- Storage

create domain permissions.entity as text check (value like '_%:%');

create table permissions.policies (
    principal permissions.entity not null,
    resource permissions.entity not null,
    action permissions.entity not null,
    effect text not null check (effect in ('permit', 'forbid')),
    expires_at timestamptz not null default 'infinity',
    primary key (principal, resource, action, effect)
);
create index policies_by_resource on permissions.policies (resource, action);

create table permissions.parents (
    entity permissions.entity not null,
    parent permissions.entity not null,
    primary key (entity, parent)
);
create index parents_by_parent on permissions.parents (parent);

-- The transitive closure of `parents`.
create table permissions.ancestors (
    entity text not null,
    ancestor text not null,
    entity_type text not null generated always as (split_part(entity, ':', 1)) stored,
    primary key (entity, ancestor)
);
create index ancestors_by_ancestor on permissions.ancestors (ancestor, entity_type) include (entity);

create table permissions.roles (name text primary key);

-- The closure

create table permissions.hierarchy_writer (transaction_id xid8 not null);
insert into permissions.hierarchy_writer values ('0');

-- Writers take turns. An update, unlike a lock, also fails a writer whose snapshot misses the last turn.
create function permissions._take_turn() returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    update permissions.hierarchy_writer set transaction_id = pg_current_xact_id()
    where transaction_id <> pg_current_xact_id();
end$$;

create function permissions._before_parents_change() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._take_turn();
    return null;
end$$;

-- Recomputes the ancestors of these entities and of all that is in them.
create function permissions._refresh(moved text[]) returns void
language plpgsql set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
begin
    with recursive affected (entity) as (
        select unnest(moved) union select a.entity from permissions.ancestors a where a.ancestor = any (moved)
    ), wanted (entity, ancestor) as (
        select f.entity, p.parent
        from affected f, lateral (select parent from permissions.parents where entity = f.entity offset 0) p
        union
        select w.entity, p.parent
        from wanted w, lateral (select parent from permissions.parents where entity = w.ancestor offset 0) p
    ), stored as (
        select a.entity, a.ancestor from permissions.ancestors a where a.entity = any (array(table affected))
    ), removed as (
        delete from permissions.ancestors a using (table stored except table wanted) stale
        where (a.entity, a.ancestor) = (stale.entity, stale.ancestor)
    )
    insert into permissions.ancestors (entity, ancestor) table wanted except table stored;
end$$;

create function permissions._after_parents_change() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    case tg_op
        when 'INSERT' then perform permissions._refresh(array(select entity::text from new_rows));
        when 'DELETE' then perform permissions._refresh(array(select entity::text from old_rows));
        when 'UPDATE' then perform permissions._refresh(
            array(select entity::text from old_rows union select entity from new_rows));
        when 'TRUNCATE' then delete from permissions.ancestors;
    end case;
    return null;
end$$;

create trigger take_turn before insert or update or delete or truncate on permissions.parents
    execute function permissions._before_parents_change();
create trigger inserted after insert on permissions.parents referencing new table as new_rows
    execute function permissions._after_parents_change();
create trigger updated after update on permissions.parents referencing old table as old_rows new table as new_rows
    execute function permissions._after_parents_change();
create trigger deleted after delete on permissions.parents referencing old table as old_rows
    execute function permissions._after_parents_change();
create trigger truncated after truncate on permissions.parents
    execute function permissions._after_parents_change();

-- An entity and all that it is in.
create function permissions._lineage(of_entity text) returns text[]
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    return of_entity || array(select a.ancestor from permissions.ancestors a where a.entity = of_entity);
end$$;

-- Hierarchy and policies

create function permissions.add_parent(entity text, parent text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(entity, parent);
    perform permissions._take_turn();
    if entity = any (permissions._lineage(parent)) then
        raise invalid_parameter_value using message = format('putting %s in %s would make a cycle', entity, parent);
    end if;
    insert into permissions.parents values (entity, parent) on conflict do nothing;
end$$;

create function permissions.remove_parent(entity text, parent text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(entity, parent);
    delete from permissions.parents p where (p.entity, p.parent) = (remove_parent.entity, remove_parent.parent);
end$$;

create function permissions.put_policy(
    effect text, principal text, action text, resource text, expires_at timestamptz default null)
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(effect, principal, action, resource);
    insert into permissions.policies values (principal, resource, action, effect, coalesce(expires_at, 'infinity'))
    on conflict on constraint policies_pkey do update set expires_at = excluded.expires_at;
end$$;

create function permissions.delete_policy(effect text, principal text, action text, resource text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(effect, principal, action, resource);
    delete from permissions.policies p
    where (p.principal, p.resource, p.action, p.effect)
        = (delete_policy.principal, delete_policy.resource, delete_policy.action, delete_policy.effect);
end$$;

create function permissions._decide(who text, what text, which text) returns boolean
language plpgsql stable set search_path = pg_catalog, pg_temp set plan_cache_mode = force_generic_plan as $$
declare
    principals text[] := permissions._lineage(who);
    actions text[] := permissions._lineage(what);
    resources text[] := permissions._lineage(which);
begin
    return coalesce(bool_and(p.effect = 'permit'), false)
    from permissions.policies p
    where p.principal = any (principals) and p.action = any (actions) and p.resource = any (resources)
      and p.expires_at > statement_timestamp();
end$$;

create function permissions.is_authorized(action text, resource text) returns boolean
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
begin
    return permissions._decide(permissions._principal(), action, resource);
end$$;

create function permissions.list_resource_ids(action text, resource_type text) returns setof text
language plpgsql stable security definer set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_generic_plan set jit = off as $$
declare
    principals text[] := permissions._lineage(permissions._principal());
    actions text[] := permissions._lineage(action);
begin
    return query
    select substr(covered.entity, length(resource_type) + 2)
    from permissions.policies p, lateral (
        select p.resource::text where split_part(p.resource, ':', 1) = resource_type
        union all
        select a.entity from permissions.ancestors a where (a.ancestor, a.entity_type) = (p.resource, resource_type)
        offset 0
    ) covered (entity)
    where p.principal = any (principals) and p.action = any (actions) and p.expires_at > statement_timestamp()
    group by covered.entity
    having bool_and(p.effect = 'permit');
end$$;

create function permissions.delete_subject(subject_type text, subject_id text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    subject text := subject_type || ':' || subject_id;
begin
    perform permissions._require(subject);
    delete from permissions.parents p where subject in (p.entity, p.parent);
    delete from permissions.policies p where p.principal = subject;
end$$;

-- Roles, as groups of actions: permission:read is in role:viewer, which is in its heir role:editor.
-- An assignment permits a user a role on scope:acme, or on app: for the whole application.

create function permissions._scope(scope text) returns text
language plpgsql immutable set search_path = pg_catalog, pg_temp as $$
begin
    return coalesce('scope:' || scope, 'app:');
end$$;

-- The lock keeps the role from being dropped before the caller commits.
create function permissions._lock_role(role text) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(role);
    perform from permissions.roles r where r.name = role for key share;
    if not found then
        raise invalid_parameter_value using message = format('role %L does not exist', role);
    end if;
end$$;

create function permissions.create_role(role text, permissions text[] default '{}', inherits text[] default '{}')
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(variadic array[role, create_role.permissions::text, inherits::text]
        || create_role.permissions || inherits);
    perform permissions._lock_role(parent) from unnest(inherits) parent;
    insert into permissions.roles values (role);
    insert into permissions.parents
    select 'permission:' || name, 'role:' || role from unnest(create_role.permissions) name
    union
    select 'role:' || parent, 'role:' || role from unnest(inherits) parent;
end$$;

create function permissions.drop_role(role text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._lock_role(role);
    delete from permissions.roles r where r.name = role;
    if exists (select from permissions.parents p where p.entity = 'role:' || role) then
        raise dependent_objects_still_exist using message = format('other roles inherit role %L', role);
    end if;
    delete from permissions.parents p where p.parent = 'role:' || role;
    delete from permissions.policies p where p.action = 'role:' || role;
end$$;

create function permissions.assign_role(
    user_id text, role text, scope text default null, expires_at timestamptz default null)
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(user_id, role);
    perform permissions._lock_role(role);
    perform permissions.put_policy('permit', 'user:' || user_id, 'role:' || role, permissions._scope(scope), expires_at);
end$$;

create function permissions.unassign_role(user_id text, role text, scope text default null) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(user_id, role);
    perform permissions._lock_role(role);
    perform permissions.delete_policy('permit', 'user:' || user_id, 'role:' || role, permissions._scope(scope));
end$$;

create function permissions.has_permission(permission text, scope text default null) returns boolean
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
begin
    return permissions._decide(permissions._principal(), 'permission:' || permission, permissions._scope(scope));
end$$;

create function permissions.has_role(role text, scope text default null) returns boolean
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
begin
    return permissions._decide(permissions._principal(), 'role:' || role, permissions._scope(scope));
end$$;

create function permissions.scopes_with_permission(permission text) returns setof text
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
begin
    return query select permissions.list_resource_ids('permission:' || permission, 'scope');
end$$;

create function permissions.user_permissions(user_id text, scope text default null) returns setof text
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(user_id);
    return query
    select distinct substr(p.entity, length('permission:') + 1) from permissions.parents p
    where p.entity like 'permission:%' and permissions._decide('user:' || user_id, p.entity, permissions._scope(scope))
    order by 1;
end$$;

create function permissions.users_with_role(role text, scope text default null) returns setof text
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._lock_role(role);
    return query
    select distinct substr(holder, length('user:') + 1)
    from permissions.policies p,
         unnest(p.principal::text || array(select entity from permissions.ancestors where ancestor = p.principal)) holder
    where p.resource = any (permissions._lineage(permissions._scope(scope))) and holder like 'user:%'
      and permissions._decide(holder, 'role:' || role, permissions._scope(scope))
    order by 1;
end$$;

-- Privileges: everything is the owner's, except questions about the current subject.

revoke all on all functions in schema permissions from public;
grant execute on function
    permissions.current_subject_id, permissions.current_subject_type,
    permissions.has_permission, permissions.has_role, permissions.scopes_with_permission,
    permissions.is_authorized, permissions.list_resource_ids
to public;
