"""`show`."""

import json
from pathlib import Path

import numpy as np
import pytest

from clverdict.api import calls as c
from clverdict.api import records as r
from clverdict.api.constants import Channel, MemFlag, Order, Status
from clverdict.api.parameters import FIRST_DEVICE_ID, Data
from clverdict.errors import UserError
from clverdict.report import listing
from clverdict.report.listing import Filter
from clverdict.trace import file

CASES = Path(__file__).parent / "cases"
SOURCE = "\ufeff// café \x1b[31m\r\nkernel void shade() {}\r\n".encode()
PIXELS = np.arange(2 * 3 * 4, dtype=np.float32).reshape(2, 3, 4)
STREAM = [
    r.Process(64),
    c.GetDeviceInfo(FIRST_DEVICE_ID, 0x102B, 8, number=1, status=0, result=b"Acme\0"),
    c.CreateProgramWithSource(1, Data(SOURCE), number=2, status=0),
    r.Includes(b"/", {b"/a/../../x.h": Data(b"one"), b"/b/x.h": Data(b"two"), b"/c/..": Data(b"three")}),
    c.BuildProgram(2, [], b"-DN=1", 0, number=3, status=0),
    c.CreateKernel(2, b"shade", number=4, status=0),
    c.CreateImage2D(
        1, MemFlag.COPY_HOST_PTR, [Order.RGBA, Channel.FLOAT], 3, 2, 0, Data(PIXELS.tobytes(), 64), number=5
    ),
    c.EnqueueReadImage(9, 5, 0, [0, 0, 0], [3, 2, 1], 0, 0, Data(), number=6, status=0),
    c.EnqueueNDRangeKernel(9, 4, 1, None, [7], [2], number=7, status=Status.INVALID_WORK_GROUP_SIZE),
    r.Delivery(6, Data((PIXELS + 1).tobytes())),
    r.Ended(-9),
]


@pytest.fixture
def trace(tmp_path):
    file.write(path := tmp_path / "a trace.cltrace", [STREAM])
    return path


def objects(trace, *wanted):
    return [json.loads(line) for line in listing.lines(trace, Filter.parse(*wanted), True)]


def test_text_has_names_sources_and_statuses(trace):
    text = "\n".join(listing.lines(trace, Filter()))
    for part in ("2 | kernel void shade() {}", "café", 'options="-DN=1"', "flags=COPY_HOST_PTR, format=RGBA/FLOAT"):
        assert part in text
    for part in ("kernel=#4 shade", "= CL_INVALID_WORK_GROUP_SIZE", "96 bytes> from 6", "end: signal 9"):
        assert part in text
    assert not any(part in text for part in ("\x1b", "\r", "\ufeff", "clGetDeviceInfo"))
    assert 'name=NAME, room=8) = "Acme"' in "\n".join(listing.lines(trace, Filter(everything=True)))


@pytest.mark.parametrize(
    ("wanted", "commands"),
    [
        ((["clEnqueue*"],), [6, 7, 6]),
        ((["enqueuend*", "clGetDeviceInfo"],), [1, 7]),
        (([], "4-6"), [4, 5, 6, 6]),
        (([], "7-"), [7]),
        (([], "1"), [1]),
        ((["*Read*"], "7"), []),
    ],
)
def test_filters_keep_a_read_with_its_data(trace, wanted, commands):
    assert [one["command"] for one in objects(trace, *wanted)] == commands


@pytest.mark.parametrize("wanted", [([], "x"), ([], "5-2"), ([], ""), ([], "-3"), (["clEnqeue*"],)])
def test_a_wrong_filter_is_refused(wanted):
    with pytest.raises(UserError):
        Filter.parse(*wanted)


def test_json_lines_have_the_arguments(trace):
    calls = {one["command"]: one for one in objects(trace) if one["record"] == "Call"}
    assert calls[2]["arguments"]["source"] == SOURCE.decode("utf-8-sig")
    assert (calls[7]["kernel"], calls[7]["status"], calls[7]["arguments"]["size"]) == ("shade", -54, [7])
    assert calls[5]["arguments"]["host"]["bytes"] == PIXELS.nbytes


def test_extract_shapes_images_and_stays_in_its_folder(trace, tmp_path):
    folder = tmp_path / "out"
    written = [Path(name) for name in listing.extract(trace, Filter(), folder)]
    assert sorted(written) == sorted(folder.iterdir())
    assert (folder / "00002-program.cl").read_bytes() == SOURCE
    assert {path.read_bytes() for path in folder.glob("*include*")} == {b"one", b"two", b"three"}
    np.testing.assert_array_equal(np.load(folder / "00005-sent.npy"), PIXELS, strict=True)
    np.testing.assert_array_equal(np.load(folder / "00006-received.npy"), PIXELS + 1, strict=True)


def test_processes_are_kept_apart(tmp_path):
    file.write(trace := tmp_path / "two.cltrace", [STREAM, STREAM])
    written = listing.extract(trace, Filter.parse([], "2"), tmp_path)
    assert [Path(name).parent.name for name in written] == ["process-0", "process-1"]


def test_a_cut_off_trace_says_so_whatever_the_filter(trace, cli):
    trace.write_bytes(trace.read_bytes()[:-3])
    assert "cut off" in cli("show", trace, "--commands", "4").out
    trace.write_bytes(b"nonsense")
    outcome = cli("show", trace)
    assert outcome.status == 2 and "not a clverdict trace" in outcome.err


def test_a_real_recording(cli, compiled, pocl, tmp_path):
    assert cli("record", "-o", "t.cltrace", "--", compiled(CASES / "threads/rect_copy.c"), env=pocl).status == 0
    assert "device @1: Portable Computing Language" in cli("show", "t.cltrace", "--all").out
    calls = [json.loads(line).get("call") for line in cli("show", "t.cltrace", "--jsonl", "--all").out.splitlines()]
    assert "clEnqueueCopyBufferRect" in calls
    sent, received = (np.load(tmp_path / name) for name in cli("show", "t.cltrace", "--extract", "x").out.split())
    assert sent.shape == (20, 52) and sent[2, 3] == 26
    assert received.tobytes() == sent.tobytes()
