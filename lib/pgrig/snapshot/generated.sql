-- The constraints, indexes and statistics objects that have the name Postgres would give them, but for a number.
with index_columns as (
  select attrelid, string_agg(attname, '_' order by attnum) as names from pg_attribute
  where attrelid >= 16384 and attnum > 0 group by 1
), made(object, name, stem, label) as (
  select 'constraint ' || (pg_identify_object(c.tableoid, c.oid, 0)).identity, c.conname,
    concat_ws('_', coalesce(r.relname, t.typname), case
      when c.contype in ('u', 'x') then (select names from index_columns where attrelid = c.conindid)
      when c.contype = 'f' or cardinality(c.conkey) = 1 then (
        select string_agg(a.attname, '_' order by k.place)
        from unnest(c.conkey) with ordinality k(number, place)
        join pg_attribute a on (a.attrelid, a.attnum) = (c.conrelid, k.number))
    end),
    case c.contype when 'c' then 'check' when 'f' then 'fkey' when 'u' then 'key' when 'x' then 'excl' end
  from pg_constraint c left join pg_class r on r.oid = c.conrelid left join pg_type t on t.oid = c.contypid
  where c.oid >= 16384
  union all
  select pg_describe_object(x.tableoid, x.oid, 0), x.relname, r.relname || '_' || n.names,
    coalesce((select case contype when 'x' then 'excl' else 'key' end from pg_constraint
      where conindid = x.oid and contype in ('u', 'x')), 'idx')
  from pg_index i join pg_class x on x.oid = i.indexrelid join pg_class r on r.oid = i.indrelid
  join index_columns n on n.attrelid = x.oid
  union all
  select pg_describe_object(s.tableoid, s.oid, 0), s.stxname,
    concat_ws('_', r.relname, (select string_agg(attname, '_' order by attnum) from pg_attribute
      where attrelid = r.oid and attnum = any(s.stxkeys)), case when 'e' = any(s.stxkind) then 'expr' end),
    'stat'
  from pg_statistic_ext s join pg_class r on r.oid = s.stxrelid
)
select object from made
where regexp_replace(name, '\d+$', '') = stem || '_' || label
  -- Postgres shortens the table's name and the columns' until the whole fits.
  or octet_length(stem || '_' || label) > 62 and octet_length(name) > 60
    and left(name, 7) = left(stem, 7) and name ~ ('_' || label || '\d*$')
