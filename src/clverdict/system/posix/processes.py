"""Other processes, as /proc shows them."""

import contextlib
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from clverdict.system.common import Details, Member

assert sys.platform != "win32"

OUT_OF_TIME = (-signal.SIGXCPU,)


class _Stat(NamedTuple):
    pid: int
    name: str
    state: bytes
    parent: int
    session: int
    began: int
    """In ticks since the machine started."""


def _pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def _read(pid: int, name: str) -> bytes:
    try:
        return Path("/proc", str(pid), name).read_bytes()
    except OSError:
        return b""


def _stat(pid: int) -> _Stat | None:
    """None once the process is gone."""
    head, _, tail = _read(pid, "stat").rpartition(b")")
    if not (fields := tail.split()):
        return None
    name = head.partition(b"(")[2].decode(errors="replace")
    return _Stat(pid, name, fields[0], int(fields[1]), int(fields[3]), int(fields[19]))


def has_ended(pid: int) -> bool:
    return not (found := _stat(pid)) or found.state == b"Z"


def _environment(pid: int) -> dict[str, str]:
    """It reads as empty for a moment while the process calls exec."""
    for _ in range(3):
        if (content := _read(pid, "environ")) or has_ended(pid):
            break
        time.sleep(0.002)
    return dict(entry.partition("=")[::2] for entry in os.fsdecode(content).split("\0"))


def details(pid: int) -> Details:
    program, folder = (os.path.realpath(f"/proc/{pid}/{name}") for name in ("exe", "cwd"))
    return Details(program, os.fsdecode(_read(pid, "cmdline")).split("\0")[:-1], folder, _environment(pid))


def open_files(pid: int) -> Iterator[str]:
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
        yield from (entry.path for entry in entries)


def _send_signal(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def ask_to_end(pids: Iterable[int]) -> None:
    _send_signal(pids, signal.SIGTERM)


def kill(pids: Iterable[int]) -> None:
    _send_signal(pids, signal.SIGKILL)


def kill_with_descendants(pids: Iterable[int]) -> None:
    """Each is stopped before its children are looked for, so that it starts no more."""
    found, spared = set[int](), {0, os.getpid(), os.getppid()}
    fresh = set(pids) - spared
    try:
        while fresh:
            found |= fresh
            _send_signal(fresh, signal.SIGSTOP)
            fresh = {one.pid for one in map(_stat, _pids()) if one and one.parent in found} - found - spared
    finally:
        kill(found)


class Family:
    def __init__(self, mark: tuple[str, str]) -> None:
        self._mark, self._began = mark, 0

    def start(
        self,
        command: Sequence[str],
        variables: Mapping[str, str],
        stdin: int | None = None,
        stdout: IO[bytes] | None = None,
        stderr: IO[bytes] | int | None = None,
        cwd: Path | None = None,
        enter: Path | None = None,
    ) -> "subprocess.Popen[bytes]":
        group = None if stdin is None else 0
        child = subprocess.Popen(
            command,
            env=variables,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            cwd=cwd,
            close_fds=False,
            process_group=group,
        )
        self._began = stat.began if (stat := _stat(child.pid)) else 0
        return child

    def members(self) -> list[Member]:
        """One that forks and exits while we look leaves a new number in /proc, so we look until there are none."""
        (name, value), seen, found = self._mark, set[int](), list[Member]()
        while not found and (fresh := _pids() - seen):
            seen |= fresh
            recent = (one for one in map(_stat, fresh) if one and one.began >= self._began)
            found = [Member(one.pid, one.name) for one in recent if _environment(one.pid).get(name) == value]
        return found

    def may_use_opencl(self, member: Member) -> bool:
        """Commands leave behind daemons, such as a message bus or a key agent, which have nothing to do with us."""
        stat = _stat(member.pid)
        return bool(stat and stat.session == os.getsid(0)) or b"/libOpenCL" in _read(member.pid, "maps")

    def stop(self, pids: Iterable[int]) -> None:
        kill_with_descendants(pids)

    def close(self) -> None:
        """Daemons live on."""


@contextlib.contextmanager
def confined(pid: int, memory: int, seconds: int) -> Iterator[None]:
    for kind, limit in ((resource.RLIMIT_DATA, memory), (resource.RLIMIT_CPU, seconds), (resource.RLIMIT_CORE, 0)):
        with contextlib.suppress(OSError):  # it has ended, or the inherited limit is lower
            if not 0 <= resource.getrlimit(kind)[0] <= limit:
                # Only a soft limit on time ends in a signal of its own.
                resource.prlimit(pid, kind, (limit, limit + (kind == resource.RLIMIT_CPU)))
    yield


def start_apart(command: Sequence[str], stdin: int, stdout: int) -> None:
    streams = [(os.POSIX_SPAWN_DUP2, stdin, 0), (os.POSIX_SPAWN_DUP2, stdout, 1)]
    os.posix_spawn(command[0], list(command), os.environ, file_actions=streams, setsid=True)


def after_fork(action: Callable[[], None]) -> None:
    os.register_at_fork(after_in_child=action)
