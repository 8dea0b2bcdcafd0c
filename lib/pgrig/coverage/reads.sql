-- A test can depend on a routine that it never runs: the planner inlines SQL functions, and a query can read
-- their source. This logs both, with probe :source for the source and :files for the server's files.
set allow_system_table_mods = on;

-- The planner calls a function's support function for each call that it plans. Zero means "nothing to add".
create function pg_catalog.pgrig_planned(request bigint) returns bigint language plpgsql parallel safe as 'begin end';

create function pg_catalog.pgrig_watch(routine oid, probe int) returns void
language sql set search_path = pg_catalog, pg_temp as $$
    insert into pg_proc
    select (json_populate_record(model, json_build_object(
        'oid', 2 ^ 31 + probe,
        'proname', 'pgrig_planned_' || probe,
        'prosrc', format('begin return pg_catalog.pgrig_count(%s, ''plan'')::int; end', probe)))).*
    from pg_proc model
    where oid = 'pgrig_planned'::regproc and not exists (select from pg_proc where oid = (2 ^ 31 + probe)::bigint);
    update pg_proc set prosupport = (2 ^ 31 + probe)::bigint::oid where oid = routine;
$$;

select count(pg_catalog.pgrig_watch(oid, :source)) from pg_proc
where proname in ('pg_get_functiondef', 'pg_get_function_sqlbody');
select count(pg_catalog.pgrig_watch(oid, :files)) from pg_proc
where proname in ('pg_read_file', 'pg_read_binary_file', 'pg_ls_dir', 'pg_stat_file', 'lo_import');

-- Code in another language can read any routine's source without a query.
select format($outer$
    create function pg_catalog.pgrig_created() returns event_trigger language plpgsql security definer
    set search_path = pg_catalog, pg_temp set pgrig.own_query = on as $$
    begin
        perform pgrig_watch(oid, probe)
        from pg_event_trigger_ddl_commands() join pg_proc on oid = objid, coalesce(
            substring(coalesce(prosqlbody::text || pg_get_function_sqlbody(oid), prosrc) from 'pgrig_probe\((\d+)\)')::int,
            (select %s from pg_language l where l.oid = prolang and lanname not in ('sql', 'plpgsql', 'internal'))) probe
        where probe is not null and prosupport = 0;
    end$$ $outer$, :source) \gexec
create event trigger pgrig_created on ddl_command_end when tag in ('CREATE FUNCTION')
execute function pg_catalog.pgrig_created();
alter event trigger pgrig_created enable always;

-- The planner folds the constants in a table's statistics objects whenever it plans a query of that table.
create statistics pg_catalog.pgrig_watch on (pronargs + pg_catalog.pgrig_reach(:source)::int) from pg_proc;
