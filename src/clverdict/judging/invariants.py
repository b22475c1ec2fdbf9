"""What legal executions share even where their elements do not agree. Nothing here can convict.

Where the order of atomics moves values about, the driver must have the values that every order has. Where legal
executions give anything, the driver's values must at least look like theirs.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clverdict.findings.facts.driver import Oddity
from clverdict.judging.compare import Mask
from clverdict.judging.elements import BLOCK, Bits

Numbers = NDArray[Any]
FEWEST_ALIKE, FEWEST_DISTINCT = 4, 32


def widest_gap(ordered: Numbers, other: Numbers) -> float:
    """Between numbers of equal rank. It is NaN if there is one among them."""
    other = np.sort(other)
    pieces = (slice(start, start + BLOCK) for start in range(0, len(other), BLOCK))
    return float(np.max([np.abs(ordered[piece].astype(np.float64) - other[piece]).max() for piece in pieces]))


def other_values(ordered: Numbers, theirs: Numbers, allowed: float) -> Mask:
    """Those of the driver's numbers that are not among ours; or else those that it has too often."""
    if widest_gap(ordered, theirs) <= allowed:
        return np.zeros(len(theirs), bool)
    ours, theirs = ordered.astype(np.float64), theirs.astype(np.float64)
    after = np.searchsorted(ours, theirs).clip(1, len(ours) - 1)
    foreign = ~(np.minimum(np.abs(theirs - ours[after]), np.abs(theirs - ours[after - 1])) <= allowed)
    if not foreign.any():
        order = np.argsort(theirs)
        foreign[order[~(np.abs(theirs[order] - ours) <= allowed)]] = True
    return np.asarray(foreign)


def have_same_bytes(first: Bits, *others: Bits) -> bool:
    """In any order."""
    ordered = np.sort(first.view(np.uint8), kind="stable")
    return all(np.array_equal(ordered, np.sort(other.view(np.uint8), kind="stable")) for other in others)


def _distinct(bits: Bits) -> tuple[Bits, NDArray[np.intp]]:
    """With how often each occurs."""
    return np.unique(bits, return_counts=True)


def stock_of(runs: Iterable[Bits]) -> tuple[Bits, bool] | None:
    """The values that the runs draw on, as the links of a list do, and whether they are many and each is drawn twice.

    None unless most are in every run. Further runs cannot change that.
    """
    drawn = [_distinct(run)[0] for run in runs]
    stock, counts = _distinct(np.concatenate(drawn))
    if 4 * int((counts == len(drawn)).sum()) < 3 * len(stock):
        return None
    return stock, len(stock) >= FEWEST_DISTINCT and bool((counts > 1).all())


def unmatched(ours: Bits, other: Bits) -> int:
    """How many of the other's values ours lack, counting repeats."""
    _, kinds = np.unique(np.concatenate((ours, other)), return_inverse=True)
    own, theirs = (np.bincount(part, minlength=kinds.max() + 1) for part in np.split(kinds, 2))
    return int(np.maximum(theirs - own, 0).sum())


def _most_alike(bits: Bits) -> int:
    return int(_distinct(bits)[1].max())


def oddity(theirs: Bits, runs: Callable[[], Iterator[Bits]], old: Bits | None) -> Oddity | None:
    """Whether the driver's values are of a kind that no run shows."""
    count = len(theirs)

    def stands_out(driver: int, measure: Callable[[Bits], int]) -> bool:
        if driver < max(count / 2, FEWEST_ALIKE):
            return False
        others = max(map(measure, runs()))
        return (driver == count >= FEWEST_DISTINCT and 4 * others <= 3 * count) or driver >= 2 * others + 2

    def untouched(bits: Bits) -> int:
        return int(np.count_nonzero(bits == old))

    if count < FEWEST_ALIKE:
        return None
    if old is not None and stands_out(untouched(theirs), untouched):
        return Oddity.UNTOUCHED
    middles = np.sort(theirs)[[(count - 1) // 2, count // 2]]  # a value that half of them have is one of these
    commonest = max(int(np.count_nonzero(theirs == middle)) for middle in middles)
    return Oddity.UNIFORM if stands_out(commonest, _most_alike) else None
