select permissions.define_relation(type, relation, sources::text[])
from (values
    ('team', 'member', '{user, team#member}'),
    ('org', 'admin', '{user}'),
    ('org', 'editor', '{user, #admin}'),
    ('org', 'viewer', '{user, #editor}'),
    ('folder', 'org', '{org}'),
    ('folder', 'viewer', '{user, org>org#viewer}'),
    ('document', 'parent', '{folder}'),
    ('document', 'editor', '{user, team#member}'),
    ('document', 'viewer', '{user, team#member, #editor, parent>folder#viewer}')) model (type, relation, sources);

select count(permissions.write_tuple(subject, relation, object)) from (
    select 'user:' || user_id, 'member', 'team:' || team_id from bench.members
    union all
    select 'team:' || id || '#member', 'member', 'team:' || parent_id from bench.teams where parent_id is not null
    union all
    select 'team:' || team_id || '#member', level, 'document:' || document_id from bench.team_shares
    union all
    select 'user:' || user_id, level, 'document:' || document_id from bench.user_shares
) facts (subject, relation, object);
grant execute on function permissions.write_tuple to authenticated;

alter policy visible on documents
    using (id = any (array(select permissions.list_object_ids('document', 'viewer')::integer)));
