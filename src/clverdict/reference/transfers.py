"""The commands that move bytes, whatever they move them between."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from clverdict.api import calls as c
from clverdict.api.constants import MIGRATE_CONTENT_UNDEFINED, MapFlag, MemFlag, MemType, Status
from clverdict.api.effects import blocks
from clverdict.api.parameters import Data
from clverdict.findings.facts.host import ReadsUnwritten, StagingOverrun, TransferredInPlace, UnorderedOnHost
from clverdict.reference.blame import blame, name_of
from clverdict.reference.box import Box
from clverdict.reference.handlers import Work
from clverdict.reference.objects import Mem, Refusal
from clverdict.reference.schedule import IN_PLACE, Command, Received
from clverdict.reference.state import State
from clverdict.reference.storage import Contents, Storage


class Part(NamedTuple):
    """A box of device memory."""

    storage: Storage
    box: Box
    mem: Mem | None = None

    @property
    def holds(self) -> tuple[Mem, ...]:
        return (self.mem,) if self.mem else ()


def _check_staging(p: State, command: Command, host: Box, writes: bool) -> None:
    """A host pointer into a mapped region or an SVM allocation must stay inside it."""
    pointer = command.host.start if command.host else 0
    regions = [
        (m.address, m.box.size, True, m.owner.storage.name)
        for m in p.objects.mapped.at(Box(pointer, 1))
        if m.owner and not m.owner.host_address and not m.owner.image
    ]
    if svm := p.objects.addresses.find(pointer):
        regions.append((svm.storage.address, svm.storage.size, False, svm.storage.name))
    holding = [region for region in regions if region[0] <= pointer < region[0] + region[1]]
    if holding and all(host.end > start + size for start, size, _, _ in holding):
        start, size, is_mapping, name = holding[0]
        facts = StagingOverrun(name, writes, is_mapping, host.end - start, size)
        blame(p.findings, facts, command.call, type(command.call))
        if writes:
            p.executor.hazards.stray()


def _check_in_place(p: State, command: Command, part: Part, mem: Mem, host: Box) -> None:
    """An object may exchange data with its own host memory only byte for byte, and while it is not mapped."""
    own = Box(mem.host_address, mem.size)
    in_place = part.box.moved(mem.host_address - mem.start)
    if image := mem.image:
        own = own._replace(width=image.host_pitches[1] * max(image.layers, image.sizes[2]))
        x, y, z = (part.box.start % image.row_pitch, part.box.start % image.slice_pitch // image.row_pitch,
                   part.box.start // image.slice_pitch)  # fmt: skip
        pitches = image.host_pitches[::-1] if image.type == MemType.IMAGE1D_ARRAY else image.host_pitches
        start = mem.host_address + x + y * pitches[0] + z * pitches[1]
        in_place = in_place._replace(start=start, row_pitch=pitches[0], slice_pitch=pitches[1])
    moved = (host.start, host.end) != (in_place.start, in_place.end)
    if host.overlaps(own) and (moved or part.storage.mappings):
        blame(p.findings, TransferredInPlace(mem.name, not moved), command.call, "any", severity="warning")
        part.storage.spoiled = True


def _lands_in_objects(p: State, part: Part, host: Box) -> None:
    """Programs read into mappings for reading, for their speed. Whether that reaches the mapped object is open."""
    for mapping in p.objects.mapped.at(host) if p.objects.mapped else ():
        mapping.storage.spoiled |= not mapping.writes
    p.executor.hazards.host_pointers.receives(part.storage, host)


def _check_host_memory(p: State, command: Command, part: Part, host: Box) -> None:
    """Of a transfer whose host memory may be OpenCL's."""
    _check_staging(p, command, host, command.receives)
    if part.mem and part.mem.host_address:
        _check_in_place(p, command, part, part.mem, host)
    if command.receives:
        _lands_in_objects(p, part, host)


def _in_flight(p: State, part: Part, host: Box, receives: bool) -> Callable[[Command], None]:
    mapped, addresses, lent = p.objects.mapped, p.objects.addresses, p.executor.hazards.host_pointers.by_storage
    transfers = p.schedule.transfers

    def accepted(command: Command) -> None:
        command.host, command.receives = host, receives
        if mapped or addresses.additions or lent:
            _check_host_memory(p, command, part, host)
        transfers[command.id] = command

    return accepted


def unmapped_svm(p: State, host: Box) -> Part | None:
    """A host pointer may lie in coarse-grained SVM that is not mapped, of which the host has no current copy."""
    svm = p.objects.addresses.find(host.start) if p.objects.addresses.any_svm else None
    if not svm or svm.flags & MemFlag.SVM_FINE_GRAIN_BUFFER or svm.storage.mappings or svm.buffers:
        return None
    box = host.moved(-svm.storage.address)
    return Part(svm.storage, box) if box.end <= svm.storage.size else None


def _wants_contents(command: Command, part: Part) -> bool:
    """A map may be there to write, or for the sake of its pinned memory."""
    if isinstance(command.call, c.EnqueueMapBuffer | c.EnqueueMapImage | c.EnqueueSVMMap):
        return command.call.flags == MapFlag.READ and not (part.mem and part.mem.flags & MemFlag.ALLOC_HOST_PTR)
    return True


def receive(p: State, command: Command, part: Part, looks: bool = True) -> None:
    """`looks` is false where the host only means to write."""
    storage, box, _ = part
    width = box.width if box.rows > 1 or box.slices > 1 else 0
    is_plain = p.live and not storage.has_origins
    if is_plain and not width and not command.queued_at and blocks(command.call):  # the reply comes next
        command.received = Received(storage, box, IN_PLACE, storage.version)
    else:
        contents = Contents(storage.read(box)) if is_plain else storage.contents(box)
        command.received = Received(storage, box, contents, storage.version, width)
        if host := command.host:
            p.schedule.receiving.add(command, host.start, host.end)
        if contents.origins is not None and looks:
            return p.executor.report_read_back(command, command.received)
    if storage.is_unwritten(box) and _wants_contents(command, part) and storage not in p.executor.hazards.discarded:
        blame(p.findings, ReadsUnwritten(storage.name), command.call, "any", severity="warning")


def _in_place(p: State, host: Box) -> Part | None:
    """A host pointer into USM or fine-grained SVM. Commands use those bytes themselves, so the transfer is a copy."""
    svm = p.objects.addresses.find(host.start)
    if not svm or not (svm.usm or svm.is_fine_grained):
        return None
    storage, box = svm.storage, host.moved(-svm.storage.address)
    if box.end > storage.size:
        why = f"the host memory ends at byte {box.end:,} of {storage.name}, which has {storage.size:,}"
        raise Refusal(Status.INVALID_VALUE, why, rule="out-of-bounds")
    return Part(storage, box)


def _exchange(p: State, kind: int, source: Part, target: Part) -> Work:
    """An object that was made on an allocation may be read into its own bytes, which moves nothing."""
    return Work(kind) if source[:2] == target[:2] else copy(p, kind, source, target)


def _check_destination(p: State, command: Command, part: Part, host: Box) -> None:
    """Of unordered reads into one piece of host memory. Parts that overlap often bring the same bytes, so it warns."""
    for other in p.schedule.receivers(host):
        if not other.received or other.is_seen or command.follows(other):
            continue
        if other.host != host or other.received.contents.data != part.storage.read(part.box):
            facts = UnorderedOnHost(name_of(other.call), writes=True)
            blame(p.findings, facts, command.call, "writes", other.id, "warning")
            command.assumed = other.assumed = True


def read(p: State, kind: int, part: Part, host: Box) -> Work:
    if p.objects.addresses.additions and (shared := _in_place(p, host)):
        return _exchange(p, kind, part, shared)
    (storage, box, _), addresses = part, p.objects.addresses

    def run(command: Command) -> None:
        p.executor.touch(command, storage, box, False)
        if p.schedule.concurrent:
            _check_destination(p, command, part, host)
        receive(p, command, part)
        if addresses.additions and (target := unmapped_svm(p, host)):
            target.storage.copy(target.box, storage, box)

    return Work(kind, run, part.holds, _in_flight(p, part, host, True), (storage.number,), ((storage, box, False),))


def forwarded(p: State, command: Command, host: Box, content: bytes) -> Contents | None:
    """Earlier reads may supply what a write or an unmap takes from the host, without the host's waiting in between."""
    supplied = None
    for other in p.schedule.receivers(host):
        if not other.received or not other.host or other.is_seen:
            continue
        command.assumed = True
        if not command.follows(other):
            blame(p.findings, UnorderedOnHost(name_of(other.call)), command.call, "any", other.id)
        start, solid = host.start - other.host.start, host.is_solid and other.host.is_solid
        if solid and 0 <= start <= other.host.size - len(content):
            supplied = other.received.contents.part(start, len(content))
            continue
        data = bytearray(supplied.data if supplied else content)
        if solid:
            piece = other.received.contents.data[max(start, 0) : start + len(content)]
            data[max(-start, 0) : max(-start, 0) + len(piece)] = piece
        supplied = Contents(bytes(data), spoiled=True)
    return supplied


def write(p: State, kind: int, part: Part, data: Data, host: Box) -> Work:
    """The work takes its bytes from each command's own call."""
    if p.objects.addresses.additions and (shared := _in_place(p, host)):
        return _exchange(p, kind, shared, part)
    if data.content is None or len(data.content) != part.box.size:
        raise Refusal(Status.INVALID_VALUE, "the host memory cannot be read", rule="invalid-pointer")
    (storage, box, _), addresses, receiving = part, p.objects.addresses, p.schedule.receiving

    def run(command: Command) -> None:
        call: Any = command.call
        data = call.source if call.memory == "svm" else call.host
        if addresses.additions and (source := unmapped_svm(p, host)):
            storage.copy(box, source.storage, source.box)
        elif receiving and (supplied := forwarded(p, command, host, data.content)):
            storage.put(box, supplied)
        else:
            storage.write(box, data.content)
        if p.live:
            data.content = None
        p.executor.touch(command, storage, box, True)

    return Work(kind, run, part.holds, _in_flight(p, part, host, False), (storage.number,), ((storage, box, True),))


def copy(p: State, kind: int, source: Part, target: Part) -> Work:
    if source.storage is target.storage and source.box.overlaps(target.box):
        raise Refusal(Status.MEM_COPY_OVERLAP, "the source and the target overlap")

    reading, writing = (source.storage, source.box, False), (target.storage, target.box, True)

    def move() -> None:
        if source.storage.number in p.objects.exposed:
            p.objects.exposed.add(target.storage.number)
        target.storage.copy(target.box, source.storage, source.box)

    def run(command: Command) -> None:
        if (shared := p.executor.shared.get(source.storage)) and source.box.is_solid:
            while shared.copies and shared.copies[0][0].is_seen:
                shared.copies.popleft()
            shared.copies.append((command, source.box))
        p.executor.touch(command, *reading)
        move()
        p.executor.touch(command, *writing)

    numbers = source.storage.number, target.storage.number
    return Work(kind, run, source.holds + target.holds, None, numbers, (reading, writing), move=move)


def fill(p: State, kind: int, part: Part, pattern: Contents) -> Work:
    if not part.box.size:
        return Work(kind, None, part.holds, storages=(part.storage.number,))
    writing, move = (part.storage, part.box, True), partial(part.storage.fill, part.box, pattern)

    def run(command: Command) -> None:
        move()
        p.executor.touch(command, *writing)

    return Work(kind, run, part.holds, None, (part.storage.number,), (writing,), move=move)


def migrate(p: State, kind: int, parts: list[Part], flags: int) -> Work:
    """Moving contents reads them, so it must be ordered after what writes them."""
    discards = bool(flags & MIGRATE_CONTENT_UNDEFINED)

    def run(command: Command) -> None:
        for storage, box, _ in parts:
            if discards:
                storage.undefine(box)
                p.executor.touch(command, storage, box, True)
                p.executor.hazards.discarded[storage] = Box(box.end - 1, 1), name_of(command.call), True
            else:
                p.executor.hazards.moves(command, storage, box)

    holds = tuple(part.mem for part in parts if part.mem)
    return Work(kind, run, holds, storages=tuple(part.storage.number for part in parts))
