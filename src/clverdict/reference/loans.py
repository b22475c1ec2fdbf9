"""Judges what the shim saw the host do to memory that it had lent out; `native/runtime/loans.h` has how it sees.

What our own pages show is certain, and an error. What a debug register shows may be a wider load than the source
asked for, and is a warning.
"""

from msgspec.structs import replace

from clverdict.api.constants import DeviceInfo, DeviceType, UsmType
from clverdict.api.parameters import Data
from clverdict.api.records import Accessed, Loan
from clverdict.findings import CallName, Finding, Severity
from clverdict.findings.facts import host as facts
from clverdict.reference.blame import blame, name_of
from clverdict.reference.box import Box
from clverdict.reference.fine_grained import changes
from clverdict.reference.objects import Svm
from clverdict.reference.schedule import Command, Queue
from clverdict.reference.state import State

FUNCTIONS = {
    Loan.POLLED_TRANSFER: "clGetEventInfo",
    Loan.CLOSED_MAPPING: "clEnqueueUnmapMemObject",
    Loan.UNMAPPED_SVM: "clSVMAlloc",
    Loan.DEVICE_USM: "clDeviceMemAllocINTEL",
}
"""The loans that only one function begins."""


def _changed_in_flight(p: State, command: Command) -> None:
    if not command.host or command.assumed:
        return
    if not p.live and any(other is not command for other in p.schedule.receivers(command.host)):
        return  # a recording cannot tell the driver's writes from the host's
    if p.live or not command.receives or command.status > 0:
        blame(p.findings, facts.ChangedInFlight(command.receives), command.call, type(command.call))
        p.executor.hazards.stray(command)


def note_touched(p: State, number: int) -> None:
    """The memory of this transfer, mapping or object has changed."""
    if p.executor.hazards.host_pointers.host_changed(number, surely=p.live):
        return
    if mapping := p.objects.mapped.get(number):
        storage = mapping.storage
        if p.live or not storage.spoiled:
            p.findings.add(Finding(facts.WroteReadMapping(storage.name), "warning", mapping.call), "for reading")
            storage.spoiled = True
    elif command := p.schedule.transfers.get(number):
        if not command.is_seen:
            _changed_in_flight(p, command)
    elif p.live and (command := p.schedule.just_settled.get(number)):  # the shim looks last as it hears of the end
        _changed_in_flight(p, command)


def _writer_in_flight(p: State, svm: Svm) -> Command | None:
    return next(iter(p.executor.hazards.in_flight(svm.storage, svm.storage.whole, True)), None)


def _used_in_flight(p: State, svm: Svm, user: Command, writes: bool = True) -> None:
    """Without atomics, the host may use fine-grained SVM beside a command only in bytes that this leaves alone."""
    if not (svm.has_atomics and user.atomic):
        blame(p.findings, facts.SvmUsedInFlight(svm.storage.name, writes), user.call, "any", severity="warning")


def shared_part(p: State, data: Data) -> tuple[Svm, Box] | None:
    """Where in a fine-grained allocation these bytes lie."""
    svm = p.objects.addresses.find(data.address)
    if not svm or not svm.host_copy or not data.content:
        return None
    box = Box(data.address - svm.storage.address, len(data.content))
    return (svm, box) if box.end <= svm.storage.size else None


def _check_copies(p: State, svm: Svm, held: memoryview, box: Box, content: bytes) -> None:
    """The host may not change what a copy has yet to read. `held` is the allocation before the change."""
    while svm.copies and svm.copies[0][0].is_seen:
        svm.copies.popleft()
    for command, source in svm.copies:
        start, end = max(source.start, box.start), min(source.end, box.end)
        if start < end and not command.is_seen and held[start:end] != content[start - box.start : end - box.start]:
            blame(p.findings, facts.ChangedInFlight(False), command.call, command.call.function)
            p.executor.hazards.stray(command)


def _check_launches(p: State, svm: Svm, held: memoryview, box: Box, content: bytes) -> None:
    """Nor what a launch may yet read. Only the first and the last byte that it reads are known, so this warns."""
    if not p.executor.hazards.in_flight(svm.storage, box, False):
        return
    for changed in changes(held[box.start : box.end], content):
        for reader in p.executor.hazards.in_flight(svm.storage, changed.moved(box.start), False):
            if reader.launch and not reader.assumed:
                return _used_in_flight(p, svm, reader, writes=False)


def note_svm_written(p: State, data: Data) -> None:
    if not (found := shared_part(p, data)):
        return
    svm, box = found
    assert svm.host_copy and data.content
    writer = _writer_in_flight(p, svm) if svm.host_copy.has_changes(box) else None
    if writer and svm.host_copy.clashes(box.start, data.content):
        _used_in_flight(p, svm, writer)
    if svm.copies and not p.executor.hazards.lost:
        _check_copies(p, svm, svm.host_copy.data, box, data.content)
    _check_launches(p, svm, svm.host_copy.data, box, data.content)
    svm.host_copy.write(box.start, data.content)
    svm.storage.write(box, data.content)


def _loan_call(p: State, access: Accessed) -> CallName | None:
    """The call that took the memory from the host, unless the host had it back."""
    if access.loan == Loan.FREED_SVM:
        freed = p.objects.addresses.find_freed(access.address)
        return CallName(freed.free_function if freed else "clSVMFree", access.number)
    if access.loan in FUNCTIONS:
        return CallName(FUNCTIONS[access.loan], access.number)
    if mapping := p.objects.mapped.get(access.number):
        return mapping.call
    command = p.schedule.transfers.get(access.number)
    return name_of(command.call) if command and not command.is_seen else None


def _pages_agree(p: State, access: Accessed) -> bool:
    """Whether the byte lies in our own pages, which will show the same access without its line."""
    if access.loan == Loan.PENDING_TRANSFER and (mapping := p.objects.mapped.get(access.number)):
        return p.live and mapping.owner is not None and not mapping.owner.host_address
    return p.live and access.loan in (Loan.CLOSED_MAPPING, Loan.UNMAPPED_SVM, Loan.DEVICE_USM)


def _is_device_usm(p: State, address: int) -> bool:
    found = p.objects.addresses.find(address) or p.objects.addresses.find_freed(address)
    return found is not None and found.usm == UsmType.DEVICE


def note_accessed(p: State, access: Accessed) -> None:
    hazards, code = p.executor.hazards, facts.Code(access.module, access.offset)
    if access.loan == Loan.UNMAPPED_SVM and _is_device_usm(p, access.address):
        access = replace(access, loan=Loan.DEVICE_USM)
    if access.loan == Loan.CLOSED_OR_REUSED:  # on a CPU, a buffer's mapping is the buffer itself
        profiles = [one.profile for one in p.objects.live.values() if isinstance(one, Queue)]
        if profiles and all(profile[DeviceInfo.TYPE] & DeviceType.CPU for profile in profiles):
            note_accessed(p, replace(access, loan=Loan.CLOSED_MAPPING))
    elif access.loan == Loan.HOST_POINTER:
        if found := hazards.host_pointers.host_read(access.number, access.address):
            blame(p.findings, facts.HostPointerRead(code, found[0].name), found[1].call, "any", severity="warning")
    elif access.loan == Loan.UNFILLED_MAPPING:
        if mapping := p.objects.mapped.get(access.number):
            mapping.unfilled = Box(mapping.box.end - 1, 1)
    elif access.loan == Loan.SHARED_SVM:
        svm = p.objects.addresses.find(access.address)
        was_changed = svm and svm.host_copy and svm.host_copy.was_changed(access.address - svm.storage.address)
        if svm and was_changed and (writer := _writer_in_flight(p, svm)):
            _used_in_flight(p, svm, writer)
    elif call := _loan_call(p, access):
        severity: Severity = "error" if not access.module or _pages_agree(p, access) else "warning"
        p.findings.add(Finding(facts.LentMemoryUsed(code, access.loan), severity, call), (access.loan, call.function))
        if access.loan in (Loan.UNMAPPED_SVM, Loan.DEVICE_USM) and not p.live:
            for allocation in p.objects.addresses.live:  # the trace lacks whatever the host wrote
                allocation.storage.spoil()
