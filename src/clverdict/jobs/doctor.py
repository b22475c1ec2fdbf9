"""`doctor`: says what works, and why the rest does not."""

import ctypes.util
import importlib.util
import os
import re
from collections.abc import Iterator

from clverdict.drivers import discovery
from clverdict.system import registered


def examine() -> Iterator[tuple[bool, str]]:
    """Each line, with whether it is good news."""
    loader = ctypes.util.find_library("OpenCL")
    yield True, f"ICD loader: {loader or 'none on this system, so only applications that bring their own will run'}"
    for name in registered.VARIABLES:
        if name in os.environ:
            yield True, f"{name}={os.environ[name]}"
    if not (entries := list(registered.drivers())):
        yield False, f"no driver is registered in {registered.where()}; `check` and `run` use the reference"
    for entry in entries:
        found, why = discovery.load(entry.library) if entry.library else ([], "the file is empty")
        yield from ((True, f"{entry.origin}: {driver.label}") for driver in found)
        if not found:
            advice = next((text for pattern, text in registered.ADVICE.items() if re.search(pattern, why)), "")
            yield False, f"{entry.origin} names {entry.library or 'nothing'}: {' '.join(why.split())}. {advice}"
    full = all(map(importlib.util.find_spec, ("ziglang", "llvmlite")))
    yield True, "reference: " + ("installed" if full else "not installed; this light install can record and replay")
