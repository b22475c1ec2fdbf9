"""Compiles the native parts for 64 and 32 bits. The wheel's build runs this; so does `python -m` in a checkout."""

import subprocess
import sys
import tempfile
from pathlib import Path

from clverdict.native import LIBRARY, generate, shim_path, worker_path

RUNTIME = Path(__file__).parent / "runtime"
TARGETS = {64: "x86_64-linux-gnu.2.17", 32: "x86-linux-gnu.2.17"}
FLAGS = ["-O2", "-s", "-std=gnu11", "-Wall", "-Werror", "-Wno-unused-function", "-fvisibility=hidden", "-pthread"]


def build() -> None:
    LIBRARY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "names.h").write_text(generate.names())
        Path(folder, "table.h").write_text(generate.table())
        for bits, target in TARGETS.items():
            cc = [sys.executable, "-m", "ziglang", "cc", "-target", target, *FLAGS, f"-I{folder}"]
            shared = ["-shared", "-fPIC", "-Wl,-z,nodelete"]
            subprocess.run([*cc, *shared, RUNTIME / "shim.c", "-o", shim_path(bits), "-ldl"], check=True)
            subprocess.run([*cc, RUNTIME / "worker.c", "-o", worker_path(bits), "-ldl"], check=True)


if __name__ == "__main__":
    build()
