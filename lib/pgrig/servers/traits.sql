-- Whether a used cluster can be shown to be as new. A preloaded library may keep state anywhere, and a slot
-- keeps the changes of every file. The other settings are those that the proof relies on.
select current_setting('shared_preload_libraries') in ('', 'plpgsql')
    and current_setting('session_preload_libraries') = '' and current_setting('local_preload_libraries') = ''
    and not exists (select from pg_get_replication_slots())
    and current_setting('track_counts') = 'on'
    and current_setting('dynamic_shared_memory_type') = 'mmap'
    and current_setting('min_dynamic_shared_memory') = '0';

-- Whether a clone is faithful. CREATE DATABASE copies no owner, privilege, comment or setting of the database.
select pg_get_userbyid(datdba) = 'postgres' and datacl is null and datconnlimit = -1 and not datistemplate
    and shobj_description(oid, 'pg_database') is null
    and not exists (select from pg_db_role_setting where setdatabase = d.oid)
from pg_database d where datname = current_database();
