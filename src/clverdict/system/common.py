"""What the two sides share."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

Line = tuple[str, int]
"""A source file, and a line's number."""


class Registered(NamedTuple):
    origin: str
    """The `.icd` file, the variable or the key of the registry that names it."""
    library: str


def from_icd(path: Path) -> Registered:
    return Registered(str(path), path.read_text(encoding="utf-8-sig", errors="surrogateescape").strip())


def from_variable() -> Iterator[Registered]:
    for name in filter(None, os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep)):
        yield Registered("OCL_ICD_FILENAMES", name)


class Member(NamedTuple):
    """A living process of a command."""

    pid: int
    name: str


class Details(NamedTuple):
    """Of another process. What cannot be read is empty."""

    program: str
    arguments: list[str]
    folder: str
    variables: dict[str, str]
