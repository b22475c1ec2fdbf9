"""What the linker and `flatten` ask of one unit of a program, whether it came as OpenCL C or as SPIR-V."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from clverdict.compiler import Unsupported
from clverdict.compiler.ir.body import Blocks
from clverdict.compiler.ir.declarations import Declarations
from clverdict.compiler.ir.module import GlobalVariable, Interface
from clverdict.compiler.ir.variables import Variables

Linkage = Literal["internal", "exported", "shared"]
"""Several units may define what is shared."""
ArgumentKind = Literal["value", "buffer", "local", "image", "sampler", "pipe", "queue"]


class Argument(NamedTuple):
    name: str
    kind: ArgumentKind
    space: int
    size: int
    offset: int
    """Where its value lies in the launch's block of arguments."""
    type_name: str
    base_type: str
    qualifiers: str
    access: str


class Signature(NamedTuple):
    name: str
    unit: int
    arguments: list[Argument]
    block_size: int
    required_size: list[int] | None
    attributes: str
    local_bytes: int
    sub_group_size: int = 0
    """If the kernel requires one."""


class Body(NamedTuple):
    """A function. A name may end in `#` and a number, which only keeps it apart from others."""

    interface: Interface
    blocks: Blocks
    declared: Declarations
    is_stub: bool = False
    """It is a kernel that only calls its own body."""
    is_from_c: bool = False
    """Its values still show which operands C evaluates in no fixed order."""
    is_from_cxx: bool = False
    """C++ fixes more of those orders."""
    shown: str = ""
    """Its name in the source, where its symbol does not give it."""


class Reader(Protocol):
    pointer_size: int

    @property
    def kernel_names(self) -> Sequence[str]:
        """Each is the name of a function too."""

    @property
    def linkages(self) -> Mapping[str, Linkage]:
        """Of the functions that it defines."""

    @property
    def variable_names(self) -> Collection[str]:
        """Of those that it defines at program scope, and in local memory."""

    @property
    def undefined(self) -> Sequence[str]:
        """Functions and variables that another unit must supply."""

    @property
    def variables(self) -> Variables: ...

    def body(self, name: str) -> Body: ...

    def variable(self, name: str) -> GlobalVariable: ...

    def signature(self, name: str, unit: int) -> Signature: ...


def room_for(size: int) -> int:
    """What an argument takes in the launch's block."""
    return -(-size // 8) * 8


def find_variable(modules: Sequence[Reader], unit: int, name: str) -> str:
    """The symbol, `unit:name`, of the definition that this name means in this unit."""
    if name in modules[unit].variable_names and modules[unit].variable(name).internal:
        return f"{unit}:{name}"
    for index, module in enumerate(modules):
        if name in module.variable_names and not module.variable(name).internal:
            return f"{index}:{name}"
    raise Unsupported(f"the address of {name} is taken")
