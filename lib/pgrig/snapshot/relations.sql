-- The tables that may hold rows, and the sequences, with what it takes to read them.
select
  pg_describe_object(r.tableoid, r.oid, 0),
  r.oid::regclass::text,
  r.relkind::text,
  (select json_agg(json_build_array(a.attname, coalesce(nullif(t.typbasetype, 0), t.oid)::regtype) order by a.attname)
   from pg_attribute a join pg_type t on t.oid = a.atttypid
   where a.attrelid = r.oid and a.attnum > 0 and not a.attisdropped),
  (select s.seqincrement from pg_sequence s where s.seqrelid = r.oid)
from pg_class r
where r.oid >= 16384 and r.relpersistence <> 't' and r.relispopulated
  and case
    when r.relkind not in ('r', 'm') then r.relkind = 'S'
    -- The size of its file says nothing of a table that another access method stores.
    else r.relam <> (select oid from pg_am where amname = 'heap') or pg_relation_size(r.oid) > 0
  end
