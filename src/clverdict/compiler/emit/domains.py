"""Warns where a kernel uses the result of an operation outside its domain. Every tier has the same code for it.

Valid programs compute such results and drop them, as `ok ? (int)x : 0` does. So the operation only notes its operands
and marks its result's lanes with its site. The mark follows the value through arithmetic and variables, and a select or
a mask drops it. It counts once the value is stored, printed, shared, branched on or used as an address. Memory holds no
marks, so a result that is stored counts even if nothing reads it.

Marks are compiled in only downstream of an operation that has a domain, and no launch gives up for one. What protects
the driver is the slack that `bounds` derives from the same domains. A conversion that a compiler can fold is the
exception: it counts at once, and its warning excuses the driver.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from math import isnan
from typing import TYPE_CHECKING, NamedTuple

from clverdict.compiler.emit.builder import Register
from clverdict.compiler.emit.operations import OPERATIONS, is_negative_zero, is_subnormal, not_finite
from clverdict.compiler.emit.values import Domain, Kit, Shadowed
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.model import Access, Call, Constant, Function, Op, Shuffle, Use, Value, Variable
from clverdict.compiler.plan import REAL, UNSIGNED, WHOLE, Liberties, shuffled_values
from clverdict.compiler.runtime.layout import OUTSIDE_DOMAIN, RESULT_USED
from clverdict.findings.facts.builtins import Breach

if TYPE_CHECKING:
    from clverdict.compiler.emit.emitter import Emitter

PASSES_INFINITY_ON = ("fadd", "fsub", "fmul", "fneg", "fpext", "fptrunc", "llvm.fmuladd", "fma", "mad")
"""These give no finite result from an operand that is not finite, so finite maths is checked only after them."""
USES = ("load", "store", "copy", "fill", "br", "switch", "sync")
SLOT = "stray"


class Computation(NamedTuple):
    """What a built-in or an operator that computes says of itself."""

    domains: tuple[Domain, ...] = ()
    by_lane: bool = True
    """Each lane of the result comes from the same lane of the arguments."""
    flags_itself: bool = False
    """It calls `Strays.flag`."""


Describe = Callable[[Call], Computation | None]
"""None for a built-in that only moves values."""


def _name(op: Op) -> str:
    name = op.callee.name if isinstance(op, Call) else op.code
    return ".".join(name.split(".")[:2])  # without an intrinsic's types


def _shuffled(op: Op) -> int:
    """So many of its first arguments go to another work-item, and take their marks along."""
    return shuffled_values(op.callee.name) if isinstance(op, Call) else 0


def _is_use(op: Op) -> bool:
    if op.code == "builtin":
        return op.type is t.VOID or any(arg.type.kind == "pointer" for arg in op.args)
    return op.code in USES and not _shuffled(op)


def _takes_input(op: Op) -> bool:
    asks = isinstance(op, Call) and (op.code != "builtin" or op.callee.name.startswith("get_"))
    return asks or _is_use(op) or any(isinstance(arg, Op) and arg.code == "argument" for arg in op.args)


def _is_nan(value: Value) -> bool:
    return isinstance(value, Constant) and any(isinstance(lane, float) and isnan(lane) for lane in value.lanes)


def _downstream(function: Function, is_source: Callable[[Op], bool]) -> set[Op | Variable]:
    """The operations and the variables that the sources' results can reach without passing through memory."""
    readers: dict[object, list[Op | Variable]] = {}
    pending: list[Op | Variable] = []
    for op in (op for block in function.blocks for op in block.ops):
        if is_source(op):
            pending.append(op)
        if isinstance(op, Use) and op.code == "get":
            readers.setdefault(op.variable, []).append(op)
        for arg in () if _is_use(op) else op.args:
            readers.setdefault(arg, []).append(op.variable if isinstance(op, Use) else op)
    found = set(pending)
    while pending:
        following = {each for each in readers.get(pending.pop(), ()) if each not in found}
        found |= following
        pending += following
    return found


def _either(one: Register | None, other: Register | None) -> Register | None:
    return one.intrinsic("umax", other) if one and other else one or other


def _fitted(mark: Register, like: t.Type, by_lane: bool = True) -> Register:
    if by_lane and (mark.type.kind == "vector") == (like.kind == "vector") and mark.type.count == like.count:
        return mark
    return mark.reduce("umax").splat(like)


def _resized(mark: Register, kind: t.Type) -> Register:
    """Between three lanes and the four that hold them."""
    return mark if mark.type.count == kind.count else mark.shuffle([*range(3), 3][: kind.count])


class Strays:
    """The marks of one kernel. The emitter calls `before` and `after` around each operation."""

    def __init__(self, e: "Emitter", liberties: Liberties, describe: Describe) -> None:
        self._e, self._liberties, self._describe = e, liberties, describe
        self._marks: dict[Value, Register] = {}
        self._own: Register | None = None
        self._carriers = _downstream(e.function, self._may_stray)

    def _computation(self, op: Op) -> Computation | None:
        if isinstance(op, Call):
            return self._describe(op)
        if op.code in OPERATIONS:
            return Computation(OPERATIONS[op.code].domains)
        return Computation() if op.code == "fcmp" else None

    @cached_property
    def _computed(self) -> set[Op | Variable]:
        """Where a floating-point value may be the kernel's own work, and not a copy of its input."""

        def computes(op: Op) -> bool:
            return (op.type.is_float and self._computation(op) is not None and not _shuffled(op)) or any(
                map(_is_nan, op.args)
            )

        return _downstream(self._e.function, computes)

    @cached_property
    def _unknown_to_compilers(self) -> set[Op | Variable]:
        return _downstream(self._e.function, _takes_input)

    def _needs_finite(self, op: Op) -> bool:
        real = any(arg.type.is_float for arg in op.args)
        promised = self._liberties.finite_only and real and _name(op) not in PASSES_INFINITY_ON and not _shuffled(op)
        return promised and self._computation(op) is not None

    def _shows_bits(self, op: Op) -> bool:
        """A vector's bitcast does not count, since that is how `?:` picks lanes."""
        if not ((op.code == "bitcast" and op.type.kind == "int") or _name(op) == "signbit"):
            return False
        return op.args[0].type.kind == "float" and (_is_nan(op.args[0]) or op.args[0] in self._computed)

    def _flushed_side(self, op: Op) -> int | None:
        """Of a comparison with zero, on a device that may flush the other side."""
        if op.code != "fcmp" or op.args[0].type.scalar.bits in self._liberties.denormals:
            return None
        zeroes = (at for at, arg in enumerate(op.args) if isinstance(arg, Constant) and not any(arg.lanes))
        return next((1 - at for at in zeroes), None)

    def _may_stray(self, op: Op) -> bool:
        found = self._computation(op)
        if found and (found.flags_itself or any(domain.applies(self._liberties) for domain in found.domains)):
            return True
        return self._needs_finite(op) or self._shows_bits(op) or self._flushed_side(op) is not None

    def slots(self, variable: Variable) -> dict[str, t.Type]:
        return {SLOT: variable.type.of(t.I32)} if variable in self._carriers else {}

    def _note(self, breach: Breach, outside: Register, operands: Sequence[Register]) -> Register:
        """Keeps the operands of the first lane that is outside. Returns the mark."""
        e, op = self._e, self._e.op
        unsigned = isinstance(op, Call) and any(op.callee.unsigned[:1])
        kinds = [REAL if x.type.is_float else UNSIGNED if unsigned else WHOLE for x in operands]
        site = e.site("domain", _name(op), [breach.value, *kinds])
        with e.b.when(outside.any, rarely=True):
            lanes = outside.cast("bitcast", t.integer(outside.type.count)) if outside.type.kind == "vector" else outside
            lane = lanes.resize(t.I32).intrinsic("cttz", e.b.const(t.BOOL, 0))
            picked = [x[lane] for x in operands]
            words = [
                x.resize(t.DOUBLE).cast("bitcast", t.I64) if x.type.is_float else x.resize(t.I64, not unsigned)
                for x in picked
            ]
            e.warn_if(None, OUTSIDE_DOMAIN, site, None, **dict(zip("xyz", words, strict=False)))
        return outside.choose(site.resize(t.I32).splat(outside.type), 0)

    def flag(self, breach: Breach, outside: Register, *operands: Register) -> None:
        """For a built-in that is being emitted, and whose domain rests on more than its arguments."""
        if breach is Breach.BEYOND_INTEGER and self._e.op not in self._unknown_to_compilers:
            self._use(self._note(Breach.CONSTANT_BEYOND_INTEGER, outside, operands))
        else:
            self.carry(_fitted(self._note(breach, outside, operands), self._e.op.type))

    def carry(self, mark: Register) -> None:
        """Gives the present operation's result this mark, where it has none yet."""
        self._own = self._own.nonzero.choose(self._own, mark) if self._own else mark

    def _use(self, mark: Register) -> None:
        e = self._e
        with e.b.when(mark.any, rarely=True):
            e.warn_if(None, RESULT_USED, mark.reduce("umax"), use_site=e.site("use"))

    def before(self, op: Op) -> None:
        if not _is_use(op):
            return
        e = self._e
        for arg in op.args:
            mark = self._marks.get(arg)
            if self._liberties.finite_only and arg.type.is_float and arg in self._computed:
                value = e.value(arg)
                outside = self._if_known(not_finite(value.value), [value], mark)
                mark = _either(mark, self._note(Breach.FINITE_MATHS, outside, [value.value]))
            if mark and isinstance(op, Access) and op.lanes is not None and arg.type.kind == "vector":
                mark = mark.shuffle(op.lanes)
            if mark:
                self._use(mark)

    def _if_known(self, outside: Register, args: Sequence[Shadowed], earlier: Register | None) -> Register:
        """An operand that is unwritten, or that already strays, has its own finding."""
        for unknown in (earlier, *(arg.undefined for arg in args)):
            if unknown:
                outside &= ~_fitted(unknown.nonzero, outside.type)
        return outside

    def mark(self, value: Value) -> Register:
        return self._marks.get(value) or self._e.b.const(value.type.of(t.I32), 0)

    def _picked(self, op: Op, values: Sequence[Register]) -> Register | None:
        """The mark after an operation that picks among its operands. None for any other."""
        name, marks = _name(op), [self.mark(arg) for arg in op.args]
        if isinstance(op, Shuffle):
            kept = self._e.b.const(op.type.of(t.BOOL), [lane is not None for lane in op.mask])
            return kept.choose(marks[0].shuffle([lane or 0 for lane in op.mask], marks[1]), 0)
        if op.code == "extractelement":
            return _either(marks[0][values[1].binary("urem", op.args[0].type.count)], marks[1])
        if op.code == "insertelement":
            return _either(marks[0].insert(values[2].binary("urem", op.type.count), marks[1]), marks[2].splat(op.type))
        if op.code == "select":
            return _either(values[0].choose(marks[1], marks[2]), marks[0].splat(op.type))
        if name == "select":
            test = values[2].test("slt", 0) if op.type.kind == "vector" else values[2].nonzero
            return _either(test.choose(marks[1], marks[0]), marks[2])
        if name == "bitselect":
            bits = values[2].cast("bitcast", op.type.as_integer)
            taken = _either(bits.test("ne", -1).choose(marks[0], 0), bits.nonzero.choose(marks[1], 0))
            return _either(taken, marks[2])
        if op.code in ("and", "or", "mul"):
            absorbing = -1 if op.code == "or" else 0
            masks = [x.test("eq", absorbing) & ~mark.nonzero for x, mark in zip(values, marks, strict=True)]
            return (~(masks[0] | masks[1])).choose(marks[0].intrinsic("umax", marks[1]), 0)
        return None

    def _inherited(self, op: Op, args: Sequence[Shadowed], by_lane: bool) -> Register | None:
        marks = [self._marks[arg] for arg in op.args[_shuffled(op) :] if arg in self._marks]
        if not marks or _is_use(op):
            return None
        picked = self._picked(op, [arg.value for arg in args])
        return picked or reduce(lambda x, y: x.intrinsic("umax", y), (_fitted(x, op.type, by_lane) for x in marks))

    def _check(
        self, op: Op, args: Sequence[Shadowed], result: Shadowed, found: Computation | None, earlier: Register | None
    ) -> None:
        by_lane = not found or found.by_lane
        values = [arg.value.splat(op.type) if by_lane else arg.value for arg in args]
        shown = [x for x, arg in zip(values, args, strict=True) if not arg.owner][:3]
        kit = Kit(self._e.b, op.type, isinstance(op, Call) and any(op.callee.unsigned[:1]))
        for domain in found.domains if found else ():
            if domain.applies(self._liberties):
                outside = self._if_known(domain.outside(kit, *values), args, earlier)
                self.flag(domain.breach, outside, *(shown if by_lane else ()))
        if self._needs_finite(op):
            tests = [not_finite(x) for x in (*values, result.value) if x.type.is_float]
            outside = reduce(Register.__or__, tests if by_lane else [test.any for test in tests])
            self.flag(Breach.FINITE_MATHS, self._if_known(outside, args, earlier), *(shown if by_lane else ()))
        if self._shows_bits(op):
            self.flag(Breach.BITS_OF_NAN, self._if_known(values[0].test("uno", 0), args, earlier))
            if self._liberties.unsigned_zero:
                # Atomics on floats take the bits of 0.0 all the time, and to no harm.
                shows = is_negative_zero(values[0]) if op.code == "bitcast" else ~values[0].nonzero
                self.flag(Breach.SIGN_OF_ZERO, self._if_known(shows, args, earlier))
        if (side := self._flushed_side(op)) is not None:
            self.flag(Breach.FLUSHED, self._if_known(is_subnormal(values[side]), args, earlier), *values)

    def after(self, op: Op, result: Shadowed | None) -> None:
        e = self._e
        if isinstance(op, Use):
            if op.variable in self._carriers and op.code != "forget":
                slot, kind = e.slots(op.variable)[SLOT]
                if op.code == "get":
                    self._marks[op] = _resized(slot.load(kind), op.type)
                else:
                    slot.store(_resized(self.mark(op.args[0]), kind))
        elif result and op in self._carriers:
            found, args = self._computation(op), [e.value(arg) for arg in op.args]
            earlier = self._inherited(op, args, found.by_lane if found else op.code != "builtin")
            self._check(op, args, result, found, earlier)
            if mark := _either(earlier, self._own):
                self._marks[op] = mark
        self._own = None
