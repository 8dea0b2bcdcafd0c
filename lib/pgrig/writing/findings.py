"""The Results of `write-upgrade` that its report shows in a way of their own."""

from msgspec import Struct

from pgrig.results import Result


class SurfaceEntry(Struct):
    change: str  # added, changed or removed
    object: str
    attributes: list[str]
    breaks: list[str]  # how callers may be affected


class WrittenScript(Result, kw_only=True):
    statements: list[str] = []  # those that the script lacks, if it was left as it is
    since: str = ""  # the version that the surface is compared with
    surface: list[SurfaceEntry] = []
