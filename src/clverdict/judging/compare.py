"""Holds a driver's bytes to the reference's, bit by bit where those are determined and within slack elsewhere."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clverdict.compiler.runtime import layout
from clverdict.reference.storage import Contents

Mask = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
FORM_CODES = {layout.FORM_I8: "b", layout.FORM_I16: "h", layout.FORM_I32: "i", layout.FORM_I64: "q"}
FORM_CODES |= {layout.FORM_F16: "e", layout.FORM_F32: "f", layout.FORM_F64: "d"}
PIECE = 1 << 16


def as_bytes(data: bytes | memoryview) -> Bytes:
    return np.frombuffer(data, np.uint8)


def differing(expected: Contents, actual: bytes | memoryview) -> Mask:
    """The bytes in which a defined bit differs."""
    if expected.undefined is None:
        return np.asarray(as_bytes(expected.data) != as_bytes(actual))
    bits = as_bytes(expected.data) ^ as_bytes(actual)
    bits |= expected.undefined
    return np.asarray(np.not_equal(bits, expected.undefined, out=bits.view(bool)))


def _within(ours: NDArray[Any], theirs: NDArray[Any], slack: NDArray[Any]) -> Mask:
    with np.errstate(all="ignore"):
        if ours.dtype.kind == "i":
            return np.asarray(np.abs((ours - theirs).astype(np.float64)) <= slack)
        a, b = ours.astype(np.float64), theirs.astype(np.float64)
        # Infinity lies one ulp past the largest value. A double can hold half of that.
        edge = 2.0 ** (np.finfo(ours.dtype).maxexp - 1)
        halves = np.abs(np.clip(a / 2, -edge, edge) - np.clip(b / 2, -edge, edge))
        distance = np.where(np.isinf(a) | np.isinf(b), 2 * halves, np.abs(a - b))
        return np.asarray((distance <= slack) | (np.isnan(a) & np.isnan(b)))


def _are_beyond(expected: Contents, actual: bytes | memoryview, offsets: NDArray[np.intp]) -> Mask:
    """Whether the elements that hold these differing bytes lie beyond their slack."""
    assert expected.slack is not None and expected.forms is not None
    beyond, forms = expected.slack[offsets] == 0, expected.forms[offsets] & layout.CERTAIN - 1
    for form, code in FORM_CODES.items():
        size = np.dtype(code).itemsize
        if not len(own := np.flatnonzero((forms >= form) & (forms < form + size))):
            continue
        starts = offsets[own] - (forms[own] - form)
        fits = (starts >= 0) & (starts + size <= len(actual))
        own, spans = own[fits], starts[fits, None] + np.arange(size)
        slack, ends = expected.slack[spans[:, 0]], expected.forms[spans[:, [0, -1]]] & layout.CERTAIN - 1
        is_bounded = (slack > 0) & (slack < np.inf) & (ends == (form, form + size - 1)).all(1)
        if expected.undefined is not None:
            is_bounded &= ~expected.undefined[spans].any(1)
        ours, theirs = (as_bytes(data)[spans].view(code).ravel() for data in (expected.data, actual))
        beyond[own] |= is_bounded & ~_within(ours, theirs, slack)
    return np.asarray(beyond)


def wrong(expected: Contents, actual: bytes | memoryview) -> Mask:
    """The bytes that no legal execution gives. It looks at the slack only where bytes differ."""
    found = differing(expected, actual)
    for start in range(0, len(found), PIECE) if expected.slack is not None and expected.forms is not None else ():
        if len(offsets := np.flatnonzero(found[start : start + PIECE]) + start):
            found[offsets] = _are_beyond(expected, actual, offsets)
    return found
