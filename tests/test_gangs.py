"""Gangs and further cores must give what one work-item after another gives: the same bytes, and the same findings."""

import random
from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from rig import Rig

from clverdict.compiler.plan import Nudges
from clverdict.compiler.runtime.watches import MAX_TICK
from clverdict.reference.launch import planning, team
from clverdict.reference.launch.prepared import Prepared
from clverdict.reference.launch.watchdog import Limits

WORDS = 4096


class Writer:
    """Random kernels. Which elements they touch, and so whether they race or overrun, is up to their arguments."""

    def __init__(self, seed, features):
        self.d, self.features, self.names = random.Random(seed), features, 0

    def pick(self, *choices):
        choice = self.d.choice(choices)
        return choice() if callable(choice) else choice

    def value(self, depth=2):
        if not depth or self.d.random() < 0.2:
            return self.pick("a", "b", "c", "id", "me", "n", "(uint)v.y", f"{self.d.randrange(70)}u")
        x, y = self.value(depth - 1), self.value(depth - 1)
        return self.pick(
            f"({x} {self.pick(*'++-*^&|')} {y})",
            f"({x} {self.pick('>>', '<<')} {self.d.randrange(5)})",
            f"({x} {self.pick('/', '%')} ({y} | 1))",
            f"({self.test(0)} ? {x} : {y})",
            f"(uint)({self.pick('uchar', 'short', 'long', 'ulong')})({self.pick('int', 'uint')})({x} - 3)",
            f"{self.pick('min', 'max', 'rotate', 'mul_hi', 'add_sat')}({x}, {y})",
            f"in[{self.index()}]",
            f"((global const {self.pick('uchar', 'char')} *)in)[{self.index()}]",
            f"own[{self.pick(f'{x} & 7', 'n & 7', self.d.randrange(8))}]",
            f"as_uint({self.pick('sqrt', 'floor', 'exp', 'sin')}((float)({x} & 63) * 0.25f))",
        )

    def index(self):
        return self.pick(
            "id", "id + 3", "2 * id + 1", "n", "1023 - id", "max((int)id - 1, 0)", "a % 1000", "id / 4", "id + from"
        )

    def test(self, depth=1):
        return self.pick(
            f"({self.value(depth)} & {self.pick(1, 2, 4)})",
            f"({self.value(depth)} < {self.value(depth)})",
            f"({self.pick('me', 'id', 'n')} {self.pick('<', '==', '>')} {self.d.randrange(20)})",
        )

    def loop(self, depth):
        self.names += 1
        i, leave = f"i{self.names}", self.pick("", f"if {self.test()} break;", f"if {self.test()} continue;")
        start, end = self.pick(("0", "3"), ("0", "n"), ("0", "a % 5"), ("me", "me + 2"), ("id % 3", "4"))
        return f"for (uint {i} = {start}; {i} < {end}; {i}++) {{ a += {i}; {leave} {self.block(depth - 1)} }}"

    def statement(self, depth):
        target = self.pick("a", "b", "c", f"own[{self.pick('a & 7', 'n & 7', 2)}]", "v.x", "v.w")
        choices = [f"{target} {self.pick('+=', '^=', '=')} {self.value()};"] * 2
        choices += [
            f"v = v.wzxx + {self.pick('vload4(id, in)', 'vload4(0, in + a % 100)', '(uint4)b')};",
            f"out[{self.pick('2 * id', '2 * id + 1', 'id * 2 + apart')}] {self.pick('=', '+=')} {self.value(1)};",
            f"b += out[{self.pick('2 * id', '2 * id + apart')}];",
        ]
        if "atomics" in self.features:
            choices += [f"atomic_{self.features[-1]}(&sums[{self.value(1)} % 2000], {self.value(1)});"] * 2
        if depth:
            choices += [lambda: f"if {self.test()} {{ {self.block(depth - 1)} }} else {{ {self.block(depth - 1)} }}"]
            choices += [lambda: self.loop(depth), lambda: f"if {self.test()} {{ {self.block(depth - 1)} }}"]
        return self.pick(*choices)

    def block(self, depth):
        return "\n".join(self.statement(depth) for _ in range(self.d.randint(1, 2)))

    def exchange(self):
        own, other = self.pick("me", "size - 1 - me", "me * 2"), self.pick("me + 1", "me ^ 1", "a", "n", "me / 2")
        return f"""shared[{own} + (me == 1 ? apart - 1 : 0)] = {self.value(1)}; barrier(CLK_LOCAL_MEM_FENCE);
            if {self.test()} c += shared[({other}) % size * {2 if own == "me * 2" else 1}];
            if (apart < 2) barrier(CLK_LOCAL_MEM_FENCE);"""

    @property
    def source(self):
        parts = [self.block(2) for _ in range(3)]
        if "barriers" in self.features:
            parts[1:1] = [
                self.exchange(),
                self.pick(
                    f"for (uint round = 0; round < n; round++) {{ a += round; {self.exchange()} }}",
                    f"for (uint i = 0; i < n; i++) {{ b += i; for (uint j = 0; j < i; j++) {{ {self.exchange()} }} }}",
                    f"for (uint i = 0; i < 4; i++) {{ if (i & n) {{ {self.exchange()} }} if (i == n) continue; c++; }}",
                ),
            ]
        else:
            parts.insert(2, f"if {self.test()} return;")
        own = "get_local_id(0) + get_local_size(0) * get_local_id(1)" if "barriers" in self.features else "id % 16"
        size = "get_local_size(0) * get_local_size(1)" if "barriers" in self.features else "16"
        body = "\n".join(parts)
        return f"""kernel void k(global uint *out, global const uint *in, global {self.features[0]} *sums,
                                 uint n, uint apart, uint from) {{
            local uint shared[160];
            uint id = get_global_id(0) + get_global_size(0) * get_global_id(1), me = {own}, size = {size};
            uint a = in[id], b = id, c = 7, own[8] = {{1, 2, 3, 4, 5, 6, 7, id}};
            uint4 v = (uint4)(a, n, id, 3);
            {body}
            out[2 * id + 1] ^= a + 3 * b + 5 * c + own[a & 7] + v.x + v.y + v.z + v.w;
        }}"""


def outcome(rig, arguments, size, local):
    arguments = [one.copy() for one in arguments]
    found = rig.run("k", arguments, size, local)
    return [(one.rule, one.message, one.count) for one in found], [one.tobytes() for one in arguments]


def trials(seed, kind):
    dice = np.random.default_rng(seed)
    for size, local in (([256], [32]), ([24, 6], [12, 3]), ([16, 16], [8, 4]), ([70], [35])):
        for n, apart, start in ((2, 1, 0), (3, 2, 0), (1, 1, WORDS - 40)):
            out, given, sums = (dice.integers(0, 1 << 32, WORDS, np.uint32) for _ in range(3))
            yield [out, given, sums.view(kind), *map(np.uint32, (n, apart, start))], size, local


FEATURES = [("uint",), ("uint", "barriers")] * 5 + [("uint", "atomics", "add"), ("int", "atomics", "min")]


@pytest.mark.parametrize("seed", range(len(FEATURES)))
def test_gangs_compute_and_find_what_single_work_items_do(seed):
    features = FEATURES[seed % len(FEATURES)]
    source = Writer(seed, features).source
    single, gangs = Rig(source, tier="full"), Rig(source, tier="gangs")
    for trial in trials(seed, features[0] + "32"):
        expected = outcome(single, *trial)
        assert outcome(gangs, *trial) == expected, (source, trial[0][3:], trial[1:])
        if not expected[0]:  # and not because the gangs gave up
            assert [(code.plan.lanes, code.variant.tier) for code in gangs.prepared.codes] == [(8, "fast")], source


BUSY = "uint id = get_global_id(0), h = id; for (int i = 0; i < 2000; i++) h = h * h + 12345;"
SHARING = {
    "apart": "out[id] = h;",
    "scattered": "out[id * 769 % 2048] += h;",
    "read by all, beside writes": "out[id + 1] = h + out[0];",
    "first and last group write one word": "out[id % 2047] = h;",
    "last group reads the first's": "out[id] = h + (id == 2047 ? out[0] : 0);",
    "two overruns": "out[id] = h + in[id == 700 || id == 1900 ? 9000 : id];",
    "overflow in every group": "out[id] = (int)(h | 0x7ffffff0) + (int)id;",
    "unwritten in some groups": "uint x; if (id % 500) x = h; if (x & 1) out[id] = 1;",
    "one flag": "if (h & 1) *out = 1;",
    "many flags": "out[h % 97] = 1;",
    "sums": "atomic_add(&out[h % 3000], id); atomic_dec(&out[5]);",
    "least": "atomic_min((global int *)&out[id % 1500], (int)h);",
    "most": "atomic_max(&out[id % 1500], h);",
    "bits": "atomic_and(&out[id % 1500], h | id << 9);",
    "tickets": "out[1 + atomic_inc(out) % 3000] = h;",
    "race in local memory": "local uint s[2]; s[id & 1] = h; barrier(CLK_LOCAL_MEM_FENCE); out[id] = s[0];",
}


@pytest.mark.parametrize("name", SHARING)
def test_the_number_of_cores_changes_nothing(name):
    source = f"kernel void k(global uint *out, global const uint *in) {{ {BUSY} {SHARING[name]} }}"
    arguments, outcomes = [np.arange(WORDS, dtype=np.uint32) * 40503 for _ in range(2)], []
    for cores, tier in ((1, "optimised"), (3, "optimised"), (2, "gangs")):
        rig = Rig(source, tier=tier, learns=True)
        with (
            mock.patch.object(team, "core_count", lambda n=cores: n),
            mock.patch.object(planning, "SHARE_OF_A_CORE", 1e-9),
        ):
            outcomes.append([outcome(rig, arguments, 2048, 16) for _ in range(3)])
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert len({tuple(rule for rule, _, _ in found) for found, _ in outcomes[0]}) == 1


def test_further_cores_take_part():
    rig = Rig(f"kernel void k(global uint *out) {{ {BUSY} out[id] = h; }}", learns=True)
    with mock.patch.object(team, "core_count", lambda: 2), mock.patch.object(planning, "SHARE_OF_A_CORE", 1e-9):
        for _ in range(10_000):  # until the other thread is not too late
            rig.run("k", [np.zeros(WORDS, np.uint32)], WORDS, 16)
            if rig.prepared.cores[1].group.items:
                break
    assert rig.prepared.cores[1].group.items


def test_only_the_troubled_group_runs_in_careful_code():
    rig = Rig("kernel void k(global int *out, global int *in) { out[get_global_id(0)] = in[get_global_id(0) + 1]; }")
    [found] = rig.run("k", [np.zeros(WORDS, np.int32), np.zeros(WORDS, np.int32)], WORDS, 64)
    assert (found.rule, found.count) == ("out-of-bounds", 1)
    assert rig.prepared.way.careful_groups == bytes(63) + b"\1"


@pytest.mark.parametrize("nudges", [None, Nudges(1, 0, 1.0)])
def test_a_value_that_wraps_within_a_gang_is_still_right(nudges):
    rig = Rig("""kernel void k(global long *out, uint from) {
        uint id = get_global_id(0); out[2 * id] = id + from; out[2 * id + 1] = (int)(id + from); }""")
    rig.manner_of = lambda *_: planning.Manner(least="gangs", nudges=nudges)
    for start in (2**32 - 3, 2**31 - 3):
        assert not rig.run("k", [out := np.zeros(64, np.int64), np.uint32(start)], 32, 16)
        words = np.arange(start, start + 32).astype(np.uint32)
        assert (out[::2].tolist(), out[1::2].tolist()) == (words.tolist(), words.view(np.int32).tolist())


def test_an_index_that_wraps_within_a_gang_is_no_run():
    rig = Rig(
        """kernel void k(global int *out, global const int *in, global const uint *at) {
        uint id = get_global_id(0), i = at[id]; if (i < 16) out[id] = in[i]; }""",
        tier="gangs",
    )
    indices, given = (np.arange(16) - 3).astype(np.uint32), np.arange(100, 116, dtype=np.int32)
    assert not rig.run("k", [out := np.zeros(16, np.int32), given, indices], 16, 16)
    assert out.tolist() == [0] * 3 + given[:13].tolist()
    assert not rig.prepared.way.careful


@pytest.mark.parametrize("name", ["uchar", "short", "int", "uint", "long", "ulong"])
def test_gangs_divide_exactly(name):
    kind = np.dtype(name.replace("char", "byte").replace("int", "intc"))
    dice, limits = random.Random(name), np.iinfo(kind)
    divisors = [dice.randint(limits.min + 1, limits.max) >> dice.randrange(limits.bits) or 3 for _ in range(512)]
    near = [limits.max // abs(y) * abs(y) >> dice.choice([0, 0, 5]) for y in divisors]
    dividends = [(x - dice.randrange(2)) * dice.choice([1, -1 if limits.min else 1]) if x else 0 for x in near]
    dividends[:64], divisors[:64] = [x & 127 for x in dividends[:64]], [y & 7 | 1 for y in divisors[:64]]
    rig = Rig(
        f"""kernel void k(global {name} *a, global {name} *b) {{
        size_t id = get_global_id(0); {name} x = a[id], y = b[id]; a[id] = x / y; b[id] = x % y; }}""",
        tier="gangs",
    )
    assert not rig.run("k", [a := np.array(dividends, kind), b := np.array(divisors, kind)], 512, 16)
    quotients = [int(Fraction(x, y)) for x, y in zip(dividends, divisors, strict=True)]
    assert a.tolist() == quotients
    assert b.tolist() == [x - q * y for x, y, q in zip(dividends, divisors, quotients, strict=True)]
    assert [code.plan.lanes for code in rig.prepared.codes] == [8]


@pytest.mark.parametrize("target", ["local", "global"])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_read_that_is_written_back_still_races(target, stride):
    source = f"""kernel void k(global int *out, uint stride) {{
        local int own[64];
        {target} int *p = {"own" if target == "local" else "out"};
        uint me = get_local_id(0);
        own[me * stride] = 1;
        barrier(CLK_LOCAL_MEM_FENCE);
        int seen = me == 3 ? p[9 * stride] : 0;
        p[me * stride] += seen + 1;
    }}"""
    arguments = [np.zeros(64, np.int32), np.uint32(stride)]
    single, gangs = (outcome(Rig(source, tier=tier), arguments, 16, 16) for tier in ("full", "gangs"))
    assert [rule for rule, _, _ in single[0]] == ["data-race"]
    assert gangs == single


@pytest.mark.parametrize("unset", ["", "if (id != 9)"])
def test_gangs_copy_structs_with_their_unwritten_members(unset):
    source = f"""typedef struct {{ int a; char b; short c; }} S;
    kernel void k(global S *from, global S *to, global int *out) {{
        int id = get_global_id(0);
        S s;
        s.a = id, s.b = 1;
        {unset} s.c = 2;
        from[id] = s;
        S again = from[id];
        to[id] = again;
        if (to[id].c) out[id] = again.a;
    }}"""
    arguments = [np.zeros(32, np.int32) for _ in range(3)]
    single, gangs = (outcome(Rig(source, tier=tier), arguments, 16, 16) for tier in ("full", "gangs"))
    assert [rule for rule, _, _ in single[0]] == ["uninitialized"] * bool(unset)
    assert (gangs[0], gangs[1][2]) == (single[0], single[1][2])


@pytest.mark.parametrize("tier", ["optimised", "gangs"])
def test_races_are_told_apart_when_the_ticks_start_again(tier):
    source = """kernel void k(global uint *out, uint reach) {
        local uint shared[16];
        uint me = get_local_id(0), id = get_global_id(0);
        for (int round = 0; round < 3; round++) {
            shared[me] = out[id ^ 1];
            barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
            out[id] += shared[15 - me];
            barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        }
        if (id == 31) out[31] += out[31 - reach];
    }"""
    rig, run = Rig(source, tier=tier), Prepared.run
    for phases_left in range(16):

        def near_the_end(prepared, ticks=MAX_TICK - 18 * phases_left):
            prepared.core.ticks.local_phase = prepared.core.ticks.global_phase = ticks
            return run(prepared)

        with mock.patch.object(Prepared, "run", near_the_end):
            assert not rig.run("k", [np.ones(32, np.uint32), np.uint32(15)], 32, 16)
            assert not rig.prepared.way.careful
            assert {one.rule for one in rig.run("k", [np.ones(32, np.uint32), np.uint32(16)], 32, 16)} == {"data-race"}


ENDLESS_AT_ZERO = "uint steps = 0; for (; x != 1; x = x & 1 ? 3 * x + 1 : x / 2) steps++;"


@pytest.mark.parametrize("own", ["get_global_id(0)", "get_local_id(0)"])
def test_a_race_that_keeps_a_gang_in_a_loop_is_found(own, monkeypatch):
    monkeypatch.setattr("rig.Limits", lambda _: Limits(1))
    source = f"""kernel void k(global uint *out) {{
        uint id = {own}, x = id ? out[id - 1] : 1; {ENDLESS_AT_ZERO} out[id] = steps + 7; }}"""
    single, gangs = (outcome(Rig(source, tier=tier), [np.zeros(16, np.uint32)], 16, 16) for tier in ("full", "gangs"))
    assert [rule for rule, _, _ in single[0]] == ["data-race"]
    assert gangs == single


def test_the_timeout_is_for_the_applications_own_groups(monkeypatch):
    monkeypatch.setattr("rig.Limits", lambda _: Limits(0.2))
    source = f"kernel void k(global uint *out) {{ uint x = *out; {ENDLESS_AT_ZERO} if (steps == 3) out[1] = 0; }}"
    rig = Rig(source, tier="gangs")
    [found] = rig.run("k", [np.zeros(2, np.uint32)], 1 << 16, 64)
    assert "--timeout" in found.message
    assert (rig.prepared.way.shape.local[0], rig.prepared.plan.lanes) == (64, 1)


CASES = "".join(f"case {n}: at += {n * n}u * id; break;" for n in range(40))
LONG = {
    "an index by many ways": "uint at = x, own[8] = {1, 2, 3};"
    + "".join(f"switch (x >> {n} & 63) {{ {CASES} }}" for n in range(6))
    + "x = own[at & 7];",
    "many checks": "x ^= x >> 3; x &= 0xffff; x = x + (int)get_local_id(0) * x;" * 300,
    "one test of many parts": "".join(f"p ^= q & x > {n * 77 % 1000}; q ^= p | id < {n}; " for n in range(40))
    + "int unset; if (p) x = unset;",
}


@pytest.mark.parametrize("name", LONG)
def test_a_long_kernel_is_widened(name):
    source = f"""kernel void k(global int *out) {{
        int id = get_global_id(0), x = out[id]; bool p = x & 1, q = x & 2; {LONG[name]} out[id] = x; }}"""
    single, gangs, arguments = Rig(source), Rig(source, tier="gangs"), [np.arange(16, dtype=np.int32) * 61]
    assert outcome(gangs, arguments, 16, 16) == outcome(single, arguments, 16, 16)
    assert any(code.plan.lanes == 8 for code in gangs.p.executor.launcher.planner.versions.loaded.values())
