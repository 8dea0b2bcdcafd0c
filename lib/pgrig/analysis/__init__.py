"""What pgrig can prove beyond running tests: upgrades, round trips, coverage and mutation."""
