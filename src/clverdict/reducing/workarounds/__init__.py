"""Searches for changes to a program, or to its driver's environment, that keep its meaning and avoid a fault.

Each is first tried on a case that is cheap to run. It counts as a workaround only once the whole original recording,
changed in that way, gives results on the driver that are right for the original kernels.
"""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from clverdict.api import calls as c
from clverdict.api.parameters import Record
from clverdict.api.records import Includes
from clverdict.drivers.replay import Replay
from clverdict.judging.hearing import hear
from clverdict.judging.reruns import reference_results
from clverdict.reducing import case as cases
from clverdict.reducing import source
from clverdict.reducing.case import Case, calls_of
from clverdict.reducing.crew import DRIVER_CACHES, Crew
from clverdict.reducing.oracle import Oracle
from clverdict.reducing.triggers import Variation
from clverdict.reducing.triggers.knobs import commands_of
from clverdict.reducing.workarounds import kernels, switches, transfers
from clverdict.reducing.workarounds.workaround import Switches, Workaround, for_each
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.profile import Profile

MOST_BUILDS, LEAST_RUNS = 8, 2
"""For all runs of the original recording together; but so many runs are made however much it builds."""
MOST_RUNS = 16
MOST_COSTLY = 8
"""Candidates, where each that does not cure costs a timeout."""


class Result(Enum):
    CURES = auto()
    CURES_A_PART = auto()
    UNCONFIRMED = auto()
    NO_EFFECT = auto()


class Attempt(NamedTuple):
    text: str
    result: Result


class Ground(NamedTuple):
    small: Case
    start: Case
    """What the search began with. Its transfers still have their own sizes."""
    original: Case
    culprit: c.Call | None
    variations: Sequence[Variation]


def _of_order() -> Iterator[Workaround]:
    def plain_queue(one: Record, *_: object) -> Sequence[Record]:
        return [cases.replace(one, flags=0) if isinstance(one, c.CreateCommandQueue) else one]

    def blocking(one: Record, *_: object) -> Sequence[Record]:
        return [cases.replace(one, blocking=1) if hasattr(one, "blocking") else one]

    def finished(one: Record, *_: object) -> Sequence[Record]:
        return [one, c.Finish(one.queue)] if isinstance(one, c.Enqueue) else [one]

    yield Workaround("Use queues that are in order, without profiling.", for_each(plain_queue))
    yield Workaround("Make each transfer blocking.", for_each(blocking))
    yield Workaround("Call `clFinish` after each command.", for_each(finished))


def _candidates(ground: Ground, oracle: Oracle) -> Iterator[tuple[Workaround, Case]]:
    """Each with the case to try it on first. The cheapest to live with come first."""
    small, culprit = ground.small, ground.culprit
    if culprit and (culprit.role in ("LAUNCH", "BUILD") or culprit.makes == "kernel"):
        found = (*switches.of_driver(oracle.device), *kernels.of_source(small, Profile(oracle.device).target))
        yield from ((one, small) for one in (*found, *kernels.of_launches(), *kernels.of_builds(small)))
        yield from ((one, small) for one in (*transfers.of_memory(small), *_of_order()))
        return
    for kind in dict.fromkeys(type(call) for _, call in commands_of(small, culprit) if call.memory):
        yield from ((one, ground.start) for one in transfers.of_command(kind, ground.variations))
    yield from ((one, ground.start) for one in (*transfers.of_memory(small), *_of_order()))


def _builds(case: Case) -> Iterator[tuple[list[Record], bytes | None]]:
    """The included files and the options of each."""
    includes: list[Record] = []
    for record in case:
        if isinstance(record, Includes):
            includes = [record]
        elif isinstance(record, kernels.BUILDS):
            yield includes, record.options
            includes = []


def _with_programs_of(original: Case, records: Iterable[Record]) -> list[Record]:
    """With each source and each build's options and files as the original has them."""
    sources = (call.source for _, call in calls_of(original, c.CreateProgramWithSource))
    builds, result = _builds(original), list[Record]()
    for record in records:
        if isinstance(record, c.CreateProgramWithSource):
            record = cases.replace(record, source=next(sources))
        elif isinstance(record, kernels.BUILDS):
            includes, options = next(builds)
            result += includes
            record = cases.replace(record, options=options)
        result += [record] * (not isinstance(record, Includes))
    return result


@contextmanager
def _switched(oracle: Oracle, settings: Switches) -> Iterator[Oracle]:
    """With switches, a driver gets a worker and a cache of its own, since it may not tell the builds apart."""
    assert oracle.driver
    if not settings:
        yield oracle
        return
    with tempfile.TemporaryDirectory(prefix="clverdict-", ignore_cleanup_errors=True) as folder:
        library = oracle.driver.library._replace(switches=(*settings, *((name, folder) for name in DRIVER_CACHES)))
        yield replace(oracle, driver=oracle.driver._replace(library=library))


def _is_right(oracle: Oracle, settings: Switches, case: Case, original: Case, may_change_results: bool) -> bool:
    """The driver runs the changed case, and what it gives must be right for the original's kernels."""
    limits = Limits(max(oracle.timeout, oracle.reference_seconds))
    if may_change_results:
        meant = _with_programs_of(original, case)
        if reference_results(oracle.stream(original), limits) != reference_results(oracle.stream(meant), limits):
            return False
    with _switched(oracle, settings) as switched:
        assert switched.driver
        records = Replay(timeout=oracle.timeout, warm=oracle.warm).collect(case, switched.driver)
    hearing = hear(_with_programs_of(original, records), limits)
    return not hearing.accusations and not hearing.errors


def _with_switches(oracle: Oracle, settings: Switches, small: Case, original: Case | None) -> Result:
    with _switched(oracle, settings) as switched:
        if switched(small) != "passes":
            return Result.NO_EFFECT
        if not original:
            return Result.UNCONFIRMED
        return Result.CURES if _is_right(switched, (), original, original, False) else Result.CURES_A_PART


class _Search:
    def __init__(self, ground: Ground, oracle: Oracle, crew: Crew) -> None:
        self._ground, self._crew = ground, crew
        self._oracle = replace(oracle, must_initialise=False, must_wait=False)
        self._resolved = source.resolved(ground.original, Profile(oracle.device).target)
        builds = sum(call.role == "BUILD" for _, call in calls_of(ground.original, c.Call))
        self._runs_left = max(MOST_BUILDS // builds, LEAST_RUNS) if builds else MOST_RUNS
        self.results: dict[Workaround, Result] = {}

    def _is_cured(self, family: str) -> bool:
        return bool(family) and any(one.family == family and its is Result.CURES for one, its in self.results.items())

    def _hopeful_switches(self, candidates: list[Workaround]) -> Iterator[list[Workaround]]:
        """Those that await confirmation. A recording with few builds is run at once, while their worker is warm."""
        original = self._ground.original if self._runs_left > LEAST_RUNS else None
        while candidates and not self._is_cured(switches.FAMILY):
            some, candidates = candidates[: self._crew.width], candidates[self._crew.width :]
            arguments = [(self._oracle, one.switches, self._ground.small, original) for one in some]
            self.results.update(zip(some, self._crew.map(_with_switches, *zip(*arguments, strict=True)), strict=True))
            if hopeful := [one for one in some if self.results[one] is Result.UNCONFIRMED]:
                yield hopeful

    def _changed(self, workaround: Workaround) -> Case:
        return self._ground.original if workaround.switches else workaround.apply(self._resolved)

    def _confirm(self, hopeful: list[Workaround]) -> None:
        self.results |= dict.fromkeys(hopeful, Result.UNCONFIRMED)
        while self._runs_left > 0 and (hopeful := [one for one in hopeful if not self._is_cured(one.family)]):
            firsts = list({one.family or one.text: one for one in reversed(hopeful)}.values())
            some = sorted(firsts, key=hopeful.index)[: min(self._crew.width, self._runs_left)]
            arguments = [
                (self._oracle, one.switches, self._changed(one), self._ground.original, one.may_change_results)
                for one in some
            ]
            answers = self._crew.map(_is_right, *zip(*arguments, strict=True))
            self.results |= {
                one: Result.CURES if its else Result.CURES_A_PART for one, its in zip(some, answers, strict=True)
            }
            hopeful, self._runs_left = [one for one in hopeful if one not in some], self._runs_left - len(some)

    def run(self) -> None:
        candidates = list(_candidates(self._ground, self._oracle))
        rounds = self._hopeful_switches([one for one, _ in candidates if one.switches])
        hopeful = next(rounds, [])
        tried: dict[Workaround, Case] = {}
        for one, case in candidates:
            if not one.switches and (changed := one.apply(case)) != case and changed not in tried.values():
                tried[one] = changed
        if self._oracle.rule == "hang":
            tried = dict(list(tried.items())[:MOST_COSTLY])
        answers = dict(zip(tried, self._crew.screen(self._oracle, list(tried.values())), strict=True))
        self.results |= {one: Result.NO_EFFECT for one, answer in answers.items() if answer == "fails"}
        self._confirm([*hopeful, *(one for one, answer in answers.items() if answer == "passes")])
        while self._runs_left > 0 and (hopeful := next(rounds, [])):
            self._confirm(hopeful)


def find(ground: Ground, oracle: Oracle, crew: Crew) -> list[Attempt]:
    """All that was tried, the best first. The many ways to split a transfer count as one."""
    search = _Search(ground, oracle, crew)
    search.run()
    best: dict[str, Attempt] = {}
    for one, result in sorted(search.results.items(), key=lambda item: item[1].value):
        is_split = one.family == transfers.SPLITS
        text = "Split each transfer, in many ways." if is_split and result is Result.NO_EFFECT else one.text
        best.setdefault(one.family if is_split else one.text, Attempt(text, result))
    return list(best.values())
