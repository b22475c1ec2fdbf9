"""Launches that have left unwritten values in memory, kept so that they can run again when the host reads one."""

import ctypes
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from clverdict.compiler import Unsupported
from clverdict.compiler.runtime import patching
from clverdict.compiler.runtime.memory import I64
from clverdict.findings import Finding, Trail
from clverdict.findings.facts.kernel import Undefined
from clverdict.reference.inside import inquiry
from clverdict.reference.inside.patches import Patch
from clverdict.reference.inside.replay import Launch
from clverdict.reference.launch.code import native
from clverdict.reference.launch.places import trail_of
from clverdict.reference.launch.prepared import Prepared
from clverdict.reference.registry import Objects
from clverdict.reference.storage import Storage

ROOM = 128 << 20
"""For the memory of all of them. Beyond it, no more are kept."""


class _Memento(NamedTuple):
    launch: Launch
    is_alone: bool
    before: Patch
    """All of its memory, as it found that."""
    storage: Storage
    offset: int
    """Of a byte in which it has left the value."""


class _Key(NamedTuple):
    kernel: str | None
    place: Trail
    """That first computes with the value."""
    memory: str
    """That it comes from, unless that is a variable."""


def _computed(prepared: Prepared) -> Iterator[tuple[_Key, Storage, int]]:
    """Each with a byte that has the result."""
    executable, kernel, sites = prepared.request.executable, prepared.request.signature.name, prepared.plan.sites
    names = {storage.origin: storage.name for _, storage in prepared.stored}
    for storage in (one for one in prepared.outputs if one.has_origins):
        offsets = (ctypes.c_int64 * len(sites))()
        origins, first = I64(storage.plane("origins").address), prepared.way.site_base
        native(patching.find_computed)(storage.store, origins, first, len(sites), ctypes.addressof(offsets))
        for number, offset in enumerate(offsets[:]):
            if offset:
                memory = names.get(origins[offset - 1] & inquiry.ORIGIN, "")
                yield _Key(kernel, trail_of(executable, kernel, sites[number]), memory), storage, offset - 1


class Mementos:
    def __init__(self, objects: Objects) -> None:
        self._objects, self._room = objects, ROOM
        self._kept: dict[_Key, _Memento] = {}

    def keep(self, prepared: Prepared) -> None:
        """It has just run."""
        storages = {storage for _, storage in prepared.stored}
        size = sum(storage.size for storage in storages)
        if size > self._room or prepared.request.executable.uses_device_queues:
            return
        if fresh := [one for one in _computed(prepared) if one[0] not in self._kept]:
            with inquiry.put_aside(prepared):
                launch, before = Launch.like(self._objects, prepared), Patch.whole(storages)
                for key, storage, offset in fresh:
                    self._kept[key] = _Memento(launch, not prepared.in_order, before, storage, offset)
                self._room -= size

    def explain(self, finding: Finding) -> None:
        """The value may have come to its launch through a copy, which has another name."""
        assert isinstance(finding.facts, Undefined)
        keys = (_Key(finding.kernel, finding.ends[0], name) for name in (finding.facts.origin.name, ""))
        if memento := next(filter(None, map(self._kept.get, keys)), None):
            memento.before.swap()
            try:
                with suppress(Unsupported):
                    inquiry.explain_store(memento.launch, memento.is_alone, finding, memento.storage, memento.offset)
            finally:
                memento.before.swap()
