"""Which commands have touched a storage, for finding those that a new command is not ordered with.

It forgets an access only once the host has seen its command complete, or the same lane has made the same access again.
A search costs about as much as what it finds, however many commands are in flight.
"""

from collections.abc import Iterator
from typing import NamedTuple

from clverdict.reference.box import Box
from clverdict.reference.schedule import Command, Lane
from clverdict.reference.spans import Spans

LEAST_SWEEP = 64


class Access(NamedTuple):
    lane: Lane | None
    box: Box
    writes: bool


class History:
    def __init__(self) -> None:
        self._lane: Lane | None = None
        self._own: dict[tuple[Box, bool], Command] = {}
        """While one lane has all the accesses there is nothing to search for, and they are only kept here."""
        self._indexed: dict[Access, Command] = {}
        self._recent, self._covered = (Spans[Access](), Spans[Access]()), (Spans[Access](), Spans[Access]())
        """The reads and the writes. `_witness` follows the covered ones, so what follows it need not look at them."""
        self._witness: Command | None = None
        self._sweep_at = LEAST_SWEEP

    def __bool__(self) -> bool:
        return bool(self._own or self._indexed)

    def users(self) -> Iterator[Command]:
        """The newest first."""
        yield from reversed(self._own.values())
        yield from reversed(self._indexed.values())

    def add_if_alone(self, command: Command, box: Box, writes: bool) -> bool:
        """Adds the access if it is sure that no other lane has any, and says whether it has."""
        if command.lane is not self._lane or self._indexed:
            return False
        self._own[box, writes] = command
        if len(self._own) > self._sweep_at:
            self._sweep()
        return True

    def forget(self, access: Access) -> None:
        del self._indexed[access]
        self._recent[access.writes].discard(access)
        self._covered[access.writes].discard(access)

    def _index(self, access: Access, command: Command) -> None:
        self._indexed[access] = command
        self._covered[access.writes].discard(access)
        self._recent[access.writes].add(access, access.box.start, access.box.end)

    def _index_own(self) -> None:
        for (box, writes), command in self._own.items():
            if not command.is_seen:
                self._index(Access(self._lane, box, writes), command)
        self._own = {}

    def _sweep(self) -> None:
        self._own = {access: command for access, command in self._own.items() if not command.is_seen}
        for access in [access for access, command in self._indexed.items() if command.is_seen]:
            self.forget(access)
        self._sweep_at = LEAST_SWEEP + 2 * (len(self._own) + len(self._indexed))

    def add(self, command: Command, box: Box, writes: bool) -> None:
        if command.lane is not self._lane:
            self._index_own()
            self._lane = command.lane
        if self._indexed:
            self._index(Access(command.lane, box, writes), command)
        else:
            self._own[box, writes] = command
        if len(self._own) + len(self._indexed) > self._sweep_at:
            self._sweep()

    def in_flight(self, box: Box, writes: bool) -> list[Command]:
        """Those that have written, or read, any of it, and that the host has not seen complete."""
        self._index_own()
        near = (one for part in (self._covered, self._recent) for one in part[writes].overlapping(box.start, box.end))
        found = (self._indexed[access] for access in near if access.box.overlaps(box))
        return [command for command in found if not command.is_seen]

    def conflicts(self, command: Command, box: Box, writes: bool) -> list[tuple[Access, Command]]:
        """The overlapping accesses that the command does not follow, where either writes. The oldest come first."""
        self._index_own()
        witness, successor, found = self._witness, command.after or command, []
        parts = (self._recent,) if not witness or command.follows(witness) else (self._covered, self._recent)
        may_cover = not witness or successor.follows(witness)
        for part in parts:
            for spans in part if writes else part[1:]:
                for access in spans.overlapping(box.start, box.end):
                    other = self._indexed[access]
                    if other.is_seen:
                        self.forget(access)
                    elif not command.follows(other):
                        if access.box.overlaps(box):
                            found.append((access, other))
                    elif may_cover and part is self._recent and successor.follows(other):
                        spans.discard(access)
                        self._covered[access.writes].add(access, access.box.start, access.box.end)
                        self._witness = successor
        return sorted(found, key=lambda pair: pair[1].id)
