select permissions.fga_write(jsonb_agg(jsonb_build_object(
    'user', 'folder:' || folder_id, 'relation', 'parent', 'object', 'document:' || id)))
from documents group by id / 5000;

alter policy visible on documents
    using (id = any (array(select permissions.fga_list_object_ids_current('document', 'viewer')::integer)));
