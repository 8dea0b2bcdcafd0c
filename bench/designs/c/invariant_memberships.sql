-- The materialised membership equals what a recursive query finds.
with recursive wanted (user_id, team_id) as (
    select user_id, team_id from permissions.members
    union
    select w.user_id, n.parent_id from wanted w join permissions.nestings n using (team_id)
)
select 'missing' as fault, * from (table wanted except table permissions.memberships) missing
union all
select 'stale', * from (table permissions.memberships except table wanted) stale;
