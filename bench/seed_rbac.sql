\ir ../fixtures/rbac_roles.sql
select count(permissions.assign_role(user_id::text, role, org_id::text)) from bench.roles;
grant execute on function permissions.assign_role to authenticated;

create policy visible on documents for select
    using (org_id = any (array(select permissions.scopes_with_permission('documents.read')::integer)));
