"""The processes that test cases. Each keeps its compiler and its drivers warm."""

import importlib
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from clverdict import cache
from clverdict.reducing.case import Case
from clverdict.reducing.oracle import Answer, Oracle
from clverdict.system import console, machine

T = TypeVar("T")
DRIVER_CACHES = ("POCL_CACHE_DIR", "CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR", "NEO_CACHE_DIR")
BATCH = 8
"""The most cases in one task. With PoCL 7.1, a kernel takes 0.19 s in a build of its own, and 0.05 s as one of six."""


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
    return machine.core_count()


class Crew:
    def __init__(self, pool: Executor | None) -> None:
        """Without a pool, this process does the work."""
        self._pool, self.width, self.tests = pool, width() if pool else 1, 0

    def map(self, work: Callable[..., T], *arguments: Sequence[object]) -> list[T]:
        return list((self._pool.map if self._pool else map)(work, *arguments))

    def run(self, work: Callable[..., T], *arguments: object) -> T:
        return self.map(work, *([one] for one in arguments))[0]

    def run_in_all(self, work: Callable[..., T], *arguments: object) -> T:
        """While one process does it, the others may as well get warm."""
        return self.map(work, *([one] * self.width for one in arguments))[0]

    def screen(self, oracle: Oracle, cases: Sequence[Case]) -> list[Answer]:
        count = min(len(cases), self.width * -(-len(cases) // (BATCH * self.width)))
        shares = self.map(oracle.screen, [cases[first::count] for first in range(count)])
        self.tests += len(cases)
        return [shares[index % count][index // count] for index in range(len(cases))]

    def ask(self, oracle: Oracle, case: Case) -> Answer:
        return self.screen(oracle, [case])[0]
