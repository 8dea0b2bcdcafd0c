"""Plans, tries and plans again, until an update leaves no difference or nothing more can be written."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from pgrig.errors import InstallError
from pgrig.snapshot.difference import Difference, Existence
from pgrig.writing.change import Change, Decision, Finding, ScriptPart
from pgrig.writing.plan_state import RoundPlan, finding
from pgrig.writing.planning import fill
from pgrig.writing.rehearsal import Refusal, Rehearsal, Rehearsed, Starting
from pgrig.writing.script_file import ScriptFile
from pgrig.writing.sides import Wanted

_MOST_ROUNDS = 20
_MOST_ORDERS = 3
# The statement names something that is not there yet, so a later round may succeed with it.
_TOO_EARLY = ("42703", "42883", "42P01", "42704", "3F000", "55P04", "55000")


@dataclass
class Draft:
    script: ScriptFile
    changes: list[Change] = field(default_factory=list)
    decisions: dict[Finding, Decision] = field(default_factory=dict)
    first: Rehearsed | None = None  # the first path's state before any change
    for_older: int = 0  # how many of the changes only the other paths need


class _UnfitError(Exception):
    """What was written for other users fails for these."""

    def __init__(self, start: Starting) -> None:
        self.start = start


@dataclass(frozen=True)
class Drafter:
    rehearsal: Rehearsal
    wanted: Wanted
    allow_loss: bool

    def draft(self, script: ScriptFile, starts: list[Starting]) -> Draft:
        """Draft one script that serves all the `starts`.

        Failing that, it serves the first, and the proof names the rest.
        """
        main = Draft(script)
        self._converge(main, starts[0], guarded=False)
        draft, order, done = Draft(script, [*main.changes], {**main.decisions}, main.first), starts, 1
        for _ in range(_MOST_ORDERS):
            try:
                self._extend(draft, order, done)
            except _UnfitError as error:
                # Begin with these users, so that what they lack comes before the statements that need it.
                order = [error.start, *(it for it in order if it is not error.start)]
                draft, done = Draft(script, first=main.first), 0
            else:
                draft.for_older = max(0, len(draft.changes) - len(main.changes))
                return draft
        return main

    def _extend(self, draft: Draft, starts: list[Starting], done: int) -> None:
        last_to_add = 0
        for number in range(done, len(starts)):
            count = len(draft.changes)
            self._converge_if_possible(draft, starts[number])
            last_to_add = number if len(draft.changes) > count else last_to_add
        for start in starts[:last_to_add]:  # they have not yet run the later statements
            self._converge_if_possible(draft, start)

    def _converge_if_possible(self, draft: Draft, start: Starting) -> None:
        with suppress(InstallError):  # an old script's own failure is for the proof to report
            self._converge(draft, start, guarded=True)

    def _converge(
        self, draft: Draft, start: Starting, *, guarded: bool, held: Mapping[Finding, str] = {}
    ) -> None:
        """`held` are the differences to leave as they are, each with the reason."""
        state = self.rehearsal.update(self.wanted, start, draft.script, draft.changes)
        if state.refusals:
            raise _UnfitError(start)
        draft.first = draft.first or state
        written_before = len(draft.changes)
        dropped_for: dict[str, Finding] = {}
        refused: set[Finding] = set()
        useless: list[Change] = []  # they ran, but their differences stayed
        failed: dict[Change, Refusal] = {}  # since the last progress
        old_scripts = self.rehearsal.old_texts(start) if state.differences else []
        for _ in range(_MOST_ROUNDS):
            tried = {it.sql for it in (*useless, *failed)}
            plan = RoundPlan(
                self.wanted,
                state.side,
                state.differences,
                self.allow_loss,
                guarded,
                refused,
                old_scripts,
                tried,
            )
            fill(plan)
            plan.reasons |= held
            # A second attempt at a table's rows would only undo the first.
            filled = {it.cause for it in useless if it.order[0] == ScriptPart.FILL} - {
                it.cause for it in failed
            }
            if not (
                new := [
                    it
                    for it in plan.changes
                    if it.sql not in tried and it.cause not in filled and it.cause not in held
                ]
            ):
                break
            after = self.rehearsal.update(self.wanted, start, draft.script, draft.changes + new)
            errors = {new[place - len(draft.changes)]: it for place, it in after.refusals.items()}
            standing = set(map(finding, after.differences))
            if (
                others := {it.cause for it in new if _needs_another_way(it, errors.get(it), standing)}
                - refused
            ):
                refused |= others
            elif good := [it for it in new if it not in errors]:
                draft.changes += good
                dropped_for |= {
                    name: cause
                    for name, cause in plan.to_create.items()
                    if name in plan.gone and cause not in held
                }
                waiting = {it.cause for it in errors}
                useless = [it for it in useless + good if it.cause in standing - waiting]
                state, failed = after, {}
            else:
                failed |= errors
        missing = (
            it.object for it in state.differences if isinstance(it, Existence) and it.object in dropped_for
        )
        if more := {
            dropped_for[it]: f"{it} would have to be dropped, and cannot be made again yet" for it in missing
        }:
            del draft.changes[written_before:]
            self._converge(draft, start, guarded=guarded, held={**held, **more})
        else:
            self._leave(draft, plan, state.differences, failed)

    def _leave(
        self, draft: Draft, plan: RoundPlan, differences: list[Difference], failed: dict[Change, Refusal]
    ) -> None:
        if not differences:
            return
        errors = {change.cause: refusal.message for change, refusal in reversed(failed.items())}
        for decision in plan.decisions:
            draft.decisions.setdefault(decision.cause, decision)
        for difference in (it for it in differences if it.object not in plan.undecided):
            cause = finding(difference)
            problem = plan.reasons.get(cause, "it still differs from a fresh install")
            if cause in errors:
                problem = f"Postgres refused the statement for it: {errors[cause]}"
            draft.decisions.setdefault(cause, Decision(cause, problem))


def _needs_another_way(change: Change, error: Refusal | None, standing: set[Finding]) -> bool:
    if change.guess:
        return bool(error) or change.cause in standing
    return change.has_alternative and error is not None and error.sqlstate not in _TOO_EARLY
