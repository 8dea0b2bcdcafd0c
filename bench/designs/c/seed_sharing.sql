select permissions.compile_model('{
    "org": {"admin": [], "editor": ["admin"], "viewer": ["editor"]},
    "folder": {"viewer": ["org.viewer"]},
    "document": {"editor": [], "viewer": ["editor", "folder.viewer", "org.viewer"]}
}');

insert into permissions.nestings select id, parent_id from bench.teams where parent_id is not null;
insert into permissions.members select user_id, team_id from bench.members;
insert into permissions.grants
select 'team', team_id, 'document', level, document_id from bench.team_shares
union all
select 'user', user_id, 'document', level, document_id from bench.user_shares;
grant execute on function permissions.share, permissions.nest_team to authenticated;

alter policy visible on documents
    using (id = any (array(select permissions.accessible_ids('viewer', 'document')::integer)));
