"""The exact race check, for memory whose watch is `HISTORY`.

A cell keeps a list of earlier accesses for each kind. An access leaves a list only when a later one stands for it,
so a race is found whichever of its ends ran first. For atomics that synchronise, the order is the one observed.
"""

from clverdict.compiler.ir.types import GLOBAL, LOCAL
from clverdict.compiler.prelude import SUB_GROUP_SCOPE
from clverdict.compiler.runtime import order
from clverdict.compiler.runtime.faults import note, report
from clverdict.compiler.runtime.layout import (
    ATOMIC_READ,
    ATOMIC_WRITE,
    FOREIGN_POINTER,
    HISTORY,
    IN_ORDER,
    NO_CHANGE,
    RACE,
    READ,
    SAME_VALUE_RACE,
    UNFENCED_IMAGE,
    WRITE,
    Allocation,
    Core,
    Fault,
)
from clverdict.compiler.runtime.libm import memset
from clverdict.compiler.runtime.memory import I64, U8, U32, marked
from clverdict.compiler.runtime.order import (
    IN_GLOBAL,
    IN_IMAGE,
    IN_LOCAL,
    LOCAL_ACCESSES,
    PER_ITEM,
    SPACES,
    begun_at,
    by_barriers,
    happens_before,
    pool_at,
    take,
    turn_at,
)
from clverdict.compiler.runtime.watches import HISTORY_BYTES, cell_at, escalate

LOCATION = 4
"""A cell's words are the head of each kind's list, and then its atomic location."""
ACCESS_BYTES = 16
SITE_BITS, ITEM_BITS = 22, 20
NARROW, ANY_NARROW, TIGHT, MIXED = 1 << ITEM_BITS, 2 << ITEM_BITS, 4 << ITEM_BITS, 8 << ITEM_BITS
"""An access is two words: time and site; then the next access, these bits, and the work-item. The bits mark an atomic
of less than device scope, a list that has one from here on, a narrow atomic of sub-group scope, and a list that from
here on has such an atomic or more than one group."""


def space_of(memory: Allocation) -> int:
    return IN_LOCAL if memory.space == LOCAL else IN_IMAGE if memory.width else IN_GLOBAL


def access_at(core: Core, space: int, index: int) -> I64:
    return I64(pool_at(core, space & 1).entries + ACCESS_BYTES * index)


def time_of(access: I64) -> int:
    return access[0] >> SITE_BITS


def site_of(access: I64) -> int:
    return access[0] & ((1 << SITE_BITS) - 1)


def item_of(access: I64) -> int:
    return access[1] & (NARROW - 1)


@marked(attributes="alwaysinline")
def is_saturated(core: Core, space: int, head: int) -> bool:
    """Whether every later access that would race with the present one would also race with one in the list."""
    if core.launch.synchronises or core.launch.narrow_atomics or not head:
        return False
    first = access_at(core, space, head)
    if time_of(first) < core.history.group_time:
        return True
    if not first[1] >> 32:
        return False
    second = access_at(core, space, first[1] >> 32)
    if time_of(second) < core.history.fenced[space]:
        return False
    if not core.launch.sub_group_stops:
        return item_of(first) != item_of(second)
    return item_of(first) // core.launch.sub_group_size != item_of(second) // core.launch.sub_group_size


@marked(attributes="alwaysinline")
def remember(core: Core, space: int, heads: U32, kind: int, site: int, narrow: int) -> None:
    spare = 0
    while heads[kind]:
        access = access_at(core, space, heads[kind])
        if access[1] & (NARROW | TIGHT) > narrow or not happens_before(core, time_of(access), item_of(access), space):
            break
        if kind >= ATOMIC_READ and core.launch.narrow_atomics and time_of(access) < core.history.group_time:
            break  # a narrow atomic of this group may race with that one, but not with the present one
        spare, heads[kind] = heads[kind], access[1] >> 32
    if not spare and is_saturated(core, space, heads[kind]):
        return
    index = spare if spare else take(core, space & 1)
    if core.history.exhausted:
        return
    access, marks = access_at(core, space, index), narrow | (ANY_NARROW if narrow else 0)
    if narrow & TIGHT:
        marks |= MIXED
    if heads[kind]:
        below = access_at(core, space, heads[kind])
        marks |= below[1] & (ANY_NARROW | MIXED) | (MIXED if time_of(below) < core.history.group_time else 0)
    access[0], access[1] = core.history.time << SITE_BITS | site, heads[kind] << 32 | marks | core.item
    heads[kind] = index


@marked(attributes="alwaysinline")
def first_unordered(core: Core, space: int, head: int, both_atomic: bool, narrow: int) -> I64:
    while head:
        access = access_at(core, space, head)
        if both_atomic and not narrow | access[1] & ANY_NARROW:
            break
        if both_atomic and time_of(access) >= core.history.group_time and not narrow & TIGHT | access[1] & MIXED:
            break
        inclusive = both_atomic and (time_of(access) >= core.history.group_time or not narrow | access[1] & NARROW)
        if (narrow | access[1]) & TIGHT:
            inclusive &= item_of(access) // core.launch.sub_group_size == core.item // core.launch.sub_group_size
        if not inclusive and not happens_before(core, time_of(access), item_of(access), space):
            return access
        head = access[1] >> 32
    return I64(0)


def follows_same_read(core: Core, space: int, heads: U32, site: int) -> bool:
    """Whether this site's last read has met the cell's writes already, and happens before the present one. Under a
    lock that spares each reader the search back to a write of long ago."""
    read = access_at(core, space, heads[READ])
    if not core.launch.synchronises or not heads[READ] or site_of(read) != site:
        return False
    is_later = time_of(read) > time_of(access_at(core, space, heads[WRITE]))
    return is_later and happens_before(core, time_of(read), item_of(read), space)


def check_own_writes(core: Core, memory: Allocation, offset: int, head: int, site: int) -> None:
    """A work-item needs a fence even to read back what it wrote to an image itself."""
    written = access_at(core, IN_IMAGE, head)
    by_barrier = max(
        core.history.fenced[IN_IMAGE],
        core.history.sub_fenced[SPACES * (core.item // core.launch.sub_group_size) + IN_IMAGE],
    )
    since = max(max(by_barrier, core.history.group_time), core.history.image_fenced[core.item])
    if item_of(written) == core.item and time_of(written) >= since:
        report(core, UNFENCED_IMAGE, site, site_of(written), memory).offset = offset


def keeps_cell(core: Core, memory: Allocation, offset: int, size: int, cell: int) -> bool:
    """Whether a write leaves this cell as it was. Two vectors may agree where they overlap, and nowhere else."""
    differing, new, unwritten = 0, U8(core.scratch.new), U8(core.scratch.unwritten)
    if not new:
        return False
    for at in range(max(offset, cell << memory.shift), min(offset + size, cell + 1 << memory.shift)):
        differing |= (memory.data[at] ^ new[at - offset]) & ~(unwritten[at - offset] if unwritten else 0)
    return not differing


@marked(attributes="noinline")
def report_race(core: Core, memory: Allocation, rule: int, site: int, offset: int, other: I64) -> None:
    fault = report(core, rule, site, site_of(other), memory)
    is_near = time_of(other) >= core.history.group_time and max(item_of(other), core.item) < core.group.items
    Fault(core.faults.latest).apart |= item_of(other) ^ core.item if is_near else NARROW
    if fault != core.faults.entries:
        fault.offset, fault.other_item = offset, item_of(other)
        fault.other_group = begun_at(core, turn_at(core, time_of(other))).group


@marked(attributes="alwaysinline")
def track(core: Core, memory: Allocation, offset: int, size: int, kind: int, site: int, narrow: int) -> None:
    """Checks an access and remembers it."""
    space, reported = space_of(memory), False
    for cell in range(offset >> memory.shift, (offset + size + (1 << memory.shift) - 1) >> memory.shift):
        heads = cell_at(core, memory, cell << memory.shift, HISTORY_BYTES)
        if space == IN_IMAGE and kind == READ and heads[WRITE]:
            check_own_writes(core, memory, offset, heads[WRITE], site)
        for other in range(4):
            both_atomic = kind >= ATOMIC_READ and other >= ATOMIC_READ
            if not (kind | other) & WRITE or not heads[other] or (both_atomic and not core.launch.narrow_atomics):
                continue
            if kind == READ and other == WRITE and follows_same_read(core, space, heads, site):
                continue
            access = first_unordered(core, space, heads[other], both_atomic, narrow)
            if access and space == IN_IMAGE and kind == other:  # OpenCL 1.x orders these by the global fence
                access = first_unordered(core, IN_GLOBAL, heads[other], both_atomic, narrow)
            if not access:
                if kind == WRITE and other != WRITE:
                    heads[other] = 0
            elif not reported:
                same = kind == WRITE and other == WRITE and keeps_cell(core, memory, offset, size, cell)
                at = max(offset, cell << memory.shift)
                report_race(core, memory, SAME_VALUE_RACE if same else RACE, site, at, access)
                reported = not same
        remember(core, space, heads, kind, site, narrow)


def track_plain(core: Core, memory: Allocation, offset: int, size: int, kind: int, site: int) -> int:
    if kind == READ:  # twice, so that each is compiled for its kind
        track(core, memory, offset, size, READ, site, 0)
    else:
        track(core, memory, offset, size, WRITE, site, 0)
    return 0


def is_contended(core: Core, memory: Allocation, offset: int, writes: bool) -> bool:
    """Whether this atomic access and an earlier one might have come in the other order, to a different effect."""
    space, heads = space_of(memory), cell_at(core, memory, offset, HISTORY_BYTES)
    for other in range(ATOMIC_READ if writes else ATOMIC_WRITE, ATOMIC_WRITE + 1):
        head = heads[other]
        for _ in range(2):
            access = access_at(core, space, head)
            if head and not by_barriers(core, time_of(access), item_of(access), space):
                return True
            head = access[1] >> 32
    return False


def contend(core: Core, memory: Allocation, offset: int, combining: int) -> int:
    """For the judge, before an atomic is tracked. 0 if what it reads does not depend on the order of work-items, and
    otherwise how the atomics on its word combine."""
    mark = memory.contended[offset]
    if not mark and not is_contended(core, memory, offset, combining != NO_CHANGE):
        return 0
    if mark != combining and mark != IN_ORDER and (not mark or combining != NO_CHANGE):
        memory.contended[offset] = combining if mark <= NO_CHANGE else IN_ORDER
        core.again = 1
    return memory.contended[offset]


def track_atomic(
    core: Core,
    memory: Allocation,
    offset: int,
    size: int,
    reads: bool,
    writes: bool,
    ordering: int,
    scope: int,
    site: int,
) -> None:
    space, location = space_of(memory), U32(cell_at(core, memory, offset, HISTORY_BYTES) + 4 * LOCATION)
    if reads and core.launch.synchronises:
        order.atomic_read(core, location, space, ordering, scope)
    narrow = NARROW if memory.space == GLOBAL and not order.is_wide(scope) else 0
    if scope == SUB_GROUP_SCOPE:
        narrow = NARROW | TIGHT
    track(core, memory, offset, size, ATOMIC_WRITE if writes else ATOMIC_READ, site, narrow)
    if writes and core.launch.synchronises:
        order.atomic_write(core, location, space, ordering, scope, reads)


def check_holder(core: Core, holder: Allocation, offset: int, target: Allocation, site: int) -> None:
    """A pointer to private or local memory has come from shared memory. Only its owner may have put it there."""
    if not 0 <= offset < holder.size:
        return
    if holder.watch and holder.watch != HISTORY:
        escalate(core, holder, HISTORY)
        return
    head = cell_at(core, holder, offset, HISTORY_BYTES)[WRITE] if holder.watch else 0
    if head:
        written = access_at(core, space_of(holder), head)
        by_another = target.space != LOCAL and item_of(written) not in (core.item, core.group.items)
        if time_of(written) >= core.history.group_time and not by_another:
            return
    note(core, FOREIGN_POINTER, site, 0, target)


def begin_history(core: Core) -> None:
    """A group begins."""
    history = core.history
    if not history.pools:
        return
    history.time += 1
    begun = begun_at(core, history.begun_count)
    begun.time, begun.group = history.time, core.group.number
    for space in range(2):
        order.reached_at(core, history.begun_count, space).visit = 0
    history.group_time, history.begun_count = history.time, history.begun_count + 1
    pool_at(core, LOCAL_ACCESSES).count = 0
    if core.launch.synchronises:
        memset(history.knowledge, 0, 4 * PER_ITEM * (core.launch.items + 1))
    for index in range(core.table.local_count):
        memory = Allocation(core.table.locals[index])
        if memory.watch == HISTORY:
            memset(memory.cells, 0, HISTORY_BYTES * ((memory.size >> memory.shift) + 1))
