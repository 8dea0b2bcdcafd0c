-- Prototype c: a model compiled to lookup tables, and team membership materialised.
--
-- Writes do the work so that reads need not: the model and the roles are flattened when they are
-- defined, and `memberships` holds every team that a user is in, however deeply nested.
--
-- The owner may load and change `members`, `nestings`, `grants` and `containers` with any SQL.
-- `memberships` follows.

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

create function permissions._current_user_id() returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    return case permissions.current_subject_type() when 'user' then permissions.current_subject_id() end;
end$$;

-- Teams

create table permissions.members (user_id text not null, team_id text not null, primary key (user_id, team_id));

-- The members of team_id are members of parent_id.
create table permissions.nestings (team_id text not null, parent_id text not null, primary key (team_id, parent_id));

create table permissions.memberships (user_id text not null, team_id text not null, primary key (user_id, team_id));
create index memberships_by_team on permissions.memberships (team_id);

-- Writers take turns on the stripes of the users that they change; nesting takes every stripe. An
-- update, unlike a lock, also fails a writer whose snapshot misses the last turn.
create table permissions.stripes (stripe integer primary key, transaction_id xid8 not null);
insert into permissions.stripes select generate_series(0, 31), '0';

create function permissions._take_turn(users text[]) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
    wanted integer;
begin
    for wanted in
        select hashtext(user_id) & 31 from unnest(users) user_id
        union
        select generate_series(0, 31) where users is null
        order by 1
    loop
        update permissions.stripes set transaction_id = pg_current_xact_id()
        where stripe = wanted and transaction_id <> pg_current_xact_id();
    end loop;
end$$;

create function permissions._refresh(users text[]) returns void
language plpgsql set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
begin
    with recursive wanted (user_id, team_id) as (
        select m.user_id, m.team_id from permissions.members m where m.user_id = any (users)
        union
        select w.user_id, n.parent_id
        from wanted w, lateral (select parent_id from permissions.nestings where team_id = w.team_id offset 0) n
    ), stored as (
        select m.user_id, m.team_id from permissions.memberships m where m.user_id = any (users)
    ), removed as (
        delete from permissions.memberships m using (table stored except table wanted) stale
        where (m.user_id, m.team_id) = (stale.user_id, stale.team_id)
    )
    insert into permissions.memberships table wanted except table stored;
end$$;

create function permissions._after_members_change() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    users text[];
begin
    case tg_op
        when 'INSERT' then users := array(select distinct user_id from new_rows);
        when 'DELETE' then users := array(select distinct user_id from old_rows);
        when 'UPDATE' then users := array(select user_id from old_rows union select user_id from new_rows);
    end case;
    perform permissions._take_turn(users);
    perform permissions._refresh(users);
    return null;
end$$;

create function permissions._after_nestings_change() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    teams text[];
begin
    case tg_op
        when 'INSERT' then teams := array(select team_id from new_rows);
        when 'DELETE' then teams := array(select team_id from old_rows);
        when 'UPDATE' then teams := array(select team_id from old_rows union select team_id from new_rows);
    end case;
    perform permissions._take_turn(null);
    perform permissions._refresh(array(select distinct user_id from permissions.memberships where team_id = any (teams)));
    return null;
end$$;

create function permissions._after_truncate() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._take_turn(null);
    perform permissions._refresh(array(select distinct user_id from permissions.memberships));
    return null;
end$$;

create trigger inserted after insert on permissions.members referencing new table as new_rows
    execute function permissions._after_members_change();
create trigger updated after update on permissions.members referencing old table as old_rows new table as new_rows
    execute function permissions._after_members_change();
create trigger deleted after delete on permissions.members referencing old table as old_rows
    execute function permissions._after_members_change();
create trigger truncated after truncate on permissions.members execute function permissions._after_truncate();
create trigger inserted after insert on permissions.nestings referencing new table as new_rows
    execute function permissions._after_nestings_change();
create trigger updated after update on permissions.nestings referencing old table as old_rows new table as new_rows
    execute function permissions._after_nestings_change();
create trigger deleted after delete on permissions.nestings referencing old table as old_rows
    execute function permissions._after_nestings_change();
create trigger truncated after truncate on permissions.nestings execute function permissions._after_truncate();

create function permissions.add_member(user_id text, team_id text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(user_id, team_id);
    insert into permissions.members values (user_id, team_id) on conflict do nothing;
end$$;

create function permissions.remove_member(user_id text, team_id text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(user_id, team_id);
    delete from permissions.members m where (m.user_id, m.team_id) = (remove_member.user_id, remove_member.team_id);
end$$;

create function permissions.nest_team(team_id text, parent_id text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(team_id, parent_id);
    insert into permissions.nestings values (team_id, parent_id) on conflict do nothing;
end$$;

create function permissions.unnest_team(team_id text, parent_id text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(team_id, parent_id);
    delete from permissions.nestings n where (n.team_id, n.parent_id) = (unnest_team.team_id, unnest_team.parent_id);
end$$;

-- The model

-- `relation` on an object comes with `granted` on the object itself, or on a container above it.
create table permissions.lookups (
    object_type text not null,
    relation text not null,
    above boolean not null,
    granted_type text not null,
    granted text not null,
    primary key (object_type, relation, above, granted_type, granted)
);

-- The model maps each type's relations to those that imply them: "editor" on the same object, or
-- "folder.viewer" granted on any folder above it. It replaces the model before it.
create function permissions.compile_model(model jsonb) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    undefined text;
begin
    perform permissions._require(model::text);
    lock table permissions.lookups in exclusive mode;
    delete from permissions.lookups;
    with recursive found (object_type, relation, above, granted_type, granted) as (
        select type, relation, false, type, relation
        from jsonb_object_keys(model) type, jsonb_object_keys(model -> type) relation
        union
        select f.object_type, f.relation, f.above or source like '%.%',
               case when source like '%.%' then split_part(source, '.', 1) else f.granted_type end,
               split_part(source, '.', -1)
        from found f, jsonb_array_elements_text(model -> f.granted_type -> f.granted) source
        where not (f.above and source like '%.%')
    )
    insert into permissions.lookups table found;

    select l.granted_type || '.' || l.granted into undefined
    from permissions.lookups l where model -> l.granted_type -> l.granted is null;
    if found then
        raise invalid_parameter_value using message = format('the model does not define %s', undefined);
    end if;
end$$;

create table permissions.grants (
    subject_type text not null check (subject_type in ('user', 'team')),
    subject_id text not null,
    object_type text not null,
    relation text not null,
    object_id text not null,
    primary key (subject_type, subject_id, object_type, relation, object_id)
);
create index grants_by_object on permissions.grants (object_type, object_id, relation);

create table permissions.containers (
    object_type text not null,
    object_id text not null,
    container_type text not null,
    container_id text not null,
    primary key (object_type, object_id)
);
create index containers_by_container on permissions.containers
    (container_type, container_id, object_type) include (object_id);

create function permissions.share(subject_type text, subject_id text, relation text, object_type text, object_id text)
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(subject_type, subject_id, relation, object_type, object_id);
    if not exists (
        select from permissions.lookups l where (l.object_type, l.relation) = (share.object_type, share.relation)
    ) then
        raise invalid_parameter_value using message = format('the model does not define %s.%s', object_type, relation);
    end if;
    insert into permissions.grants values (subject_type, subject_id, object_type, relation, object_id)
    on conflict do nothing;
end$$;

create function permissions.unshare(subject_type text, subject_id text, relation text, object_type text, object_id text)
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(subject_type, subject_id, relation, object_type, object_id);
    delete from permissions.grants g
    where (g.subject_type, g.subject_id, g.object_type, g.relation, g.object_id)
        = (unshare.subject_type, unshare.subject_id, unshare.object_type, unshare.relation, unshare.object_id);
end$$;

-- An object has one container at most. Without one, this takes the object out of its own.
create function permissions.move(
    object_type text, object_id text, container_type text default null, container_id text default null)
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(object_type, object_id);
    delete from permissions.containers c where (c.object_type, c.object_id) = (move.object_type, move.object_id);
    if num_nonnulls(container_type, container_id) > 0 then
        perform permissions._require(container_type, container_id);
        insert into permissions.containers values (object_type, object_id, container_type, container_id);
    end if;
end$$;

create function permissions.can(relation text, object_type text, object_id text) returns boolean
language plpgsql stable security definer set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_generic_plan set jit = off as $$
declare
    me text := permissions._current_user_id();
begin
    return exists (
        with recursive sources as (
            select * from permissions.lookups l where (l.object_type, l.relation) = (can.object_type, can.relation)
        ), chain (above, type, id) as (
            select false, can.object_type, can.object_id
            union
            select true, c.container_type, c.container_id
            from chain, lateral (
                select * from permissions.containers c where (c.object_type, c.object_id) = (chain.type, chain.id) offset 0) c
            where c.container_type in (select granted_type from sources where above)
        )
        select from chain join sources s on (s.above, s.granted_type) = (chain.above, chain.type), lateral (
            select * from permissions.grants g
            where (g.object_type, g.object_id, g.relation) = (chain.type, chain.id, s.granted) offset 0) g
        where case g.subject_type
            when 'user' then g.subject_id = me
            else exists (select from permissions.memberships m where (m.user_id, m.team_id) = (me, g.subject_id)) end);
end$$;

create function permissions.accessible_ids(relation text, object_type text) returns setof text
language plpgsql stable security definer set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_generic_plan set jit = off as $$
declare
    me text := permissions._current_user_id();
begin
    return query
    with recursive sources as (
        select * from permissions.lookups l
        where (l.object_type, l.relation) = (accessible_ids.object_type, accessible_ids.relation)
    ), subjects (type, id) as (
        select 'user', me union all select 'team', m.team_id from permissions.memberships m where m.user_id = me
    ), granted as (
        select s.above, s.granted_type, g.object_id from subjects, sources s, lateral (
            select g.object_id from permissions.grants g
            where (g.subject_type, g.subject_id, g.object_type, g.relation)
                = (subjects.type, subjects.id, s.granted_type, s.granted) offset 0) g
    ), open_containers (type, id) as (
        select granted_type, object_id from granted where above
        union
        select kind.granted_type, c.object_id
        from open_containers o, (select distinct granted_type from sources where above) kind, lateral (
            select c.object_id from permissions.containers c
            where (c.container_type, c.container_id, c.object_type) = (o.type, o.id, kind.granted_type) offset 0) c
    )
    select object_id from granted where not above
    union
    select c.object_id from open_containers o, lateral (
        select c.object_id from permissions.containers c
        where (c.container_type, c.container_id, c.object_type) = (o.type, o.id, accessible_ids.object_type) offset 0) c;
end$$;

-- Roles, flattened when created. A role never changes, so neither do its rows.

create table permissions.roles (
    name text primary key,
    includes text[] not null,  -- itself and every role that it inherits
    allows text[] not null
);

create table permissions.assignments (
    user_id text not null,
    role text not null references permissions.roles on delete cascade,
    scope text,
    expires_at timestamptz not null,
    constraint assignments_key unique nulls not distinct (user_id, scope, role)
);

create view permissions.held_roles as
select a.user_id, a.scope, r.includes, r.allows
from permissions.assignments a join permissions.roles r on r.name = a.role
where a.expires_at > statement_timestamp();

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
    insert into permissions.roles values (
        role,
        role || array(select distinct unnest(r.includes) from permissions.roles r where r.name = any (inherits)),
        array(select unnest(create_role.permissions)
              union select unnest(r.allows) from permissions.roles r where r.name = any (inherits)));
end$$;

create function permissions.drop_role(role text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._lock_role(role);
    delete from permissions.roles r where r.name = role;
    if exists (select from permissions.roles r where role = any (r.includes)) then
        raise dependent_objects_still_exist using message = format('other roles inherit role %L', role);
    end if;
end$$;

create function permissions.assign_role(
    user_id text, role text, scope text default null, expires_at timestamptz default null)
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(user_id, role);
    perform permissions._lock_role(role);
    insert into permissions.assignments values (user_id, role, scope, coalesce(expires_at, 'infinity'))
    on conflict on constraint assignments_key do update set expires_at = excluded.expires_at;
end$$;

create function permissions.unassign_role(user_id text, role text, scope text default null) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(user_id, role);
    perform permissions._lock_role(role);
    delete from permissions.assignments a
    where (a.user_id, a.role) = (unassign_role.user_id, unassign_role.role)
      and a.scope is not distinct from unassign_role.scope;
end$$;

create function permissions.has_permission(permission text, scope text default null) returns boolean
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
declare
    me text := permissions._current_user_id();
begin
    return exists (
        select from permissions.held_roles h
        where h.user_id = me and h.scope is not distinct from has_permission.scope and permission = any (h.allows));
end$$;

create function permissions.has_role(role text, scope text default null) returns boolean
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
declare
    me text := permissions._current_user_id();
begin
    return exists (
        select from permissions.held_roles h
        where h.user_id = me and h.scope is not distinct from has_role.scope and role = any (h.includes));
end$$;

create function permissions.scopes_with_permission(permission text) returns setof text
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
declare
    me text := permissions._current_user_id();
begin
    return query
    select distinct h.scope from permissions.held_roles h
    where h.user_id = me and h.scope is not null and permission = any (h.allows);
end$$;

create function permissions.user_permissions(user_id text, scope text default null) returns setof text
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(user_id);
    return query
    select distinct unnest(h.allows) from permissions.held_roles h
    where h.user_id = user_permissions.user_id and h.scope is not distinct from user_permissions.scope
    order by 1;
end$$;

create function permissions.users_with_role(role text, scope text default null) returns setof text
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._lock_role(role);
    return query
    select distinct h.user_id from permissions.held_roles h
    where role = any (h.includes) and h.scope is not distinct from users_with_role.scope
    order by 1;
end$$;

create function permissions.delete_subject(subject_type text, subject_id text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(subject_type, subject_id);
    delete from permissions.grants g
    where (g.subject_type, g.subject_id) = (delete_subject.subject_type, delete_subject.subject_id);
    if subject_type = 'user' then
        delete from permissions.assignments a where a.user_id = subject_id;
        delete from permissions.members m where m.user_id = subject_id;
    elsif subject_type = 'team' then
        delete from permissions.nestings n where subject_id in (n.team_id, n.parent_id);
        delete from permissions.members m where m.team_id = subject_id;
    end if;
end$$;

-- Privileges: everything is the owner's, except questions about the current subject.

revoke all on all functions in schema permissions from public;
grant execute on function
    permissions.current_subject_id, permissions.current_subject_type,
    permissions.has_permission, permissions.has_role, permissions.scopes_with_permission,
    permissions.can, permissions.accessible_ids
to public;
