import ctypes
import errno
import io
import msvcrt
import signal
import sys
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPVOID, UINT
from typing import IO, Any, NoReturn

assert sys.platform == "win32"

from clverdict.system.windows.calls import function

KEYBOARD_SIGNALS, OTHER_STOP_SIGNALS = (signal.SIGINT, signal.SIGBREAK), (signal.SIGTERM,)
_PROCESSED_OUTPUT, _VIRTUAL_TERMINAL = 1, 4
_get_mode = function("GetConsoleMode", BOOL, HANDLE, LPVOID, raises=False)
_set_mode = function("SetConsoleMode", BOOL, HANDLE, DWORD, raises=False)
_terminate = function("TerminateProcess", BOOL, HANDLE, UINT)


def _mode(descriptor: int) -> int | None:
    """None unless it is a console. `isatty` says yes to NUL too."""
    mode = DWORD()
    return mode.value if _get_mode(msvcrt.get_osfhandle(descriptor), ctypes.byref(mode)) else None


def raw_console(descriptor: int) -> io.RawIOBase | None:
    """`open` gives one that takes UTF-8 and writes characters, whatever the console's code page."""
    return None if _mode(descriptor) is None else open(descriptor, "wb", buffering=0, closefd=False)


def encoding(chosen: str) -> str:
    return "utf-8"


def is_broken_pipe(error: OSError) -> bool:
    return error.errno in (errno.EPIPE, errno.EINVAL)


def is_terminal(stream: IO[Any]) -> bool:
    return stream.isatty() and _mode(stream.fileno()) is not None


def takes_escapes(stream: IO[Any]) -> bool:
    if not stream.isatty() or (mode := _mode(stream.fileno())) is None:
        return False
    return bool(_set_mode(msvcrt.get_osfhandle(stream.fileno()), mode | _PROCESSED_OUTPUT | _VIRTUAL_TERMINAL))


def exit_at_once(status: int) -> NoReturn:
    """`os._exit` takes no exception code, and would run the destructors of each library beside our other threads."""
    _terminate(HANDLE(-1), status)
    raise SystemExit(status)
