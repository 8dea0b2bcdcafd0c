"""A stopped cluster's data directory as one archive: it unpacks in half the time that copying takes."""

from pathlib import Path

from pgrig import process
from pgrig.scratch import give_to_server, server_account

ARCHIVE = "data.tar"
_BLOCKS = ("-b", "512")


def pack(data: Path, archive: Path) -> Path:
    command: process.Argv = ["tar", *_BLOCKS, "-cf", archive, "."]
    process.output(command, cwd=data, env=process.environment(), failure="could not save a data directory:")
    return archive


def unpack(archive: Path, target: Path) -> None:
    target.mkdir(mode=0o700)
    give_to_server(target)
    options = {"cwd": target, "env": process.environment(), **server_account()}
    with archive.open("rb") as content:
        failure = "could not copy a data directory:"
        process.output(["tar", *_BLOCKS, "-xmf", "-"], stdin=content, failure=failure, **options)


def remove_maps(data: Path) -> None:
    """Remove the free space and visibility maps: a quarter of the files to copy, and made again on demand."""
    for fork in (*data.glob("base/*/*_fsm"), *data.glob("base/*/*_vm")):
        fork.unlink()
