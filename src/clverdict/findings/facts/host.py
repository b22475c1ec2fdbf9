"""The facts of faults on the host. Memory is named as in "buffer #3"."""

from enum import Enum, auto
from typing import Literal

from msgspec import Struct

from clverdict.api.records import Loan
from clverdict.findings.finding import CallName, Facts


class InvalidCall(Facts, frozen=True):
    breaks: str
    status: int
    condition: str
    """The entry of the call's list of errors that it meets, as its handler states it."""

    @property
    def rule(self) -> str:
        return self.breaks


class Use(Facts, frozen=True):
    memory: str
    writes: bool


class UsedWhileMapped(Use, frozen=True):
    RULE = "mapped-while-in-use"
    mapped_by: int
    for_writing: bool


class Unordered(Use, frozen=True):
    RULE = "unordered-commands"
    other: CallName
    other_writes: bool
    other_queue: int | None
    """None if both are on one out-of-order queue."""


class UnorderedOnHost(Facts, frozen=True):
    """A transfer's host memory is the destination of a read that nothing orders before it."""

    RULE = "unordered-commands"
    read: CallName
    writes: bool = False


class StagingOverrun(Use, frozen=True):
    """A transfer's host memory leaves the mapping or the SVM allocation that it begins in."""

    RULE = "out-of-bounds"
    is_mapping: bool
    end: int
    size: int


class FreedInUse(Facts, frozen=True):
    RULE = "use-after-free"
    memory: str
    user: CallName


class HostPointerChanged(Facts, frozen=True):
    RULE = "host-memory-in-flight"
    memory: str


class ChangedInFlight(Facts, frozen=True):
    RULE = "host-memory-in-flight"
    is_destination: bool


class NeverAwaited(Facts, frozen=True):
    RULE = "host-memory-in-flight"


class Leaks(Facts, frozen=True):
    RULE = "leak"
    counts: tuple[tuple[str, int], ...]
    """For each kind of object."""


class Code(Struct, frozen=True):
    """An instruction of the application. The module is empty if it is unknown."""

    module: bytes
    offset: int


class HostAccess(Facts, frozen=True):
    code: Code


class LentMemoryUsed(HostAccess, frozen=True):
    """The finding's call is the one that the loan names."""

    loan: Loan

    @property
    def rule(self) -> str:
        others = {
            Loan.PENDING_TRANSFER: "host-memory-in-flight",
            Loan.POLLED_TRANSFER: "polled-completion",
            Loan.FREED_SVM: "use-after-free",
            Loan.DEVICE_USM: "device-memory-on-host",
        }
        return others.get(self.loan, "mapping-misuse")


class HostPointerRead(HostAccess, frozen=True):
    RULE = "host-memory-in-flight"
    memory: str


class HostPointerInUse(Facts, frozen=True):
    RULE = "host-memory-in-flight"
    memory: str
    released: bool


class NeverFetched(Facts, frozen=True):
    RULE = "unfetched-results"
    memory: str


class TransferredInPlace(Facts, frozen=True):
    """A transfer between an object and its own host memory, while it is mapped or with another layout."""

    RULE = "aliased-objects"
    memory: str
    mapped: bool


class SvmUsedInFlight(Facts, frozen=True):
    RULE = "host-memory-in-flight"
    memory: str
    command_writes: bool


class WroteReadMapping(Facts, frozen=True):
    RULE = "mapping-misuse"
    memory: str


class MappedAtRelease(Facts, frozen=True):
    RULE = "mapped-at-release"
    memory: str


class ReadsDiscarded(Facts, frozen=True):
    RULE = "uninitialized"
    memory: str
    discarded_by: CallName


class ReadsUnwritten(Facts, frozen=True):
    RULE = "uninitialized"
    memory: str


class FreedUnderBuffer(Facts, frozen=True):
    RULE = "use-after-free"
    memory: str
    buffer: str


class UsedOverFreedSvm(Facts, frozen=True):
    RULE = "use-after-free"
    memory: str
    freed_by: CallName


class SharedHostMemory(Facts, frozen=True):
    RULE = "aliased-objects"
    memory: str
    other: str


class AliasedArguments(Facts, frozen=True):
    RULE = "aliased-objects"
    arguments: tuple[str, str]
    memories: tuple[str, str]


class AliasedCommands(Facts, frozen=True):
    RULE = "aliased-objects"
    memories: tuple[str, str]
    other: CallName


class MisalignedPixels(Facts, frozen=True):
    RULE = "misaligned-access"
    pixel: int


Need = Literal["wait", "poll", "callback", "exit"]


class NotFlushed(Facts, frozen=True):
    RULE = "missing-flush"
    command: CallName
    queue: int
    need: Need


class UserEventDropped(Facts, frozen=True):
    RULE = "user-event"
    event: int
    waiter: CallName


class ReleasedWhileHeld(Facts, frozen=True):
    RULE = "user-event"
    held: CallName


class StillHeld(Facts, frozen=True):
    RULE = "user-event"


class UsedAfterTermination(Facts, frozen=True):
    RULE = "user-event"
    terminated_by: int


class KernelContended(Facts, frozen=True):
    RULE = "shared-kernel"


class ArgumentOverruled(Facts, frozen=True):
    RULE = "shared-kernel"
    kernel: str
    argument: str


class BlocksInCallback(Facts, frozen=True):
    RULE = "blocking-callback"
    waits: bool


class BeyondLimit(Facts, frozen=True):
    RULE = "device-limit"
    kernel: str
    argument: str
    """Empty where the limit is on all of them."""
    query: int
    needed: int
    limit: int


class Assumption(Enum):
    CALLBACK_ORDER = auto()
    KERNEL_ORDER = auto()
    BUILD_IS_OVER = auto()
    TIMES_ARE_READY = auto()
    ARGUMENT_INFO = auto()
    WIDE_ALIGNMENT = auto()
    OTHER_DEVICES_MEMORY = auto()
    SUB_DEVICE_IN_CONTEXT = auto()


class Assumes(Facts, frozen=True):
    RULE = "host-assumption"
    assumption: Assumption
