"""All that can be varied in a case: each number of the calls that take part, and each choice."""

import operator
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import NamedTuple

from clverdict.api import calls as c
from clverdict.api.constants import Channel, MapFlag, MemFlag, Order, QueueFlag
from clverdict.api.effects import effects
from clverdict.api.options import join_options, split_options
from clverdict.api.parameters import C, Data, Record, parameters
from clverdict.reducing.case import (
    Case,
    calls_of,
    changed,
    data_fields,
    data_size,
    is_host_memory,
    mapped_address,
    replace,
    sources_of,
    with_sources,
)
from clverdict.reducing.triggers import room

PAGE = 4096
LARGEST = 1 << 21
MOST_COMMANDS, MOST_TYPES = 4, 2
TYPE = re.compile(r"\bglobal\s+(?:const\s+)?((u?char|u?short|u?int|u?long|float|double)(\d*))\s*\*")
"""Of a buffer's elements."""
NOUNS = {"size": "length", "pattern_size": "pattern's size"}
REGION = ("region's width", "number of rows", "number of slices")
IMAGE_FIELDS = ("", "width", "height", "depth", "number of layers", "row pitch", "slice pitch")
CHANNELS = (Channel.UNORM_INT8, Channel.UNSIGNED_INT8, Channel.UNSIGNED_INT16, Channel.SIGNED_INT32, Channel.FLOAT)


class Scale(NamedTuple):
    first: Sequence[int]
    """If all of these fail, the number is taken not to matter."""
    more: Sequence[int]
    most: int
    """Up to this, any value may be tried to make a condition exact."""
    least: int = 0
    """A command of no length passes, and says nothing."""


def _around_powers(count: int) -> list[int]:
    return sorted({*range(10), 12, 24, 100, *(2**bits + step for bits in range(4, count) for step in (-1, 0, 1))})


BYTES = Scale((0, 1, 2, 3, 4, 16, 100, 256, 4096, 4097, 65536), (*_around_powers(15), 768, 12288, 1 << 20), LARGEST)
COUNTS = Scale((0, 1, 2, 3, 4, 16, 17, 65), _around_powers(9), 1 << 12)
ITEMS = Scale((1, 2, 3, 8, 64), (4, 5, 6, 7, 12, 16, 32, 128, 256), 1 << 20)
POWERS = Scale([1 << bits for bits in range(8)], (), -1)
PAGE_OFFSETS = Scale(
    (0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 1024, 2048), (3, 5, 6, 12, 48, 192, 512, 3072, 4095), PAGE - 1
)


class Knob(NamedTuple):
    """A number."""

    noun: str
    call: int
    """The index of its call."""
    value: int
    scale: Scale
    set: Callable[[Case, int], Case]
    pins: int = 0
    """The memory object whose size it is."""
    address: int = 0
    """If it is a host address's offset into its page: that address."""
    packed: int = 0
    """If it is a pitch: the one that leaves no gap, as 0 does too."""


class Choice(NamedTuple):
    subject: str
    ours: str
    others: dict[str, Case]
    condition: str
    """What is said if another choice passes."""


def _field(index: int, name: str, axis: int | None = None) -> Callable[[Case, int], Case]:
    def set_to(case: Case, value: int) -> Case:
        old = getattr(case[index], name) or [0, 0, 0]
        new = value if axis is None else [*old[:axis], value, *old[axis + 1 :]]
        return changed(case, index, **{name: new})

    return set_to


def _width(index: int) -> Callable[[Case, int], Case]:
    """A pitch that leaves a gap grows with the width, and keeps its low bits."""

    def set_to(case: Case, width: int) -> Case:
        call, old = case[index], effects(case[index]).region[0]
        names = (name for name in parameters(type(call)) if name.endswith("_row_pitch") and getattr(call, name))
        pitches = {name: getattr(call, name) for name in names}
        grown = {
            name: width if pitch == old else pitch + 256 * max(-(-(width + 1 - pitch) // 256), 0)
            for name, pitch in pitches.items()
        }
        return _field(index, "region", 0)(changed(case, index, **grown), width)

    return set_to


def _keeping_slices(index: int, change: Callable[[Case, int], Case]) -> Callable[[Case, int], Case]:
    """Each slice pitch goes on leaving as many rows free as it did."""

    def set_to(case: Case, value: int) -> Case:
        old, case = case[index], change(case, value)
        for name in (one for one in parameters(type(old)) if one.endswith("slice_pitch") and getattr(old, one)):
            (row, rows), (new_row, new_rows) = (_rows(one, name, case) for one in (old, case[index]))
            case = changed(case, index, **{name: (getattr(old, name) // row - rows + new_rows) * new_row})
        return case

    return set_to


def _row_bytes(call: Record, case: Case) -> int:
    return (data_size(call, case) or 0) // max(prod(effects(call).region[1:]), 1)


def _rows(call: Record, slice_pitch: str, case: Case) -> tuple[int, int]:
    """The row pitch that goes with this slice pitch, and the number of rows."""
    return getattr(call, slice_pitch.replace("slice", "row")) or _row_bytes(call, case) or 1, effects(call).region[1]


def _pattern(index: int) -> Callable[[Case, int], Case]:
    """The offset and the length grow to the next multiple."""

    def set_to(case: Case, size: int) -> Case:
        names = (name for name in ("offset", "size") if hasattr(case[index], name))
        rounded = {name: -(-getattr(case[index], name) // size) * size for name in names}
        return changed(case, index, pattern=bytes(range(1, size + 1)), pattern_size=size, **rounded)

    return set_to


def _address(index: int, name: str, base: int) -> Callable[[Case, int], Case]:
    def set_to(case: Case, offset: int) -> Case:
        old = getattr(case[index], name)
        return changed(
            case, index, **{name: base + offset if isinstance(old, int) else Data(old.content, base + offset)}
        )

    return set_to


def _of_field(case: Case, index: int, call: c.Call, name: str, kind: C) -> Iterator[Knob]:
    value, noun = getattr(call, name), NOUNS.get(name, name.replace("_", " "))
    unit = getattr(call, "pattern_size", 1) or 1
    in_bytes = Scale([unit * one for one in BYTES.first], [unit * one for one in BYTES.more[:-1]], LARGEST)
    along_x = BYTES if call.memory == "buffer" else COUNTS
    if name == "pattern_size":
        yield Knob(noun, index, value, POWERS, _pattern(index))
    elif kind.kind == "SCALAR" and name.endswith("row_pitch"):
        yield Knob(
            noun, index, value, BYTES, _keeping_slices(index, _field(index, name)), packed=_row_bytes(call, case)
        )
    elif kind.kind == "SCALAR" and name.endswith("slice_pitch"):
        row, rows = _rows(call, name, case)
        in_rows = Scale([0, *(row * (rows + one) for one in COUNTS.first)], [row * one for one in COUNTS.more], LARGEST)
        yield Knob(noun, index, value, in_rows, _field(index, name), packed=row * rows)
    elif kind.kind == "SCALAR" and kind.types == ("size_t",):
        scale = in_bytes if unit > 1 else BYTES
        yield Knob(noun, index, value, scale._replace(least=int(name == "size")), _field(index, name))
    elif name == "region" and value:
        yield Knob(REGION[0], index, value[0], along_x, _keeping_slices(index, _width(index)))
        yield Knob(REGION[1], index, value[1], COUNTS, _keeping_slices(index, _field(index, name, 1)))
        yield Knob(REGION[2], index, value[2], COUNTS, _field(index, name, 2))
    elif name.endswith("origin") and value:
        for axis, letter in enumerate("xyz"):
            yield Knob(f"{noun}'s {letter}", index, value[axis], COUNTS if axis else along_x, _field(index, name, axis))
    elif kind.kind in ("ADDRESS", "SOURCE", "TARGET") and call.memory == "svm":
        address = value if isinstance(value, int) else value.address
        for _, made in calls_of(case, c.Allocate):
            if 0 <= (offset := address - mapped_address(made)) < effects(made).size:
                noun = "offset into the allocation" if kind.kind == "ADDRESS" else f"offset into the {name} allocation"
                yield Knob(noun, index, offset, in_bytes, _address(index, name, address - offset))


def _of_launch(index: int, call: c.EnqueueNDRangeKernel) -> Iterator[Knob]:
    """Buffers grow with the work-items, and the global size is rounded up to whole groups."""
    sizes, groups, offsets = call.size or [], call.local, call.offset or [0] * call.dimensions

    def setter(name: str, axis: int) -> Callable[[Case, int], Case]:
        def set_to(case: Case, value: int) -> Case:
            now = {field: getattr(case[index], field) for field in ("size", "local", "offset")}
            new = {field: list(one or [0] * call.dimensions) for field, one in now.items()}
            old = prod(map(operator.add, new["size"], new["offset"]))
            new[name][axis] = value
            if name == "local" and value:
                new["size"][axis] = -(-new["size"][axis] // value) * value
            reach = prod(map(operator.add, new["size"], new["offset"]))
            case = changed(case, index, **{field: one if any(one) else None for field, one in new.items()})
            return room.scaled(case, -(-reach // old)) if reach > old else case

        return set_to

    for axis, size in enumerate(sizes):
        where, step = f" along {'xyz'[axis]}" * (len(sizes) > 1), groups[axis] if groups else 1
        in_groups = Scale([step * one for one in ITEMS.first], [step * one for one in ITEMS.more], ITEMS.most)
        yield Knob(f"global size{where}", index, size, in_groups, setter("size", axis))
        if groups:
            yield Knob(f"work-group size{where}", index, step, ITEMS._replace(most=1024), setter("local", axis))
        if offsets[axis]:
            yield Knob(f"global offset{where}", index, offsets[axis], COUNTS, setter("offset", axis))


def _of_argument(index: int, call: c.SetKernelArg) -> Iterator[Knob]:
    noun = f"kernel's argument {call.index}"
    if call.value is None:
        yield Knob(f"size of the {noun}", index, call.size, BYTES._replace(most=1 << 15), _field(index, "size"))
    elif (
        isinstance(call.value, bytes)
        and call.size in (4, 8)
        and (value := int.from_bytes(call.value, "little")) < LARGEST
    ):
        yield Knob(
            noun,
            index,
            value,
            COUNTS._replace(most=LARGEST),
            lambda case, one: changed(case, index, value=one.to_bytes(call.size, "little")),
        )


def _memory_name(case: Case, made: c.Call, culprit: c.Call | None) -> str:
    kind = (
        "sub-buffer" if isinstance(made, c.CreateSubBuffer) else "allocation" if made.memory == "svm" else made.memory
    )
    alike = [one.number for _, one in calls_of(case, type(made))]
    does = effects(culprit)
    if len(alike) == 1:
        return kind
    if does.reads and does.writes and made.number in (does.reads, does.writes):
        return f"{'source' if made.number == does.reads else 'target'} {kind}"
    return f"{kind} number {alike.index(made.number) + 1}"


def _of_memory(index: int, made: c.Call, name: str) -> Iterator[Knob]:
    if isinstance(made, (*room.BUFFERS, c.Allocate)):
        size = effects(made).size
        scale = BYTES._replace(first=sorted({size + 1, size + 4, 2 * size, -(-size // PAGE) * PAGE, size + 65536}))
        yield Knob(f"size of the {name}", index, size, scale, _field(index, "size"), made.number)
    elif isinstance(made, c.CreateSubBuffer) and made.region:
        origins = Scale([0, 128, 256, 1024, PAGE, 65536], [384, 512, 2048, 3072, 2 * PAGE, 3 * PAGE], -1)
        yield Knob(f"origin of the {name}", index, made.region[0], origins, _field(index, "region", 0))
        yield Knob(f"size of the {name}", index, made.region[1], BYTES, _field(index, "region", 1), made.number)
    elif isinstance(made, room.IMAGES) and made.shape:
        for field in (*room.image_axes(made.shape), *(one for one in (5, 6) if made.shape[one])):
            scale, noun = COUNTS if field < 5 else BYTES, f"{IMAGE_FIELDS[field]} of the {name}"
            yield Knob(noun, index, made.shape[field], scale, _field(index, "shape", field), made.number)


def commands_of(case: Case, culprit: c.Call | None) -> list[tuple[int, c.Enqueue]]:
    """The culprit, and the commands before it. Those after it only show the fault."""
    before = [(at, call) for at, call in calls_of(case, c.Call) if culprit and call.number <= culprit.number]
    return [(at, call) for at, call in reversed(before) if isinstance(call, c.Enqueue)][:MOST_COMMANDS]


def _host_memory(case: Case, index: int) -> Iterator[tuple[str, Data]]:
    is_copied = effects(case[index]).mem_flags & MemFlag.COPY_HOST_PTR
    return (
        (name, data)
        for name, data in data_fields(case[index])
        if is_host_memory(case, case[index], data) and not is_copied
    )


def _of(call: c.Call, culprit: c.Call | None) -> str:
    return "" if culprit and call.number == culprit.number else f" in `{call.function}`"


def knobs(case: Case, culprit: c.Call | None) -> Iterator[Knob]:
    commands = commands_of(case, culprit)
    for index, call in (*commands, *((at, one) for at, one in calls_of(case, c.Create) if one.makes == "mem")):
        found = [
            Knob(
                "host address",
                index,
                data.address % PAGE,
                PAGE_OFFSETS,
                _address(index, name, data.address & -PAGE),
                0,
                data.address,
            )
            for name, data in _host_memory(case, index)
        ]
        if isinstance(call, c.EnqueueNDRangeKernel):
            found += _of_launch(index, call)
        elif isinstance(call, c.Enqueue):
            found += (
                one for name, kind in parameters(type(call)).items() for one in _of_field(case, index, call, name, kind)
            )
        yield from (one._replace(noun=one.noun + _of(call, culprit)) for one in found)
    for index, call in calls_of(case, c.Call):
        if isinstance(call, c.SetKernelArg):
            yield from _of_argument(index, call)
        elif isinstance(call, c.Create | c.Allocate) and call.memory:
            yield from _of_memory(index, call, _memory_name(case, call, culprit))


def _either(subject: str, ours: str, other: str, case: Case, condition: str) -> Choice:
    return Choice(subject, ours, {other: case}, condition)


def _choices_of_command(case: Case, index: int, call: c.Call, where: str) -> Iterator[Choice]:
    name = f"`{call.function}`" if where else "the call"
    if (blocking := getattr(call, "blocking", None)) is not None:
        wait = c.Finish(effects(call).queue, number=1 << 20, status=0)
        other = [*changed(case, index, blocking=int(not blocking))[: index + 1], wait, *case[index + 1 :]]
        ours, theirs = ("blocking", "non-blocking")[:: 1 if blocking else -1]
        yield _either(name, ours, theirs, other, f"{name} is {ours}")
    if effects(call).waits:
        waited = [*case[:index], c.WaitForEvents(list(effects(call).waits), number=1 << 20, status=0)]
        other = [*waited, *changed(case, index, waits=[])[index:]]
        yield _either(name, "a wait list", "a wait on the host", other, f"{name} has a wait list")
    for field in (one for one in parameters(type(call)) if one.endswith("origin") and any(getattr(call, one) or ())):
        noun, other = f"the {field.replace('_', ' ')}{where}", changed(case, index, **{field: [0, 0, 0]})
        yield _either(noun, str(getattr(call, field)), "zero", other, f"{noun} is not zero")
    if getattr(call, "event", False):
        yield _either(name, "an event", "none", changed(case, index, event=False), f"{name} returns an event")
    if isinstance(call, c.EnqueueMapBuffer | c.EnqueueMapImage | c.EnqueueSVMMap):
        alike = {1: (3,), 3: (1, 2)}.get(call.flags, (2, 3, 4))  # under which the host does the same
        alike = tuple(one for one in alike if one != call.flags)
        spellings = {
            flags: " | ".join(f"CL_MAP_{one.name}" for one in MapFlag if one & flags) for flags in (1, 2, 3, 4)
        }
        others = {f"`{text}`": changed(case, index, flags=one) for one, text in spellings.items() if one in alike}
        ours = f"`{spellings.get(call.flags, call.flags)}`"
        yield Choice(f"the flags of {name}", ours, others, f"the memory is mapped with {ours}")
    if isinstance(call, c.EnqueueNDRangeKernel):
        ours, theirs = ("given", "left to the driver")[:: 1 if call.local else -1]
        other = changed(case, index, local=None if call.local else [1] * call.dimensions)
        yield _either(
            f"the local size{where}", ours, theirs if call.local else "1", other, f"the local size{where} is {ours}"
        )
    if where:
        other = [*case[: index + 1], c.Finish(effects(call).queue, number=1 << 20, status=0), *case[index + 1 :]]
        yield _either(f"after {name}", "no wait", "`clFinish`", other, f"the host does not wait after {name}")


def _choices_of_memory(case: Case, index: int, made: c.Call, name: str) -> Iterator[Choice]:
    flags = effects(made).mem_flags
    for flag in (one for one in MemFlag if one & flags and one not in (MemFlag.READ_WRITE, MemFlag.COPY_HOST_PTR)):
        rest = flags & ~flag | (MemFlag.COPY_HOST_PTR if flag is MemFlag.USE_HOST_PTR else 0)
        text = f"`CL_MEM_{flag.name}`"
        yield _either(
            f"the flags of the {name}", text, "without it", changed(case, index, flags=rest), f"the {name} has {text}"
        )
    if isinstance(made, c.CreateSubBuffer) and made.region:
        parent = next(one for _, one in calls_of(case, c.Create) if one.number == made.mem)
        whole = replace(parent, number=made.number, size=made.region[1])
        other = [*case[:index], whole, *case[index + 1 :]]
        yield _either(
            f"the {name}",
            "a sub-buffer",
            "a buffer of its own",
            other,
            f"the {name.replace('sub-', '')} is a sub-buffer",
        )
    if isinstance(made, room.IMAGES) and made.format:
        for at, (noun, names, values) in enumerate(
            (("order", Order, (Order.R, Order.RG, Order.RGBA, Order.BGRA)), ("type", Channel, CHANNELS))
        ):
            ours = next((f"`CL_{one.name}`" for one in names if one == made.format[at]), str(made.format[at]))
            others = {
                f"`CL_{one.name}`": _field(index, "format", at)(case, one.value)
                for one in values
                if one != made.format[at]
            }
            yield Choice(
                f"the channel {noun} of the {name}", ours, others, f"the channel {noun} of the {name} is {ours}"
            )


def _choices_of_build(case: Case, index: int, build: c.BuildProgram | c.CompileProgram) -> Iterator[Choice]:
    words = split_options(build.options)
    if "-cl-opt-disable" not in words:
        other = changed(case, index, options=join_options([*words, "-cl-opt-disable"]))
        yield _either(
            "optimisation", "on", "`-cl-opt-disable`", other, "the kernel is optimised (no `-cl-opt-disable`)"
        )
    for word in words:
        other = changed(case, index, options=join_options([one for one in words if one != word]))
        yield _either("the build options", f"`{word}`", "without it", other, f"it is built with `{word}`")


def _choices_of_types(case: Case) -> Iterator[Choice]:
    """Buffers repeat their contents, so that each lane of a wider vector gets values that were there."""
    for name, scalar, lanes in list(dict.fromkeys(TYPE.findall(b"\n".join(sources_of(case)).decode("latin-1"))))[
        :MOST_TYPES
    ]:
        siblings = [scalar + one for one in ("", "2", "4", "8", "16") if one != lanes]
        if scalar not in ("float", "double"):
            siblings.append((scalar[1:] if scalar.startswith("u") else "u" + scalar) + lanes)
        pattern = re.compile(rb"(?:\b|(?<=\bas_)|(?<=\bconvert_))%s(?![a-z0-9])" % name.encode())
        others = {
            f"`{one}`": room.scaled(with_sources(case, partial(pattern.sub, one.encode())), 16) for one in siblings
        }
        yield Choice(f"the type `{name}`", f"`{name}`", others, f"the type is `{name}`")


def choices(case: Case, culprit: c.Call | None) -> Iterator[Choice]:
    yield from _choices_of_types(case)
    for index, command in commands_of(case, culprit):
        yield from _choices_of_command(case, index, command, _of(command, culprit))
    for index, call in calls_of(case, c.Call):
        if isinstance(call, c.BuildProgram | c.CompileProgram):
            yield from _choices_of_build(case, index, call)
        elif isinstance(call, c.CreateCommandQueue):
            for flag in (one for one in QueueFlag if one & call.flags):
                text, other = f"`CL_QUEUE_{flag.name}`", changed(case, index, flags=call.flags & ~flag)
                yield _either("the queue", text, "without it", other, f"the queue has {text}")
        elif isinstance(call, c.Create | c.Allocate) and call.memory:
            yield from _choices_of_memory(case, index, call, _memory_name(case, call, culprit))
