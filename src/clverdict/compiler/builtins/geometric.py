"""Geometric functions, computed wide enough that no square overflows."""

from collections.abc import Callable, Sequence
from functools import reduce

from clverdict.compiler.builtins.real.powers import norm
from clverdict.compiler.builtins.real.wide import Wide, in_range, is_regular, split
from clverdict.compiler.builtins.table import Builtin
from clverdict.compiler.emit.builder import Register
from clverdict.compiler.emit.operations import open_if
from clverdict.compiler.emit.values import Across, Domain, Kit
from clverdict.compiler.ir import types as t
from clverdict.compiler.runtime import rounding
from clverdict.compiler.runtime.layout import INFINITY
from clverdict.findings.facts.builtins import Breach

Slack = Callable[[Kit, Register, Sequence[Register], Sequence[Register]], Register]
SQUARABLE = {16: (2.0**-2, 2.0**6), 32: (2.0**-50, 2.0**62), 64: (2.0**-480, 2.0**510)}
"""Between these, a sum of four squares neither overflows nor loses digits to subnormals."""


def _sum(terms: Sequence[Register]) -> Register:
    return reduce(Register.__add__, terms)


def _dot(k: Kit, a: Register, b: Register) -> Register:
    if k.result is t.DOUBLE:
        return _sum((a * b).lanes())
    products = (a.resize(t.DOUBLE) * b.resize(t.DOUBLE)).lanes()
    return _sum([_sum(products[at : at + 2]) for at in range(0, len(products), 2)]).resize(k.result)


def _cross(k: Kit, a: Register, b: Register) -> Register:
    def turned(x: Register, by: int) -> Wide:
        return Wide.of(x.shuffle([(lane + by) % 3 for lane in range(x.type.count)]))

    first, second = turned(a, 1) * turned(b, 2), turned(a, 2) * turned(b, 1)
    result = (first - second).rounded_or(first.high - second.high).resize(k.result.scalar)
    return result.insert(3, result[0].like(0)) if k.result.count == 4 else result


def _normalize(k: Kit, x: Register) -> Register:
    infinite = abs(x).test("oeq", INFINITY)
    given = Wide.of(infinite.any.choose(infinite.choose(x.like(1).intrinsic("copysign", x), x * 0), x))
    lanes, exponent = in_range(given.lanes())
    length = norm(lanes).each(lambda part: part.splat(x.type))
    if exponent:  # each lane keeps its own exponent, since it may be far below the largest
        fraction, own = split(given.high)
        unit = is_regular(given.high).choose(
            (given.like(fraction) / length).rounded((own - exponent.splat(x.type)).intrinsic("smax", -1100)),
            given.high / length.high,
        )
    else:
        unit = (given / length).rounded()
    return length.high.test("oeq", 0).choose(x, unit.resize(k.result.scalar))


def _products(roundings: Callable[[int], int]) -> Slack:
    def slack(k: Kit, result: Register, args: Sequence[Register], reaches: Sequence[Register]) -> Register:
        bits = k.result.scalar.bits
        a, b = (abs(arg).reduce("fmax") for arg in args)
        da, db = (_sum(reach.lanes()) for reach in reaches)
        largest = (a + da).intrinsic("maxnum", b + db)
        epsilon = 2.0 ** (1 - rounding.precision(min(bits, 32)))  # the table for double has FLT_EPSILON too
        error = largest * largest * (roundings(args[0].type.count) * epsilon)
        overflows = ((a + da) * (b + db) * 4).test("uge", rounding.largest(bits))
        return a * db + b * da + da * db + error + 4 * rounding.smallest_normal(bits) + open_if(overflows)

    return slack


def _lengths(ulps: Callable[[int], float], fast: bool, unit: bool = False) -> Slack:
    def slack(k: Kit, result: Register, args: Sequence[Register], reaches: Sequence[Register]) -> Register:
        bits, spread = k.result.scalar.bits, _sum([lane for reach in reaches for lane in reach.lanes()])
        largest = abs(args[0] - args[1] if len(args) > 1 else args[0]).reduce("fmax")
        if unit:
            spread = spread.nonzero.choose(spread * 4 / largest, 0)
        if fast or k.unsafe:  # the squares are in the type itself, where they may overflow or vanish
            lowest, highest = SQUARABLE[bits]
            tiny = largest.test("olt", lowest)
            spread += open_if(largest.test("ugt", highest) | (tiny if unit and k.unsafe else tiny & largest.nonzero))
        if not unit:  # beside a NaN, an infinite lane may decide, as it does in hypot
            lanes = abs(args[0] - args[1] if len(args) > 1 else args[0])
            spread += open_if(lanes.test("oeq", INFINITY).any & lanes.test("uno", 0).any)
        allowed = (ulps(args[0].type.count) + (8192.5 if fast else 0.5)) * (2 if bits == 64 else 1)
        return k.b.spread(k.result, lambda lane: k.b.call(rounding.ulp, lane, bits) * allowed + spread, result)

    return slack


def _norm(k: Kit, x: Wide) -> Register:
    lanes, exponent = in_range(x.lanes())
    return norm(lanes).rounded(exponent).resize(k.result)


def _length(k: Kit, x: Register) -> Register:
    return _norm(k, Wide.of(x))


def _distance(k: Kit, a: Register, b: Register) -> Register:
    return _norm(k, Wide.of(a) - Wide.of(b))


def _squares_overflow(k: Kit, x: Register) -> Register:
    wide = x.resize(t.DOUBLE)
    return _sum((wide * wide).lanes()).test("ogt", rounding.largest(32))


_TABLE = {
    "dot": Across(_dot, _products(lambda n: 2 * n)),
    "cross": Across(_cross, _products(lambda n: 4), 3),
    "length": Across(_length, _lengths(lambda n: 2.75 + 0.5 * n, fast=False)),
    "distance": Across(_distance, _lengths(lambda n: 2.5 + 2 * n, fast=False)),
    "normalize": Across(_normalize, _lengths(lambda n: 2 + n, fast=False, unit=True)),
    "fast_length": Across(_length, _lengths(lambda n: n - 0.5, fast=True)),
    "fast_distance": Across(_distance, _lengths(lambda n: 2 * n - 0.5, fast=True)),
    "fast_normalize": Across(
        _normalize,
        _lengths(lambda n: n, fast=True, unit=True),
        domains=(Domain(Breach.SQUARES_OVERFLOW, _squares_overflow),),
    ),
}


def find(name: str) -> Builtin | None:
    return _TABLE.get(name)
