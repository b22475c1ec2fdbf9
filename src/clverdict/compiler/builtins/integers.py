"""Integer functions."""

import re
from functools import reduce

from clverdict.compiler.builtins.table import Builtin, Special, is_unsigned
from clverdict.compiler.emit.builder import Register
from clverdict.compiler.emit.emitter import Emitter
from clverdict.compiler.emit.operations import OPERATIONS
from clverdict.compiler.emit.values import Domain, Kit, Pure, Shadowed
from clverdict.compiler.ir import types as t
from clverdict.findings.facts.builtins import Breach


def _signed(k: Kit, name: str, x: Register, y: Register) -> Register:
    return x.intrinsic(("u" if k.unsigned else "s") + name, y)


def _doubled(k: Kit, x: Register) -> Register:
    return x.resize(t.integer(2 * x.type.scalar.bits), not k.unsigned)


def _halved(k: Kit, x: Register) -> Register:
    return x.binary("lshr" if k.unsigned else "ashr", 1)


def _mul_hi(k: Kit, x: Register, y: Register) -> Register:
    return (_doubled(k, x) * _doubled(k, y) >> x.type.scalar.bits).resize(x.type.scalar)


def saturate(x: Register, unsigned: bool, target: t.Type, target_unsigned: bool) -> Register:
    """Clamps to the range of the target, then converts."""
    bits, top = x.type.scalar.bits, (1 << target.bits - (not target_unsigned)) - 1
    if top < (1 << bits - (not unsigned)) - 1:
        x = x.intrinsic("umin" if unsigned else "smin", top)
    if not unsigned and (target_unsigned or target.bits < bits):
        x = x.intrinsic("smax", 0 if target_unsigned else -top - 1)
    return x.resize(target, not unsigned)


def _beyond_24_bits(k: Kit, *args: Register) -> Register:
    x, y = (arg if k.unsigned else arg + (1 << 23) for arg in args[:2])
    return ((x | y) >> 24).nonzero


def _sum_overflows(k: Kit, x: Register, y: Register, z: Register) -> Register:
    product = x * y
    total = product + z
    return ((product ^ total) & (z ^ total) & (0 if k.unsigned else -1)).test("slt", 0)


def _beyond_word(k: Kit, *args: Register) -> Register:
    offset, count = (arg.resize(t.I64) for arg in args[-2:])
    return (offset + count).test("ugt", k.result.scalar.bits)


def _field(like: Register, offset: Register, count: Register) -> tuple[Register, Register, Register]:
    """The offset, the count of bits above a field that starts at 0, and that field's mask."""
    last = like.type.scalar.bits - 1
    above = (-count.resize(like.type.scalar)) & last
    return offset.resize(like.type.scalar) & last, above, count.nonzero.choose(like.like(-1) >> above, 0)


def _insert(k: Kit, base: Register, insert: Register, offset: Register, count: Register) -> Register:
    start, _, mask = _field(base, offset, count)
    return base & ~(mask << start) | (insert & mask) << start


def _extract(signed: bool) -> Pure:
    def define(k: Kit, base: Register, offset: Register, count: Register) -> Register:
        start, above, mask = _field(base, offset, count)
        field = base >> start & mask
        return (field << above).binary("ashr", above) if signed else field

    return Pure(f"bitfield_extract_{'signed' if signed else 'unsigned'}", define, bits="moved", domains=_IN_WORD)


def _dot(unsigned: tuple[bool, bool] | None) -> Special:
    """`unsigned` is for the packed forms, whose names give the signs."""

    def emit(e: Emitter, a: Shadowed, b: Shadowed, *sum_so_far: Shadowed) -> Shadowed:
        signs, quad = unsigned or (is_unsigned(e, 0), is_unsigned(e, 1)), t.vector(t.I32, 4)
        wide = [
            e.operate("zext" if sign else "sext", e.bitcast(x, quad.of(t.I8)) if unsigned else x, kind=quad)
            for x, sign in zip((a, b), signs, strict=True)
        ]
        products = e.operate("mul", *wide)
        lanes = (e.move(lambda whole, lane=lane: whole[lane], products) for lane in range(4))
        total = reduce(lambda x, y: e.operate("add", x, y), lanes)
        return e.pure(PURE["add_sat"], t.I32, (total, *sum_so_far), all(signs)) if sum_so_far else total

    return Special(emit)


def _checked(sign: str, code: str, gives_flag: bool) -> Builtin:
    """One half of the pair that `__builtin_add_overflow` and its kin give. The reader takes the pair apart."""

    def overflows(k: Kit, x: Register, y: Register) -> Register:
        wide = [each.resize(t.integer(2 * x.type.bits), sign == "s") for each in (x, y)]
        return wide[0].binary(code, wide[1]).test("ne", x.binary(code, y).resize(wide[0].type, sign == "s"))

    return Pure(f"overflows.{sign}{code}", overflows) if gives_flag else OPERATIONS[code]


def _zero_if_flagged(k: Kit, x: Register, flag: Register) -> Register:
    return flag & x.test("eq", 0)


def _lowest_if_flagged(k: Kit, x: Register, flag: Register) -> Register:
    return flag & x.test("eq", 1 << x.type.scalar.bits - 1)


def _no(k: Kit) -> Register:
    return k.b.const(t.BOOL, 0)


_IN_24_BITS = (Domain(Breach.BEYOND_24_BITS, _beyond_24_bits),)
_IN_WORD = (Domain(Breach.FIELD_BEYOND_WORD, _beyond_word),)
_IN_ORDER = (Domain(Breach.EMPTY_RANGE, lambda k, x, low, high: low.test("ugt" if k.unsigned else "sgt", high)),)
_TABLE = (
    Pure("abs", lambda k, x: x if k.unsigned else x.intrinsic("abs", _no(k)), "monotone"),
    Pure("abs_diff", lambda k, x, y: _signed(k, "max", x, y) - _signed(k, "min", x, y)),
    Pure("add_sat", lambda k, x, y: _signed(k, "add.sat", x, y)),
    Pure("sub_sat", lambda k, x, y: _signed(k, "sub.sat", x, y)),
    Pure("hadd", lambda k, x, y: (x & y) + _halved(k, x ^ y)),
    Pure("rhadd", lambda k, x, y: (x | y) - _halved(k, x ^ y)),
    Pure("max", lambda k, x, y: _signed(k, "max", x, y), "monotone"),
    Pure("min", lambda k, x, y: _signed(k, "min", x, y), "monotone"),
    Pure(
        "clamp",
        lambda k, x, low, high: _signed(k, "min", _signed(k, "max", x, low), high),
        "monotone",
        domains=_IN_ORDER,
    ),
    Pure("clz", lambda k, x: x.intrinsic("ctlz", _no(k))),
    Pure("ctz", lambda k, x: x.intrinsic("cttz", _no(k))),
    Pure("popcount", lambda k, x: x.intrinsic("ctpop")),
    Pure("mul_hi", _mul_hi),
    Pure("mad_hi", lambda k, x, y, z: _mul_hi(k, x, y) + z),
    Pure(
        "mad_sat",
        lambda k, x, y, z: saturate(
            _doubled(k, x) * _doubled(k, y) + _doubled(k, z), k.unsigned, x.type.scalar, k.unsigned
        ),
    ),
    Pure("rotate", lambda k, x, by: x.intrinsic("fshl", x, by), bits="moved"),
    Pure(
        "upsample",
        lambda k, high, low: high.resize(k.result.scalar) << low.type.scalar.bits | low.resize(k.result.scalar),
        bits="joined",
    ),
    Pure("mul24", lambda k, x, y: x * y, domains=_IN_24_BITS),
    Pure("mad24", lambda k, x, y, z: x * y + z, domains=(*_IN_24_BITS, Domain(Breach.SUM_OVERFLOWS, _sum_overflows))),
    Pure("bitfield_insert", _insert, domains=_IN_WORD),
    _extract(signed=True),
    _extract(signed=False),
    Pure("bit_reverse", lambda k, x: x.intrinsic("bitreverse"), bits="moved"),
)
PURE = {pure.name: pure for pure in _TABLE}


def find(name: str) -> Builtin | None:
    """The intrinsics come from clang's own `__builtin_` functions."""
    if intrinsic := re.match(r"llvm\.(abs|ctlz|cttz)\.", name):
        domain = Domain(Breach.NO_RESULT, _lowest_if_flagged if intrinsic[1] == "abs" else _zero_if_flagged)
        return Pure(intrinsic[0], lambda k, x, _: x.intrinsic(intrinsic[1], _no(k)), domains=(domain,))
    if plain := re.match(r"llvm\.(bswap|bitreverse|ctpop|fsh[lr]|[su]m(?:in|ax)|[su](?:add|sub)\.sat)\.", name):
        return Pure(plain[0], lambda k, x, *others: x.intrinsic(plain[1], *others))
    if checked := re.fullmatch(r"llvm\.([su])(add|sub|mul)\.with\.overflow\.i\d+\.([01])", name):
        return _checked(checked[1], checked[2], checked[3] == "1")
    if dot := re.fullmatch(r"dot(?:_acc_sat)?(?:_4x8packed_([us])([us])_u?int)?", name):
        return _dot((dot[1] == "u", dot[2] == "u") if dot[1] else None)
    return PURE.get(name)
