"""Functions of Windows, through ctypes."""

import contextlib
import ctypes
import sys
from collections.abc import Callable, Iterator
from ctypes.wintypes import BOOL, DWORD, HANDLE
from functools import cache
from typing import Any

assert sys.platform == "win32"

INVALID_HANDLE = HANDLE(-1).value
FOREVER = 0xFFFFFFFF
_SYSTEM_FOLDER_ONLY = 0x800


@cache
def library(name: str) -> ctypes.WinDLL:
    return ctypes.WinDLL(name, use_last_error=True, winmode=_SYSTEM_FOLDER_ONLY)


def _raise_on_failure(result: Any, function: object, arguments: object) -> Any:
    if not result or result == INVALID_HANDLE:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def function(name: str, result: Any, *parameters: Any, raises: bool = True) -> Callable[..., Any]:
    """`name` is `LIBRARY.FUNCTION`, or one of kernel32's. If it `raises`, 0 and an invalid handle become OSError."""
    home, _, name = name.rpartition(".")
    found = library(home or "kernel32")[name]
    found.restype, found.argtypes = result, parameters
    if raises:
        found.errcheck = _raise_on_failure
    return found


close = function("CloseHandle", BOOL, HANDLE)
_wait = function("WaitForSingleObject", DWORD, HANDLE, DWORD, raises=False)


def is_signalled(handle: int, milliseconds: int = 0) -> bool:
    return not _wait(handle, milliseconds)


@contextlib.contextmanager
def closing(handle: int) -> Iterator[int]:
    try:
        yield handle
    finally:
        close(handle)
