"""Sub-group functions at several widths, against models in NumPy, with all work-items active and with some."""

import operator
from functools import reduce

import numpy as np
import pytest
from host_rig import HOST, Host, data
from msgspec.structs import replace
from rig import Rig

from clverdict.api import calls as c
from clverdict.api.constants import Channel, DeviceInfo, KernelInfo, MemFlag, Order
from clverdict.api.parameters import Data
from clverdict.api.records import Delivery, Ended, Process
from clverdict.compiler.frontend import Source, compile_source
from clverdict.compiler.target import parse_options
from clverdict.judging.hearing import hear
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.profile import DEVICE_ID, EXTENSIONS, Profile, own_device

ITEMS, GROUP = 200, 100
"""So the last sub-group of each work-group is partial, at most widths."""
LISTED = [*EXTENSIONS, "cl_khr_work_group_uniform_arithmetic"]
"""By a recorded device."""
HEAD = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
SETUPS = [(1, "fast"), (8, "optimised"), (32, "full"), (128, "judge")]
WAYS = {"reduce": lambda xs, i: xs, "scan_inclusive": lambda xs, i: xs[: i + 1], "scan_exclusive": lambda xs, i: xs[:i]}
OPERATIONS = {
    "add": (operator.add, 0),
    "mul": (operator.mul, 1),
    "min": (min, 32767),
    "max": (max, -32768),
    "and": (operator.and_, -1),
    "or": (operator.or_, 0),
    "xor": (operator.xor, 0),
}


def rig_for(body, width=8, tier="fast", parameters="global const short *in, global int *out"):
    source = f"{HEAD}kernel void k({parameters}) {{\nint i = get_global_id(0), l = get_sub_group_local_id();\n{body} }}"
    return Rig(source, tier=tier, sub_group_size=width, info={DeviceInfo.EXTENSIONS: " ".join(LISTED).encode() + b"\0"})


def sub_groups(width):
    starts = ((group, first) for group in range(0, ITEMS, GROUP) for first in range(0, GROUP, width))
    return [np.arange(group + first, group + min(first + width, GROUP)) for group, first in starts]


def results(calls, width, tier, values, condition="in[i] % 3"):
    """A column for each call, and -7 where a work-item is not active."""
    body = "".join(f"out[i * {len(calls)} + {column}] = {call};\n" for column, call in enumerate(calls))
    out = np.full((ITEMS, len(calls)), -7, "i")
    found = rig_for(f"short x = in[i]; if ({condition}) {{ {body} }}", width, tier).run(
        "k", [values, out], ITEMS, GROUP
    )
    assert [one.message for one in found] == []
    return out


@pytest.fixture
def values():
    return np.random.default_rng(5).integers(0, 40, ITEMS, "h")


def wrapped(value):
    return (value + 32768) % 65536 - 32768


@pytest.mark.parametrize(("width", "tier"), SETUPS)
def test_scans_and_reductions_of_the_active(width, tier, values):
    cases = [(way, name) for way in WAYS for name in OPERATIONS]
    out = results([f"sub_group_non_uniform_{way}_{name}(x)" for way, name in cases], width, tier, values)
    for members in sub_groups(width):
        active = members[values[members] % 3 != 0]
        for index, item in enumerate(active):
            given = values[active].tolist()
            wanted = [reduce(OPERATIONS[name][0], WAYS[way](given, index), OPERATIONS[name][1]) for way, name in cases]
            assert out[item].tolist() == list(map(wrapped, wanted))
    assert (out[values % 3 == 0] == -7).all()


@pytest.mark.parametrize(("width", "tier"), SETUPS)
def test_votes_and_ballots(width, tier, values):
    odd = "sub_group_ballot(x & 1)"
    calls = {
        "!!sub_group_elect()": lambda xs, lanes, at: at == 0,
        "!!sub_group_non_uniform_all(x > 3)": lambda xs, lanes, at: (xs > 3).all(),
        "!!sub_group_non_uniform_any(x > 36)": lambda xs, lanes, at: (xs > 36).any(),
        "!!sub_group_non_uniform_all_equal((half)(x / 35))": lambda xs, lanes, at: len(set(xs // 35)) == 1,
        "!!sub_group_non_uniform_all_equal(NAN)": lambda xs, lanes, at: False,
        "!!sub_group_non_uniform_scan_exclusive_logical_xor(x & 6)": lambda xs, lanes, at: sum(xs[:at] & 6 > 0) % 2,
        "sub_group_broadcast_first(x)": lambda xs, lanes, at: xs[0],
        f"sub_group_ballot_bit_count({odd})": lambda xs, lanes, at: sum(xs & 1),
        f"sub_group_ballot_inclusive_scan({odd})": lambda xs, lanes, at: sum(xs[: at + 1] & 1),
        f"sub_group_ballot_exclusive_scan({odd})": lambda xs, lanes, at: sum(xs[:at] & 1),
        f"!!sub_group_inverse_ballot({odd})": lambda xs, lanes, at: xs[at] & 1,
        f"!!sub_group_ballot_bit_extract({odd}, 0)": lambda xs, lanes, at: lanes[0] == 0 and xs[0] & 1,
        "sub_group_ballot_find_lsb(sub_group_ballot(1))": lambda xs, lanes, at: lanes[0],
        "sub_group_ballot_find_msb(sub_group_ballot(1))": lambda xs, lanes, at: lanes[-1],
        "sub_group_ballot_bit_count(get_sub_group_gt_mask())": lambda xs, lanes, at: min(width, GROUP) - 1 - lanes[at],
        "sub_group_ballot_find_lsb(get_sub_group_ge_mask() & get_sub_group_le_mask())": lambda xs, lanes, at: lanes[at],
        "sub_group_non_uniform_broadcast((long3)(0, 0, x), sub_group_broadcast_first(l)).z": lambda xs, lanes, at: xs[
            0
        ],
    }
    out = results(list(calls), width, tier, values)
    for members in sub_groups(width):
        lanes = np.flatnonzero(values[members] % 3)
        for at, item in enumerate(members[lanes]):
            assert out[item].tolist() == [int(model(values[members[lanes]], lanes, at)) for model in calls.values()]


@pytest.mark.parametrize("cluster", [1, 4, 16])
def test_clusters(cluster, values):
    calls = [f"sub_group_clustered_reduce_add((float)x, {cluster})", f"sub_group_clustered_reduce_xor(x, {cluster})"]
    out = results(calls, 16, "optimised", values)
    for members in sub_groups(cluster):
        active = members[values[members] % 3 != 0]
        assert (out[active] == (values[active].sum(), np.bitwise_xor.reduce(values[active]))).all()


def test_work_group_arithmetic(values):
    calls = ["work_group_scan_inclusive_xor((int)x)", "work_group_reduce_mul(x < 3 ? 2.0f : 1.0f)"]
    out = results([*calls, "!!work_group_scan_exclusive_logical_and(x)"], 32, "fast", values, condition="1")
    for group, xs in zip(out.reshape(2, GROUP, 3), values.reshape(2, GROUP), strict=True):
        assert group[:, 0].tolist() == np.bitwise_xor.accumulate(xs).tolist()
        assert (group[:, 1] == 2 ** sum(xs < 3)).all()
        assert group[:, 2].tolist() == [xs[:at].all() for at in range(GROUP)]


COUNT = "sub_group_non_uniform_reduce_add(1)"


@pytest.mark.parametrize("tier", ["optimised", "full"])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"int n = l < 3 ? {COUNT} : 10 * {COUNT}; out[i] = n + 100 * {COUNT};", [803] * 3 + [850] * 5),
        (
            f"for (int k = 0; k < l; k++) out[i] += {COUNT}; out[i] += 100 * {COUNT};",
            800 + np.cumsum([0, *range(7, 0, -1)]),
        ),
        (
            f"for (int k = 0; k < 3; k++) {{ out[i] += {COUNT}; if (l > k) out[i] += 100 * {COUNT}; }}",
            [24, 724, 1324, *[1824] * 5],
        ),
        (f"for (int k = 0; k < 2; k++) {{ if (l % 2 == k) continue; out[i] += {COUNT}; }}", [4] * 8),
        (f"for (int k = 0; k < 2; k++) for (int m = 0; m < 1 + l / 4; m++) out[i] += {COUNT};", [16] * 4 + [24] * 4),
        (f"if (l == 2) return; out[i] = {COUNT};", [7, 7, 0, 7, 7, 7, 7, 7]),
        (f"if (l & 1) out[i] = {COUNT}; barrier(CLK_LOCAL_MEM_FENCE); out[i] += sub_group_reduce_add(1);", [8, 12] * 4),
    ],
    ids=["sides", "loop", "branch in a loop", "continue", "nested loops", "return", "barriers after"],
)
def test_work_items_that_have_parted_meet_again(body, expected, tier):
    out = np.zeros(16, "i")
    assert not rig_for(body, 8, tier).run("k", [np.zeros(16, "h"), out], 16, 16)
    assert out.tolist() == [*expected, *expected]


@pytest.mark.parametrize("tier", ["optimised", "judge"])
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("intel_sub_group_shuffle((float16)i, 7 - l).sf", np.arange(16) ^ 7),
        ("intel_sub_group_shuffle_xor((uchar4)i, 2).y", np.arange(16) ^ 2),
        ("intel_sub_group_shuffle_down((int3)i, (int3)(i + 8), 3).z", np.arange(16) + 3),
        ("intel_sub_group_shuffle_up(i - 8.0, (double)i, 5)", np.arange(16) - 5),
        ("intel_sub_group_scan_inclusive_max((char)(l - 4))", np.arange(16) % 8 - 4),
    ],
)
def test_intels_shuffles(call, expected, tier):
    out = np.zeros(16, "i")
    assert not rig_for(f"out[i] = {call};", 8, tier).run("k", [np.zeros(16, "h"), out], 16, 16)
    assert out.tolist() == expected.tolist()


@pytest.mark.parametrize("tier", ["optimised", "full"])
@pytest.mark.parametrize(
    ("kind", "code", "suffix", "rows"),
    [
        ("uint", "I", "", 1),
        ("uint", "I", "_ui", 8),
        ("uchar", "B", "_uc", 16),
        ("ushort", "H", "_us", 2),
        ("ulong", "Q", "_ul", 4),
    ],
)
def test_blocks_of_buffers_and_local_memory(kind, code, suffix, rows, tier):
    count = rows if rows > 1 else ""
    read, write = (f"intel_sub_group_block_{way}{suffix}{count}" for way in ("read", "write"))
    body = f"""local {kind} t[{32 * rows}] __attribute__((aligned(16))); int at = get_sub_group_id() * {16 * rows};
        {write}(t + at, {read}(in + at) + ({kind})l); {write}(out + at, {read}(t + at));"""
    given, out = (np.arange(32 * rows) % 200).astype(code), np.zeros(32 * rows, code)
    assert not rig_for(body, 16, tier, f"global const {kind} *in, global {kind} *out").run("k", [given, out], 32, 32)
    assert out.tolist() == (given + np.arange(32 * rows) % 16).tolist()


def image_blocks(body, pixels, channel=Channel.UNSIGNED_INT8):
    rig = rig_for(body, 8, "fast", "read_write image2d_t image, global uint *out")
    image, out = rig.image(pixels, channel), np.zeros(16, "I")
    found = rig.run("k", [image, out], 8, 8)
    return found, out, np.frombuffer(rig.p.objects.live[image].storage.data, "I")


def test_blocks_of_an_image_stop_at_its_edges():
    words = np.arange(12, dtype="I").reshape(2, 6)
    pixels = words.view("B").reshape(2, 6, 4)
    found, out, _ = image_blocks("vstore2(intel_sub_group_block_read2(image, (int2)(-4, 1)), l, out);", pixels)
    assert (found, out.tolist()) == ([], np.repeat([6, 6, 7, 8, 9, 10, 11, 11], 2).tolist())
    found, out, _ = image_blocks("out[l] = intel_sub_group_block_read_uc(image, (int2)(3, 0));", pixels)
    assert (found, out[:8].tolist()) == ([], [0, 1, 0, 0, 0, 2, 0, 0])
    found, _, after = image_blocks("intel_sub_group_block_write2(image, (int2)(8, 1), (uint2)(50 + l));", pixels)
    assert (found, after.tolist()) == ([], [*range(8), 50, 51, 52, 53])


@pytest.mark.parametrize(
    ("body", "channel", "code"),
    [
        ("intel_sub_group_block_write(image, (int2)(2, 0), 1);", Channel.UNSIGNED_INT8, "B"),
        ("out[l] = intel_sub_group_block_read(image, (int2)0);", Channel.FLOAT, "f"),
    ],
    ids=["within a word", "wide pixels"],
)
def test_a_block_that_an_image_cannot_take(body, channel, code):
    found, _, _ = image_blocks(body, np.zeros((2, 16, 4), code), channel)
    assert [(one.rule, one.severity) for one in found] == [("invalid-block", "error")]


def test_a_block_beyond_small_pixels():
    def rules(body):
        access = "write_only" if "write" in body else "read_only"
        host = Host(source=f"kernel void k({access} image2d_t image, global uint *out) {{ {body} }}".encode())
        image = host.image(sizes=(64, 2, 1, 0), flags=32, host=data(128), form=[Order.R, Channel.UNSIGNED_INT8])
        host.launch(host.kernel("k", image, host.buffer()), 32, 32)
        return {one.rule for one in host.p.findings}

    read = "out[get_local_id(0)] = intel_sub_group_block_read_us(image, (int2)(%d, 5));"
    write = "intel_sub_group_block_write_us(image, (int2)(%d, 1), 1);"
    assert [rules(body % x) for body in (read, write) for x in (0, 4)] == [
        set(),
        {"outside-domain"},
        set(),
        {"out-of-bounds"},
    ]


@pytest.mark.parametrize(("address", "expected"), [(HOST, set()), (HOST + 8, {("warning", "invalid-block")})])
def test_a_block_needs_the_hosts_memory_aligned(address, expected):
    host = Host(source=b"kernel void k(global uint *out) { intel_sub_group_block_write(out, 1); }")
    host.launch(host.kernel("k", host.buffer(MemFlag.USE_HOST_PTR, address=address)), 32, 32)
    assert {(one.severity, one.rule) for one in host.p.findings} == expected


UNSET = "int v; if (l != 3) v = 1;"
FAULTS = {
    "shuffle from an inactive work-item": ("if (l & 1) out[i] = sub_group_shuffle_xor(i, 1);", "outside-domain"),
    "shuffle among the active": ("if (l & 1) out[i] = sub_group_shuffle_xor(i, 2);", None),
    "broadcast from an inactive work-item": (
        "if (l) out[i] = sub_group_non_uniform_broadcast(i, 0);",
        "outside-domain",
    ),
    "broadcast from different work-items": (
        "out[i] = sub_group_non_uniform_broadcast(i, l & 1);",
        "barrier-divergence",
    ),
    "broadcasts that differ between the sides": (
        "if (l & 1) out[i] = sub_group_non_uniform_broadcast(i, 1);"
        " else out[i] = sub_group_non_uniform_broadcast(i, 0);",
        None,
    ),
    "inverse of different ballots": ("out[i] = !sub_group_inverse_ballot((uint4)(0, 0, 0, l));", "barrier-divergence"),
    "first bit of an empty ballot": ("out[i] = sub_group_ballot_find_lsb(sub_group_ballot(0));", "outside-domain"),
    "first bit that is dropped": ("uint4 b = 0; uint f = sub_group_ballot_find_lsb(b); out[i] = b.x ? f : 0;", None),
    "vote beyond the sub-group": ("out[i] = !sub_group_ballot_bit_extract((uint4)1, 8);", "outside-domain"),
    "cluster of three": ("out[i] = sub_group_clustered_reduce_add(i, 3);", "outside-domain"),
    "cluster beyond the sub-group": ("out[i] = sub_group_clustered_reduce_add(i, 16);", "outside-domain"),
    "cluster that is no constant": ("out[i] = sub_group_clustered_reduce_add(i, in[0] + 2);", "outside-domain"),
    "shuffle past both values": ("out[i] = intel_sub_group_shuffle_down(i, i, 9);", "outside-domain"),
    "unwritten vote": (f"{UNSET} if (sub_group_ballot(v).x & 8) out[i] = 1;", "uninitialized"),
    "unwritten vote that is masked": (f"{UNSET} if (sub_group_ballot(v).x & 4) out[i] = 1;", None),
    "unwritten value of an inactive work-item": (
        f"{UNSET} if (l != 3 && sub_group_non_uniform_any(v)) out[i] = 1;",
        None,
    ),
    "barrier that a part reaches": (
        "if (sub_group_elect()) sub_group_barrier(CLK_LOCAL_MEM_FENCE);",
        "barrier-divergence",
    ),
    "shuffle orders no memory": (
        "out[i] = 1; out[16 + i] = sub_group_shuffle_xor(0, 1); out[16 + i] = out[i ^ 1];",
        "data-race",
    ),
    "block that a part reads": (
        "if (l) out[i] = intel_sub_group_block_read_us((global ushort *)in);",
        "barrier-divergence",
    ),
    "block from different addresses": (
        "out[i] = intel_sub_group_block_read_us((global ushort *)in + 2 * l);",
        "barrier-divergence",
    ),
    "block past the end": ("out[i] = intel_sub_group_block_read_us8((global ushort *)in).s7;", "out-of-bounds"),
    "block written at a word": ("intel_sub_group_block_write((global uint *)out + 1 + i - l, 1);", "misaligned-access"),
    "block read at a word": ("out[i] = intel_sub_group_block_read_us((global ushort *)in + 2);", None),
    "wait for another sub-group": (
        "local atomic_int f; if (!i) atomic_init(&f, 0); barrier(CLK_LOCAL_MEM_FENCE); local int v;"
        " if (i == 0) { while (atomic_load(&f) != 1); out[0] = v; } if (i == 8) { v = 5; atomic_store(&f, 1); }",
        "spin-wait warning",
    ),
    "wait within a sub-group": (
        "local atomic_int f; if (!i) atomic_init(&f, 0); barrier(CLK_LOCAL_MEM_FENCE);"
        " if (i == 0) while (atomic_load(&f) != 1); if (i == 1) atomic_store(&f, 1);",
        "spin-wait error",
    ),
}


@pytest.mark.parametrize("tier", ["fast", "optimised", "judge"])
@pytest.mark.parametrize("name", FAULTS)
def test_fault(name, tier):
    body, expected = FAULTS[name]
    found = rig_for(body, 8, tier).run("k", [np.zeros(32, "h"), np.zeros(32, "i")], 16, 16)
    rule, _, severity = (expected or "").partition(" ")
    assert {one.rule for one in found} == ({rule} if rule else set())
    assert not severity or min(one.severity for one in found) == severity


def test_a_block_needs_a_whole_sub_group():
    rig = rig_for("out[i] = intel_sub_group_block_read_us((global ushort *)in);")
    assert [one.rule for one in rig.run("k", [np.zeros(32, "h"), np.zeros(32, "i")], 12, 12)] == ["invalid-block"]


@pytest.mark.parametrize(
    ("body", "is_open"),
    [
        (f"if (l & 1) out[i] = {COUNT};", False),
        (f"for (int k = 0; k < l; k++) out[i] += {COUNT};", True),
        ("out[i] = sub_group_elect();", True),
        ("out[i] = sub_group_non_uniform_reduce_mul(1.0001f + i) > 0;", False),
        ("out[i] = sub_group_non_uniform_reduce_mul(l & 1 ? 1e30f : 1e-30f) > 0.5f;", True),
    ],
    ids=["a branch", "a loop", "a true vote", "a product", "a product that overflows in some order"],
)
def test_the_judge_leaves_open(body, is_open):
    assert not (rig := rig_for(body, 8, "judge")).run("k", [np.zeros(8, "h"), np.zeros(8, "i")], 8, 8)
    assert (rig.contents[1].slack is not None) == is_open


def recording(body, result, width=0):
    """Of one launch of 64 work-items, on a driver that may have named its `width`."""
    source = Data(f"kernel void k(global int *out) {{ {body} }}".encode())
    items = (64).to_bytes(8, "little")
    asked = c.GetKernelSubGroupInfo(4, DEVICE_ID, KernelInfo.MAX_SUB_GROUP_SIZE_FOR_NDRANGE, 8, items, 8)
    calls = [
        c.CreateContext(None, [DEVICE_ID], 0),
        c.CreateCommandQueue(1, DEVICE_ID, 0),
        c.CreateProgramWithSource(1, source),
        c.CreateKernel(3, b"k"),
        c.CreateBuffer(1, int(MemFlag.READ_WRITE), result.nbytes, Data()),
    ]
    calls = [replace(call, number=number) for number, call in enumerate(calls, 1)]
    calls.insert(3, c.BuildProgram(3, [DEVICE_ID], b"-cl-std=CL3.0", 0, number=6))
    calls += [replace(asked, number=7, result=width.to_bytes(8, "little"))] if width else []
    calls += [c.SetKernelArg(4, 0, 8, 5, number=8), c.EnqueueNDRangeKernel(2, 4, 1, None, [64], [64], number=9)]
    calls.append(c.EnqueueReadBuffer(2, 5, 1, 0, result.nbytes, Data(None, HOST), number=10))
    done = [replace(call, status=0) for call in calls]
    return [Process(64), own_device(64), *done, Delivery(10, Data(result.tobytes(), HOST)), Ended(0)]


@pytest.mark.parametrize(("width", "errors"), [(64, []), (0, ["out-of-bounds"])])
def test_a_launch_has_the_sub_groups_that_its_driver_named(width, errors):
    stream = recording("if (!get_sub_group_local_id()) out[get_sub_group_id()] = 1;", np.ones(1, "i"), width)
    assert [one.rule for one in hear(stream, Limits()).errors] == errors


@pytest.mark.parametrize(
    ("condition", "accused"), [("get_sub_group_local_id() % 16 > 7", 0), ("get_local_id(0) > 7", 1)]
)
def test_what_another_width_leaves_unwritten_may_hold_anything(condition, accused):
    stream = recording(f"if ({condition}) out[get_global_id(0)] = 0;", 12345 * np.arange(1, 65, dtype="i"))
    assert len(hear(stream, Limits()).accusations) == accused


FUNCTIONS = {
    "cl_khr_subgroup_ballot": "sub_group_ballot(1)",
    "cl_khr_subgroup_clustered_reduce": "sub_group_clustered_reduce_or(1, 2)",
    "cl_khr_subgroup_non_uniform_arithmetic": "sub_group_non_uniform_reduce_mul(1)",
    "cl_khr_subgroup_non_uniform_vote": "sub_group_elect()",
    "cl_khr_subgroup_rotate": "sub_group_rotate(1, 1)",
    "cl_khr_subgroup_shuffle": "sub_group_shuffle(1, 1)",
    "cl_khr_subgroup_shuffle_relative": "sub_group_shuffle_up(1, 1)",
    "cl_khr_subgroup_extended_types": "sub_group_broadcast((char2)1, 0).y",
    "cl_khr_work_group_uniform_arithmetic": "work_group_reduce_xor(1)",
    "cl_intel_subgroups": "intel_sub_group_shuffle(1, 1)",
    "cl_intel_subgroups_char": "intel_sub_group_block_read_uc((global uchar *)0)",
    "cl_intel_subgroups_short": "intel_sub_group_block_read_us((global ushort *)0)",
    "cl_intel_subgroups_long": "intel_sub_group_block_read_ul((global ulong *)0)",
    "cl_intel_subgroup_local_block_io": "intel_sub_group_block_read((local uint *)0)",
}


@pytest.mark.parametrize("language", ["1.2", "2.0", "3.0"])
def test_a_macro_is_defined_exactly_where_its_functions_exist(language):
    own, options = Profile(own_device(64)).target, parse_options([f"-cl-std=CL{language}"])
    lines = [f"{call};\n#ifdef {name}\n#error\n#endif" for name, call in FUNCTIONS.items()]
    source = Source(("void f(void) {\n" + "\n".join(lines) + "\n}").encode(), options)
    for lacking in ((), ("cl_intel_subgroups_char", "cl_khr_subgroup_ballot"), tuple(FUNCTIONS)):
        target = replace(own, extensions=tuple(name for name in LISTED if name not in lacking))
        wrong = {one.line for one in compile_source(source, target).diagnostics if one.is_error}
        assert wrong == {2 + 4 * at + 2 * (name not in lacking) for at, name in enumerate(FUNCTIONS)}
