"""The pinned conda-forge builds, fetched once."""

import os
import platform
import sys
from pathlib import Path

from pgrig import cache, process
from pgrig.errors import ServerError

# Version and build. Build names differ by platform: off Linux on x86-64, the version is the pin.
PINNED = {
    13: ("13.23", "h3bd1cb0_0"),
    14: ("14.23", "hc8e36fb_0"),
    15: ("15.18", "hc8e36fb_0"),
    16: ("16.14", "hc8e36fb_0"),
    17: ("17.10", "he06dc6e_0"),
    18: ("18.6", "hcb5e64f_3"),
}


def fetch(major: int) -> Path:
    """The prefix of a major's pinned build."""
    version, build = PINNED[major]
    exact = (sys.platform, platform.machine()) == ("linux", "x86_64")
    spec = f"postgresql =={version} {build if exact else '*'}"

    def fill(prefix: Path) -> None:
        print(
            f"Fetching Postgres {version} from conda-forge, once, into {prefix}", file=sys.stderr, flush=True
        )
        command = [sys.executable, "-P", "-m", __name__, spec, str(prefix), str(cache.folder_of("packages"))]
        child = process.spawn(command, stdout=sys.stderr.fileno(), umask=0o022)
        status = child.wait()
        process.release(child)
        if status:
            raise ServerError(
                f"could not fetch Postgres {version}; check the network, or set PGBIN to a local one"
            )

    return cache.entry("postgres", version, fill)


async def _install(spec: str, prefix: str, packages: str) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    gateway = Gateway(cache_dir=Path(packages, "index"), show_progress=True)
    records = await solve(["conda-forge"], [spec], gateway=gateway, virtual_packages=VirtualPackage.detect())
    print(f"  {len(records)} packages, {sum(record.size or 0 for record in records) >> 20} MiB", flush=True)
    await install(records, prefix, cache_dir=Path(packages), show_progress=True)


if __name__ == "__main__":
    import asyncio

    try:
        asyncio.run(_install(*sys.argv[1:]))
    except Exception as error:
        print(f"  {error}", flush=True)
        os._exit(1)
    os._exit(0)  # rattler's threads can crash the interpreter's own exit
