"""Builds and runs a bundle's own files, as their reader will.

A reproducer of a driver's fault is proved when it says WRONG on that driver, with nothing of clverdict in its process,
and passes on the reference with no error found. One of a program's fault is proved when `check` finds that fault.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from clverdict import system
from clverdict.api.constants import DeviceInfo
from clverdict.drivers.worker import variables_for
from clverdict.native.build import allow_large_addresses
from clverdict.reducing.bundle import header
from clverdict.reducing.crew import DRIVER_CACHES
from clverdict.reducing.oracle import Oracle
from clverdict.system import processes
from clverdict.trace import devices

PATIENCE = 20
"""A run may take so many times the timeout, since it builds kernels, and may repeat a rare fault."""
MARK = "CLVERDICT_PROOF"
LISTED = re.compile(r"^([* ]) device (\d+): (.*)$", re.M)
OWN_BITS = 64 if sys.maxsize >> 32 else 32


class Proof(NamedTuple):
    file: str
    failure: str = ""
    """Why it is not proved."""
    shown: str = ""
    """The first thing that it finds wrong with the guilty driver."""
    misses_the_fault: bool = False
    """It has run, and a larger case might do better."""


class _Unproved(Exception):
    pass


class _Missed(_Unproved):
    pass


@dataclass(frozen=True)
class Prover:
    folder: Path
    scratch: Path
    oracle: Oracle
    is_deliberate: bool
    """Its calls may be invalid on purpose."""

    def _run(self, command: list[str], variables: Mapping[str, str]) -> tuple[int, str]:
        """A reproducer of a crash or a hang runs in a child of its own, which must not outlive it."""
        seconds, output, mark = PATIENCE * self.oracle.timeout, self.scratch / "output", (MARK, str(self.scratch))
        environment = os.environ | dict([mark, *variables.items()])
        with closing(processes.Family(mark)) as family, output.open("wb") as printed:
            try:
                child = family.start(command, environment, stdout=printed, stderr=subprocess.DEVNULL, cwd=self.scratch)
            except OSError as error:
                raise _Unproved(f"it cannot run here: {error.strerror}") from None
            try:
                status = child.wait(seconds)
            except subprocess.TimeoutExpired:
                raise _Unproved(f"it does not end within {seconds:g} s") from None
            finally:
                family.stop(one.pid for one in family.members())
                child.wait()
        return status, output.read_text(encoding="utf-8", errors="replace")

    def _built(self, constants: Mapping[str, int]) -> Path:
        (self.scratch / "CL").mkdir(exist_ok=True)
        (self.scratch / "CL/cl.h").write_text(header.write(constants), encoding="utf-8")
        program, is_narrow = self.scratch / "repro.exe", self.oracle.word_bits == 32
        is_windows = system.NAME == "windows"
        flags = ["-target", f"{'x86' if is_narrow else 'x86_64'}-{system.NAME}-gnu", "-std=c99", "-O1", "-s", "-w"]
        flags += [] if is_windows else ["-ldl"]
        command = [
            sys.executable,
            "-m",
            "ziglang",
            "cc",
            str(self.folder / "repro.c"),
            "-I.",
            *flags,
            "-o",
            program.name,
        ]
        if self._run(command, {})[0]:
            raise _Unproved("it does not compile")
        if is_windows and is_narrow:
            allow_large_addresses(program)
        return program

    def _on_driver(self, command: list[str]) -> str:
        """Where the loader shows other drivers too, the first run tells the number of the device."""
        driver = self.oracle.driver
        assert driver
        (self.scratch / "driver.icd").write_bytes(os.fsencode(driver.library.name) + b"\n")
        variables = variables_for(driver.library) | dict.fromkeys(DRIVER_CACHES, str(self.scratch))
        variables |= {"OCL_ICD_VENDORS": f"{self.scratch}{os.sep}", "OCL_ICD_FILENAMES": driver.library.name}
        name, version = (devices.text(driver.device, one) for one in (DeviceInfo.NAME, DeviceInfo.DRIVER_VERSION))
        number = str(driver.index_in_library)
        for _ in range(2):
            status, output = self._run([*command, "--device", number], variables)
            guilty = [found[2] for found in LISTED.finditer(output) if name in found[3] and version in found[3]]
            if not guilty:
                raise _Unproved("it does not find the driver")
            if number in guilty:
                break
            number = guilty[0]
        if status != 1 or not output.endswith("WRONG\n"):
            raise _Missed("it passes on the driver" if status == 0 else f"it ends with status {status} on the driver")
        return next((line for line in output.splitlines() if ", actual" in line), "")

    def _on_reference(self, command: list[str]) -> None:
        report, oracle = self.scratch / "check.json", self.oracle
        report.unlink(missing_ok=True)
        check = [sys.executable, "-m", "clverdict", "check", "--json", str(report), "--timeout", str(oracle.timeout)]
        check += [] if oracle.must_be_portable else ["--like", str(self.folder / "repro.cltrace")]
        self._run([*check, "--", *command, *["--direct"] * (oracle.rule == "hang" and bool(oracle.driver))], {})
        if not report.exists():
            raise _Unproved("`clverdict check` cannot run it")
        result = json.loads(report.read_bytes())
        errors = {one["rule"] for one in result["findings"] if one["severity"] == "error" and one["blame"] == "program"}
        errors -= {"invalid-call"} if self.is_deliberate else set()
        if not oracle.driver and oracle.rule not in errors:
            raise _Missed(f"`clverdict check` does not find {oracle.rule} in it")
        if oracle.driver and (errors or result.get("app_status")):
            raise _Missed(f"it fails on the reference too: {', '.join(errors) or 'it does not end with status 0'}")

    def _of(self, name: str, command: list[str]) -> Proof:
        shown = self._on_driver(command) if self.oracle.driver else ""
        self._on_reference(command)
        return Proof(name, shown=shown)

    def of_c(self, constants: Mapping[str, int]) -> Proof:
        try:
            return self._of("repro.c", [str(self._built(constants))])
        except _Unproved as unproved:
            return Proof("repro.c", str(unproved), "", isinstance(unproved, _Missed))

    def of_python(self) -> Proof:
        try:
            if self.oracle.driver and self.oracle.word_bits != OWN_BITS:
                raise _Unproved(f"the driver needs a {self.oracle.word_bits}-bit Python")
            return self._of("repro.py", [sys.executable, str(self.folder / "repro.py")])
        except _Unproved as unproved:
            return Proof("repro.py", str(unproved), "", isinstance(unproved, _Missed))
