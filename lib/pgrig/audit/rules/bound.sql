-- Each row is a stored expression tree, or `kind oid result argument...` for an object that was looked up by name.
select tree from (
  select ev_action::text from pg_rewrite where oid >= 16384
  union select adbin::text from pg_attrdef
  union select conbin::text from pg_constraint where oid >= 16384
  union select unnest(array[indexprs::text, indpred::text]) from pg_index where indexrelid >= 16384
  union select unnest(array[polqual::text, polwithcheck::text]) from pg_policy
  union select tgqual::text from pg_trigger
  union select typdefaultbin::text from pg_type where oid >= 16384
  union select partexprs::text from pg_partitioned_table
  -- Postgres 13 has no prosqlbody.
  union select unnest(array[proargdefaults::text, to_jsonb(p) ->> 'prosqlbody']) from pg_proc p where oid >= 16384
  union select concat_ws(' ', 'function', aggtransfn::oid, aggtranstype, aggtranstype, proargtypes)
    from pg_aggregate join pg_proc p on p.oid = aggfnoid where p.oid >= 16384
  union select concat_ws(' ', 'function', aggfinalfn::oid, prorettype, aggtranstype)
    from pg_aggregate join pg_proc p on p.oid = aggfnoid where p.oid >= 16384 and aggfinalfn::oid <> 0
  union select concat_ws(' ', 'function', aggcombinefn::oid, aggtranstype, aggtranstype, aggtranstype)
    from pg_aggregate where aggfnoid::oid >= 16384 and aggcombinefn::oid <> 0
  union select concat_ws(' ', case refclassid when 'pg_type'::regclass then 'type' else 'relation' end, refobjid, 0)
    from pg_depend where objid >= 16384 and refobjid >= 16384 and deptype = 'n'
      and refclassid in ('pg_type'::regclass, 'pg_class'::regclass)
) found(tree)
