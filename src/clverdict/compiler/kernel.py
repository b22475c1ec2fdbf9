"""Compiles one kernel for one tier."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from clverdict.compiler import builtins, jit
from clverdict.compiler.builtins.enqueue import needs_a_family
from clverdict.compiler.builtins.groups import fences_local
from clverdict.compiler.emit.builder import METADATA
from clverdict.compiler.emit.emitter import Analysis, Emitter
from clverdict.compiler.emit.fast import FastEmitter
from clverdict.compiler.emit.full import FullEmitter
from clverdict.compiler.emit.gang import Gang, SampleGang, widened
from clverdict.compiler.emit.logged import LoggedEmitter
from clverdict.compiler.emit.sample import SampleEmitter
from clverdict.compiler.emit.walk import Walk
from clverdict.compiler.frontend import is_block_kernel
from clverdict.compiler.ir import flow, passes
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.model import Root
from clverdict.compiler.ir.procedures import CallGraph
from clverdict.compiler.ir.reader import Reader
from clverdict.compiler.lanes import WIDTH, Narrow
from clverdict.compiler.latitudes import latitudes
from clverdict.compiler.plan import Liberties, Memory, Plan, Variant
from clverdict.compiler.runtime import schedule
from clverdict.compiler.runtime.layout import ATOMIC_WRITE, READ
from clverdict.compiler.subset import Function, Library, is_inline, symbol

SHARED = (
    "access",
    "children",
    "collectives",
    "copies",
    "exclusion",
    "faults",
    "gangs",
    "journal",
    "order",
    "patching",
    "pipes",
    "races",
    "shadows",
    "slack",
    "undo",
    "watches",
)
"""A kernel calls these parts of the runtime in code that is compiled once."""
INLINED_MATHS = 3000
"""In lines, for gangs. They compute a function that stays a call for one lane at a time."""


def _memory(e: Emitter, root: Root) -> Memory:
    kinds, family = e.provenance.kinds[root], e.provenance.family[root]
    return Memory(
        root.kind, root.name, root.space, root.size, root.element, root.argument, root.symbol,
        site=e.known_site("variable", root.name, at=root.location),
        reads=bool(kinds & {READ, ATOMIC_WRITE}),
        writes=bool(kinds - {READ}),
        watch=e.accesses.first_watch(root),
        has_atomics=ATOMIC_WRITE in family.kinds and root.space != t.PRIVATE,
        summing=e.summing.get(family, (0, 0))[0],
        is_flag=root in e.accesses.flags,
        shift=family.granule.bit_length() - 1,
        typed=family.mixes_types,
        undefines=family.undefines,
        per_item=root in e.barriers.kept_roots,
        scoped=root in e.scoped,
        reachable=root in e.provenance.reachable or root is e.provenance.unknown,
        stored=e.stored_in(root) if isinstance(e, SampleEmitter) else "",
    )  # fmt: skip


def _under_aligned(e: Emitter) -> list[tuple[int, int, int]]:
    return [
        (e.known_site("access", at=op.location), root.index, touch.align)
        for touches in e.provenance.touches.values()
        for op, touch in touches
        if (root := e.provenance.only(touch.pointer)) and root.kind == "variable" and touch.align > root.align
    ]


def _emitter(variant: Variant) -> type[Walk]:
    if variant.logged:
        return LoggedEmitter
    if variant.gangs:
        return SampleGang if variant.sampled else Gang
    return FullEmitter if variant.has_shadows else SampleEmitter if variant.sampled else FastEmitter


def emit_kernel(
    modules: Sequence[Reader], unit: int, name: str, offsets: Sequence[int], variant: Variant, liberties: Liberties
) -> tuple[Plan, str]:
    built_ins = passes.BuiltIns(builtins.synchronises, builtins.touches)
    function, provenance = passes.prepare(CallGraph(modules, unit, name), variant, built_ins)
    barriers = flow.Barriers(function, provenance, fences_local)
    scoped = flow.scoped_roots(function, provenance)
    analysis = Analysis(function, provenance, barriers, scoped, liberties, builtins.describe, variant)

    def compiled_in(callee: Function) -> bool:
        module = callee.__module__.rsplit(".", 1)[1]
        return (is_inline(callee) and variant.optimised) or (module not in SHARED and callee is not schedule.run_items)

    constants: dict[str, object] = {"FULL": variant.has_shadows, "CAREFUL": variant.is_careful}
    library = Library(compiled_in, constants, {schedule.run_group})
    library.room_to_inline = INLINED_MATHS if variant.gangs else 0
    e = _emitter(variant)(analysis, library, builtins.emit)
    e.plan.in_family = e.plan.in_order = is_block_kernel(name) or needs_a_family(function)
    body, plan = e.emit(offsets), e.plan
    local_memory = any(root.space == t.LOCAL for root in provenance.kept)
    constants |= {"BARRIERS": bool(barriers.syncs), "SUB_GROUP_BARRIERS": e.sub_group_barriers}
    constants |= {"COPIES": plan.copies, "PARTIAL_STOPS": e.partial_stops}
    library.use(schedule.run_group)
    plan.entry = symbol(schedule.run_group)
    plan.memories = [_memory(e, root) for root in provenance.kept]
    plan.latitudes = set(latitudes(function, provenance))
    plan.sub_group_size = modules[unit].signature(name, unit).sub_group_size
    plan.in_order |= plan.prints
    plan.has_barriers = bool(barriers.syncs)
    plan.under_aligned = _under_aligned(e)
    plan.synchronises &= plan.has_atomics
    plan.uses_group_size |= local_memory
    text = "\n".join((body, *library.text.values(), METADATA))
    if isinstance(e, Gang):
        plan.lanes, text = WIDTH, widened(text, e.steps, library)
    plan.imports = sorted(library.imported)
    return plan, text


@contextmanager
def without_collection() -> Iterator[None]:
    """The collector would walk the growing IR again and again, which takes as long as building it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def compile_kernel(
    modules: Sequence[Reader], unit: int, name: str, offsets: Sequence[int], variant: Variant, liberties: Liberties
) -> Plan:
    try:
        with without_collection():
            plan, text = emit_kernel(modules, unit, name, offsets, variant, liberties)
    except Narrow:
        return Plan()
    plan.code = jit.compile_ir(text, 2 if variant.optimised else 0, unrolls=not variant.gangs)
    return plan
