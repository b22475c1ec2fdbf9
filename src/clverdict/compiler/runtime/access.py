"""The checks of one access to memory, for every tier.

`admit` is the whole definition: bounds, lifetime, alignment, rights, the undo log and the race check. Optimised code
has a shortcut beside each call of it (`emit/access.py`), for the case in which it would find nothing. A faulty access
is reported and then does no harm: a read gives zeroes, and a write is dropped.
"""

from clverdict.compiler.runtime.faults import accessing, note, report
from clverdict.compiler.runtime.layout import (
    ALIASING,
    ATOMIC_WRITE,
    CELLS,
    COUNTED,
    DEFINED_UP_TO,
    FRONTIER,
    HISTORY,
    INVALID_POINTER,
    LOGGED,
    MISALIGNED,
    OTHER_STRUCT,
    OUT_OF_BOUNDS,
    OUT_OF_SCOPE,
    READ,
    READ_FORBIDDEN,
    READS,
    SCALAR_TAG,
    WRITE,
    WRITE_FORBIDDEN,
    WRITERS,
    WRITES,
    Allocation,
    Core,
    note_footprint,
)
from clverdict.compiler.runtime.libm import memset
from clverdict.compiler.runtime.memory import I64, U8, U32, call_tracker, fetch_min, marked
from clverdict.compiler.runtime.undo import save_range
from clverdict.compiler.runtime.watches import CELL_BYTES, cell_at, count_store, escalate, passes_cells, passes_frontier


@marked(attributes="alwaysinline")
def position_of(core: Core, memory: Allocation, offset: int) -> int:
    """An access's place in the allocation's planes."""
    return offset + memory.stride * core.item


@marked(attributes="alwaysinline")
def can_reach(core: Core, memory: Allocation, offset: int, size: int, align: int, rights: int, site: int) -> bool:
    if not memory.data:
        accessing(report(core, INVALID_POINTER, site, 0, memory), offset, size)
        return False
    if offset < 0 or size < 0 or offset > memory.size - size:
        accessing(report(core, OUT_OF_BOUNDS, site, 0, memory), offset, size)
        return False
    if memory.alive and not memory.alive[core.item if memory.stride else 0]:
        accessing(report(core, OUT_OF_SCOPE, site, 0, memory), offset, 0)
        return False
    if offset & (align - 1):
        accessing(report(core, MISALIGNED, site, 0, memory), offset, size).align = align
    if rights & WRITES and not memory.writable:
        accessing(report(core, WRITE_FORBIDDEN, site, 0, memory), offset, size)
    if rights & READS and not memory.readable:
        accessing(report(core, READ_FORBIDDEN, site, 0, memory), offset, size)
    return not core.failed


@marked(attributes="alwaysinline")
def watch(core: Core, memory: Allocation, offset: int, size: int, kind: int, site: int) -> None:
    if memory.watch == FRONTIER:
        if not passes_frontier(memory, offset, offset + size - 1):
            escalate(core, memory, CELLS)
    elif memory.watch == CELLS:
        if not passes_cells(core, memory, offset, size, kind):
            escalate(core, memory, HISTORY)
    elif memory.watch == HISTORY:
        if kind != ATOMIC_WRITE:  # an atomic is tracked once it is known whether it writes
            call_tracker(core.launch.tracker, core, memory, offset, size, kind, site)
    elif memory.watch == COUNTED:
        count_store(memory, cell_at(core, memory, offset, CELL_BYTES))
    elif memory.watch == WRITERS and kind == WRITE:
        for index in range(offset >> memory.shift, (offset + size + (1 << memory.shift) - 1) >> memory.shift):
            U32(memory.cells)[index] = core.group.number + 1
    elif memory.watch == LOGGED:
        call_tracker(core.launch.tracker, core, memory, offset, size, kind, site)


@marked(attributes="alwaysinline")
def admit(
    core: Core, memory: Allocation, offset: int, size: int, align: int, kind: int, rights: int, site: int
) -> bool:
    """Whether the access is to be made. If not, and `Core.failed` is set, the group must give up."""
    if not size:
        return True
    if not can_reach(core, memory, offset, size, align, rights, site):
        return False
    if rights & READS:
        note_footprint(memory, offset, size, False)
    if rights & WRITES:
        note_footprint(memory, offset, size, True)
        if memory.stamps:
            save_range(core, memory, offset, size)
    if memory.watch:
        watch(core, memory, offset, size, kind, site)
    return not core.failed


def admit_read(core: Core, memory: Allocation, offset: int, size: int, align: int, site: int) -> bool:
    return admit(core, memory, offset, size, align, READ, READS, site)


def admit_write(core: Core, memory: Allocation, offset: int, size: int, align: int, site: int) -> bool:
    """`Scratch.new` may point to what is to be written, so that a race between equal values is known as such."""
    is_admitted = admit(core, memory, offset, size, align, WRITE, WRITES, site)
    if is_admitted and memory.types:
        memset(memory.types + position_of(core, memory, offset), 0, size)
    core.scratch.new = 0
    return is_admitted


def admit_atomic(core: Core, memory: Allocation, offset: int, size: int, rights: int, site: int) -> bool:
    return admit(core, memory, offset, size, size, ATOMIC_WRITE, rights, site)


def watch_lane(core: Core, memory: Allocation, offset: int, size: int, kind: int, item: int) -> bool:
    """For a gang, whose lanes take turns within each work-item's accesses, and so can follow no frontier here."""
    core.item = item
    if memory.watch == FRONTIER:
        escalate(core, memory, CELLS)
    else:
        watch(core, memory, offset, size, kind, 0)
    return not core.failed


def report_types(core: Core, memory: Allocation, offset: int, stored: int, tag: int, site: int) -> None:
    """A scalar is read with this tag. `stored` has the tag with which each of its bytes was written."""
    first = stored & 255
    while stored:
        if stored & 255 and (stored ^ tag) & SCALAR_TAG:
            fault = accessing(report(core, ALIASING, site, 0, memory), offset, 0)
            fault.read_as, fault.stored_as = tag & SCALAR_TAG, stored & SCALAR_TAG
            return
        stored = stored >> 8 & (1 << 56) - 1
    if first != tag and min(first, tag) > SCALAR_TAG:
        note(core, OTHER_STRUCT, site, 0, memory).offset = offset


@marked(attributes="alwaysinline")
def any_undefined(shadow: U8, size: int) -> bool:
    found = 0
    for index in range(size):
        found |= shadow[index]
    return found != 0


@marked(attributes="alwaysinline")
def no_longer_defined(memory: Allocation, offset: int) -> None:
    if memory.store and memory.start + offset < memory.store.defined_up_to:
        fetch_min(memory.store + DEFINED_UP_TO, memory.start + offset)


def find_defined_locals(core: Core) -> None:
    """At a barrier. Most local memory is filled once, and then no access needs to look at its shadow."""
    for index in range(core.table.local_count):
        memory = Allocation(core.table.locals[index])
        at = memory.size if memory.undefines else memory.defined_up_to
        while at + 8 <= memory.size and not I64(memory.undefined + at)[0]:
            at += 8
        while at < memory.size and not memory.undefined[at]:
            at += 1
        memory.defined_up_to, memory.defined = at, at == memory.size and not memory.undefines


def may_carry(core: Core, source: Allocation, target: Allocation, offset: int) -> bool:
    """Whether undefined bytes may be copied here without their origins."""
    no_longer_defined(target, offset)
    if core.launch.shadows or (target.store and target.store.has_origins):
        return False
    return not source.store or not source.store.has_origins
