"""Asks, as the gang runs, whether a value with no known step has one after all.

An address is mostly a shared base and a scaled index of 32 bits. The question is put to that index, which is cheaper,
and the optimiser then asks it once for all the addresses that are made from it.
"""

from typing import NamedTuple

from clverdict.compiler.emit.builder import Register
from clverdict.compiler.ir import types as t
from clverdict.compiler.lanes import WIDTH
from clverdict.compiler.lanes.listing import Instruction, Operand
from clverdict.compiler.lanes.values import Values, bits_of, wide_type


class Run(NamedTuple):
    first: Register
    """An integer, which means nothing unless some active lane follows it."""
    followers: Register
    """The mask of the lanes that have `first`, and the step for each lane before them."""


def _extended(inner: Run, step: int, kind: t.Type, signed: bool) -> Run:
    last = inner.first + (WIDTH - 1) * step
    wraps = last.test("slt" if signed else "ult", inner.first)
    return Run(inner.first.resize(kind, signed=signed), wraps.choose(inner.followers.like(0), inner.followers))


def _scales(one: Instruction) -> list[int] | None:
    """If it is the sum of its operands, each so many times."""
    if one.code in ("add", "inttoptr", "ptrtoint", "getelementptr"):
        sizes = {operand.type.size for operand in (one.result, *one.operands)}
        return [1, *(one.scales or [1])][: len(one.operands)] if len(sizes) == 1 else None
    by = one.operands[1].constant if one.code == "shl" else None
    return [1 << by] if by is not None and 0 <= by < one.type.bits else None


def _from_operands(values: Values, one: Instruction, step: int) -> Run | None:
    if one.code in ("zext", "sext") and one.operands[0].type is t.I32:
        return _extended(run_of(values, one.operands[0], step), step, one.type, one.code == "sext")
    terms = list(zip(one.operands, _scales(one) or (), strict=False))
    varying = [term for term in terms if values.shapes.step(term[0]) != 0]
    if len(varying) != 1 or not varying[0][1] or step % varying[0][1]:
        return None
    index, scale = varying[0]
    inner = run_of(values, index, step // scale)
    shared = (values.scalar(each).cast("ptrtoint", inner.first.type) * by for each, by in terms if each != index)
    return Run(sum(shared, inner.first * scale), inner.followers)


def run_of(values: Values, value: Operand, step: int) -> Run:
    """The step is positive."""
    one = values.shapes.definitions.get(value.ref)
    if one and (found := _from_operands(values, one, step)):
        return found
    wide = values.b.op(f"freeze {values.wide(value)}", wide_type(value.type))
    return Run(first := wide[0], bits_of(wide.test("eq", values.spread(first, step))))
