"""Breakpoints and watchpoints, and the search for the next place at which a run stops, in either direction.

A breakpoint stops the present work-item first, also across barriers. Once that has ended, the later work-items have
their turns, and then the later launches. A watchpoint or a finding stops whichever work-item comes to it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from clverdict.compiler.ir import types as t
from clverdict.compiler.runtime import journal
from clverdict.debugging import Mistake
from clverdict.debugging.cursor import Cursor, Position, Region
from clverdict.debugging.expressions import Scope
from clverdict.debugging.history import Write
from clverdict.debugging.lines import Spot
from clverdict.debugging.syntax import Node
from clverdict.reference.inside.data import Datum
from clverdict.reference.inside.replay import Event, Query, Replay
from clverdict.reference.inside.view import Cell, Frame, View


@dataclass(kw_only=True)
class Stop:
    number: int
    text: str
    condition: str = ""
    is_enabled: bool = True
    is_temporary: bool = False
    hits: int = 0
    ignored: int = 0
    """So many more hits are passed over."""


@dataclass(kw_only=True)
class Breakpoint(Stop):
    spot: Spot


@dataclass(kw_only=True)
class Watchpoint(Stop):
    kinds: int
    launch: int
    cells: list[tuple[int, Cell]]
    """What it looks at in that launch, each with its entry's place in the table."""
    region: Region | None
    formula: tuple[Node, Frame] | None
    """Where it is no one object, but a value that is computed from the cells."""


class Hit(NamedTuple):
    position: Position
    cause: Stop | int | None = None
    """A number is a finding's."""
    values: tuple[str, str] | None = None
    """Of a watchpoint: before the access, and after it."""
    problem: str = ""
    """Why the condition could not be evaluated."""


class HostHit(NamedTuple):
    """A command that is no launch has written what is watched."""

    cause: Watchpoint
    write: Write


class Search:
    def __init__(self, cursor: Cursor, stops: list[Stop], backwards: bool) -> None:
        self._cursor, self._backwards = cursor, backwards
        self._breakpoints = [one for one in stops if isinstance(one, Breakpoint) and one.is_enabled]
        self._watchpoints = [one for one in stops if isinstance(one, Watchpoint) and one.is_enabled]
        self._conditions: dict[tuple[int, int, int], Node] = {}

    def _in_group(self, replay: Replay, query: Query, group: int, edge: int | None) -> Iterator[Event]:
        """`edge` is the moment from which on, or before which, it looks."""
        while True:
            self._cursor.check()
            if self._backwards:
                event = replay.last(query, group, journal.NEVER if edge is None else edge)
            else:
                event = replay.first(query, group, edge or 0)
            if not event:
                return
            yield event
            edge = event.moment + (not self._backwards)

    def _groups(self, replay: Replay, query: Query, groups: range) -> Iterator[int]:
        """Those with such an event. A miss doubles the stride, so that few long runs pass over many groups."""
        stride = 1
        while groups:
            self._cursor.check()
            part = groups[-stride:] if self._backwards else groups[:stride]
            found = replay.among(query, part, self._backwards)
            if found:
                yield found.group
            edge = range(found.group, found.group + 1) if found else part
            groups = range(groups.start, edge.start) if self._backwards else range(edge.stop, groups.stop)
            stride = 1 if found else 2 * stride

    def _beyond(self, replay: Replay, start: Event | None, limit: Hit | None) -> range:
        """The groups after the start, up to that of the nearest hit so far."""
        count, last = replay.launch.group_count, limit.position.event.group if limit else None
        if self._backwards:
            return range(last or 0, start.group if start else count)
        return range(start.group + 1 if start else 0, count if last is None else last + 1)

    def _passes(self, stop: Stop, position: Position) -> Hit | None:
        if stop.condition:
            view = self._cursor.look_at(position)
            scope = Scope(view, position.event, next(iter(view.frames(position.event)), None))
            try:
                if (key := (stop.number, position.launch, position.event.statement)) not in self._conditions:
                    self._conditions[key] = scope.parse(stop.condition)
                truth = scope.truth(self._conditions[key])
            except Mistake as mistake:
                return Hit(position, stop, problem=str(mistake))
            if truth.is_unwritten or not truth.number:
                return None
        return Hit(position, stop)

    # Breakpoints.

    def _next_item(self, events: Iterator[Event], hit_at: Callable[[Event], Hit | None], after: int) -> Hit | None:
        """The first hit of the nearest work-item beyond this one."""
        sign, best = -1 if self._backwards else 1, None
        for event in events:
            distance = (event.item - after) * sign
            if distance > 0 and (not best or (event.item - best.position.event.item) * sign < 0):
                best = hit_at(event) or best
            if best and abs(best.position.event.item - after) == 1:
                break
        return best

    def _breaking(self, launch: int) -> tuple[Query, Callable[[Event], Hit | None]]:
        """The events that may be hits, and what tells."""
        places = [(stop, stop.spot.statements(self._cursor.view_of(launch))) for stop in self._breakpoints]

        def hit_at(event: Event) -> Hit | None:
            wanted = (stop for stop, statements in places if event.statement in statements)
            return next(filter(None, (self._passes(stop, Position(launch, event)) for stop in wanted)), None)

        return Query(journal.LINE, statements={number for _, statements in places for number in statements}), hit_at

    def before(self, start: Position, end: Event) -> Hit | None:
        """A breakpoint that the work-item passes between two of its events, in another call than theirs."""
        (query, hit_at), event = self._breaking(start.launch), start.event
        statements = self._cursor.view_of(start.launch).plan.statements
        own = {statements[each.statement].activation for each in (event, end)}
        if not (others := [number for number in query.statements or () if statements[number].activation not in own]):
            return None
        query, edge = Query(journal.LINE, event.item, others), event.moment + (not self._backwards)
        events = self._in_group(self._cursor.open(start.launch), query, event.group, edge)
        between = takewhile(lambda one: (one.moment > end.moment) == self._backwards, events)
        return next(filter(None, map(hit_at, between)), None)

    def _break(self, launch: int, start: Event | None, edge: int, limit: Hit | None) -> Hit | None:
        replay, (query, hit_at) = self._cursor.open(launch), self._breaking(launch)
        if not query.statements:
            return None
        if start:
            own = self._in_group(replay, query._replace(item=start.item), start.group, edge)
            if hit := next(filter(None, map(hit_at, own)), None):
                return hit
            if hit := self._next_item(self._in_group(replay, query, start.group, None), hit_at, start.item):
                other = limit.position.event if limit else None
                return None if other and (other.group, other.item) == (start.group, start.item) else hit
        outside = replay.prepared.launch.items if self._backwards else -1
        for group in self._groups(replay, query, self._beyond(replay, start, limit)):
            if hit := self._next_item(self._in_group(replay, query, group, None), hit_at, outside):
                return hit
        return None

    # Watchpoints.

    def _cells(self, stop: Watchpoint, launch: int, replay: Replay, view: View) -> list[Cell]:
        if launch == stop.launch:
            return [cell._replace(entry=replay.entries[index]) for index, cell in stop.cells]
        storages = (one for _, one in replay.prepared.stored if stop.region and one.name == stop.region.memory)
        for storage in storages:
            assert stop.region
            entry = view.entry_with(storage, stop.region.box.start)
            cell = entry and Cell(entry, stop.region.box.start - entry.start, stop.cells[0][1].type)
            return [cell] if cell and cell.is_inside else []
        return []

    def _watched(self, stop: Watchpoint, cell: Cell, position: Position) -> Datum | str:
        view = self._cursor.look_at(position)
        if not stop.formula:
            return view.read(cell, position.event.item)
        scope = Scope(view, position.event, stop.formula[1])
        try:
            return scope.fetch(scope.evaluate(stop.formula[0]))
        except Mistake as mistake:
            return f"<{mistake}>"

    def _watch_at(self, stop: Watchpoint, cell: Cell, launch: int, event: Event) -> Hit | None:
        view = self._cursor.view_of(launch)
        if view.plan.sites[event.site].what == "variable" or not event.statement:
            return None
        values = [self._watched(stop, cell, Position(launch, event, is_after)) for is_after in (False, True)]
        before, after = (one if isinstance(one, str) else view.text(one) for one in values)
        is_same = before == after and (isinstance(values[0], str) or values[0][1:] == values[1][1:] or stop.formula)
        if is_same and stop.kinds == journal.WRITES:
            return None
        hit = self._passes(stop, Position(launch, event, not self._backwards))
        return hit and hit._replace(values=(before, after))

    def _accesses(self, replay: Replay, cell: Cell, kinds: int, start: Event | None, edge: int) -> Iterator[Event]:
        is_private = cell.entry.memory.space == t.PRIVATE
        item = start.item if start and is_private else journal.ANY
        query = Query(kinds, item, span=replay.span(cell.entry, max(item, 0), cell.offset, cell.type.size))
        if start:
            yield from self._in_group(replay, query, start.group, edge)
        for group in self._groups(replay, query, self._beyond(replay, start, None)) if cell.entry.storage else ():
            yield from self._in_group(replay, query, group, None)

    def _watch(self, launch: int, start: Event | None, edge: int) -> Iterator[Hit]:
        replay, view = self._cursor.open(launch), self._cursor.view_of(launch)
        for stop in self._watchpoints:
            for cell in self._cells(stop, launch, replay, view):
                events = self._accesses(replay, cell, stop.kinds, start, edge)
                if hit := next(filter(None, (self._watch_at(stop, cell, launch, one) for one in events)), None):
                    yield hit

    # All of them.

    def _nearest(self, hits: list[Hit | None]) -> Hit | None:
        pick = max if self._backwards else min
        return pick(filter(None, hits), key=lambda hit: hit.position.event.time, default=None)

    def in_launch(self, launch: int, start: Position | None, findings: list[Hit], is_fresh: bool = False) -> Hit | None:
        """From its start or its end, if none is given. At a start that `is_fresh`, a breakpoint there counts."""
        event, edge = start.event if start else None, 0
        if start and event:
            is_access = bool(event.kind & (journal.READS | journal.WRITES))
            edge = event.moment + (start.is_after or not (self._backwards or is_access or is_fresh))
            findings = [one for one in findings if one.position.event.time != event.time]
            findings = [one for one in findings if (one.position.event.time < event.time) == self._backwards]
        limit = self._nearest([*findings, *self._watch(launch, event, edge)])
        return self._nearest([limit, self._break(launch, event, edge, limit)])

    def by_host(self, launches: int) -> HostHit | None:
        """Among the commands that come after so many launches."""
        for stop in self._watchpoints:
            writes = self._cursor.history.writes_to(*stop.region) if stop.region and stop.kinds & journal.WRITES else ()
            if write := next((one for one in writes if one.launches == launches and not one.is_launch), None):
                return HostHit(stop, write)
        return None

    def may_stop(self, launch: int) -> bool:
        """Whether it is worth opening."""
        self._cursor.check()
        history = self._cursor.history
        if any(stop.spot.program in (None, history.launches[launch].program) for stop in self._breakpoints):
            return True
        for stop in self._watchpoints:
            if stop.launch == launch or (stop.region and stop.kinds & journal.READS):
                return True
            if stop.region and any(one.is_launch and one.launches == launch for one in history.writes_to(*stop.region)):
                return True
        return False
