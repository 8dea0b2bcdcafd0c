-- The numbers are READ_SOURCE and READ_FILES.
\set source 1
\set files 2
\ir everywhere.sql
