"""Shared virtual memory, and what USM has in common with it.

Fine-grained allocations are kept in step with the host's at each command.
"""

from itertools import zip_longest

from clverdict.api import calls as c
from clverdict.api.constants import CommandType, DeviceInfo, MemFlag
from clverdict.api.constants import Status as S
from clverdict.api.parameters import Data
from clverdict.findings.facts.host import FreedInUse, FreedUnderBuffer
from clverdict.reference import transfers
from clverdict.reference.blame import blame, name_of
from clverdict.reference.box import Box
from clverdict.reference.calls import buffers, maps
from clverdict.reference.fine_grained import HostCopy
from clverdict.reference.handlers import Work, handles
from clverdict.reference.objects import Context, Refusal, Svm, require
from clverdict.reference.schedule import Command, Queue
from clverdict.reference.state import State
from clverdict.reference.storage import Storage
from clverdict.reference.transfers import Part

FINE_GRAIN = MemFlag.SVM_FINE_GRAIN_BUFFER
COARSE_BUFFERS, FINE_BUFFERS, ATOMICS = 1, 2, 8
"""A device's capabilities."""


def find(p: State, address: int, status: int = S.INVALID_VALUE, or_end: bool = False) -> Svm:
    if svm := p.objects.addresses.find(address, or_end):
        return svm
    if svm := p.objects.addresses.find_freed(address):
        raise Refusal(status, f"{svm.storage.name} was freed by command {svm.freed_by}", rule="use-after-free")
    system = any(profile.shares_all_memory for profile in p.objects.profiles.values())
    raise Refusal(status, "the pointer lies in no SVM or USM allocation", misuse=not (system and address))


def owned(svm: Svm, context: Context) -> Svm:
    require(svm.context is context, S.INVALID_CONTEXT, f"{svm.storage.name} belongs to another context")
    return svm


def part_at(p: State, queue: Queue, address: int, size: int) -> Part:
    storage = owned(find(p, address), queue.context).storage
    box = Box(address - storage.address, size)
    if box.end > storage.size:
        raise Refusal(
            S.INVALID_VALUE,
            f"the range ends at byte {box.end:,} of {storage.name}, which has {storage.size:,}",
            rule="out-of-bounds",
        )
    return Part(storage, box)


@handles(c.SVMAlloc)
def allocate(p: State, call: c.SVMAlloc) -> None:
    context = p.objects.get(Context, call.context)
    buffers.check_flags(call.flags & ~(FINE_GRAIN | MemFlag.SVM_ATOMICS))
    possible = call.size and call.alignment.bit_count() < 2 and call.alignment <= 4096 and isinstance(call.result, int)
    lacks_grain = call.flags & (FINE_GRAIN | MemFlag.SVM_ATOMICS) == MemFlag.SVM_ATOMICS
    require(possible and not (p.live and lacks_grain), S.INVALID_VALUE, "it cannot be allocated", misuse=False)
    needed = (
        COARSE_BUFFERS | FINE_BUFFERS * bool(call.flags & FINE_GRAIN) | ATOMICS * bool(call.flags & MemFlag.SVM_ATOMICS)
    )
    offered = not p.live or all(not needed & ~one[DeviceInfo.SVM_CAPABILITIES] for one in context.profiles)
    require(offered, S.INVALID_OPERATION, "the device lacks this kind of SVM", misuse=False)
    buffers.check_size(context, call.size, S.INVALID_VALUE)
    add(p, call, context, "SVM", call.size, call.flags)


def add(p: State, call: c.Allocate, context: Context, kind: str, size: int, flags: int) -> Svm:
    assert isinstance(call.result, int)
    content = b"" if flags & FINE_GRAIN else None  # we cannot see which bytes the host writes
    name = f"{kind} allocation #{call.number}"
    storage = p.objects.new_storage(call.number, name, size, 8 * p.word, content, call.result)
    p.objects.exposed.add(call.number)
    p.objects.addresses.add(made := Svm(context, storage, flags))
    if made.is_fine_grained:
        made.host_copy, p.executor.shared[storage] = HostCopy(size), made
    p.reshaped = True
    return made


def users(p: State, svm: Svm) -> list[Command]:
    """The commands that have used it, and those that are held back and will."""
    held = [user for user, storages in p.schedule.held_back.items() if svm.storage.number in storages]
    return [*held, *p.executor.hazards.users(svm.storage)]


def _free(p: State, svm: Svm, call: c.Call, command: Command | None) -> None:
    pending = (user for user in users(p, svm) if not (command.follows(user) if command else user.is_seen))
    if not isinstance(call, c.MemBlockingFreeINTEL) and (user := next(pending, None)):
        blame(p.findings, FreedInUse(svm.storage.name, name_of(user.call)), call, "any", user.id)
        p.executor.hazards.stray(user)
    if buffer := next((one for one in svm.buffers if one.references), None):
        blame(p.findings, FreedUnderBuffer(svm.storage.name, buffer.name), call, "any", buffer.id, "warning")
        p.executor.hazards.freed[svm.storage], p.executor.hazards.derailed = name_of(call), True
    if not svm.freed_by:
        svm.freed_by, svm.free_function = call.number, call.function
        p.objects.addresses.free(svm)
        p.executor.forget(svm.storage)
        p.executor.shared.pop(svm.storage, None)
        for mapping in list(svm.storage.mappings):
            p.objects.mapped.remove(mapping)


def _at_base(p: State, call: c.Call, context: Context, address: int) -> Svm:
    svm = owned(find(p, address), context)
    require(bool(svm.usm) == bool(call.extension), S.INVALID_VALUE, f"it cannot free {svm.storage.name}")
    require(svm.storage.address == address, S.INVALID_VALUE, f"the pointer is not the start of {svm.storage.name}")
    return svm


@handles(c.SVMFree, c.MemFreeINTEL, c.MemBlockingFreeINTEL)
def free(p: State, call: c.SVMFree) -> None:
    p.reshaped = True
    if not call.address and not call.extension:
        return
    context = p.objects.get(Context, call.context)
    if not call.address:
        return
    svm = _at_base(p, call, context, call.address)
    if isinstance(call, c.MemBlockingFreeINTEL):
        # A driver need not count a command that only might use it, so its return proves nothing of one held back.
        p.schedule.awaited = [user for user in users(p, svm) if p.live or user not in p.schedule.held_back]
    _free(p, svm, call, None)


@handles(c.EnqueueSVMFree)
def enqueue_free(p: State, call: c.EnqueueSVMFree, queue: Queue) -> Work:
    require(call.addresses is not None, S.INVALID_VALUE, "the list and its length disagree")
    allocations = (
        []
        if call.callback & 1
        else [_at_base(p, call, queue.context, address) for address in call.addresses or () if address]
    )
    p.reshaped = True

    def run(command: Command) -> None:
        for svm in allocations:
            _free(p, svm, call, command)
        if call.callback & 1:
            p.schedule.see(command)
            p.schedule.due.append((call.number, 0))

    return Work(CommandType.SVM_FREE, run)


def _is_device_side(p: State, data: Data) -> bool:
    return bool(p.objects.addresses.find(data.address)) or (
        p.live and bool(p.objects.addresses.find_freed(data.address))
    )


@handles(c.EnqueueSVMMemcpy, c.EnqueueMemcpyINTEL)
def copy(p: State, call: c.EnqueueSVMMemcpy, queue: Queue) -> Work:
    kind, size = CommandType.MEMCPY_INTEL if call.extension else CommandType.SVM_MEMCPY, call.size
    require(call.source.address and call.target.address, S.INVALID_VALUE, "a pointer is NULL")
    if not size:
        return Work(kind)
    source, target = (
        part_at(p, queue, one.address, size) if _is_device_side(p, one) else None for one in (call.source, call.target)
    )
    if source and target:
        return transfers.copy(p, kind, source, target)
    if target:
        return transfers.write(p, kind, target, call.source, Box(call.source.address, size))
    if not source:
        require(
            abs(call.source.address - call.target.address) >= size,
            S.MEM_COPY_OVERLAP,
            "the source and the target overlap",
        )
        require(len(call.source.content or b"") == size, S.INVALID_VALUE, "the host memory cannot be read")
        source = Part(Storage(call.number, "host memory", size, 0, call.source.content), Box(0, size))
    return transfers.read(p, kind, source, Box(call.target.address, size))


@handles(c.EnqueueSVMMemFill, c.EnqueueMemFillINTEL)
def fill(p: State, call: c.EnqueueSVMMemFill, queue: Queue) -> Work:
    pattern = buffers.checked_pattern(call.pattern, call.pattern_size, call.address, call.size)
    kind = CommandType.MEMFILL_INTEL if call.extension else CommandType.SVM_MEMFILL
    return transfers.fill(p, kind, part_at(p, queue, call.address, call.size), pattern)


@handles(c.EnqueueSVMMap)
def map_svm(p: State, call: c.EnqueueSVMMap, queue: Queue) -> Work:
    require(call.size, S.INVALID_VALUE, "the size is 0")
    maps.check_flags(call.flags)
    part = part_at(p, queue, call.address, call.size)
    if find(p, call.address).flags & FINE_GRAIN:
        return Work(CommandType.SVM_MAP)
    return maps.open_mapping(p, CommandType.SVM_MAP, call, part, call.flags, call.address)


@handles(c.EnqueueSVMUnmap)
def unmap_svm(p: State, call: c.EnqueueSVMUnmap, queue: Queue) -> Work:
    svm = owned(find(p, call.host.address), queue.context)
    if svm.flags & FINE_GRAIN:
        return Work(CommandType.SVM_UNMAP)
    return maps.close_mapping(p, CommandType.SVM_UNMAP, svm.storage, None, call.host)


@handles(c.EnqueueSVMMigrateMem)
def migrate(p: State, call: c.EnqueueSVMMigrateMem, queue: Queue) -> Work:
    require(call.addresses and call.flags < 4, S.INVALID_VALUE, "the list is empty, or the flags are unknown")
    parts = []
    for address, size in zip_longest(call.addresses or (), call.sizes or (), fillvalue=0):
        storage = owned(find(p, address), queue.context).storage
        parts.append(part_at(p, queue, address, size) if size else Part(storage, storage.whole))
    return transfers.migrate(p, CommandType.SVM_MIGRATE_MEM, parts, call.flags)
