"""The report of `write-upgrade`: the script, its proof, and the SQL surface of the release."""

from pgrig.report.upgrades import UpgradeReport
from pgrig.results import Result, count
from pgrig.writing.findings import WrittenScript

_MOST_ENTRIES = 40


class WriteUpgradeReport(UpgradeReport):
    noun = "check"

    def show(self, result: Result) -> None:
        if not isinstance(result, WrittenScript):
            super().show(result)
            return
        self.terminal.result(result, verbose=True)
        for statement in result.statements:
            self.say("", *statement.splitlines())

    def advise(self, result: Result) -> None:
        """Give no advice: what still differs is what this command could not mend."""

    def conclude(self) -> None:
        if script := self._main_script():
            breaking = [it for it in script.surface if it.breaks]
            others = [it for it in script.surface if not it.breaks]
            limit = len(others) if self.verbose else _MOST_ENTRIES
            self.say("", f"SQL surface since {script.since}:{'' if script.surface else ' no change'}")
            for it in others[:limit] + breaking:
                attributes = f": {', '.join(it.attributes)}" if it.attributes else ""
                breaks = f"  BREAKS CALLERS: {'; '.join(it.breaks)}" if it.breaks else ""
                self.say(f"  {it.change:<8}{it.object}{attributes}{breaks}")
            if others[limit:]:
                self.say(f"  ... and {count(len(others) - limit, 'other')}; -v shows them")
        super().conclude()

    def json_extras(self) -> dict[str, object]:
        script = self._main_script()
        return {"surface": {"since": script.since, "entries": script.surface}} if script else {}

    def _main_script(self) -> WrittenScript | None:
        return next((it for it in self.results if isinstance(it, WrittenScript)), None)
