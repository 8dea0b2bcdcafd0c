"""Supabase: its projects, and as much of its platform as a plain Postgres can hold."""
