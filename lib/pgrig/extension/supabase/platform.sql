-- What a new Supabase project has before its first migration. The superuser runs it.
set client_min_messages = warning;
begin;

create role anon;
create role authenticated;
create role service_role bypassrls;
create role authenticator login noinherit in role anon, authenticated, service_role;
alter role anon set statement_timeout = '3s';
alter role authenticated set statement_timeout = '8s';

-- Migrations grant to these.
create role supabase_auth_admin login noinherit createrole;
create role supabase_storage_admin login noinherit createrole;
create role supabase_functions_admin login noinherit createrole;
create role supabase_realtime_admin noinherit;
create role supabase_replication_admin login replication;
create role supabase_read_only_user login bypassrls;
create role dashboard_user createdb createrole replication;
create role pgbouncer login;

select current_user = 'postgres' as postgres_is_superuser \gset
\if :postgres_is_superuser
    create role supabase_admin superuser login;
\else
    alter role postgres createdb createrole replication bypassrls;
    alter database postgres owner to postgres;
    grant anon, authenticated, service_role, authenticator to postgres with admin option;
    grant pg_monitor, pg_read_all_data, pg_signal_backend to postgres with admin option;
    grant pg_read_all_data to supabase_read_only_user;
    grant set on parameter session_replication_role, log_min_messages, log_statement, track_io_timing to postgres;
\endif
alter role postgres set search_path = "$user", public, extensions;
alter role supabase_admin set search_path = "$user", public, extensions;
alter role supabase_auth_admin set search_path = auth;

revoke create on schema public from public;  -- as from Postgres 15 on
grant usage on schema public to postgres, anon, authenticated, service_role;
alter default privileges for role postgres, supabase_admin in schema public
    grant all on tables to postgres, anon, authenticated, service_role;
alter default privileges for role postgres, supabase_admin in schema public
    grant all on sequences to postgres, anon, authenticated, service_role;
alter default privileges for role postgres, supabase_admin in schema public
    grant all on functions to postgres, anon, authenticated, service_role;

create schema extensions authorization postgres;
grant usage on schema extensions to anon, authenticated, service_role;
alter default privileges in schema extensions grant all on tables to postgres with grant option;
alter default privileges in schema extensions grant all on sequences to postgres with grant option;
alter default privileges in schema extensions grant all on functions to postgres with grant option;
create extension pgcrypto schema extensions;
create extension "uuid-ossp" schema extensions;

-- The name is there to add tables to. Nothing reads it, so wal_level can stay as it is.
set local client_min_messages = error;
create publication supabase_realtime;
alter publication supabase_realtime owner to postgres;

-- Empty. `supabase db pull` names them as the homes of extensions.
create schema graphql;
create schema vault;
create schema pgsodium;
grant usage on schema graphql, vault, pgsodium to postgres, service_role;

\ir auth.sql
commit;
