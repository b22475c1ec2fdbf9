import ctypes
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

assert sys.platform == "win32"

_loaded: dict[Path, ctypes.CDLL] = {}


def environment(folder: Path, shims: Mapping[int, Path]) -> dict[str, str]:
    """The search path serves a machine that has no loader at all."""
    path = os.pathsep.join([os.environ.get("PATH", ""), *(str(shim.parent) for shim in shims.values())])
    return {**os.environ, "PATH": path}


def load_here(shim: Path) -> None:
    _loaded[shim] = ctypes.WinDLL(str(shim))


def platform_functions(shim: Path) -> tuple[Callable[..., int], Callable[..., int]] | None:
    return (library.clGetPlatformIDs, library.clGetPlatformInfo) if (library := _loaded.get(shim)) else None
