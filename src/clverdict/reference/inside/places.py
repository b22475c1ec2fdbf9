"""Finds the moments of a finding in a `Replay`."""

from collections.abc import Iterator

from clverdict.compiler.runtime import journal
from clverdict.findings import Finding, Trail
from clverdict.findings.facts import kernel as k
from clverdict.findings.facts.language import DifferentIterations
from clverdict.reference.inside.replay import Event, Query, Replay
from clverdict.reference.inside.view import View

ACCESSES = journal.READS | journal.WRITES
STEPS = journal.LINE | journal.STATEMENT | journal.RETURN
MOST_TRIED = 4096
"""Events of the right work-item and memory that are looked at for one at the right place."""


def each(replay: Replay, query: Query, group: int, start: int = 0) -> Iterator[Event]:
    for _ in range(MOST_TRIED):
        if not (event := replay.first(query, group, start)):
            return
        yield event
        start = event.moment + 1


def _statements_at(view: View, trail: Trail) -> list[int]:
    line = trail[0].line
    return [number for number, one in enumerate(view.plan.statements) if one.first[0] <= line <= one.last[0]]


def _access(replay: Replay, view: View, race: k.Race, ids: k.Item, trail: Trail) -> Event | None:
    """The two ends of a race may know its memory by different names."""
    entries = [one for one in replay.entries if one.described == race.memory]
    if not ids or not trail or not entries or not (place := replay.launch.place_of(ids)):
        return None
    query = Query(ACCESSES, place[1], _statements_at(view, trail), replay.span(entries[0], 0, race.offset, 1))
    return next((one for one in each(replay, query, place[0]) if view.trail(view.plan.sites[one.site]) == trail), None)


def _fault(replay: Replay, view: View, finding: Finding, ids: k.Item) -> Event | None:
    """A fault that does not show again, or that no one work-item has, lies where its statement first runs."""
    group, item = (replay.launch.place_of(ids) if ids else None) or (0, journal.ANY)
    for one in each(replay, Query(journal.FAULT, item), group):
        if view.trail(view.plan.sites[one.site]) in finding.ends:
            return one
    trail = next(filter(None, finding.ends), ())
    return replay.first(Query(STEPS, item, _statements_at(view, trail)), group) if trail else None


def ends_of(replay: Replay, view: View, finding: Finding) -> Iterator[Event | None]:
    """The events at its first ends, in their order."""
    facts = finding.facts
    if isinstance(facts, k.Race):
        for ids, trail in zip((facts.item, facts.other), finding.ends, strict=False):
            yield _access(replay, view, facts, ids, trail)
    elif isinstance(facts, k.Divergence | DifferentIterations):
        for ids in (facts.item, facts.other):
            place = replay.launch.place_of(ids) if ids else None
            yield place and replay.last(Query(STEPS, place[1]), place[0])
    else:
        yield _fault(replay, view, finding, getattr(facts, "item", None))
