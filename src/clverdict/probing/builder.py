"""What generators are made of: parts, and a builder that puts parts together as one case."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from clverdict.api import calls as c
from clverdict.api.constants import DeviceInfo, MemFlag
from clverdict.api.parameters import Data
from clverdict.api.records import Deliberate
from clverdict.reducing.case import DEVICE, NEUTRAL_ADDRESS, Case
from clverdict.reference.profile import Profile

T = TypeVar("T")
Argument = int | bytes | tuple[int]
"""An object; a value; or, alone in a tuple, a size of local memory."""
FILLED = MemFlag.READ_WRITE | MemFlag.COPY_HOST_PTR


@dataclass(eq=False)
class Part:
    """One test. It can run alone, or with others of its family."""

    feature: str
    """What a fault in it is a fault of. Empty where its ingredients, or the call at fault, say that."""
    run: Callable[["Builder"], None] | None = None
    source: str = ""
    subjects: tuple[str, ...] = ()
    """What else than its feature it tests, in a user's terms."""
    kind: str = ""
    """The type, the format or whatever else tells it from the feature's other tests."""
    lanes: int = 0
    """The width of that type."""
    ingredients: frozenset[str] = frozenset()
    """The constructs that it mixes, any of which may be at fault."""
    narrowed: Callable[[frozenset[str]], "Part"] | None = None
    """The same test with only these ingredients."""
    detail: Any = None
    """For its batch's `together`."""


class Dice(random.Random):
    def pick(self, *choices: T) -> T:
        return self.choice(choices)

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def near_edge(self, limit: int, least: int = 1) -> int:
        """Small numbers, powers of two and their neighbours, and now and then anything."""
        if self.chance(0.25):
            return self.randint(least, limit)
        power = 1 << self.randint(0, limit.bit_length())
        return min(max(power * self.pick(1, 1, 1, 3) + self.pick(-1, 0, 0, 0, 1), least), limit)

    def address(self, step: int = 1) -> int:
        low = self.pick(0, 0, 0, 4096 - 64, 1, 2, 4, 8, 16, 32, 64, 128, 256, 2048)
        low = self.randrange(4096) if self.chance(0.4) else low
        return self.pick(0x10000000, 0x90000000) + (self.randrange(64) << 20) + low // step * step

    def array(self) -> np.random.Generator:
        return np.random.default_rng(self.getrandbits(64))


class Builder:
    def __init__(self, profile: Profile, options: str = "") -> None:
        self.profile, self._options = profile, options
        self.case: Case = []
        self.owners: dict[int, Part] = {}
        self.sharers: dict[int, Sequence[Part]] = {}
        """The parts behind each launch that several of them share."""
        self.part: Part | None = None
        """The one that the next calls belong to."""
        self.context = self.add(c.CreateContext(None, [DEVICE], 0))
        self.queue = self.add(c.CreateCommandQueue(self.context, DEVICE, 0))
        self.program = 0

    def add(self, call: c.Call, status: int = 0) -> int:
        """A call with another `status` than 0 is there for its failure."""
        if (status or isinstance(call, c.Query)) and not isinstance(self.case[0], Deliberate):
            self.case.insert(0, Deliberate())
        call.number, call.status = len(self.case) + 1, int(status)
        self.case.append(call)
        if self.part:
            self.owners[call.number] = self.part
        return call.number

    def build(self, source: str, options: str = "") -> None:
        """Without `options`, with the batch's."""
        self.program = self.add(c.CreateProgramWithSource(self.context, Data(source.encode())))
        self.add(c.BuildProgram(self.program, [DEVICE], (options or self._options).encode(), 0))

    def buffer(self, content: bytes, flags: int = FILLED, address: int = NEUTRAL_ADDRESS) -> int:
        return self.add(c.CreateBuffer(self.context, int(flags), len(content), Data(content, address)))

    def kernel(self, name: str, arguments: Sequence[Argument]) -> int:
        kernel = self.add(c.CreateKernel(self.program, name.encode()))
        for index, one in enumerate(arguments):
            size = one[0] if isinstance(one, tuple) else len(one) if isinstance(one, bytes) else self.word
            self.add(c.SetKernelArg(kernel, index, size, None if isinstance(one, tuple) else one))
        return kernel

    def launch(
        self, kernel: int, size: list[int], local: list[int] | None = None, offset: list[int] | None = None
    ) -> int:
        return self.add(c.EnqueueNDRangeKernel(self.queue, kernel, len(size), offset, size, local))

    def read(self, mem: int, size: int, offset: int = 0) -> int:
        return self.add(c.EnqueueReadBuffer(self.queue, mem, 1, offset, size, Data(None, NEUTRAL_ADDRESS)))

    def finish(self) -> None:
        self.add(c.Finish(self.queue))

    @property
    def word(self) -> int:
        return self.profile[DeviceInfo.ADDRESS_BITS] // 8


Assembly = Callable[[Builder, Sequence[Part]], None]


class Shortcut(NamedTuple):
    """How to weigh parts that have one read each without judging the very case that the driver ran."""

    stand_in: Assembly
    """Makes a case that is cheaper for the reference, and gives each read the same bounds."""
    element: Callable[[Part], str]
    """The type code of what a part reads."""
    operands: Callable[[Part, int], list[str]]
    """Those behind one of its elements."""


@dataclass
class Batch:
    """Parts that share one process and one build."""

    parts: list[Part] = field(default_factory=list)
    options: str = ""
    preamble: str = ""
    together: Assembly | None = None
    """Puts many parts into one kernel. Without it, each brings its own."""
    apart: Assembly | None = None
    """As `together`, but with a kernel for each, so that a crash tells which it was."""
    shortcut: Shortcut | None = None
    is_foreign: bool = False
    """It comes from an application, so it may be large, and may have warnings."""
    extra_seconds: float = 0.0
    """That a call may take beyond the timeout."""

    def assemble(self, profile: Profile, parts: Sequence[Part], assembly: Assembly | None = None) -> Builder:
        builder = Builder(profile, self.options)
        if assembly := assembly or self.together:
            assembly(builder, parts)
        elif any(part.source for part in parts):
            builder.build(self.preamble + "\n".join(part.source for part in parts))
        for builder.part in parts:
            if builder.part.run:
                builder.part.run(builder)
        return builder


def group_limit(profile: Profile, wanted: int) -> int:
    return min(wanted, profile[DeviceInfo.MAX_WORK_GROUP_SIZE], profile.item_sizes[0])


def newest_language(profile: Profile) -> str:
    """The option that selects the newest OpenCL C of the device, if that is 2.0 or later."""
    found = [version for version in (310, 300, 200) if version in profile.target.languages]
    return f"-cl-std=CL{found[0] / 100:.1f}" if found else ""


def uint(value: int) -> bytes:
    return (value % (1 << 32)).to_bytes(4, "little")


def seeded(d: Dice, feature: str, run: Callable[[Dice, Builder], None], source: str = "", **more: Any) -> Part:
    """A part that makes the same calls whichever others run with it."""
    seed = d.getrandbits(64)
    return Part(feature, lambda b: run(Dice(seed), b), source, **more)
