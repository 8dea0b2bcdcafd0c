-- The functions for row security: they fail closed, and the list agrees with the check.
\ir ../../fixtures/d/cedar.sql
select tap.no_plan();
\set view '''Action::"view"'''

call cedar_t.put('user::"ana"', array['Team::"red"'], '{"admin": false}');
call cedar_t.put('Action::"view"', array['Action::"read"']);
call cedar_t.put('Folder::"sub"', array['Folder::"top"']);
call cedar_t.put('Doc::"a"', array['Folder::"top"', 'Folder::"sub"'], '{"public": true}');
call cedar_t.put('Doc::"b"', array['Folder::"sub"'], '{"public": false}');
call cedar_t.put('Doc::"b\"\\2"', array['Doc::"b"']);
call cedar_t.put('Doc::"c"', attrs => '{"public": true}');
call cedar_t.put('Doc::Page::"p"', array['Doc::"a"']);
call cedar_t.put('Docs::"d"', array['Folder::"top"']);

-- With just these policies: the list of documents, provided that the single checks say the same.
create function visible(variadic policies text[]) returns text language plpgsql as $$
declare
    checked text;
begin
    perform permissions.cedar_delete_policy(n::text) from generate_series(1, 3) n;
    perform permissions.cedar_put_policy(n::text, policy || ';') from unnest(policies) with ordinality p (policy, n);
    select coalesce(string_agg(id, ','), '') into checked from unnest(array['a', 'b', 'b"\2', 'c']) id
    where permissions.cedar_is_authorized_current('Action::"view"', permissions.cedar_uid('Doc', id));
    return case when checked = cedar_t.list('Action::"view"', 'Doc') then checked else 'the list and the checks differ' end;
end$$;

select tap.is(visible('permit (principal, action, resource)'), '', 'with no subject, nothing is allowed');
set permissions.subject_id = 'ana';

select tap.is(visible(policy), want, policy) from (values
    ('permit (principal, action, resource)', 'a,b,b"\2,c'),
    ('permit (principal in Team::"red", action in Action::"read", resource in Folder::"top")', 'a,b,b"\2'),
    ('permit (principal == user::"ana", action == Action::"view", resource == Doc::"b")', 'b'),
    ('permit (principal is user, action, resource is Doc in Doc::"b")', 'b,b"\2'),
    ('permit (principal, action, resource in Doc::"c")', 'c'),
    ('permit (principal == Team::"red", action, resource)', ''),
    ('permit (principal in Team::"blue", action, resource)', ''),
    ('permit (principal is Team, action, resource)', ''),
    ('permit (principal, action == Action::"read", resource)', ''),
    ('permit (principal, action in Action::"edit", resource)', ''),
    ('permit (principal, action, resource == Folder::"top")', ''),
    ('permit (principal, action, resource is Folder)', ''),
    ('permit (principal, action, resource) when { resource.public }', 'a,c'),
    ('permit (principal, action, resource) when { [{a: resource}].contains({a: Doc::"c"}) }', 'c'),
    ('permit (principal, action, resource in Folder::"sub") unless { principal.admin }', 'a,b,b"\2'),
    ('permit (principal, action, resource) when { principal.admin }', ''),
    ('permit (principal, action, resource) when { context.missing }', ''),
    ('forbid (principal, action, resource == Doc::"a") when { resource.public == false }', '')) cases (policy, want);

select tap.is(visible('permit (principal, action, resource)', policy), want, 'all but: ' || policy) from (values
    ('forbid (principal, action, resource)', ''),
    ('forbid (principal, action, resource in Folder::"sub")', 'c'),
    ('forbid (principal, action, resource == Doc::"b")', 'a,b"\2,c'),
    ('forbid (principal, action, resource) when { principal.admin }', 'a,b,b"\2,c'),
    ('forbid (principal, action, resource) when { resource.public }', 'b'),
    ('forbid (principal, action, resource in Doc::"b") when { context.missing }', 'a,c'),
    ('permit (principal, action, resource) when { context.missing }', 'a,b,b"\2,c')) cases (policy, want);

select tap.is(visible('permit (principal, action, resource == Doc::"c")', 'permit (principal, action, resource) when { !resource.public }'),
              'b,c', 'permits add up');
select tap.is(visible('permit (principal, action, resource in Folder::"top")', 'forbid (principal, action, resource) when { resource.public }'),
              'b', 'a forbid with no scope reaches into a permit''s');
select from visible('permit (principal, action, resource in Folder::"top")', 'permit (principal, action, resource == Folder::"unstored")');
select tap.is(cedar_t.list(:view, 'Folder'), 'sub,top,unstored', 'an entity that a permit names need not be stored');
select tap.is(cedar_t.list(:view, 'Doc::Page'), 'p', 'a type in a namespace');

select permissions.cedar_delete_policy('1'), permissions.cedar_delete_policy('2');
select from permissions.cedar_put_template('t', 'permit (principal in Team::"blue", action, resource == ?resource);');
select permissions.cedar_link_template('link', 't', resource => 'Doc::"a"');
select tap.is(cedar_t.list(:view, 'Doc'), '', 'a list heeds the principal that a template fixes');

select from visible('permit (principal == user::"ana", action, resource in Folder::"top") when { resource.public && resource.open }');
set role authenticated;
select tap.is(permissions.cedar_is_authorized_current(action => :view, resource => resource, resource_attrs => attrs), want, description)
from (values
    ('Doc::"a"', '{"open": true}'::jsonb, true, 'given attributes join the stored attributes and parents'),
    ('Doc::"\x61"', '{"open": true}', true, 'however the uid is spelt'),
    ('Doc::"a"', '{"open": true, "public": false}', false, 'a given attribute wins'),
    ('Doc::"a"', null, false, 'given attributes are not kept'),
    ('Folder::"top"', '{"open": true, "public": true}', true, 'the resource need not be stored'),
    (null, null, false, 'a null resource denies')) cases (resource, attrs, want, description);
reset role;

select from visible('permit (principal, action, resource)', 'forbid (principal is Bot, action, resource == Doc::"a")');
set role authenticated;
select tap.is(permissions.cedar_is_authorized_current(null, 'Doc::"a"'), false, 'a null action denies');
select tap.is(cedar_t.list(null, 'Doc') || cedar_t.list(:view, null), '', 'a null argument lists nothing');
set permissions.subject_type = 'Bot';
select tap.set_eq(array(select permissions.cedar_list_resources_current(action => :view, resource_type => 'Doc')),
                  array['b', 'b"\2', 'c'], 'the subject''s type is the principal''s');
set permissions.subject_type = 'not a type';
select tap.is(permissions.cedar_is_authorized_current(:view, 'Doc::"a"'), false, 'a subject type that Cedar cannot name denies');
reset role;

select * from tap.finish();
