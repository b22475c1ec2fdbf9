"""Fine-grained allocations, which the host and commands both write. Only the pages that change are exchanged."""

from collections.abc import Iterable, Iterator

from clverdict.compiler.runtime.layout import PAGE, PAGE_SHIFT
from clverdict.reference.box import Box
from clverdict.reference.pages import Pages


def pages_of(box: Box) -> range:
    return range(box.start >> PAGE_SHIFT, (box.end + PAGE - 1) >> PAGE_SHIFT)


def runs(pages: Iterable[int], size: int) -> Iterator[Box]:
    """The pages of an allocation of this size, with neighbours joined."""
    first = last = 0
    for page in sorted(pages):
        if page != last:
            if last:
                yield Box(first * PAGE, (last - first) * PAGE)
            first = page
        last = page + 1
    if last:
        yield Box(first * PAGE, min(last * PAGE, size) - first * PAGE)


def changes(before: memoryview, after: bytes) -> Iterator[Box]:
    """In each page that differs, from the first byte that does to the last."""
    for start in range(0, len(after), PAGE):
        part = slice(start, start + PAGE)
        if bits := int.from_bytes(before[part], "little") ^ int.from_bytes(after[part], "little"):
            first, end = ((bits & -bits).bit_length() - 1) // 8, (bits.bit_length() + 7) // 8
            yield Box(start + first, end - first)


class HostCopy:
    """What one allocation holds in the application's process."""

    def __init__(self, size: int) -> None:
        self._pages, self._size = Pages(size), size
        self.data = self._pages.view
        self._before: dict[int, bytes] = {}
        """The pages that the last command changed, as they were."""

    def write(self, start: int, content: bytes) -> None:
        self._pages.expect_use(start, len(content))
        self.data[start : start + len(content)] = content
        for page in pages_of(Box(start, len(content))) if self._before else ():
            self._before.pop(page, None)

    def catch_up(self, data: memoryview, pages: Iterable[int]) -> Iterator[Box]:
        """Takes these pages from what commands have made of the allocation. Returns the parts that have changed."""
        self._before = {}
        for page in pages:
            part = slice(page * PAGE, (page + 1) * PAGE)
            if (before := bytes(self.data[part])) != bytes(data[part]):
                self._before[page], self.data[part] = before, data[part]
        return runs(self._before, self._size)

    def has_changes(self, box: Box) -> bool:
        """Whether the last command changed any of these pages."""
        return bool(self._before) and not self._before.keys().isdisjoint(pages_of(box))

    def was_changed(self, at: int) -> bool:
        """Whether the last command changed this byte."""
        before = self._before.get(at >> PAGE_SHIFT)
        return before is not None and before[at % PAGE] != self.data[at]

    def clashes(self, start: int, content: bytes) -> bool:
        """Whether the host, in writing these whole pages, changes a byte that the last command changed."""
        for page in self._before.keys() & pages_of(Box(start, len(content))):
            at = page * PAGE
            before, after, now = self._before[page], self.data[at : at + PAGE], content[at - start : at - start + PAGE]
            if any(old != new != hosts for old, new, hosts in zip(before, after, now, strict=False)):
                return True
        return False
