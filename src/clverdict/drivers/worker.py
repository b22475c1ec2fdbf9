"""Runs the replay worker on one driver."""

import contextlib
import os
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, NamedTuple

from clverdict.api.parameters import Record
from clverdict.api.records import Ended
from clverdict.drivers.recording import Recorder
from clverdict.drivers.session import Session
from clverdict.drivers.wire import Connection, frame
from clverdict.native import worker_path
from clverdict.system import console

LOAD_SECONDS = 30.0


class Library(NamedTuple):
    name: str
    """As an `.icd` file gives it."""
    bits: int = 64
    switches: tuple[tuple[str, str], ...] = ()
    """Variables of the environment that it is loaded with."""


def variables_for(library: Library) -> dict[str, str]:
    """What a process needs in its environment to use it. Rusticl lists no device unless asked to."""
    return {"RUSTICL_ENABLE": os.environ.get("RUSTICL_ENABLE", "llvmpipe"), "LP_CL": "1", **dict(library.switches)}


def _give(pipe: IO[bytes], record: Record) -> bool:
    """False once the worker has ended."""
    try:
        pipe.write(frame(record))
        pipe.flush()  # the next record may depend on what this call gives
    except OSError as error:
        if console.is_broken_pipe(error):
            return False
        raise
    return True


def run_worker(
    library: Library,
    device: int | None,
    feed: Callable[[Path], Iterable[Record]],
    emit: Callable[[Record], None],
    seconds: Callable[[list[Record]], float],
) -> str:
    """Makes the calls that `feed` yields, given a scratch folder, and emits their recording.

    `seconds` says how long the unfinished records may take. Returns what the driver wrote to standard error.
    """
    recorder = Recorder(emit)
    failures: list[BaseException] = []

    def give_up_loading() -> None:
        recorder.stalled = loading.interval
        worker.kill()

    def serve(_: int, connection: Connection) -> None:
        loading.cancel()
        recorder.run(connection, lambda quiet: not recorder.open or quiet < seconds(recorder.unfinished))

    with Session(serve, [library.name]) as session, tempfile.TemporaryFile() as errors:
        scratch = session.folder / "files"
        scratch.mkdir()
        command = [str(worker_path(library.bits)), *([] if device is None else [str(device)])]
        worker = session.start(command, variables_for(library), stdin=subprocess.PIPE, stderr=errors, cwd=scratch)

        def write() -> None:
            assert worker.stdin
            try:
                for record in feed(scratch):
                    if not _give(worker.stdin, record):
                        break
            except BaseException as error:
                failures.append(error)
            with contextlib.suppress(OSError):  # nothing is left to write, unless the worker has ended
                worker.stdin.close()

        writer = threading.Thread(target=write, daemon=True)
        writer.start()
        loading = threading.Timer(max(seconds([]), LOAD_SECONDS), give_up_loading)
        loading.daemon = True
        loading.start()
        try:
            status = session.wait()
        finally:
            loading.cancel()
        emit(Ended(status, recorder.stalled))  # which `feed` may wait for too
        writer.join()
        if failures:
            raise failures[0]
        errors.seek(0)
        return errors.read(1 << 16).decode(errors="replace")
