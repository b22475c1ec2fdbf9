"""Built-ins outside their domains: each is noticed at its line, in every tier, and its valid look-alike is not."""

import re

import numpy as np
import pytest
from conftest import TESTS
from rig import Rig

from clverdict.api.constants import Channel, DeviceInfo, MemType
from clverdict.findings.facts.builtins import OutsideDomain

KERNELS = dict(text.split("\n", 1) for text in (TESTS / "domains.txt").read_text().split("\n== ")[1:])
HEAD = """kernel void k(global int *a, global float *f, global int *out, global float *real, int n) {
int i = get_global_id(0); float x = f[i];
"""


def launched(body, options="", tier="fast", info=None):
    rig = Rig(f"{HEAD}{body}\n}}", options, tier, info=info)
    arguments = [np.arange(64, dtype="i"), np.arange(64, dtype="f"), np.zeros(64, "i"), np.zeros(64, "f")]
    return rig, rig.run("k", [*arguments, np.int32(64)], 64, 16)


def breaches(rig):
    """The breach, or else the rule, of each finding, with its line."""
    return {
        (one.facts.breach.name if isinstance(one.facts, OutsideDomain) else one.rule, one.line)
        for one in rig.p.findings
    }


def version(text):
    return {DeviceInfo.VERSION: f"OpenCL {text}\0".encode()}


@pytest.mark.parametrize("name", KERNELS)
def test_kernel(name):
    options, body = re.fullmatch(r"(-.*\n)?((?s:.*))", KERNELS[name]).groups("")
    lines = enumerate((HEAD + body).split("\n"), 1)
    expected = {(found[1], number) for number, line in lines if (found := re.search(r"// ([A-Z_\d]+)$", line))}
    for tier in ("fast", "judge"):
        rig, found = launched(body, options, tier)
        assert breaches(rig) == expected, [one.message for one in found]
        assert all(one.severity == "warning" for one in found)
    is_open = any(one.slack is not None and np.isinf(one.slack).any() for one in rig.contents)
    assert is_open or not expected or name in ("bits of a NaN", "cast of a large constant that a mask drops")


def test_a_finding_has_the_operands_and_the_use():
    rig, [found] = launched("int4 at = clamp((int4)i, (int4)(0, 0, 0, i), 61);\nout[i] = at.w;")
    assert found.message == "in work-item 62, clamp has a lower bound above the upper one (its operands are 62, 62, 61)"
    assert (found.rule, found.line, found.related_lines, found.count) == ("outside-domain", 3, [4], 2)
    assert {variant.tier for _, _, variant in rig.p.executor.launcher.planner.versions.loaded} == {"fast", "noting"}


@pytest.mark.parametrize(("other", "is_open"), [("INFINITY", True), ("1.0f", False)])
def test_an_infinite_lane_may_decide_a_length_beside_a_nan(other, is_open):
    rig, _ = launched(f"real[i] = length((float2)({other} + x, NAN));", tier="judge")
    assert (rig.contents[3].slack is not None and np.isinf(rig.contents[3].slack[0])) == is_open


@pytest.mark.parametrize(
    ("reported", "options", "expected"),
    [("3.0", "", {("SATURATED_NAN", 3)}), ("3.1", "", {("SATURATED_NAN", 3)}), ("3.1", "-cl-std=CL3.1", set())],
)
def test_a_saturated_nan_is_zero_only_from_3_1_on(reported, options, expected):
    rig, _ = launched("out[i] = convert_int_sat(i ? 1.0f : NAN * x);", options, "judge", version(reported))
    assert breaches(rig) == expected
    assert (rig.contents[2].slack is not None and np.isinf(rig.contents[2].slack[0])) == bool(expected)


@pytest.mark.parametrize(
    ("call", "offset", "expected"),
    [
        ("vload4(0, (global float *)((global char *)f + {}))", 2, {("misaligned-access", 3)}),
        ("vload4(0, (global float *)((global char *)f + {}))", 4, set()),
        ("vloada_half4(0, (global half *)f + {})", 1, {("misaligned-access", 3)}),
        ("vload_half4(0, (global half *)f + {})", 1, set()),
    ],
)
def test_vector_accesses_need_their_alignment(call, offset, expected):
    assert breaches(launched(f"real[i] = {call.format(offset)}.x;")[0]) == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ('"%v4d", (int4)i', ("printf-format", "error")),
        ('"%lld", 1L', ("printf-format", "error")),
        ('"%d %d", i', ("printf-format", "error")),
        ('"%zu", sizeof i', ("printf-format", "error")),
        ('"%#d", i', ("printf-format", "warning")),
        ('"%05s", "a"', ("printf-format", "warning")),
        ("\"%.2c\", 'a'", ("printf-format", "warning")),
        ('"%lf", x', ("printf-format", "warning")),
        ('"%s", "abc" + 1', ("printf-format", "warning")),
        ('"%s", i ? "a" : "b"', ("printf-format", "warning")),
        ('"%p", (global void *)f', ("implementation-defined", "warning")),
        ('"%f", INFINITY', ("implementation-defined", "warning")),
        ('"%10000d", i', ("implementation-defined", "warning")),
        ('"%a", x', ("implementation-defined", "warning")),
        ('"%#x %05d %.2s %ld %v2hlf %c%%", i, i, "abc", 1L, (float2)x, 65, i', None),
    ],
)
def test_printf(arguments, expected):
    rig, found = launched(f"if (!i) printf({arguments});")
    assert [(one.rule, one.severity, one.line) for one in found] == ([(*expected, 3)] if expected else [])
    assert rig.p.executor.printed[0][1].known == (not expected) or expected[1] == "error"


def test_a_wide_conversion_is_printed_whole():
    rig, _ = launched('if (!i) printf("%10000d", 7);')
    assert rig.p.executor.printed[0][1].text == b"7".rjust(10000)


def test_a_driver_may_say_that_printf_failed():
    rig = Rig('kernel void k(global int *out) { out[0] = printf("x"); out[1] = 0; }', tier="judge")
    rig.run("k", [np.ones(2, np.int32)], 1)
    assert list(np.isinf(rig.contents[0].slack)) == [True] * 4 + [False] * 4


def test_opencl_c_3_1_prints_sizes():
    body = 'if (!i) printf("%zu %td %d %d", (size_t)1 << 40, f - (f + 2), __OPENCL_C_VERSION__, CL_VERSION_3_1);'
    rig, found = launched(body, "-cl-std=CL3.1")
    assert (found, rig.p.executor.printed[0][1].text) == ([], b"1099511627776 -2 310 310")


LANES = np.arange(64)


@pytest.mark.parametrize("tier", ["optimised", "full"])
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("sub_group_shuffle(i, 15 - i % 16)", LANES ^ 15),
        ("sub_group_shuffle_xor(sub_group_shuffle_xor(x, 1), 4)", LANES ^ 5),
        ("sub_group_shuffle_up((char)i, i % 16 > 1 ? 2 : 0)", np.where(LANES % 16 > 1, LANES - 2, LANES)),
        ("sub_group_shuffle_down((ulong)i << 40, i % 16 < 15) >> 40", np.minimum(LANES + 1, LANES | 15)),
        ("as_int(sub_group_broadcast(as_float(0x7f800001 + i), 0)) - 0x7f800001", LANES & ~15),
        ("sub_group_rotate(i, -19)", LANES & ~15 | (LANES - 3) % 16),
        ("sub_group_clustered_rotate((double)i, 5, 4)", LANES & ~3 | (LANES + 1) % 4),
        ("sub_group_broadcast((short3)(0, 1, i), 2).z + sub_group_broadcast(x, 0)", 2 * (LANES & ~15) + 2),
    ],
)
def test_shuffles(call, expected, tier):
    rig, out = Rig(f"{HEAD}out[i] = {call}; }}", "-cl-std=CL3.1", tier, sub_group_size=16), np.zeros(64, "i")
    assert not rig.run("k", [np.zeros(64, "i"), np.arange(64, dtype="f"), out, np.zeros(64, "f"), np.int32(64)], 64, 32)
    assert out.tolist() == expected.tolist()


def test_a_shuffle_carries_what_is_unwritten():
    uses = "if (sub_group_shuffle(v, 1)) a[i] = 1;\nif (sub_group_shuffle(v, 2)) a[i] = 2;"
    _, found = launched(f"int v; if (i & 1) v = 1;\n{uses}")
    assert [(one.rule, one.line) for one in found] == [("uninitialized", 5)]


IMAGES = """#pragma OPENCL EXTENSION cl_khr_fp16 : enable
kernel void k(image2d_t reals, image2d_t wholes, image2d_array_t layers, read_write image2d_t both, global float *out) {
const sampler_t s = SAMPLER, second = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
out[0] = READ;
}"""
EDGE, SMOOTH = "CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST", "CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR"
REPEAT = "CLK_ADDRESS_REPEAT | CLK_FILTER_NEAREST"


def read(sampler, call, tier, info=None):
    """The pixel (3, 3) of `reals` is infinite."""
    rig = Rig(IMAGES.replace("SAMPLER", sampler).replace("READ", call), tier=tier, info=info)
    reals = np.ones((4, 4, 4), "f")
    reals[3, 3] = np.inf
    images = [rig.image(reals, Channel.FLOAT), rig.image(np.ones((4, 4, 4), "B"), Channel.UNSIGNED_INT8)]
    images += [rig.image(np.ones((2, 4, 4, 4), "f"), Channel.FLOAT, MemType.IMAGE2D_ARRAY)]
    rig.run("k", [*images, rig.image(reals, Channel.FLOAT), np.zeros(1, "f")], 1)
    return rig


@pytest.mark.parametrize(
    ("sampler", "call", "expected"),
    [
        (SMOOTH, "read_imageui(wholes, s, (float2)1).x", "FILTERED_INTEGERS"),
        (SMOOTH, "read_imagef(reals, s, (int2)1).x", "SAMPLER_FOR_INTEGER_COORDINATES"),
        (EDGE, "read_imageui(wholes, second, (int2)0).x", "SAMPLER_FOR_INTEGER_COORDINATES"),
        (REPEAT, "read_imagef(reals, s, (float2)5).x", "REPEAT_UNNORMALIZED"),
        (EDGE, "read_imagef(reals, s, (float2)0).x + read_imagef(reals, second, (float2)0).x", "MIXED_COORDINATES"),
        (EDGE, "read_imagef(reals, s, (float2)(0, NAN)).x", "COORDINATE_NOT_FINITE"),
        (EDGE, "read_imagef(reals, s, (float2)(0, 1e10f)).x", "BEYOND_INTEGER"),
        (SMOOTH, "read_imagef(reals, s, (float2)3).x", "FILTERED_NOT_FINITE"),
        (EDGE, "read_imageh(reals, s, (int2)1).x", "HALF_FROM_FLOAT_IMAGE"),
        (EDGE, "read_imagef(wholes, s, (int2)1).x", "type-aliasing"),
        (EDGE, "read_imagef(reals, (int2)(4, 0)).x", "out-of-bounds"),
        (EDGE, "read_imagef(layers, (int4)(0, 0, 2, 0)).x", "out-of-bounds"),
        (EDGE, "(write_imagef(both, (int2)(0, 4), 1), 0)", "out-of-bounds"),
        (EDGE, "read_imagef(layers, s, (int4)(9, 0, 2, 0)).x + read_imagef(reals, s, (float2)3).x", None),
        (SMOOTH, "read_imagef(reals, s, (float2)1).x + read_imageui(wholes, second, (float2)0.5f).x", None),
        (f"{REPEAT} | CLK_NORMALIZED_COORDS_TRUE", "read_imageui(wholes, s, (float2)7.5f).x", None),
        (SMOOTH, "select(1.0f, read_imagef(reals, s, (float2)3).x, out[0] > 0)", None),
    ],
)
def test_image_read(sampler, call, expected):
    for tier in ("fast", "judge"):
        assert breaches(read(sampler, call, tier)) == ({(expected, 4)} if expected else set())


def test_an_old_embedded_device_does_not_filter_floats():
    info = version("1.2") | {DeviceInfo.PROFILE: b"EMBEDDED_PROFILE\0"}
    assert breaches(read(SMOOTH, "read_imagef(reals, s, (float2)1).x", "fast", info)) == {("FILTERED_FLOATS", 4)}
