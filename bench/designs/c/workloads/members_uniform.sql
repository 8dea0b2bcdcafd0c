-- Any user leaves one team and joins another.
\set user random(1, :users)
\set old random(1, 20)
\set new random(1, 20)
begin;
delete from permissions.members where (user_id, team_id) = (:user, :old);
insert into permissions.members values (:user, :new) on conflict do nothing;
commit;
