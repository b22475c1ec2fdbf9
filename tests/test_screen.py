"""What a user reads: findings grouped by cause, at their own lines; baselines; and limits on launches."""

import json
import sys

import numpy as np
import pytest
from conftest import CASES, TESTS
from expected_output import FILES, OWNERS, rule_of
from hypothesis import given
from hypothesis import strategies as st
from rig import Rig
from test_ledger import exists

import clverdict
from clverdict.errors import UserError
from clverdict.findings import RULES, CallName, Coverage, Finding
from clverdict.findings.facts import driver, gaps
from clverdict.findings.facts.builtins import Breach, OutsideDomain
from clverdict.findings.kinship import Kinship
from clverdict.report import text
from clverdict.report.baseline import Baseline, read_baseline
from clverdict.report.control import Filter
from clverdict.report.origins import Sources
from clverdict.report.results import CHANGES, NO_EFFECT, Place, Report, WordedFinding
from clverdict.report.words import worded
from clverdict.report.words.aftermath import explanation

HEAD = "kernel void k(global int *a, global int *out) {\nint i = get_global_id(0), lid = get_local_id(0);\n"
HOST = """#include "case.h"
static inline __attribute__((always_inline)) void step(cl_kernel kernel, int shift) {
    ARG(kernel, 1, shift);
    launch(kernel, 8, 8);
}
int main(int count, char **words) {
    setup();
    cl_program program = build("kernels.cl", "");
    cl_kernel add = kernel_of(program, "add"), collide = kernel_of(program, "collide");
    int sums[8] = {0};
    cl_mem mem = buffer(CL_MEM_READ_WRITE, sizeof sums, sums);
    ARG(add, 0, mem);
    ARG(collide, 0, mem);
    for (int i = 0; i < 5; i++) step(add, count > 1 && i == atoi(words[1]));
    fetch(mem, sizeof sums, sums);
    printf("%d\\n", sums[1]);
    fflush(stdout);
    if (count > 2) step(collide, 0);
    return clFinish(queue);
}
"""
KERNELS = """kernel void add(global int *sums, int shift) {
    sums[get_global_id(0) + shift] += 1;
}
kernel void collide(global int *sums, int unused) {
    sums[0] = get_global_id(0);
}
"""


def found_in(body, before=""):
    """`out` begins unwritten."""
    arguments = [np.zeros(64, np.int32), np.ma.zeros(64, np.int32)]
    return [one for one in Rig(f"{before}{HEAD}{body}\n}}").run("k", arguments, 64, 16) if one.kernel]


def causes_in(body, before=""):
    return [(one.rule, one.cause and one.cause.split()[0]) for one in Filter().select(found_in(body, before))]


@pytest.fixture(scope="module")
def host(compiled, tmp_path_factory):
    (source := tmp_path_factory.mktemp("host") / "host.c").write_text(HOST)
    source.with_name("kernels.cl").write_text(KERNELS)
    return compiled(source, "-O1"), source.parent


@pytest.fixture
def app(cli, host):
    """Its first word is the launch that overruns, and with a second one a race follows."""
    return lambda name, *words, **options: cli(
        name, *[host[0] if one == "APP" else one for one in words], cwd=host[1], **options
    )


def test_every_rule_has_an_expected_output_and_each_of_those_a_test():
    assert {rule_of(file) for file in FILES} == set(RULES)
    assert [owner for owner in OWNERS.values() if not exists(owner.partition("[")[0])] == []


def test_the_tutorials_example(cli):
    outcome = cli("check", "--", sys.executable, "survey.py", cwd=(folder := TESTS.parent / "examples/survey"))
    assert [one["rule"] for one in outcome.errors] == ["out-of-bounds", "data-race", "uninitialized"]
    words = "break within\nreverse-continue\nfinish\nprint frame[0] > 10\n"
    said = cli("debug", "--on", "reference", "--", sys.executable, "survey.py", cwd=folder, input=words).out
    assert said.splitlines()[-2:] == ["Value returned is $1 = 160", "$2 = 1"]


# Causes.


def test_a_race_is_one_finding_for_its_directions_call_sites_and_copies():
    helper = "void mix(local int *t, int i) { t[i] += t[i ^ 1]; }\n"
    body = "local int t[16], u[16]; t[lid] = u[lid] = 1; barrier(CLK_LOCAL_MEM_FENCE);\nmix(t, lid);\nmix(u, lid);"
    copies = "\n".join(f"barrier(CLK_GLOBAL_MEM_FENCE); a[i] ^= a[(i + {n}) % 64];" for n in (17, 18, 19))
    for found in (found_in(body, helper), found_in(copies)):
        [race] = Filter().select(found)
        assert len(found) > 1 and race.count == sum(one.count for one in found) == sum(one.count for one in race.copies)
        assert {race.line, *race.related_lines} == {line for one in found for line in (one.line, *one.related_lines)}
        assert Filter(merges=False).select(found) == found


@pytest.mark.parametrize(
    ("body", "causes"),
    [
        ("a[i + 1] = 1;\nout[i + 1] = 1;", [("out-of-bounds", None)] * 2),
        ("out[i] = a[i + 1];\nout[i] += a[2 * i];", [("out-of-bounds", None)] * 2),
        ("a[i] = 1;\nout[i] = a[63 - i];\na[i] = 2 * lid;", [("data-race", None)] * 2),
        ("int j; if (i) j = i;\nout[i] = a[j + 1];", [("uninitialized", None), ("out-of-bounds", "uninitialized")]),
        ("out[i + 1] = 1;\nif (!i && out[0]) a[0] = 1;", [("out-of-bounds", None), ("uninitialized", "out-of-bounds")]),
        ("out[i + 1] = 1;\nint x; if (x) a[i] = 1;", [("out-of-bounds", None), ("uninitialized", None)]),
    ],
)
def test_what_has_a_cause_of_its_own_and_what_follows(body, causes):
    assert causes_in(body) == causes


def test_one_nan_is_one_cause_in_all_the_kernels_that_it_passes_through():
    def causes(breach):
        facts = OutsideDomain(breach, "store", (0,), ())
        return len(Filter().select(worded(Finding(facts, "warning", kernel=name)) for name in ("blur", "sharpen")))

    assert (causes(Breach.FINITE_MATHS), causes(Breach.EMPTY_RANGE)) == (1, 2)


KEYS = st.lists(st.sampled_from("abcd"), max_size=2).map(tuple)


@given(st.lists(st.tuples(KEYS, KEYS, KEYS, st.sampled_from([CHANGES, NO_EFFECT, None])), max_size=12))
def test_grouping_loses_nothing_and_a_consequence_stands_under_a_cause(rows):
    findings = [
        WordedFinding(rule="data-race", message=str(index), kinship=Kinship(*keys), effect=effect)
        for index, (*keys, effect) in enumerate(rows)
    ]
    shown = Filter().select(findings)
    assert sorted(int(copy.message) for one in shown for copy in one.copies) == list(range(len(rows)))
    assert not any(one.cause for one in shown[:1])
    urgencies = [one.urgency for one in shown if not one.cause]
    assert urgencies == sorted(urgencies)


def test_many_faults_fit_a_screen_and_each_is_named(capsys):
    places = [Place("here", "", 1, 1, "x;")] * 2
    findings = [WordedFinding(rule="data-race", message=f"<{n}>", kernel=f"k{n}", places=places) for n in range(30)]
    text.Terminal(sys.stdout, is_brief=True).report(Report(findings))
    out = capsys.readouterr().out
    assert len(out.splitlines()) <= 80 and all(out.count(one.message) == 1 for one in findings) and "--all" in out


def test_notes_alone_get_no_table(capsys):
    notes = [WordedFinding(rule="lock-step", message="", severity="note", kernel=name) for name in "ab"]
    text.Terminal(sys.stdout).report(Report(notes))
    assert "gravest" not in capsys.readouterr().out


def test_the_next_step_comes_to_the_same_finding(app, pocl):
    words = app("check", "--kernel", "collide", "--limit", "group-size=64", "--", "APP", "1", "race").err.split()
    out = app(*words[words.index("next:") + 2 :], env=pocl, input="").out
    assert out.splitlines()[1].startswith("error[data-race]") and "reference" in words[words.index("next:") :]


# Fixes.

MAXIMUM = """int old = {};
while (old < i) {{ int seen = atomic_cmpxchg(a, old, i); if (seen == old) break; old = seen; }}"""


def test_a_read_that_can_skip_the_exchange_is_no_guess_and_its_fix_cures_it():
    [race] = Filter().select(found_in(MAXIMUM.format("*a")))
    assert race.severity == "warning" and "atomic_or(p, 0)" in race.fix
    assert found_in(MAXIMUM.format("atomic_or(a, 0)")) == []


HANDOVER = """if (lid) return;
a[1 + i] = 1;
{}
if (atomic_inc(a) == 3) {{
{}
out[0] = a[1]; }}"""
FENCE = "mem_fence(CLK_GLOBAL_MEM_FENCE);"


@pytest.mark.parametrize(
    ("before", "after", "advice"),
    [
        (FENCE, FENCE, None),
        (FENCE, "", ["after"]),
        (FENCE, "write_" + FENCE, ["after"]),
        ("", FENCE, ["before"]),
        ("mem_fence(CLK_LOCAL_MEM_FENCE);", "", ["before", "after"]),
    ],
)
def test_the_missing_fence_is_named(before, after, advice):
    found = found_in(HANDOVER.format(before, after))
    said = [[side for side in ("before", "after") if f"{side} the atomic" in one.fix] for one in found]
    assert said == ([advice] if advice else [])
    assert {place.line for one in found for place in one.places if place.role == "remedy"} <= {6}


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("a[i] = 1;\nout[i] = a[i ^ 1];", "Put barrier(CLK_GLOBAL_MEM_FENCE)"),
        ("a[i] = 1;\nout[i] = a[max(i - 1, 0)];", "across work-groups"),
        ("a[lid & 3] += 1;", "Use an atomic"),
        ("atomic_inc(a);\nout[i] = *a;", "atomic too"),
    ],
)
def test_a_races_fix_fits_its_kind(body, advice):
    assert advice in found_in(body)[0].fix


def test_a_race_that_spans_groups_is_not_put_down_to_a_barrier():
    within, across = (found_in(body)[0].message for body in ("a[i] = 1;\nout[i] = a[i ^ 1];", "a[lid & 3] += 1;"))
    assert "no barrier" in within and "barrier" not in across


@pytest.mark.parametrize(
    ("element", "size", "said"),
    [
        ("struct { int kind; float4 v; }", 20 * 64, "`p[40].v`|float4 v at byte 16|64 elements of 20 bytes"),
        ("struct { char kind; double v; }", 9 * 61, "61 elements of 9 bytes"),
        ("struct { int kind; float4 v; }", 32 * 60, "`p[60].v`|60 elements|Guard the index"),
        ("float3", 12 * 64, "64 elements of 12 bytes|vload3"),
        ("float", 64, "multiply it by 4"),
    ],
)
def test_an_overrun_names_a_layout_that_differs(element, size, said):
    source = f"typedef {element} T; kernel void k(global T *p) {{ p[get_global_id(0)]{'.v' * ('{' in element)} = 1; }}"
    [found] = Rig(source).run("k", [np.zeros(size, np.uint8)], 64, 16)
    assert [part for part in said.split("|") if part not in text.plain([found])] == []


# Places.


@pytest.mark.parametrize("macro", ["", "#define HERE __LINE__\n"], ids=["plain", "with __LINE__"])
def test_places_follow_line_directives(tmp_path, macro):
    before = f'{macro}#line 70 "lib/é x.h"\nvoid put(global int *p) {{ p[64] = 1; }}\n# 1 "main.cl"\n'
    [found] = Filter(sources=Sources(tmp_path)).select(found_in("#line 20\nif (!i) put(a);", before))
    assert [(one.own.file, one.own.line) for one in found.places] == [("lib/é x.h", 70), ("main.cl", 20)]
    assert (found.line, found.related_lines) == (2 + bool(macro), [7 + bool(macro)])
    assert "--> lib/é x.h:70, from main.cl:20, in kernel k" in text.plain([found])


def test_a_template_is_found_in_the_file_that_launches_it(tmp_path):
    body = "int n = %d;\nout[i] = 0;\nout[i] += a[i + n];"
    (script := tmp_path / "app.py").write_text(f'import x\nSOURCE = """\n{HEAD}{body}\n}}"""\n')
    [found] = found_in(body % 1)
    assert Sources(tmp_path).located(found).places[0].origin is None
    found.places.append(Place("command 3", str(script), 1, 0, "import x", host=True))
    assert Sources(tmp_path).located(found).places[0].short == "app.py:7"


def test_a_finding_has_the_hosts_stacks_through_inlined_calls(app):
    [found] = app("check", "--", "APP", "0").errors
    own = [(one["function"], one["line"]) for one in found["places"] if one["file"].endswith("host.c")]
    assert own == [("step", 4), ("main", 14), ("main", 11)]
    assert [one["role"] for one in found["places"] if one["file"].endswith("case.h")].count("creation") == 1


# Stopping, and the first launches.


def test_stop_at_first(app, pocl):
    for outcome in (
        app("check", "--stop-at-first", "--", "APP", "2", "race"),
        app("run", "--stop-at-first", "--", "APP", "9", "race", env=pocl),
    ):
        assert (outcome.status, len(outcome.errors), outcome.err.count("error[")) == (1, 1, 1)
        assert "--stop-at-first" in outcome.report["findings"][-1]["message"]
        assert outcome.out == ("" if outcome.rules == {"out-of-bounds"} else "5\n")


@pytest.mark.parametrize(
    ("words", "out", "status", "judged"),
    [
        (("check", "--", "APP"), "5\n", 4, 2),
        (("check", "--skip-rest", "--", "APP"), "2\n", 4, 2),
        (("check", "--", "APP", "9", "race"), "5\n", 1, 3),
        (("check", "--", "APP", "3"), "5\n", 1, 4),
        (("run", "--", "APP"), "5\n", 4, 2),
    ],
    ids=["unchecked", "skipped", "each kernel", "leaves its memory", "run"],
)
def test_only_the_first_launches_are_judged_and_the_verdict_says_so(app, pocl, words, out, status, judged):
    outcome = app(words[0], "--launches", "2", *words[1:], env=pocl)
    assert (outcome.out, outcome.status, outcome.report["coverage"]["launches_judged"]) == (out, status, judged)
    assert f"{judged} of {5 + ('race' in words)} launches judged" in outcome.err


# Baselines.

KNOWN = "out[i] = a[i + 1] * 2.0f;"


@pytest.mark.parametrize(
    ("body", "new"),
    [
        (f"\n\n  {KNOWN.replace(' ', '')} // moved", 0),
        ("out[i] = a[i + 16] * 0.5;", 0),
        (f"{KNOWN}\nout[i] = a[i + 2] * 2.0f;", 1),
        (f"{KNOWN}\nout[i] += a[2 * i];", 1),
        ("out[i + 1] = a[i] * 2.0f;", 1),
    ],
    ids=["moved", "generated anew", "a new copy", "a new line", "another fault"],
)
def test_a_baseline_hides_what_it_holds_and_no_more(tmp_path, body, new):
    (path := tmp_path / "known.json").write_bytes(Report(found_in(KNOWN)).to_json())
    wanted, found = Filter(baseline=read_baseline(path)), found_in(body)
    assert (len(wanted.select(found)), wanted.count_hidden(found)[1]) == (new, len(found) - new)


def test_a_baseline_does_not_hide_a_new_call_of_a_known_helper():
    helper, known = "int at(global int *p, int j) { return p[j]; }\n", "out[i] = at(a, i + 1);"
    wanted = Filter(baseline=Baseline(found_in(known, helper)))
    [new] = wanted.select(found_in(f"{known}\nout[i] += at(a, -lid);", helper))
    assert new.related_lines == [5]


def test_a_baseline_tells_the_hosts_lines_apart_where_a_finding_names_a_kernel():
    known, new = (
        WordedFinding(rule="invalid-call", message="", kernel="k", places=[Place("", "a.c", 1, text=code, host=True)])
        for code in ("blur(first);", "blur(second);")
    )
    assert (Baseline([known]).holds(known), Baseline([known]).holds(new)) == (True, False)


def test_a_baseline_hides_neither_a_gap_nor_a_graver_finding_nor_another_driver(tmp_path):
    gap, wrong = WordedFinding(rule="not-judged", message="x"), {"rule": "wrong-result", "message": "", "kernel": "k"}
    known = [gap, WordedFinding(rule="data-race", message="", severity="warning"), WordedFinding(driver="A", **wrong)]
    (path := tmp_path / "known.json").write_bytes(b"\xef\xbb\xbf" + Report(known).to_json())
    new = [gap, WordedFinding(rule="data-race", message=""), WordedFinding(driver="B", **wrong)]
    wanted = Filter(baseline=read_baseline(path))
    assert (len(wanted.select(new)), Report(wanted.select(known)).verdict) == (3, "inconclusive")


def test_a_report_of_the_first_release_is_a_baseline(tmp_path):
    [found] = found_in("put(a);", "void put(global int *p) { if (!get_global_id(0)) p[64] = 1; }\n")
    places = [{"label": one.label, "file": "", "line": 1, "column": 1, "text": one.text} for one in found.places]
    old = {"rule": found.rule, "message": "", "kernel": "k", "severity": "error", "places": places}
    (path := tmp_path / "old.json").write_text(json.dumps({"format": 1, "findings": [old]}))
    assert read_baseline(path).holds(found)


@pytest.mark.parametrize(
    "content", ["", "[]", '{"format": 2, "findings": []}', '{"format": 1, "findings": [{"rule": "x", "message": ""}]}']
)
def test_a_file_that_is_no_report_is_refused(tmp_path, content):
    (path := tmp_path / "known.json").write_text(content)
    with pytest.raises(UserError, match=r"known\.json"):
        read_baseline(path)


def test_a_baseline_from_check_serves_check_and_judge(app, pocl, tmp_path):
    (known := tmp_path / "known.json").write_text(json.dumps(app("check", "--", "APP", "9", "race").report))
    again = app("check", "--baseline", known, "--stop-at-first", "--", "APP", "9", "race")
    assert (again.status, again.report["findings"]) == (0, []) and "2 findings hidden by the baseline" in again.err
    assert app("check", "--baseline", known, "--", "APP", "1", "race").rules == {"out-of-bounds"}
    app("record", "-o", tmp_path / "t.cltrace", "--", "APP", "9", "race", env=pocl)
    assert app("judge", "--baseline", known, tmp_path / "t.cltrace", env=pocl).report["hidden_by_baseline"] == 2
    assert app("check", "--baseline", known, "--html", known, "--", "APP").status == 2


# Drivers and pools.


def test_run_follows_a_difference_back_to_the_faulty_kernel(cli, pocl):
    """The driver's work-item 7 reads the 9 beyond the sub-buffer, where the reference gives 0."""
    script = """import numpy as np, pyopencl as cl, pyopencl.array as ca
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
given, out = ca.to_device(queue, np.full(16, 9, "i")), ca.empty(queue, 8, "i")
source = "kernel void shift(global int *a, global int *b) { b[get_global_id(0)] = a[get_global_id(0) + 1]; }"
cl.Program(queue.context, source).build().shift(queue, (8,), None, given.data.get_sub_region(0, 32), out.data)
out.copy().get()"""
    [row] = cli("run", "--", sys.executable, "-c", script, env=pocl).report["drivers"]
    assert "can explain" in row["explanation"] and "comes through the out-of-bounds in shift" in row["explanation"]


@pytest.mark.parametrize(
    ("effect", "facts", "answer"),
    [
        (CHANGES, None, "agree with the reference's, so"),
        (CHANGES, gaps.Spoiled("buffer #3", frozenset("k")), "can explain what it did: buffer #3 differs"),
        (NO_EFFECT, gaps.Spoiled("buffer #3", frozenset("k")), "may not explain"),
        (CHANGES, gaps.Spoiled("buffer #3", frozenset("x")), "may be behind that"),
        (CHANGES, driver.StrayWrite(0), "do not explain"),
        (CHANGES, gaps.OverBudget(), "wherever they could be compared"),
    ],
)
def test_whether_the_faults_explain_the_driver(effect, facts, answer):
    race = WordedFinding(rule="data-race", message="", kernel="k", effect=effect)
    others = [Finding(facts, call=CallName("clEnqueueReadBuffer", 9))] if facts else []
    assert answer in explanation([race], [], others, Coverage(bytes=4, bytes_compared=4))
    assert not explanation([], [], others, Coverage(bytes=4, bytes_compared=4))
    assert ("although hidden" in explanation([], [race], others, Coverage())) == isinstance(facts, gaps.Spoiled)


def test_a_difference_in_no_named_memory_is_still_a_sentence():
    fault, spoiled = (
        WordedFinding(rule="invalid-call", message=""),
        Finding(gaps.Spoiled(), call=CallName("clFinish", 9)),
    )
    assert explanation([fault], [], [spoiled], Coverage()).startswith("its result differs")


def test_exact_pools_leave_the_applications_own_start_alone(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(f"open({str(tmp_path / 'started')!r}, 'w').close()")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    command = [sys.executable, CASES / "field/pool_hides_overrun.py"]
    report = clverdict.check(command, settings=clverdict.Settings(exact_pools=True))
    assert [one.rule for one in report.findings] == ["out-of-bounds", "uninitialized"]
    assert (tmp_path / "started").exists()
