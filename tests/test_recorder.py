"""clverdict-record, which a customer runs with no Python, and the commands that open its file."""

import os
import random
import signal
import subprocess
import sys
import zlib

import pytest
from conftest import CASES, TESTS
from msgspec.structs import replace

from clverdict.api import calls as c
from clverdict.api.records import Ended, Includes, Opaque
from clverdict.drivers import captures, recording
from clverdict.errors import UserError
from clverdict.native import SYSTEMS, WIDTHS, recorder_path, shim_path
from clverdict.trace import file


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("for the customer") / "new"
    written = subprocess.check_output([sys.executable, "-m", "clverdict", "recorder", "-o", folder], text=True)
    assert written.splitlines() == [str(folder / "clverdict-record"), str(folder / "clverdict-record.exe")]
    for system in SYSTEMS:
        content = (folder / recorder_path(system).name).read_bytes()
        assert len(content) < 1 << 20
        assert all(shim_path(bits, system).read_bytes() in content for bits in WIDTHS)
    return folder / "clverdict-record"


@pytest.fixture
def record(recorder, pocl, tmp_path):
    """It may leave no temporary file, and no draft."""
    (temporary := tmp_path / "tëmp dir").mkdir()

    def run(*words, env=pocl, cwd=tmp_path, then=None):
        command = [recorder, "-o", tmp_path / "t.cltrace", *words]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=os.environ | env | {"TMPDIR": str(temporary)}, cwd=cwd, **pipes) as running:
            if then:
                then(running)
            out, err = running.communicate(timeout=300)
        return subprocess.CompletedProcess(command, running.returncode, out, err)

    yield run
    assert not [*temporary.glob("clverdict-*"), *tmp_path.glob("*.part")]


@pytest.fixture(scope="module")
def survivor(compiled):
    return compiled(TESTS / "programs/survivor.c")


def records(folder):
    return [list(stream) for stream in captures.read(folder / "t.cltrace")]


def test_a_customers_file_convicts_the_driver_and_every_command_opens_it(record, cli, compiled, defective, tmp_path):
    env = defective("read-tail")
    done = record(compiled(CASES / "threads/read_tail.c"), env=env, cwd=CASES / "threads")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "delivered 73728")
    judged = cli("judge", "t.cltrace", env=env)
    assert (judged.status, judged.rules) == (3, {"wrong-result"})
    shown = cli("show", "t.cltrace").out
    assert recording.this_machine().os in shown
    assert "clEnqueueReadBuffer" in shown
    assert cli("replay", "t.cltrace", "--on", "0", "-o", "again.cltrace", env=env).status == 0
    assert cli("judge", "again.cltrace", env=env).status == 3
    assert cli("reduce", "t.cltrace", "--for", "1", "-o", "bundle", env=env).status == 3
    assert (tmp_path / "bundle/repro.c").exists()


def test_it_records_what_clverdict_records(record, cli, compiled, pocl, tmp_path):
    (tmp_path / "my inc/deep").mkdir(parents=True)
    (tmp_path / "my inc/a.h").write_bytes(b'\xef\xbb\xbf # include "deep/../deep/./b.h"\r\n#define A 1\r\n')
    (tmp_path / "my inc/deep/b.h").write_text('#ifndef B\n#define B 2\n#include "../a.h"\n#include <c.h>\n#endif\n')
    (tmp_path / "c.h").write_text('#if 0\n#include "absent.h"\n#endif\n')
    (tmp_path / "k.cl").write_text("#include <a.h>\nkernel void k(global int *a) { a[15] = A + B; }")
    command = compiled(TESTS / "programs/from_file.c"), "k.cl", '-DX -I "my inc/deep/.."'
    record("--", *command)
    cli("record", "-o", "own.cltrace", "--", *command, env=pocl)
    (theirs,), (ours,) = records(tmp_path), file.read(tmp_path / "own.cltrace")

    def commands(stream):
        return [(type(one), one.number, one.status) for one in stream if isinstance(one, c.Call)]

    (includes,) = (one for one in theirs if isinstance(one, Includes))
    wanted = {bytes(path): path.read_bytes() for path in tmp_path.rglob("*.h")}
    assert ({path: data.content for path, data in includes.files.items()}, includes.missing) == (wanted, [b"absent.h"])
    assert includes in ours
    assert commands(theirs) == commands(ours)


def test_a_file_that_a_macro_names_is_missing_and_nobody_is_blamed(record, cli, compiled, tmp_path):
    (tmp_path / "a.h").write_text("#define A 1\n")
    (tmp_path / "k.cl").write_text('#define NAME "a.h"\n#include NAME\nkernel void k(global int *a) { a[15] = A; }')
    assert record(compiled(TESTS / "programs/from_file.c"), "k.cl", "-I.").stdout == "1\n"
    judged = cli("judge", "t.cltrace")
    assert (judged.status, judged.rules) == (4, {"not-judged"}), judged.out


@pytest.mark.parametrize(
    ("words", "status", "ends"),
    [
        ("exit 7", 7, [7]),
        ("abort", 134, [-6]),
        ("reuse", 0, [0]),
        ("late-child", 0, [0]),
        ("fork-and-call", 0, [0, None]),
    ],
)
def test_nothing_is_lost_however_the_program_lives(record, survivor, tmp_path, words, status, ends):
    assert record(survivor, *words.split()).returncode == status
    streams = records(tmp_path)
    assert [stream[-1] for stream in streams] == list(map(Ended, ends))
    assert not any(isinstance(one, Opaque) for stream in streams for one in stream)
    assert any(isinstance(one, c.EnqueueNDRangeKernel) and one.status == 0 for one in streams[0])


def test_what_is_missing_is_said(record, survivor, tmp_path):
    record(survivor, "no-descriptors")
    assert "lost its connection" in records(tmp_path)[0][-2].reason

    def interrupt(running):
        running.stdout.readline()
        running.send_signal(signal.SIGINT)

    assert record(survivor, "saves", then=interrupt).returncode == 2
    assert (records(tmp_path)[0][-1], (tmp_path / "saved").exists()) == (Opaque(file.CUT_OFF), True)


def test_a_binary_that_the_run_has_built_is_judged_from_its_source(record, cli, compiled, pocl, tmp_path):
    (tmp_path / "step.h").write_text("#define STEP 3\n")
    app = compiled(TESTS / "programs/keeps_binary.c")
    assert record("sh", "-c", f"{app} driver k; {app} driver k").stdout == "built\nloaded\n"
    judged = cli("judge", "t.cltrace", env=pocl | {"CLVERDICT_CACHE": str(tmp_path / "ours")})
    assert (judged.status, judged.report["coverage"]["launches_judged"]) == (0, 2), judged.out
    assert not (tmp_path / "ours/binaries").exists()


def test_a_wrong_call_loses_nothing(record, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "t.cltrace").write_bytes(file.MAGIC)
    for words, status, said in [
        (["-o", "notes.txt", "true"], 2, "is not a trace"),
        (["-o", "absent/t.cltrace", "true"], 2, "cannot write"),
        (["-o", ".", "true"], 2, "cannot write"),
        (["--verbose", "true"], 2, "no option"),
        ([], 2, "usage"),
        (["./absent"], 2, "cannot run"),
        (["true"], 4, "no OpenCL call"),
    ]:
        done = record(*words)
        assert (done.returncode, said in done.stderr) == (status, True), done.stderr
    assert ((tmp_path / "notes.txt").read_text(), (tmp_path / "t.cltrace").read_bytes()) == ("mine", file.MAGIC)


def test_damage_is_refused(record, survivor, tmp_path):
    record(survivor, "exit", "0")
    path, chance, whole = tmp_path / "t.cltrace", random.Random(5), records(tmp_path)
    content = path.read_bytes()
    for at in chance.sample(range(len(content)), 20):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :], content + b"\0"):
            path.write_bytes(damaged)
            with pytest.raises(UserError):
                captures.read(path)

    start = file.HEADER.size + 2 * captures.PIECE.size + captures.PIECE.unpack_from(content, file.HEADER.size)[0]
    launch = next(one for one in whole[0] if isinstance(one, c.EnqueueNDRangeKernel))
    forged = bytes(captures.wire.frame(replace(launch, size=[-1])))
    path.write_bytes(content[:start] + captures.PIECE.pack(len(forged), zlib.crc32(forged)) + forged + bytes(8))
    with pytest.raises(UserError, match="damaged"):
        captures.read(path)
