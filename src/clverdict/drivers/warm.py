"""Keeps replay workers alive between replays, since a driver's first build costs several times as much as its next.

Each replay gets the records that a worker of its own would have given. What it leaves behind is released, and a worker
that cannot be cleaned is ended. A faulty driver may still carry damage from one replay into the next, so whatever is
held against a driver must be shown again in a fresh worker.
"""

import atexit
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from queue import SimpleQueue

from clverdict.api import calls as c
from clverdict.api.constants import DeviceInfo
from clverdict.api.parameters import FIRST_DEVICE_ID, Record
from clverdict.api.records import Ended
from clverdict.drivers.worker import Library, run_worker

Feed = Callable[[Path], Iterable[Record]]
Seconds = Callable[[list[Record]], float]
MOST_REPLAYS = 300
"""Of one worker, since drivers leak."""
MOST_IDLE = 2
_MARK = c.GetDeviceInfo(FIRST_DEVICE_ID, DeviceInfo.TYPE, 8, number=FIRST_DEVICE_ID - 1)
"""Its answer says that all calls before it have been made."""
_RELEASES: dict[str, Callable[[int], c.Call]] = {
    "event": c.ReleaseEvent,
    "kernel": c.ReleaseKernel,
    "program": c.ReleaseProgram,
    "sampler": c.ReleaseSampler,
    "mem": c.ReleaseMemObject,
    "queue": c.ReleaseCommandQueue,
    "context": c.ReleaseContext,
}
_OPENS = (c.EnqueueMapBuffer, c.EnqueueMapImage, c.EnqueueSVMMap, c.CreateUserEvent)
_CLOSES = (c.EnqueueUnmapMemObject, c.EnqueueSVMUnmap, c.SetUserEventStatus)


class _Leftovers:
    """What a replay has made and not given back."""

    def __init__(self) -> None:
        self._kinds: dict[int, str] = {}
        self._references = Counter[int]()
        self._frees: dict[int, c.SVMFree] = {}
        self._open, self._is_lost = 0, False

    def note(self, call: Record) -> None:
        if not isinstance(call, c.Call):
            return
        if call.status:
            self._is_lost |= isinstance(call, c.Create) or getattr(
                call, "event", False
            )  # its number is an old object's
            return
        self._open += isinstance(call, _OPENS) - isinstance(call, _CLOSES)
        if isinstance(call, c.Create) or getattr(call, "event", None) is True:
            self._kinds[call.number], self._references[call.number] = call.makes or "event", 1
        elif isinstance(call, c.Retain | c.Release):
            self._references[call.handle] += 1 if isinstance(call, c.Retain) else -1

    def note_request(self, call: Record) -> None:
        """The worker knows an allocation by the address that it was asked with, not by the one that it reports."""
        if isinstance(call, c.SVMAlloc | c.AllocateUsm) and isinstance(call.result, int):
            self._frees[call.result] = (c.MemFreeINTEL if call.extension else c.SVMFree)(call.context, call.result)
        elif isinstance(call, c.SVMFree):
            self._frees.pop(call.address, None)
        elif isinstance(call, c.EnqueueSVMFree):
            self._frees = {at: free for at, free in self._frees.items() if at not in (call.addresses or ())}

    @property
    def can_be_released(self) -> bool:
        has_contexts = all(self._references[free.context] for free in self._frees.values())
        return has_contexts and not self._open and not self._is_lost

    def releases(self, _: Path) -> Iterator[Record]:
        yield from self._frees.values()
        for kind, release in _RELEASES.items():
            for number in (number for number, its in reversed(self._kinds.items()) if its == kind):
                yield from [release(number)] * self._references[number]


class _Worker:
    def __init__(self, library: Library, device: int, seconds: Seconds) -> None:
        self.key, self._seconds, self._replays = (library, device), seconds, 0
        self._feeds: SimpleQueue[Feed | None] = SimpleQueue()
        self._records: SimpleQueue[Record | BaseException] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        self._opening: list[Record] = []
        self._ended: Ended | None = None

    def _feed(self, folder: Path) -> Iterator[Record]:
        while feed := self._feeds.get():
            try:
                yield from feed(folder)
            except Exception as error:
                self._records.put(error)
                return
            yield _MARK

    def _serve(self) -> None:
        try:
            run_worker(*self.key, self._feed, self._records.put, lambda unfinished: self._seconds(unfinished))
        except BaseException as error:
            self._records.put(error)

    def _answers(self, feed: Feed) -> Iterator[Record]:
        """To all that it feeds, or up to the worker's end."""
        self._feeds.put(feed)
        while not self._ended:
            record = self._records.get()
            if isinstance(record, BaseException):
                raise record
            if isinstance(record, Ended):
                self._ended = record
            elif isinstance(record, c.GetDeviceInfo) and record.number == _MARK.number:
                return
            else:
                yield record

    def replay(self, feed: Feed, emit: Callable[[Record], None], seconds: Seconds) -> bool:
        """Says whether it can take another."""
        leftovers, self._seconds = _Leftovers(), seconds

        def watched(folder: Path) -> Iterator[Record]:
            for record in feed(folder):
                leftovers.note_request(record)
                yield record

        if not self._opening:
            self._opening = list(self._answers(lambda _: ()))
            # Drivers drop their compiler with their last context, so one stays.
            list(self._answers(lambda _: [c.CreateContext(None, [FIRST_DEVICE_ID], 0, number=1)]))
        for record in self._opening:
            emit(record)
        for record in self._answers(watched):
            leftovers.note(record)
            emit(record)
        emit(self._ended or Ended(0))
        self._replays += 1
        if self._ended or not leftovers.can_be_released or self._replays >= MOST_REPLAYS:
            return False
        list(self._answers(leftovers.releases))
        return not self._ended

    def close(self) -> None:
        self._seconds = lambda _: 0.0
        self._feeds.put(None)
        self._thread.join()


_idle: list[_Worker] = []
_lock = threading.Lock()


def is_warm(library: Library, device: int) -> bool:
    """Whether a worker waits for the next replay."""
    with _lock:
        return any(one.key == (library, device) for one in _idle)


def run_warm(library: Library, device: int, feed: Feed, emit: Callable[[Record], None], seconds: Seconds) -> None:
    """As `run_worker`."""
    with _lock:
        if worker := next((one for one in _idle if one.key == (library, device)), None):
            _idle.remove(worker)
    worker = worker or _Worker(library, device, seconds)
    ending = [worker]
    try:
        if worker.replay(feed, emit, seconds):
            with _lock:
                _idle.append(worker)
                ending, _idle[:] = _idle[:-MOST_IDLE], _idle[-MOST_IDLE:]
    finally:
        for one in ending:
            one.close()


@atexit.register
def close_all() -> None:
    with _lock:
        ending, _idle[:] = list(_idle), []
    for worker in ending:
        worker.close()
