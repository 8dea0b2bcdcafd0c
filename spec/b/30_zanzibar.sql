-- The shared scenario, as permits over one hierarchy.
select permissions.add_parent('action:viewer', 'action:editor'), permissions.add_parent('action:viewer', 'action:member');

create schema app;
create function app.share(who text, level text, object text) returns void
return permissions.put_policy('permit', who, 'action:' || level, object);
create function app.unshare(who text, level text, object text) returns void
return permissions.delete_policy('permit', who, 'action:' || level, object);
create function app.join(who text, team text) returns void return permissions.add_parent(who, 'team:' || team);
create function app.leave(who text, team text) returns void return permissions.remove_parent(who, 'team:' || team);
create function app.put(object text, container text) returns void return permissions.add_parent(object, container);
create function app.take_out(object text, container text) returns void return permissions.remove_parent(object, container);
create function app.can(level text, object text) returns boolean return permissions.is_authorized('action:' || level, object);
create function app.list(level text, type text) returns setof text
begin atomic select permissions.list_resource_ids('action:' || level, type); end;

\ir ../../fixtures/zanzibar_scenario.sql
