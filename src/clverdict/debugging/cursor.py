"""A place in a recorded process: a launch, a moment of it, and the memory as it is then."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

from clverdict.compiler.runtime import journal
from clverdict.debugging import Mistake
from clverdict.debugging.history import History, Write
from clverdict.debugging.hurried import Hurried
from clverdict.reference.box import Box
from clverdict.reference.inside.replay import Event, Query, Replay
from clverdict.reference.inside.unwritten import Hop, hops_from
from clverdict.reference.inside.view import Cell, Frame, View

BUDGET = 1 << 28
"""The events of one work-group that can be reached: about 30 million statements."""
MOST_LAUNCHES = 32
"""An unwritten value is followed back through so many."""


class Position(NamedTuple):
    launch: int
    event: Event
    is_after: bool = False
    """The event's access has been made."""

    @property
    def worker(self) -> tuple[int, int, int]:
        """The launch, the group and the work-item's number there."""
        return self.launch, self.event.group, self.event.item


class Region(NamedTuple):
    """Bytes that outlast a launch."""

    memory: str
    box: Box

    @classmethod
    def of(cls, cell: Cell) -> "Region | None":
        storage = cell.entry.storage
        return cls(storage.name, Box(cell.entry.start + cell.offset, cell.type.size)) if storage else None

    def span_in(self, replay: Replay) -> range:
        """Empty if the launch does not have that memory."""
        starts = (one.store.data + self.box.start for _, one in replay.prepared.stored if one.name == self.memory)
        return next((range(start, start + self.box.size) for start in starts), range(0))


class Cursor:
    def __init__(self, history: History) -> None:
        self.history = history
        self._open: tuple[int, Replay, View] | None = None
        self.position: Position | None = None
        self.is_interrupted = False

    def check(self) -> None:
        """Long work calls this where it can stop safely."""
        if self.is_interrupted:
            raise Mistake("Interrupted.")

    def close(self) -> None:
        if self._open:
            self._open[1].close()
        self._open = None

    def open(self, index: int) -> Replay:
        """Only one launch is open at a time."""
        if not self._open or self._open[0] != index:
            self.close()
            launch = self.history.hold(index)
            assert launch
            replay = Hurried(launch, BUDGET, self.history.limits, self.check)
            self._open = index, replay, View(replay)
        return self._open[1]

    @property
    def here(self) -> Position:
        if not self.position:
            raise Mistake("No work-item is selected; `launch N` or `finding N` picks one.")
        return self.position

    @property
    def replay(self) -> Replay:
        return self.open(self.here.launch)

    def view_of(self, launch: int) -> View:
        self.open(launch)
        assert self._open
        return self._open[2]

    @property
    def view(self) -> View:
        """With the memory at the present moment, wherever a search has left it."""
        return self.look_at(self.here)

    def look_at(self, position: Position) -> View:
        self.open(position.launch).go_to(position.event.after if position.is_after else position.event)
        return self.view_of(position.launch)

    @property
    def frames(self) -> list[Frame]:
        return self.view_of(self.here.launch).frames(self.here.event)

    @contextmanager
    def visiting(self, position: Position) -> Iterator[None]:
        before, self.position = self.position, position
        try:
            yield
        finally:
            self.position = before

    # Searches. They leave the position as it is.

    def start_of(self, launch: int, group: int = 0, item: int = 0) -> Position:
        if not (event := self.open(launch).first(Query(journal.LINE, item), group)):
            raise Mistake("That work-item runs no statement, since a fault has ended its work-group before its turn.")
        return Position(launch, event)

    def end_of(self, launch: int, group: int | None = None, item: int = journal.ANY) -> Position:
        """The last statement of a work-item, or of all."""
        replay = self.open(launch)
        event = replay.last(Query(journal.LINE, item), replay.launch.group_count - 1 if group is None else group)
        assert event
        return Position(launch, event)

    def own(self, kinds: int, statements: list[int] | None, backwards: bool) -> Position | None:
        """The present work-item's nearest event."""
        launch, event, _ = self.here
        query = Query(kinds, event.item, statements)
        found = (
            self.replay.last(query, *event.time)
            if backwards
            else self.replay.first(query, event.group, event.moment + 1)
        )
        return Position(launch, found) if found else None

    def last_write_to(self, region: Region, is_early: Callable[[Write], bool]) -> Position | Write | None:
        """Among the commands that are early enough."""
        for write in filter(is_early, self.history.writes_to(*region)):
            if not write.is_launch:
                return write
            replay = self.open(write.launches)
            query = Query(journal.WRITES, span=region.span_in(replay))
            if event := replay.among(query, range(replay.launch.group_count), wants_last=True):
                return Position(write.launches, event)
        return None

    def last_write(self, cell: Cell) -> Position | Write | None:
        (launch, event, is_after), replay = self.here, self.replay
        query = Query(journal.WRITES, span=replay.span(cell.entry, event.item, cell.offset, cell.type.size))
        region = Region.of(cell)
        found = replay.last(query, event.group, event.moment + is_after)
        if not found and region:
            found = replay.among(query, range(event.group), wants_last=True)
        if found:
            return None if replay.plan.sites[found.site].what == "variable" else Position(launch, found)
        return region and self.last_write_to(region, lambda write: write.launches + write.is_launch <= launch)

    def _first_unwritten_store(self, cell: Cell, last: Position) -> Position | None:
        """Many work-items and launches may add to one element. This skips to the first since the host's last write."""
        if not (region := Region.of(cell)):
            return None
        earlier = (one for one in self.history.writes_to(*region) if one.launches <= last.launch)
        for write in reversed(list(takewhile(attrgetter("is_launch"), earlier))[-MOST_LAUNCHES:]):
            replay = self.open(write.launches)
            query = Query(journal.WRITES, span=region.span_in(replay))
            if event := replay.among(query, range(replay.launch.group_count), wants_last=False):
                view = self.look_at(Position(write.launches, event, is_after=True))
                is_unwritten = view.read(view.accessed(event)[1], event.item).is_unwritten
                return Position(write.launches, event) if is_unwritten else None
        return None

    def unwritten_way(self, store: Position) -> Iterator[tuple[int, list[Hop]]]:
        """Follows the unwritten value of a store back. Each stretch lies in one group of one launch."""
        for _ in range(MOST_LAUNCHES):
            view = self.view_of(store.launch)
            hops = list(hops_from(self.open(store.launch), view, store.event))
            yield store.launch, hops
            if not (read := hops[-1].read):
                return
            cell = self.view_of(store.launch).accessed(read)[1]
            with self.visiting(Position(store.launch, read)):
                last = self.last_write(cell)
            if not isinstance(last, Position):
                return
            store = self._first_unwritten_store(cell, last) or last
