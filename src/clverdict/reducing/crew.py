"""The processes that test cases. Each keeps its compiler and its drivers warm."""

import importlib
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from time import monotonic
from typing import TypeVar

from clverdict import cache
from clverdict.drivers.warm import is_warm
from clverdict.reducing.case import Case
from clverdict.reducing.oracle import Answer, Oracle
from clverdict.system import console, machine

T = TypeVar("T")
DRIVER_CACHES = ("POCL_CACHE_DIR", "CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR", "NEO_CACHE_DIR")
BATCH = 8
"""The most cases in one task. With PoCL 7.1, a kernel takes 0.19 s in a build of its own, and 0.05 s as one of six."""
MOST_PROCESSES = 32
"""Each holds a compiler and a driver; and on Windows, Python refuses a pool of more than 61."""
HANG_FACTOR, LEAST_INNOCENT_RUNS = 1.5, 6


def _start_worker(scratch: str) -> None:
    console.ignore_interrupts()
    cache.keep_no_programs()
    importlib.import_module("clverdict.compiler.kernel")  # while the caller is still busy
    os.environ.update(dict.fromkeys(DRIVER_CACHES, scratch), TMPDIR=scratch)
    tempfile.tempdir = scratch


@contextmanager
def workers() -> Iterator[ProcessPoolExecutor]:
    """Processes whose temporary files, and whose drivers' caches, go when they do."""
    with tempfile.TemporaryDirectory(prefix="clverdict-", ignore_cleanup_errors=True) as scratch:
        pool = ProcessPoolExecutor(width(), multiprocessing.get_context("spawn"), _start_worker, (scratch,))
        before = set(multiprocessing.active_children())
        try:
            for _ in range(width()):  # which starts them
                pool.submit(int)
            yield pool
        finally:
            for process in set(multiprocessing.active_children()) - before:
                process.kill()
            pool.shutdown(cancel_futures=True)


def width() -> int:
    return min(machine.core_count(), MOST_PROCESSES)


def _timed(oracle: Oracle, cases: Sequence[Case]) -> tuple[list[Answer], float | None]:
    """With the seconds that it took, if it is one case that does not hang, on a driver that was warm."""
    driver, began = oracle.driver if oracle.rule == "hang" else None, monotonic()
    was_warm = driver and oracle.warm and is_warm(driver.library, driver.index_in_library)
    answers = oracle.screen(cases)
    return answers, monotonic() - began if was_warm and answers == ["passes"] else None


class Crew:
    def __init__(self, pool: Executor | None) -> None:
        """Without a pool, this process does the work."""
        self._pool, self.width, self.tests = pool, width() if pool else 1, 0
        self._innocent_runs: list[float] = []

    def map(self, work: Callable[..., T], *arguments: Sequence[object]) -> list[T]:
        return list((self._pool.map if self._pool else map)(work, *arguments))

    def run(self, work: Callable[..., T], *arguments: object) -> T:
        return self.map(work, *([one] for one in arguments))[0]

    def run_in_all(self, work: Callable[..., T], *arguments: object) -> T:
        """While one process does it, the others may as well get warm."""
        return self.map(work, *([one] * self.width for one in arguments))[0]

    def screen(self, oracle: Oracle, cases: Sequence[Case]) -> list[Answer]:
        """A hang is waited for only somewhat longer than the cases took that did not hang, with their builds."""
        if oracle.rule == "hang" and len(self._innocent_runs) >= LEAST_INNOCENT_RUNS:
            oracle = replace(oracle, hang_seconds=min(HANG_FACTOR * max(self._innocent_runs), oracle.timeout))
        count = min(len(cases), self.width * -(-len(cases) // (BATCH * self.width)))
        shares = self.map(_timed, [oracle] * count, [cases[first::count] for first in range(count)])
        self.tests += len(cases)
        self._innocent_runs += filter(None, (seconds for _, seconds in shares))
        return [shares[index % count][0][index // count] for index in range(len(cases))]
