insert into permissions.containers select 'document', id, 'folder', folder_id from documents;

alter policy visible on documents
    using (id = any (array(select permissions.accessible_ids('viewer', 'document')::integer)));
