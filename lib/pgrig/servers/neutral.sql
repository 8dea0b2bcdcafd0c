-- For pgrig's own sessions, whatever the project has configured.
set search_path = pg_catalog, pg_temp;
set role none;
set statement_timeout = '60s';
set lock_timeout = '1s';
set default_transaction_read_only = off;
set default_transaction_isolation = 'read committed';
set session_replication_role = replica;
set plan_cache_mode = force_generic_plan;
set jit = off;
set max_parallel_workers_per_gather = 0;
set log_statement = none;
set log_min_duration_statement = -1;
set client_min_messages = error;
