\set user random(1, :users)
select set_config('permissions.subject_id', :user, false);
select id, title from documents order by id limit 50;
