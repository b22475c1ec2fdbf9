"""Completes the files that a build includes. The shim finds those that are spelt out; macros take a preprocessor."""

import contextlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from clverdict.api import calls as c
from clverdict.api import paths
from clverdict.api.parameters import Data
from clverdict.api.records import Device, Includes

Preprocessor = Callable[[bytes, bytes, bytes, Device | None], Iterable[bytes]]
"""Given source, options, directory and device, the paths that the source includes."""


class IncludeCollector:
    """Watches a process's calls, and adds to the `Includes` record that stands before each build."""

    def __init__(self, preprocessor: Preprocessor | None) -> None:
        self._preprocessor = preprocessor
        self._sources: dict[int, bytes] = {}
        self.device: Device | None = None

    def note(self, call: c.CreateProgramWithSource) -> None:
        if self._preprocessor and call.source.content and b"include" in call.source.content:
            self._sources[call.number] = call.source.content

    def fill(self, includes: Includes, build: c.BuildProgram | c.CompileProgram) -> None:
        if not includes.missing or not self._preprocessor:
            return
        headers = build.headers or [] if isinstance(build, c.CompileProgram) else []
        for source in filter(None, map(self._sources.get, [build.program, *headers])):
            for path in self._preprocessor(source, build.options or b"", includes.directory, self.device):
                normal = paths.join(paths.decode(includes.directory), paths.decode(path))
                if os.path.isfile(path):
                    with contextlib.suppress(PermissionError):
                        includes.files[paths.encode(normal)] = Data(Path(os.fsdecode(path)).read_bytes())
