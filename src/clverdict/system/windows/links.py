"""No application closes a handle that it does not know, so a stream ends with its process."""

import contextlib
import ctypes
import sys
import weakref
from collections.abc import Callable
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID
from pathlib import Path
from typing import BinaryIO

assert sys.platform == "win32"

from clverdict.system.windows.calls import FOREVER, close, function, is_signalled
from clverdict.system.windows.processes import SYNCHRONIZE, open_process

_DUPLEX, _FIRST_INSTANCE, _OVERLAPPED, _LOCAL_ONLY, _ANY_NUMBER = 3, 0x80000, 0x40000000, 8, 255
_PENDING, _ABORTED = 997, 995
_BUFFER_BYTES, _MOST_BYTES = 1 << 20, 1 << 22

_new_event = function("CreateEventW", HANDLE, LPVOID, BOOL, BOOL, LPCWSTR)
_set_event = function("SetEvent", BOOL, HANDLE)
_wait_for_any = function("WaitForMultipleObjects", DWORD, DWORD, LPVOID, BOOL, DWORD, raises=False)
_new_pipe = function("CreateNamedPipeW", HANDLE, LPCWSTR, DWORD, DWORD, DWORD, DWORD, DWORD, DWORD, LPVOID)
_connect = function("ConnectNamedPipe", BOOL, HANDLE, LPVOID, raises=False)
_client = function("GetNamedPipeClientProcessId", BOOL, HANDLE, LPVOID)
_read = function("ReadFile", BOOL, HANDLE, LPVOID, DWORD, LPVOID, LPVOID, raises=False)
_write = function("WriteFile", BOOL, HANDLE, LPVOID, DWORD, LPVOID, LPVOID, raises=False)
_cancel = function("CancelIoEx", BOOL, HANDLE, LPVOID, raises=False)
_result = function("GetOverlappedResult", BOOL, HANDLE, LPVOID, LPVOID, BOOL, raises=False)


class _Operation(ctypes.Structure):
    """An OVERLAPPED, with its event."""

    _fields_ = (("status", LPVOID), ("size", LPVOID), ("offset", ctypes.c_uint64), ("event", HANDLE))

    def __init__(self) -> None:
        super().__init__(event=_new_event(None, True, False, None))
        weakref.finalize(self, close, self.event).atexit = False

    def finish(self, pipe: int, milliseconds: int) -> int | None:
        """How many bytes it has moved. If it takes longer it is cancelled, and gives None unless it had moved some."""
        count = DWORD()
        if not is_signalled(self.event, milliseconds):
            _cancel(pipe, ctypes.byref(self))
        is_done = _result(pipe, ctypes.byref(self), ctypes.byref(count), True)
        return count.value or (None if is_done or ctypes.get_last_error() == _ABORTED else 0)


class Link:
    def __init__(self, pipe: int) -> None:
        self._pipe: int | None = pipe
        self._reading, self._writing = _Operation(), _Operation()
        _client(pipe, ctypes.byref(pid := DWORD()))
        self.pid = pid.value
        with contextlib.suppress(OSError):  # while a handle is open, no other process gets its number
            weakref.finalize(self, close, open_process(SYNCHRONIZE, False, self.pid)).atexit = False

    def _move(self, call: Callable[..., int], operation: _Operation, part: memoryview, milliseconds: int) -> int | None:
        part = part[:_MOST_BYTES]
        start = bytes(part) if part.readonly else ctypes.byref(ctypes.c_char.from_buffer(part))
        if not (pipe := self._pipe):
            return 0
        if not call(pipe, start, len(part), None, ctypes.byref(operation)) and ctypes.get_last_error() != _PENDING:
            return 0
        return operation.finish(pipe, milliseconds)

    def send(self, content: bytes | bytearray | memoryview) -> None:
        rest = memoryview(content)
        while rest:
            if not (count := self._move(_write, self._writing, rest, FOREVER)):
                raise BrokenPipeError
            rest = rest[count:]

    def receive(self, room: memoryview, milliseconds: int) -> int | None:
        return self._move(_read, self._reading, room, milliseconds)

    def fill(self, room: memoryview) -> int:
        have = 0
        while have < len(room) and (count := self.receive(room[have:], FOREVER)) != 0:
            have += count or 0
        return have

    def holds(self, block: BinaryIO) -> bool:
        return False

    def resume(self) -> bool:
        return False

    def close(self) -> None:
        pipe, self._pipe = self._pipe, None
        if pipe:
            close(pipe)


class Listener:
    def __init__(self, folder: Path, on_link: Callable[[Link], None]) -> None:
        self._name, self._on_link = rf"\\.\pipe\{folder.name}", on_link
        self._connecting, self._wakes = _Operation(), _new_event(None, False, False, None)
        weakref.finalize(self, close, self._wakes).atexit = False
        self._listen(_FIRST_INSTANCE)  # which fails if another process has taken the name

    def _listen(self, flags: int = 0) -> None:
        mode, size = _DUPLEX | _OVERLAPPED | flags, _BUFFER_BYTES
        self._pipe = _new_pipe(self._name, mode, _LOCAL_ONLY, _ANY_NUMBER, size, size, 0, None)
        _connect(self._pipe, ctypes.byref(self._connecting))
        if ctypes.get_last_error() != _PENDING:  # a process has come already
            _set_event(self._connecting.event)

    def wake(self) -> None:
        _set_event(self._wakes)

    def attend(self, seconds: float) -> bool:
        ready = _wait_for_any(2, (HANDLE * 2)(self._connecting.event, self._wakes), False, int(1000 * seconds))
        if ready == 0:
            link, self._connecting = Link(self._pipe), _Operation()
            self._listen()
            self._on_link(link)
        return bool(ready < 2)

    def close(self) -> None:
        self._connecting.finish(self._pipe, 0)
        close(self._pipe)
