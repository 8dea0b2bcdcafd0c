-- Reports, as INFO messages, what each statement of the install script makes or alters. OIDs rise, so a new
-- one marks a point in time: an object was made between the two marks around its own OID.
create function pg_temp.pgrig_mark(number int, context text default null, objects json default null)
returns void language plpgsql as $$
declare
  mark pg_catalog.oid := pg_catalog.lo_create(0);
begin
  perform pg_catalog.lo_unlink(mark);
  raise info using errcode = 'PGR01', message = pg_catalog.json_build_array(
    number, mark::pg_catalog.int8, pg_catalog.current_setting('search_path'), context, objects);
end $$;

create function pg_temp.pgrig_report() returns event_trigger language plpgsql as $$
declare
  context pg_catalog.text;
begin
  get diagnostics context = pg_context;
  perform pg_temp.pgrig_mark(null, context, pg_catalog.json_agg(
      pg_catalog.json_build_array(classid::pg_catalog.int8, objid::pg_catalog.int8, command_tag)))
    from pg_catalog.pg_event_trigger_ddl_commands() where objid is not null having tg_tag <> 'CREATE EXTENSION';
end $$;

create event trigger pgrig_report on ddl_command_end execute function pg_temp.pgrig_report();
