"""Searches for changes to a program, or to its driver's environment, that keep its meaning and avoid a fault.

Each is first tried on a case that is cheap to run. It counts as a workaround only once the whole original recording,
changed in that way, is right on the driver.
"""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from clverdict.api import calls as c
from clverdict.api.parameters import Record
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
from clverdict.reducing.workarounds.workaround import Workaround, for_each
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


def _is_right(oracle: Oracle, case: Case, model: Case | None) -> bool:
    """With a `model`, the reference must give the same results for both."""
    assert oracle.driver
    limits = Limits(max(oracle.timeout, oracle.reference_seconds))
    if model and reference_results(oracle.stream(model), limits) != reference_results(oracle.stream(case), limits):
        return False
    hearing = hear(Replay(timeout=oracle.timeout, warm=oracle.warm).collect(case, oracle.driver), limits)
    return not hearing.accusations and not hearing.errors


def _with_switches(oracle: Oracle, settings: tuple[tuple[str, str], ...], small: Case, original: Case) -> Result:
    """It has a cache of its own, since a driver may not tell the builds apart."""
    assert oracle.driver
    with tempfile.TemporaryDirectory(prefix="clverdict-", ignore_cleanup_errors=True) as folder:
        library = oracle.driver.library._replace(switches=(*settings, *((name, folder) for name in DRIVER_CACHES)))
        oracle = replace(oracle, driver=oracle.driver._replace(library=library))
        if oracle(small) != "passes":
            return Result.NO_EFFECT
        return Result.CURES if _is_right(oracle, original, None) else Result.CURES_A_PART


class _Search:
    def __init__(self, ground: Ground, oracle: Oracle, crew: Crew) -> None:
        self._ground, self._crew = ground, crew
        self._oracle = replace(oracle, must_initialise=False, must_wait=False)
        self._original = source.resolved(ground.original, Profile(oracle.device).target)
        builds = sum(call.role == "BUILD" for _, call in calls_of(ground.original, c.Call))
        self._runs_left = max(MOST_BUILDS // builds, LEAST_RUNS) if builds else MOST_RUNS
        self.results: dict[Workaround, Result] = {}

    def _is_cured(self, family: str) -> bool:
        return bool(family) and any(one.family == family and its is Result.CURES for one, its in self.results.items())

    def _try_switches(self, candidates: list[Workaround]) -> None:
        while candidates and not self._is_cured(candidates[0].family):
            some, candidates = candidates[: self._crew.width], candidates[self._crew.width :]
            arguments = [(self._oracle, one.switches, self._ground.small, self._ground.original) for one in some]
            self.results.update(zip(some, self._crew.map(_with_switches, *zip(*arguments, strict=True)), strict=True))

    def _confirm(self, hopeful: list[Workaround]) -> None:
        self.results |= dict.fromkeys(hopeful, Result.UNCONFIRMED)
        while self._runs_left > 0 and (hopeful := [one for one in hopeful if not self._is_cured(one.family)]):
            firsts = list({one.family or one.text: one for one in reversed(hopeful)}.values())
            some = sorted(firsts, key=hopeful.index)[: min(self._crew.width, self._runs_left)]
            changed = [one.apply(self._original) for one in some]
            models = [self._original if one.may_change_results else None for one in some]
            answers = self._crew.map(_is_right, [self._oracle] * len(some), changed, models)
            self.results |= {
                one: Result.CURES if its else Result.CURES_A_PART for one, its in zip(some, answers, strict=True)
            }
            hopeful, self._runs_left = [one for one in hopeful if one not in some], self._runs_left - len(some)

    def run(self) -> None:
        candidates = list(_candidates(self._ground, self._oracle))
        self._try_switches([one for one, _ in candidates if one.switches])
        tried: dict[Workaround, Case] = {}
        for one, case in candidates:
            if not one.switches and (changed := one.apply(case)) != case and changed not in tried.values():
                tried[one] = changed
        if self._oracle.rule == "hang":
            tried = dict(list(tried.items())[:MOST_COSTLY])
        answers = dict(zip(tried, self._crew.screen(self._oracle, list(tried.values())), strict=True))
        self.results |= {one: Result.NO_EFFECT for one, answer in answers.items() if answer == "fails"}
        self._confirm([one for one, answer in answers.items() if answer == "passes"])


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
