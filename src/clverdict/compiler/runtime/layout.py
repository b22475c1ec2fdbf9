"""The memory that a launch shares with the reference, and the codes in it."""

from clverdict.compiler.runtime.memory import F64, I64, U8, U32, Struct, marked

FULL = True
"""Which tier is being compiled. The compiler overrides it."""
INFINITY = float("inf")
PAGE_SHIFT = 12
PAGE = 1 << PAGE_SHIFT

READ, WRITE, ATOMIC_READ, ATOMIC_WRITE = range(4)
READS, WRITES = 1, 2
"""The rights that an access needs."""
FINISHED, GAVE_UP, DIVERGED, GAVE_WAY = 0, -1, -2, -3
"""How a group, or a run of work-items, ends."""
NEEDS_NOTES, NEEDS_SHADOWS, NEEDS_WATCH, STOPPED = 1, 2, 4, 8
"""Why a group gave up: it has a finding, an undefined value, or memory that is to be watched more closely."""
UNWATCHED, FRONTIER, CELLS, HISTORY, COUNTED, SUMS, WRITERS, LOGGED = range(8)
"""How a core watches an allocation. `watches` and `races` look for races in the first three ways. `COUNTED` is for a
flag whose one race is known, `SUMS` is described in `merging`, and a sample notes the `WRITERS`.
Each access to `LOGGED` memory goes to the `journal`."""
NO_CHANGE, ADD, XOR, AND, OR, SIGNED_MINIMUM, SIGNED_MAXIMUM, UNSIGNED_MINIMUM, UNSIGNED_MAXIMUM = range(1, 10)
IN_ORDER = 255
"""How the atomics on a word combine. Between the two ends lie the operations that commute with themselves."""
SUB_GROUP_STOP, WIDE_STOP, WAIT_STOP, STOP_SHIFT = 8, 16, 32, 6
"""A stop is its barrier's number, shifted, with these bits and the fence flags. `WIDE_STOP` is device scope.
At a `WAIT_STOP`, a work-item only lets the other sub-groups run.
From `ROUND_SHIFT` up it has a hash of the iterations that the loops around the barrier are in."""
ROUND_SHIFT = 32
STOP_NUMBER = (1 << ROUND_SHIFT - STOP_SHIFT) - 1

(OUT_OF_BOUNDS, INVALID_POINTER, OUT_OF_SCOPE, MISALIGNED, READ_FORBIDDEN, RACE, SAME_VALUE_RACE) = range(7)
(DIVERGENCE, UNDEFINED, ALIASING, OVERFLOW, OUTSIDE_IMAGE) = range(7, 12)
OUTSIDE_DOMAIN, RESULT_USED, WRITE_FORBIDDEN, WRONG_CHANNELS, BEYOND_LIMIT = range(12, 17)
(OVERRUN, STRAY_POINTER, UNRELATED, RESTRICT, UNORDERED, OVERLAP, CONST, IMPURE, BAD_ARGUMENT, BAD_BOOL) = range(40, 50)
(NO_RETURN, UNREACHABLE, RECURSION, STUCK, SPIN, IN_FLIGHT, NEVER_AWAITED, BAD_EVENT, BAD_SETTING) = range(50, 59)
(PRIVATE_ATOMIC, LONE_WEAK_EXCHANGE, UNFENCED_IMAGE, STALE_POINTER, FOREIGN_POINTER, OTHER_STRUCT) = range(59, 65)
OTHER_SPACE, BAD_BLOCK = 65, 66
PIPE_MISUSE, FAMILY_RACE = range(80, 82)
MAX_FAULTS = 4096

SCALAR_TAG = 7
"""These bits of a type's tag are its index in `ALIASING_TYPES`. The rest stand for the struct and the member."""

STORAGE_ORIGIN = 1 << 31
"""An origin's low half says where an undefined value came from: a site, or with this bit a buffer's number.
Its high half is the site that first computed with it; 0 if it has only been copied."""
STORED, WHOLLY = 1 << 62, 1 << 61
"""With `STORED`, the high half is instead the site that stored a variable's undefined value in a buffer, as it was.
Without `WHOLLY`, that was only a vector's spare lane, stored over nothing."""

NO_FORM, FORM_I8, FORM_I16, FORM_I32, FORM_I64, FORM_F16, FORM_F32, FORM_F64, FORM_POINTER = range(0, 72, 8)
FLOAT_FORMS = FORM_F16 - FORM_I16
CERTAIN = 128
"""A byte's form is its element's type plus its place in it. `CERTAIN` marks what this launch was sure to store."""


class Store(Struct):
    """The bytes of a buffer, an image, an SVM allocation or a variable at program scope."""

    size: int
    data: int
    undefined: int
    """One bit for each bit of `data`."""
    defined_up_to: int
    defined_before: int
    """`defined_up_to` as the launch found it."""
    has_origins: int
    types: int
    stamps: I64
    """For each page, the last launch that wrote it."""
    dirty: U32
    dirty_count: int
    saved_data: int
    saved_undefined: int


DEFINED_UP_TO = Store.FIELDS["defined_up_to"][0]


class Allocation(Struct):
    """What a pointer may reach: all or part of a `Store`, or a local or private variable. Each core has its own."""

    data: U8
    undefined: U8
    size: int
    readable: int
    writable: int
    """Each is the size, or 0 where the access is not allowed."""
    defined: int
    """Every bit is defined, and the fast tier leaves it so."""
    defined_up_to: int
    """Of local memory, as the last barrier found it."""
    types: U8
    store: Store
    start: int
    """Its offset in the store."""
    stamps: I64
    """For each page of the store, the last run that wrote it."""
    stride: int
    """Where each work-item has its own copy, the distance between them."""
    alive: U8
    space: int
    address: int
    lowest: int
    highest: int
    """The addresses that are taken to be derived from it."""
    undefines: int
    moves: int
    """It is a buffer, which may have another address in each launch."""
    first_read: int
    last_read: int
    first_written: int
    last_written: int
    # Its watch.
    watch: int
    wanted: int
    """The closer watch that it has asked for."""
    shift: int
    """One cell covers 2**shift bytes."""
    cells: int
    pages: I64
    """In place of `cells`, for each page of a store."""
    floor: int
    """The last byte that earlier work-items have touched."""
    bottom: int
    top: int
    """The first and the last byte that this run of groups has touched."""
    repeats: int
    summing: int
    """How its atomics combine, if cores may sum them apart."""
    # The full tier.
    origin: int
    origins: I64
    has_origins: int
    slack: F64
    forms: U8
    contended: U8
    # Images.
    width: int
    height: int
    depth: int
    layers: int
    row_pitch: int
    slice_pitch: int
    order: int
    channel: int


class Block(Struct):
    """The head of a core's cells for one page. With no cells, it only says that the core has saved the page."""

    allocation: int
    """Its offset in the table."""
    page: int
    size: int
    entry: int
    """The address of the word in `Allocation.pages` that leads here."""


class Fault(Struct):
    rule: int
    site: int
    other_site: int
    count: int
    next: int
    allocation: int
    group: int
    item: int
    # The facts of its first occurrence. Each rule fills in those that it has.
    offset: int
    size: int
    align: int
    value: int
    limit: int
    origin: int
    read_as: int
    stored_as: int
    stop: int
    other_stop: int
    other_group: int
    other_item: int
    apart: int
    """Of all occurrences of a race: the bits in which the numbers of its two work-items have differed."""
    other_allocation: int
    use_site: int
    x: int
    y: int
    z: int
    """A pixel's coordinates, or an operation's operands."""


class Slot(Struct):
    """One work-item's part in a collective function."""

    integer: int
    number: float
    origin: int
    """0 if the value is defined."""
    slack: float
    operand: int
    """What all must agree on."""
    part: int
    """Of a shuffle: where the value that it asks for lies in the other's offer."""
    ready: int
    """An output has been filled in since its work-item arrived."""
    # Only where work-items may stop apart.
    stop: int
    active: int
    """It goes on from the stop next."""
    place: I64
    """In the program's order, while it waits at a stop that not all need reach."""


class Sample(Struct):
    """How one sample differs from the reference's own execution. `plan.Nudges` describes the sizes."""

    multiplier: int
    """Odd and random: the hash of every nudge, and the garbage."""
    order: int
    """0 keeps the order of work-items."""
    bias: float
    products: float
    functions: float


class Launch(Struct):
    """What the application asked for, and how it is to run. Nothing changes it while it runs."""

    dimensions: int
    global_size: I64
    global_offset: I64
    enqueued_size: I64
    group_counts: I64
    sub_group_size: int
    items: int
    """In a whole group."""
    turns: int
    order: U32
    """The groups to run. Without a list, all run in their own order."""
    arguments: int
    sample: Sample
    quick: int
    careful: int
    """The `run_group` of each code. One may be missing."""
    rival: int
    timings: I64
    """Code that shares the groups with the first code, for a contest. Each has a count of groups and their cost."""
    careful_groups: U8
    troubled_groups: U8
    map_shift: int
    """A byte of each map stands for 2**map_shift turns."""
    in_order: int
    """Groups may see what earlier ones did."""
    cores: I64
    core_count: int
    taken: int
    """For each core's share of the runs, in a cache line of its own: how many have been taken."""
    spans: int
    family: int
    """A `children.Family`, if the kernel enqueues kernels or has been enqueued by one."""
    # The careful code.
    site_base: int
    shadows: int
    judging: int
    synchronises: int
    narrow_atomics: int
    sub_group_stops: int
    tracker: int
    """`races.track_plain`, which is loaded only where some memory has a history; or `journal.access`."""
    journal: int
    """A `journal.Journal`, for logged code."""


class Progress(Struct):
    """What the cores of a running launch share."""

    stamp: int
    stop: int
    """Set by a core, or from outside, to end the launch."""
    runs: int
    """Into how many the groups are cut."""


class Group(Struct):
    """The work-group that a core is running."""

    number: int
    id: I64
    size: I64
    first_id: I64
    """The global id of its first work-item."""
    items: int
    local_ids: U32
    first: int
    last: int
    state: int
    """The work-items to run next, and the barrier that they are at."""
    frames: int
    doubted: U8


class Collective(Struct):
    """The collective function at which work-items are arriving."""

    way: int
    operands: I64
    inputs: int
    outputs: int
    """Each has a `Slot` for each work-item."""
    idle: int
    """The turns that sub-groups have given each other since one began to wait."""


class Ticks(Struct):
    """Where these began, for the quick race check."""

    group: int
    global_phase: int
    local_phase: int


class History(Struct):
    """The times and the graph of the exact race check."""

    pools: int
    """0 where no memory has a history."""
    time: int
    group_time: int
    begun: int
    """A `Begun` for each group that this core has begun."""
    begun_count: int
    fenced: I64
    sub_fenced: I64
    image_fenced: I64
    knowledge: U32
    searches: int
    reached: int
    """A `Search` for global and for local memory, and both their `Reached` for each `Begun`."""
    exhausted: int


class Copies(Struct):
    """The group's pending asynchronous copies."""

    entries: int
    count: int
    dropped: int
    first_pending: int
    pending_span: int
    """These addresses take in the targets of all of them."""
    event: int


class Faults(Struct):
    entries: int
    """The first is no fault. It takes the facts of those that are only counted."""
    count: int
    by_site: U32
    of_item: int
    latest: int
    """The entry that counted the last fault."""


class Table(Struct):
    entries: int
    """The allocations. The first is NULL."""
    count: int
    by_address: I64
    address_count: int
    locals: I64
    local_count: int


class Printed(Struct):
    words: I64
    count: int
    room: int


class Scratch(Struct):
    """A value and its shadows, on their way between the kernel and the runtime."""

    value: U8
    mask: U8
    new: int
    unwritten: int
    """Where a write's bytes and their mask are, if that is known."""
    origin: int
    position: int
    slack: F64


class Core(Struct):
    """All that one core changes while it runs its share of a launch."""

    number: int
    launch: Launch
    progress: Progress
    table: Table
    group: Group
    collective: Collective
    copies: Copies
    ticks: Ticks
    history: History
    faults: Faults
    printed: Printed
    scratch: Scratch
    blocks: int
    blocks_used: int
    stamp: int
    """Of the last run that it took part in."""
    item: int
    notes: int
    """The group runs in careful code, which records a finding and goes on."""
    failed: int
    needs: int
    """Why this group must give up, and why all that it has run did."""
    instances: int
    """Counts exclusions and events, to give each a number."""
    exclusions: int
    passed_unwritten: int
    """An unwritten variable has gone where a compiler may take it to be written."""
    doubts: U8
    again: int


def allocation_at(core: Core, index: int) -> Allocation:
    return Allocation(core.table.entries + index * Allocation.SIZE)


def span_of(core: Core, run: int, index: int) -> I64:
    """The bottom and the top of an allocation's frontier, after one run of groups."""
    return I64(core.launch.spans + 16 * (run * core.table.count + index))


def resolve(core: Core, address: int) -> Allocation:
    """The allocation that an address from memory belongs to; the first, which is NULL, if there is none."""
    low, high = 0, core.table.address_count
    while low < high:
        middle = (low + high) >> 1
        if Allocation(core.table.by_address[middle]).lowest <= address:
            low = middle + 1
        else:
            high = middle
    if low and address <= Allocation(core.table.by_address[low - 1]).highest:
        return Allocation(core.table.by_address[low - 1])
    return Allocation(core.table.entries)


@marked(attributes="alwaysinline")
def note_footprint(memory: Allocation, offset: int, size: int, writes: bool) -> None:
    if writes:
        memory.first_written = min(memory.first_written, offset)
        memory.last_written = max(memory.last_written, offset + size)
    else:
        memory.first_read = min(memory.first_read, offset)
        memory.last_read = max(memory.last_read, offset + size)
