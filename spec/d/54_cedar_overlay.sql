-- Entities that come with a request replace the stored ones, for that request alone.
\ir ../../fixtures/d/cedar.sql
select tap.no_plan();

select permissions.cedar_put_entities('[
    {"uid": "user::\"ana\"", "attrs": {"old": 1}, "tags": {"old": 1}, "parents": ["Team::\"old\""]},
    {"uid": "Team::\"new\"", "attrs": {"size": 2}, "parents": ["Org::\"acme\""]}]');
select from (values
    ('old-attr', 'principal has old'), ('old-tag', 'principal.hasTag("old")'), ('old-team', 'principal in Team::"old"'),
    ('new-attr', 'principal has new'), ('new-tag', 'principal.hasTag("new")'), ('size', 'Team::"new" has size'),
    ('other', 'Bot::"b" in Org::"acme"')) cases (id, condition), permissions.cedar_put_policy(id, cedar_t.policy(condition));
select from permissions.cedar_put_policy('scope',
    'permit (principal in Org::"acme", action in Action::"all", resource in Folder::"f");');

create function answer(entities jsonb) returns text
return cedar_t.authz('user::"ana"', 'Action::"view"', 'Doc::"plan"', null, entities);

select tap.is(answer('[]'), 'allow old-attr,old-tag,old-team,size', 'an empty overlay changes nothing');
select tap.is(answer('[{"uid": "user::\"ana\""}]'), 'allow size', 'a bare entity hides all that is stored for it');
select tap.is(answer('[
    {"uid": "user::\"ana\"", "attrs": {"new": 1}, "tags": {"new": 1}, "parents": ["Team::\"new\""]},
    {"uid": "Action::\"view\"", "parents": ["Action::\"all\""]},
    {"uid": "Doc::\"plan\"", "parents": ["Folder::\"f\""]}]'),
    'allow new-attr,new-tag,scope,size', 'scopes and conditions see the overlay, and stored ancestors above it');
select tap.is(answer('[{"uid": "Team::\"old\"", "parents": ["Org::\"acme\""]}, {"uid": "Bot::\"b\"", "parents": ["user::\"ana\""]}]'),
    'allow old-attr,old-tag,old-team,other,size', 'a path may weave between the overlay and the store');
select tap.is(answer(null), 'allow old-attr,old-tag,old-team,size', 'nothing of an overlay is kept');

select cedar_t.gives($$select answer('[{"uid": "Team::\"old\"", "parents": ["user::\"ana\""]}]')$$,
                     '22023 an entity cannot be its own ancestor', 'an overlay cannot close a cycle');
select cedar_t.gives($$select answer('[{"uid": "Team::\"old\"", "parents": ["user::\"ana\""]}, {"uid": "user::\"ana\""}]')$$,
                     'ok', 'a hidden parent is no part of a cycle');
select cedar_t.gives($$select answer('{}')$$, '22023 entities must be a JSON array');

begin read only;
select tap.is(answer('[{"uid": "user::\"ana\""}]'), 'allow size', 'an overlay needs no write');
rollback;

select * from tap.finish();
