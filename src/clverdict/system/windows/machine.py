import ctypes
import os
import sys
import time
import winreg
from ctypes.wintypes import BOOL, HANDLE, LPVOID

assert sys.platform == "win32"

from clverdict.system.windows.calls import function, library

_affinity = function("GetProcessAffinityMask", BOOL, HANDLE, LPVOID, LPVOID)
_uptime = function("GetTickCount64", ctypes.c_uint64, raises=False)


def system_name() -> str:
    major, minor, build = sys.getwindowsversion()[:3]
    is_wine = hasattr(library("ntdll"), "wine_get_version")
    return f"Windows {major}.{minor}.{build}{' under Wine' if is_wine else ''}, x86_64"


def processor_name() -> str:
    with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"HARDWARE\DESCRIPTION\System\CentralProcessor\0") as key:
        return str(winreg.QueryValueEx(key, "ProcessorNameString")[0]).strip()


def core_count() -> int:
    ours, all_of_them = ctypes.c_size_t(), ctypes.c_size_t()
    _affinity(HANDLE(-1), ctypes.byref(ours), ctypes.byref(all_of_them))
    return ours.value.bit_count() or os.cpu_count() or 1  # the mask is 0 for a process in several groups


def boot() -> str:
    """The time of it, to the minute."""
    return str(round((time.time() - _uptime() / 1000) / 60))
