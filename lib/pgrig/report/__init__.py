"""Reports: each renders Results."""
