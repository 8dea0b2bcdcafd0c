-- Templates authorize only through links, and links follow their template.
\ir ../../fixtures/d/cedar.sql
select tap.no_plan();
\set request '''user::"ana"'', ''Action::"view"'', ''Doc::"plan"'''

call cedar_t.put('user::"ana"', array['Team::"red"']);
call cedar_t.put('Doc::"plan"', array['Folder::"q1"']);
select tap.is(
    permissions.cedar_put_template(template_id => 'share',
        template => 'permit (principal in ?principal, action, resource is Doc in ?resource);') -> 'resource',
    '{"op": "is", "entity_type": "Doc", "in": {"slot": "?resource"}}', 'storing a template returns its JSON form');
select tap.is(cedar_t.authz(:request), 'deny', 'a template alone allows nothing');

select permissions.cedar_link_template(policy_id => 'red', template_id => 'share', principal => 'Team::"red"', resource => 'Folder::"q\x31"');
select permissions.cedar_link_template('own', 'share', 'user::"ana"', 'Doc::"plan"');
select permissions.cedar_link_template('elsewhere', 'share', 'user::"ana"', 'Doc::"other"');
select tap.is(cedar_t.authz(:request), 'allow own,red', 'the links in scope are the reasons');
select tap.is(cedar_t.authz('user::"bo"', 'Action::"view"', 'Doc::"plan"'), 'deny', 'a link is for its principal alone');

select from permissions.cedar_put_template(template_id => 'share', template_json => '{
    "effect": "forbid", "principal": {"op": "==", "slot": "?principal"}, "action": {"op": "All"},
    "resource": {"op": "==", "slot": "?resource"}, "conditions": [{"kind": "when", "body": {"Value": true}}]}');
select tap.is(cedar_t.authz(:request), 'deny own', 'links take on the effect and scope of a replaced template');

select from permissions.cedar_put_template('who', 'permit (principal == ?principal, action, resource in Folder::"q1");');
select from permissions.cedar_put_template('what', 'permit (principal in Team::"red", action, resource == ?resource);');
select permissions.cedar_link_template('own', 'who', principal => 'user::"ana"');
select permissions.cedar_link_template('red', 'what', resource => 'Doc::"plan"');
select tap.is(cedar_t.authz(:request), 'allow own,red', 'linking an id again replaces the link');
select tap.is(cedar_t.authz('user::"ana"', 'Action::"view"', 'Doc::"loose"'), 'deny', 'a template''s own resource still limits');
select tap.is(cedar_t.authz('user::"bo"', 'Action::"view"', 'Doc::"plan"'), 'deny', 'a template''s own principal still limits');

select from permissions.cedar_put_policy('who', 'permit (principal, action, resource);');
select cedar_t.gives('select permissions.' || call, outcome) from (values
    ($$cedar_link_template('p', 'missing', 'A::"a"')$$, '22023 unknown template: missing'),
    ($$cedar_link_template('p', 'share', 'A::"a"')$$, '22023 a link fills exactly the slots of its template: principal, resource'),
    ($$cedar_link_template('p', 'share', null, 'A::"a"')$$, '22023 a link fills'),
    ($$cedar_link_template('p', 'who', 'A::"a"', 'A::"a"')$$, '22023 a link fills'),
    ($$cedar_link_template('p', 'what', 'A::"a"', 'A::"a"')$$, '22023 a link fills'),
    ($$cedar_link_template('p', 'who', '')$$, '22023 not an entity uid'),
    ($$cedar_link_template('p', 'what', null, '')$$, '22023 not an entity uid'),
    ($$cedar_link_template('who', 'who', 'A::"a"')$$, '23505 the id ''who'' belongs to a written policy'),
    ($$cedar_put_policy('own', 'permit (principal, action, resource);')$$, '23505 the id ''own'' belongs to a template link'),
    ($$cedar_put_policy('p', 'permit (principal == ?principal, action, resource);')$$, '22023 a template must have a slot'),
    ($$cedar_put_template('t', 'permit (principal, action, resource);')$$, '22023 a template must have a slot'),
    ($$cedar_put_template('who', 'permit (principal, action, resource == ?resource);')$$, '2BP01 template ''who'' has links'),
    ($$cedar_delete_template('who')$$, '2BP01 template ''who'' has links'),
    ($$cedar_delete_template('missing')$$, 'ok')) cases (call, outcome);

select permissions.cedar_delete_policy('who');
select tap.is(cedar_t.authz(:request), 'allow own,red', 'deleting a policy spares the template of the same name');
select from permissions.cedar_put_policy('who', 'permit (principal, action, resource);');
select permissions.cedar_delete_policy('own');
select tap.is(cedar_t.authz(:request), 'allow red,who', 'deleting a link spares the policy named like its template');
select cedar_t.gives($$select permissions.cedar_put_template('who', 'permit (principal, action, resource == ?resource);')$$,
                     'ok', 'a template without links may change its slots');
select permissions.cedar_delete_template(template_id => 'who');
select cedar_t.gives($$select permissions.cedar_link_template('p', 'who', 'A::"a"')$$, '22023 unknown template',
                     'a deleted template is gone, and a policy is no template');
select tap.is(cedar_t.authz(:request), 'allow red,who', 'deleting a template spares the others, and the policy of the same name');

select * from tap.finish();
