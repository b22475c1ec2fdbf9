"""Why something was not judged."""

from typing import ClassVar

from clverdict.findings.finding import Facts


class Gap(Facts, frozen=True):
    RULE: ClassVar[str] = "not-judged"


class Lacking(Gap, frozen=True):
    """The reference cannot run this call or this kernel."""

    what: str


class Unfollowable(Gap, frozen=True):
    """The driver accepts a call that the reference refuses, and a correct program may make it."""

    condition: str


class Uncaptured(Gap, frozen=True):
    """A trace's own note of something that it does not hold."""

    note: str


class PassedThrough(Gap, frozen=True):
    """A function of an extension went to the driver unseen, and may have changed this memory."""

    function: str
    memory: tuple[str, ...]
    kernels: tuple[str, ...]
    boundless: bool
    """It may have changed any other too."""


class LostInExtension(Gap, frozen=True):
    """Anything may follow from this function."""

    function: str


class WaitsForHost(Gap, frozen=True):
    """A kernel that shares memory with the host by atomics does not end on its own."""

    memory: tuple[str, ...]


class RunsBesideHost(Gap, frozen=True):
    """A recording had to leave a launch running."""


class UnknownBinary(Gap, frozen=True):
    """The source of the binary in this file is unknown."""

    path: str


class BinarySetAside(Facts, frozen=True):
    RULE = "binary-set-aside"
    path: str
    renamed: str


class Forked(Gap, frozen=True):
    pass


class NoDevice(Gap, frozen=True):
    pass


class FailedUserEvent(Gap, frozen=True):
    pass


class UserEventNeverSet(Gap, frozen=True):
    seconds: float


class Endless(Gap, frozen=True):
    seconds: float


class Runaway(Gap, frozen=True):
    """A kernel loops on its own faults."""


class TooMuchOutput(Gap, frozen=True):
    pass


class OverBudget(Gap, frozen=True):
    pass


class BeyondQuota(Gap, frozen=True):
    """A launch after the first so many of its kernel."""

    launches: int
    is_skipped: bool


class Interrupted(Gap, frozen=True):
    pass


class StoppedAtFirst(Gap, frozen=True):
    pass


class Shortage(Gap, frozen=True):
    """The driver fails a call that waits, as it may, so earlier commands may not have run."""

    status: int


class Spoiled(Gap, frozen=True):
    """The driver's bytes differ where a fault, or work that was not judged, may have caused it."""

    memory: str = ""
    kernels: frozenset[str] = frozenset()
    """Those that its contents come through."""


class UnknownGroups(Gap, frozen=True):
    """A kernel depends on how the driver forms its groups, and no way that was tried gives its result."""


class UncertainFault(Gap, frozen=True):
    """A kernel breaks a rule on inputs that the reference may have wrong, so it may not on a driver."""

    breaks: str


class OutputUnheard(Gap, frozen=True):
    """Kernels print, and only a replay holds what they print."""


class ProcessLost(Gap, frozen=True):
    status: int | None
    """Minus the signal, if one ended it. None if it stalled or is unknown."""
    replayed: bool


class ReplayRefused(Gap, frozen=True):
    """The device of a replay refuses, as it may, a call that the recorded one accepted."""

    status: int
    condition: str = ""
    """Why, if the reference refuses it for this device too."""


class NoCalls(Gap, frozen=True):
    pass


class NoWork(Gap, frozen=True):
    """The application made calls, but launched and transferred nothing."""

    missing_type: int = 0
    """A type of device that it asked for in vain."""
    may_pose: bool = False
    """It was recorded with no GPU in sight, and a CPU device could be shown to it as one."""


class NoSuchKernel(Gap, frozen=True):
    pattern: str
    launched: tuple[str, ...]


class OwnFailure(Gap, frozen=True):
    traceback: str


class BadGeneratedProgram(Gap, frozen=True):
    objection: str


class NoTestRan(Gap, frozen=True):
    families: tuple[str, ...] = ()
    """Empty where that holds for all."""


class Unconfirmed(Gap, frozen=True):
    features: tuple[str, ...]


class NothingKnown(Gap, frozen=True):
    features: tuple[str, ...]


class AppFailed(Facts, frozen=True):
    RULE = "app-failed"
    status: int
    declined: str = ""
    """The condition on which its last call failed."""
