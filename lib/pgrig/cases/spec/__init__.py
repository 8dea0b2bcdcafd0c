"""Specs: psql scripts that print TAP, from files, pages and generators."""
