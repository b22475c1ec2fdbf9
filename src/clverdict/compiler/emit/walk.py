"""Emits a kernel's control flow: its blocks, its stops, its routines, and the loop over work-items.

The kernel becomes `run_items`, which takes each work-item from one barrier to its next. What is live at a barrier
goes to the work-item's frame. Each `Routine` becomes a function that returns 0, or else what `run_items` is to return.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from clverdict.compiler.emit import checks
from clverdict.compiler.emit.builder import Register
from clverdict.compiler.emit.emitter import frames_of
from clverdict.compiler.emit.lowering import Lowering
from clverdict.compiler.emit.values import Shadowed
from clverdict.compiler.ir import copies, flow
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.model import Block, Call, Enter, Op, Routine, Variable
from clverdict.compiler.ir.promises import Promise
from clverdict.compiler.ir.provenance import Touch
from clverdict.compiler.plan import Numbering, Site
from clverdict.compiler.runtime import schedule
from clverdict.compiler.runtime.layout import (
    GAVE_UP,
    GAVE_WAY,
    NEEDS_NOTES,
    NEEDS_SHADOWS,
    ROUND_SHIFT,
    STOP_SHIFT,
    WAIT_STOP,
    Slot,
)
from clverdict.compiler.subset import symbol
from clverdict.findings.latitude import Latitude


class Walk(Lowering):
    def _save(self, variable: Variable) -> None:
        for name, (slot, kind) in self.slots(variable).items():
            self.in_frame((variable, name), kind.size, self.item).store(slot.load(kind))

    def _restore(self, variable: Variable) -> None:
        for name, (slot, kind) in self.slots(variable).items():
            slot.store(self.in_frame((variable, name), kind.size, self.item).load(kind))

    def _stop_apart(self, stop: Register) -> None:
        """The scheduler compares the stops. A work-item that gives way is the next of its sub-group to go on."""
        slot, gives_way = self.setting("collective.inputs") + self.item * Slot.SIZE, stop & WAIT_STOP
        slot.field(Slot, "stop").store(stop)
        slot.field(Slot, "active").store(gives_way.nonzero.resize(t.I64))
        with self.b.when(gives_way.nonzero, rarely=True):
            self.b.give_back(self.b.i64(GAVE_WAY))

    def arrive(self, stop: Register) -> None:
        self._stop.store(stop)
        self.b.jump("arrived")

    def _terminate(self, op: Op, labels: list[str], timed: bool) -> None:
        b = self.b
        if timed:
            self.halt_if(
                b.op(f"load volatile i64, {self.fixed('stop', lambda: self.state('progress.stop'))}", t.I64).nonzero
            )
        if isinstance(op, Call):
            flags = self._builtin(self, op)
            assert flags
            self._resumes.append((number := self.known_site("barrier", op.callee.name), op, labels[0]))
            for variable in self.barriers.saved[op]:
                self._save(variable)
            stop, rounds = flags.value | number << STOP_SHIFT, b.const(t.I32, 0)
            for count in op.rounds:
                rounds = rounds * 1000003 + self.value(count).value
            self.arrive(stop | (rounds & 0x7FFFFFFF).resize(t.I64) << ROUND_SHIFT if op.rounds else stop)
        elif op.code in ("ret", "unreachable") and self._routine:
            b.lines.append("ret i64 0")
        elif op.code in ("ret", "unreachable"):
            self.arrive(b.i64(0))
        elif not op.args:
            b.jump(labels[0])
        else:
            test, *cases = map(self.value, op.args)
            self.use(test, "branch", op.targets)
            if op.code == "br":
                b.branch(test.value, *labels[:2])  # type: ignore[arg-type]
            else:
                table = " ".join(f"{case.value}, label %{label}" for case, label in zip(cases, labels[1:], strict=True))
                b.lines.append(f"switch {test.value}, label %{labels[0]} [{table}]")

    def _linkage(self, routine: Routine) -> list[tuple[Variable, str]]:
        """The slots that a routine is given: those of its parameters and of its result."""
        variables = [*routine.parameters, routine.result] if routine.result else routine.parameters
        return [(variable, name) for variable in variables for name in self._slot_types(variable)]

    def _enter(self, op: Enter) -> None:
        b, index = self.b, self._routines[op.routine]
        first = self._sites.add(
            Site("call", frames_of(op.location), "", [index]), self.plan.sites.routines[index].count
        )
        slots = [self.slots(variable)[name][0] for variable, name in self._linkage(op.routine)]
        passed = ", ".join(map(str, (self.core, self.item, self._on_this_path(first), *slots)))
        status = b.op(f"call i64 @routine.{index}({passed})", t.I64)
        with b.when(status.nonzero, rarely=True):
            b.give_back(status)

    def _emit_routine(self, routine: Routine) -> str:
        b = self.b
        kernels_own = b.entry, b.lines, self._fixed, self._slots, self._item, self._sites
        b.entry, b.lines, self._fixed, self._slots, self._sites = [], [], {}, {}, Numbering()
        self._routine, self._first_site, self._item = routine, Register(b, "%first_site", t.I64), b.slot("i64")
        self._item.store(item := Register(b, "%item.given", t.I64))
        parameters = [str(self.core), str(item), str(self._first_site)]
        for variable, name in self._linkage(routine):
            slot = Register(b, f"%slot.{len(parameters)}", t.PTR)
            self._slots.setdefault(variable, {})[name] = slot, self._slot_types(variable)[name]
            parameters.append(f"ptr noalias {slot.ref}")
        b.jump(self._labels[routine.blocks[0]])
        self._walk(routine.blocks)
        self._exits()
        self._routines[routine] = index = len(self._routines)
        self.plan.sites.routines.append(self._sites)
        text = b.function(f"internal i64 @routine.{index}({', '.join(parameters)}) nounwind noinline")
        b.entry, b.lines, self._fixed, self._slots, self._item, self._sites = kernels_own
        self._routine = None
        return text

    def _exits(self) -> None:
        b = self.b
        for label, need in (("unnoted", NEEDS_NOTES), ("unshadowed", NEEDS_SHADOWS)):
            b.start(label)
            self.state("failed").store(b.i64(need))
            b.jump("give_up")
        b.lines += ["give_up:", f"ret i64 {GAVE_UP}"]

    def arrange(self, blocks: list[Block]) -> list[copies.Copy]:
        return copies.one_each(blocks)

    def _walk(self, blocks: list[Block]) -> None:
        b, arranged, short = self.b, self.arrange(blocks), set(flow.short_loops(blocks))
        labels = {
            copy: self._labels[copy.block] if copy.position == index else b.label()
            for index, copy in enumerate(arranged)
        }
        self.accesses.begin_function()
        for copy in arranged:
            self.block = block = copy.block
            b.start(labels[copy])
            touches: defaultdict[Op, list[Touch]] = defaultdict(list)
            for op, touch in self.provenance.touches[block]:
                touches[op].append(touch)
            for op in block.ops:
                self.op = op
                self.strays.before(op)
                for touch in touches.get(op, ()):
                    checks.access(self, op, touch)
                if op is block.ops[-1]:
                    break
                if result := self._compute(self.op):
                    if Promise.LOOSE in op.promises:
                        result = self.left_open(result, Latitude.ROUNDING)
                    self._values[self.op] = replace(result, source=self.op) if result.owner else result
                self.strays.after(op, result)
            timed = any(to.position <= copy.position and (block, to.block) not in short for to in copy.targets)
            self._terminate(self.op, [labels[to] for to in copy.targets], timed)

    def _work_item(self, argument_offsets: Sequence[int]) -> Register:
        """From the label `item`, takes the work-item whose turn it is to its next stop."""
        b = self.b
        with b.in_entry():
            for argument in self.function.arguments:
                place = self.setting("launch.arguments").at(argument_offsets[argument.index])
                self._values[argument] = Shadowed(place.load(argument.type))
        b.jump("item")
        self._walk(self.function.own_blocks)
        table = ""
        for number, sync, target in self._resumes:
            b.start(label := b.label())
            table += f" i64 {number}, label %{label}"
            for variable in self.barriers.restored[sync]:
                self._restore(variable)
            b.jump(target)
        b.start("item")
        self._item.store(self.item_of(self.turn))
        self.begin_item()
        b.lines.append(
            f"switch {self.setting('group.state')}, label %{self._labels[self.function.blocks[0]]} [{table} ]"
        )
        b.start("arrived")
        return self._stop.load(t.I64)

    def emit(self, argument_offsets: Sequence[int]) -> str:
        b, agreed = self.b, self.b.slot("i64")
        routines = [self._emit_routine(routine) for routine in self.function.routines]
        self._turn.store(self.setting("group.first"))
        agreed.store(b.i64(0))
        stop, item = self._work_item(argument_offsets), self.turn
        if self.partial_stops:
            self._stop_apart(stop)
        elif self._resumes:
            expected = agreed.load(t.I64)
            with b.when(stop.test("ne", expected), rarely=True):
                with b.when(item.test("ne", self.setting("group.first"))):
                    b.lines.append(
                        f"ret {b.call(schedule.diverge, self.core, expected, stop, self.setting('group.first'))}"
                    )
                    b.start(b.label())
                agreed.store(stop)
        self._turn.store(following := item + 1)
        b.branch(following.test("slt", self.setting("group.last")), "item", "done")
        b.start("done")
        b.lines.append(f"ret {stop}")
        self._exits()
        self.plan.frame_size = -(-self.plan.frame_size // 8) * 8
        b.entry.insert(0, f"%frame_size = add i64 0, {self.plan.frame_size}")
        kernel = b.function(f"internal i64 @{symbol(schedule.run_items)}({self.core}) nounwind noinline")
        return "\n".join((*routines, kernel))
