"""Fault lists, the gate, and the C header that must answer as the gate does."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import CASES, TESTS

from clverdict.errors import UserError
from clverdict.faultlist import edit, header
from clverdict.faultlist.model import SHIPPED, Answer, Entry, Identity, read
from clverdict.judging import known

HD_4400 = Identity("Intel(R) OpenCL", "Intel(R) Corporation", "Intel(R) HD Graphics 4400", "", "windows", 32)
POCL = Identity("Portable Computing Language", "AMD", "cpu", "", "linux", 64, True)


@pytest.mark.parametrize(
    ("changes", "state"),
    [
        ({"version": "10.18.14.4170"}, "known bad"),
        ({"version": "15.36.19.4170"}, "known bad"),
        ({"version": "10.18.14.4294"}, "tested good"),
        ({"version": "10.18.14.4200"}, "unknown"),
        ({"version": "10.18.15.4300"}, "unknown"),
        ({"version": "10.18.14.4170", "address_bits": 64}, "unknown"),
        ({"version": "10.18.14.4170", "os": "linux"}, "unknown"),
    ],
)
def test_only_the_bad_versions_are_blocked(changes, state):
    assert Answer(HD_4400._replace(**changes), read(SHIPPED)).state("transfers/read-buffer") == state


@pytest.mark.parametrize(
    ("platform", "span", "inside", "outside"),
    [
        ("Intel*", "27.20.100.9466..32.0.101.6078", ["30.0.101.1191", "26.20.100.9466"], ["31.0.101.7000"]),
        ("Intel*", "31.0.101.2111..", ["32.0.101.6078"], ["31.0.100.9999", "20.19.15.4531", "2026.21.6"]),
        ("Intel*", "23.17.26241.33..24.35.30872.22", ["23.43.27642"], ["31.0.101.2111"]),
        ("NVIDIA*", "31.0.15.5104..31.0.15.5186", ["551.04", "551.61"], ["551.03", "552.12"]),
        ("AMD*", "3570.0..3608.0", ["3584.0 (PAL,LC)"], ["3617.0 (PAL,HSAIL)"]),
    ],
)
def test_the_gate_and_its_header_know_versions_on_windows(compiled, tmp_path, platform, span, inside, outside):
    entries = [Entry(feature="a/b", platform=platform, bad=[span])]
    devices = [HD_4400._replace(platform=platform[:-1], version=version) for version in inside + outside]
    wanted = ["known bad"] * len(inside) + ["unknown"] * len(outside)
    assert [Answer(who, entries).state("a") for who in devices] == wanted
    assert header_answers(compiled, tmp_path, entries, [(who, "a") for who in devices]) == wanted


def test_runs_narrow_the_ranges_and_comments_stay(tmp_path):
    (path := tmp_path / "our list.toml").write_bytes("\ufeff# café\r\nformat = 1\r\n".encode())

    def enter(**runs):
        edit.enter(path, "a/b", "wrong", [(POCL._replace(version=name[1:]), bad) for name, bad in runs.items()])
        return [Answer(POCL._replace(version=f"{major}.0"), read(path)).state("a/b")[0] for major in range(1, 7)]

    assert enter(v2=True, v5=True, v6=False) == list("ukkkkt")
    assert enter(v4=False) == list("ukutkt")
    assert "# café" in path.read_text()


def test_a_run_on_one_processor_says_nothing_of_another(tmp_path):
    old = POCL._replace(device="pthread-skylake-avx512-AMD EPYC", version="3.1")
    edit.enter(tmp_path / "list.toml", "a/b", "wrong", [(old, True)])
    names = ("cpu-znver4-AMD EPYC", "cpu-haswell-Intel(R) Core(TM) i7-4770")
    states = [Answer(old._replace(device=name), read(tmp_path / "list.toml")).state("a/b") for name in names]
    assert states == ["known bad", "unknown"]


def test_runs_on_windows_share_one_entry(tmp_path):
    runs = [
        (HD_4400._replace(version=version), version.endswith("70")) for version in ("10.18.14.4170", "10.18.14.4294")
    ]
    edit.enter(tmp_path / "list.toml", "a/b", "Title", runs)
    [entry] = read(tmp_path / "list.toml")
    assert (entry.os, entry.bad, entry.good) == ("windows", ["10.18.14.4170"], ["10.18.14.4294"])


def test_an_entry_without_a_title_goes_by_its_feature():
    assert known.facts_of(Entry(feature="a/b", platform="*")).title == "a/b"


@pytest.mark.parametrize(("device", "state"), [("AMD EPYC 9654", "known bad"), ("Intel(R) Xeon(R) 8480", "unknown")])
def test_the_division_fault_blocks_only_the_processor_that_has_it(device, state):
    who = Identity("Intel(R) OpenCL", "Intel(R) Corporation", device, "2022.14.7.0.30_160000", "linux", 64)
    assert Answer(who, read(SHIPPED)).state("compilers/division") == state


def test_the_page_of_known_faults_has_each_confirmed_entry():
    rows = [row.split(" | ")[1:3] for row in (TESTS.parent / "docs/known-faults.md").read_text().split("\n")]
    listed = {(name.strip("`"), row[1]) for row in rows if len(row) == 2 for name in row[0].split(", ")}
    assert listed >= {(one.feature, one.title) for one in read(SHIPPED) if one.evidence == "confirmed"}


@pytest.mark.parametrize("text", ["format = 2", "format = 1\n[[fault]]\nfeature = 'a'\nplatform = 'b'\nbad = ['3..1']"])
def test_a_wrong_list_is_refused(tmp_path, text):
    (tmp_path / "list.toml").write_text(text)
    with pytest.raises(UserError, match="no fault list"):
        read(tmp_path / "list.toml")


def header_answers(compiled, tmp_path, entries, questions):
    calls = (", ".join(map(json.dumps, [*who[:6], name])) for who, name in questions)
    body = "".join(f'printf("%d", clverdict_lookup({call}));' for call in calls)
    (tmp_path / "ask.c").write_text(f"#include <stdio.h>\n{header.write(entries)}int main() {{{body}}}")
    digits = subprocess.check_output(compiled(tmp_path / "ask.c"), text=True)
    return [("unknown", "tested good", "known bad")[int(digit)] for digit in digits]


def test_the_header_agrees_with_the_gate(compiled, tmp_path):
    entries = read(SHIPPED)
    versions = ["10.18.14.4139", "10.18.14.4170", "15.36.24.64.4264", "10.18.15.4204", "3.1+debian", "5.0", "7.1", "x"]
    features = ["", "transfers", "transfers/read-buffer", "images/fill-image", "built-ins/vstore", "nothing"]
    devices = [HD_4400, HD_4400._replace(address_bits=64), POCL]
    questions = [(who._replace(version=v), name) for who, v, name in itertools.product(devices, versions, features)]
    answers = header_answers(compiled, tmp_path, entries, questions)
    assert answers == [Answer(who, entries).state(name) for who, name in questions]
    assert len(set(answers)) == 3


def test_from_a_verdict_to_a_gate(cli, compiled, defective, tmp_path):
    bad, good = defective("rect-pitch"), defective("none")
    cli("record", "-o", "copy.cltrace", "--", compiled(CASES / "threads/rect_copy.c"), env=bad)
    assert cli("gate", env=bad).status == 4
    assert cli("judge", "copy.cltrace", "--add-to", "ours.toml", env=bad).status == 3
    assert [one["feature"] for one in cli("gate", "--list", "ours.toml", env=bad).errors] == [
        "transfers/copy-buffer-rect"
    ]
    assert cli("gate", "--list", "ours.toml", env=good).status == 4
    assert cli("gate", "--list", "ours.toml", "--test", env=good).status == 0


def test_the_gate_loads_no_compiler(pocl):
    script = """import sys, clverdict, pyopencl
print(clverdict.gate(pyopencl.get_platforms()[0].get_devices()[0]).state("no/such-feature"))
print([name for name in sys.modules if "llvm" in name or name.startswith("clverdict.compiler")])"""
    assert subprocess.check_output([sys.executable, "-c", script], env=pocl, text=True) == "unknown\n[]\n"


def test_every_shipped_reproducer_shows_its_fault(cli):
    traces = [Path(entry.reproducer) for entry in read(SHIPPED) if entry.reproducer]
    rows = cli("judge", *dict.fromkeys(traces)).report["drivers"]
    assert {row["trace"] for row in rows if row["verdict"] == "driver-fault"} == set(map(str, traces))
