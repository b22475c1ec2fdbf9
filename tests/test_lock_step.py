"""Kernels that count on neighbouring work-items running in step."""

import sys

import numpy as np
import pytest
from rig import Rig

STEPS = "".join(f"if (l < {step}) t[l] += t[l + {step}];\n" for step in (8, 4, 2, 1))
SOURCE = """kernel void sum(global int *out, global const int *in) {
    volatile local int t[64]; int l = get_local_id(0);
    t[l] = in[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE); if (l < 32) t[l] += t[l + 32];
    barrier(CLK_LOCAL_MEM_FENCE); if (l < 16) t[l] += t[l + 16];
    %s
    if (!l) out[get_group_id(0)] = t[0]; %s }"""
GIVEN = np.arange(256, dtype="i")
SUMS = GIVEN.reshape(4, 64).sum(1).tolist()
APPLICATION = """
import sys, numpy as np, pyopencl as cl, pyopencl.array as ca
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
given, out = ca.to_device(queue, np.arange(256, dtype="i")), ca.to_device(queue, np.zeros(4, "i"))
cl.Program(queue.context, sys.argv[1]).build().sum(queue, (256,), (64,), out.data, given.data)
print("sums", out.get().tolist())
"""


def launched(source, tier="fast", times=1):
    rig, out = Rig(source, tier=tier), np.zeros(4, "i")
    return [rig.run("sum", [out, GIVEN], 256, 64) for _ in range(times)][-1], out.tolist()


@pytest.mark.parametrize("tier", ["fast", "optimised", "full"])
@pytest.mark.parametrize("times", [1, 2])
def test_many_races_between_neighbours_are_one_finding_with_the_width(tier, times):
    [found], sums = launched(SOURCE % (STEPS, ""), tier, times)
    assert (found.rule, found.severity, sums) == ("data-race", "error", SUMS)
    assert "counts on 16 neighbouring work-items running in lock step" in found.message


def test_other_faults_are_still_found_in_step():
    found, _ = launched(
        SOURCE % (STEPS, "if (l == 40) out[4] = 1; if (l == 1) out[0] = t[63]; if (l == 63) t[63] = 0;")
    )
    assert sorted({one.rule for one in found}) == ["data-race", "out-of-bounds"]
    assert [one.line for one in found if "lock step" not in one.message and one.rule == "data-race"] != []


def test_one_missing_barrier_stays_as_it_is_and_names_the_width():
    [found], _ = launched(SOURCE % ("if (l < 8) t[l] += t[l + 8]; barrier(CLK_LOCAL_MEM_FENCE);", ""))
    assert "lock step" not in found.message
    assert found.details == ["pass --lock-step 16 only if every device that you target runs 16 work-items in step"]


@pytest.mark.parametrize("race", ["t[0] = l;", "out[get_global_id(0) % 2 + 2 * (l > 99)] = out[3] + l;"])
def test_what_lock_step_cannot_order_is_not_put_down_to_it(race):
    found, _ = launched(SOURCE % ("barrier(CLK_LOCAL_MEM_FENCE);", f"barrier(CLK_LOCAL_MEM_FENCE); {race}"))
    assert found
    assert not any("lock step" in text for one in found for text in (one.message, *one.details))


def test_branches_and_loops_meet_again_in_step():
    steps = "for (int s = 8; s; s /= 2) { if (l >= s) continue; int v = t[l + s];"
    steps += " if (l & 1) t[l] += v; else t[l] = v + t[l]; }"
    [found], sums = launched(SOURCE % (steps.replace("; ", ";\n"), ""))
    assert (found.rule, sums) == ("data-race", SUMS)


@pytest.mark.parametrize(("width", "status", "rules"), [("16", 0, {"lock-step"}), ("4", 1, {"lock-step", "data-race"})])
def test_the_option_allows_a_width_and_no_more(cli, width, status, rules):
    done = cli("check", "--lock-step", width, "--", sys.executable, "-c", APPLICATION, SOURCE % (STEPS, ""))
    assert (done.status, {one["rule"] for one in done.report["findings"]} - {"leak"}) == (status, rules)
    assert (f"sums {SUMS}" in done.out) == (not status)


def test_a_driver_that_keeps_no_step_is_not_accused(cli, pocl):
    done = cli("run", "--lock-step", "32", "--", sys.executable, "-c", APPLICATION, SOURCE % (STEPS, ""), env=pocl)
    assert (done.status, f"sums {SUMS}" in done.out) in ((4, False), (0, True))


def test_a_width_must_be_a_power_of_two(cli):
    assert cli("check", "--lock-step", "24", "--", "true").status == 2
