"""Goes through the pages that a run has written. A patch has the data and then the unwritten bits of each."""

from clverdict.compiler.runtime.journal import exchange_bytes
from clverdict.compiler.runtime.layout import PAGE, PAGE_SHIFT, STORED, WHOLLY, Store
from clverdict.compiler.runtime.libm import memmove
from clverdict.compiler.runtime.memory import I64, U8, U32
from clverdict.compiler.runtime.undo import WAS_UNWRITTEN, WAS_ZEROS, is_page_of, notes_of


def exchange_page(first: int, second: int, size: int, keeps_second: bool) -> None:
    """Two pages of zeros go on costing no memory."""
    if size == PAGE and is_page_of(first, 0) and is_page_of(second, 0):
        return
    if keeps_second:
        memmove(first, second, size)
        return
    for index in range(size >> 3):
        I64(first)[index], I64(second)[index] = I64(second)[index], I64(first)[index]
    exchange_bytes(U8(first + (size & -8)), U8(second + (size & -8)), size & 7)


def exchange_patch(store: Store, pages: U32, count: int, patch: int, keeps_store: bool) -> None:
    for index in range(count):
        start, kept = pages[index] << PAGE_SHIFT, patch + 2 * PAGE * index
        exchange_page(kept, store.data + start, min(PAGE, store.size - start), keeps_store)
        exchange_page(kept + PAGE, store.undefined + start, min(PAGE, store.size - start), keeps_store)


def undo_by_patch(store: Store, pages: U32, count: int, patch: int) -> None:
    """Makes the patch the store's undo log."""
    for index in range(count):
        start, kept, was = pages[index] << PAGE_SHIFT, patch + 2 * PAGE * index, 0
        size = min(PAGE, store.size - start)
        if size == PAGE and is_page_of(kept, 0):
            was = WAS_ZEROS
        else:
            memmove(store.saved_data + start, kept, size)
        if size == PAGE and is_page_of(kept + PAGE, -1):
            was |= WAS_UNWRITTEN
        elif start + size > store.defined_before:
            memmove(store.saved_undefined + start, kept + PAGE, size)
        store.dirty[index], notes_of(store)[pages[index]] = pages[index], was
    store.dirty_count = count


def find_computed(store: Store, origins: I64, first_site: int, sites: int, offsets: I64) -> None:
    """For each of these sites whose unwritten result lies in the last run's pages: 1 more than its lowest offset."""
    for index in range(store.dirty_count):
        start = store.dirty[index] << PAGE_SHIFT
        for at in range(start, min(start + PAGE, store.size)):
            site = ((origins[at] & ~(STORED | WHOLLY)) >> 32) - first_site if U8(store.undefined)[at] else -1
            if 0 <= site < sites and (not offsets[site] or at < offsets[site]):
                offsets[site] = at + 1
