select c.oid::regclass::text, n.nspname, pg_stat_get_dead_tuples(c.oid) > 0
from pg_class c join pg_namespace n on n.oid = c.relnamespace
where (c.relkind = 'r' or (c.relkind = 'm' and c.relispopulated))
  and n.nspname !~ '^pg_' and n.nspname <> 'information_schema'
order by 1
