"""From the module's PDB file, which DbgHelp looks for where the linker wrote it and beside the module."""

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from ctypes import byref, c_uint64
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID
from functools import cache

assert sys.platform == "win32"

from clverdict.system.common import Line
from clverdict.system.windows.calls import function

_SESSION = 1
"""DbgHelp takes any number for a process that it need not read."""
_BASE = 1 << 28
_WITH_LINES, _NO_WINDOWS = 0x10, 0x200 | 0x80000
_lock = threading.Lock()

_set_options = function("dbghelp.SymSetOptions", DWORD, DWORD)
_begin = function("dbghelp.SymInitializeW", BOOL, HANDLE, LPCWSTR, BOOL)
_end = function("dbghelp.SymCleanup", BOOL, HANDLE)
_load = function("dbghelp.SymLoadModuleExW", c_uint64, HANDLE, HANDLE, LPCWSTR, LPCWSTR, c_uint64, DWORD, LPVOID, DWORD)
_line_at = function("dbghelp.SymGetLineFromAddrW64", BOOL, HANDLE, c_uint64, LPVOID, LPVOID)
_inlined_depth = function("dbghelp.SymAddrIncludeInlineTrace", DWORD, HANDLE, c_uint64, raises=False)
_innermost = function("dbghelp.SymQueryInlineTrace", BOOL, HANDLE, c_uint64, DWORD, c_uint64, c_uint64, LPVOID, LPVOID)
_inlined_line = function(
    "dbghelp.SymGetLineFromInlineContextW", BOOL, HANDLE, c_uint64, DWORD, c_uint64, LPVOID, LPVOID
)


class _Line(ctypes.Structure):
    _fields_ = (("size", DWORD), ("key", LPVOID), ("number", DWORD), ("file", LPCWSTR), ("address", c_uint64))


def _lines(address: int) -> Iterator[Line]:
    line, context, unused = _Line(ctypes.sizeof(_Line)), DWORD(), DWORD()
    with contextlib.suppress(OSError):
        if depth := _inlined_depth(_SESSION, address):
            _innermost(_SESSION, address, 0, address, address, byref(context), byref(unused))
        for level in range(depth):
            _inlined_line(_SESSION, address, context.value + level, 0, byref(unused), byref(line))
            yield line.file, line.number
    _line_at(_SESSION, address, byref(unused), byref(line))
    yield line.file, line.number


@cache
def lines_before(module: str, offset: int) -> list[Line]:
    found: list[Line] = []
    with _lock, contextlib.suppress(OSError), contextlib.ExitStack() as closing:
        _set_options(_WITH_LINES | _NO_WINDOWS)
        _begin(_SESSION, os.path.dirname(module), False)  # with a folder, it asks no symbol server
        closing.callback(_end, _SESSION)
        found += _lines(_load(_SESSION, None, module, None, _BASE, 0, None, 0) + offset - 1)
    return found
