select count(permissions.fga_write_tuple(subject, relation, object)) from (
    select 'org:' || org_id, 'org', 'folder:' || id from bench.folders
    union all
    select 'user:' || user_id, role, 'org:' || org_id from bench.roles
    union all
    select 'user:' || user_id, 'viewer', 'folder:' || folder_id from bench.folder_viewers
) facts (subject, relation, object);

alter policy visible on documents using (
    id = any (array(select permissions.fga_list_object_ids_current('document', 'viewer')::integer))
    or folder_id = any (array(select permissions.fga_list_object_ids_current('folder', 'viewer')::integer)));
