"""What a command may touch: not what is mapped, and not what an unordered command touches.

It also knows how far a fault reaches. Spoiled memory proves nothing about a driver, until all of it is replaced.
"""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from clverdict.api.constants import CommandType
from clverdict.findings import CallName, Findings, Severity
from clverdict.findings.facts.host import AliasedCommands, ReadsDiscarded, Unordered, UsedOverFreedSvm, UsedWhileMapped
from clverdict.reference.blame import blame, name_of
from clverdict.reference.box import Box
from clverdict.reference.history import LEAST_SWEEP, History
from clverdict.reference.host_pointers import HostPointers
from clverdict.reference.objects import Mapping, Mem, View
from clverdict.reference.profile import Profile
from clverdict.reference.registry import Objects
from clverdict.reference.schedule import Command, Lane
from clverdict.reference.spans import Spans
from clverdict.reference.storage import Storage
from clverdict.trace.file import SMALLEST_BLOB, without_bulk

REMEMBERED_RIVALS = 16
"""Where more commands than this have been blamed for one box, the newest stand for the rest."""
UNMAPS = (CommandType.UNMAP_MEM_OBJECT, CommandType.SVM_UNMAP)


class _Alias(NamedTuple):
    """A memory object as one device has it."""

    view: View
    device: Profile


class _Aliases:
    """The users of each object on one storage."""

    def __init__(self) -> None:
        self.histories: dict[_Alias, History] = {}
        self.spans = Spans[_Alias]()
        self._sweep_at = LEAST_SWEEP

    def add(self, alias: _Alias, command: Command, writes: bool) -> None:
        if len(self.histories) > self._sweep_at:
            for idle in [
                one for one, history in self.histories.items() if all(user.is_seen for user in history.users())
            ]:
                del self.histories[idle]
                self.spans.discard(idle)
            self._sweep_at = LEAST_SWEEP + 2 * len(self.histories)
        if alias not in self.histories:
            self.histories[alias] = History()
            self.spans.add(alias, alias.view.box.start, alias.view.box.end)
        self.histories[alias].add(command, alias.view.box, writes)


class Hazards:
    def __init__(self, objects: Objects, findings: Findings) -> None:
        self._objects, self._findings = objects, findings
        self._aliases: WeakKeyDictionary[Storage, _Aliases] = WeakKeyDictionary()
        self._strays: dict[Lane | None, Command] = {}
        self.host_pointers = HostPointers(findings, self.users)
        self._lent = self.host_pointers.by_storage
        self.discarded: dict[Storage, tuple[Box, CallName, bool]] = {}
        """Bytes that a call discarded and nothing has written; and whether launches know them to be unwritten."""
        self.freed: WeakKeyDictionary[Storage, CallName] = WeakKeyDictionary()
        """SVM that a buffer can still reach, and the call that freed it."""
        self.derailed = False
        """The program has done something after which a real driver may crash, hang or refuse calls."""
        self.lost = False
        """The reference no longer knows what the driver runs, so all memory stays spoiled."""

    def stray(self, command: Command | None = None) -> None:
        """A fault may have damaged any memory. If it is a command's, that goes on until the command is complete."""
        self.derailed = True
        self._objects.spoil_all()
        if command:
            self._strays[command.lane] = command
            self._objects.endangered = True

    def lose_track(self) -> None:
        self.stray()
        self.lost = self._objects.endangered = True

    def settle(self) -> None:
        """The host has waited, so commands that stray may be over."""
        if self._strays:
            self._strays = {lane: command for lane, command in self._strays.items() if not command.is_seen}
            self._objects.endangered = self.lost or bool(self._strays)

    def users(self, storage: Storage) -> Iterator[Command]:
        history: History | None = storage.history
        return history.users() if history else iter(())

    def in_flight(self, storage: Storage, box: Box, writes: bool) -> list[Command]:
        """Those that the host has not seen complete."""
        history: History | None = storage.history
        return history.in_flight(box, writes) if history else []

    @property
    def wants_footprints(self) -> bool:
        return bool(self.discarded) and not all(marked for _, _, marked in self.discarded.values())

    def forget(self, mem: Mem) -> None:
        self.host_pointers.remove(mem)
        if not mem.parent:
            self.discarded.pop(mem.storage, None)

    def _check_discarded(self, command: Command, storage: Storage, box: Box, writes: bool) -> None:
        unwritten, by, marked = self.discarded[storage]
        if not box.overlaps(unwritten):
            return
        if writes:
            del self.discarded[storage]
        elif command.host or (command.launch and not marked):
            blame(self._findings, ReadsDiscarded(storage.name, by), command.call, "any", by.number, "warning")
            storage.spoiled |= not marked

    def _check_alias(self, command: Command, storage: Storage, own: _Alias, writes: bool, known: set[int]) -> None:
        """Of unordered commands on different bytes. A driver may copy whole objects, to a device and back."""
        aliases, box = self._aliases[storage], own.view.box
        for alias in aliases.spans.overlapping(box.start, box.end):
            history, is_same = aliases.histories[alias], alias.view == own.view
            if alias == own or not (writes if is_same else alias.view.name and own.view.name):
                continue
            for access, other in history.conflicts(command, box, writes):
                if other.id in known or (is_same and not access.writes):
                    continue
                if is_same:
                    self._unordered(command, storage, True, other, True, "warning")
                else:
                    facts = AliasedCommands((own.view.name, alias.view.name), name_of(other.call))
                    blame(self._findings, facts, command.call, "any", other.id, "warning")
                storage.spoiled = True
                break

    def _check_aliases(self, command: Command, storage: Storage, writes: bool, known: set[int] | None) -> None:
        """`known` are the commands that it has been found to overlap. It is None where no other lane has any."""
        assert command.queue
        if storage not in self._aliases:
            self._aliases[storage] = _Aliases()
        views = [view for view in command.views if view.storage == storage.number]
        for view in dict.fromkeys(views) or [View("", storage.number, storage.whole)]:
            alias = _Alias(view, command.queue.profile)
            if known is not None:
                self._check_alias(command, storage, alias, writes, known)
            self._aliases[storage].add(alias, command, writes)

    @staticmethod
    def _counts_as_mapped(command: Command, mapping: Mapping) -> bool:
        """All of an SVM allocation does, and so does an object that overlaps the mapped one."""
        return not mapping.owner or any(map(mapping.owner.view.aliases, command.views))

    def _check_mappings(self, command: Command, storage: Storage, box: Box, writes: bool) -> None:
        for mapping in storage.mappings:
            if not mapping.active or not (writes or mapping.writes):
                continue
            facts = UsedWhileMapped(storage.name, writes, mapping.number, mapping.writes)
            key = type(command.call), mapping.writes
            if mapping.extent.overlaps(box):
                blame(self._findings, facts, command.call, key, mapping.number)
                storage.spoil()
            elif self._counts_as_mapped(command, mapping):
                blame(self._findings, facts, command.call, key, mapping.number, "warning")
                storage.spoiled = True

    def _is_tolerated(self, command: Command, storage: Storage, writes: bool, other: Command, wrote: bool) -> bool:
        """An unmap for reading moves nothing; and on one device, launches may share SVM and variables by atomics."""
        if (command.type in UNMAPS and not writes) or (other.type in UNMAPS and not wrote):
            return True
        assert command.queue and other.queue
        shareable = not storage.number or self._objects.addresses.find(storage.address) is not None
        return shareable and command.atomic and other.atomic and command.queue.profile is other.queue.profile

    def _check_order(self, command: Command, storage: Storage, history: History, box: Box, writes: bool) -> set[int]:
        """Returns the commands that it overlaps and does not follow."""
        conflicts, blamed = history.conflicts(command, box, writes), set(command.unordered_with)
        if not conflicts:
            return set()
        for access, other in conflicts:
            if other.id not in blamed:
                unsure = other.assumed and box.size < access.box.size
                unsure |= self._is_tolerated(command, storage, writes, other, access.writes)
                self._unordered(command, storage, writes, other, access.writes, "warning" if unsure else "error")
                blamed |= set() if unsure else {other.id}
        command.unordered_with = tuple(blamed)
        if any(access.writes for access, _ in conflicts):
            storage.spoil()
        if not all(access.writes for access, _ in conflicts):
            self._objects.spoil_all()  # a reader may have seen the new bytes, and passed them on to who knows where
        rivals = [access for access, other in conflicts if writes and access.box == box and other.id in blamed]
        for access in rivals[:-REMEMBERED_RIVALS]:
            history.forget(access)
        return {other.id for _, other in conflicts}

    def _unordered(
        self, command: Command, storage: Storage, writes: bool, other: Command, other_writes: bool, severity: Severity
    ) -> None:
        assert other.queue
        queue = None if other.queue is command.queue else other.queue.id
        facts = Unordered(storage.name, writes, name_of(other.call), other_writes, queue)
        key = (type(command.call), type(other.call), writes, other_writes)
        blame(self._findings, facts, command.call, key, other.id, severity)

    def moves(self, command: Command, storage: Storage, box: Box) -> None:
        """A migration that keeps the contents. Drivers take it for a hint, so it gets only a warning."""
        for writer in self.in_flight(storage, box, True):
            if not command.follows(writer):
                self._unordered(command, storage, False, writer, True, "warning")
                storage.spoiled = True

    def touch(self, command: Command, storage: Storage, box: Box, writes: bool, by_host: bool = False) -> None:
        """Checks and notes one access of a command. Mapping and unmapping are `by_host`."""
        if storage.mappings and not by_host:
            self._check_mappings(command, storage, box, writes)
        if self.derailed and (by := self.freed.get(storage)):
            blame(self._findings, UsedOverFreedSvm(storage.name, by), command.call, "any", by.number)
            self.stray(command)
        if storage in self.discarded:
            self._check_discarded(command, storage, box, writes)
        if storage in self._lent:
            self.host_pointers.used(self._lent[storage], command, box, writes, by_host)
        if (history := storage.history) is None:
            history = storage.history = History()
        known = None
        if not history.add_if_alone(command, box, writes):
            known = self._check_order(command, storage, history, box, writes)
            history.add(command, box, writes)
        if command.views or len(command.context.profiles) > 1:
            self._check_aliases(command, storage, writes, known)
        if self._objects.endangered and (self.lost or not all(map(command.follows, self._strays.values()))):
            storage.spoiled = True
        if writes:
            storage.version += 1
            if command.call.memory and box.size >= SMALLEST_BLOB:  # it is remembered long after its data is needed
                command.call = without_bulk(command.call)
