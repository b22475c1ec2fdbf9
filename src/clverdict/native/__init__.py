"""The shim, the replay worker and `clverdict-record`: generated C on a small runtime. They decide nothing."""

from pathlib import Path

from clverdict.system import NAME

LIBRARY = Path(__file__).parent / "lib"
SYSTEMS, WIDTHS = ("linux", "windows"), (64, 32)
AGAINST_CACHES = {"PYOPENCL_NO_CACHE": "1", "OPENCV_OPENCL_CACHE_ENABLE": "0"}
"""For an application's environment. A cached binary would hide the source."""
CAPTURE_MAGIC, CAPTURE_FORMAT = "CLTRACE\r", 1
"""What the file of `clverdict-record` begins with."""
SPARE_NUMBERS = 256
"""Where nobody answers it, the shim leaves so many for the calls that built a binary."""


def _program(name: str, bits: int, system: str) -> Path:
    return LIBRARY / f"{system}{bits}" / (f"{name}.exe" if system == "windows" else name)


def shim_path(bits: int, system: str = NAME) -> Path:
    return LIBRARY / f"{system}{bits}" / ("OpenCL.dll" if system == "windows" else "shim.so")


def worker_path(bits: int, system: str = NAME) -> Path:
    return _program("worker", bits, system)


def enter_path(bits: int = 64) -> Path:
    """On Windows, the program that makes a suspended process load the shim."""
    return _program("enter", bits, "windows")


def recorder_path(system: str) -> Path:
    return _program("clverdict-record", 64, system)
