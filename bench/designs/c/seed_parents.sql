insert into permissions.containers select 'folder', id, 'org', org_id from bench.folders;

insert into permissions.grants
select 'user', user_id, 'org', role, org_id from bench.roles
union all
select 'user', user_id, 'folder', 'viewer', folder_id from bench.folder_viewers;

alter policy visible on documents using (
    id = any (array(select permissions.accessible_ids('viewer', 'document')::integer))
    or folder_id = any (array(select permissions.accessible_ids('viewer', 'folder')::integer)));
