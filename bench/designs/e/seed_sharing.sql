select permissions.cedar_put_entities(jsonb_agg(jsonb_build_object(
    'uid', permissions.cedar_uid('team', id::text), 'parents', array[permissions.cedar_uid('team', parent_id::text)])))
from bench.teams where parent_id is not null;

-- The rowcheck phase reads `orgs`.
select permissions.cedar_put_entities(jsonb_agg(jsonb_build_object(
    'uid', permissions.cedar_uid('user', user_id::text), 'parents', teams,
    'attrs', jsonb_build_object('orgs', coalesce(orgs, '{}')))))
from (select user_id, array_agg(permissions.cedar_uid('team', team_id::text)) teams from bench.members group by 1) members
left join (select user_id, array_agg(org_id) orgs from bench.roles group by 1) roles using (user_id);

select count(permissions.cedar_link_template(
    concat_ws('/', type, id, level, document_id), level,
    permissions.cedar_uid(type, id::text), permissions.cedar_uid('document', document_id::text)))
from (select 'team', * from bench.team_shares union all select 'user', * from bench.user_shares) shares (type, id);

alter policy visible on documents
    using (id = any (array(select permissions.cedar_list_resources_current('Action::"viewer"', 'document')::integer)));
