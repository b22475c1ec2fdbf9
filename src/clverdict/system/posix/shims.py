import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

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


def platform_functions(shim: Path) -> tuple[Callable[..., int], Callable[..., int]] | None:
    import ctypes

    try:
        library = ctypes.CDLL(str(shim), os.RTLD_NOLOAD)
    except OSError:
        return None
    library.clGetExtensionFunctionAddress.restype = ctypes.CFUNCTYPE(ctypes.c_int32)
    return library.clIcdGetPlatformIDsKHR, library.clGetExtensionFunctionAddress(b"clGetPlatformInfo")
