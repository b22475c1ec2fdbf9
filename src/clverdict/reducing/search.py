"""Owns the best case so far, and tries the passes' proposals on all processors.

A proposal is kept only if it is smaller and still fails, so the search ends, and can be stopped at any moment.
"""

import itertools
import multiprocessing
import os
import re
import signal  # noqa: TID251
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from math import prod
from time import monotonic

import msgspec
from xxhash import xxh3_128_digest

from clverdict import cache
from clverdict.api import calls as c
from clverdict.api.parameters import parameters
from clverdict.api.records import Includes
from clverdict.reducing.case import NEUTRAL_ADDRESS, Case, data_fields, pattern
from clverdict.reducing.oracle import Answer

Pass = Callable[[Case], Iterable[Case]]
Test = Callable[[Case], Answer]
TOKEN = re.compile(rb"\w+|\S")
DRIVER_CACHES = ("POCL_CACHE_DIR", "CUDA_CACHE_PATH", "MESA_SHADER_CACHE_DIR", "NEO_CACHE_DIR")


def _start_worker(scratch: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    cache.keep_no_programs()
    os.environ.update(dict.fromkeys(DRIVER_CACHES, scratch), TMPDIR=scratch)
    tempfile.tempdir = scratch


@contextmanager
def workers() -> Iterator[ProcessPoolExecutor]:
    """Processes whose temporary files, and whose drivers' caches, go when they do."""
    with tempfile.TemporaryDirectory(prefix="clverdict-", ignore_cleanup_errors=True) as scratch:
        pool = ProcessPoolExecutor(width(), multiprocessing.get_context("spawn"), _start_worker, (scratch,))
        before = set(multiprocessing.active_children())
        try:
            yield pool
        finally:
            for process in set(multiprocessing.active_children()) - before:
                process.kill()
            pool.shutdown(cancel_futures=True)


def width() -> int:
    return len(os.sched_getaffinity(0))


def _complexity(content: bytes) -> int:
    if not any(content):
        return 0
    return (
        1 if any(content == pattern(len(content), code) for code in "BHIQfd") else 2 + len(content) - content.count(0)
    )


def size_of(case: Case) -> tuple[int, ...]:
    """Smaller means: no included files; fewer calls; less source; less work; less, and plainer, data."""
    sources = b"".join(record.source.content or b"" for record in case if isinstance(record, c.CreateProgramWithSource))
    words = sum(record.size // 4 for record in case if isinstance(record, c.CreateProgramWithIL))
    data = [one for record in case for _, one in data_fields(record)]
    numbers = 0
    for record in case:
        for name, kind in parameters(type(record)).items():
            value = getattr(record, name)
            if kind.kind in ("SCALAR", "SIZES", "SHAPE", "BYTES", "TEXT", "ARGUMENT", "NEW_EVENT") or name == "waits":
                numbers += sum(value) + len(value) if isinstance(value, list | bytes) else value or 0
            numbers += kind.kind == "BLOCKING" and not value
    return (
        sum(isinstance(record, Includes) for record in case)
        + len(re.findall(rb"#\s*(?:include|define|if)|/[/*]", sources)),
        len(case),
        len(TOKEN.findall(sources)) + words,
        sum(prod(record.size or ()) for record in case if isinstance(record, c.EnqueueNDRangeKernel)),
        sum(len(one.content or b"") for one in data),
        sum(_complexity(one.content or b"") for one in data),
        numbers,
        sum((one.address ^ NEUTRAL_ADDRESS).bit_count() for one in data),
        sum(map(len, TOKEN.findall(sources))),
    )


class Search:
    def __init__(
        self, case: Case, test: Test, pool: Executor, deadline: float, progress: Callable[["Search"], None]
    ) -> None:
        self.best, self._size = case, size_of(case)
        self._test, self._pool, self._deadline, self._progress = test, pool, deadline, progress
        self._tried: set[bytes] = set()
        self.tests = 0

    @property
    def out_of_time(self) -> bool:
        return monotonic() > self._deadline

    def _is_new(self, case: Case) -> bool:
        return xxh3_128_digest(msgspec.msgpack.encode(case)) not in self._tried and size_of(case) < self._size

    def run_pass(self, propose: Pass) -> bool:
        """After a success it goes on from the same place in the new case's proposals. Says whether any succeeded."""
        position, improved = 0, False
        while not self.out_of_time:
            proposals = (
                (index, case)
                for index, case in itertools.islice(enumerate(propose(self.best)), position, None)
                if self._is_new(case)
            )
            running: deque[tuple[int, Case, Future[Answer]]] = deque()
            while not self.out_of_time:
                running += (
                    (index, case, self._pool.submit(self._test, case))
                    for index, case in itertools.islice(proposals, 2 * width() - len(running))
                )
                if not running:
                    return improved
                position, case, answer = running.popleft()
                self._tried.add(xxh3_128_digest(msgspec.msgpack.encode(case)))
                self.tests += 1
                if answer.result() == "fails":
                    self.best, self._size, improved = case, size_of(case), True
                    self._progress(self)
                    break
                self._progress(self)
            for _, _, answer in running:
                answer.cancel()
        return improved

    def run(self, stages: Sequence[Sequence[Pass]]) -> None:
        """Each stage joins once those before it are exhausted."""
        for count in range(1, len(stages) + 1):
            passes = [one for stage in (stages[count - 1], *stages[: count - 1]) for one in stage]
            fruitless = 0
            for one in itertools.cycle(passes):
                fruitless = 0 if self.run_pass(one) else fruitless + 1
                if fruitless == len(passes) or self.out_of_time:
                    break


def chunks(count: int, smallest: int = 1) -> Iterator[range]:
    """Halves, then quarters, and so on, each from the end."""
    size = count
    while size >= smallest and count:
        yield from (range(max(end - size, 0), end) for end in range(count, 0, -size))
        size = (size + 1) // 2 if size > 1 else 0
