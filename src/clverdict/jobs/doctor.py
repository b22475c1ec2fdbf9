"""`doctor`: says what works, and why the rest does not."""

import ctypes.util
import importlib.util
import os
import re
from collections.abc import Iterator

from clverdict.drivers import discovery
from clverdict.drivers.installed import SYSTEM_VENDORS, installed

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


def examine() -> Iterator[tuple[bool, str]]:
    """Each line, with whether it is good news."""
    loader = ctypes.util.find_library("OpenCL")
    yield True, f"ICD loader: {loader or 'none on this system, so only applications that bring their own will run'}"
    for name in ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "OPENCL_VENDOR_PATH"):
        if name in os.environ:
            yield True, f"{name}={os.environ[name]}"
    if not (entries := list(installed())):
        vendors = os.environ.get("OCL_ICD_VENDORS", SYSTEM_VENDORS)
        yield False, f"no driver is registered in {vendors}; `check` and `run` use the reference"
    for entry in entries:
        found, why = discovery.load(entry.library) if entry.library else ([], "the file is empty")
        yield from ((True, f"{entry.origin}: {driver.label}") for driver in found)
        if not found:
            advice = next((text for pattern, text in ADVICE.items() if re.search(pattern, why)), "")
            yield False, f"{entry.origin} names {entry.library or 'nothing'}: {' '.join(why.split())}. {advice}"
    full = all(map(importlib.util.find_spec, ("ziglang", "llvmlite")))
    yield True, "reference: " + ("installed" if full else "not installed; this light install can record and replay")
