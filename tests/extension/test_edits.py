"""A property: after any edits, a warm run gives the verdict of a run with an empty cache."""

import os
import random
import re
import shutil

import pytest

from pgrig.postgres.installation import locate_postgres
from pgrig.scratch import Scratch

SEED = int(os.environ.get("PGRIG_TEST_SEED", "1"))
ROUNDS = 5
# Each part of the project gives one digit of the answer, so a stale part cannot hide behind another.
C_PARTS = ("source", "header", "outside", "shadowed", "optional", "included", "flag", "variable")
SQL_PARTS = ("generated", "elsewhere", "fixture")
MAKEFILE = """
EXTENSION = probe
DATA_built = probe--1.sql
MODULE_big = probe
OBJS = probe.o {objects}
PG_CPPFLAGS = -I$(OUTSIDE)/early -I$(CURDIR)/early -I$(OUTSIDE) -Ilate
PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
flag.o: CPPFLAGS += -DN={flag}
variable.o: CPPFLAGS += -DN=$(DIGIT)
probe--1.sql: probe.in
\tsed "s/ELSEWHERE/$(shell cat $(OUTSIDE)/digit)/" $< >$@
"""
HEADS = {
    "source": "#define N 0",
    "header": '#include "header.h"',
    "outside": "#include <outside.h>",
    "shadowed": '#include "sub/shadowed.h"',
    "optional": '#if __has_include("optional.h")\n#include "optional.h"\n#else\n#define N 0\n#endif',
    "included": 'enum { N =\n#include "included.sql"\n};',
}
SHADOWS = (".", "../outside/early", "early", "../outside")  # in the order in which the compiler looks


def c_file(part, head):
    return {f"{part}.c": f"{head}\nint digit_{part}(void);\nint digit_{part}(void) {{ return N; }}\n"}


def files_for(part, digit, chance):
    """The files that give a part that digit. None removes one."""
    define = f"#define N {digit}\n"
    objects = " ".join(f"{it}.o" for it in C_PARTS)
    sql = "create function c() returns text language c as 'probe';\ncreate table fixture(n int);\n"
    sql += f"create view answer as select c() || {digit} || ELSEWHERE || n as digits from fixture;\n"
    if part == "shadowed":  # a header that was read before may stay, unchanged, later on the search path
        place = chance.randrange(len(SHADOWS))
        gone = {f"{it}/sub/shadowed.h": None for it in SHADOWS[:place]}
        return gone | {f"{SHADOWS[place]}/sub/shadowed.h": define}
    return {
        "source": c_file("source", define),
        "header": {"header.h": define},
        "outside": {"../outside/outside.h": define},
        "optional": {"late/optional.h": define},
        "included": {"included.sql": f"{digit}\n"},
        "flag": {"Makefile": MAKEFILE.format(objects=objects, flag=digit)},
        "variable": {},
        "generated": {"probe.in": sql},
        "elsewhere": {"../outside/digit": f"{digit}\n"},
        "fixture": {"fixtures/rows.sql": f"insert into fixture values ({digit});\n"},
    }[part]


def first_files(chance):
    calls = "".join(f"{{ extern int digit_{it}(void); *end++ = '0' + digit_{it}(); }}\n" for it in C_PARTS)
    files = {
        "probe.control": "default_version = '1'\n",
        "probe.c": '#include "postgres.h"\n#include "fmgr.h"\n#include "utils/builtins.h"\nPG_MODULE_MAGIC;\n'
        f"PG_FUNCTION_INFO_V1(c);\nDatum c(PG_FUNCTION_ARGS) {{ char all[20] = {{0}}, *end = all;\n{calls}"
        "PG_RETURN_TEXT_P(cstring_to_text(all)); }\n",
        "late/sub/shadowed.h": "#define N 0\n",
        "pgrig.toml": 'setup = ["fixtures/load.sql"]\n',
        "fixtures/load.sql": "\\cd fixtures\n\\i rows.sql\n",
    }
    for part in C_PARTS:
        files |= c_file(part, HEADS.get(part, ""))
    for part in {*C_PARTS, *SQL_PARTS} - {"shadowed", "optional"}:
        files |= files_for(part, 0, chance)
    return files


def edit(repo, files):
    """Every edit keeps the file's size and time, as `cp -p` or a quick editor may."""
    for name, text in files.items():
        path = repo.root / name
        before = path.stat() if path.exists() else None
        if text is None:
            path.unlink(missing_ok=True)
            continue
        repo.write({name: text})
        if before:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_a_warm_run_gives_the_verdict_of_a_run_with_an_empty_cache(project, tmp_path):
    chance = random.Random(SEED)
    repo = project(first_files(chance))
    digits = dict.fromkeys((*C_PARTS, *SQL_PARTS), 0)
    # Each part is edited in two rounds.
    rounds = {part: chance.sample(range(1, ROUNDS + 1), 2) for part in digits}

    def verdict(**env):
        env |= {"OUTSIDE": str(tmp_path / "outside"), "DIGIT": str(digits["variable"])}
        run = repo.run("test", env=env | {"PGBIN": str(locate_postgres().bindir)})
        assert run.status in (0, 1), run.output
        return run.status, re.findall(r"have: \D*(\d+)", run.output)

    wanted = ""
    for number in range(ROUNDS + 1):
        for part in (it for it in digits if number in rounds[it]):
            digits[part] = (digits[part] + chance.randint(1, 9)) % 10
            edit(repo, files_for(part, digits[part], chance))
        answer = "".join(map(str, digits.values()))
        if not wanted or chance.random() < 0.4:  # otherwise the spec still wants what stale code would say
            wanted = answer
        spec = f"select tap.plan(1); select tap.is(digits, '{wanted}') from answer;"
        repo.write({"spec/a.sql": spec})
        right = (0, []) if wanted == answer else (1, [answer])
        assert verdict() == right, f"seed {SEED}, round {number}: {digits}"
        if number:
            with Scratch(on_disk=True) as empty:
                assert verdict(PGRIG_CACHE=str(empty.path)) == right
