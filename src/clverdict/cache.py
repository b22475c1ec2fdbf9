"""Slow results on disk, by a hash of all that went into them.

The folder may hold the user's files too, so we delete only what proves to be ours. Where it cannot be written, that
costs time and nothing else.
"""

import contextlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

import msgspec
from xxhash import xxh3_64_digest, xxh3_128, xxh3_128_hexdigest

from clverdict import system
from clverdict.system import files

T = TypeVar("T")
LIMIT = 512 << 20
KEPT_TRACES = 10
ENTRY_NAME = re.compile(r"[0-9a-f]{32}")
KEPT_NAME = re.compile(r"[A-Za-z0-9_.-]*@([0-9a-f]{13})\.cltrace")
_unkept: set[str] = set()


def folder() -> Path:
    return Path(os.environ.get("CLVERDICT_CACHE") or os.path.join(files.cache_home(os.environ), "clverdict"))


@cache
def _compiler_version() -> str:
    """Changes whenever a file of the compiler does."""
    top = os.path.join(os.path.dirname(__file__), "compiler")
    paths = (os.path.join(base, name) for base, _, names in os.walk(top) for name in names if name.endswith(".py"))
    version = xxh3_128()
    for path in sorted(paths, key=lambda path: path.split(os.sep)):
        with open(path, "rb", buffering=0) as file:
            version.update(file.read())
    return version.hexdigest()


def digest(*parts: object) -> str:
    try:
        return xxh3_128_hexdigest(msgspec.msgpack.encode(parts))
    except UnicodeEncodeError:  # a path that is not UTF-8
        return xxh3_128_hexdigest(ascii(parts).encode())


def name_of(key: object) -> str:
    """It is the same on any machine."""
    return digest(_compiler_version(), key)


def _path(key: object) -> Path:
    return folder() / name_of((system.NAME, key))  # Wine may share the folder


def typed_commands() -> Path:
    """The debugger's history. Where the folder cannot be written, it is the null device."""
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        (path := folder() / "debugger-history").touch()
        return path
    return Path(os.devnull)


def keep_no_programs() -> None:
    """For a process that compiles thousands of programs, once each."""
    _unkept.update(("ir", "kernel"))


def _content(path: Path) -> bytes | None:
    """None unless it is a whole entry."""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if xxh3_64_digest(stored[8:]) == stored[:8]:
            return stored[8:]
    return None


def evict(where: Path, limit: int) -> None:
    """Deletes the entries that have gone unused for longest, down to the limit."""
    named = (entry for entry in os.scandir(where) if ENTRY_NAME.fullmatch(entry.name) and entry.is_file())
    entries = sorted(((entry.stat(), Path(entry)) for entry in named), key=lambda one: -one[0].st_atime)
    for total, (_, path) in zip(accumulate(stat.st_size for stat, _ in entries), entries, strict=True):
        if total > limit and _content(path) is not None:
            path.unlink(missing_ok=True)


def load(path: Path, kind: type[T]) -> T | None:
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.msgpack.decode(_content(path) or b"", type=kind)
    return None


def store(path: Path, value: object) -> None:
    """Entries appear by rename and carry a checksum, so runs can share the folder."""
    with contextlib.suppress(OSError, UnicodeEncodeError):
        packed = msgspec.msgpack.encode(value)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, scratch = tempfile.mkstemp(dir=path.parent)
        try:
            with open(descriptor, "wb") as file:
                file.write(xxh3_64_digest(packed) + packed)
            os.replace(scratch, path)
        except BaseException:
            os.unlink(scratch)
            raise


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
    return os.path.exists(_path(key))


def cached(key: object, kind: type[T], make: Callable[[], T]) -> T:
    if (value := load(path := _path(key), kind)) is not None:
        return value
    value = make()
    if not (isinstance(key, tuple) and key[0] in _unkept):
        store(path, value)
        if path.name.startswith("00"):  # now and then
            with contextlib.suppress(OSError):
                evict(folder(), LIMIT)
    return value


def keep_trace(trace: Path, name: str) -> Path:
    """Moves a recording to the last few that are kept, or else to the folder for temporary files."""
    name = f"{re.sub(r'[^A-Za-z0-9_.-]', '_', name)[:100]}@{time.time_ns() // 1000:x}.cltrace"
    try:
        (traces := folder() / "traces").mkdir(mode=0o700, parents=True, exist_ok=True)
        ours = {path: found[1] for path in traces.iterdir() if (found := KEPT_NAME.fullmatch(path.name))}
        for old in sorted(ours, key=ours.__getitem__)[: 1 - KEPT_TRACES]:
            old.unlink(missing_ok=True)
        return Path(shutil.move(trace, traces / name))
    except OSError:
        trace.chmod(0o600)
        return Path(shutil.move(trace, Path(tempfile.gettempdir(), name)))
