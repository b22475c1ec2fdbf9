"""A kernel as the passes and the emitter see it: one function with its calls inlined, and perhaps some routines.

Opcodes are LLVM's, with these differences:
- `offset` is a `getelementptr`, counted in bytes.
- `get`, `set` and `forget` work on a `Variable`, which is an `alloca` whose address is never taken. There is no phi.
- `begin` and `end` mark the lifetime of a private `Root`.
- `sync` is a terminator: a barrier or a collective function, which goes on at its one target with `resume`.
- `enter` runs a `Routine`. It comes after a `set` of each parameter, and before a `get` of the result.
- `passed` is an argument on its way to a function, which LLVM takes to be defined.
- `fresh` gives a number that the launch has not had before, and `launch` one that stands for the launch.
- `mark` and `restricted` show `exclusion` where calls begin and what is based on a `restrict` pointer.
- `step` and `echo` exist only in logged code, and change nothing that the kernel computes.

An operation that has more than operands is a subclass of `Op`.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec import Struct

from clverdict.api.formats import Format
from clverdict.compiler import Unsupported
from clverdict.compiler.ir.promises import Promise
from clverdict.compiler.ir.types import CONSTANT, Type

Binary = Literal[
    "add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "and", "or", "xor", "shl", "lshr", "ashr",
    "fadd", "fsub", "fmul", "fdiv",
]  # fmt: skip
Cast = Literal[
    "trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp", "ptrtoint", "inttoptr",
    "bitcast", "addrspacecast",
]  # fmt: skip
Simple = Literal["select", "fneg", "freeze", "extractelement", "insertelement", "shufflevector"]
Terminator = Literal["br", "switch", "ret", "unreachable"]
Code = Literal[
    Binary, Cast, Simple, Terminator, "icmp", "fcmp", "offset", "load", "store", "copy", "fill", "get", "set", "forget",
    "begin", "end", "argument", "builtin", "sync", "resume", "claim", "expect", "exclusive", "passed", "fresh",
    "launch", "mark", "restricted", "enter", "step", "echo", "alloca", "call", "phi",
]  # fmt: skip
"""The last three exist only until `flatten` and `routines` have run."""
Predicate = Literal[
    "eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge",
    "oeq", "one", "olt", "ole", "ogt", "oge", "ord", "ueq", "une", "uno",
]  # fmt: skip
Inner = Literal["member", "last member", "row", "first row"]
"""What part of a larger object an array is."""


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
    is_const: bool = False
    in_pure_call: bool = False
    """It belongs to a call of a function that is declared `const` or `pure`."""

    @property
    def is_fixed(self) -> bool:
        return self.is_const or self.space == CONSTANT

    @property
    def is_literal(self) -> bool:
        """clang names each string literal `.str`, with a number."""
        return ":.str" in self.symbol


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


ALIASING_TYPES = ("char", "short", "int", "long", "half", "float", "double", "pointer")


class Callee(NamedTuple):
    name: str
    unsigned: tuple[bool, ...]
    """For each parameter, whether it, or what it points to, is of an unsigned type."""
    pointees: tuple[Type | None, ...]
    image: str = ""

    def pointee(self, parameter: int) -> Type:
        """What a parameter points to."""
        if not self.pointees or (found := self.pointees[parameter]) is None:
            raise Unsupported(f"{self.name} is declared with other parameters than the built-in has")
        return found


class Op(Struct, eq=False):
    code: Code
    type: Type
    args: list["Value"]
    location: Location = NOWHERE
    promises: Promise = Promise.NONE
    targets: tuple["Block", ...] = ()


class Argument(Op, kw_only=True):
    index: int


class Offset(Op, kw_only=True):
    """The pointer, plus `constant`, plus each further argument times its scale."""

    constant: int = 0
    scales: tuple[int, ...] = ()
    member: Type | None = None
    """If it selects a struct's member: that member's type."""
    is_last: bool = False
    array: Type | None = None
    """If it is a subscript on an array, or the array's decay to a pointer."""
    inner: Inner | None = None


class Compare(Op, kw_only=True):
    predicate: Predicate


class Shuffle(Op, kw_only=True):
    mask: tuple[int | None, ...]
    """None is a lane of no particular value."""
    exposes_padding: bool = False
    """The source asked for a 3-vector's fourth lane, and that is what the lanes of no value are."""


class Access(Op, kw_only=True):
    """A `load` or a `store`."""

    align: int
    tag: int = 0
    """The C type of a scalar access, as `SCALAR_TAG` describes. 0 may alias anything."""
    typed: bool = False
    """clang gave it a type at all. It gives none to the whole-vector accesses that stand for a lane's."""
    lanes: tuple[int, ...] | None = None
    """The lanes that the source really reads or writes; None for all."""

    @property
    def accessed(self) -> Type:
        return self.type if self.code == "load" else self.args[1].type


class Bulk(Op, kw_only=True):
    """A `copy` or a `fill`."""

    align: int = 1
    fields: tuple[tuple[int, int], ...] = ()
    """Of a struct's copy: the offset and size of each part that is no padding."""


class Use(Op, kw_only=True):
    """A `get`, a `set` or a `forget`."""

    variable: Variable
    lanes: tuple[int, ...] | None = None


class Enclosure(NamedTuple):
    """An array that a pointer was made to point into, and that is only a part of its allocation."""

    array: Type
    inner: Inner
    start: "Value"
    direct: bool
    """Only subscripts and members lead from the array to the pointer."""
    distance: int | None
    """In bytes from the start, if that is constant."""


class Received(Use, kw_only=True):
    """The `get` of a routine's parameter, with what all calls agree on if it is a pointer."""

    enclosures: tuple[Enclosure, ...] = ()
    is_inside: bool = False
    shared: Root | None = None
    """Where it leads, unless that is private memory or may differ."""


class Enter(Op, kw_only=True):
    routine: "Routine"
    sets: dict[Variable, Use]
    """Of the routine's parameters."""


class Call(Op, kw_only=True):
    """A `builtin`, a `sync` or a `resume`."""

    callee: Callee
    in_loop: bool = False
    rounds: tuple[Op, ...] = ()
    """Of a `sync`: the iteration of each loop around it in which work-items might differ."""
    formats: tuple[Format, ...] = ()
    samplers: tuple[int, ...] = ()
    """Of a call on an image: all that it may meet in this launch."""
    may_mix: bool = False
    """The kernel has reads of that image with normalized coordinates, and others without."""


class Claim(Op, kw_only=True):
    """Its argument must be true. With no argument, it must not be reached."""

    about: Literal["assumption", "unreachable", "trap", "return", "recursion", "progress", "spin"]
    name: str = ""


class Expect(Op, kw_only=True):
    """What a function's declaration says of a pointer that it takes or returns."""

    name: str
    """Of the parameter; empty for the result."""
    not_null: bool
    align: int
    reach: int


class Narrow(Op, kw_only=True):
    """A generic pointer is cast to a named address space."""

    space: int


class Exclusive(Op, kw_only=True):
    """An access from one side of an `Exclusion`. The arguments are its instance, the place, and perhaps an index."""

    pointer: str | None
    """The name of the `restrict` pointer, if it is about one."""
    number: int
    side: int
    writes: bool
    size: int
    stride: int
    granule: int


StatementKind = Literal["plain", "branch", "jump"]


@dataclass(eq=False)
class Activation:
    """One call of a function, as it is inlined; or a routine."""

    unit: int
    symbol: str
    shown: str
    caller: "Statement | None"
    holders: dict[str, Address]
    """The memory of its variables, by their names in the module."""


@dataclass(eq=False)
class Statement:
    activation: Activation
    first: Location
    last: Location
    kind: StatementKind


class Step(Op, kw_only=True):
    """A statement begins, is about to call a function, or goes on after that."""

    statement: Statement
    phase: Literal["begin", "call", "return"]


class Echo(Op, kw_only=True):
    """What was an access to a variable's memory, before it came to live in registers. It has the same arguments."""

    of: Literal["load", "store", "begin"]
    accessed: Type
    lanes: tuple[int, ...] | None = None


Value = Op | Constant | Address


@dataclass(eq=False, slots=True)
class Block:
    ops: list[Op] = field(default_factory=list)

    @property
    def successors(self) -> tuple["Block", ...]:
        return self.ops[-1].targets


@dataclass(eq=False)
class Routine:
    """A helper that stays a function. It has no barrier. The locations of its ops lack the calls that lead to it."""

    blocks: list[Block]
    parameters: list[Variable]
    result: Variable | None


class NeedsInlining(Exception):
    """A check cannot be made while these routines are functions of their own."""

    def __init__(self, routines: set[Routine]) -> None:
        self.routines = routines


@dataclass(eq=False, kw_only=True)
class _Span:
    routine: Routine | None = None
    """That it lies in. None for the kernel."""
    openings: list[Op] = field(default_factory=list)
    closings: list[Op] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Restriction(_Span):
    """One side is what is based on a `restrict` pointer, and the other is the rest of its block."""

    pointer: str
    call: Location | None
    """The `caller` in the locations of its function's ops. None for the whole of the kernel or the routine."""
    whole_launch: bool
    marks: list[Op] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Unordered(_Span):
    """The calls and reads in two operands of one operation, each by its own location."""

    sides: tuple[list[Location], list[Location]]


Exclusion = Restriction | Unordered


@dataclass(eq=False)
class Function:
    blocks: list[Block]
    """The kernel's own, and then each routine's. Each run of them is in reverse post-order, its entry first."""
    roots: list[Root]
    arguments: list[Argument]
    """The parameters that are passed by value."""
    exclusions: list[Exclusion]
    routines: list[Routine] = field(default_factory=list)
    """Each comes after those that it enters."""
    is_logged: bool = False

    @property
    def own_blocks(self) -> list[Block]:
        return self.blocks[: len(self.blocks) - sum(len(routine.blocks) for routine in self.routines)]

    @property
    def entries(self) -> set[Block]:
        return {self.blocks[0], *(routine.blocks[0] for routine in self.routines)}
