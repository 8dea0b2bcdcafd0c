select permissions.cedar_put_entities(jsonb_agg(jsonb_build_object(
    'uid', permissions.cedar_uid('folder', id::text), 'parents', array[permissions.cedar_uid('org', org_id::text)])))
from bench.folders;

select count(permissions.cedar_link_template(
    concat_ws('/', type, id, user_id), level,
    permissions.cedar_uid('user', user_id::text), permissions.cedar_uid(type, id::text)))
from (select user_id, role, 'org', org_id from bench.roles
      union all
      select user_id, 'viewer', 'folder', folder_id from bench.folder_viewers) grants (user_id, level, type, id);

alter policy visible on documents using (
    id = any (array(select permissions.cedar_list_resources_current('Action::"viewer"', 'document')::integer))
    or folder_id = any (array(select permissions.cedar_list_resources_current('Action::"viewer"', 'folder')::integer)));
