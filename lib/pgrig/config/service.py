"""The `[services]` tables."""

import re
from typing import Annotated

from msgspec import Meta

from pgrig.config.decoding import Command, Table, shaped

_PINNED = re.compile(r"(\w[\w.:/-]*@)?sha256:[0-9a-f]{64}")


class Ready(Table):
    """How to tell that a service is ready. With neither key, it is once its port takes a connection."""

    http: Annotated[str, shaped(r"^/[!-~]*\Z", "a path such as /health")] | None = None  # it must answer 2xx
    command: Command | None = None  # must exit 0


class Service(Table):
    """A helper that runs beside the tests: a command, or a container."""

    command: Command | None = None
    image: str | None = None
    args: list[str] = []  # for the image
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None  # inside the container
    env: dict[str, str] = {}
    database: bool = False  # lend it a database of its own
    ready: Ready | None = None
    timeout: Annotated[float, Meta(gt=0, le=86400)] = 30
    tests: list[str] = []  # start it only for tests whose name contains one of these

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.image):
            raise ValueError("give either `command` or `image`")
        if not self.image:
            if self.port or self.args:
                raise ValueError("`port` and `args` go with `image`; a command listens on $HOST and $PORT")
        elif not _PINNED.fullmatch(self.image):
            raise ValueError(
                f"a tag can move: pin '{self.image}' by digest, as NAME@sha256:DIGEST, "
                "or give the sha256:ID of a local image"
            )
        elif not self.port:
            raise ValueError("an image needs `port`, the one that it listens on")
        elif not self.ready or not (self.ready.http or self.ready.command):
            raise ValueError("an image needs `ready`, since Docker takes connections before the service does")
        elif self.database:
            raise ValueError("a container cannot reach pgrig's private server; use `command` with `database`")
