"""The journal of a logged work-group: its statements, its accesses to all memory and its faults, as numbered events.

Only the latest events are kept, in a ring, so a loop of any length needs no more room. A write's event has the bytes
that it replaced. Exchanging those with the memory takes the write back, and doing so again repeats it. So `seek` moves
the group's real memory to any moment in the ring, and nothing has to know what the kernel computes.
"""

from clverdict.compiler.runtime.faults import fault_at
from clverdict.compiler.runtime.layout import ATOMIC_WRITE, STOPPED, WRITE, Allocation, Core
from clverdict.compiler.runtime.libm import memmove, memset
from clverdict.compiler.runtime.memory import U8, Struct

LINE, STATEMENT, RETURN, READS, WRITES, REST, FAULT, SILENT = (1 << bit for bit in range(8))
"""The kinds of event. A statement that enters a line, or repeats it, is a `LINE`. `RETURN` is back in the caller. A
write has a further event for the `REST` after each `PIECE` bytes. `SILENT` is a jump that the source does not show."""
PIECE = 8
ANY, NEVER = -1, 1 << 62


class Event(Struct):
    kind: int
    group: int
    moment: int
    item: int
    statement: int
    step: int
    """The statement's site, which has its call path."""
    site: int
    memory: Allocation
    offset: int
    size: int
    data: int
    mask: int


DATA, MASK = Event.FIELDS["data"][0], Event.FIELDS["mask"][0]


class Place(Struct):
    """Where a work-item is."""

    statement: int
    step: int
    line: int
    entered: int
    """The step at which it came to this line."""


class Search(Struct):
    kinds: int
    item: int
    statements: U8
    """If given: whether each is wanted."""
    low: int
    high: int
    """If given: the addresses of the data that an access must overlap."""
    start: int
    end: int
    wants_last: int
    found: Event
    """Its kind is 0 until there is one."""


class Journal(Struct):
    events: int
    wrap: int
    """The length of the ring, which is a power of two, less one."""
    group: int
    count: int
    stop: int
    """A group halts at its first statement from this moment on."""
    margin: int
    """So many events after the first that a search finds, it halts too."""
    budget: int
    """The events that are left for all groups."""
    places: int
    faults: int
    """So many have their events."""
    silent: U8
    ran: U8
    """Each has a byte for each statement."""
    search: Search
    atomic_kind: int
    # How this run differs from the reference's own.
    is_reversed: int
    garbled: int
    garbage: int
    growth: int
    """The unwritten bits that come from the origin `garbled` are those of `garbage + growth * position`."""
    misread_group: int
    misread_moment: int
    misread: U8
    """That read gets these bytes. They change places with the memory's for as long as `lent_size` is not 0."""
    lent: U8
    lent_size: int


def exchange_bytes(first: U8, second: U8, size: int) -> None:
    for index in range(size):
        first[index], second[index] = second[index], first[index]


def position_in(event: Event) -> int:
    return event.offset + event.memory.stride * event.item


def event_at(journal: Journal, moment: int) -> Event:
    return Event(journal.events + (moment & journal.wrap) * Event.SIZE)


def place_of(journal: Journal, item: int) -> Place:
    return Place(journal.places + item * Place.SIZE)


def matches(search: Search, event: Event) -> bool:
    if not event.kind & search.kinds or not search.start <= event.moment < search.end:
        return False
    if (search.item != ANY and search.item != event.item) or (
        search.statements and not search.statements[event.statement]
    ):
        return False
    if not search.high:
        return True
    address = event.memory.data + position_in(event)
    return address < search.high and address + event.size > search.low


def add(journal: Journal, kind: int, item: int, site: int, memory: int, offset: int, size: int) -> Event:
    event, place, search = event_at(journal, journal.count), place_of(journal, item), journal.search
    event.kind, event.group, event.moment, event.item = kind, journal.group, journal.count, item
    event.statement, event.step, event.site = place.statement, place.step, site
    event.memory, event.offset, event.size = Allocation(memory), offset, size
    journal.count, journal.budget = journal.count + 1, journal.budget - 1
    if search and (search.wants_last or not search.found.kind) and matches(search, event):
        memmove(search.found, event, Event.SIZE)
        if not search.wants_last:
            journal.stop = journal.count + journal.margin
    return event


def catch_up(core: Core) -> None:
    """Begins a group's journal, and enters the faults that have come since the last event."""
    journal = Journal(core.launch.journal)
    if journal.group != core.group.number:
        journal.group, journal.count, journal.faults = core.group.number, 0, core.faults.count
        memset(journal.places, 0, core.group.items * Place.SIZE)
    while journal.faults < core.faults.count:
        journal.faults += 1
        fault = fault_at(core.faults, journal.faults)
        add(journal, FAULT, fault.item % core.group.items, fault.site, fault.allocation, fault.offset, fault.size)


def give_back(journal: Journal) -> None:
    exchange_bytes(journal.lent, journal.misread, journal.lent_size)
    journal.lent_size = 0


def step(core: Core, statement: int, line: int, site: int, is_return: bool) -> bool:
    """A statement begins, or goes on after a call. Says whether the group is to halt."""
    journal = Journal(core.launch.journal)
    catch_up(core)
    give_back(journal)
    place, kind = place_of(journal, core.item), STATEMENT
    if journal.silent[statement]:
        kind = SILENT
    else:
        if is_return:
            kind, place.entered = RETURN, 0
        elif line != place.line or place.entered <= site <= place.step:
            kind, place.entered = LINE, site
        place.statement, place.step, place.line, journal.ran[statement] = statement, site, line, 1
    add(journal, kind, core.item, site, 0, 0, 0)
    if journal.count > journal.stop or journal.budget < 0:
        core.failed |= STOPPED
    return core.failed != 0


def access(core: Core, memory: Allocation, offset: int, size: int, kind: int, site: int) -> int:
    """Comes before the access. An asynchronous copy counts as the first work-item's."""
    journal, item = Journal(core.launch.journal), core.item % core.group.items
    catch_up(core)
    kinds = journal.atomic_kind if kind == ATOMIC_WRITE else WRITES if kind == WRITE else READS
    event = add(journal, kinds, item, site, memory, offset, size)
    position = position_in(event)
    if event.moment == journal.misread_moment and event.group == journal.misread_group:
        journal.lent, journal.lent_size = U8(memory.data + position), 0 if kinds & WRITES else size
        exchange_bytes(journal.lent, journal.misread, size)
    if not kinds & WRITES:
        return 0
    if journal.lent - size < memory.data + position < journal.lent + journal.lent_size:
        give_back(journal)
    for done in range(0, size, PIECE):
        if done:
            event = add(journal, REST, item, site, memory, offset + done, size - done)
        if journal.wrap:
            memmove(event + DATA, memory.data + position + done, min(size - done, PIECE))
            memmove(event + MASK, memory.undefined + position + done, min(size - done, PIECE))
    return 0


def seek(journal: Journal, now: int, then: int) -> None:
    """Takes the memory from before the event `now` to before the event `then`."""
    while now != then:
        event = event_at(journal, now if then > now else now - 1)
        now += 1 if then > now else -1
        if event.kind & (WRITES | REST):
            position, size = position_in(event), min(event.size, PIECE)
            exchange_bytes(U8(event + DATA), U8(event.memory.data + position), size)
            exchange_bytes(U8(event + MASK), U8(event.memory.undefined + position), size)


def scan(journal: Journal, search: Search, start: int, end: int) -> None:
    """Searches these moments of the ring."""
    for index in range(end - start):
        event = event_at(journal, end - 1 - index if search.wants_last else start + index)
        if matches(search, event):
            memmove(search.found, event, Event.SIZE)
            return
