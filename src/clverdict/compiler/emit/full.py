"""The full tier: values carry shadows, in registers, and the runtime is asked only about bits that are undefined."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from clverdict.compiler.emit import atomics
from clverdict.compiler.emit.access import Attempt, Place
from clverdict.compiler.emit.atomics import Atomic
from clverdict.compiler.emit.builder import Register
from clverdict.compiler.emit.emitter import Analysis, Emitter
from clverdict.compiler.emit.shadows import Shadows
from clverdict.compiler.emit.values import Shadowed
from clverdict.compiler.ir import flow
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.model import Block, Call, Root, Variable
from clverdict.compiler.runtime import faults, layout, races, shadows
from clverdict.compiler.runtime.layout import INFINITY, READ, WRITE
from clverdict.compiler.subset import Library
from clverdict.findings.latitude import Latitude

FORMS = {t.I8: layout.FORM_I8, t.I16: layout.FORM_I16, t.I32: layout.FORM_I32, t.I64: layout.FORM_I64}
FORMS |= {t.HALF: layout.FORM_F16, t.FLOAT: layout.FORM_F32, t.DOUBLE: layout.FORM_F64}


class FullEmitter(Shadows):
    def __init__(
        self, analysis: Analysis, library: Library, builtin: Callable[[Emitter, Call], Shadowed | None]
    ) -> None:
        super().__init__(analysis, library, builtin)
        self.judging = analysis.variant.tier == "judge"
        self._written_from = flow.written_from(self.function, self.provenance)

    def _doubt(self, test: Register, roots: Sequence[Root]) -> None:
        with self.b.when(test, rarely=True):
            site = self.site("doubt", numbers=[root.index for root in roots])
            self.b.call(faults.doubt, self.core, site, bool(roots and self.barriers.syncs))

    def use(self, value: Shadowed, how: str, alternatives: Sequence[Block] | None = None) -> None:
        if value.undefined and value.origin:
            self.fault_if(value.undefined.any, layout.UNDEFINED, self.site(how), origin=value.origin)
        if value.slack and alternatives is not None:
            self._doubt(value.slack.any, self._written_from(alternatives))

    def _addressed(self, pointer: Shadowed, writes: bool) -> tuple[Register, Register]:
        assert pointer.owner and pointer.source
        self.use(pointer, "address")
        if writes and pointer.slack:
            targets = self.provenance.targets(pointer.source)
            if any(root.space != t.GLOBAL or layout.READ in self.provenance.family[root].kinds for root in targets):
                self._doubt(pointer.slack.any, self._written_from([self.block]))
            else:  # no work-item can learn where it went
                with self.b.when(pointer.slack.any):
                    site = self.site("doubt", numbers=[root.index for root in targets])
                    self.setting("doubts").at(site).store(self.b.const(t.I8, 1))
        return pointer.owner, pointer.value

    def _loaded(self, pointer: Shadowed, place: Place, kind: t.Type, form: int) -> Shadowed:
        b, bits, size = self.b, kind.as_integer, kind.scalar.size * kind.count
        undefined, origin = b.slot(bits.text), b.slot("i64")
        undefined.store(b.const(bits, 0))
        origin.store(b.i64(0))
        with b.when(place.maybe_undefined):
            undefined.store(place.undefined.load(bits))
        result = Shadowed(place.data.load(kind), mask := undefined.load(bits))
        with b.when(None if self.judging else mask.any, rarely=True):
            b.call(shadows.fetch, self.core, pointer.owner or 0, place.position, size, form, kind.scalar.size)
            origin.store(self.state("scratch.origin").load(t.I64))
        result.origin = origin.load(t.I64)
        result.slack = self.setting("scratch.slack").at(0).load(kind.of(t.DOUBLE)) if self.judging else None
        return result

    def _stored(self, pointer: Shadowed, place: Place, value: Shadowed, form: int, site: int | Register) -> None:
        kind = value.value.type
        if self.judging or value.undefined:
            with self.b.when(None if self.judging else self.bits_of(value).any, rarely=True):
                self.setting("scratch.mask").at(0).store(self.bits_of(value))
                self.state("scratch.origin").store(self.origin_of([value]) or self.b.i64(0))
                if self.judging:
                    self.setting("scratch.slack").at(0).store(self.slack_of(value))
                shape = kind.scalar.size * kind.count, form, kind.scalar.size
                self.b.call(shadows.put, self.core, pointer.owner or 0, place.position, *shape, site)
        place.data.store(value.value)
        place.undefined.store(self.bits_of(value))

    def _fetch(self, attempt: Attempt, body: Callable[[Place], Shadowed]) -> Shadowed:
        """What a faulty access gives is defined, but a driver may give anything."""

        def parts(place: Place) -> list[Register]:
            found = body(place)
            own = [found.value, self.bits_of(found), found.origin or self.b.i64(0)]
            return [*own, self.slack_of(found), self.b.const(t.BOOL, True)] if self.judging else own

        value, undefined, origin, *rest = self.accesses.reach(attempt, parts)
        slack = rest[1].choose(rest[0], INFINITY) if rest else None
        return self.depending(Shadowed(value, undefined, origin, slack), replace(attempt.pointer, undefined=None))

    def read(self, pointer: Shadowed, kind: t.Type, align: int, tag: int = 0) -> Shadowed:
        is_pointer, kind = kind.kind == "pointer", t.integer(kind.bits) if kind.kind == "pointer" else kind
        self._addressed(pointer, False)
        attempt = Attempt(pointer, kind.scalar.size * kind.count, align, READ, self.site("read"))

        def load(place: Place) -> Shadowed:
            self.accesses.check_types(attempt, place, tag)
            return self._loaded(pointer, place, kind, layout.FORM_POINTER if is_pointer else FORMS[kind.scalar])

        return self._fetch(attempt, load)

    def write(self, pointer: Shadowed, value: Shadowed, align: int, tag: int = 0) -> None:
        self._addressed(pointer, True)
        kind, site = value.value.type, self.site("write")
        is_pointer = self.op.code == "store" and self.op.args[1].type.kind == "pointer"
        size, value = kind.scalar.size * kind.count, self.depending(value, replace(pointer, undefined=None))

        def offer() -> None:
            self.setting("scratch.value").at(0).store(value.value)
            self.setting("scratch.mask").at(0).store(self.bits_of(value))
            self.offer(self.setting("scratch.value"), self.setting("scratch.mask"))

        def store(place: Place) -> Sequence[Register]:
            if place.types:
                self.b.memset(place.types, tag, size)
            self._stored(pointer, place, value, layout.FORM_POINTER if is_pointer else FORMS[kind.scalar], site)
            return ()

        self.accesses.reach(Attempt(pointer, size, align, WRITE, site, offer=offer), store)

    def copy(self, target: Shadowed, source: Shadowed, size: Shadowed) -> None:
        self.use(size, "address", [self.block])
        places = (*self._addressed(target, True), *self._addressed(source, False))
        site = self.site("read")
        self.site("write")
        with self.in_runtime():
            self.b.call(shadows.copy, self.core, *places, size.value.resize(t.I64), site)
        for pointer in (target, source):
            if pointer.slack:
                with self.b.when(pointer.slack.any):
                    self.b.call(shadows.loosen, self.core, *places[:2], size.value.resize(t.I64))

    def fill(self, target: Shadowed, byte: Shadowed, size: Shadowed) -> None:
        self.use(size, "address", [self.block])
        owner, _ = self._addressed(target, True)
        count = size.value.constant or size.value.resize(t.I64)

        def store(place: Place) -> Sequence[Register]:
            for plane, content in ((place.data, byte.value), (place.undefined, 0), (place.types, 0)):
                if plane:
                    self.b.memset(plane, content, count)
            if self.judging:
                self.b.call(shadows.fill_slack, self.core, owner, place.position, count)
            return ()

        self.accesses.reach(self.bulk(target, count, WRITE), store)

    def loosen(self, pointer: Shadowed, offset: int, size: int) -> None:
        if self.judging and pointer.owner:
            self.b.call(shadows.loosen, self.core, pointer.owner, pointer.value + offset, size)

    def _contended(self, pointer: Shadowed, atomic: Atomic) -> Register:
        found = self.b.slot("i64")
        found.store(self.b.i64(0))
        with self.b.when(self.about(pointer, "watch").test("eq", layout.HISTORY)):
            found.store(self.b.call(races.contend, self.core, pointer.owner or 0, pointer.value, atomic.combining))
        return found.load(t.I64)

    def atomic(self, pointer: Shadowed, atomic: Atomic) -> Shadowed:
        self._addressed(pointer, bool(atomic.update))
        attempt, form = atomics.attempt(self, pointer, atomic), FORMS[atomic.type]
        self.plan.in_order |= bool(self.accesses.spaces(pointer) - {t.LOCAL, t.PRIVATE})

        def update(place: Place) -> Shadowed:
            old = self._loaded(pointer, place, atomic.type, form)
            new, stored = atomic.update(old) if atomic.update else (None, None)
            contended = self._contended(pointer, atomic) if self.judging else self.b.i64(0)
            atomics.track(self, attempt, atomic, stored)
            if new:
                new = self.depending(new, replace(pointer, undefined=None))
                new = self.left_open(new, Latitude.ATOMIC_ORDER, contended.test("eq", layout.IN_ORDER))
                with self.b.when(stored):
                    self._stored(pointer, place, new, form, 0)
            return self.left_open(old, Latitude.ATOMIC_ORDER, contended.nonzero)

        return self._fetch(attempt, update)

    def scope(self, root: Root, opens: bool) -> None:
        position = self.accesses.scope(root, opens)
        if opens:
            self.b.call(shadows.clear, self.core, self.allocation(root), position)

    def divided(self, result: Shadowed, invalid: Register) -> Shadowed:
        site = self.global_site(self.site("division"))
        unspecified = Shadowed(result.value, invalid.resize(result.value.type.scalar, signed=True), site | site << 32)
        assert unspecified.undefined
        return replace(
            result, undefined=self.bits_of(result) | unspecified.undefined, origin=self.origin_of([result, unspecified])
        )

    def unspecified(self, value: Shadowed, lane: int) -> Shadowed:
        kind = value.value.type.as_integer
        bits = self.b.const(kind, [-1 if each == lane else 0 for each in range(kind.count)])
        padding = Shadowed(value.value, bits, self.global_site(self.site("padding")))
        return replace(value, undefined=self.bits_of(value) | bits, origin=self.origin_of([value, padding]))

    def taken_as_written(self, value: Shadowed) -> None:
        """No compiler knows that a buffer is unwritten, and a quotient by zero is only unspecified."""
        if value.undefined and (origin := value.origin):
            is_quotient = (origin & 0xFFFFFFFF).test("eq", origin >> 32)  # only a division is its own first use
            is_variable = (origin & layout.STORAGE_ORIGIN).test("eq", 0) & ~is_quotient
            with self.b.when(value.undefined.any & is_variable, rarely=True):
                self.state("passed_unwritten").store(self.b.i64(1))

    def passed(self, value: Shadowed) -> None:
        self.taken_as_written(value)
        if self.judging and value.undefined:
            self._doubt(value.undefined.any, self._written_from([self.block]))

    def shadow_slots(self, variable: Variable, kind: t.Type) -> dict[str, t.Type]:
        return {"undefined": kind.as_integer, "origin": t.I64} | ({"slack": kind.of(t.DOUBLE)} if self.judging else {})

    def forget(self, variable: Variable) -> None:
        origin = self.global_site(self.site("variable", variable.name, at=variable.location))
        for name, (slot, kind) in self.slots(variable).items():
            known = {"origin": origin, "owner": self.allocation(self.provenance.null)}
            slot.store(known.get(name) or self.b.const(kind, -(name == "undefined")))
