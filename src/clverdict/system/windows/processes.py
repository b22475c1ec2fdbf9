"""A command's processes share a job object, which ends them when its last handle closes."""

import contextlib
import ctypes
import os
import shutil
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID, UINT
from pathlib import Path
from typing import IO

assert sys.platform == "win32"

from clverdict.endings import STOPPED
from clverdict.system.common import Details, Member
from clverdict.system.windows.calls import close, closing, function, is_signalled

OUT_OF_TIME = (1816, 0xC0000044)  # ERROR_NOT_ENOUGH_QUOTA and STATUS_QUOTA_EXCEEDED
SYNCHRONIZE, _TERMINATE, _READ, _SET_QUOTA, _QUERY, _RESUME = 0x100000, 1, 0x10, 0x100, 0x1000, 0x800
_TIME_LIMIT, _MEMORY_LIMIT, _NO_CRASH_WINDOW, _KILL_ON_CLOSE = 2, 0x100, 0x400, 0x2000
_LIST_OF_PROCESSES, _LIMITS = 3, 9
_SUSPENDED = 4
_MOST_MEMBERS = 4096
_DYING_SECONDS = 5
_apart: "list[subprocess.Popen[bytes]]" = []

open_process = function("OpenProcess", HANDLE, DWORD, BOOL, DWORD)
_terminate = function("TerminateProcess", BOOL, HANDLE, UINT)
_image_name = function("QueryFullProcessImageNameW", BOOL, HANDLE, DWORD, LPVOID, LPVOID)
_read_memory = function("ReadProcessMemory", BOOL, HANDLE, LPVOID, LPVOID, ctypes.c_size_t, LPVOID)
_ask_process = function("ntdll.NtQueryInformationProcess", DWORD, HANDLE, DWORD, LPVOID, DWORD, LPVOID, raises=False)
_resume = function("ntdll.NtResumeProcess", DWORD, HANDLE, raises=False)
_new_job = function("CreateJobObjectW", HANDLE, LPVOID, LPCWSTR)
_set_job = function("SetInformationJobObject", BOOL, HANDLE, DWORD, LPVOID, DWORD)
_ask_job = function("QueryInformationJobObject", BOOL, HANDLE, DWORD, LPVOID, DWORD, LPVOID)
_assign = function("AssignProcessToJobObject", BOOL, HANDLE, HANDLE)


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION"""

    _fields_ = (
        ("process_time", ctypes.c_int64),
        ("job_time", ctypes.c_int64),
        ("flags", DWORD),
        ("working_sets_to_priority", ctypes.c_size_t * 5),
        ("input_and_output", ctypes.c_uint64 * 6),
        ("process_memory", ctypes.c_size_t),
        ("job_and_peak_memory", ctypes.c_size_t * 3),
    )


class _Pids(ctypes.Structure):
    _fields_ = (("assigned", DWORD), ("count", DWORD), ("pids", ctypes.c_size_t * _MOST_MEMBERS))


def _limit(job: int, limits: _Limits) -> None:
    _set_job(job, _LIMITS, ctypes.byref(limits), ctypes.sizeof(limits))


def _job(flags: int = 0, **limits: int) -> int:
    _limit(job := int(_new_job(None, None)), _Limits(flags=flags | _KILL_ON_CLOSE | _NO_CRASH_WINDOW, **limits))
    return job


def _join(job: int, pid: int) -> None:
    with closing(open_process(_SET_QUOTA | _TERMINATE, False, pid)) as process:
        _assign(job, process)


def has_ended(pid: int) -> bool:
    with contextlib.suppress(OSError), closing(open_process(SYNCHRONIZE, False, pid)) as process:
        return is_signalled(process)
    return True


def _program(pid: int) -> str:
    name = ctypes.create_unicode_buffer(1 << 15)
    with contextlib.suppress(OSError), closing(open_process(_QUERY, False, pid)) as process:
        _image_name(process, 0, name, ctypes.byref(DWORD(len(name))))
    return name.value


def details(pid: int) -> Details:
    """From the block of parameters that a 64-bit Windows keeps in each process."""

    def read(address: int, size: int) -> bytes:
        _read_memory(process, address, content := ctypes.create_string_buffer(size), size, None)
        return content.raw

    def words(address: int, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, read(address, struct.calcsize(layout)))

    def text(size: int, address: int) -> str:
        return read(address, size).decode("utf-16-le", "replace")

    with contextlib.suppress(OSError), closing(open_process(_QUERY | _READ, False, pid)) as process:
        _ask_process(process, 0, basics := (ctypes.c_uint64 * 6)(), ctypes.sizeof(basics), None)
        (parameters,) = words(basics[1] + 0x20, "<Q")
        folder, line = (text(*words(parameters + offset, "<H6xQ")) for offset in (0x38, 0x70))
        block = text(*words(parameters + 0x3F0, "<Q"), *words(parameters + 0x80, "<Q")).partition("\0\0")[0]
        variables = {name.upper(): value for name, _, value in (entry.partition("=") for entry in block.split("\0"))}
        parts = line.split('"')
        arguments = [word for index, part in enumerate(parts) for word in ([part] if index % 2 else part.split())]
        return Details(_program(pid), arguments, folder, variables)
    return Details(_program(pid), [], "", {})


def open_files(pid: int) -> Iterator[str]:
    return iter(())


def ask_to_end(pids: Iterable[int]) -> None:
    """Windows has no such request, but the console's Ctrl-C has reached them."""


def kill(pids: Iterable[int]) -> None:
    for pid in pids:
        with contextlib.suppress(OSError), closing(open_process(_TERMINATE, False, pid)) as process:
            _terminate(process, STOPPED)


def _is_the_systems(program: Path) -> bool:
    """The first process that needs a console, or under Wine a desktop, starts one of these for all."""
    return program.name.lower() in ("conhost.exe", "explorer.exe") and program.is_relative_to(os.environ["SYSTEMROOT"])


class Family:
    def __init__(self, mark: tuple[str, str]) -> None:
        self._job = _job()  # none may break away, and the shim drops a request for that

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
        is_ours = stdin is not None
        child = subprocess.Popen(
            [shutil.which(command[0]) or command[0], *command[1:]],  # as a shell finds it, and not beside Python
            env=variables,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            cwd=cwd,
            close_fds=is_ours,
            creationflags=_SUSPENDED | (subprocess.CREATE_NEW_PROCESS_GROUP if is_ours else 0),
        )
        try:
            _join(self._job, child.pid)
            if not enter:
                with closing(open_process(_RESUME, False, child.pid)) as process:
                    _resume(process)
            elif (done := subprocess.run([enter, str(child.pid)], stderr=subprocess.PIPE)).returncode:
                raise OSError(0, done.stderr.decode(errors="replace").strip())
        except BaseException:
            child.kill()
            raise
        return child

    def members(self) -> list[Member]:
        _ask_job(self._job, _LIST_OF_PROCESSES, ctypes.byref(found := _Pids()), ctypes.sizeof(found), None)
        living = ((pid, Path(_program(pid))) for pid in found.pids[: found.count] if not has_ended(pid))
        return [Member(pid, program.name) for pid, program in living if not _is_the_systems(program)]

    def may_use_opencl(self, member: Member) -> bool:
        """Nothing tells a daemon."""
        return True

    def stop(self, pids: Iterable[int]) -> None:
        """A dying process still keeps its files from being deleted, so this waits."""
        deadline = time.monotonic() + _DYING_SECONDS
        while (left := self.members()) and time.monotonic() < deadline:
            kill(one.pid for one in left)
            time.sleep(0.005)

    def close(self) -> None:
        if not self.members():
            _limit(self._job, _Limits())  # so that the system's helpers live on
        close(self._job)


@contextlib.contextmanager
def confined(pid: int, memory: int, seconds: int) -> Iterator[None]:
    with closing(_job(_TIME_LIMIT | _MEMORY_LIMIT, process_time=seconds * 10**7, process_memory=memory)) as job:
        with contextlib.suppress(OSError):  # it has ended
            _join(job, pid)
        yield


def start_apart(command: Sequence[str], stdin: int, stdout: int) -> None:
    flags = subprocess.CREATE_NEW_PROCESS_GROUP
    _apart.append(subprocess.Popen(command, stdin=stdin, stdout=stdout, creationflags=flags))


def after_fork(action: Callable[[], None]) -> None:
    """Windows makes no copies."""
