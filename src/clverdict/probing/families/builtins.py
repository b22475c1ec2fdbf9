"""Built-in functions and operators: every overload, at edge values and across its range, hundreds to a kernel.

Each overload gives `ELEMENTS` results whatever its width, and all that take the same types share their operands. One
round of batches goes through the whole catalogue; later rounds have other values, options and group sizes.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clverdict.compiler.target import Target
from clverdict.probing import numbers
from clverdict.probing.builder import Batch, Builder, Dice, Part, Shortcut, group_limit, newest_language
from clverdict.probing.numbers import GRID, REALS, size_of, vector
from clverdict.probing.overloads import Operand, Overload, catalogue
from clverdict.reference.launch.table import CODES
from clverdict.reference.profile import Profile

ELEMENTS, REPEATS = 768, 48
BATCH_WEIGHT = 100
LIGHT = re.compile(r"convert|vload|vstore|operator|is|signbit|select|bitselect|native")
"""The functions of reals that are no more code than those of integers."""


def _operand_values(seed: int, position: int, operand: Operand) -> NDArray[Any]:
    """The first two operands meet in every pair of edges, and are equal now and then."""
    kind, pool = operand.kind, operand.pool
    first, own = (Dice(f"{seed} {kind} {pool} {at}").array() for at in (0, position))
    found = numbers.values(own, kind, pool, ELEMENTS)
    if operand.is_repeated:
        return found[: ELEMENTS // REPEATS].repeat(REPEATS)
    if pool == "any":
        edges = numbers.edges(kind)
        found[-GRID:] = numbers.values(first, kind, pool, ELEMENTS)[-GRID:] if position else found[-GRID:]
        found[: GRID * GRID] = (edges.repeat(GRID), np.tile(edges, GRID), own.choice(edges, GRID * GRID))[position]
    return np.asarray(found[Dice(seed).array().permutation(ELEMENTS)])


def _items(overload: Overload) -> int:
    return ELEMENTS // max(overload.width, *(one.lanes for one in overload.operands))


class _Kernel:
    """One buffer of operands and one of results for each type."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self.inputs: dict[str, dict[tuple[int, Operand], NDArray[Any]]] = defaultdict(dict)
        self.outputs: dict[str, int] = defaultdict(int)
        """How many elements each has."""
        self._loads: dict[int, dict[str, str]] = defaultdict(dict)
        self._statements: dict[int, list[str]] = defaultdict(list)

    def _load(self, overload: Overload, position: int) -> tuple[str, str]:
        """The operand's variable, and the address of its first element."""
        operand = overload.operands[position]
        held, key = self.inputs[operand.kind], (position, operand._replace(lanes=0))
        if key not in held:
            held[key] = _operand_values(self._seed, position, operand)
        slot, lanes = list(held).index(key), operand.lanes or overload.width
        step, kind = overload.width if operand.is_repeated else lanes, vector(operand.kind, lanes)
        address = _address(f"in_{operand.kind}", slot * ELEMENTS, step)
        value = f"*(global const {kind} *){address}" if lanes > 1 else f"*{address}"
        value = f"({kind})({', '.join(f'{address}[{lane}]' for lane in range(3))})" if lanes == 3 else value
        name = f"{'abc'[position]}{slot or ''}_{kind}"
        name += f"_{step}" * (step != lanes)
        self._loads[_items(overload)][name] = f"{kind} {name} = {value};"
        return name, address

    def add(self, overload: Overload) -> int:
        """Returns the element at which its results start."""
        start, lanes = self.outputs[overload.result], overload.lanes
        self.outputs[overload.result] += ELEMENTS
        loaded = [self._load(overload, position) for position in range(len(overload.operands))]
        names = dict(zip("abc", (name for name, _ in loaded), strict=False))
        names |= {"A": loaded[0][1], "R": _address(f"out_{overload.result}", start, lanes)}
        kind, statement = vector(overload.result, lanes), overload.statement
        if not re.search(r"\bR\b", statement):
            store = "R[0] = r.x; R[1] = r.y; R[2] = r.z;" if lanes == 3 else f"*(global {kind} *)R = r;"
            statement = f"{kind} r; {statement} {store}"
        text = re.sub(r"(?<![\w.])[abcAR]\b", lambda found: names[found[0]], statement)
        self._statements[_items(overload)].append(f"{{ {text} }}")
        return start

    @property
    def source(self) -> str:
        parameters = [f"global const {kind} *in_{kind}" for kind in self.inputs]
        parameters += [f"global {kind} *out_{kind}" for kind in self.outputs]
        lines = [f"kernel void built_ins({', '.join(parameters)}) {{", "    size_t i = get_global_id(0);"]
        for items, statements in self._statements.items():
            body = (f"        {line}" for line in (*self._loads[items].values(), *statements))
            lines += [f"    if (i < {items}) {{", *body, "    }"]
        return "\n".join([*lines, "}\n"])


def _address(buffer: str, start: int, step: int) -> str:
    return f"({buffer}{f' + {start}' * bool(start)} + {f'{step} * ' * (step > 1)}i)"


def _assemble(seed: int, local: int, with_twins: bool, b: Builder, parts: Sequence[Part]) -> None:
    kernel, starts = _Kernel(seed), dict[Overload, int]()
    chosen: list[Overload] = [(part.detail.twin if with_twins else None) or part.detail for part in parts]
    for overload in dict.fromkeys(chosen):
        starts[overload] = kernel.add(overload)
    source = kernel.source
    b.build(numbers.pragmas(b.profile, re.sub(r"\w*half_\w+|\w+_half\w*|half \*\)", "", source)) + source)
    inputs = [b.buffer(b"".join(one.tobytes() for one in held.values())) for held in kernel.inputs.values()]
    outputs = {kind: b.buffer(b"\x5a" * size * size_of(kind)) for kind, size in kernel.outputs.items()}
    b.launch(b.kernel("built_ins", [*inputs, *outputs.values()]), [max(map(_items, chosen))], [local])
    for b.part, overload in zip(parts, chosen, strict=True):
        size = size_of(overload.result)
        b.read(outputs[overload.result], _items(overload) * overload.lanes * size, starts[overload] * size)


def _weight(overload: Overload) -> float:
    """About what it costs a compiler."""
    is_maths = overload.kind in REALS and not LIGHT.match(overload.feature)
    return 4 if is_maths or overload.twin is None else 1


@lru_cache(maxsize=4)
def one_round(target: Target) -> list[list[Overload]]:
    """The overloads of each batch: every function once, then each with its next type, and so on.

    The widths of a function in one type stay together. What needs a newer language comes later, and last come the
    conversions between integers that name a rounding mode, which has no effect on them.
    """
    groups: dict[tuple[int, str, str], list[Overload]] = defaultdict(list)
    for overload in catalogue(target):
        is_idle = (
            overload.feature.endswith("an integer") and overload.result not in REALS and "_rt" in overload.statement
        )
        groups[1 if overload.is_modern else 2 * is_idle, overload.feature, overload.kind].append(overload)
    turns, dice = defaultdict[tuple[int, str], Iterator[int]](count), Dice(0)
    ranks = {key: (key[0], next(turns[key[:2]]), dice.random()) for key in groups}
    batches, weight = [list[Overload]()], 0.0
    for key in sorted(groups, key=ranks.__getitem__):
        if weight >= BATCH_WEIGHT or (batches[-1] and batches[-1][0].is_modern != groups[key][0].is_modern):
            batches.append([])
            weight = 0
        batches[-1] += groups[key]
        weight += sum(map(_weight, groups[key]))
    return batches


def round_length(profile: Profile) -> int:
    return len(one_round(profile.target))


def _example(seed: int, part: Part, element: int) -> list[str]:
    overload: Overload = part.detail
    shown = []
    for position, operand in enumerate(overload.operands):
        lanes = 1 if overload.twin else operand.lanes or overload.width
        start = element if overload.twin else element // overload.lanes * lanes
        values = ", ".join(map(str, _operand_values(seed, position, operand)[start : start + lanes]))
        shown.append(values if lanes == 1 else f"({values})")
    return shown


def generate(seed: int, profile: Profile, indices: range) -> list[Batch]:
    """Neighbouring batches share a kernel where they have the same options. That changes no test's values."""
    batches, merged = one_round(profile.target), defaultdict[tuple[int, str], list[Overload]](list)
    for turn, at in (divmod(index, len(batches)) for index in indices):
        options = newest_language(profile) if batches[at][0].is_modern or turn % 2 else ""
        merged[turn, (options + " -cl-opt-disable" * (turn % 4 == 3)).strip()] += batches[at]
    return [_batch(Dice(f"{seed} {turn}"), profile, turn, options, held) for (turn, options), held in merged.items()]


def _batch(d: Dice, profile: Profile, turn: int, options: str, overloads: list[Overload]) -> Batch:
    seed = d.getrandbits(64)
    local = group_limit(profile, d.pick(8, 16)) if turn else 1  # a compiler that loops over work-items has less to do
    assembly = partial(_assemble, seed, local)
    parts = [Part(one.feature, None, one.statement, kind=one.kind, lanes=one.width, detail=one) for one in overloads]
    shortcut = Shortcut(partial(assembly, True), lambda part: CODES[part.detail.result], partial(_example, seed))
    return Batch(parts, options, together=partial(assembly, False), shortcut=shortcut)
