-- What has gone on in the cluster since transaction {since} began. It runs after every file, so it is short.
select concat_ws('|',
    -- Once a backend is off this list, all that it did is visible. A prepared transaction is not over either.
    exists (
        select from pg_stat_get_activity(null)
        where pid <> pg_backend_pid() and backend_type <> all ('{{
            checkpointer, background writer, walwriter, walsummarizer, io worker,
            autovacuum launcher, logical replication launcher}}'))
        or exists (select from pg_prepared_xact()),
    pg_snapshot_xmax(pg_current_snapshot()),
    exists (
        select from generate_series({since}::bigint, pg_snapshot_xmax(pg_current_snapshot())::text::bigint - 1) id
        where pg_xact_status(id::text::xid8) is distinct from 'aborted'),
    -- Nothing can change in another database unless someone connects to it. A reset could hide that.
    sum(pg_stat_get_db_sessions(oid)),
    array_agg(pg_stat_get_db_stat_reset_time(oid)),
    ({memory}))
from pg_database where datname <> 'pgrig';
