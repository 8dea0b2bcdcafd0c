-- A text that changes when anything does that would outlast the database "pgrig".
select array_agg(state order by state), md5(pg_read_file('postgresql.auto.conf'))
from (
  select query_to_xml(
    format(
      'select %L as catalog, count(*), sum(xmin::text::int8) from %I where %s', relname, relname,
      case relname when 'pg_database' then 'datname <> ''pgrig''' else 'true' end
    ), false, true, '')::text
  from pg_class
  where relisshared and relkind = 'r' and relname <> 'pg_shdepend'
) catalogs(state);
