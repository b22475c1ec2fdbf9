"""A kernel as the passes and the emitter see it: one function, with every call inlined.

Opcodes are LLVM's, with these differences:
- `offset` is a `getelementptr`: the pointer, plus `detail[0]`, plus each further argument times its `detail`.
- `get`, `set` and `forget` work on a `Variable`, which is an `alloca` whose address is never taken. There is no phi.
- `begin` and `end` mark the lifetime of a private `Root`.
- `load`, `store` and `copy` carry an `Access`; a `builtin` carries its `Callee`.
- `sync` is a terminator: a barrier or a collective function, which goes on at its one target.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from clverdict.compiler.ir.types import Type


class Location(NamedTuple):
    file: str
    line: int
    column: int
    caller: "Location | None" = None


NOWHERE = Location("", 0, 0)


@dataclass(eq=False, slots=True)
class Constant:
    type: Type
    lanes: tuple[int | float | None, ...]
    """Integers are signed. None is a lane of no particular value."""


@dataclass(eq=False, slots=True)
class Root:
    """An allocation, as far as the compiler can tell them apart."""

    kind: Literal["null", "unknown", "argument", "variable"]
    name: str
    space: int
    size: int = 0
    """0 where only the launch knows."""
    align: int = 1
    element: int = 0
    """The size of what an index counts, if known."""
    argument: int = -1
    symbol: str = ""
    """Of a variable at program scope: its name across the program's units."""
    location: Location = NOWHERE
    index: int = -1


@dataclass(eq=False, slots=True)
class Address:
    type: Type
    root: Root
    offset: int = 0


@dataclass(eq=False, slots=True)
class Variable:
    name: str
    type: Type
    location: Location = NOWHERE
    always_set: bool = False


@dataclass(slots=True)
class Access:
    align: int
    tag: int = 0
    """The C type of a scalar access, as an index into `ALIASING_TYPES`. 0 may alias anything."""
    typed: bool = False
    """clang gave it a type at all. It gives none to the whole-vector accesses that stand for a lane's."""
    lanes: tuple[int, ...] | None = None
    """The lanes that the source really reads or writes; None for all."""
    fields: tuple[tuple[int, int], ...] = ()
    """Of a struct's copy: the offset and size of each part that is no padding."""
    variable: Variable | None = None


ALIASING_TYPES = ("char", "short", "int", "long", "half", "float", "double", "pointer")


class Callee(NamedTuple):
    name: str
    unsigned: tuple[bool, ...]
    """For each parameter, whether it, or what it points to, is of an unsigned type."""
    pointees: tuple[Type | None, ...]
    image: str = ""


@dataclass(eq=False, slots=True)
class Op:
    code: str
    type: Type
    args: list["Value"]
    detail: Any = None
    location: Location = NOWHERE
    targets: list["Block"] = field(default_factory=list)


Value = Op | Constant | Address


@dataclass(eq=False, slots=True)
class Block:
    ops: list[Op] = field(default_factory=list)

    @property
    def successors(self) -> list["Block"]:
        return self.ops[-1].targets


@dataclass(eq=False)
class Function:
    blocks: list[Block]
    """In reverse post-order, the entry first."""
    roots: list[Root]
    arguments: list[Op]
    """The `argument` ops of the parameters that are passed by value."""
