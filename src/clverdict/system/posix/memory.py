import ctypes
import mmap
import os
import sys
from functools import cache

assert sys.platform != "win32"

_NORESERVE, _FIXED = 0x4000, 0x10
_FLAGS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NORESERVE
_ONES_BYTES = 4 << 20

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long
_libc.mmap.restype = ctypes.c_void_p
_libc.madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


@cache
def c_library() -> ctypes.CDLL:
    return ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)  # a look-up goes on into libc, which it needs


def allocate(size: int) -> memoryview:
    return memoryview(mmap.mmap(-1, size, _FLAGS))


def _replace(address: int, size: int, flags: int, file: int) -> None:
    if _libc.mmap(address, size, mmap.PROT_READ | mmap.PROT_WRITE, flags | _FIXED, file, 0) != address:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def zero(address: int, size: int) -> None:
    _replace(address, size, _FLAGS, -1)


@cache
def _ones() -> int:
    """A file with every bit set. All that map it share its pages, until they write them."""
    with open(descriptor := os.memfd_create("ones"), "wb", closefd=False) as file:
        file.write(b"\xff" * _ONES_BYTES)
    return descriptor


def set_all_bits(address: int, size: int) -> None:
    for done in range(0, size, _ONES_BYTES):
        _replace(address + done, min(_ONES_BYTES, size - done), mmap.MAP_PRIVATE | _NORESERVE, _ones())


def expect_use(address: int, size: int) -> None:
    _libc.madvise(address, size, mmap.MADV_HUGEPAGE)  # a kernel without them refuses
