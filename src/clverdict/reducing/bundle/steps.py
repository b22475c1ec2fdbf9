"""A case as the steps of a program, in no particular language. The API table says how each parameter is written."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clverdict.api import calls as c
from clverdict.api import constants as k
from clverdict.api.effects import effects
from clverdict.api.parameters import C, Data, Record, parameters
from clverdict.api.records import HANDLE_DESPITE_ERROR, POISON, Includes, SvmWritten, Touched
from clverdict.reducing.case import (
    DEVICE,
    NEUTRAL_ADDRESS,
    Case,
    data_size,
    is_deliberate,
    mapped_address,
    pattern,
    pixel_sizes,
)
from clverdict.reference.box import Box
from clverdict.trace.legacy import modern

TYPES = {"context": "cl_context", "queue": "cl_command_queue", "mem": "cl_mem", "sampler": "cl_sampler"}
TYPES |= {"program": "cl_program", "kernel": "cl_kernel", "event": "cl_event", "device": "cl_device_id"}
C_TYPES = {"b": "cl_char", "B": "cl_uchar", "h": "cl_short", "H": "cl_ushort", "i": "cl_int", "I": "cl_uint"}
C_TYPES |= {"q": "cl_long", "Q": "cl_ulong", "f": "cl_float", "d": "cl_double"}
PREFIXES: dict[Any, str] = {
    k.MemFlag: "CL_MEM_",
    k.MapFlag: "CL_MAP_",
    k.QueueFlag: "CL_QUEUE_",
    k.MemType: "CL_MEM_OBJECT_",
}
PREFIXES |= {
    k.Order: "CL_",
    k.Channel: "CL_",
    k.Addressing: "CL_ADDRESS_",
    k.Filter: "CL_FILTER_",
    k.KernelInfo: "CL_KERNEL_",
}


OUTPUT_BEGINS = "The kernels print:"
"""A line of the test's own. All that follows it is the driver's."""
CHILD_STATUS = 100
"""A watched test adds this to its exit status, to tell its own end from one that the driver brings about."""


class Items(NamedTuple):
    """A pointer to a temporary array."""

    ctype: str
    items: list["Expression"]


class Offset(NamedTuple):
    base: str
    bytes: int


class Place(NamedTuple):
    """The address of a variable."""

    name: str


Expression = str | Items | Offset | Place | bytes | None
"""A name or a number; a string literal; or NULL."""


class Array(NamedTuple):
    name: str
    values: NDArray[Any]
    form: str
    """`constant`, `pattern` or `listed`."""
    address: int
    """The low 32 bits that its address must have; 0 for any."""


class Variable(NamedTuple):
    ctype: str
    name: str


class Invoke(NamedTuple):
    record: c.Call
    fields: dict[str, list[Expression]]
    """The C arguments that each of its fields stands for."""
    result: Variable | None = None
    is_fault: bool = False
    """Its failure is the driver's fault, and no reason that the test cannot run."""
    must_be_null: bool = False
    """It is meant to fail, and the fault is a handle that comes with the error."""
    due: int = 0
    """The error that it is meant to give. Only if it `is_fault` does another status matter."""

    @property
    def call(self) -> type[c.Call]:
        return type(self.record)

    @property
    def arguments(self) -> list[Expression]:
        return [one for arguments in self.fields.values() for one in arguments]


class Copy(NamedTuple):
    target: Expression
    source: Expression
    size: int


class CopyRows(NamedTuple):
    """Between a mapped image and a packed array."""

    mapping: str
    packed: str
    box: Box
    outward: bool


class Witness(NamedTuple):
    label: str
    offset: int
    expected: Any
    tolerance: float


class Check(NamedTuple):
    memory: str
    code: str
    """The witnesses of a half are its bits."""
    witnesses: list[Witness]


Step = Array | Variable | Invoke | Copy | CopyRows | Check


@dataclass
class Expectation:
    """What tells a right driver from a wrong one."""

    rule: str
    command: int = 0
    code: str = "B"
    witnesses: list[Witness] = field(default_factory=list)
    """With offsets into the packed data that the command gives the host."""
    allocation: int = 0
    """Or else into this fine-grained allocation, which the host looks at once the command is complete."""
    printed: bytes = b""
    any_order: bool = False
    runs: int = 1
    seconds: int = 0
    """After which it counts as hung; 0 for no limit."""

    @property
    def needs_child(self) -> bool:
        """Whether the test must be watched from another process."""
        return self.rule in ("crash", "hang", "wrong-printf")


class Program:
    def __init__(
        self, case: Case, expectation: Expectation, elements: dict[int, tuple[str, str]], word: int, exact: bool
    ) -> None:
        """`elements` gives memory objects a name and a type. `exact` keeps every host address."""
        self.expectation, self._case, self._elements, self._word, self._exact = expectation, case, elements, word, exact
        self.steps: list[Step] = []
        self.is_deliberate = is_deliberate(case)
        self.includes_files = any(isinstance(record, Includes) for record in case)
        self.sources: dict[str, bytes] = {}
        self.constants: dict[str, int] = {}
        self._names: dict[int, str] = {DEVICE: "device"}
        self._taken = Counter[str]()
        self._regions: list[tuple[int, int, str]] = []
        self._allocations: dict[int, str] = {}
        self._in_place: list[range] = []
        """USM and fine-grained SVM, which no array can stand in for."""
        self._mapped: dict[str, Box] = {}
        self.pitches: dict[str, list[str]] = {}
        """For each mapped image, the variables that hold its pitches."""
        self._check: tuple[int, list[Step]] | None = None
        for record in case:
            self._record(record)
        self.steps += self._check[1] if self._check else []

    @property
    def by_name(self) -> list[type[c.Call]]:
        """The calls of extensions, whose functions the program must ask for."""
        calls = (step.call for step in self.steps if isinstance(step, Invoke))
        return [call for call in dict.fromkeys(calls) if call.slot == c.BY_NAME]

    @property
    def places_memory(self) -> bool:
        return any(isinstance(step, Array) and step.address for step in self.steps)

    def _name(self, stem: str) -> str:
        self._taken[stem] += 1
        return stem if self._taken[stem] == 1 else f"{stem}{self._taken[stem]}"

    def _constant(self, group: Any, value: int) -> str:
        members = [one for one in group if one == value] or [
            one for one in group if "Flag" in group.__name__ and one & value
        ]
        if sum(members) != value or not members:
            return str(value)
        self.constants |= {PREFIXES[group] + one.name: one.value for one in members}
        return " | ".join(PREFIXES[group] + one.name for one in members)

    def _pointer(self, address: int) -> Expression:
        found = next(
            ((start, name) for start, size, name in reversed(self._regions) if start <= address <= start + size), None
        )
        return found and (Offset(found[1], address - found[0]) if address != found[0] else found[1])

    def array(self, stem: str, content: bytes, code: str, address: int = 0) -> str:
        name, plain = (
            self._name(stem),
            [one for one in (code, *"IfBdQH") if len(content) > 16 and content == pattern(len(content), one)],
        )
        code = plain[0] if plain else code.replace("e", "H")
        values = np.frombuffer(content, code if not len(content) % np.dtype(code).itemsize else "B")
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            values = values.view(f"u{values.itemsize}")
        uniform = content == content[: values.itemsize] * len(values)
        self.steps.append(
            Array(name, values, "constant" if uniform else "pattern" if plain else "listed", address & 0xFFFFFFFF)
        )
        for at in range(0, len(content) - self._word + 1, self._word) if self._regions else ():
            if target := self._pointer(int.from_bytes(content[at : at + self._word], "little")):
                self.steps.append(Copy(Offset(name, at), Items("void *", [target]), self._word))
        return name

    def _host_box(self, call: c.Call) -> Box:
        size, region, spelt = data_size(call, self._case) or 0, effects(call).region, modern(call)
        shape = spelt.shape if isinstance(spelt, c.CreateImageWithProperties) else None
        if shape and (shape[5] or shape[6]):
            rows = shape[2] or 1
            width = size // rows // max(shape[3], shape[4], 1)
            return Box(0, width, rows, size // rows // width, shape[5] or width, shape[6] or (shape[5] or width) * rows)
        if not region or len(region) != 3 or not size:
            return Box(0, size)
        width = size // region[1] // region[2]
        row, layer, origin = 0, 0, [0, 0, 0]
        if isinstance(call, c.EnqueueReadBufferRect | c.EnqueueWriteBufferRect):
            row, layer, origin = call.host_row_pitch, call.host_slice_pitch, call.host_origin or origin
        elif isinstance(call, c.EnqueueReadImage | c.EnqueueWriteImage):
            row, layer = call.row_pitch, call.slice_pitch
        row = row or width
        layer = layer or row * region[1]
        return Box(origin[0] + origin[1] * row + origin[2] * layer, width, region[1], region[2], row, layer)

    def _host(self, call: c.Call, kind: C, data: Data) -> Expression:
        in_place = kind.kind != "INITIAL" and any(data.address in one for one in self._in_place)
        if not data.address or in_place or (isinstance(call, c.EnqueueSVMMemcpy) and self._pointer(data.address)):
            return self._pointer(data.address)
        box, (stem, code) = self._host_box(call), self._elements.get(effects(call).mem or call.number, ("", "B"))
        whole = max(box.end, box.slices * box.slice_pitch) if kind.kind == "INITIAL" else box.end  # in whole pitches
        laid_out = bytearray([POISON if kind.kind == "TARGET" else 0]) * whole
        if data.content:
            box.over(memoryview(laid_out))[...] = np.frombuffer(data.content, "B").reshape(
                box.slices, box.rows, box.width
            )
        placed = self._exact or data.address != NEUTRAL_ADDRESS or effects(call).mem_flags & k.MemFlag.USE_HOST_PTR
        stem = "result" if kind.kind == "TARGET" else f"{stem}_data" if stem else "data"
        name = self._names[-call.number] = self.array(
            stem, bytes(laid_out), "B" if kind.kind == "TARGET" else code, data.address if placed else 0
        )
        if kind.kind == "TARGET":
            self._expect(call, name, box, [])
        return name

    def _expect(self, call: c.Call, name: str, box: Box, before: list[Step]) -> None:
        if call.number == self.expectation.command and self.expectation.witnesses and not self.expectation.allocation:
            witnesses = [one._replace(offset=box.offset_of(one.offset)) for one in self.expectation.witnesses]
            self._check = (0 if effects(call).blocks else 1, [*before, Check(name, self.expectation.code, witnesses)])

    def _unmapped(self, call: c.Call, data: Data) -> Expression:
        pointer = self._pointer(data.address)
        if self._check and isinstance(pointer, str):
            self.steps, self._check = self.steps + self._check[1], None
        if data.content:
            stem, code = self._elements.get(effects(call).mem, ("", "B"))
            name = self.array(f"{stem}_data" if stem else "data", data.content, code)
            is_image = isinstance(pointer, str) and pointer in self._mapped
            self.steps.append(
                CopyRows(str(pointer), name, self._mapped[str(pointer)], False)
                if is_image
                else Copy(pointer, name, len(data.content))
            )
        return pointer

    def _value(self, call: c.Call, value: bytes) -> Expression:
        code = self._elements.get(-call.number, ("", {4: "I", 8: "Q"}.get(len(value), "B")))[1].replace("e", "H")
        values = np.frombuffer(value, code if not len(value) % np.dtype(code).itemsize else "B")
        if len(values) > 16 or not np.isfinite(values).all() or self._regions:
            return self.array("value", value, code)
        return Items(C_TYPES[code_of(values)], [repr(one) for one in values.tolist()])

    def _arguments(self, call: c.Call, name: str, kind: C) -> Iterator[Expression]:
        value = getattr(call, name)
        groups = {"addressing": k.Addressing, "filter": k.Filter, "name": k.KernelInfo} | (
            {"flags": k.QueueFlag} if call.makes == "queue" else {}
        )
        match kind.kind:
            case "SCALAR" if name == "size" and isinstance(call, c.SetKernelArg) and isinstance(call.value, int):
                yield "POINTER_SIZE"
            case "SCALAR" if isinstance(call, c.CreateSubBuffer) and name == "type":
                self.constants["CL_BUFFER_CREATE_TYPE_REGION"] = k.BUFFER_CREATE_TYPE_REGION
                yield "CL_BUFFER_CREATE_TYPE_REGION"
            case "SCALAR" | "SIGNED" | "MAP_FLAGS":
                group = getattr(k, kind.names, None) or groups.get(name)
                yield self._constant(group, value) if group else str(value)
            case "BLOCKING":
                self.constants |= {"CL_FALSE": 0, "CL_TRUE": 1}
                yield "CL_TRUE" if value else "CL_FALSE"
            case "HANDLE":
                yield self._names.get(value)
            case "HANDLES" | "ADDRESSES":
                items = [self._names.get(one) if kind.of else self._pointer(one) for one in value or ()]
                yield from (
                    str(len(items)),
                    Place(str(items[0]))
                    if len(items) == 1 and kind.of
                    else Items(TYPES.get(kind.of, "void *"), items)
                    if items
                    else None,
                )
            case "NEW_EVENT" | "OUT" if value:
                variable = (
                    Variable("cl_event", self._name("event"))
                    if kind.kind == "NEW_EVENT"
                    else Variable("size_t", self._name(name))
                )
                self.steps.append(variable)
                self._names |= {call.number: variable.name} if kind.kind == "NEW_EVENT" else {}
                yield Place(variable.name)
            case "ANSWER" if value > 0:
                yield from (str(value), self.array("answer", bytes(value), "B"), None)
            case "ADDRESS":
                yield self._pointer(value)
            case "TEXT":
                yield value
            case "SIZES" | "PROPERTIES" if value is not None:
                yield Items(
                    "size_t" if kind.kind == "SIZES" else "cl_ulong",
                    [*map(str, value), *["0"] * (kind.kind != "SIZES")],
                )
            case "CONTEXT_PROPERTIES" if value:
                self.constants |= {
                    "CL_DEVICE_PLATFORM": k.DeviceInfo.PLATFORM,
                    "CL_CONTEXT_PLATFORM": k.ContextInfo.PLATFORM,
                }
                self.steps.append(platform := Variable("cl_platform_id", self._name("platform")))
                query: dict[str, list[Expression]] = {"device": ["device"], "name": ["CL_DEVICE_PLATFORM"]}
                query["room"] = ["POINTER_SIZE", Place(platform.name), None]
                self.steps.append(Invoke(c.GetDeviceInfo(DEVICE, k.DeviceInfo.PLATFORM, self._word), query))
                yield Items("cl_context_properties", ["CL_CONTEXT_PLATFORM", platform.name, "0"])
            case "NAMES" if value:
                yield Items("const char *", list(value))
            case "FORMAT" if value:
                yield Items("cl_image_format", [self._constant(k.Order, value[0]), self._constant(k.Channel, value[1])])
            case "SHAPE" if value:
                yield Items(
                    "cl_image_desc",
                    [self._constant(k.MemType, value[0]), *map(str, value[1:9]), self._names.get(value[9])],
                )
            case "BYTES" if isinstance(call, c.CreateProgramWithIL) and value:
                yield self.array("module", value, "I")
            case "ARGUMENT" | "BYTES" if value is not None:
                yield Place(self._names.get(value, "device")) if isinstance(value, int) else self._value(call, value)
            case "STRINGS":
                self.sources[source := self._name("source")] = value.content or b""
                yield from ("1", Items("const char *", [source]), None)
            case "INITIAL" | "SOURCE" | "TARGET":
                yield self._host(call, kind, value)
            case "MAPPED":
                yield self._unmapped(call, value)
            case _:
                yield from ("0" if ctype != "void *" else None for ctype in kind.types)

    def _result(self, call: c.Call) -> Variable | None:
        if call.returns == "object":
            stem = self._elements.get(call.number, ("", ""))[0]
            self._names[call.number] = self._name(
                f"{stem}_mem"
                if stem
                else "image"
                if call.memory == "image"
                else "buffer"
                if call.makes == "mem"
                else call.makes
            )
            return Variable(TYPES[call.makes], self._names[call.number])
        if call.returns in ("mapping", "address", "allocation") and isinstance(call.result, int):
            self._regions.append(
                (
                    call.result,
                    (data_size(call, self._case) or 0) if isinstance(call, c.Allocate) else 0,
                    name := self._name("shared" if isinstance(call, c.Allocate) else "mapped"),
                )
            )
            self._allocations[call.number] = name
            if call.extension or effects(call).mem_flags & k.MemFlag.SVM_FINE_GRAIN_BUFFER:
                self._in_place.append(range(call.result, call.result + effects(call).size))
            return Variable("void *", name)
        return None

    def _record(self, record: Record) -> None:
        if isinstance(record, SvmWritten) and record.data.content:
            self.steps.append(
                Copy(
                    self._pointer(record.data.address),
                    self.array("data", record.data.content, "B"),
                    len(record.data.content),
                )
            )
        elif isinstance(record, Touched) and -record.number in self._names:
            self.steps.append(Copy(self._names[-record.number], Items("cl_uchar", ["0x5a"]), 1))
        if not isinstance(record, c.Call):
            return
        fields = {name: list(self._arguments(record, name, kind)) for name, kind in parameters(type(record)).items()}
        result = self._result(record)
        is_fault = record.number == self.expectation.command and self.expectation.rule in (
            "wrong-status",
            "build-failure",
        )
        due = (record.status or 0) if self.is_deliberate else 0
        must_be_null = bool(record.status) and record.result == HANDLE_DESPITE_ERROR and not due
        self.steps.append(step := Invoke(record, fields, result, is_fault, must_be_null, due))
        if isinstance(record, c.Query) and record.number == self.expectation.command:
            self.steps.append(Check(str(fields["room"][1]), "B", self.expectation.witnesses))
        if isinstance(record, c.EnqueueMapImage) and result and record.region:
            pitches = [one.name for one in step.arguments if isinstance(one, Place) and "_pitch" in one.name]
            self.pitches[result.name] = [*pitches, "0"][:2]
            self._mapped[result.name] = box = Box(
                0, record.region[0] * pixel_sizes(self._case)[record.mem], *record.region[1:]
            )
            if record.number == self.expectation.command:
                packed = self.array("result", bytes(box.size), "B")
                self._expect(record, packed, Box(0, box.size), [CopyRows(result.name, packed, box, True)])
        elif isinstance(record, c.EnqueueMapBuffer | c.EnqueueSVMMap):
            start = Offset(result.name, 0) if result else self._pointer(mapped_address(record))
            name, offset = (start.base, start.bytes) if isinstance(start, Offset) else (str(start), 0)
            self._expect(record, name, Box(offset, record.size), [])
        if self._check and not self._check[0]:
            self.steps, self._check = self.steps + self._check[1], None
        if record.number == self.expectation.command and (shared := self._allocations.get(self.expectation.allocation)):
            queue = effects(record).queue
            self.steps.append(Invoke(c.Finish(queue), {"queue": [self._names[queue]]}))
            self.steps.append(Check(shared, self.expectation.code, self.expectation.witnesses))


def code_of(values: NDArray[Any]) -> str:
    """NumPy's own code for a 64-bit integer differs between systems."""
    return next(code for code in C_TYPES if np.dtype(code) == values.dtype)


def summary(title: str) -> str:
    """What a reproducer says of itself."""
    return f"{title}. Exits with 0 where the driver is right, 1 where it is wrong, and 2 if the test cannot run."


def filled(template: str, **values: object) -> str:
    """In one go, so that no value's text is taken for a name."""
    return re.sub("|".join(values), lambda found: str(values[found[0]]), template)


def c_types(call: type[c.Call]) -> list[str]:
    """Of its parameters."""
    own = [ctype for kind in parameters(call).values() for ctype in kind.types]
    return own + ["void *"] * (call.returns in c.WITH_ERRCODE)


def identifier(name: str) -> str:
    """Safe in C and in Python once it has a suffix."""
    return name if re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,23}", name) and not name.lower().startswith("cl") else ""


def literal(text: bytes) -> str:
    """A string literal that means the same in C and, after a `b`, in Python."""
    special = {ord('"'): '\\"', ord("\\"): "\\\\", ord("\n"): "\\n"}
    escaped = "".join(special.get(byte) or (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}") for byte in text)
    return '"' + escaped.replace("??", "?\\077") + '"'
