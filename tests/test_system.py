"""The interface of `clverdict.system`, and the front end on it. test_windows.py runs this file under Wine too."""

import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from rig import Rig

from clverdict import endings
from clverdict.api import calls as c
from clverdict.api.options import split_options
from clverdict.api.records import Ended
from clverdict.compiler import frontend
from clverdict.compiler.target import parse_options
from clverdict.drivers.worker import Library, run_worker
from clverdict.reference.pages import LARGE, Pages
from clverdict.reference.profile import Profile, own_device
from clverdict.system import console, processes

TARGET = Profile(own_device(64)).target
SLEEPER = [sys.executable, "-Ic", "import time; print(flush=True); time.sleep(100)"]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return met


def test_large_ranges_are_filled_to_the_byte():
    pages, size = Pages(3 * LARGE), 2 * LARGE
    pages.set_all_bits(5, size)
    pages.clear(7, LARGE + 1)
    assert bytes(pages.view) == bytes(5) + b"\xff" * 2 + bytes(LARGE + 1) + b"\xff" * (LARGE - 3) + bytes(LARGE - 5)


def test_the_null_device_is_no_terminal():
    with open(os.devnull, "w") as nowhere:
        assert (console.is_terminal(nowhere), console.takes_escapes(nowhere)) == (False, False)


def test_a_family_keeps_track_of_an_orphan_and_ends_it():
    family, mark = processes.Family(("FAMILY", str(os.getpid()))), {"FAMILY": str(os.getpid())}
    parent = f"import subprocess; subprocess.Popen({SLEEPER!r}, stdout=subprocess.PIPE).stdout.read(1)"
    assert family.start([sys.executable, "-Ic", parent], os.environ | mark).wait() == 0
    (orphan,) = (one.pid for one in family.members() if "python" in one.name)
    family.stop([orphan])
    family.close()
    assert eventually(lambda: processes.has_ended(orphan))


def test_a_process_is_described_and_its_killing_is_no_crash(tmp_path):
    (folder := tmp_path / "é è").mkdir()
    variables = os.environ | {"NOTE": "ü=1"}
    with subprocess.Popen([*SLEEPER, "two words"], cwd=folder, env=variables, stdout=subprocess.PIPE) as child:
        child.stdout.read(1)
        found = processes.details(child.pid)
        processes.kill([child.pid])
    assert (found.arguments[-1], found.variables["NOTE"], folder.samefile(found.folder)) == ("two words", "ü=1", True)
    assert (endings.is_abnormal(child.returncode), endings.is_crash(child.returncode)) == (True, False)


def test_a_worker_may_end_before_its_next_call_is_written():
    records, has_ended = [], threading.Event()

    def emit(record):
        records.append(record)
        if isinstance(record, Ended):
            has_ended.set()

    def feed(_):
        has_ended.wait()
        yield c.Finish(1)

    said = run_worker(Library("no such driver"), 0, feed, emit, lambda _: 60)
    assert (records[-1], "no such device" in said) == (Ended(2), True)


@pytest.mark.parametrize(
    ("directory", "top", "options", "include"),
    [
        ("/é a/b", "/é a", "-I ../sub", '"a.h"'),
        ("/b", "/é a", "", '"/é a/sub/a.h"'),
        ("C:\\é a\\b", "C:/é a", "", '"..\\SUB\\a.h"'),
        ("D:\\b", "C:/é a", '-I "C:\\é a\\sub\\"', "<a.h>"),
        ("D:\\b", "C:/é a", "", '"c:\\é a\\sub\\a.h"'),
        ("D:\\b", "C:/a", '-DHEADER=\\"C:/a/sub/a.h\\"', "HEADER"),
        ("\\\\host\\share\\b", "//host/share", "-I \\\\host\\share\\sub", "<a.h>"),
    ],
)
def test_includes_of_either_system_are_found_and_named(directory, top, options, include):
    files = ((f"{top}/sub/a.h", b'#include "../b.h"\r\n'), (f"{top}/b.h", b"\r\nint f(void) { return nothing; }"))
    words = parse_options(split_options(options.encode()))
    source = frontend.Source(f"#include {include}\n".encode(), words, directory, files)
    (error,) = frontend.compile_source(source, TARGET).diagnostics
    assert (error.file.lower().startswith(top.lower()), error.line) == (True, 2), error
    assert source.line_of(error.file, 2) == "int f(void) { return nothing; }"


def test_long_options_with_any_character_reach_the_compiler():
    macros = (*(f"-DM{number}={number}" for number in range(4000)), '-DTEXT="é\\\\ \\" @x"')
    source = frontend.Source(b"M3999 TEXT", parse_options(macros))
    assert frontend.preprocess(source, TARGET).split("\n")[-2] == '3999 "é\\\\ \\" @x"'


@pytest.mark.parametrize("tier", ["fast", "gangs"])
def test_the_largest_frame_fits_the_stack(tier):
    """A thread of Python has 2 MB on Windows, where each of its pages must be touched in turn."""
    arrays = "".join(f"uint p{n}[4096]; p{n}[i] = p{n}[4095 - i] = {n}; sum += p{n}[a[i]];" for n in range(16))
    rig = Rig(
        f"kernel void k(global uint *a) {{ uint i = get_global_id(0), sum = 0; {arrays} a[i] = sum; }}", tier=tier
    )
    assert rig.run("k", [values := np.arange(64, dtype="u4")], 64, 16) == []
    assert set(values) == {sum(range(16))}
