-- delete_subject lifts no Cedar denial, whatever it rested on, and what it keeps for that grants nothing.
\ir ../../fixtures/d/cedar.sql
select from permissions.cedar_put_template('ban', 'forbid (principal in ?principal, action, resource);');

-- The answer on Doc::"a" for ana, from the check, the client's check and the client's list: 'fff' if all deny.
create function pg_temp.answers() returns text language sql
return concat(cedar_t.authz('user::"ana"', 'Action::"view"', 'Doc::"a"') like 'allow%',
              permissions.cedar_is_authorized_current('Action::"view"', 'Doc::"a"', '{"unrelated": 1}'),
              'a' in (select permissions.cedar_list_resources_current('Action::"view"', 'Doc')));

-- The answers before and after each deletion, under one policy and, if that is a forbid, a permit for all.
create function pg_temp.story(policy text, variadic victims text[]) returns text language plpgsql as $$
declare
    story text;
    victim text;
begin
    perform permissions.cedar_put_policy('all', 'permit (principal, action, resource);') where policy not like 'permit%';
    if policy = 'link' then
        perform permissions.cedar_link_template('p', 'ban', 'Team::"outer"');
    else
        perform permissions.cedar_delete_template('ban'), permissions.cedar_put_policy('p', policy || ';');
    end if;
    story := pg_temp.answers();
    foreach victim in array victims loop
        perform permissions.delete_subject(split_part(victim, ' ', 1), split_part(victim, ' ', 2));
        story := story || ' ' || pg_temp.answers();
    end loop;
    raise sqlstate 'UNDO0';
exception when sqlstate 'UNDO0' then
    return story;
end$$;

select permissions.cedar_put_entities($$[
    {"uid": "user::\"ana\"", "parents": ["Team::\"inner\"", "Team::\"staff\""], "tags": {"flag": "red"},
     "attrs": {"suspended": true, "level": 1, "email": "ana@example.com"}},
    {"uid": "user::\"bo\"", "parents": ["Team::\"left\""], "attrs": {"suspended": true, "locked": false}},
    {"uid": "Team::\"inner\"", "parents": ["Team::\"outer\""]},
    {"uid": "Action::\"view\"", "parents": ["Action::\"read\""]},
    {"uid": "Folder::\"mid\"", "parents": ["Vault::\"top\""]},
    {"uid": "Doc::\"a\"", "parents": ["Folder::\"mid\""],
     "attrs": {"secret": true, "owner": {"__entity": {"type": "user", "id": "bo"}}}}]$$);
set permissions.subject_id = 'ana';
select tap.no_plan();

select tap.is(pg_temp.story(policy, victim), 'fff fff', format('still denied without %s: %s', victim, policy))
from (values
    ('forbid (principal in Team::"outer", action, resource)', '{user ana,Team inner,Team outer}'),
    ('link', '{user ana,Team outer}'),
    ('forbid (principal is user in Team::"outer", action, resource)', '{user ana}'),
    ('forbid (principal, action in Action::"read", resource)', '{Action view,Action read}'),
    ('forbid (principal, action, resource in Vault::"top")', '{Folder mid,Vault top}'),
    ('forbid (principal, action, resource) when { principal in Team::"outer" }', '{user ana,Team inner}'),
    ('forbid (principal, action, resource) when { principal is user in Team::"outer" }', '{user ana}'),
    ('forbid (principal, action, resource) when { principal.suspended }', '{user ana}'),
    ('forbid (principal, action, resource) when { principal has suspended }', '{user ana}'),
    ('forbid (principal, action, resource) when { principal.hasTag("flag") }', '{user ana}'),
    ('forbid (principal, action, resource) when { resource has secret }', '{Doc a}'),
    ('forbid (principal, action, resource) when { resource has owner.suspended }', '{user bo}'),
    ('forbid (principal, action, resource) when { resource.owner in Team::"left" }', '{user bo,Team left}'),
    ('permit (principal, action, resource) unless { principal in Team::"outer" }', '{user ana,Team inner,Team outer}'),
    ('permit (principal, action, resource) unless { principal has level && principal.level < 2 }', '{user ana}'),
    ('permit (principal, action, resource) unless { resource in Vault::"top" }', '{Folder mid}'),
    ('permit (principal, action, resource) unless { user::"bo" has suspended }', '{user bo}')
) cases (policy, victims), unnest(victims::text[]) victim;

select tap.is(pg_temp.story(policy, variadic victims::text[]), wanted, description) from (values
    ('permit (principal, action, resource) when { principal in Team::"staff" }', '{user ana}', 'ttt fff', 'a kept parent grants nothing'),
    ('permit (principal, action, resource) when { principal.level == 1 }', '{user ana}', 'ttt fff', 'nor does a kept attribute'),
    ('permit (principal, action, resource in Vault::"top") when { principal in principal }', '{Folder mid}', 'ttt fff',
     'nor a kept child'),
    ('forbid (principal, action, resource) unless { principal in Team::"staff" }', '{user ana}', 'ttt fff', 'an exemption goes'),
    ('forbid (principal, action, resource) when { resource.owner has locked && resource.owner.locked }', '{user bo}', 'ttt ttt',
     'a forbid that did not apply still does not'),
    ('permit (principal, action, resource) when { principal in Team::"inner" || principal in Team::"staff" }', '{Team inner}',
     'ttt ttt', 'another way in stays open'),
    ('permit (principal, action, resource) when { principal in Team::"staff" || !(principal in Team::"inner") }',
     '{Team staff,Team inner}', 'ttt fff fff', 'a second deletion does not lift the denial that the first one made')
) cases (policy, victims, wanted, description);

select from permissions.cedar_delete_template('ban');
begin;
select from permissions.cedar_put_policy('p', 'permit (principal in Team::"staff", action, resource);');
select permissions.delete_subject('user', 'ana');
select tap.is((select count(*) from permissions.cedar_deleted_entities) + (select count(*) from permissions.cedar_deleted_parents), 0,
              'nothing is kept that no policy could deny by');
rollback;

select from permissions.cedar_put_policy('all', 'permit (principal, action, resource);');
select from permissions.cedar_put_policy('team', 'forbid (principal in Team::"outer", action, resource);');
select from permissions.cedar_put_policy('flag', 'forbid (principal, action, resource) when { principal has suspended };');
select permissions.delete_subject('user', 'ana'), permissions.delete_subject('user', 'ana');
select tap.is((attrs, tags)::text, '("{""suspended"": true}",{})', 'only the attributes that a condition names are kept')
from permissions.cedar_deleted_entities;
select tap.is(cedar_t.authz('user::"ana"', 'Action::"view"', 'Doc::"a"'), 'deny flag,team', 'the forbids are the reasons');
select tap.is(cedar_t.authz('user::"ana"', 'Action::"view"', 'Doc::"a"', entities => jsonb_build_array(cedar_t.entity('user::"ana"'))),
              'allow all', 'an entity of the request replaces what was kept');
begin;
call cedar_t.put('user::"ana"');
select tap.is(pg_temp.answers(), 'ttt', 'storing the entity again starts it afresh');
rollback;
begin;
select permissions.cedar_delete_entities('["user::\"ana\""]');
select tap.is(pg_temp.answers(), 'ttt', 'cedar_delete_entities erases what was kept');
rollback;
begin;
insert into permissions.cedar_entities values ('user::"ana"', '{"suspended": true}', '{}');  -- as a writer with an old snapshot would
select cedar_t.gives($$select permissions.delete_subject('user', 'ana')$$, 'ok', 'an entity that is both stored and kept can be deleted');
rollback;
select permissions.delete_subject('Team', 'outer');
select cedar_t.gives($$call cedar_t.put('Team::"outer"', array['Team::"inner"'])$$, 'ok', 'a kept parent makes no cycle');

select * from tap.finish();
