select permissions.cedar_put_entities(jsonb_agg(jsonb_build_object(
    'uid', permissions.cedar_uid('document', id::text), 'parents', array[permissions.cedar_uid('folder', folder_id::text)])))
from documents group by id / 5000;

alter policy visible on documents
    using (id = any (array(select permissions.cedar_list_resources_current('Action::"viewer"', 'document')::integer)));
