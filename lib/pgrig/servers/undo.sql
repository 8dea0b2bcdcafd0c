-- A script that undoes the usual traces of a test: it empties the tables that were empty, and puts
-- the sequences back. It is only an attempt; the database is compared with the template afterwards.
select format(
    $$select 'truncate only ' || string_agg(it::regclass::text, ', only ') || ' cascade'
      from unnest(%L::oid[]) it where pg_relation_size(it) > 0 having count(*) > 0 \gexec$$,
    array(
        select oid from pg_class
        where oid >= 16384 and relkind = 'r' and pg_relation_size(oid) = 0
          -- Such a trigger would fire even for a replica.
          and not exists (select from pg_trigger where tgtype & 32 > 0 and tgenabled in ('A', 'R'))));

-- TRUNCATE forgets the size of an empty table's indexes.
select format(
    $$update pg_class set relpages = pages, reltuples = 0 from unnest(%L::oid[], %L::int[]) was(it, pages)
      where oid = it and reltuples = -1;$$,
    array_agg(oid), array_agg(relpages))
from pg_class where oid >= 16384 and relkind = 'i' and reltuples = 0;

select format(
    $$select format('select setval(%s, %%s, %%L) from %%s where (last_value, is_called) <> (%%1$s, %%2$L);',
      last_value, is_called, %L) from %2$s$$, oid, oid::regclass)
from pg_class where relkind = 'S' \gexec
