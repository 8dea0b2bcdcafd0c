"""`write-upgrade` and `bump`."""
