"""Integer functions."""

import re
from collections.abc import Sequence

from clverdict.compiler.builtins.table import Builtin
from clverdict.compiler.emit.builder import V
from clverdict.compiler.emit.operations import open_if
from clverdict.compiler.emit.values import Kit, Pure
from clverdict.compiler.ir import types as t


def _signed(k: Kit, name: str, x: V, y: V) -> V:
    return x.intrinsic(("u" if k.unsigned else "s") + name, y)


def _doubled(k: Kit, x: V) -> V:
    return x.resize(t.integer(2 * x.type.scalar.bits), not k.unsigned)


def _halved(k: Kit, x: V) -> V:
    return x.binary("lshr" if k.unsigned else "ashr", 1)


def _mul_hi(k: Kit, x: V, y: V) -> V:
    return (_doubled(k, x) * _doubled(k, y) >> x.type.scalar.bits).resize(x.type.scalar)


def saturate(x: V, unsigned: bool, target: t.Type, target_unsigned: bool) -> V:
    """Clamps to the range of the target, then converts."""
    bits, top = x.type.scalar.bits, (1 << target.bits - (not target_unsigned)) - 1
    if top < (1 << bits - (not unsigned)) - 1:
        x = x.intrinsic("umin" if unsigned else "smin", top)
    if not unsigned and (target_unsigned or target.bits < bits):
        x = x.intrinsic("smax", 0 if target_unsigned else -top - 1)
    return x.resize(target, not unsigned)


def _beyond_24_bits(k: Kit, result: V, args: Sequence[V], slacks: Sequence[V]) -> V:
    x, y = (arg if k.unsigned else arg + (1 << 23) for arg in args[:2])
    return open_if(((x | y) >> 24).nonzero)


def _clamps_backwards(k: Kit, result: V, args: Sequence[V], slacks: Sequence[V]) -> V:
    return open_if(args[1].test("ugt" if k.unsigned else "sgt", args[2]))


def _no(k: Kit) -> V:
    return k.b.const(t.BOOL, 0)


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
        extra=_clamps_backwards,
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
    Pure("mul24", lambda k, x, y: x * y, extra=_beyond_24_bits),
    Pure("mad24", lambda k, x, y, z: x * y + z, extra=_beyond_24_bits),
)
PURE = {pure.name: pure for pure in _TABLE}


def find(name: str) -> Builtin | None:
    """The intrinsics come from clang's own `__builtin_` functions."""
    if intrinsic := re.match(r"llvm\.(abs|ctlz|cttz)\.", name):  # their flag would allow poison
        return Pure(intrinsic[0], lambda k, x, _: x.intrinsic(intrinsic[1], _no(k)))
    if plain := re.match(r"llvm\.(bswap|bitreverse|ctpop|fsh[lr]|[su]m(?:in|ax)|[su](?:add|sub)\.sat)\.", name):
        return Pure(plain[0], lambda k, x, *others: x.intrinsic(plain[1], *others))
    return PURE.get(name)
