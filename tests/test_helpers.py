"""Helpers that stay functions give the results and the findings of inlined ones, and keep the code small."""

import numpy as np
import pytest
from rig import Rig

from clverdict import cache
from clverdict.compiler.ir import inlining

HEAD = "kernel void k(global int *a, global int *out) { int i = get_global_id(0);\n"
PAIR = "typedef struct { int first[4], second[4]; } Pair;\n"
CASES = {
    "an overrun on two of three paths": (
        "int at(global int *p, int j) { return p[j]; }\n"
        "int twice(global int *p, int j) { return at(p, j)\n+ at(p, j + 1); }",
        "out[i] = twice(a, i);\nout[i] += at(a, i % 8);\nout[i] += at(out, i - i);\nout[i] += at(a, -i);",
        {"out-of-bounds", "data-race"},
    ),
    "a race between two calls": (
        "void put(local int *p, int x) { *p = x; }\nint take(local int *p) { return *p; }",
        "local int all[8]; put(all + i, i);\n"
        "barrier(CLK_LOCAL_MEM_FENCE); put(all + i, 1);\nout[i] = take(all + 7 - i);",
        {"data-race"},
    ),
    "a private array across a barrier": (
        "void fill(int *p, int x) { int own[2] = {x, x}; p[0] = own[x & 1]; }\nint first(int *p) { return *p; }",
        "int mine[2]; fill(mine, i); barrier(CLK_LOCAL_MEM_FENCE); out[i] = first(mine);",
        set(),
    ),
    "unwritten bits through a parameter and a result": (
        "int same(int x) { return x; }",
        "int x; if (i) x = 1;\nif (same(same(x) + 1)) out[i] = 1;",
        {"uninitialized"},
    ),
    "a member array": (
        PAIR
        + "int at(const int *p, int j) { return p[j]; }\nint further(const int *p, int j) { return at(p + 1, j); }",
        "Pair s = {0}; out[i] = at(s.second, i % 4);\nout[i] += at(s.first, i);\n"
        "out[i] += further(s.first + 1, i % 4);",
        {"array-overrun"},
    ),
    "a variable whose scope has closed": (
        "int first(int *p) { return *p; }",
        "int *p, kept = 1; { int gone = 2; p = &gone; out[i] = first(p); }\nout[i] = first(&kept) + first(p);",
        {"use-after-free"},
    ),
    "restrict inside the helper": (
        "void add(int *restrict to, const int *restrict from) { *to += *from; }",
        "int x[2] = {1, 2}; add(x, x + 1);\nadd(x, x); out[i] = x[0];",
        {"type-aliasing"},
    ),
    "restrict around the helper": (
        "void bump(int *p) { ++*p; }\nint both(int *restrict p, int *q) { bump(p); return *q; }",
        "int x[2] = {1, 2}; out[i] = both(x, x + 1);\nout[i] += both(x, x);",
        {"type-aliasing"},
    ),
    "the order of two calls": (
        "int next(int *p) { return ++*p; }",
        "int x = 0, y = 0; out[i] = next(&x) - next(&y);\nout[i] += next(&x) - next(&x);",
        {"evaluation-order"},
    ),
    "a result outside its domain": (
        "int whole(float x) { return (int)x; }",
        "int dropped = whole(1e20f * i);\nout[i] = (i ? 0 : dropped) + whole(1e30f * i);",
        {"implementation-defined"},
    ),
    "a wait inside the helper's result": (
        "int poll(global int *p) { return atomic_add(p, 0); }",
        "if (!i) while (poll(a) != 99) {}\nif (i == 7) atomic_xchg(a, 99);",
        {"spin-wait"},
    ),
    "a struct by value, and one returned": (
        PAIR + "Pair swapped(Pair p) { p.first[0] = p.second[0]; return p; }",
        "Pair s = {{1}, {i}}; out[i] = swapped(s).first[0] + s.first[0];",
        set(),
    ),
    "a missing return": (
        "int half_way(int x) { if (x) return 1; }",
        "half_way(0);\nout[i] = 0 * half_way(i);",
        {"missing-return"},
    ),
    "recursion, reached and not": (
        "int deep(int n) { return n ? deep(n - 1) : 0; }\nint idle(int n) { return n ? idle(n - 1) : 0; }",
        "out[i] = idle(0); out[i] += deep(i);",
        {"recursion"},
    ),
    "parameters that are never read": (
        PAIR + "int last(int *unset, int idle, const int *inner, const int *p, int j) { return p[j]; }",
        "int *unset; Pair s = {{1, 2}, {3, 4}}; out[i] = last(unset, a[i], s.first + 1, s.second + 1, 0);\n"
        "out[i] += last(unset, a[i + 1], s.second + 1, s.first + 1, i % 4);",
        {"out-of-bounds", "array-overrun"},
    ),
    "a string for printf": ('void say(constant char *s) { printf("%s", s); }', 'if (!i) say("");', set()),
    "a pure helper that writes": (
        "void bump(int *p) { ++*p; }\n"
        "__attribute__((pure)) int f(int *p) { int own = 0; bump(&own); bump(p); return own; }",
        "int x = 0; out[i] = f(&x);",
        {"false-promise"},
    ),
}
INLINED_AFTER_ALL = ("restrict around", "the order of", "a wait", "a string", "a pure")


def plans_of(rig):
    return [code.plan for code in rig.p.executor.launcher.planner.versions.loaded.values()]


def outcome(source, tier):
    out, rig = np.zeros(8, np.int32), Rig(source, tier=tier)
    rig.run("k", [np.arange(8, dtype=np.int32), out], 8, 8)
    found = {(one.rule, one.severity, one.facts, one.ends, one.count) for one in rig.p.findings}
    return list(out), found, any(plan.sites.routines for plan in plans_of(rig))


@pytest.mark.parametrize("tier", ["fast", "optimised", "gangs", "judge"])
@pytest.mark.parametrize("name", CASES)
def test_a_routine_is_checked_as_if_it_were_inlined(name, tier, monkeypatch):
    helpers, body, rules = CASES[name]
    source = f"{helpers}\n{HEAD}{body} }}"
    *inlined, has_routines = outcome(source, tier)
    assert (has_routines, {rule for rule, *_ in inlined[1]}) == (False, rules)
    monkeypatch.setattr(cache, "_unkept", {"ir", "kernel"})
    monkeypatch.setattr(inlining, "WORTH_INLINING", 0)
    monkeypatch.setattr(inlining, "_is_worth_a_call", lambda helper, size, calls: "kern_imp" not in helper.name)
    *called, has_routines = outcome(f"{source}\nvoid another_program(void) {{}}", tier)
    assert called == inlined
    assert has_routines != name.startswith(INLINED_AFTER_ALL)


def tree(depth, leaf, parameters, call):
    levels = "".join(f"void f{n + 1}({parameters}) {{\nf{n}({call});\nf{n}({call}); }}" for n in range(depth))
    return f"void f0({parameters}) {{ {leaf} }}{levels}"


def test_a_deep_tree_of_helpers_runs():
    source = tree(18, "++*n;", "uint *n", "n") + HEAD + "uint n = 0; f18(&n); out[i] = n; }"
    out, rig = np.zeros(1, np.int32), Rig(source)
    assert (rig.run("k", [out.copy(), out], 1), out[0]) == ([], 1 << 18)
    assert all(len(plan.code) < 300_000 for plan in plans_of(rig))


def test_helpers_that_all_call_each_other():
    calls = "".join(f"f{n}(x - 1);" for n in range(14))
    source = "".join(f"void f{n}(int);" for n in range(14))
    source += "".join(f"void f{n}(int x) {{ if (x) {{ {calls} }} }}\n" for n in range(14))
    rig = Rig(source + HEAD + "f0(a[0]); }")
    found = rig.run("k", [np.zeros(1, np.int32) for _ in range(2)], 1)
    assert {one.line for one in found if one.rule == "recursion"} == set(range(1, 15))
    assert all(len(plan.code) < 3_000_000 for plan in plans_of(rig))


def test_a_finding_deep_in_a_tree_has_its_own_path():
    path = 0b101100111010
    source = tree(12, f"if (++*n == {path + 1}) a[-1] = 1;", "uint *n, global int *a", "n, a")
    rig = Rig(source + HEAD + "uint n = 0; f12(&n, a); }")
    rig.run("k", [np.zeros(1, np.int32) for _ in range(2)], 1)
    (finding,) = rig.p.findings
    assert any(plan.sites.routines for plan in plans_of(rig))
    assert [site.line for site in finding.ends[0]] == [1, *(2 + 2 * n + (path >> n & 1) for n in range(12)), 26]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (tree(40, "barrier(CLK_LOCAL_MEM_FENCE);", "", "") + HEAD + "f40(); }", "3,000,000 operations"),
        (tree(40, "if (!*a) a[9] = 1;", "global int *a", "a") + HEAD + "f40(a); }", "counting each call path"),
        (HEAD + "char big[1L << 31]; big[i] = 1; }", "limit of 1024 MiB"),
    ],
    ids=["barriers", "call paths", "private array"],
)
def test_a_kernel_past_a_limit_is_refused(source, said):
    (finding,) = Rig(source).run("k", [np.zeros(1, np.int32) for _ in range(2)], 1)
    assert finding.rule == "not-judged" and said in finding.message


def test_private_memory_is_limited_for_the_whole_group():
    rig = Rig(HEAD + "char big[100 << 20]; big[i] = 1; barrier(CLK_LOCAL_MEM_FENCE); out[0] = big[i]; }")
    (finding,) = rig.run("k", [np.zeros(1, np.int32) for _ in range(2)], 256, 256)
    assert finding.rule == "not-judged" and "limit of 4096 MiB" in finding.message
