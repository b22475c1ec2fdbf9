"""`clverdict debug`: moving both ways, stopping, printing, and who wrote what."""

import os
import random
import sys

import numpy as np
import pytest
from conftest import CASES
from debug_rig import Process, debugging
from spirv_rig import assembled, assembly_of

from clverdict.api import calls as c
from clverdict.api.parameters import Data
from clverdict.api.records import Includes
from clverdict.compiler.ir import inlining
from clverdict.debugging import cursor, hurried, slices
from clverdict.reducing.case import DEVICE
from clverdict.reference.inside import replay
from clverdict.reference.launch.watchdog import Limits

SOURCE = """typedef struct { float3 place; int marks[2]; } Body;
enum Side { LEFT, RIGHT = 4 };
constant int weights[2] = {1, 2};
#define WIDTH 4
#define ODD(array, i) array[2 * (i) + 1]
Body marked(Body body, int mark) {
    body.marks[0] = mark;
    return body;
}
float twice(float x) {
    float y = 2 * x;
    return y;
}
kernel void fill(global int *in) {
    int i = get_global_id(0);
    in[i] = 10 * i;
}
kernel void mix(global Body *bodies, global const int *in, int n, Body first, global float *out) {
    local int tile[WIDTH][2];
    int g = get_global_id(0), l = get_local_id(0);
    enum Side side = RIGHT;
    float sum = 0;
    tile[l][0] = g;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < n; i++) {
        float4 v = 1;
        v.y = weights[i & 1];
        if (i == 2)
            continue;
        sum += twice(v.y) + tile[(l + 1) % WIDTH][0];
    }
    bodies[g] = marked(first, g);
    out[g] = sum +
             ODD(in, g);
}
"""


def mixing(bits=64):
    """The last work-item reads past the end of `in`."""
    p = Process(SOURCE, bits=bits)
    bodies, given, out = p.unwritten(8 * 32), p.unwritten(15 * 4), p.unwritten(8 * 4)
    p.write(given, [7] * 14)
    p.run("fill", [given], 12, 4)
    first = np.array([1.5, 2, 3, 0], np.float32).tobytes() + np.array([0, -9, 0, 0], np.int32).tobytes()
    p.mixes, p.out = p.run("mix", [bodies, given, np.int32(4), first, out], 8, 4), out
    return p


@pytest.fixture
def d(tmp_path):
    with debugging(mixing(), tmp_path) as dialogue:
        yield dialogue


def test_it_opens_at_the_finding(d):
    assert d.opening.splitlines() == [
        "<out-of-bounds>",
        "[Launch 2 of 2: mix, 8 work-items in groups of 4 (command 18)]",
        "[Work-item 7: group 1, local id 3]",
        "mix (bodies=&bodies[0], in=&in[0], n=4, first=..., out=&out[0]) at line 33",
        "33\t    out[g] = sum +",
        "34\t             ODD(in, g);",
    ]
    assert d("info locals").splitlines() == [
        "tile = {{4, <unwritten>}, {5, <unwritten>}, {6, <unwritten>}, {7, <unwritten>}}",
        *("g = 7", "l = 3", "side = RIGHT", "sum = 22"),
    ]


PRINTED = {
    "first": "{place = {1.5, 2, 3}, marks = {0, -9}}",
    "bodies[6].marks": "{6, -9}",
    "(bodies + 2)->place.zx * 2": "{6, 3}",
    "first.place > 1.75f": "{0, -1, -1}",
    "&bodies[1].marks[1]": "&bodies[1].marks[1]",
    "bodies + 9": "&bodies[9] <outside its 256 bytes>",
    "in[10]@5": "{100, 110, 7, 7, <unwritten>}",
    "in[14] + 1": "<unwritten>",
    "ODD(in, g)": "in[15] is out of bounds: in has 15 elements.",
    "ODD(in, WIDTH)": "90",
    "((global uchar *)in)[4]@4": "{10, 0, 0, 0}",
    "&tile[3][0] - &tile[0][1]": "5",
    "weights": "{1, 2}",
    "side == RIGHT && !LEFT": "1",
    "sizeof(Body) + sizeof tile": "64",
    "get_local_id(0) + 10 * get_group_id(0) + 100 * get_global_size(0)": "813",
    "0.1f": "0.1",
    "(float)16777217": "16777216",
    "(half)100000": "inf",
    "as_int(-0.0f)": "-2147483648",
    "i": "No symbol `i` in the current context.",
    "g = 1": "The run is a recorded one, so nothing in it can be changed.",
    "g / (l - 3)": "Division by zero.",
    "*(global int *)0": "NULL points to no memory that the kernel may use.",
}


@pytest.mark.parametrize("bits", [64, 32])
def test_values_have_their_own_types(tmp_path, bits):
    with debugging(mixing(bits), tmp_path) as d:
        assert {text: d.value(text) for text in PRINTED} == PRINTED
        assert (d("p/x -g").split()[-1], d.value("$ * 2"), d("x/2 in + 1")) == (
            "0xfffffff9",
            "-14",
            "in[1] = 10\nin[2] = 20",
        )


def test_steps_go_over_and_into_calls_in_both_directions(d):
    d("start")
    rounds = [25, 26, 27, 28, 30] * 2 + [25, 26, 27, 28, 29, 25, 26, 27, 28, 30]
    forwards = [21, 22, 23, 24, *rounds, 25, 32, 33, 35]
    assert d.lines("next", len(forwards)) == forwards
    assert d("next") == "Work-item 7 ends here."
    assert d.lines("reverse-next", len(forwards)) == [*forwards[-2::-1], 20]
    d("next 9")
    assert d.lines("step", 3) == [11, 12, 25]
    assert d.lines("reverse-step", 2) == [12, 11]
    assert (d.value("y"), d.value("v"), d("up").split()[:2]) == (
        "<unwritten>",
        "No symbol `v` in the current context.",
        ["#1", "mix"],
    )
    assert d.value("v") == "{1, 1, 1, 1}"
    assert d("down", "finish").endswith("= 2")
    assert d("until 32", "step", "finish").endswith("marks = {7, -9}}")


def test_another_work_item_is_met_in_the_same_round(d):
    d("break 30 if i == 3", "run", "delete", "item 1")
    assert [d.value(name) for name in ("g", "i", "sum")] == ["1", "3", "10"]
    assert d("item 8") == "The launch's work-items are 0 to 7."


def test_a_breakpoint_follows_its_work_item_and_then_the_others(d):
    d("item 2", "break 23", "break 32", "run")
    places = [(d.value("g"), d.line, d("continue"))[:2] for _ in range(5)]
    assert places == [("2", 23), ("2", 32), ("3", 23), ("3", 32), ("4", 23)]
    assert [(d("reverse-continue"), d.value("g"), d.line)[1:] for _ in range(2)] == [("4", 23), ("3", 32)]


def test_run_finds_a_breakpoint_in_an_earlier_work_item_or_launch(d):
    d("tbreak twice if x == 2", "run")
    assert (d.line, d("up").split()[1], d.value("g * 10 + i")) == (11, "mix", "71")
    d("tbreak 22 if g == 1", "run")
    assert d.value("g") == "1"
    assert "Launch 1 of 2" in d("break 16", "ignore 3 5", "run")
    assert d.value("i") == "5"
    assert "<out-of-bounds>" in d("disable", "continue")


def test_next_stops_at_a_breakpoint_in_the_call(d):
    d("break 30", "run", "delete", "break 12", "next")
    assert d.line == 12


def test_a_watchpoint_stops_where_the_value_changes(d):
    assert "Old value = <unwritten>\nNew value = 0" in d("start", "watch sum", "continue")
    assert "Old value = 0\nNew value = 6" in d("continue")
    assert "Old value = 6\nNew value = 0" in d("reverse-continue")
    assert "Old value = 0\nNew value = 1" in d("delete", "watch sum > 10", "continue")
    assert d.value("i") == "1"


def test_a_watchpoint_crosses_work_items_and_launches(d):
    said = d("watch in[9]", "reverse-continue")
    assert ("Launch 1 of 2" in said, "Old value = 90\nNew value = 7" in said, d.value("i")) == (True, True, "9")
    assert "clEnqueueWriteBuffer" in d("reverse-continue")
    d("delete", "rwatch in[9]", "continue")
    assert d.value("g") == "4"


@pytest.mark.parametrize(
    ("expression", "answer"),
    [
        ("sum", "by work-item 7 of this launch: sum = 22, was 14"),
        ("tile[0][0]", "by work-item 4 of this launch: tile[0][0] = 4, was <unwritten>"),
        ("out[2]", "by work-item 2 of this launch"),
        ("in[3]", "by work-item 3 of launch 1: in[3] = 30, was 7"),
        ("in[13]", "by clEnqueueWriteBuffer (command 8), before the first launch"),
        ("in[14]", "Nobody has written"),
        ("tile[0][1]", "Nobody has written"),
        ("n", "the kernel's argument"),
    ],
)
def test_who_last_wrote(d, expression, answer):
    assert answer in d(f"who {expression}")
    assert (d.line, d.value("g")) == (33, "7")


@pytest.mark.parametrize("seed", range(2))
def test_a_moment_is_the_same_by_whatever_way_it_is_reached(tmp_path, monkeypatch, seed):
    """Also where the journal is too short to hold a group, the groups are passed over, and helpers stay functions."""
    dice, seen = random.Random(seed), {}
    moves = [
        "step",
        "step 3",
        "next",
        "next 4",
        "reverse-step",
        "reverse-next 3",
        "finish",
        "reverse-finish",
        "origin sum",
    ]
    walk = [f"item {dice.randrange(8)}" if dice.random() < 0.25 else dice.choice(moves) for _ in range(120)]
    walks = []
    for is_strained in (False, True):
        if is_strained:
            for module, name, value in ((replay, "RING", 128), (hurried, "FEW_ITEMS", 0)):
                monkeypatch.setattr(module, name, value)
            for name in ("WORTH_INLINING", "SMALL", "GROWTH"):
                monkeypatch.setattr(inlining, name, -1)
        process = mixing()
        process.case[2].source.content += b"\nconstant int other = 1;" * is_strained  # so that it is compiled anew
        with debugging(process, tmp_path) as d:
            walks.append([])
            for move in walk:
                d(move)
                here, state = d.session.cursor.here, (d("backtrace full"), d.value("*out@8"), d.value("*bodies@8"))
                assert seen.setdefault((is_strained, here.event.time), state) == state, move
                walks[-1].append(state)
            assert bool(d.session.cursor.view.plan.sites.routines) == is_strained
    assert walks[0] == walks[1]
    assert len(seen) < 2 * len(walk)


def random_expression(dice, depth):
    if not depth or dice.random() < 0.1:
        return dice.choice([*"abcdef", "3", "0x80000000", "5u", "-7L"])
    left, right = (random_expression(dice, depth - 1) for _ in range(2))
    forms = [f"({left} {one} {right})" for one in ("&", "|", "^", "<", ">=", "==", "&&", "||")]
    forms += [f"({left} {one} ({right} & 7 | 2))" for one in ("/", "%", ">>")]
    forms += [f"((uint){left} {one} {right} % 99)" for one in ("+", "-", "*", "<<")]
    forms += [f"({kind})({left} ^ {right})" for kind in ("char", "ushort", "int", "ulong")]
    return dice.choice([*forms, f"(~{left} ^ !{right})", f"({left} ? (long){right} : 1L)"])


def test_an_expression_has_the_value_that_the_kernel_gives_it(tmp_path):
    dice = random.Random(1)
    texts = [random_expression(dice, 3) for _ in range(150)]
    body = "".join(f"out[{index}] = {text};\n" for index, text in enumerate(texts))
    p = Process(f"kernel void k(global long *out, char a, uchar b, int c, uint d, long e, ulong f) {{\n{body}}}")
    numbers = np.int8(-100), np.uint8(200), np.int32(-123456), np.uint32(4e9), np.int64(-(3**30)), np.uint64(3**40)
    p.run("k", [p.unwritten(8 * len(texts)), *numbers], 1)
    with debugging(p, tmp_path) as d:
        d("continue")
        for index, text in enumerate(texts):
            assert d.value(f"(long){text}") == d.value(f"out[{index}]") != "<unwritten>", text


def test_a_malformed_or_huge_literal_is_no_crash(d):
    assert [d.value(text) for text in ("0x1.8p1", "0x.8p1f", "0x1p99999", ".5")] == ["3", "1", "inf", "0.5"]
    assert all(d.value(text) == f"`{text}` is no number." for text in ("0x.p1", "0x1.2.3p1", "1.2.3"))


def test_a_root_needs_a_float(d):
    assert [d.value(text) for text in ("sqrt(-1.0)", "sqrt((float2)4)")] == ["nan", "{2, 2}"]
    assert d.value("sqrt(-1)") == "`sqrt` takes floating-point numbers."


def test_it_opens_at_a_finding_that_is_not_hidden(tmp_path):
    p = Process("kernel void k(global int *a) {\n  a[1] = 1; // clverdict: ignore\n  a[2] = 2;\n}")
    p.run("k", [p.holding([0])], 1)
    with debugging(p, tmp_path) as d:
        assert (d.line, d.lines("finding 2", 1)) == (3, [2])


def test_no_input_ends_the_session(d):
    dice = random.Random(2)
    words = [
        *"()[]*&-.,@?:/'$\\\0é",
        "->",
        "<<",
        "in",
        "first",
        "place",
        "tile",
        "g",
        "1e999",
        "9" * 30,
        "float4",
        "Body",
    ]
    words += ["sizeof", "min", "as_int", "0x", "'a'", "if", "1", "0", "-1", "2.5", "x", "$1", "xyz"]
    verbs = ["p", "p", "p", "p/x", "x/3", "ptype", "who", "list", "break", "watch", "item", "frame", "info", "delete"]
    for _ in range(1500):
        d(f"{dice.choice(verbs)} {' '.join(dice.choices(words, k=dice.randint(0, 5)))}")
    assert d("delete", "finding 1", "print g").endswith("= 7")
    assert d("re") == "`re` may be reverse-continue or reverse-next or reverse-step or reverse-finish."


def test_the_limit_is_stated_and_leaves_the_session_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr(cursor, "BUDGET", 1000)
    monkeypatch.setattr(replay, "RING", 128)
    p = Process(
        "kernel void k(global int *out) {\nint sum = 0;\nfor (int i = 0; i < 5000; i++) sum += i;\n*out = sum;\n}"
    )
    p.run("k", [p.unwritten(4)], 1)
    with debugging(p, tmp_path) as d:
        assert "which is the limit" in d("next 3", "break 4", "continue")
        assert (d.line, d.value("i")) == (3, "2")


def test_a_kernel_that_does_not_end_opens_in_its_loop(tmp_path):
    p = Process("""kernel void k(global uint *out) { uint i = get_global_id(0), x = 2 * i + (i == 5);
        while (x)
            x += 2 - 4 * (x > 0 && i != 5);
        out[i] = x; }""")
    p.run("k", [p.unwritten(32)], 8, 2)
    with debugging(p, tmp_path, timeout=0.3) as d:
        assert (d.line in (2, 3), d.value("i"), d.value("x % 2")) == (True, "5", "1")


def test_includes_and_two_dimensions_with_an_offset(tmp_path):
    p = Process("")
    text = '#include "sums.h"\r\nkernel void k(global int *out) {\r\n'
    text += "  out[0] = add(get_global_id(0), get_global_id(1));\r\n}"
    p.program = p.add(c.CreateProgramWithSource(p.context, Data(text.encode("utf-8-sig"))))
    p.case.append(
        Includes(b"/my project", {b"/my project/sums.h": Data(b"int add(int x, int y) {\n  return x + y;\n}")})
    )
    p.add(c.BuildProgram(p.program, [DEVICE], b"", 0))
    p.run("k", [p.unwritten(4)], [4, 6], [2, 3], [10, 20])
    with debugging(p, tmp_path) as d:
        assert d.opening.startswith("<data-race>")
        assert "add (x=13, y=24) at /my project/sums.h:2\n2\t  return x + y;" in d("item 13 24", "b sums.h:2", "run")
        assert d("item") == "Work-item (13, 24): group (1, 1), local id (1, 1)"


def test_a_race_opens_in_the_round_that_races_and_has_another_end(tmp_path):
    p = Process("""kernel void k(global int *out) { local int cell[2]; int l = get_local_id(0);
        for (int round = 0; round < 4; round++) {
            cell[l] = round;
            if (round != 2) barrier(CLK_LOCAL_MEM_FENCE);
            out[l] = l ? cell[0] : 0;
            barrier(CLK_LOCAL_MEM_FENCE); } }""")
    p.run("k", [p.unwritten(8)], 2, 2)
    with debugging(p, tmp_path) as d:
        assert (d.line, d.value("round"), d.value("l")) == (5, "2", "1")
        assert (d("other"), d.line, d.value("round"), d.value("l"))[1:] == (3, "2", "0")


def test_an_unwritten_value_is_followed_back_through_launches(tmp_path):
    p = Process("""kernel void add(global int *to) { int sum;
        for (int i = 0; i < 300; i++)
            sum += i;
        to[get_global_id(0)] = sum; }
        kernel void copy(global int *to, global int *from) { to[get_global_id(0)] = from[3 - get_global_id(0)]; }""")
    first, second = p.unwritten(16), p.unwritten(16)
    p.run("add", [first], 4)
    p.run("copy", [second, first], 4)
    p.read(second, 16)
    with debugging(p, tmp_path) as d:
        assert "comes from sum, which nobody had written when work-item 0 of launch 1" in d("launch 2", "who from[0]")
        d("finding 1")
        assert (d.line, d.value("i"), d.value("sum"), d.value("get_global_id(0)")) == (3, "0", "<unwritten>", "3")


DESCRIBED = """%file = OpString "pair.cl"
%uint_name = OpString "uint"
%pair_name = OpString "Pair"
%low_name = OpString "low"
%high_name = OpString "high"
%name = OpString "pair"
--
%pair = OpTypeStruct %int %int
%ppair = OpTypePointer Function %pair
%c32 = OpConstant %int 32
%c64 = OpConstant %int 64
%all = OpConstant %int 4294967295
%source = OpExtInst %void %debug DebugSource %file
%duint = OpExtInst %void %debug DebugTypeBasic %uint_name %c32 Unsigned
%low = OpExtInst %void %debug DebugTypeMember %low_name %duint %source 1 1 %dpair %c0 %c32 None
%high = OpExtInst %void %debug DebugTypeMember %high_name %duint %source 1 1 %dpair %c32 %c32 None
%dpair = OpExtInst %void %debug DebugTypeComposite %pair_name Structure %source 1 1 %source %name %c64 None %low %high
%variable = OpExtInst %void %debug DebugLocalVariable %name %dpair %source 2 1 %source None
%plain = OpExtInst %void %debug DebugExpression
--
%own = OpVariable %ppair Function
%declared = OpExtInst %void %debug DebugDeclare %variable %own %plain
OpLine %file 2 1
%second = OpInBoundsAccessChain %pown %own %c1
OpStore %second %all
OpLine %file 3 1
OpStore %mine %x"""


def test_spirv_has_the_lines_and_types_of_its_debug_information(tmp_path):
    text = assembly_of(DESCRIBED).replace(
        "OpMemoryModel", '%debug = OpExtInstImport "OpenCL.DebugInfo.100"\nOpMemoryModel'
    )
    p = Process(assembled(text))
    p.run("k", [p.holding([5, 6]), p.unwritten(8), p.unwritten(8), np.int32(2)], 2)
    with debugging(p, tmp_path) as d:
        assert "pair.cl:3" in d("item 1", "break 3", "run")
        assert (d.value("pair"), d.value("*arg1@2")) == ("{low = <unwritten>, high = 4294967295}", "{5, <unwritten>}")


def test_a_method_names_its_members_without_this(tmp_path):
    source = """struct Sum { int total; void add(global int *p) { total += p[2]; } };
        kernel void k(global int *a) { Sum sum = {7}; sum.add(a); a[0] = sum.total; }"""
    p = Process(source, "-cl-std=CLC++2021")
    p.run("k", [p.holding([5, 6])], 1)
    with debugging(p, tmp_path) as d:
        assert (d.value("total"), d.value("*this")) == ("7", "{total = 7}")


def test_the_statements_that_ran_and_those_behind_an_element():
    p, limits = mixing(), Limits()
    ran = {line for _, line in slices.statements(p.stream, limits, p.mixes)}
    assert ran == {7, 8, 11, 12, *range(20, 31), 32, 33, 34, 35}
    part = slices.slice_of(p.stream, limits, p.mixes, p.out, 4 * 5, 4)
    assert {line for _, line in part.lines} == ran - {7, 8, 21, 26, 32, 35}
    assert (part.items, part.store) == ({(5,), (6,)}, ("", 33))
    assert slices.slice_of(p.stream, limits, p.mixes, p.out, 4 * 8, 4) is None


# The command.

READER = """
#include "case.h"
int main(void) {
    int given = -1;
    scanf("%d", &given);
    setup();
    cl_kernel kernel = kernel_of(build("k.cl", ""), "k");
    int *cells = clSVMAlloc(context, CL_MEM_READ_WRITE, 8, 0);
    clSetKernelArgSVMPointer(kernel, 0, cells + 1);
    ARG(kernel, 1, given);
    launch(kernel, 1, 1);
    return clFinish(queue);
}
"""


def test_the_application_and_the_debugger_each_get_their_own_input(cli, compiled, tmp_path, no_driver):
    (tmp_path / "reader.c").write_text(READER)
    (tmp_path / "k.cl").write_text("kernel void k(global int *cell, int given) {\n  *cell = given;\n}")
    (tmp_path / "words").write_bytes("next\r\nprint cell[-1]@2\r\nquit\r\nprint 0\r\n".encode("utf-8-sig"))
    (tmp_path / "number").write_text("5")
    program = compiled(tmp_path / "reader.c")
    words = (tmp_path / "words").read_text(encoding="utf-8-sig")
    for options, given, value in (([], words, -1), (["--input", "number"], words, 5), (["-x", "words"], "6", 6)):
        outcome = cli("debug", *options, "--", program, env=no_driver, input=given)
        assert (outcome.status, outcome.out.splitlines()[-1]) == (0, f"$1 = {{<unwritten>, {value}}}"), outcome.err


def test_a_callback_orders_commands_on_the_reference_as_under_check(cli, compiled):
    program = compiled(CASES / "clean/callback_reuses_source.c")
    outcome = cli("debug", "--on", "reference", "--", program, cwd=CASES / "clean", input="")
    assert "There are no findings." in outcome.out


def test_a_drivers_fault_opens_at_the_store_of_the_first_wrong_element(cli, compiled, defective):
    program = compiled(CASES / "threads/local_exchange.c")
    outcome = cli("debug", "--", program, env=defective("lost-barrier"), cwd=CASES / "threads", input="")
    assert "error[wrong-result]" in outcome.out
    assert outcome.out.splitlines()[-1].startswith("The reference stores signal[")


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
def test_a_terminal_has_history_and_an_empty_line_repeats(tmp_path):
    import pty
    import subprocess

    master, slave = pty.openpty()
    command = [sys.executable, "-m", "clverdict", "debug", mixing().saved(tmp_path / "t.cltrace")]
    environment, shown = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}, b""
    with subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, env=environment) as process:
        os.close(slave)
        for keys, answer in (
            (b"", b"(clverdict)"),
            (b"rn\r", b"32\t"),
            (b"\r", b"25\t"),
            (b"p i\r", b"$1 = 3"),
            (b"", b"(clverdict)"),
            (b"\x1b[A\x7fg\r", b"$2 = 7"),
        ):
            os.write(master, keys)
            while answer not in shown:
                shown += os.read(master, 4096)
            shown = shown.partition(answer)[2]
        os.write(master, b"quit\r")
    assert process.returncode == 0
