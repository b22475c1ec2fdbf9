"""Generates, for each operation and type, the function that gives one lane's slack."""

import itertools
from collections.abc import Sequence

from clverdict.compiler.emit.builder import Builder, V
from clverdict.compiler.emit.operations import open_if
from clverdict.compiler.emit.values import Kit, Pure
from clverdict.compiler.ir import types as t
from clverdict.compiler.plan import Liberties
from clverdict.compiler.runtime import rounding, slack
from clverdict.compiler.runtime.layout import INFINITY
from clverdict.compiler.subset import Library

FUSABLE = ("fmuladd", "mad")
UNSAFE_ULPS, UNSAFE_ABSOLUTE = 8192, 2.0**-11
UNBOUNDED_WHEN_UNSAFE = ("sin", "cos", "tan", "sinpi", "cospi", "tanpi", "pow", "powr", "pown", "rootn", "tanh")
"""With unsafe maths these are bounded only on part of their domain, or through a formula that loses any bound."""


def freedom_of(liberties: Liberties, bits: int) -> int:
    flags = (bits not in liberties.denormals, liberties.unsafe, liberties.finite_only, liberties.unsigned_zero)
    codes = (slack.FLUSHES, slack.UNSAFE, slack.FINITE_ONLY, slack.UNSIGNED_ZERO)
    return sum(code for code, flag in zip(codes, flags, strict=True) if flag)


def allowed_ulps(liberties: Liberties, pure: Pure, bits: int) -> float:
    """The allowed error, plus one for the reference's own."""
    rounds = pure.name in ("fdiv", "sqrt")
    if liberties.unsafe and pure.name in UNBOUNDED_WHEN_UNSAFE:
        return INFINITY
    if liberties.unsafe and pure.ulps:
        return max(pure.ulps, 5 if rounds else UNSAFE_ULPS) + 1
    if not pure.ulps or (rounds and (bits == 64 or (bits == 32 and liberties.exact_division))):
        return 0
    return (
        (pure.half_ulps if bits == 16 and pure.ulps < INFINITY else pure.ulps)
        + 2 * liberties.embedded
        + 0.5
        + 0.5 * (not rounds)
    )


def _apart(b: Builder, one: V, other: V) -> V:
    if one.type.is_float:
        return b.call(slack.distance, one, other)
    return abs((one - other).resize(t.I64, one.type.bits > 1).cast("sitofp", t.DOUBLE))


def _moved(x: V, by: V) -> V:
    if x.type.is_float:
        return (x.resize(t.DOUBLE) + by).resize(x.type)
    return x + by.intrinsic("fptosi.sat", result=t.I64).resize(x.type)


def _body(b: Builder, pure: Pure, kit: Kit, args: Sequence[V], slacks: Sequence[V], liberties: Liberties) -> V:
    result, spread = pure.define(kit, *args), b.slot("double")
    freedom = slack.FLUSHES * pure.name.startswith(("half_", "fast_"))
    reaches = []
    for x, given in zip(args, slacks, strict=True):
        if x.type.is_float:
            reaches.append(b.call(slack.reach, x, given, x.type.bits, freedom | freedom_of(liberties, x.type.bits)))
        else:
            reaches.append(
                (given.test("olt", 0) | given.test("oge", 2.0 ** (x.type.bits - 2))).choose(given.like(INFINITY), given)
            )
    fused = b.const(t.DOUBLE, 0)
    if pure.name in FUSABLE or (pure.name == "fmul" and liberties.contracts):
        product = (args[0] * args[1]).resize(t.DOUBLE)
        fused = b.call(
            slack.product_error, args[0], args[1], product, kit.result.bits, freedom_of(liberties, kit.result.bits)
        )
        if pure.name in FUSABLE:
            step = b.call(rounding.ulp, product, kit.result.bits).intrinsic(
                "maxnum", b.call(rounding.ulp, args[2], kit.result.bits)
            )
            reaches[2] = reaches[2] + fused.nonzero.choose(step.intrinsic("maxnum", fused), 0)
    total = sum(reaches[1:], reaches[0])
    spread.store(open_if(total.nonzero))
    with b.when(total.nonzero & total.test("olt", INFINITY) & b.const(t.BOOL, pure.shape != "rough")):
        probe = pure.probe or pure.define
        centre, widest = probe(kit, *args), total.like(0)
        for signs in itertools.product((-1, 1), repeat=len(args)) if pure.shape != "rough" else ():
            corner = [_moved(x, reach * sign) for x, reach, sign in zip(args, reaches, signs, strict=True)]
            widest = widest.intrinsic("maxnum", _apart(b, probe(kit, *corner), centre))
        if pure.name == "fdiv" or (pure.shape == "smooth" and len(args) > 1):  # a pole or a cut at zero
            for x, reach in list(zip(args, reaches, strict=True))[pure.name == "fdiv" :]:
                widest += open_if(reach.nonzero & abs(x.resize(t.DOUBLE)).test("ole", reach)) if x.type.is_float else 0
        if pure.shape == "smooth":
            scale = abs(result.resize(t.DOUBLE)).intrinsic("maxnum", 1)
            widest = widest * 1.25 + open_if(widest.test("ogt", scale * 0.125) | total.test("ogt", 0.125))
        if kit.result is t.BOOL or pure.probe:
            widest = open_if(widest.nonzero)
        spread.store(widest)
    found = spread.load(t.DOUBLE)
    if pure.extra:
        found += pure.extra(kit, result, args, slacks)
    if not kit.result.is_float:
        return found
    bits = kit.result.bits
    if pure.name == "nextafter":
        found += b.call(slack.flushed_step, args[0], bits, freedom_of(liberties, bits))
    if liberties.unsafe and pure.name in ("fadd", "fsub", "fmul", *FUSABLE):
        term = result if pure.name in ("fmul", *FUSABLE) else args[0]
        found += b.call(slack.reassociated, term, result if pure.name == "fmul" else args[-1], bits)
    elif liberties.unsafe and allowed_ulps(liberties, pure, bits) > UNSAFE_ULPS:
        found += UNSAFE_ABSOLUTE
    ulps = allowed_ulps(liberties, pure, bits)
    found = b.call(slack.settle, result, found, total.nonzero, ulps, bits, freedom | freedom_of(liberties, bits))
    return found + fused if pure.name == "fmul" else found


def slack_function(library: Library, pure: Pure, kit: Kit, kinds: Sequence[t.Type], liberties: Liberties) -> str:
    """Its name. It takes the scalar arguments, then their slack."""
    name = ".".join(("slack", pure.name, str(kit.unsigned), kit.result.text, *(kind.text for kind in kinds)))
    if name not in library.text:
        b = Builder(library)
        args = [V(b, f"%x{index}", kind) for index, kind in enumerate(kinds)]
        slacks = [V(b, f"%s{index}", t.DOUBLE) for index in range(len(kinds))]
        b.lines.append(f"ret {_body(b, pure, kit._replace(b=b), args, slacks, liberties)}")
        header = (
            f"internal double @{name}({', '.join(map(str, args + slacks))}) nounwind noinline memory(none) willreturn"
        )
        library.text[name] = b.function(header)
    return name
