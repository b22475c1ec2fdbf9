"""The language's rules that need more than kernels.txt gives: other arguments, a second launch, or the judge's tier."""

import resource
import tomllib

import numpy as np
import pytest
from conftest import CASES, TESTS
from host_rig import Host, data
from rig import Rig
from test_reference import KERNELS, run_kernel

from clverdict.api import calls as c
from clverdict.api.constants import MemFlag
from clverdict.api.parameters import Data
from clverdict.compiler.ir import promises
from clverdict.reference.launch import launcher

IMAGE_FENCE = "atomic_work_item_fence(CLK_IMAGE_MEM_FENCE, memory_order_acq_rel, memory_scope_work_item);"


def host_with(source, **answers):
    host = Host(**answers)
    host._program = host(c.CreateProgramWithSource(host.context, Data(source.encode())))
    host(c.BuildProgram(host._program, [], b"-cl-std=CL3.0", 0))
    return host


def found_by(host):
    host.finish()
    return host.found()


def tiers_of(p):
    return {variant.tier for _, _, variant in p.executor.launcher.planner.versions.loaded}


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("to[i] = from[i] + 1;", {("warning", "type-aliasing")}),
        ("int x = from[i ^ 1]; barrier(CLK_GLOBAL_MEM_FENCE); to[i] = x;", {("warning", "type-aliasing")}),
        ("to[2 * i] = from[2 * i + 1];", set()),
        ("to[i + 16] = from[i] + (to + i < from + 99);", set()),
    ],
)
def test_restrict_arguments_on_one_buffer(body, found):
    head = "kernel void k(global int *restrict to, global const int *restrict from) { int i = get_global_id(0);"
    host = host_with(f"{head} {body} }}")
    host.launch(host.kernel("k", mem := host.buffer(), mem), 16, 16)
    assert found_by(host) == found
    assert tiers_of(host.p) <= {"fast", "noting"}


@pytest.mark.parametrize(
    ("between", "read", "races"),
    [
        ("", "i", True),
        (IMAGE_FENCE, "i", False),
        ("barrier(CLK_GLOBAL_MEM_FENCE);", "i", True),
        ("barrier(CLK_GLOBAL_MEM_FENCE);", "i ^ 1", True),
        (IMAGE_FENCE, "i ^ 1", True),
        ("barrier(CLK_IMAGE_MEM_FENCE);", "i ^ 1", False),
        ("barrier(CLK_IMAGE_MEM_FENCE);", "i", False),
    ],
)
def test_an_image_needs_its_own_fence(between, read, races):
    host = host_with(f"""kernel void k(read_write image2d_t image, global float4 *out) {{
        int i = get_global_id(0);
        write_imagef(image, (int2)(i, 0), 1 - read_imagef(image, (int2)(i, 0)));
        {between}
        out[i] = read_imagef(image, (int2)({read}, 0)); }}""")
    host.launch(host.kernel("k", host.image(flags=MemFlag.COPY_HOST_PTR, host=data(64)), host.buffer()), 4, 4)
    assert found_by(host) == ({("error", "data-race")} if races else set())


@pytest.mark.parametrize(("call", "reads"), [("atomic_fetch_add(a, 1)", True), ("atomic_store(a, 1)", False)])
def test_an_atomic_update_reads_its_buffer(call, reads):
    host = host_with(f"kernel void k(global atomic_int *a) {{ {call}; }}")
    host.launch(host.kernel("k", host.buffer(MemFlag.WRITE_ONLY | MemFlag.COPY_HOST_PTR)))
    assert found_by(host) == ({("error", "access-qualifier")} if reads else set())


@pytest.mark.parametrize(("first", "found"), [("", {("warning", "invalid-pointer")}), ("*table = a;", set())])
def test_a_buffer_may_move_between_launches(first, found):
    host = host_with(f"""kernel void keep(global int *global *table, global int *a) {{ *table = a; }}
        kernel void use(global int *global *table, global int *a) {{ {first} **table = 1; }}""")
    buffers = host.buffer(), host.buffer()
    for name in "keep", "use":
        host.launch(host.kernel(name, *buffers), 1)
    assert found_by(host) == found


@pytest.mark.parametrize(("apart", "errors"), [(1, set()), (0, {"spin-wait"})])
def test_a_wait_for_another_sub_group_is_valid_on_some_devices(apart, errors):
    source = """kernel void k(global int *flag) {
        if (get_sub_group_id()) atomic_xchg(flag, 1); else while (!atomic_or(flag, 0)); }"""
    host = host_with(source, SUB_GROUP_INDEPENDENT_FORWARD_PROGRESS=apart)
    host.launch(host.kernel("k", host.buffer()), 64, 64)
    assert {name for severity, name in found_by(host) if severity == "error"} == errors


@pytest.mark.parametrize("space", ["global", "local"])
@pytest.mark.parametrize(
    ("index", "scope", "races"),
    [
        ("0", "memory_scope_sub_group", True),
        ("0", "get_sub_group_id() ? memory_scope_work_group : memory_scope_sub_group", True),
        ("0", "memory_scope_work_group", False),
        ("get_sub_group_id()", "memory_scope_sub_group", False),
    ],
)
def test_an_atomic_of_sub_group_scope_reaches_no_further(space, index, scope, races):
    source = f"""kernel void k(global atomic_int *in_global) {{
        local atomic_int in_local[2]; if (get_local_id(0) < 2) atomic_init(in_local + get_local_id(0), 0);
        barrier(CLK_LOCAL_MEM_FENCE);
        atomic_fetch_add_explicit(in_{space} + {index}, 1, memory_order_relaxed, {scope});
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE); atomic_load(in_{space}); }}"""
    found = Rig(source, sub_group_size=8).run("k", [np.zeros(2, np.int32)], 16, 16)
    assert {one.rule for one in found} == ({"data-race"} if races else set())


def test_a_kernel_gets_the_sub_group_size_that_it_requires():
    source = """__attribute__((intel_reqd_sub_group_size(8)))
        kernel void k(global int *out) { out[get_global_id(0)] = get_sub_group_size(); }"""
    out = np.zeros(32, np.int32)
    assert not Rig(source).run("k", [out], 32, 32)
    assert set(out) == {8}


@pytest.mark.parametrize(
    "name",
    [
        "asynchronous copies into two buffers in turn",
        "work beside pending copies",
        "barrier in the same iterations of uneven loops",
        "restrict parameters interleave",
        "row of a matrix overrun",
        "pointer compared after it has passed the end",
    ],
)
def test_valid_kernels_and_warnings_stay_in_the_fast_tier(name):
    assert tiers_of(run_kernel(KERNELS[name], "fast")[0].p) <= {"fast", "noting"}


def test_a_warning_is_counted_afresh_in_each_launch():
    rig = Rig("kernel void k(global int *a, int at) { global int *p = a + at; *a = p < a; }")
    counts = [[one.count for one in rig.run("k", [np.zeros(4, np.int32), np.int32(at)], 1)] for at in (9, 1, 9)]
    assert counts == [[1], [], [1]]


OPEN = {
    "an unwritten argument": ("int x; out[i] = first(1, x);", "int x = 0; out[i] = first(1, x);"),
    "a true vote": ("out[i] = work_group_any(i);", "int any = work_group_any(i); out[i] = any ? 1 : 0;"),
    "a loose pragma": (
        "\n#pragma clang fp reassociate(on)\nout[i] = as_int((float)i + 1);",
        "out[i] = as_int((float)i + 1);",
    ),
    "an address": ("out[i] = (uintptr_t)out;", "out[i] = out + i - out;"),
    "the order of atomics": ("out[i] = atomic_inc(a);", "out[i] = atomic_inc(a + i);"),
    "the order of a sum": (
        "out[i] = as_int(work_group_reduce_add(i + 0.1f));",
        "out[i] = as_int(work_group_reduce_max(i + 0.5f));",
    ),
    "a fence's flags": ("out[i] = get_fence(out);", "mem_fence(get_fence(out)); out[i] = 1;"),
    "padding": (
        "Padded p = {1, i}; if (i < 8) ((global Padded *)out)[i] = p;",
        "Full p = {1, i}; if (i < 8) ((global Full *)out)[i] = p;",
    ),
    "a fourth lane": ("if (i < 4) ((global int3 *)out)[i] = i;", "if (i < 4) ((global int4 *)out)[i] = i;"),
}


@pytest.mark.parametrize("name", OPEN)
def test_the_judge_leaves_open(name, monkeypatch):
    before = """typedef struct { char c; int x; } Padded; typedef struct { int c, x; } Full;
        int first(int x, int y) { return x; }
        kernel void k(global int *out, global int *a) { int i = get_global_id(0); {"""
    run, is_open = launcher.Launcher.run, []

    def watched(*arguments, **options):
        execution = run(*arguments, **options)
        out = execution.prepared.stored[0][1]
        is_open.append(bool(out.has_slack or out.shadow("undefined", out.whole).any()))
        return execution

    monkeypatch.setattr(launcher.Launcher, "run", watched)
    for body in OPEN[name]:
        found = Rig(f"{before} {body} }} }}", tier="judge").run("k", [np.zeros(16, np.int32) for _ in "oa"], 16, 16)
        assert not [one for one in found if one.kernel]
    assert is_open == [True, False]


def test_the_ledger_gives_every_known_word_of_the_ir_a_fate():
    entries = tomllib.loads((TESTS.parent / "docs/ledger/ir.toml").read_text(encoding="utf-8"))["entry"]
    listed = " ".join(entry["what"] for entry in entries)
    tables = (promises.FLAGS, promises.VALUE_ATTRIBUTES, promises.SIZED_ATTRIBUTES, promises.FUNCTION_ATTRIBUTES)
    tables += (promises.NAMED_SETTINGS, promises.LINKAGE, promises.METADATA)
    assert not [word for table in tables for word in table if f"`{word}`" not in listed]


def test_a_long_history_of_accesses_makes_its_pools_grow():
    source = """kernel void k(global atomic_int *turn, global int *a, global int *total) {
        int i = get_global_id(0); a[i] = 1; if (atomic_fetch_add(turn, 1) == 4095) *total = a[0] + a[2000];
        if (i == 4095) total[1] = a[4096]; if (!i) a[4096] = 0 * atomic_load(turn); }"""
    arguments = [np.zeros(size, np.int32) for size in (1, 4097, 2)]
    assert [(one.rule, one.count) for one in Rig(source).run("k", arguments, 4096, 64)] == [("data-race", 1)]
    assert arguments[2][0] == 2


def test_a_fault_is_named_within_a_small_address_space(cli, compiled):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    folder = CASES / "program_faults"
    done = cli("check", "--", compiled(folder / "global_size_rounded_up.c"), cwd=folder, preexec_fn=limit)
    assert (done.status, done.rules) == (1, {"out-of-bounds"}), done.err


@pytest.mark.parametrize(("words", "is_excused"), [(1 << 14, False), (1 << 15, True)])
def test_no_driver_is_held_to_a_huge_private_array(words, is_excused):
    rig = Rig(f"kernel void k(global int *a) {{ int own[{words}]; own[a[0]] = 1; a[1] = own[a[0]]; }}")
    assert not rig.run("k", [np.zeros(2, np.int32)], 1)
    assert bool(rig.prepared.request.executable.peculiarity("k")) == is_excused


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_a_variable_may_keep_its_value_through_another_build(is_rebuilt):
    host = host_with("global int n = 5; kernel void k(global int *a) { a[0] = ++n; }")
    host.launch(kernel := host.kernel("k", host.buffer()), 1)
    host(c.ReleaseKernel(kernel))
    if is_rebuilt:
        host(c.BuildProgram(host._program, [], b"-cl-std=CL3.0", 0))
    host.launch(host.kernel("k", mem := host.buffer()), 1)
    assert host.p.objects.live[mem].storage.spoiled == is_rebuilt


def test_a_write_to_what_may_be_the_hosts_memory_may_reach_any_buffer():
    source = "kernel void k(global ulong *a) { *(global int *)(a[0] + 0x7f0000000000) = 9; }"
    host = host_with(source, SVM_CAPABILITIES=15)
    other = host.buffer()
    host.launch(host.kernel("k", host.buffer()), 1)
    assert found_by(host) == {("error", "not-judged")}
    assert host.p.objects.live[other].storage.spoiled and host.p.executor.hazards.derailed


@pytest.mark.parametrize(
    ("body", "is_excused"),
    [
        ("float t; if (i) t = i; float r = floor(t); a[i] = i ? r : 7;", True),
        ("float t = 0; if (i) t = i; float r = floor(t); a[i] = i ? r : 7;", False),
        ("int v; if (!i) v = 3; a[i] = work_group_broadcast(v, 0);", True),
        ("int2 d; d.x = 2; a[i] = ((int2)8 / d).x;", True),
        ("int2 d; d.x = 2; a[i] = abs(d).x;", False),
        ("int r = abs(unwritten[i]); a[i] = i > 9 ? r : 7;", False),
    ],
)
def test_no_driver_is_held_to_an_unwritten_argument(body, is_excused):
    rig = Rig(f"kernel void k(global int *a, global int *unwritten) {{ int i = get_global_id(0); {body} }}")
    found = rig.run("k", [np.zeros(2, np.int32), np.ma.zeros(2, np.int32)], 2, 2)
    assert "error" not in [finding.severity for finding in found]
    assert bool(rig.prepared.request.executable.peculiarity("k")) == is_excused


@pytest.mark.parametrize(
    ("head", "is_excused"),
    [
        ("#ifdef clamp\n#endif", True),
        ("#ifdef limit\n#endif", False),
        ("global int g; __attribute__((constructor)) void begin(void) { g = 5; }", True),
    ],
)
def test_what_a_compiler_may_add_to_the_language(head, is_excused):
    rig = Rig(f"{head}\nkernel void k(global int *a) {{ *a = 1; }}")
    rig.run("k", [np.zeros(1, np.int32)], 1)
    assert bool(rig.prepared.request.executable.peculiarity("k")) == is_excused
