"""Kernels that enqueue kernels: their results, their order, and their faults."""

import numpy as np
import pytest
from rig import Rig

from clverdict.api import calls as c
from clverdict.api.constants import QueueFlag, QueueInfo
from clverdict.reference.profile import DEVICE_ID

DEVICE_QUEUE = QueueFlag.ON_DEVICE | QueueFlag.OUT_OF_ORDER_EXEC_MODE_ENABLE
HEAD = """#define NOW CLK_ENQUEUE_FLAGS_NO_WAIT
#define AFTER_GROUP CLK_ENQUEUE_FLAGS_WAIT_WORK_GROUP
#define AFTER_ALL CLK_ENQUEUE_FLAGS_WAIT_KERNEL
#define ONE ndrange_1D(1)
#define ID get_global_id(0)
void count_down(global int *a, int n) {
    a[0] += n; if (n) enqueue_kernel(get_default_queue(), NOW, ONE, ^{ count_down(a, n - 1); }); }
global int total;
kernel void k(global int *a) { int i = ID; queue_t q = get_default_queue(); clk_event_t e, f;
"""


def run(body, tier="fast", options="-cl-std=CL3.0", has_queue=True):
    """Four work-items in two groups."""
    rig, a = Rig(f"{HEAD}{body} }}", options, tier), np.zeros(4, np.int32)
    if has_queue:
        properties = [QueueInfo.PROPERTIES, DEVICE_QUEUE | QueueFlag.ON_DEVICE_DEFAULT]
        rig.call(c.CreateCommandQueueWithProperties(rig.context, DEVICE_ID, properties))
    found = rig.run("k", [a], 4, 2)
    return list(a), found


VALID = [
    ("int (^twice)(int) = ^(int x) { return 2 * x + i; }; a[i] = twice(3);", [6, 7, 8, 9]),
    ("a[i] = i; enqueue_kernel(q, NOW, ONE, ^{ a[i] *= 2; });", [0, 2, 4, 6]),
    ("a[i] = i; if (!i) enqueue_kernel(q, AFTER_ALL, ndrange_1D(4), ^{ a[ID] += 10; });", [10, 11, 12, 13]),
    ("a[i] = i; if (i % 2 == 0) enqueue_kernel(q, AFTER_GROUP, ONE, ^{ a[i] += a[i + 1]; });", [1, 1, 5, 3]),
    ("a[i] = i; barrier(CLK_GLOBAL_MEM_FENCE); if (!i) enqueue_kernel(q, NOW, ONE, ^{ a[0] = a[1]; });", [1, 1, 2, 3]),
    ("if (!i) count_down(a, 20);", [210, 0, 0, 0]),
    ("enqueue_kernel(q, NOW, ndrange_1D(8, 4), ^{ atomic_inc(a); });", [32, 0, 0, 0]),
    (
        "size_t offset[] = {1, 0}, size[] = {1, 2}, part[] = {1, 1};"
        "if (!i) enqueue_kernel(q, NOW, ndrange_2D(offset, size, part),"
        "^{ a[ID + get_global_id(1)] = get_work_dim(); });",
        [0, 2, 2, 0],
    ),
    (
        "if (!i) enqueue_kernel(q, NOW, ndrange_1D(4, 4), ^(local void *p) { local int *l = p; l[ID] = ID;"
        "barrier(CLK_LOCAL_MEM_FENCE); a[ID] = l[3 - ID]; }, 16u);",
        [3, 2, 1, 0],
    ),
    (
        "e = create_user_event(); enqueue_kernel(q, NOW, ONE, 1, &e, &f, ^{ a[i] *= 3; }); clk_event_t both;"
        "enqueue_marker(q, 1, &f, &both); enqueue_kernel(q, NOW, ONE, 1, &both, NULL, ^{ a[i] += 1; });"
        "clk_event_t u = e;"
        "enqueue_kernel(q, NOW, ONE, ^{ a[i] = i; set_user_event_status(u, CL_COMPLETE); release_event(u); });"
        "release_event(f); release_event(both);",
        [1, 4, 7, 10],
    ),
    (
        "if (i) return; enqueue_kernel(q, NOW, ONE, 0, NULL, &e, ^{ enqueue_kernel(q, NOW, ONE, ^{ total = 5; }); });"
        "enqueue_kernel(q, NOW, ONE, 1, &e, NULL, ^{ a[1] = total; }); release_event(e);",
        [0, 5, 0, 0],
    ),
    (
        "struct { char c; int n; } s; s.c = 1; s.n = i; enqueue_kernel(q, NOW, ONE, ^{ a[s.n] = s.c; });"
        "e = CLK_NULL_EVENT; if (is_valid_event(e) || e != CLK_NULL_EVENT || q == CLK_NULL_QUEUE) a[i] = 9;",
        [1, 1, 1, 1],
    ),
    (
        "a[i] = get_kernel_work_group_size(^{}) + get_kernel_sub_group_count_for_ndrange(ndrange_1D(99, 33), ^{});",
        [1026] * 4,
    ),
]


@pytest.mark.parametrize(("body", "expected"), VALID)
def test_valid_programs(body, expected):
    assert run(body) == (expected, [])


@pytest.mark.parametrize("tier", ["optimised", "full", "judge"])
def test_in_other_tiers(tier):
    assert run(VALID[9][0], tier) == (VALID[9][1], [])


FAULTS = {
    "overrun in a child": ("if (!i) enqueue_kernel(q, NOW, ndrange_1D(5), ^{ a[ID] = 1;"
    "});", "out-of-bounds", "`a[4]`"),
    "overrun of a child's local memory": (
        "enqueue_kernel(q, NOW, ONE, ^(local void *p) { ((local int *)p)[1] = 0; }, 4u);", "out-of-bounds", "`p`",
    ),
    "child reads another work-item's write": (
        "a[i] = 1; if (!i) enqueue_kernel(q, NOW, ONE, ^{ total = a[1]; });",
        "data-race", "work-item 1 of its parent writes",
    ),
    "child reads another group's write": (
        "a[i] = 1; if (!i) enqueue_kernel(q, AFTER_GROUP, ONE, ^{ total = a[2]; });",
        "data-race", "work-item 2 of its parent",
    ),
    "parent reads after the enqueue": (
        "if (!i) { enqueue_kernel(q, NOW, ONE, ^{ a[0] = 1; }); a[1] = a[0]; }", "data-race", "its parent reads",
    ),
    "siblings": ("enqueue_kernel(q, AFTER_ALL, ONE, ^{ a[0] += 1; });", "data-race", "of another kernel"),
    "captured private pointer": (
        "int x = 1, *p = &x; enqueue_kernel(q, NOW, ONE, ^{ a[i] = *p; });", "invalid-pointer", "",
    ),
    "group too large": ("enqueue_kernel(q, NOW, ndrange_1D(2048, 2048), ^{});", "device-enqueue", "ND-range"),
    "no local memory": ("enqueue_kernel(q, NOW, ONE, ^(local void *p) {}, 0u);", "device-enqueue", "0 bytes"),
    "huge local memory": ("enqueue_kernel(q, NOW, ONE, ^(local void *p) {}, 1u << 20);", "device-enqueue", "more"),
    "released event": (
        "enqueue_kernel(q, NOW, ONE, 0, NULL, &e, ^{}); release_event(e);"
        "enqueue_kernel(q, NOW, ONE, 1, &e, NULL, ^{});",
        "device-enqueue", "has been released",
    ),
    "unwritten event": ("if (is_valid_event(e)) a[i] = 1;", "uninitialized", "`e`"),
    "status of a kernel's event": (
        "enqueue_kernel(q, NOW, ONE, 0, NULL, &e, ^{}); set_user_event_status(e, 0); release_event(e);",
        "device-enqueue", "no user event",
    ),
    "captured twice": (
        "if (i) return; enqueue_kernel(q, NOW, ONE, 0, NULL, &e, ^{});"
        "for (int n = 0; n < 2; n++) capture_event_profiling_info(e, CLK_PROFILING_COMMAND_EXEC_TIME, a);"
        "release_event(e);",
        "device-enqueue", "captured already",
    ),
    "user event that is never set": (
        "e = create_user_event(); enqueue_kernel(q, NOW, ONE, 1, &e, NULL, ^{}); release_event(e);",
        "device-enqueue", "nothing sets",
    ),
    "leaked events": ("enqueue_kernel(q, NOW, ONE, 0, NULL, &e, ^{});", "leak", "4 device events"),
    "user event that fails": ("e = create_user_event(); set_user_event_status(e, -1);", "not-judged", "status"),
}  # fmt: skip


@pytest.mark.parametrize("name", FAULTS)
def test_faults(name):
    body, rule, said = FAULTS[name]
    found = run(body)[1]
    assert {(one.rule, one.kernel) for one in found} == {(rule, "k")}
    assert said in found[0].message and (found[0].line == 10 or rule == "not-judged")


def test_children_that_set_one_flag_get_a_warning():
    assert [one.severity for one in run("enqueue_kernel(q, NOW, ONE, ^{ a[0] = 1; });")[1]] == ["warning"]


@pytest.mark.parametrize(("option", "status"), [("", -101), ("-g", -102)])
def test_without_a_default_queue(option, status):
    a, (found,) = run("a[i] = enqueue_kernel(q, NOW, ONE, ^{});", options=f"-cl-std=CL3.0 {option}", has_queue=False)
    assert (a, found.rule) == ([status] * 4, "device-enqueue")


def test_a_family_is_taken_back_as_a_whole(monkeypatch):
    monkeypatch.setattr(Rig, "launched", lambda self, command, request, execution: execution.take_back())
    assert run("a[i] = 1; enqueue_kernel(q, NOW, ONE, ^{ a[i] += 1; });") == ([0] * 4, [])


def test_a_driver_may_decline_an_enqueue():
    rig = Rig(HEAD + "count_down(a, 1); } kernel void plain(global int *a) { *a = 1; }")
    (build,) = rig.p.objects.live[rig.program].builds.values()
    assert [bool(build.executable.peculiarity(name)) for name in build.executable.kernel_names] == [True, False]


@pytest.mark.parametrize(("before", "between"), [(7, 0), (0, 7), (None, 7)])
def test_a_family_is_taken_back_whole(before, between):
    rig = Rig(f"{HEAD}a[i] = {between}; enqueue_kernel(q, NOW, ONE, ^{{ a[i] = 3; }}); }}")
    properties = [QueueInfo.PROPERTIES, DEVICE_QUEUE | QueueFlag.ON_DEVICE_DEFAULT]
    rig.call(c.CreateCommandQueueWithProperties(rig.context, DEVICE_ID, properties))
    rig.launched = lambda command, request, execution: execution.take_back()
    page = np.zeros(1024, np.int32)
    page[:4] = before or 0
    rig.run("k", [np.ma.array(page.copy()) if before is None else page.copy()], 4, 2)
    [found] = rig.contents
    assert bytes(found.undefined) == b"\xff" * 4096 if before is None else found.data == page.tobytes()
