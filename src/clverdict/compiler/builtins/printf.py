"""`printf`. A call only records its arguments; the reference checks the format and makes the text afterwards.

A record is the site, the group, the work-item, whether any argument is uncertain, and then one word for each lane of
each argument. A pointer takes two: its allocation and its offset.
"""

from clverdict.compiler.builtins.table import Builtin, Special
from clverdict.compiler.emit.emitter import Emitter
from clverdict.compiler.emit.values import Shadowed
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.model import Address, Value
from clverdict.compiler.plan import POINTER, REAL, WHOLE
from clverdict.compiler.runtime import faults
from clverdict.findings.latitude import Latitude


def _is_literal(value: Value) -> bool:
    return isinstance(value, Address) and not value.offset and value.root.is_literal


def _emit(e: Emitter, *args: Shadowed) -> Shadowed:
    b, kinds, words = e.b, [], []
    uncertain = b.call(faults.is_doubted, e.core) if e.judging else b.const(t.BOOL, 0)
    for arg, given in zip(args, e.op.args, strict=True):
        kind = arg.value.type
        e.use(arg, "printf")
        uncertain = uncertain | arg.slack.any if arg.slack else uncertain
        kinds += [POINTER if arg.owner else REAL if kind.is_float else WHOLE, kind.scalar.bits, kind.count]
        kinds.append(int(_is_literal(given)))
        words += [arg.owner] if arg.owner else []
        words += arg.value.resize(t.DOUBLE if kind.is_float else t.I64).lanes()
    e.plan.prints = True
    words[:0] = [e.site("printf", numbers=kinds), e.setting("group.number"), e.item, uncertain.resize(t.I64)]
    counter = e.state("printed.count")
    used = counter.load(t.I64)
    counter.store(following := used + len(words))
    with b.when(following.test("sle", e.setting("printed.room"))):
        for index, word in enumerate(words):
            e.setting("printed.words").at((used + index) * 8).store(word)
    return e.left_open(e.constant(t.I32, 0), Latitude.LEFT_OPEN)  # it may fail, as when its buffer is full


def find(name: str) -> Builtin | None:
    return Special(_emit) if name == "printf" else None
