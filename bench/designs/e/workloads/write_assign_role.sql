\set user random(1, :users)
\set org random(1, :orgs)
select permissions.cedar_link_template(
    'new/' || :user, 'role/editor', permissions.cedar_uid('user', :user), permissions.cedar_uid('org', :org));
