"""Explicit conversions, with saturation and rounding modes."""

import re

from clverdict.compiler.builtins.integers import saturate
from clverdict.compiler.builtins.real.wide import bits_of, has_sign
from clverdict.compiler.builtins.table import Builtin
from clverdict.compiler.emit.builder import Register
from clverdict.compiler.emit.operations import OPERATIONS, out_of_range
from clverdict.compiler.emit.values import Domain, Kit, Pure
from clverdict.compiler.ir import types as t
from clverdict.compiler.runtime.rounding import precision
from clverdict.findings.facts.builtins import Breach

_TO_WHOLE = {"rte": "rint", "rtz": "trunc", "rtp": "ceil", "rtn": "floor"}
SATURATED_NAN = Domain(
    Breach.SATURATED_NAN,
    lambda k, x: x.test("uno", 0),
    lambda liberties: min(liberties.language, liberties.version) < 310,
)
"""Before OpenCL 3.1, it only should be 0."""


def _beside(x: Register, nearest: Register, unsigned: bool) -> tuple[Register, Register]:
    """Two numbers that compare as x does with its nearest value in another type."""
    if x.type.is_float:
        return x, nearest.resize(x.type.scalar)
    double, cast = x.type.of(t.DOUBLE), "uitofp" if unsigned else "sitofp"
    if x.type.scalar.bits < 64:
        return x.cast(cast, double), nearest.resize(t.DOUBLE)
    upper = (x >> 32).resize(t.I32).cast(cast, double) * 2.0**32
    return x.resize(t.I32).cast("uitofp", double), nearest.resize(t.DOUBLE) - upper


def to_real(mode: str) -> Pure:
    """A directed rounding takes the nearest value, and steps once if that lies on the wrong side."""

    def define(k: Kit, x: Register) -> Register:
        target, source = k.result.scalar, x.type.scalar
        nearest = x.resize(target) if source.is_float else x.cast("uitofp" if k.unsigned else "sitofp", k.result)
        if mode == "rte" or source.bits <= (target.bits if source.is_float else precision(target.bits)):
            return nearest
        exact, rounded = _beside(x, nearest, k.unsigned)
        is_negative, bits = has_sign(nearest), bits_of(nearest)
        downwards = is_negative.like(mode == "rtn") if mode != "rtz" else ~is_negative
        is_wrong = downwards & rounded.test("ogt", exact) | ~downwards & rounded.test("olt", exact)
        stepped = (downwards ^ is_negative).choose(bits - 1, bits + 1)
        return is_wrong.choose(stepped, bits).cast("bitcast", k.result)

    return Pure(f"to_real.{mode}", define, "monotone")


def _to_integer(name: str, unsigned: bool, saturates: bool, mode: str, real: bool) -> Pure:
    def whole(x: Register) -> Register:
        return (x.resize(t.FLOAT) if x.type.scalar is t.HALF else x).intrinsic(_TO_WHOLE[mode])

    def define(k: Kit, x: Register) -> Register:
        if x.type.is_float:
            return OPERATIONS["fptoui" if unsigned else "fptosi"].define(k, whole(x))
        return (
            saturate(x, k.unsigned, k.result.scalar, unsigned)
            if saturates
            else x.resize(k.result.scalar, not k.unsigned)
        )

    def beyond_integer(k: Kit, x: Register) -> Register:
        return out_of_range(whole(x), k.result, unsigned)

    def beyond_signed(k: Kit, x: Register) -> Register:
        """C99 6.3.1.3 fixes the result only for an unsigned target."""
        return saturate(x, k.unsigned, k.result.scalar, False).test("ne", define(k, x))

    if saturates:
        return Pure(name, define, "monotone", domains=(SATURATED_NAN,) if real else ())
    if real:
        return Pure(name, define, "monotone", domains=(Domain(Breach.BEYOND_INTEGER, beyond_integer),))
    domains = () if unsigned else (Domain(Breach.BEYOND_SIGNED, beyond_signed),)
    return Pure(name, define, "monotone", bits="moved", domains=domains)


def find(name: str, real: bool) -> Builtin | None:
    if cast := re.match(r"llvm\.(fpto[su]i)\.sat\.", name):  # the front end has clang write casts so
        return OPERATIONS[cast[1]]
    found = re.fullmatch(r"convert_([a-z]+)\d*(_sat)?(?:_(rt[ezpn]))?", name)
    if not found:
        return None
    if found[1] in ("float", "double", "half"):
        return to_real(found[3] or "rte")
    return _to_integer(name, found[1][0] == "u", bool(found[2]), found[3] or "rtz", real)
