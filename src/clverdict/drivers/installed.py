"""Which drivers are registered, by the rules of the ICD loaders. It loads none of them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

SYSTEM_VENDORS = "/etc/OpenCL/vendors"


class Installed(NamedTuple):
    origin: str
    """The `.icd` file or the variable that names it."""
    library: str


def _from_icd(path: Path) -> Installed:
    return Installed(str(path), path.read_text(encoding="utf-8-sig", errors="surrogateescape").strip())


def installed() -> Iterator[Installed]:
    for name in filter(None, os.environ.get("OCL_ICD_FILENAMES", "").split(":")):
        yield Installed("OCL_ICD_FILENAMES", name)
    folder = Path(os.environ.get("OPENCL_VENDOR_PATH") or SYSTEM_VENDORS)
    vendors = Path(os.environ.get("OCL_ICD_VENDORS") or folder)
    if vendors.is_dir():
        yield from map(_from_icd, sorted(vendors.glob("*.icd")))
    elif vendors.suffix == ".icd":
        yield from map(_from_icd, [path for path in (folder / vendors, vendors) if path.is_file()][:1])
    elif ".so" in vendors.name:
        yield Installed("OCL_ICD_VENDORS", str(vendors))


def libraries() -> list[str]:
    return list(dict.fromkeys(entry.library for entry in installed() if entry.library))


def named_by_path(name: str) -> str | None:
    """The library, if DRIVER is the path of an `.icd` file or of a library."""
    path = Path(re.sub(r":\d+$", "", name))
    if not path.is_file() or not ("/" in name or path.suffix == ".icd" or ".so" in name):
        return None
    return _from_icd(path).library if path.suffix == ".icd" else str(path.resolve())
