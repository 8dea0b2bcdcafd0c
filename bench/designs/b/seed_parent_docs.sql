insert into permissions.parents select 'document:' || id, 'folder:' || folder_id from documents;

alter policy visible on documents
    using (id = any (array(select permissions.list_resource_ids('action:viewer', 'document')::integer)));
