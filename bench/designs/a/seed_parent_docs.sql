select count(permissions.write_tuple('folder:' || folder_id, 'parent', 'document:' || id)) from documents;

alter policy visible on documents
    using (id = any (array(select permissions.list_object_ids('document', 'viewer')::integer)));
