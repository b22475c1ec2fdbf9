"""Every overload of the built-in functions and operators that compute a value from values.

Most work lane by lane, so that all their widths have one scalar `twin`, and the reference need compute only that.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from clverdict.compiler.builtins import maths
from clverdict.compiler.target import Target
from clverdict.probing.numbers import INTEGERS, REALS, WIDTHS, Pool, signed, size_of, suffix, unsigned, vector

VECTORS, POWERS = WIDTHS[1:], (2, 4, 8, 16)
MODES = ("", "_rte", "_rtz", "_rtp", "_rtn")
BINARY = (
    "atan2 atan2pi hypot fdim pow powr fmod remainder copysign nextafter fmax fmin maxmag minmag max min step divide"
)
TERNARY = "fma mad clamp smoothstep"
OF_HALF_PRECISION = "cos divide exp exp2 exp10 log log2 log10 powr recip rsqrt sin sqrt tan"
WITH_SCALARS = {"fmax": (1,), "fmin": (1,), "max": (1,), "min": (1,), "clamp": (1, 2), "mix": (2,), "ldexp": (1,)}
WITH_SCALARS |= {"step": (0,), "smoothstep": (0, 1)}
"""The operands that may be scalars beside vectors."""
OF_INTEGERS = {
    1: "clz popcount abs",
    2: "abs_diff add_sat sub_sat hadd rhadd max min mul_hi rotate",
    3: "mad_hi mad_sat clamp",
}
TESTS = {
    1: "isnan isinf isfinite isnormal signbit",
    2: "isequal isnotequal isgreater isgreaterequal isless islessequal islessgreater isordered isunordered",
}


class Operand(NamedTuple):
    kind: str
    pool: Pool = "any"
    lanes: int = 0
    """0 for the overload's own width."""
    is_repeated: bool = False
    """Each value fills whole vectors of every width, so that a scalar can stand for them."""


class Overload(NamedTuple):
    feature: str
    result: str
    operands: tuple[Operand, ...]
    statement: str
    """It computes `r` from `a`, `b` and `c`, or stores it through `R`. `A` and `R` point to this work-item's first
    element of `a` and of `r` in global memory."""
    width: int = 1
    is_scalar_result: bool = False
    twin: "Overload | None" = None
    """A cheaper one that gives the same elements."""
    is_modern: bool = False
    """It needs OpenCL C 2.0 or later."""

    @property
    def kind(self) -> str:
        """The type by which users tell it from the feature's other overloads."""
        return self.operands[0].kind

    @property
    def lanes(self) -> int:
        """Of the result."""
        return 1 if self.is_scalar_result else self.width


def _lanewise(
    feature: str,
    result: str,
    operands: Iterable[Operand | str],
    statement: str = "",
    twin: str = "",
    widths: Iterable[int] = WIDTHS,
) -> Iterator[Overload]:
    """`$` stands for the width. The default statement calls the feature."""
    listed = tuple(Operand(one) if isinstance(one, str) else one for one in operands)
    statement = statement or f"r = {feature}({', '.join('abc'[: len(listed)])});"
    scalar = Overload(
        feature, result, tuple(one._replace(lanes=0) for one in listed), (twin or statement).replace("$", "")
    )
    for width in widths:
        yield Overload(feature, result, listed, statement.replace("$", suffix(width)), width, twin=scalar)


def _function(name: str, result: str, *operands: Operand | str) -> Iterator[Overload]:
    listed = [Operand(one) if isinstance(one, str) else one for one in operands]
    yield from _lanewise(name, result, listed)
    if scalars := WITH_SCALARS.get(name):
        mixed = (one._replace(lanes=1, is_repeated=True) if at in scalars else one for at, one in enumerate(listed))
        yield from _lanewise(name, result, mixed, widths=VECTORS)


def _test(feature: str, kind: str, count: int, expression: str) -> Iterator[Overload]:
    """True is 1 in a scalar, and has all bits set in a vector."""
    twin = f"r = -({expression});"
    yield from _lanewise(feature, signed(kind), [kind] * count, twin, twin, [1])
    yield from _lanewise(feature, signed(kind), [kind] * count, f"r = {expression};", twin, VECTORS)


def _second_results(kind: str) -> Iterator[Overload]:
    """The second result goes to a private variable, and straight to global memory."""
    listed = {"sincos": kind, "fract": kind, "modf": kind, "frexp": "int", "lgamma_r": "int", "remquo": "int"}
    for name, other in listed.items():
        given = "a, b" if name == "remquo" else "a"
        operands, private = [kind] * len(given.split()), f"{name}({given}, &r);"
        yield from _lanewise(name, kind, operands, f"{other}$ s; r = {name}({given}, &s);")
        yield from _lanewise(name, other, operands, private)
        yield from _lanewise(name, other, operands, f"{name}({given}, (global {other}$ *)R);", private, (1, 4))


def _geometric(kind: str) -> Iterator[Overload]:
    tame = Operand(kind, "tame")
    counts = {"dot": 2, "length": 1, "distance": 2, "normalize": 1, "cross": 2}
    counts |= {"fast_length": 1, "fast_distance": 2, "fast_normalize": 1} if kind == "float" else {}
    for name, count in counts.items():
        statement, is_scalar = f"r = {name}({', '.join('ab'[:count])});", not name.endswith(("normalize", "cross"))
        for width in (3, 4) if name == "cross" else (1, 2, 3, 4):
            yield Overload(name, kind, (tame,) * count, statement, width, is_scalar)
            if name in ("length", "normalize"):  # they must not overflow on the way
                yield Overload(name, kind, (Operand(kind),), statement, width, is_scalar)


def _of_reals(kind: str) -> Iterator[Overload]:
    own = [name for name in maths.PURE if name not in ("nan", "ilogb", "ldexp", "pown", "rootn", "mix")]
    loose = [f"{way}_{name}" for way in ("half", "native") for name in OF_HALF_PRECISION.split()]
    for name in own + loose * (kind == "float"):
        plain = name.rpartition("_")[2]
        yield from _function(name, kind, *[kind] * (3 if plain in TERNARY.split() else 1 + (plain in BINARY.split())))
    for name in ("ldexp", "pown", "rootn"):
        yield from _function(name, kind, kind, Operand("int", "small"))
    yield from _function("mix", kind, Operand(kind, "tame"), Operand(kind, "tame"), Operand(kind, "unit"))
    yield from _function("ilogb", "int", kind)
    yield from _lanewise("nan", kind, [unsigned(kind)])
    yield from _second_results(kind)
    yield from _geometric(kind)
    for sign in "+-*/":
        yield from _lanewise(f"operator {sign}", kind, (kind, kind), f"r = a {sign} b;")
    for count, names in TESTS.items():
        for name in names.split():
            yield from _test(name, kind, count, f"{name}({', '.join('ab'[:count])})")


def _of_integers(kind: str, target: Target) -> Iterator[Overload]:
    for count, names in OF_INTEGERS.items():
        for name in names.split():
            yield from _function(name, unsigned(kind) if name.startswith("abs") else kind, *[kind] * count)
    if max(target.languages, default=0) >= 200:
        yield from (one._replace(is_modern=True) for one in _function("ctz", kind, kind))
    for sign in "/%":
        yield from _lanewise(f"operator {sign}", kind, (kind, Operand(kind, "divisor")), f"r = a {sign} b;")
    for sign in ("<<", ">>"):  # a scalar is promoted before it is shifted, and a vector is not
        twin = f"r = ({kind})(({unsigned(kind) if sign == '<<' else kind})a {sign} (b & {8 * size_of(kind) - 1}));"
        yield from _lanewise(f"operator {sign}", kind, (kind, kind), f"r = a {sign} b;", twin, VECTORS)
        yield from _lanewise(f"operator {sign}", kind, (kind, kind), f"r = a {sign} b;", widths=[1])
    if kind == unsigned(kind):
        for sign in "+-*":
            twin = f"r = (ulong)a {sign} b;"
            yield from _lanewise(f"operator {sign}", kind, (kind, kind), f"r = a {sign} b;", twin, VECTORS)
    if wider := {"char": "short", "short": "int", "int": "long"}.get(signed(kind)):
        yield from _function("upsample", "u" * (kind == unsigned(kind)) + wider, kind, unsigned(kind))
    if signed(kind) == "int":
        yield from _function("mul24", kind, *[Operand(kind, "narrow")] * 2)
        yield from _function("mad24", kind, *[Operand(kind, "narrow")] * 3)
    for name, width in product(("any", "all"), WIDTHS) if kind == signed(kind) else ():
        sign = "&" if name == "any" else "|"  # or many lanes would always give the same answer
        given = "a" if width < 4 else f"as_{vector(kind, width)}(b {sign} b << 1 {sign} b << 2)"
        yield Overload(name, "int", (Operand(kind), Operand(unsigned(kind))), f"r = {name}({given});", width, True)


def _of_extensions(kind: str, target: Target) -> Iterator[Overload]:
    count = Operand("uint", "bits", 1, is_repeated=True)
    if "cl_khr_extended_bit_ops" in target.extensions:
        yield from _function("bit_reverse", kind, kind)
        yield from _lanewise("bitfield_insert", kind, (kind, kind, count), "r = bitfield_insert(a, b, c, 3);")
        yield from _lanewise("bitfield_extract_signed", signed(kind), (kind, count, count))
        yield from _lanewise("bitfield_extract_unsigned", unsigned(kind), (kind, count, count))
    if size_of(kind) == 1 and "__opencl_c_integer_dot_product_input_4x8bit" in target.features:
        for other in ("char", "uchar"):
            result = "uint" if kind == other == "uchar" else "int"
            operands = (Operand(kind), Operand(other), Operand(result, lanes=1))
            yield Overload("dot", result, operands[:2], "r = dot(a, b);", 4, True, is_modern=True)
            yield Overload("dot_acc_sat", result, operands, "r = dot_acc_sat(a, b, c);", 4, True, is_modern=True)


def _moves(kind: str) -> Iterator[Overload]:
    """A vector that is loaded or stored is aligned only as its elements are."""
    for width in VECTORS:
        array, lanes = f"{kind} t[{width + 1}];", range(width)
        fill = " ".join(f"t[{lane + 1}] = a.s{lane:x};" for lane in lanes)
        gather = f"r = ({kind}$)({', '.join(f't[{lane + 1}]' for lane in lanes)});"
        for feature, statement in (
            ("vload", "r = vload$(i, A - $ * i);"),
            ("vload", f"{array} {fill} r = vload$(0, t + 1);"),
            ("vstore", "vstore$(a, i, R - $ * i);"),
            ("vstore", f"{array} vstore$(a, 0, t + 1); {gather}"),
        ):
            yield from _lanewise(feature, kind, [kind], statement, "r = a;", [width])


def _of_any(kind: str) -> Iterator[Overload]:
    for mask in (signed(kind), unsigned(kind)):
        yield from _lanewise("select", kind, (kind, kind, mask), widths=[1])
        twin = f"r = as_{signed(kind)}(c) < 0 ? b : a;"
        yield from _lanewise("select", kind, (kind, kind, mask), twin=twin, widths=VECTORS)
    yield from _function("bitselect", kind, kind, kind, kind)
    for sign in ("<", "<=", "==", "!="):
        yield from _test(f"operator {sign}", kind, 2, f"a {sign} b")
    for given, width in product(POWERS, POWERS):
        source, picks = Operand(kind, lanes=given), Operand(unsigned(kind))
        yield Overload("shuffle", kind, (source, picks), "r = shuffle(a, b);", width)
        yield Overload("shuffle2", kind, (source, source, picks), "r = shuffle2(a, b, c);", width)
    yield from _moves(kind)


def _conversions(source: str, kinds: Iterable[str]) -> Iterator[Overload]:
    for target, mode in product(kinds, MODES):
        is_exact = target not in REALS and source not in REALS
        for saturation in ("",) if target in REALS else ("", "_sat"):
            feature = f"convert_{'real' if target in REALS else 'integer'}{saturation}"
            feature += f" of {'a real' if source in REALS else 'an integer'}"
            rounding = "" if is_exact else mode or ("_rte" if target in REALS else "_rtz")
            statement, twin = (f"r = convert_{target}${saturation}{one}(a);" for one in (mode, rounding))
            yield from _lanewise(feature, target, [source], statement, twin)


def _halves(kind: str) -> Iterator[Overload]:
    """`half` as a format of storage, which needs no extension."""
    for width in WIDTHS if kind == "float" else ():
        twin = "r = vload_half(0, (global const half *)A);"
        for name in ("vload_half", "vloada_half")[: 1 + (width in POWERS)]:
            statement = f"r = {name}$(i, (global const half *)A - {width} * i);"
            yield from _lanewise("vload_half", "float", ["ushort"], statement, twin, [width])
    if kind == "float":  # three aligned halves take the room of four
        statement = "r = vloada_half3(i, (global const half *)A - 4 * i);"
        yield Overload("vload_half", "float", (Operand("ushort", lanes=4),), statement, 3)
    for mode in MODES:
        statement = f"ushort4 t; vstorea_half3{mode}(a, 0, (private half *)&t); r = t.xyz;"
        yield Overload("vstore_half", "ushort", (Operand(kind),), statement, 3)
    for width, mode in product(WIDTHS, MODES):
        twin = f"vstore_half{mode or '_rte'}(a, 0, (global half *)R);"
        for name in ("vstore_half", "vstorea_half")[: 1 + (width in POWERS)]:
            statement = f"{name}${mode}(a, i, (global half *)R - {width} * i);"
            yield from _lanewise("vstore_half", "ushort", [kind], statement, twin, [width])


@lru_cache(maxsize=4)
def catalogue(target: Target) -> list[Overload]:
    reals = [kind for kind, extension in REALS.items() if not extension or extension in target.extensions]
    found = [one for kind in reals for one in _of_reals(kind)]
    found += [one for kind in reals if kind != "half" for one in _halves(kind)]
    found += [one for kind in INTEGERS for one in (*_of_integers(kind, target), *_of_extensions(kind, target))]
    kinds = (*reals, *INTEGERS)
    return found + [one for kind in kinds for one in (*_of_any(kind), *_conversions(kind, kinds))]
