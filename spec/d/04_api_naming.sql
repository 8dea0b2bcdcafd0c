-- The API is exactly these functions, with argument names that callers may rely on.
select tap.plan(2);

create temp view api as
select proname::text, format('%s(%s)', proname, array_to_string(proargnames[:pronargs], ', ')) signature
from pg_proc where pronamespace = 'permissions'::regnamespace and proname !~ '^_';

select tap.set_eq(array(select signature from api), array[
    'current_subject_id()',
    'current_subject_type()',
    'delete_subject(subject_type, subject_id)',
    'rbac_has_permission(permission, scope)',
    'rbac_has_role(role, scope)',
    'rbac_scopes_with_permission(permission)',
    'rbac_create_role(role, permissions, inherits)',
    'rbac_drop_role(role)',
    'rbac_assign_role(user_id, role, scope, expires_at)',
    'rbac_unassign_role(user_id, role, scope)',
    'rbac_user_permissions(user_id, scope)',
    'rbac_users_with_role(role, scope)',
    'fga_check_current(relation, object)',
    'fga_list_objects_current(type, relation)',
    'fga_list_object_ids_current(type, relation)',
    'fga_write_authorization_model(model)',
    'fga_read_authorization_model(model_id)',
    'fga_write(writes, deletes)',
    'fga_write_tuple(subject, relation, object)',
    'fga_delete_tuple(subject, relation, object)',
    'fga_read(object, relation, subject)',
    'fga_check(subject, relation, object, contextual_tuples, model_id, context)',
    'fga_list_objects(subject, type, relation, contextual_tuples, model_id, context)',
    'fga_list_users(object, relation, user_filters, contextual_tuples, model_id, context)',
    'cedar_uid(type, id)',
    'cedar_is_authorized_current(action, resource, resource_attrs)',
    'cedar_list_resources_current(action, resource_type)',
    'cedar_put_policy(policy_id, policy, policy_json)',
    'cedar_delete_policy(policy_id)',
    'cedar_put_template(template_id, template, template_json)',
    'cedar_delete_template(template_id)',
    'cedar_link_template(policy_id, template_id, principal, resource)',
    'cedar_put_entities(entities)',
    'cedar_delete_entities(uids)',
    'cedar_is_authorized(principal, action, resource, context, entities)'
], 'every function without a leading underscore is in the API');

select tap.is(array(select proname from api group by 1 having count(*) > 1), '{}', 'no name is overloaded');

select * from tap.finish();
