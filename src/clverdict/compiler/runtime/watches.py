"""The quick race checks. Each proves that a launch has no race on its memory, or asks for a closer watch.

- `FRONTIER`: each work-item stays beyond all that earlier ones have touched. That takes no memory.
- `CELLS`: each run of a work-item between two barriers has its own tick, and a cell holds the tick and the kind of the
  one earlier access that matters. It never misses a race, in whichever order the work-items run. It cannot see the
  order that atomics or sub-group barriers give, and it cannot name the other end. `races` does both.

A core has its own cells for global memory, which appear page by page and last for one launch. `merging` compares them.
"""

from clverdict.compiler.ir.types import LOCAL
from clverdict.compiler.runtime.layout import (
    CELLS,
    HISTORY,
    NEEDS_WATCH,
    PAGE,
    PAGE_SHIFT,
    SUMS,
    WRITE,
    Allocation,
    Block,
    Core,
)
from clverdict.compiler.runtime.libm import memset
from clverdict.compiler.runtime.memory import U32, Word, marked

TICK_SHIFT, KIND, MIXED = 3, 3, 4
"""`MIXED`: this work-group also made another kind of access to the cell, before a barrier."""
MAX_TICK = (1 << 28) - (1 << 22)
CELL_BYTES, HISTORY_BYTES = 4, 20
UNTOUCHED = -1
"""A frontier before the first work-item of a run of groups has touched it."""


def escalate(core: Core, memory: Allocation, watch: int) -> None:
    memory.wanted = watch
    core.failed |= NEEDS_WATCH


@marked(attributes="alwaysinline")
def passes_frontier(memory: Allocation, offset: int, last: int) -> bool:
    if offset <= memory.floor:
        return False
    memory.bottom, memory.top = min(memory.bottom, offset), max(memory.top, last)
    return True


@marked(attributes="alwaysinline")
def is_fresh(cell: Word, is_local: bool, phase: Word) -> bool:
    """No earlier access matters. In local memory none of an earlier phase does."""
    return cell >> TICK_SHIFT < phase if is_local else not cell


@marked(attributes="alwaysinline")
def conflicts(cell: Word, kind: Word, item: Word, is_local: bool, is_image: bool, phase: Word, group: Word) -> bool:
    """Given the ticks that began the phase and the group. No branch here or in `next_cell` depends on the cell."""
    tick, is_alike = cell >> TICK_SHIFT, cell & (KIND | MIXED) == kind
    is_ordered, may_share = tick == phase + item, cell & KIND == kind
    if is_image:  # whether the right fence lies between an image's accesses is for `races` to say
        is_ordered, may_share = is_ordered & (kind == WRITE), is_alike
    elif not is_local:
        is_ordered |= (tick >= group) & (tick < phase)
        may_share = is_alike if tick < group else may_share
    return not (is_fresh(cell, is_local, phase) | is_ordered | may_share & (kind != WRITE))


@marked(attributes="alwaysinline")
def next_cell(cell: Word, kind: Word, item: Word, is_local: bool, phase: Word, group: Word, items: Word) -> Word:
    """After an access that does not conflict. The tick after the group's last stands for several work-items."""
    tick, now = cell >> TICK_SHIFT, phase + item << TICK_SHIFT
    own, written = now | kind, now | WRITE
    if kind == WRITE:
        return written
    again = cell if cell & KIND == kind else written
    shared = phase + items + 1 << TICK_SHIFT | cell & (KIND | MIXED)
    after = again if tick == phase + item else shared
    if not is_local:
        mixed = own | MIXED
        after_barrier = own if cell & (KIND | MIXED) == kind else mixed
        earlier = cell if tick < group else after_barrier
        after = earlier if tick < phase else after
    return own if is_fresh(cell, is_local, phase) else after


@marked(attributes="alwaysinline")
def passes_run(
    cells: U32, count: int, kind: int, item: int, is_local: bool, is_image: bool, phase: int, group: int, items: int
) -> bool:
    for index in range(count):
        cell = cells[index]
        if is_fresh(cell, is_local, phase):
            cells[index] = phase + item << TICK_SHIFT | kind
        elif conflicts(cell, kind, item, is_local, is_image, phase, group):
            return False
        else:
            cells[index] = next_cell(cell, kind, item, is_local, phase, group, items)
    return True


def new_block(core: Core, memory: Allocation, page: int, size: int) -> Block:
    block = Block(core.blocks + core.blocks_used)
    core.blocks_used += Block.SIZE + size
    block.allocation, block.page, block.size, block.entry = memory - core.table.entries, page, size, 0
    return block


def bytes_for_page(watch: int, shift: int) -> int:
    return PAGE if watch == SUMS else (PAGE >> shift) * (HISTORY_BYTES if watch == HISTORY else CELL_BYTES)


@marked(attributes="noinline cold")
def add_page(core: Core, memory: Allocation, page: int) -> None:
    """The table's entry is where the cells would begin if all pages had theirs in line with these."""
    size = bytes_for_page(memory.watch, memory.shift)
    block = new_block(core, memory, page, size)
    block.entry = memory.pages + 8 * page
    memset(block + Block.SIZE, 0, size)
    memory.pages[page] = block + Block.SIZE - page * size


@marked(attributes="alwaysinline")
def cell_at(core: Core, memory: Allocation, offset: int, size: int) -> U32:
    """Of `size` bytes."""
    if memory.space == LOCAL:
        return U32(memory.cells + (offset >> memory.shift) * size)
    at = memory.start + offset
    if not memory.pages[at >> PAGE_SHIFT]:
        add_page(core, memory, at >> PAGE_SHIFT)
    return U32(memory.pages[at >> PAGE_SHIFT] + (at >> memory.shift) * size)


def passes_cells(core: Core, memory: Allocation, offset: int, size: int, kind: int) -> bool:
    item, items, is_local = core.item, core.group.items, memory.space == LOCAL
    phase = core.ticks.local_phase if is_local else core.ticks.global_phase
    group = 0 if is_local else core.ticks.group
    for at in range(offset >> memory.shift << memory.shift, offset + size, 1 << memory.shift):
        place = cell_at(core, memory, at, CELL_BYTES)
        before = place[0]
        tick = before >> TICK_SHIFT
        if not passes_run(place, 1, kind, item, is_local, memory.width != 0, phase, group, items):
            return False
        if item == items:  # an asynchronous copy comes before all that its group does once it is waited for
            is_kept = tick >= phase or (before != 0 and tick < group)
            place[0] = before if is_kept else group << TICK_SHIFT | place[0] & (KIND | MIXED)
    return True


@marked(attributes="alwaysinline")
def count_store(memory: Allocation, place: U32) -> None:
    memory.repeats += place[0]
    place[0] = 1


@marked(attributes="noinline cold")
def renew_local_ticks(core: Core) -> None:
    for index in range(core.table.local_count):
        memory = Allocation(core.table.locals[index])
        if memory.watch == CELLS:
            memset(memory.cells, 0, CELL_BYTES * ((memory.size >> memory.shift) + 1))
    core.ticks.local_phase = 1


@marked(attributes="noinline cold")
def renew_global_ticks(core: Core) -> None:
    """At the start of a phase, all that matters of a tick is whether it is this group's."""
    at = 0
    while at < core.blocks_used:
        block = Block(core.blocks + at)
        cells = U32(block + Block.SIZE)
        for index in range(block.size >> 2 if Allocation(core.table.entries + block.allocation).watch == CELLS else 0):
            if cells[index]:
                age = 1 if cells[index] >> TICK_SHIFT < core.ticks.group else 2
                cells[index] = age << TICK_SHIFT | cells[index] & (KIND | MIXED)
        at += Block.SIZE + block.size
    core.ticks.group, core.ticks.global_phase = 2, 3


@marked(attributes="alwaysinline")
def next_phase(core: Core, of_local: bool, of_global: bool) -> None:
    ticks, step = core.ticks, core.launch.items + 2
    if of_local:
        ticks.local_phase += step
        if ticks.local_phase > MAX_TICK:
            renew_local_ticks(core)
    if of_global:
        ticks.global_phase += step
        if ticks.global_phase > MAX_TICK:
            renew_global_ticks(core)
