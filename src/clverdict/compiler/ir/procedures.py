"""The functions that a kernel reaches, each read once, and who calls whom."""

from collections.abc import Sequence

from clverdict.compiler import Unsupported
from clverdict.compiler.ir.body import Invoke
from clverdict.compiler.ir.mangling import demangle
from clverdict.compiler.ir.reader import Body, Reader
from clverdict.compiler.ir.sequence import clashes
from clverdict.compiler.ir.types import GLOBAL

MAX_CALL_DEPTH = 100


class Procedure:
    """A function of the source."""

    def __init__(self, body: Body, unit: int, name: str, has_globals: bool) -> None:
        self.unit, self.name, self.is_stub = unit, name, body.is_stub
        self.is_from_c = body.is_from_c
        self.shown = body.shown or demangle(name).name
        self.parameters, self.result, self.purity = body.interface
        self.blocks, self.declared = body.blocks, body.declared
        instructions = [one for block in self.blocks.values() for one in block]
        self.size = len(instructions)
        self.used = {operand for one in instructions for operand in one.operands if isinstance(operand, str)}
        calls = [(one.op.symbol, one.operands) for one in instructions if isinstance(one.op, Invoke)]
        self.scoped = {operands[-1] for symbol, operands in calls if symbol.startswith("llvm.lifetime.start")}

        def has_effects(call: Invoke) -> bool:
            if call.symbol.startswith("llvm."):
                return False
            return call.takes_pointers or (has_globals and not call.symbol.startswith("_Z"))

        self.clashes = list(clashes(instructions, has_effects, body.is_from_cxx)) if body.is_from_c else []
        self.clashing = {name for clash in self.clashes for side in clash.sides for name in side}
        self.phis = {label: [one for one in block if one.op.code == "phi"] for label, block in self.blocks.items()}
        self.returns = sum(one.op.code == "ret" for one in instructions)
        self.order = [next(iter(self.blocks))]
        """The reachable labels, each after those that dominate it."""
        seen = set(self.order)
        for label in self.order:
            fresh = [target for target in dict.fromkeys(self.blocks[label][-1].labels) if target not in seen]
            seen.update(fresh)
            self.order += fresh
        self.calls = [one.op for label in self.order for one in self.blocks[label] if isinstance(one.op, Invoke)]


class CallGraph:
    """It has no cycles: a call that would close one is in `recursive`, and in no list of callees."""

    def __init__(self, modules: Sequence[Reader], unit: int, kernel: str) -> None:
        self.modules = modules
        self._found: dict[tuple[int, str], Procedure | None] = {}
        variables = (module.variable(name) for module in modules for name in module.variable_names)
        self._has_globals = any(variable.space == GLOBAL and not variable.is_const for variable in variables)
        self.callees: dict[Procedure, list[Procedure]] = {}
        """One entry for each call. A procedure comes after all that it calls, so the kernel is the last."""
        self.recursive: set[tuple[Procedure, Procedure]] = set()
        """Caller and callee."""
        self._heights: dict[Procedure, int] = {}
        start = self.find(unit, kernel)
        assert start
        self.kernel = start
        self._visit([start])

    def find(self, unit: int, name: str) -> Procedure | None:
        """What this name means in this unit. None for a built-in."""
        if (unit, name) not in self._found:
            self._found[unit, name] = self._read(unit, name)
        return self._found[unit, name]

    def _read(self, unit: int, name: str) -> Procedure | None:
        if name in self.modules[unit].linkages:
            return Procedure(self.modules[unit].body(name), unit, name, self._has_globals)
        for index, module in enumerate(self.modules):
            if module.linkages.get(name, "internal") != "internal":
                return self.find(index, name)
        return None

    def _visit(self, path: list[Procedure]) -> None:
        caller, callees = path[-1], []
        for call in caller.calls:
            if not (callee := self.find(caller.unit, call.symbol)):
                continue
            if callee in path:
                self.recursive.add((caller, callee))
                continue
            if len(path) + self._heights.get(callee, 0) > MAX_CALL_DEPTH:
                raise Unsupported(f"its calls nest too deeply at {callee.shown}")
            if callee not in self.callees:
                self._visit([*path, callee])
            callees.append(callee)
        self.callees[caller] = callees
        self._heights[caller] = max((1 + self._heights[callee] for callee in callees), default=0)
