"""Generated programs: valid, repeatable, and able to find faults that they know nothing of."""

import json
import os
import threading
import time

import pytest
from distributed import Client, LocalCluster

from clverdict.drivers import discovery
from clverdict.jobs import probing
from clverdict.probing import tasks
from clverdict.probing.examination import Terms
from clverdict.probing.families import FAMILIES
from clverdict.reference.profile import Profile, own_device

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
