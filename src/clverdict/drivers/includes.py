"""Collects the files that a build includes, so that a trace can be built anywhere."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from clverdict.api import calls as c
from clverdict.api.options import split_options
from clverdict.api.parameters import Data
from clverdict.api.records import Device, Includes

Preprocessor = Callable[[bytes, bytes, bytes, Device | None], Iterable[bytes]]
"""Given source, options, directory and device, the paths that the source includes."""

INCLUDE = re.compile(rb'^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*(?:"([^"\r\n]+)"|<([^>\r\n]+)>|(\w[^\r\n]*))', re.M)


def _folders(options: bytes, directory: bytes) -> list[bytes]:
    words = iter(split_options(options))
    named = [word[2:] or next(words, "") for word in words if word.startswith("-I")]
    return [os.path.join(directory, os.fsencode(folder)) for folder in [*named, "."]]


def _is_readable(path: bytes) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


def _scan(source: bytes, folders: list[bytes], here: bytes, found: Includes) -> None:
    """Follows the includes that are spelt out. It cannot expand macros, and it ignores conditions."""
    for quoted, angled, computed in INCLUDE.findall(source):
        paths = (os.path.normpath(os.path.join(folder, quoted or angled)) for folder in (here, *folders))
        path = None if computed else next(filter(_is_readable, paths), None)
        if not path:
            found.missing.append(quoted or angled or computed)
        elif path not in found.files:
            found.files[path] = Data(text := Path(os.fsdecode(path)).read_bytes())
            _scan(text, folders, os.path.dirname(path), found)


class IncludeCollector:
    """Watches a process's calls, and fills in the `Includes` record that stands before each build."""

    def __init__(self, preprocessor: Preprocessor | None) -> None:
        self._preprocessor = preprocessor
        self._sources: dict[int, bytes] = {}
        self.device: Device | None = None

    def note(self, call: c.CreateProgramWithSource) -> None:
        if call.source.content and b"include" in call.source.content:
            self._sources[call.number] = call.source.content

    def fill(self, includes: Includes, build: c.BuildProgram | c.CompileProgram) -> None:
        headers = build.headers or [] if isinstance(build, c.CompileProgram) else []
        options = build.options or b""
        for source in filter(None, map(self._sources.get, [build.program, *headers])):
            try:
                folders = _folders(options, includes.directory)
            except ValueError:
                return  # the build fails on these options
            _scan(source, folders, includes.directory, includes)
            if includes.missing and self._preprocessor:
                for path in filter(_is_readable, self._preprocessor(source, options, includes.directory, self.device)):
                    includes.files[path] = Data(Path(os.fsdecode(path)).read_bytes())
