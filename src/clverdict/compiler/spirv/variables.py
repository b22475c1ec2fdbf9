"""The variables of a module of SPIR-V, in the types that its debug information gives them, or else in their layouts."""

from collections.abc import Callable
from functools import cache

from clverdict.compiler.ir import variables as v
from clverdict.compiler.ir.body import Allocate
from clverdict.compiler.ir.module import GlobalVariable, unquote
from clverdict.compiler.ir.reader import Body
from clverdict.compiler.ir.variables import CType, Declared


class SpirvVariables:
    def __init__(self, body: Callable[[str], Body], variable: Callable[[str], GlobalVariable]) -> None:
        self._body, self._variable = body, variable
        self.of_function = cache(self._declared)
        self.types: dict[str, CType] = {}

    def _declared(self, symbol: str) -> list[Declared]:
        found = []
        for one in (one for block in self._body(symbol).blocks.values() for one in block):
            name = unquote(one.name[1:].partition("#")[0]).decode(errors="replace")
            if isinstance(one.op, Allocate) and "#" in one.name and name.removesuffix(".addr").isidentifier():
                found.append(Declared(name.removesuffix(".addr"), v.of_layout(one.op.type), one.name, "." in name))
        return found

    def of_symbol(self, name: str) -> CType:
        return v.of_layout(self._variable(name).type)
