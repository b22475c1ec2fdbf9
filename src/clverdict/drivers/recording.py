"""Turns what the shim sends into the records of a trace."""

import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from clverdict import __version__
from clverdict.api import calls as c
from clverdict.api.parameters import Record
from clverdict.api.records import Device, Ended, Includes, Loading, Machine, Opaque, Process, Return, Returned
from clverdict.drivers.binaries import Binaries, Store
from clverdict.drivers.includes import IncludeCollector, Preprocessor
from clverdict.drivers.session import Session
from clverdict.drivers.wire import Connection
from clverdict.system import machine, processes
from clverdict.trace.file import Writer


@cache
def this_machine() -> Machine:
    return Machine(machine.system_name(), machine.processor_name(), __version__)


def bypasses(process: Process) -> list[Opaque]:
    """PyOpenCL's own loader also lists the drivers in its package, whatever the environment says."""
    folder = Path(os.fsdecode(process.loader)).parent
    files = folder.parent.glob("pyopencl/.libs/*.icd") if folder.name == "pyopencl.libs" else ()
    return [Opaque(f"{file} lets the application reach a driver past clverdict; move it away") for file in files]


class Recorder:
    """Folds each `Return` into its call, which holds later records back until the call has returned."""

    def __init__(
        self, emit: Callable[[Record], None], preprocessor: Preprocessor | None = None, binaries: Binaries | None = None
    ) -> None:
        self._emit, self._binaries = emit, binaries
        self._included: dict[int, Includes] = {}
        self._includes = IncludeCollector(preprocessor)
        self._held: deque[Record] = deque()
        self.open: dict[int, c.Call] = {}
        self._latest: c.Call | None = None
        self.stalled = 0.0

    def _add(self, record: Record, connection: Connection) -> None:
        if type(record) is Return:
            if call := self.open.pop(record.number, None):
                call.status, call.result = record.status, record.result
                call.overlapped = call is not self._latest
                if call.overlapped:
                    self._held.append(Returned(call.number))
                included = self._included.pop(call.number, None)
                if self._binaries and not call.status:
                    self._binaries.note(call, included)
        elif type(record) is Loading:
            recalled = self._binaries.for_driver(record) if self._binaries else []
            self._held.extend(recalled)
            connection.acknowledge(sum(isinstance(one, c.Call) for one in recalled))
        else:
            if isinstance(record, c.Call):
                self.open[record.number] = self._latest = record
                if type(record) is c.CreateProgramWithSource:
                    self._includes.note(record)
                elif (
                    self._held
                    and isinstance(includes := self._held[-1], Includes)
                    and isinstance(record, c.BuildProgram | c.CompileProgram)
                ):
                    self._includes.fill(includes, record)
                    self._included[record.number] = includes
                    connection.acknowledge()
            elif type(record) is Device:
                self._includes.device = self._includes.device or record
                if self._binaries:
                    self._binaries.note_device(record)
            self._held.append(record)
            if type(record) is Process:
                self._held.extend((this_machine(), *bypasses(record)))
            elif type(record) is Includes:
                return  # the build that follows completes it
        while self._held and not (isinstance(first := self._held[0], c.Call) and first.status is None):
            self._emit(self._held.popleft())

    @property
    def unfinished(self) -> list[Record]:
        """The records that wait for a call to return."""
        return list(self._held)

    def run(self, connection: Connection, on_quiet: Callable[[float], bool]) -> None:
        """`on_quiet` gets the seconds since the last progress. If it answers False, the process is stopped."""
        quiet_since = None
        try:
            for record in connection:
                if record is not None:
                    self._add(record, connection)
                    quiet_since = None
                    continue
                quiet_since = quiet_since or time.monotonic()
                if not self.stalled and not on_quiet(seconds := time.monotonic() - quiet_since):
                    self.stalled = seconds or 1e-3
                    processes.kill([connection.pid])
        finally:
            while self._held:
                self._emit(self._held.popleft())


class Recording(NamedTuple):
    status: int | None
    """The command's, or minus the signal that killed it. None if we were interrupted; the trace is then cut off."""
    is_empty: bool
    """No process used OpenCL. An old trace at the path is then still there."""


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
        recorder = Recorder(lambda record: writer.add(index, record), preprocessor, Binaries(store, connection.pid))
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
            own = [index for index, (pid, _) in served.items() if session.child and pid == session.child.pid]
            last = max(own or served, default=None)  # after an exec, only the last program has the process's status
            for index, (_, recorder) in served.items():
                writer.add(index, Ended(status if index == last else None, recorder.stalled))
            for index, reason in enumerate(lost, session.served):
                for one in (Process(64), reason, Ended(None)):
                    writer.add(index, one)
            whole = True
    finally:
        writer.close(whole)
    return Recording(status, writer.is_empty)
