select count(permissions.fga_write_tuple('folder:' || folder_id, 'parent', 'document:' || id)) from documents;

alter policy visible on documents
    using (id = any (array(select permissions.fga_list_object_ids_current('document', 'viewer')::integer)));
