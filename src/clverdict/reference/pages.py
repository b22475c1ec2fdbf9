"""Zeroed memory at a known address. A page costs nothing until it is written."""

import ctypes
import mmap

from clverdict.compiler import Unsupported

_FLAGS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000  # MAP_NORESERVE
LARGE = 4 << 20


class Pages:
    def __init__(self, size: int) -> None:
        try:
            self._map = mmap.mmap(-1, max(size, 1), _FLAGS)
        except (OSError, OverflowError):
            raise Unsupported(f"it needs {size:,} bytes of address space, which this machine refuses") from None
        self.view = memoryview(self._map)
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(self._map))

    def clear(self, start: int, size: int) -> None:
        """Zeroes a range, and gives back the whole pages of a large one."""
        first, last = -(-start // mmap.PAGESIZE) * mmap.PAGESIZE, (start + size) // mmap.PAGESIZE * mmap.PAGESIZE
        if size < LARGE:
            first = last = start
        else:
            self._map.madvise(mmap.MADV_DONTNEED, first, last - first)
        ctypes.memset(self.address + start, 0, first - start)
        ctypes.memset(self.address + last, 0, start + size - last)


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
