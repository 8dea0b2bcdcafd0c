"""The test rig for PostgreSQL extensions."""
