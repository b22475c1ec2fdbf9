import os
import sys
from collections.abc import Iterator
from pathlib import Path

from clverdict.system.common import Registered, from_icd, from_variable

assert sys.platform != "win32"

_VENDORS = "/etc/OpenCL/vendors"
VARIABLES = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "OPENCL_VENDOR_PATH")
ADVICE = {
    r"cannot open shared object file": (
        "That library, or one that it needs, is missing. Install it, or remove the .icd file."
    ),
    r"GLIBCXX|CXXABI|version `GLIBC": (
        "The driver needs a newer C or C++ library than this system's. LD_PRELOAD can supply one."
    ),
    r"wrong ELF class|32-bit": (
        "It is built for another address width. For a 32-bit driver, install the 32-bit C library."
    ),
    r"undefined symbol": "It is no installable client driver, or it belongs with other versions of its libraries.",
    r"offers no device": (
        "Its hardware is absent, its kernel module is not loaded, or you may not open /dev/dri or /dev/nvidia*."
    ),
}


def is_library(name: str) -> bool:
    return ".so" in name


def where() -> str:
    return os.environ.get("OCL_ICD_VENDORS", _VENDORS)


def drivers() -> Iterator[Registered]:
    yield from from_variable()
    folder = Path(os.environ.get("OPENCL_VENDOR_PATH") or _VENDORS)
    vendors = Path(os.environ.get("OCL_ICD_VENDORS") or folder)
    if vendors.is_dir():
        yield from map(from_icd, sorted(vendors.glob("*.icd")))
    elif vendors.suffix == ".icd":
        yield from map(from_icd, [path for path in (folder / vendors, vendors) if path.is_file()][:1])
    elif is_library(vendors.name):
        yield Registered("OCL_ICD_VENDORS", str(vendors))


def watched() -> list[str]:
    searched = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    return ["/etc/ld.so.cache", _VENDORS, "/dev/dri", "/dev/nvidiactl", *searched]
