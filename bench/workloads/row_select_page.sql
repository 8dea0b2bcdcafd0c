-- The application narrows the page to the user's organisation; the policy still checks every row.
\set user random(1, :users)
\set org :user % :orgs + 1
select set_config('permissions.subject_id', :user, false);
select id, title from documents where org_id = :org order by id limit 50;
