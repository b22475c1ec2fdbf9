"""Happens-before, for the exact race check (OpenCL API, "Memory Ordering Rules").

Program order and barriers are decided by comparing times. Order from atomics and fences is a graph: a release makes
a node that covers all that its work-item had seen, and an acquire joins such nodes into what a work-item knows.
Global memory, local memory and images are ordered separately. A release of sub-group scope is taken to reach the whole
work-group, which can only hide a race.
"""

from clverdict.compiler.prelude import (
    ACQ_REL,
    ACQUIRE,
    DEVICE_SCOPE,
    GLOBAL_FENCE,
    GROUP_SCOPE,
    IMAGE_FENCE,
    ITEM_SCOPE,
    LOCAL_FENCE,
    RELEASE,
    SEQ_CST,
    SYSTEM_SCOPE,
)
from clverdict.compiler.runtime.layout import SUB_GROUP_STOP, WIDE_STOP, Core
from clverdict.compiler.runtime.libm import free, memset, realloc
from clverdict.compiler.runtime.memory import U32, Struct, marked

IN_GLOBAL, IN_LOCAL, IN_IMAGE, SPACES = range(4)
"""Images have barriers of their own. For all else they count as global memory, which `space & 1` gives."""
FENCES = (GLOBAL_FENCE, LOCAL_FENCE, IMAGE_FENCE)
GLOBAL_ACCESSES, LOCAL_ACCESSES, NODES, LOCATIONS, HEAP, LOCAL_HEAP, POOLS = range(7)
FIRST_ROOM, MOST_ROOM = 1 << 10, 1 << 28
KNOWN, FENCED_NEAR, FENCED_WIDE, SEEN_NEAR, SEEN_WIDE, LISTED, PER_ITEM = range(0, 14, 2)
"""A work-item's nodes, one for each space: what it knows, what its last release fences cover (within the group, and
for the device), and what its relaxed reads have seen for an acquire fence to take. `LISTED` is the release that the
search has last listed for a work-item of this number."""
NEAR, WIDE, NEAR_GROUP, LOCATION_WORDS = 0, 2, 4, 5
"""An atomic location's release sequences, one for each space, and the group that `NEAR` belongs to."""
JOIN = -1
JOINS_TO_A_RELEASE = 4
"""From what a work-item knows: its acquire fence, its two scopes, what it has seen, and the location's sequence."""


class Node(Struct):
    """A release, or a join of two nodes. Later nodes have higher numbers, and lead only to earlier ones."""

    time: int
    turn: int
    """A release's `Begun`, or `JOIN`."""
    item: int
    fenced: int
    sub_fenced: int
    left: int
    right: int
    visit: int
    next: int
    newest: int
    """The search lists one release for each work-item of a group. This is the latest that it stands for."""
    listed: int
    """The search that has listed it."""


class Begun(Struct):
    """A group."""

    time: int
    group: int


class Search(Struct):
    """The present search of one space's graph, the knowledge that it began from, and whose that is."""

    visit: int
    root: int
    knower: int


class Reached(Struct):
    """What a search has reached of one group."""

    visit: int
    releases: int
    fenced: int


class Pool(Struct):
    """Entries on the C heap, which move as it grows. Entry 0 means none. A core keeps its pools between launches."""

    entries: int
    count: int
    room: int


ENTRY_BYTES = (16, 16, Node.SIZE, 4 * LOCATION_WORDS, 4, 4)


def pool_at(core: Core, index: int) -> Pool:
    return Pool(core.history.pools + index * Pool.SIZE)


@marked(attributes="noinline cold")
def grow(core: Core, index: int) -> bool:
    pool = pool_at(core, index)
    room = max(2 * pool.room, FIRST_ROOM)
    entries = realloc(pool.entries, room * ENTRY_BYTES[index]) if room <= MOST_ROOM else 0
    if not entries:
        core.history.exhausted = core.progress.stop = 1
        return False
    memset(entries, 0, 0 if pool.entries else ENTRY_BYTES[index])
    pool.entries, pool.room = entries, room
    return True


def open_pools(core: Core) -> None:
    core.history.begun_count = core.history.exhausted = 0
    memset(core.history.searches, 0, 2 * Search.SIZE)
    for index in range(POOLS):
        pool_at(core, index).count = 0
        if not pool_at(core, index).room:
            grow(core, index)


def free_pools(pools: int) -> None:
    for index in range(POOLS):
        free(Pool(pools + index * Pool.SIZE).entries)


def take(core: Core, index: int) -> int:
    """Where there is no more room the launch is over, and its last entry does for all that are still asked for."""
    pool = pool_at(core, index)
    if pool.count + 1 < pool.room or grow(core, index):
        pool.count += 1
    return pool.count


def node_at(core: Core, index: int) -> Node:
    return Node(pool_at(core, NODES).entries + index * Node.SIZE)


def nodes_of(core: Core, item: int) -> U32:
    return U32(core.history.knowledge + 4 * PER_ITEM * item)


def join(core: Core, left: int, right: int) -> int:
    if not left or not right or left == right:
        return left | right
    if node_at(core, left).right == right:
        return left
    index = take(core, NODES)
    node = node_at(core, index)
    node.time, node.turn, node.left, node.right, node.visit = core.history.time, JOIN, left, right, 0
    return index


def release(core: Core, space: int) -> int:
    index = take(core, NODES)
    node = node_at(core, index)
    node.time, node.turn, node.item = core.history.time, core.history.begun_count - 1, core.item
    node.fenced, node.listed = core.history.fenced[space], 0
    node.sub_fenced = core.history.sub_fenced[SPACES * (core.item // core.launch.sub_group_size) + space]
    node.left, node.right, node.visit = nodes_of(core, core.item)[KNOWN + space], 0, 0
    core.history.time += 1
    return index


@marked(attributes="alwaysinline")
def by_barriers(core: Core, time: int, item: int, space: int) -> bool:
    """Whether program order or a barrier puts that access before the present one."""
    if time < core.history.group_time:
        return False
    if item == core.item or time < core.history.fenced[space]:
        return True
    if item == core.group.items:  # an asynchronous copy, which `copies` guards until it is waited for
        return True
    if not core.launch.sub_group_stops:
        return False
    sub_group = item // core.launch.sub_group_size
    return (
        sub_group == core.item // core.launch.sub_group_size
        and time < core.history.sub_fenced[SPACES * sub_group + space]
    )


def begun_at(core: Core, turn: int) -> Begun:
    return Begun(core.history.begun + turn * Begun.SIZE)


def turn_at(core: Core, time: int) -> int:
    low, high = 0, core.history.begun_count
    while high - low > 1:
        middle = (low + high) >> 1
        if begun_at(core, middle).time <= time:
            low = middle
        else:
            high = middle
    return low


def search_of(core: Core, space: int) -> Search:
    return Search(core.history.searches + space * Search.SIZE)


def reached_at(core: Core, turn: int, space: int) -> Reached:
    return Reached(core.history.reached + (2 * turn + space) * Reached.SIZE)


def push(core: Core, space: int, index: int) -> None:
    """The heap holds the nodes that the search has met and not yet followed, the latest on top."""
    if not index or node_at(core, index).visit == search_of(core, space).visit:
        return
    node_at(core, index).visit = search_of(core, space).visit
    at = take(core, HEAP + space)
    heap = U32(pool_at(core, HEAP + space).entries)
    while at > 1 and heap[at >> 1] < index:
        heap[at], at = heap[at >> 1], at >> 1
    heap[at] = index


def pop(pool: Pool) -> int:
    heap, at = U32(pool.entries), 1
    top, last = heap[1], heap[pool.count]
    pool.count -= 1
    while 2 * at <= pool.count:
        child = 2 * at + (2 * at < pool.count and heap[2 * at + 1] > heap[2 * at])
        if heap[child] <= last:
            break
        heap[at], at = heap[child], child
    heap[at] = last
    return top


def listed_for(core: Core, turn: int, item: int, space: int) -> Node:
    """0 if it is not at hand, although the group's list may have one."""
    node = node_at(core, nodes_of(core, item)[LISTED + space])
    return node if node.listed == search_of(core, space).visit and node.turn == turn else Node(0)


def list_release(core: Core, index: int, space: int) -> None:
    node, visit = node_at(core, index), search_of(core, space).visit
    reached, known = reached_at(core, node.turn, space), listed_for(core, node.turn, node.item, space)
    if reached.visit != visit:
        reached.visit, reached.releases, reached.fenced = visit, 0, 0
    reached.fenced = max(reached.fenced, node.fenced)
    if known:
        known.newest = max(known.newest, index)
    else:
        node.next, node.newest, node.listed, reached.releases = reached.releases, index, visit, index
        nodes_of(core, node.item)[LISTED + space] = index


def search_back(core: Core, root: int, space: int, time: int) -> None:
    """Reaches every release since `time` that the root covers. A work-item's knowledge only grows, so the search goes
    on from where its last one ended, and all its questions together cost no more than what it knows."""
    search, heap = search_of(core, space), pool_at(core, HEAP + space)
    knower = core.history.begun_count * (core.launch.items + 1) + core.item
    if root != search.root and knower != search.knower:
        search.visit += 1
        heap.count = 0
    search.root, search.knower = root, knower
    push(core, space, root)
    while heap.count and node_at(core, U32(heap.entries)[1]).time >= time:
        index = pop(heap)
        node = node_at(core, index)
        push(core, space, node.left)
        push(core, space, node.right)
        if node.turn != JOIN:
            list_release(core, index, space)


def by_last_release(core: Core, root: int, time: int, item: int) -> bool:
    """Whether the release that was acquired last followed that access. Under a lock this spares the search."""
    node = node_at(core, root)
    for _ in range(JOINS_TO_A_RELEASE):
        if node.turn == JOIN:
            node = node_at(core, node.right)
    return node.turn != JOIN and node.item == item and begun_at(core, node.turn).time <= time <= node.time


@marked(attributes="noinline")
def by_atomics(core: Core, time: int, item: int, space: int) -> bool:
    root, width = nodes_of(core, core.item)[KNOWN + space], core.launch.sub_group_size
    if not root or core.history.exhausted:
        return False
    if by_last_release(core, root, time, item):
        return True
    search_back(core, root, space, time)
    turn = turn_at(core, time)
    reached, known = reached_at(core, turn, space), listed_for(core, turn, item, space)
    if reached.visit != search_of(core, space).visit:
        return False
    if time < reached.fenced or (known and node_at(core, known.newest).time >= time):
        return True
    index = reached.releases
    while index:
        node = node_at(core, node_at(core, index).newest)
        if node.time >= time and (item == node.item or item == core.group.items):
            return True
        if time < node.sub_fenced and item // width == node.item // width:
            return True
        index = node_at(core, index).next
    return False


@marked(attributes="alwaysinline")
def happens_before(core: Core, time: int, item: int, space: int) -> bool:
    return by_barriers(core, time, item, space) or (
        core.launch.synchronises != 0 and by_atomics(core, time, item, space & 1)
    )


def is_wide(scope: int) -> bool:
    return scope in (DEVICE_SCOPE, SYSTEM_SCOPE)


def names(flags: int, space: int) -> bool:
    return flags & (LOCAL_FENCE if space == IN_LOCAL else GLOBAL_FENCE | IMAGE_FENCE) != 0


def fence(core: Core, flags: int, order: int, scope: int) -> None:
    if not core.history.pools:
        return
    mine = nodes_of(core, core.item)
    if flags & IMAGE_FENCE:
        core.history.time += 1
        core.history.image_fenced[core.item] = core.history.time
    for space in range(2):
        if not core.launch.synchronises or not names(flags, space) or scope == ITEM_SCOPE:
            continue
        if order in (ACQUIRE, ACQ_REL, SEQ_CST):
            seen = join(core, mine[SEEN_NEAR + space], mine[SEEN_WIDE + space] if is_wide(scope) else 0)
            mine[KNOWN + space] = join(core, mine[KNOWN + space], seen)
        if order in (RELEASE, ACQ_REL, SEQ_CST):
            mine[FENCED_NEAR + space] = release(core, space)
            if is_wide(scope):
                mine[FENCED_WIDE + space] = mine[FENCED_NEAR + space]


def location_of(core: Core, slot: U32) -> U32:
    is_new = not slot[0]
    if is_new:
        slot[0] = take(core, LOCATIONS)
    location = U32(pool_at(core, LOCATIONS).entries + 4 * LOCATION_WORDS * slot[0])
    if is_new:
        memset(location, 0, 4 * LOCATION_WORDS)
    if location[NEAR_GROUP] != core.group.number:
        location[NEAR], location[NEAR + 1], location[NEAR_GROUP] = 0, 0, core.group.number
    return location


def atomic_read(core: Core, slot: U32, own_space: int, order: int, scope: int) -> None:
    mine, location = nodes_of(core, core.item), location_of(core, slot)
    for space in range(2):
        near, wide = location[NEAR + space], location[WIDE + space] if is_wide(scope) else 0
        mine[SEEN_NEAR + space] = join(core, mine[SEEN_NEAR + space], near)
        mine[SEEN_WIDE + space] = join(core, mine[SEEN_WIDE + space], wide)
        if order == SEQ_CST or (space == own_space and order in (ACQUIRE, ACQ_REL)):
            mine[KNOWN + space] = join(core, join(core, mine[KNOWN + space], wide), near)


def atomic_write(core: Core, slot: U32, own_space: int, order: int, scope: int, also_reads: bool) -> None:
    mine, location = nodes_of(core, core.item), location_of(core, slot)
    for space in range(2):
        near, wide = mine[FENCED_NEAR + space], mine[FENCED_WIDE + space]
        if order == SEQ_CST or (space == own_space and order in (RELEASE, ACQ_REL)):
            near = wide = release(core, space)
        if not also_reads:  # a store by another work-item ends the release sequence
            location[NEAR + space] = own_part(core, location[NEAR + space])
            location[WIDE + space] = own_part(core, location[WIDE + space])
        location[NEAR + space] = join(core, location[NEAR + space], near)
        location[WIDE + space] = join(core, location[WIDE + space], wide if is_wide(scope) else 0)


def own_part(core: Core, sequence: int) -> int:
    """This work-item's latest release in the sequence, which covers its earlier ones."""
    latest = 0
    while sequence and not core.history.exhausted:
        node, index, sequence = node_at(core, sequence), sequence, 0
        if node.turn == JOIN:  # a join of the rest and one release
            index, sequence = node.right, node.left
            node = node_at(core, index)
        if node.item == core.item and node.turn == core.history.begun_count - 1:
            latest = max(latest, index)
    return latest


def pass_barrier(core: Core, first: int, last: int, stop: int) -> None:
    if not core.history.pools:
        return
    core.history.time += 1
    scope = DEVICE_SCOPE if stop & WIDE_STOP else GROUP_SCOPE
    for space in range(SPACES):
        if not stop & FENCES[space]:
            continue
        if stop & SUB_GROUP_STOP:
            core.history.sub_fenced[SPACES * (first // core.launch.sub_group_size) + space] = core.history.time
        else:
            core.history.fenced[space] = core.history.time
        if not core.launch.synchronises:
            continue
        flags, shared, known = FENCES[space & 1], 0, KNOWN + (space & 1)
        for item in range(first, last):
            core.item = item
            fence(core, flags, ACQUIRE, scope)
            shared = join(core, shared, nodes_of(core, item)[known])
        for item in range(first, last):
            core.item = item
            nodes_of(core, item)[known] = shared
            fence(core, flags, RELEASE, scope)
