-- What a rolled-back transaction can leave behind in a database: moved sequences, dead rows and planner statistics.
prepare database_state as
select
    md5(coalesce(string_agg(concat_ws('|',
        c.oid, pg_relation_size(c.oid), c.relpages, c.reltuples, c.relallvisible, c.relfrozenxid,
        c.relhasindex, c.relhasrules, c.relhastriggers, c.relhassubclass,
        pg_stat_get_tuples_inserted(c.oid) + pg_stat_get_tuples_updated(c.oid) + pg_stat_get_tuples_deleted(c.oid)
            + pg_stat_get_vacuum_count(c.oid) + pg_stat_get_analyze_count(c.oid) > 0,
        case when c.relkind = 'S' then coalesce(
            pg_sequence_last_value(c.oid)::text,
            query_to_xml(format('select last_value from %s', c.oid::regclass), false, true, '')::text) end
    ), ',' order by c.oid), '')),
    coalesce(bool_or(c.relkind in ('r', 'm') and pg_relation_size(c.oid) > 0), false)
from pg_class c
where c.oid >= 16384 and c.relkind not in ('v', 'c');
