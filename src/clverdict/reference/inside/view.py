"""The memory of a `Replay` in the source's terms: calls, variables in scope, and the names of addresses."""

import ctypes
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from clverdict.compiler.frontend import HEADERS
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir import variables as v
from clverdict.compiler.ir.variables import CType, Declared
from clverdict.compiler.plan import Activation, Site, Statement
from clverdict.findings import Trail
from clverdict.reference.inside.data import Datum, path_in, text_of
from clverdict.reference.inside.replay import Event, Runner
from clverdict.reference.launch.places import trail_of
from clverdict.reference.launch.table import Entry
from clverdict.reference.storage import Storage

BYTE = v.number("unsigned", 1)


class Cell(NamedTuple):
    """An object in memory. It may lie outside its allocation."""

    entry: Entry
    offset: int
    type: CType

    @property
    def is_inside(self) -> bool:
        return 0 <= self.offset <= self.entry.size - self.type.size and bool(self.entry.allocation.data)


class Variable(NamedTuple):
    name: str
    value: Cell | Datum
    """A kernel's argument has no memory if the module has no variable for it."""
    is_parameter: bool = False


class Frame(NamedTuple):
    number: int
    """Of the statement."""
    statement: Statement
    activation: Activation


class View:
    def __init__(self, runner: Runner) -> None:
        self._runner, self.plan, self.request = runner, runner.plan, runner.launch.request
        self._modules = self.request.executable.modules
        silent = runner.journal.silent
        self.statements = {at: one for at, one in enumerate(self.plan.statements) if at and not silent[at]}
        """Those that the source shows, by their numbers."""
        self.word = self.request.profile.target.address_bits // 8

    # Calls and variables.

    def frames(self, event: Event) -> list[Frame]:
        """The innermost first."""
        calls, number, found = iter(self.plan.sites.path(event.step)[1:]), event.statement, []
        while number:
            statement = self.plan.statements[number]
            found.append(Frame(number, statement, activation := self.plan.activations[statement.activation]))
            number = activation.caller or next((call.numbers[1] for call in calls), 0)
        return found

    @cached_property
    def meetings(self) -> set[int]:
        """The statements with a barrier or a function of a group."""
        stops = {site.stack[0] for site in self.plan.sites.each("barrier") if not site.name.startswith("sub_group.")}
        return {
            number
            for number, one in self.statements.items()
            if any(file == one.file and one.first <= (line, column) <= one.last for file, line, column in stops)
        }

    def trail(self, site: Site) -> Trail:
        return trail_of(self.request.executable, self.request.signature.name, site)

    def statements_at(self, trail: Trail) -> list[int]:
        """Those on the line of its innermost place."""
        place = trail[0]
        on_line = (pair for pair in self.statements.items() if pair[1].first[0] <= place.line <= pair[1].last[0])
        return [number for number, one in on_line if one.file.removeprefix(f"{HEADERS}/") == place.file]

    def ids(self, event: Event) -> tuple[int, ...]:
        return self._runner.launch.shape.work_item(event.group, event.item)

    def _held(self, activation: Activation) -> Iterator[tuple[Declared, Cell]]:
        for one in self._modules[activation.unit].variables.of_function(activation.symbol):
            if place := activation.holders.get(one.holder):
                yield one, Cell(self._runner.entries[place[0]], place[1], one.type)

    def variables(self, frame: Frame) -> list[Variable]:
        """Those of its function that are in scope. A later one hides an earlier one of its name."""
        statement = frame.statement
        return [
            Variable(one.name, cell, one.is_parameter)
            for one, cell in self._held(frame.activation)
            if one.first <= statement.last and statement.first <= one.last and one.name != v.RETURNED
        ]

    def upcoming(self, frame: Frame) -> list[Variable]:
        """Those that are declared further down, the nearest last. Their memory holds nothing of theirs yet."""
        held = reversed(list(self._held(frame.activation)))
        return [Variable(one.name, cell) for one, cell in held if one.first > frame.statement.last]

    def returned(self, frame: Frame) -> Cell | None:
        return next((cell for one, cell in self._held(frame.activation) if one.name == v.RETURNED), None)

    @cached_property
    def shared(self) -> list[Variable]:
        """Those in local memory and at program scope that the kernel uses."""
        entries = (entry for entry in self._runner.entries if entry.memory.symbol and entry.memory.name.isidentifier())
        return [Variable(entry.memory.name, Cell(entry, 0, self._types[entry][1])) for entry in entries]

    @property
    def in_local_memory(self) -> list[Variable]:
        return [one for one in self.shared if isinstance(one.value, Cell) and one.value.entry.memory.space == t.LOCAL]

    @cached_property
    def _parameter_types(self) -> list[CType]:
        own = (one for one in self.plan.activations if one.shown == self.request.signature.name and not one.caller)
        declared = {one.name: one.type for kernel in own for one, _ in self._held(kernel) if one.is_parameter}
        found = []
        for argument in self.request.signature.arguments:
            named = None if argument.kind == "pipe" else v.built_in(argument.base_type.rstrip("*"))
            is_pointer = argument.kind in ("buffer", "local")
            plain = v.pointer(named, self.word, argument.space) if is_pointer else named
            kind = declared.get(argument.name)
            is_known = kind and (kind.kind != "pointer" or kind.part)
            found.append(kind if kind and is_known else plain or CType("opaque", argument.type_name, argument.size))
        return found

    @cached_property
    def arguments(self) -> list[Variable]:
        """As the host has set them."""
        found, values = [], self._runner.launch.values
        given = {entry.memory.argument: entry for entry in self._runner.entries if entry.memory.kind == "argument"}
        for index, (one, kind) in enumerate(zip(self.request.signature.arguments, self._parameter_types, strict=True)):
            value = Datum(kind, values[one.offset : one.offset + kind.size], bytes(kind.size))
            if one.kind != "value" and index in given:
                bound = self.request.bound[index]
                value = Datum.of(kind, given[index].address + (bound[1] if isinstance(bound, tuple) else 0))
            found.append(Variable(one.name, value, True))
        return found

    @cached_property
    def types(self) -> dict[str, CType]:
        return {name: kind for module in self._modules for name, kind in module.variables.types.items()}

    # Memory.

    @cached_property
    def _types(self) -> dict[Entry, tuple[str, CType]]:
        """The name and the type of each allocation that the source knows."""
        found = {}
        for entry in self._runner.entries[1:]:
            memory = entry.memory
            if memory.symbol:
                unit, name = memory.symbol.split(":", 1)
                found[entry] = memory.name, self._modules[int(unit)].variables.of_symbol(name)
            elif memory.kind == "argument" and memory.space == t.CONSTANT and not entry.storage:
                continue  # a struct that is passed by value, of which the kernel has a copy
            elif memory.kind != "variable":
                kind = self._parameter_types[memory.argument].part if memory.kind == "argument" else None
                element = kind if kind and kind.size else BYTE
                found[entry] = memory.name or f"({entry.described.owner})", v.array(element, entry.size // element.size)
        for activation in self.plan.activations:
            for one, cell in self._held(activation):
                if one.name != v.RETURNED:
                    found.setdefault(cell.entry, (one.name, one.type))
        return found

    def is_named(self, entry: Entry) -> bool:
        return entry in self._types

    def whole(self, entry: Entry) -> Cell:
        return Cell(entry, 0, self._types[entry][1] if entry in self._types else v.array(BYTE, entry.size))

    def named(self, entry: Entry, offset: int, size: int, goal: str = "") -> tuple[str, Cell]:
        """The variable or the element that these bytes are. Where they are several, the first and their count."""
        name, whole = self._types[entry][0] if entry in self._types else entry.memory.name, self.whole(entry).type
        is_all = not offset and size == whole.size and entry.memory.kind == "variable" and goal in ("", whole.name)
        path, kind, rest = ("", whole, offset) if is_all else path_in(whole, offset, size, goal)
        if kind.kind == "array" and kind.element.size and not is_all and not rest % kind.element.size:
            count = -(-size // kind.element.size)
            return f"{name}{path}[{rest // kind.element.size}]@{count}", Cell(
                entry, offset, v.array(kind.element, count)
            )
        if kind.kind == "array" and not is_all:
            return f"{name}{path} at byte {rest}", Cell(entry, offset, v.array(BYTE, size))
        return name + path, Cell(entry, offset - rest, kind)

    def accessed(self, event: Event) -> tuple[str, Cell]:
        return self.named(self._runner.entry_of(event), event.offset, event.size)

    def entry_with(self, storage: Storage, offset: int) -> Entry | None:
        own = (entry for entry, stored in self._runner.prepared.stored if stored is storage)
        return next((entry for entry in own if 0 <= offset - entry.start < entry.size), None)

    def resolve(self, address: int) -> tuple[Entry, int] | None:
        """The allocation that an address is derived from, and its offset there."""
        near = [one for one in self._runner.entries[1:] if one.allocation.lowest <= address <= one.allocation.highest]
        entry = min(near, key=lambda one: (not 0 <= address - one.address < one.size, one.size), default=None)
        return (entry, address - entry.address) if entry and entry.address else None

    def read(self, cell: Cell, item: int, most: int = 1 << 62) -> Datum:
        """An array is cut off after the `most` bytes."""
        assert cell.is_inside
        memory, size = cell.entry.allocation, cell.type.size
        if cell.type.kind == "array" and size > most:
            size = max(most, cell.type.element.size)
        position = memory.stride * item + cell.offset
        return Datum(
            cell.type, *(ctypes.string_at(plane + position, size) for plane in (memory.data, memory.undefined))
        )

    def datum(self, value: Cell | Datum, item: int) -> Datum:
        return self.read(value, item) if isinstance(value, Cell) else value

    def bytes_of(self, event: Event) -> bytes:
        """Those that its access would meet now."""
        return self.read(Cell(self._runner.entry_of(event), event.offset, v.array(BYTE, event.size)), event.item).data

    def _pointer(self, value: Datum) -> str:
        if not (place := self.resolve(int(value.number))):
            if value.type.kind == "opaque":
                return f"<{value.type.name}>"
            return f"{int(value.number):#x}" if value.number else "NULL"
        entry, offset = place
        if value.type.kind == "opaque":
            return f"<{entry.described.owner}>"
        outside = "" if 0 <= offset < entry.size else f" <outside its {entry.size:,} bytes>"
        if not entry.memory.name:
            return f"{int(value.number):#x} <{entry.described.owner} + {offset}>{outside}"
        target = value.type.part or v.VOID
        name, _ = self.named(entry, offset, target.size or entry.element or 1, target.name)
        return f"&{name.partition('@')[0]}{outside}"

    def text(self, value: Datum, base: str = "") -> str:
        return text_of(value, self._pointer, base)
