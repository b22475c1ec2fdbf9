"""Says whether a race or an unwritten value matters, by running its launch as other legal executions.

Each trial differs from a plain run of the same groups in one thing that the finding leaves open. A change shows that
the finding matters. No change proves nothing: it is only that none was seen.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from clverdict.compiler.runtime.memory import U8
from clverdict.findings.scene import Effect
from clverdict.reference.inside.data import Datum, path_in
from clverdict.reference.inside.patches import Difference, Patch
from clverdict.reference.inside.replay import Launch, Runner
from clverdict.reference.inside.view import Cell, View
from clverdict.reference.storage import Storage

AIM, BUDGET = 1_000_000, 100_000_000
"""In events: a trial runs as many groups as make about the first, and all trials of a launch end at the second."""
LONGEST_RUN = BUDGET // 5
GARBAGE = ((0x3F3F3F3F3F3F3F3F, 0), (-1, 0), (0, 0), (0x0123456789ABCDEF, 0x61C8864680B583EB))
"""Each word, and what it grows by from byte to byte: a float near 1, a NaN or -1, zero, and values that all differ."""


class Misreading(NamedTuple):
    """A racing read gets what it would have got on the other side of the write. That is how an update is lost."""

    time: tuple[int, int]
    data: bytes


class Trial(NamedTuple):
    misreading: Misreading | None = None
    is_reversed: bool = False
    """The groups, and the work-items of each, take their turns backwards."""
    leaves_step: bool = False
    """A kernel that has run in lock step runs one work-item after another."""
    origin: int = -1
    garbage: tuple[int, int] = (0, 0)
    """For the unwritten values from that origin."""


class Experiment(NamedTuple):
    trials: list[Trial]
    groups: list[int]
    """Those of the finding."""
    is_shared: bool = False
    """Another order of work-items may change the result through another finding."""


class _Change(NamedTuple):
    cell: Cell
    ours: str
    other: str


class _Outcome(NamedTuple):
    change: _Change | None
    has_further_fault: bool


def garblings(origin: int) -> list[Trial]:
    return [Trial(origin=origin, garbage=each) for each in GARBAGE]


def _words(versions: Iterator[tuple[Storage, bytes]]) -> Counter[tuple[Storage, bytes]]:
    return Counter((storage, data[at : at + 4]) for storage, data in versions for at in range(0, len(data), 4))


def _are_only_moved(pages: list[Difference]) -> bool:
    return _words((one.storage, one.ours) for one in pages) == _words((one.storage, one.other) for one in pages)


class Bench:
    """Tries variations of one launch, in the groups of its findings and in as many others as are cheap."""

    def __init__(self, launch: Launch, view: View, groups: Sequence[int], events: int, is_alone: bool) -> None:
        """Unless each group `is_alone`, none before these is left out. One makes about so many `events`."""
        self._launch, self._view, self._budget = launch, view, BUDGET
        count, affordable = launch.group_count, max(AIM // max(events, 1), 1)
        others = range(0, count, -(-count // affordable)) if is_alone else range(min(count, affordable))
        self._groups = sorted({*others, *(groups if is_alone else range(max(groups) + 1))})
        self._outcomes: dict[Trial, _Outcome | None] = {}
        self._plain = self._run(Trial())

    def _run(self, trial: Trial) -> tuple[Patch, set[tuple[int, int]]] | None:
        """What it writes, and its faults. None if it does not end within the budget."""
        launch = self._launch
        runner = Runner(
            launch._replace(variant=replace(launch.variant, in_step=False)) if trial.leaves_step else launch
        )
        log = runner.journal
        log.is_reversed, log.garbled, (log.garbage, log.growth) = trial.is_reversed, trial.origin, trial.garbage
        if trial.misreading:
            log.misread_group, log.misread_moment = trial.misreading.time
            log.misread = U8(runner.prepared.arena.holding(trial.misreading.data))
        given = min(self._budget, LONGEST_RUN)
        is_whole = runner.run(self._groups[::-1] if trial.is_reversed else self._groups, given)
        self._budget -= given - log.budget
        patch = Patch.lifted(runner.prepared)
        return (patch, {(one.rule, one.site) for one in runner.prepared.faults()}) if is_whole else None

    def _changes(self, page: Difference) -> Iterator[_Change]:
        """The numbers that differ. Padding does not count, nor does a pipe's bookkeeping."""
        view, done = self._view, 0
        for at in (at for at, (a, b) in enumerate(zip(page.ours, page.other, strict=True)) if a != b):
            entry = view.entry_with(page.storage, page.start + at)
            if at >= done and entry and not (entry.mem and entry.mem.pipe):
                cell = view.named(entry, page.start + at - entry.start, 1)[1]
                first, kind = entry.start + cell.offset - page.start, cell.type
                done = first + kind.size
                if kind.kind not in ("struct", "array", "vector") and first >= 0 and done <= len(page.ours):
                    ours, other = (Datum(kind, data[first:done], bytes(kind.size)) for data in (page.ours, page.other))
                    yield _Change(cell, view.text(ours), view.text(other))

    def _outcome(self, trial: Trial) -> _Outcome | None:
        if not self._plain or not (result := self._run(trial)):
            return None
        pages = list(self._plain[0].differences(result[0]))
        if trial.is_reversed and self._view.plan.has_atomics and _are_only_moved(pages):
            pages = []  # atomics have handed out other places
        change = next((change for page in pages for change in self._changes(page)), None)
        return _Outcome(change, trial.origin >= 0 and bool(result[1] - self._plain[1]))

    def _shown(self, change: _Change, tried: Literal["order", "garbage"], runs: int) -> Effect:
        entry, offset, kind = change.cell
        whole = self._view.whole(entry).type
        element = whole.element if whole.kind == "array" else whole
        index, within = divmod(offset, element.size or 1)
        memory, part = entry.memory.name or entry.described.owner, path_in(element, within, kind.size)[0]
        return Effect(True, tried, runs, memory, index, change.ours, change.other, part)

    def effect(self, experiment: Experiment) -> Effect | None:
        """None if it cannot be told: a change may be another finding's, or a run has not ended and none shows one."""
        tried: Literal["order", "garbage"] = "garbage" if experiment.trials[0].origin >= 0 else "order"
        runs = 0
        for trial in experiment.trials:
            if trial not in self._outcomes:
                self._outcomes[trial] = self._outcome(trial)
            if not (outcome := self._outcomes[trial]):
                continue
            runs += 1
            if outcome.change:
                return None if experiment.is_shared and trial.is_reversed else self._shown(outcome.change, tried, runs)
            if outcome.has_further_fault:
                return Effect(True, tried, runs)
        return Effect(False, tried, runs) if runs == len(experiment.trials) else None
