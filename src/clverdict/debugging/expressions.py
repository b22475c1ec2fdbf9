"""Evaluates a user's expression in one call of one work-item, on the memory as it is at the present moment."""

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from msgspec.structs import replace

from clverdict.compiler.frontend import Source, preprocess
from clverdict.compiler.ir import variables as v
from clverdict.compiler.ir.variables import CType
from clverdict.compiler.target import Target
from clverdict.debugging import Mistake, arithmetic
from clverdict.debugging.arithmetic import COMPARISONS, INT, LONG, converted, number_of, resting_on
from clverdict.debugging.syntax import Node, parse
from clverdict.reference.inside.data import LANES, Datum
from clverdict.reference.inside.replay import Event
from clverdict.reference.inside.view import Cell, Frame, View

Operand = Cell | Datum
LARGEST_VALUE = 1 << 20
"""Of a larger array, only so many bytes are read."""
MARK = "__clverdict_expression"
_MATHS: dict[str, tuple[Callable[[float], float], CType | None]] = {
    "abs": (abs, None),
    "fabs": (abs, None),
    "sqrt": (lambda x: math.sqrt(x) if x >= 0 else math.nan, None),
    "isnan": (math.isnan, INT),
    "isinf": (math.isinf, INT),
    "isfinite": (math.isfinite, INT),
}


@lru_cache(maxsize=64)
def _expanded(source: Source, target: Target, text: str) -> str:
    """With the macros as they stand at the end of the source."""
    whole = preprocess(replace(source, text=source.text + f"\n\n{MARK} {text}\n".encode(errors="replace")), target)
    return whole.rpartition(MARK)[2].strip() if whole else text


def _lanes(name: str, count: int) -> list[int]:
    half = (count + 1) // 2
    halves = {"lo": range(half), "hi": range(half, count), "even": range(0, count, 2), "odd": range(1, count, 2)}
    if name in halves:
        return list(halves[name])
    if re.fullmatch(r"[sS][\da-fA-F]+", name):
        return [int(digit, 16) for digit in name[1:]]
    return [max(LANES.find(letter), "rgba".find(letter)) for letter in name]


def _member(kind: CType, name: str) -> tuple[int, CType] | None:
    for member in kind.members:
        if member.name == name:
            return member.offset, member.type
        if not member.name and (inner := _member(member.type, name)):
            return member.offset + inner[0], inner[1]
    return None


def _part(whole: Operand, offset: int, kind: CType) -> Operand:
    if isinstance(whole, Cell):
        return Cell(whole.entry, whole.offset + offset, kind)
    if not 0 <= offset <= len(whole.data) - kind.size:
        raise Mistake(f"The index is outside the {whole.type.name}.")
    return whole.part(kind, offset)


class Scope:
    def __init__(self, view: View, event: Event, frame: Frame | None, printed: Sequence[Datum] = ()) -> None:
        """`printed` has the values that `$1` and the rest stand for."""
        self.view, self.event, self._printed = view, event, printed
        known = view.variables(frame) if frame else []
        self._upcoming = {one.name: one.value for one in view.upcoming(frame)} if frame else {}
        self._names = {one.name: one.value for one in (*view.shared, *view.arguments, *known)}
        self._unit = frame.activation.unit if frame else view.request.signature.unit
        self.read: list[Cell] = []
        """All that it has fetched from memory."""

    # Names.

    def type_named(self, name: str) -> CType | None:
        if name in self._names:
            return None
        word = self.view.word
        plain = {
            "void": v.VOID,
            "bool": v.BOOL,
            "unsigned": v.number("unsigned", 4),
            "size_t": v.number("unsigned", word),
        }
        return plain.get(name) or v.built_in(name.replace("long long", "long")) or self.view.types.get(name)

    def _earlier(self, name: str) -> Datum:
        number = int(name[1:]) if name[1:].isdecimal() and len(name) < 20 else len(self._printed) + 1 - len(name)
        if not re.fullmatch(r"\$\d*|\$\$", name) or not 0 < number <= len(self._printed):
            raise Mistake(f"No value `{name}` has been printed.")
        return self._printed[number - 1]

    def _name(self, name: str) -> Operand:
        if name.startswith("$"):
            return self._earlier(name)
        if found := self._names.get(name) or self._upcoming.get(name):
            return found
        if (this := self._names.get("this")) and this.type.part and _member(this.type.part, name):
            return self._field(this, name)
        for kind in self.view.types.values():
            for number, constant in kind.constants.items():
                if constant == name:
                    return Datum.of(kind, number)
        if name not in ("true", "false", "NULL"):
            raise Mistake(f"No symbol `{name}` in the current context.")
        return Datum.of(INT, name == "true")

    def ids(self, function: str) -> list[int]:
        """What a work-item function gives for each axis, and then for any other. Empty for any other name."""
        request, ids = self.view.request, [*self.view.ids(self.event), 0, 0][:3]
        places = [
            divmod(one - first, size) for one, first, size in zip(ids, request.offset, request.local, strict=True)
        ]
        groups, within = ([place[part] for place in places] for part in (0, 1))
        sizes = zip(groups, request.local, request.size, strict=True)
        return {
            "get_global_id": [*ids, 0],
            "get_local_id": [*within, 0],
            "get_group_id": [*groups, 0],
            "get_global_offset": [*request.offset, 0],
            "get_global_size": [*request.size, 1],
            "get_local_size": [*(min(part, whole - group * part) for group, part, whole in sizes), 1],
            "get_enqueued_local_size": [*request.local, 1],
            "get_num_groups": [*request.group_counts, 1],
        }.get(function, [])

    def _call(self, name: str, args: list[Datum]) -> Datum:
        prefix, _, rest = name.partition("_")
        if (ids := self.ids(name)) and len(args) == 1:
            return Datum.of(v.number("unsigned", self.view.word), ids[min(self._index(args[0]) % (1 << 32), 3)])
        if name == "get_work_dim" and not args:
            return Datum.of(INT, self.view.request.dimensions)
        if name in ("min", "max", "fmin", "fmax") and len(args) == 2:
            return arithmetic.binary(name[-3:], *args)
        if name == "sqrt" and any((one.type.part or one.type).kind != "float" for one in args):
            raise Mistake("`sqrt` takes floating-point numbers.")
        if name in _MATHS and len(args) == 1:
            return arithmetic.on_each_lane(_MATHS[name][0], args[0], _MATHS[name][1])
        if prefix in ("as", "convert") and (kind := v.built_in(rest)) and len(args) == 1:
            if prefix == "as" and kind.size != args[0].type.size:
                raise Mistake(f"A {args[0].type.name} has another size than a {kind.name}.")
            return args[0]._replace(type=kind) if prefix == "as" else converted(args[0], kind)
        raise Mistake(f"The debugger runs no function of the program, and has no built-in `{name}` of that kind.")

    # Memory.

    def fetch(self, operand: Operand) -> Datum:
        if isinstance(operand, Datum):
            return operand
        entry, kind = operand.entry, operand.type
        if not operand.is_inside:
            name = self.view.named(entry, operand.offset, kind.size)[0]
            whole = self.view.whole(entry).type
            room = f"{whole.count:,} elements" if whole.kind == "array" else f"{entry.size:,} bytes"
            raise Mistake(f"{name} is out of bounds: {re.split(r'[^A-Za-z0-9_ #]', name)[0]} has {room}.")
        self.read.append(operand)
        if any(entry is one.entry for one in self._upcoming.values() if isinstance(one, Cell)):
            return Datum(kind, bytes(kind.size), b"\xff" * kind.size)
        return self.view.read(operand, self.event.item, LARGEST_VALUE)

    def _address_of(self, operand: Operand, kind: CType) -> Datum:
        if not isinstance(operand, Cell):
            raise Mistake("The value is not in memory, so it has no address.")
        pointer = v.pointer(kind, self.view.word, operand.entry.memory.space)
        return Datum.of(pointer, operand.entry.address + operand.offset)

    def value(self, node: Node) -> Datum:
        """An array in memory becomes a pointer."""
        operand = self.evaluate(node)
        is_array = operand.type.kind == "array" and isinstance(operand, Cell)
        return self._address_of(operand, operand.type.element) if is_array else self.fetch(operand)

    def target(self, pointer: Datum) -> Cell:
        """A pointer with no type of its own takes that of its memory's elements."""
        if pointer.type.kind not in ("pointer", "opaque"):
            raise Mistake(f"A value of type {pointer.type.name} is no pointer and no array.")
        if pointer.is_unwritten:
            raise Mistake("The pointer is unwritten.")
        if not (place := self.view.resolve(int(pointer.number))):
            raise Mistake(f"{self.view.text(pointer)} points to no memory that the kernel may use.")
        whole = self.view.whole(place[0]).type
        own = pointer.type.part if pointer.type.part and pointer.type.part.size else None
        return Cell(*place, own or (whole.element if whole.kind == "array" else whole))

    def _index(self, value: Datum) -> int:
        if value.is_unwritten or value.type.kind == "float":
            raise Mistake("The index is unwritten." if value.is_unwritten else "The index is no integer.")
        return int(converted(value, LONG).number)

    def _subscript(self, base: Operand, index: int) -> Operand:
        if base.type.kind == "vector" and not 0 <= index < base.type.count:
            raise Mistake(f"A {base.type.name} has no lane {index}.")
        if base.type.kind in ("array", "vector"):
            return _part(base, index * base.type.element.size, base.type.element)
        first = self.target(self.fetch(base))
        return _part(first, index * first.type.size, first.type)

    def _field(self, whole: Operand, name: str) -> Operand:
        if whole.type.kind == "pointer":
            whole = self.target(self.fetch(whole))
        kind = whole.type
        if member := _member(kind, name):
            return _part(whole, *member)
        lanes = _lanes(name, kind.count) if kind.kind == "vector" else []
        if not lanes or not all(0 <= lane < kind.count for lane in lanes):
            raise Mistake(f"A value of type {kind.name} has no member `{name}`.")
        parts = [self._subscript(whole, lane) for lane in lanes]
        return parts[0] if len(parts) == 1 else arithmetic.gathered(list(map(self.fetch, parts)))

    # Operators.

    def _with_pointer(self, name: str, a: Datum, b: Datum) -> Datum:
        if name in COMPARISONS:
            address = v.number("unsigned", self.view.word)
            return arithmetic.binary(name, converted(a, address), converted(b, address))
        if name == "+" and b.type.kind == "pointer":
            a, b = b, a
        if name not in ("+", "-") or a.type.kind != "pointer" or (name == "+" and b.type.kind == "pointer"):
            raise Mistake(f"`{name}` does not take these pointers.")
        step = (a.type.part or self.target(a).type).size or 1
        if b.type.kind == "pointer":
            return resting_on(Datum.of(LONG, (a.number - b.number) // step), a, b)
        return resting_on(Datum.of(a.type, a.number + self._index(b) * (step if name == "+" else -step)), a)

    def truth(self, node: Node) -> Datum:
        return converted(converted(self.value(node), v.BOOL), INT)

    def _unary(self, name: str, node: Node) -> Operand:
        if name == "&":
            return self._address_of(operand := self.evaluate(node), operand.type)
        value = self.value(node)
        if name == "*":
            return self.target(value)
        if name == "!":
            return self._binary("==", value, Datum.of(INT, 0))
        if name == "~":
            return arithmetic.binary("^", value, Datum.of(INT, -1))
        return arithmetic.negated(value) if name == "-" else value

    def _binary(self, name: str, a: Datum, b: Datum) -> Datum:
        return (
            self._with_pointer(name, a, b) if "pointer" in (a.type.kind, b.type.kind) else arithmetic.binary(name, a, b)
        )

    def _repeated(self, first: Operand, count: int) -> Cell:
        if not isinstance(first, Cell) or count < 1:
            raise Mistake("`@` takes an object in memory, and a count from 1 up.")
        return first._replace(type=v.array(first.type, count))

    def evaluate(self, node: Node) -> Operand:
        match node.what, node.operands:
            case "name", _:
                return self._name(node.word)
            case "number", _:
                return arithmetic.literal(node.word)
            case "call", args:
                return self._call(node.word, list(map(self.value, args)))
            case "cast", (inner,):
                return converted(self.value(inner), node.type)
            case "sizeof", operands:
                kind = self.evaluate(operands[0]).type if operands else node.type
                return Datum.of(v.number("unsigned", self.view.word), kind.size)
            case ".", (whole,):
                return self._field(self.evaluate(whole), node.word)
            case "[]", (base, index):
                return self._subscript(self.evaluate(base), self._index(self.value(index)))
            case "@", (first, count):
                return self._repeated(self.evaluate(first), self._index(self.value(count)))
            case "?", (test, then, otherwise):
                decision = self.truth(test)
                return decision if decision.is_unwritten else self.evaluate(then if number_of(decision) else otherwise)
            case (("&&" | "||") as name, (left, right)):
                decision = self.truth(left)
                return decision if decision.is_unwritten or decision.number == (name == "||") else self.truth(right)
            case name, (operand,):
                return self._unary(name[1:], operand)
        return self._binary(node.what, *map(self.value, node.operands))

    def parse(self, text: str) -> Node:
        """Macros are expanded only if it has a name that is nothing else."""
        executable = self.view.request.executable
        source = executable.units[self._unit].source
        names = set(re.findall(r"(?<![\w$.'])(?<!->)[A-Za-z_]\w*", text))
        if isinstance(source, Source) and not all(map(self._is_known, names)):
            text = _expanded(source, executable.target, text)
        return parse(text, self.type_named, self.view.word)

    def _is_known(self, name: str) -> bool:
        return bool(name in self._names or name in self._upcoming or self.ids(name) or self.type_named(name))
