"""Passes over a case's sizes, flags, options and data."""

import struct
from collections.abc import Iterator

from clverdict.api import calls as c
from clverdict.api.constants import MemFlag
from clverdict.api.effects import effects
from clverdict.api.options import join_options, split_options
from clverdict.api.parameters import Data, parameters
from clverdict.reducing.case import (
    NEUTRAL_ADDRESS,
    Case,
    calls_of,
    changed,
    data_fields,
    is_host_memory,
    pattern,
    refitted,
    replace,
)
from clverdict.reducing.search import chunks

NOT_BY_FIELD = (c.EnqueueNDRangeKernel, c.CreateBuffer, c.CreateProgramWithIL, c.SetProgramSpecializationConstant)
FIXED = (
    "index",
    "pattern_size",
    "dimensions",
    "type",
    "name",
    "flags",
    "alignment",
    "normalized",
    "addressing",
    "filter",
)
MOST_CHUNKS = 15


def smaller(value: int, least: int = 0) -> list[int]:
    """The boldest first."""
    steps = [
        least,
        least + 1,
        *(value >> shift for shift in (12, 8, 4, 2, 1)),
        value - value // 4,
        value - 1 if value < 32 else value,
    ]
    return [one for one in dict.fromkeys(steps) if least <= one < value]


def _powers_below(value: int) -> list[int]:
    return [
        one
        for one in dict.fromkeys((1, value // 16, value // 4, value // 2, 1 << (value - 1).bit_length() >> 1))
        if 0 < one < value
    ]


def launches(case: Case) -> Iterator[Case]:
    for index, call in calls_of(case, c.EnqueueNDRangeKernel):
        size, local = call.size or [], call.local
        yield changed(case, index, offset=None)
        if local:
            yield changed(case, index, size=local)
        if call.dimensions > 1 and size[-1] == 1:
            cut = {name: (getattr(call, name) or [])[:-1] or None for name in ("size", "local", "offset")}
            yield changed(case, index, dimensions=call.dimensions - 1, **cut)
        for axis, whole in enumerate(size):
            step = local[axis] if local else 1
            for groups in smaller(whole // max(step, 1), 1):
                yield changed(case, index, size=[*size[:axis], groups * step, *size[axis + 1 :]])
            for part in _powers_below(step) if local else ():
                assert local
                yield changed(
                    case,
                    index,
                    size=[*size[:axis], whole // step * part, *size[axis + 1 :]],
                    local=[*local[:axis], part, *local[axis + 1 :]],
                )


PLAIN_TRANSFERS = (c.EnqueueReadBuffer, c.EnqueueWriteBuffer, c.EnqueueFillBuffer, c.EnqueueMapBuffer)


def resized(case: Case, mem: int, size: int) -> Case:
    """Gives a buffer another size, and keeps the plain transfers on it inside it."""
    result: Case = []
    for record in case:
        if isinstance(record, c.CreateBuffer | c.CreateBufferWithProperties) and record.number == mem:
            record = replace(record, size=size)
        elif isinstance(record, PLAIN_TRANSFERS) and record.mem == mem:
            record = replace(record, size=max(min(record.size, size - record.offset), 1))
        result.append(record)
    return refitted(result)


def buffers(case: Case) -> Iterator[Case]:
    for _, call in calls_of(case, c.Create):
        if isinstance(call, c.CreateBuffer | c.CreateBufferWithProperties):
            sizes = [*(1 << bits for bits in range(0, call.size.bit_length(), 2)), call.size // 2, call.size * 3 // 4]
            yield from (resized(case, call.number, size) for size in sizes if 0 < size < call.size)


def fields(case: Case) -> Iterator[Case]:
    """Every other number, whatever call it is in."""
    for index, call in calls_of(case, c.Call):
        described = {} if isinstance(call, NOT_BY_FIELD) else parameters(type(call))
        for name, kind in described.items():
            value = getattr(call, name)
            if (
                kind.kind == "SCALAR"
                and name not in FIXED
                and not (isinstance(call, c.SetKernelArg | c.SetKernelExecInfo) and call.value is not None)
            ):
                yield from (
                    refitted(changed(case, index, **{name: one})) for one in smaller(value, int(name == "size"))
                )
            elif kind.kind in ("SIZES", "SHAPE") and value:
                for axis in range(1, 7) if kind.kind == "SHAPE" else range(len(value)):
                    yield from (
                        refitted(changed(case, index, **{name: [*value[:axis], one, *value[axis + 1 :]]}))
                        for one in smaller(value[axis])
                    )
        if isinstance(call, c.SetKernelArg) and isinstance(call.value, bytes) and len(call.value) in (4, 8):
            number = int.from_bytes(call.value, "little")
            plain = [one.to_bytes(call.size, "little") for one in (smaller(number) if number < 1 << 24 else (0, 1))]
            yield from (
                changed(case, index, value=value) for value in (*plain, struct.pack("f" if call.size == 4 else "d", 2))
            )


def flags(case: Case) -> Iterator[Case]:
    for index, call in calls_of(case, c.Create):
        if call.makes == "queue" and isinstance(call, c.CreateCommandQueue):
            yield changed(case, index, flags=0)
        elif call.makes == "mem":
            given, host = effects(call).mem_flags, effects(call).host
            if host:
                yield changed(case, index, flags=given & ~(MemFlag.COPY_HOST_PTR | MemFlag.USE_HOST_PTR), host=Data())
            yield changed(
                case, index, flags=MemFlag.READ_WRITE | (MemFlag.COPY_HOST_PTR if host and host.address else 0)
            )


def options(case: Case) -> Iterator[Case]:
    for index, call in calls_of(case, c.Call):
        words = (
            split_options(call.options) if isinstance(call, c.BuildProgram | c.CompileProgram | c.LinkProgram) else []
        )
        for chunk in chunks(len(words)):
            yield changed(case, index, options=join_options([word for at, word in enumerate(words) if at not in chunk]))


def telling_contents(case: Case) -> Iterator[Case]:
    """With data in which neighbours differ, a transfer's fault still shows when its numbers shrink."""
    written = {effects(call).writes for _, call in calls_of(case, c.Enqueue)}
    result = list(case)
    for index, call in calls_of(case, c.Call):
        for name, data in data_fields(call):
            if data.content:
                content = bytes(len(data.content)) if call.number in written else pattern(len(data.content))
                result[index] = replace(call, **{name: Data(content, data.address)})
    if not any(call.role == "LAUNCH" for _, call in calls_of(case, c.Call)):
        yield result


def contents(case: Case) -> Iterator[Case]:
    for index, record in enumerate(case):
        for name, data in data_fields(record):
            if not data.content:
                continue
            size = len(data.content)
            plain = [bytes(size), *(pattern(size, code) for code in "IfBdQH")]
            cleared = (
                data.content[: 4 * chunk.start] + bytes(4 * len(chunk)) + data.content[4 * chunk.stop :]
                for chunk in chunks(size // 4)
            )
            for content in (*plain, *(next(cleared, data.content) for _ in range(MOST_CHUNKS))):
                yield changed(case, index, **{name: Data(content, data.address)})


def neutral_addresses(case: Case) -> Iterator[Case]:
    """All at once, since it is rare that one matters."""
    yield [
        replace(
            one,
            **{
                name: Data(data.content, NEUTRAL_ADDRESS)
                for name, data in data_fields(one)
                if is_host_memory(case, one, data)
            },
        )
        for one in case
    ]


def host_addresses(case: Case) -> Iterator[Case]:
    """Makes the bits of an address those of the neutral one: all, then ever fewer at a time."""
    for index, record in enumerate(case):
        for name, data in data_fields(record):
            if is_host_memory(case, record, data):
                for bits in chunks(64):
                    mask = (1 << bits.stop) - (1 << bits.start)
                    if address := data.address & ~mask | NEUTRAL_ADDRESS & mask:
                        yield changed(case, index, **{name: Data(data.content, address)})
