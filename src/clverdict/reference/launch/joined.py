"""Makes several launches look like one, which reads and writes what they all do, and is taken back as a whole."""

import ctypes

from msgspec.structs import replace

from clverdict.compiler.runtime.layout import PAGE
from clverdict.compiler.runtime.undo import notes_of
from clverdict.reference.launch.prepared import Footprint, Prepared
from clverdict.reference.storage import Storage


class _Before:
    """The pages of a storage as the first launch to write each has saved them."""

    def __init__(self, storage: Storage) -> None:
        self._storage, self._defined = storage, storage.store.defined_before
        self._pages: dict[int, tuple[int, bytes, bytes]] = {}
        """The undo log's note on each, and its saved bytes and shadow, which mean nothing where the note says so."""

    def note(self) -> None:
        store = self._storage.store
        for page in self._storage.dirty_pages():
            if page not in self._pages:
                start, size = page * PAGE, min(PAGE, store.size - page * PAGE)
                is_saved = start + size > store.defined_before
                undefined = ctypes.string_at(store.saved_undefined + start, size) if is_saved else bytes(size)
                self._pages[page] = notes_of(store)[page], ctypes.string_at(store.saved_data + start, size), undefined

    def as_one_launch(self) -> None:
        store = self._storage.store
        store.defined_before, store.dirty_count = self._defined, len(self._pages)
        for index, (page, (was, data, undefined)) in enumerate(self._pages.items()):
            store.dirty[index], notes_of(store)[page] = page, was
            ctypes.memmove(store.saved_data + page * PAGE, data, len(data))
            ctypes.memmove(store.saved_undefined + page * PAGE, undefined, len(undefined))


class Joined(Prepared):
    """The first launch, with what the later ones add."""

    def __init__(self, first: Prepared) -> None:
        vars(self).update(vars(first))
        self.plan = replace(first.plan, latitudes=set(), has_atomics=True)  # the order of the launches is open
        self.stored, self.inputs, self.outputs, self.writable = [], [], [], []
        self._parts: list[Prepared] = []
        """Enough of them to cover all the memory."""
        self._footprints: dict[Footprint, None] = {}
        self._before: dict[Storage, _Before] = {}
        self.add(first)

    def add(self, part: Prepared) -> None:
        """It has just run."""
        self.plan.latitudes |= part.plan.latitudes
        self.plan.uses_sub_groups |= part.plan.uses_sub_groups
        self._footprints |= dict.fromkeys(part.footprints())
        self.inputs += (storage for storage in part.inputs if storage not in self.inputs)
        self.outputs += (storage for storage in part.outputs if storage not in self.outputs)
        self.writable += (span for span in part.writable if span not in self.writable)
        known = {(storage, entry.memory.writes) for entry, storage in self.stored}
        fresh = [(entry, storage) for entry, storage in part.stored if (storage, entry.memory.writes) not in known]
        if fresh or not self._parts:
            self.stored += fresh
            self._parts.append(part)
        for _, storage in part.stored:
            if storage not in self._before:
                self._before[storage] = _Before(storage)
            self._before[storage].note()

    def close(self) -> None:
        for before in self._before.values():
            before.as_one_launch()

    def footprints(self) -> list[Footprint]:
        return list(self._footprints)

    def take_back(self) -> None:
        for part in self._parts:
            part.take_back()
