"""A module of SPIR-V as one unit of a program."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from clverdict.compiler import Unsupported
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.module import GlobalVariable, Symbol
from clverdict.compiler.ir.reader import Argument, ArgumentKind, Body, Linkage, Signature, room_for
from clverdict.compiler.spirv import Malformed, require
from clverdict.compiler.spirv.binary import Instruction
from clverdict.compiler.spirv.declarations import EXPORT, IMPORT, Declarations, escaped, linkage_in
from clverdict.compiler.spirv.function import Function, fold, parameters_of
from clverdict.compiler.spirv.layout import layout_of
from clverdict.compiler.spirv.values import Kind, Leaf, name_in_c
from clverdict.compiler.spirv.variables import SpirvVariables

KNOWN_MODES = frozenset(
    """LocalSize LocalSizeId LocalSizeHint LocalSizeHintId VecTypeHint SubgroupSize ContractionOff DenormPreserve
    SignedZeroInfNanPreserve RoundingModeRTE FloatingPointModeIEEEINTEL MaximumRegistersINTEL MaximumRegistersIdINTEL
    NamedMaximumRegistersINTEL""".split()  # noqa: SIM905
)
"""Those after ContractionOff only narrow what a driver may do."""
BUILT_IN_PREFIXES = ("_Z", "llvm.")
"""An import whose name begins so, and that no other unit defines, is a built-in function."""
_HINTED = (t.I8, t.I16, t.I32, t.I64, t.HALF, t.FLOAT, t.DOUBLE)
_OBJECTS: dict[str, ArgumentKind] = {"image": "image", "sampler": "sampler", "pipe": "pipe", "queue": "queue"}
_SIZES = {"LocalSize": "reqd_work_group_size", "LocalSizeHint": "work_group_size_hint"}


class SpirvReader:
    def __init__(self, module: bytes, specialised: Mapping[int, bytes]) -> None:
        self.layout = layout = layout_of(module)
        self.pointer_size = layout.pointer_size
        self._module = Declarations(layout, specialised, fold)
        self._numbers = {name: self._called_by(kernel.function) for name, kernel in layout.kernels.items()}
        """Of the function that each name stands for."""
        self._enqueued = {name: number for number, name in layout.enqueued.items()}
        self._numbers |= self._enqueued
        self.linkages: dict[str, Linkage] = dict.fromkeys(self._numbers, "exported")
        self._symbols: dict[int, str] = {}
        self._imports = dict(self._module.imported)
        self._read: dict[str, tuple[Body, Function]] = {}
        for number, function in layout.functions.items():
            try:
                self._name(number, is_defined=any(one.name == "Label" for one in function))
            except Malformed as error:
                raise function[0].malformed(error) from None
        for name, number in self._numbers.items():
            require(number not in self._imports, f"the entry point {name} has no body")

    def _called_by(self, entry: int) -> int:
        """LLVM makes an entry point that only passes its parameters on. That call is no part of the source."""
        function = [one for one in self.layout.functions[entry] if not self.layout.lines.is_inert(one)]
        own = [one.result for one in parameters_of(function)]
        if [one.name for one in function[1 + len(own) :]] == ["Label", "FunctionCall", "Return"]:
            called, *passed = function[-2].operands
            inner = self.layout.functions.get(called, function[:1])
            is_alike = inner[0].operands[1] == function[0].operands[1] and len(parameters_of(inner)) == len(own)
            if passed == own and is_alike and any(one.name == "Label" for one in inner):
                return called
        return entry

    def _name(self, number: int, is_defined: bool) -> None:
        name, how = linkage_in(self.layout.decorations.of(number)) or ("", EXPORT)
        require(is_defined == (how != IMPORT), "a function has a body if, and only if, it is not imported")
        if how == IMPORT:
            self._symbols[number] = self._imports[number] = name
            return
        if not name or self._numbers.get(name, number) != number:
            name = f"{escaped(self.layout.names.get(number, '%'))}#{number}"
            self.linkages[name] = "internal"
        self.linkages.setdefault(name, "exported" if how == EXPORT else "shared")
        self._symbols[number], self._numbers[name] = name, number

    @property
    def kernel_names(self) -> Sequence[str]:
        return [*self.layout.kernels, *self._enqueued]

    @property
    def variable_names(self) -> Collection[str]:
        return self._module.variables.keys()

    def variable(self, name: str) -> GlobalVariable:
        return self._module.variable(name)

    @cached_property
    def undefined(self) -> Sequence[str]:
        if not self._imports:
            return []
        used = {word for number in self.layout.functions for word in self._ids_in(number)}
        needed = (name for number, name in self._imports.items() if number in used)
        return [name for name in needed if not name.startswith(BUILT_IN_PREFIXES)]

    def _ids_in(self, function: int) -> set[int]:
        """Those that it uses, and those that the constants among them are made of."""
        found, pending = set[int](), list(self.layout.functions[function])
        while pending:
            fresh = {int(word) for letter, word in pending.pop().lettered() if letter == "i"} - found
            found |= fresh
            pending += filter(None, map(self.layout.declarations.get, fresh))
        return found

    def _function(self, name: str) -> Function:
        kernel = self.layout.kernels.get(name)
        return Function(self._module, self._numbers[name], self._symbols, kernel.function if kernel else 0)

    def _translated(self, name: str) -> tuple[Body, Function]:
        if name not in self._read:
            kernel = self.layout.kernels.get(name)
            if kernel and (unknown := sorted(kernel.modes.keys() - KNOWN_MODES)):
                raise Unsupported(f"the SPIR-V execution mode {unknown[0]}")
            function = self._function(name)
            self._read[name] = function.body(name in self._enqueued), function
        return self._read[name]

    @cached_property
    def variables(self) -> SpirvVariables:
        return SpirvVariables(self, self._numbers)

    def body(self, name: str) -> Body:
        return self._translated(name)[0]

    def unchecked_promises(self) -> dict[str, set[str]]:
        """By kernel, and all of them under "". It reads every function, so it finds what is malformed."""
        own, callees = dict[str, set[str]](), dict[str, list[str]]()
        for name in self.linkages:
            try:
                if name in self.layout.kernels:
                    self.signature(name, 0)
                function = self._translated(name)[1]
            except Unsupported:  # a launch that needs it will say so
                continue
            own[name], callees[name] = function.unchecked, [self._symbols[number] for number in function.callees]
        found = {}
        for kernel in self.layout.kernels:
            reached = [kernel, *self._enqueued]
            for name in reached:
                reached += set(callees.get(name, ())).difference(reached)
            found[kernel] = self._module.unchecked.union(*(own.get(name, ()) for name in reached))
        return found | {"": self._module.unchecked.union(*own.values())}

    @property
    def contracts(self) -> bool:
        """Whether a product and a sum may be fused in any of its functions."""
        kernels = self.layout.kernels.values()
        is_off = kernels and all("ContractionOff" in kernel.modes for kernel in kernels)
        return not is_off or self.layout.decorations.anywhere("FPFastMathMode")

    # Kernels as the host sees them.

    def _type_name(self, kind: Kind, number: int) -> str:
        if kind.form == "pointer":
            pointee = self._module.kind(kind.pointee)
            return ("void" if pointee.form == "pointer" else self._type_name(pointee, kind.pointee)) + "*"
        if kind.form == "number":
            return name_in_c(kind.type)
        if kind.form == "struct":
            return f"struct {self.layout.names.get(number, f'%{number}').removeprefix('struct.')}"
        return f"{kind.name or kind.form}_t" if kind.form in ("image", "sampler", "queue") else "void"

    def _argument(self, one: Instruction, twin: Instruction, name: str, offset: int) -> Argument:
        number, kind = one.type, self._module.data(one.type)
        has = (self.layout.decorations.of(one.result) | self.layout.decorations.of(twin.result)).keys()
        if kind.form == "pointer" and "ByVal" in has:
            number, kind = kind.pointee, self._module.data(kind.pointee)
        elif kind.form == "pointer" and kind.type.space not in (t.GLOBAL, t.CONSTANT, t.LOCAL):
            raise one.malformed("a kernel's pointer must be to CrossWorkgroup, Workgroup or UniformConstant memory")
        elif kind.form in ("event", "sampled image", "reservation", "device event") or kind.type.scalar is t.BOOL:
            raise one.malformed("a kernel can take no parameter of this type")
        what = _OBJECTS.get(kind.form, "value")
        space = kind.type.space if kind.form == "image" or number == one.type else t.PRIVATE
        if kind.form == "pointer" and space != t.PRIVATE:
            what = "local" if space == t.LOCAL else "buffer"
        qualifiers = {"const": "NoWrite", "restrict": "NoAlias", "volatile": "Volatile"}
        words = " ".join(word for word, decoration in qualifiers.items() if decoration in has) or "pipe" * (
            what == "pipe"
        )
        type_name = self._type_name(kind, number)
        return Argument(name, what, space, kind.stored.size, offset, type_name, type_name, words, kind.access)

    def _mode(self, kernel: str, name: str, count: int) -> list[int]:
        modes = self.layout.kernels[kernel].modes
        if not (one := modes.get(name) or modes.get(f"{name}Id")):
            return []
        if len(words := one.operands[2:]) != count:
            raise one.malformed(f"{name} takes {count} operands")
        return list(words if name in modes else map(self._module.whole_number, words))

    def _attributes(self, kernel: str) -> Iterator[str]:
        for mode, attribute in _SIZES.items():
            if sizes := self._mode(kernel, mode, 3):
                yield f"{attribute}({','.join(map(str, sizes))})"
        for hint in self._mode(kernel, "VecTypeHint", 1):
            if hint & 0xFFFF < len(_HINTED):
                yield f"vec_type_hint({name_in_c(_HINTED[hint & 0xFFFF])}{hint >> 16 if hint >> 16 > 1 else ''})"

    def _local_bytes(self, entry: int) -> int:
        variables = self._module.variables
        if not any(variable.space == t.LOCAL for variable in variables.values()):
            return 0
        reached, used = [entry], set[int]()
        for function in reached:
            used |= self._ids_in(function)
            reached += (used & self.layout.functions.keys()).difference(reached)
        values = map(self._module.values.get, used)
        names = {x.operand.name for x in values if isinstance(x, Leaf) and isinstance(x.operand, Symbol)}
        return sum(variables[name].type.size for name in names & variables.keys() if variables[name].space == t.LOCAL)

    def _of_enqueued(self, name: str, unit: int) -> Signature:
        """As for a block: the size of what it has captured is for each launch to fill in."""
        captured = Argument("captured", "value", t.CONSTANT, 0, 0, "", "", "", "none")
        pointers = (
            Argument(one, "local", t.LOCAL, self.pointer_size, 0, "void*", "void*", "", "none")
            for one in self._function(name).parameter_names()[1:]
        )
        return Signature(name, unit, [captured, *pointers], 0, None, "", self._local_bytes(self._enqueued[name]))

    def signature(self, name: str, unit: int) -> Signature:
        if name in self._enqueued:
            return self._of_enqueued(name, unit)
        entry, functions = self.layout.kernels[name].function, self.layout.functions
        if self._module.kind(functions[entry][0].type).form != "void":
            raise functions[entry][0].malformed(f"the kernel {name} returns a value")
        twins, names = parameters_of(functions[self._numbers[name]]), self._function(name).parameter_names()
        arguments, offset = [], 0
        for one, twin, called in zip(parameters_of(functions[entry]), twins, names, strict=True):
            arguments.append(self._argument(one, twin, called, offset))
            offset += room_for(arguments[-1].size)
        required, attributes = self._mode(name, "LocalSize", 3) or None, " ".join(self._attributes(name))
        width = sum(self._mode(name, "SubgroupSize", 1))
        return Signature(name, unit, arguments, offset, required, attributes, self._local_bytes(entry), width)
