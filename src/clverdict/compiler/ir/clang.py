"""A unit of OpenCL C, read from the IR that clang made of it."""

import re
from collections.abc import Collection
from functools import cached_property

from clverdict.compiler.frontend import is_block_kernel
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.body import read_body
from clverdict.compiler.ir.declarations import read_declarations
from clverdict.compiler.ir.dwarf import Dwarf
from clverdict.compiler.ir.module import Definition, Module
from clverdict.compiler.ir.reader import Argument, ArgumentKind, Body, Linkage, Signature, room_for


def _hinted_type(value: str, is_signed: str) -> str:
    """From the operands of `vec_type_hint`, such as `<4 x i32> poison` and `i32 1`."""
    lanes, scalar = re.findall(r"(?:<(\d+) x )?(\w+)", value)[0]
    whole = {"i8": "char", "i16": "short", "i32": "int", "i64": "long"}.get(scalar)
    return (f"u{whole}" if whole and is_signed == "i32 0" else whole or str(scalar)) + str(lanes)


def _linkage(function: Definition) -> Linkage:
    if function.is_internal:
        return "internal"
    return "exported" if function.header.startswith("define dso_local") else "shared"


class ClangReader(Module):
    @cached_property
    def kernel_names(self) -> list[str]:
        return [name for name, function in self.functions.items() if " spir_kernel " in function.header]

    @cached_property
    def linkages(self) -> dict[str, Linkage]:
        return {name: _linkage(function) for name, function in self.functions.items()}

    @property
    def variable_names(self) -> Collection[str]:
        return self.variable_lines.keys()

    @cached_property
    def variables(self) -> Dwarf:
        return Dwarf(self, self._metadata, self._field)

    def body(self, name: str) -> Body:
        function = self.functions[name]
        interface, blocks = self.interface(function), read_body(self, function)
        declared = read_declarations(self, function, blocks)
        is_stub, shown = " spir_kernel " in function.header, self.source_name(function.header)
        return Body(interface, blocks, declared, is_stub, is_from_c=True, is_from_cxx=self.is_cxx, shown=shown)

    def _of_block(self, name: str, unit: int) -> Signature:
        """It takes what the block has captured, whose size each launch fills in, and then its local memory."""
        captured = Argument("captured", "value", t.CONSTANT, 0, 0, "", "", "", "none")
        names = [one.name[1:] for one in self.parameters(self.functions[name.removesuffix("_kernel")])[1:]]
        pointers = (
            Argument(one, "local", t.LOCAL, self.pointer_size, 0, "void*", "void*", "", "none") for one in names
        )
        return Signature(name, unit, [captured, *pointers], 0, None, "", 0)

    def signature(self, name: str, unit: int) -> Signature:
        function = self.functions[name]
        if is_block_kernel(name):
            return self._of_block(name, unit)
        keys = ("name", "addr_space", "type", "base_type", "type_qual", "access_qual")
        columns = [self.attached(function.header, f"kernel_arg_{key}") for key in keys]
        arguments, offset = [], 0
        for parameter, called, space_text, type_name, base, qualifiers, access in zip(
            self.parameters(function), *columns, strict=True
        ):
            space, size = int(space_text.split()[1]), (parameter.attributes.by_value or parameter.type).size
            space = space or parameter.type.space  # clang states none for a reference
            kind: ArgumentKind = "value"
            if base.startswith("image") and parameter.type.kind == "pointer" and access != "none":
                kind = "image"
            elif base == "sampler_t":
                kind = "sampler"
            elif "pipe" in qualifiers:
                kind = "pipe"
            elif base == "queue_t":
                kind = "queue"
            elif space != t.PRIVATE:
                kind = "local" if space == t.LOCAL else "buffer"
            base = re.sub(r"(\w+) __attribute__\(\(ext_vector_type\((\d+)\)\)\)", r"\1\2", base)
            arguments.append(Argument(called, kind, space, size, offset, type_name, base, qualifiers, access))
            offset += room_for(size)
        sizes = {
            key: [int(item.split()[1]) for item in self.attached(function.header, key)]
            for key in ("reqd_work_group_size", "work_group_size_hint")
        }
        attributes = " ".join(f"{key}({','.join(map(str, value))})" for key, value in sizes.items() if value)
        if hint := self.attached(function.header, "vec_type_hint"):
            attributes = f"{attributes} vec_type_hint({_hinted_type(*hint)})".strip()
        prefixes = f"{name}.", f"_ZZ{len(name)}{name}E"
        own = (self.variable(variable) for variable in self.variable_lines if variable.startswith(prefixes))
        local_bytes = sum(variable.type.size for variable in own if variable.space == t.LOCAL)
        width = next((int(item.split()[1]) for item in self.attached(function.header, "intel_reqd_sub_group_size")), 0)
        required = sizes["reqd_work_group_size"] or None
        return Signature(name, unit, arguments, offset, required, attributes, local_bytes, width)
