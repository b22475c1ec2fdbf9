"""C's operators on the numbers in a user's expression. No kernel's result comes from here."""

import ast
import math
import operator
import re
from collections.abc import Callable
from typing import Any

from clverdict.compiler.ir import variables as v
from clverdict.compiler.ir.variables import CType
from clverdict.debugging import Mistake
from clverdict.reference.inside.data import Datum

INT, LONG = v.number("signed", 4), v.number("signed", 8)
NUMBERS = ("bool", "signed", "unsigned", "float")
Operation = Callable[[Any, Any], Any]
COMPARISONS: dict[str, Operation] = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt}
COMPARISONS |= {"<=": operator.le, ">=": operator.ge}
_SHARED: dict[str, Operation] = {"+": operator.add, "-": operator.sub, "*": operator.mul, "min": min, "max": max}
_REAL = re.compile(
    r"(0x(?=\.?[\da-f])[\da-f]*\.?[\da-f]*p[-+]?\d+|(?:\d+\.\d*|\.\d+|\d+(?=e))(?:e[-+]?\d+)?)([fh]?)", re.A
)
_WHOLE = re.compile(r"(0x[\da-f]+|0b[01]+|0[0-7]*|[1-9]\d*)(u?l{0,2}|l{1,2}u)")


def _quotient(a: int, b: int) -> int:
    if not b:
        raise Mistake("Division by zero.")
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _ratio(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


_ON_INTEGERS: dict[str, Operation] = _SHARED | {"&": operator.and_, "|": operator.or_, "^": operator.xor}
_ON_INTEGERS |= {
    "/": _quotient,
    "%": lambda a, b: a - b * _quotient(a, b),
    "<<": operator.lshift,
    ">>": operator.rshift,
}
_ON_REALS: dict[str, Operation] = _SHARED | {"/": _ratio}


def _real(digits: str) -> float:
    try:
        return float.fromhex(digits) if "x" in digits else float(digits)
    except OverflowError:
        return math.inf


def literal(text: str) -> Datum:
    if re.fullmatch(r"'(?:[^\\]|\\(?:[abfnrtv'\"\\]|[0-7]{1,3}|x[\da-fA-F]{2}))'", text):
        return Datum.of(INT, ord(ast.literal_eval(text)))
    if real := _REAL.fullmatch(text.lower()):
        return Datum.of(v.number("float", {"f": 4, "h": 2, "": 8}[real[2]]), _real(real[1]))
    if not (whole := _WHOLE.fullmatch(text.lower())) or len(text) > 70:
        raise Mistake(f"`{text}` is no number.")
    digits, suffix = whole.groups()
    number = int(digits, 8 if digits.isdigit() and digits[0] == "0" else 0)
    signs = ["unsigned"] if "u" in suffix else ["signed", "unsigned"] if digits[0] == "0" else ["signed"]
    for size in (8,) if "l" in suffix else (4, 8):
        for sign in signs:
            if number.bit_length() <= 8 * size - (sign == "signed"):
                return Datum.of(v.number("signed" if sign == "signed" else "unsigned", size), number)
    return Datum.of(v.number("unsigned", 8), number)


def resting_on(result: Datum, *operands: Datum) -> Datum:
    """What is computed from an unwritten value is unwritten."""
    return result._replace(mask=b"\xff" * result.type.size) if any(one.is_unwritten for one in operands) else result


def number_of(value: Datum) -> int | float:
    if value.type.kind not in (*NUMBERS, "pointer"):
        raise Mistake(f"A number is needed, not a value of type {value.type.name}.")
    return value.number


def gathered(lanes: list[Datum]) -> Datum:
    kind = v.vector(lanes[0].type, len(lanes))
    data, mask = (b"".join(parts).ljust(kind.size, b"\0") for parts in zip(*(lane[1:] for lane in lanes), strict=True))
    return Datum(kind, data, mask)


def converted(value: Datum, kind: CType) -> Datum:
    if kind.kind == "vector":
        lanes = list(value.parts()) if value.type.kind == "vector" else [value] * kind.count
        if len(lanes) != kind.count:
            raise Mistake(f"A {value.type.name} has another number of lanes than a {kind.name}.")
        return gathered([converted(lane, kind.element) for lane in lanes])
    if kind.kind not in (*NUMBERS, "pointer"):
        raise Mistake(f"Nothing can be converted to {kind.name}.")
    number = bool(number_of(value)) if kind.kind == "bool" else number_of(value)
    if kind.kind != "float" and not math.isfinite(number):
        raise Mistake(f"{number} is no integer.")
    return resting_on(Datum.of(kind, number), value)


def promoted(kind: CType) -> CType:
    return kind if kind.kind == "float" else INT if kind.size < 4 else v.number(kind.kind, kind.size)


def _common(a: CType, b: CType) -> CType:
    return max(map(promoted, (a, b)), key=lambda kind: (kind.kind == "float", kind.size, kind.kind == "unsigned"))


def _scalar(name: str, a: Datum, b: Datum, kind: CType) -> Datum:
    x, y = converted(a, kind).number, converted(b, kind).number
    if name in COMPARISONS:
        return resting_on(Datum.of(INT, COMPARISONS[name](x, y)), a, b)
    if not (operation := (_ON_REALS if kind.kind == "float" else _ON_INTEGERS).get(name)):
        raise Mistake(f"`{name}` takes integers.")
    if a.is_unwritten or b.is_unwritten:
        return resting_on(Datum.of(kind, 0), a, b)
    return Datum.of(kind, operation(x, y % (8 * kind.size) if name in ("<<", ">>") else y))


def binary(name: str, a: Datum, b: Datum) -> Datum:
    if vector := next((one.type for one in (a, b) if one.type.kind == "vector"), None):
        pairs = zip(converted(a, vector).parts(), converted(b, vector).parts(), strict=True)
        lanes = [_scalar(name, x, y, vector.element) for x, y in pairs]
        truth = v.number("signed", vector.element.size)
        return gathered([converted(negated(lane), truth) for lane in lanes] if name in COMPARISONS else lanes)
    if wrong := next((one.type for one in (a, b) if one.type.kind not in NUMBERS), None):
        raise Mistake(f"`{name}` does not take a value of type {wrong.name}.")
    return _scalar(name, a, b, promoted(a.type) if name in ("<<", ">>") else _common(a.type, b.type))


def negated(value: Datum) -> Datum:
    return binary("*", value, Datum.of(INT, -1))


def on_each_lane(function: Callable[[float], float], value: Datum, kind: CType | None = None) -> Datum:
    if value.type.kind == "vector":
        return gathered([on_each_lane(function, lane, kind) for lane in value.parts()])
    return resting_on(Datum.of(kind or value.type, function(number_of(value))), value)
