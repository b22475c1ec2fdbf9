"""A change to a program that keeps its meaning."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from clverdict.api import calls as c
from clverdict.api.parameters import Record
from clverdict.reducing.case import Case, calls_of, renumbered, replace

Numbers = Iterator[int]
"""Fresh ones, for the objects that a rewrite makes."""
Switches = tuple[tuple[str, str], ...]
"""Variables for the driver's environment."""


class Workaround(NamedTuple):
    text: str
    apply: Callable[[Case], Case]
    family: str = ""
    """Of those in one family, only the first that cures is wanted."""
    may_change_results: bool = False
    """Then the reference must show that it does not, in the recording at hand."""
    switches: Switches = ()


def for_each(rewrite: Callable[[Record, Case, Numbers], Sequence[Record]]) -> Callable[[Case], Case]:
    """From a rewrite of one record. Calls that it adds may leave their number 0."""

    def apply(case: Case) -> Case:
        fresh = itertools.count(1 + max(call.number for _, call in calls_of(case, c.Call)))
        records = [new for record in case for new in rewrite(record, case, fresh)]
        if records == case:
            return case
        numbered = (
            replace(one, number=one.number or next(fresh), status=one.status or 0) if isinstance(one, c.Call) else one
            for one in records
        )
        return renumbered(list(numbered))

    return apply
