"""Other ways to compute a built-in function: by its definition, lane by lane, or with other types.

Each puts definitions before the source, and sends the calls there. The reference's compiler says which overloads the
source uses.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from clverdict.compiler.ir.mangling import demangle

DECLARED = re.compile(r"^declare [^@]*@(_Z\w+)\((.*)\)", re.M)
INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long"}
REALS = {16: "half", 32: "float", 64: "double"}
LETTERS = "abcd"


class Number(NamedTuple):
    scalar: str
    lanes: int

    @property
    def name(self) -> str:
        return f"{self.scalar}{self.lanes if self.lanes > 1 else ''}"


class Overload(NamedTuple):
    function: str
    parameters: tuple[Number, ...]


Body = Callable[[Overload], str | None]
"""An expression of `a`, `b` and so on, in which `T` is the first one's type and `R` the result's.

The integers' definitions also have `U`, which is `T` without a sign; `W`, twice as wide; and `S` and `V`, which are `W`
with a sign and without. `AS_` reinterprets, and `TO_` converts."""

OF_INTEGERS = {
    "abs": "AS_U(a < (T)0 ? (T)AS_T((U)((U)0 - AS_U(a))) : a)",
    "abs_diff": "a > b ? (U)(AS_U(a) - AS_U(b)) : (U)(AS_U(b) - AS_U(a))",
    "hadd": "(a >> 1) + (b >> 1) + (a & b & (T)1)",
    "rhadd": "(a >> 1) + (b >> 1) + ((a | b) & (T)1)",
    "mul24": "a * b",
    "mad24": "a * b + c",
    "mad_hi": "AS_T((U)(AS_U(mul_hi(a, b)) + AS_U(c)))",
    "mul_hi": "TO_T((TO_W(a) * TO_W(b)) >> BITS)",
    "add_sat": "SATURATE_T(TO_S(a) + TO_S(b))",
    "sub_sat": "SATURATE_T(TO_S(a) - TO_S(b))",
    "mad_sat": "SATURATE_T(TO_W(a) * TO_W(b) + TO_W(c))",
    "rotate": "AS_T((U)(AS_U(a) << (AS_U(b) & (U)(BITS - 1)) | AS_U(a) >> (((U)BITS - AS_U(b)) & (U)(BITS - 1))))",
    "popcount": "(T)BITS - popcount((T)~a)",
    "ctz": "popcount(AS_T((U)(~AS_U(a) & (AS_U(a) - (U)1))))",
    "clz": "(T)BITS - popcount(AS_T((U)(SMEARED)))",
    "upsample": "AS_W((V)(TO_V(AS_U(a)) << BITS | TO_V(b)))",
    "bitselect": "(a & ~c) | (b & c)",
}
OF_REALS = {
    "mad": "a * b + c",
    "mix": "a + (b - a) * c",
    "step": "b < a ? (R)0 : (R)1",
    "sign": "a > (T)0 ? (T)1 : a < (T)0 ? (T)-1 : a == a ? a : (T)0",
    "fabs": "copysign(a, (T)1)",
    "fmin": "a != a ? (T)b : (T)b < a ? (T)b : a",
    "fmax": "a != a ? (T)b : (T)b > a ? (T)b : a",
    "fdim": "a <= b ? (T)0 : a - b",
    "floor": "-ceil(-a)",
    "ceil": "-floor(-a)",
    "trunc": "copysign(floor(fabs(a)), a)",
    "rsqrt": "(T)1 / sqrt(a)",
    "powr": "pow(a, b)",
    "isnan": "a != a",
    "isinf": "fabs(a) == (T)INFINITY",
    "isfinite": "fabs(a) < (T)INFINITY",
    **{
        f"is{name}": f"a {sign} b"
        for name, sign in (("equal", "=="), ("notequal", "!="), ("less", "<"), ("greater", ">"))
    },
    **{f"is{name}equal": f"a {sign}= b" for name, sign in (("less", "<"), ("greater", ">"))},
    **{
        f"{prefix}_{name}": text
        for prefix in ("native", "half")
        for name, text in (("divide", "a / b"), ("recip", "(T)1 / a"))
    },
}
OF_ALL = {
    "min": "(T)b < a ? (T)b : a",
    "max": "a < (T)b ? (T)b : a",
    "clamp": "a < (T)b ? (T)b : a > (T)c ? (T)c : a",
    "select": "c ? b : a",
}
SYNONYMS = {
    "get_global_id": "get_group_id(a) * get_local_size(a) + get_local_id(a) + get_global_offset(a)",
    "get_local_id": "(get_global_id(a) - get_global_offset(a)) % get_local_size(a)",
    "get_group_id": "(get_global_id(a) - get_global_offset(a)) / get_local_size(a)",
    "get_global_size": "(a) < get_work_dim() ? get_num_groups(a) * get_local_size(a) : 1",
    "get_local_size": "(a) < get_work_dim() ? get_global_size(a) / get_num_groups(a) : 1",
    "get_num_groups": "(a) < get_work_dim() ? get_global_size(a) / get_local_size(a) : 1",
    "get_global_offset": "get_global_id(a) - get_group_id(a) * get_local_size(a) - get_local_id(a)",
}
"""They hold where all groups have one size."""
UPDATES = {"inc": "old + 1", "dec": "old - 1", "add": "old + value", "sub": "old - value", "xchg": "value"}
UPDATES |= {"and": "old & value", "or": "old | value", "xor": "old ^ value"}
UPDATES |= {"min": "old < value ? old : value", "max": "old > value ? old : value"}


def overloads(ir: str) -> list[Overload]:
    """Of the built-ins that take only numbers."""
    found = []
    for symbol, declared in DECLARED.findall(ir):
        callee = demangle(symbol)
        kinds = [one for one in callee.pointees if one and one.scalar.kind in ("int", "float") and one.scalar.bits > 1]
        if "ptr" not in declared and 0 < len(kinds) == len(callee.pointees) <= len(LETTERS):
            scalars = (
                REALS[one.scalar.bits] if one.is_float else "u" * is_unsigned + INTEGERS[one.scalar.bits]
                for one, is_unsigned in zip(kinds, callee.unsigned, strict=True)
            )
            found.append(Overload(callee.name, tuple(map(Number, scalars, (one.count for one in kinds)))))
    return found


def _arguments(one: Overload, spelt: Callable[[str, Number], str] = lambda letter, _: letter) -> str:
    return ", ".join(spelt(letter, number) for letter, number in zip(LETTERS, one.parameters, strict=False))


def _is_lanewise(one: Overload) -> bool:
    across = r"any|all|dot|cross|(fast_)?(length|distance|normalize)|shuffle2?|get_\w+|\w*group\w*|\w*barrier|\w*fence"
    return not re.fullmatch(across, one.function)


def _named_for(one: Overload, lanes: int) -> str:
    """A conversion's name has its number of lanes."""
    return re.sub(r"^(convert_[a-z]+)\d*", rf"\g<1>{lanes if lanes > 1 else ''}", one.function)


def _gives_a_mask(one: Overload) -> bool:
    """Truth is 1 in a scalar, and all bits in a vector."""
    return one.function.startswith("is") or one.function == "signbit"


def by_definition(one: Overload) -> str | None:
    first = one.parameters[0]
    if re.fullmatch(r"(native|half)_\w+", one.function) and one.function not in OF_REALS:
        return f"{one.function.partition('_')[2]}({_arguments(one)})"
    if one.function == "dot":
        return " + ".join(f"a.s{lane} * b.s{lane}" for lane in range(first.lanes)) if first.lanes > 1 else "a * b"
    if one.function in ("any", "all") and first.lanes > 1:
        return f" {'|' if one.function == 'any' else '&'} ".join(f"(a.s{lane:x} < 0)" for lane in range(first.lanes))
    if first.scalar in REALS.values():
        return (OF_REALS | OF_ALL).get(one.function)
    bits = next(bits for bits, name in INTEGERS.items() if name == first.scalar.removeprefix("u"))
    text, wide = (OF_INTEGERS | OF_ALL).get(one.function, ""), INTEGERS.get(2 * bits)
    if not text or (not wide and re.search(r"_[WSV]\b", text)):
        return None
    smeared = "AS_U(a)"
    for shift in range(1, bits):
        smeared += f" | AS_U(a) >> {shift}"
    types = {"T": first.scalar, "U": "u" + INTEGERS[bits], "S": wide, "V": f"u{wide}"}
    types["W"] = f"u{wide}" if first.scalar.startswith("u") else wide
    names = {letter: Number(scalar or "", first.lanes).name for letter, scalar in types.items()}
    text = (
        text.replace("SMEARED", smeared).replace("BITS", str(bits)).replace("SATURATE_T", f"convert_{first.name}_sat")
    )
    text = re.sub(
        r"\b(AS|TO)_(\w)\b", lambda found: f"{'as' if found[1] == 'AS' else 'convert'}_{names[found[2]]}", text
    )
    return re.sub(r"\b[UV]\b", lambda found: names[found[0]], text)


def lane_by_lane(one: Overload) -> str | None:
    if (lanes := max(number.lanes for number in one.parameters)) == 1 or not _is_lanewise(one):
        return None

    def call(lane: int) -> str:
        arguments = _arguments(one, lambda letter, number: f"{letter}.s{lane:x}" if number.lanes > 1 else letter)
        if one.function == "select":  # a vector's condition is its top bit
            return f"select({arguments} >> (8 * sizeof c.s0 - 1) ? (__typeof__(c.s0))1 : (__typeof__(c.s0))0)"
        return f"{'-' * _gives_a_mask(one)}{_named_for(one, 1)}({arguments})"

    return f"(R)({', '.join(map(call, range(lanes)))})"


def as_a_vector(one: Overload) -> str | None:
    if max(number.lanes for number in one.parameters) > 1 or not _is_lanewise(one) or one.function == "select":
        return None
    arguments = _arguments(one, lambda letter, number: f"({number.scalar}2){letter}")
    return f"{'-' * _gives_a_mask(one)}{_named_for(one, 2)}({arguments}).s0"


def in_double(one: Overload) -> str | None:
    """For those whose exact result does not depend on the type."""
    depends_on_type = r"convert_\w+|nextafter|ilogb|\w*select|(native|half|fast)_\w+|shuffle2?|fma"
    if {number.scalar for number in one.parameters} != {"float"} or re.fullmatch(depends_on_type, one.function):
        return None
    if _gives_a_mask(one) or not _is_lanewise(one):
        return None
    arguments = _arguments(one, lambda letter, number: f"convert_{number._replace(scalar='double').name}({letter})")
    return f"convert_{max(one.parameters, key=lambda number: number.lanes).name}({one.function}({arguments}))"


def through_volatiles(one: Overload) -> str | None:
    if not _is_lanewise(one):
        return None
    return f"{one.function}({_arguments(one, lambda letter, number: f'*(volatile {number.name} *)&{letter}')})"


BODIES: dict[str, Body] = {
    "Write `{}` out by its definition.": by_definition,
    "Call `{}` lane by lane, on scalars.": lane_by_lane,
    "Call `{}` on vectors of two, and take one lane.": as_a_vector,
    "Call `{}` in double precision.": in_double,
    "Pass the arguments of `{}` through `volatile` variables.": through_volatiles,
}


def definitions(used: list[Overload], body: Body) -> str:
    """Of `other_NAME`, for the overloads of one function. Empty if the body suits none."""
    lines = []
    for one in used:
        zeroes = _arguments(one, lambda _, number: f"({number.name})0")
        types = f"typedef {one.parameters[0].name} T; typedef __typeof__({one.function}({zeroes})) R;"
        head = f"__typeof__({one.function}({zeroes})) other_{one.function}"
        head += f"({_arguments(one, lambda letter, number: f'{number.name} {letter}')})"
        text = body(one) or f"{one.function}({_arguments(one)})"
        lines.append(f"__attribute__((overloadable)) {head} {{ {types} return {text}; }}\n")
    return "".join(lines) if any(map(body, used)) else ""


class Macro(NamedTuple):
    text: str
    definition: str
    """Of `other_NAME`, from its parameters on."""
    may_change_results: bool = False


def _at(pointer: str) -> str:
    return f"__typeof__({pointer}) at_ = {pointer}; "


def macros(name: str) -> Iterator[Macro]:
    """For the functions that take pointers, or act on a group."""
    if name == "barrier":
        both = "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE"
        yield Macro(f"Give each `barrier` the flags `{both}`.", f"(a) barrier((a) | {both})")
        yield Macro("Call each `barrier` twice.", "(a) (barrier(a), barrier(a))")
    elif name in SYNONYMS:
        yield Macro(f"Write `{name}(a)` as `{SYNONYMS[name]}`.", f"(a) ({SYNONYMS[name]})", True)
    elif found := re.fullmatch(r"v(load|store)(\d+)", name):
        start, lanes = _at(f"(p) + {found[2]} * (size_t)(i)"), range(int(found[2]))
        if found[1] == "store":
            stores = "".join(f"at_[{lane}] = all_.s{lane:x}; " for lane in lanes)
            yield Macro(
                f"Store the lanes one by one, in place of `{name}`.",
                f"(v, i, p) ({{ {start}__typeof__(vload{found[2]}(0, at_)) all_ = (v); {stores}}})",
            )
        else:
            loads = ", ".join(f"at_[{lane}]" for lane in lanes)
            yield Macro(
                f"Load the lanes one by one, in place of `{name}`.",
                f"(i, p) ({{ {start}(__typeof__({name}(0, at_)))({loads}); }})",
            )
    elif (found := re.fullmatch(r"(atom(?:ic)?)_(\w+)", name)) and found[2] in UPDATES:
        takes_value, swap = "value" in UPDATES[found[2]], f"{found[1]}_cmpxchg"
        start = _at("(p)") + f"__typeof__({swap}(at_, 0, 0)) old_, seen_ = 0{', value_ = (v)' * takes_value}; "
        new = re.sub(r"old|value", r"\g<0>_", UPDATES[found[2]])
        loop = f"do old_ = seen_; while ((seen_ = {swap}(at_, old_, {new})) != old_); old_; "
        yield Macro(f"Write `{name}` as a loop around `{swap}`.", f"(p{', v' * takes_value}) ({{ {start}{loop}}})")
    elif name == "async_work_group_copy":
        text = f"Use `async_work_group_strided_copy` with a stride of 1, in place of `{name}`."
        yield Macro(text, "(to, from, count, event) async_work_group_strided_copy(to, from, count, 1, event)")
