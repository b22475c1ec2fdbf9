"""What running a launch again shows about a finding: the values at its places, and whether it matters."""

from typing import Literal

from msgspec import Struct


class Value(Struct, frozen=True):
    name: str
    """A variable or an element, as in `i` or `tile[2][17]`."""
    text: str
    """As the debugger prints it."""
    unwritten: bool = False


class Scene(Struct, frozen=True):
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    offset: tuple[int, ...]
    arguments: tuple[Value, ...] = ()
    """Those that are passed by value."""
    values: tuple[tuple[Value, ...], ...] = ()
    """For each of the finding's first ends, what its work-item has read in that statement. Empty beyond the limits."""
    item: tuple[int, ...] | None = None
    """The work-item of the first end."""
    unwritten: str = ""
    """The variable or the element that an unwritten value was first read from."""


class Effect(Struct, frozen=True):
    """Whether other legal executions of the launch leave other bytes in its memory."""

    changes: bool
    tried: Literal["order", "garbage"]
    runs: int
    memory: str = ""
    """The argument that holds the first element that differs. Empty if the other run had a further fault instead."""
    index: int = 0
    ours: str = ""
    other: str = ""
    part: str = ""
    """Of that element, as in `.place.x`."""
