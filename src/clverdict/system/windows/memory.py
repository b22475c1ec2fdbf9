"""Windows promises no more memory than it has, so an untouched page still counts against its commit limit."""

import ctypes
import sys
import weakref
from ctypes.wintypes import BOOL, DWORD, LPVOID
from functools import cache

assert sys.platform == "win32"

from clverdict.system.windows.calls import function

_COMMIT, _RESERVE, _DECOMMIT, _RELEASE, _READ_WRITE = 0x1000, 0x2000, 0x4000, 0x8000, 4
_allocate = function("VirtualAlloc", LPVOID, LPVOID, ctypes.c_size_t, DWORD, DWORD)
_free = function("VirtualFree", BOOL, LPVOID, ctypes.c_size_t, DWORD)


@cache
def c_library() -> ctypes.CDLL:
    return ctypes.CDLL("ucrtbase")


def allocate(size: int) -> memoryview:
    array = ctypes.c_ubyte * size  # first, since it refuses a size that would wrap around
    pages = array.from_address(address := _allocate(None, size, _RESERVE | _COMMIT, _READ_WRITE))
    weakref.finalize(pages, _free, address, 0, _RELEASE).atexit = False
    return memoryview(pages).cast("B")


def zero(address: int, size: int) -> None:
    _free(address, size, _DECOMMIT)
    _allocate(address, size, _COMMIT, _READ_WRITE)


def set_all_bits(address: int, size: int) -> None:
    ctypes.memset(address, 255, size)


def expect_use(address: int, size: int) -> None:
    """Large pages take a privilege."""
