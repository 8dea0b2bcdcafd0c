-- No answer outlives its grounds: not a revocation, a savepoint rollback or a change of subject.
\ir ../../fixtures/d/cedar.sql
select tap.no_plan();

create table docs (id) as values ('plan');
alter table docs enable row level security;
create policy either on docs using (
    id in (select permissions.cedar_list_resources_current('Action::"view"', 'Doc'))
    or permissions.cedar_is_authorized_current('Action::"view"', permissions.cedar_uid('Doc', id)));
grant select on docs to authenticated;

-- One cached plan serves every look.
create function sees() returns boolean language plpgsql set role = authenticated as $$
begin
    return exists (select from docs);
end$$;

select from permissions.cedar_put_template('share', 'permit (principal in ?principal, action, resource == ?resource);');
call cedar_t.put('user::"ana"', array['Team::"red"']);
set permissions.subject_id = 'ana';

begin;
savepoint ungranted;
select permissions.cedar_link_template('link', 'share', 'Team::"red"', 'Doc::"plan"');
select tap.is(sees(), true, 'a grant counts at once');
rollback to ungranted;
select tap.is(sees(), false, 'a grant that was rolled back does not count');

select permissions.cedar_link_template('link', 'share', 'Team::"red"', 'Doc::"plan"');
savepoint granted;
select tap.is(sees(), true, 'granted again');
select permissions.cedar_delete_policy('link');
select tap.is(sees(), false, 'deleting the link revokes');
rollback to granted;
select tap.is(sees(), true, 'a revocation that was rolled back does not count');
call cedar_t.put('user::"ana"');
select tap.is(sees(), false, 'leaving the team revokes');
rollback to granted;
select from permissions.cedar_put_template('share', 'permit (principal in ?principal, action, resource == ?resource) when { false };');
select tap.is(sees(), false, 'replacing the template revokes');
rollback to granted;
set local permissions.subject_id = 'bo';
select tap.is(sees(), false, 'another subject inherits nothing');
rollback to granted;
select tap.is(sees(), true, 'the first subject is back');

select permissions.delete_subject('user', 'ana');
savepoint revoked;
call cedar_t.put('user::"ana"', array['Team::"red"']);
select tap.is(sees(), true, 'rejoining grants');
rollback to revoked;
select tap.is(sees(), false, 'rolling back to a revocation revokes');
commit;
select tap.is(sees(), false, 'and so it stays after the commit');

select * from tap.finish();
