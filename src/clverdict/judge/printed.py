"""Compares what a driver printed with what its launches must print."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from clverdict.reference.launch.printing import Printout

NUMBERS = re.compile(rb"[-+.,\dA-Fa-fxX ]")
SHOWN = 3
SAFE_BYTES = 1 << 19
"""A driver may drop output once its buffer is full, and the smallest buffer allowed holds 1 MiB of records."""


def is_allowed(printouts: Sequence[Printout], actual: bytes) -> bool:
    expected = b"".join(printout.text for printout in printouts)
    size = sum(len(piece) + 64 for printout in printouts for piece in printout.pieces)
    if expected == actual or not all(printout.known for printout in printouts) or size > SAFE_BYTES:
        return True
    if not all(printout.certain for printout in printouts):
        expected, actual = NUMBERS.sub(b"", expected), NUMBERS.sub(b"", actual)
    several = sum(len(printout.items) for printout in printouts) > 1
    return sorted(expected) == sorted(actual) if several else expected == actual


def side_by_side(printouts: Sequence[Printout], actual: bytes) -> list[str]:
    """The first lines that only one side has."""
    ours, theirs = b"".join(printout.text for printout in printouts).splitlines(), actual.splitlines()
    missing, extra = (
        [line for line in one if line not in other] for one, other in ((ours, set(theirs)), (theirs, set(ours)))
    )
    lines = []
    for pair in list(zip_longest(missing, extra))[:SHOWN]:
        for label, line in zip(("expected", "actual  "), pair, strict=True):
            lines.append(f"{label}  {'(nothing)' if line is None else repr(line.decode(errors='replace'))}")
    return lines or [f"expected {len(ours):,} lines, and got {len(theirs):,}, or the same ones in another order"]
