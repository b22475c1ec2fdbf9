"""Chooses the way in which a launch is to run: its code, its groups, its watches and its cores."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from math import inf, prod

from clverdict.api.constants import DeviceInfo
from clverdict.compiler.ir.types import LOCAL
from clverdict.compiler.plan import Nudges, Plan, Tier, Variant
from clverdict.compiler.runtime.layout import HISTORY, UNWATCHED
from clverdict.reference.launch import team
from clverdict.reference.launch.code import Sites
from clverdict.reference.launch.lessons import Lessons
from clverdict.reference.launch.prepared import Blocks, Prepared
from clverdict.reference.launch.request import Request
from clverdict.reference.launch.rows import gangs_for, in_rows
from clverdict.reference.launch.versions import Choice, Level, Versions
from clverdict.reference.launch.way import Way
from clverdict.reference.registry import Objects

SHARE_OF_A_CORE = 5e-5
"""A further core is woken for each so many seconds that a launch is expected to take."""
ALONE_SECONDS = 0.02
"""A launch that was expected to be short starts again on all cores after this long."""
CALL_SECONDS = 5e-6
"""What a launch takes that no better code would save."""
CAREFUL_COST = 8
"""About how many times as long as in quick code a group takes in careful code."""


@dataclass(frozen=True)
class Manner:
    """One of the ways in which a launch can run."""

    tier: Tier = "fast"
    """The least that every group runs in."""
    local: tuple[int, ...] = ()
    """In place of the local size that we chose, where the application left it open."""
    sub_group_size: int = 0
    groups: bytes = b""
    """The numbers of the groups to run, in order, as 32-bit words. Empty for all."""
    nudges: Nudges | None = None
    """They make it a sample."""
    notes_writers: bool = False
    in_step: bool = False
    least: Level = "unoptimised"


CHECKED = Manner()


class Ready:
    """A prepared launch, and what its way was chosen by."""

    def __init__(
        self, prepared: Prepared, manner: Manner, lessons: Lessons, choices: list[Choice], items: int, most_cores: int
    ) -> None:
        self.prepared, self.manner, self.lessons, self.items = prepared, manner, lessons, items
        self._version, way, count = lessons.version, prepared.way, len(prepared.cores)
        self._shortest = SHARE_OF_A_CORE * count / 2 if count > 1 else 0.0
        self._longest = SHARE_OF_A_CORE * count * 3 if count < most_cores else inf
        """Beyond these times, another number of cores would suit it."""
        careful = CAREFUL_COST * way.careful_groups.count(1)
        share = careful / (careful + way.careful_groups.count(0)) if careful else 0.0
        self._passing = [pair for pair in zip(choices, (1 - share, share), strict=False) if pair[0].patience < inf]
        """The choices that are to be made again, each with its code's share of the time."""
        is_recut, in_gangs = way.shape is not prepared.request, prepared.codes[0].plan.lanes > 1
        self.is_plain = bool(manner.nudges) or not (is_recut or in_gangs)
        """A sample that does not end is only left out."""
        self.is_quiet = not (way.careful or lessons.flags or prepared.plan.prints or prepared.request.has_pipes)
        """A run that does not give up has nothing to say."""
        self.untimed_runs = 0
        """Since the last that was timed."""
        self._last_seconds = inf

    def suits(self, manner: Manner) -> bool:
        if self._version != self.lessons.version or (manner is not self.manner and manner != self.manner):
            return False
        for choice, _ in self._passing:
            if choice.time_left <= 0:
                return False
        return self._shortest <= self.items * self.lessons.seconds_for_an_item <= self._longest

    def patience(self) -> float:
        """After so many seconds, it is better to take the launch back and to choose again."""
        least = ALONE_SECONDS + self._longest
        for choice, share in self._passing:
            least = min(least, choice.patience / share)
        return least

    def has_run(self, seconds: float) -> None:
        seconds = max(seconds - CALL_SECONDS, seconds / 4)
        usual = min(self._last_seconds, seconds)  # one run that was held up must not count for many
        for choice, share in self._passing:
            choice.code.seconds += (seconds + usual * self.untimed_runs) * share
        self.untimed_runs, self._last_seconds = 0, seconds


def _watches(plan: Plan, lessons: Lessons, tier: Tier) -> dict[int, int]:
    """The judge asks which atomics contend, and order that comes from atomics needs them all."""
    watches = dict(lessons.watches)
    if tier == "judge" or (plan.synchronises and lessons.has_history):
        watches |= {number: HISTORY for number, memory in enumerate(plan.memories) if memory.has_atomics}
    return watches


class Planner:
    def __init__(self, objects: Objects) -> None:
        self._objects, self._blocks = objects, Blocks()
        self.versions, self.sites = Versions(), Sites()
        self.lessons: defaultdict[Hashable, Lessons] = defaultdict(Lessons)

    def _choose(self, request: Request, manner: Manner, lessons: Lessons, tier: Tier, measure: bool) -> Choice:
        gangs = gangs_for(in_rows(request) if lessons.is_in_rows else request)
        gangs = (
            None if tier != "fast" or lessons.avoids_gangs else gangs or ("ragged" if manner.least == "gangs" else None)
        )
        best = Variant(
            tier,
            request.aliases,
            request.interior,
            footprints=measure or tier == "judge",
            sampled=bool(manner.nudges),
            gives_way=bool(request.profile[DeviceInfo.SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS]),
            in_step=manner.in_step,
            bindings=request.bindings,
            gangs=gangs,
            watches=tuple(sorted(lessons.watches.items())) if gangs else (),
        )
        return self.versions.choose(request.executable, request.signature.name, best, manner.least)

    def prepare(self, request: Request, manner: Manner, measure: bool) -> Ready:
        is_sample, name = bool(manner.nudges), request.signature.name
        lessons = self.lessons[request.executable, name, request.aliases, request.interior, is_sample, manner.in_step]
        tier = "fast" if is_sample else lessons.tier if manner.tier == "fast" else manner.tier
        is_careful = is_sample or manner.tier != "fast" or lessons.is_always_careful or lessons.has_history
        choices = [first := self._choose(request, manner, lessons, tier if is_careful else "fast", measure)]
        plan, watches = first.code.plan, _watches(first.code.plan, lessons, tier)
        if is_sample:
            watches = dict.fromkeys(range(len(plan.memories)), UNWATCHED)
        in_order = plan.in_order or tier == "judge" or lessons.is_alone
        in_order |= any(watch == HISTORY and plan.memories[number].space != LOCAL for number, watch in watches.items())
        keeps_groups = in_order or is_sample or plan.uses_group_size or plan.narrow_atomics
        lessons.is_in_rows = not (keeps_groups or lessons.avoids_rows)
        shape = in_rows(request) if lessons.is_in_rows else request
        groups = b"" if is_careful else lessons.careful_groups.get((*request.size, *shape.local), b"")
        if groups:
            choices.append(self._choose(request, manner, lessons, tier, measure))
            if choices[-1].code.plan.in_order:
                lessons.is_always_careful = True
                return self.prepare(request, manner, measure)
        quick, careful = None if is_careful else first.code, choices[-1].code if is_careful or groups else None
        items = len(manner.groups) // 4 * prod(request.local) or prod(request.size)
        most = 1 if in_order else min(team.core_count(), len(manner.groups) // 4 or prod(shape.group_counts))
        count = max(1, min(most, int(items * lessons.seconds_for_an_item / SHARE_OF_A_CORE)))
        base = self.sites.base_of(careful) if careful and careful.variant.has_shadows else 0
        way = Way(shape, quick, careful, groups, watches, count, base, first.rival)
        prepared = Prepared(self._objects, request, way, self._blocks)
        prepared.run_only(manner.groups)
        return Ready(prepared, manner, lessons, choices, items, most)
