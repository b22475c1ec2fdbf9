import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ctypes import CDLL

assert sys.platform != "win32"


def environment(folder: Path, shims: Mapping[int, Path]) -> dict[str, str]:
    for bits, shim in shims.items():  # a loader skips the one of the other width
        Path(folder, f"clverdict{bits}.icd").write_bytes(bytes(shim) + b"\n")
    dropped = ("OCL_ICD_FILENAMES", "OPENCL_VENDOR_PATH")
    return {name: value for name, value in os.environ.items() if name not in dropped} | {
        "OCL_ICD_VENDORS": f"{folder}/"
    }


def load_here(shim: Path) -> None:
    """The loader does."""


def loaded_here(shim: Path) -> "CDLL | None":
    from ctypes import CDLL

    try:
        return CDLL(str(shim), os.RTLD_NOLOAD)
    except OSError:
        return None
