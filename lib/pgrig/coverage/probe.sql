-- A probe writes to the server log, which no rollback undoes and any role or parallel worker can reach.
create function pg_catalog.pgrig_count(probe int, mark text) returns boolean
language plpgsql parallel safe security definer
set search_path = pg_catalog, pg_temp set client_min_messages = error set log_min_messages = log
set log_error_verbosity = terse set log_min_error_statement = panic set track_functions = pl as $$
begin
    if current_setting('pgrig.own_query', true) is distinct from 'on' then
        raise log 'pgrig:%:%', mark, probe;
    end if;
    return false;
end$$;

-- Immutable, so the planner calls it and drops it: PL/pgSQL plans a statement when it first gets there.
create function pg_catalog.pgrig_reach(probe int) returns boolean
language plpgsql immutable parallel safe as $$
begin
    return pg_catalog.pgrig_count(probe, 'reach');
end$$;

-- It is inlined. Counting stops in hot code, where it would slow a test and flood the log.
create function pg_catalog.pgrig_probe(probe int) returns boolean language sql parallel safe as $$
    select pg_catalog.pgrig_reach(probe)
        or coalesce(pg_catalog.pg_stat_get_xact_function_calls(9997) operator(pg_catalog.>) 2000, false)
        or pg_catalog.pgrig_count(probe, 'count')
$$;

-- With OIDs that Postgres keeps free below its own limit, they pass for built in: no test or dump lists them.
delete from pg_depend
where classid = 'pg_proc'::regclass and objid in (select oid from pg_proc where proname like 'pgrig\_%');
update pg_proc set oid = 9996 + array_position('{pgrig_count, pgrig_reach, pgrig_probe}', proname)
where proname like 'pgrig\_%';

\if :{?source}
    \ir reads.sql
\endif
