"""Binaries under `check`, for one process. `drivers/binaries` says how their sources are known.

The reference loads a driver's binary by building its source. It must refuse any other, and what the application then
does wrong is not its fault. The reference's own binaries load on no driver, so none may stay where the application
would find it when it next runs on one.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from math import inf

from clverdict.api import calls as c
from clverdict.api.constants import DeviceInfo, ProgramInfo
from clverdict.api.parameters import Record
from clverdict.api.records import BinaryFile, Loading
from clverdict.drivers import installed
from clverdict.drivers.binaries import Binaries, Store
from clverdict.drivers.binaries.files import ASIDE, Finder
from clverdict.drivers.wire import Connection
from clverdict.findings import Finding
from clverdict.findings.facts import gaps
from clverdict.reference.calls.programs import BINARY_MAGIC, binary_of
from clverdict.reference.objects import Context, Program
from clverdict.reference.platform import Platform

CLOCK_SLACK_SECONDS = 2
_WATCHED = frozenset((Loading, c.GetProgramInfo, c.GetDeviceInfo, c.CreateProgramWithSource, c.CreateProgramWithIL))


class Loader:
    def __init__(self, store: Store, connection: Connection, platform: Platform) -> None:
        self._connection, self._platform = connection, platform
        self._binaries = Binaries(store, connection.pid)
        self._refused: tuple[int, str] | None = None
        """The call and the file, until the application falls back on source."""
        self._given: list[bytes] = []
        self._finder: Finder | None = None
        self._knows_version = False
        self._began = time.time()

    def records(self) -> Iterator[Record | None]:
        """The process's own, and before each load the calls that build its binary."""
        for record in self._connection:
            if type(record) in _WATCHED:
                if isinstance(record, Loading):
                    yield from self._recall(record)
                    continue
                self._note(record)
            yield record

    def _ours(self, number: int) -> list[bytes]:
        program = self._platform.objects.find(Program, number)
        return list(filter(None, map(binary_of, program.builds.values()))) if program else []

    def _note(self, record: Record | None) -> None:
        match record:
            case c.CreateProgramWithSource() | c.CreateProgramWithIL():
                self._refused = None
            case c.GetDeviceInfo(name=DeviceInfo.DRIVER_VERSION):
                self._knows_version = True
            case c.GetProgramInfo(name=ProgramInfo.BINARIES) if not self._knows_version:
                self._given += self._ours(record.program)
                self._finder = self._finder or Finder(self._connection.pid)

    def _recall(self, loading: Loading) -> Iterator[Record]:
        objects, calls = self._platform.objects, 0
        is_valid = objects.find(Context, loading.context) and set(loading.devices) <= objects.profiles.keys()
        is_foreign = is_valid and not loading.binary.startswith(BINARY_MAGIC)
        for record in self._binaries.for_reference(loading) if is_foreign else ():
            if isinstance(record, BinaryFile):
                self._refused = self._refused or (loading.number, os.fsdecode(record.path))
            elif isinstance(record, c.GetProgramInfo) and (ours := self._ours(record.program)):
                self._platform.binaries[loading.binary] = ours[0]
            if isinstance(record, c.Call):
                record.overlapped, calls = True, calls + 1  # as if posted, so it gets no reply
            yield record
        self._connection.acknowledge(calls)

    def certain(self, findings: list[Finding]) -> list[Finding]:
        """If the application has no source to fall back on, its invalid calls since the refusal follow from that."""
        since = self._refused[0] if self._refused else inf
        return [one for one in findings if one.rule != "invalid-call" or (one.command or 0) < since]

    def weighed(self, findings: list[Finding]) -> list[Finding]:
        """Once it is too late to fall back on source."""
        kept, refused, self._refused = self.certain(findings), self._refused, None
        return [*kept, Finding(gaps.UnknownBinary(refused[1]))] if refused else kept

    def set_aside(self) -> Iterator[Finding]:
        """Once the command has ended. A cache that is keyed by the driver's version keeps ours apart by itself."""
        if not self._finder or self._knows_version or not installed.libraries():
            return
        for path in filter(None, map(self._finder.file_with, dict.fromkeys(self._given))):
            with contextlib.suppress(OSError):
                if os.path.getmtime(path) >= self._began - CLOCK_SLACK_SECONDS:
                    os.replace(path, path + ASIDE)
                    yield Finding(gaps.BinarySetAside(path, path + ASIDE), "note")
