-- Run on the template, this writes the query that compares a used database with it. That query sees what
-- a transaction leaves behind even if it rolls back: dead rows, planner statistics and moved sequences.
select format($$
    select hashtextextended(concat_ws('|',
        sum(relpages + reltuples::float8),
        string_agg(concat_ws(',',
            relpages, reltuples, relallvisible, relhasindex, relhasrules, relhastriggers, relhassubclass,
            pg_stat_get_tuples_inserted(oid) + pg_stat_get_tuples_updated(oid) + pg_stat_get_tuples_deleted(oid)
                + pg_stat_get_vacuum_count(oid) + pg_stat_get_analyze_count(oid)
        ), ';') filter (where oid >= 16384::oid),
        array[%s]::text[]), 0)
    from pg_class;$$,
    string_agg(format('(select (last_value, is_called)::text from %s)', oid::regclass), ', ' order by oid))
from pg_class where relkind = 'S' and relpersistence <> 't';
