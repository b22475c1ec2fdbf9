"""Asks drivers for their devices, and finds the one that a user names."""

import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from clverdict.api.parameters import Record
from clverdict.api.records import Device, Ended
from clverdict.drivers import worker
from clverdict.drivers.installed import libraries, named_by_path
from clverdict.drivers.worker import Library
from clverdict.errors import UserError
from clverdict.system import registered
from clverdict.trace import devices


class Driver(NamedTuple):
    """One device of one driver."""

    library: Library
    index_in_library: int
    device: Device

    @property
    def label(self) -> str:
        return devices.label(self.device)


@cache
def load(name: str, bits: int | None = None) -> tuple[list[Driver], str]:
    """The library's devices, and if there are none, why. Without `bits` it tries 64 and then 32."""
    why = ""
    for width in (bits,) if bits else (64, 32):
        records: list[Record] = []
        library = Library(name, width)
        try:
            errors = worker.run_worker(library, None, lambda _: (), records.append, lambda _: worker.LOAD_SECONDS)
        except UserError:
            errors = f"this system cannot run {width}-bit programs"
        found = [record for record in records if isinstance(record, Device)]
        if found:
            return [Driver(library, index, device) for index, device in enumerate(found)], ""
        end = records[-1] if records else None
        if isinstance(end, Ended) and end.status:
            errors = f"it {'hangs' if end.stalled else 'crashes'} while loading. {errors}"
        why = why or errors.strip() or "it loads, but offers no device"
    return [], why


def working() -> list[list[Driver]]:
    """The drivers that offer a device, as `clverdict drivers` numbers them."""
    return [found for name in libraries() if (found := load(name)[0])]


def first_devices() -> list[Driver]:
    """One device of each working driver."""
    return [found[0] for found in working()]


def find(wanted: str) -> Driver:
    """The device that DRIVER or DRIVER:N names."""
    suffixed = re.fullmatch(r"(.+):(\d+)", wanted)
    name, index = (suffixed[1], int(suffixed[2])) if suffixed else (wanted, 0)
    if library := named_by_path(name):
        found, why = load(library)
        if not found:
            raise UserError(f"the driver {name} does not work: {why}")
    else:
        choices = working()
        if name.isdigit():
            matches = choices[int(name) : int(name) + 1]
        else:
            origins = {entry.library: Path(entry.origin).name for entry in registered.drivers()}
            matches = [
                one
                for one in choices
                if name.lower() in " ".join([origins[one[0].library.name], *(each.label for each in one)]).lower()
            ]
        if len(matches) != 1:
            listed = "".join(f"\n  {number}  {one[0].label}" for number, one in enumerate(choices))
            problem = "several drivers match" if matches else "no driver matches"
            raise UserError(f"{problem} {name!r}. Installed:{listed or ' none'}")
        found = matches[0]
    if index >= len(found):
        raise UserError(f"{name} has {len(found)} device(s), counted from 0; there is no device {index}")
    return found[index]


def same_as(device: Device, bits: int) -> Driver | None:
    """The installed device that a recording was made on, if it is here. A trace's own library path is never loaded."""
    names = sorted(libraries(), key=lambda name: os.fsencode(name) != device.library)
    candidates = (driver for name in names for driver in load(name, bits)[0])
    return next((driver for driver in candidates if devices.identity(driver.device) == devices.identity(device)), None)
