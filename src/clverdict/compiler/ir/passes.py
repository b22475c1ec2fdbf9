"""From a program's modules to one kernel's `Function`, ready for the emitter."""

from collections.abc import Callable
from typing import NamedTuple

from clverdict.compiler.ir.exclusion import add_exclusion_checks
from clverdict.compiler.ir.flatten import Flattener
from clverdict.compiler.ir.guesses import make_guesses_atomic
from clverdict.compiler.ir.images import bind_images
from clverdict.compiler.ir.inlining import staying
from clverdict.compiler.ir.loops import add_loop_checks
from clverdict.compiler.ir.model import Call, Function, NeedsInlining, Received, Routine
from clverdict.compiler.ir.procedures import CallGraph, Procedure
from clverdict.compiler.ir.provenance import Provenance, Touch
from clverdict.compiler.ir.routines import Joiner
from clverdict.compiler.ir.simplify import prepare_for_barriers, promote
from clverdict.compiler.ir.stops import give_way_in_waits, keep_in_step
from clverdict.compiler.plan import Variant


class BuiltIns(NamedTuple):
    """What the passes must know of the built-in functions."""

    synchronises: Callable[[str], bool]
    touches: Callable[[Call], list[Touch]]


def _needs_its_callers(routine: Routine, provenance: Provenance) -> bool:
    """Whether one of its checks rests on what only the code at a call shows."""
    for block in routine.blocks:
        for _, touch in provenance.touches[block]:
            roots = provenance.roots(touch.pointer)
            if any(root.kind == "variable" and touch.align > root.align for root in roots):
                return True  # reported whether or not it runs, so with a call path that is known beforehand
        for op in block.ops:
            if op.code == "inttoptr" and isinstance(op.args[0], Received):
                return True  # the integer may have come straight from memory
            is_printf = isinstance(op, Call) and op.callee.name == "printf"
            if is_printf and any(isinstance(arg, Received) and arg.type.kind == "pointer" for arg in op.args):
                return True  # the string must be a literal
    return False


def _add_checks(function: Function, built_ins: BuiltIns, variant: Variant) -> Provenance:
    aliases = variant.aliases
    make_guesses_atomic(function, built_ins.touches)
    if function.exclusions:
        add_exclusion_checks(function, Provenance(function, built_ins.touches, aliases))
        promote(function)
    prepare_for_barriers(function)
    provenance = Provenance(function, built_ins.touches, aliases)
    if routines := {routine for routine in function.routines if _needs_its_callers(routine, provenance)}:
        raise NeedsInlining(routines)
    for is_wanted, add_stops in ((variant.gives_way, give_way_in_waits), (variant.in_step, keep_in_step)):
        if is_wanted and add_stops(function, provenance):
            prepare_for_barriers(function)
            provenance = Provenance(function, built_ins.touches, aliases)
    add_loop_checks(function, provenance)
    return provenance


def prepare(graph: CallGraph, variant: Variant, built_ins: BuiltIns) -> tuple[Function, Provenance]:
    def needs_path(name: str) -> bool:
        return built_ins.synchronises(name) or "_weak" in name  # a weak exchange must know if a loop is around it

    demanded: set[Procedure] = set()
    while True:
        flattener = Flattener(graph, staying(graph, needs_path, demanded), built_ins.synchronises, variant.logged)
        joiner = Joiner(flattener)
        function = joiner.join(flattener.kernel(variant.interior))
        try:
            bind_images(function, variant.bindings)
            return function, _add_checks(function, built_ins, variant)
        except NeedsInlining as need:
            demanded.update(joiner.procedures[routine] for routine in need.routines)
