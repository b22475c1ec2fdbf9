"""What a run has written, kept apart from the memory, so that runs can be put aside and stacked."""

import ctypes
from collections.abc import Iterator

from clverdict.compiler.runtime.layout import PAGE
from clverdict.compiler.runtime.undo import WAS_UNWRITTEN, WAS_ZEROS, notes_of
from clverdict.reference.launch.prepared import Prepared
from clverdict.reference.storage import Storage

Page = tuple[bytes, bytes]
"""Its data, and its unwritten bits."""
_ZEROS, _ONES = bytes(PAGE), b"\xff" * PAGE


def _shared(page: bytes) -> bytes:
    return _ZEROS if page == _ZEROS else _ONES if page == _ONES else page


def _page(storage: Storage, number: int) -> Page:
    span = slice(number * PAGE, (number + 1) * PAGE)
    return _shared(bytes(storage.data[span])), _shared(bytes(storage.undefined[span]))


def written_bytes(prepared: Prepared) -> int:
    return PAGE * sum(storage.store.dirty_count for storage in prepared.outputs)


class Patch:
    def __init__(self, prepared: Prepared) -> None:
        """Takes the launch's last run out of the memory."""
        self._pages = {one: {number: _page(one, number) for number in one.dirty_pages()} for one in prepared.outputs}
        self._defined = {one: one.store.defined_up_to for one in prepared.outputs}
        prepared.take_back()

    def swap(self) -> None:
        """Puts the run back in, or takes it out again."""
        for storage, pages in self._pages.items():
            for number, (data, mask) in pages.items():
                start, pages[number] = number * PAGE, _page(storage, number)
                storage.data[start : start + len(data)] = data
                if mask != pages[number][1]:
                    storage.undefined[start : start + len(mask)] = mask
            store = storage.store
            store.defined_up_to, self._defined[storage] = self._defined[storage], store.defined_up_to

    def restore(self) -> None:
        """Puts it back as the last run on its memory, with the undo log that other runs have used meanwhile."""
        self.swap()
        for storage, pages in self._pages.items():
            store = storage.store
            store.defined_before, store.dirty_count = self._defined[storage], len(pages)
            for index, (number, (data, mask)) in enumerate(pages.items()):
                was = WAS_ZEROS * (data == _ZEROS) | WAS_UNWRITTEN * (mask == _ONES)
                store.dirty[index], notes_of(store)[number] = number, was
                if not was & WAS_ZEROS:
                    ctypes.memmove(store.saved_data + number * PAGE, data, len(data))
                if not was & WAS_UNWRITTEN and (number + 1) * PAGE > store.defined_before:
                    ctypes.memmove(store.saved_undefined + number * PAGE, mask, len(mask))

    def differences(self, other: "Patch") -> Iterator[tuple[Storage, int, Page, Page]]:
        """The pages whose data differ, each with its start. Neither run may be in the memory."""
        for storage, own in self._pages.items():
            theirs = other._pages[storage]
            for number in sorted(own.keys() | theirs.keys()):
                first, second = (pages.get(number) or _page(storage, number) for pages in (own, theirs))
                if first[0] != second[0]:
                    yield storage, number * PAGE, first, second
