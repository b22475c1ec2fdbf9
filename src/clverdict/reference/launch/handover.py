"""Recognises a race in which an atomic is meant to hand data from one work-group to another, but lacks a fence.

A relaxed atomic orders nothing by itself. The giver needs a release between its access and its atomic, and the taker
an acquire between its atomic and its access. Sites are numbered in program order, so this is read off their numbers.
It only chooses the advice, and decides nothing about the race.
"""

from typing import NamedTuple

from clverdict.compiler.plan import Site, Sites
from clverdict.compiler.prelude import ACQ_REL, ACQUIRE, GLOBAL_FENCE, RELEASE, SEQ_CST

RELEASING, ACQUIRING = (RELEASE, ACQ_REL, SEQ_CST), (ACQUIRE, ACQ_REL, SEQ_CST)


class Unfenced(NamedTuple):
    """The atomics that lack their fence."""

    giving: Site | None = None
    taking: Site | None = None


def _has_fence(sites: Sites, orders: tuple[int, ...], after: int, before: int) -> bool:
    fences = (site.numbers for number, site in sites.numbered("fence") if after < number < before)
    return any(order in orders and flags & GLOBAL_FENCE for order, flags in fences)


def unfenced(sites: Sites, given: int, taken: int) -> Unfenced:
    """For a race between the access at site `given`, which ran first, and that at `taken`."""
    signals = {number: site for number, site in sites.numbered("signal") if number > given}
    tests = {number: site for number, site in sites.numbered("test") if number < taken}
    if not signals or not tests:
        return Unfenced()
    last_test = max(tests)
    releases = any(site.numbers[0] in RELEASING for site in signals.values())
    releases |= _has_fence(sites, RELEASING, given, max(signals))
    acquires = tests[last_test].numbers[0] in ACQUIRING or _has_fence(sites, ACQUIRING, last_test, taken)
    return Unfenced(None if releases else signals[min(signals)], None if acquires else tests[last_test])
