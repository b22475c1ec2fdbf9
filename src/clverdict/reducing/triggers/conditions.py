"""Learns the simplest condition on a number that holds for every value that fails, and for none that passes.

A condition is a pattern, such as a remainder or a bit, within bounds. `open_values` names the values that would tell
rival conditions apart or move a bound, so that asking for them in turn ends with an exact answer.
"""

import itertools
from collections.abc import Callable, Iterator, Set
from typing import NamedTuple

POWERS = [1 << bits for bits in range(1, 25)]
MODULI = sorted({*POWERS, *range(3, 33), *(3 * power for power in POWERS[:12]), 100, 1000})
BOUND, LISTED = 1.5, 1.4
"""What a bound and a single value add to a condition's cost. The plainest pattern costs 1."""
RIVALS, STEPS = 4, 7
MOST_LISTED = 12


class Pattern(NamedTuple):
    cost: float
    text: str
    holds: Callable[[int], bool]
    period: int = 0


class Condition(NamedTuple):
    pattern: Pattern
    least: int | None = None
    most: int | None = None

    @property
    def cost(self) -> float:
        return self.pattern.cost + BOUND * ((self.least is not None) + (self.most is not None))

    def holds(self, value: int) -> bool:
        is_within = (self.least is None or value >= self.least) and (self.most is None or value <= self.most)
        return is_within and self.pattern.holds(value)

    @property
    def text(self) -> str:
        if self.least is not None and self.most is not None:
            bounds = f"from {self.least} to {self.most}"
        elif self.least is not None:
            bounds = "not 0" if self.least == 1 else f"at least {self.least}"
        else:
            bounds = "" if self.most is None else f"at most {self.most}" if self.most else "0"
        return " and ".join(filter(None, (self.pattern.text, bounds and f"is {bounds}")))


def _by_remainder(m: int, fails: Set[int], passes: Set[int]) -> Iterator[Pattern]:
    cost, rests = 1 + m.bit_length() / 100 + 0.3 * (m not in POWERS), {value % m for value in fails}
    low, high, others = min(rests), max(rests), {value % m for value in passes} - rests
    if rests == {0}:
        yield Pattern(cost, f"is a multiple of {m}" if m > 2 else "is even", lambda v: v % m == 0, m)
    elif 0 not in rests:
        yield Pattern(cost, f"is no multiple of {m}" if m > 2 else "is odd", lambda v: v % m != 0, m)
    if low == high != 0:
        yield Pattern(cost + 0.6, f"is {low} modulo {m}", lambda v: v % m == low, m)
    elif len(others) == 1:
        yield Pattern(cost + 0.8, f"is not {min(others)} modulo {m}", lambda v: v % m not in others, m)
    if m in POWERS and low < high and m < max(fails):
        spread = 0.8 * ((low > 0) + (high < m - 1))
        yield Pattern(cost + spread, f"is from {low} to {high} modulo {m}", lambda v: low <= v % m <= high, m)
    if m in POWERS and m > 2 and len(bits := {value & m // 2 for value in fails}) == 1:
        text = f"has bit {m.bit_length() - 2} {'set' if max(bits) else 'clear'}"
        yield Pattern(cost + 0.4, text, lambda v: v & m // 2 in bits, m)


def _patterns(fails: Set[int], passes: Set[int], cycle: int) -> Iterator[Pattern]:
    yield Pattern(0, "", lambda _: True)
    for modulus in (one for one in MODULI if one <= max(*fails, *passes, cycle)):  # no more has been seen to repeat
        yield from _by_remainder(modulus, fails, passes)
    yield Pattern(1.3, "is a power of two", lambda v: v.bit_count() == 1)
    yield Pattern(1.3, "is no power of two", lambda v: v.bit_count() != 1)
    for values, verb, wanted in ((fails, "is", True), (passes, "is not", False)):
        listed = ", ".join(map(str, sorted(values)[:MOST_LISTED])) + " and others" * (len(values) > MOST_LISTED)
        text = f"{verb} {'one of ' * (len(values) > 1)}{listed}"
        yield Pattern(
            LISTED + len(values) - 1, text, frozenset(values).__contains__ if wanted else _absent_from(values)
        )


def _absent_from(values: Set[int]) -> Callable[[int], bool]:
    known = frozenset(values)
    return lambda value: value not in known


def fitting(fails: Set[int], passes: Set[int], cycle: int = 0) -> list[Condition]:
    """The simplest first. There are none unless some values fail and some pass. Values repeat after `cycle`."""
    found = []
    for pattern in _patterns(fails, passes, cycle) if fails and passes else ():
        low, high, unexplained = min(fails), max(fails), list(filter(pattern.holds, passes))
        if all(map(pattern.holds, fails)) and not any(low <= value <= high for value in unexplained):
            least = low if any(value < low for value in unexplained) else None
            found.append(Condition(pattern, least, high if any(value > high for value in unexplained) else None))
    return sorted(found, key=lambda one: one.cost)


def _between(low: int, high: int, pattern: Pattern, like: int) -> set[int]:
    """Some values of the pattern in this gap, with those next to its ends. `like` is a value of it."""
    points = {low + 1, high - 1, *(low + (high - low) * step // (STEPS + 1) for step in range(1, STEPS + 1))}
    moved = {point + (like - point) % pattern.period for point in points if pattern.period and not pattern.holds(point)}
    return {value for value in points | moved if low < value < high and pattern.holds(value)}


def open_values(fails: Set[int], passes: Set[int]) -> set[int]:
    if not (rivals := fitting(fails, passes)[:RIVALS]):
        return set()
    best, wanted = rivals[0], set[int]()
    inside = list(filter(best.pattern.holds, passes))
    if best.least is not None:
        wanted |= _between(max(value for value in inside if value < best.least), best.least, best.pattern, best.least)
    if best.most is not None:
        wanted |= _between(best.most, min(value for value in inside if value > best.most), best.pattern, best.most)
    if period := best.pattern.period:  # the edges of its remainders, and its next repeats
        rests = sorted(
            (value % period, value in fails, value) for value in fails | passes if best.holds(value) == (value in fails)
        )
        for (rest, does_fail, value), (following, next_fails, other) in itertools.pairwise(rests):
            if does_fail != next_fails and following - rest > 1 and " to " in best.pattern.text:
                wanted.add((value - rest if does_fail else other - following) + (rest + following) // 2)
    ends = (min(fails), max(fails), min(passes), max(passes))
    steps = {1, 2, *(times * one.pattern.period for one in rivals for times in (1, 2))}
    near = {end + sign * step for end in ends for step in steps for sign in (1, -1)} - fails - passes
    disputed = sorted(value for value in near if value >= 0 and len({one.holds(value) for one in rivals}) > 1)
    is_doubtful = len(rivals) > 1 and rivals[1].cost - best.cost < 1
    return wanted.union(disputed[: STEPS * is_doubtful]) - fails - passes
