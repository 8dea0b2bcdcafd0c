insert into permissions.parents select 'folder:' || id, 'org:' || org_id from bench.folders;

insert into permissions.policies (effect, principal, action, resource)
select 'permit', 'user:' || user_id, 'action:' || role, 'org:' || org_id from bench.roles
union all
select 'permit', 'user:' || user_id, 'action:viewer', 'folder:' || folder_id from bench.folder_viewers;

alter policy visible on documents using (
    id = any (array(select permissions.list_resource_ids('action:viewer', 'document')::integer))
    or folder_id = any (array(select permissions.list_resource_ids('action:viewer', 'folder')::integer)));
