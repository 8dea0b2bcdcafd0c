select permissions.fga_write_authorization_model('{
  "schema_version": "1.1",
  "type_definitions": [
    {"type": "user"},
    {"type": "team",
     "relations": {"member": {"this": {}}},
     "metadata": {"relations": {
       "member": {"directly_related_user_types": [{"type": "user"}, {"type": "team", "relation": "member"}]}}}},
    {"type": "org",
     "relations": {
       "admin": {"this": {}},
       "editor": {"union": {"child": [{"this": {}}, {"computedUserset": {"relation": "admin"}}]}},
       "viewer": {"union": {"child": [{"this": {}}, {"computedUserset": {"relation": "editor"}}]}}},
     "metadata": {"relations": {
       "admin": {"directly_related_user_types": [{"type": "user"}]},
       "editor": {"directly_related_user_types": [{"type": "user"}]},
       "viewer": {"directly_related_user_types": [{"type": "user"}]}}}},
    {"type": "folder",
     "relations": {
       "org": {"this": {}},
       "viewer": {"union": {"child": [
         {"this": {}},
         {"tupleToUserset": {"tupleset": {"relation": "org"}, "computedUserset": {"relation": "viewer"}}}]}}},
     "metadata": {"relations": {
       "org": {"directly_related_user_types": [{"type": "org"}]},
       "viewer": {"directly_related_user_types": [{"type": "user"}]}}}},
    {"type": "document",
     "relations": {
       "parent": {"this": {}},
       "editor": {"this": {}},
       "viewer": {"union": {"child": [
         {"this": {}},
         {"computedUserset": {"relation": "editor"}},
         {"tupleToUserset": {"tupleset": {"relation": "parent"}, "computedUserset": {"relation": "viewer"}}}]}}},
     "metadata": {"relations": {
       "parent": {"directly_related_user_types": [{"type": "folder"}]},
       "editor": {"directly_related_user_types": [{"type": "user"}, {"type": "team", "relation": "member"}]},
       "viewer": {"directly_related_user_types": [{"type": "user"}, {"type": "team", "relation": "member"}]}}}}
  ]
}');

select count(permissions.fga_write_tuple(subject, relation, object)) from (
    select 'user:' || user_id, 'member', 'team:' || team_id from bench.members
    union all
    select 'team:' || id || '#member', 'member', 'team:' || parent_id from bench.teams where parent_id is not null
    union all
    select 'team:' || team_id || '#member', level, 'document:' || document_id from bench.team_shares
    union all
    select 'user:' || user_id, level, 'document:' || document_id from bench.user_shares
) facts (subject, relation, object);
grant execute on function permissions.fga_write_tuple to authenticated;

alter policy visible on documents
    using (id = any (array(select permissions.fga_list_object_ids_current('document', 'viewer')::integer)));
