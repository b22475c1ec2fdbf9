"""Unified shared memory: the stories of programs/extended.c, its error lists, and a driver's fault in it."""

import os
import subprocess

import pytest
from host_rig import HOST, SIZE, Host, data, room
from test_error_lists import status_of
from test_reduce import reproducers

import clverdict
from clverdict.api import calls as c
from clverdict.api.constants import KernelInfo, UsmFlag, UsmInfo, UsmType
from clverdict.api.constants import Status as S
from clverdict.api.parameters import Data
from clverdict.api.records import Accessed, Loan
from clverdict.reference.loans import note_accessed

AT = 1 << 33
STORIES = {
    "each_type": None,
    "overrun": "out-of-bounds",
    "unwritten": "uninitialized",
    "declared_by_type": "svm-not-declared",
    "declared_by_pointer": "svm-not-declared",
    "device_memory_on_host": "device-memory-on-host",
    "freed_early": "use-after-free",
    "freed_argument": "use-after-free",
    "host_argument": "invalid-pointer",
    "buffer_to_usm": None,
    "staging_reused": "host-memory-in-flight",
}


def rules(report):
    return {finding.rule for finding in report.findings if finding.rule != "leak" and finding.severity != "note"}


@pytest.mark.parametrize("story", STORIES)
def test_under_check(stories, story):
    right = clverdict.check([stories, story])
    assert (right.verdict, rules(right), right.app_status) == ("clean", set(), 0)
    if STORIES[story]:
        wrong = clverdict.check([stories, story, "wrong"])
        assert (wrong.verdict, rules(wrong)) == ("program-fault", {STORIES[story]})


@pytest.mark.parametrize("story", ["each_type", "declared_by_type", "declared_by_pointer", "buffer_to_usm"])
def test_recorded_and_replayed(stories, on_extended, story):
    report = clverdict.run([stories, story], on=[0, "reference"])
    assert (report.verdict, rules(report)) == ("clean", set())
    assert report.coverage.launches_judged == report.coverage.launches >= 2


@pytest.mark.parametrize("story", ["declared_by_type", "staging_reused"])
def test_a_recording_shows_the_programs_fault(stories, on_extended, story):
    assert rules(clverdict.run([stories, story, "wrong"])) == {STORIES[story]}


def test_a_driver_without_it_is_not_accused(stories, on_extended, pocl, tmp_path):
    clverdict.record([stories, "each_type"], trace := tmp_path / "usm.cltrace")
    row = clverdict.judge([trace], on=f"{pocl['OCL_ICD_VENDORS']}driver.icd").drivers[-1]
    assert row.verdict in ("inconclusive", "clean")  # PoCL has USM from version 4 on


@pytest.mark.parametrize("story", ["filled", "filled_in_place"])
def test_a_drivers_fault_is_reduced(cli, compiled, defective, stories, tmp_path, story):
    bad, good = (defective(name, "extended.c") for name in ("usm-fill", "extended"))
    assert cli("run", "-o", "usm.cltrace", "--", stories, story, env=bad).rules == {"wrong-result"}
    assert cli("reduce", "usm.cltrace", "-o", "bundle", "--for", 5, env=bad).status == 3
    assert "clEnqueueMemFillINTEL" in (tmp_path / "bundle/repro.c").read_text()
    for command in reproducers(compiled, tmp_path / "bundle"):
        statuses = [subprocess.run(command, env=os.environ | env).returncode for env in (bad, good)]
        assert (statuses, cli("check", "--", *command).status) == ([1, 0], 0)


def on_device(h, properties=None, size=SIZE, alignment=0, device=None, context=0):
    device = h.devices[0] if device is None else device
    h(c.DeviceMemAllocINTEL(context or h.context, device, properties, size, alignment, result=AT))
    return AT


def shared(h, flags):
    h(c.SharedMemAllocINTEL(h.context, 0, [UsmInfo.FLAGS, flags], SIZE, 0, result=AT))


def fill(h, offset=0, pattern_size=4, size=64):
    h(c.EnqueueMemFillINTEL(h.queue, on_device(h) + offset, bytes(pattern_size), pattern_size, size))


def execution_info(h, name, value):
    h(c.SetKernelExecInfo(h.kernel("bump"), name, len(value), value))


ROWS = {
    "empty": (S.INVALID_BUFFER_SIZE, lambda h: on_device(h, size=0)),
    "too large": (S.INVALID_BUFFER_SIZE, lambda h: on_device(h, size=1 << 40)),
    "odd alignment": (S.INVALID_VALUE, lambda h: on_device(h, alignment=24)),
    "no device": (S.INVALID_DEVICE, lambda h: on_device(h, device=0)),
    "no context": (S.INVALID_CONTEXT, lambda h: on_device(h, context=h.queue)),
    "property twice": (S.INVALID_PROPERTY, lambda h: on_device(h, [UsmInfo.FLAGS, 0, UsmInfo.FLAGS, 0])),
    "placed": (S.INVALID_PROPERTY, lambda h: on_device(h, [UsmInfo.FLAGS, UsmFlag.INITIAL_PLACEMENT_HOST])),
    "shared and placed": (S.SUCCESS, lambda h: shared(h, 4)),
    "placed twice": (S.INVALID_PROPERTY, lambda h: shared(h, 6)),
    "freed in the middle": (S.INVALID_VALUE, lambda h: h(c.MemFreeINTEL(h.context, on_device(h) + 4))),
    "freed as SVM": (S.INVALID_VALUE, lambda h: h(c.SVMFree(h.context, on_device(h)))),
    "SVM freed as USM": (S.INVALID_VALUE, lambda h: h(c.MemFreeINTEL(h.context, h.svm()))),
    "NULL freed": (S.SUCCESS, lambda h: h(c.MemBlockingFreeINTEL(h.context, 0))),
    "fill misaligned": (S.INVALID_VALUE, lambda h: fill(h, offset=2)),
    "fill with an odd pattern": (S.INVALID_VALUE, lambda h: fill(h, pattern_size=3, size=63)),
    "fill beyond the end": (S.INVALID_VALUE, lambda h: fill(h, size=2 * SIZE)),
    "copy to NULL": (S.INVALID_VALUE, lambda h: h(c.EnqueueMemcpyINTEL(h.queue, 1, Data(), data(), SIZE))),
    "copy overlap": (
        S.MEM_COPY_OVERLAP,
        lambda h: h(c.EnqueueMemcpyINTEL(h.queue, 1, room(on_device(h)), room(AT + 4), 8)),
    ),
    "copy of another context": (
        S.INVALID_CONTEXT,
        lambda h: h(c.EnqueueMemcpyINTEL(h.queue, 1, room(), room(on_device(h, context=h.new_context())), 8)),
    ),
    "migration flags": (S.INVALID_VALUE, lambda h: h(c.EnqueueMigrateMemINTEL(h.queue, on_device(h), SIZE, 8))),
    "migration of host memory": (S.SUCCESS, lambda h: h(c.EnqueueMigrateMemINTEL(h.queue, HOST, SIZE, 0))),
    "pointer for a value": (
        S.INVALID_ARG_VALUE,
        lambda h: h(c.SetKernelArgMemPointerINTEL(h.kernel("scale"), 1, on_device(h))),
    ),
    "no cl_bool": (S.INVALID_VALUE, lambda h: execution_info(h, KernelInfo.EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL, b"1")),
}


@pytest.mark.parametrize("name", ROWS)
def test_condition(name):
    wanted, steps = ROWS[name]
    assert S(status_of(steps, Host())) == wanted


def test_the_queries_know_any_byte_of_an_allocation():
    def answers(address):
        for name in (UsmInfo.TYPE, UsmInfo.BASE_PTR, UsmInfo.SIZE, UsmInfo.DEVICE):
            h(c.GetMemAllocInfoINTEL(h.context, address, name, 8))
            yield int.from_bytes(h.result, "little")

    h = Host()
    assert list(answers(on_device(h) + SIZE - 1)) == [UsmType.DEVICE, AT, SIZE, h.devices[0]]
    assert list(answers(AT + SIZE)) == list(answers(h.svm())) == [UsmType.UNKNOWN, 0, 0, 0]


def test_a_page_of_device_memory_that_the_host_has_touched():
    on_device(h := Host())
    [allocation] = h.p.objects.addresses.live
    note_accessed(h.p, Accessed(allocation.storage.number, Loan.UNMAPPED_SVM, allocation.storage.address, b"", 0))
    assert h.found() == {("error", "device-memory-on-host")}


def test_a_wide_alignment_is_a_warning():
    narrow, wide = Host(), Host()
    on_device(narrow, alignment=128), on_device(wide, alignment=256)
    assert (narrow.found(), wide.found()) == (set(), {("warning", "host-assumption")})


@pytest.mark.parametrize(("flags", "found"), [(0, set()), (2, {("warning", "uninitialized")})])
def test_a_migration_may_discard(flags, found):
    h = Host()
    fill(h, size=SIZE)
    h(c.EnqueueMigrateMemINTEL(h.queue, AT, SIZE, flags))
    h(c.EnqueueMemcpyINTEL(h.queue, 1, room(), room(AT), SIZE))
    assert h.found() == found


@pytest.mark.parametrize(("device", "found"), [(0, set()), (1, {("warning", "host-assumption")})])
def test_another_devices_allocation_is_a_warning(device, found):
    h = Host(devices=2)
    fill(h, size=SIZE), h.finish()
    h(c.SetKernelArgMemPointerINTEL(kernel := h.kernel("bump"), 0, AT))
    h.launch(kernel, queue=(queue := h.new_queue(device=device))), h.finish(queue)
    assert h.found() == found
