"""Finds the file that a kernel source came from. OpenCL gets only the text, so it goes by `#line` or by content."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from clverdict.findings.lines import source_lines, stretches
from clverdict.report.results import Origin, Place, WordedFinding

KERNEL_SUFFIXES = (".cl", ".clh", ".clc", ".ocl", ".opencl")
HOST_SUFFIXES = (".h", ".hpp", ".inc", ".c", ".cc", ".cpp", ".cxx", ".py", ".rs", ".java", ".jl", ".go")
SKIPPED_FOLDERS = ("node_modules", "site-packages", "__pycache__")
MAX_FOLDERS = 20_000
MAX_FILE_BYTES = 2 << 20
MAX_BYTES = 64 << 20
PYOPENCL_TRAILER = re.compile(r"__constant int pyopencl_defeat_cache_\w+ = 0;\s*\Z")
NEIGHBOURS, MOSTLY = 8, 0.7
"""A line is part of a template if this share of the lines within that distance are."""
Match = tuple[tuple[int, int], Path, int]
"""How good it is, the file, and the index of the line there."""


def kernel_places(finding: WordedFinding) -> list[Place]:
    """Its places in kernel code. For a fault of a whole launch, that is where the kernel is defined."""
    if places := [place for place in finding.places if not place.host]:
        return places
    name = re.escape(finding.kernel or "")
    if name and (found := re.search(rf"\bvoid\s+({name})\s*\(", finding.source)):
        before = source_lines(finding.source[: found.start(1)])
        text = source_lines(finding.source)[len(before) - 1]
        return [Place(f"kernel {finding.kernel}", "", len(before), len(before[-1]) + 1, text)]
    return []


def _content(lines: list[str]) -> range:
    """Without the blank lines at both ends."""
    filled = [index for index, line in enumerate(lines) if line]
    return range(filled[0], filled[-1] + 1) if filled else range(0)


def _stripped(text: str) -> list[str]:
    return [line.strip().lstrip("\ufeff") for line in source_lines(text)]


def _read(paths: Iterable[Path]) -> dict[Path, str]:
    """Kernel files first, then the shallowest: a copy in a build folder usually lies deeper than its original."""
    texts, room = {}, MAX_BYTES
    for path in sorted(paths, key=lambda one: (one.suffix not in KERNEL_SUFFIXES, len(one.parts), one)):
        with contextlib.suppress(OSError):
            if path.is_file() and (size := path.stat().st_size) <= min(MAX_FILE_BYTES, room):
                texts[path], room = path.read_bytes().decode("utf-8-sig", errors="replace"), room - size
    return texts


def _matches(texts: dict[Path, str], source: list[str], at: int, takes_templates: bool) -> Iterator[Match]:
    """A file counts if all of it is part of the source, or if all of the source stands in it, as in a string."""
    whole = _content(source)
    near = [one for one in whole if source[one] and abs(one - at) <= NEIGHBOURS]
    for path, text in texts.items():
        if source[at] not in text:
            continue
        own = _content(lines := _stripped(text))
        for index in (index for index, line in enumerate(lines) if source[at] in line):
            shift = index - at

            def stands(one: int, shift: int = shift, lines: list[str] = lines) -> bool:
                return 0 <= one + shift < len(lines) and source[one] in lines[one + shift]

            if own.start >= shift and lines[own.start : own.stop] == source[own.start - shift : own.stop - shift]:
                yield (2, len(own)), path, index
            elif all(map(stands, whole)):
                yield (1, 0), path, index
            elif takes_templates and (count := sum(map(stands, near))) >= max(MOSTLY * len(near), 3):
                yield (0, count), path, index


class Sources:
    """It looks in the files of the host's stack, then below a folder, and then at the kernel files beside the first."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._in_file = cache(self._search)

    def _paths(self) -> Iterator[Path]:
        for folder, folders, names in islice(os.walk(self._root), MAX_FOLDERS):
            folders[:] = sorted(name for name in folders if name[0] != "." and name not in SKIPPED_FOLDERS)
            yield from (Path(folder, name) for name in names if name.endswith(KERNEL_SUFFIXES + HOST_SUFFIXES))

    @cached_property
    def _below(self) -> dict[Path, str]:
        return _read(self._paths())

    def _shelves(self, hosts: frozenset[str]) -> Iterator[tuple[dict[Path, str], bool]]:
        """Each with whether a source may be a template there."""
        paths = [Path(name) for name in hosts]
        yield (own := _read(paths)), False
        yield self._below, False
        beside = (one for folder in {path.parent for path in paths} for one in folder.glob("*"))
        yield _read(one for one in beside if one.suffix in KERNEL_SUFFIXES) | own, True

    def _search(self, source: str, line: int, hosts: frozenset[str]) -> Origin | None:
        lines = _stripped(PYOPENCL_TRAILER.sub("", source))
        for texts, takes_templates in self._shelves(hosts) if lines[line - 1 : line] not in ([], [""]) else ():
            if best := max(_matches(texts, lines, line - 1, takes_templates), key=lambda one: one[0], default=None):
                _, path, index = best
                return Origin(str(path), index + 1, 0, source_lines(texts[path])[index])
        return None

    def origin(self, source: str, place: Place, hosts: frozenset[str]) -> Origin | None:
        if [line.strip() for line in source_lines(source)[place.line - 1 : place.line]] != [code := place.text.strip()]:
            return None
        stretch = next((one for one in stretches(source) if place.line in one.lines), None)
        found = None if stretch and stretch.file else self._in_file(source, place.line, hosts)
        if stretch and (not found or found.file.endswith(KERNEL_SUFFIXES)):
            return Origin(found.file if found else stretch.file, place.line + stretch.shift, place.column, place.text)
        if found and place.column:
            return replace(found, column=max(place.column + found.text.find(code) - place.text.find(code), 0))
        return found

    def located(self, finding: WordedFinding) -> WordedFinding:
        """With an origin for each place in its source that has one. A host's line has text only on its own machine."""
        hosts = frozenset(place.file for place in finding.places if place.host and place.text)
        places = [
            one if one.file or one.origin else replace(one, origin=self.origin(finding.source, one, hosts))
            for one in finding.places
        ]
        return replace(finding, places=places)
