-- delete_subject removes a subject's Cedar data with its roles, and nobody else's.
\ir ../../fixtures/d/cedar.sql
select tap.no_plan();

call cedar_t.put('user::"ana"', array['Team::"red"'], '{"vip": true}');
call cedar_t.put('user::"bo"', array['Team::"red"'], '{"vip": true}');
select permissions.rbac_create_role('viewer'), permissions.rbac_assign_role('ana', 'viewer');
select from permissions.cedar_put_template('share', 'permit (principal == ?principal, action, resource);');
select from permissions.cedar_put_template('ban', 'forbid (principal == ?principal, action == Action::"edit", resource);');
select from (values
    ('written', 'permit (principal == user::"ana", action, resource);'),
    ('team', 'permit (principal in Team::"red", action, resource);'),
    ('vip', cedar_t.policy('principal has vip'))) policies (id, policy), permissions.cedar_put_policy(id, policy);
select permissions.cedar_link_template(id, template, principal) from (values
    ('to-ana', 'share', 'user::"ana"'), ('to-bo', 'share', 'user::"bo"'), ('to-bot', 'share', 'Bot::"ana"'),
    ('no-edits', 'ban', 'user::"ana"')) links (id, template, principal);

select tap.is(cedar_t.authz('user::"ana"', 'Action::"view"', 'Doc::"a"'), 'allow team,to-ana,vip,written', 'before');
select permissions.delete_subject(subject_type => 'user', subject_id => 'ana');
select tap.is(cedar_t.authz('user::"ana"', 'Action::"view"', 'Doc::"a"'), 'deny', 'its permits, parents and attributes are gone');
select tap.is(cedar_t.authz('user::"ana"', 'Action::"edit"', 'Doc::"a"'), 'deny no-edits', 'its forbids stay');
select tap.is(array(select permissions.rbac_users_with_role('viewer')), '{}', 'its roles are gone');
select tap.is(cedar_t.authz('user::"bo"', 'Action::"view"', 'Doc::"a"'), 'allow team,to-bo,vip', 'another id keeps everything');
select tap.is(cedar_t.authz('Bot::"ana"', 'Action::"view"', 'Doc::"a"'), 'allow to-bot', 'another type keeps everything');
select cedar_t.gives($$select permissions.delete_subject('service-account', 'x')$$, 'ok', 'a type that Cedar cannot name is no error');

select * from tap.finish();
