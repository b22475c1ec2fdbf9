"""The files that we write for the user.

An existing file is replaced only if it is of the kind that takes its place, and only by a rename, so a failure leaves
it as it was. Devices and pipes, such as /dev/stdout, are simply written to.
"""

import contextlib
import errno
import io
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from clverdict.errors import UserError
from clverdict.system import files

_NO_RENAME = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)
"""The file may be writable where its folder is not, or be a mount of its own."""


class Kind(NamedTuple):
    """A file is of this kind if it has one of the suffixes, or holds the signature near its start."""

    name: str
    signature: bytes
    suffixes: tuple[str, ...] = ()

    def includes(self, path: Path) -> bool:
        with path.open("rb") as file:
            return path.suffix.lower() in self.suffixes or self.signature in file.read(128)


def _is_stream(path: Path) -> bool:
    return files.is_device(path) or (path.exists() and not path.is_file())


def holds_anything(path: Path) -> bool:
    return not _is_stream(path) and path.is_file() and path.stat().st_size > 0


def require_writable(path: Path, kind: Kind) -> None:
    """For before the work, so that none is wasted."""
    folder = Path(os.path.realpath(path)).parent
    if path.is_dir() or not (path.exists() or folder.is_dir()):
        raise UserError(f"cannot write {path}: it is a folder, or its folder does not exist")
    if not os.access(path if path.exists() else folder, os.W_OK):
        raise UserError(f"cannot write {path}: it or its folder is read-only")
    if holds_anything(path) and not kind.includes(path):
        raise UserError(f"{path} exists and is not {kind.name}; delete it, or choose another name")


def require_apart(outputs: Iterable[Path], inputs: Iterable[str | Path]) -> None:
    """No output may be an input, or another output. An input that names no file is passed over."""
    existing, seen = list(filter(os.path.isfile, inputs)), set[str]()
    for path in (path for path in outputs if not _is_stream(path)):
        if path.exists() and any(map(path.samefile, existing)):
            raise UserError(f"{path} is an input of this command, and would be overwritten")
        if (real := os.path.realpath(path)) in seen:
            raise UserError(f"{path} is named for two outputs")
        seen.add(real)


def _filled(file: io.FileIO, content: bytes) -> io.FileIO:
    try:
        rest = memoryview(content)
        while rest:
            rest = rest[os.write(file.fileno(), rest) :]
    except BaseException:
        file.close()
        raise
    return file


def _by_rename(path: Path, content: bytes) -> io.FileIO:
    fresh = path.with_name(f".clverdict-{os.urandom(6).hex()}")
    with contextlib.ExitStack() as undo:
        with io.FileIO(fresh, "xb") as file:  # Windows renames no open file
            undo.callback(fresh.unlink, missing_ok=True)
            with contextlib.suppress(OSError):
                shutil.copymode(path, fresh)
            _filled(file, content)
        fresh.replace(path)
        undo.pop_all()
    return io.FileIO(path, "ab")


def begin(path: Path, content: bytes) -> io.FileIO:
    """Puts a file with this content in place, and leaves it open for more."""
    try:
        if _is_stream(path):
            return _filled(io.FileIO(path, "ab"), content)
        try:
            return _by_rename(Path(os.path.realpath(path)), content)
        except OSError as error:
            if error.errno not in _NO_RENAME:
                raise
        return _filled(io.FileIO(path, "wb"), content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def write(path: Path, content: bytes) -> None:
    begin(path, content).close()


def write_new(path: Path, content: bytes) -> None:
    """For a name of our own choice, where nothing tells an earlier output from the user's work."""
    if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == content):
        raise UserError(f"{path} exists with other contents; delete it, or choose another folder")
    write(path, content)
