"""The facts of faults in a kernel. Where a finding has several ends, the class says which they are."""

from typing import Literal, get_args

from msgspec import Struct

from clverdict.findings.finding import CallName, Facts

Item = tuple[int, ...] | None
"""A work-item's global id. None is an asynchronous copy."""
Fence = Literal["local", "global", "image"]
Kind = Literal["read", "write", "atomic", "access"]


class Member(Struct, frozen=True):
    name: str
    type: str
    offset: int
    size: int


class Memory(Struct, frozen=True):
    """An allocation, as the kernel sees it."""

    variable: str
    """Its name in the kernel, if it has one."""
    owner: str
    """The memory object or the SVM allocation behind it, as in "buffer #3"; empty for a variable."""
    size: int
    element: int
    """The size of what an index counts; 0 if that is not known."""
    pitches: tuple[int, int, int] | None = None
    """Of an image: the bytes in a pixel, a row and a slice."""
    type: str = ""
    members: tuple[Member, ...] = ()
    """These two are of the element of a pointer argument, where that is known."""


class Access(Facts, frozen=True):
    item: Item
    kind: Kind

    @property
    def only_reads(self) -> bool:
        return self.kind == "read"


class MemoryAccess(Access, frozen=True):
    memory: Memory
    offset: int
    size: int


class OutOfBounds(MemoryAccess, frozen=True):
    RULE = "out-of-bounds"
    size_on_host: int = 0
    """The buffer looks sized for elements of so many bytes, which is what the type takes without its padding."""
    items: int = 0
    """In the launch."""


class NullArgument(MemoryAccess, frozen=True):
    RULE = "invalid-pointer"


class OutOfScope(MemoryAccess, frozen=True):
    """The ends are the access and the declaration."""

    RULE = "use-after-free"


class Misaligned(MemoryAccess, frozen=True):
    RULE = "misaligned-access"
    align: int


class Forbidden(MemoryAccess, frozen=True):
    RULE = "access-qualifier"
    by: Literal["constant", "CL_MEM_READ_ONLY", "CL_MEM_WRITE_ONLY"]


WIDEST_STEP = 64
"""Work-items that some GPU runs in step."""
Side = Literal["release", "acquire"]
SIDES: tuple[Side, ...] = get_args(Side)


class Race(MemoryAccess, frozen=True):
    """The ends are this access and the other. The remedies are the atomics of the sides in `unfenced`."""

    RULE = "data-race"
    other: Item
    other_kind: Kind
    missing_fence: Fence | None
    """None if the two are in different work-groups."""
    same_value: bool
    in_step: int = 0
    """The two ends always lie in one aligned run of so many work-items, where lock step would order them. Else 0."""
    folded: int = 0
    """The kernel has been run in step, and so many other errors were gone too."""
    spans_groups: bool = False
    """The two ends also race between work-groups, whatever these two work-items are."""
    unfenced: tuple[Side, ...] = ()
    """Atomics lie between the two ends, and would order them but for these fences."""


class InStep(Facts, frozen=True):
    """The user lets a kernel count on lock step."""

    RULE = "lock-step"
    width: int


class Aliasing(MemoryAccess, frozen=True):
    RULE = "type-aliasing"
    read_as: str
    stored_as: str


class NoSuchLane(Access, frozen=True):
    RULE = "out-of-bounds"
    lane: int
    lanes: int


class NoSuchItem(Facts, frozen=True):
    RULE = "out-of-bounds"
    function: str
    index: int
    items: int


class NullPointer(Access, frozen=True):
    RULE = "invalid-pointer"
    offset: int


class WildPointer(Access, frozen=True):
    RULE = "invalid-pointer"


class HostPointer(Access, frozen=True):
    """The device shares all of the host's memory, so the access may be valid."""

    RULE = "not-judged"


class UndeclaredSvm(Access, frozen=True):
    RULE = "svm-not-declared"
    allocation: str


class FreedSvm(Access, frozen=True):
    RULE = "use-after-free"
    allocation: str
    freed_by: int


class OutsideImage(Access, frozen=True):
    RULE = "out-of-bounds"
    memory: Memory
    pixel: tuple[int, ...]
    sizes: tuple[int, ...]


class WrongChannelType(Access, frozen=True):
    RULE = "type-aliasing"
    memory: Memory
    channel: int


class DifferentArguments(Facts, frozen=True):
    RULE = "barrier-divergence"
    item: Item
    function: str


class Divergence(Facts, frozen=True):
    RULE = "barrier-divergence"
    item: Item
    other: Item
    function: str


class DifferentFlags(Divergence, frozen=True):
    pass


class DifferentBarriers(Divergence, frozen=True):
    """The ends are the barriers of `item` and of `other`."""


class NeverReached(Divergence, frozen=True):
    """`item` waits, and `other` has ended."""


Operation = Literal["division", "NoSignedWrap", "NoUnsignedWrap"]
"""What gives an undefined value by computing it. The last two are broken promises of SPIR-V."""
_RULES = {"division": "division-by-zero", "NoSignedWrap": "signed-overflow", "NoUnsignedWrap": "unsigned-overflow"}
OPERATIONS: dict[str, Operation] = {name: name for name in get_args(Operation)}


class Origin(Struct, frozen=True):
    """Where an undefined value comes from."""

    kind: Literal["memory", "variable", "fourth lane", "OpUndef", Operation]
    name: str = ""
    argument: str = ""
    """What the kernel calls that memory, if it has it."""


class Undefined(Facts, frozen=True):
    """The ends are the use and the origin. For an operation they are the other way round."""

    origin: Origin

    @property
    def rule(self) -> str:
        return _RULES.get(self.origin.kind, "uninitialized")


class UndefinedUsed(Undefined, frozen=True):
    item: Item
    use: str


class UndefinedReceived(Undefined, frozen=True):
    """The host gets values that a kernel computed from undefined ones."""

    read: CallName
    memory: str
    offset: int
    count: int
    argument: str = ""
    """What the kernel calls the memory that is read."""


class Overflow(Facts, frozen=True):
    RULE = "signed-overflow"
    item: Item
    operation: str
    operands: tuple[int, int]
    bits: int


class UnderAligned(Facts, frozen=True):
    RULE = "misaligned-access"
    variable: str
    align: int


class MisalignedHostMemory(Facts, frozen=True):
    RULE = "misaligned-access"
    memory: Memory
