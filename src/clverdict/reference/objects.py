"""The objects of the API."""

from collections import defaultdict, deque
from typing import Any, ClassVar, NamedTuple

from msgspec import Struct, field

from clverdict.api.constants import BinaryType, DeviceInfo, MemFlag, MemType, Status, UsmType
from clverdict.compiler.program import Executable, Signature, Unit
from clverdict.findings import CallName
from clverdict.reference.box import Box
from clverdict.reference.fine_grained import HostCopy
from clverdict.reference.profile import Profile
from clverdict.reference.storage import Storage


class Refusal(Exception):
    """A call fails. It is `misuse` unless a correct program may well get this answer."""

    def __init__(self, status: int, why: str, misuse: bool = True, rule: str = "invalid-call") -> None:
        self.status, self.why, self.misuse, self.rule = status, why, misuse, rule


def require(test: object, status: int, why: str, misuse: bool = True) -> None:
    if not test:
        raise Refusal(status, why, misuse)


class Object(Struct, eq=False, kw_only=True):
    NOUN: ClassVar[str]
    INVALID: ClassVar[int]

    id: int
    references: int = 1
    """The application's."""
    holds: int = 0
    """By other objects and by commands."""
    held: tuple["Object", ...] = ()
    destructors: tuple[int, ...] = ()
    released_by: int = 0


class DeviceQueues(Struct, eq=False):
    """Those of one device in one context. A kernel knows a queue by its id."""

    made: dict[int, Object] = field(default_factory=dict)
    defaults: list[int] = field(default_factory=list)
    """Each time that the default queue is asked for, it gets another id."""

    def has(self, number: int) -> bool:
        return number in self.made and self.made[number].references > 0

    @property
    def default(self) -> int:
        return next(filter(self.has, self.defaults), 0)


class Context(Object, kw_only=True):
    NOUN, INVALID = "context", Status.INVALID_CONTEXT
    profiles: list[Profile]
    properties: list[int] | None
    terminated_by: int = 0
    """The call that made commands end with an error."""
    device_queues: defaultdict[Profile, DeviceQueues] = field(default_factory=lambda: defaultdict(DeviceQueues))


class Owned(Object, kw_only=True):
    context: Context


class Image(Struct, eq=False):
    type: int
    order: int
    channel: int
    pixel: int
    sizes: list[int]
    """Along its three coordinates; an array's layers lie along the last one that it uses."""
    row_pitch: int
    slice_pitch: int
    """The distances along the second and the third coordinate."""
    host_pitches: tuple[int, int] = (0, 0)

    @property
    def layers(self) -> int:
        return {MemType.IMAGE1D_ARRAY.value: self.sizes[1], MemType.IMAGE2D_ARRAY.value: self.sizes[2]}.get(
            self.type, 0
        )

    def box(self, origin: list[int], region: list[int]) -> Box:
        start = origin[0] * self.pixel + origin[1] * self.row_pitch + origin[2] * self.slice_pitch
        return Box(start, region[0] * self.pixel, region[1], region[2], self.row_pitch, self.slice_pitch)


class Packets(NamedTuple):
    capacity: int
    size: int


class View(NamedTuple):
    """Where a memory object lies. It keeps nothing alive."""

    name: str
    storage: int
    box: Box

    def aliases(self, other: "View") -> bool:
        return self.storage == other.storage and self.name != other.name and self.box.overlaps(other.box)


class Mem(Owned, kw_only=True):
    NOUN, INVALID = "memory object", Status.INVALID_MEM_OBJECT
    storage: Storage
    start: int = 0
    size: int
    flags: int
    """With what it inherits from its parent."""
    given_flags: int
    host_address: int = 0
    parent: "Mem | None" = None
    image: Image | None = None
    pipe: Packets | None = None
    properties: list[int] | None = None
    in_svm: bool = False

    @property
    def name(self) -> str:
        kind = "image" if self.image else "pipe" if self.pipe else "sub-buffer" if self.parent else "buffer"
        return f"{kind} #{self.id}"

    @property
    def whole(self) -> Box:
        return Box(self.start, self.size)

    @property
    def view(self) -> View:
        return View(self.name, self.storage.number, self.whole)


class Svm(Struct, eq=False):
    """An allocation of SVM or of USM. The host shares USM as it does fine-grained SVM, or else not at all."""

    context: Context
    storage: Storage
    flags: int
    usm: UsmType | None = None
    device: Profile | None = None
    usm_flags: int = 0
    freed_by: int = 0
    free_function: str = ""
    buffers: list[Mem] = field(default_factory=list)
    """Those made on it."""
    host_copy: HostCopy | None = None
    """If it is fine-grained."""
    copies: deque[tuple[Any, Box]] = field(default_factory=deque)
    """If it is fine-grained: the latest commands that copy from it, and from where."""

    @property
    def is_fine_grained(self) -> bool:
        return bool(self.flags & MemFlag.SVM_FINE_GRAIN_BUFFER)

    @property
    def has_atomics(self) -> bool:
        """The host and a running kernel may use the same bytes, by atomics."""
        return bool(self.flags & MemFlag.SVM_ATOMICS)

    def is_open_to(self, profile: Profile) -> bool:
        """Whether kernels on this device can surely use it."""
        if not self.device or self.device.lineage[-1] is profile.lineage[-1]:
            return True
        crosses = (one[DeviceInfo.CROSS_DEVICE_SHARED_MEM_CAPABILITIES_INTEL] for one in (self.device, profile))
        return self.usm == UsmType.SHARED and all(crosses)


class Mapping(Struct, eq=False):
    """An open mapping. It stays on its storage until the unmap command runs."""

    call: CallName
    address: int
    storage: Storage
    box: Box
    extent: Box
    """What counts as mapped: the whole memory object, or for SVM the box."""
    writes: bool
    owner: Mem | None
    active: bool = False
    closing: bool = False
    discards: bool = False
    """The host was given a pattern in place of its contents."""
    unfilled: Box | None = None
    """Of one that invalidates: bytes that the host has not written."""

    @property
    def number(self) -> int:
        return self.call.number


class Sampler(Owned, kw_only=True):
    NOUN, INVALID = "sampler", Status.INVALID_SAMPLER
    normalized: int
    addressing: int
    filter: int
    properties: list[int] | None


class Build(Struct, eq=False):
    """A program as built for one device."""

    status: int = -1
    type: int = BinaryType.NONE
    options: bytes = b""
    log: str = ""
    units: list[Unit] = field(default_factory=list)
    executable: Executable | None = None
    variables: dict[str, Storage] = field(default_factory=dict)
    spoiled: bool = False
    """Its variables may hold anything: a launch was left out, or they may have kept what an earlier build left."""


class Program(Owned, kw_only=True):
    NOUN, INVALID = "program", Status.INVALID_PROGRAM
    source: bytes | None
    builds: dict[int, Build]
    module: bytes = b""
    """The SPIR-V that it was made from."""
    constants: dict[int, bytes] = field(default_factory=dict)
    """The values that its specialisation constants have been given."""
    kernels: int = 0

    def build_for(self, profile: Profile) -> Build | None:
        """A sub-device for which nothing was built has what was built for its parent."""
        builds = [self.builds[one.id] for one in profile.lineage if one.id in self.builds]
        tried = [build for build in builds if build.type or build.status != Build().status]
        return next(iter(tried or builds), None)


Bound = Mem | int | tuple[Svm, int] | None
"""A kernel argument that is memory: an object; a size of local memory; SVM and an offset; or NULL."""


class Kernel(Owned, kw_only=True):
    NOUN, INVALID = "kernel", Status.INVALID_KERNEL
    program: Program
    signature: Signature
    bound: list[Bound]
    values: bytearray
    unset: set[int]
    samplers: dict[int, Sampler] = field(default_factory=dict)
    declared: tuple[Svm, ...] = ()
    declared_usm: tuple[Svm, ...] = ()
    indirect: frozenset[UsmType] = frozenset()
    """It may use any allocation of these types."""
    anonymous: bool = False
    """It is one of several from clCreateKernelsInProgram, and the application has not asked which."""
    told_widths: dict[int, int] = field(default_factory=dict)
    """The largest sub-group that a recorded driver has named, by the size of the group that it was asked about."""
    setters: dict[int, int] = field(default_factory=dict)
    """The thread that has set each argument since the last launch."""
    overruled: dict[tuple[int, int], int] = field(default_factory=dict)
    """For a thread and an argument that it set: the call of another thread that set it again."""

    @property
    def local_bytes(self) -> int:
        return self.signature.local_bytes + sum(bound for bound in self.bound if isinstance(bound, int))
