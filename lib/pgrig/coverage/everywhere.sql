-- Tests make databases of their own, and pg_regress makes its from template0.
\ir probe.sql
alter database template0 allow_connections true;
\connect template0
\ir probe.sql
\connect template1
\ir probe.sql
\connect postgres
\ir probe.sql
alter database template0 allow_connections false;
