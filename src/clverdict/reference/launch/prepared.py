"""A launch with its code loaded and its memory bound, for each core that is to run it."""

import ctypes
import re
import struct
import weakref
from math import prod
from typing import TypeVar

from clverdict.compiler import Unsupported
from clverdict.compiler.ir.types import PRIVATE
from clverdict.compiler.runtime import copies, cores, exclusion, layout, order, races, undo
from clverdict.compiler.runtime.layout import HISTORY, Allocation, Core, Fault, Launch, Slot
from clverdict.compiler.runtime.memory import U32, Struct
from clverdict.reference.box import Box
from clverdict.reference.launch import team
from clverdict.reference.launch.code import address_of, native
from clverdict.reference.launch.request import Request
from clverdict.reference.launch.table import Entry, Table
from clverdict.reference.launch.way import Way
from clverdict.reference.pages import Arena, Pages
from clverdict.reference.registry import Objects
from clverdict.reference.storage import Storage

PRINTED_WORDS = 1 << 23
MAX_ITEMS = 1 << 40
MAX_PRIVATE_BYTES = 4 << 30
MAP_BITS = 16
Part = TypeVar("Part", bound=Struct)
Footprint = tuple[Storage, Box, bool]


class Blocks:
    """Room for each core's blocks and history, which one launcher's launches use in turn."""

    def __init__(self) -> None:
        self._pages: dict[int, Pages] = {}
        self._pools: dict[int, ctypes.Array[ctypes.c_char]] = {}

    def pools_of(self, core: int) -> int:
        if core not in self._pools:
            self._pools[core] = pools = ctypes.create_string_buffer(order.Pool.SIZE * order.POOLS)
            weakref.finalize(self, lambda: native(order.free_pools)(ctypes.addressof(pools))).atexit = False
        return ctypes.addressof(self._pools[core])

    def of(self, core: int, size: int) -> Pages:
        if core not in self._pages or len(self._pages[core].view) < size:
            self._pages[core] = Pages(size)
        return self._pages[core]


class Prepared:
    def __init__(self, objects: Objects, request: Request, way: Way, blocks: Blocks) -> None:
        code = way.code
        self.request, self.way, self.plan, self.tier = request, way, code.plan, code.variant.tier
        self.codes = [code for code in (way.quick, way.careful) if code]
        self.in_order = any(code.plan.in_order for code in self.codes)
        self.geometry = (*request.size, *way.shape.local)
        self.arena, self._kept = Arena(), list[Pages]()
        self._blocks, self.launch = blocks, self._launch()
        self._has_history = HISTORY in way.watches.values()
        if self._has_history:
            self.launch.tracker = address_of(races.track_plain)
        progress = self._part(layout.Progress)
        self.cores = [self._core(progress, number) for number in range(way.core_count)]
        self.core = self.cores[0]
        self.table = Table(objects, request, way, self.arena, self.core, None)
        self._tables = [self.table, *(Table(objects, request, way, self.arena, c, self.table) for c in self.cores[1:])]
        for number, (core, table) in enumerate(zip(self.cores, self._tables, strict=True)):
            self.launch.cores[number] = core
            if table.block_bytes:
                self._kept.append(room := blocks.of(number, table.block_bytes))
                core.blocks = room.address
        if way.core_count > 1:
            self.launch.spans = self.arena.take(16 * cores.MOST_RUNS * len(self.table.entries))
        block = request.signature.block_size
        self.arguments = memoryview((ctypes.c_char * block).from_address(self.launch.arguments)).cast("B")
        self.stored = [(entry, entry.storage) for entry in self.table.entries if entry.storage]
        self.inputs = list(dict.fromkeys(storage for entry, storage in self.stored if entry.memory.reads))
        self.outputs = list(dict.fromkeys(storage for entry, storage in self.stored if entry.memory.writes))
        self.writable = [
            (storage, Box(entry.start, entry.size))
            for entry, storage in self.stored
            if entry.memory.writes and entry.allocation.writable
        ]
        self.measures = code.variant.footprints
        self._assumed = [
            (storage, Box(entry.start, entry.size), entry.memory.writes)
            for entry, storage in self.stored
            if entry.memory.writes or (entry.memory.reads and storage.number)
        ]

    def _part(self, kind: type[Part], **fields: int) -> Part:
        return kind(self.arena.holding(kind.packed(**fields)))

    def _launch(self) -> Launch:
        way, shape, plan, arena = self.way, self.way.shape, self.plan, self.arena
        items, groups = prod(shape.local), prod(shape.group_counts)
        if items * groups > MAX_ITEMS:
            raise Unsupported(f"a launch of more than {MAX_ITEMS:,} work-items")
        if plan.in_family and not self.request.family:
            raise Unsupported("it enqueues kernels in a way that the reference cannot follow")
        private = sum(one.size * (items if one.per_item else 1) for one in plan.memories if one.space == PRIVATE)
        if private > MAX_PRIVATE_BYTES:
            raise Unsupported(f"a work-group needs more private memory than the limit of {MAX_PRIVATE_BYTES >> 20} MiB")
        map_shift = max(groups.bit_length() - MAP_BITS, 0)
        self._map_size = (groups - 1 >> map_shift) + 1

        def triple(values: list[int]) -> int:
            return arena.holding(struct.pack("3Q", *values))

        return self._part(
            Launch,
            dimensions=shape.dimensions,
            global_size=triple(shape.size),
            global_offset=triple(shape.offset),
            enqueued_size=triple(shape.local),
            group_counts=triple(shape.group_counts),
            sub_group_size=plan.sub_group_size or shape.sub_group_size or min(shape.profile.sub_group_size, items),
            items=items,
            turns=groups,
            arguments=arena.take(shape.signature.block_size),
            quick=way.quick.run_group if way.quick else 0,
            careful=way.careful.run_group if way.careful else 0,
            rival=way.rival.run_group if way.rival else 0,
            timings=ctypes.addressof(self.codes[0].timings),
            careful_groups=arena.holding(way.careful_groups) if way.careful_groups else arena.take(self._map_size),
            troubled_groups=arena.take(self._map_size),
            map_shift=map_shift,
            in_order=self.in_order,
            cores=arena.take(8 * way.core_count),
            core_count=way.core_count,
            taken=arena.take(cores.LINE_BYTES * way.core_count),
            family=self.request.family.shared if self.request.family else 0,
            site_base=way.site_base,
            shadows=self.codes[-1].variant.has_shadows,
            judging=self.tier == "judge",
            synchronises=plan.synchronises,
            narrow_atomics=plan.narrow_atomics,
            sub_group_stops=plan.uses_sub_groups or way.code.variant.in_step,
        )

    def _history(self, number: int) -> layout.History:
        if not self._has_history:
            return self._part(layout.History)
        take, items = self.arena.take, self.launch.items + 1
        return self._part(
            layout.History,
            pools=self._blocks.pools_of(number),
            begun=take(order.Begun.SIZE * self.launch.turns),
            searches=take(2 * order.Search.SIZE),
            reached=take(2 * order.Reached.SIZE * self.launch.turns),
            fenced=take(8 * order.SPACES),
            sub_fenced=take(8 * order.SPACES * items),
            image_fenced=take(8 * items),
            knowledge=take(4 * order.PER_ITEM * items),
        )

    def _core(self, progress: layout.Progress, number: int) -> Core:
        part, take, plan, items = self._part, self.arena.take, self.plan, self.launch.items
        frames, slots = (
            max(code.plan.frame_size for code in (*self.codes, self.way.rival) if code) * items,
            Slot.SIZE * items,
        )
        ids = {name: take(24) for name in ("id", "size", "first_id")}
        sites, faults = (len(plan.sites), layout.MAX_FAULTS) if self.way.careful else (0, 1)
        scratch = {name: take(128) for name in ("value", "mask", "slack")}
        return part(
            Core,
            number=number,
            launch=self.launch,
            progress=progress,
            table=part(layout.Table),
            group=part(layout.Group, **ids, local_ids=take(12 * items), frames=take(frames), doubted=take(items + 2)),
            collective=part(layout.Collective, operands=take(128), inputs=take(slots), outputs=take(slots)),
            copies=part(layout.Copies, entries=plan.copies and take(copies.Copy.SIZE * copies.MAX_COPIES)),
            ticks=part(layout.Ticks),
            history=self._history(number),
            faults=part(layout.Faults, entries=take(Fault.SIZE * faults), by_site=take(4 * sites)),
            printed=part(layout.Printed, words=plan.prints and take(8 * PRINTED_WORDS), room=PRINTED_WORDS),
            scratch=part(layout.Scratch, **scratch),
            exclusions=plan.excludes and take(exclusion.Seen.SIZE * exclusion.HISTORY),
            doubts=take(sites),
        )

    def run_only(self, groups: bytes) -> None:
        if groups:
            self.launch.order, self.launch.turns = U32(self.arena.holding(groups)), len(groups) // 4

    def run(self) -> int:
        """Returns what the launch still needs: 0 if it has finished."""
        if self.request.family:
            self.request.family.shared.logged = 0
        if self._has_history:
            for core in self.cores:
                native(order.open_pools)(core)
        return team.run(self.cores, self)

    def take_back(self) -> None:
        native(undo.take_back)(self.core)

    def troubled_groups(self) -> bytes:
        """Those that were known to be so, and those that the last run has met."""
        known, met = (
            int.from_bytes(ctypes.string_at(groups, self._map_size))
            for groups in (self.launch.careful_groups, self.launch.troubled_groups)
        )
        return (known | met).to_bytes(self._map_size)

    def all_cores(self, entry: Entry) -> list[Allocation]:
        """The entry's allocation on each core."""
        index = self.table.entries.index(entry)
        return [table.entries[index].allocation for table in self._tables]

    def entry_at(self, allocation: int) -> Entry:
        """From the address of its allocation on any core."""
        count = len(self.table.entries)
        places = ((allocation - core.table.entries) // Allocation.SIZE for core in self.cores)
        return self.table.entries[next(index for index in places if 0 <= index < count)]

    def footprints(self) -> list[Footprint]:
        if not self.measures:
            return self._assumed
        found = []
        for entry, storage in self.stored:
            memory = entry.allocation
            for first, last, writes in (
                (memory.first_read, memory.last_read, False),
                (memory.first_written, memory.last_written, True),
            ):
                if last > first:
                    found.append((storage, Box(entry.start + first, last - first), writes))
        return found

    def doubted_sites(self) -> list[int]:
        return [
            found.start() for found in re.finditer(rb"[^\0]", ctypes.string_at(self.core.doubts, len(self.plan.sites)))
        ]

    def faults(self) -> list[Fault]:
        """Of the last run, as one core would have met them. The first of each kind takes the others' counts."""
        met = [
            Fault(core.faults.entries + index * Fault.SIZE)
            for core in self.cores
            if core.stamp == self.core.stamp
            for index in range(1, core.faults.count + 1)
        ]
        if len(self.cores) == 1:
            return met
        first: dict[tuple[int, int, int, Entry | None], Fault] = {}
        for fault in sorted(met, key=lambda fault: fault.group):
            memory = self.entry_at(fault.allocation) if fault.allocation else None
            known = first.setdefault((fault.rule, fault.site, fault.other_site, memory), fault)
            if known is not fault:
                known.count, known.apart, fault.count = known.count + fault.count, known.apart | fault.apart, 0
        return list(first.values())
