"""Scalar definitions of the maths functions that the C library lacks or defines otherwise.

They run in `double` for `float` and `half`, and in 80 bits for `double`. The special cases are those of OpenCL C,
"Additional Requirements Beyond C99 TC2".
"""

from clverdict.compiler.runtime import libm
from clverdict.compiler.runtime.layout import INFINITY

NAN = float("nan")
PI_HIGH, PI_LOW = 3.141592653589793, 1.2246467991473532e-16
INT_MAX = 2147483647


def pi() -> float:
    return PI_HIGH + PI_LOW


def is_finite(x: float) -> bool:
    return abs(x) < INFINITY


def acospi(x: float) -> float:
    return libm.acos(x) / pi()


def asinpi(x: float) -> float:
    return libm.asin(x) / pi()


def atanpi(x: float) -> float:
    return libm.atan(x) / pi()


def atan2pi(y: float, x: float) -> float:
    return libm.atan2(y, x) / pi()


def sinpi(x: float) -> float:
    whole = libm.rint(x)
    if whole == x:
        return 0.0 * x
    return libm.sin(pi() * (x - whole)) * (-1.0 if libm.fmod(whole, 2.0) else 1.0)


def cospi(x: float) -> float:
    return sinpi(0.5 - abs(libm.remainder(x, 2.0)))


def tanpi(x: float) -> float:
    return sinpi(x) / cospi(x)


def degrees(x: float) -> float:
    return x * (180.0 / pi())


def radians(x: float) -> float:
    return x * (pi() / 180.0)


def rsqrt(x: float) -> float:
    return 1.0 / libm.sqrt(x)


def recip(x: float) -> float:
    return 1.0 / x


def divide(x: float, y: float) -> float:
    return x / y


def fdim(x: float, y: float) -> float:
    return 0.0 if x <= y else x - y


def fmax(x: float, y: float) -> float:
    return y if x < y or x != x else x


def fmin(x: float, y: float) -> float:
    return y if y < x or x != x else x


def maxmag(x: float, y: float) -> float:
    return x if abs(x) > abs(y) else y if abs(y) > abs(x) else fmax(x, y)


def minmag(x: float, y: float) -> float:
    return x if abs(x) < abs(y) else y if abs(y) < abs(x) else fmin(x, y)


def clamp(x: float, low: float, high: float) -> float:
    return fmin(fmax(x, low), high)


def sign(x: float) -> float:
    return 1.0 if x > 0.0 else -1.0 if x < 0.0 else x if x == x else 0.0


def step(edge: float, x: float) -> float:
    return 0.0 if x < edge else 1.0


def smoothstep(low: float, high: float, x: float) -> float:
    t = clamp((x - low) / (high - low), 0.0, 1.0)
    return t * t * (3.0 - 2.0 * t)


def mix(x: float, y: float, a: float) -> float:
    return x + (y - x) * a


def pown(x: float, n: int) -> float:
    return libm.pow_(x, float(n))


def powr(x: float, y: float) -> float:
    if x < 0.0 or x != x or y != y or (not y and x in (0.0, INFINITY)) or (x == 1.0 and not is_finite(y)):
        return NAN
    return libm.pow_(abs(x), y)


def rootn(x: float, n: int) -> float:
    if not n or (x < 0.0 and not n & 1):
        return NAN
    root = libm.pow_(abs(x), 1.0 / n)
    return libm.copysign(root, x) if n & 1 else root


def ldexp(x: float, n: int) -> float:
    return libm.scalbln(x, n)


def ilogb(x: float) -> int:
    return INT_MAX if not is_finite(x) else int(libm.logb(x)) if x else -INT_MAX - 1


def frexp_exponent(x: float) -> int:
    return ilogb(x) + 1 if x and is_finite(x) else 0


def frexp(x: float) -> float:
    return libm.scalbln(x, -frexp_exponent(x))


def fract(x: float) -> float:
    """Before it is kept below 1."""
    return libm.copysign(0.0, x) if not x or abs(x) == INFINITY else x - libm.floor(x)


def modf(x: float) -> float:
    return libm.copysign(0.0 if abs(x) == INFINITY else x - libm.trunc(x), x)


def gamma_sign(x: float) -> int:
    if x > 0.0:
        return 1
    if x == libm.floor(x) or x != x:
        return 0
    return -1 if libm.fmod(libm.floor(x), 2.0) else 1


def quotient_bits(x: float, y: float) -> int:
    """The low seven bits of the rounded quotient, with its sign."""
    if not is_finite(x) or not y or not is_finite(y):
        return 0
    reduced = libm.fmod(abs(x), 128.0 * abs(y))
    bits = int(libm.rint((reduced - libm.remainder(reduced, abs(y))) / abs(y))) & 127
    return -bits if (x < 0.0) != (y < 0.0) else bits
