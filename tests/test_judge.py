"""What the judge lets a driver do, on recordings from a GPU and on recordings whose results we alter."""

import sys

import numpy as np
import pytest
from conftest import CASES, TESTS
from msgspec.structs import replace

from clverdict.api import calls as c
from clverdict.api.parameters import Data
from clverdict.api.records import Delivery
from clverdict.trace import file

NVIDIA = TESTS / "data/nvidia"
CHAIN = '''
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, """
kernel void wave(global float *x) { x[get_global_id(0)] = sin(x[get_global_id(0)]); }
kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }""").build()
x = np.linspace(0.6, 1.4, 64, dtype=np.float32)
mem = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=x)
for name in "twice", "wave", "twice":
    cl.Kernel(program, name)(queue, x.shape, (16,), mem)
cl.enqueue_copy(queue, x, mem)
'''
LONG = '''
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, """
kernel void count(global uint *x) { x[get_global_id(0)] += 1; }
kernel void spread(global uint *x) { vstore4((uint4)9, get_global_id(0), x); }""").build()
x = np.zeros(16, np.uint32)
mem, count = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=x), cl.Kernel(program, "count")
for step in range(1000):
    count(queue, (16,), (4,), mem)
    if step == 600:
        cl.Kernel(program, "spread")(queue, (4,), (4,), mem)
cl.enqueue_copy(queue, x, mem)
'''


@pytest.mark.parametrize("trace", sorted(NVIDIA.glob("*.cltrace")), ids=lambda path: path.stem)
def test_recordings_from_an_nvidia_gpu(cli, trace):
    outcome = cli("judge", trace)
    assert outcome.rules == ({"wrong-printf"} if "printf" in trace.stem else set()), outcome.out


def test_an_allowed_difference_is_a_note_with_its_reason(cli):
    [note] = [
        one
        for one in cli("judge", NVIDIA / "transcendentals_within_ulps.cltrace").report["findings"]
        if one["blame"] == "nobody"
    ]
    assert (note["rule"], note["severity"]) == ("allowed-difference", "note")
    assert "ulp" in " ".join(note["details"])


@pytest.fixture
def chain(cli, pocl, tmp_path):
    assert cli("record", "-o", tmp_path / "chain.cltrace", "--", sys.executable, "-c", CHAIN, env=pocl).status == 0
    return list(file.read(tmp_path / "chain.cltrace")[0])


@pytest.mark.parametrize(("ulps", "status"), [(3, 0), (20, 3)])
def test_the_bound_on_a_built_in_is_tight_in_the_middle_of_a_program(cli, chain, tmp_path, ulps, status):
    exact = 2 * np.sin(2 * np.linspace(0.6, 1.4, 64, dtype=np.float32).astype(float))
    result = Data((exact.astype(np.float32).view(np.int32) + ulps).tobytes())
    altered = [replace(one, data=result) if isinstance(one, Delivery) else one for one in chain]
    file.write(tmp_path / "altered.cltrace", [altered])
    assert cli("judge", tmp_path / "altered.cltrace").status == status


@pytest.mark.parametrize(("options", "status"), [("-cl-denorms-are-zero", 0), ("", 3)])
def test_nextafter_may_skip_subnormals_only_where_they_are_flushed(cli, chain, tmp_path, options, status):
    def altered(one):
        if isinstance(one, c.CreateProgramWithSource):
            return replace(one, source=Data(one.source.content.replace(b"sin(", b"nextafter(0.0f, ")))
        if isinstance(one, Delivery):
            return replace(one, data=Data(np.full(64, 2 * np.finfo("f").tiny, "f").tobytes()))
        return replace(one, options=options.encode()) if isinstance(one, c.BuildProgram) else one

    file.write(tmp_path / "altered.cltrace", [list(map(altered, chain))])
    assert cli("judge", tmp_path / "altered.cltrace").status == status


@pytest.mark.parametrize(
    ("kind", "status", "rules"),
    [
        (c.BuildProgram, -11, {"build-failure"}),
        (c.EnqueueNDRangeKernel, -30, {"wrong-status"}),
        (c.EnqueueNDRangeKernel, -5, {"not-judged"}),
    ],
)
def test_a_driver_may_refuse_a_valid_call_only_for_want_of_resources(cli, chain, tmp_path, kind, status, rules):
    at = next(index for index, one in enumerate(chain) if isinstance(one, kind))
    file.write(tmp_path / "altered.cltrace", [[*chain[:at], replace(chain[at], status=status), chain[-1]]])
    assert cli("judge", tmp_path / "altered.cltrace").rules == rules


@pytest.mark.parametrize(("defect", "status"), [("none", 0), ("rect-pitch", 3)])
def test_a_context_made_from_a_type_before_any_device_is_listed(cli, compiled, defective, tmp_path, defect, status):
    setup = """clGetPlatformIDs(1, &platform, NULL);
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    context = clCreateContextFromType(properties, CL_DEVICE_TYPE_ALL, NULL, NULL, NULL);
    clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof device, &device, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);"""
    (source := tmp_path / "by_type.c").write_text(
        (CASES / "threads/rect_copy.c").read_text().replace("setup();", setup)
    )
    assert cli("run", "-o", "t.cltrace", "--on", "0", "--", compiled(source), env=defective(defect)).status == status
    assert cli("reduce", "t.cltrace", "-o", "report", "--for", 1, env=defective(defect)).status == status


def test_a_replay_gives_an_image_its_whole_last_slice(cli, pocl):
    script = """
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
format = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT)
image = cl.create_image(context, cl.mem_flags.COPY_HOST_PTR, format, (2, 2, 2), (64, 1 << 16), np.zeros(1 << 17, "B"))
cl.enqueue_copy(cl.CommandQueue(context), np.zeros(32, "f"), image, origin=(0, 0, 0), region=(2, 2, 2))"""
    assert cli("run", "--on", "0", "--", sys.executable, "-c", script, env=pocl).status == 0


def test_the_first_wrong_command_is_named_among_thousands(cli, defective):
    [fault] = cli("run", "--", sys.executable, "-c", LONG, env=defective("lost-vstore")).errors
    assert (fault["rule"], fault["kernel"], fault["steady"]) == ("wrong-result", "spread", True)


def test_the_table_shows_where_a_fault_is_and_where_it_is_fixed(cli, compiled, pocl, defective, tmp_path):
    trace, program = tmp_path / "copy.cltrace", compiled(CASES / "threads/rect_copy.c")
    cli("record", "-o", trace, "--", program, env=pocl)
    bad, good = (f"--on={defective(name)['OCL_ICD_VENDORS']}driver.icd" for name in ("rect-pitch", "none"))
    outcome = cli("judge", trace, bad, good, env=pocl)
    assert [row["verdict"] for row in outcome.report["drivers"]] == ["clean", "driver-fault", "clean"]


def test_what_the_budget_leaves_out_is_inconclusive(cli, compiled, pocl):
    workloads = TESTS.parent / "benchmarks/workloads"
    outcome = cli("run", "--budget", 0.001, "--", compiled(workloads / "saxpy.c"), 20, cwd=workloads, env=pocl)
    assert outcome.status == 4
    assert "the budget left out" in outcome.errors[0]["message"]


SILENT_THREAD = """
import threading, numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
source = "kernel void k(global volatile int *a, global int *o) { for (int j = 0; j < 99999; j++) *o |= *a; }"
shared, out = cl.fsvm_empty(context, 1, np.int32), np.zeros(1, np.int32)
shared[0], mem = 0, cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=out)
def count():
    while True:
        shared[0] += 1
threading.Thread(target=count, daemon=True).start()
cl.Program(context, source).build().k(queue, (1,), None, cl.SVM(shared), mem)
cl.enqueue_copy(queue, out, mem)
"""


def test_a_thread_that_only_writes_svm_gets_no_driver_accused(cli, pocl):
    outcome = cli("run", "--", sys.executable, "-c", SILENT_THREAD, env=pocl)
    assert outcome.report["coverage"]["launches"] == 1, outcome.err
    assert not any(one["blame"] == "driver" for one in outcome.errors), outcome.err


MASKED_CAST = """
import sys, numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue, out = cl.CommandQueue(context), np.zeros(2, np.int32)
source = "kernel void k(global int *out) { float big = %s; out[0] = 5 + ((int)big & out[1]); }" % sys.argv[1]
mem = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=out)
cl.Program(context, source).build().k(queue, (1,), None, mem)
cl.enqueue_copy(queue, out, mem)
"""


@pytest.mark.parametrize(("big", "verdict"), [("1e20f", "inconclusive"), ("1e20f + out[1]", "driver-fault")])
def test_no_driver_is_held_to_a_cast_that_it_can_fold(cli, pocl, tmp_path, big, verdict):
    assert cli("record", "-o", "own.cltrace", "--", sys.executable, "-c", MASKED_CAST, big, env=pocl).status == 0
    wrong = Data(np.array([77, 0], np.int32).tobytes())
    [records] = file.read(tmp_path / "own.cltrace")
    altered = [replace(one, data=wrong) if isinstance(one, Delivery) else one for one in records]
    file.write(tmp_path / "altered.cltrace", [altered])
    assert cli("judge", "altered.cltrace").report["verdict"] == verdict
