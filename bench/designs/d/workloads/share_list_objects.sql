\set user random(1, :users)
select set_config('permissions.subject_id', :user, false);
select count(*) from permissions.fga_list_object_ids_current('document', 'viewer');
