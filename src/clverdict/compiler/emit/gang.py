"""Quick code in which eight work-items of a row run in step. `compiler.lanes` widens it, once it is optimised.

It is the code of one work-item, with the same checks, but for three things. Its frame is shared with its gang. It
leaves the marks of the race check for all lanes at once, where they lie in line. And whatever would show the order of
work-items, or needs the runtime to know which one is running, raises `Narrow`.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from operator import or_

from clverdict.compiler import jit
from clverdict.compiler.emit import atomics
from clverdict.compiler.emit.access import Accesses, Attempt, Place
from clverdict.compiler.emit.atomics import Atomic
from clverdict.compiler.emit.builder import Register
from clverdict.compiler.emit.emitter import Analysis, Emitter
from clverdict.compiler.emit.fast import FastEmitter
from clverdict.compiler.emit.sample import SampleEmitter
from clverdict.compiler.emit.values import Shadowed
from clverdict.compiler.ir import copies
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.model import Block, Call, Root, Variable
from clverdict.compiler.ir.provenance import Family
from clverdict.compiler.lanes import WIDTH, Narrow, widening
from clverdict.compiler.lanes.values import either
from clverdict.compiler.runtime import gangs, schedule, watches
from clverdict.compiler.runtime.layout import (
    CELLS,
    COUNTED,
    FRONTIER,
    GAVE_UP,
    HISTORY,
    PAGE_SHIFT,
    READ,
    SUMS,
    UNWATCHED,
    WRITERS,
    WRITES,
    Allocation,
)
from clverdict.compiler.runtime.races import ITEM_BITS
from clverdict.compiler.subset import Library, is_inline, symbol

WORK_ITEM, GANG = "work.item", "work.gang"
UNNOTED, UNSHADOWED, CONFLICT = -2, -3, -4
"""What a gang returns when it gives up, besides `GAVE_UP`. From `CONFLICT` down it names an allocation."""
BARRIERS = ("barrier", "work_group_barrier")
MOST_WORDS = 32
MOST_CELLS = 8
"""Of one lane's access, for the lanes to mark them in step."""
PARAMETERS = {"item": 1, "x": 1, "y": 0, "z": 0}
"""A work-item's, with their steps. Its core, its frame, the gathered bits, and a `Window` for each frontier follow."""


class GangAccesses(Accesses):
    e: "Gang"

    def begin_item(self) -> None:
        return

    def window(self, root: Root) -> Register:
        return self.e.given(f"window.{root.index}", t.PTR)

    def gathered(self, root: Root, bits: Register) -> Register:
        return self.b.call(gangs.gather_bits, self.e.given("gathered", t.PTR).at(8 * root.index), bits)

    def _admit(self, attempt: Attempt) -> Register:
        raise Narrow("an access has no shortcut")

    def note_footprint(self, attempt: Attempt, size: int, writes: bool) -> None:
        if not self.only(attempt.pointer):
            self.b.call(gangs.note_range, attempt.pointer.owner or 0, *[attempt.pointer.value] * 2, size, writes)
            return
        low, high = (self.e.ask(end, attempt.pointer.value) for end in ("least", "most"))
        self.b.call(gangs.note_range, attempt.pointer.owner or 0, low, high, size, writes)

    def _conflict_if(self, test: Register, root: Root) -> None:
        with self.b.when(test, rarely=True):
            self.e.leave(CONFLICT - root.index)

    def _mark_in_step(self, attempt: Attempt, size: int, place: Register, root: Root) -> None:
        """No two lanes share a cell. It is volatile, since another lane may change it between two of this one's."""
        b, count = self.b, size // self.family(attempt.pointer).granule
        kind = t.vector(t.I32, count) if count > 1 else t.I32
        how, item, is_local, is_image, phase, group, items = self.marking(attempt, root.space == t.LOCAL)
        cells = b.op(f"load volatile {kind.text}, {place.at(0)}, align 1", kind)
        each = cells.lanes() if count > 1 else [cells]
        found = (b.call(watches.conflicts, cell, how, item, is_local, is_image, phase, group) for cell in each)
        self._conflict_if(reduce(or_, found), root)
        marked = b.spread(kind, lambda x: b.call(watches.next_cell, x, how, item, is_local, phase, group, items), cells)
        b.lines.append(f"store volatile {marked}, {place.at(0)}, align 1")

    def _is_apart(self, offset: Register, size: int, family: Family) -> Register:
        if size // family.granule > MOST_CELLS:
            return self.b.const(t.BOOL, False)
        return self.e.ask("apart", offset, self.b.i64(size), kind=t.BOOL)

    def _line(self, offset: Register, size: int) -> tuple[Register, Register]:
        """The offset as a value with a step, and whether the lanes follow that."""
        line = self.e.ask("line", offset, self.b.i64(size))
        return line, self.e.ask("follows", offset, line, kind=t.BOOL)

    def _in_turn(self, pointer: Shadowed, mark: Callable[[Register], None]) -> None:
        """Where all lanes use one address, the first and the last leave the same marks as all of them would."""
        e = self.e

        def at_both_ends() -> None:
            for end in ("least", "most"):
                mark(e.ask(end, e.item))

        either(e.ask("same", pointer.value, kind=t.BOOL), at_both_ends, lambda: mark(e.item), False)

    def _guard_local(self, attempt: Attempt, size: int, root: Root) -> None:
        b, pointer, cells, done = self.b, attempt.pointer, self.e.of_root(root, "cells"), self.b.label()

        def in_step(offset: Register) -> None:
            with b.when(self._is_apart(offset, size, self.family(pointer))):
                self._mark_in_step(attempt, size, cells + self.cell_offset(pointer, offset), root)
                b.go_on_at(done)

        line, follows = self._line(pointer.value, size)
        either(follows, lambda: in_step(line), lambda: in_step(pointer.value), False)
        where = cells + self.cell_offset(pointer, pointer.value), size // self.family(pointer).granule
        how, _, *ticks = self.marking(attempt, True)
        self._in_turn(
            pointer, lambda item: self._conflict_if(~b.call(gangs.passes_cells, *where, how, item, *ticks), root)
        )
        b.jump(done)
        b.start(done)

    def watch_of(self, root: Root) -> int:
        """Unlike other code, a gang's is compiled for the watches that it runs with."""
        return UNWATCHED if self.e.sampling else self.e.watches.get(root.index, self.first_watch(root))

    def is_counted(self, pointer: Shadowed) -> Register | None:
        root = self.only(pointer)
        return self.b.const(t.BOOL, True) if root and self.watch_of(root) == COUNTED else None

    @property
    def windowed(self) -> list[Root]:
        return [root for root in self.frontiers if self.watch_of(root) == FRONTIER]

    def _guard_global(self, attempt: Attempt, size: int, root: Root, saves: bool, is_watched: bool) -> None:
        e, b, pointer, watch = self.e, self.b, attempt.pointer, self.watch_of(root)
        owner, start, done = e.allocation(root), e.of_root(root, "start"), b.label()
        line, follows = self._line(pointer.value, size)
        if watch == FRONTIER:
            first, step, low, high = (e.ask(what, line) for what in ("first", "step", "low", "high"))
            b.call(gangs.widen_window, self.window(root), first, size, follows.choose(step, 0), low, high)
            if not saves:
                return

        def in_step(offset: Register) -> None:
            low, high = (start + e.ask(end, offset) for end in ("low", "high"))
            page, suits = low >> PAGE_SHIFT, ((low ^ high + (size - 1)) >> PAGE_SHIFT).test("eq", 0)
            if watch == CELLS:
                suits &= self._is_apart(offset, size, self.family(pointer))
            elif watch == COUNTED:
                suits &= e.ask("step", offset).test("eq", 0)
            elif e.sampling:
                suits &= e.of_root(root, "watch").test("ne", WRITERS)
            with b.when(suits):
                if saves:
                    b.call(gangs.save_once, e.core, owner, e.of_root(root, "stamps"), page, e.setting("stamp"))
                if watch in (CELLS, COUNTED):
                    cells = b.call(gangs.cells_of, e.core, owner, e.of_root(root, "pages"), page)
                if watch == CELLS:
                    self._mark_in_step(attempt, size, cells + self.cell_offset(pointer, start + offset), root)
                elif watch == COUNTED:
                    b.call(gangs.count_stores, owner, cells + self.cell_offset(pointer, low), e.ask("count"))
                b.go_on_at(done)

        either(follows, lambda: in_step(line), lambda: in_step(pointer.value) if watch == CELLS else None, False)
        shift = self.family(pointer).granule.bit_length() - 1
        where, how = (e.core, owner, pointer.value, size, shift), (saves, is_watched and watch != FRONTIER)

        def mark(item: Register) -> None:
            e.halt_if(~b.call(gangs.passes_global, *where, attempt.kind, item, *how))

        if watch == CELLS:
            self._in_turn(pointer, mark)
        else:
            mark(e.item)
        b.jump(done)
        b.start(done)

    def guard(self, attempt: Attempt, size: int) -> None:
        e, pointer, root = self.e, attempt.pointer, self.only(attempt.pointer)
        saves = bool(attempt.needs & WRITES and self.spaces(pointer) - {t.LOCAL, t.PRIVATE})
        if not (is_watched := self.is_watched(attempt)) and not saves:
            return
        if root and root.space == t.LOCAL:
            self._guard_local(attempt, size, root)
        elif root:
            self._guard_global(attempt, size, root, saves, is_watched)
        else:
            how = attempt.kind, e.item, saves
            e.halt_if(~self.b.call(gangs.passes_any, e.core, pointer.owner or 0, pointer.value, size, *how))


class Gang(FastEmitter):
    accesses: GangAccesses
    ACCESSES = GangAccesses

    def __init__(
        self, analysis: Analysis, library: Library, builtin: Callable[[Emitter, Call], Shadowed | None]
    ) -> None:
        super().__init__(analysis, library, builtin)
        self.watches = dict(analysis.variant.watches)
        self._is_ragged = analysis.variant.gangs == "ragged"
        self._combining: dict[Family, tuple[int, int]] = {}

    def given(self, name: str, kind: t.Type = t.I64) -> Register:
        return Register(self.b, f"%given.{name}", kind)

    def ask(self, what: str, *args: Register, kind: t.Type = t.I64) -> Register:
        """One of the functions that `lanes.widening` describes."""
        name, types = f"lanes.{what}", ", ".join(arg.type.text for arg in args)
        effects = "noreturn" if what == "leave" else "convergent willreturn"
        effects += " noduplicate" * what.startswith("keep")
        self.b.library.text[name] = (
            f"declare {kind.text} @{name}({types}) nounwind nomerge {effects} memory(inaccessiblemem: readwrite)"
        )
        call = f"call {kind.text} @{name}({', '.join(map(str, args))})"
        if kind is not t.VOID:
            return self.b.op(call, kind)
        self.b.lines.append(call)
        return args[0]

    def leave(self, code: int) -> None:
        self.ask("leave", self.b.i64(code), kind=t.VOID)
        self.b.lines.append("unreachable")
        self.b.start(self.b.label())

    def arrange(self, blocks: list[Block]) -> list[copies.Copy]:
        return copies.with_single_entries(blocks) if self.barriers.syncs else super().arrange(blocks)

    def arrive(self, stop: Register) -> None:
        if self.barriers.syncs:
            self.ask("arrive", stop, kind=t.VOID)
        super().arrive(self.b.i64(0))

    def item_of(self, turn: Register) -> Register:
        return turn

    def local_id(self, axis: int) -> Register:
        return self.given("xyz"[axis])

    @contextmanager
    def in_runtime(self) -> Iterator[None]:
        raise Narrow("it calls the runtime")
        yield

    def _in_gang_frame(self, variable: Variable) -> Iterator[tuple[Register, t.Type, int]]:
        for name, (slot, kind) in self.slots(variable).items():
            yield slot, kind, self._frame_offset((variable, name), kind.size) * WIDTH

    def _save(self, variable: Variable) -> None:
        for slot, kind, offset in self._in_gang_frame(variable):
            self.ask(f"keep.{offset}", self.given("frame"), slot.load(kind), kind=t.VOID)

    def _restore(self, variable: Variable) -> None:
        for slot, kind, offset in self._in_gang_frame(variable):
            slot.store(self.ask(f"kept.{offset}", self.given("frame"), kind=kind))

    def _require_defined(self, place: Place, size: int) -> None:
        with self.b.when(place.maybe_undefined, rarely=True):
            self.needs_shadows_if(self.is_any_set(place.undefined, size))

    def is_any_set(self, shadow: Register, size: int) -> Register:
        if size in (1, 2, 4, 8):
            return super().is_any_set(shadow, size)
        unit = min(size & -size, 8)
        return shadow.load(t.vector(t.integer(8 * unit), size // unit)).reduce("or").nonzero

    def shadow_words(self, place: Place, size: int | Register) -> list[Register]:
        """LLVM would keep a struct's shadow as one vector of bytes, which takes a second to widen."""
        if not isinstance(size, int) or size > MOST_WORDS * (unit := min(size & -size, 4)):
            return []
        kind = t.integer(8 * unit)
        slots = [self.b.slot(kind.text) for _ in range(size // unit)]
        for slot in slots:
            slot.store(self.b.const(kind, 0))
        with self.b.when(place.maybe_undefined):
            for index, slot in enumerate(slots):
                slot.store(place.undefined.at(index * unit).load(kind))
        return [slot.load(kind) for slot in slots]

    def update(self, pointer: Shadowed, place: Place, attempt: Attempt, atomic: Atomic) -> Register:
        family, manner = self.accesses.family(pointer), (atomic.combining, atomic.type.size)
        is_summed = atomics.is_summed(self, pointer, atomic)
        if (
            not atomic.update
            or not atomics.commutes_unseen(self, atomic)
            or self._combining.setdefault(family, manner) != manner
        ):
            raise Narrow("the order of its atomics can be seen")
        operand, _ = atomic.update(Shadowed(zero := atomics.neutral(self, atomic)))
        is_apart = self.about(pointer, "watch").test("eq", SUMS) if is_summed else False
        where = pointer.owner or 0, pointer.value, place.data, atomic.type.size
        self.b.call(gangs.combine, self.core, *where, is_apart, atomic.combining, operand.value, self.item)
        return zero

    def _run_gang(self, frame: Register, ids: Sequence[Register], agreed: Register) -> None:
        b, (x, y, z) = self.b, ids
        columns, rows = self.setting("group.size", 0), self.setting("group.size", 1)
        mask = ((b.i64(1) << (columns - x).intrinsic("umin", WIDTH)) - 1).resize(t.integer(WIDTH))
        mask = mask if self._is_ragged else mask.like(-1)
        with b.in_entry():
            b.memset(gathered := b.slot(f"[{len(self.provenance.kept)} x i64]"), 0, 8 * len(self.provenance.kept))
        windows = {root: b.slot(f"[{gangs.Window.SIZE} x i8]") for root in self.accesses.windowed}
        for window in windows.values():
            b.call(gangs.open_window, window)
        passed = mask, (z * rows + y) * columns + x, x, y, z, self.core, frame, gathered, *windows.values()
        b.library.text[GANG] = (
            f"declare i64 @{GANG}({', '.join(each.type.text for each in passed)}) nounwind noduplicate"
        )
        stop = b.op(f"call i64 @{GANG}({', '.join(map(str, passed))})", t.I64)
        with b.when(stop.test("slt", 0), rarely=True):
            for code, label in ((GAVE_UP, "give_up"), (UNNOTED, "unnoted"), (UNSHADOWED, "unshadowed")):
                b.leave_if(stop.test("eq", code), label)
            memory = self.setting("table.entries") + (b.i64(CONFLICT) - stop) * Allocation.SIZE
            b.call(watches.escalate, self.core, memory, HISTORY)
            b.give_back(b.i64(GAVE_UP))
        for root, window in windows.items():
            self.halt_if(~b.call(gangs.close_window, self.core, self.allocation(root), window))
        expected = agreed.load(t.I64)
        b.leave_if(expected.test("sge", 0) & expected.test("ne", stop), "unnoted")
        agreed.store(stop)

    def _emit_rows(self) -> str:
        """`run_items`, for a whole group."""
        b = self.b
        b.entry, b.lines, self._fixed = [], [], {}
        frame, agreed = b.slot("i64"), b.slot("i64")
        frame.store(self.setting("group.frames"))
        agreed.store(b.i64(-1))
        if not self._is_ragged:
            b.leave_if((self.setting("group.size", 0) & WIDTH - 1).nonzero, "unnoted")
        for root in (
            self.provenance.kept[1:-1] if not self.sampling else ()
        ):  # NULL and the unknown have no entry to ask
            if (watch := self.accesses.watch_of(root)) != UNWATCHED:
                b.leave_if(
                    self.of_root(root, "data").nonzero & self.of_root(root, "watch").test("ne", watch), "unnoted"
                )
        gangs_in_row = (self.setting("group.size", 0) + (WIDTH - 1)).binary("udiv", WIDTH)
        with (
            b.counting(self.setting("group.size", 2)) as z,
            b.counting(self.setting("group.size", 1)) as y,
            b.counting(gangs_in_row) as column,
        ):
            frame.store((own := frame.load(t.I64)) + self.plan.frame_size)
            self._run_gang(own, (column * WIDTH, y, z), agreed)
        b.lines.append(f"ret {agreed.load(t.I64)}")
        self._exits()
        return b.function(f"internal i64 @{symbol(schedule.run_items)}({self.core}) nounwind noinline alignstack(32)")

    def emit(self, argument_offsets: Sequence[int]) -> str:
        b = self.b
        if self.function.routines or any(sync.callee.name not in BARRIERS for sync in self.barriers.syncs):
            raise Narrow("it has routines, or stops for more than a barrier")
        apart = self.accesses.stack | self.barriers.kept_roots
        if any(
            self.provenance.kinds[root] - {READ}
            for root in self.provenance.kept
            if root.space == t.PRIVATE and root not in apart
        ):
            raise Narrow("its work-items use the same room for a private variable, one after another")
        self._turn.store(self.given("item"))
        b.lines.append(f"ret {self._work_item(argument_offsets)}")
        for label, code in (("give_up", GAVE_UP), ("unnoted", UNNOTED), ("unshadowed", UNSHADOWED)):
            b.start(label)
            self.leave(code)
            b.lines.append("unreachable")
        if self.plan.in_order or self.plan.prints:
            raise Narrow("the order of its work-items can be seen")
        b.entry = [line + ", !invariant.load !0" * (" = load " in line and "!" not in line) for line in b.entry]
        parameters = [f"i64 range(i64 0, {1 << ITEM_BITS}) {self.given(name).ref}" for name in PARAMETERS]
        parameters += str(self.core), str(self.given("frame")), str(self.given("gathered", t.PTR))
        parameters += (str(self.accesses.window(root)) for root in self.accesses.windowed)
        own = b.function(f"i64 @{WORK_ITEM}({', '.join(parameters)}) nounwind")
        self.plan.frame_size = -(-self.plan.frame_size // 8) * 8 * WIDTH  # a row of one still takes a gang's
        return f"{own}\n{self._emit_rows()}"

    @property
    def steps(self) -> list[int]:
        return [*PARAMETERS.values(), 0, 0, 0, *[0] * len(self.accesses.windowed)]


def widened(text: str, steps: list[int], declared: Library) -> str:
    """From the module that `Gang` has emitted, which only declares the functions of `runtime.gangs`."""
    text = widening.widen(jit.simplified(text), WORK_ITEM, GANG, steps, UNNOTED)
    library = Library(lambda function: function.__module__ == gangs.__name__ or is_inline(function))
    for function in declared.used:
        if function.__module__ == gangs.__name__:
            library.use(function)
    declared.imported |= library.imported
    for name, own in library.text.items():
        if name.startswith("gangs."):
            own = own.replace("define internal", "define available_externally").replace(
                " nounwind", " nounwind inlinehint", 1
            )
        text = re.sub(rf"\ndeclare [^\n]*@{re.escape(name)}\([^\n]*", "", text) + "\n" + own
    return text


class SampleGang(Gang, SampleEmitter):
    """No order of its work-items could change what a gang computes, so it has no need to shuffle them."""
