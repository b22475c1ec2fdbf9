"""The statements that a launch runs, and those of them that lead to some bytes.

A slice follows each value back from its last store: through variables, local memory, helpers and other work-items. It
keeps every condition that such a work-item met on its way, and every barrier and function of a group, where values may
pass without memory. So it errs towards too many statements.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from typing import NamedTuple

from clverdict.compiler import Unsupported
from clverdict.compiler.runtime import journal
from clverdict.debugging.history import History
from clverdict.debugging.hurried import Hurried
from clverdict.judging.audit import Audit
from clverdict.reference.inside.replay import Event, Exhausted, Launch, Query, Replay, Runner
from clverdict.reference.inside.view import View
from clverdict.reference.launch.watchdog import Limits
from clverdict.trace import Stream

BUDGET, MOST_FOLLOWED = 200_000_000, 2_000_000
"""In events: those that are run, and those that a slice looks at."""
Line = tuple[str, int]
"""An empty file is the source as the program passed it."""


class Slice(NamedTuple):
    lines: set[Line]
    items: set[tuple[int, ...]]
    """The global ids of the work-items that take part."""
    store: Line


def _lines(view: View, numbers: Iterable[int]) -> set[Line]:
    statements = filter(None, map(view.statements.get, numbers))
    return {(one.file, line) for one in statements for line in range(one.first[0], one.last[0] + 1)}


class _Follower:
    """Takes a group's events, the latest first."""

    def __init__(self, replay: Replay, view: View, span: range) -> None:
        self._replay, self._view, self.needed = replay, view, set(span)
        self._open: defaultdict[int, set[int]] = defaultdict(set)
        """For each work-item, the statements that matter and whose beginnings are yet to come."""
        self._returning: set[int] = set()
        self._steps: dict[int, Event] = {}
        self.items: set[tuple[int, int]] = set()

    def take(self, event: Event) -> None:
        own, statement = self._open[event.item], self._view.plan.statements[event.statement]
        matters = event.statement in own or event.item in self._returning or event.statement in self._view.meetings
        matters |= statement.kind != "plain" and (event.group, event.item) in self.items
        span = range(0)
        if event.kind & (journal.READS | journal.WRITES):
            span = self._replay.span(self._replay.entry_of(event), event.item, event.offset, event.size)
        if event.kind & journal.WRITES and not self.needed.isdisjoint(span):
            self.needed.difference_update(span)
            if self._view.plan.sites[event.site].what != "variable":
                matters = True
                self.items.add((event.group, event.item))
        if not matters or event.kind & (journal.REST | journal.SILENT):
            return
        self._steps.setdefault(event.step, event)
        self._returning.discard(event.item)
        own.add(event.statement)
        if event.kind & journal.READS:
            self.needed.update(span)
        elif event.kind & journal.RETURN:
            self._returning.add(event.item)
        elif event.kind & (journal.LINE | journal.STATEMENT):
            own.discard(event.statement)

    @property
    def lines(self) -> set[Line]:
        """With the calls that lead to them."""
        frames = (frame for event in self._steps.values() for frame in self._view.frames(event))
        return _lines(self._view, {frame.number for frame in frames})


def slice_from(replay: Replay, view: View, store: Event, span: range) -> Slice:
    """Earlier groups count only where the kernel lets them hand values on. Raises `Exhausted`."""
    follower = _Follower(replay, view, span)
    earlier = reversed(range(store.group)) if view.plan.in_order and view.plan.has_atomics else ()
    parts = ((store.group, store.moment + 1), *((group, journal.NEVER) for group in islice(earlier, MOST_FOLLOWED)))
    events = (event for part in parts for event in replay.backwards(*part))
    for event in islice(events, MOST_FOLLOWED):
        follower.take(event)
    if next(events, None):
        raise Exhausted
    last = view.plan.statements[store.statement]
    items = {replay.launch.shape.work_item(*place) for place in follower.items}
    return Slice(follower.lines, items, (last.file, last.first[0]))


@contextmanager
def _held(stream: Stream, limits: Limits, command: int) -> Iterator[Launch]:
    with closing(History(Audit(stream, limits))) as history:
        if not (launch := history.hold_command(command)):
            raise Unsupported(f"command {command} is no launch")
        yield launch


def statements(stream: Stream, limits: Limits, command: int) -> set[Line] | None:
    """Those that any work-item of this launch runs. None if it is no launch, or beyond the limits."""
    with suppress(Unsupported), _held(stream, limits, command) as launch:
        view = View(runner := Runner(launch))
        if runner.run(range(launch.group_count), BUDGET):
            return _lines(view, (number for number in view.statements if runner.journal.ran[number]))
    return None


def slice_of(stream: Stream, limits: Limits, command: int, storage: int, offset: int, size: int) -> Slice | None:
    """Of these bytes, as this launch leaves them. None if it does not write them, or is beyond the limits."""
    with suppress(Exhausted, Unsupported), _held(stream, limits, command) as launch:
        replay = Hurried(launch, BUDGET, limits)
        for start in (one.store.data + offset for _, one in replay.prepared.stored if one.number == storage):
            query = Query(journal.WRITES, span=range(start, start + size))
            store = replay.among(query, range(launch.group_count), wants_last=True)
            return slice_from(replay, View(replay), store, query.span) if store else None
    return None
