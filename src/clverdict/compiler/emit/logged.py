"""The full tier, with each statement and each access entered in the `journal`.

It is the kernel's ordinary code, so it computes and finds the same, except that it does not look for races. A variable
that lives in registers has an `Echo` in memory, which only the debugger reads. The journal can also ask for another
order of work-items, and for other garbage.
"""

from collections.abc import Callable
from dataclasses import replace

from clverdict.compiler import plan
from clverdict.compiler.emit.access import Place
from clverdict.compiler.emit.atomics import Atomic
from clverdict.compiler.emit.builder import Register
from clverdict.compiler.emit.emitter import Analysis, Emitter
from clverdict.compiler.emit.full import FullEmitter
from clverdict.compiler.emit.values import Shadowed
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.model import Activation, Address, Call, Echo, Enter, Op, Root, Statement, Step, Variable
from clverdict.compiler.ir.provenance import lane_runs
from clverdict.compiler.runtime import journal
from clverdict.compiler.runtime.layout import READ, WRITE
from clverdict.compiler.subset import Library


class LoggedEmitter(FullEmitter):
    logging = True

    def __init__(
        self, analysis: Analysis, library: Library, builtin: Callable[[Emitter, Call], Shadowed | None]
    ) -> None:
        super().__init__(analysis, library, builtin)
        if self.barriers.syncs:  # the debugger shows a variable that the kernel no longer needs
            self.barriers.kept_roots.update(root for root in self.provenance.kept if root.space == t.PRIVATE)
        self._statements: dict[Statement, int] = {}
        self._activations: dict[Activation, int] = {}
        self._lines: dict[tuple[Activation, str, int], int] = {}
        self._calling = 0
        self.plan.statements.append(plan.Statement(-1, "", (0, 0), (0, 0), "plain"))

    def _journal(self, name: str) -> Register:
        return self.setting("launch.journal").field(journal.Journal, name)

    # Statements.

    def _activation(self, activation: Activation) -> int:
        if activation not in self._activations:
            caller = self._statement(activation.caller) if activation.caller else 0
            holders = activation.holders.items()
            memories = {name: (one.root.index, one.offset) for name, one in holders if one.root.index > 0}
            self._activations[activation] = len(self.plan.activations)
            self.plan.activations.append(
                plan.Activation(activation.unit, activation.symbol, activation.shown, caller, memories)
            )
        return self._activations[activation]

    def _statement(self, statement: Statement) -> int:
        if statement not in self._statements:
            first, last, activation = statement.first, statement.last, self._activation(statement.activation)
            self._statements[statement] = len(self.plan.statements)
            self.plan.statements.append(plan.Statement(activation, first.file, first[1:3], last[1:3], statement.kind))
        return self._statements[statement]

    def _step(self, op: Step) -> None:
        statement, number = op.statement, self._statement(op.statement)
        if op.phase == "call":
            self._calling = number
            return
        line = self._lines.setdefault((statement.activation, *statement.first[:2]), len(self._lines) + 1)
        self.halt_if(self.b.call(journal.step, self.core, number, line, self.site("step"), op.phase == "return"))

    def _enter(self, op: Enter) -> None:
        super()._enter(op)
        self._sites.sites[-1].numbers.append(self._calling)

    # Memory.

    def _log(self, root: Root, offset: int, size: int, kind: int, what: str) -> None:
        self.b.call(journal.access, self.core, self.allocation(root), offset, size, kind, self.site(what))

    def _plane(self, root: Root, name: str, offset: int = 0) -> Register:
        return self.of_root(root, name).at(self.of_root(root, "stride") * self.item + offset)

    def _echo(self, op: Echo) -> None:
        holder = op.args[0]
        assert isinstance(holder, Address)
        root, kind = holder.root, op.accessed
        if op.of == "begin":
            self._log(root, 0, root.size, WRITE, "variable")
            return self.b.memset(self._plane(root, "undefined"), 255, root.size)
        for first, count in lane_runs(range(kind.count) if op.lanes is None else op.lanes):
            offset, size = first * kind.scalar.size, count * kind.scalar.size
            if op.of == "load":
                self._log(root, offset, size, READ, "read")
                continue
            value = self.value(op.args[1])
            if value.owner:
                value = self.operate_on_address(value, t.integer(kind.bits))
            elif kind.kind == "vector":
                value = self.move(lambda whole, lanes=range(first, first + count): whole.shuffle(lanes), value)
            self._log(root, offset, size, WRITE, "write")
            self._plane(root, "data", offset).store(value.value)
            self._plane(root, "undefined", offset).store(self.bits_of(value))
        return None

    def _compute(self, op: Op) -> Shadowed | None:
        if isinstance(op, Step):
            self._step(op)
        elif isinstance(op, Echo):
            self._echo(op)
        else:
            return super()._compute(op)
        return None

    def scope(self, root: Root, opens: bool) -> None:
        if opens:
            self._log(root, 0, root.size, WRITE, "variable")
        super().scope(root, opens)

    def atomic(self, pointer: Shadowed, atomic: Atomic) -> Shadowed:
        self._journal("atomic_kind").store(
            self.b.i64(journal.READS * atomic.reads | journal.WRITES * bool(atomic.update))
        )
        return super().atomic(pointer, atomic)

    # Other executions.

    def item_of(self, turn: Register) -> Register:
        mirrored = self.setting("group.first") + self.setting("group.last") - 1 - turn
        return self._journal("is_reversed").load(t.I64).nonzero.choose(mirrored, turn)

    def _garbled(self, value: Register, undefined: Register, origin: Register, position: Register) -> Register:
        whole = undefined.type
        word = self._journal("garbage").load(t.I64) + self._journal("growth").load(t.I64) * position
        bits = value.cast("bitcast", whole) & ~undefined | word.resize(whole.scalar).splat(whole) & undefined
        return origin.test("eq", self._journal("garbled").load(t.I64)).choose(bits.cast("bitcast", value.type), value)

    def _loaded(self, pointer: Shadowed, place: Place, kind: t.Type, form: int) -> Shadowed:
        loaded = super()._loaded(pointer, place, kind, form)
        assert loaded.undefined and loaded.origin
        return replace(loaded, value=self._garbled(loaded.value, loaded.undefined, loaded.origin, place.position))

    def forget(self, variable: Variable) -> None:
        super().forget(variable)
        slots = self.slots(variable)
        value, undefined, origin = (slots[name][0].load(slots[name][1]) for name in ("value", "undefined", "origin"))
        slots["value"][0].store(self._garbled(value, undefined, origin, self.item))
