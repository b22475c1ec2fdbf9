"""The variables of a module of SPIR-V, in the types that its debug information gives them, or else in their layouts.

Debug information may say anything, so a type counts only if it fits the memory that it describes. A value that the
module keeps in no OpVariable has no memory, and is not listed.
"""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING

from clverdict.compiler.ir import types as t
from clverdict.compiler.ir import variables as v
from clverdict.compiler.ir.body import Allocate
from clverdict.compiler.ir.module import unquote
from clverdict.compiler.ir.variables import CType, Declared, Member
from clverdict.compiler.spirv.binary import Instruction
from clverdict.compiler.spirv.lines import operand

if TYPE_CHECKING:
    from clverdict.compiler.spirv.reader import SpirvReader

BASIC, POINTER, QUALIFIER, ARRAY, VECTOR, TYPEDEF, _, ENUM, COMPOSITE, MEMBER = range(2, 12)
ENCODINGS: dict[int, v.Kind] = {3: "float", 4: "signed", 5: "signed", 6: "unsigned", 7: "unsigned"}
BOOLEAN = 2
SPACES = {0: t.CONSTANT, 4: t.LOCAL, 5: t.GLOBAL}
"""By storage class."""
DEEPEST = 50


class SpirvVariables:
    def __init__(self, reader: "SpirvReader", numbers: Mapping[str, int]) -> None:
        """`numbers` has the id of each function."""
        self._reader, self._numbers, self._lines = reader, numbers, reader.layout.lines
        self._read: dict[int, CType] = {}
        self.of_function = cache(self._declared)
        self.types: dict[str, CType] = {}

    def _constant(self, record: Instruction, index: int) -> int:
        return self._lines.numbers.get(operand(record, index), 0)

    def _composite(self, record: Instruction, depth: int) -> CType:
        """The oldest set has no linkage name, and the non-semantic ones name no member's parent."""
        lines, name = self._lines, self._lines.sets[record.operands[0]]
        size_at, offset_at = 6 if name == "DebugInfo" else 7, 5 if name.startswith("NonSemantic") else 6
        whole = CType("struct", f"struct {lines.name_of(record)}".strip(), self._constant(record, size_at) // 8)
        self._read[record.result] = v.VOID  # for a member that points to it
        for member in filter(None, (lines.record(each, MEMBER) for each in record.operands[size_at + 4 :])):
            offset, kind = self._constant(member, offset_at) // 8, self._type(operand(member, 1), depth + 1)
            if 0 < kind.size <= whole.size - offset:
                whole.members.append(Member(lines.name_of(member), offset, kind))
        return whole

    def _derived(self, record: Instruction, depth: int) -> CType:
        lines, what = self._lines, record.operands[1]
        base = self._type(operand(record, what in (TYPEDEF, ENUM)), depth + 1)
        if what == POINTER:
            space = SPACES.get(lines.number(record, 1), t.GENERIC)
            return v.pointer(base if base.size else None, self._reader.pointer_size, space)
        if what == VECTOR and base.kind in ENCODINGS.values():
            return v.vector(base, lines.number(record, 1))
        for index in reversed(range(1, len(record.operands[2:DEEPEST]))) if what == ARRAY else ():
            base = v.array(base, self._constant(record, index))
        return base.called(lines.name_of(record)) if what == TYPEDEF else base

    def _basic(self, record: Instruction) -> CType:
        encoding, size = self._lines.number(record, 2), self._constant(record, 1) // 8
        if encoding == BOOLEAN:
            return v.BOOL
        is_known = encoding in ENCODINGS and size in (1, 2, 4, 8) and (size > 1 or ENCODINGS[encoding] != "float")
        return v.number(ENCODINGS[encoding], size) if is_known else v.VOID

    def _type(self, reference: int, depth: int = 0) -> CType:
        record = self._lines.record(reference, BASIC, POINTER, QUALIFIER, ARRAY, VECTOR, TYPEDEF, ENUM, COMPOSITE)
        if not record or depth > DEEPEST:
            return v.VOID
        if reference not in self._read:
            what = record.operands[1]
            read = self._composite if what == COMPOSITE else self._derived
            kind = self._read[reference] = self._basic(record) if what == BASIC else read(record, depth)
            self.types.setdefault(kind.name, kind)
        return self._read[reference]

    def _declared(self, symbol: str) -> list[Declared]:
        records = self._lines.variables(self._reader.layout.functions[self._numbers[symbol]])
        found = []
        for one in (one for block in self._reader.body(symbol).blocks.values() for one in block):
            escaped, _, number = one.name[1:].rpartition("#")
            name = unquote(escaped).decode(errors="replace")
            if isinstance(one.op, Allocate) and number.isdecimal() and name.removesuffix(".addr").isidentifier():
                declared = Declared(name.removesuffix(".addr"), v.of_layout(one.op.type), one.name, "." in name)
                if (record := records.get(int(number))) and (kind := self._type(operand(record, 1))).size:
                    has_flags = self._lines.sets[record.operands[0]] != "DebugInfo"
                    is_parameter = len(record.operands) > 2 + 6 + has_flags
                    kind = kind if kind.size == declared.type.size else declared.type
                    declared = declared._replace(type=kind, is_parameter=is_parameter)
                found.append(declared)
        return found

    def of_symbol(self, name: str) -> CType:
        return v.of_layout(self._reader.variable(name).type)
