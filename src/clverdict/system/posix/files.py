import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

assert sys.platform != "win32"

_PIECES_PER_WRITE = 512


def _home(variables: Mapping[str, str]) -> str:
    return variables.get("HOME") or os.path.expanduser("~")


def cache_home(variables: Mapping[str, str]) -> str:
    return variables.get("XDG_CACHE_HOME") or f"{_home(variables)}/.cache"


def other_homes(variables: Mapping[str, str]) -> list[list[str]]:
    hidden = [str(path) for path in Path(_home(variables)).glob(".*") if path.name != ".cache"]
    return [hidden, [variables.get("TMPDIR") or "/tmp"]]


def is_device(path: Path) -> bool:
    return os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))


def write_some(descriptor: int, pieces: Sequence[bytes | bytearray | memoryview]) -> int:
    return os.writev(descriptor, pieces[:_PIECES_PER_WRITE])


def short_name(target: Path, link: Path, cwd: Path) -> str:
    link.symlink_to(target)
    return f"/proc/self/cwd/{link.relative_to(cwd)}"


def quoted(word: str) -> str:
    import shlex

    return shlex.quote(word)
