"""Runs launches: in the fast tier, and again in the full tier if that gives up.

Code starts unoptimised, which compiles ten times sooner, and is optimised once it has run for about as long as that
takes. None of this changes a result or a finding.
"""

import ctypes
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf, prod
from time import monotonic
from typing import TYPE_CHECKING

import msgspec

from clverdict.api.constants import MemFlag
from clverdict.compiler import Unsupported
from clverdict.compiler.plan import Site, Tier, Variant
from clverdict.compiler.program import Executable
from clverdict.compiler.runtime.layout import FINISHED, Clock
from clverdict.compiler.runtime.quick import MAX_TICK
from clverdict.findings import Finding
from clverdict.reference.hazards import touch
from clverdict.reference.launch import arguments, printing, wording
from clverdict.reference.launch.prepared import Compiled, Prepared
from clverdict.reference.launch.request import Request
from clverdict.reference.launch.watchdog import Watch
from clverdict.reference.schedule import Command, Received
from clverdict.reference.storage import Storage

if TYPE_CHECKING:
    from clverdict.reference.platform import Platform

MAX_REQUESTS = 512
MANY_ITEMS = 1 << 18
"""A launch of so many work-items is optimised from the start."""
WILD_RULES = (
    "out-of-bounds",
    "invalid-pointer",
    "use-after-free",
    "misaligned-access",
    "barrier-divergence",
    "svm-not-declared",
    "printf-format",
    "access-qualifier",
)
"""After these a real driver may crash, hang or damage any memory."""


@dataclass
class Outcome:
    """A launch that has run, and can still be taken back."""

    prepared: Prepared
    findings: list[Finding] = field(default_factory=list)
    printout: printing.Printout | None = None
    finished: bool = True
    shadows: dict[tuple[Storage, str], bytes] = field(default_factory=dict)

    @property
    def faulty(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)

    def take_back(self) -> None:
        self.prepared.take_back()
        for (storage, name), before in self.shadows.items():
            storage.plane(name).view[: len(before)] = before


class Launcher:
    def __init__(self, p: "Platform") -> None:
        self._p = p
        self.requests: dict[object, Request] = {}
        self._compiled: dict[tuple[Executable, str, Variant], Compiled] = {}
        self._by_site: list[Compiled] = []
        self._clock = (ctypes.c_int64 * len(Clock.FIELDS))(1)
        self._watch = Watch(p.limits.timeout, p.limits.deadline)
        self._stuck: set[tuple[Executable, str]] = set()
        self.execute: Callable[[Command, Request, bytes], Outcome | None] = self.execute_once
        """The judge puts its own way of running a launch here. None leaves the launch out."""
        self.printed: list[tuple[Command, printing.Printout]] = []
        self.uncovered: list[int] = []
        """The launches that the budget left out."""
        self.seconds = 0.0

    def remember(self, key: object, request: Request) -> Request:
        if len(self.requests) >= MAX_REQUESTS:
            self.requests.clear()
        self.requests[key] = request
        for storage in request.storages:
            if len(storage.launches) >= MAX_REQUESTS:
                storage.launches &= self.requests.keys()
            storage.launches.add(key)
        return request

    def forget(self, storage: Storage) -> None:
        for key in storage.launches:
            if request := self.requests.pop(key, None):
                request.prepared = None
        storage.launches.clear()

    def retry_stuck(self) -> None:
        """Kernels that did not end are run again from now on."""
        self._stuck.clear()

    def site(self, number: int) -> tuple[Compiled, Site]:
        """Origins outlive a launch, so sites are numbered across all kernels."""
        compiled = self._by_site[bisect_right(self._by_site, number, key=lambda one: one.site_base) - 1]
        return compiled, compiled.plan.sites[number - compiled.site_base]

    def _load(self, request: Request, variant: Variant) -> Compiled:
        key = (request.executable, request.signature.name, variant)
        if key not in self._compiled:
            base = self._by_site[-1].site_base + len(self._by_site[-1].plan.sites) if self._by_site else 1
            self._compiled[key] = Compiled(request, variant, base)
            self._by_site += [self._compiled[key]] if variant.tier != "fast" else []
        return self._compiled[key]

    def _prepare(self, request: Request, tier: Tier, footprints: bool) -> Prepared:
        interior = tuple(index for index, bound in enumerate(request.bound) if isinstance(bound, tuple) and bound[1])
        best = Variant(tier, request.aliases, interior, True, footprints and tier == "fast")
        first, name = msgspec.structs.replace(best, optimised=False), request.signature.name
        tried = self._compiled.get((request.executable, name, first))
        optimise = prod(request.size) >= MANY_ITEMS or (tried and tried.seconds > tried.worth_optimising)
        optimise = (
            optimise
            or (request.executable, name, best) in self._compiled
            or (not tried and request.executable.is_compiled(name, best))
        )
        return Prepared(
            self._p, request, self._load(request, best if optimise else first), ctypes.addressof(self._clock)
        )

    def _call(self, prepared: Prepared, values: bytes) -> int:
        compiled, watch = prepared.compiled, self._watch
        if self._clock[0] > MAX_TICK >> 3:
            self._clock[0] = 1
            for storage in self._p.storages:
                storage.forget_ticks()
        prepared.arguments[:] = values
        began, watch.reason = monotonic(), ""
        watch.running = (
            prepared.launch,
            began,
            inf if compiled.variant.optimised else compiled.worth_optimising,
            prepared,
        )
        status: int = compiled.run(prepared.launch)
        watch.running = None
        compiled.seconds += (seconds := monotonic() - began)
        self.seconds += seconds
        return status

    def _fast(self, request: Request, values: bytes) -> Outcome | None:
        """None where it gives up, and leaves all as it was."""
        measure = self._p.schedule.concurrent or bool(self._p.mapped)
        while True:
            prepared = request.prepared
            stale = (
                prepared
                and not prepared.compiled.variant.optimised
                and prepared.compiled.seconds > prepared.compiled.worth_optimising
            )
            if not prepared or stale or (measure and not prepared.measures):
                prepared = request.prepared = self._prepare(request, "fast", measure)
            compiled = prepared.compiled
            if compiled.skips:
                compiled.skips -= 1
                return None
            if self._call(prepared, values) == FINISHED:
                compiled.failures = 0
                return Outcome(prepared)
            stopped, request.prepared = prepared.launch.stop and (self._watch.reason or "slow"), None
            if stopped in ("stuck", "budget"):
                return Outcome(prepared, finished=False)
            prepared.take_back()
            if not stopped:
                compiled.skips, compiled.failures = (1 << min(compiled.failures, 6)) - 1, compiled.failures + 1
                return None

    def _full(self, request: Request, values: bytes, tier: Tier) -> Outcome:
        contended: list[bytes] = []
        while True:
            outcome = Outcome(prepared := self._prepare(request, tier, False))
            if tier == "judge":
                outcome.shadows = {
                    (s, name): bytes(s.plane(name).view) for s in prepared.outputs for name in ("slack", "forms")
                }
                for (address, _), marks in zip(prepared.table.contended, contended, strict=False):
                    ctypes.memmove(address, marks, len(marks))
            outcome.finished = self._call(prepared, values) == FINISHED
            if prepared.launch.exhausted:
                raise Unsupported("its history of accesses is too large to check for races")
            if not (prepared.launch.again if outcome.finished else self._watch.reason == "slow"):
                break
            contended = [ctypes.string_at(*span) for span in prepared.table.contended]
            outcome.take_back()
        if tier == "judge":
            from clverdict.reference.launch import doubts  # it needs NumPy, which is slow to import

            doubts.apply(prepared)
        outcome.findings = wording.of_faults(self._p, prepared)
        return outcome

    def execute_once(self, command: Command, request: Request, values: bytes, judging: bool = False) -> Outcome:
        outcome = (
            self._full(request, values, "judge")
            if judging
            else self._fast(request, values) or self._full(request, values, "full")
        )
        if outcome.prepared.plan.prints:
            outcome.printout = printing.collect(outcome.prepared, outcome.findings)
        return outcome

    def skip(self, request: Request) -> None:
        """Gives up on all that the launch could have written."""
        writable = {mem.storage for mem in request.holds if not mem.flags & MemFlag.READ_ONLY}
        for storage in writable | set(request.storages) - {mem.storage for mem in request.holds}:
            storage.spoil()
        request.build.spoiled = True

    def _not_judged(self, command: Command, request: Request, why: str) -> None:
        name = request.signature.name
        self._p.blame("not-judged", f"kernel {name} {why}", command.call, (name, why)).kernel = name
        self.skip(request)

    def run(self, command: Command, request: Request, values: bytes) -> None:
        p, deadline = self._p, self._watch.deadline
        if 0 in request.size:
            return None
        if deadline and monotonic() > deadline:
            self.uncovered.append(command.id)
            return self.skip(request)
        if self._stuck and (request.executable, request.signature.name) in self._stuck:
            return self.skip(request)
        is_new = request.prepared is None
        try:
            outcome = self.execute(command, request, values)
        except Unsupported as unsupported:
            return self._not_judged(command, request, f"cannot run on the reference: {unsupported}")
        if outcome is None:
            self.uncovered.append(command.id)
            return self.skip(request)
        prepared = outcome.prepared
        if is_new:
            outcome.findings += arguments.warnings(prepared)
            for storage in prepared.outputs:
                storage.trim()
        for finding in outcome.findings:
            finding.command, finding.call = command.id, "clEnqueueNDRangeKernel"
            p.findings.add(
                finding,
                (
                    finding.kernel,
                    finding.line,
                    *sorted(finding.related_lines),
                    *(place.file for place in finding.places[:1]),
                ),
            )
            p.wild |= finding.severity == "error" and finding.rule in WILD_RULES
        if outcome.printout:
            self.printed.append((command, outcome.printout))
        command.assumed, command.launch = not prepared.measures, request.summary
        for storage, box, writes in prepared.footprints():
            touch(p, command, storage, box, writes)
        spoiled = bool(outcome.findings) and outcome.faulty
        spoiled |= request.build.spoiled and bool(request.executable.global_variable_bytes)
        for storage in prepared.inputs:
            spoiled |= storage.spoiled
        for storage in prepared.outputs if spoiled else ():
            storage.spoiled = True
        if spoiled and outcome.printout:
            outcome.printout.certain = outcome.printout.known = False
        if not outcome.finished and not outcome.faulty and self._watch.reason == "budget":
            self.uncovered.append(command.id)
            self.skip(request)
        elif not outcome.finished:
            self._stuck.add((request.executable, request.signature.name))
            p.wild = True
            limit = (
                f"has a work-group that does not end within {p.limits.timeout:g} s (--timeout), "
                "so it and its later launches were stopped"
            )
            self._not_judged(
                command, request, limit if self._watch.reason else "loops on its own faults, so it was stopped"
            )
        return None

    def report_read_back(self, command: Command, received: Received) -> None:
        for finding in wording.of_read_back(self._p, command, received):
            self._p.findings.add(finding, (finding.kernel, finding.line))
