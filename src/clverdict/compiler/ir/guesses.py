"""Finds the plain read with which a compare-exchange loop begins, and makes it a relaxed atomic one.

    uint seen = *p, want;
    do { want = seen; seen = atomic_cmpxchg(p, want, f(want)); } while (seen != want);

Such a read is only a *guess*. If the exchange succeeds, the word held that very value. If it fails, nothing that came
from the read is used again, and the exchange is tried anew. To prove both, the code after the read is followed along
every path, on the supposition that the exchange fails. A read whose value can reach anything else stays plain, and so
does one that takes too long to follow. A guess still races with every plain write.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.arrays import unmarked
from clverdict.compiler.ir.model import (
    Access,
    Address,
    Block,
    Bulk,
    Call,
    Callee,
    Compare,
    Constant,
    Enter,
    Function,
    Offset,
    Op,
    Root,
    Use,
    Value,
    Variable,
)
from clverdict.compiler.ir.provenance import Provenance, Touch
from clverdict.compiler.runtime.layout import READ

GUESS = "atomic.guess"
"""The built-in that takes the read's place. No source can name it."""
MOST_STEPS = 50_000
EQUAL, UNEQUAL = ("eq", "oeq", "ueq"), ("ne", "one", "une")
Holder = Op | Variable | Root


class _Is(Enum):
    GUESS = auto()
    """The very bits that were read."""
    DERIVED = auto()
    ANSWER = auto()
    """The bits that the failed exchange found instead."""


Mark = _Is | bool | None
"""A truth value is what follows from the failure. None is a value that owes nothing to the guess."""
_TAINTED = (_Is.GUESS, _Is.DERIVED)


class _Stage(Enum):
    TRYING = auto()
    STEERED = auto()
    """Still trying, on a path that the guess has chosen."""
    FAILED = auto()
    NOTICED = auto()
    """A branch has seen the failure."""
    RETRIED = auto()


class _Escapes(Exception):
    """The value is more than a guess."""


@dataclass
class _Path:
    marks: dict[Holder, Mark]
    stage: _Stage = _Stage.TRYING
    has_moved: bool = False
    """Something that the address was computed from has changed."""

    def of(self, value: Value | Holder) -> Mark:
        if isinstance(value, Constant):
            return bool(value.lanes[0]) if value.type.kind == "int" and value.lanes[0] in (0, 1) else None
        return None if isinstance(value, Address) else self.marks.get(value)

    def put(self, holder: Holder, mark: Mark) -> None:
        if mark is None:
            self.marks.pop(holder, None)
        else:
            self.marks[holder] = mark

    def holds_taint(self, kind: type) -> bool:
        return any(mark in _TAINTED and isinstance(holder, kind) for holder, mark in self.marks.items())


def _is_exchange(op: Op) -> bool:
    return isinstance(op, Call) and ("cmpxchg" in op.callee.name or "compare_exchange" in op.callee.name)


def _spelling(value: Value, inputs: set[Variable | Root], depth: int = 10) -> Hashable:
    """Equal for two values that are computed alike. They are equal unless one of the `inputs` changes between them."""
    value = unmarked(value)
    if isinstance(value, Constant):
        return value.lanes
    if isinstance(value, Address):
        inputs.add(value.root)
        return value.root, value.offset
    if isinstance(value, Use):
        inputs.add(value.variable)
        return value.variable
    if not depth or not value.args or (isinstance(value, Call) and not value.callee.name.startswith("get_")):
        return value
    operands = tuple(_spelling(arg, inputs, depth - 1) for arg in value.args)
    if isinstance(value, Offset):
        return (value.constant, value.scales, operands) if value.constant or value.scales else operands[0]
    return value.callee.name if isinstance(value, Call) else value.code, operands


def _computed(op: Op, marks: list[Mark]) -> Mark:
    """The mark of an operation that has no effect."""
    if op.code in ("bitcast", "freeze") or (op.code in ("zext", "trunc") and isinstance(marks[0], bool)):
        return marks[0]
    are_truths = all(isinstance(mark, bool) for mark in marks)
    if isinstance(op, Compare) and op.predicate in EQUAL + UNEQUAL:
        if are_truths or set(marks) == {_Is.GUESS, _Is.ANSWER}:
            return (marks[0] == marks[1]) == (op.predicate in EQUAL)
    elif op.code == "xor" and op.type is t.BOOL and isinstance(marks[0], bool) and isinstance(op.args[1], Constant):
        return marks[0] != bool(op.args[1].lanes[0])
    return _Is.DERIVED if any(mark in _TAINTED for mark in marks) else None


class _Code:
    """What all reads of one function are followed through."""

    def __init__(self, function: Function, provenance: Provenance) -> None:
        self.provenance = provenance
        self.touches: defaultdict[Op, list[Touch]] = defaultdict(list)
        for op, touch in (pair for pairs in provenance.touches.values() for pair in pairs):
            self.touches[op].append(touch)
        homes = {op: block for block in function.blocks for op in block.ops}
        operands = ((arg, home) for op, home in homes.items() for arg in op.args if isinstance(arg, Op))
        self.lasting = {arg for arg, home in operands if homes.get(arg) is not home}
        """The values that are used outside their block."""
        self.routines = {block: routine for routine in function.routines for block in routine.blocks}


class _Following:
    def __init__(self, code: _Code, read: Access) -> None:
        self._code, self._read, self._inputs = code, read, set[Variable | Root]()
        self._address = _spelling(read.args[0], self._inputs)
        self._is_retried = False

    def _assign(self, path: _Path, holder: Variable | Root, mark: Mark, is_whole: bool) -> None:
        is_tainted = mark in _TAINTED or (not is_whole and path.of(holder) in _TAINTED)
        if path.stage is _Stage.STEERED and not is_tainted:
            mark = _Is.DERIVED
        elif not is_whole:
            mark = _Is.DERIVED if is_tainted else None
        path.put(holder, mark)
        path.has_moved |= holder in self._inputs

    def _whole(self, touch: Touch) -> Root | None:
        """The private variable of which it touches all."""
        root = self._code.provenance.only(touch.pointer)
        return root if root and root.space == t.PRIVATE and root.size == touch.length else None

    def _fetched(self, path: _Path, touch: Touch) -> Mark:
        if root := self._whole(touch):
            return path.of(root)
        targets = self._code.provenance.targets(touch.pointer)
        return _Is.DERIVED if any(path.of(root) in _TAINTED for root in targets) else None

    def _access(self, path: _Path, op: Op) -> None:
        """Any operation on memory but the exchange."""
        touches = self._code.touches[op]
        if any(path.of(touch.pointer) in _TAINTED for touch in touches):
            raise _Escapes
        marks = [self._fetched(path, touch) for touch in touches if touch.kind == READ]
        marks += (path.of(arg) for arg in op.args if arg.type.kind != "pointer")
        is_move = isinstance(op, Access) or (isinstance(op, Bulk) and op.code == "copy")
        mark = marks[0] if is_move and marks else _Is.DERIVED if any(one in _TAINTED for one in marks) else None
        path.put(op, mark)
        for touch in (touch for touch in touches if touch.kind != READ):
            for root in self._code.provenance.targets(touch.pointer):
                if root.space == t.PRIVATE:
                    self._assign(path, root, mark, self._whole(touch) is root)
                elif mark in _TAINTED or path.stage is _Stage.STEERED:
                    raise _Escapes

    def _exchange(self, path: _Path, op: Op) -> None:
        """One on the word that was read. It fails, unless it is the second try."""
        kept = self._code.provenance.only(op.args[1]) if op.args[1].type.kind == "pointer" else None
        expected = path.of(kept or op.args[1])
        if path.stage in (_Stage.TRYING, _Stage.STEERED) and expected is _Is.GUESS:
            path.stage = _Stage.FAILED
            path.put(kept or op, _Is.ANSWER)
            if kept:
                path.put(op, False)
        elif path.stage is _Stage.NOTICED and expected not in _TAINTED and path.of(op.args[2]) not in _TAINTED:
            path.stage, self._is_retried = _Stage.RETRIED, True
            path.marks = {holder: mark for holder, mark in path.marks.items() if mark in _TAINTED}
        else:
            self._access(path, op)

    def _step(self, path: _Path, op: Op) -> None:
        marks = [path.of(arg) for arg in op.args]
        if isinstance(op, Use) and op.code == "get":
            path.put(op, path.of(op.variable))
        elif isinstance(op, Use) and op.code == "set":
            self._assign(path, op.variable, marks[0], op.lanes is None)
        elif isinstance(op, Use):
            path.put(op.variable, None)
        elif op.code in ("begin", "end") and isinstance(op.args[0], Address):
            path.put(op.args[0].root, None)
        elif _is_exchange(op) and not path.has_moved and _spelling(op.args[0], set()) == self._address:
            self._exchange(path, op)
        elif op in self._code.touches:
            self._access(path, op)
        elif isinstance(op, Enter) or op.code == "sync" or (isinstance(op, Call) and op.callee.name == "printf"):
            marks += map(path.of, op.sets) if isinstance(op, Enter) else ()
            if path.stage is _Stage.STEERED or path.holds_taint(Root) or any(mark in _TAINTED for mark in marks):
                raise _Escapes
        else:
            path.put(op, _computed(op, marks))

    def _successors(self, path: _Path, block: Block) -> tuple[Block, ...]:
        last = block.ops[-1]
        if last.code == "ret":
            routine = self._code.routines.get(block)
            is_returned = routine and (
                path.holds_taint(Root) or (routine.result and path.of(routine.result) in _TAINTED)
            )
            if is_returned or path.stage is _Stage.STEERED:
                raise _Escapes
        test = path.of(last.args[0]) if last.args and last.code in ("br", "switch") else None
        if test in _TAINTED:
            if path.stage not in (_Stage.TRYING, _Stage.STEERED):
                raise _Escapes
            path.stage = _Stage.STEERED
        elif isinstance(test, bool) and last.code == "br":
            if path.stage is _Stage.FAILED and not isinstance(last.args[0], Constant):
                path.stage = _Stage.NOTICED
            return (last.targets[not test],)
        return last.targets

    def is_guess(self, home: Block) -> bool:
        pending = [(home, home.ops.index(self._read) + 1, _Path({self._read: _Is.GUESS}))]
        seen, steps = set[Hashable](), 0
        while pending:
            block, first, path = pending.pop()
            try:
                for op in block.ops[first:]:
                    self._step(path, op)
                successors = self._successors(path, block)
            except _Escapes:
                return False
            if (steps := steps + len(block.ops)) > MOST_STEPS:
                return False
            marks = {
                one: mark for one, mark in path.marks.items() if not isinstance(one, Op) or one in self._code.lasting
            }
            if path.stage is _Stage.RETRIED:
                marks = {one: mark for one, mark in marks.items() if mark in _TAINTED}
            for successor in successors if marks or path.stage is not _Stage.RETRIED else ():
                if (state := (successor, path.stage, path.has_moved, frozenset(marks.items()))) not in seen:
                    seen.add(state)
                    pending.append((successor, 0, replace(path, marks=dict(marks))))
        return self._is_retried


def _candidates(function: Function) -> Iterator[tuple[Block, Access]]:
    """The reads of a whole word that is compare-exchanged somewhere."""
    exchanges = (op for block in function.blocks for op in block.ops if isinstance(op, Call) and _is_exchange(op))
    words = {(_spelling(op.args[0], set()), op.callee.pointee(0).size) for op in exchanges}
    for block in function.blocks if words else ():
        reads = (op for op in block.ops if isinstance(op, Access) and op.type.kind in ("int", "float"))
        yield from ((block, op) for op in reads if (_spelling(op.args[0], set()), op.type.size) in words)


def make_guesses_atomic(function: Function, touches: Callable[[Call], list[Touch]]) -> None:
    if not (candidates := list(_candidates(function))):
        return
    code = _Code(function, Provenance(function, touches, ()))
    atomics: dict[Value, Op] = {
        read: Call("builtin", read.type, read.args, read.location, callee=Callee(GUESS, (False,), (read.type,)))
        for block, read in candidates
        if _Following(code, read).is_guess(block)
    }
    for block in function.blocks if atomics else ():
        block.ops = [atomics.get(op, op) for op in block.ops]
        for op in block.ops:
            op.args = [atomics.get(arg, arg) for arg in op.args]
