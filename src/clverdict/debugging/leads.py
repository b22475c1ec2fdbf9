"""Findings as places to open the debugger at."""

from typing import NamedTuple

from clverdict.compiler.runtime import journal
from clverdict.debugging.cursor import Cursor, Position, Region
from clverdict.findings import Finding
from clverdict.findings.facts.gaps import Endless
from clverdict.findings.facts.kernel import UndefinedReceived
from clverdict.findings.facts.language import UnwrittenStored
from clverdict.judging.accusation import Accusation
from clverdict.judging.trial import Ruling
from clverdict.reference.box import Box
from clverdict.reference.inside.places import ends_of
from clverdict.reference.inside.replay import Query
from clverdict.reference.inside.unwritten import hop_at

MOST_GROUPS, LONG_RUN = 1024, 1 << 22
"""A kernel that does not end is looked for in so many groups, as one with so many events."""


def _in_loop(cursor: Cursor, launch: int) -> list[Position]:
    """Well into the first work-group that runs for long."""
    replay = cursor.open(launch)
    for group in range(min(replay.launch.group_count, MOST_GROUPS)):
        event = replay.last(Query(journal.LINE), group, LONG_RUN)
        if event and replay.journal.count >= LONG_RUN:
            return [Position(launch, event)]
    return []


class Lead(NamedTuple):
    finding: Finding
    region: Region | None = None
    """The first byte that is wrong or unwritten, where the finding is about data."""

    def launch(self, cursor: Cursor) -> int | None:
        return cursor.history.indexes.get(self.finding.command)

    def _behind(self, cursor: Cursor, store: Position) -> Position:
        """The earliest time at which an unwritten value passes the finding's place, on its way to this store."""
        for launch, hops in cursor.unwritten_way(store):
            view = cursor.view_of(launch)
            if view.request.signature.name == self.finding.kernel and (hop := hop_at(view, hops, self.finding.ends[0])):
                store = Position(launch, hop.event)
        return store

    def positions(self, cursor: Cursor) -> list[Position]:
        """Of its ends, as far as they lie in a launch."""
        launch, command = self.launch(cursor), self.finding.command or 0
        if self.region:
            store = cursor.last_write_to(self.region, lambda write: write.call.number <= command)
            if not isinstance(store, Position) or launch not in (None, store.launch):
                return []
            return [self._behind(cursor, store) if any(self.finding.ends) else store]
        if launch is not None and isinstance(self.finding.facts, Endless):
            return _in_loop(cursor, launch)
        if launch is None or not any(self.finding.ends):
            return []
        ends = ends_of(cursor.open(launch), cursor.view_of(launch), self.finding)
        return [Position(launch, event) for event in ends if event]


def _first_wrong(accusation: Accusation) -> Region | None:
    if not (evidence := accusation.evidence):
        return None
    question = evidence.question
    return Region(question.memory, Box(question.box.offset_of(int(evidence.wrong.argmax())), 1))


def _lead(ruling: Ruling, finding: Finding) -> Lead:
    facts = finding.facts
    if isinstance(facts, UndefinedReceived | UnwrittenStored):
        return Lead(finding, Region(facts.memory, Box(facts.offset, 1)))
    accusations = (*filter(None, [ruling.fault]), *ruling.hearing.accusations)
    own = (one for one in accusations if one.finding.facts is getattr(facts, "accusation", facts))
    return Lead(finding, next(map(_first_wrong, own), None))


def leads_of(ruling: Ruling) -> list[Lead]:
    """Errors come first, and among those the earliest."""
    shown = (one for one in ruling.findings if one.severity != "note" and (one.kernel or one.blame != "nobody"))
    ordered = sorted(shown, key=lambda one: (one.severity != "error", one.secondary, one.command or 0))
    return [_lead(ruling, finding) for finding in ordered]
