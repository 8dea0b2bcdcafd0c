\set user random(1, :users)
\set org :user % :orgs + 1
select set_config('permissions.subject_id', :user, false);
select permissions.cedar_is_authorized_current('Action::"documents.edit"', permissions.cedar_uid('org', :org));
