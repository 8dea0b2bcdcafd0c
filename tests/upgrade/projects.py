"""The small extensions that the upgrade tests share."""

LEDGER = "create table ledger(i int);\n"
GRANT = "grant select on ledger to public;\n"
MAKEFILE = "EXTENSION = probe\n{}\nPGXS := $(shell pg_config --pgxs)\ninclude $(PGXS)\n"


def scripts(current, **texts):
    """`v1_2="..."` is probe--1--2.sql."""
    files = {f"probe--{name[1:].replace('_', '--')}.sql": it for name, it in texts.items() if it is not None}
    return {"probe.control": f"default_version = '{current}'\n"} | files


def versions(old, new, upgrade="select 1;"):
    return scripts("2", v1=old, v2=new, v1_2=upgrade)


def library(**bodies):
    """A Makefile, and a C function for each body."""
    source = '#include "postgres.h"\n#include "fmgr.h"\nPG_MODULE_MAGIC;\n' + "".join(
        f"PG_FUNCTION_INFO_V1({name});\nDatum {name}(PG_FUNCTION_ARGS) {{ {body}; }}\n"
        for name, body in bodies.items()
    )
    return {
        "probe.c": source,
        "Makefile": MAKEFILE.format("MODULES = probe\nDATA = $(wildcard probe--*.sql)"),
    }


def released(project, tag, files):
    repository = project(files)
    for command in (
        ["init"],
        ["add", "-A"],
        ["commit", "-m", tag],
        ["tag", "-am", tag, tag],
        ["rm", "-r", "."],
    ):
        repository.git(*command)
    return repository
