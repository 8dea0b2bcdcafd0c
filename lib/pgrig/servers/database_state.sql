-- Run on the template, this writes the statements that compare a used database with it.

-- What even a rolled-back transaction can leave behind: dead rows, planner statistics and moved sequences.
select format($$
    prepare database_state as
    select md5(concat_ws(';', string_agg(concat_ws('|',
        oid, pg_relation_size(oid), relpages, reltuples, relallvisible,
        relhasindex, relhasrules, relhastriggers, relhassubclass,
        pg_relation_size(oid) > 0 and 0 < pg_stat_get_tuples_inserted(oid) + pg_stat_get_tuples_updated(oid)
            + pg_stat_get_tuples_deleted(oid) + pg_stat_get_vacuum_count(oid) + pg_stat_get_analyze_count(oid)
    ), ',' order by oid), array[%s]::text[]))
    from pg_class where oid >= 16384 and relkind not in ('v', 'c');$$,
    string_agg(format('(select (last_value, is_called)::text from %s)', oid::regclass), ', ' order by oid))
from pg_class where relkind = 'S' and relpersistence <> 't';

-- What only a commit can: other rows, in the catalogs or in a table that had some. If there are as many as
-- before, and none is from transaction $1 or later, they are the very same rows.
select format(
    'prepare row_state(xid) as select count(*), min(age(xmin)) > age($1) from (%s) every_row;',
    string_agg(format('select xmin from only %s', oid::regclass), ' union all '))
from pg_class
where relkind in ('r', 'm') and not relisshared and (oid < 16384 or pg_relation_size(oid) > 0);

-- Statements that drop what a borrower created, unless a new clone is quicker or an event trigger would fire.
select format($$
    prepare new_objects as
    with new(catalog, oid) as (%s)
    select format('drop %%s if exists %%s cascade', replace(type, 'composite ', ''), identity)
    from new, pg_identify_object(catalog, oid, 0)
    where type not in ('index', 'toast table') and (select count(*) from new) <= 60
      and not exists (select from pg_depend where (classid, objid) = (catalog, oid) and deptype in ('i', 'e'))
      and not exists (select from pg_event_trigger where evtenabled in ('A', 'R'))
    order by oid desc;$$,
    string_agg(format('select tableoid, oid from %s where oid > %s', catalog, newest), ' union all '))
from (values
    ('pg_class', (select max(oid) from pg_class)),
    ('pg_proc', (select max(oid) from pg_proc)),
    ('pg_type', (select max(oid) from pg_type)),
    ('pg_namespace', (select max(oid) from pg_namespace)),
    ('pg_extension', (select max(oid) from pg_extension))) catalogs(catalog, newest);
