"""Values in their C types, with their unwritten bits: their parts, their names and their text."""

import struct
from collections.abc import Callable, Iterator
from itertools import groupby, islice
from math import isfinite
from typing import NamedTuple

from clverdict.compiler.ir.variables import CType

MOST_ELEMENTS, LEAST_REPEATS = 200, 10
"""An array's text ends after so many elements. A run of so many equal ones counts as one."""
MOST_SCANNED = 1 << 14
LANES = "xyzw"
_REALS = {2: "<e", 4: "<f", 8: "<d"}


class Datum(NamedTuple):
    type: CType
    data: bytes
    mask: bytes
    """The bits that are unwritten."""

    @classmethod
    def of(cls, kind: CType, number: float) -> "Datum":
        if kind.kind != "float":
            return cls(kind, (int(number) % (1 << 8 * kind.size)).to_bytes(kind.size, "little"), bytes(kind.size))
        try:
            return cls(kind, struct.pack(_REALS[kind.size], float(number)), bytes(kind.size))
        except OverflowError:
            return cls.of(kind, number * float("inf"))

    @property
    def number(self) -> int | float:
        """Of a scalar or a pointer."""
        if self.type.kind == "float":
            return float(struct.unpack(_REALS[self.type.size], self.data)[0])
        return int.from_bytes(self.data, "little", signed=self.type.kind == "signed")

    def part(self, kind: CType, offset: int) -> "Datum":
        return Datum(kind, self.data[offset : offset + kind.size], self.mask[offset : offset + kind.size])

    def parts(self) -> Iterator["Datum"]:
        """Its members, elements or lanes."""
        if self.type.kind == "struct":
            return (self.part(member.type, member.offset) for member in self.type.members)
        element = self.type.element
        return (
            self.part(element, index * element.size)
            for index in range(min(self.type.count, len(self.data) // (element.size or 1)))
        )

    @property
    def is_unwritten(self) -> bool:
        """In any bit that is no padding."""
        if not any(self.mask):
            return False
        return self.type.kind not in ("struct", "array", "vector") or any(one.is_unwritten for one in self.parts())


def _real(value: Datum) -> str:
    """A whole number in full, and any other with the fewest digits that give it back."""
    if not isfinite(number := value.number):
        return str(number)
    if isinstance(number, float) and number.is_integer() and 0 < abs(number) < 1e15:
        return str(int(number))
    texts = (f"{number:.{digits}g}" for digits in range(1, 18))
    shortest = next(text for text in texts if Datum.of(value.type, float(text)).data == value.data)
    return repr(float(shortest)).removesuffix(".0")


def _scalar(value: Datum, base: str) -> str:
    kind = value.type
    if base in ("x", "o", "t"):
        bits = int.from_bytes(value.data, "little")
        return {"x": f"{bits:#x}", "o": f"0{bits:o}", "t": f"{bits:b}"}[base]
    if kind.kind == "float":
        return _real(value)
    number = int.from_bytes(value.data, "little", signed=base == "d" or (kind.kind == "signed" and base != "u"))
    if base == "c":
        return f"{number} {chr(number & 255)!a}"  # fmt: skip
    if kind.kind == "bool" and number < 2 and not base:
        return "true" if number else "false"
    return str(number) if base else kind.constants.get(number, str(number))


def _elements(value: Datum, show: Callable[[Datum], str]) -> Iterator[str]:
    shown = done = 0
    for one, run in groupby(islice(value.parts(), MOST_SCANNED)):
        count = sum(1 for _ in run)
        if count >= LEAST_REPEATS and value.type.kind == "array":
            yield f"{show(one)} <repeats {count} times>"
            shown += LEAST_REPEATS
        else:
            yield from [show(one)] * count
            shown += count
        done += count
        if shown >= MOST_ELEMENTS:
            break
    if done < value.type.count:
        yield "..."


def text_of(value: Datum, pointer: Callable[[Datum], str], base: str = "") -> str:
    """As gdb prints it. `base` is one of its letters for a format, and `pointer` words an address."""

    def show(part: Datum) -> str:
        return text_of(part, pointer, base)

    kind = value.type
    if kind.kind == "struct":
        parts = zip(kind.members, map(show, value.parts()), strict=True)
        return "{" + ", ".join(f"{member.name} = {text}" if member.name else text for member, text in parts) + "}"
    if kind.kind in ("array", "vector"):
        return "{" + ", ".join(_elements(value, show)) + "}"
    if value.mask and min(value.mask) == 255:
        return "<unwritten>"
    if any(value.mask):
        return f"{_scalar(value, 'x')} <unwritten bits {int.from_bytes(value.mask, 'little'):#x}>"
    return pointer(value) if kind.kind in ("pointer", "opaque") and not base else _scalar(value, base)


def lane_name(kind: CType, lane: int) -> str:
    return LANES[lane] if kind.count <= len(LANES) else f"s{lane:x}"


def path_in(kind: CType, offset: int, size: int, goal: str = "") -> tuple[str, CType, int]:
    """The smallest part that holds these bytes, as in `[2].pos.x`, with its type and their offset in it.

    It goes no further than a part whose type is called `goal`."""
    if kind.name == goal:
        return "", kind, offset
    if kind.kind == "struct":
        holding = [one for one in kind.members if one.offset <= offset and offset + size <= one.offset + one.type.size]
        if not holding or size >= kind.size > holding[0].type.size:
            return "", kind, offset
        step, part, start = f".{holding[0].name}".rstrip("."), holding[0].type, holding[0].offset
    elif kind.kind in ("array", "vector") and (part := kind.element).size and offset % part.size + size <= part.size:
        index = offset // part.size
        if kind.kind == "vector" and index >= kind.count:
            return "", kind, offset
        step, start = f"[{index}]" if kind.kind == "array" else f".{lane_name(kind, index)}", index * part.size
    else:
        return "", kind, offset
    path, inner, rest = path_in(part, offset - start, size, goal)
    return step + path, inner, rest
