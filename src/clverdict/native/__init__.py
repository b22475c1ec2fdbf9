"""The shim and the replay worker: generated C on a small runtime. They move bytes and decide nothing."""

from pathlib import Path

LIBRARY = Path(__file__).parent / "lib"


def shim_path(bits: int) -> Path:
    return LIBRARY / f"shim{bits}.so"


def worker_path(bits: int) -> Path:
    return LIBRARY / f"worker{bits}"
