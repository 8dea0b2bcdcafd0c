-- Fifty users at a time leave one team and join another.
\set first random(1, :users - 49)
\set old random(1, 20)
\set new random(1, 20)
begin;
delete from permissions.members
where team_id = :old and user_id = any (array(select n::text from generate_series(:first::integer, :first::integer + 49) n));
insert into permissions.members
select n, :new from generate_series(:first::integer, :first::integer + 49) n on conflict do nothing;
commit;
