-- Prototype a: one tuple table, walked when read.
--
-- Every fact is a tuple "subject has relation on object", and nothing is derived from it. A write is
-- one row. A check walks down from the object, and a list walks up from the subject.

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

-- Storage

create table permissions.tuples (
    object_type text not null,
    object_id text not null,
    relation text not null,
    subject_type text not null,
    subject_id text not null,
    subject_relation text not null default '',  -- 'member' in team:eng#member
    expires_at timestamptz not null default 'infinity',
    primary key (object_type, object_id, relation, subject_relation, subject_type, subject_id)
);
create index tuples_by_subject on permissions.tuples
    (subject_type, subject_id, subject_relation, object_type, relation);

-- One row for each source given to define_relation, with '' for the parts that it lacks.
create table permissions.rules (
    object_type text not null,
    relation text not null,
    via text not null,
    source_type text not null,
    source_relation text not null,
    primary key (object_type, relation, via, source_type, source_relation)
);

-- Every userset whose members have the relation on the object, itself included.
create function permissions._usersets(of_type text, of_id text, of_relation text)
returns table (object_type text, object_id text, relation text)
language plpgsql stable rows 10 set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_generic_plan set jit = off as $$
begin
    return query
    with recursive reached (object_type, object_id, relation) as (
        select of_type, of_id, of_relation
        union
        select step.* from reached, lateral (
            select t.subject_type, t.subject_id, t.subject_relation
            from permissions.tuples t
            where (t.object_type, t.object_id, t.relation) = (reached.object_type, reached.object_id, reached.relation)
              and t.subject_relation > ''
            union all
            select reached.object_type, reached.object_id, r.source_relation
            from permissions.rules r
            where (r.object_type, r.relation, r.source_type) = (reached.object_type, reached.relation, '')
            union all
            select t.subject_type, t.subject_id, r.source_relation
            from permissions.rules r
            join permissions.tuples t
              on (t.object_type, t.object_id, t.relation, t.subject_relation, t.subject_type)
               = (reached.object_type, reached.object_id, r.via, '', r.source_type)
            where (r.object_type, r.relation) = (reached.object_type, reached.relation) and r.via > ''
        ) step
    )
    select * from reached;
end$$;

-- Relations

-- Each source is one way to have the relation:
--   user                  a tuple that names a user
--   team#member           a tuple that names the members of a team
--   #editor               another relation on the same object
--   parent>folder#viewer  viewer on the folder that the object's parent tuple names
create function permissions.define_relation(object_type text, relation text, sources text[]) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    source text;
    parts text[];
begin
    perform permissions._require(object_type, relation, sources::text);
    if object_type in ('role', 'permission', 'scope', 'app') then
        raise invalid_parameter_value using message = format('type %L is reserved for roles', object_type);
    end if;
    foreach source in array sources loop
        parts := regexp_match(source, '^(?:(\w+)>(?=\w+#))?(\w*)(?:#(\w+))?$');
        if parts is null or source = '' then
            raise invalid_parameter_value using message = format('cannot read the source %L', source);
        end if;
        insert into permissions.rules
        values (object_type, relation, coalesce(parts[1], ''), parts[2], coalesce(parts[3], ''))
        on conflict do nothing;
    end loop;
end$$;

create function permissions._parse(reference text, out type text, out id text, out relation text)
language plpgsql immutable set search_path = pg_catalog, pg_temp as $$
begin
    type := split_part(reference, ':', 1);
    id := split_part(substr(reference, length(type) + 2), '#', 1);
    relation := split_part(reference, '#', 2);
    if type = '' or id = '' then
        raise invalid_parameter_value using message = format('%L is not of the form type:id', reference);
    end if;
end$$;

create function permissions.write_tuple(subject text, relation text, object text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    s record := permissions._parse(subject);
    o record := permissions._parse(object);
begin
    perform permissions._require(subject, relation, object);
    if not exists (
        select from permissions.rules r
        where (r.object_type, r.relation, r.via, r.source_type, r.source_relation)
            = (o.type, write_tuple.relation, '', s.type, s.relation)
    ) then
        raise invalid_parameter_value using message = format('%s cannot be %s of %s', subject, relation, object);
    end if;
    insert into permissions.tuples values (o.type, o.id, relation, s.type, s.id, s.relation) on conflict do nothing;
end$$;

create function permissions.delete_tuple(subject text, relation text, object text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    s record := permissions._parse(subject);
    o record := permissions._parse(object);
begin
    perform permissions._require(subject, relation, object);
    delete from permissions.tuples t
    where (t.object_type, t.object_id, t.relation, t.subject_relation, t.subject_type, t.subject_id)
        = (o.type, o.id, delete_tuple.relation, s.relation, s.type, s.id);
end$$;

create function permissions.has_relation(relation text, object text) returns boolean
language plpgsql stable security definer set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_generic_plan as $$
declare
    o record := permissions._parse(object);
    my_type text := permissions.current_subject_type();
    my_id text := permissions.current_subject_id();
begin
    return exists (
        select from permissions._usersets(o.type, o.id, has_relation.relation) u, lateral (
            select from permissions.tuples t
            where (t.object_type, t.object_id, t.relation, t.subject_relation, t.subject_type, t.subject_id)
                = (u.object_type, u.object_id, u.relation, '', my_type, my_id)
            limit 1) held);
end$$;

create function permissions.list_object_ids(type text, relation text) returns setof text
language plpgsql stable security definer set search_path = pg_catalog, pg_temp
set plan_cache_mode = force_generic_plan set jit = off as $$
declare
    my_type text := permissions.current_subject_type();
    my_id text := permissions.current_subject_id();
begin
    return query
    -- Only the rules that can lead to the answer: listing folders must not visit their documents.
    with recursive useful as (
        select r.* from permissions.rules r where (r.object_type, r.relation) = (type, list_object_ids.relation)
        union
        select r.* from useful u join permissions.rules r
          on (r.object_type, r.relation) = (coalesce(nullif(u.source_type, ''), u.object_type), u.source_relation)
    ), reached (object_type, object_id, relation) as (
        select my_type, my_id, ''
        union
        select u.object_type, step.object_id, u.relation
        from reached
        join useful u
          on (coalesce(nullif(u.source_type, ''), u.object_type), u.source_relation)
           = (reached.object_type, reached.relation),
        lateral (
            select reached.object_id where u.source_type = ''
            union all
            select t.object_id from permissions.tuples t
            where (t.subject_type, t.subject_id, t.object_type) = (u.source_type, reached.object_id, u.object_type)
              and t.subject_relation = case u.via when '' then u.source_relation else '' end
              and t.relation = case u.via when '' then u.relation else u.via end
            offset 0
        ) step
    )
    select reached.object_id from reached
    where (reached.object_type, reached.relation) = (type, list_object_ids.relation);
end$$;

create function permissions.delete_subject(subject_type text, subject_id text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(subject_type, subject_id);
    delete from permissions.tuples t
    where (t.subject_type, t.subject_id) = (delete_subject.subject_type, delete_subject.subject_id);
end$$;

-- Roles, as tuples:
--   app:                defines  role:editor          the role exists
--   role:editor#holder  holder   permission:edit      it has a permission
--   role:editor#holder  holder   role:viewer          it inherits another role
--   user:bob            editor   scope:acme, or app:  an assignment

-- The lock keeps the role from being dropped before the caller commits.
create function permissions._lock_role(role text) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(role);
    perform from permissions.tuples t
    where (t.object_type, t.object_id, t.relation) = ('role', role, 'defines') for key share;
    if not found then
        raise invalid_parameter_value using message = format('role %L does not exist', role);
    end if;
end$$;

create function permissions._scope_type(scope text) returns text language sql immutable
set search_path = pg_catalog, pg_temp
return case when scope is null then 'app' else 'scope' end;

-- Where a user holds a role or a permission; null stands for the whole application.
create function permissions._scopes(held_type text, held text, of_user text) returns setof text
language plpgsql stable rows 10 set search_path = pg_catalog, pg_temp as $$
declare
    roles text[] := array(
        select u.object_id from permissions._usersets(held_type, held, 'holder') u where u.object_type = 'role');
begin
    return query
    select distinct case t.object_type when 'scope' then t.object_id end
    from permissions.tuples t
    where (t.subject_type, t.subject_id, t.subject_relation) = ('user', of_user, '')
      and t.object_type in ('app', 'scope') and t.relation = any (roles)
      and t.expires_at > statement_timestamp();
end$$;

create function permissions._current_user_id() returns text
language plpgsql stable set search_path = pg_catalog, pg_temp as $$
begin
    return case permissions.current_subject_type() when 'user' then permissions.current_subject_id() end;
end$$;

create function permissions.create_role(role text, permissions text[] default '{}', inherits text[] default '{}')
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(variadic array[role, create_role.permissions::text, inherits::text]
        || create_role.permissions || inherits);
    perform permissions._lock_role(parent) from unnest(inherits) parent;
    insert into permissions.tuples values ('role', role, 'defines', 'app', '');
    insert into permissions.tuples
    select 'permission', name, 'holder', 'role', role, 'holder' from unnest(create_role.permissions) name
    union
    select 'role', parent, 'holder', 'role', role, 'holder' from unnest(inherits) parent;
end$$;

create function permissions.drop_role(role text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._lock_role(role);
    delete from permissions.tuples t where (t.object_type, t.object_id, t.relation) = ('role', role, 'defines');
    if exists (select from permissions.tuples t where (t.object_type, t.object_id) = ('role', role)) then
        raise dependent_objects_still_exist using message = format('other roles inherit role %L', role);
    end if;
    delete from permissions.tuples t
    where (t.subject_type, t.subject_id) = ('role', role) or (t.object_type in ('app', 'scope') and t.relation = role);
end$$;

create function permissions.assign_role(
    user_id text, role text, scope text default null, expires_at timestamptz default null)
returns void language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(user_id, role);
    perform permissions._lock_role(role);
    insert into permissions.tuples
    values (permissions._scope_type(scope), coalesce(scope, ''), role, 'user', user_id, '', coalesce(expires_at, 'infinity'))
    on conflict on constraint tuples_pkey do update set expires_at = excluded.expires_at;
end$$;

create function permissions.unassign_role(user_id text, role text, scope text default null) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(user_id, role);
    perform permissions._lock_role(role);
    delete from permissions.tuples t
    where (t.object_type, t.object_id, t.relation, t.subject_relation, t.subject_type, t.subject_id)
        = (permissions._scope_type(scope), coalesce(scope, ''), role, '', 'user', user_id);
end$$;

create function permissions.has_permission(permission text, scope text default null) returns boolean
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
begin
    return exists (
        select from permissions._scopes('permission', permission, permissions._current_user_id()) s
        where s is not distinct from scope);
end$$;

create function permissions.has_role(role text, scope text default null) returns boolean
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
begin
    return exists (
        select from permissions._scopes('role', role, permissions._current_user_id()) s
        where s is not distinct from scope);
end$$;

create function permissions.scopes_with_permission(permission text) returns setof text
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
begin
    return query
    select s from permissions._scopes('permission', permission, permissions._current_user_id()) s where s is not null;
end$$;

create function permissions.user_permissions(user_id text, scope text default null) returns setof text
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._require(user_id);
    return query
    select name from (select distinct object_id from permissions.tuples where object_type = 'permission') known (name)
    where exists (
        select from permissions._scopes('permission', name, user_id) s where s is not distinct from scope)
    order by 1;
end$$;

create function permissions.users_with_role(role text, scope text default null) returns setof text
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    perform permissions._lock_role(role);
    return query
    select distinct t.subject_id
    from permissions._usersets('role', role, 'holder') heir
    join permissions.tuples t
      on (t.object_type, t.object_id, t.relation) = (permissions._scope_type(scope), coalesce(scope, ''), heir.object_id)
    where t.expires_at > statement_timestamp()
    order by 1;
end$$;

-- Privileges: everything is the owner's, except questions about the current subject.

revoke all on all functions in schema permissions from public;
grant execute on function
    permissions.current_subject_id, permissions.current_subject_type,
    permissions.has_permission, permissions.has_role, permissions.scopes_with_permission,
    permissions.has_relation, permissions.list_object_ids
to public;
