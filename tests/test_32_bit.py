"""32-bit applications and drivers.

They need gcc-multilib, and Debian's i386 builds of the loader and of PoCL. Installing that PoCL replaces the system's
64-bit clang, so `programs/fetch-32-bit.sh FOLDER` unpacks them instead; CLVERDICT_TEST_32 names the folder.
"""

import os
import subprocess
from pathlib import Path

import pytest

from clverdict.api.records import Process
from clverdict.trace import file

TESTS = Path(__file__).parent
ROOT = Path(os.environ.get("CLVERDICT_TEST_32") or "/").absolute()
LIBRARIES = ROOT / "usr/lib/i386-linux-gnu"
LOADER, POCL = LIBRARIES / "libOpenCL.so.1", LIBRARIES / "libpocl.so.2"
ENVIRONMENT = {"LD_LIBRARY_PATH": f"{LIBRARIES}:{ROOT / 'lib/i386-linux-gnu'}"}
HINT = "run tests/programs/fetch-32-bit.sh FOLDER, and set CLVERDICT_TEST_32=FOLDER"

pytestmark = pytest.mark.skipif(not LOADER.exists(), reason=f"no 32-bit OpenCL loader: {HINT}")
needs_driver = pytest.mark.skipif(not POCL.exists(), reason=f"no 32-bit PoCL: {HINT}")


def cc(output, *arguments):
    if subprocess.run(["cc", "-m32", "-xc", "-", "-o", output], input=b"int main(){}", capture_output=True).returncode:
        pytest.skip("cc cannot build 32-bit programs (Debian: gcc-multilib)")
    subprocess.run(["cc", "-m32", "-g", "-w", f"-I{TESTS / 'cases'}", *arguments, "-o", output], check=True)
    return output


@pytest.fixture
def case(cli, tmp_path):
    def run(job, name, *options, env=None):
        source = TESTS / "cases" / f"{name}.c"
        app = cc(tmp_path / source.stem, source, LOADER, "-lm")
        return cli(job, *options, "--", app, cwd=source.parent, env=ENVIRONMENT | (env or {}))

    return run


def driver(folder, defect):
    flags = ["-O1", "-shared", "-fPIC", f'-DDEFECT="{defect}"', "-ldl", "-lpthread"]
    (folder / "driver.icd").write_text(f"{cc(folder / 'libdefective.so', TESTS / 'defective/defective.c', *flags)}\n")
    return {"OCL_ICD_VENDORS": f"{folder}/"}


@needs_driver
def test_the_lost_tail_of_a_read_is_convicted(case, tmp_path):
    done = case("run", "threads/read_tail", "-o", tmp_path / "t.cltrace", env=driver(tmp_path, "read-tail"))
    assert (done.status, done.rules) == (3, {"wrong-result"})
    assert (done.errors[0]["call"], done.errors[0]["steady"]) == ("clEnqueueReadBuffer", True)
    assert "3,072 bytes" in done.errors[0]["message"]
    process = next(iter(file.read(tmp_path / "t.cltrace")[0]))
    assert isinstance(process, Process)
    assert process.word_bits == 32


@needs_driver
def test_a_sound_driver_is_cleared(case, tmp_path):
    done = case("run", "threads/read_tail", env=driver(tmp_path, "none"))
    assert (done.status, done.out.splitlines()[0]) == (0, "delivered 76800")


@pytest.mark.parametrize(
    ("name", "rules"),
    [
        ("threads/read_tail", set()),
        ("threads/svm_indirect_declared", set()),
        ("clean/image_clamped_outside", set()),
        ("clean/callback_reuses_source", set()),
        ("program_faults/global_size_rounded_up", {"out-of-bounds"}),
        ("program_faults/pointer_table_overrun", {"out-of-bounds"}),
    ],
)
def test_check_serves_a_32_bit_application(case, name, rules):
    done = case("check", name)
    assert (done.status, done.rules) == (int(bool(rules)), rules), done.err
