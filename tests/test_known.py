"""A listed fault is recognised by its nature, and no other fault is taken for it."""

from pathlib import Path

import pytest

from clverdict.api.parameters import Data
from clverdict.api.records import Delivery
from clverdict.faultlist.model import SHIPPED, Rewrite, read
from clverdict.judging import known
from clverdict.judging.reruns import reference_results
from clverdict.judging.trial import Court
from clverdict.probing.builder import Builder, uint
from clverdict.reducing.case import as_stream
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.profile import Profile, own_device
from clverdict.trace import file

ENTRIES = read(SHIPPED)
IMITATED = {Path(one.reproducer).stem: one for one in ENTRIES if one.signs and one.signs.imitation}
LIST = """format = 1
[[fault]]
feature = "compilers/lost-barrier"
title = "A barrier is lost"
platform = "Defective"
good = ["2.0"]
workaround = "Fence global memory too."
signs.rules = ["wrong-result"]
signs.has = ["barrier"]
signs.cure.replace = [["CLK_LOCAL_MEM_FENCE", "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE"]]
"""
SOURCE = """kernel void turn(global uint4 *data) {
    local uint ring[8];
    ring[get_local_id(0)] = data[get_local_id(0)].x;
    barrier(CLK_LOCAL_MEM_FENCE);
    vstore4((uint4)(ring[7 - get_local_id(0)]), get_local_id(0), (global uint *)data);
}"""


def known_titles(stream):
    ruling = Court(trusted=False).judge(stream)
    known.mark(ruling, None, 30, ENTRIES, trusted=False)
    return [one.known and one.known.title for one in ruling.findings if one.blame == "driver"]


def test_each_confirmed_entry_has_signs():
    assert [one.title for one in ENTRIES if one.evidence == "confirmed" and not one.signs] == []


@pytest.mark.parametrize(
    "name", ["sincos", "to-local", "saturate-nan", "half-fract", "missing-alpha", "long-loop", "division"]
)
def test_an_imitation_needs_no_driver(name):
    assert known_titles(file.read(Path(IMITATED[name].reproducer))[0]) == [IMITATED[name].title]


def test_two_faults_with_one_cure_are_told_apart_by_their_source():
    entries = [one for one in ENTRIES if Path(one.reproducer).stem in ("signed-guard", "reversed-vectors")]
    made = (one for entry in entries for one in file.read(Path(entry.reproducer))[0] if hasattr(one, "source"))
    fits = [[entry.signs.are_in(one.source.content.decode()) for entry in entries] for one in made]
    assert fits == [[True, False], [False, True]]


def test_another_wrong_value_of_the_same_function_is_not_known():
    records = list(file.read(Path(IMITATED["fract-of-zero"].reproducer))[0])
    assert known_titles(records) == ["fract(-0.0) is +0.0"]
    delivery = next(one for one in records if isinstance(one, Delivery))
    delivery.data = Data(b"\0\0\0\x3f", delivery.data.address)
    assert known_titles(records) == [None]


@pytest.mark.parametrize(("defect", "feature"), [("lost-barrier", "compilers/lost-barrier"), ("lost-vstore", None)])
def test_a_fault_is_known_only_if_the_cure_works(cli, defective, tmp_path, defect, feature):
    b = Builder(Profile(device := own_device(64)))
    b.build(SOURCE)
    b.launch(b.kernel("turn", [mem := b.buffer(bytes(range(128)))]), [8], [8])
    b.read(mem, 128)
    file.write(tmp_path / "app.cltrace", [as_stream(b.case, device, 64)])
    (tmp_path / "list.toml").write_text(LIST)
    outcome = cli("judge", "app.cltrace", "--on", "0", "--list", "list.toml", env=defective(defect))
    assert [(one["rule"], one["known"]) for one in outcome.errors] == [("wrong-result", feature)]
    assert [text in outcome.out for text in ("Fence global memory too.", "without it: 2.0")] == [bool(feature)] * 2


def test_two_imitations_of_one_function_add_up():
    twice = Rewrite("#define abs(x) ({ __auto_type x_ = (x); abs(x_) * 2; })")
    plus_one = Rewrite("#define abs(x) ({ __auto_type x_ = (x); abs(x_) + 1; })")

    def results(statement, rewrites):
        b = Builder(Profile(device := own_device(64)))
        b.build(f"kernel void k(global int *x) {{ {statement} }}")
        b.launch(b.kernel("k", [mem := b.buffer(uint(-5))]), [1], [1])
        b.read(mem, 4)
        return reference_results(known.Rewritten(as_stream(b.case, device, 64), rewrites), Limits(30))

    assert results("*x = abs(*x);", [twice, plus_one]) == results("*x = 12;", []) != results("*x = 6;", [])
