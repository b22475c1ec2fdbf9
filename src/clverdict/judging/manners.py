"""How wrong data is wrong. Two faults of one function seldom share that."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clverdict.findings import Facts
from clverdict.findings.facts import driver as d
from clverdict.findings.facts.driver import Manner

CLOSE = {"e": 2.0**-5, "f": 2.0**-10, "d": 2.0**-30}
"""The relative error up to which a result is only inaccurate."""


def wrong_elements(difference: d.Difference) -> tuple[NDArray[np.intp], NDArray[Any], NDArray[Any]]:
    """Their indices, their expected values and their actual ones."""
    size = np.dtype(difference.element).itemsize
    marked = np.frombuffer(difference.marked, np.uint8).reshape(-1, size)
    places = np.flatnonzero(marked.any(1))
    expected, actual = (np.frombuffer(one, difference.element) for one in (difference.expected, difference.actual))
    return places, expected[places], actual[places]


def gravest(difference: d.Difference, are_pixels: bool = False) -> tuple[Manner, int]:
    """The gravest manner in which an element is wrong, and the first element that is wrong in it."""
    places, expected, actual = wrong_elements(difference)
    with np.errstate(all="ignore"):
        error = np.abs(expected.astype(np.float64) - actual.astype(np.float64))
        if difference.element in CLOSE:
            room = CLOSE[difference.element] * np.abs(expected.astype(np.float64))
            is_close = error <= np.maximum(room, 64 * float(np.finfo(difference.element).smallest_subnormal))
            is_close, is_zero = is_close & np.isfinite(expected), (expected == 0) & (actual == 0)
        else:
            is_close, is_zero = (error <= 1) & are_pixels, np.zeros(len(places), bool)
    if not is_close.all():
        return "wrong", int(places[is_close.argmin()])
    return ("sign-of-zero", int(places[0])) if is_zero.all() else ("inaccurate", int(places[is_zero.argmin()]))


def manner_of(facts: Facts) -> Manner:
    if isinstance(facts, d.WrongData):
        return gravest(facts.difference, facts.memory.startswith("image"))[0]
    if isinstance(facts, d.WrongText) and not Counter(facts.expected) - Counter(facts.actual):
        return "extra-text"
    return "wrong"


def status_of(facts: Facts) -> int:
    """The one that the driver wrongly returns, if that is the fault."""
    return facts.status if isinstance(facts, d.ValidCallRefused | d.HandleWithError | d.WrongError) else 0
