-- A subject that no tuple can name cannot be blocked, so it gets nothing from a wildcard either.
\ir ../../fixtures/d/fga.sql
call fga_t.define($$
    team#member: [user, user:*]
    doc#blocked: [user]
    doc#public: [user:*, team#member]
    doc#viewer: [user:*] but not blocked
$$, $$
    user:*          public doc:1
    user:*          viewer doc:1
    user:*          member team:all
    team:all#member public doc:1
$$);

-- How many of the three client functions allow, over a plain relation and an exclusion: 6 for all.
create function pg_temp.allows(id text, type text default 'user') returns bigint language plpgsql as $$
begin
    perform set_config('request.jwt.claims', jsonb_build_object('sub', id)::text, true),
            set_config('permissions.subject_type', type, true);
    return (select sum(permissions.fga_check_current(relation, 'doc:1')::int
                       + (select count(*) from permissions.fga_list_objects_current('doc', relation))
                       + (select count(*) from permissions.fga_list_object_ids_current('doc', relation)))
            from unnest('{public,viewer}'::text[]) relation);
end$$;

create temp table unnameable (id, what) as values
    ('google:123', 'a colon'), (':*', 'a colon and a star'), ('a#', 'a hash'), ('a#member', 'the form of a userset'),
    ('a b', 'a space'), (e'a\t', 'a tab'), (e'a\n', 'a line feed at its end'), (' ', 'only a space'),
    (repeat('a', 508), '513 bytes with its type'), (repeat('é', 254), 'fewer characters, but as many bytes');
select tap.plan(53);

select tap.is(pg_temp.allows(id), 0, 'denied: an id with ' || what) from unnameable;
select tap.throws_ok(format(call, 'user:' || id), '22023', format('%s refuses an id with %s', split_part(call, '(', 1), what))
from unnameable, unnest(array[
    $$select permissions.fga_write_tuple(%L, 'blocked', 'doc:1')$$,
    $$select permissions.fga_check(%L, 'viewer', 'doc:1')$$,
    $$select permissions.fga_list_objects(%L, 'doc', 'viewer')$$]) call;
select tap.is(pg_temp.allows('*'), 0, 'denied: the id of the wildcard');
select tap.is(pg_temp.allows(id, type), 0, format('denied: %s of the type %s', id, type))
from (values ('*', 'user:*'), ('a', 'user:*'), ('all', 'team#member')) subjects (id, type);

select tap.is(pg_temp.allows(id), 6, 'allowed: ' || left(id, 20))
from unnest(array['auth0|123', 'a@example.com', 'a*', 'é', repeat('a', 507)]) id;
select permissions.fga_write_tuple('user:' || repeat('a', 507), 'blocked', 'doc:1');
select tap.is(pg_temp.allows(repeat('a', 507)), 3, 'the longest id can be blocked');

-- Whether a wide space is white space depends on the collation, which a caller's column may bring along.
select tap.is(
    fga_t.answer(format($$fga_check(%L collate "C", 'viewer', 'doc:1')$$, e'user:a\u2003b')) = 'true',
    fga_t.answer(format($$fga_write_tuple(%L, 'blocked', 'doc:2')$$, e'user:a\u2003b')) = '',
    'a check accepts the ids that a write does, in any collation');

-- Roles and Cedar can name such an id, so there it works and can be banned.
select permissions.rbac_create_role('viewer'), permissions.rbac_assign_role('google:123', 'viewer');
select from permissions.cedar_put_policy('all', 'permit (principal, action, resource);');
select from permissions.cedar_put_policy('ban', 'forbid (principal == user::"google:123", action, resource == Doc::"2");');
set permissions.subject_id = 'google:123';
select tap.is(permissions.rbac_has_role('viewer'), true, 'an id with a colon holds a role');
select tap.is(
    array(select permissions.cedar_is_authorized_current('Action::"view"', permissions.cedar_uid('Doc', id)) from unnest('{1,2}'::text[]) id),
    '{t,f}', 'and Cedar permits and forbids it');

select * from tap.finish();
