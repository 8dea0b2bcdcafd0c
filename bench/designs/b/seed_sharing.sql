insert into permissions.parents
values ('action:viewer', 'action:editor'), ('action:editor', 'action:admin')
union all
select 'user:' || user_id, 'team:' || team_id from bench.members
union all
select 'team:' || id, 'team:' || parent_id from bench.teams where parent_id is not null;

insert into permissions.policies (effect, principal, action, resource)
select 'permit', 'team:' || team_id, 'action:' || level, 'document:' || document_id from bench.team_shares
union all
select 'permit', 'user:' || user_id, 'action:' || level, 'document:' || document_id from bench.user_shares;
grant execute on function permissions.put_policy, permissions.add_parent to authenticated;

alter policy visible on documents
    using (id = any (array(select permissions.list_resource_ids('action:viewer', 'document')::integer)));
