"""The way from a build's compilers to the object cache.

A compiler is a shell script that asks pgrig through a named pipe, since starting Python for each object
would take longer than checking it.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pgrig.errors import PgrigError
from pgrig.extension.builds.compiler import CompilerCall, ObjectCache

_REQUESTS = "requests"
# Shell code that finds the compiler's command in "$@", and exits if pgrig has made the object.
_ASK = r"""call={folder}/call-$$
if [ -p {folder}/{requests} ] && mkfifo $call.status; then
  {{ env -0; printf '%s\0' pgrig:arguments "$PWD" "$@"; }} >$call
  exec 9<>$call.status
  echo $$ >{folder}/{requests}
  read status <&9
  exec 9<&-
  [ -s $call ] && cat $call >&2
  [ "$status" ] && exit $status
fi"""


def asking(folder: Path) -> str:
    """The part of a compiler's wrapper script that asks pgrig for the object. `folder` needs no quoting."""
    return _ASK.format(folder=folder, requests=_REQUESTS)


def parse_call(text: str) -> tuple[dict[str, str], list[str]]:
    """The environment and the arguments that a script has written down."""
    variables, _, arguments = text.partition("\0pgrig:arguments\0")
    return dict(it.partition("=")[::2] for it in variables.split("\0")), arguments.split("\0")[:-1]


@contextmanager
def serving_objects(folder: Path, records: Path) -> Iterator[None]:
    """Answer the scripts that ask in `folder`, each in a thread."""
    os.mkfifo(path := folder / _REQUESTS)
    objects = ObjectCache(records)
    threads: list[threading.Thread] = []

    def listen() -> None:
        while number := requests.readline().strip():
            call = folder / f"call-{int(number)}"
            threads.append(threading.Thread(target=_serve, args=[call, objects], daemon=True))
            threads[-1].start()

    with open(path, "r+b", buffering=0) as requests:
        (listener := threading.Thread(target=listen, daemon=True)).start()
        try:
            yield
        finally:
            path.unlink()
            requests.write(b"\n")
            listener.join()
            # Wait for the compilers that are still at work, except after Ctrl-C.
            if isinstance(sys.exception(), Exception | None):
                for thread in threads:
                    thread.join()


def _serve(path: Path, objects: ObjectCache) -> None:
    """Whatever goes wrong, the script gets an answer. An empty one has it run the compiler itself."""
    pipe, is_answered = path.with_suffix(".status"), False

    def answer(status: int | None, said: bytes) -> None:
        nonlocal is_answered
        is_answered = True
        descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
        try:
            pipe.unlink()
            path.write_bytes(said)
        except OSError:
            status = None
        with open(descriptor, "w") as script:
            script.write("\n" if status is None else f"{128 - status if status < 0 else status}\n")

    with suppress(OSError, PgrigError):
        try:
            env, (cwd, *command) = parse_call(os.fsdecode(path.read_bytes()))
            objects.compile(CompilerCall(command, cwd, env), answer)
        finally:
            if not is_answered:
                answer(None, b"")
