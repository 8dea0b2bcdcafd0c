-- A forbid beats every permit, and the closure follows any change to `parents`.
select permissions.add_parent('user:ann', 'team:eng'), permissions.add_parent('doc:1', 'folder:f'),
       permissions.add_parent('doc:2', 'folder:f'), permissions.put_policy('permit', 'user:ann', 'action:view', 'folder:f'),
       permissions.put_policy('forbid', 'team:eng', 'action:view', 'doc:2');
select tap.plan(12);

set permissions.subject_id = 'ann';
select tap.is(permissions.is_authorized('action:view', 'doc:2'), false, 'a forbid beats a permit');
select tap.is(array(select permissions.list_resource_ids('action:view', 'doc')), '{1}', 'in lists too');
select permissions.put_policy('forbid', 'team:eng', 'action:view', 'doc:2', now() - interval '1 second');
select tap.is(permissions.is_authorized('action:view', 'doc:2'), true, 'until it expires');
select tap.throws_ok($$select permissions.add_parent('team:eng', 'user:ann')$$, '22023', 'a cycle is refused');
select tap.throws_ok($$select permissions.add_parent('ann', 'team:eng')$$, '23514', 'an entity needs a type');

create view closure as select array(select right(entity, 1) || right(ancestor, 1) from permissions.ancestors order by 1) pairs;
truncate permissions.parents;
select tap.is(pairs, '{}', 'TRUNCATE') from closure;
copy permissions.parents from stdin;
t:a	t:b
t:b	t:c
\.
select tap.is(pairs, '{ab,ac,bc}', 'COPY') from closure;
update permissions.parents set entity = 't:d' where entity = 't:b';
select tap.is(pairs, '{ab,dc}', 'UPDATE') from closure;
merge into permissions.parents p using (values ('t:b', 't:a'), ('t:d', 't:c')) v (entity, parent)
on (p.entity, p.parent) = (v.entity, v.parent)
when matched then delete when not matched then insert values (v.entity, v.parent);
select tap.is(pairs, '{aa,ab,ba,bb}', 'MERGE, here making a cycle') from closure;
with gone as (delete from permissions.parents where entity = 't:b' returning entity)
insert into permissions.parents select entity, 't:e' from gone;
select tap.is(pairs, '{ab,ae,be}', 'two changes in one statement') from closure;
insert into permissions.parents values ('t:b', 't:e') on conflict (entity, parent) do update set parent = 't:f';
select tap.is(pairs, '{ab,af,bf}', 'an upsert') from closure;
delete from permissions.parents where entity = 't:a';
select tap.is(pairs, '{bf}', 'DELETE') from closure;

select * from tap.finish();
