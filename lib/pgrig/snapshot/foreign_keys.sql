-- In the place of pg_get_catalog_foreign_keys(), which came with Postgres 14, for the columns that we compare.
(select attrelid as fktable, array[attname::text] as fkcols, '{oid}'::text[] as pkcols,
    case when atttypid = 'regproc'::regtype then 'pg_proc'
        when attname like '%owner' or attname in ('datdba', 'grantor') then 'pg_authid'
        else known.catalog end as pktable
from pg_attribute left join (values
    ('pg_am', 'relam'),
    ('pg_class', 'partdefid stxrelid typrelid'),
    ('pg_collation', 'attcollation rngcollation typcollation'),
    ('pg_constraint', 'conparentid'),
    ('pg_foreign_data_wrapper', 'srvfdw'),
    ('pg_foreign_server', 'ftserver'),
    ('pg_namespace', 'extnamespace'),
    ('pg_opclass', 'rngsubopc'),
    ('pg_operator', 'aggsortop conffeqop conpfeqop conppeqop oprcom oprnegate'),
    ('pg_opfamily', 'amopsortfamily opcfamily'),
    ('pg_proc', 'castfunc evtfoid fdwhandler fdwvalidator laninline lanplcallfoid lanvalidator'),
    ('pg_tablespace', 'dattablespace reltablespace'),
    ('pg_trigger', 'tgparentid'),
    ('pg_ts_parser', 'cfgparser'),
    ('pg_ts_template', 'dicttemplate'),
    ('pg_type', 'aggmtranstype aggtranstype opcintype opckeytype oprresult protrftypes reloftype'),
    ('pg_type', 'rngsubtype seqtypid typarray typelem')
) known (catalog, columns) on attname = any (string_to_array(known.columns, ' ')))
