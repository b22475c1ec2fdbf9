"""Carries out commands: checks what each touches, runs launches, files their findings, and spoils what a fault reaches.

An `Observer` hears of every access and every launch. It is all that a judge needs of the executor.
"""

from collections import defaultdict
from collections.abc import Hashable
from math import prod
from operator import attrgetter
from time import monotonic

from clverdict.api.constants import MemFlag
from clverdict.compiler import Unsupported
from clverdict.compiler.program import Executable
from clverdict.findings import RULES, Finding, Findings, Outcome
from clverdict.findings.facts import gaps
from clverdict.findings.facts.kernel import HostPointer
from clverdict.findings.facts.language import SpinWait
from clverdict.reference.blame import blame, name_of
from clverdict.reference.box import Box
from clverdict.reference.fine_grained import pages_of
from clverdict.reference.hazards import Hazards
from clverdict.reference.inside.explainer import Explainer
from clverdict.reference.launch import arguments, faults, sharing, strays
from clverdict.reference.launch.launcher import CHECKED, MAX_REQUESTS, Execution, Launcher, Manner
from clverdict.reference.launch.printing import Printout
from clverdict.reference.launch.quota import Quota
from clverdict.reference.launch.request import Request
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.objects import Svm
from clverdict.reference.registry import Objects
from clverdict.reference.schedule import Command, Received, Schedule
from clverdict.reference.storage import Storage

DENSE = 16
"""A launch is likely to write all of an unwritten buffer that has at most so many bytes for each work-item."""
_IS_SPOILED = attrgetter("spoiled")


class Observer:
    def touched(self, command: Command, storage: Storage, box: Box, writes: bool) -> None:
        """A command that is no launch has read or written this."""

    def manner_of(self, command: Command, request: Request, values: bytes) -> Manner | None:
        """How a launch is to run. None leaves it out, and spoils what it could have written."""
        return CHECKED

    def launched(self, command: Command, request: Request, execution: Execution | None) -> None:
        """There is no execution if the launch was left out, for whatever reason."""


class Executor:
    def __init__(
        self, objects: Objects, schedule: Schedule, findings: Findings, limits: Limits, observer: Observer | None
    ) -> None:
        self._objects, self._schedule, self._findings = objects, schedule, findings
        self._limits, self._observer = limits, observer
        self.hazards = Hazards(objects, findings)
        self.launcher = Launcher(objects, limits)
        self._explainer = Explainer(objects, findings) if limits.explains else None
        self.requests: dict[Hashable, Request] = {}
        """Launches that have been found valid, by all that decides that."""
        self._stuck: dict[tuple[Executable, str], gaps.Gap] = {}
        self.shared: dict[Storage, Svm] = {}
        """The fine-grained allocations."""
        self.written: defaultdict[Svm, set[int]] = defaultdict(set)
        """The pages of each that commands have written, and that have not been held against the host's."""
        self.printed: list[tuple[Command, Printout]] = []
        self.launches = self.left_out = 0
        """Those that are left out are not judged. They may have run unchecked."""
        self._quota = None if limits.launches is None else Quota(limits.launches)
        self.kernels: dict[str, int] = {}
        """With the first launch of each."""
        self._is_blind = False
        """Spoiled memory may lack what a command would have written."""
        self.waits_for_host = 0
        """The last launch that may have been waiting for the host."""

    def touch(self, command: Command, storage: Storage, box: Box, writes: bool, by_host: bool = False) -> None:
        """One access of a command that is no launch. Mapping and unmapping are `by_host`."""
        self.hazards.touch(command, storage, box, writes, by_host)
        if self.shared and writes and storage in self.shared:
            self.written[self.shared[storage]].update(pages_of(box))
        if self._observer:
            self._observer.touched(command, storage, box, writes)

    def remember(self, key: Hashable, request: Request) -> Request:
        if len(self.requests) >= MAX_REQUESTS:
            self.requests.clear()
        self.requests[key] = request
        for storage in request.storages:
            if len(storage.launches) >= MAX_REQUESTS:
                storage.launches &= self.requests.keys()
            storage.launches.add(key)
        return request

    def forget(self, storage: Storage) -> None:
        """Drops the prepared launches that would keep this memory alive."""
        for key in storage.launches:
            self.requests.pop(key, None)
        storage.launches.clear()
        self.launcher.forget(storage)

    def retry_stuck(self) -> None:
        """Kernels that did not end are run again from now on."""
        self._stuck.clear()

    def pass_over(self, kernels: list[str]) -> None:
        """A command that we cannot follow has run, with these launches."""
        self.launches, self.left_out, self._is_blind = self.launches + len(kernels), self.left_out + len(kernels), True

    def _shared_by_atomics(self, execution: Execution) -> tuple[str, ...]:
        shared = filter(None, map(self.shared.get, execution.prepared.inputs + execution.prepared.outputs))
        return tuple(dict.fromkeys(one.storage.name for one in shared if one.has_atomics))

    def _may_wait_for_host(self, command: Command, request: Request, execution: Execution) -> bool:
        """If so, it is left out: what it did instead of waiting, it would not do beside the host."""
        is_stuck = any(isinstance(one.facts, SpinWait) and one.facts.stuck for one in execution.findings)
        if not (is_stuck or execution.stopped == "stuck") or not (memory := self._shared_by_atomics(execution)):
            return False
        self.waits_for_host = command.id
        self.hazards.stray(command)
        self._leave_out(command, request, gaps.WaitsForHost(memory))
        return True

    def _leave_out(self, command: Command, request: Request, why: gaps.Gap | None) -> None:
        """Gives up on all that the launch could have written."""
        self.left_out, self._is_blind = self.left_out + 1, True
        if why:
            name = None if isinstance(why, gaps.OverBudget | gaps.BeyondQuota) else request.signature.name
            self._findings.add(Finding(why, call=name_of(command.call), kernel=name), (name, why))
        writable = {mem.storage for mem in request.holds if not mem.flags & MemFlag.READ_ONLY}
        for storage in writable | set(request.storages) - {mem.storage for mem in request.holds}:
            storage.spoil()
            storage.version += 1
        request.build.spoiled = True

    def _attempt(self, command: Command, request: Request, values: bytes) -> Execution | None:
        deadline = self._limits.deadline
        why: gaps.Gap | None = self._stuck.get((request.executable, request.signature.name)) if self._stuck else None
        if deadline and monotonic() > deadline:
            why = gaps.OverBudget()
        quota = self._quota if self._quota and not self._quota.admits(request) else None
        if quota and self._limits.skips_rest:
            why = why or gaps.BeyondQuota(quota.launches, is_skipped=True)
        try:
            if not why and (
                manner := self._observer.manner_of(command, request, values) if self._observer else CHECKED
            ):
                measure = self._schedule.concurrent or bool(self._objects.mapped) or self.hazards.wants_footprints
                if quota and not measure and (execution := quota.run_unchecked(self.launcher, request, values)):
                    self.left_out += 1
                    blame(self._findings, gaps.BeyondQuota(quota.launches, is_skipped=False), command.call)
                    return execution
                measure |= bool(self.shared) and not self.shared.keys().isdisjoint(request.storages)
                return self.launcher.run(request, values, manner, measure)
        except Unsupported as unsupported:
            why = gaps.Lacking(str(unsupported))
        self._leave_out(command, request, why)
        return None

    def _file(self, command: Command, execution: Execution) -> None:
        is_blind = self._is_blind and any(storage.spoiled for storage in execution.prepared.inputs)
        for finding in execution.findings:
            finding.facts = strays.explained(self._objects, execution.prepared.request, finding.facts)
            finding.call = name_of(command.call)
            if is_blind and finding.outcome is Outcome.FAULTY:  # its inputs lack what a launch would have written
                self.hazards.stray(command)
                finding.facts = gaps.UncertainFault(finding.rule)
        if self._explainer:
            self._explainer.launch(execution)
        for finding in execution.findings:
            self._findings.add(finding, finding.place)
            rule = RULES[finding.rule]
            is_unseen = isinstance(finding.facts, HostPointer)  # the address may as well be that of a buffer
            if finding.severity == "error" and (rule.derails or is_unseen):
                self.hazards.derailed = True
                if (rule.strays or is_unseen) and not finding.facts.only_reads:
                    self.hazards.stray(command)

    def _stopped(self, command: Command, request: Request, execution: Execution) -> None:
        if execution.stopped == "astray":
            return self._leave_out(command, request, None)
        if execution.stopped == "budget":
            return self._leave_out(command, request, gaps.OverBudget())
        why = gaps.Endless(self._limits.timeout) if execution.stopped == "stuck" else gaps.Runaway()
        self._stuck[request.executable, request.signature.name] = why
        self.hazards.stray(command)
        return self._leave_out(command, request, why)

    def _conclude(self, command: Command, request: Request, execution: Execution) -> None:
        prepared = execution.prepared
        if not request.has_run:
            execution.findings += (*arguments.warnings(prepared), *sharing.warnings(prepared))
        if execution.findings:
            self._file(command, execution)
        if prepared.tier == "full" and self._explainer:
            self._explainer.with_shadows(prepared)
        if not request.has_run:
            request.has_run = True
            for storage in prepared.outputs:
                storage.trim()
        for storage in prepared.outputs if self.shared else ():
            if storage in self.shared:
                self.written[self.shared[storage]].update(storage.dirty_pages())
        if execution.printout:
            self.printed.append((command, execution.printout))
        command.assumed, command.atomic = not prepared.measures, prepared.plan.has_atomics
        for storage, box, writes in prepared.footprints():
            self.hazards.touch(command, storage, box, writes)
        has_spoiled_variables = request.build.spoiled and request.executable.global_variable_bytes
        if (execution.findings and execution.faulty) or has_spoiled_variables or any(map(_IS_SPOILED, prepared.inputs)):
            for storage in prepared.outputs:
                storage.spoiled = True
            if execution.printout:
                execution.printout.spoiled = True
        if execution.stopped:
            self._stopped(command, request, execution)

    def run_again(self, request: Request, values: bytes) -> Execution | None:
        """Runs a launch that has run before, while nothing is concurrent or mapped. None if `launch` must do it."""
        if not request.has_run or self._stuck or self.left_out or self._quota:
            return None
        try:
            return self.launcher.run(request, values)
        except Unsupported:
            return None

    @staticmethod
    def is_uneventful(execution: Execution) -> bool:
        """Whether concluding a later run of the same launch does all that concluding this one would."""
        if execution.findings or execution.printout or execution.stopped or execution.prepared.measures:
            return False
        return not any(map(_IS_SPOILED, execution.prepared.inputs))

    def launch(self, command: Command, request: Request, values: bytes, execution: Execution | None = None) -> None:
        """It comes with its `execution` if it has run already."""
        if 0 in request.size:
            return
        self.launches += 1
        self.kernels.setdefault(request.signature.name, command.id)
        command.launch = request.summary
        for mem in () if request.has_run else request.holds:
            if mem.size <= DENSE * prod(request.size) and not mem.flags & MemFlag.READ_ONLY:
                mem.storage.expect_writes(mem.whole)
        execution = execution or self._attempt(command, request, values)
        if execution and self.shared and self._may_wait_for_host(command, request, execution):
            execution = None
        if execution:
            self._conclude(command, request, execution)
        if self._observer:
            self._observer.launched(command, request, execution)

    def report_read_back(self, command: Command, received: Received) -> None:
        for finding in faults.of_read_back(self._objects, self.launcher.sites, command, received):
            if self._explainer and not self._findings.knows(finding, (finding.kernel, finding.line)):
                self._explainer.read_back(finding)
            self._findings.add(finding, (finding.kernel, finding.line))
