-- Documents are shared with people, nested teams and everyone, and inherit viewers from folders.
\ir ../../fixtures/d/fga.sql
call fga_t.define($$
    team#member: [user, user:*, team#member]
    folder#parent: [folder]
    folder#owner: [user]
    folder#viewer: [user, team#member] or viewer from parent
    document#parent: [folder, team]
    document#owner: [user]
    document#editor: [user, team#member] or owner or owner from parent
    document#viewer: [user, user:*] or editor or viewer from parent
$$, $$
    user:anne         owner  document:plan
    user:anne         viewer document:plan
    user:bob          member team:core
    team:core#member  member team:eng
    team:eng#member   member team:all
    user:carl         member team:eng
    team:all#member   editor document:wiki
    team:core#member  editor document:keys
    user:dana         viewer folder:root
    user:erin         owner  folder:sub
    folder:root       parent folder:sub
    folder:sub        parent document:memo
$$);
select tap.plan(24);

select fga_t.grants('document', 'owner', 'anne:plan', 'a tuple grants its relation');
select fga_t.grants('team', 'member', 'bob:all bob:core bob:eng carl:all carl:eng', 'membership flows up through nested teams');
select fga_t.grants('folder', 'viewer', 'dana:root dana:sub', 'viewing flows down through folders');
select fga_t.grants('document', 'editor', 'anne:plan bob:keys bob:wiki carl:wiki erin:memo', 'owners and teams edit');
select fga_t.grants(
    'document', 'viewer', 'anne:plan bob:keys bob:wiki carl:wiki dana:memo erin:memo', 'editors and folder viewers view');

select fga_t.gives(call, wanted, description) from (values
    ($$fga_list_users('document:wiki', 'viewer', '{user}')$$, 'user:bob user:carl', 'users are found through teams'),
    ($$fga_list_users('document:plan', 'viewer', '{user}')$$, 'user:anne', 'each user is listed once'),
    ($$fga_list_users('document:wiki', 'viewer', '{team#member}')$$, 'team:all#member team:core#member team:eng#member',
     'a userset filter finds nested teams'),
    ($$fga_list_users('document:memo', 'viewer', '{user,folder#viewer}')$$,
     'folder:root#viewer folder:sub#viewer user:dana user:erin', 'filters add up'),
    ($$fga_check('team:core#member', 'viewer', 'document:wiki')$$, 'true', 'a userset can be the subject'),
    ($$fga_check('team:eng#member', 'viewer', 'document:keys')$$, 'false', 'a team gains nothing from its subteams'),
    ($$fga_check('document:plan#owner', 'viewer', 'document:plan')$$, 'true', 'the owners of a document are among its viewers'),
    ($$fga_check('document:plan#owner', 'viewer', 'document:wiki')$$, 'false', 'but not among those of another'),
    ($$fga_list_objects('team:eng#member', 'document', 'viewer')$$, 'document:wiki', 'objects are listed for a userset'),
    ($$fga_list_objects('document:plan#owner', 'document', 'viewer')$$, 'document:plan', 'also where no tuple names it'),
    ($$fga_check('folder:sub', 'parent', 'document:memo')$$, 'true', 'any object can be the subject')
) cases (call, wanted, description);

select permissions.fga_write(
    fga_t.keys(e'user:* viewer document:news\nuser:* member team:world\nteam:world#member editor document:wall'),
    fga_t.keys(e'team:core#member member team:eng\nfolder:root parent folder:sub'));
select fga_t.grants(
    'document', 'viewer',
    'anne:news anne:plan anne:wall bob:keys bob:news bob:wall carl:news carl:wall carl:wiki dana:news dana:wall '
    'erin:memo erin:news erin:wall nobody:news nobody:wall',
    'a wildcard reaches everyone, and a deleted link cuts off all behind it');
select fga_t.gives(call, wanted, description) from (values
    ($$fga_list_users('document:news', 'viewer', '{user}')$$, 'user:*', 'a type filter finds its wildcard'),
    ($$fga_check('user:*', 'viewer', 'document:news')$$, 'true', 'the wildcard can be the subject'),
    ($$fga_check('user:*', 'viewer', 'document:plan')$$, 'false', 'it does not match each user'),
    ($$fga_check('team:core', 'viewer', 'document:news')$$, 'false', 'a wildcard covers one type')
) cases (call, wanted, description);

select permissions.fga_write_tuple('team:all#member', 'member', 'team:eng'),
       permissions.fga_write_tuple('folder:sub', 'parent', 'folder:root'),
       permissions.fga_write_tuple('folder:root', 'parent', 'folder:sub'),
       permissions.fga_delete_tuple('user:*', 'member', 'team:world');
select fga_t.grants('team', 'member', 'bob:core carl:all carl:eng', 'a cycle of teams grants nothing new');
select fga_t.grants('folder', 'viewer', 'dana:root dana:sub', 'nor does a cycle of folders');

select permissions.fga_write_tuple('team:core', 'parent', 'document:odd');
select fga_t.gives($$fga_check('user:bob', 'viewer', 'document:odd')$$, 'false', 'a parent without the relation gives nothing');

select * from tap.finish();
