"""Generated programs: valid, repeatable, and able to find faults that they know nothing of."""

import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import pytest
from distributed import Client, LocalCluster

from clverdict.api import calls as c
from clverdict.api.parameters import Data
from clverdict.api.records import Deliberate, Delivery, Ended, Process
from clverdict.compiler.builtins import integers, maths
from clverdict.drivers import discovery
from clverdict.drivers.replay import Replay
from clverdict.errors import UserError
from clverdict.faultlist.model import Entry, Rewrite, Signs
from clverdict.jobs import probing
from clverdict.judging.hearing import hear
from clverdict.judging.reruns import reference_results
from clverdict.probing import screening, tasks, variants
from clverdict.probing.builder import Builder, Dice
from clverdict.probing.campaign import Campaign, Course, Station
from clverdict.probing.causes import Fault, Symptom, merged
from clverdict.probing.examination import Examination, Terms
from clverdict.probing.families import FAMILIES, builtins
from clverdict.probing.overloads import catalogue
from clverdict.reducing.bundle.citation import section_of
from clverdict.reducing.case import DEVICE, as_stream, calls_of, with_ids
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.profile import Profile, own_device
from clverdict.report.results import WordedFinding
from clverdict.trace import file

PROFILE = Profile(own_device(64))


def run(driver, family, index, seed=0):
    return tasks.run_batches(driver, FAMILIES[family], seed, range(index, index + 1), Terms(60, 3600))


@pytest.mark.parametrize("family", FAMILIES)
def test_programs_are_valid_on_the_reference(family):
    outcome = run(None, family, 1, seed=3)
    assert (outcome.passed > 0, outcome.invalid) == (True, [])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_seed_fixes_the_programs(family):
    batches = (FAMILIES[family].generate(seed, PROFILE, range(2, 3))[0] for seed in (5, 5, 6))
    first, again, other = (batch.assemble(PROFILE, batch.parts).case for batch in batches)
    assert first == again != other


def test_an_interrupted_probe_reports_what_it_has_and_is_not_clean():
    def interrupt(message):
        if " 0 tests" not in message:
            raise KeyboardInterrupt

    report = probing.probe(probing.Plan(["reference"], 600, 0, ["printf"], None, None), interrupt)
    assert (report.verdict, report.drivers[0].verdict) == ("inconclusive", "inconclusive")
    assert report.families[0]["passed"]


@pytest.mark.parametrize(
    ("defect", "family", "feature", "text"),
    [
        ("read-tail", "transfers", "transfers/read-buffer", ""),
        ("rect-pitch", "transfers", "transfers/copy-buffer-rect", ""),
        ("lost-vstore", "built-ins", "built-ins/vstore", "vstore4("),
    ],
)
def test_a_defect_is_found_in_the_first_batches(defective, defect, family, feature, text):
    def faults(name, index):
        driver = discovery.find(defective(name)["OCL_ICD_VENDORS"] + "driver.icd")
        return {(one.feature, one.finding.rule) for one in run(driver, family, index).faults}

    profile = Profile(discovery.find(defective("none")["OCL_ICD_VENDORS"] + "driver.icd").device)
    batches = {index: FAMILIES[family].generate(0, profile, range(index, index + 1))[0] for index in range(24)}
    likely = (index for index, batch in batches.items() if any(text in part.source for part in batch.parts))
    index = next(index for index in likely if (feature, "wrong-result") in faults(defect, index))
    assert (feature, "wrong-result") not in faults("none", index)


def test_one_round_has_every_function_in_every_type_and_width():
    tried = {(one.feature, one.kind, one.width) for batch in builtins.one_round(PROFILE.target) for one in batch}
    reals = {(name, kind) for name in maths.PURE.keys() - {"nan"} for kind in ("half", "float", "double")}
    kinds = [sign + kind for sign in ("", "u") for kind in ("char", "short", "int", "long")]
    wholes = {(name, kind) for name in integers.PURE.keys() - {"mul24", "mad24", "upsample"} for kind in kinds}
    assert {(*pair, width) for pair in reals | wholes for width in (1, 2, 3, 4, 8, 16)} <= tried
    sources = " ".join(one.statement for one in catalogue(PROFILE.target))
    assert "vloada_half3(" in sources and "vstorea_half3_rtn(" in sources


def test_a_wrong_built_in_cites_its_own_section(defective):
    driver = discovery.find(defective("lost-vstore")["OCL_ICD_VENDORS"] + "driver.icd")
    batches = (FAMILIES["built-ins"].generate(0, Profile(driver.device), range(at, at + 1))[0] for at in range(24))
    likely = (at for at, batch in enumerate(batches) if any("vstore4(" in part.source for part in batch.parts))
    faults = (one for at in likely for one in run(driver, "built-ins", at).faults if one.feature == "built-ins/vstore")
    assert next(faults).finding.spec == 'OpenCL C, "Vector Data Load and Store Functions"'
    features = {one.feature for batch in builtins.one_round(PROFILE.target) for one in batch}
    assert all(one.startswith("operator") == (section_of(one) == 'OpenCL C, "Operators"') for one in features)


def test_a_lost_barrier_is_one_finding_however_many_tests_need_one(defective):
    driver = discovery.find(defective("lost-barrier")["OCL_ICD_VENDORS"] + "driver.icd")
    batches = FAMILIES["compilers"].generate(0, Profile(driver.device), range(1))
    chosen = [part for part in batches[0].parts if part.ingredients & {"local-exchange", "reduction", "switch"}]
    (examination := Examination(driver, "compilers", Terms(60, 3600))).run(replace(batches[0], parts=chosen))
    faults = []
    for fault in examination.outcome.faults:
        faults = merged(faults, fault)
    assert [one.feature for one in faults] == ["compilers/local-exchange"]
    assert examination.outcome.passed


@pytest.mark.parametrize(("needs", "rules"), [(3000, []), (1e9, ["hang"])])
def test_a_slow_compiler_does_not_hang(defective, monkeypatch, needs, rules):
    def collect(replay, case, driver, collect=Replay.collect):
        records = collect(replay, case, driver)
        at, build = next(calls_of(records, c.BuildProgram))
        stalled = [*records[:at], msgspec.structs.replace(build, status=None), Ended(-9, replay.timeout)]
        return records if replay.timeout > needs else stalled

    driver = discovery.find(defective("none")["OCL_ICD_VENDORS"] + "driver.icd")
    monkeypatch.setattr(Replay, "collect", collect)
    batch = FAMILIES["printf"].generate(0, Profile(driver.device), range(1))[0]
    (examination := Examination(driver, "printf", Terms(1000, 1e6))).run(replace(batch, parts=batch.parts[:1]))
    assert ([one.finding.rule for one in examination.outcome.faults], examination.outcome.unconfirmed) == (rules, [])


def test_leaving_a_construct_out_keeps_the_others():
    parts = FAMILIES["wide-kernels"].generate(0, PROFILE, range(1, 2))[0].parts
    for part in parts:
        for name in part.ingredients:
            assert part.narrowed(part.ingredients - {name}).ingredients == part.ingredients - {name}
        assert part.narrowed(part.ingredients).source == part.source


def fault_of(feature, known_as="", **symptom):
    found = Symptom(feature, "wrong-result", **symptom)
    return Fault(WordedFinding(rule="wrong-result", message=""), [found], known_as=known_as)


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        ({"lanes": frozenset({2, 4, 8})}, {"lanes": frozenset({2, 4, 8, 16})}, 1),
        ({"lanes": frozenset({1, 2, 4, 8})}, {"lanes": frozenset({8})}, 2),
        ({"manner": "sign-of-zero"}, {}, 2),
        ({"known_as": "listed"}, {}, 2),
        ({"known_as": "listed"}, {"known_as": "listed", "manner": "inaccurate"}, 1),
        ({"ingredients": frozenset("ab")}, {"ingredients": frozenset("a")}, 1),
        ({"ingredients": frozenset("ab")}, {"ingredients": frozenset("ac")}, 2),
    ],
)
def test_a_second_fault_of_a_feature_is_told_from_its_first(first, second, count):
    faults = merged([fault_of("built-ins/fract", **first)], fault_of("built-ins/fract", **second))
    assert (len(faults), sum(one.tests for one in faults)) == (count, 2)


def test_statuses_and_answers_are_judged_only_where_they_are_the_test():
    b = Builder(PROFILE)
    b.add(c.GetMemObjectInfo(b.buffer(bytes(8)), 0x1102, 8, result=(9).to_bytes(8, "little")))
    b.add(c.CreateBuffer(b.context, 1, 0, c.Data(None)), -30)
    hearing = hear(as_stream(b.case, PROFILE.device, 64), Limits(30))
    answer, error = (one.finding.facts for one in hearing.accusations)
    assert (answer.name, error.due, error.status, hearing.errors) == ("CL_MEM_SIZE", -61, -30, [])
    hearing = hear(as_stream([one for one in b.case if type(one) is not Deliberate], PROFILE.device, 64), Limits(30))
    assert (hearing.accusations, [one.rule for one in hearing.errors]) == ([], ["invalid-call"])


APPLICATION = """#define STEP 3
uint twice(uint x) { x += x; return x; }
kernel void fill(global uint *data) { data[get_global_id(0)] = get_global_id(0) + 7; }
kernel void mix_up(global uint *data) {
    uint total = 0;
    for (int k = 0; k < 4; k++) { if (k & 1) total += STEP; total ^= k; }
    data[get_global_id(0)] += twice(total) + LAST;
}"""


def application(path, last, clones=False):
    b = Builder(PROFILE)
    b.build(APPLICATION, f"-D LAST={last}")
    mem = b.buffer(bytes(64))
    for name in ("fill", "mix_up", "mix_up"):
        kernel = b.kernel(name, [mem])
        b.launch(b.add(c.CloneKernel(kernel)) if clones else kernel, [16], [4])
    b.finish()
    case = [with_ids(one, lambda old: PROFILE.id if old == DEVICE else old) for one in b.case]  # as a recording has it
    file.write(path, [[Process(64), PROFILE.device, *case]])
    return path


@pytest.mark.parametrize(("last", "regroups"), [("1", True), ("get_local_id(0)", False)])
def test_variants_differ_in_text_and_not_in_results(tmp_path, last, regroups):
    family = variants.family_of(application(tmp_path / "app.cltrace", last))
    plain = family.generate(0, PROFILE, range(1, 2))[0]
    mixes = [(), *((name,) for name in (variants.SUBJECTS if regroups else ["group-size"]))]
    cases = [plain.assemble(PROFILE, [plain.parts[0].narrowed(frozenset(mix))]).case for mix in mixes]
    results = [reference_results(as_stream(case, PROFILE.device, 64), Limits(30)) for case in cases]
    assert (family.length, [case != cases[0] for case in cases[1:]]) == (2, [regroups] * (len(cases) - 1))
    assert results[0] and all(one == results[0] for one in results)
    assert len(list(calls_of(cases[0], c.EnqueueNDRangeKernel))) == 1


def test_kernels_that_run_only_as_clones_get_variants(tmp_path):
    family = variants.family_of(application(tmp_path / "app.cltrace", "1", clones=True))
    batch = family.generate(0, PROFILE, range(1, 2))[0]
    case = as_stream(batch.assemble(PROFILE, batch.parts).case, PROFILE.device, 64)
    assert (family.length, batch.parts[0].feature, hear(case, Limits(30)).errors) == (2, "mix_up", [])
    assert reference_results(case, Limits(30))


def test_a_campaign_on_one_trace_does_not_answer_for_another(tmp_path):
    def campaign():
        families = {"variants": variants.family_of(tmp_path / "app.cltrace")}
        return Campaign(Station(None, "reference", threads, 1), Course(0, families, 30, tmp_path))

    with ThreadPoolExecutor(1) as threads:
        application(tmp_path / "app.cltrace", "1")
        campaign().run(0, print)
        assert campaign().state.origin
        application(tmp_path / "app.cltrace", "2")
        with pytest.raises(UserError, match="other programs"):
            campaign()


def test_a_bundle_that_is_not_proved_says_so(tmp_path, monkeypatch):
    driver, words = SimpleNamespace(device=PROFILE.device), "repro.c is not proved: it passes on the driver."
    monkeypatch.setattr(tasks, "shrink", lambda *_: tasks.Shrunk({"repro.c": b""}, [], [words]))
    with ThreadPoolExecutor(1) as threads:
        campaign = Campaign(Station(driver, "some", threads, 1), Course(0, {}, 30, tmp_path))
        campaign.state.faults.append(fault_of("built-ins/fract"))
        campaign.write_bundles(print)
    assert words in probing._findings(campaign, [])[0].details


def test_of_two_listed_faults_of_a_function_the_one_that_shows_is_named():
    def entry(title, rule, condition):
        prelude = f"#define abs(x) ({{ __auto_type r_ = abs(x); {condition} ? ANY_VALUE(r_) : r_; }})"
        signs = Signs([rule], has=["abs"], imitation=Rewrite(prelude))
        return Entry(feature="built-ins/abs", platform="*", title=title, signs=signs)

    listed = [entry("prints", "wrong-printf", "1")]
    listed += [entry(title, "wrong-result", f"vec_step(r_) == {lanes}") for title, lanes in (("one", 1), ("two", 2))]
    wanted = [one for one in catalogue(PROFILE.target) if (one.feature, one.kind) == ("abs", "int") and one.width < 4]
    batch = builtins._batch(Dice(0), PROFILE, 0, "", wanted)
    builder = batch.assemble(PROFILE, batch.parts)
    zeroes = [Delivery(one.number, Data(bytes(one.size))) for _, one in calls_of(builder.case, c.EnqueueReadBuffer)]
    failed = screening.by_shortcut(batch, builder, [*zeroes, Ended(0)], listed, 30).failed
    assert {part.lanes: one.entry and one.entry.title for part, one in failed.items()} == {1: "one", 2: "two", 3: None}


def test_no_driver_is_safe_for_a_faulty_program(tmp_path):
    trace = application(tmp_path / "app.cltrace", "data[16]")
    assert probing.probe(probing.Plan(["reference"], trace=trace)).verdict == "program-fault"


def test_a_campaign_resumes(cli, tmp_path):
    def state():
        return json.loads(next(tmp_path.glob("lab/*/campaign.json")).read_text())

    def batches(seconds):
        assert cli("probe", "--on", "reference", "--family", "order", "--for", seconds, "-o", "lab").status == 0
        return set(state()["families"]["order"]["batches"])

    first = batches(0.01)
    assert batches(0.01) == first < batches(state()["seconds"] + 0.5)
    assert cli("probe", "--on", "reference", "--seed", 9, "-o", "lab").status == 2


def test_emitted_traces_are_replayed_and_judged(cli, defective, tmp_path):
    cli("probe", "--emit", "tests", "--family", "order", "--for", 1)
    [trace] = tmp_path.glob("tests/*.cltrace")
    assert cli("replay", trace, "--on", "0", "-o", "result.cltrace", env=defective("none")).status == 0
    outcome = cli("judge", "result.cltrace")
    assert (outcome.status, "Defective" in outcome.out) == (0, True)


def test_a_cluster_that_loses_a_worker(cli, defective, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", defective("rect-pitch")["OCL_ICD_VENDORS"])
    local = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with local, Client(local) as client:
        address, pid = client.run(os.getpid).popitem()

        def kill_once_it_works():
            while not any(name.startswith("run_batch") for name in client.processing()[address]):
                time.sleep(0.02)
            os.kill(pid, 9)

        killer = threading.Thread(target=kill_once_it_works, daemon=True)
        killer.start()
        outcome = cli("probe", "--cluster", local.scheduler_address, "--family", "transfers", "--for", 8)
        assert not killer.is_alive()
    found = {(one["feature"], one["rule"]) for one in outcome.errors}
    assert ("transfers/copy-buffer-rect", "wrong-result") in found, outcome.err
