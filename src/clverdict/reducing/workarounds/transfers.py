"""Other ways to move the same bytes: in pieces, by other commands, and through other memory."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

from clverdict.api import calls as c
from clverdict.api.constants import MapFlag, MemFlag
from clverdict.api.effects import effects
from clverdict.api.parameters import Data, Record, parameters
from clverdict.reducing.case import NEUTRAL_ADDRESS, Case, calls_of, data_fields, data_size, is_host_memory, replace
from clverdict.reducing.triggers import Variation
from clverdict.reducing.triggers.room import BUFFERS, box_of
from clverdict.reducing.workarounds.workaround import Numbers, Workaround, for_each

MOST_PIECES = 1 << 12
UNITS = (1 << 20, 1 << 16, 4096, 256, 64, 16, 4, 1)
"""Besides the numbers that the triggers name."""
SPLITS = "splits"
MAPPING = 0x3000
"""Stands for the address that a map returns."""
LINEAR = (c.EnqueueReadBuffer, c.EnqueueWriteBuffer, c.EnqueueCopyBuffer, c.EnqueueFillBuffer)
LINEAR_SVM = (c.EnqueueSVMMemcpy, c.EnqueueSVMMemFill)
RECTANGLES = (c.EnqueueReadBufferRect, c.EnqueueWriteBufferRect, c.EnqueueCopyBufferRect)
Cuts = Callable[[int, int], list[range]]
"""From a transfer's offset and size, the parts of it to make."""
Route = Callable[[c.Enqueue, Case, Numbers], Sequence[Record]]


def _instead(kind: type[c.Call], route: Route) -> Callable[[Case], Case]:
    """What a route gives runs after the command's events, and before a marker that has the command's event."""

    def rewrite(call: Record, case: Case, fresh: Numbers) -> Sequence[Record]:
        if type(call) is not kind or not isinstance(call, c.Enqueue) or call.status:
            return [call]
        bare = replace(call, waits=[], event=False, number=0)
        if not (parts := route(bare, case, fresh)) or list(parts) == [bare] or len(parts) > MOST_PIECES:
            return [call]
        opening = [c.EnqueueBarrierWithWaitList(call.queue, waits=call.waits)] * bool(call.waits)
        closing = [c.EnqueueMarkerWithWaitList(call.queue, event=True, number=call.number)] * call.event
        return [*opening, *parts, *closing]

    return for_each(rewrite)


def _in_order(*commands: c.Enqueue) -> list[c.Enqueue]:
    """Even on a queue that is out of order."""
    barrier = c.EnqueueBarrierWithWaitList(commands[0].queue)
    return [one for command in commands for one in (barrier, command)][1:]


# In pieces.


def _piece(call: c.Enqueue, part: range) -> c.Enqueue:
    changes: dict[str, object] = {"size": len(part)}
    for name, kind in parameters(type(call)).items():
        value = getattr(call, name)
        if name.endswith("offset") or kind.kind == "ADDRESS":
            changes[name] = value + part.start
        elif isinstance(value, Data):
            changes[name] = Data(value.content and value.content[part.start : part.stop], value.address + part.start)
    return replace(call, **changes)


def _cut(cuts: Cuts) -> Route:
    def route(call: c.Enqueue, *_: object) -> Sequence[Record]:
        offset = next(
            getattr(call, name) for name in ("offset", "target_offset", "address", "target") if hasattr(call, name)
        )
        parts = list(filter(None, cuts(offset.address if isinstance(offset, Data) else offset, effects(call).size)))
        unit = getattr(call, "pattern_size", 1)
        is_possible = 1 < len(parts) <= MOST_PIECES and not any(part.start % unit or part.stop % unit for part in parts)
        return _in_order(*(_piece(call, part) for part in parts)) if is_possible else []

    return route


def _at(size: int, *places: int) -> list[range]:
    edges = sorted({0, size, *(place for place in places[:MOST_PIECES] if 0 < place < size)})
    return list(map(range, edges, edges[1:]))


def _ways_to_cut(n: int) -> Iterator[tuple[str, Cuts]]:
    """`{n}` stands for the unit."""

    def overlapping(_: int, size: int) -> list[range]:
        return [range(size // n * n), range(size - n, size)] if size > n and size % n else []

    def every(first: int, size: int) -> list[range]:
        return _at(size, *range(first, size, n)) if size <= n * MOST_PIECES else []

    yield "into pieces of at most {n}", lambda _, size: every(n, size)
    yield "wherever its offset reaches a multiple of {n}", lambda offset, size: every(-offset % n, size)
    yield "into a multiple of {n}, and the rest", lambda _, size: _at(size, size // n * n)
    yield "into a multiple of {n}, and the last {n} again", overlapping
    yield "into its first {n}, and the rest", lambda _, size: _at(size, n)
    yield "into its last {n}, and the rest", lambda _, size: _at(size, size - n)


def _splits(kind: type[c.Call], variations: Sequence[Variation]) -> Iterator[Workaround]:
    learnt = {
        one for variation in variations for number in variation.numbers for one in (number - 1, number) if one > 0
    }
    for n in sorted({*UNITS, *learnt}, reverse=True):
        for text, cuts in _ways_to_cut(n):
            said = text.format(n=f"{n} bytes" if n > 1 else "1 byte")
            yield Workaround(f"Split each `cl{kind.__name__}` {said}.", _instead(kind, _cut(cuts)), SPLITS)


def _layer(call: c.Enqueue, case: Case, y: int, z: int, rows: int) -> c.Enqueue:
    """So many rows of one slice of a transfer with a region."""
    width, all_rows, slices = effects(call).region
    row_bytes = (data_size(call, case) or 0) // all_rows // slices
    start = (z * all_rows + y) * row_bytes
    changes: dict[str, object] = {"region": [width, rows, 1]}
    for name in parameters(type(call)):
        value, side = getattr(call, name), name.partition("_")[0]
        if name.endswith("origin"):
            changes[name] = [value[0], value[1] + y, value[2] + z]
        elif name.endswith("_slice_pitch"):  # it would else follow from the smaller region
            changes[name] = box_of(call, side).slice_pitch
        elif isinstance(value, Data):
            row = getattr(call, "row_pitch", 0) or row_bytes
            shift = z * (getattr(call, "slice_pitch", 0) or row * all_rows) + y * row if call.memory == "image" else 0
            changes[name] = Data(
                value.content and value.content[start : start + rows * row_bytes], value.address + shift
            )
        elif name == "offset":
            changes[name] = value + start
    return replace(call, **changes)


def _by_layers(are_rows: bool) -> Route:
    def route(call: c.Enqueue, case: Case, _: Numbers) -> Sequence[Record]:
        rows, slices = effects(call).region[1:]
        starts = list(product(range(slices), range(rows if are_rows else 1)))[: MOST_PIECES + 1]
        return [_layer(call, case, y, z, 1 if are_rows else rows) for z, y in starts]

    return route


def _as_plain_rows(call: c.Enqueue, *_: object) -> Sequence[Record]:
    width, rows, slices = effects(call).region
    starts = range(0, width * min(rows * slices, MOST_PIECES + 1), width)
    if isinstance(call, c.EnqueueCopyBufferRect):
        source, target = box_of(call, "source"), box_of(call, "target")
        return [
            c.EnqueueCopyBuffer(call.queue, call.source, call.target, source.offset_of(at), target.offset_of(at), width)
            for at in starts
        ]
    assert isinstance(call, c.EnqueueReadBufferRect | c.EnqueueWriteBufferRect)
    plain = c.EnqueueReadBuffer if isinstance(call, c.EnqueueReadBufferRect) else c.EnqueueWriteBuffer
    inside, outside, content = box_of(call, "buffer"), box_of(call, "host"), call.host.content
    hosts = (Data(content and content[at : at + width], call.host.address + outside.offset_of(at)) for at in starts)
    return [
        plain(call.queue, call.mem, call.blocking, inside.offset_of(at), width, host)
        for at, host in zip(starts, hosts, strict=True)
    ]


# By other commands.


def _as_rectangle(call: c.Enqueue, *_: object) -> Sequence[Record]:
    if isinstance(call, c.EnqueueCopyBuffer):
        origins = [call.source_offset, 0, 0], [call.target_offset, 0, 0]
        return [c.EnqueueCopyBufferRect(call.queue, call.source, call.target, *origins, [call.size, 1, 1], 0, 0, 0, 0)]
    assert isinstance(call, c.EnqueueReadBuffer | c.EnqueueWriteBuffer)
    kind = c.EnqueueReadBufferRect if isinstance(call, c.EnqueueReadBuffer) else c.EnqueueWriteBufferRect
    return [
        kind(
            call.queue,
            call.mem,
            call.blocking,
            [call.offset, 0, 0],
            [0, 0, 0],
            [call.size, 1, 1],
            0,
            0,
            0,
            0,
            call.host,
        )
    ]


def _by_mapping(call: c.Enqueue, *_: object) -> Sequence[Record]:
    assert isinstance(call, c.EnqueueReadBuffer | c.EnqueueWriteBuffer)
    flags = MapFlag.READ if isinstance(call, c.EnqueueReadBuffer) else MapFlag.WRITE
    opening = c.EnqueueMapBuffer(call.queue, call.mem, 1, flags, call.offset, call.size, result=MAPPING)
    return [
        opening,
        c.EnqueueUnmapMemObject(call.queue, call.mem, Data(call.host.content, MAPPING)),
        c.Finish(call.queue),
    ]


def _fill_as_write(call: c.Enqueue, *_: object) -> Sequence[Record]:
    assert isinstance(call, c.EnqueueFillBuffer | c.EnqueueSVMMemFill)
    data = Data((call.pattern or b"") * (call.size // call.pattern_size), NEUTRAL_ADDRESS)
    if isinstance(call, c.EnqueueFillBuffer):
        return [c.EnqueueWriteBuffer(call.queue, call.mem, 1, call.offset, call.size, data)]
    copy = c.EnqueueMemcpyINTEL if call.extension else c.EnqueueSVMMemcpy
    return [copy(call.queue, 1, Data(None, call.address), data, call.size)]


def _with_longer_pattern(call: c.Enqueue, *_: object) -> Sequence[Record]:
    assert isinstance(call, c.EnqueueFillBuffer | c.EnqueueSVMMemFill)
    start, size = call.offset if isinstance(call, c.EnqueueFillBuffer) else call.address, 2 * call.pattern_size
    is_possible = size <= 128 and not start % size and not call.size % size
    return [replace(call, pattern=2 * (call.pattern or b""), pattern_size=size)] * is_possible


def _through_a_buffer(call: c.Enqueue, case: Case, fresh: Numbers) -> Sequence[Record]:
    queue, spare = call.queue, next(fresh)
    size = data_size(call, case) or 0
    steps: list[c.Enqueue]
    match call:
        case c.EnqueueReadBuffer():
            steps = [
                c.EnqueueCopyBuffer(queue, call.mem, spare, call.offset, 0, size),
                replace(call, mem=spare, offset=0),
            ]
        case c.EnqueueWriteBuffer() | c.EnqueueFillBuffer():
            steps = [
                replace(call, mem=spare, offset=0),
                c.EnqueueCopyBuffer(queue, spare, call.mem, 0, call.offset, size),
            ]
        case c.EnqueueCopyBuffer():
            steps = [replace(call, target=spare, target_offset=0), replace(call, source=spare, source_offset=0)]
        case c.EnqueueReadImage():
            steps = [c.EnqueueCopyImageToBuffer(queue, call.mem, spare, call.origin, call.region, 0)]
            steps.append(c.EnqueueReadBuffer(queue, spare, call.blocking, 0, size, call.host))
        case c.EnqueueWriteImage():
            steps = [c.EnqueueWriteBuffer(queue, spare, call.blocking, 0, size, call.host)]
            steps.append(c.EnqueueCopyBufferToImage(queue, spare, call.mem, 0, call.origin, call.region))
        case c.EnqueueCopyImage():
            steps = [c.EnqueueCopyImageToBuffer(queue, call.source, spare, call.source_origin, call.region, 0)]
            steps.append(c.EnqueueCopyBufferToImage(queue, spare, call.target, 0, call.target_origin, call.region))
        case c.EnqueueCopyImageToBuffer():
            steps = [
                replace(call, target=spare, offset=0),
                c.EnqueueCopyBuffer(queue, spare, call.target, 0, call.offset, size),
            ]
        case c.EnqueueCopyBufferToImage():
            steps = [
                c.EnqueueCopyBuffer(queue, call.source, spare, call.offset, 0, size),
                replace(call, source=spare, offset=0),
            ]
        case _:
            return []
    context = next(effects(made).holds[0] for _, made in calls_of(case, c.Create) if made.number == queue)
    return [
        c.CreateBuffer(context, MemFlag.READ_WRITE, size, Data(), number=spare),
        *_in_order(*steps),
        c.ReleaseMemObject(spare),
    ]


def _map_as_read(record: Record, case: Case, _: Numbers) -> Sequence[Record]:
    """A mapping becomes host memory that is read when it opens, and written when it closes."""
    if isinstance(record, c.EnqueueMapBuffer):
        host = Data(None, NEUTRAL_ADDRESS)
        read = c.EnqueueReadBuffer(record.queue, record.mem, 1, record.offset, record.size, host)
        return [replace(read, number=record.number, waits=record.waits, event=record.event)]
    if not isinstance(record, c.EnqueueUnmapMemObject):
        return [record]
    maps = (one for _, one in calls_of(case, c.EnqueueMapBuffer) if one.result == record.host.address)
    if not (
        opening := max((one for one in maps if one.number < record.number), key=lambda one: one.number, default=None)
    ):
        return [record]
    host = Data(record.host.content, NEUTRAL_ADDRESS)
    write = c.EnqueueWriteBuffer(record.queue, record.mem, 1, opening.offset, opening.size, host)
    closing = write if host.content else c.EnqueueMarkerWithWaitList(record.queue)
    return [replace(closing, number=record.number, waits=record.waits, event=record.event)]


def _routes(kind: type[c.Call]) -> Iterator[Workaround]:
    name = f"`cl{kind.__name__}`"
    has_region = "region" in parameters(kind) and kind is not c.EnqueueMapImage
    routes: list[tuple[bool, str, Route]] = [
        (kind in LINEAR[:2], f"Map the buffer and copy on the host, in place of {name}.", _by_mapping),
        (kind in LINEAR[:3], f"Use `cl{kind.__name__}Rect` with one row, in place of {name}.", _as_rectangle),
        (
            kind in RECTANGLES,
            f"Go row by row with `cl{kind.__name__.removesuffix('Rect')}`, in place of {name}.",
            _as_plain_rows,
        ),
        (has_region, f"Make each {name} one slice at a time.", _by_layers(False)),
        (has_region, f"Make each {name} one row at a time.", _by_layers(True)),
        (
            "pattern" in parameters(kind),
            f"Give {name} its pattern twice over, at twice the size.",
            _with_longer_pattern,
        ),
        (
            "pattern" in parameters(kind),
            f"Write the repeated pattern from the host, in place of {name}.",
            _fill_as_write,
        ),
        (True, f"Make each {name} go through the start of a temporary buffer.", _through_a_buffer),
    ]
    yield from (Workaround(text, _instead(kind, route)) for applies, text, route in routes if applies)
    if kind in (c.EnqueueMapBuffer, c.EnqueueUnmapMemObject):
        yield Workaround("Read and write buffers, in place of mapping them.", for_each(_map_as_read))


# Through other memory.


def _at_other_addresses(kind: type[c.Call], variation: Variation) -> Workaround:
    bits, good = variation.address_bits, variation.address

    def rewrite(record: Record, case: Case, _: Numbers) -> Sequence[Record]:
        own = (one for one in data_fields(record) if is_host_memory(case, record, one[1]))
        moved = {name: Data(data.content, data.address & ~bits | good) for name, data in own}
        is_meant = type(record) is kind or effects(record).mem_flags & MemFlag.USE_HOST_PTR
        return [replace(record, **moved) if is_meant else record]

    if bits.bit_count() == 1:
        where = f"has bit {bits.bit_length() - 1} {'set' if good else 'clear'}"
    else:
        where = f"lies {good} bytes into a page of {bits + 1}" if good else "is page-aligned"
    return Workaround(f"Use host memory whose address {where}.", for_each(rewrite))


def _on_the_parent(record: Record, case: Case, _: Numbers) -> Sequence[Record]:
    subs = {made.number: made for _, made in calls_of(case, c.CreateSubBuffer)}
    for name, kind in parameters(type(record)).items():
        if kind.effect in ("reads", "writes") and (sub := subs.get(getattr(record, name))) and sub.region:
            names = (f"{name}_offset", "offset", f"{'buffer' if name == 'mem' else name}_origin")
            changes: dict[str, object] = {name: sub.mem}
            for field in [one for one in names if hasattr(record, one)][:1]:
                old = getattr(record, field)
                changes[field] = old + sub.region[0] if isinstance(old, int) else [old[0] + sub.region[0], *old[1:]]
            record = replace(record, **changes)
    return [record]


def _padded(record: Record, *_: object) -> Sequence[Record]:
    if not isinstance(record, BUFFERS) or record.flags & MemFlag.USE_HOST_PTR:
        return [record]
    size, content = (record.size // 4096 + 1) * 4096, record.host.content
    return [replace(record, size=size, host=Data(content and content.ljust(size, b"\0"), record.host.address))]


def of_memory(case: Case) -> Iterator[Workaround]:
    """These suit a kernel's fault too."""
    made = [one for _, one in calls_of(case, c.Create) if one.makes == "mem"]
    for flag in MemFlag:
        if flag not in (MemFlag.READ_WRITE, MemFlag.COPY_HOST_PTR) and any(
            effects(one).mem_flags & flag for one in made
        ):
            instead = MemFlag.COPY_HOST_PTR if flag is MemFlag.USE_HOST_PTR else 0

            def rewrite(one: Record, *_: object, flag: int = flag, instead: int = instead) -> Sequence[Record]:
                flags = effects(one).mem_flags
                return [
                    replace(one, flags=flags & ~flag | instead) if flags & flag and isinstance(one, c.Create) else one
                ]

            text = f"Create memory without `CL_MEM_{flag.name}`{', with `CL_MEM_COPY_HOST_PTR`' * bool(instead)}."
            yield Workaround(text, for_each(rewrite))
    yield Workaround(
        "Name the parent buffer in transfers, with the sub-buffer's origin added.", for_each(_on_the_parent)
    )
    yield Workaround("Make each buffer larger, up to the next multiple of 4096 bytes.", for_each(_padded))


def of_command(kind: type[c.Call], variations: Sequence[Variation]) -> Iterator[Workaround]:
    yield from (_at_other_addresses(kind, one) for one in variations if one.address_bits)
    yield from _routes(kind)
    if issubclass(kind, (*LINEAR, *LINEAR_SVM)):
        yield from _splits(kind, variations)
