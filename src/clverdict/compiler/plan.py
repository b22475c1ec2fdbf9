"""A compiled kernel: its machine code, and what the reference must know to launch it and to word its faults."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from clverdict.compiler import Unsupported
from clverdict.findings.latitude import Latitude

Tier = Literal["fast", "noting", "full", "judge"]
"""`fast` code proves a group free of findings, or gives up. The others are careful, and record findings: `full` also
tracks undefined bits, and `judge` slack as well."""
Gangs = Literal["full", "ragged"]
"""Whether each row of a group is a whole number of gangs."""
WHOLE, REAL, POINTER, UNSIGNED = range(4)
"""The kinds of operand, and of printf argument. Its site has each one's kind, bits, lanes, and if it is a literal."""
MAX_SITES = 1 << 22
"""The history of accesses has room for no larger number."""
Frame = tuple[str, int, int]
"""File, line and column. An empty file is the source as the program passed it."""


def shuffled_values(function: str) -> int:
    """How many of a built-in's first arguments may go to another work-item as they are."""
    if not re.fullmatch(r"\w+_group_\w*(shuffle|rotate|broadcast)\w*", function):
        return 0
    return 2 if function in ("intel_sub_group_shuffle_up", "intel_sub_group_shuffle_down") else 1


class Bindings(NamedTuple):
    """The images and samplers of a launch."""

    images: tuple[tuple[int, int, int], ...] = ()
    """The argument, its order and its channel type."""
    samplers: tuple[tuple[int, int], ...] = ()
    """The argument, and the sampler's bits."""


class Variant(Struct, frozen=True):
    tier: Tier
    aliases: tuple[tuple[int, ...], ...] = ()
    """The groups of arguments that share memory."""
    interior: tuple[int, ...] = ()
    """The arguments that point into the middle of their memory. The offset is their value."""
    optimised: bool = True
    footprints: bool = False
    """Note the range that is read and written of each buffer."""
    sampled: bool = False
    """The fast tier without its checks, as another legal execution."""
    gives_way: bool = False
    """The device lets the sub-groups of a work-group make progress apart."""
    in_step: bool = False
    """The work-items of a sub-group run in lock step."""
    bindings: Bindings = field(default_factory=Bindings)
    gangs: Gangs | None = None
    """Optimised code of the fast tier runs several work-items in step. If it cannot, its plan has no code."""
    watches: tuple[tuple[int, int], ...] = ()
    """For gangs: the number and the watch of each memory whose first watch will not do."""
    logged: bool = False
    """Unoptimised code of the full tier keeps a `journal`."""

    @property
    def is_careful(self) -> bool:
        return self.tier != "fast"

    @property
    def has_shadows(self) -> bool:
        return self.tier in ("full", "judge")


class Nudges(Struct, frozen=True):
    """How one sample rounds."""

    seed: int
    bias: int
    """Every function errs upwards (1), downwards (-1) or at random (0). With a bias, subnormals are flushed too."""
    products: float
    """A product moves by up to so many times its own rounding error, before it is added. At 0, nothing is fused."""
    functions: float = 1
    """A function errs by so many times its limit."""


class Liberties(Struct, frozen=True):
    """What a device and a build's options allow floating-point code."""

    denormals: tuple[int, ...]
    contracts: bool
    unsafe: bool
    finite_only: bool
    """The options promise that there is no NaN and no infinity."""
    unsigned_zero: bool
    exact_division: bool
    embedded: bool
    mad: bool
    """`a * b + c` may be a `mad`."""
    language: int
    """The oldest version of OpenCL C among the program's units."""
    version: int
    truncating: tuple[int, ...]
    finite: tuple[int, ...]
    """These three are the device's, as in `Target`."""


class Site(Struct, array_like=True):
    what: str
    stack: list[Frame]
    """The place, then the calls that lead to it."""
    name: str = ""
    numbers: list[int] = field(default_factory=list)


class Numbering(Struct):
    """The sites of one function. A call of a routine takes as many numbers as the routine's own numbering has."""

    starts: list[int] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    count: int = 0

    def add(self, site: Site, span: int = 1) -> int:
        self.starts.append(self.count)
        self.sites.append(site)
        self.count += span
        if self.count > MAX_SITES:
            raise Unsupported(f"the kernel has more than {MAX_SITES:,} checks, counting each call path")
        return self.count - span


class Sites(Struct):
    """A site has a number for each call path that leads to it, although its code may exist only once."""

    kernel: Numbering = field(default_factory=Numbering)
    routines: list[Numbering] = field(default_factory=list)

    def __len__(self) -> int:
        return self.kernel.count

    def path(self, number: int) -> list[Site]:
        """The site as its own function has it, and then the call of each routine that leads to it."""
        numbering, calls = self.kernel, list[Site]()
        while (site := numbering.sites[index := bisect_right(numbering.starts, number) - 1]).what == "call":
            number, numbering = number - numbering.starts[index], self.routines[site.numbers[0]]
            calls.insert(0, site)
        return [site, *calls]

    def __getitem__(self, number: int) -> Site:
        site, *outer = self.path(number)
        calls = [frame for call in outer for frame in call.stack]
        return replace(site, stack=[frame for frame in site.stack + calls if frame[1]]) if calls else site

    def each(self, what: str) -> Iterator[Site]:
        """Those of this kind. One that lies in a routine comes only once, with one of its call paths."""
        return (site for _, site in self.numbered(what))

    def numbered(self, what: str) -> Iterator[tuple[int, Site]]:
        """As `each`, with their numbers."""
        pending, seen = [(0, self.kernel)], set[int]()
        for first, numbering in pending:
            for start, site in zip(numbering.starts, numbering.sites, strict=True):
                if site.what == what:
                    yield first + start, self[first + start]
                elif site.what == "call" and (routine := site.numbers[0]) not in seen:
                    seen.add(routine)
                    pending.append((first + start, self.routines[routine]))


class Memory(Struct, array_like=True):
    """One entry of the launch's table of allocations."""

    kind: str
    name: str
    space: int
    size: int
    element: int
    argument: int
    symbol: str
    site: int
    reads: bool
    writes: bool
    watch: int
    """The one to try first."""
    has_atomics: bool
    summing: int
    is_flag: bool
    shift: int
    typed: bool
    undefines: bool
    per_item: bool
    scoped: bool
    reachable: bool
    stored: str
    """In a sample: the type code of what the kernel stores there, if that is all of one type."""


class Activation(Struct, array_like=True):
    """In logged code: one call of a function, as it is inlined; or a routine."""

    unit: int
    symbol: str
    shown: str
    caller: int
    """A statement. It is 0 for the kernel, and for a routine, whose "call" site has it as its second number."""
    holders: dict[str, tuple[int, int]]
    """The memory and the offset of each variable, by its name in the module."""


class Statement(Struct, array_like=True):
    activation: int
    file: str
    first: tuple[int, int]
    last: tuple[int, int]
    """Each is a line and a column."""
    kind: str
    """As `ir.model.StatementKind`."""


class Plan(Struct):
    memories: list[Memory] = field(default_factory=list)
    """NULL comes first. The last entry stands for the SVM that is declared but is no argument."""
    sites: Sites = field(default_factory=Sites)
    frame_size: int = 0
    synchronises: bool = False
    narrow_atomics: bool = False
    has_atomics: bool = False
    guesses: bool = False
    """A compare-exchange loop begins with a plain read."""
    prints: bool = False
    in_order: bool = False
    """Its groups may depend on each other although they do not race."""
    has_barriers: bool = False
    in_family: bool = False
    """It enqueues kernels, or is one that a kernel enqueues."""
    excludes: bool = False
    copies: bool = False
    uses_group_size: bool = False
    uses_sub_groups: bool = False
    sub_group_size: int = 0
    """If the kernel requires one."""
    latitudes: set[Latitude] = field(default_factory=set)
    """Why a driver's results may differ from ours."""
    under_aligned: list[tuple[int, int, int]] = field(default_factory=list)
    """Site, memory and alignment of accesses that need more than their variable declares."""
    blocks: list[tuple[int, int, bool]] = field(default_factory=list)
    """Site and memory of each block read and write, and whether it writes."""
    statements: list[Statement] = field(default_factory=list)
    """Of logged code. The first stands for all that comes before a work-item's first."""
    activations: list[Activation] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)
    lanes: int = 1
    """How many work-items run in step."""
    entry: str = ""
    """The symbol of its `run_group`."""
    code: bytes = b""
