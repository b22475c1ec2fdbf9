"""Serves one running process: the reference as its OpenCL platform."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from time import monotonic

from clverdict.api import calls as c
from clverdict.api.constants import COMPLETE, Status
from clverdict.api.effects import blocks, waits_of
from clverdict.api.parameters import Record
from clverdict.api.records import (
    FORGET,
    REPEATABLE,
    WAITING,
    WANT_SITE,
    Accessed,
    Caller,
    Includes,
    Opaque,
    Payload,
    Process,
    Reply,
    Resume,
    Site,
    SvmWritten,
    Touched,
)
from clverdict.compiler import Unsupported
from clverdict.findings import Finding
from clverdict.findings.facts import gaps
from clverdict.reference import loans
from clverdict.reference.blame import blame
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.likeness import Likeness, resembling
from clverdict.reference.objects import Kernel, Refusal, Svm
from clverdict.reference.platform import Platform
from clverdict.reference.profile import Profile, own_device
from clverdict.reference.routine import Routine
from clverdict.reference.schedule import Command

POSTABLE = (
    *(c.SetKernelArg, c.EnqueueNDRangeKernel, c.EnqueueWriteBuffer, c.EnqueueReadBuffer, c.EnqueueCopyBuffer),
    *(c.EnqueueFillBuffer, c.Flush, c.ReleaseEvent, c.RetainEvent, c.SetKernelArgSVMPointer),
    c.SetKernelArgMemPointerINTEL,
)
"""Once one of these has succeeded, a call of the same shape will too, until the platform is reshaped."""
BEGINNINGS = (c.EnqueueNDRangeKernel, c.EnqueueReadBuffer, c.EnqueueWriteBuffer, c.Finish)
"""A routine is likely to go on from one of these."""
SUCCESS = 0
WAITS_FOR_HOST = "the reference cannot run a kernel that waits for the host"


class Server:
    def __init__(self, limits: Limits, like: Likeness | None, on_build: Callable[[Includes, c.Call], None]) -> None:
        self.p = Platform(limits, live=True)
        self.process: Process | None = None
        self.calls = 0
        self.declined = ""
        """Why the last call that was no misuse failed. It may be why the application fails."""
        self._like, self._on_build = like, on_build
        self._blocked: dict[int, tuple[c.Call, list[Command], float]] = {}
        self._contexts = 0
        self._reported = self._kernels = self._told = 0
        """How many findings and kernels a site has been asked for, and how many findings have been told."""
        self._awaits_site = False
        self._stacks: dict[Hashable, Site] = {}
        """Many buffers come from one place, and share its record."""

    def _note(self, record: Record) -> None:
        p = self.p
        match record:
            case Process():
                self.process, p.word = record, 4 if record.word_bits == 32 else 8
                device = own_device(8 * p.word)
                if self._like:
                    p.builds.whole_target, device = Profile(device).target, resembling(device, self._like)
                p.objects.add_device(device)
                if record.inherited:
                    p.findings.add(Finding(gaps.Forked()))
            case Includes():
                p.includes = record
            case Touched():
                loans.note_touched(p, record.number)
            case Accessed():
                loans.note_accessed(p, record)
            case Caller():
                p.threads.switch(record)
            case SvmWritten():
                loans.note_svm_written(p, record.data)
            case Site():
                p.sites[record.number] = self._stacks.setdefault((*record.native, *record.python), record)
                self._awaits_site = False
            case Opaque():
                p.findings.add(Finding(gaps.Uncaptured(record.reason)))

    def _is_repeatable(self, call: c.Call) -> bool:
        p = self.p
        if type(call) not in POSTABLE or blocks(call) or p.schedule.open_user_events or p.executor.shared:
            return False
        if type(call) is c.SetKernelArg and type(call.value) is bytes:
            return p.objects.get(Kernel, call.kernel).signature.arguments[call.index].kind == "value"
        return not waits_of(call) or self._contexts == 1

    def _failed(self, call: c.Call, error: Refusal | Unsupported) -> int:
        """Returns the call's status."""
        if isinstance(error, Unsupported):
            blame(self.p.findings, gaps.Lacking(str(error)), call)
            return Status.OUT_OF_RESOURCES
        if error.misuse and not (self.process and self.process.inherited):
            self.p.report(call, error)
        elif not isinstance(call, c.Query):
            self.declined = error.why
        return error.status

    def _wait(self, call: c.Call, awaited: list[Command], since: float | None) -> tuple[int, int]:
        """The status and the flags of a call that blocks."""
        if self.p.schedule.open_user_events and any(command.status > COMPLETE for command in awaited):
            since = since or monotonic()
            if monotonic() - since < self.p.limits.timeout:
                self._blocked[call.number] = call, awaited, since
                return SUCCESS, WAITING
            blame(self.p.findings, gaps.UserEventNeverSet(self.p.limits.timeout), call)
            return Status.OUT_OF_RESOURCES, 0
        status = SUCCESS
        for command in awaited:
            self.p.schedule.see(command)
            if command.status < 0 and not isinstance(call, c.Finish):
                status = Status.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
        return status, 0

    @staticmethod
    def _changes(svm: Svm, pages: set[int]) -> Iterator[tuple[int, Payload]]:
        """Those that commands have made to these pages of a fine-grained allocation."""
        assert svm.host_copy
        for box in () if svm.freed_by or not pages else svm.host_copy.catch_up(svm.storage.data, pages):
            yield svm.storage.address + box.start, svm.storage.data[box.start : box.end]

    def _reply(self, status: int, result: c.Result, flags: int, observed: bool) -> Reply:
        p, schedule = self.p, self.p.schedule
        reply = Reply(status, result, flags, [], [], b"", schedule.due)
        if schedule.due:
            schedule.due, observed = [], True
            for number, _ in reply.callbacks:
                if event := p.schedule.watched.pop(number, None):
                    schedule.see(event)
        for command in schedule.take_settled() if observed else ():
            reply.settled.append((command.id, command.received.data if command.received else None))
            command.received = None
        while p.executor.written:
            reply.svm += self._changes(*p.executor.written.popitem())
        if p.executor.printed:
            reply.printed = b"".join(printout.text for _, printout in p.executor.printed)
            p.executor.printed.clear()
        if p.reshaped:
            p.reshaped, reply.flags = False, reply.flags | FORGET
        if len(p.findings) > self._reported or len(p.executor.kernels) > self._kernels:
            self._reported, self._kernels = len(p.findings), len(p.executor.kernels)
            reply.flags |= WANT_SITE
        self._awaits_site = reply.flags & (WANT_SITE | WAITING) == WANT_SITE
        return reply

    def _answer(self, call: c.Call) -> Reply:
        p, schedule = self.p, self.p.schedule
        self.calls += 1
        if call.role == "BUILD" or type(call) is c.CreateProgramWithSource:
            self._on_build(p.includes, call)
        try:
            status, result = SUCCESS, p.perform(call)
            if p.executor.waits_for_host == call.number:  # the host would wait for ever for an answer from that kernel
                raise Refusal(Status.OUT_OF_RESOURCES, WAITS_FOR_HOST, misuse=False)
        except (Refusal, Unsupported) as error:
            status, result = self._failed(call, error), None
        if awaited := schedule.awaited:
            schedule.awaited = []
            status, flags = self._wait(call, awaited, None)
            return self._reply(status, result, flags, True)
        flags = REPEATABLE if not status and self._is_repeatable(call) else 0
        flags |= WANT_SITE if call.makes == "mem" or isinstance(call, c.Allocate) else 0
        self._contexts += call.makes == "context"
        return self._reply(status, result, flags, call.role == "OBSERVE")

    def _serve(self, record: Record | None, reply: Callable[[Reply], None]) -> None:
        if isinstance(record, c.Call) and record.overlapped:  # on the wire that marks a call that was posted
            try:
                self.p.perform(record)
            except (Refusal, Unsupported) as error:
                self._failed(record, error)
        elif isinstance(record, c.Call):
            reply(self._answer(record))
        elif isinstance(record, Resume):
            status, flags = self._wait(*self._blocked.pop(record.number))
            reply(self._reply(status, None, flags, True))
        elif record is not None:
            self._note(record)

    def serve(
        self,
        records: Iterable[Record | None],
        reply: Callable[[Reply], None],
        tell: Callable[[list[Finding]], bool] = lambda _: True,
    ) -> None:
        """`tell` gets new findings once the application has said where it called from, and says whether to go on."""
        routine, findings = Routine(self.p, reply), self.p.findings
        for record in records:
            if not (routine.steps and (step := routine.steps.get(type(record))) and step(record)):
                if routine.steps:
                    routine.end()
                self._serve(record, reply)
                if isinstance(record, BEGINNINGS):
                    routine.begin(record)
            elif routine.steps:
                continue
            if len(findings) > self._told and not self._awaits_site:
                fresh, self._told = list(findings)[self._told :], len(findings)
                if not tell(fresh):
                    break
        routine.end()
