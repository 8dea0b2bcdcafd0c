-- Whatever a script set for the database or the role, every snapshot prints names and values alike.
set session authorization default;
set role none;
discard temp;
set search_path = pg_catalog;
set client_encoding = 'UTF8';
set lc_messages = 'C';
set lc_monetary = 'C';
set timezone = 'UTC';
set datestyle = 'ISO, MDY';
set intervalstyle = 'postgres';
set bytea_output = 'hex';
set extra_float_digits = 1;
set quote_all_identifiers = off;
set standard_conforming_strings = on;
set row_security = off;
set statement_timeout = 0;
set jit = off;
set max_parallel_workers_per_gather = 0;
-- Just after an install the catalogs have no statistics, and a plan that trusts the old ones is quadratic.
set enable_material = off;
