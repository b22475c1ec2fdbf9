"""The values beside a finding, and whether a race or an unwritten value matters."""

import random

import numpy as np
import pytest
from debug_rig import Process

from clverdict.api import calls as c
from clverdict.judging.audit import Audit
from clverdict.reference.inside import inquiry
from clverdict.reference.inside.scenes import value_of
from clverdict.reference.launch.watchdog import Limits

HEAD = """typedef struct { int count; float2 place; } Cell;
#define AT(row, column) a[(row) * width + (column)]
int at(global int *p, int j) { return p[j]; }
kernel void k(global int *a, global int *out, int width, float scale) {
int i = get_global_id(0), l = get_local_id(0); local int tile[8];
"""
FENCE = "barrier(CLK_LOCAL_MEM_FENCE);"


def process_of(body, launches=1):
    p = Process(f"{HEAD}{body}\n}}")
    given, out = p.holding(range(16)), p.holding([0] * 64)
    for _ in range(launches):
        p.run("k", [given, out, np.int32(4), np.float32(0.5)], 16, 8)
    p.read(out, 256)
    return p


def findings_of(process, explains=True):
    return [one for one in Audit(process.stream, Limits(explains=explains)).run().platform.findings if one.kernel]


def shown(finding):
    return [", ".join(f"{one.name} = {one.text}" for one in end) for end in finding.scene.values]


@pytest.mark.parametrize(
    ("body", "item", "values"),
    [
        ("int row = i / 2; out[i] = AT(row, l & 1);", 8, ["row = 4, width = 4, l = 0"]),
        ("out[i] = at(a + 2, a[i]);", 14, ["p = &a[2], j = 14"]),
        ("int big = 1 << 27; out[i] = (a[i] + 1) *\nbig;", 15, ["a[15] = 15, big = 134217728, i = 15"]),
        (f"if (l < width) {FENCE}", 0, ["l = 0, width = 4", "l = 4, width = 4"]),
        ("int d = 3 - l;\nint q = 6 / d;\nif (q) out[i] = 1;", 3, ["d = 0", "q = <unwritten>"]),
        ("tile[l] = 2 * i;\nout[i] = l ? tile[l - 1] : 0;", 1, ["l = 1, tile[0] = 0", "i = 0, l = 0"]),
    ],
)
def test_a_finding_has_what_its_work_item_has_read(body, item, values):
    [finding] = findings_of(process_of(body))
    scene = finding.scene
    assert (scene.global_size, scene.local_size) == ((16,), (8,))
    assert [(one.name, one.text) for one in scene.arguments] == [("width", "4"), ("scale", "0.5")]
    assert (scene.item, [set(end.split(", ")) for end in shown(finding)]) == (
        (item,),
        [set(end.split(", ")) for end in values],
    )


@pytest.mark.parametrize("packet", ["half", "int", "float16"])
def test_a_pipe_is_not_taken_for_one_of_its_packets(packet):
    p = Process(
        f"""#pragma OPENCL EXTENSION cl_khr_fp16 : enable
        void count(write_only pipe {packet} q, global int *to, int i) {{ to[i] = get_pipe_max_packets(q); }}
        kernel void k(write_only pipe {packet} p, global int *out) {{ count(p, out, get_global_id(0)); }}"""
    )
    p.run("k", [p.add(c.CreatePipe(p.context, 0, 64, 4, None)), p.holding([0])], 2)
    [finding] = findings_of(p)
    assert (finding.scene.arguments, shown(finding)) == ((), ["to = &out[0], i = 1"])


EFFECTS = {
    "a lost update": ("out[0] += a[i] + 1;", "out[0]"),
    "a lost update between groups": ("if (!l) out[1] += 1;", "out[1]"),
    "the last writer wins": ("((global Cell *)out)[0].count = i;", "out[0]"),
    "one value from all": ("out[0] = width;", None),
    "a racing read that is dropped": ("tile[l] = i; int x = l ? tile[l - 1] : 0; out[i] = x * 0 + i;", None),
    "atomics only hand out other places": ("out[1 + atomic_inc(out)] = i; a[0] = 1;", None),
    "an unwritten sum": ("float sum; for (int j = 0; j < 99; j++) sum += j; out[i] = sum;", "out[0]"),
    "garbage that picks a branch": ("if (tile[l] > 100) out[i + 3] = 1;", "out[3]"),
    "garbage that picks between equals": ("Cell cell; if (cell.count) out[i] = 1; else out[i] = 1;", None),
}


@pytest.mark.parametrize("name", EFFECTS)
def test_it_says_whether_a_finding_matters(name):
    body, changed = EFFECTS[name]
    effect = findings_of(process_of(body))[0].effect
    assert (f"{effect.memory}[{effect.index}]" if effect.changes else None) == changed
    assert effect.ours != effect.other or not changed


def test_a_change_is_not_laid_to_the_wrong_race():
    found = findings_of(process_of("a[0] = 1;\nout[0] = i;"))
    assert {one.line: one.effect and one.effect.changes for one in found} == {6: None, 7: True}


def test_a_change_that_garbage_makes_is_not_laid_to_a_race():
    body = f"out[32] = width;\nif (i < 8) tile[l] = i;\n{FENCE} if (tile[l] == 7) out[i] = 1;"
    race, unwritten = sorted(findings_of(process_of(body)), key=lambda one: one.line)
    assert (race.effect, unwritten.effect.changes) == (None, True)


def test_a_long_value_is_cut_between_its_numbers():
    text = f"{{count = 1, weights = {{{', '.join(['1.25'] * 9)}}}}}"
    assert value_of("v", text).text == f"{{count = 1, weights = {{{'1.25, ' * 6}...}}}}"


def test_an_unwritten_value_names_its_element():
    [finding] = findings_of(
        process_of(f"if (l < 5) tile[l] = i; {FENCE}\nint x = tile[l];\nif (at(a, 1) + x > 3) out[i] = 1;")
    )
    assert (finding.scene.unwritten, finding.scene.item) == ("tile[5]", (5,))


def test_only_a_new_finding_is_looked_into(monkeypatch):
    looks, explain = [], inquiry.explain
    monkeypatch.setattr(inquiry, "explain", lambda *given: looks.append(explain(*given)))
    assert (findings_of(process_of("out[i] = a[i];", 3)), looks) == ([], [])
    assert (len(findings_of(process_of("out[0] = a[i + 1];", 3))), len(looks)) == (2, 1)


def test_beyond_the_limit_a_finding_only_lacks_its_values(monkeypatch):
    monkeypatch.setattr(inquiry, "BUDGET", 100)
    [finding] = findings_of(process_of("int sum = 0; for (int j = 0; j < 999; j++) sum += j;\nout[i] = a[sum];"))
    assert (finding.rule, finding.scene.values, finding.scene.global_size) == ("out-of-bounds", (), (16,))


FAULTY = """kernel void k(global int *a, global int *b, int how, int step) { int i = get_global_id(0), unset;
    if (how & 1) b[i * step] = a[(i + 1) * step] + (how & 2 ? unset : 1);
    if (how & 4) a[i / 2 * step] += i;
    if (how & 8 && a[i * step + 1] > 0) b[i * step + 2] = atomic_inc(a + 3);
    if (how & 16) b[i * step * 3] = i; }"""


@pytest.mark.parametrize("seed", range(6))
def test_looking_inside_changes_no_memory_and_no_finding(seed):
    dice, p = random.Random(seed), Process(FAULTY)
    mems = [p.unwritten(40_000), p.unwritten(40_000), p.holding(range(10_000))]
    p.write(mems[0], range(5000), first=dice.randrange(5000))
    for _ in range(5):
        first, second = dice.choices(mems, k=2)
        p.run("k", [first, second, np.int32(dice.randrange(32)), np.int32(dice.choice([1, 5, 150]))], 64, 16)
        p.read(second, 40_000)
    results = []
    for explains in (False, True):
        platform = Audit(p.stream, Limits(explains=explains)).run().platform
        storages = [platform.objects.live[mem].storage for mem in mems]
        memory = [(bytes(one.data), bytes(one.undefined), one.store.defined_up_to) for one in storages]
        results.append((memory, [(one.facts, one.ends, one.count, one.commands) for one in platform.findings]))
    assert results[0] == results[1]
    assert any(one.scene and one.scene.values for one in platform.findings)


def test_a_kernel_that_counts_on_lock_step_is_tried_without_it():
    steps = "".join(f"if (l < {span}) shared[l] += shared[l + {span}];\n" for span in (4, 2, 1))
    body = f"volatile local int *shared = tile; shared[l] = i; {FENCE}\n{steps}if (!l) out[i] = shared[0];"
    [finding] = findings_of(process_of(body))
    assert (bool(finding.facts.folded), finding.effect.changes, finding.effect.ours) == (True, True, "28")


def test_an_unwritten_value_that_the_host_reads_much_later_has_the_values_of_its_first_launch():
    p = Process("""kernel void add(global int *sums, int n) { atomic_add(sums + get_global_id(0) % 2, n); }
        kernel void copy(global int *to, global int *from) { to[get_global_id(0)] = from[get_global_id(0)]; }""")
    sums, copied = p.unwritten(8), p.unwritten(8)
    for n in (7, 8, 9):
        p.run("add", [sums, np.int32(n)], 64, 4)
        p.run("copy", [copied, sums], 2)
    p.write(sums, [1, 2])
    p.read(copied, 8)
    audit = Audit(p.stream, Limits(explains=True)).run()
    [finding] = (one for one in audit.platform.findings if one.kernel)
    assert (shown(finding), finding.scene.unwritten) == (["n = 7, sums[0] = <unwritten>"], "sums[0]")
    assert (finding.effect.changes, finding.effect.ours) == (True, "224")
    assert bytes(audit.platform.objects.live[sums].storage.data) == np.array([1, 2], np.int32).tobytes()
