-- A restore or an administrator writes to the tables directly. They refuse rows that the API could not have left.
\ir ../../fixtures/d/upgrade_seed.sql
\ir ../../fixtures/d/deleted_seed.sql
\ir ../../fixtures/d/cedar.sql
call cedar_t.put('Doc::"a"', array['Folder::"top"']);
select permissions.cedar_put_template('share', 'permit (principal == ?principal, action, resource in ?resource);');
select permissions.cedar_link_template('own', 'share', 'user::"ana"', 'Doc::"a"');

create temp view stored as
select oid::regclass as relation, relname from pg_class where relnamespace = 'permissions'::regnamespace and relkind = 'r';
select tap.plan(6);

select tap.set_eq(
    array(select relname || '.' || attname
          from stored join pg_attribute on attrelid = relation and attnum > 0 and not attisdropped
          where cedar_t.outcome(format('update %s set %I = null', relation, attname)) not like '23502 %'),
    array['rbac_assignments.scope', 'rbac_assignments.expires_at', 'fga_tuples.context',
          'cedar_rules.principal', 'cedar_rules.principal_type', 'cedar_rules.resource', 'cedar_rules.resource_type',
          'cedar_rules.condition'],
    'only the optional columns take a null');

select tap.set_eq(
    array(select relname::text from stored
          where cedar_t.outcome(format('insert into %s select * from %1$s', relation)) not like '23505 %'),
    array['fga_steps'], 'no row is stored twice, but for steps, which have no key');

select tap.throws_ok(statement, state, description) from (values
    ($$insert into permissions.rbac_ancestors values ('editor', 'absent')$$, '23503', 'an ancestor is a role'),
    ($$insert into permissions.rbac_ancestors values ('absent', 'viewer')$$, '23503', 'an heir is a role'),
    ($$delete from permissions.rbac_roles where role = 'viewer'$$, '23503', 'a role outlives its heirs'),
    ($$insert into permissions.fga_kinds select -kind - 1, node, target from permissions.fga_kinds$$, '23505',
     'a kind of tuple has one number')
) cases (statement, state, description);

select * from tap.finish();
