"""Stops launches that take too long. Compiled loops look at a flag, and this thread sets it."""

import ctypes
import threading
import time
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from clverdict.compiler.runtime.layout import Core, Progress

PERIOD = 0.02
TROUBLED_SECONDS = 0.5
"""Once a group has given up, another may be waiting for what it did not write."""
STALL_SHARE = 0.25
"""Of the timeout. A way that is not plain gets no more."""
Reason = Literal["", "slow", "troubled", "stalled", "stuck", "budget"]


@dataclass(frozen=True)
class Limits:
    timeout: float = 30.0
    """Seconds that one work-group may run."""
    deadline: float | None = None
    """By `time.monotonic`: launches that are not over by then are left out."""
    lock_step: int = 0
    """So many neighbouring work-items may be taken to run in step."""
    explains: bool = False
    """A launch with a new finding runs again, for that finding's values and its effect."""
    launches: int | None = None
    """Only so many launches of each kernel are checked."""
    skips_rest: bool = False
    """The others do not run at all."""


class Running(Struct):
    cores: Sequence[Core]
    patience: float
    """After so many seconds it is `slow`."""
    is_plain: bool
    """It runs the application's own groups, one work-item after another. No other way shows that one does not end."""
    keeper: object
    """It keeps the launch's memory alive."""


class Watch:
    """One launcher's running launch."""

    def __init__(self, limits: Limits) -> None:
        self.timeout, self.deadline = limits.timeout, limits.deadline
        self.running: Running | None = None
        self.reason: Reason = ""
        self._seen: tuple[Running | None, int, float] = None, 0, 0.0
        """The run, by its stamp, and since when we know of it."""
        self._moved: tuple[list[int], float] = [], 0.0
        """Its groups, and since when."""
        with _lock:
            _watches.add(self)
            if not any(thread.name == __name__ for thread in threading.enumerate()):
                threading.Thread(target=_patrol, name=__name__, daemon=True).start()

    @property
    def ending(self) -> Literal["", "stuck", "budget"]:
        return self.reason if self.reason in ("stuck", "budget") else ""

    def look(self, now: float) -> None:
        if not (running := self.running):
            self._seen = None, 0, 0.0
            return
        progress, groups = running.cores[0].progress, [core.group.number for core in running.cores]
        if self._seen[0] is not running or self._seen[1] != progress.stamp:
            self._seen, self._moved = (running, progress.stamp, now), (groups, now)
        elif self._moved[0] != groups:
            self._moved = groups, now
        stalled = now - self._moved[1]
        reason: Reason = ""
        if now - self._seen[2] > running.patience:
            reason = "slow"
        elif self.deadline and now > self.deadline:
            reason = "budget"
        elif stalled > TROUBLED_SECONDS and any(core.needs for core in running.cores):
            reason = "troubled"
        elif stalled > self.timeout * STALL_SHARE and not running.is_plain:
            reason = "stalled"
        elif stalled > self.timeout:
            reason = "stuck"
        stop = ctypes.c_int64.from_address(progress + Progress.FIELDS["stop"][0])
        if reason and self.running is running:  # no call from here on, so no other thread sees only one of the two
            self.reason, stop.value = reason, 1


_watches: weakref.WeakSet[Watch] = weakref.WeakSet()
_lock = threading.Lock()


def _patrol() -> None:
    while True:
        time.sleep(PERIOD)
        with _lock:
            watches = list(_watches)
        for watch in watches:
            watch.look(time.monotonic())
        del watches
