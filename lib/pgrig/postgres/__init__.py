"""Postgres itself: installations, clusters and psql."""
