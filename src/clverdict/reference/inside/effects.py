"""Says whether a race or an unwritten value matters, by running its launch as other legal executions.

Each trial differs from a plain run of the same groups in one thing that the finding leaves open. A change proves that
the finding matters. No change proves nothing: it is only that none was seen.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from clverdict.compiler.runtime.journal import Journal
from clverdict.compiler.runtime.memory import U8
from clverdict.findings.scene import Effect
from clverdict.reference.inside.data import Datum, path_in
from clverdict.reference.inside.patches import Patch
from clverdict.reference.inside.replay import Event, Launch, Runner
from clverdict.reference.inside.view import Cell, View
from clverdict.reference.storage import Storage

AIM, BUDGET = 1_000_000, 20_000_000
"""In events: a trial runs as many groups as make about the first, and is given up at the second."""
GARBAGE = ((0x3F3F3F3F3F3F3F3F, 0), (-1, 0), (0, 0), (0x0123456789ABCDEF, 0x61C8864680B583EB))
"""Each word, and what it grows by from byte to byte: a float near 1, a NaN or -1, zero, and values that all differ."""


class Trial(NamedTuple):
    vary: Callable[[Runner], None]
    is_reversed: bool = False
    is_shared: bool = False
    """A change may come from another finding."""


class _Result(NamedTuple):
    patch: Patch
    faults: set[tuple[int, int]]


def reversal(is_shared: bool) -> Trial:
    def vary(runner: Runner) -> None:
        runner.journal.is_reversed = True

    return Trial(vary, True, is_shared)


def misreading(read: Event, data: bytes) -> Trial:
    """A racing read gets what it would have got on the other side of the write. That is how an update is lost."""

    def vary(runner: Runner) -> None:
        log: Journal = runner.journal
        log.misread_group, log.misread_moment = read.time
        log.misread = U8(runner.prepared.arena.holding(data))

    return Trial(vary)


def garblings(origin: int) -> list[Trial]:
    def trial(word: int, growth: int) -> Trial:
        def vary(runner: Runner) -> None:
            log = runner.journal
            log.garbled, log.garbage, log.growth = origin, word, growth

        return Trial(vary)

    return [trial(*each) for each in GARBAGE]


class Bench:
    """Tries variations of one launch, in the groups of a finding and in as many others as are cheap."""

    def __init__(self, launch: Launch, view: View, groups: Sequence[int], events: int, is_alone: bool) -> None:
        """Unless each group `is_alone`, none before these is left out. One makes about so many `events`."""
        self._launch, self._view = launch, view
        count, affordable = launch.group_count, max(AIM // max(events, 1), 1)
        others = range(0, count, -(-count // affordable)) if is_alone else range(min(count, affordable))
        self._groups = sorted({*others, *(groups if is_alone else range(max(groups) + 1))})
        self._plain = self._run(Trial(lambda _: None))

    def _run(self, trial: Trial) -> _Result | None:
        runner = Runner(self._launch)
        trial.vary(runner)
        is_whole = runner.run(self._groups[::-1] if trial.is_reversed else self._groups, BUDGET)
        result = _Result(Patch(runner.prepared), {(one.rule, one.site) for one in runner.prepared.faults()})
        return result if is_whole else None

    def _changes(self, storage: Storage, start: int, ours: bytes, other: bytes) -> Iterator[tuple[Cell, str, str]]:
        """The elements of a page that differ in more than their padding."""
        view, done = self._view, 0
        for at in (at for at, (a, b) in enumerate(zip(ours, other, strict=True)) if a != b):
            entry = view.entry_with(storage, start + at)
            if at >= done and entry and not (entry.mem and entry.mem.pipe):
                cell = view.named(entry, start + at - entry.start, 1)[1]
                first = entry.start + cell.offset - start
                done = first + cell.type.size
                if cell.type.kind not in ("struct", "array", "vector") and 0 <= first <= len(ours) - cell.type.size:
                    a, b = (Datum(cell.type, page[first:done], bytes(cell.type.size)) for page in (ours, other))
                    yield cell, view.text(a), view.text(b)

    def _compare(self, result: _Result, trial: Trial, tried: Literal["order", "garbage"], runs: int) -> Effect | None:
        assert self._plain
        pages = list(self._plain.patch.differences(result.patch))
        if trial.is_reversed and self._view.plan.has_atomics and _words(pages, 2) == _words(pages, 3):
            return None  # atomics have handed out other places
        for cell, ours, other in (change for page in pages for change in self._changes(*page)):
            whole = self._view.whole(cell.entry).type
            element = whole.element if whole.kind == "array" else whole
            index, within = divmod(cell.offset, element.size)
            memory = cell.entry.memory.name or cell.entry.described.owner
            return Effect(True, tried, runs, memory, index, ours, other, path_in(element, within, cell.type.size)[0])
        return Effect(True, tried, runs) if tried == "garbage" and result.faults - self._plain.faults else None

    def effect(self, trials: Sequence[Trial], tried: Literal["order", "garbage"]) -> Effect | None:
        """None if a run does not end within the budget, and no other shows a change."""
        runs = 0
        for trial in trials if self._plain else ():
            if result := self._run(trial):
                runs += 1
                if effect := self._compare(result, trial, tried, runs):
                    return None if trial.is_shared else effect
        return Effect(False, tried, runs) if trials and runs == len(trials) else None


def _words(pages: list[tuple[Storage, int, bytes, bytes]], side: Literal[2, 3]) -> Counter[tuple[Storage, bytes]]:
    versions = ((page[0], page[side]) for page in pages)
    return Counter((storage, data[at : at + 4]) for storage, data in versions for at in range(0, len(data), 4))
