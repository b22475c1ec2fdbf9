"""Feeds one process's records to the reference, and yields what the driver did that is left to judge.

Every pass over a stream sees the same sightings under the same numbers, however it runs the launches. Faults of the
program and gaps go straight into the platform's findings.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from clverdict.api import calls as c
from clverdict.api import paths
from clverdict.api import records as r
from clverdict.api.constants import DeviceInfo, DeviceType, EventInfo, KernelInfo, MemFlag, ProgramInfo
from clverdict.api.effects import blocks, effects, queue_of, read_by
from clverdict.api.extensions import Effect, effect_of
from clverdict.api.parameters import Record
from clverdict.api.queries import fixed_name
from clverdict.compiler import Unsupported
from clverdict.drivers.script import shows_completion
from clverdict.findings import Finding
from clverdict.findings.facts import gaps
from clverdict.findings.facts.driver import Doubt, WrongAnswer, WrongError
from clverdict.judging.refusals import SHORTAGES
from clverdict.judging.shared import Shared, drivers_version
from clverdict.reference import loans
from clverdict.reference.blame import name_of
from clverdict.reference.box import Box
from clverdict.reference.calls.programs import binary_of
from clverdict.reference.executor import Observer
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.objects import Kernel, Mem, Owned, Program, Refusal
from clverdict.reference.passed import Passed
from clverdict.reference.platform import Platform
from clverdict.reference.profile import Profile
from clverdict.reference.schedule import Command, Queue, Received
from clverdict.reference.storage import Storage
from clverdict.trace import Stream
from clverdict.trace.legacy import modern

WIDEST_SUB_GROUP = 1 << 16
"""A trace may say anything."""


class Snapshot(NamedTuple):
    """What the driver held right after a command, in a replay by steps."""

    storage: Storage
    box: Box
    data: bytes | memoryview


@dataclass(slots=True)
class Sighting:
    """The driver's version of some memory, beside the reference's."""

    number: int
    command: Command
    """The read that gave it, or the command that a snapshot follows."""
    seen: Received
    actual: bytes
    is_snapshot: bool
    old: bytes | None = None
    """What the driver held before, where a recording tells that."""


class Agreed(NamedTuple):
    """All of this memory holds the driver's bytes."""

    storage: Storage


class Refused(NamedTuple):
    """The driver refuses a call that the reference finds valid."""

    call: c.Call
    log: str


class Orphan(NamedTuple):
    """A call fails, and returns a handle all the same."""

    call: c.Call


class Misstatement(NamedTuple):
    """In a process that tests what the driver says, it says something else than the specification."""

    call: c.Call
    facts: WrongAnswer | WrongError


class Premature(NamedTuple):
    """The driver calls a command complete that cannot have run."""

    command: Command


class Finished(NamedTuple):
    """A replay has waited for all that was enqueued, so all that it printed has arrived."""


class Before(NamedTuple):
    """A command is about to run that these snapshots follow."""

    snapshots: list[Snapshot]


Event = Sighting | Agreed | Refused | Orphan | Misstatement | Premature | Finished | Before | r.Stray | r.Printed


class _Stop(Exception):
    """Nothing after this can be followed."""


def _steps(stream: Stream) -> Iterator[tuple[c.Call | None, list[Record]]]:
    """Each of the application's calls, with the records up to its next."""
    call: c.Call | None = None
    following: list[Record] = []
    for record in stream:
        if isinstance(record, c.Call) and record.number:
            yield call, following
            call, following = record, []
        else:
            following.append(record)
    yield call, following


def _build_log(following: list[Record]) -> str:
    for one in following:
        if isinstance(one, c.GetProgramBuildInfo) and one.name == ProgramInfo.BUILD_LOG and type(one.result) is bytes:
            return one.result.rstrip(b"\0").decode(errors="replace")
    return ""


class Playback:
    def __init__(self, stream: Stream, limits: Limits, observer: Observer, asked: Mapping[int, Box] = {}) -> None:
        """`asked` has the sightings that must come as they did in an earlier pass, by their numbers."""
        self._stream, self._asked, self._asked_numbers = stream, asked, sorted(asked)
        self.platform = Platform(limits, observer=observer)
        self.process = r.Process(64, replayed=True)  # a worker that dies at once sends none
        self.machine: r.Machine | None = None
        self.ended: r.Ended | None = None
        self.used: dict[int, Profile] = {}
        """The devices that have a queue."""
        self.calls = 0
        self.latest: c.Call | None = None
        """The application's last call that is no query."""
        self.unfinished: c.Call | None = None
        """The first call that never returned. A replay may have added it."""
        self._read_back: list[Snapshot] = []
        self._sees_shared = self._is_deliberate = False
        self.doubts: set[Doubt] = set()
        """What could make a recording differ from its replay through no fault of the driver's."""
        self.group_limits: dict[int, int] = {}
        """The driver's answer for each kernel's largest work-group."""
        self.unreached: int | None = None
        """If it had to stop: how many launches came after that."""
        self._passed = Passed(self.platform)
        self._shared = Shared(self.platform)
        self._sightings = 0
        self._binary_file = ""
        self._awaiting: dict[int, list[Command]] = {}
        self._phantoms: set[int] = set()
        """The objects that the driver has made and the reference has not."""

    def __iter__(self) -> Iterator[Event]:
        steps = _steps(self._stream)
        try:
            for call, following in steps:
                yield from self._step(call, following)
        except _Stop:
            self.unreached = sum(call is not None and call.role == "LAUNCH" for call, _ in steps)

    @property
    def may_pose(self) -> bool:
        """Whether the application has found no GPU, and might take a CPU device that is shown to it as one."""
        types = {profile[DeviceInfo.TYPE] & DeviceType.GPU for profile in self.platform.objects.profiles.values()}
        is_lacking = types == {0} or (not types and self.platform.missing_type & DeviceType.GPU != 0)
        return is_lacking and not self.process.as_gpu and not self.process.replayed

    def profile_of(self, call: c.Call | None) -> Profile | None:
        """The device that a call is about."""
        objects = self.platform.objects
        for owner in map(objects.live.get, effects(call).holds):
            if isinstance(owner, Owned):
                return owner.profile if isinstance(owner, Queue) else owner.context.profiles[0]
        return next(iter((self.used or objects.profiles).values()), None)

    def _gap(self, facts: gaps.Gap, call: c.Call | None = None, secondary: bool = False) -> None:
        self.platform.findings.add(Finding(facts, call=name_of(call) if call else None, secondary=secondary))

    def _give_up(self, facts: gaps.Gap, call: c.Call | None = None) -> _Stop:
        self._gap(facts, call)
        return _Stop()

    # Calls.

    def _see(self, call: c.Call, commands: list[Command]) -> Iterator[Event]:
        for command in commands:
            if command.status > 0 and command.queue and not call.overlapped:
                yield Premature(command)
            self.platform.schedule.see(command)

    def _fixed_answer(self, call: c.Call, name: str) -> Iterator[Event]:
        try:
            due = self.platform.perform(call)
        except Refusal as refusal:
            return self._rejected(call, refusal)
        mem = self.platform.objects.find(Mem, getattr(call, "mem", 0))
        is_free = name == "CL_MEM_SIZE" and mem and mem.image  # a driver may pad an image
        if call.status == 0 and isinstance(due, bytes) and isinstance(call.result, bytes) and not is_free:
            yield from [Misstatement(call, WrongAnswer(name, due, call.result))] * (call.result != due)
        return None

    def _query(self, call: c.Call) -> Iterator[Event]:
        p = self.platform
        if self._is_deliberate and call.number and (name := fixed_name(call)):
            yield from self._fixed_answer(call, name)
        elif isinstance(call, c.GetEventInfo | c.GetEventProfilingInfo):
            event = p.objects.find(Command, call.event)
            if event and call.name == EventInfo.COMMAND_EXECUTION_STATUS:
                p.progress.polls(call, event)
            if event and shows_completion(call):
                yield from self._see(call, [event])
        elif isinstance(call, c.GetProgramInfo) and isinstance(call.result, list):
            if program := p.objects.find(Program, call.program):
                pairs = zip(call.result, program.builds.values(), strict=False)
                p.binaries |= {theirs: binary_of(build) for theirs, build in pairs if isinstance(theirs, bytes)}
        elif isinstance(call, c.GetProgramBuildInfo) and call.name == ProgramInfo.BUILD_LOG:
            p.builds.read_log(call.result if isinstance(call.result, bytes) else b"", p.executor.launches)
        elif isinstance(call, c.GetKernelWorkGroupInfo) and call.name == KernelInfo.WORK_GROUP_SIZE:
            if isinstance(call.result, bytes):
                self.group_limits[call.kernel] = int.from_bytes(call.result, "little")
        elif isinstance(call, c.GetKernelSubGroupInfo) and call.name == KernelInfo.MAX_SUB_GROUP_SIZE_FOR_NDRANGE:
            if (kernel := p.objects.find(Kernel, call.kernel)) and isinstance(call.result, bytes) and call.input:
                sizes = (call.input[at : at + p.word] for at in range(0, len(call.input), p.word))
                items, width = prod(int.from_bytes(one, "little") for one in sizes), call.result[: p.word]
                kernel.told_widths[items] = min(int.from_bytes(width, "little"), WIDEST_SUB_GROUP)
        elif isinstance(call, c.GetKernelInfo) and (kernel := p.objects.find(Kernel, call.kernel)):
            kernel.anonymous = False
        elif isinstance(call, c.GetDeviceIDs) and call.status:
            p.missing_type = call.type

    def _refused(self, call: c.Call, following: list[Record]) -> Iterator[Event]:
        """Tells of it, and then makes the reference agree with the driver."""
        p = self.platform
        p.schedule.awaited = []
        yield Refused(call, _build_log(following))
        if call.role == "BUILD" and (program := p.objects.find(Program, effects(call).program or call.number)):
            for build in program.builds.values():
                p.builds.refused(call, build.units)
                build.executable, build.type = None, 0
        elif call.status and (call.role == "OBSERVE" or (blocks(call) and call.status in SHORTAGES)):
            raise self._give_up(gaps.Shortage(call.status), call)
        elif call.makes:
            p.objects.live.pop(call.number, None)

    def _rejected(self, call: c.Call, refusal: Refusal) -> None:
        """The reference refuses a call."""
        p, accepted = self.platform, not call.status
        if self._phantoms.intersection(effects(call).holds):
            p.executor.hazards.derailed = True
            if accepted and not isinstance(call, c.Retain | c.Release):
                p.executor.hazards.lose_track()
                self._gap(gaps.Spoiled(), call, secondary=True)
        elif refusal.misuse:
            p.report(call, refusal)
            if accepted:
                p.executor.hazards.stray()
        elif call.status == 0 and (call.result or call.returns != "address"):
            raise self._give_up(gaps.Unfollowable(refusal.why), call)
        if accepted:
            self._phantoms.add(call.number)

    def _load(self, call: c.CreateProgramWithBinary) -> None:
        """If the driver refuses an unknown binary, the application may yet build from source."""
        path, self._binary_file = self._binary_file, ""
        if path and call.status == 0 and call.binary.content not in self.platform.binaries:
            raise self._give_up(gaps.UnknownBinary(path), call)

    def _call(self, call: c.Call, following: list[Record]) -> Iterator[Event]:
        p = self.platform
        if call.status and call.returns == "object" and call.result == r.HANDLE_DESPITE_ERROR and call.role != "BUILD":
            self._phantoms.add(call.number)
            yield Orphan(call)
        if isinstance(call, c.CreateProgramWithBinary):
            self._load(call)
        try:
            if call.status and isinstance(spelt := modern(call), c.Enqueue):
                p.prepare(spelt)
            else:
                p.perform(call)
        except Unsupported as unsupported:
            raise self._give_up(gaps.Lacking(str(unsupported)), call) from None
        except Refusal as refusal:
            if any(type(record) is r.Declined for record in following):  # it was valid on the recorded device
                raise self._give_up(gaps.ReplayRefused(call.status or 0, refusal.why), call) from None
            if not self._is_deliberate or not self._phantoms.isdisjoint(effects(call).holds):
                return self._rejected(call, refusal)
            if call.status is not None and call.status not in (refusal.status, *SHORTAGES):
                yield Misstatement(call, WrongError(int(refusal.status), call.status, refusal.why))
            return None
        if call.status:
            yield from self._refused(call, following)
        elif call.makes == "queue" and (queue := p.objects.find(Queue, call.number)):
            self.used[queue.profile.id] = queue.profile
        elif call.role == "LAUNCH" and p.executor.shared and self._shares_by_atomics(call):
            self.doubts.add(Doubt.THREADS)  # one that makes no calls may take part
        elif call.makes == "mem" and effects(call).mem_flags & MemFlag.USE_HOST_PTR:
            self.doubts.add(Doubt.HOST_POINTER)
        awaited, p.schedule.awaited = p.schedule.awaited, []
        if call.overlapped:
            self._awaiting[call.number] = awaited
            self.doubts.add(Doubt.THREADS)
        elif call.status == 0 and awaited:
            yield from self._see(call, awaited)
        return None

    def _shares_by_atomics(self, launch: c.Call) -> bool:
        queue, shared = self.platform.objects.find(Queue, effects(launch).queue), self.platform.executor.shared
        return bool(queue and queue.last and queue.last.atomic) and any(one.has_atomics for one in shared.values())

    def _added(self, call: c.Call) -> Iterator[Event]:
        """A call that a replay added."""
        objects, schedule = self.platform.objects, self.platform.schedule
        if call.status is None:
            self.unfinished = self.unfinished or call
        elif isinstance(call, c.Query):
            yield from self._query(call)
        elif isinstance(call, c.WaitForEvents) and call.status == 0:
            events = (objects.find(Command, event) or schedule.watched.get(event) for event in call.events or ())
            yield from self._see(call, list(filter(None, events)))
        elif isinstance(call, c.RetainEvent) and (event := objects.find(Command, call.handle)):
            schedule.watched[event.id] = event

    # Data.

    def _snapshots(self, following: list[Record]) -> Iterator[Snapshot]:
        objects, read = self.platform.objects, None
        for record in following:
            if isinstance(record, c.Call):
                read = record
            elif isinstance(record, r.Delivery) and not record.number:
                address = read.source.address if isinstance(read, c.EnqueueSVMMemcpy) else record.data.address
                mem = objects.find(Mem, read_by(read))
                if mem:
                    storage = mem.storage
                    box = mem.image.box([0, 0, 0], mem.image.sizes).moved(mem.start) if mem.image else mem.whole
                    if isinstance(read, c.EnqueueReadBuffer) and read.offset + read.size <= mem.size:
                        box = Box(mem.start + read.offset, read.size)
                elif allocation := objects.addresses.find(address):
                    storage, box = allocation.storage, allocation.storage.whole
                else:
                    continue
                if record.data.content and len(record.data.content) == box.size:
                    yield Snapshot(storage, box, record.data.content)

    def _sighting(self, command: Command, seen: Received, actual: bytes, is_snapshot: bool) -> Sighting:
        self._sightings += 1
        return Sighting(self._sightings, command, seen, actual, is_snapshot)

    def _delivery(self, delivery: r.Delivery) -> Iterator[Event]:
        command, actual = self.platform.schedule.transfers.get(delivery.number), delivery.data.content
        if not command or actual is None:
            return
        if command.status > 0:
            yield from self._see(command.call, [command])
        if command.received and len(actual) == command.received.box.size:
            yield self._sighting(command, command.received, actual, False)

    def _passed_on(self, note: r.PassedOn) -> None:
        if effect_of(note) is Effect.UNKNOWN:
            raise self._give_up(gaps.LostInExtension(note.function))
        self._passed.note(note)

    def _left_running(self, call: c.Call | None) -> _Stop:
        kernel = self.platform.objects.find(Kernel, effects(call).kernel)
        name = kernel.signature.name if kernel else ""
        self.platform.executor.pass_over([name])
        self.platform.findings.add(Finding(gaps.RunsBesideHost(), call=name_of(call) if call else None, kernel=name))
        return _Stop()

    def _note(self, record: Record) -> None:
        p = self.platform
        match record:
            case r.Process():
                self.process, p.word = record, record.word_bits // 8
                if record.inherited:
                    raise self._give_up(gaps.Forked())
            case r.Deliberate():
                self._is_deliberate = True
            case r.Machine():
                self.machine = record
            case r.Includes():
                p.includes = record
            case r.BinaryFile():
                self._binary_file = paths.decode(record.path)
            case r.Returned():
                for command in self._awaiting.pop(record.number, ()):
                    p.schedule.see(command)
            case r.Observed() if record.event in p.schedule.watched:
                p.schedule.see(p.schedule.watched[record.event])
            case r.Touched():
                loans.note_touched(p, record.number)
            case r.Accessed():
                loans.note_accessed(p, record)
            case r.Caller():
                p.threads.switch(record)
            case r.SvmWritten():
                loans.note_svm_written(p, record.data)
                self.doubts.add(Doubt.FINE_GRAINED)
            case r.SvmSeen() if not self._shared.is_noted(record.data):
                self._shared.note_seen(record.data)
            case r.PassedOn() if not record.number:
                self._passed_on(record)
            case r.LeftRunning():
                raise self._left_running(self.latest)
            case r.Declined():
                raise self._give_up(gaps.ReplayRefused(record.status), self.latest)
            case r.Opaque() if record.final:
                raise self._give_up(gaps.Uncaptured(record.reason))
            case r.Opaque():
                self._gap(gaps.Uncaptured(record.reason))
                p.executor.hazards.lose_track()
            case r.Ended():
                self.ended = record

    def _step(self, call: c.Call | None, following: list[Record]) -> Iterator[Event]:
        p, finished = self.platform, False
        for record in following:  # what is recorded after a call, and says what that call is
            if isinstance(record, r.Device):
                p.objects.add_device(record)
            elif isinstance(record, r.Site):
                p.sites[record.number] = record
            elif isinstance(record, r.PassedOn) and record.number:
                self._passed_on(record)
            elif isinstance(record, r.LeftRunning) and call and call.number == record.number:
                raise self._left_running(call)
        if call:
            self.calls += 1
            self.unfinished = self.unfinished or (call if call.status is None else None)
            if isinstance(call, c.Query):
                yield from self._query(call)
            else:
                yield from self._command(call, following)
                p.executor.hazards.settle()
        for record in following:
            if isinstance(record, r.Delivery):
                yield from self._delivery(record)
            elif isinstance(record, c.Call):
                finished |= isinstance(record, c.Finish) and record.status == 0
                yield from self._added(record)
            elif isinstance(record, r.Stray | r.Printed):
                yield record
            else:
                self._note(record)
        if finished:
            yield Finished()
        if call and (call.role == "OBSERVE" or (call.memory and blocks(call))):
            for command in p.schedule.take_settled():
                command.received = None

    def _shared_sightings(self, command: Command) -> Iterator[Event]:
        """Each allocation has a number, whether or not this pass needs a sighting of it."""
        before, asked = self._sightings, self._asked_numbers
        self._sightings += self._shared.highest_number
        wanted = asked[bisect_right(asked, before) : bisect_right(asked, self._sightings)]
        for svm in self._shared.in_doubt({number - before for number in wanted}):
            storage, number = svm.storage, before + svm.storage.number
            if part := self._shared.part_in_doubt(svm, self._asked.get(number)):
                seen = Received(storage, part.box, storage.contents(part.box), storage.version)
                yield Sighting(number, command, seen, part.actual, True, part.old)
            if self._shared.agrees(svm):
                yield Agreed(storage)

    @property
    def snapshots(self) -> list[Snapshot]:
        """Those that follow `latest`."""
        shared = self.platform.executor.shared.items() if self._sees_shared else ()
        return [*(Snapshot(one, one.whole, drivers_version(svm)) for one, svm in shared), *self._read_back]

    def _command(self, call: c.Call, following: list[Record]) -> Iterator[Event]:
        p, self.latest = self.platform, call
        self._read_back = read_back = list(self._snapshots(following)) if following and self.process.replayed else []
        seen = [record.data for record in following if isinstance(record, r.SvmSeen)] if p.executor.shared else []
        self._sees_shared = bool(seen)
        if seen:
            self._shared.begin_command(seen)
        if read_back:
            yield Before(read_back)
        yield from self._call(call, following)
        p.schedule.due.clear()
        queue = p.objects.find(Queue, queue_of(call)) if seen or read_back else None
        if queue and (command := queue.last):
            yield from self._shared_sightings(command) if seen else ()
            for storage, box, data in read_back:
                received = Received(storage, box, storage.contents(box), storage.version)
                yield self._sighting(command, received, bytes(data), True)
