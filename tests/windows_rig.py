"""Builds programs for Windows, and runs them under the Wine that tests/windows/run sets up.

As a script it is the Windows Python.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(os.environ.get("CLVERDICT_TEST_WINDOWS", "/nonexistent"))
PYTHON = ROOT / "python/python.exe"
TESTS = Path(__file__).parent
COMPILERS_VARIABLES = dict(os.environ)
"""From before the tests move the caches: zig takes a minute to build its C library for Windows."""


def dos(path):
    return "Z:" + str(path).replace("/", "\\")


def variables():
    """Wine's own libraries have only OpenCL 1.2, and too little for NumPy. Its debugger would print at each crash."""
    path = ";".join(dos(ROOT / name) for name in ("bin", "python", "python/Library/bin"))
    overrides = "opencl=n;ucrtbase=n,b;winedbg.exe="
    ours = {"WINEPREFIX": str(ROOT / "prefix"), "WINEPATH": path, "WINEDEBUG": "-all", "WINEDLLOVERRIDES": overrides}
    return os.environ | ours | {"LC_ALL": "C.UTF-8"}


def _written(pipe):
    os.set_blocking(pipe.fileno(), False)
    return (pipe.read() or b"").decode(errors="replace").replace("\r\n", "\n")


def wine(*command, cwd=None, env=None):
    """It does not wait for the outputs to end, since Wine's services may inherit them."""
    words = ["wine", *(dos(word) if isinstance(word, Path) and word.is_absolute() else str(word) for word in command)]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "pipesize": 1 << 20}
    with subprocess.Popen(words, cwd=cwd, env=variables() | (env or {}), **streams) as process:
        try:
            status = process.wait(1200)
        finally:
            process.kill()
        return subprocess.CompletedProcess(words, status, _written(process.stdout), _written(process.stderr))


def built(source, program, *flags):
    """It may include case.h and the OpenCL headers."""
    with tempfile.TemporaryDirectory() as headers:
        Path(headers, "CL").symlink_to("/usr/include/CL")
        compiler = [sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-windows-gnu", "-w", "-O2", "-s"]
        inputs = [f"-I{headers}", f"-I{TESTS / 'cases'}", source, ROOT / "bin/OpenCL.lib"]
        subprocess.run([*compiler, *inputs, *flags, "-o", program], check=True, env=COMPILERS_VARIABLES)
    return program


if __name__ == "__main__":
    done = wine(PYTHON, *sys.argv[1:])
    print(done.stdout + done.stderr, end="")
    sys.exit(done.returncode)
