"""A graphics driver registers with its device, and others under one key for all.

Khronos's loader looks in both places (`loader/windows/icd_windows.c` and `icd_windows_hkr.c`).
"""

import contextlib
import ctypes
import os
import sys
import uuid
import winreg
from collections.abc import Iterator
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPVOID
from itertools import count

assert sys.platform == "win32"

from clverdict.system.common import Registered, from_variable
from clverdict.system.windows.calls import function

_VENDORS = r"SOFTWARE\Khronos\OpenCL\Vendors"
_CLASSES = {
    "display adapter": "4d36e968-e325-11ce-bfc1-08002be10318",
    "software component": "5c4c3332-344d-483c-8739-259e934c9cc8",
}
_PRESENT, _GLOBAL, _DRIVERS_KEY = 2, 1, 2
VARIABLES = ("OCL_ICD_FILENAMES",)
ADVICE = {
    r"\b126\b|not (be )?found": "That library, or one that it needs, is missing. Install the driver again.",
    r"\b127\b": "It belongs with other versions of its libraries, which may come earlier in PATH.",
    r"\b193\b|32-bit": "It is built for another address width.",
    r"offers no device": "Its hardware is absent or disabled, or it is no installable client driver.",
}


class _Device(ctypes.Structure):
    _fields_ = (("size", DWORD), ("kind", ctypes.c_byte * 16), ("instance", DWORD), ("reserved", LPVOID))


_list_devices = function("setupapi.SetupDiGetClassDevsW", HANDLE, ctypes.c_char_p, LPVOID, LPVOID, DWORD)
_device_at = function("setupapi.SetupDiEnumDeviceInfo", BOOL, HANDLE, DWORD, LPVOID, raises=False)
_open_key = function("setupapi.SetupDiOpenDevRegKey", HANDLE, HANDLE, LPVOID, DWORD, DWORD, DWORD, DWORD)
_drop_list = function("setupapi.SetupDiDestroyDeviceInfoList", BOOL, HANDLE)


def is_library(name: str) -> bool:
    return name.lower().endswith(".dll")


def where() -> str:
    return rf"HKLM\{_VENDORS} or with a display adapter"


def _values(key: int | winreg.HKEYType) -> Iterator[tuple[str, object, int]]:
    return (winreg.EnumValue(key, index) for index in range(winreg.QueryInfoKey(key)[1]))


def _of_devices(kind: str) -> Iterator[Registered]:
    with contextlib.ExitStack() as closing:
        devices = _list_devices(uuid.UUID(_CLASSES[kind]).bytes_le, None, None, _PRESENT)
        closing.callback(_drop_list, devices)
        device = ctypes.byref(_Device(ctypes.sizeof(_Device)))
        for index in count():
            if not _device_at(devices, index, device):
                return
            with contextlib.suppress(OSError):  # it has no driver
                key = _open_key(devices, device, _GLOBAL, 0, _DRIVERS_KEY, winreg.KEY_QUERY_VALUE)
                closing.callback(winreg.CloseKey, key)
                for name, value, _ in _values(key):
                    library = next(iter(value), "") if isinstance(value, list) else value
                    if name.lower() in ("opencldrivername", "opencldrivernamewow") and isinstance(library, str):
                        yield Registered(f"{name} of {kind} {index}", library)


def _of_vendors(view: int, origin: str) -> Iterator[Registered]:
    access = winreg.KEY_READ | view
    with contextlib.suppress(FileNotFoundError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _VENDORS, 0, access) as key:
        for name, value, kind in _values(key):
            if kind == winreg.REG_DWORD and not value:  # any other number disables it
                yield Registered(origin, name)


def drivers() -> Iterator[Registered]:
    yield from from_variable()
    for kind in _CLASSES:
        yield from _of_devices(kind)
    yield from _of_vendors(winreg.KEY_WOW64_64KEY, rf"HKLM\{_VENDORS}")
    yield from _of_vendors(winreg.KEY_WOW64_32KEY, rf"HKLM\{_VENDORS} (32-bit)")


def watched() -> list[str]:
    return [os.path.expandvars(r"%SystemRoot%\System32\DriverStore\FileRepository")]
