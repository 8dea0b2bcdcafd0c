"""Specs for the Cedar model of pg_permissions, with answers from Cedar itself."""
