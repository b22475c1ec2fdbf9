"""Slow results on disk, by a hash of all that went into them."""

import contextlib
import os
import tempfile
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

import msgspec
from xxhash import xxh3_64_digest, xxh3_128_hexdigest

T = TypeVar("T")
LIMIT = 512 << 20
_unkept: set[str] = set()


def folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "clverdict")
    return Path(os.environ.get("CLVERDICT_CACHE") or default)


@cache
def _compiler_version() -> str:
    """Changes whenever a file of the compiler does."""
    paths = (
        os.path.join(base, name) for base, _, names in os.walk(Path(__file__).with_name("compiler")) for name in names
    )
    stats = sorted((path, os.stat(path).st_mtime_ns) for path in paths if path.endswith(".py"))
    return xxh3_128_hexdigest(repr(stats).encode())


def digest(*parts: object) -> str:
    try:
        return xxh3_128_hexdigest(msgspec.msgpack.encode(parts))
    except UnicodeEncodeError:  # a path that is not UTF-8
        return xxh3_128_hexdigest(ascii(parts).encode())


def _path(key: object) -> Path:
    return folder() / digest(_compiler_version(), key)


def keep_no_programs() -> None:
    """For a process that compiles thousands of programs, once each."""
    _unkept.update(("ir", "kernel"))


def _evict() -> None:
    entries = sorted(
        ((entry.stat(), entry.path) for entry in os.scandir(folder()) if entry.is_file()),
        key=lambda one: -one[0].st_atime,
    )
    for total, (_, path) in zip(accumulate(stat.st_size for stat, _ in entries), entries, strict=True):
        if total > LIMIT:
            os.unlink(path)


def _mark_of(trace: Path) -> Path:
    stat = trace.stat()
    return folder() / f"recorded-{digest(stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns)}"


def mark_as_own(trace: Path) -> Path:
    """Notes that this very file was recorded here. Nothing inside a file could prove that."""
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        _mark_of(trace).touch()
    return trace


def is_own(trace: Path) -> bool:
    return os.path.exists(_mark_of(trace))


def is_cached(key: object) -> bool:
    return _path(key).exists()


def cached(key: object, kind: type[T], make: Callable[[], T]) -> T:
    """Entries appear by rename and carry a checksum, so runs can share the folder. A full disk only costs time."""
    path = _path(key)
    with contextlib.suppress(OSError, msgspec.DecodeError):
        stored = path.read_bytes()
        if xxh3_64_digest(stored[8:]) == stored[:8]:
            return msgspec.msgpack.decode(stored[8:], type=kind)
    value = make()
    if isinstance(key, tuple) and key[0] in _unkept:
        return value
    with contextlib.suppress(OSError, UnicodeEncodeError):
        packed = msgspec.msgpack.encode(value)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            Path(scratch, "entry").write_bytes(xxh3_64_digest(packed) + packed)
            Path(scratch, "entry").replace(path)
        if path.name.startswith("00"):  # now and then
            _evict()
    return value
