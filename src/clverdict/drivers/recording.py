"""Turns what the shim sends into the records of a trace."""

import os
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from clverdict import __version__
from clverdict.api import calls as c
from clverdict.api.parameters import Record
from clverdict.api.records import Device, Ended, Includes, Loading, Machine, Opaque, Process, Return, Returned
from clverdict.drivers.binaries import FOLLOWED_CALLS, Binaries, Store
from clverdict.drivers.includes import IncludeCollector, Preprocessor
from clverdict.drivers.session import Session
from clverdict.drivers.wire import Connection
from clverdict.system import machine, processes
from clverdict.trace.file import Writer

_OF_SOURCES = frozenset((c.CreateProgramWithSource, c.BuildProgram, c.CompileProgram))
_NOTED = frozenset((Process, Device, Loading))


@cache
def this_machine() -> Machine:
    return Machine(machine.system_name(), machine.processor_name(), __version__)


def bypasses(process: Process) -> list[Opaque]:
    """PyOpenCL's own loader also lists the drivers in its package, whatever the environment says."""
    folder = Path(os.fsdecode(process.loader)).parent
    files = folder.parent.glob("pyopencl/.libs/*.icd") if folder.name == "pyopencl.libs" else ()
    return [Opaque(f"{file} lets the application reach a driver past clverdict; move it away") for file in files]


def _about_local(process: Process) -> list[Record]:
    return [this_machine(), *bypasses(process)]


class Recorder:
    """Folds each `Return` into its call, which holds later records back until the call has returned."""

    def __init__(
        self,
        emit: Callable[[Record], None],
        preprocessor: Preprocessor | None = None,
        binaries: Binaries | None = None,
        about: Callable[[Process], list[Record]] = _about_local,
    ) -> None:
        """`about` gives the records that follow a `Process`."""
        self._emit, self._binaries, self._about = emit, binaries, about
        self._included: dict[int, Includes] = {}
        self._includes = IncludeCollector(preprocessor)
        self._held: deque[Record] = deque()
        self.open: dict[int, c.Call] = {}
        self._latest: c.Call | None = None
        self._answer: Callable[[int | None], None] = lambda _: None
        self.stalled = 0.0

    def _note_return(self, returned: Return) -> None:
        if not (call := self.open.pop(returned.number, None)):
            return
        call.status, call.result = returned.status, returned.result
        if call is not self._latest:
            call.overlapped = True
            self._held.append(Returned(call.number))
        if type(call) in FOLLOWED_CALLS:
            included = self._included.pop(call.number, None)
            if self._binaries and not call.status:
                self._binaries.note(call, included)

    def _note_program(self, call: c.Call) -> None:
        if isinstance(call, c.CreateProgramWithSource):
            self._includes.note(call)
        elif self._held and isinstance(includes := self._held[-1], Includes):
            assert isinstance(call, c.BuildProgram | c.CompileProgram)
            self._includes.fill(includes, call)
            self._included[call.number] = includes
            self._answer(None)

    def _note_other(self, record: Record) -> None:
        if isinstance(record, Loading):
            recalled = self._binaries.for_driver(record) if self._binaries else []
            self._held.extend(recalled)
            self._answer(sum(isinstance(one, c.Call) for one in recalled))
            return
        self._held.append(record)
        if isinstance(record, Process):
            self._held.extend(self._about(record))
        elif isinstance(record, Device):
            self._includes.device = self._includes.device or record
            if self._binaries:
                self._binaries.note_device(record)

    def add(self, record: Record) -> None:
        held, kind = self._held, type(record)
        if isinstance(record, c.Call):
            if kind in _OF_SOURCES:
                self._note_program(record)
            self.open[record.number] = self._latest = record
            held.append(record)
            return
        if isinstance(record, Return):
            self._note_return(record)
        elif kind in _NOTED:
            self._note_other(record)
        else:
            held.append(record)
            if kind is Includes:
                return  # the build that follows completes it
        while held and not (self.open and isinstance(first := held[0], c.Call) and first.status is None):
            self._emit(held.popleft())

    def finish(self) -> None:
        """Emits what is still held back."""
        while self._held:
            self._emit(self._held.popleft())

    @property
    def unfinished(self) -> list[Record]:
        """The records that wait for a call to return."""
        return list(self._held)

    def run(self, connection: Connection, on_quiet: Callable[[float], bool]) -> None:
        """`on_quiet` gets the seconds since the last progress. If it answers False, the process is stopped."""
        quiet_since, self._answer = None, connection.acknowledge
        try:
            for record in connection:
                if record is not None:
                    self.add(record)
                    quiet_since = None
                    continue
                quiet_since = quiet_since or time.monotonic()
                if not self.stalled and not on_quiet(seconds := time.monotonic() - quiet_since):
                    self.stalled = seconds or 1e-3
                    processes.kill([connection.pid])
        finally:
            self.finish()


def bearer_of_status(pids: Mapping[int, int], command: int) -> int | None:
    """Which of the streams, with these processes, ends with the command's status. After an exec it is the last."""
    return max([index for index, pid in pids.items() if pid == command] or pids, default=None)


def unrecorded(reason: Opaque) -> list[Record]:
    """The stream of a process that sent nothing."""
    return [Process(64), reason, Ended(None)]


class Recording(NamedTuple):
    status: int | None
    """The command's, or minus the signal that killed it. None if we were interrupted; the trace is then cut off."""
    is_empty: bool
    """No process used OpenCL. An old trace at the path is then still there."""
    lost: Sequence[Opaque] = ()
    """The processes that were not recorded."""


def record(
    command: Sequence[str],
    libraries: Sequence[str],
    path: Path,
    seconds: float,
    preprocessor: Preprocessor | None = None,
    patience: Callable[[int, list[Record], float], bool] | None = None,
    as_gpu: bool = False,
) -> Recording:
    """Records the command on these drivers. What outlives it has `seconds` to end, or to begin with OpenCL.

    `patience` is asked while a process is inside a call. It gets the process's number, the records that are not
    yet in the file, and the seconds since progress; it answers whether to go on waiting.
    """
    writer, store = Writer(path), Store()
    served: dict[int, tuple[int, Recorder]] = {}

    def serve(index: int, connection: Connection) -> None:
        recorder = Recorder(partial(writer.add, index), preprocessor, Binaries(store, connection.pid))
        served[index] = connection.pid, recorder

        def on_quiet(seconds: float) -> bool:
            writer.flush()
            return not (patience and recorder.open) or patience(index, recorder.unfinished, seconds)

        recorder.run(connection, on_quiet)

    whole = False
    try:
        with Session(serve, libraries, store.mark, as_gpu) as session:
            status, lost = session.run(command, seconds)
        if status is not None:
            assert session.child
            last = bearer_of_status({index: pid for index, (pid, _) in served.items()}, session.child.pid)
            for index, (_, recorder) in served.items():
                writer.add(index, Ended(status if index == last else None, recorder.stalled))
            for index, reason in enumerate(lost, session.served):
                for one in unrecorded(reason):
                    writer.add(index, one)
            whole = True
    finally:
        writer.close(whole)
    return Recording(status, writer.is_empty, lost)
