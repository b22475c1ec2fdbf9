"""Reads memory as numbers, a few at a time, so that weighing needs little memory however large the data is."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clverdict.judging.compare import Mask
from clverdict.judging.shelf import Shelved

Bits = NDArray[Any]
"""Elements as unsigned integers."""
Values = NDArray[np.float64]
Index = NDArray[np.intp]
"""The places of some elements, each greater than the one before."""
BLOCK = 1 << 15
"""Elements that are handled at once. Their arrays stay in the processor's cache."""


def blocks(mask: Mask) -> Iterator[Index]:
    """Where it is set, in pieces of about a block."""
    gathered, count = [], 0
    for start in range(0, len(mask), BLOCK):
        gathered.append(np.flatnonzero(mask[start : start + BLOCK]) + start)
        count += len(gathered[-1])
        if count >= BLOCK // 2 or (count and start + BLOCK >= len(mask)):
            yield np.concatenate(gathered)
            gathered, count = [], 0


def take(data: Shelved, code: "np.dtype[Any]", index: Index) -> NDArray[Any]:
    """These items of an array on the shelf."""
    found, done = np.empty(len(index), code), 0
    while done < len(index):
        first = int(index[done])
        end = int(index.searchsorted(first + 2 * BLOCK))
        span = np.frombuffer(data.read(first * code.itemsize, (int(index[end - 1]) + 1 - first) * code.itemsize), code)
        found[done:end] = span if len(span) == end - done else span[index[done:end] - first]
        done = end
    return found


class Elements:
    """The type of some memory's elements. Where none is known, each word is a float if it looks like one."""

    def __init__(self, code: str, size: int) -> None:
        self.type = np.dtype(code or "f")
        if size % self.type.itemsize:
            self.type = np.dtype("B")
        self.size, self.count = self.type.itemsize, size // self.type.itemsize
        self.unsigned, self.signed = np.dtype(f"u{self.size}"), np.dtype(f"i{self.size}")
        self.may_be_real = self.type.kind == "f"
        self.is_guessed = self.may_be_real and not code

    def bits(self, data: bytes | memoryview) -> Bits:
        return np.frombuffer(data, self.unsigned)

    def are_real(self, *versions: Bits) -> Mask:
        if not self.is_guessed:
            return np.full(len(versions[0]), self.may_be_real)
        return np.asarray(np.logical_or.reduce([(bits >> 23 & 255) - 64 < 127 for bits in versions]))

    def numbers(self, bits: Bits, is_real: Mask) -> NDArray[Any]:
        """In the narrowest type that holds them."""
        own = bits.view(self.type)
        return np.where(is_real, own, bits.view(self.signed)) if self.is_guessed and not is_real.all() else own

    def values(self, bits: Bits, is_real: Mask) -> Values:
        return self.numbers(bits, is_real).astype(np.float64)

    def distance(self, first: Bits, second: Bits, is_real: Mask) -> Values:
        """Two NaNs are alike. The least bit parts two zeroes, and an infinity from the largest number."""
        if not self.may_be_real and self.size >= 4:  # they wrap, and float64 cannot hold all of them
            return np.asarray(np.abs((first - second).view(self.signed).astype(np.float64)))
        a, b = self.values(first, is_real), self.values(second, is_real)
        gap = np.abs(a - b)
        if self.may_be_real and len(odd := np.flatnonzero(~(gap < np.inf) | ((gap == 0) & (first != second)))):
            a, b = a[odd], b[odd]
            is_last_step = (np.minimum(np.abs(a), np.abs(b)) == np.finfo(self.type).max) & (np.sign(a) == np.sign(b))
            gap[odd] = np.where(is_last_step | (a == b), np.finfo(np.float64).tiny, np.inf)
            gap[odd[(first[odd] == second[odd]) | (np.isnan(a) & np.isnan(b))]] = 0
        return np.asarray(gap)

    def ulps(self, magnitude: Values, is_real: Mask) -> Values:
        """0 for an integer."""
        if not self.may_be_real:
            return np.zeros_like(magnitude)
        limits = np.finfo(self.type)
        return np.where(is_real, np.maximum(magnitude * float(limits.eps), float(limits.smallest_subnormal)), 0.0)

    def offsets(self, index: Index) -> Index:
        """Of the bytes of these elements, a row for each."""
        return np.asarray(index[:, None] * self.size + np.arange(self.size))
