-- What an audit can call, as one JSON document. Each name is as the search path in force makes it.
with own(catalog, id) as (
  select classid, objid from pg_depend d join pg_extension e on e.oid = d.refobjid
  where d.refclassid = 'pg_extension'::regclass and d.deptype = 'e' and e.extname = %(extension)s::name
  union all
  select catalog, id from (
    select tableoid, oid, pronamespace from pg_proc union all select tableoid, oid, typnamespace from pg_type
    union all select tableoid, oid, oprnamespace from pg_operator
    union all select tableoid, oid, opcnamespace from pg_opclass
    union all select tableoid, oid, relnamespace from pg_class
  ) objects(catalog, id, home)
  where %(extension)s::name is null and id >= 16384
    and not exists (select from pg_depend where classid = catalog and objid = id and deptype in ('e', 'i'))
    and (pg_identify_object(catalog, id, 0)).identity <> all(%(others)s::text[])
), routine as (
  select p.tableoid, p.*, format('%%s(%%s)', name, oidvectortypes(proargtypes)) as signature, name,
    p.oid in (select id from own where catalog = 'pg_proc'::regclass) as is_own
  from pg_proc p, concat(case when not pg_function_is_visible(p.oid) then pronamespace::regnamespace || '.' end,
    quote_ident(proname)) name
  where p.oid >= 16384 or p.oid in (
    select amproc from pg_amproc
    where oid >= 16384 or amprocfamily in (select amopfamily from pg_amop where oid >= 16384))
)
select json_build_object(
  'types', (select json_agg(it order by oid) from (
    select t.oid::int8, format_type(t.oid, -1) as sql, format('%%s.%%I', t.typnamespace::regnamespace, t.typname) as identity,
      coalesce(b.typname, '') as builtin,
      case when t.typinput = 'array_in'::regproc then 'a' else t.typtype end as kind,
      t.oid in (select id from own where catalog = 'pg_type'::regclass) as is_own,
      array(select part::int8 from unnest(case t.typtype
        when 'd' then array[t.typbasetype]
        when 'r' then array(select rngsubtype from pg_range where rngtypid = t.oid)
        when 'm' then array(select rngtypid from pg_range r where (to_jsonb(r) ->> 'rngmultitypid')::oid = t.oid)
        when 'c' then array(select atttypid from pg_attribute
          where attrelid = t.typrelid and attnum > 0 and not attisdropped order by attnum)
        else array[t.typelem] end) part) as parts,
      array(select enumlabel from pg_enum where enumtypid = t.oid order by enumsortorder) as labels,
      t.typarray::int8 as array, t.typinput::int8 as input, t.typoutput::int8 as output,
      t.typreceive::int8 as receive, t.typsend::int8 as send, t.typlen = -1 as has_varying_length
    from pg_type t left join pg_type b on b.oid = t.oid and t.typnamespace = 'pg_catalog'::regnamespace and t.oid < 16384
  ) it),
  'callees', (select coalesce(json_agg(it order by oid), '[]') from (
    select p.oid::int8, signature as label, name as sql, is_own,
      (pg_identify_object(p.tableoid, p.oid, 0)).identity,
      case when prorettype = 'trigger'::regtype then 't' else coalesce(nullif(aggkind, 'n'), prokind) end as kind,
      array(select it::int8 from unnest(proargtypes) it) as arguments, prorettype::int8 as returns,
      array(select place - 1 from unnest(proargmodes) with ordinality _(mode, place) where mode = 'o') as outputs,
      coalesce(aggnumdirectargs, 0) as direct, provariadic <> 0 as is_variadic, proisstrict as is_strict,
      proretset as returns_set, provolatile as volatility, proparallel = 's' as is_parallel_safe,
      prosecdef as is_definer, has_function_privilege('public', p.oid, 'execute') as is_public,
      case when aggfnoid is null then lanname else 'c' end as language, prosrc as body,
      concat(probin, ' ', pg_get_function_result(p.oid)) as binding,
      array(select it from unnest(array[aggtransfn, aggfinalfn, aggcombinefn, aggserialfn, aggdeserialfn,
        aggmtransfn, aggminvtransfn, aggmfinalfn]::oid[]::int8[]) it where it <> 0) as supports,
      coalesce(aggcombinefn::oid <> 0, false) as combines,
      p.oid in (select amproc from pg_amproc join pg_opfamily f on f.oid = amprocfamily join pg_am a on a.oid = opfmethod
        where amname = 'btree' and amprocnum = 1) as is_comparison,
      (select substr(s, 13) from unnest(proconfig) s where starts_with(s, 'search_path=')) as search_path,
      pg_get_userbyid(proowner) as owner
    from routine p join pg_language l on l.oid = prolang left join pg_aggregate on aggfnoid = p.oid
  ) it),
  'tables', (select coalesce(json_agg(it order by oid), '[]') from (
    select c.oid::int8, c.oid::regclass::text as sql, (pg_identify_object(c.tableoid, c.oid, 0)).identity,
      array_agg(atttypid::int8 order by attnum) as arguments, array_agg(quote_ident(attname) order by attnum) as columns,
      array(select tgfoid::int8 from pg_trigger where tgrelid = c.oid and not tgisinternal) as supports
    from pg_class c join pg_attribute on attrelid = c.oid
    where attnum > 0 and not attisdropped and attgenerated = '' and attidentity = ''
      and c.oid in (select tgrelid from pg_trigger, own where not tgisinternal and id in (tgrelid, tgfoid))
    group by c.tableoid, c.oid
  ) it),
  'operators', (select coalesce(json_agg(it order by oid), '[]') from (
    select o.oid::int8, o.oid::regoperator::text as label, (pg_identify_object(o.tableoid, o.oid, 0)).identity,
      case when pg_operator_is_visible(o.oid) then oprname::text
        else format('operator(%%s.%%s)', oprnamespace::regnamespace, oprname) end as sql,
      oprname as symbol, o.oid in (select id from own where catalog = 'pg_operator'::regclass) as is_own,
      oprleft::int8 as left, oprright::int8 as right, oprcode::int8 as function, oprcom::int8 as commutator,
      oprnegate::int8 as negator, oprresult = 'bool'::regtype as is_boolean, oprcanhash as hashes,
      coalesce((select provolatile = 'v' from pg_proc where oid = oprcode), false) as is_volatile
    from pg_operator o where oprleft <> 0
  ) it),
  'classes', (select coalesce(json_agg(it order by oid), '[]') from (
    select c.oid::int8, (pg_identify_object(c.tableoid, c.oid, 0)).identity, quote_ident(amname) as method,
      concat(case when not pg_opclass_is_visible(c.oid) then opcnamespace::regnamespace || '.' end,
        quote_ident(opcname)) as sql,
      c.oid >= 16384 as is_own, opcfamily::int8 as family, opcintype::int8 as type,
      array(select json_build_array(amopopr::int8, amopstrategy, amoppurpose = 'o')
        from pg_amop where amopfamily = opcfamily order by amopstrategy, oid) as strategies,
      array(select json_build_array(amproc::int8, amprocnum, amproclefttype::int8, amprocrighttype::int8)
        from pg_amproc where amprocfamily = opcfamily order by oid) as supports
    from pg_opclass c join pg_am a on a.oid = opcmethod
    where c.oid in (select id from own where catalog = 'pg_opclass'::regclass)
      or opcfamily in (select amopfamily from pg_amop join own on catalog = 'pg_operator'::regclass and id = amopopr)
  ) it),
  'extension', quote_ident(%(extension)s::name),
  'home', (select extnamespace::regnamespace from pg_extension where extname = %(extension)s::name),
  'search_path', current_setting('search_path'),
  'other_schemas', array(
    select quote_ident(nspname) from pg_namespace where nspname <> all(current_schemas(true)) and nspname <> 'pg_toast'
    and oid in (
      select pronamespace from routine where is_own
      union select relnamespace from pg_class join own on catalog = 'pg_class'::regclass and id = oid
      union select extnamespace from pg_extension)
    order by oid)
)::text
