"""Benchmarks: a `bench/` folder of SQL files, run under pgbench and checked for being right."""
