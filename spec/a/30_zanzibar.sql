-- The shared scenario, as tuples.
select permissions.define_relation(type, relation, sources::text[])
from (values
    ('team', 'member', '{user, team#member}'),
    ('org', 'member', '{user}'),
    ('folder', 'parent', '{folder, org}'),
    ('folder', 'editor', '{user, team#member, parent>folder#editor}'),
    ('folder', 'viewer', '{user, team#member, #editor, parent>folder#viewer, parent>org#member}'),
    ('document', 'parent', '{folder}'),
    ('document', 'editor', '{user, team#member, parent>folder#editor}'),
    ('document', 'viewer', '{user, team#member, #editor, parent>folder#viewer}')) model (type, relation, sources);

create schema app;
create function app.subject(who text) returns text return regexp_replace(who, '^team:.*', '\&#member');
create function app.share(who text, level text, object text) returns void
return permissions.write_tuple(app.subject(who), level, object);
create function app.unshare(who text, level text, object text) returns void
return permissions.delete_tuple(app.subject(who), level, object);
create function app.join(who text, team text) returns void return app.share(who, 'member', 'team:' || team);
create function app.leave(who text, team text) returns void return app.unshare(who, 'member', 'team:' || team);
create function app.put(object text, container text) returns void return app.share(container, 'parent', object);
create function app.take_out(object text, container text) returns void return app.unshare(container, 'parent', object);
create function app.can(level text, object text) returns boolean return permissions.has_relation(level, object);
create function app.list(level text, type text) returns setof text
begin atomic select permissions.list_object_ids(type, level); end;

\ir ../../fixtures/zanzibar_scenario.sql
