"""The paths in a trace. They are those of the system that it was recorded on, so `os.path` cannot be asked.

In normal form a path has forward slashes: `/home/a`, `C:/Users/a` or `//server/share/a`.
"""

import posixpath
import re
from collections.abc import Callable

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:(?=[/\\])|[/\\]{2}[^/\\]+[/\\][^/\\]+")
_INCLUDE = re.compile(rb'^((?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*["<])([^">\r\n]+)', re.M)
_ROOTED = re.compile(r"/([A-Za-z])\$(?=/)|/UNC\$(?=/)")


def decode(path: bytes) -> str:
    return path.decode(errors="surrogateescape")


def encode(path: str) -> bytes:
    return path.encode(errors="surrogateescape")


def is_windows(path: str) -> bool:
    """Of an absolute path."""
    return bool(_WINDOWS_ROOT.match(path))


def is_absolute(path: str) -> bool:
    return path.startswith("/") or is_windows(path)


def join(directory: str, path: str = "") -> str:
    """The normal form of a path that counts from this directory."""
    if not (drive := _WINDOWS_ROOT.match(directory)):
        return posixpath.normpath(re.sub("^/+", "/", posixpath.join("/", directory, path)))
    if own := _WINDOWS_ROOT.match(path):
        drive, directory, path = own, path, ""
    rest = posixpath.join(directory[drive.end() :].replace("\\", "/"), path.replace("\\", "/"))
    return drive[0].replace("\\", "/") + join("/", rest)


def same_file(path: str) -> str:
    """What all spellings of an absolute path have in common."""
    return join(path).lower() if is_windows(path) else join(path)


def rooted(path: str) -> str:
    """An absolute path with its drive as a folder, as in `/C$/Users/a`, so that either system can take it."""
    normal = join(path)
    if not is_windows(normal):
        return normal
    return f"/UNC${normal[1:]}" if normal[0] == "/" else f"/{normal[0].upper()}${normal[2:]}"


def with_includes(source: bytes, moved: Callable[[str], str] = str) -> bytes:
    """The source with forward slashes in the names that it includes, and then with each of them `moved`."""
    return _INCLUDE.sub(lambda found: found[1] + encode(moved(decode(found[2]).replace("\\", "/"))), source)


def unrooted(path: str) -> str:
    found = _ROOTED.match(path)
    return (f"{found[1]}:" if found[1] else "/") + path[found.end() :] if found else path
