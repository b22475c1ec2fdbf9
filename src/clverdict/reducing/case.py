"""A case: the calls of one thread, with no results. It is what gets shrunk, generated and written out."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace as _replace

from clverdict.api import calls as c
from clverdict.api import formats
from clverdict.api.constants import MemFlag
from clverdict.api.effects import effects
from clverdict.api.parameters import FIRST_DEVICE_ID, Data, Record, parameters
from clverdict.api.records import HANDLE_DESPITE_ERROR, Deliberate, Device, Includes, Process, Touched
from clverdict.drivers.binaries.recipes import without_binaries
from clverdict.drivers.script import Script, image_region
from clverdict.trace import Stream
from clverdict.trace.legacy import modern

Case = list[Record]
R = TypeVar("R", bound=Record)
DEVICE = FIRST_DEVICE_ID
NEUTRAL_ADDRESS = 0x10000040
"""Host memory that is special in no way."""
FILLER = b"\xa5"


def replace(record: R, **changes: Any) -> R:
    return _replace(record, **changes)


def calls_of(case: Case, kind: type[R]) -> Iterator[tuple[int, R]]:
    return ((index, record) for index, record in enumerate(case) if isinstance(record, kind))


def changed(case: Case, index: int, **changes: Any) -> Case:
    return [*case[:index], replace(case[index], **changes), *case[index + 1 :]]


def named_ids(record: Record) -> Iterator[int]:
    """The objects that a call needs, without the events that it only waits for."""
    yield from effects(record).holds
    if isinstance(record, Touched):
        yield record.number


def with_ids(record: R, rename: Callable[[int], int]) -> R:
    changes: dict[str, Any] = {}
    for name, kind in parameters(type(record)).items():
        value = getattr(record, name)
        if kind.kind in ("HANDLE", "ARGUMENT") and isinstance(value, int):
            changes[name] = rename(value)
        elif kind.kind == "HANDLES" and value:
            changes[name] = list(dict.fromkeys(map(rename, value)))
        elif kind.kind == "SHAPE" and value:
            changes[name] = [*value[:-1], rename(value[-1])]
    if isinstance(record, Touched):
        changes["number"] = rename(record.number)
    return replace(record, **changes)


def renumbered(case: Case, first: int = 1, outer: Mapping[int, int] | None = None) -> Case:
    """Numbers the calls anew, and makes every device the one device. `outer` has objects that are made elsewhere."""
    numbers, result = dict(outer or {}), list[Record]()
    for record in case:
        record = with_ids(record, lambda old: DEVICE if old >= FIRST_DEVICE_ID else numbers.get(old, old))
        if isinstance(record, c.Call):
            numbers[record.number or -2] = count = first + len(result)
            record = replace(record, number=count)
        result.append(record)
    return result


def is_deliberate(case: Case) -> bool:
    """Whether it tests a driver's answers to queries, and to calls that are invalid on purpose."""
    return any(isinstance(record, Deliberate) for record in case[:1])


def sources_of(case: Case) -> list[bytes]:
    return [call.source.content or b"" for _, call in calls_of(case, c.CreateProgramWithSource)]


def with_sources(case: Case, rewrite: Callable[[bytes], bytes]) -> Case:
    return [
        replace(one, source=Data(rewrite(one.source.content or b"")))
        if isinstance(one, c.CreateProgramWithSource)
        else one
        for one in case
    ]


def from_stream(stream: Stream, failures: Mapping[int, int] | None = None) -> Case:
    """Callbacks become waits, binaries become their source, and queries go. Included files stay, as records.

    Calls count as successful, but for those that fail on purpose, and the `failures`, which give a status by number.
    """
    kept: dict[int, list[Record]] = {}
    pending: list[Record] = []

    def watched() -> Iterator[Record]:
        for record in without_binaries(stream):
            if isinstance(record, Touched) or (isinstance(record, Includes) and record.files):
                pending.append(record)
            elif isinstance(record, c.Call) and record.number and pending:
                kept[record.number] = [*pending]
                pending.clear()
            if not isinstance(record, Includes):  # so that the options stay as they were
                yield record

    case: Case = []
    with tempfile.TemporaryDirectory(prefix="clverdict-") as folder:
        for record in Script(Path(folder)).calls(watched()):
            if isinstance(record, c.Call) and (record.number or not isinstance(record, c.Query)):
                case += kept.pop(record.number, [])
                is_orphan = record.returns == "object" and record.result == HANDLE_DESPITE_ERROR
                is_meant = is_orphan or is_deliberate(case)
                status = (failures or {}).get(record.number, record.status if is_meant else 0)
                case.append(replace(record, status=status, overlapped=False))
            elif not isinstance(record, c.Call):
                case.append(record)
    return case


def as_stream(case: Case, device: Device, word_bits: int) -> list[Record]:
    """As if it had run on this device and every call had succeeded that is not there for its failure."""
    return [Process(word_bits), replace(device, id=DEVICE), *case]


def mapped_address(call: c.Call) -> int:
    """Where the host finds what the call maps or allocates."""
    if isinstance(call, c.EnqueueSVMMap):
        return call.address
    return call.result if isinstance(call.result, int) else 0


def is_on_svm(record: Record) -> bool:
    return isinstance(record, c.Call) and record.memory == "svm"


def without(case: Case, unwanted: Callable[[int, Record], bool]) -> Case:
    """Drops these records, and those that need them."""
    alive, addresses, result = {0, DEVICE, -1}, set[int](), list[Record]()
    for index, record in enumerate(case):
        host = record.host.address if isinstance(record, c.EnqueueUnmapMemObject | c.EnqueueSVMUnmap) else None
        if unwanted(index, record) or not alive.issuperset(named_ids(record)) or (host and host not in addresses):
            continue
        if isinstance(record, c.Enqueue) and record.waits and not alive.issuperset(record.waits):
            record = replace(record, waits=[event for event in record.waits if event in alive])
        if isinstance(record, c.Call):
            alive.add(record.number)
            addresses.add(mapped_address(record))
        result.append(record)
    return result


def pattern(size: int, code: str = "B") -> bytes:
    """Data in which neighbours differ and nothing is zero: element i is 1 + i % 199."""
    import numpy as np

    count = -(-size // np.dtype(code).itemsize)
    return (1 + np.arange(count) % 199).astype(code).tobytes()[:size]


def pixel_sizes(case: Case) -> dict[int, int]:
    images = (modern(call) for _, call in calls_of(case, c.Create))
    return {
        call.number: formats.pixel_bytes(*call.format)
        for call in images
        if isinstance(call, c.CreateImageWithProperties) and call.format
    }


def data_size(record: Record, case: Sequence[Record]) -> int | None:
    """How many bytes its host data must have."""
    call = modern(record) if isinstance(record, c.Call) else record
    if isinstance(call, c.CreateImageWithProperties) and call.format and call.shape:
        return prod(image_region(call.shape)) * formats.pixel_bytes(*call.format)
    if isinstance(call, c.EnqueueUnmapMemObject | c.EnqueueSVMUnmap):
        maps = (
            one
            for one in reversed(case)
            if isinstance(one, c.EnqueueMapBuffer | c.EnqueueMapImage | c.EnqueueSVMMap) and one.number < call.number
        )
        opened = next((one for one in maps if mapped_address(one) == call.host.address), None)
        return data_size(opened, case) if opened else None
    if not isinstance(call, c.Call) or not call.memory:
        return None
    does = effects(call)
    if does.region:
        pixels = pixel_sizes(list(case)) if call.memory == "image" else {}
        return prod(does.region) * pixels.get(does.reads, pixels.get(does.writes, 1))
    return does.size


def data_fields(record: Record) -> Iterator[tuple[str, Data]]:
    for name, kind in parameters(type(record)).items():
        if kind.kind in ("INITIAL", "SOURCE", "TARGET", "MAPPED"):
            yield name, getattr(record, name)


def is_host_memory(case: Case, record: Record, data: Data) -> bool:
    """Whether the data lies in memory of the application's own, and not in a mapping or an allocation."""
    if not data.address or isinstance(record, c.EnqueueUnmapMemObject | c.EnqueueSVMUnmap):
        return False
    allocations = (
        range(mapped_address(one), mapped_address(one) + effects(one).size) for _, one in calls_of(case, c.Allocate)
    )
    return not any(data.address in one for one in allocations)


def initialised(case: Case) -> Case:
    """Fills each buffer and image that would begin unwritten."""
    result = list(case)
    for index, call in calls_of(case, c.Create):
        host, is_derived = effects(call).host, len(set(effects(call).holds) - {0}) > 1
        if host and not host.address and not is_derived and (size := data_size(call, case)):
            flags = effects(call).mem_flags | MemFlag.COPY_HOST_PTR
            result[index] = replace(call, flags=flags, host=Data(FILLER * size, NEUTRAL_ADDRESS))
    return result


def refitted(case: Case) -> Case:
    """After a change of sizes: cuts host data short, or repeats it where it must grow."""
    result = list(case)
    for index, record in enumerate(case):
        for name, data in data_fields(record):
            if data.content is not None and (size := data_size(record, case)) is not None and size != len(data.content):
                content = (data.content * -(-size // len(data.content)))[:size] if data.content else pattern(size)
                result[index] = replace(record, **{name: Data(content, data.address)})
    return result
