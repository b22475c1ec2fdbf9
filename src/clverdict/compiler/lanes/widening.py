"""Writes a gang's function: the way through its regions, and its calls.

A call whose arguments are the same in all lanes is made once, and any other once for each active lane, in order. The
work-item's code may call these, which are given their meaning here:

| function | does |
|---|---|
| `lanes.leave(code)` | The whole gang returns this constant. |
| `lanes.arrive(x)` | What the gang is to return, if not 0. All lanes must give the same, which is not negative. |
| `lanes.least(x)`, `lanes.most(x)`, `lanes.count()` | Of the active lanes. |
| `lanes.same(x)` | Whether its step is 0. |
| `lanes.apart(x, size)` | Whether they are in order, with at least so much between them. |
| `lanes.low(x)`, `lanes.high(x)` | As `least` and `most`, for a value that has a step or is apart. |
| `lanes.line(x, step)` | `x` if it has a step; otherwise what it would be with this one. |
| `lanes.follows(x, line)`, `lanes.step(line)`, `lanes.first(line)` | If they are equal; its step; its first lane. |
| `lanes.keep.N(frame, x)`, `lanes.kept.N(frame)` | Save a value at byte N, with what is known of its lanes. |
"""

import re
from collections.abc import Sequence

from clverdict.compiler.emit.builder import Builder, Register
from clverdict.compiler.ir import types as t
from clverdict.compiler.lanes import WIDTH, Narrow, arithmetic, listing, regions
from clverdict.compiler.lanes.arithmetic import Arithmetic
from clverdict.compiler.lanes.listing import Block, Instruction, Listing, Operand
from clverdict.compiler.lanes.memory import Memory
from clverdict.compiler.lanes.regions import Region, Walk
from clverdict.compiler.lanes.runs import run_of
from clverdict.compiler.lanes.shapes import KEEP, KEPT, LINE, SHARED, UNDEFINED, Shapes
from clverdict.compiler.lanes.values import (
    MASK,
    Rows,
    Values,
    bits_of,
    blend,
    each_lane,
    first_lane,
    is_full,
    last_lane,
    wide_type,
)
from clverdict.compiler.subset import Library

HINTS = ("llvm.assume", "llvm.lifetime", "llvm.experimental.noalias")
RARELY = ', !prof !{!"branch_weights", i32 1, i32 2000}'


class _Widener:
    def __init__(self, source: Listing, steps: Sequence[int], doubt: int) -> None:
        self._blocks, self._order, self._doubt = source.blocks, regions.arrange(source.blocks), doubt
        self._shapes = Shapes(source, self._order, steps)
        self.b = b = Builder(Library(lambda _: False))
        self._values = Values(b, self._shapes)
        self._arithmetic = Arithmetic(self._values, lambda test: self._leave_if(test, doubt))
        with b.in_entry():
            self._memory = Memory(self._values, source)
        self._waiting = {region: b.slot(MASK.text) for region in self._order}
        """The lanes that are to enter each region. Where they all go together, it only says whether they do."""
        self._phis = {phi: b.slot(self._held(phi.result).text) for each in self._order for phi in each.block.phis}
        self._result = b.slot("i64")
        self._result.store(b.i64(-1))
        self._exits: dict[int, str] = {}
        self._entered: set[Region] = set()
        self._settled: dict[str, bool] = {}
        """The answers that are known without running, so that no code is written for the other case."""

    def _held(self, value: Operand, slot: str = "") -> t.Type:
        return wide_type(value.type) if self._shapes.step(slot or value) is None else value.type

    def _as_held(self, value: Operand, holder: Operand | str) -> Register:
        return self._values.wide(value) if self._shapes.step(holder) is None else self._values.scalar(value)

    def _leave_if(self, test: Register, code: int) -> None:
        self.b.leave_if(test, self._exits.setdefault(code, self.b.label()))

    # Calls.

    def _one_by_one(self, one: Instruction, mask: Register) -> None:
        pickers = list(map(self._values.picker, one.operands))
        rows = Rows(self.b, one.type) if one.name else None
        convention = "fastcc " * ("fastcc " in one.text)
        is_scattered = any(self._shapes.step(operand) is None for operand in one.operands)
        with each_lane(mask) as lane:
            text = f"call {convention}{one.type.text} @{one.detail}({', '.join(str(pick(lane)) for pick in pickers)})"
            text += " noinline" if not is_scattered else " alwaysinline" * one.detail.startswith("gangs.")
            if rows:
                rows.put(lane, self.b.op(text, one.type))
            else:
                self.b.lines.append(text)
        if rows:
            self._values.define(one.result, rows.wide, True)

    def _end_of(self, value: Operand, mask: Register, is_low: bool) -> Register:
        step = self._shapes.step(value)
        lane = (first_lane if is_low == ((step or 0) >= 0) else last_lane)(mask)
        return self._values.wide(value)[lane] if step is None else self._values.in_lane(value, lane)

    def _extreme(self, value: Operand, mask: Register, is_least: bool) -> Register:
        if self._shapes.step(value) is not None:
            return self._end_of(value, mask, is_least)
        wide = self._values.wide(value)
        return blend(mask, wide, wide.like(-is_least)).reduce("umin" if is_least else "umax")

    def _is_apart(self, value: Operand, size: int, mask: Register) -> Register:
        """The inactive lanes between two active ones must rise too, as they mostly do."""
        if (step := self._shapes.step(value)) is not None:
            return self.b.const(t.BOOL, abs(step) >= size)
        wide = self.b.op(f"freeze {self._values.wide(value)}", wide_type(value.type))
        following = wide.shuffle([*range(1, WIDTH), 0])
        rises = bits_of(following.test("sgt", wide) & (following - wide).test("sge", size))
        between = (self.b.i64(1) << last_lane(mask)) - (self.b.i64(1) << first_lane(mask))
        return (between.resize(MASK) & ~rises).test("eq", 0)

    def _answer(self, one: Instruction, mask: Register) -> Register:
        name, values, b = one.detail, self._values, self.b
        if name == "lanes.count":
            return mask.resize(t.I64).intrinsic("ctpop")
        value, *rest = one.operands
        step = self._shapes.step(value)
        if name in ("lanes.low", "lanes.high"):
            return self._end_of(value, mask, name == "lanes.low")
        if name in ("lanes.least", "lanes.most"):
            return self._extreme(value, mask, name == "lanes.least")
        if name == "lanes.same":
            return b.const(t.BOOL, step == 0)
        if name == "lanes.apart":
            return self._is_apart(value, rest[0].constant or 0, mask)
        if name == LINE and step is None:
            return run_of(values, value, rest[0].constant or 0).first
        if name == "lanes.follows" and step is None:
            run = run_of(values, value, self._shapes.step(rest[0]) or 0)
            return is_full(run.followers | ~mask) & run.first.test("eq", values.scalar(rest[0]))
        if name == "lanes.follows":
            return b.const(t.BOOL, True)
        assert step is not None
        return b.i64(step) if name == "lanes.step" else values.scalar(value)

    def _arrive(self, value: Operand, mask: Register) -> None:
        if self._shapes.step(value) == 0:
            own = self._values.scalar(value)
        else:
            own = (wide := self._values.wide(value))[first_lane(mask)]
            self._leave_if((bits_of(wide.test("ne", own.splat(wide.type))) & mask).nonzero, self._doubt)
        others = self._result.load(t.I64)
        self._leave_if(others.test("sge", 0) & others.test("ne", own), self._doubt)
        self._result.store(own)

    def _in_frame(self, one: Instruction) -> Register:
        """The offset is added only here, since the optimiser might carry the sum through a join of lanes."""
        return self._values.scalar(one.operands[0]).at(int(one.detail.rpartition(".")[2]))

    def _call(self, one: Instruction, mask: Register) -> None:
        name, values = one.detail, self._values
        if name.startswith(KEEP):
            self._in_frame(one).store(self._as_held(one.operands[1], name))
        elif name.startswith(KEPT):
            slot = name.replace(KEPT, KEEP)
            found = self._in_frame(one).load(self._held(one.result, slot))
            values.define(one.result, found, self._shapes.step(slot) is None)
        elif name == "lanes.arrive":
            self._arrive(one.operands[0], mask)
        elif name.startswith(SHARED):
            values.define(one.result, answer := self._answer(one, mask), False)
            if answer.type is t.BOOL and answer.constant is not None:
                self._settled[one.name] = bool(answer.constant)
        elif name.startswith("llvm.mem"):
            self._memory.bulk(one, mask, lambda: self._one_by_one(one, mask))
        elif arithmetic.is_computed(one):
            self._arithmetic.emit(one, mask)
        else:
            self._one_by_one(one, mask)

    def _instruction(self, one: Instruction, mask: Register) -> None:
        shapes = self._shapes
        if one.detail.startswith(HINTS):
            return
        is_shared = all(shapes.step(each) == 0 and each.ref not in shapes.homes for each in one.operands)
        if one.code == "alloca":
            self._memory.allocate(one)
        elif one.code not in ("load", "store", "call"):
            self._arithmetic.emit(one, mask)
        elif is_shared and not one.detail.startswith(SHARED) and shapes.step(one.result) == 0:
            self.b.lines.append(f"{one.name} = {one.text}" if one.name else one.text)
        else:
            {"load": self._memory.load, "store": self._memory.store, "call": self._call}[one.code](one, mask)

    # Edges.

    def _code_of(self, target: Block) -> int:
        """What the gang returns from a block that gives up."""
        leave = next((one for one in target.body if one.detail == "lanes.leave"), None)
        code = leave.operands[0].constant if leave else self._doubt
        if code is None:
            raise Narrow("it gives up for one of several reasons")
        return code

    def _give_up_where(self, flag: Operand, holds: bool, target: Block, mask: Register) -> None:
        certain = self._arithmetic.certainty(flag, mask)
        if is_safe := certain.never if holds else certain.always:
            self._leave_if(~is_safe, self._code_of(target) if self._shapes.step(flag) == 0 else self._doubt)
        else:
            bits = bits_of(self._values.wide(flag))
            self._leave_if(((bits if holds else ~bits) & mask).nonzero, self._code_of(target))

    def _send(self, source: Region, target: Region, lanes: Register) -> None:
        is_back = source in target.loop
        self._entered.add(target)
        for phi in target.block.phis:
            slot, given = self._phis[phi], phi.operands[phi.labels.index(source.block.label)]
            if given.ref not in UNDEFINED:
                value = self._as_held(given, phi.result)
                slot.store(blend(lanes, value, slot.load(value.type)) if target in self._shapes.joins else value)
        waiting = self._waiting[target]
        if self._shapes.mask_of[target] is target:
            waiting.store(lanes if is_back else waiting.load(MASK) | lanes)
        else:
            waiting.store(self.b.const(MASK, 1))

    def _end(self, region: Region, mask: Register) -> None:
        b, end = self.b, region.block.end
        if end.code == "ret":
            return
        for label, holds in zip(end.labels, (True, False), strict=False):
            if regions.gives_up(target := self._blocks[label]):
                self._give_up_where(end.operands[0] if end.operands else Operand(t.BOOL, "true"), holds, target, mask)
        if self._shapes.parts_lanes(region):
            bits = bits_of(self._values.wide(end.operands[0]))
            for successor, lanes in zip(region.successors, (mask & bits, mask & ~bits), strict=True):
                self._send(region, successor, lanes)
        elif len(region.successors) > 1 and end.operands[0].ref in self._settled:
            self._send(region, region.successors[not self._settled[end.operands[0].ref]], mask)
        elif len(region.successors) > 1:
            test, labels, done = self._values.scalar(end.operands[0]), [b.label(), b.label()], b.label()
            if region.block.rare == end.labels[1]:
                b.branch(~test, labels[1], labels[0], rarely=True)
            else:
                b.branch(test, labels[0], labels[1], rarely=bool(region.block.rare))
            for label, successor in zip(labels, region.successors, strict=True):
                b.start(label)
                self._send(region, successor, mask)
                b.jump(done)
            b.start(done)
        elif region.successors:
            self._send(region, region.successors[0], mask)

    # Regions.

    def _expect(self, parts: list[Region]) -> None:
        for part in parts:
            self._waiting[part].store(self.b.const(MASK, 0))
            for phi in part.block.phis:  # so that nothing seems to live on from an earlier round of a loop
                self._phis[phi].store(Register(self.b, "undef", self._held(phi.result)))

    def _body(self, region: Region, mask: Register) -> Walk:
        for phi in region.block.phis:
            is_wide = self._shapes.step(phi.result) is None
            self._values.define(phi.result, self._phis[phi].load(self._held(phi.result)), is_wide)
        self._expect(region.inside)
        for one in region.block.body[:-1]:
            self._instruction(one, mask)
        self._end(region, mask)
        for part in region.inside:
            yield self._region(part, mask)

    def _loop(self, head: Region, mask: Register) -> Walk:
        b, waiting = self.b, self._waiting[head]
        self._expect(head.after)
        b.jump(again := b.label())
        b.start(again)
        active = waiting.load(MASK) if self._shapes.mask_of[head] is head else mask
        waiting.store(b.const(MASK, 0))
        yield self._body(head, active)
        b.branch(waiting.load(MASK).nonzero, again, done := b.label())
        b.start(done)
        for part in head.after:
            yield self._region(part, mask)

    def _region(self, region: Region, around: Register) -> Walk:
        if region not in self._entered:
            return
        waiting = None if region.is_certain else self._waiting[region].load(MASK)
        is_rare = all(source.block.rare == region.block.label for source in region.predecessors)
        with self.b.when(waiting and waiting.nonzero, rarely=is_rare):
            mask = waiting if waiting and region in self._shapes.joins else around
            yield (self._loop if region.loop else self._body)(region, mask)

    def write(self, mask: Register) -> None:
        regions.descend(self._body(self._order[0], mask))
        self.b.lines.append(f"ret {self._result.load(t.I64).intrinsic('smax', 0)}")
        for code, label in self._exits.items():
            self.b.lines += [f"{label}:", f"ret i64 {code}"]


def widen(module: str, name: str, new_name: str, steps: Sequence[int], doubt: int) -> str:
    """The module, with the gang's function, which it had only declared, in place of the work-item's.

    That takes a mask before the first lane's arguments, which have these steps. It returns `doubt` where the lanes turn
    out not to follow a step, or to end differently."""
    source = listing.read(module, name)
    widener = _Widener(source, steps, doubt)
    widener.write(mask := Register(widener.b, "%mask", MASK))
    parameters = ", ".join((str(mask), *(f"{each.type.text} {each.ref}" for each in source.parameters)))
    text = widener.b.function(f"internal i64 @{new_name}({parameters}) nounwind alwaysinline")
    rest = re.sub(rf"\ndeclare [^\n]*@{re.escape(new_name)}\([^\n]*", "", source.rest)
    return rest + text.replace(", !prof !1\n", RARELY + "\n")
