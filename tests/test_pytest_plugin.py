"""`pytest --clverdict` fails the very test that caused a finding."""

import os
import re
import subprocess
import sys
import time
from importlib.metadata import entry_points
from xml.etree import ElementTree

import pytest
from conftest import CASES

CONFTEST = """
import numpy as np, pyopencl as cl, pytest

CONTEXT = cl.create_some_context(interactive=False)
QUEUE = cl.CommandQueue(CONTEXT)
PROGRAM = cl.Program(CONTEXT, '''
kernel void fill(global int *out) { out[get_global_id(0)] = get_global_id(0); }
kernel void same(global int *out) { out[0] = 1; }
kernel void excused(global int *out) { out[get_global_id(0) + 1] = 1; }
''').build()
KERNELS = {name: cl.Kernel(PROGRAM, name) for name in ("fill", "same", "excused")}
BUFFER = cl.Buffer(CONTEXT, cl.mem_flags.READ_WRITE, 4 * 8)

def launch(name, size):
    KERNELS[name](QUEUE, (size,), (1,), BUFFER)

def read():
    cl.enqueue_copy(QUEUE, out := np.empty(8, np.int32), BUFFER)
    return list(out)

@pytest.fixture
def bad_setup():
    launch("fill", 9)

@pytest.fixture
def bad_teardown():
    yield
    launch("fill", 9)
"""
SUITE = """
import subprocess, sys, unittest, pytest
from conftest import CONTEXT, launch, read

def test_first():
    launch("fill", 8)
    assert read() == list(range(8)) and "clverdict" in CONTEXT.devices[0].platform.name

def test_overrun():
    launch("fill", 9)
    read()

def test_same_overrun():
    launch("fill", 9)
    read()

def test_unfinished():
    for _ in range(3):
        launch("fill", 9)

def test_bystander():
    launch("fill", 8)
    assert read() == list(range(8))

def test_fails_too():
    launch("fill", 9)
    assert 1 == 2

def test_skips():
    launch("fill", 9)
    pytest.skip()

def test_setup(bad_setup): pass

def test_teardown(bad_teardown): pass

@pytest.mark.clverdict_ignore("out-of-bounds")
def test_marked():
    launch("fill", 9)

@pytest.mark.clverdict_ignore("data-race")
def test_marked_otherwise():
    launch("fill", 9)

def test_suppressed():
    launch("excused", 8)

def test_warns():
    launch("same", 8)

def test_child():
    subprocess.run([sys.executable, "-c", "from conftest import *; launch('fill', 9)"], check=True)

class TestOldStyle(unittest.TestCase):
    def test_unittest(self):
        launch("fill", 9)

def test_last():
    launch("fill", 8)
"""
FAILING = {"overrun", "same_overrun", "unfinished", "fails_too", "skips", "marked_otherwise", "child", "unittest"}
PASSING = {"first", "bystander", "marked", "suppressed", "warns", "last"}


@pytest.fixture
def suite(tmp_path, pocl):
    """Writes the files and runs pytest on them. Gives the process, and each test's failure or error, if it has one."""
    (temporary := tmp_path / "tmp").mkdir()

    def run(files, *arguments):
        for name, text in ({"pyproject.toml": ""} | files).items():
            (tmp_path / name).write_text(text)
        variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "TMPDIR": str(temporary), "PYOPENCL_CTX": "portable"}
        command = [sys.executable, "-m", "pytest", "-p", "clverdict", "--strict-markers", "--junitxml=out.xml"]
        done = subprocess.run(
            [*command, *arguments], cwd=tmp_path, env=os.environ | pocl | variables, capture_output=True, text=True
        )
        cases = ElementTree.parse(tmp_path / "out.xml").iter("testcase") if (tmp_path / "out.xml").exists() else ()
        return done, {case.get("name").removeprefix("test_"): next(iter(case), None) for case in cases}

    yield run
    deadline = time.monotonic() + 10
    while list(temporary.glob("clverdict-*")):
        assert time.monotonic() < deadline, "the reference outlives pytest"
        time.sleep(0.05)


def test_the_plugin_is_installed():
    assert entry_points(group="pytest11")["clverdict"].value == "clverdict.pytest_plugin"


@pytest.mark.parametrize("arguments", [(), ("-p", "xdist", "-n", "2")], ids=["alone", "xdist"])
def test_each_finding_fails_its_own_test(suite, arguments):
    files = {"conftest.py": CONFTEST, "test_it.py": SUITE, "known.txt": "out-of-bounds excused\n"}
    files["pyproject.toml"] = '[tool.clverdict]\nsuppressions = ["known.txt"]\n'
    done, results = suite(files, "--clverdict", *arguments)
    expected = dict.fromkeys(FAILING, "failure") | dict.fromkeys(PASSING) | {"setup": "error", "teardown": "error"}
    assert {name: getattr(result, "tag", None) for name, result in results.items()} == expected, done.stdout
    assert all("error[out-of-bounds]" in result.text for result in results.values() if result is not None)
    assert "assert 1 == 2" in results["fails_too"].text
    assert "OpenCLWarning: warning[data-race]" in done.stdout
    assert "clverdict: 10 errors, 1 warning on the reference" in done.stdout
    assert (done.returncode, done.stderr) == (1, "")


def test_a_baseline_of_all_workers_lets_only_new_faults_fail_and_pools_hide_none(suite):
    old = "from conftest import launch\ndef test_overrun(): launch('fill', 9)\ndef test_other(): launch('excused', 8)\n"
    files = {"conftest.py": CONFTEST, "test_old.py": old}
    assert suite(files, "--clverdict", "--clverdict-json=known.json", "-p", "xdist", "-n", "2")[0].returncode == 1
    files["test_new.py"] = (
        f"import runpy\ndef test_pool(): runpy.run_path({str(CASES / 'field/pool_hides_overrun.py')!r})"
    )
    done, results = suite(files, "--clverdict", "--clverdict-baseline=known.json")
    assert re.findall(r"error\[(\S+)]", results.pop("pool").text) == ["out-of-bounds", "uninitialized"]
    assert results == {"overrun": None, "other": None} and "2 hidden by the baseline" in done.stdout


def test_a_fault_during_import_belongs_to_the_module(suite):
    faulty = "from conftest import launch\nlaunch('fill', 9)\ndef test_never(): pass\n"
    files = {"conftest.py": CONFTEST, "test_a.py": faulty, "test_b.py": "def test_fine(): pass\n"}
    _, results = suite(files, "--clverdict", "--continue-on-collection-errors")
    assert "out-of-bounds" in results.pop("a").text
    assert results == {"fine": None}


def test_a_kernel_that_never_ends_fails_each_test_that_launches_it(suite):
    tests = """
import pyopencl as cl, pytest
from conftest import BUFFER, CONTEXT, QUEUE
SPIN = cl.Program(CONTEXT, "kernel void spin(global int *p) { for (ulong i = 1; i; i++) *p = i; }").build().spin

@pytest.mark.parametrize("turn", [1, 2])
def test_spin(turn):
    SPIN(QUEUE, (1,), None, BUFFER)
"""
    files = {"conftest.py": CONFTEST, "test_it.py": tests, "pyproject.toml": "[tool.clverdict]\ntimeout = 0.3\n"}
    _, results = suite(files, "--clverdict")
    assert ["does not end within 0.3 s" in result.text for result in results.values()] == [True, True]


def test_without_the_flag_it_loads_and_changes_nothing(suite):
    test = """
import os, sys
def test_it():
    assert "CLVERDICT_SESSION" not in os.environ
    assert not {"msgspec", "numpy", "clverdict.settings", "clverdict.pytest_checks"} & set(sys.modules)
"""
    done, results = suite({"test_it.py": test})
    assert results == {"it": None}
    assert "on the reference" not in done.stdout


def test_it_says_when_nothing_was_checked(suite):
    done, _ = suite({"test_it.py": "def test_it(): pass"}, "--clverdict")
    assert done.returncode == 0
    assert "nothing was checked" in done.stdout


@pytest.mark.parametrize(("line", "words"), [("timout = 3", "timout"), ('like = "gone.cltrace"', "gone.cltrace")])
def test_a_wrong_setting_is_a_usage_error(suite, line, words):
    done, _ = suite({"pyproject.toml": f"[tool.clverdict]\n{line}\n"}, "--clverdict")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert words in done.stderr
