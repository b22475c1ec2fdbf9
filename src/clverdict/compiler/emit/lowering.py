"""Emits each operation of the IR, in terms of what the tiers provide."""

from abc import abstractmethod
from dataclasses import replace
from math import gcd

from clverdict.compiler.emit import checks
from clverdict.compiler.emit.builder import Register
from clverdict.compiler.emit.emitter import Emitter
from clverdict.compiler.emit.values import Shadowed
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.model import (
    Access,
    Address,
    Bulk,
    Call,
    Claim,
    Compare,
    Enter,
    Exclusive,
    Expect,
    Narrow,
    Offset,
    Op,
    Shuffle,
    Use,
)
from clverdict.compiler.ir.promises import Promise
from clverdict.compiler.ir.provenance import lane_runs
from clverdict.compiler.runtime.layout import BEYOND_LIMIT, UNRELATED
from clverdict.findings.latitude import Latitude


class Lowering(Emitter):
    @abstractmethod
    def _enter(self, op: Enter) -> None: ...

    def _load(self, access: Access, pointer: Shadowed) -> Shadowed:
        kind = access.type
        if access.lanes is None:
            value = self.read(pointer, kind, access.align, access.tag)
            return self.pointer_to(value) if kind.kind == "pointer" else value
        result, step = self.constant(kind, 0), kind.scalar.size
        for first, count in lane_runs(access.lanes):
            part = self.read(
                self.advance(pointer, self.constant(t.I64, first), step),
                t.vector(kind.scalar, count),
                gcd(access.align, first * step),
            )
            mask = [kind.count + lane if first <= lane < first + count else lane for lane in range(kind.count)]
            widen = [min(max(lane - first, 0), count - 1) for lane in range(kind.count)]
            result = self.move(
                lambda old, new, mask=mask, widen=widen: old.shuffle(mask, new.shuffle(widen)), result, part
            )
        return result

    def _store(self, access: Access, pointer: Shadowed, value: Shadowed) -> None:
        kind = access.accessed
        if kind.kind == "pointer":
            value = self.operate_on_address(value, t.integer(kind.bits))
        if access.lanes is None:
            return self.write(pointer, value, access.align, access.tag)
        step = kind.scalar.size
        for first, count in lane_runs(access.lanes):
            part = self.move(lambda whole, lanes=range(first, first + count): whole.shuffle(lanes), value)
            self.write(self.advance(pointer, self.constant(t.I64, first), step), part, gcd(access.align, first * step))
        if kind.count == 3 or (access.typed and kind.count == 4):
            self.loosen(pointer, 3 * step, step)
        return None

    def operate_on_address(self, pointer: Shadowed, kind: t.Type) -> Shadowed:
        address = self.address_of(pointer)
        return self.depending(Shadowed(address.value.resize(kind)), address)

    def _resized(self, value: Shadowed, kind: t.Type) -> Shadowed:
        """Between three lanes and the four that hold them."""
        have = value.value.type.count
        return (
            value
            if have == kind.count
            else self.move(lambda x: x.shuffle([min(i, 2) for i in range(kind.count)]), value)
        )

    def get(self, op: Use) -> Shadowed:
        slots = self.slots(op.variable)
        parts = {name: slot.load(kind) for name, (slot, kind) in slots.items() if name in Shadowed.__slots__}
        return self._resized(Shadowed(**parts), op.type)  # type: ignore[arg-type]

    def set(self, op: Use, value: Shadowed) -> None:
        value = self._resized(value, op.variable.type)
        for name, (slot, kind) in self.slots(op.variable).items():
            if name in Shadowed.__slots__:
                slot.store(getattr(value, name) or self.b.const(kind, 0))

    def _arithmetic(self, op: Op, a: Shadowed, b: Shadowed) -> Shadowed:
        if op.code in ("udiv", "urem") and (power := b.value.constant or 0) > 0 and power.bit_count() == 1:
            code, by = ("lshr", power.bit_length() - 1) if op.code == "udiv" else ("and", power - 1)
            return self.operate(code, a, self.constant(op.type, by))  # these keep each bit's definedness
        if op.code in ("udiv", "sdiv", "urem", "srem"):
            self.taken_as_written(b)
            invalid = b.value.test("eq", 0)
            if op.code[0] == "s":
                invalid |= a.value.test("eq", 1 << op.type.scalar.bits - 1) & b.value.test("eq", -1)
            if Promise.EXACT in op.promises:  # the distance between two pointers, in elements
                self.warn_if(a.value.binary("srem", b.value).nonzero, UNRELATED, self.site("between"))
            safe = replace(b, value=invalid.choose(b.value.like(1), b.value))
            return self.divided(self.operate(op.code, a, safe), invalid)
        if op.code == "sub" and all(isinstance(arg, Op) and arg.code == "ptrtoint" for arg in op.args):
            first, second = (self.value(arg.args[0]) for arg in op.args if isinstance(arg, Op))
            if Promise.ONE_OBJECT in op.promises:
                checks.related(self, first, second, "subtracted")
            return self._between(first, second, Shadowed(a.value - b.value))
        if Promise.NO_SIGNED_WRAP in op.promises and op.type.kind == "int":
            pair = f"{{{op.type.text}, i1}}"
            both = self.b.op(f"call {pair} @llvm.s{op.code}.with.overflow({a.value}, {b.value})", t.VOID)
            checks.overflow(self, op, self.b.op(f"extractvalue {pair} {both.ref}, 1", t.BOOL), a, b)
        if op.code in ("shl", "lshr", "ashr") and b.value.constant is None:
            b = replace(b, value=b.value & op.type.scalar.bits - 1)
        return self.operate(op.code, a, b)

    def _between(self, first: Shadowed, second: Shadowed, result: Shadowed, ordered: bool = True) -> Shadowed:
        """A result from two pointers. Their order and distance are fixed only within one allocation."""
        assert first.owner and second.owner
        result = self.depending(result, first, second)
        return (
            self.left_open(result, Latitude.ADDRESSES, first.owner.test("ne", second.owner))
            if ordered and self.judging
            else result
        )

    def _lane(self, op: Op, index: Shadowed) -> Register:
        count = op.args[0].type.count
        if index.value.constant in range(count):
            return index.value
        self.use(index, "address")
        self.fault_if(index.value.test("uge", count), BEYOND_LIMIT, self.site("lane"), value=index.value, limit=count)
        return index.value.binary("urem", count)

    def _compute(self, op: Op) -> Shadowed | None:
        if isinstance(op, Call):
            return self._builtin(self, op)
        args = [self.value(arg) for arg in op.args]
        match op:
            case Use(code="get"):
                return self.get(op)
            case Use(code="set"):
                self.set(op, args[0])
            case Offset():
                pointer = replace(args[0], value=args[0].value + op.constant) if op.constant else replace(args[0])
                for index, scale in zip(args[1:], op.scales, strict=True):
                    pointer = self.advance(pointer, index, scale)
                checks.offset(self, op, args[0], args[1:], pointer)
                return pointer
            case Access(code="load"):
                loaded = self._load(op, args[0])
                if Promise.BOOLEAN in op.promises:
                    checks.boolean(self, loaded)
                if op.type.kind == "pointer":
                    checks.loaded_pointer(self, args[0], loaded)
                return loaded
            case Access():
                self._store(op, *args)
            case Use():
                self.forget(op.variable)
            case Op(code="begin" | "end"):
                if isinstance(variable := op.args[0], Address):
                    self.scope(variable.root, op.code == "begin")
            case Bulk(code="copy"):
                checks.disjoint(self, op, *args)
                self.copy(*args)
                ends = [0, *(start + size for start, size in op.fields)]
                starts = [*(start for start, _ in op.fields), args[2].value.constant or 0]
                for end, start in zip(ends, starts, strict=True) if op.fields else ():
                    if start > end:
                        self.loosen(args[0], end, start - end)
            case Bulk():
                self.fill(*args)
            case Compare() if op.args[0].type.kind == "pointer":
                result = Shadowed(self.address_of(args[0]).value.test(op.predicate, self.address_of(args[1]).value))
                if ordered := op.predicate not in ("eq", "ne"):
                    checks.related(self, args[0], args[1], "compared")
                else:
                    checks.equated(self, args[0], args[1])
                return self._between(args[0], args[1], result, ordered)
            case Compare():
                return self.compare(op.predicate, *args)
            case Op(code="select"):
                return self.select(*args)
            case Op(code="ptrtoint"):
                return self.left_open(self.operate_on_address(args[0], op.type), Latitude.ADDRESSES)
            case Op(code="inttoptr"):
                pointer = self.pointer_to(args[0])
                if isinstance(word := op.args[0], Access):
                    checks.loaded_pointer(self, self.value(word.args[0]), pointer)
                return pointer
            case Op(code="bitcast"):
                return self.bitcast(args[0], op.type)
            case Enter():
                self._enter(op)
            case Claim():
                checks.claim(self, op, *args)
            case Expect():
                checks.expect(self, op, args[0])
            case Narrow():
                checks.narrow(self, op, args[0])
            case Exclusive():
                checks.exclusive(self, op, *args)
            case Op(code="fresh"):
                counter = self.state("instances")
                counter.store(number := counter.load(t.I64) + 1)
                return Shadowed(number)
            case Op(code="launch"):
                self.plan.in_order = True
                return Shadowed(-self.setting("stamp"))
            case Op(code="passed"):
                self.passed(args[0])
            case Op(code="mark"):
                pass
            case Op(code="extractelement"):
                lane = self._lane(op, args[1])
                return self.depending(self.move(lambda x: x[lane], args[0]), args[1])
            case Op(code="insertelement"):
                lane = self._lane(op, args[2])
                return self.depending(self.move(lambda x, y: x.insert(lane, y), args[0], args[1]), args[2])
            case Shuffle():
                result = self.move(lambda x, y: x.shuffle([lane or 0 for lane in op.mask], y), *args)
                if op.exposes_padding:
                    return self.unspecified(result, op.mask.index(None))
                loose = self.b.const(op.type.of(t.BOOL), [lane is None for lane in op.mask])
                return self.left_open(result, Latitude.PADDING, loose) if None in op.mask else result
            case _:
                return self._arithmetic(op, *args) if len(args) == 2 else self.operate(op.code, *args, kind=op.type)
        return None
