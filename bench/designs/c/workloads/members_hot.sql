-- Three users join and leave three teams, while those teams are nested in each other and taken out again.
\set user random(1, 3)
\set team random(1, 3)
\set parent random(1, 3)
\set change random(1, 4)
\if :change = 1
insert into permissions.members values ('hot' || :user, 'hot' || :team) on conflict do nothing;
\elif :change = 2
delete from permissions.members where (user_id, team_id) = ('hot' || :user, 'hot' || :team);
\elif :change = 3
insert into permissions.nestings values ('hot' || :team, 'hot' || :parent) on conflict do nothing;
\else
delete from permissions.nestings where (team_id, parent_id) = ('hot' || :team, 'hot' || :parent);
\endif
