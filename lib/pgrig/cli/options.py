"""What options are called in `--help`, and the words for those that several tasks take."""

# The name of an option's value, where it is not NAME.
VALUES = {
    **dict.fromkeys(("pg", "to_pg"), "MAJOR"),
    **dict.fromkeys(("jobs", "clients", "repeats", "sample"), "N"),
    **dict.fromkeys(("timeout", "duration"), "SECONDS"),
    **dict.fromkeys(("fail_under", "tolerance"), "PERCENT"),
    **dict.fromkeys(("from", "upgrade_from"), "VERSION"),
    **dict.fromkeys(("impl", "junit", "json", "lcov", "config", "output", "seed"), "FILE"),
    **dict.fromkeys(("html", "report"), "DIR"),
    **dict.fromkeys(("since", "against"), "REF"),
    "only": "PATTERN",
    "shard": "I/N",
    "command": "SQL",
}

# The options that name where a task writes, besides --report. cli/outputs.py checks them.
OUTPUTS = ("json", "junit", "lcov", "html", "output")

SHARED_HELP = {
    "only": "Use the tests whose name contains this (repeatable)",
    "skip": "Leave out this generator's files (repeatable)",
    "with_": "Also use this generator's files (repeatable)",
    "jobs": "Files to run at a time (default: one per CPU)",
    "verbose": "Print every assertion",
    "pg": "Postgres major version, 15 to 18 (default: PGBIN, else the local one, else 18)",
    "impl": "Load this plain SQL file instead of the extension",
    "design": "Which design's files to use (default: from the file name)",
    "external": "Use the running server that libpq's variables name",
    "timeout": "Seconds allowed for each file (default: 300)",
    "json": "Write a JSON report to this file",
}
