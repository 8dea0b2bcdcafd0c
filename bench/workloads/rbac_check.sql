\set user random(1, :users)
\set org :user % :orgs + 1
select set_config('permissions.subject_id', :user, false);
select permissions.has_permission('documents.edit', :org);
