"""The fast tier: values have no shadows, because every value in a register is defined.

A group gives up where it would break that invariant, and then runs in the full tier. The quick variant also gives up at
its first finding. The careful one records it and goes on.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from clverdict.compiler.emit import atomics
from clverdict.compiler.emit.access import Attempt, Place
from clverdict.compiler.emit.atomics import Atomic
from clverdict.compiler.emit.builder import Register
from clverdict.compiler.emit.values import Shadowed
from clverdict.compiler.emit.walk import Walk
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.model import Root, Use, Variable
from clverdict.compiler.runtime import access
from clverdict.compiler.runtime.layout import READ, WRITE

SHORT_COPY = 128


class FastEmitter(Walk):
    def is_any_set(self, shadow: Register, size: int) -> Register:
        return shadow.load(t.integer(8 * size)).nonzero

    def _require_defined(self, place: Place, size: int) -> None:
        with self.b.when(place.maybe_undefined):
            self.needs_shadows_if(self.is_any_set(place.undefined, size))

    def _define(self, place: Place, size: int | Register, tag: int = 0) -> None:
        with self.b.when(place.maybe_undefined):
            self.b.memset(place.undefined, 0, size)
        if place.types:
            self.b.memset(place.types, tag, size)

    def read(self, pointer: Shadowed, kind: t.Type, align: int, tag: int = 0) -> Shadowed:
        kind = t.integer(kind.bits) if kind.kind == "pointer" else kind
        attempt = Attempt(pointer, size := kind.scalar.size * kind.count, align, READ, self.access_site("read"))

        def load(place: Place) -> list[Register]:
            self._require_defined(place, size)
            self.accesses.check_types(attempt, place, tag)
            return [place.data.load(kind)]

        return Shadowed(self.accesses.reach(attempt, load)[0])

    def write(self, pointer: Shadowed, value: Shadowed, align: int, tag: int = 0) -> None:
        size = value.value.type.scalar.size * value.value.type.count

        def offer() -> None:
            self.setting("scratch.value").at(0).store(value.value)
            self.offer(self.setting("scratch.value"), self.b.i64(0))

        def store(place: Place) -> Sequence[Register]:
            self._define(place, size, tag)
            is_new = None
            if is_counted := self.accesses.is_counted(pointer):  # cores that only read it need not pass it to and fro
                bits = value.value.cast("bitcast", value.value.type.as_integer)
                is_new = ~is_counted | place.data.load(bits.type).test("ne", bits).any
            with self.b.when(is_new):
                place.data.store(value.value)
            return ()

        self.accesses.reach(Attempt(pointer, size, align, WRITE, self.access_site("write"), offer=offer), store)

    def shadow_words(self, place: Place, size: int | Register) -> list[Register]:
        """The source's shadow, if a copy is to pass it through registers."""
        return []

    def _move(self, target: Shadowed, to: Place, source: Shadowed, start: Place, size: int | Register) -> None:
        b, length = self.b, self.b.i64(0).like(size)
        shadow = self.shadow_words(start, size)
        if not (self.accesses.spaces(source) | self.accesses.spaces(target)) <= {t.LOCAL, t.PRIVATE}:
            if shadow:
                found = reduce(or_, shadow).nonzero
            elif isinstance(size, int) and size <= SHORT_COPY:
                found = self.is_any_set(start.undefined, size)
            else:
                found = b.call(access.any_undefined, start.undefined, length)
            self.carry_if(found, source, target)
        for index, word in enumerate(shadow):
            to.undefined.at(index * word.type.size).store(word)
        for plane in ("data",) if shadow else ("data", "undefined"):
            b.lines.append(
                f"call void @llvm.memmove({getattr(to, plane)}, {getattr(start, plane)}, {length}, i1 false)"
            )
        if to.types:
            b.memset(to.types, 0, length)

    def carry_if(self, test: Register, source: Shadowed, target: Shadowed) -> None:
        with self.b.when(test, rarely=True):
            owners = source.owner or 0, target.owner or 0
            self.needs_shadows_if(~self.b.call(access.may_carry, self.core, *owners, target.value))

    def copy(self, target: Shadowed, source: Shadowed, size: Shadowed) -> None:
        count = size.value.constant or size.value.resize(t.I64)

        def read(start: Place) -> Sequence[Register]:
            def write(to: Place) -> Sequence[Register]:
                self._move(target, to, source, start, count)
                return ()

            writing = self.bulk(target, count, WRITE)._replace(offer=lambda: self.offer(start.data, start.undefined))
            return self.accesses.reach(writing, write, survives=False)

        self.accesses.reach(self.bulk(source, count, READ), read, survives=False)

    def fill(self, target: Shadowed, byte: Shadowed, size: Shadowed) -> None:
        count = size.value.constant or size.value.resize(t.I64)

        def store(place: Place) -> Sequence[Register]:
            self._define(place, count)
            self.b.memset(place.data, byte.value, count)
            return ()

        self.accesses.reach(self.bulk(target, count, WRITE), store)

    def update(self, pointer: Shadowed, place: Place, attempt: Attempt, atomic: Atomic) -> Register:
        word, flipped = atomics.word(self, pointer, place, atomic)
        old, stored = Shadowed(word.load(atomic.type) ^ flipped), None
        if atomic.update:
            new, stored = atomic.update(old)
            word.store((stored.choose(new.value, old.value) if stored else new.value) ^ flipped)
        atomics.track(self, attempt, atomic, stored)
        return old.value

    def atomic(self, pointer: Shadowed, atomic: Atomic) -> Shadowed:
        attempt = atomics.attempt(self, pointer, atomic)

        def update(place: Place) -> list[Register]:
            if atomic.reads:
                self._require_defined(place, atomic.type.size)
            else:
                self._define(place, atomic.type.size)
            return [self.update(pointer, place, attempt, atomic)]

        return Shadowed(self.accesses.reach(attempt, update)[0])

    def scope(self, root: Root, opens: bool) -> None:
        self.accesses.scope(root, opens)

    def divided(self, result: Shadowed, invalid: Register) -> Shadowed:
        self.needs_shadows_if(invalid.any)
        return result

    def unspecified(self, value: Shadowed, lane: int) -> Shadowed:
        self.needs_shadows_if(self.b.const(t.BOOL, True))
        return value

    def shadow_slots(self, variable: Variable, kind: t.Type) -> dict[str, t.Type]:
        return {} if variable.always_set else {"set_lanes": t.I32}

    def forget(self, variable: Variable) -> None:
        for slot, kind in self.slots(variable).values():
            slot.store(self.b.const(kind, 0))

    @staticmethod
    def _mask(op: Use, kind: t.Type) -> int:
        return sum(1 << lane for lane in (range(kind.count) if op.lanes is None else op.lanes))

    def get(self, op: Use) -> Shadowed:
        if not op.variable.always_set and (needed := self._mask(op, op.type)):
            self.needs_shadows_if((self.slots(op.variable)["set_lanes"][0].load(t.I32) & needed).test("ne", needed))
        return super().get(op)

    def set(self, op: Use, value: Shadowed) -> None:
        super().set(op, value)
        if not op.variable.always_set:
            slot = self.slots(op.variable)["set_lanes"][0]
            lanes = self.b.const(t.I32, self._mask(op, op.args[0].type))
            slot.store(lanes if op.lanes is None else slot.load(t.I32) | lanes)
