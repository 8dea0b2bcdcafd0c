"""A small pgrx extension. Its first build takes minutes, so only `.ci/pgrx` runs these."""

import os
import re

import pytest

pytestmark = pytest.mark.skipif(not os.environ.get("TEST_PGRX"), reason="slow at first; run .ci/pgrx")

FEATURES = "".join(f'pg{it} = ["pgrx/pg{it}", "pgrx-tests/pg{it}"]\n' for it in range(13, 19))
MANIFEST = f"""[package]
name = "greeter"
version = "0.1.0"
edition = "2021"

[lib]
crate-type = ["cdylib", "lib"]
doctest = false

[[bin]]
name = "pgrx_embed_greeter"
path = "src/bin/pgrx_embed.rs"

[features]
default = ["pg13"]
pg_test = []
{FEATURES}
[dependencies]
pgrx = "=0.16.1"

[dev-dependencies]
pgrx-tests = "=0.16.1"
"""
LIBRARY = """use pgrx::prelude::*;

pgrx::pg_module_magic!();

#[pg_extern]
fn greet(name: &str) -> String {
    assert!(!name.is_empty(), "nobody to greet");
    format!("Hello, {name}")
}

#[cfg(any(test, feature = "pg_test"))]
#[pg_schema]
mod tests {
    use pgrx::prelude::*;

    #[pg_test]
    fn greets() {
        assert_eq!(Spi::get_one("select greet('you')"), Ok(Some("Hello, you")));
    }

    #[pg_test(error = "nobody to greet")]
    fn needs_a_name() {
        crate::greet("");
    }

    #[pg_test]
    fn has_its_settings() {
        assert_eq!(Spi::get_one("select current_setting('work_mem')"), Ok(Some("1234kB")));
    }

    #[test]
    fn plain() {
        if std::env::args().count() > 99 {
            Spi::run("select 'this needs symbols that only Postgres has'").unwrap();
        }
        assert_eq!(1 + 1, 2);
    }
    // more tests
}

#[cfg(test)]
pub mod pg_test {
    pub fn setup(_: Vec<&str>) {}

    pub fn postgresql_conf_options() -> Vec<&'static str> {
        vec!["work_mem = '1234kB'"]
    }
}
"""
FAULTS = """
    #[pg_test]
    fn panics() {
        crate::greet("");
    }

    #[pg_test(error = "wanted")]
    fn raises_nothing() {}

    #[pg_test(error = "nobody")]
    fn raises_another() {
        crate::greet("");
    }

    #[pg_test]
    #[should_panic]
    fn crashes() {
        std::process::abort();
    }

    #[test]
    fn plain_fails() {
        assert_eq!(1, 2);
    }

    #[test]
    fn leaves_early() {
        std::process::exit(0);
    }

    #[pg_test]
    #[should_panic(expected = "nobody")]
    fn may_panic() {
        crate::greet("");
    }

    #[pg_test]
    #[ignore]
    fn ignored() {}
"""
CRATE = {
    "Cargo.toml": MANIFEST,
    "greeter.control": "default_version = '@CARGO_VERSION@'\nmodule_pathname = 'greeter'\n"
    "comment = 'greets'\nrelocatable = false\nsuperuser = true\ntrusted = false\n",
    "src/lib.rs": LIBRARY,
    "src/bin/pgrx_embed.rs": "pgrx::pgrx_embed!();\n",
}
SUITES = {
    "tests/pg_regress/sql/setup.sql": "create extension greeter;\n",
    "tests/pg_regress/expected/setup.out": "create extension greeter;\n",
    "tests/pg_regress/sql/empty.sql": "select greet('');\n",
    "tests/pg_regress/expected/empty.out": "select greet('');\nERROR:  nobody to greet\n",
    "spec/ships.sql": "select tap.plan(1);\nselect tap.ok(to_regnamespace('tests') is null);\n",
}


def verdicts(run):
    return {name: verdict for verdict, name in re.findall(r"(?m)^(\w+) +rust/tests::(\w+)", run.output)}


def test_every_kind_of_test_is_in_one_report(project):
    repository = project(CRATE | SUITES)
    before = set(repository.root.rglob("*"))
    run = repository.run("test", "-v").expect(0, "empty", "ships", "7 passed")
    assert set(verdicts(run)) == {"pg_greets", "pg_needs_a_name", "pg_has_its_settings", "plain"}
    assert {it for it in repository.root.rglob("*") if ".pgrig" not in it.parts} == before
    repository.run("doctor").expect(0, "greeter 0.1.0, built by pgrx")


def test_each_fault_fails_its_own_test_at_its_line(project):
    source = LIBRARY.replace("    // more tests\n", FAULTS)
    run = project(CRATE | {"src/lib.rs": source}).run("test", "-v")
    line = source.splitlines().index("        assert_eq!(1, 2);") + 1
    run.expect(1, "src/lib.rs:7  nobody to greet", f"src/lib.rs:{line}", "want: wanted", "want: nobody")
    found = verdicts(run)
    assert (found.pop("pg_ignored"), found.pop("pg_may_panic")) == ("SKIP", found["plain"])
    failed = {name for name, it in found.items() if it != found["plain"]}
    assert failed == {
        "pg_panics",
        "pg_raises_nothing",
        "pg_raises_another",
        "pg_crashes",
        "plain_fails",
        "leaves_early",
    }


def test_a_compile_error_is_shown_at_its_line(project):
    broken = LIBRARY.replace("name.is_empty", "nome.is_empty")
    project(CRATE | {"src/lib.rs": broken}).run("test").expect(2, "src/lib.rs:7", "nome", never=["PASS"])


def test_a_release_from_bump_to_its_proof(project):
    repository = project(CRATE)
    for command in (["init"], ["add", "."], ["commit", "-m", "one"], ["tag", "v0.1.0"]):
        repository.git(*command)
    repository.run("bump", "0.2").expect(2, "three numbers")
    repository.run("bump", "0.2.0").expect(0, "Cargo.toml", "sql/greeter--0.1.0--0.2.0.sql")
    repository.write({"src/lib.rs": LIBRARY + "\n#[pg_extern]\nfn wave() {}\n"})
    repository.run("check-upgrade").expect(1, "DRIFT", "wave", never=["greets"])
    repository.run("write-upgrade").expect(0, "same  0.1.0 -> 0.2.0")
    assert "wave_wrapper" in (repository.root / "sql/greeter--0.1.0--0.2.0.sql").read_text()
