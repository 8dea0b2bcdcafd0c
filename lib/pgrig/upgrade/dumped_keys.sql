-- The foreign keys from one table that pg_dump dumps with an extension to another.
select distinct concat(c.conrelid::regclass, ' to ', c.confrelid::regclass)
from pg_extension e join pg_constraint c on c.conrelid = any(e.extconfig)
where e.extname = %s and c.contype = 'f' and c.confrelid <> c.conrelid
  and exists (select from pg_extension o where c.confrelid = any(o.extconfig))
order by 1
