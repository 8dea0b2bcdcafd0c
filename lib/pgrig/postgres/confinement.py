"""Starting a server that is meant to be misused: with no network, and no core files."""

import shlex
from functools import cache
from shutil import which

from pgrig import process
from pgrig.scratch import server_account

_NO_NETWORK = ("unshare", "--map-current-user", "--net")


@cache
def can_cut_network() -> bool:
    """Whether a server can be started with no network.

    That takes a Linux on which an ordinary account may make a namespace.
    """
    return bool(which("unshare")) and not process.stream(
        [*_NO_NETWORK, "true"], process.ignore, cwd="/", **server_account()
    )


def confined(server: process.Argv, env: dict[str, str]) -> process.Argv:
    """A command that becomes the server. LD_PRELOAD moves from `env` into it, to reach only the server."""
    preload = f"LD_PRELOAD={shlex.quote(env.pop('LD_PRELOAD'))}" if "LD_PRELOAD" in env else ""
    shell = ["/bin/sh", "-c", f'ulimit -c 0; {preload} exec "$@"', "sh"]
    return [*(_NO_NETWORK if can_cut_network() else ()), *shell, *server]
