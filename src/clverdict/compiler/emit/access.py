"""Emits an access to memory, for every tier.

What is checked is defined by `runtime.access.admit`, and unoptimised code simply calls that. Optimised code first tries
a shortcut, whose values stay in registers. It takes only an access in which `admit` would find nothing, and leaves the
same marks. The provenance analysis says which checks an access cannot fail.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from clverdict.compiler.emit.builder import Register
from clverdict.compiler.emit.values import Shadowed
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.model import Access, Argument, Call, Constant, Op, Root, Value
from clverdict.compiler.ir.provenance import Family, may_race
from clverdict.compiler.runtime import access, watches
from clverdict.compiler.runtime.layout import (
    CELLS,
    COUNTED,
    FRONTIER,
    PAGE,
    PAGE_SHIFT,
    READ,
    READS,
    SCALAR_TAG,
    UNWATCHED,
    WRITE,
    WRITERS,
    WRITES,
    Allocation,
    note_footprint,
)

if TYPE_CHECKING:
    from clverdict.compiler.emit.emitter import Emitter

STACK_VARIABLE_BYTES, STACK_BYTES = 16 << 10, 256 << 10
MOST_SHORTCUTS = 400
"""Beyond so many accesses of a function to shared memory, a shortcut costs more to compile than it saves."""


class Stack(NamedTuple):
    """A private variable that the optimiser can see through."""

    data: Register
    undefined: Register
    types: Register
    alive: Register


class Place(NamedTuple):
    position: Register
    data: Register
    undefined: Register
    types: Register | None
    maybe_undefined: Register | None
    """A test that spares a look at `undefined`; None where there is none."""


class Attempt(NamedTuple):
    """One access, before it is checked."""

    pointer: Shadowed
    size: int | Register
    align: int
    kind: int
    site: int | Register
    rights: int = 0
    """Of an atomic. Those of the other kinds follow from the kind."""
    offer: Callable[[], None] | None = None
    """Tells the runtime what is about to be written."""
    granule: int = 1
    """What it is aligned to unless the program is at fault, although it need not be."""

    @property
    def needs(self) -> int:
        return self.rights or (READS if self.kind == READ else WRITES)


Body = Callable[[Place], Sequence[Register]]


class Accesses:
    def __init__(self, e: "Emitter", shortcuts: bool, footprints: bool) -> None:
        self.e, self.b, self._provenance, self._footprints = e, e.b, e.provenance, footprints
        self._shortcuts_left = self._most_shortcuts = MOST_SHORTCUTS if shortcuts else 0
        self._slow, self._is_slow_used = "", False
        self.stack: set[Root] = set()
        room, elsewhere = STACK_BYTES, e.provenance.indirect | e.provenance.reachable | e.barriers.kept_roots
        elsewhere |= e.scoped if e.notes else set()
        for root in () if e.full else e.provenance.kept:
            if root.space == t.PRIVATE and root not in elsewhere and root.size <= min(room, STACK_VARIABLE_BYTES):
                room -= root.size
                self.stack.add(root)
        self._read_images = {
            root
            for touches in e.provenance.touches.values()
            for op, touch in touches
            if isinstance(op, Call) and op.formats and touch.kind == READ
            for root in e.provenance.targets(touch.pointer)
        }
        self.frontiers = [root for root in e.provenance.kept if self.first_watch(root) == FRONTIER]
        self.flags = self._find_flags()
        self._rewritten = set() if e.notes else self._find_rewritten()

    def first_watch(self, root: Root) -> int:
        if root.space == t.PRIVATE or not may_race(self._provenance.family[root].kinds):
            return UNWATCHED
        if root in self._read_images:  # a work-item needs a fence even to read its own pixels
            return CELLS
        is_apart = root.space == t.GLOBAL and root.argument not in self.e.aliased
        return FRONTIER if is_apart and not self.e.barriers.syncs else CELLS

    def _find_flags(self) -> set[Root]:
        """The buffers whose one access stores the same value in all work-items."""
        found: dict[Family, Root | None] = {}
        for op, touch in (pair for touches in self._provenance.touches.values() for pair in touches):
            is_same = isinstance(op, Access) and isinstance(op.args[-1], Constant | Argument)
            is_flag = is_same and touch.kind == WRITE and touch.size == touch.granule
            for root in self._provenance.targets(touch.pointer):
                is_alone = self._provenance.family[root] not in found and root is self._provenance.only(touch.pointer)
                found[self._provenance.family[root]] = root if is_flag and is_alone else None
        return {root for root in found.values() if root and root.space == t.GLOBAL and not self.e.function.routines}

    def _find_rewritten(self) -> set[Op]:
        """The reads whose block goes on to write the same bytes. Whatever races with one races with that write."""
        found: set[Op] = set()
        for touches in self._provenance.touches.values():
            written: set[tuple[Value, t.Type]] = set()
            for op, touch in reversed(touches):
                if isinstance(op, Access) and op.lanes is None and touch.kind == WRITE:
                    written.add((touch.pointer, op.accessed))
                elif isinstance(op, Access) and (touch.pointer, op.accessed) in written:
                    found.add(op)
        return found

    def targets(self, pointer: Shadowed) -> frozenset[Root]:
        assert pointer.source
        return self._provenance.targets(pointer.source)

    def only(self, pointer: Shadowed) -> Root | None:
        assert pointer.source
        return self._provenance.only(pointer.source)

    def family(self, pointer: Shadowed) -> Family:
        return self._provenance.family[next(iter(self.targets(pointer)), self._provenance.null)]

    def spaces(self, pointer: Shadowed) -> set[int]:
        """Constant memory is global here."""
        return {t.GLOBAL if root.space == t.CONSTANT else root.space for root in self.targets(pointer)}

    def begin_function(self) -> None:
        self._shortcuts_left = self._most_shortcuts

    def _on_stack(self, root: Root) -> Stack:
        """It lies in the one function that uses it."""

        def slot(plane: str) -> Register:
            size = 1 if plane == "alive" else root.size
            return self.e.fixed((Stack, root, plane), lambda: self.b.slot(f"[{size} x i8]"))

        return Stack(*map(slot, Stack._fields))

    def begin_item(self) -> None:
        for root in self.frontiers:
            owner = self.e.allocation(root)
            owner.field(Allocation, "floor").store(owner.field(Allocation, "top").load(t.I64))

    def is_counted(self, pointer: Shadowed) -> Register | None:
        """Whether it is a flag that many work-items set. None where it surely is not."""
        return self.e.about(pointer, "watch").test("eq", COUNTED) if self.only(pointer) in self.flags else None

    def gathered(self, root: Root, bits: Register) -> Register:
        """These bits, with all that the group has given for this allocation since its last barrier."""

        def make() -> Register:
            (slot := self.b.slot("i64")).store(self.b.i64(0))
            return slot

        slot = self.e.fixed(("gathered", root), make)
        slot.store(seen := slot.load(t.I64) | bits)
        return seen

    # The shortcut.

    def _admit_if(self, test: Register) -> None:
        self._is_slow_used = True
        self.b.leave_if(test, self._slow)

    def _suspect_if(self, test: Register) -> None:
        if self.e.notes:
            self._admit_if(test)
        else:
            self.b.leave_if(test, "unnoted")

    def _check_bounds(self, attempt: Attempt, size: int) -> None:
        e, pointer, root = self.e, attempt.pointer, self.only(attempt.pointer)

        def room() -> Register:
            if root and root.size and root.space != t.CONSTANT:
                return self.b.i64(max(root.size - size + 1, 0))
            rights = ((READS, "readable"), (WRITES, "writable"))
            limits = [e.about(pointer, name) for right, name in rights if attempt.needs & right]
            return limits[0].intrinsic("umin", limits[-1]).intrinsic("usub.sat", size - 1)

        outside = pointer.value.test("uge", e.fixed((root, attempt.needs, size), room) if root else room())
        align = max(attempt.align, attempt.granule)
        self._suspect_if(outside | (pointer.value & align - 1).nonzero if align > 1 else outside)
        if root not in self.stack and not e.scoped.isdisjoint(self.targets(pointer)):
            alive = e.about(pointer, "alive")
            with self.b.when(None if root else alive.nonzero):
                own = e.about(pointer, "stride").nonzero.choose(e.item, 0)
                self._suspect_if(alive.at(own).load(t.I8).test("eq", 0))

    def is_watched(self, attempt: Attempt) -> bool:
        family, spaces = self.family(attempt.pointer), self.spaces(attempt.pointer)
        if self.e.sampling:
            return attempt.kind == WRITE and t.GLOBAL in spaces
        if self.e.op in self._rewritten:
            return False
        if spaces - {t.LOCAL, t.PRIVATE}:
            return may_race(family.kinds)
        return t.LOCAL in spaces and family in self.e.barriers.racing[self.e.block]

    def page_entry(self, pointer: Shadowed, table: str, at: Register) -> Register:
        return self.e.about(pointer, table).at(at >> PAGE_SHIFT << 3).load(t.I64)

    def marking(self, attempt: Attempt, is_local: bool) -> tuple[Register | int, ...]:
        """What `watches.passes_run` takes after the cells."""
        e = self.e
        phase = e.setting("ticks.local_phase" if is_local else "ticks.global_phase")
        ticks = phase, 0 if is_local else e.setting("ticks.group"), e.setting("group.items")
        return attempt.kind, e.item, is_local, isinstance(e.op, Call) and bool(e.op.formats), *ticks

    def passes_cells(self, attempt: Attempt, size: int, first_cell: Register, is_local: bool) -> Register:
        count = size // self.family(attempt.pointer).granule
        return self.b.call(watches.passes_run, first_cell, count, *self.marking(attempt, is_local))

    def cell_offset(self, pointer: Shadowed, at: Register) -> Register:
        return at >> self.family(pointer).granule.bit_length() - 1 << 2

    def _global_cell(self, pointer: Shadowed, at: Register) -> Register:
        cells = self.page_entry(pointer, "pages", at)
        self._admit_if(cells.test("eq", 0))
        return cells + self.cell_offset(pointer, at)

    def _watch_global(self, attempt: Attempt, size: int, at: Register) -> None:
        b, pointer, done = self.b, attempt.pointer, self.b.label()
        watch, owner = self.e.about(pointer, "watch"), pointer.owner or 0
        if not self.targets(pointer).isdisjoint(self.frontiers):
            with b.when(watch.test("eq", FRONTIER)):
                self._admit_if(~b.call(watches.passes_frontier, owner, pointer.value, pointer.value + (size - 1)))
                b.go_on_at(done)
        if self.only(pointer) in self.flags:
            with b.when(watch.test("eq", COUNTED)):
                b.call(watches.count_store, owner, self._global_cell(pointer, at))
                b.go_on_at(done)
        self._admit_if(watch.test("ne", CELLS))
        self._admit_if(~self.passes_cells(attempt, size, self._global_cell(pointer, at), False))
        b.jump(done)
        b.start(done)

    def guard(self, attempt: Attempt, size: int) -> None:
        """The undo log and the race check of an access that is in bounds."""
        e, pointer, spaces = self.e, attempt.pointer, self.spaces(attempt.pointer)
        saves, is_watched = attempt.needs & WRITES and spaces - {t.LOCAL, t.PRIVATE}, self.is_watched(attempt)
        if spaces == {t.LOCAL}:
            if is_watched and e.notes:
                self._admit_if(e.about(pointer, "watch").test("ne", CELLS))
            if is_watched:
                cell = e.about(pointer, "cells") + self.cell_offset(pointer, pointer.value)
                self._admit_if(~self.passes_cells(attempt, size, cell, True))
            return
        if not saves and not is_watched:
            return
        at = e.about(pointer, "start") + pointer.value
        if size > max(attempt.align, attempt.granule):
            self._admit_if(((at & PAGE - 1) + size).test("ugt", PAGE))
        if saves:
            with self.b.when(None if spaces == {t.GLOBAL} else e.about(pointer, "stamps").nonzero):
                self._admit_if(self.page_entry(pointer, "stamps", at).test("ne", e.setting("stamp")))
        if is_watched and e.sampling:
            self._admit_if(e.about(pointer, "watch").test("eq", WRITERS))
        elif is_watched and spaces == {t.GLOBAL}:
            self._watch_global(attempt, size, at)
        elif is_watched:
            self._admit_if(e.about(pointer, "watch").nonzero)

    def note_footprint(self, attempt: Attempt, size: int, writes: bool) -> None:
        self.b.call(note_footprint, attempt.pointer.owner or 0, attempt.pointer.value, size, writes)

    def _shortcut(self, attempt: Attempt, size: int) -> None:
        self._check_bounds(attempt, size)
        self.guard(attempt, size)
        if self._footprints and self.spaces(attempt.pointer) - {t.LOCAL, t.PRIVATE}:
            for right in (READS, WRITES):
                if attempt.needs & right:
                    self.note_footprint(attempt, size, right == WRITES)

    def has_shortcut(self, attempt: Attempt) -> bool:
        if self.only(attempt.pointer) in self.stack:
            return True
        self._shortcuts_left -= 1
        return self._shortcuts_left >= 0

    # The whole access.

    def _admit(self, attempt: Attempt) -> Register:
        e, pointer = self.e, attempt.pointer
        if not e.notes:
            e.state("item").store(e.item)
        elif attempt.offer:
            attempt.offer()
        how = access.admit_atomic if attempt.rights else access.admit_write if attempt.kind else access.admit_read
        last = attempt.rights or attempt.align
        return self.b.call(how, e.core, pointer.owner or 0, pointer.value, attempt.size, last, attempt.site)

    def _place(self, pointer: Shadowed) -> Place:
        e, position, family = self.e, pointer.value, self.family(pointer)
        if (root := self.only(pointer)) and root in self.stack:
            data, undefined, types, alive = self._on_stack(root)
            if root in e.scoped and not e.sampling:
                self.b.leave_if(~alive.load(t.BOOL), "unnoted")
            tags = types.at(position) if family.mixes_types else None
            return Place(position, data.at(position), undefined.at(position), tags, None)
        if not e.barriers.kept_roots.isdisjoint(self.targets(pointer)):
            position += self.stride_of(pointer) * e.item
        data, undefined = (e.about(pointer, name).at(position) for name in ("data", "undefined"))
        is_stable = self.spaces(pointer) - {t.PRIVATE} and not (e.full and family.writes)
        return Place(
            position,
            data,
            undefined,
            e.about(pointer, "types").at(position) if family.mixes_types else None,
            e.about(pointer, "defined").test("eq", 0) if is_stable else None,
        )

    def stride_of(self, pointer: Shadowed) -> Register:
        root = self.only(pointer)
        return self.b.i64(root.size) if root else self.e.about(pointer, "stride")

    def reach(self, attempt: Attempt, body: Body, survives: bool = True) -> Sequence[Register]:
        """Emits the checks, and then the body, which makes the access. Returns what that returns.

        Careful code survives a faulty access: it skips the body, and the results are zero."""
        e, b, (ready, refused, done) = self.e, self.b, (self.b.label() for _ in range(3))
        self._slow, self._is_slow_used = b.label(), False
        if isinstance(attempt.size, int) and attempt.size <= PAGE and self.has_shortcut(attempt):
            self._shortcut(attempt, attempt.size)
            if self._is_slow_used:
                b.jump(ready)
                b.start(self._slow)
        else:
            self._is_slow_used = True
        if not self._is_slow_used:
            return body(self._place(attempt.pointer))
        b.branch(~self._admit(attempt), refused if e.notes else "give_up", ready, rarely=True)
        b.start(ready)
        results = body(self._place(attempt.pointer))
        if not e.notes:
            return results
        made = b.label()
        b.jump(made)
        b.start(made)
        b.jump(done)
        b.start(refused)
        b.branch(e.state("failed").load(t.I64).nonzero, "give_up", done if survives else "unshadowed")
        b.start(done)
        if not survives:
            return results
        return [b.op(f"phi {x.type.text} [{x.ref}, %{made}], [zeroinitializer, %{refused}]", x.type) for x in results]

    def check_types(self, attempt: Attempt, place: Place, tag: int) -> None:
        if not tag or not place.types or self.e.sampling:
            return
        assert isinstance(attempt.size, int)
        stored, each = place.types.load(t.integer(8 * attempt.size)), int.from_bytes(b"\1" * attempt.size)
        suspect = stored.nonzero & (stored & SCALAR_TAG * each).test("ne", (tag & SCALAR_TAG) * each)
        if tag > SCALAR_TAG:
            suspect |= (stored & 255).test("ugt", SCALAR_TAG) & (stored & 255).test("ne", tag)
        with self.e.suspecting(suspect):
            if self.e.notes:
                where = attempt.pointer.owner or 0, attempt.pointer.value
                self.b.call(access.report_types, self.e.core, *where, stored.resize(t.I64), tag, attempt.site)

    def scope(self, root: Root, opens: bool) -> Register:
        """A private variable begins or ends. Returns its position in its planes."""
        e, b = self.e, self.b
        own = e.item if root in e.barriers.kept_roots else b.i64(0)
        if root in self.stack:
            _, undefined, types, alive = self._on_stack(root)
            alive.store(b.const(t.BOOL, opens))
        else:
            undefined, types = (e.of_root(root, name).at(own * root.size) for name in ("undefined", "types"))
            if root in e.scoped:
                e.of_root(root, "alive").at(own).store(b.const(t.I8, opens))
        if opens:
            b.memset(undefined, 255, root.size)
            if self._provenance.family[root].mixes_types:
                b.memset(types, 0, root.size)
        return own * root.size
