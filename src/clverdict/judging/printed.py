"""Compares what a driver printed with what its launches must print."""

import re
from collections.abc import Sequence

from clverdict.findings import Outcome
from clverdict.reference.launch.printing import Printout

NUMBERS = re.compile(rb"[-+.,\dA-Fa-fxX ]")
SAFE_BYTES = 1 << 19
"""A driver may drop output once its buffer is full, and the smallest buffer allowed holds 1 MiB of records."""


def without_text_mode(actual: bytes, expected: bytes) -> bytes:
    """A driver on Windows may write to a stream that puts a carriage return before each line feed."""
    is_translated = actual.count(b"\n") == actual.count(b"\r\n") and actual.count(b"\r") > expected.count(b"\r")
    return actual.replace(b"\r\n", b"\n") if is_translated else actual


def outcome_of(printouts: Sequence[Printout], actual: bytes) -> Outcome:
    several = sum(len(printout.items) for printout in printouts) > 1

    def alike(one: bytes, other: bytes) -> bool:
        return sorted(one) == sorted(other) if several else one == other

    expected = b"".join(printout.text for printout in printouts)
    if alike(expected, actual):
        return Outcome.EQUAL if expected == actual else Outcome.CONSISTENT
    if any(printout.spoiled for printout in printouts):
        return Outcome.NOT_JUDGED
    size = sum(len(piece) + 64 for printout in printouts for piece in printout.pieces)
    if size > SAFE_BYTES or not all(printout.known for printout in printouts):
        return Outcome.OPEN
    is_certain = all(printout.certain for printout in printouts)
    return (
        Outcome.WRONG if is_certain or not alike(NUMBERS.sub(b"", expected), NUMBERS.sub(b"", actual)) else Outcome.OPEN
    )
