-- The shared scenario, as a compiled model.
select permissions.compile_model('{
    "org": {"member": []},
    "folder": {"editor": ["folder.editor"], "viewer": ["editor", "folder.viewer", "org.member"]},
    "document": {"editor": ["folder.editor"], "viewer": ["editor", "folder.viewer", "org.member"]}
}');

create schema app;
create function app.type(reference text) returns text return split_part(reference, ':', 1);
create function app.id(reference text) returns text return split_part(reference, ':', 2);
create function app.share(who text, level text, object text) returns void
return permissions.share(app.type(who), app.id(who), level, app.type(object), app.id(object));
create function app.unshare(who text, level text, object text) returns void
return permissions.unshare(app.type(who), app.id(who), level, app.type(object), app.id(object));
create function app.join(who text, team text) returns void
return case app.type(who) when 'user' then permissions.add_member(app.id(who), team)
                          else permissions.nest_team(app.id(who), team) end;
create function app.leave(who text, team text) returns void
return case app.type(who) when 'user' then permissions.remove_member(app.id(who), team)
                          else permissions.unnest_team(app.id(who), team) end;
create function app.put(object text, container text) returns void
return permissions.move(app.type(object), app.id(object), app.type(container), app.id(container));
create function app.take_out(object text, container text) returns void
return permissions.move(app.type(object), app.id(object));
create function app.can(level text, object text) returns boolean
return permissions.can(level, app.type(object), app.id(object));
create function app.list(level text, type text) returns setof text
begin atomic select permissions.accessible_ids(level, type); end;

\ir ../../fixtures/zanzibar_scenario.sql
