"""Golden suites and isolation specs: scripts whose output must equal an expected file."""
