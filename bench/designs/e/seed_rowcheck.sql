-- One condition on the row's organisation takes the place of the links to organisations.
select count(permissions.cedar_delete_policy(concat_ws('/', 'org', org_id, user_id))) from bench.roles;
select permissions.cedar_put_policy('own-org', $$
    permit (principal, action == Action::"viewer", resource is document)
    when { principal has orgs && principal.orgs.contains(resource.org) };
$$);

alter policy visible on documents using (permissions.cedar_is_authorized_current(
    'Action::"viewer"', permissions.cedar_uid('document', id::text), jsonb_build_object('org', org_id)));
