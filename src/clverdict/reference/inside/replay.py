"""Runs the work-groups of a launch again in logged code, and holds the memory at any moment of one.

The reference is deterministic, so a moment is a group and the number of an event in it. The journal keeps `RING`
events. For a moment outside them, the group runs again and halts there. The groups before it stay in the memory as a
stack of patches, of which a move undoes only as many as it must.
"""

import ctypes
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from struct import Struct, pack
from typing import NamedTuple

from clverdict.api.constants import DeviceInfo
from clverdict.compiler import Unsupported
from clverdict.compiler.plan import Statement, Variant
from clverdict.compiler.runtime import journal
from clverdict.compiler.runtime.journal import ANY, NEVER, PIECE, Journal
from clverdict.compiler.runtime.layout import LOGGED, UNWATCHED
from clverdict.compiler.runtime.memory import I64, U8, U32
from clverdict.reference.inside.patches import Patch
from clverdict.reference.launch import code
from clverdict.reference.launch.code import address_of, native
from clverdict.reference.launch.places import source_text
from clverdict.reference.launch.prepared import Blocks, Prepared
from clverdict.reference.launch.request import Request
from clverdict.reference.launch.table import Entry
from clverdict.reference.launch.way import Way
from clverdict.reference.registry import Objects

RING = 1 << 19
"""Its events take 48 MiB. A statement makes about eight."""
MOST_TRIED = 4096
"""Of the events that a query finds, so many are looked at one by one."""
JUMPS = re.compile(rb"break\b|continue\b|goto\b|return\b")
_EVENT = Struct(f"{len(journal.Event.FIELDS)}q")


class Exhausted(Exception):
    """The work is beyond a stated limit."""


class Event(NamedTuple):
    """As `journal.Event`. It also stands for the moment before it."""

    kind: int
    group: int
    moment: int
    item: int
    statement: int
    step: int
    site: int
    memory: int
    offset: int
    size: int

    @property
    def time(self) -> tuple[int, int]:
        return self.group, self.moment

    @property
    def after(self) -> "Event":
        """The same statement, once the access has been made."""
        return self._replace(moment=self.moment + (-(-self.size // PIECE) if self.kind & journal.WRITES else 1))


class Query(NamedTuple):
    kinds: int
    item: int = ANY
    statements: Collection[int] | None = None
    span: range = range(0)
    """The addresses, as `Replay.span` gives them, that an access must overlap."""


class Launch(NamedTuple):
    """One that is about to run."""

    objects: Objects
    request: Request
    values: bytes
    shape: Request
    """The request, in the groups that it runs in."""
    variant: Variant

    @classmethod
    def of(cls, objects: Objects, request: Request, values: bytes, in_step: bool) -> "Launch":
        variant = Variant(
            "full",
            request.aliases,
            request.interior,
            optimised=False,
            gives_way=bool(request.profile[DeviceInfo.SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS]),
            in_step=in_step,
            bindings=request.bindings,
            logged=True,
        )
        return cls(objects, request, values, request, variant)

    @classmethod
    def like(cls, objects: Objects, prepared: Prepared) -> "Launch":
        """As this has just run."""
        launch = cls.of(objects, prepared.request, bytes(prepared.arguments), prepared.way.code.variant.in_step)
        return launch._replace(shape=prepared.way.shape)

    @property
    def group_count(self) -> int:
        return prod(self.shape.group_counts)

    def place_of(self, ids: Sequence[int]) -> tuple[int, int] | None:
        """The group of the work-item with this global id, and its number there."""
        shape, group, item = self.shape, 0, 0
        for axis, given in reversed(list(enumerate([*ids, *shape.offset[len(ids) :]]))):
            own, part = given - shape.offset[axis], shape.local[axis]
            if not 0 <= own < shape.size[axis]:
                return None
            group = group * shape.group_counts[axis] + own // part
            item = item * min(part, shape.size[axis] - own // part * part) + own % part
        return group, item


def _event_at(address: int) -> Event:
    return Event._make(_EVENT.unpack(ctypes.string_at(address, _EVENT.size))[: len(Event._fields)])


class Runner:
    """Runs some groups of a launch, from whatever the memory holds. Whoever runs them takes them back."""

    def __init__(self, launch: Launch) -> None:
        request = launch.request
        if request.executable.uses_device_queues:
            raise Unsupported("its program enqueues kernels from the device")
        loaded = code.load(request.executable, request.signature.name, launch.variant)
        watches = dict.fromkeys(range(len(loaded.plan.memories)), UNWATCHED)
        self.launch, self.plan = launch, loaded.plan
        self.prepared = Prepared(launch.objects, request, Way(launch.shape, None, loaded, b"", watches, 1, 1), Blocks())
        self.prepared.arguments[:] = launch.values
        self.entries = self.prepared.table.entries
        self._take = take = self.prepared.arena.take
        origins = {storage: take(8 * storage.size) for _, storage in self.prepared.stored}
        for entry in self.entries:
            entry.allocation.watch = LOGGED
            if entry.storage:  # or an experiment would leave its marks for a later finding
                entry.allocation.origins = I64(origins[entry.storage] + 8 * entry.start)
        self.journal = log = Journal(take(Journal.SIZE))
        log.events, log.places = take(RING * journal.Event.SIZE), take(self.prepared.launch.items * journal.Place.SIZE)
        log.silent, log.ran = U8(self.prepared.arena.holding(self._silent())), U8(take(len(self.plan.statements)))
        log.garbled = log.misread_moment = -1
        self.prepared.launch.journal, self.prepared.launch.tracker = log, address_of(journal.access)
        self._search, self._wanted = journal.Search(take(journal.Search.SIZE)), U8(take(len(self.plan.statements)))
        self._search.found = journal.Event(take(journal.Event.SIZE))

    def _silent(self) -> bytes:
        """clang also jumps at the end of a block, where the source has no statement."""
        request, lines = self.launch.request, dict[str, list[bytes]]()

        def is_silent(statement: Statement) -> bool:
            if statement.file not in lines:
                text = source_text(request.executable, request.signature.name, statement.file)
                lines[statement.file] = text.encode().splitlines()
            line, column = statement.first
            return not JUMPS.match(b"".join(lines[statement.file][line - 1 : line]), max(column - 1, 0))

        return bytes(one.kind == "jump" and is_silent(one) for one in self.plan.statements)

    def search_for(self, query: Query, start: int, end: int, wants_last: bool) -> journal.Search:
        search = self._search
        search.kinds, search.item, search.low, search.high = query.kinds, query.item, query.span.start, query.span.stop
        search.start, search.end, search.wants_last, search.found.kind = start, end, wants_last, 0
        search.statements = U8(0) if query.statements is None else self._wanted
        ctypes.memset(self._wanted, 0, len(self.plan.statements))
        for number in query.statements or ():
            self._wanted[number] = 1
        return search

    @property
    def found(self) -> Event | None:
        return _event_at(self._search.found) if self._search.found.kind else None

    def run(self, groups: Sequence[int], budget: int, stop: int = NEVER, search: int = 0, keeps: bool = False) -> bool:
        """Says whether they ran to their ends. If it `keeps` the events, it goes on for a while after a find."""
        log, launch = self.journal, self.prepared.launch
        log.group, log.stop, log.budget, log.search = -1, stop, budget, journal.Search(search)
        log.wrap, log.margin = (RING - 1, RING // 4) if keeps else (0, 0)
        order = ctypes.create_string_buffer(pack(f"{len(groups)}I", *groups))
        launch.order, launch.turns = U32(ctypes.addressof(order)), len(groups)
        had_origins = [(storage.store, storage.store.has_origins) for storage in self.prepared.outputs]
        needs = self.prepared.run()
        native(journal.catch_up)(self.prepared.core)
        for store, had in had_origins:
            store.has_origins = had
        return not needs

    def entry_of(self, event: Event) -> Entry:
        return self.prepared.entry_at(event.memory)

    @staticmethod
    def span(entry: Entry, item: int, offset: int, size: int) -> range:
        """Where these bytes lie in this process. Arguments that share memory have the same."""
        start = entry.allocation.data + entry.allocation.stride * item + offset
        return range(start, start + size)


class Replay(Runner):
    """`budget` is a number of events: for all that it does, or if it `renews`, for each group in each run."""

    def __init__(self, launch: Launch, budget: int, renews: bool = False, is_alone: bool = False) -> None:
        """If each group `is_alone`, it runs as if it were the first."""
        super().__init__(launch)
        self._budget, self._renews, self._is_alone = budget, renews, is_alone
        self._earlier: list[tuple[range, Patch]] = []
        """They cover the groups from the first on."""
        self._group: int | None = None
        self._kept, self._now, self._is_whole = range(0), 0, False
        """Of that group: the events in the ring, the moment that the memory is at, and whether it has no later ones."""

    def _spend(self, groups: Sequence[int], stop: int = NEVER, search: int = 0, keeps: bool = False) -> bool:
        budget, stop = (NEVER, min(stop, self._budget)) if self._renews else (self._budget, stop)
        is_whole = self.run(groups, budget, stop, search, keeps)
        self._budget = self._budget if self._renews else self.journal.budget
        is_over = self.journal.count > self._budget if self._renews else self._budget < 0
        if is_over and not is_whole and not (search and self.found and not self._search.wants_last):
            self.prepared.take_back()
            raise Exhausted
        return is_whole

    def _leave(self) -> None:
        if self._group is not None:
            self.prepared.take_back()
            self._group = None

    def pass_over(self, groups: range) -> Prepared:
        """Runs them, and returns what can take them back."""
        self._spend(groups)
        return self.prepared

    def begin_at(self, group: int) -> None:
        """Leaves the groups before this one in the memory. Going back it halves, so the next step back is short."""
        self._leave()
        is_back = False
        while self._earlier and self._earlier[-1][0].stop > group:
            self._earlier.pop()[1].swap()
            is_back = True
        while not self._is_alone and (done := self._earlier[-1][0].stop if self._earlier else 0) < group:
            if not is_back and self._earlier and len(self._earlier[-1][0]) <= group - done:
                self._earlier.pop()[1].swap()  # two short runs become one, so that there are only a few patches
                continue
            groups = range(done, (done + group + 1) // 2 if is_back else group)
            self._earlier.append((groups, Patch.lifted(self.pass_over(groups))))
            self._earlier[-1][1].swap()

    def _load(self, group: int, stop: int, search: int = 0) -> None:
        self.begin_at(group)
        self._is_whole = self._spend([group], stop, search, keeps=True)
        self._group, self._now = group, self.journal.count
        self._kept = range(max(self._now - RING, 0), self._now)

    def close(self) -> None:
        """Leaves the memory as it was before the launch."""
        self.begin_at(0)

    def _holds(self, group: int, moment: int) -> bool:
        return group == self._group and self._kept.start <= moment and (moment <= self._kept.stop or self._is_whole)

    def go_to(self, event: Event) -> None:
        if not self._holds(*event.time):
            self._load(event.group, max(event.moment + RING // 4, RING * 3 // 4))
            if not self._holds(*event.time):
                raise Unsupported(f"one of its statements writes more than {RING * PIECE // 4 >> 20} MiB")
        native(journal.seek)(self.journal, self._now, event.moment)
        self._now = event.moment

    def _scan(self, query: Query, start: int, end: int, wants_last: bool) -> Event | None:
        search = self.search_for(query, start, end, wants_last)
        native(journal.scan)(self.journal, search, max(start, self._kept.start), min(end, self._kept.stop))
        return self.found

    def first(self, query: Query, group: int, start: int = 0) -> Event | None:
        """In the group, from this moment on."""
        if self._holds(group, start) and ((found := self._scan(query, start, NEVER, False)) or self._is_whole):
            return found
        self._load(group, NEVER, self.search_for(query, start, NEVER, False))
        return self.found

    def each(self, query: Query, group: int, most: int = MOST_TRIED) -> Iterator[Event]:
        """The first ones in the group."""
        start = 0
        for _ in range(most):
            if not (event := self.first(query, group, start)):
                return
            yield event
            start = event.moment + 1

    def last(self, query: Query, group: int, end: int = NEVER) -> Event | None:
        """In the group, before this moment."""
        if self._holds(group, end) and ((found := self._scan(query, 0, end, True)) or not self._kept.start):
            return found
        self._load(group, end, self.search_for(query, 0, end, True))
        return self.found

    def among(self, query: Query, groups: range, wants_last: bool) -> Event | None:
        """The first or the last in these groups."""
        if not groups:
            return None
        self.begin_at(groups.start)
        self._spend(groups, search=self.search_for(query, 0, NEVER, wants_last))
        self.prepared.take_back()
        return self.found

    def backwards(self, group: int, end: int) -> Iterator[Event]:
        """All events before this moment, the latest first."""
        while end:
            if not self._holds(group, end) or end == self._kept.start:
                self._load(group, end)
            start, end = self._kept.start, min(end, self._kept.stop)
            for moment in reversed(range(start, end)):
                yield _event_at(self.journal.events + moment % RING * journal.Event.SIZE)
            end = start


@contextmanager
def replaying(launch: Launch, budget: int, is_alone: bool = False) -> Iterator[Replay]:
    replay = Replay(launch, budget, is_alone=is_alone)
    try:
        yield replay
    finally:
        replay.close()
