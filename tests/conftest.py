"""Fixtures: the command line, compiled C programs, and real and defective drivers."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from expected_output import pytest_addoption, pytest_collection_modifyitems, pytest_runtest_call, reports  # noqa: F401
from hypothesis import settings

from clverdict.drivers import discovery

TESTS = Path(__file__).parent
CASES = TESTS / "cases"
POCL = "libpocl.so.2"

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@dataclass
class Outcome:
    status: int
    out: str
    err: str
    report: dict | None

    @property
    def errors(self):
        return [one for one in self.report["findings"] if one["severity"] == "error"]

    @property
    def rules(self):
        return {one["rule"] for one in self.errors}


def pytest_configure():
    """`nohup` and a shell's `&` have these ignored, in the commands that the tests interrupt too."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def caches(tmp_path_factory):
    folder = tmp_path_factory.mktemp("caches")
    os.environ.update(CLVERDICT_CACHE=str(folder / "clverdict"), XDG_CACHE_HOME=str(folder))
    os.environ.pop("OCL_ICD_FILENAMES", None)


@pytest.fixture
def cli(tmp_path, reports):  # noqa: F811
    """Runs `clverdict NAME ARGUMENTS...`. `env` adds to the environment; the JSON report is read where there is one."""

    def run(name, *arguments, env=None, cwd=None, **options):
        report = tmp_path / "report.json"
        report.unlink(missing_ok=True)
        wanted = ["--json", report] if name in ("run", "check", "judge", "reduce", "probe", "gate") else []
        done = subprocess.run(
            [sys.executable, "-m", "clverdict", name, *map(str, [*wanted, *arguments])],
            env=os.environ | (env or {}),
            cwd=cwd or tmp_path,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=600,
            **options,
        )
        reports.append(done.stderr if name in ("run", "check") else done.stdout)
        return Outcome(
            done.returncode, done.stdout, done.stderr, json.loads(report.read_text()) if report.exists() else None
        )

    return run


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Compiles a C file, which may include case.h, and returns the program."""
    folder = tmp_path_factory.mktemp("programs")

    def build(source, *flags):
        program = folder / f"{len(list(folder.iterdir()))}-{Path(source).stem}"
        subprocess.run(
            ["cc", "-g", "-w", f"-I{CASES}", source, "-o", program, *flags, "-lOpenCL", "-lm", "-lpthread"], check=True
        )
        return program

    return build


def _only(folder, library):
    (folder / "driver.icd").write_text(f"{library}\n")
    return {"OCL_ICD_VENDORS": f"{folder}/"}


@pytest.fixture(scope="session")
def pocl(tmp_path_factory):
    """An environment whose only driver is the system's PoCL."""
    assert discovery.load(POCL)[0], "the tests need PoCL (Debian: pocl-opencl-icd)"
    return _only(tmp_path_factory.mktemp("pocl"), POCL)


@pytest.fixture(scope="session")
def no_driver(tmp_path_factory):
    return {"OCL_ICD_VENDORS": f"{tmp_path_factory.mktemp('none')}/"}


@pytest.fixture(scope="session")
def defective(tmp_path_factory):
    """`defective(NAME)` is an environment whose only driver is PoCL with that defect. Its .icd file is driver.icd."""
    made = {}

    def driver(defect, source="defective.c"):
        if (defect, source) not in made:
            library = (folder := tmp_path_factory.mktemp(defect)) / "libdefective.so"
            flags = ["-O1", "-shared", "-fPIC", f'-DDEFECT="{defect}"', "-ldl", "-lpthread"]
            subprocess.run(["cc", TESTS / "defective" / source, "-o", library, *flags], check=True)
            made[defect, source] = _only(folder, library)
        return made[defect, source]

    return driver


@pytest.fixture(scope="session")
def stories(compiled):
    return compiled(TESTS / "programs/extended.c")


@pytest.fixture
def on_extended(defective, monkeypatch):
    """The only driver is PoCL with other drivers' extensions."""
    monkeypatch.setenv("OCL_ICD_VENDORS", defective("extended", "extended.c")["OCL_ICD_VENDORS"])
