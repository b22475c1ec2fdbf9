"""A program's variables and their types as the source has them, for whoever shows their values."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Protocol

from clverdict.compiler.ir import types as t

Kind = Literal["opaque", "bool", "signed", "unsigned", "float", "pointer", "vector", "array", "struct"]
Position = tuple[int, int]
"""A line and a column."""
RETURNED = "return"
"""The name and the holder of what a function has returned."""
_WHOLE = {1: "char", 2: "short", 4: "int", 8: "long"}
_REAL = {2: "half", 4: "float", 8: "double"}
_SPACES = {t.GLOBAL: "global ", t.CONSTANT: "constant ", t.LOCAL: "local "}


class Member(NamedTuple):
    name: str
    """Empty for a struct or a union whose members count as the outer one's."""
    offset: int
    type: "CType"


@dataclass(eq=False)
class CType:
    kind: Kind
    name: str
    size: int
    part: "CType | None" = None
    """The element of a vector or an array, or what a pointer points to if that is known."""
    count: int = 1
    members: list[Member] = field(default_factory=list)
    constants: dict[int, str] = field(default_factory=dict)
    """Of an enumeration."""

    @property
    def element(self) -> "CType":
        assert self.part
        return self.part

    def called(self, name: str) -> "CType":
        return replace(self, name=name)


VOID = CType("opaque", "void", 0)
BOOL = CType("bool", "bool", 1)


def number(kind: Kind, size: int) -> CType:
    return CType(kind, _REAL[size] if kind == "float" else "u" * (kind == "unsigned") + _WHOLE.get(size, "long"), size)


def vector(element: CType, count: int) -> CType:
    return CType("vector", f"{element.name}{count}", element.size * (count + (count == 3)), element, count)


def array(element: CType, count: int) -> CType:
    base, bracket, inner = element.name.partition("[")
    return CType("array", f"{base}[{count}]{bracket}{inner}", element.size * count, element, count)


def pointer(target: CType | None, size: int, space: int = t.GENERIC) -> CType:
    return CType("pointer", f"{_SPACES.get(space, '')}{(target or VOID).name} *", size, target)


_NUMBERS = {
    one.name: one
    for one in (
        *(number(kind, size) for size in _WHOLE for kind in ("signed", "unsigned")),
        *(number("float", size) for size in _REAL),
    )
}


def built_in(name: str) -> CType | None:
    """A scalar or a vector of OpenCL C."""
    found = re.fullmatch(r"(?:atomic_)?([a-z]+)(2|3|4|8|16)?", name.replace("unsigned ", "u").removeprefix("signed "))
    scalar = _NUMBERS.get(found[1]) if found else None
    return vector(scalar, int(found[2])) if found and scalar and found[2] else scalar


def of_layout(kind: t.Type) -> CType:
    """For want of debug information: integers are taken to be signed, and members are numbered."""
    if kind.kind in ("int", "float"):
        return number("float" if kind.is_float else "signed", kind.size)
    if kind.kind in ("vector", "array"):
        return (vector if kind.kind == "vector" else array)(of_layout(kind.members[0]), kind.count)
    if kind.kind == "struct":
        parts = enumerate(zip(kind.offsets, map(of_layout, kind.members), strict=True))
        return CType("struct", "struct", kind.size, members=[Member(f"m{index}", *part) for index, part in parts])
    return pointer(None, kind.size, kind.space) if kind.kind == "pointer" else VOID


class Declared(NamedTuple):
    """A variable of a function."""

    name: str
    type: CType
    holder: str
    """The name of its memory in the module."""
    is_parameter: bool = False
    first: Position = (0, 0)
    last: Position = (1 << 62, 0)
    """It is in scope between these."""


class Variables(Protocol):
    """Of one unit."""

    def of_function(self, symbol: str) -> list[Declared]:
        """In the order of their declarations, and then its result."""

    def of_symbol(self, name: str) -> CType:
        """Of a variable at program scope or in local memory."""

    @property
    def types(self) -> dict[str, CType]:
        """By the names that the source gives them, as in `Body` and `struct Body`."""
