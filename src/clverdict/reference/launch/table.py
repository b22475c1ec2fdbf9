"""Builds a launch's table of allocations."""

import re
import struct
from dataclasses import dataclass
from math import prod

from msgspec.structs import replace

from clverdict.api.constants import MemFlag
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.reader import find_variable
from clverdict.compiler.plan import Memory
from clverdict.compiler.runtime.layout import FRONTIER, HISTORY, PAGE_SHIFT, SUMS, UNWATCHED, Allocation, Block, Core
from clverdict.compiler.runtime.memory import I64
from clverdict.compiler.runtime.watches import CELL_BYTES, HISTORY_BYTES, bytes_for_page
from clverdict.findings.facts import kernel
from clverdict.reference.launch.request import Request
from clverdict.reference.launch.way import Way
from clverdict.reference.objects import Image, Mem, Svm
from clverdict.reference.pages import Arena
from clverdict.reference.registry import Objects
from clverdict.reference.storage import Storage

CODES = {"char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I", "long": "q", "ulong": "Q"}
CODES |= {"half": "e", "float": "f", "double": "d"}


def element_of(base_type: str) -> tuple[str, int]:
    """The `struct` code and the lanes in memory of what a pointer argument points to; no code for a struct."""
    found = re.fullmatch(r"(?:_Atomic\(|atomic_)?([a-z]+?)(\d*)\)?\*?", base_type.replace("unsigned ", "u"))
    lanes = int(found[2] or 1) if found else 1
    return CODES.get(found[1], "") if found else "", lanes + (lanes == 3)


def image_fields(image: Image) -> dict[str, int]:
    return dict(zip(("width", "height", "depth"), image.sizes, strict=True)) | {
        "layers": image.layers,
        "row_pitch": image.row_pitch,
        "slice_pitch": image.slice_pitch,
        "order": image.order,
        "channel": image.channel,
    }


@dataclass(eq=False)
class Entry:
    memory: Memory
    number: int
    """Of its memory in the plan."""
    allocation: Allocation
    size: int = 0
    address: int = 0
    storage: Storage | None = None
    start: int = 0
    mem: Mem | None = None
    element: int = 0

    @property
    def described(self) -> kernel.Memory:
        owner = self.mem.name if self.mem else self.storage.name if self.storage and self.storage.number else ""
        image = self.mem.image if self.mem else None
        pitches = (image.pixel, image.row_pitch, image.slice_pitch) if image else None
        return kernel.Memory(self.memory.name, owner, self.size, self.element, pitches)


def variable_storage(objects: Objects, request: Request, symbol: str) -> Storage:
    variables, executable = request.build.variables, request.executable
    if symbol not in variables:
        initial, bits = executable.initial_value(symbol), request.profile.target.address_bits
        name = f"variable {symbol.split(':', 1)[1]}"
        variables[symbol] = storage = objects.new_storage(0, name, len(initial.content), bits, bytes(initial.content))
        for offset, target in initial.pointers:
            base = target.name and find_variable(executable.modules, int(symbol.split(":")[0]), target.name)
            address = (variable_storage(objects, request, base).address if base else 0) + target.offset
            storage.data[offset : offset + bits // 8] = (address % (1 << bits)).to_bytes(bits // 8, "little")
    return variables[symbol]


class Table:
    """One core's."""

    def __init__(
        self, objects: Objects, request: Request, way: Way, arena: Arena, core: Core, first: "Table | None"
    ) -> None:
        self._objects, self._request, self._way, self._arena, self._launch = objects, request, way, arena, core.launch
        self._bits, self._first, self._variant = request.profile.target.address_bits, first or self, way.code.variant
        self._next_address = 1 << (55 if self._bits == 64 else 16)
        self._for_storage: dict[tuple[Storage, str], int] = {}
        self.contended: list[tuple[int, int]] = []
        self.block_bytes = 0
        """The most that its blocks can take."""
        given, memories = {request.storage_of(index) for index in range(len(request.bound))}, way.code.plan.memories
        # SYCL declares all allocations for every kernel, and few kernels take a pointer from memory.
        looks_up = memories[-1].reads or memories[-1].writes or way.code.plan.in_family
        declared = [svm for svm in request.declared if svm.storage not in given] if looks_up else []
        numbers = [*range(len(memories) - 1), *[len(memories) - 1] * len(declared)]
        base = arena.take(len(numbers) * Allocation.SIZE)
        self.entries = [Entry(memories[n], n, Allocation(base + i * Allocation.SIZE)) for i, n in enumerate(numbers)]
        remaining, reaches = iter(declared), []
        for entry in self.entries[1:]:
            fields = self._fields(entry, next(remaining) if entry.memory.kind == "unknown" else None)
            fields |= {"size": entry.size, "address": entry.address, "undefines": entry.memory.undefines}
            arena.put(entry.allocation, Allocation.packed(**fields))
            if entry.address and entry.memory.reachable:
                reaches.append((fields["lowest"], entry.size, entry.allocation))
        by_address = [allocation for _, _, allocation in sorted(reaches)]
        own = [entry.allocation for entry in self.entries if entry.memory.space == t.LOCAL and entry.address]
        table = core.table
        table.entries, table.count = base, len(numbers)
        table.by_address, table.address_count = self._listed(by_address), len(by_address)
        table.locals, table.local_count = self._listed(own), len(own)

    def _listed(self, allocations: list[Allocation]) -> I64:
        return I64(self._arena.holding(struct.pack(f"{len(allocations)}q", *allocations)))

    def _fields(self, entry: Entry, declared: object) -> dict[str, int]:
        memory, request = entry.memory, self._request
        entry.element = memory.element
        if memory.kind == "argument":
            argument, bound = request.signature.arguments[memory.argument], request.bound[memory.argument]
            code, lanes = element_of(argument.base_type)
            entry.element = struct.calcsize(code) * lanes
            if argument.kind == "value":
                return self._scratch(entry, argument.size) | {"data": self._launch.arguments + argument.offset}
            if isinstance(bound, int):
                return self._scratch(entry, bound)
            declared = bound[0] if isinstance(bound, tuple) else bound
        elif declared and request.family and (passed_as := request.family.arguments.get(declared)):
            code, lanes = element_of(passed_as.base_type)
            entry.memory, entry.element = replace(memory, name=passed_as.name), struct.calcsize(code) * lanes
        if isinstance(declared, Mem):
            entry.mem, is_exact = declared, declared.in_svm or bool(declared.parent)
            return self._stored(entry, declared.storage, declared.start, declared.size, declared.flags, is_exact)
        if isinstance(declared, Svm):
            return self._stored(entry, declared.storage, 0, declared.storage.size, declared.flags, exact=True)
        if memory.kind == "argument":
            return {}
        if memory.space in (t.GLOBAL, t.CONSTANT):
            return self._stored(
                entry, variable_storage(self._objects, request, memory.symbol), 0, memory.size, 0, exact=False
            )
        return self._scratch(entry, memory.size)

    def _reach(self, entry: Entry, exact: bool) -> dict[str, int]:
        gap = 0 if exact else self._objects.addresses.gap(self._bits)
        return {"lowest": entry.address - gap, "highest": entry.address + entry.size + gap}

    def _once(self, storage: Storage, name: str, size: int) -> int:
        if (storage, name) not in self._for_storage:
            self._for_storage[storage, name] = self._arena.take(size)
        return self._for_storage[storage, name]

    def _watch(self, entry: Entry) -> int:
        return self._way.watches.get(entry.number, entry.memory.watch)

    def _watching(self, entry: Entry, storage: Storage, shift: int) -> dict[str, int]:
        memory, watch, pages = entry.memory, self._watch(entry), (storage.size >> PAGE_SHIFT) + 1
        if memory.summing and self._first is not self:
            watch = SUMS
        if memory.writes and self._first is not self:
            self.block_bytes += pages * Block.SIZE
        if watch in (UNWATCHED, FRONTIER):
            return {"watch": watch, "summing": memory.summing}
        self.block_bytes += pages * (Block.SIZE + bytes_for_page(watch, shift))
        return {"watch": watch, "summing": memory.summing, "pages": self._once(storage, "pages", 8 * pages)}

    def _stored(self, entry: Entry, storage: Storage, start: int, size: int, flags: int, exact: bool) -> dict[str, int]:
        memory, store, image = entry.memory, storage.store, entry.mem and entry.mem.image
        entry.storage, entry.start, entry.size, entry.address = storage, start, size, storage.address + start
        storage.called[self._request.signature.name], shift = memory.name, memory.shift
        fields = self._reach(entry, exact) | (image_fields(image) if image else {})
        fields |= {"data": store.data + start, "undefined": store.undefined + start, "store": store, "start": start}
        fields |= {
            "stamps": self._first._once(storage, "stamps", 8 * ((storage.size >> PAGE_SHIFT) + 1)),
            "shift": shift,
            "space": t.GLOBAL,
            "types": store.types + start if memory.typed else 0,
        }
        fields["moves"] = bool(entry.mem and not entry.mem.in_svm)
        fields["readable"] = 0 if flags & MemFlag.WRITE_ONLY else size
        fields["writable"] = 0 if flags & MemFlag.READ_ONLY or memory.space == t.CONSTANT else size
        fields |= self._watching(entry, storage, shift)
        if self._variant.has_shadows:
            fields |= {"origin": storage.origin, "origins": storage.plane("origins").address + 8 * start}
        if self._variant.tier == "judge":
            fields |= {
                "slack": storage.plane("slack").address + 8 * start,
                "forms": storage.plane("forms").address + start,
            }
        if self._variant.tier == "judge" and memory.has_atomics:
            fields["contended"] = self._once(storage, "contended", storage.size) + start
            self.contended.append((fields["contended"], size))
        return fields

    def _scratch(self, entry: Entry, size: int) -> dict[str, int]:
        memory, take = entry.memory, self._arena.take
        entry.size, entry.address = size, self._next_address
        self._next_address += (size >> 12 << 12) + 4 * self._objects.addresses.gap(self._bits)
        fields = self._reach(entry, exact=False) | {"space": memory.space, "readable": size, "writable": size}
        copies = prod(self._way.shape.local) if memory.per_item else 1
        total, cells = size * copies, (size >> memory.shift) + 1
        fields |= {"data": take(total), "undefined": take(total), "stride": size if memory.per_item else 0}
        fields |= {"types": take(total) if memory.typed else 0, "alive": take(copies) if memory.scoped else 0}
        if memory.space == t.LOCAL and (watch := self._watch(entry)):  # a struct that is an argument is only read
            room = cells * (HISTORY_BYTES if watch == HISTORY else CELL_BYTES)
            fields |= {"watch": watch, "shift": memory.shift, "cells": take(room)}
        if self._variant.has_shadows:
            fields |= {"origin": self._way.site_base + memory.site, "origins": take(8 * total)}
        if self._variant.tier == "judge":
            fields |= {"slack": take(8 * total), "forms": take(total), "contended": take(size)}
            self.contended.append((fields["contended"], size))
        return fields
