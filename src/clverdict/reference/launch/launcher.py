"""Runs one launch in the manner asked for, and can take it back.

A checked launch is tried in the cheapest way that its kernel's `Lessons` allow. A try that falls short is taken back,
and teaches what the next one needs. None of this changes a result or a finding, and nor does the number of cores.
"""

import ctypes
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Literal

import msgspec

from clverdict.compiler import Unsupported
from clverdict.compiler.plan import Nudges
from clverdict.compiler.runtime.layout import NEEDS_WATCH, STOPPED
from clverdict.findings import Finding
from clverdict.reference.launch import faults, pipes, printing, sampled
from clverdict.reference.launch.family import Family
from clverdict.reference.launch.lock_step import LockStep
from clverdict.reference.launch.planning import CHECKED as CHECKED
from clverdict.reference.launch.planning import Manner as Manner
from clverdict.reference.launch.planning import Planner, Ready
from clverdict.reference.launch.prepared import Prepared
from clverdict.reference.launch.request import Request
from clverdict.reference.launch.watchdog import Limits, Running, Watch
from clverdict.reference.registry import Objects
from clverdict.reference.slack import Saved
from clverdict.reference.storage import Storage

MAX_REQUESTS = 512
FIRST_GROUP = bytes(4)
BRIEF_SECONDS, UNTIMED_RUNS, UNTIMED_PATIENCE = 1e-3, 64, 0.05
"""A brief launch is timed only once in so many repeats. One that then takes long starts again the usual way."""
Stopped = Literal["", "stuck", "budget", "runaway", "astray"]


class Execution(msgspec.Struct):
    """A launch that has run, and can still be taken back."""

    prepared: Prepared
    findings: list[Finding] = msgspec.field(default_factory=list)
    printout: printing.Printout | None = None
    stopped: Stopped = ""
    """Why it did not finish."""
    effort: float = 0.0
    """As the launcher's."""
    shadows: dict[Storage, Saved] = msgspec.field(default_factory=dict)

    @property
    def faulty(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def take_back(self) -> None:
        for storage, before in self.shadows.items():
            storage.slack.note_written(storage.dirty_pages())
            storage.slack.restore(before)
        self.prepared.take_back()


class Repeater:
    """Runs a launch again with other values, with every check and none of the planning."""

    def __init__(self, ready: Ready, watch: Watch) -> None:
        self._ready, self._watch = ready, watch
        self._running = Running(ready.prepared.cores, UNTIMED_PATIENCE, False, ready.prepared)

    def __call__(self, values: bytes) -> bool:
        """Whether it has run, and found nothing. If not, nothing has changed, and `Launcher.run` must do it."""
        if self._ready.untimed_runs >= UNTIMED_RUNS:
            return False
        self._ready.untimed_runs += 1
        prepared = self._ready.prepared
        prepared.arguments[:], self._watch.running = values, self._running
        needs = prepared.run()
        self._watch.running = None
        if needs:
            prepared.take_back()
        return not needs


class Launcher:
    def __init__(self, objects: Objects, limits: Limits) -> None:
        self._objects, self._watch, self.planner = objects, Watch(limits), Planner(objects)
        self._ready: dict[Request, Ready] = {}
        self.sites, self.lock_step = self.planner.sites, LockStep(limits.lock_step)
        self._limits = limits
        self.effort = 0.0
        """The seconds that the timed launches would have taken on one core, one work-item at a time."""

    def forget(self, storage: Storage) -> None:
        for request in [request for request in self._ready if storage in request.storages]:
            del self._ready[request]

    def _call(self, ready: Ready, values: bytes) -> int:
        """Returns what the launch still needs."""
        prepared, watch, began = ready.prepared, self._watch, monotonic()
        prepared.arguments[:] = values
        watch.reason, watch.running = "", Running(prepared.cores, ready.patience(), ready.is_plain, prepared)
        needs = prepared.run()
        watch.running = None
        seconds = monotonic() - began
        self.effort += (work := seconds * len(prepared.cores)) * prepared.codes[0].plan.lanes
        ready.has_run(seconds)
        if not needs or self._watch.reason == "slow":
            ready.lessons.seconds_for_an_item = work / ready.items
        return needs

    def _may_retry(self, ready: Ready, needs: int) -> bool:
        """Learns from a run that fell short. False if it was stopped for good."""
        prepared, lessons, reason = ready.prepared, ready.lessons, self._watch.reason
        if any(core.history.exhausted for core in prepared.cores):
            raise Unsupported("its history of accesses is too large to check for races")
        if reason == "budget" or (needs == STOPPED and reason == "stuck"):
            return False
        if needs != STOPPED:
            lessons.from_failure(prepared, needs)
            lessons.is_always_careful |= reason in ("stuck", "stalled", "troubled") and not needs & NEEDS_WATCH
        elif reason == "stalled":
            lessons.from_stall(prepared)
        elif not reason:
            if len(prepared.cores) == 1:
                return False
            lessons.is_alone = True
        return True

    def _conclude(self, ready: Ready, execution: Execution, learns: bool) -> Execution:
        prepared, lessons = ready.prepared, ready.lessons
        if lessons.flags:
            execution.findings += lessons.counted(prepared)
        if prepared.way.careful:
            found = faults.of_launch(self._objects, self.sites, prepared)
            execution.findings += (finding for _, finding in found)
            if any(core.passed_unwritten for core in prepared.cores):
                prepared.request.executable.passing_unwritten.add(prepared.request.signature.name)
            if learns:
                lessons.from_success(prepared, found)
        return execution

    def _keep(self, request: Request, ready: Ready) -> Ready:
        if len(self._ready) >= MAX_REQUESTS:
            self._ready.clear()
        if ready.manner.tier == "fast":
            self._ready[request] = ready
        return ready

    def _checked(self, request: Request, values: bytes, manner: Manner, measure: bool) -> Execution:
        while True:
            ready = self._ready.get(request)
            if not ready or not ready.suits(manner) or (measure and not ready.prepared.measures):
                ready = self._keep(request, self.planner.prepare(request, manner, measure))
            if not (needs := self._call(ready, values)):
                return self._conclude(ready, Execution(ready.prepared), manner.tier == "fast")
            self._ready.pop(request, None)
            if not self._may_retry(ready, needs):
                return self._conclude(ready, Execution(ready.prepared, stopped=self._watch.ending or "runaway"), False)
            ready.prepared.take_back()

    def _judged(self, request: Request, values: bytes, manner: Manner) -> Execution:
        from clverdict.reference.launch import doubts  # it needs NumPy, which is slow to import

        contended: list[bytes] = []
        while True:
            ready = self.planner.prepare(request, manner, True)
            execution = Execution(prepared := ready.prepared)
            execution.shadows = {storage: storage.slack.saved() for storage in prepared.outputs}
            for (address, _), marks in zip(prepared.table.contended, contended, strict=False):
                ctypes.memmove(address, marks, len(marks))
            needs = self._call(ready, values)
            if not needs and not prepared.core.again:
                break
            if needs and not self._may_retry(ready, needs):
                execution.stopped = self._watch.ending or "runaway"
                break
            if prepared.plan.has_atomics:
                contended = [ctypes.string_at(*span) for span in prepared.table.contended]
            execution.take_back()
        doubts.apply(prepared)
        return self._conclude(ready, execution, False)

    def _sample(self, request: Request, values: bytes, manner: Manner, nudges: Nudges) -> Execution:
        while True:
            ready = self._ready.get(request)
            if not ready or not ready.suits(manner) or not sampled.forget_writers(ready.prepared):
                ready = self._keep(request, self.planner.prepare(request, manner, False))
                sampled.set_up(ready.prepared, nudges, manner.notes_writers)
            if not self._call(ready, values):
                return Execution(ready.prepared)
            del self._ready[request]
            if not self._watch.reason and ready.prepared.plan.lanes > 1:
                ready.lessons.avoids_gangs = True
            elif self._watch.reason != "slow":
                return Execution(ready.prepared, stopped=self._watch.ending or "astray")
            ready.prepared.take_back()

    def _run(self, request: Request, values: bytes, manner: Manner, measure: bool, step: int | None) -> Execution:
        if step is not None:
            manner = replace(manner, in_step=True, sub_group_size=step or manner.sub_group_size)
        if manner.local or manner.sub_group_size:
            request = replace(request, local=list(manner.local or request.local), sub_group_size=manner.sub_group_size)
        if manner.nudges:
            return self._sample(request, values, manner, manner.nudges)
        if manner.tier == "judge":
            return self._judged(request, values, manner)
        return self._checked(request, values, manner, measure)

    def _construct(self, request: Request) -> list[Finding]:
        """Runs the constructors of the program's variables."""
        findings: list[Finding] = []
        for name in request.executable.constructors:
            signature, one = request.executable.signature(name), [1, 1, 1]
            alone = Request(request.build, signature, request.profile, (), (), 1, [0, 0, 0], one, one, False)
            if (execution := self._run_one(alone, b"", CHECKED)).stopped or execution.printout:
                raise Unsupported("a constructor at program scope prints, or does not end")
            findings += (msgspec.structs.replace(each, kernel=request.signature.name) for each in execution.findings)
        return findings

    def run(self, request: Request, values: bytes, manner: Manner = CHECKED, measure: bool = False) -> Execution:
        """`measure` asks for the range of each buffer that it touches. Raises `Unsupported`."""
        executable = request.executable
        earlier = self._construct(request) if executable.constructors and not request.build.variables else ()
        if executable.uses_device_queues:
            execution = Family(request, partial(self._run_member, measure), self._limits).run(values, manner)
        else:
            execution = self._run_one(request, values, manner, measure)
        execution.findings += earlier
        return execution

    def repeater(self, request: Request) -> Repeater | None:
        """For a launch that has just run and found nothing, if it is brief and needs nothing but its quick code."""
        ready = self._ready.get(request)
        if not ready or not ready.is_quiet or self.lock_step.assumed:
            return None
        is_brief = ready.items * ready.lessons.seconds_for_an_item < BRIEF_SECONDS
        return Repeater(ready, self._watch) if is_brief else None

    def _run_member(self, measure: bool, request: Request, values: bytes, manner: Manner) -> Execution:
        try:
            return self._run_one(request, values, manner, measure)
        finally:
            self._ready.pop(request, None)  # it is never asked for again

    def _run_one(self, request: Request, values: bytes, manner: Manner, measure: bool = False) -> Execution:
        before, assumed = self.effort, self.lock_step.assumed
        known = assumed.get((request.executable, request.signature.name)) if assumed else None
        if manner.nudges or manner.tier == "judge":
            execution = self._run(request, values, manner, measure, known.width if known else None)
        elif known and known.shows_in(self._run(request, values, replace(manner, groups=FIRST_GROUP), measure, None)):
            execution = self._run(request, values, manner, measure, known.width)
            execution.findings.insert(0, known.again())
        elif (execution := self._run(request, values, manner, measure, None)).findings:
            again = partial(self._run, request, values, manner, measure)
            execution = self.lock_step.reconsider(request, execution, again)
        if execution.prepared.plan.prints and not manner.nudges:
            execution.printout = printing.collect(execution.prepared, execution.findings)
        if request.has_pipes and not execution.stopped:
            execution.findings += pipes.findings(execution.prepared)
        execution.effort = self.effort - before
        return execution
