"""The facts of what a driver did."""

from enum import Enum, auto
from typing import Literal

from msgspec import Struct

from clverdict.findings.facts.build import Concern
from clverdict.findings.finding import CallName, Facts
from clverdict.findings.latitude import Latitude

Manner = Literal["sign-of-zero", "inaccurate", "extra-text", "wrong"]
"""How data or text is wrong, the mildest first."""


class Difference(Struct, frozen=True):
    """Two versions of some memory."""

    expected: bytes
    actual: bytes
    marked: bytes
    """One byte for each of those: whether it is wrong."""
    old: bytes | None
    """What the memory held before the command, if known."""
    element: str
    """A NumPy type code."""
    row_bytes: int
    """0 where the data has no rows."""
    start: int
    """The byte of its buffer at which the data begins."""


class WrongData(Facts, frozen=True):
    RULE = "wrong-result"
    memory: str
    argument: str
    """Its name in the kernel at fault, if any."""
    difference: Difference
    received: bool
    """The command at fault gives the data to the host."""
    shows_in: CallName | None
    """The later command that shows it, where the trace has nothing between the two."""
    section: str
    """Of the API's specification."""


class StrayWrite(Facts, frozen=True):
    RULE = "wrong-result"
    offset: int


class WrongText(Facts, frozen=True):
    RULE = "wrong-printf"
    expected: bytes
    actual: bytes


class ValidCallRefused(Facts, frozen=True):
    RULE = "wrong-status"
    status: int


class HandleWithError(Facts, frozen=True):
    """A call that fails returns something else than NULL."""

    RULE = "wrong-status"
    status: int


class WrongError(Facts, frozen=True):
    """Of a call that is invalid on purpose."""

    RULE = "wrong-status"
    due: int
    status: int
    why: str


class WrongAnswer(Facts, frozen=True):
    RULE = "wrong-status"
    name: str
    expected: bytes
    actual: bytes


class CompleteTooEarly(Facts, frozen=True):
    RULE = "wrong-status"


class BuildFailed(Facts, frozen=True):
    RULE = "build-failure"
    status: int
    log: str


class Crash(Facts, frozen=True):
    RULE = "crash"
    status: int | None
    """Minus the signal, if one ended the process."""


class Hang(Facts, frozen=True):
    RULE = "hang"
    seconds: float
    reference_seconds: float


class KnownFault(Facts, frozen=True):
    RULE = "known-fault"
    feature: str
    title: str
    evidence: str
    workaround: str


class Excuse(Struct, frozen=True):
    """A warning about the program that could be behind an accusation."""

    rule: str


class Doubt(Enum):
    APPLICATION = auto()
    """The application's own code may have crashed."""
    THREADS = auto()
    HOST_POINTER = auto()
    FINE_GRAINED = auto()
    LENT_MEMORY = auto()


class Unproved(Facts, frozen=True):
    """An accusation that something else than the driver could explain."""

    RULE = "suspect-result"
    accusation: Facts
    cause: Excuse | Concern | Doubt
    replays: int = 0
    """That did not show it."""


class Oddity(Enum):
    FAR = auto()
    """The values lie far outside the spread of the samples."""
    OTHER_VALUES = auto()
    """Every order gives the same values in other places, and the driver has others."""
    UNIFORM = auto()
    """Legal executions give values that vary, and the driver gives one and the same."""
    UNTOUCHED = auto()
    """Legal executions change the memory, and the driver leaves it."""


class Implausible(Facts, frozen=True):
    RULE = "suspect-result"
    data: WrongData
    oddity: Oddity
    samples: int
    times_the_spread: float
    latitudes: frozenset[Latitude]


class Consistent(Facts, frozen=True):
    RULE = "allowed-difference"
    count: int
    latitudes: frozenset[Latitude]


class Open(Facts, frozen=True):
    RULE = "open-result"
    count: int
    latitudes: frozenset[Latitude]
    causes: tuple[tuple[str, int], ...]
    """The kernel and the line of each result behind it that is left to the implementation."""


class TextDiffers(Facts, frozen=True):
    """In the order of work-items only."""

    RULE = "allowed-difference"


class TextOpen(Facts, frozen=True):
    RULE = "open-result"


class BuildExcused(Facts, frozen=True):
    RULE = "allowed-difference"
    program: int
    excuse: Concern
