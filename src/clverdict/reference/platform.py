"""One process's OpenCL platform. It takes calls, live or from a trace, and collects findings."""

import weakref
from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from clverdict.api import calls as c
from clverdict.api.constants import Status, status_name
from clverdict.api.parameters import GARBAGE
from clverdict.api.records import Device, Includes, Site
from clverdict.findings import Finding, Findings
from clverdict.findings.results import Severity
from clverdict.reference.addresses import Addresses
from clverdict.reference.launch.launcher import Launcher
from clverdict.reference.objects import Context, Kernel, Mem, Object, Owned, Refusal
from clverdict.reference.profile import Profile
from clverdict.reference.schedule import Command, Queue, Schedule
from clverdict.reference.storage import Storage
from clverdict.trace.legacy import modern

Kind = TypeVar("Kind", bound=Object)
Handler = TypeVar("Handler", bound=Callable[..., Any])
REMEMBERED_RELEASES = 1 << 14
FORKED = "a process was forked after it had made OpenCL objects, and its calls on those cannot be followed"
_NO_CLOCK: dict[Any, int] = {}


class Work(NamedTuple):
    """What a valid enqueue call will do."""

    type: int
    run: Callable[[Command], None] | None = None
    holds: tuple[Object, ...] = ()
    accepted: Callable[[Command], None] | None = None
    """Runs at once, even if the command has to wait."""


HANDLERS: dict[type[c.Call], Callable[..., Any]] = {}
"""(platform, call) -> result; for an enqueue, (platform, call, queue) -> Work. Either may raise `Refusal`."""


def handles(*calls: type[c.Call]) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(calls, handler))
        return handler

    return register


@dataclass(frozen=True)
class Limits:
    timeout: float = 30.0
    """Seconds that one work-group may run."""
    deadline: float | None = None
    """By `time.monotonic`: launches that are not over by then are left out."""


class Platform:
    def __init__(self, limits: Limits, live: bool = False) -> None:
        from clverdict.reference import calls  # noqa: F401  (it fills in HANDLERS)

        self.limits, self.live = limits, live
        self.word = 8
        self.profiles: dict[int, Profile] = {}
        self.objects: dict[int, Object] = {}
        self._released: OrderedDict[int, tuple[str, int]] = OrderedDict()
        self.storages: weakref.WeakSet[Storage] = weakref.WeakSet()
        self.mapped: set[Storage] = set()
        self.addresses = Addresses()
        self.schedule = Schedule(self.let_go)
        self.launcher = Launcher(self)
        self.findings = Findings()
        self.related: dict[int, Sequence[int]] = {}
        """For the command of a finding, the other commands that the finding is about."""
        self.sites: dict[int, Site] = {}
        self.includes = Includes(b"/")
        self.binaries: dict[bytes, bytes] = {}
        """For each binary that a recorded application fetched, ours of the same build."""
        self.awaited: list[Command] = []
        """What the last call blocks on."""
        self.wild = False
        """The program did something after which a real driver may do anything."""
        self.watched: dict[int, Command] = {}
        """The events with a callback for their completion, by what will announce it."""
        self.reshaped = False
        """The last call may have changed which later calls are valid."""

    def add_device(self, device: Device) -> None:
        self.profiles[device.id] = Profile(device)

    def get(self, kind: type[Kind], number: int, context: Context | None = None) -> Kind:
        found = self.objects.get(number)
        if type(found) is kind:
            if context is not None and isinstance(found, Owned) and found.context is not context:
                raise Refusal(Status.INVALID_CONTEXT, f"{kind.NOUN} #{number} belongs to another context")
            return found
        if number in self._released:
            noun, by = self._released[number]
            raise Refusal(kind.INVALID, f"{noun} #{number} was released by command {by}", rule="use-after-free")
        what = {0: "NULL", GARBAGE: "an unknown pointer"}.get(number, f"#{number}")
        raise Refusal(kind.INVALID, f"{what} is no {kind.NOUN}")

    def add(self, made: Object, *held: Object) -> None:
        made.held = (*held, made.context) if isinstance(made, Owned) else held
        for other in made.held:
            other.holds += 1
        self.objects[made.id] = made

    def new_storage(
        self, number: int, name: str, size: int, bits: int, content: bytes | None, address: int = 0
    ) -> Storage:
        self.storages.add(
            storage := Storage(number, name, size, address or self.addresses.allocate(size, bits), content)
        )
        return storage

    def release(self, found: Object, by: int) -> None:
        found.references -= 1
        found.released_by = by
        if not found.references and (not found.holds or isinstance(found, Command)):
            self._destroy(found)

    def let_go(self, held: Object) -> None:
        held.holds -= 1
        if not held.references and not held.holds:
            self._destroy(held)

    def _destroy(self, found: Object) -> None:
        self.objects.pop(found.id, None)
        self._released[found.id] = found.NOUN, found.released_by
        if len(self._released) > REMEMBERED_RELEASES:
            self._released.popitem(last=False)
        if isinstance(found, Command):
            return
        self.reshaped = True
        self.schedule.due += [(number, 0) for number in reversed(found.destructors)]
        if isinstance(found, Mem):
            self.launcher.forget(found.storage)
        elif isinstance(found, Kernel):
            found.program.kernels -= 1
        for held in found.held:
            self.let_go(held)

    def blame(
        self,
        rule: str,
        message: str,
        call: c.Call,
        key: object = None,
        related: Sequence[int] = (),
        severity: Severity = "error",
    ) -> Finding:
        finding = Finding(
            rule=rule, message=message, severity=severity, command=call.number, call=f"cl{type(call).__name__}"
        )
        kept = self.findings.add(finding, key)
        if kept is finding and related:
            self.related[call.number] = related
        return kept

    def spoil_all(self) -> None:
        for storage in self.storages:
            storage.spoiled = True

    def report(self, call: c.Call, refusal: Refusal) -> None:
        name = f"cl{type(call).__name__}"
        message = f"{name} is invalid ({status_name(refusal.status)}): {refusal.why}"
        self.blame(
            refusal.rule, message, call, (name, refusal.status, "".join(x for x in refusal.why if not x.isdigit()))
        )

    def prepare(self, call: c.Enqueue) -> tuple[Queue, list[Command], Work]:
        """Checks an enqueue call, and does nothing."""
        queue, waits = self.get(Queue, call.queue), []
        if call.waits is None:
            raise Refusal(Status.INVALID_EVENT_WAIT_LIST, "the wait list and its length disagree")
        for number in call.waits:
            try:
                waits.append(self.get(Command, number, queue.context))
            except Refusal as refusal:
                if refusal.status == Status.INVALID_EVENT:
                    refusal.status = Status.INVALID_EVENT_WAIT_LIST
                raise
        return queue, waits, HANDLERS[type(call)](self, call, queue)

    def perform(self, call: c.Call) -> c.Result:
        """Raises `Refusal` if the call fails."""
        if type(call) not in HANDLERS:
            call = modern(call)
        if not isinstance(call, c.Enqueue):
            result: c.Result = HANDLERS[type(call)](self, call)
            return result
        queue, waits, work = self.prepare(call)
        command = Command(
            id=call.number, context=queue.context, call=call, type=work.type, queue=queue, run=work.run, clock=_NO_CLOCK
        )
        if call.event:
            self.objects[call.number] = command
        if work.accepted:
            work.accepted(command)
        self.schedule.submit(command, waits, work.holds)
        if getattr(call, "blocking", 0):
            self.awaited = [command]
        return None

    def finish(self) -> None:
        """The process has ended normally."""
        nouns = Counter(found.NOUN for found in self.objects.values() if found.references)
        nouns += Counter({"SVM allocation": len(self.addresses.live)})
        if nouns:
            listed = ", ".join(f"{count} {noun}{'s' * (count > 1)}" for noun, count in nouns.items())
            self.findings.add(Finding(rule="leak", severity="warning", message=f"never released: {listed}"))
        for command in self.schedule.transfers.values():
            if (
                command.received
                and not command.is_seen
                and isinstance(command.call, c.EnqueueReadBuffer | c.EnqueueReadBufferRect | c.EnqueueReadImage)
            ):
                message = (
                    f"the host never waits for the non-blocking read of command {command.id}, "
                    "so it may not have the data"
                )
                self.blame("host-memory-in-flight", message, command.call, "never", severity="warning")
