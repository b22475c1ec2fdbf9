"""Finds the moments of a finding in a `Replay`."""

from collections.abc import Iterator
from typing import NamedTuple

from clverdict.compiler.runtime import journal
from clverdict.findings import Finding, Trail
from clverdict.findings.facts import kernel as k
from clverdict.findings.facts.language import DifferentIterations
from clverdict.reference.inside import unwritten
from clverdict.reference.inside.replay import MOST_TRIED, Event, Query, Replay
from clverdict.reference.inside.view import View

ACCESSES = journal.READS | journal.WRITES
STEPS = journal.LINE | journal.STATEMENT | journal.RETURN
KINDS = {"read": journal.READS, "write": journal.WRITES}


class _End(NamedTuple):
    group: int
    query: Query
    trail: Trail

    def is_at(self, view: View, event: Event) -> bool:
        return view.trail(view.plan.sites[event.site]) == self.trail


def _end(replay: Replay, view: View, race: k.Race, ids: k.Item, kind: k.Kind, trail: Trail) -> _End | None:
    """The two ends of a race may know its memory by different names. An asynchronous copy has no work-item."""
    wanted = race.memory.variable, race.memory.owner, race.memory.size
    entries = [one for one in replay.entries if (one.memory.name, one.described.owner, one.size) == wanted]
    if not ids or not trail or not entries or not (place := replay.launch.place_of(ids)):
        return None
    span = replay.span(entries[0], 0, race.offset, 1)
    return _End(place[0], Query(KINDS.get(kind, ACCESSES), place[1], view.statements_at(trail), span), trail)


def _latest(replay: Replay, view: View, end: _End, before: Event) -> Event | None:
    moment = before.moment if before.group == end.group else journal.NEVER
    for _ in range(MOST_TRIED):
        if not (event := replay.last(end.query, end.group, moment)) or end.is_at(view, event):
            return event
        moment = event.moment
    return None


def _race(replay: Replay, view: View, race: k.Race, trails: tuple[Trail, ...]) -> tuple[Event | None, Event | None]:
    """A loop may repeat the pair. The one that races has no barrier between its ends, unless that lacks its fence."""
    own = _end(replay, view, race, race.item, race.kind, trails[0])
    other = _end(replay, view, race, race.other, race.other_kind, trails[1])
    best: tuple[Event | None, Event | None] = None, None
    for event in (one for one in replay.each(own.query, own.group) if own.is_at(view, one)) if own else ():
        earlier = other and _latest(replay, view, other, event)
        if not other or (earlier and earlier.group != event.group):
            return event, earlier
        barrier = replay.last(Query(STEPS, event.item, view.meetings), *event.time)
        if earlier and earlier.item < event.item and (not barrier or barrier.moment < earlier.moment):
            return event, earlier
        if not best[0] or (earlier and not best[1]):
            best = event, earlier
    if best[0] and other and not best[1]:  # in lock step they come in another order
        return best[0], next((one for one in replay.each(other.query, other.group) if other.is_at(view, one)), None)
    return best


def _fault(replay: Replay, view: View, finding: Finding, ids: k.Item) -> Event | None:
    """A fault that does not show again, or that no one work-item has, lies where its statement first runs."""
    group, item = (replay.launch.place_of(ids) if ids else None) or (0, journal.ANY)
    for one in replay.each(Query(journal.FAULT, item), group):
        if view.trail(view.plan.sites[one.site]) in finding.ends:
            return one
    trail = next(filter(None, finding.ends), ())
    return replay.first(Query(STEPS, item, view.statements_at(trail)), group) if trail else None


def ends_of(replay: Replay, view: View, finding: Finding) -> Iterator[Event | None]:
    """The events at its first ends, in their order."""
    facts = finding.facts
    if isinstance(facts, k.Race):
        yield from _race(replay, view, facts, finding.ends)
    elif isinstance(facts, k.Divergence | DifferentIterations):
        for ids in (facts.item, facts.other):
            place = replay.launch.place_of(ids) if ids else None
            yield place and replay.last(Query(STEPS, place[1]), place[0])
    else:
        fault = _fault(replay, view, finding, getattr(facts, "item", None))
        if fault and isinstance(facts, k.UndefinedUsed) and facts.origin.kind in k.OPERATIONS:
            hop = unwritten.hop_at(view, list(unwritten.hops_from(replay, view, fault)), finding.ends[0])
            yield hop and hop.event
        yield fault
