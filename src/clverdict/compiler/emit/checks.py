"""The checks of C's own rules, which all tiers make alike.

Most are warnings: they are of things that working programs do. A check that the IR or the provenance analysis shows to
be needless is not emitted.
"""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING

from clverdict.compiler.emit.builder import Register
from clverdict.compiler.emit.values import Shadowed
from clverdict.compiler.ir import arrays
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.model import Address, Bulk, Claim, Exclusive, Expect, Narrow, Offset, Op, Root
from clverdict.compiler.ir.promises import Promise
from clverdict.compiler.ir.provenance import Touch
from clverdict.compiler.runtime import children, copies, exclusion, layout, races
from clverdict.compiler.runtime.layout import READ, Allocation

if TYPE_CHECKING:
    from clverdict.compiler.emit.emitter import Emitter

NEAR_NULL = 1 << 24


def _if_defined(test: Register, *values: Shadowed) -> Register:
    """A test on unwritten bits means nothing. Their use is reported for itself."""
    for value in values:
        test = test & ~value.undefined.any if value.undefined else test
    return test


def _outside(e: "Emitter", pointer: Shadowed) -> Register:
    """One past the end is inside."""
    return pointer.value.test("ugt", e.about(pointer, "size"))


def overflow(e: "Emitter", op: Op, overflows: Register, a: Shadowed, b: Shadowed) -> None:
    site = e.site(op.code, numbers=[op.type.bits])
    e.fault_if(_if_defined(overflows, a, b), layout.OVERFLOW, site, x=a.value, y=b.value)


def claim(e: "Emitter", op: Claim, *holds: Shadowed) -> None:
    site = e.site(op.about, op.name)
    broken = _if_defined(~holds[0].value, *holds) if holds else None
    if op.about == "spin":
        others = (
            e.setting("launch.global_size", 0) * e.setting("launch.global_size", 1) * e.setting("launch.global_size", 2)
        )
        e.warn_if(others.test("ne", 1), layout.SPIN, site)
    elif op.about == "return":
        e.warn_if(broken, layout.NO_RETURN, site)
    elif op.about == "assumption":
        e.use(holds[0], "branch")
        e.fault_if(broken, layout.UNREACHABLE, site)
    elif op.about == "recursion":
        e.abandon_group_if(None, layout.RECURSION, site)
    else:
        e.abandon_group_if(broken, layout.STUCK if op.about == "progress" else layout.UNREACHABLE, site)


def expect(e: "Emitter", op: Expect, pointer: Shadowed) -> None:
    assert pointer.owner
    size = e.about(pointer, "size")
    is_null = e.address_of(pointer).value.test("eq", 0)
    tests = {"null": is_null} if op.not_null else {}
    if op.reach:
        tests["reach"] = ~is_null & (size.test("ult", op.reach) | pointer.value.test("ugt", size - op.reach))
    if op.align > 1:
        tests["align"] = (pointer.value & op.align - 1).nonzero
    for what, test in tests.items():
        site = e.site(what, op.name, [op.reach if what == "reach" else op.align])
        e.warn_if(_if_defined(test, pointer), layout.BAD_ARGUMENT, site)


def narrow(e: "Emitter", op: Narrow, pointer: Shadowed) -> None:
    assert pointer.source
    if any(root.space != op.space for root in e.provenance.targets(pointer.source)):
        is_elsewhere = e.about(pointer, "space").test("ne", op.space) & e.about(pointer, "size").nonzero
        site = e.site("cast", "", [op.space])
        e.warn_if(_if_defined(is_elsewhere, pointer), layout.OTHER_SPACE, site, memory=pointer.owner)


def exclusive(e: "Emitter", op: Exclusive, instance: Shadowed, place: Shadowed, *index: Shadowed) -> None:
    e.plan.excludes = True
    if place.owner:
        address = e.address_of(e.advance(place, index[0], op.stride) if index else place).value
    else:
        address = ~place.value  # a variable that has no address gets a number that is none
    site = e.site("write" if op.writes else "read", op.pointer or "")
    rule = layout.RESTRICT if op.pointer else layout.UNORDERED
    details = (op.size, op.granule.bit_length() - 1, op.side, op.writes, rule, site)
    with e.in_runtime():
        e.b.call(exclusion.enter, e.core, op.number, instance.value, address, *details)


def offset(e: "Emitter", op: Offset, base: Shadowed, indexes: list[Shadowed], result: Shadowed) -> None:
    """A pointer that has left its object is harmless until it is brought back, or compared."""
    start = op.args[0]
    if op.array or op.member or Promise.IN_BOUNDS not in op.promises or not (op.constant or indexes):
        return
    tests = []
    is_inside = arrays.is_inside(start)
    if not is_inside:
        tests.append(_outside(e, base))
    if Promise.NO_UNSIGNED_WRAP in op.promises and not (isinstance(start, Address) and start.offset == 0):
        widened = [isinstance(index, Op) and index.code == "zext" for index in op.args[1:]]
        tests += [index.value.test("slt", 0) for index, small in zip(indexes, widened, strict=True) if not small]
    for number, test in enumerate(tests):
        with e.suspecting(test):
            site = e.site("returned" if number == 0 and not is_inside else "wrapped")
            back = _if_defined(~_outside(e, result) & e.about(base, "size").nonzero, result)
            e.warn_if(back, layout.STRAY_POINTER, site, base.owner, offset=base.value)


def related(e: "Emitter", first: Shadowed, second: Shadowed, what: str) -> None:
    """Two pointers are ordered or subtracted."""
    assert first.owner and second.owner and first.source and second.source
    root = e.provenance.only(first.source)
    if not root or root is not e.provenance.only(second.source):
        store = e.about(first, "store")
        same = first.owner.test("eq", second.owner) | store.nonzero & store.test("eq", e.about(second, "store"))
        unrelated = _if_defined(~same, first, second)
        e.warn_if(unrelated, layout.UNRELATED, e.site(what), first.owner, other_allocation=second.owner)
    for pointer in (first, second):
        if not isinstance(pointer.source, Address) or pointer.source.offset:
            stray = _if_defined(_outside(e, pointer) & e.about(pointer, "size").nonzero, pointer)
            e.warn_if(stray, layout.STRAY_POINTER, e.site(what), pointer.owner, offset=pointer.value)


def _has_strayed(e: "Emitter", pointer: Shadowed) -> Register:
    """A large number with no allocation is taken to be the host's pointer, and a small one an offset from NULL."""
    return _outside(e, pointer) & (e.about(pointer, "size").nonzero | pointer.value.test("ult", NEAR_NULL))


def _may_touch(e: "Emitter", first: Shadowed, second: Shadowed) -> Register:
    """Whether one is at the end of its object, and the other at the start of what may lie next to that."""
    pairs = (first, second), (second, first)
    return reduce(or_, (one.value.test("eq", e.about(one, "size")) & other.value.test("eq", 0) for one, other in pairs))


def equated(e: "Emitter", first: Shadowed, second: Shadowed) -> None:
    """Two pointers are tested for equality. Where objects lie, and whether literals share bytes, is open."""
    assert first.source and second.source and first.owner and second.owner
    for pointer in (first, second):
        if not isinstance(pointer.source, Address) or pointer.source.offset:
            stray = _if_defined(_has_strayed(e, pointer), pointer)
            e.warn_if(stray, layout.STRAY_POINTER, e.site("compared"), pointer.owner, offset=pointer.value)
    mine, theirs = e.provenance.targets(first.source), e.provenance.targets(second.source)
    if not mine or not theirs or len(mine | theirs) == 1:
        return
    store = e.about(first, "store")
    are_two = first.owner.test("ne", second.owner) & ~(store.nonzero & store.test("eq", e.about(second, "store")))
    are_two &= e.about(first, "size").nonzero & e.about(second, "size").nonzero
    in_one_space = e.about(first, "space").test("eq", e.about(second, "space"))
    tests = {"spaces": ~in_one_space, "neighbours": in_one_space & _may_touch(e, first, second)}
    if all(any(root.is_literal for root in roots) for roots in (mine, theirs)):
        tests["literals"] = _is_literal(e, first, mine) & _is_literal(e, second, theirs)
    for what, test in tests.items():
        is_open = _if_defined(are_two & test, first, second)
        e.warn_if(is_open, layout.UNRELATED, e.site(what), first.owner, other_allocation=second.owner)


def _is_literal(e: "Emitter", pointer: Shadowed, roots: frozenset[Root]) -> Register:
    literals = sorted((root for root in roots if root.is_literal), key=lambda root: root.index)
    return reduce(or_, (e.allocation(root).test("eq", pointer.owner or 0) for root in literals))


def disjoint(e: "Emitter", op: Bulk, target: Shadowed, source: Shadowed, size: Shadowed) -> None:
    """A struct may be assigned to itself, but not to one that partly overlaps it."""
    written, read = ({e.provenance.family[root] for root in e.provenance.targets(arg)} for arg in op.args[:2])
    if Promise.DISJOINT in op.promises and written & read:
        apart = (e.address_of(target).value - e.address_of(source).value).intrinsic("abs", e.b.const(t.BOOL, 0))
        overlaps = apart.nonzero & apart.test("ult", size.value.resize(t.I64))
        e.warn_if(_if_defined(overlaps, target, source), layout.OVERLAP, e.site("write"), memory=target.owner)


def boolean(e: "Emitter", value: Shadowed) -> None:
    e.warn_if(
        _if_defined(value.value.test("ugt", 1), value), layout.BAD_BOOL, e.site("read"), value=value.value.resize(t.I64)
    )


def loaded_pointer(e: "Emitter", holder: Shadowed, pointer: Shadowed) -> None:
    """An address means something only to the work-item, the group or the launch that it belongs to."""
    assert holder.source and holder.owner and pointer.owner
    spaces = {root.space for root in e.provenance.targets(holder.source)} - {t.PRIVATE}
    if not spaces:
        return
    b, target = e.b, pointer.owner
    space, moves, size = (
        target.field(Allocation, name).load(t.I64, invariant=True) for name in ("space", "moves", "size")
    )
    held_in = e.about(holder, "space")
    is_scratch = size.nonzero & space.test("ne", t.GLOBAL) & space.test("ne", held_in) & held_in.test("ne", t.PRIVATE)
    with e.suspecting(_if_defined(is_scratch, pointer)), e.in_runtime():
        if e.notes and not e.logging:
            b.call(races.check_holder, e.core, holder.owner, holder.value, target, e.site("read"))
    e.plan.in_order |= bool(spaces - {t.LOCAL}) and e.accesses.family(holder).writes  # it asks what pages are written
    stamps = e.about(holder, "stamps")
    with b.when(moves.nonzero & stamps.nonzero & holder.value.test("ult", e.about(holder, "size"))):
        page = e.about(holder, "start") + holder.value >> layout.PAGE_SHIFT
        unwritten = stamps.at(page << 3).load(t.I64).test("ne", e.setting("stamp"))
        e.warn_if(_if_defined(unwritten, pointer), layout.STALE_POINTER, e.site("read"), memory=target)


def _within_arrays(e: "Emitter", touch: Touch, place: Shadowed) -> None:
    for array, inner, start, direct, distance in arrays.enclosures(touch.pointer, touch.subscript is not None):
        room = array.size - touch.size
        if distance is not None and 0 <= distance <= room:
            continue
        into = place.value - e.value(start).value
        with e.suspecting(into.test("uge", max(room + 1, 0))):
            numbers = [array.count, array.members[0].size, touch.kind != READ, direct]
            inside = _if_defined(place.value.test("ult", e.about(place, "size")), place)  # else it is out of bounds
            e.warn_if(inside, layout.OVERRUN, e.site(inner, numbers=numbers), place.owner, offset=into)


def _keeps_const(e: "Emitter", targets: frozenset[Root], place: Shadowed) -> None:
    assert place.owner
    for root in sorted((root for root in targets if root.is_const), key=lambda root: root.index):
        if root.space != t.CONSTANT:
            e.warn_if(place.owner.test("eq", e.allocation(root)), layout.CONST, e.site("write"), memory=place.owner)


def _among_kernels(e: "Emitter", op: Op, touch: Touch, place: Shadowed) -> None:
    if e.sampling:
        return
    stored = op.args[1] if op.code == "store" and op.args[1].type.kind in ("int", "float") else None
    bits = e.value(stored).value.cast("bitcast", stored.type.as_integer) if stored else 0
    site = e.site("read" if touch.kind == READ else "write" if touch.kind == layout.WRITE else "atomic")
    with e.in_runtime():
        e.b.call(
            children.access, e.core, place.owner or 0, place.value, touch.size, touch.kind, bool(stored), bits, site
        )


def access(e: "Emitter", op: Op, touch: Touch) -> None:
    """Comes before the access, whose bounds, definedness and races are the tier's own affair."""
    targets, writes = e.provenance.targets(touch.pointer), touch.kind != READ
    place = e.value(touch.pointer)
    if touch.subscript:
        place = e.advance(place, e.value(touch.subscript), touch.stride)
    if touch.exact:
        _within_arrays(e, touch, place)
    if writes and Promise.INITIALISES not in op.promises:
        _keeps_const(e, targets, place)
    forbidden = Promise.WRITES_NOTHING if writes else Promise.READS_NOTHING
    if forbidden in op.promises and not any(root.in_pure_call or root.is_fixed for root in targets):
        e.warn_if(None, layout.IMPURE, e.site("write" if writes else "read"), memory=place.owner)
    if touch.exact and e.plan.in_family and any(root.space in (t.GLOBAL, t.GENERIC) for root in targets):
        _among_kernels(e, op, touch, place)
    if touch.exact and not e.provenance.copied.isdisjoint(targets):
        if writes:
            near = e.setting("copies.count").nonzero
        else:
            last = e.address_of(place).value + (touch.size - 1) - e.setting("copies.first_pending")
            near = last.test("ult", e.setting("copies.pending_span") + (touch.size - 1))
        with e.b.when(near, rarely=True), e.in_runtime():
            site = e.site("write" if writes else "read")
            e.b.call(copies.keep_clear, e.core, place.owner or 0, place.value, touch.size, writes, site)
