"""Runs a command with the shim as its only driver, and serves each of its processes on a thread."""

import os
import select
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from types import TracebackType
from typing import IO, Self

from clverdict.drivers.processes import kill_with_descendants
from clverdict.drivers.wire import Connection
from clverdict.errors import UserError
from clverdict.native import shim_path

PARTING_SECONDS = 2
Serve = Callable[[int, Connection], None]
"""Handles one process to its end. It gets the process's number, from 0."""


class Session:
    """A folder that only the user can enter, with the socket and the `.icd` files."""

    def __init__(self, serve: Serve, libraries: Sequence[str] | None) -> None:
        """With no `libraries`, the shim sends its calls to us instead of a driver."""
        self._serve, self._libraries = serve, libraries
        self._folder = tempfile.TemporaryDirectory(prefix="clverdict-")
        self.folder = Path(self._folder.name)
        self._threads: list[threading.Thread] = []
        self._pids: dict[threading.Thread, int] = {}
        self._failure: BaseException | None = None
        self.child: subprocess.Popen[bytes] | None = None
        self._listener = socket.socket(socket.AF_UNIX)
        directory = os.open(self.folder, os.O_PATH)
        self._listener.bind(f"/proc/self/fd/{directory}/socket")  # short, however long the folder's path is
        os.close(directory)
        self._listener.listen()

    def environment(self) -> dict[str, str]:
        for bits in (64, 32):  # a loader skips the one of the other width
            Path(self.folder, f"clverdict{bits}.icd").write_bytes(bytes(shim_path(bits)) + b"\n")
        dropped = ("OCL_ICD_FILENAMES", "OPENCL_VENDOR_PATH", "CLVERDICT_DRIVERS")
        variables = {name: value for name, value in os.environ.items() if name not in dropped}
        variables |= {
            "OCL_ICD_VENDORS": f"{self.folder}/",
            "CLVERDICT_SESSION": str(self.folder),
            "PYOPENCL_NO_CACHE": "1",  # a cached binary would hide the source
            "OPENCV_OPENCL_CACHE_ENABLE": "0",
        }
        if self._libraries is not None:
            variables["CLVERDICT_DRIVERS"] = "\n".join(self._libraries)
        return variables

    def start(
        self,
        command: Sequence[str],
        variables: dict[str, str] | None = None,
        stdin: int | None = None,
        stderr: IO[bytes] | None = None,
        cwd: Path | None = None,
    ) -> "subprocess.Popen[bytes]":
        environment = self.environment() | (variables or {})
        try:
            self.child = subprocess.Popen(
                command,
                env=environment,
                stdin=stdin,
                stderr=stderr,
                cwd=cwd,
                close_fds=False,
                process_group=None if stdin is None else 0,
            )
        except OSError as error:
            raise UserError(f"cannot run {command[0]}: {error.strerror}") from None
        return self.child

    def _run(self, index: int, connection: Connection) -> None:
        try:
            self._serve(index, connection)
        except BaseException as error:
            self._failure = self._failure or error
            self._stop_processes()

    def _accept(self) -> None:
        connection = Connection(self._listener.accept()[0])
        thread = threading.Thread(target=self._run, args=(len(self._threads), connection), daemon=True)
        self._threads.append(thread)
        self._pids[thread] = connection.pid
        thread.start()

    def wait(self) -> int:
        """Serves until the command and every process that connected have ended. Returns the command's status."""
        assert self.child
        child, (ended, ending) = self.child, socket.socketpair()

        def watch() -> None:
            with ending:
                child.wait()

        threading.Thread(target=watch, daemon=True).start()
        with ended:
            # A signal that another thread takes does not wake this one, and only this one runs its handler.
            while (ready := select.select([self._listener, ended], [], [], 0.2)[0]) != [ended]:
                if ready:
                    self._accept()
        for thread in self._threads:  # a process may outlive the command, and start others
            while thread.is_alive():
                thread.join(0.05)
                if select.select([self._listener], [], [], 0)[0]:
                    self._accept()
        if self._failure:
            raise self._failure
        return self.child.wait()

    def _stop_processes(self) -> None:
        pids = [pid for thread, pid in list(self._pids.items()) if thread.is_alive()]
        if self.child and self.child.returncode is None:
            pids.append(self.child.pid)
        kill_with_descendants(pids)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        with self._folder, self._listener:
            self._stop_processes()
            if self.child:
                self.child.wait()
            deadline = time.monotonic() + PARTING_SECONDS
            for thread in self._threads:
                thread.join(max(deadline - time.monotonic(), 0))
