"""Owns the best case so far, and tries the passes' proposals on all processors.

A proposal is kept only if it is smaller and still fails, so the search ends, and can be stopped at any moment.

Proposals are tried a round at a time, and those of a round that succeed are joined. They share builds and workers,
and wait only briefly for a hang. That can mislead, so between stages the best case is confirmed alone in a fresh
worker. If that fails, the search goes back, and confirms every step from there.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from math import prod
from time import monotonic
from typing import NamedTuple

from clverdict.api import calls as c
from clverdict.api.parameters import parameters
from clverdict.api.records import Includes
from clverdict.cache import digest
from clverdict.reducing.case import NEUTRAL_ADDRESS, Case, data_fields, pattern, sources_of
from clverdict.reducing.changes import Change, change_of, joinable
from clverdict.reducing.crew import BATCH, Crew
from clverdict.reducing.oracle import SHOWN_BY_RESULTS, Oracle

Pass = Callable[[Case], Iterable[Case]]
TOKEN = re.compile(rb"\w+|\S")
BATCH_TOKENS = 6000
"""Beyond this, a build's time goes into the source, and sharing it gains nothing."""
WORTH_CONFIRMING = 40
"""So many tests are too many to lose. A hang takes too long to be confirmed before the last stage."""
LOOK_AHEAD = 2
"""In rounds: how far to look for proposals that can be joined."""


class Size(NamedTuple):
    """The order in which cases get smaller."""

    directives: int
    """Included files, macros and comments."""
    calls: int
    tokens: int
    work_items: int
    data: int
    intricacy: int
    numbers: int
    address_bits: int
    characters: int


@lru_cache(maxsize=64)
def _intricacy(content: bytes) -> int:
    if not content.strip(b"\0"):
        return 0
    start = content[:64]
    is_plain = not content.strip(start[:1]) or any(
        start == pattern(len(start), code) and content == pattern(len(content), code) for code in "BHIQfd"
    )
    return 1 if is_plain else 2 + len(content) - content.count(0)


@lru_cache(maxsize=64)
def _measures(source: bytes) -> tuple[int, int, int]:
    tokens = TOKEN.findall(source)
    return len(re.findall(rb"#\s*(?:include|define|if)|/[/*]", source)), len(tokens), sum(map(len, tokens))


def size_of(case: Case) -> Size:
    directives, tokens, characters = _measures(b"\n".join(sources_of(case)))
    words = sum(record.size // 4 for record in case if isinstance(record, c.CreateProgramWithIL))
    data = [one for record in case for _, one in data_fields(record)]
    numbers = 0
    for record in case:
        for name, kind in parameters(type(record)).items():
            value = getattr(record, name)
            if kind.kind in ("SCALAR", "SIZES", "SHAPE", "BYTES", "TEXT", "ARGUMENT", "NEW_EVENT") or name == "waits":
                numbers += sum(value) + len(value) if isinstance(value, list | bytes) else value or 0
            numbers += kind.kind == "BLOCKING" and not value
    return Size(
        directives + sum(isinstance(record, Includes) for record in case),
        len(case),
        tokens + words,
        sum(prod(record.size or ()) for record in case if isinstance(record, c.EnqueueNDRangeKernel)),
        sum(len(one.content or b"") for one in data),
        sum(_intricacy(one.content or b"") for one in data),
        numbers,
        sum((one.address ^ NEUTRAL_ADDRESS).bit_count() for one in data),
        characters,
    )


class _Proposal(NamedTuple):
    case: Case
    size: Size
    change: Change | None
    signature: str


def _without_rivals(proposals: list[_Proposal], width: int) -> list[_Proposal]:
    """Those that fit all before them; and then rivals, until each processor has an equal share."""
    chosen, rivals, all_changes = list[_Proposal](), list[_Proposal](), Change({}, {})
    for one in proposals:
        if one.change and not all_changes.conflicts_with(one.change):
            chosen.append(one)
            all_changes = all_changes.joined(one.change)
        else:
            rivals.append(one)
    return chosen + rivals[: -len(chosen) % width if chosen else width]


class Search:
    def __init__(
        self, case: Case, oracle: Oracle, crew: Crew, deadline: float, progress: Callable[[Size], None]
    ) -> None:
        self.history, self._size, self._confirmed = [case], size_of(case), 1
        """Ever smaller cases, of which so many are known to fail."""
        self._oracle, self._crew, self._deadline, self._progress = oracle, crew, deadline, progress
        self._is_careful = False
        self._screener = replace(oracle, must_be_portable=False)
        """It is rare that a step makes a case less portable, so that is left to the confirmation."""
        self._fruitless: dict[str, int] = {}
        """The changes that have not helped, each with the length of the history at the time."""

    @property
    def best(self) -> Case:
        return self.history[-1]

    @property
    def out_of_time(self) -> bool:
        return monotonic() > self._deadline

    def _worth_trying(self, cases: Iterable[Case]) -> Iterator[_Proposal]:
        seen = set[str]()
        for case in cases:
            change = change_of(self.best, case)
            signature = change.signature(self.best) if change else digest(case)
            if signature not in seen and signature not in self._fruitless and (size := size_of(case)) < self._size:
                seen.add(signature)
                yield _Proposal(case, size, change, signature)

    def _round_length(self) -> int:
        """A crash or a hang costs a worker, so none is risked for a proposal that a success would make needless."""
        if self._oracle.driver and self._oracle.rule not in SHOWN_BY_RESULTS:
            return self._crew.width
        return self._crew.width * max(min(BATCH_TOKENS // (self._size.tokens + 1), BATCH), 1)

    def _stands(self, case: Case) -> bool:
        """Twice where that is cheap, so that a steady fault does not shrink into a rare one."""
        if not self._oracle.driver:
            return True
        fresh = replace(self._oracle, warm=False)
        runs = 1 + (self._is_careful and fresh.tries == 1)
        return set(self._crew.map(fresh, [case] * runs)) == {"fails"}

    def _with_joined(self, winners: list[_Proposal]) -> list[Case]:
        """What else fails if the winners are joined: all of them, or half. The smallest comes first."""
        joined = joinable(one.change for one in winners if one.change)
        picks = [joined[count - 1].applied(self.best) for count in {len(joined), len(joined) // 2} if count > 1]
        answers = self._crew.screen(self._screener, picks) if picks else []
        failing = [case for case, answer in zip(picks, answers, strict=True) if answer == "fails"]
        return sorted([*failing, winners[0].case], key=size_of)

    def _round(self, proposals: list[_Proposal]) -> bool:
        answers = self._crew.screen(self._screener, [one.case for one in proposals])
        winners = [one for one, answer in zip(proposals, answers, strict=True) if answer == "fails"]
        self._fruitless |= {one.signature: len(self.history) for one in proposals if one not in winners}
        winners.sort(key=lambda one: one.size)
        for case in self._with_joined(winners) if winners else ():
            if not self._is_careful or self._stands(case):
                self.history.append(case)
                self._size = size_of(case)
                return True
        self._fruitless |= {one.signature: len(self.history) for one in winners}
        return False

    def _rounds(self, propose: Pass) -> Iterator[list[_Proposal]]:
        """Of rival changes only one can be kept, so the first round leaves the later ones out. If it fails, success is
        rare, and the next rounds are full.
        """
        proposals, length = self._worth_trying(propose(self.best)), self._round_length()
        ahead = list(itertools.islice(proposals, LOOK_AHEAD * length if length > self._crew.width else length))
        first = _without_rivals(ahead, self._crew.width)[:length]
        yield first
        rest = itertools.chain((one for one in ahead if one not in first), proposals)
        while some := list(itertools.islice(rest, length)):
            yield some

    def _run_pass(self, propose: Pass) -> bool:
        """Says whether any proposal succeeded."""
        began, rounds = len(self.history), self._rounds(propose)
        while not self.out_of_time and (some := next(rounds, None)):
            if self._round(some):
                rounds = self._rounds(propose)
            self._progress(self._size)
        return len(self.history) > began

    def consider(self, cases: Sequence[Case]) -> None:
        """Proposals for the best case as it is now."""
        if proposals := list(self._worth_trying(cases)):
            self._round(proposals)

    def _exhaust(self, passes: Sequence[Pass]) -> None:
        fruitless = 0
        for one in itertools.cycle(passes):
            fruitless = 1 if self._run_pass(one) else fruitless + 1
            if fruitless == len(passes) or self.out_of_time:
                return

    def _confirm(self) -> bool:
        """Says whether the best case stands. If not, it goes back to one that does."""
        length, step = len(self.history), 1
        while len(self.history) > self._confirmed and not self._stands(self.best):
            del self.history[max(len(self.history) - step, self._confirmed) :]
            self._is_careful, step = True, 2 * step
        self._confirmed, self._size = len(self.history), size_of(self.best)
        return len(self.history) == length

    def run(self, stages: Sequence[Sequence[Pass]], last: Sequence[Pass]) -> None:
        """Each stage joins once those before it are exhausted. The `last` passes then get a second try."""
        unconfirmed_since = self._crew.tests
        for count in range(1, len(stages) + 1):
            passes = [one for stage in (stages[count - 1], *stages[: count - 1]) for one in stage]
            self._exhaust(passes)
            is_due = self._oracle.rule != "hang" and self._crew.tests - unconfirmed_since >= WORTH_CONFIRMING
            if is_due or count == len(stages):
                if not self._confirm():
                    self._exhaust(passes)
                unconfirmed_since = self._crew.tests
        length = 0
        while length < len(self.history) and not self.out_of_time:
            length = len(self.history)
            self._fruitless = {signature: at for signature, at in self._fruitless.items() if at == length}
            self._exhaust(last)
            self._confirm()


def chunks(count: int, smallest: int = 1) -> Iterator[range]:
    """Halves, then quarters, and so on, each from the end."""
    size = count
    while size >= smallest and count:
        yield from (range(max(end - size, 0), end) for end in range(count, 0, -size))
        size = (size + 1) // 2 if size > 1 else 0
