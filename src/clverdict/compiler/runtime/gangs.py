"""What a gang of work-items (`emit/gang.py`) does once for all its lanes, or for one lane after another.

These stay calls until the code is widened, so that the optimiser cannot take one lane's view of what all lanes change.
Then they are inlined, except where they are only the way round a gang that is nearly always in line.
"""

from clverdict.compiler.runtime.access import watch_lane
from clverdict.compiler.runtime.layout import CELLS, PAGE, PAGE_SHIFT, Allocation, Core, note_footprint
from clverdict.compiler.runtime.memory import I64, U32, Struct
from clverdict.compiler.runtime.merging import combined, neutral
from clverdict.compiler.runtime.undo import save_page, save_range
from clverdict.compiler.runtime.watches import CELL_BYTES, add_page, cell_at, escalate, passes_frontier, passes_run

FAR = 1 << 62


class Window(Struct):
    """What a gang has touched of one allocation. Its lanes are apart if each stays within one step."""

    start: int
    end: int
    """Of the first lane's bytes."""
    least_step: int
    most_step: int
    bottom: int
    top: int
    """The first and the last byte of any active lane."""


def open_window(window: Window) -> None:
    window.start = window.least_step = window.bottom = FAR
    window.end = window.most_step = window.top = -FAR


def widen_window(window: Window, first: int, size: int, step: int, low: int, high: int) -> None:
    window.start, window.end = min(window.start, first), max(window.end, first + size)
    window.least_step, window.most_step = min(window.least_step, step), max(window.most_step, step)
    window.bottom, window.top = min(window.bottom, low), max(window.top, high + size - 1)


def close_window(core: Core, memory: Allocation, window: Window) -> bool:
    """Whether the gang has passed the frontier."""
    if window.least_step == FAR:
        return True
    memory.floor = memory.top
    is_apart = (window.least_step == window.most_step) & (window.end - window.start <= window.least_step)
    if is_apart and passes_frontier(memory, window.bottom, window.top):
        return True
    escalate(core, memory, CELLS)
    return False


def save_once(core: Core, memory: Allocation, stamps: I64, page: int, stamp: int) -> None:
    if stamps[page] != stamp:
        save_page(core, memory, page)


def cells_of(core: Core, memory: Allocation, pages: I64, page: int) -> int:
    if not pages[page]:
        add_page(core, memory, page)
    return pages[page]


def count_stores(memory: Allocation, place: U32, count: int) -> None:
    memory.repeats += place[0] + count - 1
    place[0] = 1


def note_range(memory: Allocation, low: int, high: int, size: int, writes: bool) -> None:
    note_footprint(memory, low, high - low + size, writes)


def gather_bits(word: I64, bits: int) -> int:
    word[0] |= bits
    return word[0]


def passes_cells(
    cells: U32, count: int, kind: int, item: int, is_local: bool, is_image: bool, phase: int, group: int, items: int
) -> bool:
    return passes_run(cells, count, kind, item, is_local, is_image, phase, group, items)


def passes_global(
    core: Core, memory: Allocation, offset: int, size: int, shift: int, kind: int, item: int, saves: bool, watches: bool
) -> bool:
    if saves:
        save_range(core, memory, offset, size)
    if not watches or not memory.watch:
        return True
    at, ticks = memory.start + offset, core.ticks
    if memory.watch == CELLS and memory.pages[at >> PAGE_SHIFT] and (at & PAGE - 1) + size <= PAGE:
        cells = U32(memory.pages[at >> PAGE_SHIFT] + (at >> shift) * CELL_BYTES)
        if passes_run(
            cells,
            size >> shift,
            kind,
            item,
            False,
            memory.width != 0,
            ticks.global_phase,
            ticks.group,
            core.group.items,
        ):
            return True
    return watch_lane(core, memory, offset, size, kind, item)


def passes_any(core: Core, memory: Allocation, offset: int, size: int, kind: int, item: int, saves: bool) -> bool:
    if saves and memory.stamps:
        save_range(core, memory, offset, size)
    return not memory.watch or watch_lane(core, memory, offset, size, kind, item)


def combine(
    core: Core,
    memory: Allocation,
    offset: int,
    place: int,
    size: int,
    is_apart: bool,
    how: int,
    operand: int,
    item: int,
) -> None:
    """An atomic whose result nobody reads. It takes the work-item so that it is never done once for all."""
    bits = 0xFFFFFFFF if size == 4 else -1
    zero, flipped = neutral(how, 8 * size) & bits, 0
    if is_apart:
        place, flipped = cell_at(core, memory, offset, size), zero
    own = (U32(place)[0] if size == 4 else I64(place)[0]) ^ flipped
    result = combined(how, own, operand & bits ^ zero, zero) ^ flipped
    if size == 4:
        U32(place)[0] = result
    else:
        I64(place)[0] = result
