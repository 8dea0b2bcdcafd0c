-- What a rolled-back transaction can leave behind in a database: dead rows, planner statistics and moved
-- sequences. This prepares the statement that reads them all, sequence by sequence.
select format($$
    prepare database_state as
    select md5(concat_ws(';', string_agg(concat_ws('|',
        oid, pg_relation_size(oid), relpages, reltuples, relallvisible,
        relhasindex, relhasrules, relhastriggers, relhassubclass,
        pg_relation_size(oid) > 0 and 0 < pg_stat_get_tuples_inserted(oid) + pg_stat_get_tuples_updated(oid)
            + pg_stat_get_tuples_deleted(oid) + pg_stat_get_vacuum_count(oid) + pg_stat_get_analyze_count(oid)
    ), ',' order by oid), array[%s]::text[]))
    from pg_class where oid >= 16384 and relkind not in ('v', 'c')$$,
    string_agg(format('(select (last_value, is_called)::text from %s)', oid::regclass), ', ' order by oid))
from pg_class where relkind = 'S' and relpersistence <> 't' \gexec
