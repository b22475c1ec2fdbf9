"""Signals: their names, and ending a process together with all that it has started."""

import contextlib
import os
import signal
from collections.abc import Iterable
from pathlib import Path


def signal_name(number: int) -> str:
    """Real-time signals have none."""
    return next((one.name for one in signal.Signals if one == number), f"signal {number}")


def _parents() -> dict[int, int]:
    parents = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            parents[int(name)] = int(Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1])
    return parents


def _signal(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def kill_with_descendants(pids: Iterable[int]) -> None:
    """Each is stopped before its children are looked for, so that it starts no more."""
    found: set[int] = set()
    fresh = {pid for pid in pids if pid > 0}
    try:
        while fresh:
            found |= fresh
            _signal(fresh, signal.SIGSTOP)
            fresh = {pid for pid, parent in _parents().items() if parent in found} - found
    finally:
        _signal(found, signal.SIGKILL)
