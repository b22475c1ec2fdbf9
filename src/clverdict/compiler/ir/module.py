"""Reads the text of a module: types, constants, variables and metadata. Function bodies are left for `flatten`."""

import re
import struct
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple, get_args

from clverdict.api import paths
from clverdict.compiler import Unsupported
from clverdict.compiler.frontend import KERNEL_BODY, MAIN_FILE
from clverdict.compiler.ir import promises
from clverdict.compiler.ir import types as t
from clverdict.compiler.ir.model import ALIASING_TYPES, NOWHERE, Binary, Cast, Code, Constant, Location
from clverdict.compiler.ir.promises import Promise
from clverdict.compiler.ir.types import Type
from clverdict.compiler.runtime.layout import SCALAR_TAG

TOKEN = re.compile(r'[%@!c]?"[^"]*"|[%@!#]?[-\w.$+]+|[^\s,]')
NAME = r'(?:"[^"]*"|[-\w.$]+)'
MAX_NESTING = 100
MAX_VARIABLE_BYTES = 1 << 30
_SCALARS = {"void": t.VOID, "half": t.HALF, "float": t.FLOAT, "double": t.DOUBLE}
_PACKING = {"half": "<e", "float": "<f", "double": "<d"}
_TRANSPARENT = tuple(
    f"DW_TAG_{tag}" for tag in ("typedef", "array_type", "const_type", "restrict_type", "volatile_type")
)
_CONSTANT_CODES: dict[str, Code] = {code: code for code in (*get_args(Binary), *get_args(Cast))}


class Attributes(NamedTuple):
    """Of a parameter, an argument or a result."""

    promises: Promise = Promise.NONE
    align: int = 1
    by_value: Type | None = None
    is_result: bool = False
    """It points to where a struct is returned."""
    reach: int = 0
    """So many bytes can be read from it, unless it is NULL."""


PLAIN = Attributes()


class Symbol(NamedTuple):
    """A constant address: a variable, or NULL where the name is empty, plus an offset."""

    type: Type
    name: str
    offset: int = 0


class Expression(NamedTuple):
    """A constant that has to be computed."""

    type: Type
    code: Code
    operands: tuple["Operand", ...]
    promises: Promise


Operand = str | Constant | Symbol | Expression


def unquote(name: str) -> bytes:
    return re.sub(
        rb"\\([0-9A-F]{2}|\\)",
        lambda m: bytes.fromhex(m[1].decode()) if m[1] != b"\\" else m[1],
        name.strip('"').encode(),
    )


def require_variable_fits(name: str, kind: Type) -> None:
    if kind.size > MAX_VARIABLE_BYTES:
        raise Unsupported(f"the variable {name} is larger than the limit of {MAX_VARIABLE_BYTES >> 20} MiB")


def block_number(function: str) -> int:
    """What stands for the address of a block's function. Nothing is ever called through it."""
    return zlib.crc32(function.encode()) >> 1


def element_offset(aggregate: Type, index: int) -> tuple[int, Type]:
    if aggregate.kind == "struct":
        return aggregate.offsets[index], aggregate.members[index]
    return index * aggregate.members[0].size, aggregate.members[0]


@dataclass
class Initial:
    content: bytearray
    pointers: list[tuple[int, Symbol]] = field(default_factory=list)


class Tokens:
    """One line. Commas are dropped."""

    def __init__(self, module: "Module", line: str) -> None:
        self.module, self.words, self.at = module, [*TOKEN.findall(line), ""], 0
        self._depth = 0

    def take(self) -> str:
        self.at += 1
        return self.words[self.at - 1]

    def peek(self) -> str:
        return self.words[self.at]

    def accept(self, word: str) -> bool:
        found = self.words[self.at] == word
        self.at += found
        return found

    def until(self, closing: str) -> Iterator[None]:
        while not self.accept(closing):
            yield None

    def skip_brackets(self) -> None:
        depth = 0
        while depth := depth + {"(": 1, ")": -1}.get(self.take(), 0):
            pass

    def flags(self) -> Promise:
        found = Promise.NONE
        while self.peek() in promises.FLAGS:
            found |= promises.FLAGS[self.take()]
        return found

    def attributes(self) -> Attributes:
        """An unknown one is left in place, and is then refused as a type or as a value."""
        found = PLAIN
        while (word := self.peek()) in promises.VALUE_ATTRIBUTES or word in promises.SIZED_ATTRIBUTES:
            self.at += 1
            if word in promises.VALUE_ATTRIBUTES:
                found = Attributes(found.promises | promises.VALUE_ATTRIBUTES[word], *found[1:])
            elif word == "align":
                found = found._replace(align=int(self.take()))
            else:
                self.at += 1
                if word in ("byval", "sret"):
                    kind = self.type()
                    found = found._replace(by_value=kind) if word == "byval" else found._replace(is_result=True)
                else:
                    implied = Promise.NOT_NULL if word == "dereferenceable" else Promise.NONE
                    found = found._replace(promises=found.promises | implied, reach=int(self.take()))
                self.at += 1
        return found

    def finish(self) -> None:
        if self.peek():
            raise promises.unknown(self.peek())

    def space(self) -> int:
        if not self.accept("addrspace"):
            return t.PRIVATE
        self.at += 3
        return int(self.words[self.at - 2])

    def type(self) -> Type:
        word = self.take()
        if word == "ptr":
            return t.pointer(self.space(), self.module.pointer_size)
        if word in _SCALARS:
            return _SCALARS[word]
        if word[0] == "i" and word[1:].isdigit() and int(word[1:]) <= 128:
            return t.integer(int(word[1:]))
        if word[0] == "%":
            return self.module.named_type(word)
        if word == "target":
            is_memory = self.words[self.at + 1] in ('"spirv.Image"', '"spirv.Pipe"')
            self.skip_brackets()
            size = self.module.pointer_size
            return t.pointer(t.GLOBAL, size) if is_memory else t.integer(8 * size)
        self._depth += 1
        if word not in ("<", "[", "{"):
            raise promises.unknown(word)
        if self._depth > MAX_NESTING:
            raise Unsupported("a type that is nested too deeply")
        packed = word == "<" and self.accept("{")
        if word == "{" or packed:
            result = t.struct(tuple(self.type() for _ in self.until("}")), packed)
            self.at += packed
        else:
            count = int(self.take())
            self.at += 1
            result = (t.vector if word == "<" else t.array)(self.type(), count)
            self.at += 1
        self._depth -= 1
        return result

    def _number(self, kind: Type, word: str) -> int | float | None:
        if word in ("undef", "poison"):
            return None
        if word in ("true", "false", "zeroinitializer"):
            return -1 if word == "true" else 0
        if word[0].isalpha():
            raise promises.unknown(word)
        if kind.kind != "float":
            return int(word)
        if word.startswith("0xH"):
            return float(struct.unpack(">e", bytes.fromhex(word[3:]))[0])
        return float(struct.unpack(">d", int(word, 16).to_bytes(8))[0]) if word.startswith("0x") else float(word)

    def typed(self) -> tuple[Type, Operand]:
        kind = self.type()
        return kind, self.value(kind)

    def value(self, kind: Type) -> Operand:
        word = self.take()
        if word[0] == "%":
            return word
        if word[0] == "@":
            is_block = word[1:] in self.module.functions
            return Symbol(kind, "", block_number(word[1:])) if is_block else Symbol(kind, word[1:])
        if word == "splat":
            self.at += 1
            lane = self._number(self.type(), self.take())
            self.at += 1
            return Constant(kind, (lane,) * kind.count)
        if word == "<":
            return Constant(kind, tuple(self._number(self.type(), self.take()) for _ in self.until(">")))
        if word in ("null", "zeroinitializer", "undef", "poison") and kind.kind == "pointer":
            return Symbol(kind, "")
        if word == "getelementptr" or word in _CONSTANT_CODES:
            return self._expression(kind, word)
        if kind.kind == "pointer":
            raise promises.unknown(word)
        if kind.scalar.kind not in ("int", "float"):
            raise Unsupported("a struct or an array is used as a value")
        return Constant(kind, (self._number(kind.scalar, word),) * kind.count)

    def _expression(self, kind: Type, code: str) -> Operand:
        promised = self.flags()
        self.at += 1
        if code == "getelementptr":
            inner, base = t.array(self.type(), 0), self.typed()[1]
            indexes = [self.typed()[1] for _ in self.until(")")]
            if not isinstance(base, Symbol):
                raise Unsupported("a constant address is computed from an integer")
            offset = base.offset
            for index in indexes:
                if not isinstance(index, Constant):
                    raise Unsupported("a constant index is computed from an address")
                step, inner = element_offset(inner, int(index.lanes[0] or 0))
                offset += step
            return Symbol(kind, base.name, offset)
        operands = [self.typed()[1]]
        if self.accept("to"):
            self.type()
        else:
            operands.append(self.typed()[1])
        self.at += 1
        first = operands[0]
        if isinstance(first, Symbol) and kind.kind == "pointer":
            return first._replace(type=kind)
        if isinstance(first, Constant) and code == "inttoptr":
            return Symbol(kind, "", int(first.lanes[0] or 0))
        return Expression(kind, _CONSTANT_CODES[code], tuple(operands), promised)

    def initial(self, kind: Type) -> Initial:
        """Reads a variable's initial value, and stays in front of it."""
        initial, start = Initial(bytearray(kind.size)), self.at
        self.initializer(kind, initial, 0)
        self.at = start
        return initial

    def initializer(self, kind: Type, into: Initial, offset: int) -> None:
        word = self.peek()
        if word in ("zeroinitializer", "undef", "poison"):
            self.at += 1
        elif word.startswith('c"'):
            into.content[offset : offset + kind.size] = unquote(self.take()[1:])
        elif kind.kind in ("array", "struct"):
            packed = self.accept("<")
            self.at += 1
            for index in range(kind.count):
                self.initializer(self.type(), into, offset + element_offset(kind, index)[0])
            self.at += 1 + packed
        elif isinstance(value := self.value(kind), Symbol):
            into.pointers.append((offset, value))
        elif isinstance(value, Constant):
            packed_lanes = b"".join(pack(kind.scalar, 0 if lane is None else lane) for lane in value.lanes)
            into.content[offset : offset + len(packed_lanes)] = packed_lanes
        else:
            raise Unsupported("a variable's initial value is computed from an address")


def pack(scalar: Type, value: int | float) -> bytes:
    if scalar.kind == "float":
        return struct.pack(_PACKING[scalar.text], value)
    return (int(value) % (1 << scalar.bits)).to_bytes(scalar.size, "little")


class Parameter(NamedTuple):
    name: str
    type: Type
    attributes: Attributes


class Interface(NamedTuple):
    parameters: list[Parameter]
    result: Attributes
    promises: Promise


class Definition(NamedTuple):
    header: str
    body: str

    @property
    def is_internal(self) -> bool:
        return self.header.startswith(("define internal", "define private"))


class GlobalVariable(NamedTuple):
    space: int
    type: Type
    align: int
    internal: bool
    is_const: bool
    initial: Callable[[], Initial]
    shown: str = ""
    """Its name in the source, where its symbol is mangled."""


class Module:
    def __init__(self, text: str) -> None:
        self.text = text
        self.pointer_size = 8 if 'triple = "spir64' in text[:2000] else 4
        self.is_cxx = "\n!opencl.cxx.version" in text
        self._types: dict[str, Type] = {}
        head = self._head = text[: text.find("\ndefine ") + 1] or text
        """Types and variables come before the functions, which can take tens of megabytes."""
        self._type_lines = dict(re.findall(rf"^(%{NAME}) = type (.*)", head, re.M))
        self._paths: dict[str, str] = {}
        self._locations: dict[str, Location] = {}
        self._variables: dict[str, GlobalVariable] = {}
        self._groups: dict[str, Promise] = {}
        self._qualifiers: dict[str, frozenset[str]] = {}
        self._tags: dict[str, int] = {}
        self._nesting = 0
        self.variable_lines: dict[str, str] = dict(re.findall(rf"^@({NAME}) = (?!external|appending)(.*)", head, re.M))
        self.functions: dict[str, Definition] = {}
        for found in re.finditer(rf"\n(define [^@\n]*@({NAME})\(.*)", text):
            self.functions[found[2]] = Definition(found[1], text[found.end() + 1 : text.index("\n}", found.end())])

    @cached_property
    def undefined(self) -> list[str]:
        """Functions and variables that another unit must supply."""
        declared = re.findall(rf"\ndeclare [^@\n]*@({NAME})\(", self.text)
        functions = [name for name in declared if not name.startswith(("_Z", "__", "llvm.")) and name != "printf"]
        kernels = [name.removeprefix(KERNEL_BODY) for name in declared if name.startswith(KERNEL_BODY)]
        return functions + re.findall(rf"\n@({NAME}) = external", self._head) + kernels

    @cached_property
    def _metadata(self) -> dict[str, str]:
        return dict(re.findall(r"\n(!\d+) = (?:distinct )?(.*)", self.text[max(self.text.find("\n!0 = "), 0) :]))

    def named_type(self, name: str) -> Type:
        if name not in self._types:
            self._nesting += 1
            if self._nesting > MAX_NESTING:
                raise Unsupported("structs are nested too deeply")
            line = self._type_lines[name]
            self._types[name] = t.struct((), False) if line == "opaque" else Tokens(self, line).type()
            self._nesting -= 1
        return self._types[name]

    def variable(self, name: str) -> GlobalVariable:
        if name not in self._variables:
            line = self.variable_lines[name]
            tokens = Tokens(self, line)
            while tokens.peek() not in ("addrspace", "global", "constant"):
                tokens.take()
            space, is_const = tokens.space(), tokens.take() == "constant"
            kind, align = tokens.type(), re.search(r", align (\d+)[^\"]*$", line)
            require_variable_fits(name, kind)
            internal = line.startswith(("internal", "private"))
            self._variables[name] = GlobalVariable(
                space,
                kind,
                int(align[1]) if align else 1,
                internal,
                is_const,
                partial(tokens.initial, kind),
                self._variable_name(name),
            )
        return self._variables[name]

    def parameters(self, function: Definition) -> list[Parameter]:
        tokens = Tokens(self, function.header[function.header.index("@") :])
        tokens.at = 2
        found = []
        for _ in tokens.until(")"):
            if tokens.peek() == "...":
                raise Unsupported("a variadic function")
            kind = tokens.type()
            attributes = tokens.attributes()
            if not tokens.peek().startswith("%"):
                raise promises.unknown(tokens.peek())
            found.append(Parameter(tokens.take(), kind, attributes))
        return found

    def interface(self, function: Definition) -> Interface:
        """Reads every word of the definition's first line."""
        tokens = Tokens(self, function.header.removeprefix("define "))
        while tokens.peek() in promises.LINKAGE:
            tokens.take()
        tokens.flags()
        result = tokens.attributes()
        tokens.type()
        tokens.take()
        tokens.skip_brackets()
        promised = Promise.NONE
        while (word := tokens.take()) != "{":
            if word[0] == "#":
                promised |= self.group(word)
            elif word[0] == "!":
                promised |= promises.promise_of(promises.METADATA, word[1:])
                tokens.take()
            elif word in ("align", "section"):
                tokens.take()
            elif word == "comdat" and tokens.peek() == "(":
                tokens.skip_brackets()
            elif word not in promises.LINKAGE:
                raise promises.unknown(word)
        return Interface(self.parameters(function), result, promised)

    def group(self, reference: str) -> Promise:
        """What a numbered group of function attributes promises."""
        if reference not in self._groups:
            found = Promise.NONE
            for setting, word in re.findall(r'"([^"]*)"(?:="[^"]*")?|(\w+(?:\(.*?\))?)', self._group_lines[reference]):
                if setting not in promises.NAMED_SETTINGS:
                    found |= promises.promise_of(promises.FUNCTION_ATTRIBUTES, setting or word)
            self._groups[reference] = found
        return self._groups[reference]

    @cached_property
    def _group_lines(self) -> dict[str, str]:
        return dict(re.findall(r"\nattributes (#\d+) = (.*)", self.text))

    def attached(self, line: str, name: str) -> list[str]:
        """The operands of the metadata tuple that a line carries under this name."""
        found = re.search(rf"!{name} (!\d+)", line)
        return self.operands(found[1]) if found else []

    def operands(self, reference: str) -> list[str]:
        items = re.findall(r'!"[^"]*"|[^,\s][^,]*', self._metadata[reference][2:-1])
        return [unquote(item[1:]).decode(errors="replace") if item[:2] == '!"' else item for item in items]

    def _field(self, reference: str, name: str) -> str:
        found = re.search(rf'\b{name}: ("[^"]*"|[^,)]+)', self._metadata[reference])
        return found[1] if found else ""

    def _path_of(self, node: str) -> str:
        if node not in self._paths:
            file = self._field(node, "file")
            path = unquote(self._field(file, "filename")).decode(errors="replace") if file else ""
            self._paths[node] = "" if path == MAIN_FILE else paths.unrooted(path)
        return self._paths[node]

    def location(self, reference: str) -> Location:
        if reference not in self._locations:
            line, column = (int(self._field(reference, name) or 0) for name in ("line", "column"))
            holder = reference if self._field(reference, "file") else self._field(reference, "scope")
            place = Location(self._path_of(holder), line, column)
            self._locations[reference] = place if place.line else NOWHERE
        return self._locations[reference]

    def _variable_name(self, symbol: str) -> str:
        """In C++, a static variable has a guard that says whether it has its first value. That goes by its name."""
        mangled = symbol.lstrip('"').startswith("_Z")
        return self.source_name(self.variable_lines.get(symbol.replace("_ZGV", "_Z", 1), "")) if mangled else ""

    def source_name(self, line: str) -> str:
        """Of the function or the variable that this line defines. Empty if the compiler has made it up."""
        if not (found := re.search(r"!dbg (!\d+)", line)):
            return ""
        name = self._field(self._field(found[1], "var") or found[1], "name")
        return unquote(name).decode(errors="replace").removeprefix(KERNEL_BODY)

    def qualifiers(self, variable: str) -> frozenset[str]:
        """Those of a local variable itself, or of its elements."""
        return self._qualifiers_of(self._field(variable, "type"))

    def _qualifiers_of(self, kind: str) -> frozenset[str]:
        if kind not in self._qualifiers:
            tags, inner = [], kind
            while inner in self._metadata and (tag := self._field(inner, "tag")) in _TRANSPARENT:
                tags.append(tag.removeprefix("DW_TAG_").removesuffix("_type"))
                inner = self._field(inner, "baseType")
            self._qualifiers[kind] = frozenset(tags) & {"const", "restrict"}
        return self._qualifiers[kind]

    def aliasing_tag(self, reference: str) -> int:
        """See `SCALAR_TAG`. Structs are told apart by a hash, so a few pairs pass for one.

        It is of their names, or of their members where they have no name. The member's index is added to it."""
        if reference not in self._tags:
            outer, accessed, place = self.operands(reference)[:3]
            name = self.operands(accessed)[0]
            name = "pointer" if re.match(r"p\d+ |any .*pointer", name) else name
            tag = ALIASING_TYPES.index(name) if name in ALIASING_TYPES else 0
            struct_name, member = self._innermost_struct(outer, accessed, int(place.split()[1]))
            number = (zlib.crc32(struct_name.encode()) + member) % 31 + 1 if tag and struct_name else 0
            self._tags[reference] = tag + number * (SCALAR_TAG + 1)
        return self._tags[reference]

    def _innermost_struct(self, outer: str, accessed: str, offset: int) -> tuple[str, int]:
        name, index = "", 0
        while outer != accessed:
            name, *members = self.operands(outer)
            starts = [int(start.split()[1]) for start in members[1::2]]
            if not (index := bisect_right(starts, offset)):
                return "", 0
            name = name or repr((starts, [self.operands(member)[0] for member in members[::2]]))
            outer, offset = members[2 * index - 2], offset - starts[index - 1]
        return name, index

    def struct_fields(self, line: str) -> tuple[tuple[int, int], ...]:
        items = self.attached(line, r"tbaa\.struct")
        return tuple((int(items[i].split()[1]), int(items[i + 1].split()[1])) for i in range(0, len(items), 3))
