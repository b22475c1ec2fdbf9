"""Finds the file from which a process has just read a binary.

A file is named only if it holds the whole binary. The search is bounded, and misses a cache that is compressed, or
closed and in an unusual place.
"""

import contextlib
import os
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from clverdict.system import files, processes

ASIDE = ".clverdict"
"""Ends the name of a file that we have moved out of the application's way."""
ENTRIES_PER_ROOT = 20_000
HEADER_BYTES = 4096
"""What a closed file may hold besides the binary."""
LARGEST_OPEN_FILE = 64 << 20
MAX_SEARCHES = 8
MAX_READS = 200


def _sized(paths: Iterable[str]) -> Iterator[tuple[int, str]]:
    for path in paths:
        with contextlib.suppress(OSError):
            if stat.S_ISREG((status := os.stat(path)).st_mode):
                yield status.st_size, path


def _below(folders: Iterable[str]) -> Iterator[str]:
    """Breadth first, and following no link to a folder."""
    pending = deque(folders)
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.popleft()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                yield entry.path


class Finder:
    """It is made while the process lives, and can look at closed files after that."""

    def __init__(self, pid: int) -> None:
        self._pid, self._searches = pid, 0
        self._process = processes.details(pid)

    @cached_property
    def _closed_files(self) -> list[tuple[int, str]]:
        program, arguments, here, variables = self._process
        named = [os.path.join(here, word.rpartition("=")[2]) for word in arguments[1:]]
        roots = (
            [files.cache_home(variables)],
            [here],
            named,
            [os.path.dirname(program)],
            *files.other_homes(variables),
        )
        below = (islice(_below(folders), ENTRIES_PER_ROOT) for folders in roots)
        return list(_sized(dict.fromkeys(chain(named, *below))))

    def _candidates(self, size: int) -> Iterator[str]:
        open_files = _sized(islice(processes.open_files(self._pid), MAX_READS))
        yield from (path for found, path in open_files if size <= found <= LARGEST_OPEN_FILE)
        close = [(found, path) for found, path in self._closed_files if 0 <= found - size <= HEADER_BYTES]
        yield from (path for _, path in sorted(close, key=lambda one: one[0])[:MAX_READS])

    def file_with(self, binary: bytes) -> str | None:
        self._searches += 1
        if self._searches > MAX_SEARCHES or not (wanted := binary.rstrip(b"\0")):
            return None
        for path in map(os.path.realpath, self._candidates(len(wanted))):
            if path.endswith(ASIDE):
                continue
            with contextlib.suppress(OSError):
                if wanted in Path(path).read_bytes():
                    return path
        return None
