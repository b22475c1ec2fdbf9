"""Reads, writes, copies, fills and maps of buffers: sizes, pitches, origins, sub-buffers, flags and host addresses."""

from collections.abc import Callable
from math import prod

from clverdict.api import calls as c
from clverdict.api.constants import BUFFER_CREATE_TYPE_REGION, DeviceInfo, MapFlag, MemFlag
from clverdict.api.parameters import Data
from clverdict.probing.builder import Batch, Builder, Dice, seeded
from clverdict.reference.profile import Profile

PARTS = 90
MAPPED_AT = 0x70000000


def _size(d: Dice) -> int:
    return d.near_edge(d.pick(64, 1024, 20_000, 20_000, 140_000, 140_000, 2_200_000 if d.chance(0.2) else 300))


def _offset(d: Dice) -> int:
    return d.pick(0, d.near_edge(300), d.near_edge(70_000), d.randrange(140_000))


def memory(d: Dice, b: Builder, needed: int) -> tuple[int, Callable[[], None]]:
    """A buffer or a sub-buffer of at least this size, and how to check all that lies behind it."""
    size, align = needed + d.pick(0, 0, 1, 64, 5000), max(b.profile[DeviceInfo.MEM_BASE_ADDR_ALIGN] // 8, 128)
    start = d.pick(0, 1, 3, 32) * align if d.chance(0.4) else None
    total = size + (0 if start is None else start + d.pick(0, 77))
    source = d.pick(
        MemFlag.COPY_HOST_PTR,
        MemFlag.COPY_HOST_PTR,
        MemFlag.USE_HOST_PTR,
        MemFlag.COPY_HOST_PTR | MemFlag.ALLOC_HOST_PTR,
    )
    access = d.pick(MemFlag.READ_WRITE, MemFlag.READ_WRITE, MemFlag.READ_ONLY, MemFlag.WRITE_ONLY)
    # Memory that stays lent to the driver lies apart from that of transfers.
    address = (
        d.address(64)
        if source != MemFlag.USE_HOST_PTR
        else (len(b.case) << 32 if b.word == 8 else 0) + 0x40000000 + d.pick(0, 0, 64, 128)
    )
    whole = mem = b.buffer(d.randbytes(total), access | (source if b.word == 8 else MemFlag.COPY_HOST_PTR), address)
    if start is not None:
        mem = b.add(c.CreateSubBuffer(whole, 0, BUFFER_CREATE_TYPE_REGION, [start, size]))

    def check() -> None:
        b.read(whole, total)

    return mem, check


def _layout(d: Dice, region: list[int]) -> tuple[list[int], int, int, int]:
    """An origin, the two pitches as given, and the bytes that they reach."""
    origin = [d.pick(0, d.near_edge(40)), d.pick(0, d.near_edge(9)), d.pick(0, 0, d.near_edge(3))]
    row = d.pick(0, region[0] + d.pick(0, 1, 3, 16, d.near_edge(1100)), -(-region[0] // 64) * 64)
    layer = d.pick(0, (row or region[0]) * (region[1] + d.pick(0, 1, 5)))
    row_pitch = row or region[0]
    last = [start + count - 1 for start, count in zip(origin, region, strict=True)]
    return origin, row, layer, last[0] + 1 + last[1] * row_pitch + last[2] * (layer or row_pitch * region[1])


def _region(d: Dice) -> list[int]:
    return [d.near_edge(300), d.near_edge(d.pick(4, 40, 300)), d.pick(1, 1, d.near_edge(5))]


def _read(d: Dice, b: Builder) -> None:
    offset, size = _offset(d), _size(d)
    b.add(
        c.EnqueueReadBuffer(
            b.queue, memory(d, b, offset + size)[0], d.pick(1, 1, 0), offset, size, Data(None, d.address())
        )
    )
    b.finish()


def _write(d: Dice, b: Builder) -> None:
    offset, size = _offset(d), _size(d)
    mem, check = memory(d, b, offset + size)
    b.add(c.EnqueueWriteBuffer(b.queue, mem, d.pick(1, 0), offset, size, Data(d.randbytes(size), d.address())))
    b.finish()
    check()


def _copy(d: Dice, b: Builder) -> None:
    start, to, size = _offset(d), _offset(d), _size(d)
    if within := d.chance(0.2):
        start, to = d.pick((start, start + size + to), (start + size + to, start))
    target, check = memory(d, b, max(to, start * within) + size)
    b.add(c.EnqueueCopyBuffer(b.queue, target if within else memory(d, b, start + size)[0], target, start, to, size))
    check()


def _fill(d: Dice, b: Builder) -> None:
    step = 1 << d.randrange(8)
    offset, size = _offset(d) // step * step, max(_size(d) // step, 1) * step
    mem, check = memory(d, b, offset + size)
    b.add(c.EnqueueFillBuffer(b.queue, mem, d.randbytes(step), step, offset, size))
    check()


def _rectangle(writes: bool) -> Callable[[Dice, Builder], None]:
    def run(d: Dice, b: Builder) -> None:
        region = _region(d)
        (origin, row, layer, reach), (host_origin, host_row, host_layer, _) = _layout(d, region), _layout(d, region)
        mem, check = memory(d, b, reach)
        kind, host = (
            c.EnqueueWriteBufferRect if writes else c.EnqueueReadBufferRect,
            Data(d.randbytes(prod(region)) if writes else None, d.address()),
        )
        b.add(kind(b.queue, mem, d.pick(1, 1, 0), origin, host_origin, region, row, layer, host_row, host_layer, host))
        b.finish()
        if writes:
            check()

    return run


def _copy_rectangle(d: Dice, b: Builder) -> None:
    region = _region(d)
    (start, row, layer, reach), (to, to_row, to_layer, to_reach) = _layout(d, region), _layout(d, region)
    source, (target, check) = memory(d, b, reach)[0], memory(d, b, to_reach)
    b.add(c.EnqueueCopyBufferRect(b.queue, source, target, start, to, region, row, layer, to_row, to_layer))
    check()


def _map(d: Dice, b: Builder) -> None:
    offset, size = _offset(d), _size(d)
    mem, check = memory(d, b, offset + size)
    flags, blocking = (
        d.pick(MapFlag.READ, MapFlag.WRITE, MapFlag.READ | MapFlag.WRITE, MapFlag.WRITE_INVALIDATE_REGION),
        d.pick(1, 1, 0),
    )
    b.add(c.EnqueueMapBuffer(b.queue, mem, blocking, int(flags), offset, size, result=MAPPED_AT))
    b.finish()
    b.add(c.EnqueueUnmapMemObject(b.queue, mem, Data(None if flags == MapFlag.READ else d.randbytes(size), MAPPED_AT)))
    check()


KINDS: dict[str, Callable[[Dice, Builder], None]] = {
    "read-buffer": _read,
    "write-buffer": _write,
    "copy-buffer": _copy,
    "fill-buffer": _fill,
    "map-buffer": _map,
}
KINDS |= {
    "read-buffer-rect": _rectangle(False),
    "write-buffer-rect": _rectangle(True),
    "copy-buffer-rect": _copy_rectangle,
}


def generate(d: Dice, profile: Profile, index: int) -> Batch:
    names = [list(KINDS)[count % len(KINDS)] for count in range(PARTS)]
    return Batch([seeded(d, name, KINDS[name]) for name in names])
