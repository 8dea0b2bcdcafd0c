"""Contracts: what a database must enforce, and the checks that ask Postgres whether it does."""
