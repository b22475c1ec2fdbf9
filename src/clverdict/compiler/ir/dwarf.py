"""Reads variables and types from clang's debug information."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property

from clverdict.compiler.ir import types as t
from clverdict.compiler.ir import variables as v
from clverdict.compiler.ir.module import Module, unquote
from clverdict.compiler.ir.variables import CType, Declared, Member, Position

_DECLARATION = re.compile(r'#dbg_declare\(ptr (%"[^"]*"|%[^,]*), (!\d+), .*, (!\d+)\)')
_PIPE = re.compile(r'(%\S+) = alloca target\("spirv.Pipe"')
_PLACE = re.compile(r"!dbg (!\d+)")
_ENCODINGS: dict[str, v.Kind] = {"boolean": "bool", "float": "float", "signed": "signed", "signed_char": "signed"}
DEEPEST = 150
"""A type that only a longer chain of others leads to is taken for void."""
_RECORDS = {"structure_type": "struct", "union_type": "union", "class_type": "class"}


class Dwarf:
    def __init__(self, module: Module, nodes: Mapping[str, str], field: Callable[[str, str], str]) -> None:
        self._module, self._nodes, self._field = module, nodes, field
        self._types: dict[str, CType] = {}
        self._depth = 0
        self._functions: dict[str, list[Declared]] = {}

    def _number(self, node: str, name: str) -> int:
        text = self._field(node, name)
        return int(text) if text.lstrip("-").isdigit() else 0

    def _name(self, node: str) -> str:
        return unquote(self._field(node, "name")).decode(errors="replace")

    def _tag(self, node: str) -> str:
        return self._field(node, "tag").removeprefix("DW_TAG_")

    def _listed(self, node: str, name: str) -> list[str]:
        return self._module.operands(listed) if (listed := self._field(node, name)) in self._nodes else []

    # Types.

    def _record(self, node: str, word: str, size: int) -> CType:
        """It is entered before its members are read, which may point to it."""
        if not (parts := self._listed(node, "elements")):
            return CType("opaque", f"{word} {self._name(node)}", size)
        record = self._types[node] = CType("struct", f"{word} {self._name(node)}".strip(), size)
        for part in parts:
            if self._tag(part) in ("member", "inheritance") and "BitField" not in self._nodes[part]:
                kind = self._type(self._field(part, "baseType"))
                record.members.append(Member(self._name(part), self._number(part, "offset") // 8, kind))
        return record

    def _read(self, node: str) -> CType:
        tag, size = self._tag(node), self._number(node, "size") // 8
        if self._nodes[node].startswith("!DIBasicType"):
            kind = _ENCODINGS.get(self._field(node, "encoding").removeprefix("DW_ATE_"), "unsigned")
            if size not in (1, 2, 4, 8):
                return CType("opaque", self._name(node), size)
            return v.BOOL if kind == "bool" else v.number(kind, size)
        if tag in _RECORDS:
            return self._record(node, _RECORDS[tag], size)
        base = self._type(self._field(node, "baseType"))
        if tag == "typedef":
            return base.called(self._name(node))
        if tag in ("pointer_type", "reference_type", "rvalue_reference_type"):
            if base.name.startswith("struct opencl_"):  # an image, a sampler or an event
                return CType("opaque", base.name.removeprefix("struct opencl_"), self._module.pointer_size)
            space = self._number(node, "dwarfAddressSpace")
            return v.pointer(base, self._module.pointer_size, space or t.GENERIC)
        if tag == "array_type":
            for part in reversed(self._listed(node, "elements")):
                base = (v.vector if "DIFlagVector" in self._nodes[node] else v.array)(base, self._number(part, "count"))
        elif tag == "enumeration_type":
            constants = {self._number(part, "value"): self._name(part) for part in self._listed(node, "elements")}
            kind = "unsigned" if base.kind == "unsigned" else "signed"
            return CType(kind, f"enum {self._name(node)}".strip(), size, constants=constants)
        return base

    def _type(self, node: str) -> CType:
        if node not in self._nodes:
            return v.VOID
        if node not in self._types:
            if self._depth > DEEPEST:
                return v.VOID
            self._depth += 1
            self._types[node] = self._read(node)
            self._depth -= 1
        return self._types[node]

    @cached_property
    def types(self) -> dict[str, CType]:
        derived = (node for node, text in self._nodes.items() if text.startswith(("!DIDerived", "!DIComposite")))
        named = (node for node in derived if self._tag(node) in ("typedef", "enumeration_type", *_RECORDS))
        return {(kind := self._type(node)).name + node * (kind.name == "enum"): kind for node in named}

    # Variables.

    def _position(self, node: str) -> Position:
        return self._number(node, "line"), self._number(node, "column")

    def _ends(self, body: str) -> dict[str, Position]:
        """The last position within each scope."""
        ends: dict[str, Position] = {}
        for place in set(_PLACE.findall(body)):
            position, scope = self._position(place), self._field(place, "scope")
            while scope in self._nodes and ends.get(scope, (0, 0)) < position:
                ends[scope] = position
                scope = self._field(scope, "scope") if self._nodes[scope].startswith("!DILexical") else ""
        return ends

    def _declared(self, symbol: str) -> list[Declared]:
        function, found = self._module.functions[symbol], []
        ends, pipes = self._ends(function.body), _PIPE.findall(function.body)
        for holder, node, place in _DECLARATION.findall(function.body):
            kind = self._type(self._field(node, "type"))
            if holder in pipes:  # clang gives it the type of a packet
                kind = CType("opaque", f"pipe {kind.name}", self._module.pointer_size)
            one = Declared(self._name(node), kind, holder)
            if self._field(node, "arg"):
                found.append(one._replace(is_parameter=True))
            else:
                first = self._position(place)
                found.append(one._replace(first=first, last=ends.get(self._field(node, "scope"), first)))
        for subprogram in _PLACE.findall(function.header):
            for result in self._listed(self._field(subprogram, "type"), "types")[:1]:
                found.append(Declared(v.RETURNED, self._type(result), v.RETURNED))
        return found

    def of_function(self, symbol: str) -> list[Declared]:
        if symbol not in self._functions:
            self._functions[symbol] = self._declared(symbol)
        return self._functions[symbol]

    def of_symbol(self, name: str) -> CType:
        for expression in _PLACE.findall(self._module.variable_lines[name]):
            return self._type(self._field(self._field(expression, "var"), "type"))
        return v.of_layout(self._module.variable(name).type)
