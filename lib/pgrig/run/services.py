"""Helpers that run beside the tests, on loopback, for just as long as the tests do."""

import http.client
import re
import signal
import socket
import subprocess
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from pgrig import process
from pgrig.cases.base import Context
from pgrig.config.decoding import Command, argv_of
from pgrig.config.service import Ready, Service
from pgrig.errors import PgrigError
from pgrig.run.container import KILLED, REMOVAL_TIMEOUT, Container
from pgrig.scratch import Scratch

LOOPBACK = "127.0.0.1"
_GRACE = 5
_SHOWN_LINES = 20


@contextmanager
def serving(tests: list[str], context: Context) -> Iterator[dict[str, str]]:
    """Start the services that these tests need, in order, and give the variables that name them."""
    services = context.project.config.services
    prefixes = {name: f"PGRIG_SERVICE_{name.upper().replace('-', '_')}" for name in services}
    if len(set(prefixes.values())) < len(services) or not all(it.isidentifier() for it in prefixes.values()):
        raise context.project.error("name each service differently, with letters, digits and dashes")
    addresses = dict(context.env)
    helpers = []
    with ExitStack() as stack:
        for name, service in services.items():
            if service.tests and not any(part in test for part in service.tests for test in tests):
                continue
            env, prefix = process.environment(), prefixes[name]
            if service.database:
                database = stack.enter_context(context.lend(context.subject.build)).for_tests
                env = database.env | {"DATABASE_URL": database.url}
                addresses[f"{prefix}_DATABASE_URL"] = database.url
            log = stack.enter_context(Scratch(on_disk=True)).path / f"service-{name}.log"
            log.touch()
            stack.callback(context.recorder.add_log, log.name, log)
            if service.image:
                context.recorder.add_versions({name: service.image})
            helper = _Helper(name, service, context.project.root, env | addresses, log)
            stack.enter_context(helper.running())
            helpers.append(helper)
            address = f"{LOOPBACK}:{helper.port}"
            addresses |= {prefix: address, f"{prefix}_URL": f"http://{address}"}
        yield addresses
        for helper in reversed(helpers):
            helper.expect_it_lasted()


class _Helper:
    def __init__(self, name: str, service: Service, root: Path, env: dict[str, str], log: Path) -> None:
        self.name, self.service, self.root, self.log = name, service, root, log
        with socket.create_server((LOOPBACK, 0)) as spare:
            self.port: int = spare.getsockname()[1]
        self.env = env | {"HOST": LOOPBACK, "PORT": str(self.port), "PYTHONUNBUFFERED": "1"}
        self.env |= {key: self._expanded(value) for key, value in service.env.items()}
        self._container = Container(name, service) if service.image else None

    @contextmanager
    def running(self) -> Iterator[None]:
        container = self._container
        with self.log.open("ab") as log:
            self._child = process.spawn(
                container.shell if container else self._argv(self.service.command or ""),
                stop_with="TERM",
                stdin=subprocess.PIPE if container else subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                cwd=self.root,
                env=process.environment() if container else self.env,
            )
        try:
            if container:
                container.start(
                    self._child, f"{LOOPBACK}:{self.port}", {it: self.env[it] for it in self.service.env}
                )
            self._await_ready()
            yield
        finally:
            process.stop(self._child, signal.SIGTERM, REMOVAL_TIMEOUT if container else _GRACE)

    def expect_it_lasted(self) -> None:
        """News of a container's end comes late. So end it, and see whether that is what it died of."""
        if self._container:
            was_running = self._container.kill()
            try:
                if self._child.wait(REMOVAL_TIMEOUT) == KILLED and was_running:
                    return
            except subprocess.TimeoutExpired:
                raise self._error("cannot be shown to have lasted: Docker does not stop it") from None
        self._expect_alive("while the tests ran")

    def _expect_alive(self, when: str) -> None:
        if (status := self._child.poll()) is not None:
            raise self._error(f"stopped {when}: {process.ending(status)}")

    def _argv(self, command: Command) -> list[str]:
        return argv_of(command if isinstance(command, str) else [self._expanded(word) for word in command])

    def _expanded(self, text: str) -> str:
        return re.sub(r"\$\{(\w+)\}", lambda found: self.env.get(found[1], found[0]), text)

    def _await_ready(self) -> None:
        deadline = time.monotonic() + self.service.timeout
        pause = 0.002
        while True:
            problem = self._not_ready(self.service.ready or Ready(), max(deadline - time.monotonic(), 0.1))
            self._expect_alive("before it was ready")
            if not problem:
                return
            if time.monotonic() > deadline:
                raise self._error(f"was not ready within {self.service.timeout:g} s: {problem}")
            time.sleep(pause := min(pause * 1.3, 0.1))

    def _not_ready(self, ready: Ready, patience: float) -> str | None:
        try:
            if ready.http:
                with closing(http.client.HTTPConnection(LOOPBACK, self.port, timeout=patience)) as connection:
                    connection.request("GET", ready.http)
                    if not 200 <= (status := connection.getresponse().status) < 300:
                        return f"GET {ready.http} answered {status}"
            if ready.command:
                argv = self._argv(ready.command)
                process.output(
                    argv, cwd=self.root, env=self.env, timeout=patience, failure="its check failed"
                )
            elif not ready.http:
                socket.create_connection((LOOPBACK, self.port), patience).close()
        except (OSError, http.client.HTTPException) as error:
            return f"{LOOPBACK}:{self.port}: {error}"
        except PgrigError as error:
            return str(error)
        return None

    def _error(self, problem: str) -> PgrigError:
        with self.log.open(errors="replace") as log:
            tail = [line.rstrip() for line in deque(log, _SHOWN_LINES)]
        return PgrigError("\n  ".join([f"service {self.name} {problem}", *tail]))
