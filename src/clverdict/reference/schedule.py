"""Queues and events: when commands run, and which are ordered.

A command runs as soon as what it waits for is complete, so only a user event ever holds one back. Order is a separate
matter, kept in vector clocks: an in-order queue is one lane, and an out-of-order queue opens lanes as it needs them.
A clock has layers, which it shares with the clocks that it comes from, so that a command after a great many lanes
costs little more than one after a few.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from operator import attrgetter
from time import monotonic_ns
from typing import NamedTuple

from msgspec import Struct, field

from clverdict.api.calls import Call
from clverdict.api.constants import COMPLETE, QUEUED, SUBMITTED, CommandType, Status
from clverdict.compiler.program import Executable, Signature
from clverdict.reference.box import Box
from clverdict.reference.objects import Object, Owned, View
from clverdict.reference.profile import Profile
from clverdict.reference.spans import Spans
from clverdict.reference.storage import Contents, Storage

Layer = dict["Lane", int]
"""A place in each of some lanes. It is never changed, but emptied once the host has seen all of them."""
Clock = tuple[Layer, ...]
SMALL_LAYER, MAX_LAYERS = 16, 24
_ID, _PLACE = attrgetter("id"), attrgetter("place")
MAPPING_COMMANDS = (CommandType.MAP_BUFFER, CommandType.MAP_IMAGE, CommandType.UNMAP_MEM_OBJECT)


class Lane(Struct, eq=False):
    length: int = 0
    seen: int = 0
    """So many of its commands the host knows to be complete."""
    transfers: "list[Command]" = []
    """Those with host memory among the rest."""


class Queue(Owned, kw_only=True):
    NOUN, INVALID = "command-queue", Status.INVALID_COMMAND_QUEUE
    profile: Profile
    flags: int
    properties: list[int] | None
    lane: Lane | None
    """None if it is out of order."""
    gate: "Command | None" = None
    """What each new command waits for: the last one, or out of order the last barrier."""
    loose: list["Command"] = field(default_factory=list)
    """Out of order: the commands since the last barrier that waited for all."""
    sweep_at: int = 0
    """The length at which `loose` is next rid of those that the host has seen."""
    flushed: int = 0
    """The last call that flushed it."""

    @property
    def last(self) -> "Command | None":
        return self.loose[-1] if self.loose else self.gate


class LaunchSummary(NamedTuple):
    """What outlasts a launch, for the sake of a finding about its results."""

    signature: Signature
    executable: Executable
    storages: tuple[int, ...]
    """The number of each argument's storage; 0 where it has none."""
    groups: int


IN_PLACE = Contents(b"")
"""Stands for a row of bytes that the host gets before anything can change them."""


class Received(Struct):
    """What a read or a map gives the host."""

    storage: Storage
    box: Box
    contents: Contents
    version: int
    width: int = 0
    """The bytes in a row, where the data has rows."""

    @property
    def data(self) -> bytes | memoryview:
        start, width = self.box[:2]
        return self.storage.data[start : start + width] if self.contents is IN_PLACE else self.contents.data


class Command(Owned, kw_only=True):
    """A command, which is also its own event; or a user event."""

    NOUN, INVALID = "event", Status.INVALID_EVENT
    call: Call
    type: int
    queue: Queue | None = None
    run: "Callable[[Command], None] | None" = None
    status: int = SUBMITTED
    lane: Lane | None = None
    place: int = 0
    clock: Clock = ()
    """How far it comes after the commands of other lanes."""
    after: "Command | None" = None
    """Out of order: the latest command that it waits for, until another waits for this one."""
    waiting: int = 0
    fails: bool = False
    """An event that it waits for has an error."""
    followers: "list[tuple[Command, bool]] | None" = None
    """Each with whether it fails if this does."""
    callbacks: tuple[tuple[int, int], ...] = ()
    stages: tuple[tuple[int, int], ...] = ()
    """Those that it has been given a callback for, each with the call that did so if it was unfinished then."""
    times: tuple[int, int] = (0, 0)
    """Of its start and its end."""
    queued_at: int = 0
    """If it had to wait."""
    polls: int = 0
    """The queries of its status before a flush."""
    views: tuple[View, ...] = ()
    """Its memory objects, where others may alias them."""
    received: Received | None = None
    host: Box | None = None
    """The host memory of a transfer."""
    receives: bool = False
    """It writes that memory."""
    launch: "LaunchSummary | None" = None
    assumed: bool = False
    """What it touched was not measured, and is taken to be all that it could."""
    atomic: bool = False
    """It is a launch of a kernel with atomics."""
    unordered_with: tuple[int, ...] = ()
    """The commands that it has been blamed for not following."""

    @property
    def is_seen(self) -> bool:
        return self.lane is not None and self.place <= self.lane.seen

    @property
    def is_exchange(self) -> bool:
        """Whether it moves data between the host and the device."""
        return self.host is not None or self.type in MAPPING_COMMANDS

    def follows(self, other: "Command") -> bool:
        lane, place = other.lane, other.place
        if lane is None or place <= lane.seen:
            return lane is not None
        if lane is self.lane:
            return place <= self.place
        return any(layer.get(lane, 0) >= place for layer in self.clock)


def _merge(top: Layer, layer: Layer) -> None:
    for lane, place in layer.items():
        if place > lane.seen and place > top.get(lane, 0):
            top[lane] = place


def _joined(clock: Clock, earlier: list[Command]) -> Clock:
    """Layers of about one size are merged, as in a binary counter. So they stay few, and are seldom copied."""
    top: Layer = {}
    layers = {id(layer): layer for layer in clock}
    for command in earlier:
        if command.lane and not command.is_seen:
            top[command.lane] = max(top.get(command.lane, 0), command.place)
            layers |= {id(layer): layer for layer in command.clock}
    kept = sorted(layers.values(), key=len, reverse=True)
    while kept and (len(kept[-1]) <= max(SMALL_LAYER, 2 * len(top)) or len(kept) >= MAX_LAYERS):
        _merge(top, kept.pop())
    return (*kept, top)


def _drop_seen(queue: Queue) -> None:
    queue.loose = [command for command in queue.loose if not command.is_seen]
    queue.sweep_at = 2 * len(queue.loose) + SMALL_LAYER


def _place_loosely(queue: Queue, command: Command, waits: list[Command]) -> tuple[Lane, list[Command]]:
    """Out of order: its lane, and the commands that it comes after. It goes on with one's lane, if that is free."""
    earlier = waits
    if not waits and command.type in (CommandType.MARKER, CommandType.BARRIER):
        earlier, queue.loose = queue.loose, []
    earlier = [*earlier, queue.gate] if queue.gate else earlier
    if earlier:
        command.after = max(earlier, key=_ID)
        command.after.after = None
    if len(queue.loose) > queue.sweep_at:
        _drop_seen(queue)
    queue.loose.append(command)
    if command.type == CommandType.BARRIER:
        queue.gate = command
    for one in earlier:
        if one.lane and one.place == one.lane.length and one.queue is queue:
            return one.lane, earlier
    return Lane(), earlier


def _has_to_wait(command: Command, earlier: set[Command], named: set[Command]) -> bool:
    """Makes it a follower of those that are not complete."""
    for one in earlier:
        if one.status > COMPLETE:
            command.waiting += 1
            one.followers = one.followers or []
            one.followers.append((command, one in named))
    return bool(command.waiting)


class Schedule:
    def __init__(self, let_go: Callable[[Object], None]) -> None:
        self._let_go = let_go
        self.due: list[tuple[int, int]] = []
        """Callbacks to run: the call that set each, and the status to pass."""
        self.open_user_events = 0
        self.held_back: dict[Command, tuple[int, ...]] = {}
        """The commands that wait for one of those, with the numbers of the storages that each will use."""
        self.concurrent = False
        """There are or were several queues, or an out-of-order one."""
        self.transfers: dict[int, Command] = {}
        """Those with host memory that the host has not yet seen complete."""
        self.receiving = Spans[Command]()
        """Those of them that have read their data, by the host memory that it is for."""
        self._settled: list[Command] = []
        self.just_settled: dict[int, Command] = {}
        """What `take_settled` gave last."""
        self.awaited: list[Command] = []
        """What the last call blocks on."""
        self.watched: dict[int, Command] = {}
        """The events with a callback for their completion, by what will announce it."""
        self.submitted = self.moves = 0
        """How many commands there have been, and how many of those were on memory."""

    def submit(
        self, command: Command, queue: Queue, waits: list[Command], holds: tuple[Object, ...], storages: tuple[int, ...]
    ) -> None:
        gate = queue.gate
        self.submitted += 1
        if command.call.memory:
            self.moves += 1
        if lane := queue.lane:
            queue.gate, earlier = command, waits
        else:
            lane, earlier = _place_loosely(queue, command, waits)
        command.lane = lane
        command.place = lane.length = lane.length + 1
        if command.id in self.transfers:
            lane.transfers.append(command)
        if gate and gate.clock:
            command.clock = gate.clock
        if earlier:
            command.clock = _joined(command.clock, earlier)
            if any(one.status < 0 for one in waits):
                command.run, command.fails = None, True
        if self.open_user_events and _has_to_wait(command, {*earlier, *([gate] if gate else ())}, set(waits)):
            command.status, command.held, command.queued_at = QUEUED, holds, monotonic_ns()
            self.held_back[command] = storages
            for held in holds:
                held.holds += 1
        else:
            self._run(command)

    def _run(self, command: Command) -> None:
        started = monotonic_ns()
        if command.run:
            command.run(command)
        command.run, command.times = None, (started, monotonic_ns())
        command.status = Status.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST if command.fails else COMPLETE

    def set_user_event(self, event: Command, status: int) -> None:
        event.status = status
        self.open_user_events -= 1
        done = deque([event])
        while done:
            command = done.popleft()
            for stage, number in command.callbacks:
                self.call_back(command, stage, number)
            for held in command.held:
                self._let_go(held)
            command.held = ()
            for follower, fails_too in command.followers or ():
                follower.waiting -= 1
                if fails_too and command.status < 0:
                    follower.run, follower.fails = None, True
                if not follower.waiting:
                    del self.held_back[follower]
                    self._run(follower)
                    done.append(follower)
            command.followers = None

    def call_back(self, command: Command, stage: int, number: int) -> None:
        self.due.append((number, command.status if command.status < 0 else stage))

    def _advance(self, lane: Lane, place: int) -> None:
        lane.seen = place
        if lane.transfers:
            count = bisect_right(lane.transfers, place, key=_PLACE)
            self._settled += lane.transfers[:count]
            del lane.transfers[:count]

    def see(self, command: Command) -> None:
        """The host learns that the command, and so all that it follows, is complete."""
        if command.lane and command.place > command.lane.seen:
            self._advance(command.lane, command.place)
            for layer in command.clock:
                for lane, place in layer.items():
                    if place > lane.seen:
                        self._advance(lane, place)
                layer.clear()

    def take_settled(self) -> list[Command]:
        """Takes out of `transfers` those that the host has seen complete, the oldest first."""
        settled, self._settled, self.just_settled = self._settled, [], {}
        settled.sort(key=_ID)
        for command in settled:
            self.just_settled[command.id] = self.transfers.pop(command.id)
            if self.receiving:
                self.receiving.discard(command)
        return settled

    def receivers(self, host: Box) -> list[Command]:
        """The transfers in flight whose data is for any of this host memory."""
        near = self.receiving.overlapping(host.start, host.end)
        return [command for command in near if command.host and command.host.overlaps(host)]
