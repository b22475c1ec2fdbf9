"""Compiles the native parts for each system and width. The wheel's build runs this; in a checkout, `python -m` does."""

import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ziglang

from clverdict.native import SYSTEMS, WIDTHS, enter_path, generate, recorder_path, shim_path, worker_path

RUNTIME, GENERATED = Path(__file__).parent / "runtime", Path(__file__).parent / "generated"
WINDOWS_HEADERS = Path(ziglang.__file__).parent / "lib/libc/include/any-windows-any"
PROCESSORS = {64: "x86_64", 32: "x86"}
TARGETS = {"linux": "linux-gnu.2.17", "windows": "windows-gnu"}
COMPILING = [
    "-O2",
    "-g0",
    "-std=gnu11",
    "-Wall",
    "-Werror",
    "-fno-strict-aliasing",
    "-ffunction-sections",
    "-Wno-c23-extensions",
]
COMPILING_FOR = {
    "linux": ["-D_GNU_SOURCE", "-fPIC", "-fvisibility=hidden"],
    "windows": ["-nostdlib", "-isystem", str(WINDOWS_HEADERS)],
}
LINKING_FOR = {
    "linux": ["-pthread", "-ldl"],
    "windows": ["-nostdlib", "-rtlib=none", "-lkernel32", "-lntdll", "-lucrtbase"],  # windows/crt.c says why
}
OF_SHIM = {"linux": ["-shared", "-Wl,-z,nodelete"], "windows": ["-shared", str(GENERATED / "OpenCL.def")]}
OF_PROGRAM = {"linux": [], "windows": ["-Wl,--subsystem,console,--entry,mainCRTStartup"]}


def allow_large_addresses(program: Path) -> None:
    """zig's linker has no option for it."""
    large_address_aware, content = 0x20, bytearray(program.read_bytes())
    content[struct.unpack_from("<I", content, 0x3C)[0] + 22] |= large_address_aware
    program.write_bytes(content)


class Target:
    def __init__(self, system: str, bits: int) -> None:
        self.system, self.bits = system, bits
        self._folder = GENERATED / f"{system}{bits}"
        self._folder.mkdir(exist_ok=True)

    def _cc(self, *arguments: str | Path) -> None:
        target = f"{PROCESSORS[self.bits]}-{TARGETS[self.system]}"
        subprocess.run([sys.executable, "-m", "ziglang", "cc", "-target", target, *arguments], check=True)

    def _object(self, source: Path) -> Path:
        made = self._folder / f"{source.parent.name}-{source.stem}.o"
        flags = [*COMPILING, *COMPILING_FOR[self.system], f"-iquote{RUNTIME}", f"-iquote{GENERATED}"]
        self._cc(*flags, "-c", source, "-o", made)
        return made

    def compile(self, *patterns: str) -> list[Path]:
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(self._object, [path for one in patterns for path in sorted(RUNTIME.glob(one))]))

    def link(self, made: Path, objects: list[Path], flags: dict[str, list[str]]) -> None:
        fresh = self._folder / made.name  # running processes keep the old file
        self._cc("-O2", "-s", *objects, *flags[self.system], *LINKING_FOR[self.system], "-o", fresh)
        if made.suffix == ".exe":
            allow_large_addresses(fresh)
        made.parent.mkdir(parents=True, exist_ok=True)
        fresh.replace(made)


def _build(system: str, bits: int) -> None:
    target = Target(system, bits)
    base = target.compile("base.c", f"{system}/*.c")
    core = target.compile("*.c", "../generated/lookups.c", "../generated/table.c")
    core += [one for one in base if one not in core]
    shim, start = target.compile(f"{system}/shim/*.c"), target.compile(f"{system}/program/*.c")
    if system == "windows":
        entering = target.compile("windows/entering/entering.c")
        shim += [*entering, *target.compile("../generated/exports.c")]
        target.link(
            enter_path(bits), [*base, *start, *entering, *target.compile("windows/entering/main.c")], OF_PROGRAM
        )
    target.link(shim_path(bits, system), [*core, *shim], OF_SHIM)
    target.link(worker_path(bits, system), [*core, *start, *target.compile("worker/*.c")], OF_PROGRAM)


def _build_recorder(system: str) -> None:
    """It holds the shims of both widths."""
    target = Target(system, 64)
    folders = ("record", system, f"{system}/program", f"{system}/record")
    objects = target.compile("base.c", "pack.c", f"{system}/entering/entering.c", *(f"{one}/*.c" for one in folders))
    target.link(recorder_path(system), objects, OF_PROGRAM)


def build() -> None:
    GENERATED.mkdir(exist_ok=True)
    for name, text in generate.sources().items():
        (GENERATED / name).write_text(text, encoding="utf-8")
    for system in SYSTEMS:
        for bits in WIDTHS:
            _build(system, bits)
        _build_recorder(system)


if __name__ == "__main__":
    build()
