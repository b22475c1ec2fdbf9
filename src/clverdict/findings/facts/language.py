"""The facts of a kernel that breaks one of the language's own rules. Those about memory as such are in `kernel`."""

from typing import Literal

from clverdict.findings.facts.kernel import Access, Divergence, Item, Kind, Memory, MemoryAccess, Undefined
from clverdict.findings.finding import CallName, Facts


class ByItem(Facts, frozen=True):
    item: Item


class ArrayOverrun(Access, frozen=True):
    """The access stays in its allocation, but leaves an array that is part of it."""

    RULE = "array-overrun"
    memory: Memory
    is_member: bool
    index: int
    count: int


class MemberOverwritten(ArrayOverrun, frozen=True):
    """A subscript on a member leads a write into the members around it."""

    RULE = "out-of-bounds"


class StrayPointer(ByItem, frozen=True):
    RULE = "pointer-arithmetic"
    memory: Memory
    offset: int
    use: str


class UnrelatedPointers(ByItem, frozen=True):
    RULE = "pointer-arithmetic"
    memories: tuple[Memory, Memory]
    use: str


class OtherSpace(ByItem, frozen=True):
    RULE = "pointer-arithmetic"
    memory: Memory
    space: str


class FractionalDistance(ByItem, frozen=True):
    RULE = "pointer-arithmetic"


class ForeignPointer(ByItem, frozen=True):
    """It comes from memory, where another work-item, group or launch left it."""

    RULE = "invalid-pointer"
    memory: Memory
    space: Literal["private", "local", "global"]


class OtherStruct(MemoryAccess, frozen=True):
    RULE = "type-aliasing"


class RestrictBroken(Access, frozen=True):
    """The ends are this access and the earlier one."""

    RULE = "type-aliasing"
    pointer: str
    other_kind: Kind


class InvalidBool(ByItem, frozen=True):
    RULE = "type-aliasing"
    byte: int


class OverlappingAssignment(ByItem, frozen=True):
    RULE = "type-aliasing"
    memory: Memory


class UnorderedCalls(Access, frozen=True):
    """The ends are an access in each operand."""

    RULE = "evaluation-order"
    other_kind: Kind


class ConstModified(ByItem, frozen=True):
    RULE = "false-promise"
    memory: Memory


class Impure(Access, frozen=True):
    RULE = "false-promise"
    memory: Memory


ASSUMED = "__builtin_assume_aligned"


class BadPointerArgument(ByItem, frozen=True):
    RULE = "false-promise"
    parameter: str
    """Empty for the function's result, or `ASSUMED`."""
    lacks: str
    number: int


class Reached(ByItem, frozen=True):
    RULE = "false-promise"
    what: str


class MissingReturn(ByItem, frozen=True):
    RULE = "missing-return"
    function: str


class RecursiveCall(Facts, frozen=True):
    RULE = "recursion"
    function: str


class SpinWait(ByItem, frozen=True):
    RULE = "spin-wait"
    stuck: bool


class DifferentIterations(Divergence, frozen=True):
    pass


class CopyInFlight(MemoryAccess, frozen=True):
    """The ends are the access and the copy."""

    RULE = "data-race"
    end: Literal["source", "target"]


class NeverAwaited(Facts, frozen=True):
    RULE = "async-copy"
    function: str


class BadEvent(Facts, frozen=True):
    RULE = "async-copy"
    function: str
    is_null: bool


class ZeroStride(Facts, frozen=True):
    RULE = "async-copy"


class BadSetting(ByItem, frozen=True):
    RULE = "invalid-synchronization"
    function: str
    setting: str
    value: int


class PrivateAtomic(ByItem, frozen=True):
    RULE = "invalid-synchronization"
    function: str
    memory: Memory


class LoneWeakExchange(Facts, frozen=True):
    RULE = "invalid-synchronization"
    function: str


class UnfencedImage(MemoryAccess, frozen=True):
    """The ends are the read and the write."""

    RULE = "data-race"


class UnwrittenStored(Undefined, frozen=True):
    """The host gets a variable's undefined value, which a kernel stored as it was."""

    read: CallName
    memory: str
    offset: int
    count: int
    argument: str = ""
