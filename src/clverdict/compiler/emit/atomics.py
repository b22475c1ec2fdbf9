"""What an atomic access does beyond the checks of any access, in every tier."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from clverdict.compiler.emit.access import Attempt, Place
from clverdict.compiler.emit.builder import Register
from clverdict.compiler.emit.values import Shadowed
from clverdict.compiler.ir import types as t
from clverdict.compiler.prelude import DEVICE_SCOPE, SUB_GROUP_SCOPE, SYSTEM_SCOPE
from clverdict.compiler.runtime import merging, races, watches
from clverdict.compiler.runtime.layout import ADD, ATOMIC_WRITE, HISTORY, READS, SUMS, UNSIGNED_MAXIMUM, WRITES

if TYPE_CHECKING:
    from clverdict.compiler.emit.emitter import Emitter


class Atomic(NamedTuple):
    type: t.Type
    reads: bool
    update: Callable[[Shadowed], tuple[Shadowed, Register | None]] | None
    """From the old value: the new one, and whether it is stored (None for always)."""
    order: Register
    scope: Register
    combining: int
    name: str


def attempt(e: "Emitter", pointer: Shadowed, atomic: Atomic) -> Attempt:
    """It also asks for a history where the scope is so narrow that atomics may race with each other."""
    if atomic.scope.constant not in (DEVICE_SCOPE, SYSTEM_SCOPE) and not (e.sampling or e.logging):
        narrow = atomic.scope.test("ne", DEVICE_SCOPE) & atomic.scope.test("ne", SYSTEM_SCOPE)
        several = e.setting("group.items").test("ugt", e.setting("launch.sub_group_size"))
        space = e.about(pointer, "space")
        races = narrow & space.test("eq", t.GLOBAL) | atomic.scope.test("eq", SUB_GROUP_SCOPE) & several
        is_shared = space.test("ne", t.PRIVATE) & e.about(pointer, "watch").test("ne", HISTORY)
        with e.b.when(races & is_shared, rarely=True), e.in_runtime():
            e.b.call(watches.escalate, e.core, pointer.owner or 0, HISTORY)
    rights = READS * atomic.reads | WRITES * bool(atomic.update)
    size = atomic.type.size
    return Attempt(pointer, size, size, ATOMIC_WRITE, e.access_site("atomic", atomic.name), rights)


def commutes_unseen(e: "Emitter", atomic: Atomic) -> bool:
    """Whether no work-item can tell in which order it and its like came."""
    return ADD <= atomic.combining <= UNSIGNED_MAXIMUM and not e.is_used(e.op) and not e.full


def is_summed(e: "Emitter", pointer: Shadowed, atomic: Atomic) -> bool:
    """Whether cores may sum it apart. If it is on global memory and they may not, the groups must run in order."""
    manner, family = (atomic.combining, atomic.type.size), e.accesses.family(pointer)
    if not e.accesses.spaces(pointer) - {t.LOCAL, t.PRIVATE}:
        return False
    is_alone = family.kinds == {ATOMIC_WRITE} and family.granule == atomic.type.size
    found = commutes_unseen(e, atomic) and is_alone and e.summing.setdefault(family, manner) == manner
    e.plan.in_order |= not found
    return found


def neutral(e: "Emitter", atomic: Atomic) -> Register:
    return e.b.const(atomic.type, merging.neutral(atomic.combining, atomic.type.bits))


def word(e: "Emitter", pointer: Shadowed, place: Place, atomic: Atomic) -> tuple[Register, Register]:
    """Where this core keeps the atomic's word, and what it is xored with there. See `merging`."""
    b, size = e.b, atomic.type.size
    if not is_summed(e, pointer, atomic):
        return place.data, b.const(atomic.type, 0)
    address, is_apart = b.slot("ptr"), e.about(pointer, "watch").test("eq", SUMS)
    address.store(place.data)
    with b.when(is_apart):
        address.store(b.call(watches.cell_at, e.core, pointer.owner or 0, pointer.value, size).at(0))
    return address.load(t.PTR), is_apart.choose(neutral(e, atomic), 0)


def track(e: "Emitter", made: Attempt, atomic: Atomic, stored: Register | None) -> None:
    if e.notes:
        with e.b.when(e.about(made.pointer, "watch").test("eq", HISTORY)):
            where = made.pointer.owner or 0, made.pointer.value, made.size
            how = atomic.reads, stored or bool(atomic.update), atomic.order, atomic.scope
            e.b.call(races.track_atomic, e.core, *where, *how, made.site)
