"""A replay that passes over work-groups in the reference's ordinary code, on all cores.

Logged code is tens of times slower, so only the groups that are looked at should run in it. The ordinary code also
tells which pages some groups write, which rules most of them out of a search for a store. It leaves marks in the
shadows of the memory, so it is not for a launch whose findings are still to be reported.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from math import prod
from struct import pack

from clverdict.compiler.runtime import journal
from clverdict.compiler.runtime.layout import PAGE
from clverdict.reference.inside.replay import Event, Exhausted, Launch, Query, Replay
from clverdict.reference.launch.launcher import Launcher, Manner
from clverdict.reference.launch.lessons import Lessons
from clverdict.reference.launch.prepared import Prepared
from clverdict.reference.launch.watchdog import Limits

FEW_ITEMS, PARTS = 1024, 16
"""So many work-items run in logged code at once. A search cuts more of them into so many parts."""


class Hurried(Replay):
    def __init__(self, launch: Launch, budget: int, limits: Limits, check: Callable[[], None] = lambda: None) -> None:
        """Each group has the `budget`. `check` is called between runs, and may raise."""
        super().__init__(launch, budget, renews=True)
        self._check, self._launcher = check, Launcher(launch.objects, Limits(limits.timeout))
        self._launcher.planner.lessons = defaultdict(partial(Lessons, avoids_rows=True))

    def _are_few(self, groups: range) -> bool:
        return len(groups) == 1 or len(groups) * prod(self.launch.request.local) <= FEW_ITEMS

    def pass_over(self, groups: range) -> Prepared:
        self._check()
        if self._are_few(groups):
            return super().pass_over(groups)
        manner = Manner(groups=pack(f"{len(groups)}I", *groups), in_step=self.launch.variant.in_step)
        execution = self._launcher.run(self.launch.request, self.launch.values, manner)
        if execution.stopped:
            execution.take_back()
            raise Exhausted
        return execution.prepared

    def _may_match(self, query: Query, groups: range) -> bool:
        if query.kinds != journal.WRITES or not query.span or self._are_few(groups):
            return True
        self.begin_at(groups.start)
        prepared = self.pass_over(groups)
        starts = [one.store.data + PAGE * page for one in prepared.outputs for page in one.dirty_pages()]
        prepared.take_back()
        return any(query.span.start - PAGE < start < query.span.stop for start in starts)

    def among(self, query: Query, groups: range, wants_last: bool) -> Event | None:
        self._check()
        if self._are_few(groups):
            return super().among(query, groups, wants_last)
        step = -(-len(groups) // PARTS)
        parts = [groups[start : start + step] for start in range(0, len(groups), step)]
        likely = (part for part in parts[:: -1 if wants_last else 1] if self._may_match(query, part))
        return next(filter(None, (self.among(query, part, wants_last) for part in likely)), None)
