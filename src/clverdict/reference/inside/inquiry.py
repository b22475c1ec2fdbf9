"""Gives each new finding of a launch its scene and its effect.

The launch is put aside, looked into, and put back as it was. A launch with no new finding never gets here. Whatever is
beyond a limit leaves a finding without its values, and changes nothing else.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from msgspec.structs import replace

from clverdict.compiler import Unsupported
from clverdict.compiler.runtime import journal
from clverdict.compiler.runtime.layout import UNDEFINED
from clverdict.findings import Finding
from clverdict.findings.facts import kernel as k
from clverdict.findings.facts.language import DifferentIterations
from clverdict.findings.scene import Scene
from clverdict.reference.inside import effects, scenes, unwritten
from clverdict.reference.inside.effects import Experiment, Trial
from clverdict.reference.inside.patches import Patch, written_bytes
from clverdict.reference.inside.places import ends_of
from clverdict.reference.inside.replay import Event, Exhausted, Launch, Query, Replay, replaying
from clverdict.reference.inside.view import View
from clverdict.reference.launch.prepared import Prepared
from clverdict.reference.launch.request import Request
from clverdict.reference.registry import Objects
from clverdict.reference.storage import Storage

BUDGET = 50_000_000
"""Events for the values of one launch's findings: about six million statements."""
MOST_FINDINGS = 16
LARGEST_OUTPUT = 256 << 20
ORIGIN = 0xFFFFFFFF


@contextmanager
def put_aside(prepared: Prepared) -> Iterator[None]:
    patch = Patch.lifted(prepared)
    try:
        with suppress(Unsupported):
            yield
    finally:
        patch.restore()


def _bare(request: Request) -> Scene:
    size, local, offset = (tuple(each[: request.dimensions]) for each in (request.size, request.local, request.offset))
    return Scene(size, local, offset)


def _is_unwritten(finding: Finding) -> bool:
    return finding.rule == "uninitialized"


def _races_in(findings: Sequence[Finding]) -> list[k.Race]:
    return [one.facts for one in findings if isinstance(one.facts, k.Race) and not one.facts.same_value]


class _Inquiry:
    def __init__(self, launch: Launch, is_alone: bool, every: Sequence[Finding] = ()) -> None:
        """A group `is_alone` if no earlier one can matter to it. `every` has the launch's findings, new or not."""
        self._launch, self._is_alone, self._races = launch, is_alone, _races_in(every)
        self._has_garbage = any(map(_is_unwritten, every))
        self._experiments: list[tuple[Finding, Experiment]] = []
        self._events = 0

    def _misreadings(self, replay: Replay, view: View, first: Event, second: Event) -> Iterator[Trial]:
        for read, write in ((first, second), (second, first)):
            is_possible = write.time < read.time or not read.kind & journal.WRITES  # an update sees no later one
            if read.kind & journal.READS and write.kind & journal.WRITES and is_possible:
                replay.go_to(write if write.time < read.time else write.after)
                yield Trial(effects.Misreading(read.time, view.bytes_of(read)))

    def _plan_race(self, replay: Replay, view: View, finding: Finding, race: k.Race, ends: list[Event]) -> None:
        """Another order changes all of a launch's races, and its garbage. So it speaks for this one only where those
        share a memory and no garbage is used, and never for stores of one value."""
        trials = list(self._misreadings(replay, view, *ends)) if len(ends) == 2 else []
        trials.append(Trial(leaves_step=True) if race.folded else Trial(is_reversed=True))
        memories = {one.memory.owner or one.memory.variable for one in (race, *self._races)}
        is_shared = len(memories) > 1 or race.same_value or self._has_garbage
        self._experiments.append((finding, Experiment(trials, [end.group for end in ends], is_shared)))

    def _show(self, replay: Replay, view: View, finding: Finding, ends: list[Event], source: str = "") -> None:
        assert finding.scene
        is_divergence = isinstance(finding.facts, k.Divergence | DifferentIterations)
        shown = [scenes.deciding(replay, view, end) for end in ends] if is_divergence else ends
        values = tuple(scenes.values_at(replay, view, end) for end in shown)
        finding.scene = replace(finding.scene, values=values, item=view.ids(ends[0]), unwritten=source)
        self._events = max(self._events, replay.journal.count)

    def _garble(self, finding: Finding, origin: int, group: int) -> None:
        if origin and _is_unwritten(finding):
            self._experiments.append((finding, Experiment(effects.garblings(origin & ORIGIN), [group])))

    def look_at(self, replay: Replay, view: View, finding: Finding) -> None:
        first, *others = ends_of(replay, view, finding)
        if not first:
            return
        ends = [first, *filter(None, others)]
        uses = (one for one in replay.prepared.faults() if one.rule == UNDEFINED and one.site == first.site)
        self._garble(finding, next((one.origin for one in uses), 0), first.group)
        hops = list(unwritten.hops_from(replay, view, first)) if _is_unwritten(finding) else []
        self._show(replay, view, finding, ends, unwritten.source_of(view, hops))
        if isinstance(finding.facts, k.Race):
            self._plan_race(replay, view, finding, finding.facts, ends)

    def look_behind(self, storage: Storage, offset: int, replay: Replay, view: View, finding: Finding) -> None:
        """The launch leaves this byte unwritten. The finding lies in a statement on the way to its store."""
        query = Query(journal.WRITES, span=range(storage.store.data + offset, storage.store.data + offset + 1))
        first = replay.among(query, range(self._launch.group_count), False)
        if not first or not (store := replay.last(query, first.group)):
            return
        entry = replay.entry_of(store)
        self._garble(finding, entry.allocation.origins[offset - entry.start], store.group)
        hops = list(unwritten.hops_from(replay, view, store))
        if hop := unwritten.hop_at(view, hops, finding.ends[0]):
            self._show(replay, view, finding, [hop.event], unwritten.source_of(view, hops) * _is_unwritten(finding))

    def hold(self, findings: Sequence[Finding], look: Callable[[Replay, View, Finding], None]) -> None:
        """The memory must be as the launch found it."""
        with suppress(Exhausted), replaying(self._launch, BUDGET, self._is_alone) as replay:
            view = View(replay)
            for finding in findings:
                finding.scene = replace(_bare(self._launch.request), arguments=scenes.scalar_arguments(view))
            for finding in findings[:MOST_FINDINGS]:
                look(replay, view, finding)
        if groups := [group for _, experiment in self._experiments for group in experiment.groups]:
            bench = effects.Bench(self._launch, view, groups, self._events, self._is_alone)
            for finding, experiment in self._experiments:
                finding.effect = bench.effect(experiment)


def explain(objects: Objects, prepared: Prepared, fresh: Sequence[Finding], every: Sequence[Finding]) -> None:
    """The launch has just run."""
    for finding in fresh:
        finding.scene = _bare(prepared.request)
    if not prepared.request.executable.uses_device_queues and written_bytes(prepared) <= LARGEST_OUTPUT:
        is_alone = not prepared.in_order and all(race.missing_fence for race in _races_in(every))
        inquiry = _Inquiry(Launch.like(objects, prepared), is_alone, every)
        with put_aside(prepared):
            inquiry.hold(fresh, inquiry.look_at)


def explain_store(launch: Launch, is_alone: bool, finding: Finding, storage: Storage, offset: int) -> None:
    """For an unwritten value that the launch leaves in this byte. The memory must be as the launch found it."""
    inquiry = _Inquiry(launch, is_alone)
    inquiry.hold([finding], partial(inquiry.look_behind, storage, offset))
