"""Atomic functions and fences. Those of OpenCL 1.x are relaxed and count as device-wide."""

import re
from collections.abc import Sequence
from functools import reduce

from clverdict.compiler.builtins import integers, maths
from clverdict.compiler.builtins.table import Builtin, Special, is_unsigned
from clverdict.compiler.emit.atomics import Atomic
from clverdict.compiler.emit.builder import Register
from clverdict.compiler.emit.emitter import Emitter
from clverdict.compiler.emit.operations import OPERATIONS
from clverdict.compiler.emit.values import Shadowed
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.guesses import GUESS
from clverdict.compiler.ir.model import Call, Constant
from clverdict.compiler.ir.provenance import Touch
from clverdict.compiler.prelude import (
    ACQ_REL,
    ACQUIRE,
    DEVICE_SCOPE,
    GROUP_SCOPE,
    IMAGE_FENCE,
    ITEM_SCOPE,
    RELAXED,
    RELEASE,
    SEQ_CST,
    SUB_GROUP_SCOPE,
    SYSTEM_SCOPE,
)
from clverdict.compiler.runtime import layout, order
from clverdict.compiler.runtime.layout import (
    ATOMIC_WRITE,
    BAD_SETTING,
    IN_ORDER,
    LONE_WEAK_EXCHANGE,
    NO_CHANGE,
    PRIVATE_ATOMIC,
    READ,
    WRITE,
)

COMMUTING = dict.fromkeys(("add", "sub", "inc", "dec"), layout.ADD) | {"and": layout.AND, "or": layout.OR}
COMMUTING |= {"xor": layout.XOR, "min": layout.SIGNED_MINIMUM, "max": layout.SIGNED_MAXIMUM}
UNSIGNED = {"min": layout.UNSIGNED_MINIMUM, "max": layout.UNSIGNED_MAXIMUM}
"""Operations with the same number give the same final value in any order."""
OPERANDS = {"inc": 0, "dec": 0, "load": 0, "flag_test_and_set": 0, "flag_clear": 0, "cmpxchg": 2, "compare_exchange": 2}
LEGACY_FENCES = {"mem_fence": ACQ_REL, "read_mem_fence": ACQUIRE, "write_mem_fence": RELEASE}


ORDERS = (RELAXED, ACQUIRE, RELEASE, ACQ_REL, SEQ_CST)
READ_ORDERS, WRITE_ORDERS = (RELAXED, ACQUIRE, SEQ_CST), (RELAXED, RELEASE, SEQ_CST)
ORDERS_OF = {"load": READ_ORDERS, "store": WRITE_ORDERS, "flag_clear": WRITE_ORDERS}
SCOPES = (SUB_GROUP_SCOPE, GROUP_SCOPE, DEVICE_SCOPE, SYSTEM_SCOPE)
FLAG_SETS = tuple(range(8))


def require(e: Emitter, what: str, value: Register, allowed: Sequence[int]) -> None:
    """Warns of an order, a scope or fence flags that this call cannot take."""
    if value.constant not in allowed:
        invalid = reduce(Register.__and__, (value.test("ne", each) for each in allowed))
        e.warn_if(invalid, BAD_SETTING, e.site(what, e.callee.name), value=value)


def _check_exchange(e: Emitter, orders: Sequence[Register]) -> None:
    assert isinstance(e.op, Call)
    if "_weak" in e.callee.name and not e.op.in_loop:
        e.warn_if(None, LONE_WEAK_EXCHANGE, e.site("atomic", e.callee.name))
    if orders:
        success, failure = orders
        require(e, "failure order", failure, READ_ORDERS)
        # Whether acquire is stronger than release is not said, so that pair passes.
        stronger = failure.test("ugt", success) & (failure.test("eq", ACQUIRE) | failure.test("eq", SEQ_CST))
        e.warn_if(stronger, BAD_SETTING, e.site("stronger order", e.callee.name), value=failure)


def _combine(e: Emitter, operation: str, old: Shadowed, operand: Shadowed) -> Shadowed:
    if (real := e.callee.pointee(0)).is_float:
        pure = OPERATIONS.get(f"f{operation}") or maths.PURE[f"f{operation}"]
        return e.bitcast(e.pure(pure, real, [e.bitcast(each, real) for each in (old, operand)]), old.value.type)
    if operation in ("min", "max"):
        return e.pure(integers.PURE[operation], old.value.type, (old, operand), is_unsigned(e))
    return e.operate({"inc": "add", "dec": "sub"}.get(operation, operation), old, operand)


def _stated(order: Register) -> int:
    return SEQ_CST if order.constant is None else int(order.constant)


def _note_roles(e: Emitter, ordering: Register, writes: bool) -> None:
    """Sites from which `launch/handover.py` tells which fence a race lacks."""
    if writes:
        e.known_site("signal", numbers=[_stated(ordering)])
    if e.is_used(e.op):
        e.known_site("test", numbers=[_stated(ordering)])


def _atomic(operation: str, legacy: bool) -> Special:
    count = OPERANDS.get(operation, 1)
    compares = count == 2

    def emit(e: Emitter, pointer: Shadowed, *args: Shadowed) -> Shadowed | None:
        kind = e.callee.pointee(0).as_integer
        operands, settings = list(args[:count]), [arg.value for arg in args[count:]]
        if compares and not legacy:
            operands[0] = e.read(args[0], kind, kind.size)
            _check_exchange(e, settings[:2])
            settings[1:2] = []
        operands = [e.bitcast(each, kind) for each in operands] or [e.constant(kind, operation != "flag_clear")]
        defaults = [e.b.const(t.I32, value) for value in (RELAXED if legacy else SEQ_CST, DEVICE_SCOPE)]
        ordering, scope = (*settings, *defaults[len(settings) :])

        def update(old: Shadowed) -> tuple[Shadowed, Register | None]:
            if not compares:
                return _combine(e, operation, old, operands[0]) if operation in COMMUTING else operands[0], None
            equal = e.compare("eq", old, operands[0])
            e.use(equal, "branch", [e.block])
            return operands[1], equal.value

        e.plan.has_atomics = True
        e.plan.synchronises |= ordering.constant != RELAXED
        require(e, "order", ordering, ORDERS_OF.get(operation, ORDERS))
        require(e, "scope", scope, SCOPES)
        assert pointer.source
        if any(root.space == t.PRIVATE for root in e.provenance.targets(pointer.source)):
            is_private = e.about(pointer, "space").test("eq", t.PRIVATE) & e.about(pointer, "size").nonzero
            e.warn_if(is_private, PRIVATE_ATOMIC, e.site("atomic", e.callee.name), memory=pointer.owner)
        in_global = any(root.space != t.LOCAL for root in e.provenance.targets(pointer.source))
        e.plan.narrow_atomics |= in_global and scope.constant not in (DEVICE_SCOPE, SYSTEM_SCOPE)
        e.plan.narrow_atomics |= scope.constant in (None, SUB_GROUP_SCOPE)
        combining = NO_CHANGE if operation == "load" else COMMUTING.get(operation, IN_ORDER)
        combining = UNSIGNED.get(operation, combining) if is_unsigned(e) else combining
        if operation in COMMUTING and e.callee.pointee(0).is_float:  # sums round, and either zero may be the least
            combining = IN_ORDER
        reads, changes = operation not in ("store", "flag_clear"), None if operation == "load" else update
        is_guess = e.callee.name == GUESS
        e.plan.guesses |= is_guess
        old = e.atomic(
            pointer, Atomic(kind, reads, changes, ordering, scope, combining, GUESS if is_guess else operation)
        )
        if e.notes and in_global and not is_guess:
            _note_roles(e, ordering, bool(changes))
        if operation == "flag_test_and_set":
            return e.compare("ne", old, e.constant(kind, 0))
        if not compares or legacy:
            return e.bitcast(old, e.op.type) if reads else None
        equal = e.compare("eq", old, operands[0])
        assert args[0].source
        private = all(root.space == t.PRIVATE for root in e.provenance.targets(args[0].source))
        with e.b.when(None if private else ~equal.value):
            e.write(args[0], old, kind.size)
        return equal

    def touches(op: Call) -> list[Touch]:
        size = op.callee.pointee(0).size
        settles = operation not in ("add", "sub", "inc", "dec", "xor") or (
            count == 1 and isinstance(op.args[1], Constant) and op.args[1].lanes == (0,)
        )
        found = [Touch(op.args[0], ATOMIC_WRITE, size, settles=settles)]
        if compares and not legacy:
            found += [Touch(op.args[1], kind, size, settles=True) for kind in (READ, WRITE)]
        return found

    return Special(emit, touches)


def _fence(e: Emitter, flags: Shadowed, *settings: Shadowed) -> None:
    e.plan.synchronises = True
    require(e, "flags", flags.value, FLAG_SETS[1:] if settings else FLAG_SETS)
    if settings:
        require(e, "order", settings[0].value, ORDERS)
        own_image = flags.value.test("eq", IMAGE_FENCE) & settings[1].value.test("eq", ITEM_SCOPE)
        with e.b.when(~own_image):
            require(e, "scope", settings[1].value, SCOPES)
    if e.notes:
        given: list[Register | int] = [each.value for each in settings]
        given = given or [LEGACY_FENCES[e.callee.name], DEVICE_SCOPE]
        e.b.call(order.fence, e.core, flags.value, *given)
        ordering = _stated(settings[0].value) if settings else LEGACY_FENCES[e.callee.name]
        e.known_site("fence", numbers=[ordering, -1 if flags.value.constant is None else int(flags.value.constant)])


_INITIALISE = Special(
    lambda e, pointer, value: e.write(pointer, value, value.value.type.size),
    lambda op: [Touch(op.args[0], WRITE, op.callee.pointee(0).size)],
)


def find(name: str) -> Builtin | None:
    if name == GUESS:
        return _atomic("load", legacy=True)
    if name in LEGACY_FENCES or name == "atomic_work_item_fence":
        return Special(_fence)
    if found := re.fullmatch(r"atom(?:ic)?_(add|sub|inc|dec|min|max|and|or|xor|xchg|cmpxchg)", name):
        return _atomic(found[1], legacy=True)
    modern = r"atomic_(?:fetch_(add|sub|min|max|and|or|xor)|(load|store|exchange|flag_\w+?|compare_exchange))"
    if found := re.fullmatch(modern + r"(?:_strong|_weak)?(?:_explicit)?", name):
        return _atomic(found[1] or found[2], legacy=False)
    return _INITIALISE if name == "atomic_init" else None
