"""The copies in which a function's blocks are emitted.

A work-item goes on from a barrier in the middle of the loops around it. Where such a loop can also go round without
meeting a barrier, it is left as a cycle with several ways in, which a gang cannot follow. Each way in then gets its
own copy of the cycle. A block that ends in a barrier is never copied. In a kernel with one, no value leaves its block.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from clverdict.compiler.ir.model import Block, Call

MOST_OPS = 2000
"""That copies may add."""


@dataclass(eq=False)
class Copy:
    block: Block
    position: int
    """Of the block."""
    targets: list["Copy"] = field(default_factory=list)

    @property
    def following(self) -> list["Copy"]:
        """Within one turn of a work-item."""
        return [] if isinstance(self.block.ops[-1], Call) else self.targets


def one_each(blocks: list[Block]) -> list[Copy]:
    copies = {block: Copy(block, position) for position, block in enumerate(blocks)}
    for block, copy in copies.items():
        copy.targets = [copies[target] for target in block.successors]
    return list(copies.values())


def _reached(start: Copy, neighbours: Callable[[Copy], Iterable[Copy]]) -> set[Copy]:
    found: set[Copy] = set()
    pending = [start]
    while pending:
        fresh = set(neighbours(pending.pop())) - found
        found |= fresh
        pending += fresh
    return found


def _cycles(part: list[Copy]) -> list[list[Copy]]:
    """Its strongly connected parts."""
    before: dict[Copy, list[Copy]] = {copy: [] for copy in part}
    for copy in part:
        for target in filter(before.__contains__, copy.following):
            before[target].append(copy)
    cycles, taken = [], set[Copy]()
    for head in part:
        if head not in taken and any(source.position >= head.position for source in before[head]):
            ahead = _reached(head, lambda copy: filter(before.__contains__, copy.following))
            if cycle := ahead & _reached(head, before.__getitem__):
                taken |= cycle
                cycles.append([copy for copy in part if copy in cycle])
    return cycles


def with_single_entries(blocks: list[Block]) -> list[Copy]:
    """Beyond `MOST_OPS`, cycles stay as they are. The first is the function's entry."""
    copies, room = one_each(blocks), MOST_OPS
    pending = _cycles(copies)
    while pending:
        inside = set(cycle := pending.pop())
        outside = [copy for copy in copies if copy not in inside]
        entered = {copies[0], *(target for copy in outside for target in copy.targets)}
        first, *others = [copy for copy in cycle if copy in entered] or cycle[:1]
        for entry in others:
            if (room := room - sum(len(copy.block.ops) for copy in cycle)) < 0:
                return copies
            twins = {copy: Copy(copy.block, copy.position) for copy in cycle}
            for copy, twin in twins.items():
                twin.targets = [twins.get(target, target) for target in copy.targets]
            for copy in outside:
                copy.targets = [twins[entry] if target is entry else target for target in copy.targets]
            copies += twins.values()
            pending += _cycles([twin for copy, twin in twins.items() if copy is not entry])
        pending += _cycles([copy for copy in cycle if copy is not first])
    return copies
