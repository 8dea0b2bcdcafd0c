\set user random(1, :users)
\set org random(1, :orgs)
select permissions.rbac_assign_role(:user, 'editor', :org);
