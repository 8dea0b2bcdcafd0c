-- A digest of all that belongs to no one database. Only a commit can change it.
select hashtextextended(concat_ws('|',
    array(select t::text from pg_authid t),
    array(select t::text from pg_auth_members t),
    array(select (oid, datname, datdba, datistemplate, datallowconn, datconnlimit, dattablespace, datacl)
          from pg_database),
    array(select t::text from pg_db_role_setting t),
    array(select t::text from pg_tablespace t),
    array(select t::text from pg_shdescription t),
    array(select t::text from pg_shseclabel t),
    array(select t::text from pg_parameter_acl t),
    array(select t::text from pg_replication_origin t),
    array(select oid from pg_subscription),
    array(select gid from pg_prepared_xact())), 0);
