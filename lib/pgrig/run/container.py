"""A service's container, through the `docker` client."""

import secrets
import signal
import subprocess
from collections.abc import Mapping
from tempfile import NamedTemporaryFile

from pgrig import process
from pgrig.config.service import Service
from pgrig.errors import PgrigError

PULL_TIMEOUT = 600
REMOVAL_TIMEOUT = 30
KILLED = 128 + signal.SIGKILL
# A container outlives its client. This shell is there before the container, starts it when it reads a line,
# and removes it on the TERM that follows any end of pgrig. It gives the engine time to finish creating it.
_ATTACH = """trap 'docker rm --force --volumes "$0" >/dev/null 2>&1' EXIT
trap 'sleep 1; exit 143' TERM
read -r _ || { sleep 1; exit 1; }
trap 'exit 143' TERM
docker start --attach "$0" & wait $!"""


class Container:
    def __init__(self, name: str, service: Service) -> None:
        self._service, self._failure = service, f"service {name}: Docker could not create its container:"
        self._name = f"pgrig-{secrets.token_hex(8)}"
        self.shell = ["/bin/sh", "-c", _ATTACH, self._name]  # it ends with the container's exit status

    def start(self, shell: "subprocess.Popen[bytes]", address: str, env: Mapping[str, str]) -> None:
        """Start the container.

        Its variables are no arguments, which `ps` shows, and none such as PATH steers the client itself.
        """
        service = self._service
        several_lines = {
            name: it for name, it in env.items() if "\n" in it or "\r" in it
        }  # no file holds those
        assert shell.stdin
        with shell.stdin, NamedTemporaryFile("w", encoding="utf-8") as file:
            file.writelines(f"{name}={it}\n" for name, it in env.items() if name not in several_lines)
            file.flush()
            options = [
                f"--name={self._name}",
                f"--publish={address}:{service.port}",
                f"--env-file={file.name}",
            ]
            options += [f"--env={name}" for name in several_lines]
            process.output(
                ["docker", "create", *options, str(service.image), *service.args],
                env=process.environment(several_lines),
                timeout=PULL_TIMEOUT,
                failure=self._failure,
            )
            shell.stdin.write(b"\n")

    def kill(self) -> bool:
        """Kill the container.

        False if it had ended. One that the engine has not yet seen to end keeps its own exit status.
        """
        try:
            process.output(["docker", "kill", self._name], env=process.environment(), timeout=REMOVAL_TIMEOUT)
        except PgrigError:
            return False
        return True
