"""Tests that are a few statements on four variables, and the kernels that hold many of them.

A test is drawn from a table of constructs, which nest. Each construct has its own dice, and what it nests uses none of
its names. So any can be left out while the rest stays as it was, which is how a fault is narrowed down to its cause.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from math import prod
from typing import NamedTuple

from clverdict.probing import numbers
from clverdict.probing.builder import Batch, Builder, Dice, Part, group_limit, uint
from clverdict.reference.profile import Profile

WORDS = 16
"""Each work-item has so many in `mine`. The first four take the variables, and the last eight start 32-byte aligned."""
INPUTS = 512
VARIABLES = ("a", "b", "c", "d")
LOCAL, GLOBAL = "barrier(CLK_LOCAL_MEM_FENCE);", "barrier(CLK_GLOBAL_MEM_FENCE);"
FULL_KERNEL = 10


class Construct(NamedTuple):
    write: Callable[["Writer"], str]
    subject: str
    """As a user would call it."""
    waits: bool = False
    """All work-items of a group must reach it."""
    returns: bool = False
    room: int = 1
    """Of `FULL_KERNEL`. Compilers that loop over work-items copy all the code after a barrier in a branch."""


@dataclass
class Snippet:
    body: str = ""
    helpers: list[str] = field(default_factory=list)
    """At program scope."""
    shared: list[str] = field(default_factory=list)
    """Declarations of local memory, which must stand at the kernel's scope."""
    used: set[str] = field(default_factory=set)
    room: int = 1
    returns: bool = False


class Recipe(NamedTuple):
    """All that decides a test."""

    constructs: Mapping[str, Construct]
    drawn: tuple[str, ...]
    """Those that it draws on."""
    seed: int
    name: str
    """It makes the test's identifiers unique."""
    group: int
    profile: Profile
    statements: int = 2
    depth: int = 0
    """Of constructs inside constructs."""


class Writer:
    """`me` and `id` are the linear local and global IDs. `n` is from 2 to 4, and `zero` is 0; both are arguments."""

    def __init__(self, recipe: Recipe, kept: frozenset[str] | None) -> None:
        self._recipe, self._kept, self.snippet = recipe, kept, Snippet()
        self.d, self.group, self.profile = Dice(recipe.seed), recipe.group, recipe.profile
        self._names, self._depth, self._is_uniform, self._is_kept = count(1), recipe.depth, True, True
        self._nested: list[str] = []

    def fresh(self, stem: str) -> str:
        return f"{stem}{self._recipe.name}_{next(self._names)}"

    def define(self, text: str) -> None:
        self.snippet.helpers += [text] * self._is_kept

    def shared(self, kind: str, size: int) -> str:
        """The name of a new array in local memory."""
        name = self.fresh("tile")
        self.snippet.shared += [f"local {kind} {name}[{size}];"] * self._is_kept
        return name

    @property
    def variable(self) -> str:
        return self.d.choice(VARIABLES)

    def value(self, depth: int = 2) -> str:
        """A `uint`, with no side effect."""
        d = self.d
        if not depth or d.chance(0.25):
            return d.pick(self.variable, self.variable, self.variable, "me", "id", "n", f"{d.near_edge(70_000)}u")
        x, y = self.value(depth - 1), self.value(depth - 1)
        return d.pick(
            *(f"({x} {sign} {y})" for sign in "++-*^&|"),
            f"({x} {d.pick('>>', '<<')} {d.randrange(32)})",
            f"({self.test(0)} ? {x} : {y})",
            f"(uint)({d.pick('uchar', 'char', 'short', 'ushort')}){x}",
        )

    def test(self, depth: int = 1) -> str:
        return self.d.pick(
            f"({self.value(depth)} & {self.d.pick(1, 2, 4)})",
            f"({self.value(depth)} < {self.value(depth)})",
            f"(me {self.d.pick('<', '==', '>')} {self.d.randrange(self.group)})",
        )

    def plain(self) -> str:
        return f"{self.variable} {self.d.pick('+=', '^=', '-=')} {self.value()};"

    def loop(self, body: str, uniform: bool = False) -> str:
        """One statement, in any of the three forms. The body may break and continue."""
        k, limit = self.fresh("k"), self.fresh("limit")
        bound = self.d.pick("n", "3", "(get_group_id(0) & 1) + 1") if uniform else f"({self.value(1)} & 7)"
        start, body = f"uint {k} = 0, {limit} = {bound};", f"{{ {body} {self.variable} += {k}; }}"
        counted = f"for ({start} {k} < {limit}; {k}++) {body}"
        return self.d.pick(
            counted,
            counted,
            f"{{ {start} while ({k}++ < {limit}) {body} }}",
            f"{{ {start} do {body} while (++{k} < {limit}); }}",
        )

    def nested(self, name: str) -> str:
        """One construct, or if that is left out, only what it nests."""
        construct, outer = self._recipe.constructs[name], (self.d, self._nested, self._is_kept)
        self.d, self._nested = Dice(self.d.getrandbits(64)), []
        self._is_kept = self._kept is None or name in self._kept
        text = f"{{ {construct.write(self)} }}"
        if self._is_kept:
            self.snippet.used.add(name)
            self.snippet.returns |= construct.returns
            self.snippet.room = max(self.snippet.room, construct.room)
        else:
            text = " ".join(self._nested)
        self.d, self._nested, self._is_kept = outer
        self._nested.append(text)
        return text

    def block(self, uniform: bool = False) -> str:
        """Statements for a body. It is `uniform` if all work-items of a group run it alike."""
        constructs, was_uniform = self._recipe.constructs, self._is_uniform
        self._is_uniform &= uniform
        self._depth -= 1
        choices = [name for name in self._recipe.drawn if self._is_uniform or not constructs[name].waits]
        text = self.nested(self.d.choice(choices)) if choices and self._depth >= 0 and self.d.chance(0.6) else ""
        self._depth, self._is_uniform = self._depth + 1, was_uniform
        return f"{text} {self.plain()}".strip()

    def write(self) -> Snippet:
        drawn, lines = self._recipe.drawn, []
        for index in range(self._recipe.statements):
            lines += [self.nested(drawn[index % len(drawn)]), self.d.pick("", self.plain())]
        self.snippet.body = "\n        ".join(filter(None, lines))
        return self.snippet


def part_of(recipe: Recipe, kept: frozenset[str] | None = None) -> Part:
    snippet = Writer(recipe, kept).write()
    subjects = tuple(recipe.constructs[name].subject for name in sorted(snippet.used))
    source = "\n".join([*snippet.helpers, snippet.body])
    return Part(
        "",
        None,
        source,
        subjects,
        ingredients=frozenset(snippet.used),
        narrowed=partial(part_of, recipe),
        detail=snippet,
    )


def _packed(parts: Sequence[Part]) -> Iterator[list[Part]]:
    """The tests of each kernel. One that may return comes last."""
    ending = [part for part in parts if part.detail.returns]
    kernel: list[Part] = []
    for part in (part for part in parts if not part.detail.returns):
        if sum(one.detail.room for one in (*kernel, part)) > FULL_KERNEL:
            yield [*kernel, ending.pop()] if ending and kernel[0].detail.room == 1 else kernel
            kernel = []
        kernel.append(part)
    yield from filter(None, [kernel + ending[:1], *([part] for part in ending[1:])])


def _source(name: str, parts: Sequence[Part], shape: Sequence[int]) -> str:
    outputs = "".join(f"global uint *out{index}, " for index in range(len(parts)))
    me, group = "get_local_id(0)", prod(shape)
    ids = f"me = {me}, id = get_global_id(0)"
    if len(shape) > 1:
        ids = f"me = get_local_id(1) * {shape[0]} + {me}, id = get_group_id(0) * {group} + me"
    lines = [helper for part in parts for helper in part.detail.helpers]
    lines.append(f"kernel void {name}({outputs}global const uint *in, uint n, uint zero) {{")
    lines += [f"    {line}" for part in parts for line in part.detail.shared]
    lines.append(f"    uint {ids};")
    for index, part in enumerate(parts):
        lines += [
            "    {",
            "        uint a = in[id], b = in[id + 1], c = in[id + 2], d = in[id + 3];",
            f"        global uint *mine = out{index} + {WORDS} * id;",
            f"        {part.detail.body}",
            "        mine[0] += a; mine[1] = b; mine[2] = c; mine[3] = d;",
            "    }",
        ]
    return "\n".join([*lines, "}\n"])


def _assemble(seed: int, shape: list[int], packs: bool, b: Builder, parts: Sequence[Part]) -> None:
    d, packed = Dice(seed), _packed(parts) if packs else ([part] for part in parts)
    kernels = {f"random{index}": held for index, held in enumerate(packed)}
    groups, n = d.randint(1, 3), d.randint(2, 4)
    source = "".join(_source(name, held, shape) for name, held in kernels.items())
    b.build(numbers.pragmas(b.profile, source) + source)
    given = b.buffer(d.array().integers(1, 1 << 32, INPUTS).astype("I").tobytes())
    before = d.randbytes(4 * WORDS * prod(shape) * groups)
    for name, held in kernels.items():
        b.part = held[0] if len(held) == 1 else None
        outputs = [b.buffer(before) for _ in held]
        kernel = b.kernel(name, [*outputs, given, uint(n), uint(0)])
        b.sharers[b.launch(kernel, [shape[0] * groups, *shape[1:]], shape)] = held
        for b.part, mem in zip(held, outputs, strict=True):
            b.read(mem, len(before))


def group_shape(d: Dice, profile: Profile, flat: bool = False) -> list[int]:
    size = group_limit(profile, d.pick(4, 8, 16, 24, 32, 64))
    return [size] if flat or size % 2 or d.chance(0.8) else [size // 2, 2]


def batch_of(d: Dice, recipes: Sequence[Recipe], shape: list[int], options: str) -> Batch:
    assembly = partial(_assemble, d.getrandbits(64), shape)
    return Batch([*map(part_of, recipes)], options, together=partial(assembly, True), apart=partial(assembly, False))
