"""Rounding to a narrower floating-point format, and the size of an ulp."""

from clverdict.compiler.runtime import libm
from clverdict.compiler.runtime.layout import INFINITY

TO_EVEN, TO_ZERO, UP, DOWN = range(4)
TINY = 2.2250738585072014e-308
"""The slack of a value that is determined but for its bits: a NaN, or a zero of either sign."""


def precision(bits: int) -> int:
    return 53 if bits == 64 else 24 if bits == 32 else 11


def max_exponent(bits: int) -> int:
    return 1023 if bits == 64 else 127 if bits == 32 else 15


def largest(bits: int) -> float:
    return libm.scalbln(2.0 - libm.scalbln(1.0, 1 - precision(bits)), max_exponent(bits))


def smallest_normal(bits: int) -> float:
    return libm.scalbln(1.0, 1 - max_exponent(bits))


def ulp(x: float, bits: int) -> float:
    exponent = int(libm.logb(min(max(abs(x), smallest_normal(bits)), largest(bits)))) if x == x else 0
    return libm.scalbln(1.0, exponent + 1 - precision(bits))


def to_integer(x: float, mode: int) -> float:
    if mode == TO_EVEN:
        return libm.rint(x)
    return libm.trunc(x) if mode == TO_ZERO else libm.ceil(x) if mode == UP else libm.floor(x)


def round_to(x: float, bits: int, mode: int) -> float:
    """A value that the format holds exactly."""
    if x - x != 0.0:
        return x
    step = ulp(x, bits)
    rounded = to_integer(x / step, mode) * step
    if abs(rounded) <= largest(bits):
        return rounded
    overflows = mode == TO_EVEN or mode == (UP if x > 0.0 else DOWN)
    return libm.copysign(INFINITY if overflows else largest(bits), x)
