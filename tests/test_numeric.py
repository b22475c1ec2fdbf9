"""Kernels whose results may rightly vary: an honest driver is clean, and a spoiled result never is."""

import re
import shutil
import sys
import tracemalloc
from functools import partial

import numpy as np
import pytest
from conftest import CASES
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import clverdict
from clverdict.api.records import Delivery
from clverdict.judging import ladder
from clverdict.judging.answers import Rigour
from clverdict.judging.audit import Audit
from clverdict.judging.hearing import hear
from clverdict.judging.questions import Versions
from clverdict.judging.shelf import Shelf
from clverdict.judging.spread import Weighing
from clverdict.judging.trial import Court
from clverdict.reference.launch.launcher import Launcher
from clverdict.reference.launch.watchdog import Limits
from clverdict.trace import file

KERNELS = sorted((CASES / "numeric").glob("*.cl"))


@pytest.fixture(scope="module")
def host(compiled):
    return compiled(CASES / "numeric/host.c")


def command(host, source, *more):
    header = dict(re.findall(r"^// (options|launches): (.*)$", source.read_text(), re.M))
    return [str(host), str(source), header.get("options", ""), header.get("launches", "1"), *more]


def altered(stream, code, change):
    def alter(record):
        change(values := np.frombuffer(record.data.content, code).copy())
        return replace(record, data=replace(record.data, content=values.tobytes()))

    return [alter(one) if isinstance(one, Delivery) else one for one in stream]


def zero(values):
    values[:] = 0


def spoil_one(values):
    values[5] = values[5] * 1.05 if values.dtype.kind == "f" else values[5] + 1


@pytest.fixture
def recorded(pocl, monkeypatch, tmp_path):
    monkeypatch.setenv("OCL_ICD_VENDORS", pocl["OCL_ICD_VENDORS"])

    def record(words):
        assert clverdict.record(words, tmp_path / "t.cltrace") == 0
        return list(file.read(tmp_path / "t.cltrace")[0])

    return record


@pytest.mark.parametrize("source", KERNELS, ids=lambda path: path.stem)
def test_an_honest_result_passes_and_a_spoiled_one_does_not(host, recorded, source):
    stream, code = recorded(command(host, source)), "i" if "int *out" in source.read_text() else "f"
    honest = hear(stream, Limits())
    assert (honest.errors, honest.accusations) == ([], [])
    for change in (zero, spoil_one):
        [accusation] = hear(altered(stream, code, change), Limits()).accusations
        assert accusation.finding.kernel == "work"


def test_a_fault_at_home_is_no_clean_copy(cli, host, defective, tmp_path):
    env = defective("none", "corrupting.c") | {"CORRUPT": "float"}
    home = cli("run", "-o", "t.cltrace", "--", *command(host, CASES / "numeric/rotation_steps.cl"), env=env)
    assert (home.status, home.rules) == (3, {"wrong-result"})
    shutil.copy(tmp_path / "t.cltrace", tmp_path / "copy.cltrace")
    copy = cli("judge", "copy.cltrace", env=env)
    assert (copy.status, copy.rules, copy.errors[0]["kernel"]) == (4, {"suspect-result"}, "work")
    assert copy.report["coverage"]["outcomes"]["suspect"] == 1


def test_a_native_function_does_not_hide_a_lost_store(cli, compiled, defective):
    program = compiled(CASES / "field/native_function_hides_lost_store.c")
    assert cli("run", "--", program, cwd=CASES / "field", env=defective("lost-vstore")).rules == {"suspect-result"}


def test_chaos_is_open_and_named_but_must_look_like_chaos(cli, host, recorded, tmp_path):
    (source := tmp_path / "chaos.cl").write_text(
        (CASES / "numeric/logistic_map.cl").read_text().replace("< 12", "< 400")
    )
    stream = recorded(command(host, source))
    for name, change, status in (("shuffled", np.random.default_rng(0).shuffle, 0), ("zeroed", zero, 4)):
        file.write(tmp_path / name, [altered(stream, "f", change)])
        done = cli("judge", name)
        assert done.status == status
        if not status:
            assert "results left open in work" in done.out
            assert done.report["coverage"]["bytes_compared"] < done.report["coverage"]["bytes"] / 2


def test_bounds_run_only_in_the_groups_that_wrote_the_outliers(host, recorded, monkeypatch):
    stream, run, groups = recorded(command(host, CASES / "numeric/softmax_rows.cl", "4096")), Launcher.run, []

    def watched(self, request, values, manner, measure=False):
        if manner.tier == "judge":
            groups.append(np.frombuffer(manner.groups, "I").tolist())
        return run(self, request, values, manner, measure)

    def spoil_far_apart(values):
        values[[70, 4000]] *= 1.05

    monkeypatch.setattr(Launcher, "run", watched)
    monkeypatch.setattr(ladder, "TRIFLING_SECONDS", 0)
    [accusation] = hear(altered(stream, "f", spoil_far_apart), Limits(), Rigour.QUICK).accusations
    assert (accusation.finding.rule, groups) == ("wrong-result", [[1, 62]])
    assert set(np.flatnonzero(accusation.evidence.wrong) // 4) == {70, 4000}


CHAIN = """
import sys, numpy as np, pyopencl as cl, pyopencl.array as ca
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
step = cl.Program(queue.context, '''kernel void step_on(global float *next, global const float *now, int reach) {
    int i = get_global_id(0); next[i] = 0.5f * exp(-now[(i + reach) % get_global_size(0)]); }''').build().step_on
now, following = (ca.to_device(queue, np.linspace(0, 1, 4096, dtype="f")) for _ in range(2))
for _ in range(12):
    step(queue, now.shape, (64,), following.data, now.data, np.int32(sys.argv[1]))
    now, following = following, now
now.get()
"""


@pytest.fixture
def samples(monkeypatch):
    """The seed of each sampled launch, and how many groups it lists."""
    run, drawn = Launcher.run, []

    def watched(self, request, values, manner, measure=False):
        if manner.nudges:
            drawn.append((manner.nudges.seed, len(manner.groups) // 4))
        return run(self, request, values, manner, measure)

    monkeypatch.setattr(Launcher, "run", watched)
    return drawn


def test_one_sample_settles_what_lies_within_its_spread(recorded, samples):
    def nudge_all(values):
        values[:] = np.nextafter(values, 1)

    assert hear(altered(recorded([sys.executable, "-c", CHAIN, "0"]), "f", nudge_all), Limits()).accusations == []
    assert samples == [(2, 0)] * 12


@pytest.mark.parametrize(("reach", "earlier"), [(0, 1), (64, 0)], ids=["its own group", "the next group"])
def test_later_samples_run_only_the_groups_that_feed_an_outlier(recorded, samples, reach, earlier):
    stream = altered(recorded([sys.executable, "-c", CHAIN, str(reach)]), "f", spoil_one)
    [accusation] = hear(stream, Limits()).accusations
    assert set(np.flatnonzero(accusation.evidence.wrong) // 4) == {5}
    assert [groups for seed, groups in samples if seed == 1] == [*[earlier] * 11, 1]


def test_weighing_needs_little_more_memory_than_one_version_of_the_data():
    random = np.random.default_rng(0)
    ours, actual, sample = (1 + 1e-6 * random.random(1 << 22, "f") for _ in range(3))
    actual[77] = 2
    keep = Shelf().keep
    weighing, data = Weighing("f", Versions(keep(ours.data), keep(actual.data)), False), sample.tobytes()
    tracemalloc.start()
    weighing.weigh(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (np.flatnonzero(weighing.outliers).tolist(), peak < 1.5 * ours.nbytes) == ([77], True)


def weighed(ours, actual, samples, moves=False, is_typed=True):
    keep = Shelf().keep
    weighing = Weighing(ours.dtype.char * is_typed, Versions(keep(ours.tobytes()), keep(actual.tobytes())), moves)
    for sample in samples:
        weighing.weigh(sample.tobytes())
    return set(np.flatnonzero(weighing.outliers))


@given(st.integers(0, 1 << 30), st.sampled_from("fd"), st.integers(8, 500), st.integers(-20, 20))
def test_noise_like_the_samples_passes_and_one_large_error_stands_out(seed, code, count, scale):
    random = np.random.default_rng(seed)
    exact = random.uniform(1, 2, count) * 10.0**scale
    ours, actual, *samples = (exact * random.normal(1, 1e-6, (5, count))).astype(code)
    assert weighed(ours, actual, samples) == set()
    actual[place := random.integers(count)] *= 1.01
    assert weighed(ours, actual, samples) == {place}


@given(st.integers(0, 1 << 30), st.sampled_from("fiq"), st.integers(8, 500))
def test_any_order_of_the_same_values_passes_and_another_value_does_not(seed, code, count):
    random = np.random.default_rng(seed)
    ours = (2 * np.arange(count)).astype(code)
    actual, *samples = (random.permutation(ours) for _ in range(4))
    assert weighed(ours, actual, samples, moves=True) == set()
    actual[place := random.integers(count)] += 1
    assert weighed(ours, actual, samples, moves=True) == {place}


def test_the_high_bits_of_remquos_quotient_are_free_but_a_small_quotient_is_not(host, recorded, tmp_path):
    def raise_all(values):
        values += 1 << 20

    def accusations(dividend):
        (source := tmp_path / "remquo.cl").write_text(
            "kernel void work(global int *out, global const float *in, global int *scratch) {"
            f" int i = get_global_id(0), q; remquo({dividend} + i % 8, 1.0f, &q); out[i] = q; }}"
        )
        return hear(altered(recorded(command(host, source)), "i", raise_all), Limits()).accusations

    assert (accusations("1000.0f"), len(accusations("10.0f"))) == ([], 1)


@pytest.mark.parametrize(
    "value",
    ["native_sin(977 * in[i] + 300) * 3", "(exp(in[i] + 0x1p-12f) - 2 * exp(in[i]) + exp(in[i] - 0x1p-12f)) * 0x1p24f"],
    ids=["a function beyond its range", "rounding noise"],
)
def test_where_any_value_is_legal_a_blank_output_is_still_suspect(host, recorded, tmp_path, value):
    (source := tmp_path / "noise.cl").write_text(
        "kernel void work(global float *out, global const float *in, global int *scratch) {"
        f" int i = get_global_id(0); out[i] = {value}; }}"
    )
    stream = recorded(command(host, source))
    assert hear(stream, Limits()).accusations == []
    assert [one.finding.rule for one in hear(altered(stream, "f", zero), Limits()).accusations] == ["suspect-result"]


def test_smoothstep_on_double_may_have_only_the_precision_of_float(host, recorded, tmp_path):
    def in_float(values):
        values[:] = values.astype(np.float32)

    (source := tmp_path / "smooth.cl").write_text(
        "kernel void work(global double *out, global const float *in, global int *scratch) {"
        " int i = get_global_id(0); if (i < 128) out[i] = smoothstep(0.0, 1.0, (i + 1) / 131.0); }"
    )
    stream = recorded(command(host, source))
    assert hear(altered(stream, "d", in_float), Limits()).accusations == []
    assert hear(altered(stream, "d", spoil_one), Limits()).accusations


def test_zeroes_from_a_call_outside_its_domain_are_the_programs(host, recorded, tmp_path):
    (source := tmp_path / "edges.cl").write_text(
        "kernel void work(global float *out, global const float *in, global int *scratch) {"
        " int i = get_global_id(0); out[i] = clamp(in[i], 9 + in[i], in[i + 1]); }"
    )
    hearing = hear(altered(recorded(command(host, source)), "f", zero), Limits())
    assert (hearing.accusations, {one.rule for one in hearing.findings} - {"leak"}) == (
        [],
        {"outside-domain", "open-result"},
    )


def test_the_largest_number_is_close_to_an_overflow(host, recorded, tmp_path):
    (source := tmp_path / "overflow.cl").write_text(
        "kernel void work(global float *out, global const float *in, global int *scratch) {"
        " int i = get_global_id(0); out[i] = i % 2 ? in[i] : half_divide(0x1p62f * (in[i] > -9), 0x1p-66f); }"
    )
    stream = recorded(command(host, source))
    for value, count in ((np.finfo("f").max, 0), (1, 1)):
        change = partial(np.put, ind=range(0, 256, 2), v=value)
        assert len(hear(altered(stream, "f", change), Limits()).accusations) == count


CORNER = """
import numpy as np, pyopencl as cl, pyopencl.array as ca
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
turn = cl.Program(queue.context, '''kernel void turn(global float *a) {
    int i = 4000 + get_global_id(0); a[i] = sin(a[i] + i); }''').build().turn
values = ca.to_device(queue, np.ones(1 << 20, "f"))
for _ in range(3):
    turn(queue, (64,), (64,), values.data)
values[4000:4064].get()
"""


def test_a_replay_reads_back_only_what_a_small_launch_writes_of_a_large_buffer(recorded, monkeypatch):
    def nudge_all(values):
        values[:] = np.nextafter(values, 1)

    def watched(self, sighting):
        seen.append((sighting.is_snapshot, *sighting.seen.box[:2]))
        return sight(self, sighting)

    stream, sight, seen = altered(recorded([sys.executable, "-c", CORNER]), "f", nudge_all), Audit._sight, []
    monkeypatch.setattr(Audit, "_sight", watched)
    monkeypatch.setattr(ladder, "SPOT_CHECK_SECONDS", 10)
    assert not [one for one in Court().judge(stream).findings if one.severity == "error"]
    assert [box for is_snapshot, *box in seen if is_snapshot and box[1] < 1 << 22] == [[16000, 256]] * 3


def test_bytes_of_no_known_type_may_come_in_any_order():
    random = np.random.default_rng(0)
    ours = random.integers(256, size=1 << 14, dtype=np.uint8)
    actual, *samples = (random.permutation(ours) for _ in range(4))
    assert weighed(ours, actual, samples, moves=True, is_typed=False) == set()
    actual[: len(actual) // 2] = 0
    assert weighed(ours, actual, samples, moves=True, is_typed=False)
