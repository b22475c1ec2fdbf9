"""Widens the instructions that only compute.

A test of values that have a step can be settled for the whole gang from its first and last active lane. Such a
`Certainty` is all that most checks look at.
"""

import re
from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

from clverdict.compiler.emit.builder import Register
from clverdict.compiler.ir import types as t
from clverdict.compiler.lanes import WIDTH, Narrow
from clverdict.compiler.lanes.listing import BINARY, CASTS, Instruction, Operand
from clverdict.compiler.lanes.shapes import kept_bits
from clverdict.compiler.lanes.values import (
    LANES,
    Values,
    blend,
    component,
    either,
    first_lane,
    joined,
    last_lane,
    reinterpreted,
    repeated,
    wide_type,
)

BELOW_ZERO = 1 << 12
"""So many steps below zero, an unsigned first lane is taken to be an inactive one that has wrapped."""
MOST_PARTS = 100
"""Of a flag that is settled part by part. Parts that others share count each time."""
LONGEST_VECTOR = 4
"""A kernel with longer ones fills the registers by itself."""
_LANE_WISE = re.compile(
    r"llvm\.(fabs|sqrt|fma|fmuladd|floor|ceil|trunc|rint|nearbyint|roundeven|round|copysign|minnum|maxnum|minimum|maximum"
    r"|[su]min|[su]max|ctpop|bswap|bitreverse|fshl|fshr|[su]add\.sat|[su]sub\.sat|fpto[su]i\.sat|[su]cmp"
    r"|arithmetic\.fence|(?P<flagged>abs|ctlz|cttz|is\.fpclass))\."
)
_REDUCTION = re.compile(r"llvm\.vector\.reduce\.(?:(or|and|xor|add|mul)|([su]min|[su]max))\.")


class Certainty(NamedTuple):
    """Scalar tests, of whether the flag is false, or true, in every active lane. They may fail where a value wraps.
    One that is missing would fail in other cases too."""

    never: Register | None
    always: Register | None


def _both(one: Register | None, other: Register | None) -> Register | None:
    return one and other and one & other


def is_computed(call: Instruction) -> bool:
    return bool(_LANE_WISE.match(call.detail) or _REDUCTION.match(call.detail))


def _overflows(one: Instruction, first: Register, second: Register) -> Register:
    flags = first.type.of(t.BOOL)
    pair = f"{{{first.type.text}, {flags.text}}}"
    both = first.b.op(f"call {pair} @{one.detail}({first}, {second})", t.VOID)
    return first.b.op(f"extractvalue {pair} {both.ref}, 1", flags)


def _divided(code: str, first: Register, second: Register) -> Register:
    """Vectors have no integer division. In doubles, the quotient of 32-bit numbers never rounds up to a whole one."""

    def in_doubles(x: Register, y: Register, sign: str) -> Register:
        dividend, divisor = (each.cast(f"{sign}itofp", x.type.of(t.DOUBLE)) for each in (x, y))
        quotient = (dividend / divisor).cast(f"fpto{sign}i", x.type)
        return quotient if code.endswith("div") else x - quotient * y

    if first.type.scalar.bits <= 32:
        return in_doubles(first, second, code[0])
    return either(
        ((first | second) >> 31).nonzero.any,
        lambda: first.binary(code, second),
        lambda: in_doubles(first.resize(t.I32), second.resize(t.I32), "s").resize(first.type.scalar),
        False,
    )


def _mask_of(shuffle: Instruction) -> list[int]:
    text, count = shuffle.operands[2].ref, shuffle.type.count
    lanes = [int(lane) if lane.isdigit() else 0 for lane in re.findall(r"i32 (\w+)", text)] or [0]
    return lanes * (count // len(lanes))


class Arithmetic:
    def __init__(self, values: Values, doubt: Callable[[Register], None]) -> None:
        """`doubt` ends the gang's work where its test holds."""
        self._values, self._b, self._step, self._doubt = values, values.b, values.shapes.step, doubt

    # Without a step.

    def _called(self, one: Instruction, args: list[Register]) -> Register:
        if how := _REDUCTION.match(one.detail):
            code, name = how.groups()
            parts = [component(args[0], index) for index in range(one.operands[0].type.count)]
            return reduce(lambda x, y: x.binary(code, y) if code else x.intrinsic(name, y), parts)
        found = _LANE_WISE.match(one.detail)
        assert found
        others = [self._values.scalar(one.operands[1])] if found["flagged"] else args[1:]
        return args[0].intrinsic(found[1], *others, result=wide_type(one.type))

    def _picked(self, one: Instruction, args: list[Register]) -> Register:
        parts = [component(args[0], index) for index in range(one.operands[0].type.count)]
        index, is_insert = one.operands[-1].constant, one.code == "insertelement"
        if index is not None and index < len(parts):
            return joined([*parts[:index], args[1], *parts[index + 1 :]]) if is_insert else parts[index]
        tests = [args[-1].test("eq", each) for each in range(len(parts))]
        if is_insert:
            return joined([test.choose(args[1], part) for test, part in zip(tests, parts, strict=True)])
        return reduce(lambda found, pair: pair[0].choose(pair[1], found), zip(tests, parts, strict=True), parts[0])

    def _widened(self, one: Instruction, mask: Register) -> Register:
        args, code, kind = list(map(self._values.wide, one.operands)), one.code, wide_type(one.type)
        if code in ("udiv", "sdiv", "urem", "srem") and (one.operands[1].constant or 0) <= 0:
            return _divided(code, blend(mask, args[0], args[0].like(0)), blend(mask, args[1], args[1].like(1)))
        if code in BINARY:
            return args[0].binary(code, args[1])
        if code in ("icmp", "fcmp"):
            return args[0].test(one.detail, args[1])
        if code == "bitcast":
            return reinterpreted(args[0], one.type)
        if code in CASTS:
            return args[0].resize(kind.scalar) if "ptr" in code and code != "fptrunc" else args[0].cast(code, kind)
        if code == "select":
            is_shared = self._step(one.operands[0]) == 0 and one.operands[0].type is t.BOOL
            return (self._values.scalar(one.operands[0]) if is_shared else repeated(args[0], kind)).choose(*args[1:])
        if code == "getelementptr":
            scaled = (
                index.resize(t.I64, signed=True) * scale for index, scale in zip(args[1:], one.scales, strict=True)
            )
            return sum(scaled, args[0])
        if code == "shufflevector":
            return args[0].shuffle([index * WIDTH + lane for index in _mask_of(one) for lane in LANES], args[1])
        if code in ("extractelement", "insertelement"):
            return self._picked(one, args)
        if code in ("fneg", "freeze"):
            return self._b.op(f"{code} {args[0]}", kind)
        if code == "overflows":
            return _overflows(one, *args)
        if code == "call":
            return self._called(one, args)
        raise Narrow(one.text)

    # With a step.

    def _ends(self, value: Operand, mask: Register) -> tuple[Register, Register]:
        return self._values.in_lane(value, first_lane(mask)), self._values.in_lane(value, last_lane(mask))

    def _is_straight(self, value: Operand, sign: str, ends: tuple[Register, Register]) -> Register:
        """Whether it does not wrap between these ends, as a signed (s) or unsigned (u) number."""
        return ends[0].test(f"{sign}le" if (self._step(value) or 0) >= 0 else f"{sign}ge", ends[1])

    def _unsigned(
        self, one: Instruction, change: Callable[[Register], Register], bits: int, mask: Register
    ) -> Register:
        """The first lane of an operation that keeps so many bits as a positive number."""
        source, step = self._values.scalar(one.operands[0]), self._step(one.result) or 0
        first = change(source + BELOW_ZERO * abs(self._step(one.operands[0]) or 0)) - BELOW_ZERO * abs(step)
        low, high = (first + (lane * step).resize(one.type) for lane in (first_lane(mask), last_lane(mask)))
        self._doubt(((low | high) >> bits).nonzero)
        return first

    def _first_lane(self, one: Instruction, mask: Register) -> Register:
        source, *rest = map(self._values.scalar, one.operands)
        kept = kept_bits(one) if one.code == "and" and self._step(one.result) else None
        if one.code == "zext":
            return self._unsigned(one, lambda x: x.resize(one.type), source.type.bits, mask)
        if one.code == "lshr":
            return self._unsigned(one, lambda x: x >> rest[0], one.type.bits - (rest[0].constant or 0), mask)
        if kept and kept[1] < one.type.bits:
            return self._unsigned(one, lambda x: x & rest[0], kept[1], mask)
        if one.code in ("sext", "ashr"):
            self._doubt(~self._is_straight(one.operands[0], "s", self._ends(one.operands[0], mask.like(-1))))
        if one.code in BINARY:
            return source.binary(one.code, rest[0])
        if one.code == "getelementptr":
            scaled = (index.resize(t.I64, signed=True) * scale for index, scale in zip(rest, one.scales, strict=True))
            return source.at(sum(scaled, self._b.i64(0)))
        if one.code == "select":
            return source.choose(*rest)
        return self._b.op(f"freeze {source}", one.type) if one.code == "freeze" else source.cast(one.code, one.type)

    # Tests.

    def certainty(self, flag: Operand, mask: Register) -> Certainty:
        return self._certainty(flag, mask, iter(range(MOST_PARTS, 0, -1)))

    def _certainty(self, flag: Operand, mask: Register, room: Iterator[int]) -> Certainty:
        if self._step(flag) == 0:
            return Certainty(~self._values.scalar(flag), self._values.scalar(flag))
        one = self._values.shapes.definitions[flag.ref]
        found = self._from_ends(one, mask) if one.code in ("icmp", "overflows") else self._from_parts(one, mask, room)
        return found or Certainty(None, None)

    def _from_ends(self, one: Instruction, mask: Register) -> Certainty | None:
        """A test that changes at most once along the lanes."""
        steps = [self._step(operand) for operand in one.operands]
        if None in steps or all(steps) or one.operands[0].type.kind != "int" or one.detail in ("eq", "ne"):
            return None
        ends = [self._ends(operand, mask) for operand in one.operands]
        moving = 0 if steps[0] else 1
        straight = self._is_straight(one.operands[moving], one.detail.removeprefix("llvm.")[0], ends[moving])
        first, last = (
            x.test(one.detail, y) if one.code == "icmp" else _overflows(one, x, y) for x, y in zip(*ends, strict=True)
        )
        return Certainty(straight & ~first & ~last, straight & first & last if one.code == "icmp" else None)

    def _from_parts(self, one: Instruction, mask: Register, room: Iterator[int]) -> Certainty | None:
        if one.code not in ("or", "and", "select", "xor", "freeze") or not next(room, 0):
            return None
        parts = [self._certainty(operand, mask, room) for operand in one.operands]
        refs = [each.ref for each in one.operands]
        if one.code == "or" or (one.code == "select" and refs[1] == "true"):
            return Certainty(_both(parts[0].never, parts[-1].never), None)
        if one.code == "and" or (one.code == "select" and refs[2] == "false"):
            return Certainty(None, _both(parts[0].always, parts[1].always))
        if one.code == "xor" and refs[1] == "true":
            return Certainty(parts[0].always, parts[0].never)
        return parts[0] if one.code == "freeze" else None

    def emit(self, one: Instruction, mask: Register) -> None:
        step = self._step(one.result)
        if step is not None and all(self._step(operand) == 0 for operand in one.operands):
            if one.code == "overflows":
                self._values.define(one.result, _overflows(one, *map(self._values.scalar, one.operands)), False)
            else:
                self._b.lines.append(f"{one.name} = {one.text}")
        elif step is not None:
            self._values.define(one.result, self._first_lane(one, mask), False)
        else:
            if one.type.count > LONGEST_VECTOR and one.code in BINARY:
                raise Narrow("it computes with long vectors")
            self._values.define(one.result, self._widened(one, mask), True)
