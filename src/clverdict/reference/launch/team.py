"""The threads that run a launch's further cores."""

import os
import threading
import time
from collections.abc import Sequence
from functools import cache

from clverdict.compiler.runtime import cores, seats
from clverdict.compiler.runtime.layout import Core
from clverdict.errors import UserError
from clverdict.reference.launch.code import native
from clverdict.reference.pages import Pages
from clverdict.system import machine, processes

MOST_CORES = 64
NAP = 1e-4


@cache
def core_count() -> int:
    wanted = os.environ.get("CLVERDICT_CORES") or str(machine.core_count())
    if not wanted.isdecimal() or not int(wanted):
        raise UserError(f"CLVERDICT_CORES must be a number from 1 up, not {wanted!r}")
    return min(int(wanted), MOST_CORES)


class _Team:
    def __init__(self) -> None:
        self.is_free = threading.Lock()
        self.keeper: object = None
        self._seats = Pages(MOST_CORES * seats.SEAT_BYTES)
        self._bells: list[threading.Lock] = []
        """A thread sleeps until its own is released."""

    def _sit(self, number: int) -> None:
        serve, bell = native(seats.serve), self._bells[number]
        while bell.acquire():
            serve(self._seats.address + number * seats.SEAT_BYTES)

    def run(self, first: Core, further: int) -> int:
        while len(self._bells) < further:
            self._bells.append(threading.Lock())
            threading.Thread(target=self._sit, args=(len(self._bells) - 1,), name=__name__, daemon=True).start()
        run_together = native(seats.run_together)
        for bell in self._bells[:further]:
            if bell.locked():
                bell.release()
        needs = run_together(first, self._seats.address, further)
        while needs == seats.STILL_WORKING:
            time.sleep(NAP)
            needs = native(seats.conclude)(first, self._seats.address, further)
        return needs


_team = cache(_Team)
processes.after_fork(_team.cache_clear)


def run(team: Sequence[Core], keeper: object) -> int:
    """Runs a launch, and returns what it still needs. While another launch has the threads, one core does it all.

    `keeper` keeps its memory alive for threads that are still at work when the caller is interrupted."""
    if len(team) == 1:
        return native(cores.run_alone)(team[0])
    if not (threads := _team()).is_free.acquire(blocking=False):
        return native(seats.run_together)(team[0], 0, 0)
    threads.keeper = keeper
    needs, threads.keeper = threads.run(team[0], len(team) - 1), None
    threads.is_free.release()
    return needs
