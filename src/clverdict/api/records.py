"""What travels between the native parts and Python besides calls, and what a trace holds besides calls."""

from enum import IntEnum

import msgspec

from clverdict.api.calls import CALLS, Result
from clverdict.api.parameters import Data, Record

POISON = 0xDB
"""What a replay puts in the destination of a blocking read beforehand."""
HANDLE_DESPITE_ERROR = 1
"""The `result` of a `Create` call that failed, and still returned a handle that is not NULL."""


class Process(Record):
    """Opens the stream of one process."""

    word_bits: int
    loader: bytes = b""
    """The path of the ICD loader that loaded the shim."""
    inherited: bool = False
    """It was forked from a process that already had OpenCL objects."""
    replayed: bool = False
    as_gpu: bool = False
    """It was told that each CPU device is a GPU."""


class Machine(Record):
    os: str
    processor: str
    clverdict: str


class Device(Record):
    id: int
    library: bytes
    info: dict[int, bytes]
    """The raw answers to device and platform queries."""


class Return(Record):
    """On the wire only: a trace has it folded into the call."""

    number: int
    status: int
    result: Result


class Returned(Record):
    """The end of an overlapped call."""

    number: int


class Delivery(Record):
    """A read or a map has completed, and this is what the host got."""

    number: int
    data: Data


class Observed(Record):
    """The callback for the completion of this event begins."""

    event: int


class Touched(Record):
    """The host changed the memory of this unfinished transfer, mapping for reading or `CL_MEM_USE_HOST_PTR` object."""

    number: int


class Loan(IntEnum):
    """Why the host may have had no right to a byte. After each, the call that an `Accessed` record numbers."""

    PENDING_TRANSFER = 1
    """A non-blocking read or map, before any wait."""
    POLLED_TRANSFER = 2
    """The query of a status, which alone showed a read or a map to be complete."""
    CLOSED_MAPPING = 3
    """The unmap."""
    OUTSIDE_MAPPING = 4
    """The map, next to whose region the byte lies."""
    DISCARDED_MAPPING = 5
    """An invalidating map. The host read the byte before it wrote it."""
    UNFILLED_MAPPING = 6
    """An invalidating map. The host wrote its start, and did not touch this last byte."""
    HOST_POINTER = 7
    """The creation of an object with `CL_MEM_USE_HOST_PTR`, which is not mapped."""
    UNMAPPED_SVM = 8
    """The allocation, which is coarse-grained."""
    FREED_SVM = 9
    """The call that freed it."""
    SHARED_SVM = 10
    """The allocation, which is fine-grained. The host has not waited since a launch."""
    ROW_PADDING = 11
    """The map of an image. The host touched the padding after its first row, and not its last pixel."""
    CLOSED_OR_REUSED = 12
    """The unmap of a buffer, in a recording. If the driver has freed that memory, the host may own it by now."""
    DEVICE_USM = 13
    """The allocation. The shim says `UNMAPPED_SVM`, since it treats the two alike."""


class Accessed(Record):
    """The host read or wrote a byte that it had lent out."""

    number: int
    loan: Loan
    address: int
    module: bytes
    offset: int
    """Of the code that did it. The module is empty where only the page shows the access."""


class Caller(Record):
    """Who makes the calls that follow. Until the first of these, it is thread 0."""

    thread: int = 0
    may_not_block: bool = False
    """It is inside a callback of an event or of a memory object."""
    contended: bool = False
    """Another thread is changing the same kernel object at this moment."""
    unannounced: bool = False
    """The call is on a program whose build has a callback, which had not come."""


class SvmWritten(Record):
    """Pages of a fine-grained allocation that the host has changed."""

    data: Data


class SvmSeen(Record):
    """Pages of a fine-grained allocation that a command has changed. It has changed no others, in any allocation.

    Where it has changed none, there is one of these with no content.
    """

    data: Data


class Stray(Record):
    """A replayed read changed a host byte outside its destination, at this distance from the pointer."""

    number: int
    offset: int


class Printed(Record):
    """What the driver wrote to standard output, in a replay."""

    text: bytes


class Site(Record):
    """Where the application made a call, innermost frame first."""

    number: int
    native: list[tuple[bytes, int]]
    """Module and offset."""
    python: list[tuple[bytes, int]]
    """File and line."""


class Includes(Record):
    """The files that the next build includes, by absolute path. The shim sends only the working directory."""

    directory: bytes
    files: dict[bytes, Data] = msgspec.field(default_factory=dict)
    missing: list[bytes] = msgspec.field(default_factory=list)


class Opaque(Record):
    """Something happened that the trace does not capture."""

    reason: str
    final: bool = False
    """The rest of the stream means nothing."""


class PassedOn(Record):
    """The application called a function that went to the driver unseen; `api.extensions` has what may follow."""

    function: str
    number: int
    """The marker before this, which stands in for it; 0 if it is no command."""
    followed: bool
    """What needs a stand-in has got one."""
    group: int
    """The address of its command-buffer, if it has one."""
    objects: list[int]
    """Those that it names or makes."""
    allocations: list[int]
    """For each of its pointers, the call that allocated that memory; 0 if none did."""


class LeftRunning(Record):
    """This launch did not end while the host waited, so it may wait for the host. The rest means nothing."""

    number: int


class Declined(Record):
    """A replay's device has refused the call before this, which the recorded one accepted. The rest means nothing."""

    status: int
    """0 where it gave NULL for an allocation."""


class Deliberate(Record):
    """The process tests what the driver says. Its queries are to be judged, and each invalid call has one error."""


class Resume(Record):
    """On the wire only: asks the reference again about a call that had to wait."""

    number: int


class Loading(Record):
    """On the wire only: the next call loads this binary. The reply's result is how many numbers to skip before it."""

    number: int
    """The first that is free."""
    context: int
    devices: list[int]
    binary: bytes


class Recalled(Record):
    """The calls up to this one were made earlier, perhaps in another run. They built the binary that is loaded next."""

    last: int


class BinaryFile(Record):
    """The source of the binary that is loaded next is unknown, and this file holds that binary."""

    path: bytes


class Ended(Record):
    """How the process ended."""

    status: int | None
    """Minus the signal if one killed it; None where it is not our child."""
    stalled: float = 0.0
    """If we stopped it: the seconds that it had been inside one call."""


BULK_BYTES, BULK_MARK = 1 << 18, 1
"""On the wire, so many bytes travel apart from their message. From the shim they come before it, after this mark and
their length, and the message has them as `stored`. To the shim they follow the reply."""
Payload = bytes | memoryview | int
"""Where the bytes travel apart, their count."""


class Reply(msgspec.Struct, array_like=True, gc=False):
    """The reference's answer to a call."""

    status: int
    result: Result
    flags: int
    settled: list[tuple[int, Payload | None]]
    """Transfers that the host now knows to be complete, with the bytes for those that read."""
    svm: list[tuple[int, Payload]]
    """What commands have changed in fine-grained allocations, by address."""
    printed: bytes
    callbacks: list[tuple[int, int]]
    """The call that set the callback, and the status to pass."""


REPEATABLE, FORGET, WAITING, WANT_SITE = 1, 2, 4, 8
"""Reply flags. The shim may post later calls of a `REPEATABLE` shape without waiting, until told to `FORGET`."""

NOTES = (Process, Machine, Device, Return, Returned, Delivery, Observed, Touched, SvmWritten, SvmSeen, Stray, Printed)
BINARIES = (Loading, Recalled, BinaryFile)
HOST = (Accessed, Caller, PassedOn, LeftRunning)
RECORDS: tuple[type[Record], ...] = (*CALLS, *NOTES, *BINARIES, *HOST, Site, Includes, Opaque, Declined, Resume, Ended)
RECORDS += (Deliberate,)
