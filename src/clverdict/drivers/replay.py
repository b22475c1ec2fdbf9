"""Replays one process of a trace on a driver. The result is a recording like any other."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

from clverdict.api import calls as c
from clverdict.api.parameters import Record
from clverdict.api.records import Declined, Deliberate, Includes, LeftRunning, Opaque, PassedOn
from clverdict.drivers.binaries.recipes import without_binaries
from clverdict.drivers.discovery import Driver
from clverdict.drivers.script import Pace, Script, Windows
from clverdict.drivers.warm import run_warm
from clverdict.drivers.worker import run_worker
from clverdict.trace import Stream

DEFAULT_TIMEOUT = 30.0
BUILD_FACTOR = 4
"""A build may take this many times as long as another call."""


@dataclass(frozen=True)
class Replay:
    pace: Pace = Pace.FREE
    last: int | None = None
    timeout: float = DEFAULT_TIMEOUT
    windows: Windows | None = None
    warm: bool = False
    """It may share its worker with earlier replays. That is faster, and proves less: see `drivers.warm`."""
    build_timeout: float | None = None
    """In place of a multiple of `timeout`."""

    def run(self, stream: Stream, driver: Driver, emit: Callable[[Record], None]) -> None:
        builds: dict[int, tuple[Includes, bytes | None]] = {}
        carried: list[Record] = []
        notes: deque[tuple[int, Record]] = deque()  # each with the number of the call that it follows
        failed, is_deliberate = {0}, False

        def watched() -> Iterator[Record]:
            nonlocal is_deliberate
            includes, latest = Includes(b"/"), 0
            for record, following in pairwise(chain(without_binaries(stream), [includes])):  # so the last is followed
                if isinstance(record, Includes):
                    includes = record
                elif isinstance(record, c.BuildProgram | c.CompileProgram) and includes.files:
                    builds[record.number] = includes, record.options
                elif isinstance(record, Opaque):
                    carried.append(record)
                elif isinstance(record, PassedOn | LeftRunning | Deliberate):
                    notes.append((latest, record))
                    is_deliberate |= isinstance(record, Deliberate)
                if isinstance(record, c.Call):
                    if isinstance(following, LeftRunning):
                        notes.append((latest, record))  # it may wait for ever, so it is not made again
                        continue
                    latest = record.number or latest
                # What an earlier replay's device declined says nothing of this one.
                if isinstance(record, c.Call) and record.status != 0 and not isinstance(following, Declined):
                    failed.add(record.number)
                yield record

        def feed(folder: Path) -> Iterator[Record]:
            script = Script(folder, self.pace, self.windows).calls(watched(), self.last)
            return (record for record in script if not isinstance(record, Deliberate))

        def emit_notes(up_to: int) -> None:
            while notes and notes[0][0] <= up_to:
                emit(notes.popleft()[1])

        def restored(record: Record) -> None:
            """Puts back the notes, and the options and includes in place of those that name our scratch folder."""
            number = record.number if isinstance(record, c.Call) else 0
            emit_notes(number - 1)
            if isinstance(record, c.BuildProgram | c.CompileProgram) and record.number in builds:
                includes, record.options = builds.pop(record.number)
                emit(includes)
            emit(record)
            emit_notes(number or -1)
            if not isinstance(record, c.Call) or record.number in failed or is_deliberate:
                return
            if record.status or (isinstance(record, c.SVMAlloc) and record.status == 0 and not record.result):
                emit(Declined(record.status))

        def seconds(unfinished: list[Record]) -> float:
            building = any(isinstance(record, c.Call) and record.role == "BUILD" for record in unfinished)
            return (self.build_timeout or self.timeout * BUILD_FACTOR) if building else self.timeout

        run = run_warm if self.warm else run_worker
        run(driver.library, driver.index_in_library, feed, restored, seconds)
        for record in (*(note for after, note in notes if self.last is None or after <= self.last), *carried):
            emit(record)

    def collect(self, stream: Stream, driver: Driver) -> list[Record]:
        records: list[Record] = []
        self.run(stream, driver, records.append)
        return records
