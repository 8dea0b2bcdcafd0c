"""Making a failing run short, by delta debugging."""

from collections.abc import Callable, Iterator

from pgrig.cases.differential.replay import Replay
from pgrig.cases.differential.steps import Action, Compare, Write, well_formed


def shrink(trace: Replay, attempt: Callable[[list[Action]], Replay]) -> Iterator[Replay]:
    """Yield ever simpler traces with the same fault. In the last, no one step or row can be left out."""
    return _Shrinker(trace, attempt).run()


class _Shrinker:
    def __init__(self, trace: Replay, attempt: Callable[[list[Action]], Replay]) -> None:
        self.best, self._attempt = trace, attempt
        self._tried: set[tuple[str, ...]] = set()

    def run(self) -> Iterator[Replay]:
        *before, last = self.best.steps
        # Refused writes and earlier comparisons seldom matter, so first try without any of them.
        done = [step for n, step in enumerate(before) if n not in self.best.refused]
        if not any(
            self._accepts([*steps, last])
            for steps in (_without_comparisons(done), _without_comparisons(before), before)
        ):
            return  # even the same steps give another result
        yield self.best
        settled = None
        while settled is not self.best:
            settled = self.best
            yield from self._drop_steps()
            yield from self._simplify_writes()

    def _drop_steps(self) -> Iterator[Replay]:
        size = len(self.best.steps) - 1
        while size:
            start = 0
            while start < len(steps := self.best.steps) - 1:
                if self._accepts([*steps[:start], *steps[start + size : -1], steps[-1]]):
                    yield self.best
                else:
                    start += size if size > 2 else 1  # any two neighbours may undo each other
            size = 2 if size == 3 else size // 2

    def _simplify_writes(self) -> Iterator[Replay]:
        at = 0
        while at < len(steps := self.best.steps):
            options = step.simpler() if isinstance(step := steps[at], Write) else ()
            if any(self._accepts([*steps[:at], option, *steps[at + 1 :]]) for option in options):
                yield self.best
            else:
                at += 1

    def _accepts(self, candidate: list[Action]) -> bool:
        steps = well_formed(candidate)
        if (text := tuple(step.sql for step in steps)) in self._tried:
            return False
        self._tried.add(text)
        trace = self._attempt(steps)
        if not (trace.fault and self.best.fault and trace.fault.is_like(self.best.fault)):
            return False
        self.best = trace
        return True


def _without_comparisons(steps: list[Action]) -> list[Action]:
    return [step for step in steps if not isinstance(step, Compare)]
