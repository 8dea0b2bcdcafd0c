-- The model is checked when compiled, and `memberships` follows any change to its base tables.
select tap.plan(11);

select tap.throws_ok(
    $$select permissions.compile_model('{"doc": {"viewer": ["folder.viewer"]}}')$$, '22023', 'a model defines all that it uses');
select tap.throws_ok($$select permissions.share('user', 'u', 'viewer', 'doc', '1')$$, '22023', 'a share fits the model');

create view derived as select array(select user_id || team_id from permissions.memberships order by 1) pairs;
insert into permissions.nestings values ('a', 'b'), ('b', 'c');
copy permissions.members from stdin;
1	a
2	c
\.
select tap.is(pairs, '{1a,1b,1c,2c}', 'COPY') from derived;
update permissions.nestings set team_id = 'c', parent_id = 'd' where team_id = 'b';
select tap.is(pairs, '{1a,1b,2c,2d}', 'UPDATE of a nesting') from derived;
update permissions.members set user_id = '3' where user_id = '2';
select tap.is(pairs, '{1a,1b,3c,3d}', 'UPDATE of a member') from derived;
merge into permissions.nestings n using (values ('b', 'a'), ('c', 'd')) v (team_id, parent_id)
on (n.team_id, n.parent_id) = (v.team_id, v.parent_id)
when matched then delete when not matched then insert values (v.team_id, v.parent_id);
select tap.is(pairs, '{1a,1b,3c}', 'MERGE, here making a cycle') from derived;
with joined as (insert into permissions.members values ('4', 'e') returning team_id)
insert into permissions.nestings select team_id, 'a' from joined;
select tap.is(pairs, '{1a,1b,3c,4a,4b,4e}', 'both tables in one statement') from derived;
delete from permissions.members where user_id = '1';
select tap.is(pairs, '{3c,4a,4b,4e}', 'DELETE, where a cycle could keep itself alive') from derived;
select permissions.delete_subject('team', 'a');
select tap.is(pairs, '{3c,4e}', 'deleting a team') from derived;
insert into permissions.nestings values ('c', 'd');
truncate permissions.nestings;
select tap.is(pairs, '{3c,4e}', 'TRUNCATE of the nestings') from derived;
truncate permissions.members;
select tap.is(pairs, '{}', 'TRUNCATE of the members') from derived;

select * from tap.finish();
