"""`show`: the calls, programs and data in a trace, as text, as JSON Lines or as files."""

import contextlib
import io
import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from fnmatch import fnmatchcase
from functools import cache
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
from xxhash import xxh3_64_hexdigest

from clverdict import endings, outputs
from clverdict.api import calls as c
from clverdict.api import constants as k
from clverdict.api import records as r
from clverdict.api.effects import effects
from clverdict.api.formats import CHANNEL_CODES, CHANNELS
from clverdict.api.parameters import FIRST_DEVICE_ID, GARBAGE, Data, Record, parameters
from clverdict.compiler import Unsupported
from clverdict.compiler.spirv import Malformed
from clverdict.compiler.spirv.binary import listing
from clverdict.drivers import captures
from clverdict.errors import UserError
from clverdict.findings.lines import source_lines
from clverdict.report.text import printable
from clverdict.trace import devices, file
from clverdict.trace.legacy import modern

PREVIEW = 16
QUERY_NAMES: dict[int, str] = {
    one.value: one.name
    for group in (
        *(k.PlatformInfo, k.DeviceInfo, k.ContextInfo, k.QueueInfo, k.MemInfo, k.ImageInfo, k.SamplerInfo),
        *(k.ProgramInfo, k.KernelInfo, k.EventInfo, k.Profiling),
    )
    for one in group
}
HEADINGS = (r.Process, r.Machine, r.Device, r.Opaque, r.Ended, r.Recalled, r.BinaryFile)
"""Records about the whole process, not about one call."""
BOOKKEEPING = (r.Site, r.Returned, r.Observed)


@cache
def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(one, pattern.lower()) for pattern in patterns for one in (name.lower(), name[2:].lower()))


class Filter(NamedTuple):
    calls: tuple[str, ...] = ()
    commands: range | None = None
    everything: bool = False

    @classmethod
    def parse(cls, calls: Sequence[str] = (), commands: str | None = None, everything: bool = False) -> Self:
        for pattern in calls:
            if not any(_matches(f"cl{call.__name__}", (pattern,)) for call in c.CALLS):
                raise UserError(f"no OpenCL call matches {pattern!r}; a pattern looks like 'clEnqueue*'")
        if commands is None:
            return cls(tuple(calls), None, everything)
        if found := re.fullmatch(r"([0-9]{1,18})(-([0-9]{0,18}))?", commands):
            last = int(found[3] or 1 << 62) if found[2] else int(found[1])
            if numbers := range(int(found[1]), last + 1):
                return cls(tuple(calls), numbers, everything)
        raise UserError(f"--commands takes FIRST, FIRST-LAST or FIRST-, not {commands!r}")

    @property
    def narrows(self) -> bool:
        return bool(self.calls) or self.commands is not None

    def wants(self, call: c.Call, number: int) -> bool:
        """Queries, and the calls that a replay added, show only when they are asked for."""
        if self.commands is not None and number not in self.commands:
            return False
        if not call.number and not self.everything:
            return False
        if self.calls:
            return _matches(call.function, self.calls)
        return self.everything or not isinstance(call, c.Query) or len(self.commands or ()) == 1


class _Entry(NamedTuple):
    process: int
    number: int
    """Of the application's call that the record belongs to."""
    record: Record
    call: c.Call | None
    """For a delivery, the read or the map."""
    made: dict[int, c.Call]
    """The calls that made the kernels and the images so far."""


def _entries(trace: Path, wanted: Filter) -> Iterator[_Entry]:
    for stream in captures.read(trace):
        made: dict[int, c.Call] = {}
        reads: dict[int, c.Call] = {}
        number, shown, includes = 0, False, None
        for record in stream:
            if isinstance(record, c.Call):
                number = record.number or number
                if record.makes == "kernel" or (record.makes and record.memory == "image"):
                    made[number] = record
                if shown := wanted.wants(record, number):
                    if effects(record).receives:
                        reads[record.number] = record
                    yield _Entry(stream.index, number, record, record, made)
                    if includes and (includes.files or includes.missing):
                        yield _Entry(stream.index, number, includes, None, made)
                includes = None
            elif isinstance(record, r.Includes):
                includes = record
            elif isinstance(record, r.Delivery):
                if read := reads.pop(record.number, None):
                    yield _Entry(stream.index, record.number or number, record, read, made)
            elif isinstance(record, HEADINGS):
                if not wanted.narrows or isinstance(record, r.Opaque):
                    yield _Entry(stream.index, number, record, None, made)
            elif shown and (wanted.everything or not isinstance(record, BOOKKEEPING)):
                yield _Entry(stream.index, number, record, None, made)


def _decoded(text: bytes) -> str:
    return text.decode("utf-8-sig", errors="replace")


def _named(group: type[IntEnum], value: int) -> str:
    return next((one.name for one in group if one == value), str(value))


def _flags(group: type[IntEnum], value: int) -> str:
    unknown = value & ~sum(group)
    return "|".join([one.name for one in group if value & one] + [hex(unknown)] * bool(unknown)) or "0"


# JSON Lines.


def _plain(value: object, text: bool = False) -> object:
    """Text is decoded, other bytes are in hexadecimal, and bulk data is summed up."""
    if isinstance(value, Data):
        if value.content is None:
            return None
        return {"bytes": len(value.content), "xxh3": xxh3_64_hexdigest(value.content)}
    if isinstance(value, bytes):
        return _decoded(value) if text else value.hex()
    if isinstance(value, list | tuple):
        return [_plain(one, text) for one in value]
    if isinstance(value, dict):
        return {_plain(name, True): _plain(one, text) for name, one in value.items()}
    return value


def _object(entry: _Entry) -> dict[str, object]:
    record, kind = entry.record, type(entry.record)
    if isinstance(record, r.Device):
        return {"process": entry.process, "record": "Device", "id": record.id, "label": devices.label(record)}
    if not isinstance(record, c.Call):
        fields = {name: _plain(value, True) for name, value in msgspec.structs.asdict(record).items()}
        about = {} if isinstance(record, HEADINGS) else {"command": fields.pop("number", 0) or entry.number}
        return {"process": entry.process, "record": kind.__name__} | about | fields
    arguments = {
        name: _plain(getattr(record, name), how.kind in ("TEXT", "NAMES")) for name, how in parameters(kind).items()
    }
    if isinstance(record, c.CreateProgramWithSource):
        arguments["source"] = _plain(record.source.content, True)
    whole = {"process": entry.process, "record": "Call", "command": entry.number, "call": f"cl{kind.__name__}"}
    extras = {
        "kernel": _kernel_name(effects(record).kernel, entry.made),
        "added": not record.number,
        "overlapped": record.overlapped,
    }
    outcome = {"arguments": arguments, "status": record.status, "result": _plain(record.result)}
    return whole | outcome | {name: value for name, value in extras.items() if value}


# Text.


def _kernel_name(number: int, made: dict[int, c.Call]) -> str:
    call = made.get(number)
    while isinstance(call, c.CloneKernel) and call.kernel < call.number:
        call = made.get(call.kernel)
    return _decoded(call.name or b"") if isinstance(call, c.CreateKernel) else ""


def _handle(number: int, made: dict[int, c.Call]) -> str:
    if number >= FIRST_DEVICE_ID:
        return f"@{number - FIRST_DEVICE_ID}"
    return {0: "NULL", GARBAGE: "unknown"}.get(number) or f"#{number} {_kernel_name(number, made)}".rstrip()


def _bytes(content: bytes) -> str:
    if re.fullmatch(rb"[ -~]{4,120}\0", content) and len(content) != 8:
        return f'"{content[:-1].decode()}"'
    more = f" ... {len(content):,} bytes" if len(content) > PREVIEW else ""
    return f"<{content[:PREVIEW].hex(' ', -4)}{more}>"


def _value(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case Data(content=bytes(content)) | bytes(content):
            return _bytes(content)
        case Data():
            return hex(value.address) if value.address else "NULL"
        case list() | tuple():
            return f"[{', '.join(map(_value, value))}]"
    return str(value).lower()


def _argument(call: c.Call, name: str, made: dict[int, c.Call]) -> str:
    value, how = getattr(call, name), parameters(type(call))[name]
    match how.kind, value:
        case "HANDLE" | "ARGUMENT", int():
            return _handle(value, made)
        case "HANDLES", list():
            return f"[{', '.join(_handle(one, made) for one in value)}]"
        case "TEXT", bytes():
            return msgspec.json.encode(_decoded(value)).decode()
        case "STRINGS", Data(content=bytes(content)):
            return f"<{len(content):,} bytes>"
        case "FORMAT", [order, channel]:
            return f"{_named(k.Order, order)}/{_named(k.Channel, channel)}"
        case "ADDRESS", int():
            return hex(value)
        case "SCALAR", int() if name == "name":
            return QUERY_NAMES.get(value, hex(value))
    return _flags(getattr(k, how.names), value) if how.names else _value(value)


def _outcome(call: c.Call) -> str:
    if call.status is None:
        return " (no result)"
    if call.status:
        return f" = {k.status_name(call.status)}"
    if isinstance(call, c.Create):
        return f" = #{call.number}"
    if call.makes and isinstance(call.result, list):
        return f" = [{', '.join(_handle(one, {}) for one in call.result if isinstance(one, int))}]"
    if isinstance(call.result, int) and call.returns != "status":
        return f" = {call.result:#x}"
    return "" if call.result is None else f" = {_value(call.result)}"


def _numbered(source: bytes | None) -> Iterator[str]:
    lines = source_lines(_decoded(source or b"").rstrip())
    return (f"{number:12} | {line.expandtabs(4)}".rstrip() for number, line in enumerate(lines, 1))


def _call_lines(call: c.Call, made: dict[int, c.Call]) -> Iterator[str]:
    unused = ("waits", "event", "callback", "properties")
    names = (name for name in parameters(type(call)) if name not in unused or getattr(call, name))
    arguments = ", ".join(f"{name}={_argument(call, name, made)}" for name in names)
    yield f"{call.number or '+':>6}  {call.function}({arguments}){_outcome(call)}"
    if isinstance(call, c.CreateProgramWithSource):
        yield from _numbered(call.source.content)
    elif isinstance(call, c.CreateProgramWithIL):
        with contextlib.suppress(Malformed, Unsupported):
            yield from _numbered(listing(call.il or b"").encode())


def _text(entry: _Entry) -> Iterator[str]:
    indent = " " * 8
    match record := entry.record:
        case c.Call():
            yield from _call_lines(record, entry.made)
        case r.Process():
            traits = [f"{record.word_bits}-bit"] + ["replayed"] * record.replayed + ["forked"] * record.inherited
            yield f"process {entry.process}: {', '.join(traits)}"
        case r.Machine():
            yield f"machine: {record.os}; {record.processor}; clverdict {record.clverdict}"
        case r.Device():
            yield f"device {_handle(record.id, {})}: {devices.label(record)}"
        case r.Opaque():
            yield f"not recorded: {record.reason}"
        case r.PassedOn():
            named = ", ".join(_handle(one, entry.made) for one in record.objects)
            yield f"{indent}{'stands in for' if record.number else 'passed on:'} {record.function}({named})"
        case r.Recalled():
            yield f"recalled: the calls up to {record.last} built the next binary, at an earlier time"
        case r.BinaryFile():
            yield f"the next binary, whose source is unknown, is from {_decoded(record.path)}"
        case r.Ended(stalled=stalled) if stalled:
            yield f"end: stopped after {stalled:.0f} s without progress"
        case r.Ended(status=int(status)) if status > 0 and endings.is_abnormal(status):
            yield f"end: {endings.cause(status)}"
        case r.Ended(status=int(status)):
            yield f"end: {f'signal {-status}' if status < 0 else f'status {status}'}"
        case r.Ended():
            yield "end: status unknown"
        case r.Delivery():
            yield f"{indent}the host got {_value(record.data)} {'from' if record.number else 'after'} {entry.number}"
        case r.Includes():
            for path, data in record.files.items():
                yield f"{indent}includes {_decoded(path)}"
                yield from _numbered(data.content)
            yield from (f"{indent}includes {_decoded(path)}, which is missing" for path in record.missing)
        case r.Printed():
            yield from (f"{indent}printed: {line}" for line in _decoded(record.text).splitlines())
        case r.Site():
            frames = [f"{_decoded(path)}:{line}" for path, line in record.python]
            frames += [f"{_decoded(path)}+{offset:#x}" for path, offset in record.native]
            yield f"{indent}called from {', '.join(frames[:3])}"
        case _:
            fields = ", ".join(f"{name}={_value(value)}" for name, value in msgspec.structs.asdict(record).items())
            yield f"{indent}{type(record).__name__}({fields})"


def lines(trace: Path, wanted: Filter, jsonl: bool = False) -> Iterator[str]:
    """Reads as it goes, so a long trace needs no more memory than a short one."""
    for entry in _entries(trace, wanted):
        if jsonl:
            line = msgspec.json.encode(_object(entry)).decode()
            yield re.sub("[\x7f-\x9f\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", line)
        else:
            yield from (printable(line).replace("\n", " ") for line in _text(entry))


# Files.


def _array(content: bytes, call: c.Call | None, made: dict[int, c.Call]) -> Any:
    """An image has its channel type, and it and a rectangle have their rows. A buffer is bytes."""
    import numpy as np

    call = call and modern(call)
    image = call and modern(made.get(effects(call).mem, call))
    pixel, region = list[int](), effects(call).region
    if isinstance(image, c.CreateImageWithProperties):
        pixel, region = image.format or [], region or tuple((image.shape or ())[1:4])
    shape, code = [size for size in reversed(region) if size > 1], "B"
    if len(pixel) == 2 and pixel[0] in CHANNELS and pixel[1] in CHANNEL_CODES:
        shape, code = [*shape, len(CHANNELS[pixel[0]])], CHANNEL_CODES[pixel[1]]
    if shape and prod(shape) * np.dtype(code).itemsize == len(content):
        return np.frombuffer(content, code).reshape(shape)
    return np.frombuffer(content, np.uint8)


def _contents(entry: _Entry) -> Iterator[tuple[str, bytes | None]]:
    match record := entry.record:
        case c.CreateProgramWithSource():
            yield "program.cl", record.source.content
        case c.CreateProgramWithBinary():
            yield "program.bin", record.binary.content
        case c.CreateProgramWithIL():
            yield "program.spv", record.il
        case r.Includes():
            for path, data in record.files.items():
                name = re.sub(r"[^\w.-]", "_", _decoded(path).rpartition("/")[2], flags=re.ASCII)[-100:]
                yield f"include-{name}{'.h' * name.endswith('.npy')}", data.content
        case r.Delivery():
            yield "received.npy" if record.number else "snapshot.npy", record.data.content
        case r.SvmSeen():
            yield "snapshot.npy", record.data.content
        case _:
            yield from (("sent.npy", data.content) for data in file.bulk_of(record))


def extract(trace: Path, wanted: Filter, folder: Path) -> Iterator[str]:
    """Writes `COMMAND-WHAT` for each source and each piece of data, and yields the paths.

    No name comes from the trace unchanged, so nothing is written outside the folder.
    """
    import numpy as np

    several, taken = len(captures.read(trace)) > 1, set[Path]()
    for entry in _entries(trace, wanted):
        for name, content in _contents(entry):
            if content is None:
                continue
            home = folder / f"process-{entry.process}" if several else folder
            path, copy = home / f"{entry.number:05}-{name}", 1
            while path in taken:
                copy += 1
                path = home / f"{entry.number:05}-{copy}-{name}"
            taken.add(path)
            home.mkdir(parents=True, exist_ok=True)
            if name.endswith(".npy"):
                np.save(saved := io.BytesIO(), _array(content, entry.call, entry.made))
                content = saved.getvalue()
            outputs.write_new(path, content)
            yield str(path)
