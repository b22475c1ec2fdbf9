"""clverdict on Windows, under Wine with Intel's driver. tests/windows/run sets that up and runs this file."""

import json
import os
import re
import select
import shutil
import subprocess
import sys
import termios

import pytest
from conftest import CASES, TESTS, Outcome
from test_reduce import launch, program_of
from windows_rig import PYTHON, ROOT, built, dos, variables, wine

from clverdict.reducing.bundle import c_source
from clverdict.reducing.bundle.steps import Expectation

pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="tests/windows/run runs these")
PRINTED = "1099511627776 1.50e+00\nnext\n"


@pytest.fixture
def folder(tmp_path):
    """Its name fits no code page. It is also the folder for temporary files, of which none may be left."""
    (home := tmp_path / "José's 文件").mkdir()
    (home / "headers/deep").mkdir(parents=True)
    (home / "headers/deep/sum.h").write_bytes(b"#define SUM(a, b) \\\r\n    ((a) + (b))\r\n")
    yield home
    assert not list(home.glob("clverdict-*"))


@pytest.fixture
def python(folder):
    own = {"CLVERDICT_CACHE": dos(folder.parent / "cache"), "WINETEMP": dos(folder)}
    return lambda *arguments, env=None: wine(PYTHON, *arguments, cwd=folder, env=own | (env or {}))


@pytest.fixture
def windows(python, folder):
    """As `cli`."""

    def run(name, *arguments, env=None):
        (report := folder / "report.json").unlink(missing_ok=True)
        wanted = ["--json", report] if name in ("run", "check", "judge", "reduce") else []
        done = python("-m", "clverdict", name, *wanted, *arguments, env=env)
        assert "Traceback" not in done.stderr, done.stderr
        found = json.loads(report.read_bytes()) if report.exists() else None
        return Outcome(done.returncode, done.stdout, done.stderr, found)

    return run


@pytest.fixture(scope="session")
def app(tmp_path_factory):
    return built(TESTS / "programs/portable.c", tmp_path_factory.mktemp("programs") / "my àpp.exe")


def test_the_system_interface(python):
    done = python("-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", TESTS / "test_system.py")
    assert (done.returncode, "passed" in done.stdout) == (0, True), done.stdout


def test_a_line_of_the_host_comes_from_the_pdb_file(python, folder):
    (folder / "host.c").write_text("\n\nint DllMainCRTStartup(void) { return 1; }\n")
    flags = ["-target", "x86_64-windows-gnu", "-O2", "-g", "-shared", "-nostdlib", "-rtlib=none"]
    subprocess.run([sys.executable, "-m", "ziglang", "cc", *flags, "host.c", "-o", "host.dll"], cwd=folder, check=True)
    script = "import sys; from clverdict.system.host_lines import *; print(ascii(lines_before(sys.argv[1], 0x1001)))"
    assert re.search(r"host\.c., 3\)]$", python("-c", script, folder / "host.dll").stdout)


def test_the_example_of_the_readme(windows):
    done = windows("run", "--", "python", TESTS.parent / "examples/prefix_sum.py")
    assert (done.status, done.rules) == (1, {"data-race"}), done.err


def test_the_debugger_opens_at_the_finding(windows, folder):
    (folder / "commands").write_bytes(b"print me\r\nreverse-next\r\nitem 3\r\nprint me\r\n")
    done = windows("debug", "-x", "commands", "--", "python", TESTS.parent / "examples/prefix_sum.py")
    assert (done.status, "$1 = 1\n" in done.out, "$2 = 3\n" in done.out) == (0, True, True), done.out + done.err


def test_the_pytest_plugin(python, folder):
    example = dos(TESTS.parent / "examples/prefix_sum.py")
    (folder / "test_it.py").write_text(f"import runpy\ndef test_it(): runpy.run_path({example!r})\n")
    done = python("-m", "pytest", "-q", "-p", "no:clverdict", "-p", "clverdict.pytest_plugin", "--clverdict")
    assert (done.returncode, "data-race" in done.stdout) == (1, True), done.stdout + done.stderr


def test_a_real_fault_is_convicted_and_its_reproducer_fails(windows, folder):
    shutil.copy(CASES / "driver_faults/butterfly_across_barrier.cl", folder)
    program = built(CASES / "driver_faults/butterfly_across_barrier.c", folder / "butterfly.exe")
    done = windows("run", "-o", "t.cltrace", "--", program)
    assert (done.status, done.rules) == (3, {"wrong-result"}), done.err
    done = windows("reduce", "t.cltrace", "-o", "bundle", "--for", "3")
    assert done.status == 3, done.out + done.err
    assert wine(built(folder / "bundle/repro.c", folder / "repro.exe")).returncode == 1


@pytest.mark.parametrize(
    ("body", "expectation", "status", "said"),
    [
        ("*(volatile global int *)8 = 1", Expectation("crash"), 1, "actual a crash"),
        ('printf("%d\\n", 1)', Expectation("wrong-printf", printed=b"1\n"), 0, "right"),
    ],
)
def test_a_reproducer_watches_its_test(folder, body, expectation, status, said):
    program = program_of(launch(f"kernel void k(global int *a) {{ {body}; }}", items=1), expectation)
    (folder / "repro.c").write_text(c_source.write(program, "Title"))
    done = wine(built(folder / "repro.c", folder / "repro.exe"))
    assert (done.returncode, said in done.stdout) == (status, True), done.stdout


def test_a_trace_is_judged_and_replayed_on_the_other_system(windows, cli, compiled, pocl, app, folder):
    done = windows("record", "-o", "windows.cltrace", "--", app)
    assert (done.status, done.out) == (0, PRINTED), done.err
    program = compiled(TESTS / "programs/portable.c")
    assert cli("record", "-o", "linux.cltrace", "--", program, env=pocl, cwd=folder).status == 0
    shutil.rmtree(folder / "headers")
    on_linux = cli("judge", folder / "windows.cltrace", "--on", "0", env=pocl)
    for done in (on_linux, windows("judge", "linux.cltrace", "--on", "intel")):
        assert done.report["drivers"][-1]["verdict"] == "clean", done.out + done.err


def test_an_elevated_prompt(windows, app, folder):
    """Each process of Wine is elevated. There Khronos's loader takes no driver from its environment, and we do."""
    library = dos(ROOT / "bin/intelocl64.dll")
    flags = ["-shared", "-DDEFECT=crash", f"-DREAL={json.dumps(library)}"]
    named = {"OCL_ICD_FILENAMES": dos(built(TESTS / "defective/windows.c", folder / "defective.dll", *flags))}
    alone = wine(app, cwd=folder, env=named | {"OCL_ICD_ENABLE_TRACE": "1"})
    assert (alone.returncode, "Running at a high integrity level" in alone.stderr) == (0, True), alone.stderr
    assert named["OCL_ICD_FILENAMES"] in windows("drivers", env=named).out

    def surroundings():
        return wine("reg", "query", r"HKLM\SOFTWARE\Khronos", "/s").stdout, sorted(app.parent.iterdir())

    before = surroundings()
    done = windows("run", "-o", "t.cltrace", "--", app)
    assert (done.status, done.out) == (0, PRINTED), done.err
    assert windows("replay", "t.cltrace", "--on", "defective.dll", "-o", "again.cltrace").status == 0
    assert "access violation" in windows("show", "again.cltrace").out
    assert (library in before[0], surroundings()) == (True, before)


def test_the_driver_works_and_has_known_faults(windows):
    assert re.search(r"ok +HKLM.*Intel", windows("doctor").out)
    done = windows("gate")
    assert (done.status, "barrier" in done.out) == (3, True), done.out + done.err


def test_a_console_shows_a_run_without_opencl(folder):
    """In colour, with any character, and with a hint that fits Windows."""
    (ours, its), shown = os.openpty(), b""
    termios.tcsetwinsize(its, (50, 250))
    command = ["wine", PYTHON, "-m", "clverdict", "check", "--kernel", "José_Ж", "--", "cmd", "/c", "exit"]
    env = variables() | {"CLVERDICT_CACHE": dos(folder.parent / "cache"), "TERM": "xterm"}
    with open(ours, "rb", buffering=0) as screen, open(its, "wb"):
        assert subprocess.run(command, stdin=its, stdout=its, stderr=its, env=env, timeout=1200).returncode == 4
        while b"inconclusive" not in shown and select.select([screen], [], [], 60)[0]:
            shown += screen.read(1 << 16)
    for part in ("\x1b[1;33m", "José_Ж", "It may not use OpenCL.dll"):
        assert part.encode() in shown


def test_a_crash_of_the_application_is_an_exception_code(windows, app):
    done = windows("check", "--", app, "crash")
    assert (done.rules, done.report["app_status"], done.out) == ({"app-failed"}, 0xC0000005, PRINTED), done.err
    assert "exception 0xC0000005 (access violation)" in done.err


def test_no_process_is_left_behind(windows, app):
    done = windows("check", "--timeout", "1", "--", app, "orphan")
    assert (done.status, f"{app.name} (process" in done.err) == (4, True), done.err
    assert not subprocess.run(["sh", "-c", 'grep -lsF "$0" /proc/[0-9]*/maps', app], capture_output=True).stdout


@pytest.mark.parametrize(("defect", "seconds", "said"), [("crash", 300, "access violation"), ("hang", 2, "")])
def test_a_driver_that_crashes_or_hangs_is_convicted(windows, app, folder, defect, seconds, said):
    flags = ["-shared", f"-DDEFECT={defect}", f"-DREAL={json.dumps(dos(ROOT / 'bin/intelocl64.dll'))}"]
    driver = built(TESTS / "defective/windows.c", folder / "defective.dll", *flags)
    windows("record", "-o", "t.cltrace", "--", app)
    done = windows("judge", "t.cltrace", "--timeout", seconds, "--on", driver)
    assert (done.status, done.rules, said in done.out) == (3, {defect}, True), done.out + done.err


@pytest.mark.skipif(not (ROOT / "wheel").exists(), reason="the sources are being tested")
def test_the_light_install(python, app, folder):
    assert python("-m", "pip", "install", "--no-deps", "--target", "light", *ROOT.glob("wheel/*.whl")).returncode == 0
    for name in ("msgspec", "xxhash", "backports"):
        (folder / "light" / name).symlink_to(ROOT / "python/Lib/site-packages" / name)

    def light(*arguments):
        return python("-S", "-m", "clverdict", *arguments, env={"PYTHONPATH": "light"})

    assert "Intel" in light("drivers").stdout
    assert light("record", "-o", "t.cltrace", "--", app).stdout == PRINTED
    assert light("replay", "t.cltrace", "--on", "0", "-o", "again.cltrace").returncode == 0
    assert "needs the full install" in light("judge", "again.cltrace").stderr
