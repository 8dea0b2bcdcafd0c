-- Sessions besides this one and pgrig's other, $1. Once a backend is off this list, all that it did is visible.
prepare others(int) as
select count(*) from pg_stat_get_activity(null) a
where (a.datid is not null or a.backend_type = 'walsender') and a.pid not in (pg_backend_pid(), $1);

-- $1 is the first transaction id not yet examined.
prepare cluster_state(bigint) as
select
    pg_snapshot_xmax(pg_current_snapshot()),
    exists (
        select from generate_series($1, pg_snapshot_xmax(pg_current_snapshot())::text::bigint - 1) id
        where pg_xact_status(id::text::xid8) is distinct from 'aborted'),
    -- Nothing can change in another database unless someone connects to it.
    (select sum(pg_stat_get_db_sessions(oid)) from pg_database where datname <> 'pgrig'),
    md5(concat_ws('|',
        array(select t from pg_authid t order by oid),
        array(select t::text from pg_auth_members t order by 1),
        array(select (oid, datname, datdba, datistemplate, datallowconn, datconnlimit, dattablespace, datacl)
              from pg_database order by oid),
        array(select t::text from pg_db_role_setting t order by 1),
        array(select t::text from pg_tablespace t order by 1),
        array(select t::text from pg_shdescription t order by 1),
        array(select t::text from pg_shseclabel t order by 1),
        array(select t::text from pg_parameter_acl t order by 1),
        array(select t::text from pg_replication_origin t order by 1),
        array(select oid from pg_subscription order by 1),
        array(select slot_name from pg_get_replication_slots()),
        array(select gid from pg_prepared_xact())));
