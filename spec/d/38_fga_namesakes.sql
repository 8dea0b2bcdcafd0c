-- What only shares a name, with a relation of an older model or an object of another type, shares nothing else.
\ir ../../fixtures/d/fga.sql
call fga_t.define($$
    doc#gate: [user]
    doc#viewer: [user] or gate
    doc#reader: [user] or viewer
$$);
call fga_t.define($$
    team#member: [user]
    doc#a: [user]
    doc#b: [user]
    doc#gate: a and b
    doc#viewer: [user]
    doc#reader: [user]
$$, $$
    user:anne a      doc:1
    user:anne b      doc:1
    user:bob  viewer doc:1
    user:carl member team:1
$$);
select tap.plan(4);

select fga_t.grants('doc', 'gate', 'anne:1', 'the intersection grants');
select fga_t.grants('doc', 'viewer', 'bob:1', 'but not a relation that only an older model built from it');
select fga_t.gives($$fga_list_users('doc:1', 'reader', '{doc#viewer}')$$, '', 'nor is a userset listed by an older rule');

select permissions.delete_subject('team', '1');
select tap.set_eq(array(select distinct object from permissions.fga_read()), array['doc:1'],
                  'deleting a team keeps the tuples of a document with its id');

select * from tap.finish();
