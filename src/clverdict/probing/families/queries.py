"""What a driver says: its answers to queries that leave it no choice, and its status for calls with one error each."""

from collections.abc import Callable, Iterator

from clverdict.api import calls as c
from clverdict.api import constants as k
from clverdict.api.constants import DeviceInfo, MemFlag
from clverdict.api.constants import Status as S
from clverdict.api.parameters import Data
from clverdict.api.queries import FIXED
from clverdict.probing.builder import FILLED, Batch, Builder, Dice, Part, seeded, uint
from clverdict.probing.families import images
from clverdict.reducing.case import DEVICE, NEUTRAL_ADDRESS
from clverdict.reference.profile import Profile

ROOM, SIZE = 256, 1024
SOURCE = """kernel void plain(global uint *out, uint value, local uint *scratch) { out[get_global_id(0)] = value; }
__attribute__((reqd_work_group_size(4, 2, 1)))
kernel void sized(global const float4 *restrict in, constant int *table, global volatile uint *out) { }
"""
Maker = Callable[[Dice, Builder], int]
Wrong = tuple[str, S, Callable[[Builder], c.Call]]
"""What is wrong with a call, the status that is due, and the call, after those that it needs."""


def _buffer(b: Builder, flags: int = 0) -> int:
    return b.buffer(bytes(SIZE), FILLED | flags)


def _any_buffer(d: Dice, b: Builder) -> int:
    access = d.pick(MemFlag.READ_WRITE, MemFlag.READ_ONLY, MemFlag.WRITE_ONLY)
    host = d.pick(0, MemFlag.HOST_READ_ONLY, MemFlag.HOST_NO_ACCESS) | d.pick(0, MemFlag.ALLOC_HOST_PTR)
    return b.add(c.CreateBuffer(b.context, int(access | host), d.near_edge(70_000), Data(None)))


def _sub_buffer(d: Dice, b: Builder) -> int:
    region = [4096 * d.randrange(3), d.near_edge(4096)]
    return b.add(c.CreateSubBuffer(b.buffer(bytes(3 << 12)), 0, k.BUFFER_CREATE_TYPE_REGION, region))


def _sampler(d: Dice, b: Builder) -> int:
    mode = d.choice(list(k.Addressing))
    is_normalized = mode >= k.Addressing.REPEAT or d.chance(0.5)
    return b.add(c.CreateSampler(b.context, int(is_normalized), int(mode), int(d.choice(list(k.Filter)))))


def _plain(b: Builder) -> int:
    return b.kernel("plain", [_buffer(b), uint(1), (16,)])


def _host(content: bytes | None = None) -> Data:
    return Data(content, NEUTRAL_ADDRESS)


def _commands(b: Builder) -> Iterator[c.Enqueue]:
    mem, other, origin, region = _buffer(b), _buffer(b), [0, 0, 0], [8, 2, 1]
    yield c.EnqueueReadBuffer(b.queue, mem, 1, 0, 16, _host())
    yield c.EnqueueWriteBuffer(b.queue, mem, 1, 0, 16, _host(bytes(16)))
    yield c.EnqueueCopyBuffer(b.queue, mem, other, 0, 0, 16)
    yield c.EnqueueFillBuffer(b.queue, mem, uint(1), 4, 0, 16)
    yield c.EnqueueReadBufferRect(b.queue, mem, 1, origin, origin, region, 0, 0, 0, 0, _host())
    yield c.EnqueueWriteBufferRect(b.queue, mem, 1, origin, origin, region, 0, 0, 0, 0, _host(bytes(16)))
    yield c.EnqueueCopyBufferRect(b.queue, mem, other, origin, origin, region, 0, 0, 0, 0)
    yield c.EnqueueMarkerWithWaitList(b.queue)
    yield c.EnqueueBarrierWithWaitList(b.queue)
    yield c.EnqueueMigrateMemObjects(b.queue, [mem], 0)


def _event(index: int) -> Maker:
    def make(d: Dice, b: Builder) -> int:
        call = list(_commands(b))[index]
        call.event = True
        event = b.add(call)
        b.finish()
        return event

    return make


def _asking(d: Dice, profile: Profile) -> Iterator[Part]:
    def kernel(d: Dice, b: Builder) -> int:
        return b.kernel(d.pick("plain", "sized"), [])

    def image(d: Dice, b: Builder) -> int:
        return images.any_picture(d, False).create(d, b)

    def queue(d: Dice, b: Builder) -> int:
        return b.add(c.CreateCommandQueue(b.context, DEVICE, d.pick(0, int(k.QueueFlag.PROFILING_ENABLE))))

    has_images = bool(profile[DeviceInfo.IMAGE_SUPPORT])
    objects: dict[type[c.Query], list[Maker]] = {
        c.GetMemObjectInfo: [_any_buffer, _sub_buffer, *[image] * has_images],
        c.GetImageInfo: [image, image, image] if has_images else [],
        c.GetSamplerInfo: [_sampler, _sampler] if has_images else [],
        c.GetCommandQueueInfo: [queue],
        c.GetProgramInfo: [lambda d, b: b.program],
        c.GetKernelInfo: [kernel],
        c.GetKernelArgInfo: [kernel] * 4,
        c.GetKernelWorkGroupInfo: [kernel] * 2,
        c.GetEventInfo: [*map(_event, range(10))],
    }
    for kind, makers in objects.items():
        for name, make in ((name, make) for name in FIXED[kind] for make in makers):

            def run(d: Dice, b: Builder, kind: type[c.Query] = kind, name: int = name, make: Maker = make) -> None:
                between = {c.GetKernelArgInfo: [d.randrange(3)], c.GetKernelWorkGroupInfo: [DEVICE]}.get(kind, [])
                b.add(kind(*[make(d, b), *between, int(name), ROOM]))

            yield seeded(d, FIXED[kind][name], run, " ", subjects=(f"cl{kind.__name__}",))


def _launch(b: Builder, size: list[int], local: list[int] | None, kernel: int = 0) -> c.Call:
    return c.EnqueueNDRangeKernel(b.queue, kernel or _plain(b), len(size), None, size, local)


def _sized(b: Builder) -> int:
    return b.kernel("sized", [_buffer(b), _buffer(b), _buffer(b)])


def _part_of(b: Builder, parent: int, region: list[int], flags: int = 0) -> c.Call:
    return c.CreateSubBuffer(parent, int(flags), k.BUFFER_CREATE_TYPE_REGION, region)


def _set_twice(b: Builder) -> c.Call:
    b.add(c.SetUserEventStatus(event := b.add(c.CreateUserEvent(b.context)), 0))
    return c.SetUserEventStatus(event, 0)


def _marker(b: Builder) -> int:
    event = b.add(c.EnqueueMarkerWithWaitList(b.queue, event=True))
    b.finish()
    return event


def _new(b: Builder, flags: int, size: int = SIZE, content: bytes | None = None) -> c.Call:
    return c.CreateBuffer(b.context, int(flags), size, _host(content) if content else Data(None))


def _fill(b: Builder, step: int, offset: int, size: int) -> c.Call:
    return c.EnqueueFillBuffer(b.queue, _buffer(b), bytes(step), step, offset, size)


def _rectangle(b: Builder, origin: list[int], region: list[int], row: int = 0) -> c.Call:
    return c.EnqueueCopyBufferRect(b.queue, _buffer(b), _buffer(b), origin, [0, 0, 0], region, row, 0, 0, 0)


def _map(b: Builder, offset: int, size: int, flags: int = 0) -> c.Call:
    return c.EnqueueMapBuffer(b.queue, _buffer(b, flags), 1, int(k.MapFlag.READ), offset, size, result=0x70000000)


def _unbuilt(b: Builder) -> int:
    return b.add(c.CreateProgramWithSource(b.context, Data(SOURCE.encode())))


# fmt: off
ERRORS: tuple[Wrong, ...] = (
    ("a size of 0", S.INVALID_BUFFER_SIZE, lambda b: _new(b, MemFlag.READ_WRITE, 0)),
    ("two kinds of access", S.INVALID_VALUE, lambda b: _new(b, MemFlag.READ_ONLY | MemFlag.WRITE_ONLY)),
    ("two kinds of host access", S.INVALID_VALUE, lambda b: _new(b, MemFlag.HOST_READ_ONLY | MemFlag.HOST_NO_ACCESS)),
    ("nothing to copy", S.INVALID_HOST_PTR, lambda b: _new(b, FILLED)),
    ("an unused host pointer", S.INVALID_HOST_PTR, lambda b: _new(b, MemFlag.READ_WRITE, SIZE, bytes(SIZE))),
    ("a region past the end", S.INVALID_VALUE, lambda b: _part_of(b, _buffer(b), [0, SIZE + 1])),
    ("an empty region", S.INVALID_BUFFER_SIZE, lambda b: _part_of(b, _buffer(b), [0, 0])),
    ("a misaligned origin", S.MISALIGNED_SUB_BUFFER_OFFSET, lambda b: _part_of(b, _buffer(b), [1, 16])),
    ("a sub-buffer as the parent", S.INVALID_MEM_OBJECT,
     lambda b: _part_of(b, b.add(_part_of(b, _buffer(b), [0, 64])), [0, 16])),
    ("more access than the parent", S.INVALID_VALUE,
     lambda b: _part_of(b, b.add(_new(b, MemFlag.READ_ONLY)), [0, 16], MemFlag.READ_WRITE)),
    ("a range past the end", S.INVALID_VALUE,
     lambda b: c.EnqueueReadBuffer(b.queue, _buffer(b), 1, SIZE - 3, 4, _host())),
    ("a buffer that the host may not read", S.INVALID_OPERATION,
     lambda b: c.EnqueueReadBuffer(b.queue, _buffer(b, MemFlag.HOST_WRITE_ONLY), 1, 0, 4, _host())),
    ("a range past the end", S.INVALID_VALUE,
     lambda b: c.EnqueueWriteBuffer(b.queue, _buffer(b), 1, SIZE - 3, 4, _host(bytes(4)))),
    ("a buffer that the host may not write", S.INVALID_OPERATION,
     lambda b: c.EnqueueWriteBuffer(b.queue, _buffer(b, MemFlag.HOST_READ_ONLY), 1, 0, 4, _host(bytes(4)))),
    ("a source past the end", S.INVALID_VALUE,
     lambda b: c.EnqueueCopyBuffer(b.queue, _buffer(b), _buffer(b), SIZE - 3, 0, 4)),
    ("a target past the end", S.INVALID_VALUE,
     lambda b: c.EnqueueCopyBuffer(b.queue, _buffer(b), _buffer(b), 0, SIZE - 3, 4)),
    ("ranges that overlap", S.MEM_COPY_OVERLAP,
     lambda b: c.EnqueueCopyBuffer(b.queue, mem := _buffer(b), mem, 0, 15, 16)),
    ("a pattern of 3 bytes", S.INVALID_VALUE, lambda b: _fill(b, 3, 0, 12)),
    ("an offset that splits the pattern", S.INVALID_VALUE, lambda b: _fill(b, 4, 2, 8)),
    ("a size that splits the pattern", S.INVALID_VALUE, lambda b: _fill(b, 4, 0, 6)),
    ("a range past the end", S.INVALID_VALUE, lambda b: _fill(b, 4, SIZE - 4, 8)),
    ("an empty region", S.INVALID_VALUE, lambda b: _rectangle(b, [0, 0, 0], [8, 0, 1])),
    ("a pitch shorter than a row", S.INVALID_VALUE, lambda b: _rectangle(b, [0, 0, 0], [8, 2, 1], 7)),
    ("a region past the end", S.INVALID_VALUE, lambda b: _rectangle(b, [0, 15, 0], [8, 2, 1], 64)),
    ("a range past the end", S.INVALID_VALUE, lambda b: _map(b, SIZE - 3, 4)),
    ("a size of 0", S.INVALID_VALUE, lambda b: _map(b, 0, 0)),
    ("a buffer that the host may not read", S.INVALID_OPERATION, lambda b: _map(b, 0, 4, MemFlag.HOST_NO_ACCESS)),
    ("an unknown name", S.INVALID_KERNEL_NAME, lambda b: c.CreateKernel(b.program, b"absent")),
    ("a program that is not built", S.INVALID_PROGRAM_EXECUTABLE, lambda b: c.CreateKernel(_unbuilt(b), b"plain")),
    ("an index past the last", S.INVALID_ARG_INDEX, lambda b: c.SetKernelArg(_plain(b), 3, 4, uint(1))),
    ("too few bytes for a uint", S.INVALID_ARG_SIZE, lambda b: c.SetKernelArg(_plain(b), 1, 2, bytes(2))),
    ("too many bytes for a uint", S.INVALID_ARG_SIZE, lambda b: c.SetKernelArg(_plain(b), 1, 8, bytes(8))),
    ("no value for a uint", S.INVALID_ARG_VALUE, lambda b: c.SetKernelArg(_plain(b), 1, 4, None)),
    ("a value for local memory", S.INVALID_ARG_VALUE, lambda b: c.SetKernelArg(_plain(b), 2, 4, uint(1))),
    ("arguments that are not set", S.INVALID_KERNEL_ARGS, lambda b: _launch(b, [1], [1], b.kernel("plain", []))),
    ("groups that do not divide the range", S.INVALID_WORK_GROUP_SIZE, lambda b: _launch(b, [10], [4])),
    ("another group than the kernel requires", S.INVALID_WORK_GROUP_SIZE,
     lambda b: _launch(b, [8, 2], [8, 1], _sized(b))),
    ("no dimensions", S.INVALID_WORK_DIMENSION,
     lambda b: c.EnqueueNDRangeKernel(b.queue, _plain(b), 0, None, [], None)),
    ("a status that is set already", S.INVALID_OPERATION, _set_twice),
    ("the event of a command", S.INVALID_EVENT, lambda b: c.SetUserEventStatus(_marker(b), 0)),
)
# fmt: on


def _erring(what: str, due: S, make: Callable[[Builder], c.Call]) -> Part:
    def run(b: Builder) -> None:
        b.add(make(b), due)
        b.finish()

    return Part("", run, " ", (what,), ingredients=frozenset({what.replace(" ", "-")}))


def generate(d: Dice, profile: Profile, index: int) -> Batch:
    if index == 1:
        return Batch([_erring(*one) for one in ERRORS], preamble=SOURCE)
    return Batch(list(_asking(d, profile)), "-cl-kernel-arg-info", SOURCE)
