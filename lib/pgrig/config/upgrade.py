"""The `[upgrade]` table."""

from typing import Literal

from msgspec import field

from pgrig.config.decoding import Table, Text, matches


class Intended(Table):
    """A difference that is meant to be there. In `object` and `attribute`, `*` stands for any text."""

    object: str
    attribute: str
    reason: Text
    versions: list[str] = field(default_factory=list, name="from")  # empty: from any version
    check: Literal["upgrade", "roundtrip"] = "upgrade"

    def covers(self, object: str, attribute: str) -> bool:
        return matches(self.object, object) and matches(self.attribute, attribute)


class UpgradeConfig(Table):
    seeds: list[str] = []
    roundtrip_seeds: list[str] = []  # loaded after `seeds`, for what only the current version can hold
    after: list[str] = []  # scripts that must not raise after an update, a restore or pg_upgrade
    oldest: str | None = None  # the oldest version that users can still upgrade from
    skip: dict[str, Text] = {}  # other versions not to check
    tags: list[str] = field(default_factory=lambda: ["*"])  # the git tags that are releases
    intended: list[Intended] = []
