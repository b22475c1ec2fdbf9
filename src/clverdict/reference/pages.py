"""Memory at a known address, in which a page costs nothing until it is written."""

import ctypes
from collections.abc import Callable

from clverdict.compiler import Unsupported
from clverdict.system import memory

LARGE = 4 << 20
"""A range of this size is worth a system call."""

_compare = memory.c_library()["memcmp"]
_compare.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t


def _refusal(size: int) -> Unsupported:
    return Unsupported(f"it needs {size:,} bytes of address space, which this machine refuses")


def _whole_pages(start: int, size: int) -> tuple[int, int]:
    """Where those of a large range begin and end. A small one has none."""
    if size < LARGE:
        return start, start
    return -(-start // memory.PAGE) * memory.PAGE, (start + size) // memory.PAGE * memory.PAGE


class Pages:
    """They begin as zeros."""

    def __init__(self, size: int) -> None:
        try:
            self.view = memory.allocate(max(size, 1))
        except (OSError, OverflowError):
            raise _refusal(size) from None
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.view))

    def _fill(self, start: int, size: int, byte: int, fill_pages: Callable[[int, int], None]) -> None:
        first, last = _whole_pages(start, size)
        if last > first:
            try:
                fill_pages(self.address + first, last - first)
            except OSError:
                raise _refusal(size) from None
            ctypes.memset(self.address + start, byte, first - start)
        ctypes.memset(self.address + last, byte, start + size - last)

    def clear(self, start: int, size: int) -> None:
        """Zeroes a range, and gives back the whole pages of a large one."""
        self._fill(start, size, 0, memory.zero)

    def set_all_bits(self, start: int, size: int) -> None:
        """As `clear`, with ones."""
        self._fill(start, size, 255, memory.set_all_bits)

    def expect_use(self, start: int, size: int) -> None:
        """All of this range is about to be used, so it may as well come in huge pages, which fault far less often."""
        first, last = _whole_pages(start, size)
        if last > first:
            memory.expect_use(self.address + first, last - first)

    def make_own(self, start: int, size: int, byte: int) -> None:
        """Fills a range with pages of its own, so that writing them later faults no more."""
        self.clear(start, size)
        self.expect_use(start, size)
        ctypes.memset(self.address + start, byte, size)

    def holds_only(self, byte: int, start: int, size: int) -> bool:
        at = self.address + start
        return self.view[start] == byte and not _compare(at, at + 1, size - 1)


class Arena:
    """Hands out zeroed blocks, which all live as long as it does."""

    def __init__(self) -> None:
        self._kept: list[Pages] = []
        self._next = self._end = 0

    def take(self, size: int) -> int:
        size = -(-max(size, 1) // 64) * 64
        if size > self._end - self._next:
            self._kept.append(pages := Pages(max(size, 1 << 16)))
            if size >= 1 << 16:
                return pages.address
            self._next, self._end = pages.address, pages.address + (1 << 16)
        self._next += size
        return self._next - size

    @staticmethod
    def put(address: int, content: bytes) -> None:
        ctypes.memmove(address, content, len(content))

    def holding(self, content: bytes) -> int:
        self.put(address := self.take(len(content)), content)
        return address
