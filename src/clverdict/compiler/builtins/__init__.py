"""The built-in functions of OpenCL C, found by name and generated on demand."""

import inspect
from collections.abc import Callable
from functools import cache

from clverdict.compiler import Unsupported
from clverdict.compiler.builtins import (
    atomics,
    ballots,
    blocks,
    convert,
    enqueue,
    geometric,
    groups,
    images,
    integers,
    maths,
    media,
    moves,
    pipes,
    printf,
    reductions,
    relational,
    shuffles,
    spirv,
    work_items,
)
from clverdict.compiler.builtins.table import Builtin, Special, is_unsigned
from clverdict.compiler.emit.domains import Computation
from clverdict.compiler.emit.emitter import Emitter
from clverdict.compiler.emit.values import Across, Pure, Shadowed
from clverdict.compiler.ir.model import Call
from clverdict.compiler.ir.provenance import Touch
from clverdict.compiler.ir.types import VOID

_OF_GROUPS = (ballots, blocks, groups, pipes, reductions, shuffles)
_FAMILIES = (*_OF_GROUPS, atomics, enqueue, geometric, images, media, moves, printf, relational, spirv, work_items)


@cache
def _find(name: str, real: bool) -> Builtin | None:
    """`real` says that the first argument is floating-point: `min` is two functions."""
    families = (maths if real or name == "nan" else integers, *_FAMILIES)
    return convert.find(name, real) or next((found for family in families if (found := family.find(name))), None)


def is_known(name: str) -> bool:
    return bool(_find(name, False) or _find(name, True))


@cache
def _takes(define: Callable[..., object], count: int) -> bool:
    try:
        inspect.signature(define).bind(*range(1 + count))
    except TypeError:
        return False
    return True


def _fits(found: Builtin, op: Call) -> bool:
    """clang passes on whatever a source declares, such as a built-in's name with other parameters."""
    named = op.callee.pointees
    if named and len(named) != len(op.args) and named != (VOID,):
        return False
    if isinstance(found, Special):
        takes = _takes(found.emit, len(op.args))
        return takes and all(touch.pointer.type.kind == "pointer" for touch in found.touches(op))
    numbers = all(value.type.scalar.kind in ("int", "float") for value in (op, *op.args))
    return bool(op.args) and numbers and _takes(found.define, len(op.args))


def _builtin(op: Call) -> Builtin:
    found = _find(op.callee.name, bool(op.args) and op.args[0].type.is_float)
    if not found:
        raise Unsupported(f"the function {op.callee.name}")
    if not _fits(found, op):
        raise Unsupported(f"{op.callee.name} is declared with other parameters than the built-in has")
    return found


def synchronises(name: str) -> bool:
    found = next(filter(None, (family.find(name) for family in _OF_GROUPS)), None)
    return bool(found and found.resume)


def touches(op: Call) -> list[Touch]:
    return found.touches(op) if isinstance(found := _builtin(op), Special) else []


def describe(op: Call) -> Computation | None:
    found = _builtin(op)
    return found.computation if isinstance(found, Special) else Computation(found.domains, isinstance(found, Pure))


def emit(e: Emitter, op: Call) -> Shadowed | None:
    found, args = _builtin(op), [e.value(arg) for arg in op.args]
    for arg in () if op.callee.name.startswith("llvm.") or op.code == "resume" else args:
        if arg.value.type.kind != "vector":
            e.taken_as_written(arg)
    if isinstance(found, Pure):
        return e.pure(found, op.type, args, is_unsigned(e))
    if isinstance(found, Across):
        return e.across(found, op.type, args)
    return found.resume(e, *args) if op.code == "resume" and found.resume else found.emit(e, *args)
