"""One driver's campaign: which batches run next, what has been found, and how it resumes.

Each family has a share of the time. That grows while the family has not tried everything once, and while it keeps
finding new faults.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from itertools import count, takewhile
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from clverdict import outputs
from clverdict.drivers.discovery import Driver
from clverdict.errors import UserError
from clverdict.faultlist.model import Entry
from clverdict.judging import known
from clverdict.probing import tasks
from clverdict.probing.causes import Fault, merged
from clverdict.probing.examination import Outcome, Terms
from clverdict.probing.families import Family
from clverdict.probing.screening import STOPS
from clverdict.reference.profile import Profile, own_device

FORMAT = 2
GRACE_SECONDS = 5.0
"""How long after its end a campaign waits for batches that are under way."""
TASK_SECONDS, MOST_BATCHES = 2.5, 10
FIRST_ROUND_FACTOR, FACTOR_FOR_A_FAULT = 8, 2
RECHECK_FACTOR = 4
"""A failure that looks like a known fault is held against its entry again when so many times more have come."""


class Tally(Struct):
    batches: set[int] = field(default_factory=set)
    seconds: float = 0.0
    passed: int = 0
    failed: int = 0
    skipped: int = 0


class State(Struct):
    seed: int
    format: int = FORMAT
    seconds: float = 0.0
    families: dict[str, Tally] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    unconfirmed: dict[str, list[str]] = field(default_factory=dict)
    """The features, by the first batch of their task, so that running that again settles them."""
    untested: set[str] = field(default_factory=set)
    invalid: list[str] = field(default_factory=list)
    origin: str = ""
    """As its families'."""


class _Heading(Struct):
    format: int


class Station(NamedTuple):
    """A driver, and the workers that have it."""

    driver: Driver | None
    label: str
    executor: Executor
    slots: int


class Course(NamedTuple):
    """What a campaign is to do, on any driver."""

    seed: int
    families: Mapping[str, Family]
    timeout: float
    folder: Path | None = None
    entries: Sequence[Entry] = ()


def file_name(text: str) -> str:
    spelt = re.sub(r"(?<=operator )\W+", lambda sign: sign[0].encode().hex(), text)
    return re.sub(r"[^A-Za-z0-9._+]+", "-", spelt).strip("-")[:100]


def _resumed(path: Path, fresh: State) -> State:
    try:
        if msgspec.json.decode(path.read_bytes(), type=_Heading).format != FORMAT:
            raise UserError(f"{path} is a campaign of another version of clverdict; give another folder")
        state = msgspec.json.decode(path.read_bytes(), type=State)
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is damaged: {error}") from None
    if state.seed != fresh.seed:
        raise UserError(f"{path} is a campaign with the seed {state.seed}; give that seed, or another folder")
    if state.origin != fresh.origin:
        raise UserError(f"{path} is a campaign on other programs; give another folder")
    return state


class Campaign:
    def __init__(self, station: Station, course: Course) -> None:
        self.station, self._course = station, course
        self.folder = course.folder and course.folder / file_name(station.label)
        path = self.folder and self.folder / "campaign.json"
        fresh = State(course.seed, origin="".join(family.origin for family in course.families.values()))
        self.state = _resumed(path, fresh) if path and path.exists() else fresh
        device = station.driver.device if station.driver else own_device(64)
        self._entries = known.about(device, course.entries)
        self._rounds = {name: family.round_length(Profile(device)) for name, family in course.families.items()}
        self._running: dict[Future[Outcome], tuple[str, range]] = {}

    def _save(self) -> None:
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
            outputs.write(self.folder / "campaign.json", msgspec.json.encode(self.state))

    def tally(self, family: str) -> Tally:
        return self.state.families.setdefault(family, Tally())

    def covered(self, family: str) -> float:
        """The share of its first round that has run."""
        length = self._rounds.get(family, 1)
        return len(self.tally(family).batches & set(range(length))) / length

    def _taken(self, family: str) -> set[int]:
        return self.tally(family).batches.union(*(span for name, span in self._running.values() if name == family))

    def _load(self, family: str) -> float:
        """Its time so far, over its share. A fault counts until the family has had as much time again."""
        tally, share = self.tally(family), self._course.families[family].share
        found = (one for one in self.state.faults if one.family == family and not one.known_as)
        share *= 1 + FACTOR_FOR_A_FAULT * sum(2 * one.found_at + TASK_SECONDS > tally.seconds for one in found)
        if not self._taken(family).issuperset(range(self._rounds[family])):
            share *= FIRST_ROUND_FACTOR
        return (tally.seconds + TASK_SECONDS * sum(name == family for name, _ in self._running.values())) / share

    def _span(self, family: str, left: float) -> range:
        """As many batches as fill a task at the pace so far. Drivers differ a hundredfold in that."""
        tally, taken = self.tally(family), self._taken(family)
        fitting = min(TASK_SECONDS, left) * len(tally.batches) / max(tally.seconds, 0.001)
        most = min(int(fitting), len(tally.batches), MOST_BATCHES) if self._course.families[family].merges else 1
        start = next(index for index in count() if index not in taken)
        free = list(takewhile(lambda index: index not in taken, range(start, start + max(most, 1))))
        return range(start, free[-1] + 1)

    def _settled(self, family: str) -> list[Fault]:
        faults = []
        for fault in self.state.faults:
            can_hide = fault.known_as and fault.family == family and not fault.overloads
            if can_hide and fault.finding.rule not in STOPS and fault.tests >= RECHECK_FACTOR * fault.checked_at:
                fault.checked_at = fault.tests
            else:
                faults.append(replace(fault, case=b""))
        return faults

    def _start(self, left: float) -> None:
        course, station = self._course, self.station
        family = min(course.families, key=self._load)
        span = self._span(family, left)
        terms = Terms(course.timeout, left + GRACE_SECONDS - 1, self._entries, self._settled(family))
        task = tasks.run_batches, station.driver, course.families[family], course.seed, span, terms
        self._running[station.executor.submit(*task)] = family, span

    def _record(self, family: str, span: range, outcome: Outcome) -> None:
        tally, state = self.tally(family), self.state
        tally.batches.update(span if outcome.is_whole else ())
        tally.seconds += outcome.seconds
        tally.passed += outcome.passed
        tally.failed += outcome.failed
        tally.skipped += outcome.skipped
        state.invalid += [f"{family} batch {span.start}: {text}" for text in outcome.invalid]
        state.untested |= outcome.untested
        state.unconfirmed.pop(key := f"{family} {span.start}", None)
        state.unconfirmed |= {key: outcome.unconfirmed} if outcome.unconfirmed else {}
        for fault in outcome.faults:
            fault.family, fault.found_at = family, tally.seconds
            state.faults = merged(state.faults, fault)

    def run(self, seconds: float, progress: Callable[[str], None]) -> None:
        """`seconds` is for the campaign as a whole, with its earlier sittings. Its workers' start is not counted."""
        station, state, running = self.station, self.state, self._running
        wait([station.executor.submit(tasks.wake)])
        began, before = monotonic(), state.seconds
        while True:
            left = seconds - state.seconds
            if len(running) < station.slots and left > 0:
                self._start(left)
                continue
            has_result = any(tally.seconds for tally in state.families.values())
            if not running or (left < -GRACE_SECONDS and has_result):
                break
            for done in wait(running, 0.5, FIRST_COMPLETED).done:
                self._record(*running.pop(done), done.result())
                self._save()
            state.seconds = before + monotonic() - began
            tests = sum(tally.passed + tally.failed for tally in state.families.values())
            progress(
                f"{station.label}: {state.seconds:.0f} of {seconds:.0f} s, {tests:,} tests, {len(state.faults)} faults"
            )
        for future in running:
            future.cancel()
        self._save()

    def write_bundles(self, progress: Callable[[str], None]) -> None:
        """New faults come first. A known one gets no search for triggers and workarounds."""
        station = self.station
        if not self.folder or not station.driver:
            return
        pending = sorted((one for one in self.state.faults if not one.bundle), key=lambda one: bool(one.known_as))
        futures = [
            station.executor.submit(tasks.shrink, station.driver, one.case, self._course.timeout, not one.known_as)
            for one in pending
        ]
        for number, (fault, future) in enumerate(zip(pending, futures, strict=True), 1):
            progress(f"{station.label}: shrinking fault {number} of {len(pending)}")
            files, fault.workarounds, fault.unproved = future.result()
            stem, taken = file_name(f"{fault.feature} {fault.finding.rule}"), {one.bundle for one in self.state.faults}
            bundle = next(name for at in count(1) if (name := stem + f"-{at}" * (at > 1)) not in taken)
            for name, content in files.items():
                Path(self.folder, bundle).mkdir(parents=True, exist_ok=True)
                Path(self.folder, bundle, Path(name).name).write_bytes(content)
                fault.bundle = bundle
            self._save()
