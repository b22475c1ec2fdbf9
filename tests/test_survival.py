"""Whatever the application, the user or the disk does: nothing hangs, nothing is left, and the recording opens."""

import contextlib
import json
import os
import resource
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from clverdict import cache
from clverdict.api import calls as c
from clverdict.api.records import HANDLE_DESPITE_ERROR, Ended, Opaque
from clverdict.drivers import discovery, worker
from clverdict.system.posix.processes import kill_with_descendants
from clverdict.trace import file

both = pytest.mark.parametrize("job", ["check", "run"])


def processes_with(folder):
    """Those whose environment names the folder: they descend from this test."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if b"TMPDIR=" + bytes(folder) in (process / "environ").read_bytes():
                found[int(process.name)] = (process / "cmdline").read_bytes()
    return found


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return met


@pytest.fixture(scope="module")
def app(compiled):
    return compiled(Path(__file__).parent / "programs/survivor.c")


@pytest.fixture
def env(tmp_path, pocl):
    """Fails the test if a process or a temporary file outlives it."""
    (scratch := tmp_path / "scratch").mkdir()
    yield pocl | {"TMPDIR": str(scratch)}
    eventually(lambda: not processes_with(scratch), 5)
    for pid in (left := processes_with(scratch)):
        os.kill(pid, signal.SIGKILL)
    assert not left
    assert not list(scratch.iterdir())


@pytest.fixture
def spawn(env, tmp_path):
    def start(*arguments, **more):
        command = [sys.executable, "-m", "clverdict", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=os.environ | env | more, cwd=tmp_path, text=True, **pipes)

    return start


def launches(stream):
    return sum(isinstance(record, c.EnqueueNDRangeKernel) for record in stream)


@both
@pytest.mark.parametrize(
    "mode",
    ["fork-first", "fork", "exec plain", "pending", "threads", "lister", "reuse", "late-child", "killed-child idle"],
)
def test_a_valid_application_is_clean_however_it_lives(cli, env, app, job, mode):
    done = cli(job, "--", app, *mode.split(), env=env)
    assert (done.status, done.rules, done.report["app_status"]) == (0, set(), 0), done.err


@both
@pytest.mark.parametrize("mode", ["reuse", "late-child"])
def test_a_fault_is_found_where_a_process_could_get_lost(cli, env, app, job, mode):
    done = cli(job, "--", app, mode, "overrun", env=env)
    assert (done.status, done.rules, done.report["app_status"]) == (1, {"out-of-bounds"}, 0), done.err


@both
def test_a_process_that_cannot_reconnect_is_not_judged(cli, env, app, job):
    done = cli(job, "--", app, "no-descriptors", env=env)
    assert (done.status, done.rules, done.report["app_status"]) == (4, {"not-judged"}, 0)
    assert "lost its connection" in done.err


@both
def test_a_child_that_is_killed_in_a_call_is_not_judged(cli, env, app, job):
    done = cli(job, "--timeout", "2", "--", app, "killed-child", "spin", env=env)
    assert (done.status, done.rules, done.report["app_status"]) == (4, {"not-judged"}, 0), done.err


@both
@pytest.mark.parametrize(("helper", "status"), [("sleep 4", 4), ("setsid sleep 4", 0), ("sleep 0.3", 0)])
def test_what_outlives_the_command_is_named_unless_it_is_a_daemon(cli, env, app, job, helper, status):
    done = cli(job, "--timeout", "1", "--", "sh", "-c", f'"$0" plain; {helper} >&- 2>&- &', app, env=env)
    assert (done.status, "sleep (process" in done.err) == (status, bool(status)), done.err


@both
def test_calls_on_inherited_objects_are_not_judged(cli, env, app, job):
    done = cli(job, "--", app, "fork-and-call", env=env)
    assert (done.status, done.rules, done.report["app_status"]) == (4, {"not-judged"}, 0)
    assert "forked" in done.err


@both
@pytest.mark.parametrize(
    ("mode", "status", "said"),
    [("exit 7", 7, "exited with status 7"), ("signal 9", -9, "SIGKILL"), ("signal 40", -40, "signal 40")],
)
def test_an_application_that_fails_is_reported_as_such(cli, env, app, job, mode, status, said):
    done = cli(job, "--", app, *mode.split(), env=env)
    assert (done.rules, done.report["app_status"]) == ({"app-failed"}, status)
    assert done.status not in (0, 2, 3)
    assert said in done.errors[0]["message"]


def test_a_crash_in_the_applications_own_code_is_not_the_drivers(cli, env, app):
    done = cli("run", "--", app, "abort", env=env)
    assert done.status not in (0, 2, 3)
    assert "SIGABRT" in done.err


@pytest.mark.parametrize(
    ("mode", "status", "processes"),
    [
        ("signal 9", 137, [(3, -9)]),
        ("pending", 0, [(203, 0)]),
        ("threads", 0, [(243, 0)]),
        ("fork-first", 0, [(3, None), (3, 0)]),
        ("exec exit 5", 5, [(3, None), (3, 5)]),
    ],
)
def test_a_recording_holds_every_call_of_every_process(cli, env, app, tmp_path, mode, status, processes):
    assert cli("record", "-o", "t.cltrace", "--", app, *mode.split(), env=env).status == status
    streams = [list(stream) for stream in file.read(tmp_path / "t.cltrace")]
    assert [(launches(stream), stream[-1]) for stream in streams] == [(count, Ended(end)) for count, end in processes]


@pytest.mark.parametrize("job", ["check", "run", "record -o t.cltrace"])
def test_streams_and_arguments_pass_through(cli, env, app, job):
    done = cli(*job.split(), "--", app, "echo", "two words", "", "--json", "--", "é", env=env, input="in\nput")
    assert (done.status, done.out) == (0, "[two words][][--json][--][é]in\nput")
    assert done.err.startswith("to standard error\n")


@both
def test_a_missing_command_is_a_wrong_call(cli, env, job):
    done = cli(job, "--", "./missing", env=env)
    assert (done.status, done.err) == (2, "clverdict: cannot run ./missing: No such file or directory\n")


@both
def test_a_kernel_that_never_ends_accuses_no_driver(cli, env, app, job):
    done = cli(job, "--timeout", "0.5", "--", app, "spin", env=env)
    assert done.status in (1, 4)
    assert any(one["kernel"] == "spin" and "--timeout" in one["message"] for one in done.errors)


def when_ready(process):
    assert select.select([process.stdout], [], [], 60)[0]
    assert process.stdout.readline() == "ready\n"
    return process


@pytest.mark.parametrize(
    ("job", "mode", "number", "status"),
    [
        ("check", "sleep overrun", signal.SIGINT, 1),
        ("check --app-status", "spin", signal.SIGTERM, 4),
        ("run --timeout 2 -o t.cltrace", "spin", signal.SIGHUP, 4),
        ("run", "sleep", signal.SIGTERM, 4),
        ("run", "sleep overrun", signal.SIGINT, 1),
    ],
)
def test_an_interrupt_ends_everything_and_keeps_the_findings(spawn, app, tmp_path, job, mode, number, status):
    reports = ["--json", "r.json", "--html", "r.html", "--sarif", "r.sarif", "--junit", "r.xml"]
    process = when_ready(spawn(*job.split(), *reports, "--", "sh", "-c", '"$0" "$@"; sleep 1000', app, *mode.split()))
    process.send_signal(number)
    process.send_signal(number)  # as `timeout` does
    said = process.communicate(timeout=60)[1]
    assert (process.returncode, "was interrupted" in said, "out-of-bounds" in said) == (status, True, status == 1), said
    assert all((tmp_path / name).stat().st_size for name in reports[1::2])
    assert json.loads((tmp_path / "r.json").read_text())["coverage"]["launches"] >= 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_recording_that_is_cut_off_opens(cli, env, spawn, app, tmp_path, number):
    def is_written():
        return (tmp_path / "t.cltrace").exists() and launches(file.read(tmp_path / "t.cltrace")[0]) == 3

    process = when_ready(spawn("record", "-o", "t.cltrace", "--", app, "idle"))
    assert number == signal.SIGINT or eventually(is_written)
    process.send_signal(number)
    assert process.wait(30) == (2 if number == signal.SIGINT else -number)
    if number == signal.SIGKILL:  # nothing could clean up
        kill_with_descendants(processes_with(Path(env["TMPDIR"])))
        shutil.rmtree(*Path(env["TMPDIR"]).iterdir())
    judged = cli("judge", "t.cltrace", env=env)
    assert (is_written(), judged.status, "cut off" in judged.out) == (True, 4, True)


def test_an_interrupted_application_may_save_its_work(spawn, app, tmp_path):
    (process := when_ready(spawn("check", "--", app, "saves"))).send_signal(signal.SIGINT)
    assert (process.wait(30), (tmp_path / "saved").exists()) == (4, True)


def test_a_fault_is_told_while_the_application_goes_on(spawn, app):
    process = when_ready(spawn("check", "--", app, "idle", "overrun"))
    assert select.select([process.stderr], [], [], 60)[0]
    line = process.stderr.readline()
    assert (process.poll(), line.startswith("error[out-of-bounds]")) == (None, True), line
    process.terminate()
    assert process.wait(30) == 1


def test_an_interrupt_ends_a_build(env, spawn, app):
    process = spawn("check", "--", app, "slow-build")
    assert eventually(lambda: any(b"-cc1" in line for line in processes_with(Path(env["TMPDIR"])).values()))
    process.terminate()
    assert ("was interrupted" in process.communicate(timeout=30)[1], process.returncode) == (True, 4)


def test_a_disk_that_fills_leaves_a_trace_that_opens(cli, env, app, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8 << 20, 8 << 20))

    done = cli("record", "-o", "t.cltrace", "--", app, "noise", env=env, preexec_fn=limit)
    assert (done.status, done.err) == (2, "clverdict: t.cltrace: File too large\n")
    records = list(file.read(tmp_path / "t.cltrace")[0])
    assert (launches(records), records[-1]) == (3, Opaque(file.CUT_OFF))
    assert cli("judge", "t.cltrace", env=env).status == 4


@pytest.mark.parametrize("job", ["record", "run"])
def test_a_disk_that_is_full_is_said_plainly(cli, env, app, job):
    done = cli(job, "-o", "/dev/full", "--", app, "plain", env=env)
    assert (done.status, done.err) == (2, "clverdict: /dev/full: No space left on device\n")


def test_runs_share_a_cache_and_mend_it(spawn, app, tmp_path):
    folder = tmp_path / "shared"

    def statuses(count):
        runs = [spawn("check", "--", app, "plain", CLVERDICT_CACHE=str(folder)) for _ in range(count)]
        return [(run.communicate(timeout=120), run.returncode)[1] for run in runs]

    assert statuses(2) == [0, 0]
    entries = sorted(path for path in folder.rglob("*") if path != folder / "binaries")
    assert len(entries) > 2
    assert all(entry.is_file() for entry in entries)
    damaged = {entry: entry.read_bytes()[:-1] for entry in entries}
    for entry, content in damaged.items():
        entry.write_bytes(content)
    assert statuses(1) == [0]
    assert all(entry.read_bytes() != content for entry, content in damaged.items())


@pytest.mark.parametrize("damage", [lambda _: b"", lambda good: good[:-1] + b"?", lambda good: good * 2])
def test_a_damaged_cache_entry_is_made_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("CLVERDICT_CACHE", str(tmp_path))
    cache.cached("key", str, lambda: "first")
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [cache.cached("key", str, lambda made=made: made) for made in ("second", "third")] == ["second", "second"]
    assert cache.cached("key", int, lambda: 5) == 5


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CLVERDICT_CACHE", str(tmp_path / "file/cache"))
    assert [cache.cached("key", int, lambda made=made: made) for made in (1, 2)] == [1, 2]


def test_a_driver_that_hangs_while_loading_is_given_up(tmp_path, monkeypatch):
    source = "int pause(void); __attribute__((constructor)) static void hang(void) { for (;;) pause(); }"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "hangs.so"], input=source.encode(), check=True
    )
    monkeypatch.setattr(worker, "LOAD_SECONDS", 0.3)
    found, why = discovery.load(str(tmp_path / "hangs.so"), 64)
    assert not found
    assert "hangs while loading" in why


def test_a_handle_that_comes_with_an_error_is_recorded_and_passed_on(cli, env, compiled, tmp_path):
    app = compiled(Path(__file__).parent / "programs/absent_device_type.c")
    alone = subprocess.run([app], env=os.environ | env, capture_output=True, text=True)
    done = cli("record", "-o", "t.cltrace", "--", app, env=env)
    assert (done.status, done.out) == (alone.returncode, alone.stdout)
    context, buffer = (one for one in file.read(tmp_path / "t.cltrace")[0] if isinstance(one, c.Create) and one.status)
    assert (context.result, buffer.result) == (HANDLE_DESPITE_ERROR if "a handle" in alone.stdout else None, None)
