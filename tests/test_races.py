"""The race detector against a brute-force happens-before model, on generated programs.

A program is a list of steps, one on each line. A table says which work-items take each step, and on which element.
Tables grow one access at a time, so every launch is either free of races or one access away from that.
"""

import random
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pytest
from rig import Rig

WORDS, SUB_GROUP = 4, 2
FLAGS = {"g": "CLK_GLOBAL_MEM_FENCE", "l": "CLK_LOCAL_MEM_FENCE"}
SPACES = {"g": "global", "l": "local"}
RELEASING, ACQUIRING = ("release", "acq_rel", "seq_cst"), ("acquire", "acq_rel", "seq_cst")
PLAIN, LEGACY, MODERN = ("read", "write"), ("add",), ("load", "store", "exchange")
HEAD = """kernel void k(global uint *g, global const int *table, global uint *out) {
    local uint l[4] __attribute__((aligned(8)));
    uint me = get_global_id(0), lid = get_local_id(0), n = get_global_size(0), sum = 0; int at;
    if (!lid) l[0] = l[1] = l[2] = l[3] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
"""
FIRST_LINE = HEAD.count("\n") + 1


@dataclass(frozen=True)
class Step:
    kind: str
    spaces: str
    width: int = 4
    order: str = "relaxed"
    scope: str = "device"

    @property
    def accesses(self):
        return self.kind in PLAIN + LEGACY + MODERN

    @property
    def writes(self):
        return self.kind in ("write", "add", "store", "exchange")

    def source(self, index):
        flags = " | ".join(FLAGS[space] for space in self.spaces) or "0"
        how = f"memory_order_{self.order}, memory_scope_{self.scope}"
        if self.kind == "fence":
            return f"atomic_work_item_fence({flags}, {how});"
        if not self.accesses:
            return f"{self.kind}({flags});"
        base, space, value = self.spaces, SPACES[self.spaces], f"1 + me + n * {index}"
        element = f"(({space} {'uchar' if self.width == 1 else 'uint' if self.width == 4 else 'uint2'} *){base})[at]"
        atom = f"({space} atomic_uint *){base} + at"
        action = {
            "read": f"sum += {element}{'.x + ' + element + '.y' if self.width == 8 else ''}",
            "write": f"{element} = {value}",
            "add": f"atomic_add({base} + at, 1)",
            "load": f"sum += atomic_load_explicit({atom}, {how})",
            "store": f"atomic_store_explicit({atom}, {value}, {how})",
            "exchange": f"sum += atomic_exchange_explicit({atom}, {value}, {how})",
        }[self.kind]
        return f"if ((at = table[{index} * n + me]) >= 0) {action};"


class Event(NamedTuple):
    index: int
    step: Step
    item: int
    group: int
    place: tuple = ()
    """The memory, and the first byte."""


@dataclass
class Program:
    steps: list
    groups: int
    items: int

    @property
    def source(self):
        return HEAD + "".join(f"    {step.source(i)}\n" for i, step in enumerate(self.steps)) + "    out[me] = sum;\n}"

    def events(self, table):
        """In the order in which the reference runs them, which decides what each atomic reads."""
        keyed = []
        for item in range(self.groups * self.items):
            group, phase, sub_phase = item // self.items, 0, 0
            for index, step in enumerate(self.steps):
                when = (group, phase, item % self.items // SUB_GROUP, sub_phase, item, index)
                if not step.accesses:
                    keyed.append((when, Event(index, step, item, group)))
                elif (index, item) in table:
                    memory = "g" if step.spaces == "g" else group
                    keyed.append((when, Event(index, step, item, group, (memory, table[index, item] * step.width))))
                phase += step.kind == "barrier"
                sub_phase += step.kind == "sub_group_barrier"
        return [event for _, event in sorted(keyed)]

    def team(self, event):
        return event.group, event.step.kind == "sub_group_barrier" and event.item % self.items // SUB_GROUP

    def races(self, table):
        """The pairs of lines that race."""
        events, found = self.events(table), set()
        for space in "gl":
            own = [event for event in events if space in event.step.spaces]
            before = closure(len(own), self.edges(own))
            for j, b in enumerate(own):
                for i, a in enumerate(own[:j] if b.place else ()):
                    if conflict(a, b) and not before[j] >> i & 1:
                        found.add(frozenset((FIRST_LINE + a.index, FIRST_LINE + b.index)))
        return found

    def edges(self, events):
        """Program order, barriers, and releases that are acquired, among the events of one address space."""
        last, previous = {}, {}
        for j, event in enumerate(events):
            if event.item in last:
                previous[j] = last[event.item]
                yield previous[j], j
            last[event.item] = j
        barriers = [(j, event) for j, event in enumerate(events) if event.step.kind.endswith("barrier")]
        for j, b in barriers:
            for i, a in barriers:
                if a.index == b.index and self.team(a) == self.team(b) and i in previous:
                    yield previous[i], j
        for j, reader in enumerate(events):
            for i in release_sequence_heads(events, j) if reader.step.kind in ("load", "exchange") else ():
                for a in ends(events, i, RELEASING, range(i)):
                    for b in ends(events, j, ACQUIRING, range(j + 1, len(events))):
                        if inclusive(events[a], events[b]) and inclusive(events[i], reader):
                            yield a, b


def inclusive(a, b):
    return a.group == b.group or a.step.scope == b.step.scope == "device"


def conflict(a, b):
    if not a.place or a.place[0] != b.place[0] or not (a.step.writes or b.step.writes):
        return False
    overlap = a.place[1] < b.place[1] + b.step.width and b.place[1] < a.place[1] + a.step.width
    return overlap and (a.step.kind in PLAIN or b.step.kind in PLAIN or not inclusive(a, b))


def release_sequence_heads(events, reader):
    """The writes that are followed only by read-modify-writes and their own work-item's stores."""
    storers = set()
    for i in reversed(range(reader)):
        event = events[i]
        if event.place == events[reader].place and event.step.writes and event.step.kind not in PLAIN:
            if storers <= {event.item}:
                yield i
            if event.step.kind == "store":
                storers.add(event.item)


def ends(events, atomic, orders, others):
    """The atomic itself and its work-item's fences on one side of it, as far as they have one of these orders."""
    fences = [i for i in others if events[i].item == events[atomic].item and not events[i].place]
    return [i for i in (atomic, *fences) if events[i].step.order in orders]


def closure(count, edges):
    """For each event, the set of those that happen before it, as bits."""
    before, edges, changed = [0] * count, list(edges), True
    while changed:
        changed = False
        for i, j in edges:
            if (joined := before[j] | before[i] | 1 << i) != before[j]:
                before[j], changed = joined, True
    return before


def with_barriers(dice, barriers):
    def step():
        if dice.random() < 0.3:
            return Step(dice.choice(barriers), dice.choice(["g", "l", "gl", "gl", ""]))
        kind = dice.choice(PLAIN + PLAIN + LEGACY)
        return Step(kind, dice.choice("gl"), dice.choice([1, 4, 4, 8]) if kind in PLAIN else 4)

    return dice.sample([Step("write", "g"), Step("write", "l"), *(step() for _ in range(10))], 12)


def with_releases(dice):
    """In one address space, since drivers and the specification disagree on what reaches from one into the other."""
    space = dice.choice("ggl")

    def step(kind):
        scope = dice.choice(["device", "device", "device", "work_group"])
        orders = {"load": ["acquire"], "store": ["release"]}.get(kind, ["acquire", "release", "acq_rel"])
        if kind == "barrier":
            return Step(kind, space, order="acq_rel", scope="work_group")
        if kind == "fence":
            return Step(kind, space, order=dice.choice([*orders, "seq_cst"]), scope=scope)
        if kind in PLAIN:
            return Step(kind, space)
        return Step(kind, space, order=dice.choice([*orders, "seq_cst", "relaxed"]), scope=scope)

    choices = [("load", "exchange"), ("fence",), PLAIN, ("barrier", *PLAIN, *MODERN), PLAIN, ("fence", "write")]
    choices += [("store", "exchange"), MODERN, ("fence", "read"), PLAIN, ("store", "exchange")]
    return [step(dice.choice(kinds)) for kinds in choices]


FAMILIES = {
    "barriers": lambda dice: with_barriers(dice, ["barrier"]),
    "sub_groups": lambda dice: with_barriers(dice, ["barrier", "sub_group_barrier", "sub_group_barrier"]),
    "releases": with_releases,
}


def tables(dice, program):
    """Tables with their races: a few that have just gained some, and then a dense one without any."""
    table, synchronises = {}, any(step.kind in MODERN for step in program.steps)
    slots = [
        (i, item)
        for i, step in enumerate(program.steps)
        if step.accesses
        for item in range(program.groups * program.items)
    ]
    dice.shuffle(slots)
    if synchronises:  # the flags come first, and lie apart from the data
        slots.sort(key=lambda slot: program.steps[slot[0]].kind in PLAIN)
    for index, item in slots:
        step = program.steps[index]
        at = dice.randrange(2) + 2 * (step.kind in PLAIN) if synchronises else dice.randrange(4 * WORDS // step.width)
        if dice.random() < 0.4:
            continue
        grown = table | {(index, item): at}
        if not (races := program.races(grown)):
            table = grown
        elif dice.random() < 0.3:
            yield grown, races
    yield table, set()


@pytest.mark.parametrize(("family", "seed"), [*product(FAMILIES, range(7)), ("releases", 27), ("releases", 32)])
def test_races_are_those_of_the_model(family, seed):
    dice = random.Random(f"{family} {seed}")
    steps = FAMILIES[family](dice)
    rigs = [Rig(Program(steps, 1, 1).source, tier=tier, sub_group_size=SUB_GROUP) for tier in ("fast", "full")]
    outcomes = set()
    for _ in range(20):
        program = Program(steps, *dice.choice([(1, 2), (1, 4), (1, 5), (2, 2), (2, 3), (3, 1), (3, 2)]))
        size = program.groups * program.items
        for table, races in tables(dice, program):
            flat = np.array([table.get((i, item), -1) for i in range(len(steps)) for item in range(size)], np.int32)
            outcomes.add(bool(races))
            for rig in rigs:
                found = rig.run("k", [np.zeros(WORDS, np.uint32), flat, np.zeros(size, np.uint32)], size, program.items)
                about = f"{rig.tier}, {program.groups} x {program.items}, {sorted(table.items())}\n{program.source}"
                assert {finding.rule for finding in found} == ({"data-race"} if races else set()), (races, about)
                assert {frozenset((one.line, *one.related_lines)) for one in found} <= races, about
    assert outcomes == {True, False}


def test_a_busy_counter_beside_narrow_atomics_is_no_race():
    source = """kernel void k(global atomic_uint *a) {
        atomic_fetch_add_explicit(a + 1 + get_group_id(0), 1, memory_order_relaxed, memory_scope_work_group);
        atomic_fetch_add_explicit(a, 1, memory_order_relaxed, memory_scope_device);
    }"""
    counts = np.zeros(1 + (1 << 13), np.uint32)
    assert not Rig(source).run("k", [counts], 1 << 17, 16)
    assert counts[0] == 1 << 17


def test_a_group_that_shares_a_narrow_counter_has_no_race():
    source = """kernel void k(global atomic_uint *a) {
        for (int i = 0; i < 8192; i++) atomic_fetch_add_explicit(a, 1, memory_order_relaxed, memory_scope_work_group);
    }"""
    count = np.zeros(1, np.uint32)
    assert not Rig(source, tier="full").run("k", [count], 1024, 1024)
    assert count[0] == 1024 * 8192


@pytest.mark.parametrize(("fence", "rules"), [("CLK_GLOBAL_MEM_FENCE", set()), ("0", {"data-race"})])
def test_local_locks_order_global_memory_only_with_its_fence(fence, rules):
    source = f"""kernel void k(global int *owners) {{
        local atomic_int locks[1024];
        atomic_init(locks + get_local_id(0), 0);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = 0, done = 0; !done && i < 1024; i++) {{
            if (atomic_exchange_explicit(locks + i, 1, memory_order_acquire, memory_scope_work_group)) continue;
            atomic_work_item_fence({fence} | CLK_LOCAL_MEM_FENCE, memory_order_acquire, memory_scope_work_group);
            if (!owners[i]) owners[i] = done = 1;
            atomic_work_item_fence({fence} | CLK_LOCAL_MEM_FENCE, memory_order_release, memory_scope_work_group);
            atomic_store_explicit(locks + i, 0, memory_order_release, memory_scope_work_group);
        }}
    }}"""
    owners = np.zeros(1024, np.int32)
    assert {finding.rule for finding in Rig(source).run("k", [owners], 1024, 1024)} == rules
    assert owners.all()


@pytest.mark.parametrize(("storer", "rules"), [(0, []), (1, ["data-race"])])
def test_a_store_continues_only_its_own_release_sequence(storer, rules):
    source = """kernel void k(global atomic_uint *flag, global uint *data, uint storer) {
        uint me = get_local_id(0);
        if (me == 0) *data = 1;
        if (me < 2) atomic_fetch_add_explicit(flag, 1, memory_order_release);
        barrier(0);
        if (me == storer) atomic_store_explicit(flag, 7, memory_order_relaxed);
        if (me == 2 && atomic_load_explicit(flag, memory_order_acquire) == 7) *data = 2;
    }"""
    found = Rig(source).run("k", [np.zeros(1, np.uint32), np.zeros(1, np.uint32), np.uint32(storer)], 3, 3)
    assert [finding.rule for finding in found] == rules
