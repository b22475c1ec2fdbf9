"""Finds a stream's first fault, and judges little of what comes after it."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice

from clverdict.api import calls as c
from clverdict.api.parameters import Record
from clverdict.drivers.discovery import Driver
from clverdict.drivers.replay import Replay
from clverdict.findings import Finding
from clverdict.jobs import Progress, listing
from clverdict.judging.hearing import hear
from clverdict.judging.trial import Court, Ruling
from clverdict.settings import Settings
from clverdict.trace import Stream

GROWTH = 4
"""Of the launches in each part. All parts together then add a third at most to the launches of the whole."""


@dataclass(frozen=True)
class _Beginning:
    stream: Stream
    length: int

    def __iter__(self) -> Iterator[Record]:
        return islice(self.stream, self.length)


def _beginnings(stream: Stream) -> Iterator[Stream]:
    """Each ends before a launch, so that what the host reads after the launch before it is included."""
    launches = [at for at, record in enumerate(stream) if isinstance(record, c.Call) and record.role == "LAUNCH"]
    count = 1
    while count * GROWTH <= len(launches):
        yield _Beginning(stream, launches[count])
        count *= GROWTH
    yield stream


def first_fault(ruling: Ruling) -> Finding | None:
    faults = (one for one in ruling.findings if one.severity == "error" and one.blame != "nobody")
    return min(faults, key=lambda one: one.command or 0, default=None)


def _ruling(court: Court, stream: Stream, driver: Driver | None) -> Ruling:
    """A hang is not replayed here, at the cost of a timeout: the small case is."""
    if any(getattr(record, "stalled", 0) for record in stream):
        hearing = hear(stream, court.limits)
        if (fault := hearing.conviction) and fault.finding.rule == "hang" and not fault.excuse(hearing.findings):
            return Ruling(hearing, [*hearing.findings, fault.finding], fault)
    return court.judge(stream, driver)


def ruling_up_to_a_fault(stream: Stream, driver: Driver | None, settings: Settings, progress: Progress) -> Ruling:
    """With a `driver`, it is of a replay there. A fault that a list has is marked as known."""
    court = Court(settings.timeout, None, progress)
    for part in _beginnings(stream):
        with court.replayed(part, driver, Replay(timeout=court.timeout)) if driver else nullcontext(part) as judged:
            if first_fault(ruling := _ruling(court, judged, driver)):
                listing.recognise(ruling, driver, settings)  # while the replay's file is there
                break
    return ruling
