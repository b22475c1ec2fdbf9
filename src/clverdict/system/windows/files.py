import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

assert sys.platform == "win32"


def cache_home(variables: Mapping[str, str]) -> str:
    return variables.get("LOCALAPPDATA") or os.path.expanduser(r"~\AppData\Local")


def other_homes(variables: Mapping[str, str]) -> list[list[str]]:
    return [[variables[name]] for name in ("APPDATA", "TEMP", "PROGRAMDATA") if name in variables]


def is_device(path: Path) -> bool:
    return os.path.abspath(path).startswith("\\\\.\\")  # as NUL, CON and pipes do


def write_some(descriptor: int, pieces: Sequence[bytes | bytearray | memoryview]) -> int:
    return os.write(descriptor, pieces[0])


def short_name(target: Path, link: Path, cwd: Path) -> str:
    """A link would need a privilege, and `..` would not lead out of it."""
    return target.relative_to(cwd).as_posix()


def quoted(word: str) -> str:
    return word if re.fullmatch(r"[\w.:\\/-]+", word) else f'"{word}"'
