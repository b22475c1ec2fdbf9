"""The quick way for a loop of small transfers, fills and launches, where the bookkeeping would cost more than the work.

While the platform is calm, a command is ordered after all others and shares no memory with the host, so none of the
checks between commands can fail. Such a command moves its bytes or runs its kernel, with every check of the kernel, and
its bookkeeping waits. What is kept of a command is replaced when the same is done again, so only the last of each kind,
and the transfers that are not long over, are then put through the platform. That happens before any other record is
looked at, which therefore finds the state that it would have found anyway.
"""

from collections.abc import Callable, Hashable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from msgspec.structs import replace

from clverdict.api import calls as c
from clverdict.api.parameters import Record
from clverdict.api.records import Payload, Reply
from clverdict.compiler import Unsupported
from clverdict.reference.calls import buffers, kernels, launches
from clverdict.reference.handlers import HANDLERS, Work
from clverdict.reference.launch.launcher import Execution, Repeater
from clverdict.reference.launch.request import Request
from clverdict.reference.objects import Kernel, Mem, Refusal
from clverdict.reference.platform import Platform
from clverdict.reference.schedule import Command, Queue

MOST_DEFERRED = 256


class _Accepted(NamedTuple):
    """What setting an argument has done. Nothing is made or released in a routine, so it would do the same again."""

    kernel: Kernel
    place: slice
    mem: Mem | None = None
    offset: bytes = b""
    """What the kernel gets for a memory object."""


class Routine:
    def __init__(self, platform: Platform, reply: Callable[[Reply], None]) -> None:
        self._p, self._reply = platform, reply
        self._queue: Queue
        self.steps: dict[type[Record | None], Callable[[Any], bool]] = {}
        """While it is on, by the kind of call. Each says whether it has dealt with the call, or left it."""
        self._last: dict[Hashable, tuple[int, c.Call, Work | tuple[Request, Execution] | None]] = {}
        self._unsettled: list[tuple[int, c.Call, Work]] = []
        self._settled: list[tuple[int, c.Call, Work]] = []
        """The writes since the last wait, and those before it, of which the shim may yet have something to say."""
        self._transfers = self._launches = 0
        self._accepted: dict[Hashable, _Accepted] = {}
        self._repeaters: dict[Request, tuple[Repeater, tuple[Request, Execution]]] = {}

    def _is_calm(self, queue: Queue) -> bool:
        p, schedule, objects, hazards = self._p, self._p.schedule, self._p.objects, self._p.executor.hazards
        has_others = schedule.concurrent or len(queue.context.profiles) > 1 or p.threads.several or p.threads.restricted
        is_shared = (
            objects.mapped or objects.any_views or objects.addresses.additions or hazards.host_pointers.is_in_use
        )
        is_troubled = objects.endangered or hazards.discarded or queue.context.terminated_by
        has_news = schedule.due or schedule.open_user_events or p.executor.printed or p.reshaped
        return bool(queue.lane) and not (has_others or is_shared or is_troubled or has_news)

    def begin(self, call: c.Enqueue | c.Finish) -> None:
        """After this call has gone the general way, if all is calm."""
        if isinstance(call, c.Enqueue) and call.event:  # the next is likely to ask for one too
            return
        if self._p.schedule.transfers or not (queue := self._p.objects.find(Queue, call.queue)):
            return
        if self._is_calm(queue):
            self._queue = queue
            self.steps = {c.SetKernelArg: self._set_argument, c.EnqueueNDRangeKernel: self._launch}
            self.steps |= {c.EnqueueWriteBuffer: self._write, c.EnqueueReadBuffer: self._read, c.Finish: self._finish}
            self.steps |= {c.EnqueueFillBuffer: self._move, c.EnqueueCopyBuffer: self._move, c.Flush: self._flush}

    def _work_of(self, call: c.Enqueue, handler: Callable[[Platform, Any, Queue], Work]) -> Work | None:
        if call.queue != self._queue.id or call.event or call.waits != [] or len(self._last) > MOST_DEFERRED:
            return None
        try:
            return handler(self._p, call, self._queue)
        except (Refusal, Unsupported):
            return None  # the general way says so

    def _set_argument(self, call: c.SetKernelArg) -> bool:
        if not call.overlapped:
            return False
        index, given = call.index, call.value
        key = call.kernel, index, call.size, -len(given) if type(given) is bytes else given
        if accepted := self._accepted.get(key):
            kernel, place, mem, offset = accepted
            kernel.bound[index], kernel.values[place] = mem, given if type(given) is bytes else offset
            self._p.threads.sets(kernel, index, call.number)
            return True
        try:
            kernels.set_argument(self._p, call)
        except Refusal:
            return False
        kernel = self._p.objects.get(Kernel, call.kernel)
        argument = kernel.signature.arguments[index]
        if argument.kind == "value":
            self._accepted[key] = _Accepted(kernel, slice(argument.offset, argument.offset + argument.size))
        elif isinstance(bound := kernel.bound[index], Mem):
            place = slice(argument.offset, argument.offset + 8)
            self._accepted[key] = _Accepted(kernel, place, bound, bytes(kernel.values[place]))
        if self._p.reshaped:  # the next reply must say so
            self.end()
        return True

    def _write(self, call: c.EnqueueWriteBuffer) -> bool:
        work = self._work_of(call, buffers.transfer) if call.overlapped or call.blocking else None
        if not work or not work.touches or len(self._unsettled) > MOST_DEFERRED:
            return False
        storage, box, _ = work.touches[0]
        storage.write(box, call.host.content or b"")
        call.host.content = None
        self._transfers += 1
        self._unsettled.append(step := (call.number, call, work))
        self._last[id(work)] = step
        return self._answer([]) if call.blocking else True

    def _read(self, call: c.EnqueueReadBuffer) -> bool:
        work = self._work_of(call, buffers.transfer) if call.blocking else None
        if not work or not work.touches:
            return False
        storage, box, _ = work.touches[0]
        if storage.has_origins or storage.is_unwritten(box):
            return False
        self._transfers += 1
        self._last[id(work)] = call.number, call, work
        return self._answer([(call.number, storage.data[box.start : box.start + box.width])])

    def _move(self, call: c.EnqueueFillBuffer | c.EnqueueCopyBuffer) -> bool:
        work = self._work_of(call, HANDLERS[type(call)]) if call.overlapped else None
        if not work or not work.move or work.touches[0][0].spoiled:
            return False
        work.move()
        self._transfers += 1
        self._last[work.touches] = call.number, call, work
        return True

    def _flush(self, call: c.Flush) -> bool:
        if not call.overlapped or call.queue != self._queue.id:
            return False
        self._last[c.Flush] = call.number, call, None
        return True

    def _finish(self, call: c.Finish) -> bool:
        if call.queue != self._queue.id:
            return False
        self._last[c.Finish] = call.number, call, None
        return self._answer([])

    def _answer(self, received: list[tuple[int, Payload | None]]) -> bool:
        self._settled, self._unsettled = self._unsettled, []
        self._reply(Reply(0, None, 0, [(step[0], None) for step in self._settled] + received, [], b"", []))
        return True

    def _launch(self, call: c.EnqueueNDRangeKernel) -> bool:
        work = self._work_of(call, launches.launch) if call.overlapped else None
        if not work or not work.launch:
            return False
        (request, values), executor = work.launch, self._p.executor
        if (known := self._repeaters.get(request)) and known[0](values):
            self._launches += 1
            self._last[request] = call.number, call, known[1]
            return True
        self._repeaters.pop(request, None)
        if not (execution := executor.run_again(request, values)):
            return False
        self._launches += 1
        self._last[request] = call.number, call, (request, execution)
        if not executor.is_uneventful(execution):
            self.end()
        elif repeater := executor.launcher.repeater(request):
            self._repeaters[request] = repeater, (request, execution)
        return True

    def _notes(self, done: Work | tuple[Request, Execution]) -> Work:
        """What is left to do of a command."""
        executor = self._p.executor
        if isinstance(done, tuple):
            self._launches -= 1
            return Work(launches.LAUNCH, partial(executor.launch, request=done[0], values=b"", execution=done[1]))
        self._transfers -= 1

        def note(command: Command) -> None:
            for touch in done.touches:
                executor.touch(command, *touch)

        return replace(done, run=note)

    def end(self) -> None:
        """Catches up with the bookkeeping."""
        self.steps, self._accepted, self._repeaters, p = {}, {}, {}, self._p
        if not self._last:
            return
        deferred = {step[0]: step for step in (*self._settled, *self._unsettled, *self._last.values())}
        self._last, self._settled, self._unsettled = {}, [], []
        for _, call, done in sorted(deferred.values(), key=itemgetter(0)):
            p.perform(call, done and self._notes(done))
            if awaited := p.schedule.awaited:
                p.schedule.awaited = []
                p.schedule.see(awaited[-1])
                p.schedule.take_settled()
        p.executor.launches += self._launches
        p.schedule.moves += self._transfers
        p.schedule.submitted += self._launches + self._transfers
        self._transfers = self._launches = 0
