"""Marks where a function's statements begin, for code that logs them.

clang keeps no value in a register from one statement to the next, so a statement ends where none is live. That keeps
one of several lines whole, and parts several on one line. In SPIR-V, which may be optimised, each line is a statement.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from clverdict.compiler.frontend import KERNEL_BODY
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.body import Instruction, Invoke
from clverdict.compiler.ir.model import Activation, Address, Echo, Location, Op, Statement, StatementKind, Step, Value
from clverdict.compiler.ir.procedures import Procedure
from clverdict.compiler.ir.variables import RETURNED

_CLEANUP = "%cleanup.dest.slot"
"""clang's variable for where to go on once a scope's variables have ended."""
_WITHIN_EXPRESSION = ("land.", "lor.", "cond.")
"""The labels of the parts of `&&`, `||` and `?:`."""
_NO_VALUES = ("%this1",)


class _Span(NamedTuple):
    start: Op
    first: Location
    last: Location
    kind: StatementKind


def _runs_in_c(source: Procedure) -> Iterator[list[Instruction]]:
    listed = [(label, one) for label, block in source.blocks.items() for one in block]
    values = {one.name: at for at, (_, one) in enumerate(listed) if one.op.code != "alloca"}
    last_use = {operand: at for at, (_, one) in enumerate(listed) for operand in one.operands if operand in values}
    run, live_until = list[Instruction](), -1
    for at, (label, one) in enumerate(listed):
        goes_on = one is source.blocks[label][0] and label.startswith(_WITHIN_EXPRESSION)
        if run and at > live_until and not goes_on:
            yield run
            run = []
        run.append(one)
        if one.name not in _NO_VALUES:
            live_until = max(live_until, last_use.get(one.name, at))
    yield run


def _runs_by_line(source: Procedure) -> Iterator[list[Instruction]]:
    for block in source.blocks.values():
        start = 0
        for at, one in enumerate(block):
            if one.op.location[:2] != block[start].op.location[:2]:
                yield block[start:at]
                start = at
        yield block[start:]


def _does_something(one: Instruction) -> bool:
    is_lifetime = isinstance(one.op, Invoke) and one.op.symbol.startswith("llvm.lifetime")
    return bool(one.op.location.line) and not is_lifetime and one.op.code not in ("alloca", "unreachable")


def _span(run: list[Instruction]) -> _Span | None:
    real = list(filter(_does_something, run))
    if not real or _CLEANUP in real[0].operands:
        return None
    places = [one.op.location for one in real if one.op.location.file == real[0].op.location.file]
    kind: StatementKind = "plain"
    if len(real[-1].labels) > 1:
        kind = "branch"
    elif real[0].op.code == "br":
        kind = "jump"
    return _Span(run[0].op, min(places, key=lambda at: at[1:3]), max(places, key=lambda at: at[1:3]), kind)


@lru_cache(maxsize=256)
def _spans(source: Procedure) -> dict[Op, _Span]:
    """For each instruction that is part of a statement."""
    runs = () if source.is_stub else _runs_in_c(source) if source.is_from_c else _runs_by_line(source)
    return {one.op: span for run in runs if (span := _span(run)) for one in run}


class Marker:
    """Marks one call of a function while it is inlined."""

    def __init__(self, source: Procedure, caller: Statement | None, add: Callable[[Op], Op]) -> None:
        self._source, self._add, self._spans = source, add, _spans(source)
        self._activation = Activation(source.unit, source.name, source.shown.removeprefix(KERNEL_BODY), caller, {})
        self._statements: dict[Op, Statement] = {}

    def statement_of(self, op: Op) -> Statement | None:
        if not (span := self._spans.get(op)):
            return None
        if span.start not in self._statements:
            self._statements[span.start] = Statement(self._activation, span.first, span.last, span.kind)
        return self._statements[span.start]

    def before(self, op: Op, is_call: bool) -> None:
        if statement := self.statement_of(op):
            if self._spans[op].start is op:
                self._add(Step("step", t.VOID, [], statement.first, statement=statement, phase="begin"))
            if is_call:
                self._add(Step("step", t.VOID, [], statement.first, statement=statement, phase="call"))

    def after_call(self, op: Op) -> None:
        if statement := self.statement_of(op):
            self._add(Step("step", t.VOID, [], statement.first, statement=statement, phase="return"))

    def close(self, names: dict[str, Value]) -> None:
        """Notes the memory behind the function's variables."""
        holders = {name: value for name, value in names.items() if isinstance(value, Address)}
        for parameter in self._source.parameters:
            if parameter.attributes.is_result and parameter.name in holders:
                holders[RETURNED] = holders[parameter.name]
        self._activation.holders |= holders

    def note_result(self, result: Value, holder: Address) -> None:
        self._activation.holders[RETURNED] = holder
        self._add(Echo("echo", t.VOID, [holder, result], of="store", accessed=result.type))
