"""`clverdict.gate`, for PyOpenCL programs."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from clverdict import system
from clverdict.faultlist.model import SHIPPED, Answer, Entry, Identity, read


def entries(lists: Iterable[str | os.PathLike[str]]) -> list[Entry]:
    return [entry for path in (SHIPPED, *map(Path, lists)) for entry in read(path)]


def gate(device: Any, lists: Iterable[str | os.PathLike[str]] = ()) -> Answer:
    """What the shipped fault list, and these others, say of a `pyopencl.Device`."""
    texts = (device.platform.name, device.vendor, device.name, device.driver_version)
    platform, vendor, name, version = (text.strip() for text in texts)
    return Answer(
        Identity(platform, vendor, name, version, system.NAME, 64 if sys.maxsize >> 32 else 32), entries(lists)
    )
