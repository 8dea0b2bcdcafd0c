"""`check-upgrade`, `roundtrip` and `sync-upgrade`."""
