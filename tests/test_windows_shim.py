"""The shim in place of OpenCL.dll, and clverdict-record.exe, under Wine. tests/windows/run runs this file.

Those of 32 bits need a Wine of their own: run tests/windows/fetch-32-bit.sh FOLDER, and set CLVERDICT_TEST_WINE_32.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import CASES, TESTS
from test_loans import STORIES
from windows_rig import COMPILERS_VARIABLES, PYTHON, ROOT, built, dos, wine

from clverdict.api import calls as c
from clverdict.api.records import Ended, Includes, Opaque, PassedOn, Process, Site
from clverdict.drivers import captures, session
from clverdict.native import build, generate, recorder_path

pytestmark = pytest.mark.skipif(not PYTHON.exists(), reason="tests/windows/run runs these")
NARROW = Path(os.environ.get("CLVERDICT_TEST_WINE_32", "/nonexistent"))
needs_32_bits = pytest.mark.skipif(not NARROW.exists(), reason="CLVERDICT_TEST_WINE_32 is not set")
LOADER = ROOT / "prefix/drive_c/windows/system32/opencl.dll"
CONVENTIONS = "event 0\nbuilt\nnull -38 -30\n"


@pytest.fixture(scope="module")
def reacher(tmp_path_factory):
    return built(TESTS / "programs/standing_in.c", tmp_path_factory.mktemp("programs") / "reach.exe")


@pytest.fixture
def record(tmp_path):
    """Runs clverdict-record.exe, and gives its result and each process's records. It may leave nothing else."""
    (home := tmp_path / "José's 文件").mkdir()
    recorder = Path(shutil.copy(recorder_path("windows"), home))

    def run(*command, cwd=tmp_path, env=None):
        done = wine(recorder, "-o", home / "t.cltrace", *command, cwd=cwd, env={"WINETEMP": dos(home)} | (env or {}))
        assert {path.name for path in home.iterdir()} <= {recorder.name, "t.cltrace"}
        has_written = "wrote" in done.stderr
        return done, [list(stream) for stream in captures.read(home / "t.cltrace")] if has_written else []

    run.trace = home / "t.cltrace"
    return run


def python(*arguments, cwd, env=None):
    own = {"CLVERDICT_CACHE": dos(Path(os.environ["CLVERDICT_CACHE"]).with_name("of windows"))}
    return wine(PYTHON, *arguments, cwd=cwd, env=own | (env or {}))


def check(*command, **options):
    return python("-m", "clverdict", "check", "--", *command, **options)


def launches(streams):
    return [sum(isinstance(one, c.EnqueueNDRangeKernel) and one.status == 0 for one in stream) for stream in streams]


def test_every_way_to_a_loader_leads_to_the_shim(record, reacher, tmp_path):
    copies = [Path(shutil.copy(LOADER, tmp_path / name)) for name in ("OpenCL.dll", "opencl-0123abcd.dll")]
    ways = ["OpenCL.dll", r"C:\windows\system32\opencl.dll", *map(dos, copies)]
    (tmp_path / "all.bat").write_text("".join(f'@"{dos(reacher)}" load "{way}"\r\n' for way in ways))
    before = {path: hashlib.sha256(path.read_bytes()).digest() for path in [LOADER, *copies]}
    done, streams = record("all.bat")
    assert (done.returncode, launches(streams)) == (0, [1, 1, 1, 1]), done.stderr
    assert not any(isinstance(one, Opaque) for stream in streams for one in stream)
    assert before == {path: hashlib.sha256(path.read_bytes()).digest() for path in before}


def test_a_child_is_followed_after_its_parent_has_ended(record, reacher):
    done, streams = record(reacher, "leave", f"{dos(reacher)} load OpenCL.dll")
    assert (done.returncode, launches(streams)) == (0, [1])


def test_a_child_with_an_environment_of_its_own_runs_as_without_us(record, reacher):
    done, _ = record(reacher, "alone", f"{dos(reacher)} load kernel32.dll")
    assert (done.returncode, "no OpenCL call" in done.stderr) == (4, True)


def test_a_driver_that_is_reached_past_the_shim_is_not_passed_over(record, reacher, tmp_path):
    linked_in = Path(shutil.copy(LOADER, tmp_path / "engine.dll"))
    (tmp_path / "both.bat").write_text(
        f"@{dos(reacher)} conventions OpenCL.dll\r\n@{dos(reacher)} load {dos(linked_in)}\r\n"
    )
    done = check("cmd", "/c", "both.bat", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (4, CONVENTIONS + "gl 1\nrelease 0\n"), done.stderr
    assert session.BYPASSED in " ".join(done.stderr.split())

    _, (_, unseen) = record("both.bat")
    assert Opaque(session.BYPASSED) in unseen
    done, _ = record(reacher, "load", linked_in)
    assert (done.returncode, "linked in" in done.stderr) == (4, True)
    done = python("-m", "clverdict", "record", "-o", "t.cltrace", "--", reacher, "load", linked_in, cwd=tmp_path)
    assert f"the trace is incomplete: {session.BYPASSED}" in done.stderr


def test_the_files_that_a_build_includes_are_recorded(record, cli, tmp_path):
    app = built(TESTS / "programs/from_file.c", tmp_path / "app.exe")
    (tmp_path / "my inc/deep").mkdir(parents=True)
    (tmp_path / "my inc/a.h").write_text('#include "deep\\b.h"\r\n')
    (tmp_path / "my inc/deep/b.h").write_text("#define B 2\r\n")
    (tmp_path / "k.cl").write_text("#include <a.h>\r\nkernel void k(global int *a) { a[15] = B; }")
    done, (stream,) = record(app, "k.cl", f'-I "{dos(tmp_path)}\\my inc"')
    (includes,) = (one for one in stream if isinstance(one, Includes))
    assert (done.stdout, stream[-1]) == ("2\n", Ended(0))
    assert list(includes.files) == [f"Z:{tmp_path}/my inc/{name}".encode() for name in ("a.h", "deep/b.h")]
    assert cli("judge", record.trace).status == 0


LENDING = """
import clverdict, json, sys
def rules(*words):
    findings = clverdict.check(["lender.exe", *words]).findings
    return sorted({one.rule for one in findings if one.rule != "leak" and one.severity != "note"})
print("\\n" + json.dumps({"all": rules("all", "right")} | {story: rules(story, "wrong") for story in sys.argv[1:]}))
"""


def test_the_hosts_use_of_lent_memory_is_seen(tmp_path):
    built(TESTS / "programs/lender.c", tmp_path / "lender.exe", "-O0", "-fno-sanitize=all")
    stories = ["read_after_unmap", "write_after_unmap", "pitch_ignored", "destination_read_early", "svm_not_mapped"]
    done = python("-c", LENDING, *stories, cwd=tmp_path)
    assert json.loads(done.stdout.splitlines()[-1]) == {"all": []} | {name: [STORIES[name][0]] for name in stories}


# 32 bits


def narrow(source, made, *flags):
    compiler = [sys.executable, "-m", "ziglang", "cc", "-target", "x86-windows-gnu", "-w", "-O1", "-s"]
    folders = [f"-I{folder}" for folder in (made.parent, TESTS / "windows/posix", CASES)]
    subprocess.run([*compiler, *folders, source, *flags, "-o", made], check=True, env=COMPILERS_VARIABLES)
    return made


@pytest.fixture(scope="module")
def of_32_bits(tmp_path_factory):
    """A folder with a loader, a sound and a defective driver, and two programs; and the variables to run them with."""
    folder = tmp_path_factory.mktemp("32 bits")
    (folder / "CL").symlink_to("/usr/include/CL")
    words = {
        call: sum(2 if ctype == "uint64_t" else 1 for ctype in generate.FUNCTION_OF[call].arguments.values())
        for call in generate.DISPATCHED
    }
    (folder / "calls.h").write_text("".join(f"CALL(cl{call.__name__}, {call.slot}, {words[call]})\n" for call in words))
    of_loaders = "clGetPlatformIDs@12\nclGetExtensionFunctionAddress@4\nclGetExtensionFunctionAddressForPlatform@8\n"
    decorated = of_loaders + "".join(f"cl{call.__name__}@{4 * count}\n" for call, count in words.items())
    (folder / "imports.def").write_text(f"LIBRARY OpenCL.dll\nEXPORTS\n{decorated}")
    (folder / "loader.def").write_text("EXPORTS\n" + "".join(f"{name.split('@')[0]}\n" for name in decorated.split()))
    (folder / "driver.def").write_text("EXPORTS\nclGetExtensionFunctionAddress\n")
    dlltool = [sys.executable, "-m", "ziglang", "dlltool", "-m", "i386", "-k", "-d", "imports.def", "-l", "imports.lib"]
    subprocess.run(dlltool, cwd=folder, check=True)

    narrow(TESTS / "windows/narrow/loader.c", folder / "OpenCL.dll", "-shared", folder / "loader.def")
    aligned = "-mstack-alignment=16", "-mstackrealign"  # for the code of Linux
    narrow(TESTS / "windows/narrow/bridge.c", folder / "bridge.dll", "-shared", folder / "driver.def", *aligned)
    stdcall = "-Xclang", "-fdefault-calling-conv=stdcall", "-DSIGKILL=SIGABRT"
    narrow(TESTS / "defective/defective.c", folder / "defective.dll", "-shared", folder / "driver.def", *stdcall)
    narrow(TESTS / "programs/standing_in.c", folder / "reach.exe")
    build.allow_large_addresses(narrow(CASES / "threads/read_tail.c", folder / "read_tail.exe", folder / "imports.lib"))
    shutil.copy(CASES / "threads/read_tail.cl", folder)
    (folder / "pocl.icd").write_text("libpocl.so.2\n")
    yield (
        folder,
        {
            "PATH": f"{NARROW / 'usr/lib/wine'}:{os.environ['PATH']}",
            "WINEPREFIX": str(NARROW / "prefix"),
            "LD_LIBRARY_PATH": f"{NARROW / 'usr/lib/i386-linux-gnu'}:{NARROW / 'lib/i386-linux-gnu'}",
            "OCL_ICD_VENDORS": str(folder / "pocl.icd"),
            "OCL_ICD_FILENAMES": dos(folder / "defective.dll"),
            "DEFECTIVE_INNER": dos(folder / "bridge.dll"),
        },
    )
    subprocess.run([NARROW / "usr/lib/wine/wineserver", "-k"], env={"WINEPREFIX": str(NARROW / "prefix")})


@needs_32_bits
def test_the_first_story_as_it_happened(of_32_bits, record, cli):
    folder, env = of_32_bits
    faulty = env | {"DEFECT": "read-tail"}
    assert wine(folder / "read_tail.exe", cwd=folder, env=faulty).stdout.startswith("delivered 73728")

    done = python("-m", "clverdict", "run", "--json", "report.json", "--", "read_tail.exe", cwd=folder, env=faulty)
    assert (done.returncode, "3,072 bytes" in done.stderr) == (3, True), done.stderr
    assert json.loads((folder / "report.json").read_bytes())["findings"][0]["steady"]  # the 32-bit worker shows it too

    for defect, status in (("read-tail", 3), ("none", 0)):
        _, (stream,) = record(folder / "read_tail.exe", cwd=folder, env=env | {"DEFECT": defect})
        assert (type(stream[0]), stream[0].word_bits, cli("judge", record.trace).status) == (Process, 32, status)
        assert next(one for one in stream if isinstance(one, Site)).native[0][0].endswith(b"read_tail.exe")


@needs_32_bits
def test_check_needs_no_loader(of_32_bits, tmp_path):
    folder, env = of_32_bits
    for name in ("read_tail.exe", "read_tail.cl"):
        shutil.copy(folder / name, tmp_path)
    done = check("read_tail.exe", cwd=tmp_path, env=env)
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "delivered 76800"), done.stderr


@needs_32_bits
def test_a_reproducer_of_32_bits(of_32_bits, cli, compiled, defective, tmp_path):
    folder, env = of_32_bits
    linux, story = defective("read-tail"), CASES / "threads/read_tail.c"
    cli("record", "-o", tmp_path / "t.cltrace", "--", compiled(story), cwd=story.parent, env=linux)
    assert cli("reduce", "t.cltrace", "-o", "bundle", env=linux).status == 3
    build.allow_large_addresses(narrow(tmp_path / "bundle/repro.c", folder / "repro.exe", folder / "imports.lib"))
    runs = (wine(folder / "repro.exe", cwd=folder, env=env | {"DEFECT": one}) for one in ("read-tail", "none"))
    assert [done.returncode for done in runs] == [1, 0]


@needs_32_bits
def test_children_of_the_other_width_are_followed(of_32_bits, reacher, tmp_path):
    folder, env = of_32_bits
    wide, slim = dos(reacher), dos(folder / "reach.exe")
    for parent, child in ((wide, slim), (slim, wide)):
        done = check(parent, "start", f'"{child}" load OpenCL.dll', cwd=tmp_path, env=env)
        assert (done.returncode, "error[out-of-bounds]" in done.stderr) == (1, True), done.stderr


@needs_32_bits
def test_stdcall_is_kept_by_callbacks_refusals_and_unknown_functions(of_32_bits, record, tmp_path):
    folder, env = of_32_bits
    done = check(folder / "reach.exe", "conventions", "OpenCL.dll", cwd=tmp_path, env=env)
    assert (done.returncode, done.stdout) == (0, CONVENTIONS + "gl 1\nrelease 0\n"), done.stderr

    done, (stream,) = record(
        folder / "reach.exe", "extension", "OpenCL.dll", env=env | {"OCL_ICD_FILENAMES": dos(folder / "bridge.dll")}
    )
    assert (done.returncode, done.stdout) == (0, "sum 5050\n")
    assert sum(isinstance(one, PassedOn) for one in stream) == 101
