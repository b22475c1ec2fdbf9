"""The built-in functions of OpenCL C, found by name and generated on demand."""

from functools import cache

from clverdict.compiler import Unsupported
from clverdict.compiler.builtins import (
    atomics,
    convert,
    geometric,
    groups,
    images,
    integers,
    maths,
    moves,
    printf,
    relational,
    work_items,
)
from clverdict.compiler.builtins.table import Builtin, Special, is_unsigned
from clverdict.compiler.emit.emitter import Emitter
from clverdict.compiler.emit.values import Across, Pure, Val
from clverdict.compiler.ir.model import Op
from clverdict.compiler.ir.provenance import Touch

_FAMILIES = (atomics, convert, geometric, groups, images, moves, printf, relational, work_items)


@cache
def _find(name: str, real: bool) -> Builtin | None:
    """`real` says that the first argument is floating-point: `min` is two functions."""
    tables = (maths, integers) if real or name == "nan" else (integers,)
    return next((found for family in (*tables, *_FAMILIES) if (found := family.find(name))), None)


def _builtin(op: Op) -> Builtin:
    found = _find(op.detail.name, bool(op.args) and op.args[0].type.is_float)
    if not found:
        raise Unsupported(f"the function {op.detail.name}")
    return found


def synchronises(name: str) -> bool:
    return groups.find(name) is not None


def touches(op: Op) -> list[Touch]:
    return found.touches(op) if isinstance(found := _builtin(op), Special) else []


def emit(e: Emitter, op: Op) -> Val | None:
    found, args = _builtin(op), [e.value(arg) for arg in op.args]
    if isinstance(found, Pure):
        return e.pure(found, op.type, args, is_unsigned(e))
    if isinstance(found, Across):
        return e.across(found, op.type, args)
    return found.resume(e, *args) if op.code == "resume" and found.resume else found.emit(e, *args)
