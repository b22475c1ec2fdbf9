"""Widens loads and stores. No inactive lane touches memory, and lanes that store to one place do so in order.

A private variable is interleaved: each unit of it is there for all lanes, side by side. So where all lanes use the same
index, as they mostly do, an access is one vector's.
"""

from collections.abc import Callable, Iterator
from math import gcd

from clverdict.compiler.emit.builder import Register
from clverdict.compiler.ir import types as t
from clverdict.compiler.lanes import WIDTH, Narrow
from clverdict.compiler.lanes.listing import Instruction, Listing, Operand
from clverdict.compiler.lanes.runs import run_of
from clverdict.compiler.lanes.shapes import trailing_zeroes
from clverdict.compiler.lanes.values import (
    LANES,
    Rows,
    Values,
    blend,
    by_component,
    by_lane,
    component,
    each_lane,
    either,
    flags_of,
    is_full,
    joined,
    reinterpreted,
    wide_type,
)

LONGEST_MOVE = 128
LARGEST_UNIT, DEEPEST_LOOK, MOST_LOOKS = 8, 10, 200
PRIVATE_BYTES = 1 << 20


def size_of(kind: t.Type) -> int:
    if kind.scalar.bits % 8 or kind.scalar.bits.bit_count() != 1:
        raise Narrow(f"an access of type {kind.text}")
    return kind.scalar.size * kind.count


def _units(size: int, unit: int) -> t.Type:
    return t.vector(t.integer(8 * unit), size // unit) if size > unit else t.integer(8 * unit)


def _has_masks(kind: t.Type) -> bool:
    return kind.count == 1 and kind.size in (4, 8)


def _stored(kind: t.Type) -> t.Type:
    return kind.of(wide_type(kind).scalar)


class Memory:
    def __init__(self, values: Values, listing: Listing) -> None:
        self._values, self._b, self._shapes = values, values.b, values.shapes
        self._nowhere = self._b.slot(f"[{LONGEST_MOVE} x i8]").cast("ptrtoint", t.I64)
        self._unit = dict.fromkeys(self._shapes.homes.values(), LARGEST_UNIT)
        if sum(home.type.size for home in self._unit) * WIDTH > PRIVATE_BYTES:
            raise Narrow("its private variables are large")
        for one in (one for block in listing.blocks.values() for one in block.body):
            for pointer in (operand for operand in one.operands if operand.ref in self._shapes.homes):
                home = self._shapes.homes[pointer.ref]
                if one.code in ("load", "store") or one.detail.startswith("llvm.mem"):
                    kind = one.type if one.code == "load" else one.operands[0].type
                    size = one.operands[2].constant or 1 if one.code == "call" else kind.scalar.size
                    zeroes = self._zeroes(pointer, frozenset(), iter(range(MOST_LOOKS, 0, -1)))
                    self._unit[home] = gcd(self._unit[home], size, 1 << zeroes)

    def _zeroes(self, value: Operand, path: frozenset[str], room: Iterator[int]) -> int:
        """How many of its lowest bits are surely zero. A pointer counts from its variable."""
        one = self._shapes.definitions.get(value.ref)
        if value.constant is not None or value.ref in path or (one and one.code == "alloca"):
            return trailing_zeroes(value.constant or 0)
        if not one or len(path) > DEEPEST_LOOK or one.code in ("load", "call") or not next(room, 0):
            return 0
        found = [self._zeroes(operand, path | {value.ref}, room) for operand in one.operands]
        if one.code == "getelementptr":
            return min(found[0], *(n + trailing_zeroes(scale) for n, scale in zip(found[1:], one.scales, strict=True)))
        if one.code in ("add", "sub", "or", "phi", "select", "sext", "zext", "trunc", "freeze"):
            return min(found[one.code == "select" :])
        if one.code in ("shl", "ashr", "lshr") and (by := one.operands[1].constant) is not None:
            return found[0] + by if one.code == "shl" else 0
        return {"mul": sum(found), "and": max(found, default=0)}.get(one.code, 0)

    def allocate(self, one: Instruction) -> None:
        self._b.entry.append(f"{one.name} = alloca [{one.type.size * WIDTH} x i8], align 32")

    # Each lane at its own address.

    def _scattered(self, addresses: Register, mask: Register) -> list[Register]:
        safe = blend(mask, addresses, self._nowhere.splat(addresses.type))
        return [address.at(0) for address in safe.lanes()]

    def _gather(self, places: list[Register], kind: t.Type) -> Register:
        found = [place.load(kind) for place in places]
        return by_component(joined(found)) if kind.kind == "vector" else self._b.gather(wide_type(kind), found)

    def _scatter(self, places: list[Register], wide: Register) -> None:
        count = wide.type.count // WIDTH
        for lane, place in enumerate(places):
            place.store(wide.shuffle([index * WIDTH + lane for index in range(count)]) if count > 1 else wide[lane])

    def _as_run(self, pointer: Operand, kind: t.Type, mask: Register) -> tuple[Register, Register]:
        """Where the first lane is if the lanes lie side by side, and whether they can be reached so."""
        first, in_line = run_of(self._values, pointer, size_of(kind))
        return first.at(0), is_full(in_line | ~mask if _has_masks(kind) else in_line & mask)

    def _load_run(self, first: Register, kind: t.Type, mask: Register) -> Register:
        """Unless the processor has masks for the type, all lanes are active."""
        whole = wide_type(kind)
        if not _has_masks(kind):
            return by_component(first.load(whole))
        return self._b.op(
            f"call {whole.text} @llvm.masked.load({first}, {flags_of(mask)}, {self._b.const(whole, 0)})", whole
        )

    def _store_run(self, first: Register, kind: t.Type, wide: Register, mask: Register) -> None:
        def in_some() -> None:
            self._b.lines.append(f"call void @llvm.masked.store({wide}, {first}, {flags_of(mask)})")

        if _has_masks(kind):
            either(is_full(mask), lambda: first.store(wide), in_some)
        else:
            first.store(by_lane(wide))

    def _load_shared(self, pointer: Operand, kind: t.Type, mask: Register) -> Register:
        values, step, size = self._values, self._shapes.step(pointer), size_of(kind)
        if step is None:
            first, is_run = self._as_run(pointer, kind, mask)
            return either(
                is_run,
                lambda: self._load_run(first, kind, mask),
                lambda: self._gather(self._scattered(values.wide(pointer), mask), kind),
                False,
            )
        if not step:
            return values.spread(values.scalar(pointer).load(kind), 0)
        if step == size and _has_masks(kind):
            return self._load_run(values.scalar(pointer), kind, mask)

        def in_all() -> Register:
            if step == size:
                return self._load_run(values.scalar(pointer), kind, mask)
            return self._gather([values.in_lane(pointer, lane) for lane in LANES], kind)

        def in_some() -> Register:
            rows = Rows(self._b, kind)
            with each_lane(mask) as lane:
                rows.put(lane, values.in_lane(pointer, lane).load(kind))
            return rows.wide

        return either(is_full(mask), in_all, in_some)

    def _store_shared(self, pointer: Operand, kind: t.Type, wide: Register, mask: Register) -> None:
        values, step, size = self._values, self._shapes.step(pointer), size_of(kind)

        def in_all() -> None:
            if step == size:
                self._store_run(values.scalar(pointer), kind, wide, mask)
            else:
                self._scatter([values.in_lane(pointer, lane) for lane in LANES], wide)

        def in_some() -> None:
            rows = Rows(self._b, kind, wide)
            with each_lane(mask) as lane:
                values.in_lane(pointer, lane).store(rows.get(lane))

        if step is None:
            first, is_run = self._as_run(pointer, kind, mask)
            either(
                is_run,
                lambda: self._store_run(first, kind, wide, mask),
                lambda: self._scatter(self._scattered(values.wide(pointer), mask), wide),
                False,
            )
        elif step == size and _has_masks(kind):
            in_all()
        else:
            either(is_full(mask), in_all, in_some)

    # Private variables.

    def _interleaved(self, pointer: Operand) -> Register:
        """The address of the first lane's unit, if all lanes have the same pointer; and otherwise each lane's."""
        home = self._shapes.homes[pointer.ref]
        start = Register(self._b, home.name, t.PTR)
        number = start.cast("ptrtoint", t.I64)
        if self._shapes.step(pointer) == 0:
            return start.at((self._values.scalar(pointer).cast("ptrtoint", t.I64) - number) * WIDTH)
        offsets = self._values.wide(pointer) - self._values.spread(number, 0)
        return offsets * WIDTH + self._values.spread(number, self._unit[home])

    def _load_private(self, pointer: Operand, kind: t.Type, mask: Register) -> Register:
        unit, at = self._unit[self._shapes.homes[pointer.ref]], self._interleaved(pointer)
        units = _units(size_of(kind), unit)
        if at.type is t.PTR:
            return reinterpreted(at.load(wide_type(units)), kind)
        places = (self._scattered(at + index * unit * WIDTH, mask) for index in range(units.count))
        return reinterpreted(joined([self._gather(each, units.scalar) for each in places]), kind)

    def _store_private(self, pointer: Operand, kind: t.Type, wide: Register, mask: Register) -> None:
        unit, at = self._unit[self._shapes.homes[pointer.ref]], self._interleaved(pointer)
        wide = reinterpreted(wide, units := _units(size_of(kind), unit))
        if at.type is t.PTR:
            at.store(blend(mask, wide, at.load(wide.type)))
            return
        for index in range(units.count):
            self._scatter(self._scattered(at + index * unit * WIDTH, mask), component(wide, index))

    # Instructions.

    def _load(self, pointer: Operand, kind: t.Type, mask: Register) -> Register:
        return (self._load_private if pointer.ref in self._shapes.homes else self._load_shared)(pointer, kind, mask)

    def _store(self, pointer: Operand, kind: t.Type, wide: Register, mask: Register) -> None:
        (self._store_private if pointer.ref in self._shapes.homes else self._store_shared)(pointer, kind, wide, mask)

    def _is_no_run(self, one: Instruction) -> bool:
        """The emitter has asked that of a volatile access's address already, and used its line where it is one."""
        return "volatile" in one.text and self._shapes.step(one.operands[-1]) is None

    def load(self, one: Instruction, mask: Register) -> None:
        (pointer,), kind = one.operands, _stored(one.type)
        if self._is_no_run(one):
            found = self._gather(self._scattered(self._values.wide(pointer), mask), kind)
        else:
            found = self._load(pointer, kind, mask)
        self._values.define(one.result, found, True)

    def store(self, one: Instruction, mask: Register) -> None:
        value, pointer = one.operands
        if self._is_no_run(one):
            self._scatter(self._scattered(self._values.wide(pointer), mask), self._values.wide(value))
        else:
            self._store(pointer, _stored(value.type), self._values.wide(value), mask)

    def _fill_private(self, pointer: Operand, byte: Register, size: int, mask: Register) -> None:
        at, unit = self._interleaved(pointer), self._unit[self._shapes.homes[pointer.ref]]
        kind = wide_type(t.integer(8 * unit))

        def in_some() -> None:
            filled = byte.splat(t.vector(t.I8, unit * WIDTH)).cast("bitcast", kind)
            with self._b.counting(self._b.i64(size // unit)) as index:
                place = at.at(index * (unit * WIDTH))
                place.store(blend(mask, filled, place.load(kind)))

        either(is_full(mask), lambda: self._b.memset(at, byte, size * WIDTH), in_some)

    def bulk(self, one: Instruction, mask: Register, one_by_one: Callable[[], None]) -> None:
        """A `memset`, a `memcpy` or a `memmove`."""
        (target, source, length, _), homes = one.operands, self._shapes.homes
        size, is_fill = length.constant, one.detail.startswith("llvm.memset")
        if size and is_fill and target.ref in homes and self._shapes.step(target) == self._shapes.step(source) == 0:
            self._fill_private(target, self._values.scalar(source), size, mask)
        elif size and size <= LONGEST_MOVE and (not is_fill or self._shapes.step(source) == 0):
            kind = _units(size, gcd(size, 4))
            if is_fill:
                wide = self._values.scalar(source).splat(t.vector(t.I8, size * WIDTH)).cast("bitcast", wide_type(kind))
            else:
                wide = self._load(source, kind, mask)
            self._store(target, kind, wide, mask)
        elif target.ref in homes or source.ref in homes:
            raise Narrow("it copies a large private variable")
        else:
            one_by_one()
