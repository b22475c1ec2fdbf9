"""The order of commands: chains that hop between queues, held back by a user event until all are enqueued."""

from clverdict.api import calls as c
from clverdict.api.constants import DeviceInfo, QueueFlag
from clverdict.api.parameters import Data
from clverdict.probing.builder import Batch, Builder, Dice, seeded, uint
from clverdict.reducing.case import DEVICE
from clverdict.reference.profile import Profile

PARTS, COUNT = 12, 256
SIZE = 4 * COUNT
SOURCE = "kernel void stir(global uint *data, uint by) { size_t i = get_global_id(0); data[i] = data[i] * 31 + by; }"


def _link(d: Dice, b: Builder, queue: int, mem: int, waits: list[int]) -> int:
    """A command whose result shows whether it ran in its turn."""
    start, kind = 4 * d.randrange(COUNT // 2), d.randrange(6)
    call: c.Enqueue
    if kind == 0:
        call = c.EnqueueWriteBuffer(queue, mem, 0, start, 64, Data(d.randbytes(64), 0x20000000 + (len(b.case) << 12)))
    elif kind == 1:
        call = c.EnqueueFillBuffer(queue, mem, d.randbytes(4), 4, start, 128)
    elif kind == 2:
        call = c.EnqueueCopyBuffer(queue, mem, mem, start, SIZE - 64, 64)
    elif kind == 3:
        call = c.EnqueueReadBuffer(queue, mem, 0, 0, SIZE, Data(None, 0x20000000 + (len(b.case) << 12)))
    else:
        call = c.EnqueueNDRangeKernel(queue, b.kernel("stir", [mem, uint(d.getrandbits(32))]), 1, None, [COUNT], [16])
    call.waits, call.event = waits, True
    return b.add(call)


def _chain(d: Dice, b: Builder) -> None:
    loose = b.profile[DeviceInfo.QUEUE_ON_HOST_PROPERTIES] & QueueFlag.OUT_OF_ORDER_EXEC_MODE_ENABLE
    flags = {b.add(c.CreateCommandQueue(b.context, DEVICE, given)): given for given in (0, d.pick(0, loose, loose | 2))}
    mem, gate = b.buffer(d.randbytes(SIZE)), b.add(c.CreateUserEvent(b.context))
    last, previous = gate, 0
    for _ in range(d.randint(2, 7)):
        queue, waits = d.choice(list(flags)), [last]
        if d.chance(0.3):
            waits = [b.add(c.EnqueueMarkerWithWaitList(d.choice(list(flags)), waits=waits, event=True))]
        if d.chance(0.3):
            b.add(c.EnqueueBarrierWithWaitList(queue, waits=waits))
            waits = []
        elif queue == previous and not flags[queue] & 1:
            waits = []
        elif d.chance(0.3):  # the one that matters is not the first in the list
            waits = [b.add(c.EnqueueMarkerWithWaitList(b.queue, event=True)), *waits]
            b.add(c.Flush(b.queue))
        last, previous = _link(d, b, queue, mem, waits), queue
    for queue in flags:
        b.add(c.Flush(queue))
    b.read(b.buffer(bytes(1 << 16)), 1 << 16)  # time for a command that does not wait to run
    b.add(c.SetUserEventStatus(gate, 0))
    b.add(c.WaitForEvents([last]))
    b.read(mem, SIZE)
    for queue in flags:
        b.add(c.Finish(queue))
        b.add(c.ReleaseCommandQueue(queue))


def generate(d: Dice, profile: Profile, index: int) -> Batch:
    return Batch([seeded(d, "events", _chain, " ") for _ in range(PARTS)], preamble=SOURCE)
