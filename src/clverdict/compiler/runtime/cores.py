"""Runs a launch's groups, on one core or on several.

The groups are cut into equal runs. Each core begins with its own share, so that its data stays in its cache from
one launch to the next, and then helps with the others. With careful code there is one share, so that each core meets
findings in rising order.

A group runs in the launch's quick code, or in its careful code if the launch's map says so. One that gives up is marked
as troubled, and the others go on, so that one pass finds them all. Such a pass is then taken back.
"""

from clverdict.compiler.runtime.faults import forget_faults
from clverdict.compiler.runtime.layout import (
    FRONTIER,
    GAVE_UP,
    NEEDS_WATCH,
    STOPPED,
    Allocation,
    Block,
    Core,
    Progress,
    allocation_at,
    span_of,
)
from clverdict.compiler.runtime.libm import memset, sqrt
from clverdict.compiler.runtime.memory import I64, call_group, cycles, fetch_add, marked, peek
from clverdict.compiler.runtime.undo import begin_stores, end_stores
from clverdict.compiler.runtime.watches import UNTOUCHED, next_phase

MOST_RUNS, RUNS_FOR_A_CORE, LINE_BYTES = 256, 16, 64
GOLDEN = 0x4F1BBCDCBFA53E0B
"""Its multiples' high bits follow no short pattern."""
STOP = Progress.FIELDS["stop"][0]


@marked(attributes="noinline optsize")
def number_items(core: Core, columns: int, rows: int, layers: int) -> None:
    ids, at = core.group.local_ids, 0
    for z in range(layers):
        for y in range(rows):
            for x in range(columns):
                ids[at], ids[at + 1], ids[at + 2] = x, y, z
                at += 3


def place_group(core: Core, number: int) -> None:
    launch, group, rest, is_reshaped = core.launch, core.group, number, False
    for axis in range(3):
        count, whole = launch.group_counts[axis], launch.enqueued_size[axis]
        beyond = 0 if rest < count else rest // count
        group.id[axis], rest = rest - beyond * count, beyond
        size = min(whole, launch.global_size[axis] - group.id[axis] * whole)
        is_reshaped |= size != group.size[axis]
        group.first_id[axis] = launch.global_offset[axis] + group.id[axis] * whole
        group.size[axis] = size
    is_one_row = launch.items == launch.enqueued_size[0]  # then a shorter group's numbers are the same
    if not group.items or (is_reshaped and not is_one_row):
        number_items(core, launch.items if is_one_row else group.size[0], group.size[1], group.size[2])
    group.number, group.items = number, group.size[0] * group.size[1] * group.size[2]


def enter_group(core: Core, number: int) -> None:
    place_group(core, number)
    next_phase(core, True, True)
    core.ticks.group = core.ticks.global_phase
    core.ticks.global_phase += 1  # the group's first tick is that of its asynchronous copies
    for index in range(core.table.local_count):
        memory = Allocation(core.table.locals[index])
        memset(memory.undefined, 255, memory.size)
        memory.defined = memory.defined_up_to = 0
        if memory.types:
            memset(memory.types, 0, memory.size)


def run_group(core: Core, turn: int) -> int:
    """In a contest, the cost is a root of the time, so that a group that the system interrupts counts for little."""
    launch = core.launch
    if core.notes and launch.quick:
        return call_group(launch.careful, core)
    own = launch.quick if launch.quick else launch.careful
    if not launch.rival:
        return call_group(own, core)
    side, began = (turn + (core.stamp >> 1)) * GOLDEN >> 62 & 1, cycles(0)
    ending = call_group(launch.rival if side else own, core)
    if ending != GAVE_UP:
        fetch_add(launch.timings + 16 * side, 1)
        fetch_add(launch.timings + 16 * side + 8, int(256.0 * sqrt(sqrt(float(abs(cycles(0) - began))))))
    return ending


def run_groups(core: Core, first: int, last: int) -> None:
    launch = core.launch
    for turn in range(first, last):
        if peek(core.progress + STOP):
            return
        enter_group(core, launch.order[turn] if launch.order else turn)
        core.notes = not launch.quick or launch.careful_groups[turn >> launch.map_shift]
        if run_group(core, turn) == GAVE_UP:
            core.needs |= core.failed if core.failed else STOPPED
            launch.troubled_groups[turn >> launch.map_shift] = 1
            if core.notes or launch.in_order or core.needs & (NEEDS_WATCH | STOPPED):
                core.progress.stop = 1
            core.failed = 0


def take_run(core: Core, run: int) -> None:
    turns, runs = core.launch.turns, core.progress.runs
    for index in range(core.table.count):
        memory = allocation_at(core, index)
        memory.floor, memory.top, memory.bottom = UNTOUCHED, UNTOUCHED, memory.size
    run_groups(core, run * turns // runs, (run + 1) * turns // runs)
    if core.launch.core_count > 1:
        for index in range(core.table.count):
            memory, span = allocation_at(core, index), span_of(core, run, index)
            if memory.watch == FRONTIER:
                span[0], span[1] = memory.bottom, memory.top


@marked(attributes="noinline")
def work(core: Core) -> None:
    """Runs groups until none is left."""
    launch, progress = core.launch, core.progress
    core.stamp, core.needs, core.printed.count = progress.stamp, 0, 0
    forget_faults(core)
    for index in range(core.table.count):
        memory = allocation_at(core, index)
        memory.first_read = memory.first_written = memory.size
        memory.last_read = memory.last_written = memory.wanted = memory.repeats = 0
        if memory.store:
            memory.defined = memory.store.defined_before >= memory.start + memory.size and not memory.undefines
    shares = 1 if launch.careful else launch.core_count
    for offset in range(shares):
        share = (core.number + offset) % shares
        first, end = share * progress.runs // shares, (share + 1) * progress.runs // shares
        while not peek(progress + STOP):
            run = first + fetch_add(launch.taken + share * LINE_BYTES, 1)
            if run >= end:
                break
            take_run(core, run)


@marked(attributes="noinline")
def begin(core: Core) -> None:
    launch, progress = core.launch, core.progress
    progress.stamp, progress.stop = progress.stamp + 2, 0
    progress.runs = (
        1 if launch.core_count == 1 else min(launch.turns, min(RUNS_FOR_A_CORE * launch.core_count, MOST_RUNS))
    )
    for share in range(launch.core_count):
        I64(launch.taken + share * LINE_BYTES)[0] = 0
    for index in range(core.table.count if launch.core_count > 1 else 0):
        for run in range(progress.runs if allocation_at(core, index).watch == FRONTIER else 0):
            span_of(core, run, index)[1] = UNTOUCHED
    begin_stores(core)


@marked(attributes="noinline")
def finish(core: Core) -> int:
    """Returns what the launch needs in order to end properly: 0 if it has."""
    for index in range(core.launch.core_count):
        other, at = Core(core.launch.cores[index]), 0
        while at < other.blocks_used:
            block = Block(other.blocks + at)
            if block.entry:
                I64(block.entry)[0] = 0
            at += Block.SIZE + block.size
        other.blocks_used = 0
    end_stores(core)
    return core.needs | (STOPPED if core.progress.stop else 0)


def run_alone(core: Core) -> int:
    begin(core)
    work(core)
    return finish(core)
