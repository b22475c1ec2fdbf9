"""The shim, the replay worker and `clverdict-record`: generated C on a small runtime. They decide nothing."""

from pathlib import Path

from clverdict.system import NAME

LIBRARY = Path(__file__).parent / "lib"
SYSTEMS, WIDTHS = ("linux", "windows"), (64, 32)


def _program(name: str, bits: int, system: str) -> Path:
    return LIBRARY / f"{system}{bits}" / (f"{name}.exe" if system == "windows" else name)


def shim_path(bits: int, system: str = NAME) -> Path:
    return LIBRARY / f"{system}{bits}" / ("OpenCL.dll" if system == "windows" else "shim.so")


def worker_path(bits: int, system: str = NAME) -> Path:
    return _program("worker", bits, system)


def enter_path(bits: int = 64) -> Path:
    """On Windows, the program that makes a suspended process load the shim."""
    return _program("enter", bits, "windows")
