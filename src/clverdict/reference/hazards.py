"""The rules for what a command may touch: not what is mapped, and not what an unordered command touches."""

from typing import TYPE_CHECKING

from clverdict.findings.results import Severity
from clverdict.reference.box import Box
from clverdict.reference.schedule import Command
from clverdict.reference.storage import Storage
from clverdict.trace.file import SMALLEST_BLOB, without_bulk

if TYPE_CHECKING:
    from clverdict.reference.platform import Platform

MAX_OWN_HISTORY = 4096


def describe(command: Command) -> str:
    return f"cl{type(command.call).__name__} (command {command.id})"


def _verb(writes: bool) -> str:
    return "writes" if writes else "reads"


def _check_mappings(p: "Platform", command: Command, storage: Storage, box: Box, writes: bool) -> None:
    for mapping in storage.mappings:
        if mapping.active and (writes or mapping.writes) and mapping.extent.overlaps(box):
            purpose = "writing" if mapping.writes else "reading"
            message = (
                f"{describe(command)} {_verb(writes)} {storage.name}, "
                f"which command {mapping.number} has mapped for {purpose}"
            )
            p.blame(
                "mapped-while-in-use", message, command.call, (type(command.call), mapping.writes), [mapping.number]
            )
            storage.spoil()


def _check_order(p: "Platform", command: Command, storage: Storage, box: Box, writes: bool) -> None:
    for lane, accesses in list(storage.history.items()):
        for (other_box, other_writes), other in list(accesses.items()) if lane is not command.lane else ():
            if other.is_seen:
                del accesses[other_box, other_writes]
            elif (writes or other_writes) and not command.follows(other) and box.overlaps(other_box):
                assert command.queue and other.queue
                where = (
                    "on the same out-of-order queue" if other.queue is command.queue else f"on queue #{other.queue.id}"
                )
                message = (
                    f"{describe(command)} {_verb(writes)} {storage.name}, and nothing orders it after "
                    f"{describe(other)} {where}, which {_verb(other_writes)} it"
                )
                unsure = other.assumed and box.size < other_box.size
                key = (type(command.call), type(other.call), writes, other_writes)
                if other.id not in command.unordered_with:
                    severity: Severity = "warning" if unsure else "error"
                    p.blame("unordered-commands", message, command.call, key, [other.id], severity)
                    command.unordered_with += () if unsure else (other.id,)
                p.spoil_all() if other_writes < writes else storage.spoil()
        if not accesses:
            del storage.history[lane]


def touch(p: "Platform", command: Command, storage: Storage, box: Box, writes: bool, by_host: bool = False) -> None:
    """Checks and notes one access of a command. Mapping and unmapping are `by_host`."""
    if storage.mappings and not by_host:
        _check_mappings(p, command, storage, box, writes)
    history = storage.history
    own = history.get(command.lane)
    if len(history) > (own is not None):
        _check_order(p, command, storage, box, writes)
    if own is None:
        history[command.lane] = {(box, writes): command}
    else:
        own[box, writes] = command
        if len(own) > MAX_OWN_HISTORY and next(iter(own.values())).is_seen:
            history[command.lane] = {access: other for access, other in own.items() if not other.is_seen}
    if writes:
        storage.version += 1
        storage.writers.append((command, box))
        if box.size >= SMALLEST_BLOB:  # the command is remembered long after its data is needed
            command.call = without_bulk(command.call)
