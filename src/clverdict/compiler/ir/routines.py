"""Joins a kernel and the helpers that stay functions into one `Function`.

A helper becomes one `Routine` for each way in which it is called, as far as any check can tell the ways apart: which
arrays its pointers lie in, and which shared memory they lead to. Its parameters and its result are variables, which
the caller sets and gets. So an analysis that ignores the order of statements needs to know nothing of calls.
"""

from collections import Counter
from collections.abc import Hashable
from itertools import compress
from typing import NamedTuple

from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.arrays import base_of, enclosures, is_inside
from clverdict.compiler.ir.flatten import Flattener, Postponed
from clverdict.compiler.ir.model import (
    Address,
    Enclosure,
    Enter,
    Function,
    Op,
    Received,
    Root,
    Routine,
    Use,
    Value,
    Variable,
)
from clverdict.compiler.ir.procedures import Procedure
from clverdict.compiler.ir.simplify import simplify

MOST_SPECIALISED = 8
"""After so many routines of one helper, calls share one whatever memory they pass. That only costs speed."""


class _Pointer(NamedTuple):
    """What a routine knows of a pointer that it takes."""

    shared: Root | None
    is_inside: bool
    arrays: tuple[Hashable, ...]


def _shared_root(pointer: Value) -> Root | None:
    base = base_of(pointer)
    if isinstance(base, Received):
        return base.shared
    return base.root if isinstance(base, Address) and base.root.space != t.PRIVATE else None


def _known_of(pointer: Value, with_root: bool) -> _Pointer:
    arrays = tuple((one.array, one.inner, one.direct, one.distance == 0) for one in enclosures(pointer))
    return _Pointer(_shared_root(pointer) if with_root else None, is_inside(pointer), arrays)


def _way_of(call: Postponed, with_roots: bool) -> Hashable:
    pointers = tuple(_known_of(arg, with_roots) for arg in call.args if arg.type.kind == "pointer")
    return call.procedure, call.purity, call.is_used, call.type, tuple(arg.type for arg in call.args), pointers


def _passed(call: Postponed) -> list[Value]:
    """The arguments, each after the starts of the arrays that it points into the middle of."""
    return [value for arg in call.args for value in (*(one.start for one in enclosures(arg) if one.distance != 0), arg)]


def _receive(call: Postponed, with_roots: bool) -> tuple[list[Received], list[Value]]:
    """The ops that get what is `_passed`, and those of them that stand for the arguments."""
    received: list[Received] = []

    def take(value: Value) -> Received:
        received.append(Received("get", value.type, [], variable=Variable("", value.type, always_set=True)))
        return received[-1]

    arguments: list[Value] = []
    for arg in call.args:
        arrays = enclosures(arg)
        starts = [None if one.distance == 0 else take(one.start) for one in arrays]
        arguments.append(own := take(arg))
        own.shared, own.is_inside = _shared_root(arg) if with_roots else None, is_inside(arg)
        own.enclosures = tuple(
            Enclosure(one.array, one.inner, start or own, one.direct, None if start else 0)
            for one, start in zip(arrays, starts, strict=True)
        )
    return received, arguments


def _drop_unread(part: Function) -> set[Op]:
    """Removes the ops that get a variable for nobody, and returns them."""
    ops = [op for block in part.blocks for op in block.ops]
    read = {arg for op in ops for arg in op.args}
    read.update(one.start for op in ops if isinstance(op, Received) for one in op.enclosures)
    unread = {op for op in ops if op.code == "get" and op not in read}
    for block in part.blocks if unread else ():
        block.ops = [op for op in block.ops if op not in unread]
    return unread


class Joiner:
    def __init__(self, flattener: Flattener) -> None:
        self._flattener = flattener
        self._routines: dict[Hashable, Routine] = {}
        self._wanted: dict[Routine, list[bool]] = {}
        """Which of the `_passed` values it reads."""
        self._counts: Counter[Procedure] = Counter()
        self._parts: list[Function] = []
        self.procedures: dict[Routine, Procedure] = {}

    def _routine(self, call: Postponed) -> Routine:
        key = _way_of(call, with_roots := True)
        if key not in self._routines and self._counts[call.procedure] >= MOST_SPECIALISED:
            key = _way_of(call, with_roots := False)
        if key not in self._routines:
            self._counts[call.procedure] += 1
            received, arguments = _receive(call, with_roots)
            result = None if call.type is t.VOID else Variable("", call.type, always_set=True)
            part = self._flattener.helper(call, received, arguments, result)
            self._complete(part)
            unread = _drop_unread(part)
            routine = Routine(part.blocks, [one.variable for one in received if one not in unread], result)
            self._wanted[routine] = [one not in unread for one in received]
            for exclusion in part.exclusions:
                exclusion.routine = routine
            self._routines[key], self.procedures[routine] = routine, call.procedure
            self._parts.append(part)
        return self._routines[key]

    def _lowered(self, call: Postponed) -> list[Op]:
        routine, at = self._routine(call), call.location
        pairs = zip(routine.parameters, compress(_passed(call), self._wanted[routine]), strict=True)
        sets = {variable: Use("set", t.VOID, [value], at, variable=variable) for variable, value in pairs}
        ops: list[Op] = [*sets.values(), Enter("enter", t.VOID, [], at, routine=routine, sets=sets)]
        return [*ops, Use("get", call.type, [], at, variable=routine.result)] if routine.result else ops

    def _complete(self, part: Function) -> None:
        simplify(part)
        ops = (op for block in part.blocks for op in block.ops)
        lowered: dict[Value, list[Op]] = {op: self._lowered(op) for op in ops if isinstance(op, Postponed)}
        for block in part.blocks if lowered else ():
            block.ops = [new for op in block.ops for new in lowered.get(op, (op,))]
            for op in block.ops:
                op.args = [lowered[arg][-1] if arg in lowered else arg for arg in op.args]

    def join(self, kernel: Function) -> Function:
        self._complete(kernel)
        if self._routines:
            _drop_unread(kernel)
        parts = [kernel, *self._parts]
        return Function(
            [block for part in parts for block in part.blocks],
            list(dict.fromkeys(root for part in parts for root in part.roots)),
            kernel.arguments,
            [exclusion for part in parts for exclusion in part.exclusions],
            list(self._routines.values()),
            kernel.is_logged,
        )
