\set user random(1, :users)
select set_config('permissions.subject_id', :user, false);
select count(*) from documents;
