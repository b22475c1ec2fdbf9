"""Makes a varied case fit to run: its memory large enough for its commands, and every wrong byte visible."""

from collections.abc import Iterator, Set

import numpy as np

from clverdict.api import calls as c
from clverdict.api.constants import MemType
from clverdict.api.effects import effects
from clverdict.api.parameters import Data, Record, parameters
from clverdict.reducing import commands
from clverdict.reducing.case import (
    Case,
    calls_of,
    data_fields,
    data_size,
    mapped_address,
    pixel_sizes,
    refitted,
    replace,
)
from clverdict.reference.box import Box

STEP = 4096
"""Memory grows by multiples of this, which keeps the low bits of its size."""
BUFFERS = (c.CreateBuffer, c.CreateBufferWithProperties)
IMAGES = (c.CreateImage, c.CreateImageWithProperties)
ALLOCATIONS_APART = 1 << 26


def image_axes(shape: list[int]) -> list[int]:
    """The fields of an image's description that count along x, y and z."""
    axes: dict[int, list[int]] = {
        MemType.IMAGE2D: [1, 2],
        MemType.IMAGE3D: [1, 2, 3],
        MemType.IMAGE1D_ARRAY: [1, 4],
        MemType.IMAGE2D_ARRAY: [1, 2, 4],
    }
    return axes.get(shape[0], [1])


def box_of(call: c.Call, side: str) -> Box:
    """Of a rectangular transfer. `side` begins the names of its fields."""
    (x, y, z), (width, rows, slices) = getattr(call, f"{side}_origin") or (0, 0, 0), effects(call).region
    row = getattr(call, f"{side}_row_pitch") or width
    layer = getattr(call, f"{side}_slice_pitch") or row * rows
    return Box(x + y * row + z * layer, width, rows, slices, row, layer)


def _reaches(call: c.Call, case: Case) -> Iterator[tuple[int, list[int]]]:
    """How far it goes in each memory object or allocation, along each axis."""
    does, pixels = effects(call), pixel_sizes(case)
    for name, kind in parameters(type(call)).items():
        value, prefix = getattr(call, name), f"{name}_"
        if kind.kind in ("ADDRESS", "SOURCE", "TARGET") and call.memory == "svm" and isinstance(call, c.Enqueue):
            address = value if isinstance(value, int) else value.address
            for _, made in calls_of(case, c.Allocate):
                if 0 <= (offset := address - mapped_address(made)) < ALLOCATIONS_APART:
                    yield made.number, [offset + does.size]
        elif kind.effect not in ("reads", "writes"):
            continue
        elif value in pixels and does.region:
            origin = getattr(call, prefix + "origin", None) or getattr(call, "origin", [])
            yield value, [start + length for start, length in zip(origin, does.region, strict=False)]
        elif does.region and call.memory == "buffer":
            yield value, [box_of(call, "buffer" if name == "mem" else name).end]
        else:
            yield value, [getattr(call, prefix + "offset", getattr(call, "offset", 0)) + (data_size(call, case) or 0)]


def _needs(case: Case) -> dict[int, list[int]]:
    needs: dict[int, list[int]] = {}
    for _, call in calls_of(case, c.Enqueue):
        for number, reach in _reaches(call, case):
            needs[number] = list(map(max, reach, needs.get(number, reach)))
    return needs


def fitted(case: Case, model: Case, is_tight: bool, pinned: Set[int] = frozenset()) -> Case:
    """Gives memory room beyond its commands; or if `is_tight`, just as much as it has in the `model`."""
    needs, before, result = _needs(case), _needs(model), list(case)

    def room(number: int, size: int) -> int:
        if number in pinned or number not in needs:
            return size
        need = needs[number][0]
        if is_tight and number in before:
            return size + need - before[number][0]
        return size + STEP * max(-(-(need + 1 - size) // STEP), 0)

    for index, made in reversed(list(calls_of(case, c.Call))):  # a sub-buffer comes before its parent
        if isinstance(made, c.CreateSubBuffer) and made.region:
            result[index] = replace(made, region=(region := [made.region[0], room(made.number, made.region[1])]))
            needs[made.mem] = [max([sum(region), *needs.get(made.mem, ())])]
            before.pop(made.mem, None)
        elif isinstance(made, (*BUFFERS, c.Allocate)):
            result[index] = replace(made, size=room(made.number, effects(made).size))
        elif isinstance(made, IMAGES) and made.shape and made.number not in pinned:
            shape = list(made.shape)
            for field, need in zip(image_axes(shape), needs.get(made.number, ()), strict=False):
                shape[field] = max(shape[field], need)
            result[index] = replace(made, shape=shape)
    return refitted(result)


def spread_out(case: Case) -> Case:
    """Moves the allocations apart, so that they can grow. Pointers that are stored in data stay behind."""
    spans = [(mapped_address(made), effects(made).size) for _, made in calls_of(case, c.Allocate)]

    def moved(address: int) -> int:
        inside = ((index, address - start) for index, (start, size) in enumerate(spans) if 0 <= address - start < size)
        return next((ALLOCATIONS_APART * (16 + index) + offset for index, offset in inside), address)

    result: Case = []
    for record in case:
        changes: dict[str, object] = {
            name: Data(data.content, moved(data.address)) for name, data in data_fields(record)
        }
        addresses = (name for name, kind in parameters(type(record)).items() if kind.kind == "ADDRESS")
        changes |= {name: moved(getattr(record, name)) for name in addresses}
        changes |= {"result": moved(mapped_address(record))} if isinstance(record, c.Allocate) else {}
        result.append(replace(record, **changes))
    return result


def with_noise(case: Case) -> Case:
    """Gives all data bytes of its own, so that one that comes from the wrong place shows."""
    result = list(case)
    for index, record in enumerate(case):
        for name, data in data_fields(record):
            if data.content:
                noise = np.random.default_rng(index).integers(1, 200, len(data.content), "B").tobytes()
                result[index] = replace(result[index], **{name: Data(noise, data.address)})
    return result


def read_back(case: Case) -> Case:
    """Ends with a read of all memory that a command may have written."""
    queues = [call.queue for _, call in calls_of(case, c.Enqueue)]
    parents = {made.number: made.mem for _, made in calls_of(case, c.CreateSubBuffer)}
    written = [effects(call).writes for _, call in calls_of(case, c.Enqueue)]
    written += [call.value for _, call in calls_of(case, c.SetKernelArg) if isinstance(call.value, int)]
    written += [made.number for _, made in calls_of(case, c.Allocate)]
    result, last = list(case), max(call.number for _, call in calls_of(case, c.Call))
    for number in dict.fromkeys(parents.get(one, one) for one in written if one and queues):
        if read := commands.read_back(case, number, queues[-1], last + len(result)):
            result.append(read)
    return result


def scaled(case: Case, factor: int) -> Case:
    """Makes each buffer so many times as large, for a launch with more work-items."""

    def larger(record: Record) -> Record:
        if not isinstance(record, BUFFERS):
            return record
        content = record.host.content and record.host.content * factor
        return replace(record, size=record.size * factor, host=Data(content, record.host.address))

    return list(map(larger, case))
