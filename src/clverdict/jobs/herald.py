"""Tells of each of the program's errors as soon as it is known, once for each cause."""

import threading
from collections.abc import Callable, Iterable

from clverdict.findings import Finding, Outcome
from clverdict.findings.facts import gaps
from clverdict.report.control import Filter
from clverdict.report.results import WordedFinding
from clverdict.report.words import worded

Announce = Callable[[WordedFinding], None]


class Herald:
    """The threads that serve several processes may share one."""

    def __init__(self, wanted: Filter, announce: Announce | None, stops: bool) -> None:
        self._wanted, self._announce, self._stops = wanted._replace(limit=None), announce, stops
        self._limit, self._lock = wanted.limit, threading.Lock()
        self._told: list[WordedFinding] = []

    @property
    def is_listening(self) -> bool:
        return bool(self._announce or self._stops) and (self._limit is None or len(self._told) < self._limit)

    @property
    def says_stop(self) -> bool:
        return self._stops and bool(self._told)

    def reason_to_end(self) -> Finding:
        """For work that was cut short."""
        return Finding(gaps.StoppedAtFirst(), secondary=True) if self.says_stop else Finding(gaps.Interrupted())

    def hear(self, findings: Iterable[Finding]) -> None:
        """Warnings wait for the end, so that they never come before an error."""
        if not (errors := [worded(one) for one in findings if one.outcome is Outcome.FAULTY]):
            return
        with self._lock:
            known = {one.key for one in self._told}
            arranged = self._wanted.select([*self._told, *errors])
            fresh = [one for one in arranged if one.key not in known]
            fresh = fresh if self._limit is None else fresh[: max(self._limit - len(known), 0)]
            self._told = [one for one in arranged if one.key in known] + fresh
            if self._announce:
                for finding in fresh:
                    self._announce(finding)
