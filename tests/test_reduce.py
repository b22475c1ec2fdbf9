"""From a recording to a bundle whose programs show the fault."""

import math
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from conftest import CASES
from test_system import eventually

from clverdict.api import calls as c
from clverdict.api.options import join_options, split_options
from clverdict.api.parameters import Data
from clverdict.api.records import Ended, Includes
from clverdict.drivers import discovery
from clverdict.drivers.replay import Replay
from clverdict.jobs.first_fault import first_fault
from clverdict.judging.trial import Court
from clverdict.reducing import batches, crew, source, starts
from clverdict.reducing.bundle import c_source, files, python_source
from clverdict.reducing.bundle.proof import Prover
from clverdict.reducing.bundle.steps import Expectation, Program, Witness
from clverdict.reducing.case import DEVICE, NEUTRAL_ADDRESS, as_stream, renumbered, sources_of
from clverdict.reducing.changes import change_of, joinable
from clverdict.reducing.crew import Crew
from clverdict.reducing.dependence import swept
from clverdict.reducing.oracle import Oracle
from clverdict.reducing.outline import reachable
from clverdict.reducing.reducer import Wishes, _Reduction
from clverdict.reducing.search import Search
from clverdict.reducing.workarounds import _is_right
from clverdict.reference.profile import own_device
from clverdict.system import processes

BUNDLE = {"repro.c", "repro.py", "CMakeLists.txt", "repro.cltrace", "report.md"}
STRICT = ["cc", "-std=c99", "-Wall", "-pedantic", "-Werror", "-fsyntax-only"]


@pytest.fixture
def reduced(cli, compiled, tmp_path):
    """The search runs to its end, so that the bundle does not depend on the machine's speed."""

    def reduce(case, env, *options):
        trace, folder = tmp_path / "a trace.cltrace", tmp_path / "the report"
        cli("record", "-o", trace, "--", compiled(CASES / case), cwd=(CASES / case).parent, env=env)
        outcome = cli("reduce", trace, "-o", folder, *options, env=env)
        assert {path.name for path in folder.iterdir()} == BUNDLE, outcome.err
        report = (folder / "report.md").read_text()
        assert "not proved" not in report and report.count(" was ") >= 2, report
        return outcome, folder

    return reduce


def reproducers(compiled, folder):
    subprocess.run([*STRICT, folder / "repro.c"], check=True)
    return [compiled(folder / "repro.c")], [sys.executable, folder / "repro.py"]


def launch(text, content=bytes(32), items=8):
    """Of the kernel `k`, on one buffer that is then read."""
    calls = [
        c.CreateContext(None, [DEVICE], 0),
        c.CreateCommandQueue(1, DEVICE, 0),
        c.CreateProgramWithSource(1, Data(text.encode())),
        c.BuildProgram(3, [DEVICE], b"", 0),
        c.CreateKernel(3, b"k"),
        c.CreateBuffer(1, 0x21, len(content), Data(content, NEUTRAL_ADDRESS)),
        c.SetKernelArg(5, 0, 8, 6),
        c.EnqueueNDRangeKernel(2, 5, 1, None, [items], [items]),
        c.EnqueueReadBuffer(2, 6, 1, 0, len(content), Data(None, NEUTRAL_ADDRESS)),
    ]
    for number, call in enumerate(calls, 1):
        call.number, call.status = number, 0
    return calls


def driver_of(env):
    return discovery.find(env["OCL_ICD_VENDORS"] + "driver.icd")


@pytest.mark.parametrize(
    ("case", "defect", "words"),
    [
        ("read_tail", "read-tail", ["page-aligned", "bit 31 of the host address is set", "no multiple of 4096"]),
        ("rect_copy", "rect-pitch", ["source origin is not zero", "no multiple of 16", "row by row"]),
        ("vstore_self", "lost-vstore", ["Vector Data Load and Store", "lanes one by one", "global size 1"]),
    ],
)
def test_a_drivers_fault(cli, compiled, defective, pocl, reduced, tmp_path, case, defect, words):
    outcome, folder = reduced(f"threads/{case}.c", defective(defect))
    assert (outcome.status, outcome.rules) == (3, {"wrong-result"})
    report = (folder / "report.md").read_text()
    assert [one for one in words if one not in report] == [] and outcome.report["workarounds"]
    for command in reproducers(compiled, folder):
        statuses = [subprocess.run(command, env=os.environ | env).returncode for env in (defective(defect), pocl)]
        assert statuses == [1, 0]
    # What a driver leaves in unwritten memory differs between processes, and may be the right value.
    assert not re.search(r"clCreateBuffer\([^;]*NULL", (folder / "repro.c").read_text())
    assert "cl.Buffer(" in (folder / "repro.py").read_text()
    assert cli("judge", folder / "repro.cltrace").status == 3
    for name in BUNDLE - {"repro.cltrace"}:
        assert str(tmp_path.parent) not in (folder / name).read_text()


def test_a_known_fault_is_named_when_the_driver_is(cli, compiled, pocl, tmp_path):
    program = compiled(CASES / "driver_faults/failed_create_returns_a_handle.c")
    if "handle NULL" in cli("record", "-o", "t.cltrace", "--", program, env=pocl).out:
        pytest.skip("this PoCL returns NULL")
    [fault] = cli("reduce", "t.cltrace", "--on", "0", "--for", 0, "-o", "report", env=pocl).errors
    assert fault["known"] and "known fault" in (tmp_path / "report/report.md").read_text()


def test_a_programs_fault_with_its_names_replaced(pocl, reduced):
    outcome, _ = reduced("program_faults/warp_synchronous_reduction.c", pocl, "--rename")
    original = (CASES / "program_faults/warp_synchronous_reduction.cl").read_text()
    [fault] = outcome.errors
    assert fault["rule"] == "data-race" and fault["kernel"] not in original.split("(")[0].split()


def test_a_clean_trace_gives_no_bundle(cli, compiled, pocl, tmp_path):
    cli("record", "-o", "clean.cltrace", "--", compiled(CASES / "threads/rect_copy.c"), env=pocl)
    assert cli("reduce", "clean.cltrace", "-o", "report", env=pocl).status == 0
    assert not (tmp_path / "report").exists()


# Shrinking a program's fault.


def shrunk(stream):
    ruling = Court(trusted=False).judge(stream)
    reduction = _Reduction(stream, ruling, first_fault(ruling), None, Crew(None), Wishes(float("inf"), 30))
    return reduction.shrink(float("inf"))[-1]


def test_a_failed_build_shrinks_to_its_error():
    text = "int twice(int x) { return 2 * x; }\nkernel void k(global int *a) {\n a[1] = twice(3);\n a[0] = mising;\n}"
    case = launch(text)[:4]
    case[3].status = -11
    [text] = sources_of(shrunk([*as_stream(case, own_device(64), 64), Ended(1)]))
    assert b"mising" in text and b"twice" not in text


def test_an_access_stays_outside_the_same_buffer():
    text = "kernel void k(global int *a) {\n int i = get_global_id(0);\n int n = i * 3;\n a[i + 1] = 5;\n}"
    small = shrunk(as_stream(launch(text), own_device(64), 64))
    assert b"a[i + 1] = 5" in sources_of(small)[0] and b"* 3" not in sources_of(small)[0]
    assert [one.size for one in small if isinstance(one, c.CreateBuffer)] == [32]


@pytest.mark.parametrize("word", ['-DS="a"', '-DS="a b"', "-DC='a'", "-DN=(1+2)", "-DE=\\n", "-Ica\udce9", "a b", ""])
def test_joined_options_split_into_the_same_words(word):
    assert split_options(join_options([word, "-w"])) == [word, "-w"]
    assert (b'"' in join_options([word])) == ('"' in word or " " in word or not word)


# Rounds.


def test_a_first_round_leaves_out_rival_changes():
    rounds = []

    class Listening(Crew):
        def screen(self, oracle, cases):
            rounds.append([sources_of(case)[0] for case in cases])
            return ["passes"] * len(cases)

    proposals = [launch(text) for text in ("A; Bb; Cc;", "Bb; Cc;", "Aa; Bb; C;")]
    search = Search(launch("Aa; Bb; Cc;"), Oracle("data-race", own_device(64), 64), Listening(None), math.inf, id)
    search.run([[lambda _: proposals]], [lambda _: []])
    assert rounds == [[b"A; Bb; Cc;", b"Aa; Bb; C;"], [b"Bb; Cc;"]]


def test_a_hang_is_waited_for_by_what_innocent_runs_take(monkeypatch):
    waits, times = [], iter([None, *[0.25] * 5, 0.125, None, 4.0, None])
    monkeypatch.setattr(
        crew, "_timed", lambda oracle, _: (waits.append(oracle.hang_seconds), (["passes"], next(times)))[1]
    )
    team = Crew(None)
    for _ in range(10):
        team.screen(Oracle("hang", own_device(64), 64, timeout=1.5), [[]])
    assert waits == [None] * 7 + [0.375, 0.375, 1.5]


def test_the_host_is_made_plain_without_the_driver(pocl):
    case = launch("kernel void k(global int *a) { a[3] = 1; }", bytes(4096), items=1)
    case[1].flags, case[-1].host = 2, Data(None, 0x7FFF1234)
    driver = driver_of(pocl)
    plain = starts.with_plain_host(Oracle("hang", driver.device, 64, driver), case)
    assert (plain[1].flags, plain[5].size, plain[-1].host.address) == (0, 16, NEUTRAL_ADDRESS)
    assert sources_of(plain) == sources_of(case) and len(plain) == len(case)


def test_a_read_that_hangs_is_first_taken_for_a_wait():
    case = launch("kernel void k(global int *a) { *a = 1; }")
    tried = list(starts.parts(case, case[-1].number, None, Oracle("hang", own_device(64), 64)))
    assert [type(one) for one in tried[0][-2:]] == [c.EnqueueNDRangeKernel, c.Finish] and tried[-1] == case


def test_a_workaround_must_give_the_original_kernels_results(pocl):
    driver, text = driver_of(pocl), "kernel void k(global int *a) { *a = %s; }"
    same, other = (launch(text % one, items=1) for one in (2, 3))
    original = launch('#include "two.h"\n' + text % "TWO", items=1)
    original[3].options = b"-I headers"
    original.insert(3, Includes(b"/a", files={b"/a/headers/two.h": Data(b"#define TWO 2")}))
    oracle = Oracle("wrong-result", driver.device, 64, driver)
    assert [_is_right(oracle, (), case, original, False) for case in (same, other)] == [True, False]


# Cuts by reading.


def test_only_what_a_kernel_reaches_is_kept():
    kept = [b"typedef struct __attribute__((packed)) { int x; } T;", b"enum { A, B };", b"constant int t[] = {1, B};"]
    kept += [b"int f(T);", b"int f(T v) { return t[v.x] + '}'; }", b"kernel void k(global int *a) { *a = f((T){0}); }"]
    lost = [b"struct U { T t; };", b"constant int2 u = (int2){1, 2};", b"void g(struct U u) { f(u.t); }"]
    assert reachable(b"\n".join([*kept[:3], *lost, *kept[3:]]), {b"k"}).split() == b" ".join(kept).split()


def test_what_leads_nowhere_is_swept():
    body = "int i = 1, j = i, t[2]; t[0] = j; if (i) j++; global int *p = a; p[i] = 2; int n = atomic_inc(a); for (;;);"
    left = swept(b"kernel void k(global int *a) { %s }" % body.encode(), {b"k"}, True)
    assert b" ".join(left.split()).startswith(b"kernel void k(global int *a) { int i = 1; global int *p = a; p[i] = 2;")
    assert b"atomic_inc" in left and b"for (;;)" in left


def test_identities_are_dropped():
    [plain] = source.identities(
        launch("void f(int *a, int i) { if (1) a[0 + (i * 1 + 0) % 1 + (i) * 1] = (i + 1) * 2; }")
    )
    assert b"".join(sources_of(plain)[0].split()).endswith(b"{a[i]=(i+1)*2;}")


def test_changes_that_do_not_meet_are_joined():
    case = launch("A; B; C;")
    proposals = [launch("B; C;"), launch("A; B; D;"), launch("E; B; C;"), launch("A; B; C;")[:-1]]
    joined = joinable(change_of(case, one) for one in proposals)
    assert len(joined) == 3 and joined[-1].applied(case) == launch("B; D;")[:-1]


# Shared builds.


def test_cases_that_share_a_build_get_their_own_answers(defective):
    driver = driver_of(defective("lost-vstore"))
    text = "typedef int T; T f(void) { return %d; } kernel void k(global int *a) { %s; }"
    bodies = [(1, "vstore4((int4)f(), 0, a)"), (2, "a[0] = f()"), (0, "vstore4((int4)f(), 0, a)"), (3, "a[9] = f()")]
    cases = [launch(text % one, items=1) for one in bodies]
    assert Oracle("wrong-result", driver.device, 64, driver).screen(cases) == ["fails", "passes", "passes", "invalid"]
    runs = batches.replayed(cases[:3], Replay(warm=True), driver)
    assert len({call.number for run in runs for call in run if isinstance(call, c.CreateKernel)}) == 3


# Reproducers.


def program_of(case, expectation):
    return Program(renumbered(case), expectation, {}, 8, False)


def test_a_reproducer_that_does_not_show_the_fault_is_not_proved(pocl, tmp_path):
    case = [one for one in launch("") if one.number in (1, 2, 6, 9)]
    right = program_of(case, Expectation("wrong-result", 4, "B", [Witness("[0]", 0, np.uint8(0), 0.0)]))
    driver = driver_of(pocl)
    files.write(tmp_path, as_stream(case, driver.device, 64), right, right, "Title")
    proofs = files.prove(tmp_path, right, right, "Title", Oracle("wrong-result", driver.device, 64, driver))
    assert [(one.failure, one.misses_the_fault) for one in proofs] == [("it passes on the driver", True)] * 2


def test_a_reproducer_that_needs_this_machines_files_is_not_proved(tmp_path):
    case = launch('#include "/home/a/k.h"')
    case.insert(3, Includes(b"/home/a", files={b"/home/a/k.h": Data(b"#error no")}))
    program = program_of(case, Expectation(""))
    proofs = files.prove(tmp_path, program, program, "Title", Oracle("invalid-source", own_device(64), 64))
    assert ["includes files" in one.failure for one in proofs] == [True, True]


def test_a_reproducer_leaves_no_child_behind(tmp_path):
    sleeper = [sys.executable, "-Ic", "import time; time.sleep(600)"]
    parent = [sys.executable, "-Ic", f"import subprocess; print(subprocess.Popen({sleeper!r}).pid)"]
    status, printed = Prover(tmp_path, tmp_path, Oracle("hang", own_device(64), 64), False)._run(parent, {})
    assert status == 0 and eventually(lambda: processes.has_ended(int(printed)))


def test_a_title_is_no_declaration_to_python():
    text = python_source.write(program_of(launch(""), Expectation("")), "#error unknown encoding: rle")
    assert compile(text.encode(), "repro.py", "exec")


@pytest.mark.parametrize(
    ("body", "expectation", "said"),
    [
        ("*(volatile global int *)8 = 1", Expectation("crash"), "actual a crash"),
        ("while (*(volatile global int *)a == 0)", Expectation("hang", seconds=1), "actual none after 1 s"),
        ('printf("%d\\n", 1)', Expectation("wrong-printf", printed=b"2\n"), "Expected:\n2"),
        ('printf("%d\\n", 1)', Expectation("wrong-printf", printed=b"1\n"), "right"),
    ],
)
def test_a_reproducer_watches_its_test(compiled, pocl, tmp_path, body, expectation, said):
    program = program_of(launch(f"kernel void k(global int *a) {{ {body}; }}", items=1), expectation)
    files.write(tmp_path, as_stream([], own_device(64), 64), program, program, "Title")
    for command in reproducers(compiled, tmp_path):
        done = subprocess.run(command, env=os.environ | pocl, capture_output=True, text=True)
        assert (done.returncode, said in done.stdout) == (int(said != "right"), True), done.stdout


@pytest.mark.parametrize("target", ["x86_64-windows-gnu", "x86-windows-gnu"])
def test_a_reproducer_is_plain_c_for_windows(tmp_path, target):
    case = launch("kernel void k(global int *a) {}")
    program = Program(case, Expectation("wrong-printf", printed=b"1"), {}, 8, True)  # it has every helper
    (path := tmp_path / "repro.c").write_text(c_source.write(program, "Title"))
    (tmp_path / "CL").symlink_to("/usr/include/CL")
    compiler = [sys.executable, "-m", "ziglang", "cc", "-target", target, *STRICT[1:-1], "-isystem", tmp_path]
    subprocess.run([*compiler, "-c", path, "-o", tmp_path / "repro.o"], check=True)


def test_an_object_that_nothing_uses_draws_no_warning(tmp_path):
    case = [c.CreateContext(None, [DEVICE], 0, number=1), c.CreateBuffer(1, 1, 64, Data(None), number=2)]
    (path := tmp_path / "repro.c").write_text(c_source.write(program_of(case, Expectation("")), "Title"))
    subprocess.run([*STRICT, path], check=True)
