"""What the tiers share, and what built-ins are written against: values, pointers, the launch's state, and findings.

`lowering` adds the operations, and `walk` the way through the kernel.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from clverdict.compiler.emit.access import Accesses, Attempt
from clverdict.compiler.emit.atomics import Atomic
from clverdict.compiler.emit.builder import Builder, Register
from clverdict.compiler.emit.domains import Describe, Strays
from clverdict.compiler.emit.operations import OPERATIONS, comparison
from clverdict.compiler.emit.values import Across, Kit, Pure, Shadowed
from clverdict.compiler.ir import flow
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.model import (
    Address,
    Block,
    Call,
    Callee,
    Function,
    Location,
    Op,
    Root,
    Routine,
    Value,
    Variable,
)
from clverdict.compiler.ir.provenance import Family, Provenance
from clverdict.compiler.plan import Frame, Liberties, Plan, Site, Variant
from clverdict.compiler.runtime import faults
from clverdict.compiler.runtime.layout import DIVERGED, Allocation, Core, Fault, resolve
from clverdict.compiler.runtime.memory import Struct
from clverdict.compiler.runtime.rounding import TINY
from clverdict.compiler.subset import Library
from clverdict.findings.latitude import Latitude


class Analysis(NamedTuple):
    function: Function
    provenance: Provenance
    barriers: flow.Barriers
    scoped: set[Root]
    liberties: Liberties
    describe: Describe
    variant: Variant


def frames_of(location: Location | None) -> list[Frame]:
    return [(location.file, location.line, location.column), *frames_of(location.caller)] if location else []


class Emitter(ABC):
    full = False
    judging = False
    sampling = False
    logging = False
    ACCESSES = Accesses

    def __init__(
        self, analysis: Analysis, library: Library, builtin: Callable[["Emitter", Call], Shadowed | None]
    ) -> None:
        self.function, self.provenance, self.barriers, self.scoped, self.liberties, describe, variant = analysis
        self.notes, self.aliased = variant.is_careful, {index for group in variant.aliases for index in group}
        self.strays = Strays(self, self.liberties, describe)
        self.b = b = Builder(library)
        self.plan = Plan()
        self._sites, self._first_site = self.plan.sites.kernel, b.i64(0)
        self._sites.add(Site("end", []))
        self._routines: dict[Routine, int] = {}
        self._routine: Routine | None = None
        self.core = Register(b, "%core", t.I64)
        self.block = self.function.blocks[0]
        self.op = self.block.ops[0]
        self.sub_group_barriers = self.partial_stops = False
        self._builtin = builtin
        self._fixed: dict[object, Register] = {}
        self._values: dict[Op, Shadowed] = {}
        self._slots: dict[Variable, dict[str, tuple[Register, t.Type]]] = {}
        self._frame: dict[Hashable, int] = {}
        self.frame_size = Register(b, "%frame_size", t.I64)
        self._labels = {block: b.label() for block in self.function.blocks}
        self._turn, self._item, self._stop = b.slot("i64"), b.slot("i64"), b.slot("i64")
        self._resumes: list[tuple[int, Op, str]] = []
        """Each stop's number and call, and the label that it leads to."""
        self.summing: dict[Family, tuple[int, int]] = {}
        """How the atomics on this memory combine, and their size, as long as all are alike and none is read."""
        self.accesses = self.ACCESSES(self, variant.optimised, variant.footprints)

    # What differs between the tiers.

    @abstractmethod
    def read(self, pointer: Shadowed, kind: t.Type, align: int, tag: int = 0) -> Shadowed: ...

    @abstractmethod
    def write(self, pointer: Shadowed, value: Shadowed, align: int, tag: int = 0) -> None: ...

    @abstractmethod
    def copy(self, target: Shadowed, source: Shadowed, size: Shadowed) -> None: ...

    @abstractmethod
    def fill(self, target: Shadowed, byte: Shadowed, size: Shadowed) -> None: ...

    @abstractmethod
    def atomic(self, pointer: Shadowed, atomic: Atomic) -> Shadowed: ...

    @abstractmethod
    def scope(self, root: Root, opens: bool) -> None: ...

    @abstractmethod
    def divided(self, result: Shadowed, invalid: Register) -> Shadowed: ...

    @abstractmethod
    def shadow_slots(self, variable: Variable, kind: t.Type) -> dict[str, t.Type]: ...

    @abstractmethod
    def forget(self, variable: Variable) -> None: ...

    @abstractmethod
    def unspecified(self, value: Shadowed, lane: int) -> Shadowed:
        """The lane is a 3-vector's fourth."""

    def taken_as_written(self, value: Shadowed) -> None:
        """If it is not, a driver's compiler may drop the path that leads here, though the result goes unused."""
        return

    def passed(self, value: Shadowed) -> None:
        """An argument of a function, which a driver's compiler may take to be defined."""
        return

    def begin_item(self) -> None:
        """Called as a work-item starts or resumes."""
        self.accesses.begin_item()
        if self.notes:
            self.state("item").store(self.item)
            self.state("faults.of_item").store(self.b.i64(0))
            self.state("history.time").store(self.state("history.time").load(t.I64) + 1)

    def item_of(self, turn: Register) -> Register:
        return turn

    def use(self, value: Shadowed, how: str, alternatives: Sequence[Block] | None = None) -> None:
        """The value decides what happens next, so it must be defined. It may lead to any of `alternatives`."""
        return

    def loosen(self, pointer: Shadowed, offset: int, size: int) -> None:
        """A driver may store anything in these bytes."""
        return

    def left_open(self, value: Shadowed, reason: Latitude, where: Register | None = None) -> Shadowed:
        """The same value, but a driver may give any other."""
        return value

    def inexact(self, value: Shadowed, error: Register) -> Shadowed:
        """The same value, but a usual driver is off by about so much. Only a sample makes use of that."""
        return value

    def pure(self, pure: Pure, kind: t.Type, args: Sequence[Shadowed], unsigned: bool = False) -> Shadowed:
        return Shadowed(pure.define(Kit(self.b, kind, unsigned), *(arg.value.splat(kind) for arg in args)))

    def across(self, across: Across, kind: t.Type, args: Sequence[Shadowed]) -> Shadowed:
        return Shadowed(across.define(Kit(self.b, kind, False), *(arg.value for arg in args)))

    def move(self, how: Callable[..., Register], *args: Shadowed) -> Shadowed:
        """An operation that only rearranges lanes, and so applies to the shadows too."""
        return Shadowed(how(*(arg.value for arg in args)))

    def bitcast(self, value: Shadowed, kind: t.Type) -> Shadowed:
        return Shadowed(value.value.cast("bitcast", kind))

    def select(self, test: Shadowed, then: Shadowed, otherwise: Shadowed) -> Shadowed:
        result = self.move(test.value.choose, then, otherwise)
        result.owner = then.owner and otherwise.owner and test.value.choose(then.owner, otherwise.owner)
        return result

    def depending(self, value: Shadowed, *others: Shadowed) -> Shadowed:
        """The value, but undefined or open wherever any of the others is."""
        return value

    # Services for both tiers and for built-ins.

    def fixed(self, key: object, compute: Callable[[], Register]) -> Register:
        """A value that is computed once for all work-items."""
        if key not in self._fixed:
            with self.b.in_entry():
                self._fixed[key] = compute()
        return self._fixed[key]

    def state(self, path: str) -> Register:
        """The address of a field of the `Core`, such as `scratch.origin`."""
        part, _, name = path.rpartition(".")
        if not part:
            return self.core.field(Core, name)
        owner = Core.FIELDS[part][1]
        assert issubclass(owner, Struct)
        return self.setting(part).field(owner, name)

    def setting(self, path: str, index: int | None = None) -> Register:
        """The value of such a field, or an element of it, that no work-item changes."""
        if index is None:
            return self.fixed(path, lambda: self.state(path).load(t.I64))
        return self.fixed((path, index), lambda: self.setting(path).at(8 * index).load(t.I64))

    def allocation(self, root: Root) -> Register:
        return self.fixed(root, lambda: self.setting("table.entries") + root.index * Allocation.SIZE)

    def of_root(self, root: Root, name: str) -> Register:
        return self.fixed((root, name), lambda: self.allocation(root).field(Allocation, name).load(t.I64))

    def about(self, pointer: Shadowed, name: str) -> Register:
        """A field of the pointer's allocation."""
        assert pointer.owner and pointer.source
        if root := self.provenance.only(pointer.source):
            return self.of_root(root, name)
        return pointer.owner.field(Allocation, name).load(t.I64, invariant=True)

    @property
    def callee(self) -> Callee:
        """Of the built-in that is being emitted."""
        assert isinstance(self.op, Call)
        return self.op.callee

    @property
    def turn(self) -> Register:
        """It counts from `Core.group.first`. Only in a sample is it not the work-item's own number."""
        return self._turn.load(t.I64)

    @property
    def item(self) -> Register:
        return self._item.load(t.I64)

    def local_id(self, axis: int) -> Register:
        return self.setting("group.local_ids").at(self.item * 12 + 4 * axis).load(t.I32, invariant=True).resize(t.I64)

    @contextmanager
    def in_runtime(self) -> Iterator[None]:
        """Around calls that need `Core.item` and may set `Core.failed`."""
        self.state("item").store(self.item)
        yield
        self.halt_if(self.state("failed").load(t.I64).nonzero)

    def halt_if(self, test: Register) -> None:
        """The group gives up, for the reason in `Core.failed`, or because the launch is to stop."""
        self.b.leave_if(test, "give_up")

    def needs_shadows_if(self, test: Register) -> None:
        """For code without shadows, where a value would be undefined."""
        self.b.leave_if(test, "unshadowed")

    def access_site(self, what: str, name: str = "") -> Register | int:
        """Only careful code needs to know where an access is."""
        return self.site(what, name) if self.notes else 0

    def offer(self, new: Register, unwritten: Register) -> None:
        """Before a write: the addresses of its bytes, and of their mask or 0."""
        self.state("scratch.new").store(new)
        self.state("scratch.unwritten").store(unwritten)

    def bulk(self, pointer: Shadowed, size: int | Register, kind: int) -> Attempt:
        """One end of a copy or a fill."""
        is_shared = bool(self.accesses.spaces(pointer) - {t.PRIVATE})
        granule = self.accesses.family(pointer).granule if is_shared else 1
        return Attempt(pointer, size, 1, kind, self.access_site("write" if kind else "read"), granule=granule)

    @cached_property
    def _used(self) -> set[Value]:
        return {arg for block in self.function.blocks for op in block.ops for arg in op.args}

    def is_used(self, op: Op) -> bool:
        return op in self._used

    def _record(
        self,
        how: Callable[..., Fault],
        rule: int,
        site: Register | int,
        memory: Register | None,
        **facts: Register | int,
    ) -> None:
        fault = self.b.call(how, self.core, rule, site, 0, memory or 0)
        for name, fact in facts.items():
            word = fact.resize(t.I64, fact.type.bits > 1) if isinstance(fact, Register) else self.b.i64(fact)
            fault.field(Fault, name).store(word)

    def fault_if(
        self, test: Register | None, rule: int, site: Register, memory: Register | None = None, **facts: Register | int
    ) -> None:
        """An error, after which it is safe to go on. The facts are fields of `Fault`."""
        with self.suspecting(test):
            if self.notes:
                self._record(faults.report, rule, site, memory, **facts)

    def abandon_group_if(self, test: Register | None, rule: int, site: Register) -> None:
        """An error after which this work-group cannot go on."""
        b = self.b
        if not self.notes:
            return b.leave_if(test or b.const(t.BOOL, True), "unnoted")
        with b.when(test, rarely=True):
            self._record(faults.report, rule, site, None)
            b.lines.append(f"ret i64 {DIVERGED}")
            return b.start(b.label())

    def warn_if(
        self,
        test: Register | None,
        rule: int,
        site: Register | int,
        memory: Register | None = None,
        **facts: Register | int,
    ) -> None:
        """As `fault_if`, for what working programs do."""
        with self.suspecting(test):
            if self.notes:
                self._record(faults.note, rule, site, memory, **facts)

    @contextmanager
    def suspecting(self, test: Register | None) -> Iterator[None]:
        """Around the closer look that a finding needs, after a test that valid kernels hardly ever meet."""
        with self.b.when(test, rarely=True):
            if not self.notes:
                self.b.jump("unnoted")
                self.b.start(self.b.label())
            yield

    def known_site(self, what: str, name: str = "", numbers: Sequence[int] = (), at: Location | None = None) -> int:
        """Its number among those of the present function. Only in the kernel's own code is that the site's number."""
        return self._sites.add(Site(what, frames_of(at or self.op.location), name, list(numbers)))

    def site(self, what: str, name: str = "", numbers: Sequence[int] = (), at: Location | None = None) -> Register:
        return self._on_this_path(self.known_site(what, name, numbers, at))

    def _on_this_path(self, site: int) -> Register:
        return self._first_site + site if self._routine else self.b.i64(site)

    def constant(self, kind: t.Type, value: float) -> Shadowed:
        return Shadowed(self.b.const(kind, value))

    def value(self, value: Value) -> Shadowed:
        if isinstance(value, Op):
            return self._values[value]
        if isinstance(value, Address):
            return Shadowed(self.b.i64(value.offset), owner=self.allocation(value.root), source=value)
        result = Shadowed(self.b.const(value.type, [0 if lane is None else lane for lane in value.lanes]))
        if self.judging and any(lane != lane for lane in value.lanes):  # NAN may be any NaN
            result.slack = self.b.const(value.type.of(t.DOUBLE), [TINY if lane != lane else 0 for lane in value.lanes])
        if None not in value.lanes or not (self.judging or self.sampling):
            return result
        return self.left_open(
            result, Latitude.LEFT_OPEN, self.b.const(value.type.of(t.BOOL), [x is None for x in value.lanes])
        )

    def operate(self, code: str, *args: Shadowed, kind: t.Type | None = None) -> Shadowed:
        return self.pure(OPERATIONS[code], kind or args[0].value.type, args)

    def compare(self, predicate: str, a: Shadowed, b: Shadowed) -> Shadowed:
        return self.pure(comparison(predicate), a.value.type.of(t.BOOL), (a, b))

    def advance(self, pointer: Shadowed, index: Shadowed, scale: int) -> Shadowed:
        moved = replace(pointer, value=pointer.value + index.value.resize(t.I64, signed=True) * scale)
        return self.depending(moved, index)

    def address_of(self, pointer: Shadowed) -> Shadowed:
        return replace(pointer, value=self.about(pointer, "address") + pointer.value, owner=None)

    def pointer_to(self, address: Shadowed) -> Shadowed:
        wide = address.value.resize(t.I64)
        owner = self.b.call(resolve, self.core, wide)
        return self.depending(Shadowed(wide - owner.field(Allocation, "address").load(t.I64), owner=owner), address)

    def _slot_types(self, variable: Variable) -> dict[str, t.Type]:
        kinds = {"value": t.I64, "owner": t.I64} if variable.type.kind == "pointer" else {"value": variable.type}
        return kinds | self.shadow_slots(variable, kinds["value"]) | self.strays.slots(variable)

    def slots(self, variable: Variable) -> dict[str, tuple[Register, t.Type]]:
        if variable not in self._slots:
            kinds = self._slot_types(variable)
            self._slots[variable] = {name: (self.b.slot(kind.text), kind) for name, kind in kinds.items()}
        return self._slots[variable]

    def _frame_offset(self, key: Hashable, size: int) -> int:
        if key not in self._frame:
            align = min(size & -size, 16)
            self._frame[key] = start = -(-self.plan.frame_size // align) * align
            self.plan.frame_size = start + size
        return self._frame[key]

    def in_frame(self, key: Hashable, size: int, item: Register) -> Register:
        """The address of so many bytes, which this work-item keeps from one stop to the next."""
        return self.setting("group.frames").at(item * self.frame_size).at(self._frame_offset(key, size))
