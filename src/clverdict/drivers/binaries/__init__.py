"""The sources behind the binaries that applications cache.

Whenever an application asks a driver for a binary, we keep its recipe in our cache. When a process loads that binary,
the calls that built it go into its stream first, so a trace is complete by itself. The driver still gets the binary,
and the application only ever gets the driver's, so its own cache stays good without us.

That leaves binaries that were cached without us. Most caches are keyed by the driver's or the platform's version, so
the shim appends a mark to those two. The application then builds from source once, into an entry of its own. The mark
changes whenever we have lost our recipes. We never make a load fail, since not every application would recover: if the
source stays unknown, we name the file that holds the binary.
"""

import os

from msgspec.structs import replace

from clverdict.api import calls as c
from clverdict.api.constants import ProgramInfo
from clverdict.api.parameters import Record
from clverdict.api.records import BinaryFile, Device, Includes, Loading
from clverdict.drivers.binaries.files import Finder
from clverdict.drivers.binaries.recipes import Compiled, Linked, Recipe, Specialised, calls_for
from clverdict.drivers.binaries.store import Recipes, Store
from clverdict.native import SPARE_NUMBERS
from clverdict.trace import devices

__all__ = ["FOLLOWED_CALLS", "Binaries", "Recipes", "Store"]
FOLLOWED_CALLS = frozenset(call for call in c.CALLS if call.makes == "context" or "Program" in call.__name__)
"""`Binaries.note` needs no others."""


class Binaries:
    """Follows one process."""

    def __init__(self, store: Recipes, pid: int | None) -> None:
        """With no `pid`, the process ran under `clverdict-record`."""
        self._store, self._pid = store, pid
        self._finder: Finder | None = None
        self._labels: dict[int, str] = {}
        self._contexts: dict[int, list[int]] = {}
        self._sources: dict[int, bytes] = {}
        self._modules: dict[int, Specialised] = {}
        self._recipes: dict[int, Recipe] = {}
        self._context_of: dict[int, int] = {}

    def note_device(self, device: Device) -> None:
        self._labels[device.id] = devices.label(device)

    def note(self, call: c.Call, includes: Includes | None) -> None:
        """For each call that has succeeded on a driver. A build comes with its includes."""
        match call:
            case c.CreateContext(result=list(ids)) | c.CreateContextFromType(result=list(ids)):
                self._contexts[call.number] = [one for one in ids if isinstance(one, int)]
            case c.CreateProgramWithSource():
                self._sources[call.number], self._context_of[call.number] = call.source.content or b"", call.context
            case c.CreateProgramWithIL():
                self._modules[call.number], self._context_of[call.number] = (
                    Specialised(call.il or b"", {}),
                    call.context,
                )
            case c.SetProgramSpecializationConstant() if call.program in self._modules:
                self._modules[call.program].constants[call.id] = call.value or b""
            case c.BuildProgram() | c.CompileProgram() if made := self._modules.get(call.program):
                is_whole = isinstance(call, c.BuildProgram)
                self._recipes[call.program] = Specialised(made.module, dict(made.constants), call.options, is_whole)
            case c.BuildProgram() | c.CompileProgram() if call.program in self._sources:
                self._recipes[call.program] = Compiled.of(call, self._sources, includes or Includes(b"/"))
            case c.LinkProgram(programs=list(inputs)) if all(one in self._recipes for one in inputs):
                self._recipes[call.number] = Linked(call.options, [self._recipes[one] for one in inputs])
                self._context_of[call.number] = call.context
            case c.GetProgramInfo(name=ProgramInfo.BINARIES, result=list(binaries)) if call.program in self._recipes:
                labels = [self._labels.get(one, "") for one in self._contexts.get(self._context_of[call.program], [])]
                for binary in binaries:
                    if binary and isinstance(binary, bytes):
                        self._store.add(binary, self._recipes[call.program], labels)

    def for_driver(self, loading: Loading) -> list[Record]:
        """What to record before the call that loads a binary. A driver need not accept another's."""
        entry, among = self._store.get(loading.binary), self._contexts.get(loading.context, [])
        if not entry or not all(one in among and self._labels.get(one) in entry.made_for for one in loading.devices):
            return self._whereabouts(loading)
        records = calls_for(entry.recipe, loading, among)
        program = loading.number + sum(isinstance(record, c.Call) for record in records)
        if self._pid is None:  # it could not ask how many numbers to leave
            if (unused := loading.number + SPARE_NUMBERS - program) < 0:
                return []
            program += unused
            records = calls_for(entry.recipe, replace(loading, number=loading.number + unused), among)
        self._recipes[program], self._context_of[program] = entry.recipe, loading.context
        return records

    def for_reference(self, loading: Loading) -> list[Record]:
        """What the reference must run before the call that loads a driver's binary."""
        entry = self._store.get(loading.binary)
        return calls_for(entry.recipe, loading, loading.devices) if entry else self._whereabouts(loading)

    def _whereabouts(self, loading: Loading) -> list[Record]:
        if self._pid is None:
            return []
        self._finder = self._finder or Finder(self._pid)
        path = self._finder.file_with(loading.binary)
        return [BinaryFile(os.fsencode(path))] if path else []
