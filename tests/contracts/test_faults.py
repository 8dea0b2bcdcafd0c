"""Connection faults fail closed, promptly and with their cause, for `verify` and `test --external` alike."""

import json
import os
import signal
import socket
import time

import pytest

NAP = "select pg_sleep(60)"
VARIABLES = {"sslmode": "PGSSLMODE", "sslrootcert": "PGSSLROOTCERT", "connect_timeout": "PGCONNECT_TIMEOUT"}


@pytest.fixture(params=["verify", "external"])
def start(request, contract, server):
    """`start(sql, **options)` begins a run of `sql` on the server, and returns what waits for its end."""

    def begin(sql="select 1", port=None, password=None, timeout=None, **options):
        probes = [{"role": "boss", "sql": sql, "allowed": True}]
        repository = contract({"probes": probes}, timeout=timeout or 50)
        repository.write({"spec/one.sql": f"select tap.plan(1);\n{sql};\nselect tap.pass('it ran');\n"})
        if request.param == "verify":
            arguments, env = ["verify"], {"DATABASE_URL": server.url(port=port, password=password, **options)}
        else:
            arguments = ["test", "--external", "--timeout", str(timeout or 50)]
            env = {"PGHOST": "127.0.0.1", "PGPORT": str(port or server.port), "PGUSER": "boss"}
            env |= {"PGPASSWORD": password or server.password}
            env |= {VARIABLES[name]: str(value) for name, value in options.items()}
        child = repository.start(*arguments, "--report", "out", env=env)
        request.addfinalizer(child.kill)

        def finish(*causes):
            output, _ = child.communicate(timeout=40)  # well short of the nap
            assert "Traceback" not in output and "Tw33t" not in output
            status = json.loads((repository.root / "out/run.json").read_text())["status"]
            assert (child.returncode != 0, status != "pass") == (bool(causes), bool(causes)), output
            assert not causes or any(cause in output for cause in causes), output
            return child.returncode

        return finish

    return begin


def napping(server):
    for _ in range(2000):
        if found := server.sql("select pid from pg_stat_activity where wait_event = 'PgSleep'"):
            return found[0][0]
        time.sleep(0.02)
    raise AssertionError("the run never reached its statement")


def leftovers(server):
    return server.sql("select datname from pg_database where datname like 'pgrig%'")


def test_a_trusted_private_authority_is_accepted(start, server):
    over_tls = "select 1 / ssl::int from pg_stat_ssl where pid = pg_backend_pid()"
    start(over_tls, sslmode="verify-full", sslrootcert=server.folder / "trusted.crt")()


@pytest.mark.parametrize(
    ("authority", "cause"), [("stranger.crt", "certificate verify failed"), ("absent.crt", "does not exist")]
)
def test_an_untrusted_or_missing_authority_is_an_error(start, server, authority, cause):
    assert start(sslmode="verify-full", sslrootcert=server.folder / authority)(cause) == 2


def test_a_wrong_password_is_an_error(start):
    assert start(password="Tw33t-is-wrong")("password authentication failed") == 2


def test_a_refusal_is_an_error(start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert start(port=closed.getsockname()[1])("refused") == 2


def test_a_server_that_never_answers_times_out(start):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert start(port=silent.getsockname()[1], connect_timeout=2)("timeout expired") == 2


def test_a_slow_statement_times_out(start, server):
    start(NAP, timeout=1)("statement timeout", "timed out after 1 s")
    assert not leftovers(server)


def test_a_backend_ended_in_flight_fails_the_run(start, server):
    finish = start(NAP)
    server.sql(f"select pg_terminate_backend({napping(server)})")
    finish("terminating connection due to administrator command")
    assert not leftovers(server)


def test_a_restart_fails_the_run_which_still_cleans_up(start, server):
    finish = start(NAP)
    napping(server)
    server.cluster.stop(cleanly=True)
    time.sleep(0.3)
    server.start()
    finish("terminating connection due to administrator command")
    assert not leftovers(server)


def test_a_frozen_server_does_not_hold_the_run(start, server):
    finish = start(NAP, timeout=2)
    napping(server)
    frozen = server.sql("select pid from pg_stat_activity where usename = 'boss'")
    for (pid,) in frozen:
        os.kill(pid, signal.SIGSTOP)
    try:
        finish("did not answer")
    finally:
        for (pid,) in frozen:
            os.kill(pid, signal.SIGCONT)
        server.sql("select pg_terminate_backend(pid, 5000) from pg_stat_activity where usename = 'boss'")
        for (name,) in leftovers(server):
            server.sql(f"drop database if exists {name}")
