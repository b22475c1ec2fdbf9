"""Counts each kernel's launches, where only its first few are to be checked."""

from collections import Counter
from collections.abc import Hashable

from clverdict.compiler.plan import Nudges
from clverdict.reference.launch.launcher import Execution, Launcher, Manner
from clverdict.reference.launch.request import Request

UNCHECKED = Manner(nudges=Nudges(seed=0, bias=0, products=0, functions=0))
"""The sample that errs nowhere."""


class Quota:
    """A kernel of another build counts by itself, so each of a tuner's variants gets its share."""

    def __init__(self, launches: int) -> None:
        self.launches, self._counts = launches, Counter[Hashable]()
        self._needs_checks: set[Hashable] = set()

    def admits(self, request: Request) -> bool:
        self._counts[key := (request.executable, request.signature.name)] += 1
        return self._counts[key] <= self.launches

    def run_unchecked(self, launcher: Launcher, request: Request, values: bytes) -> Execution | None:
        """None if the launch needs checked code after all: to print, or to survive its own faults."""
        key = request.executable, request.signature.name
        if key in self._needs_checks or request.has_pipes or request.executable.uses_device_queues:
            return None
        execution = launcher.run(request, values, UNCHECKED)
        if not execution.stopped and not execution.prepared.plan.prints:
            return execution
        execution.take_back()
        self._needs_checks.add(key)
        return None
