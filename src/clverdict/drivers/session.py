"""Runs a command with the shim as its only driver, and serves each of its processes on a thread.

No process that could reach the shim is passed over in silence: it is served to its end, or `Ending` names it. One that
is started with an environment of its own reaches the installed drivers, and we know nothing of it.
"""

import contextlib
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from types import TracebackType
from typing import IO, NamedTuple, NoReturn, Self

from clverdict.api.records import Opaque
from clverdict.drivers.wire import Connection
from clverdict.errors import UserError
from clverdict.native import AGAINST_CACHES, enter_path, shim_path
from clverdict.system import processes, shims
from clverdict.system.common import Member
from clverdict.system.links import Link, Listener

PARTING_SECONDS = 2
SAME_SIGNAL_SECONDS = 0.3
"""An interrupt often reaches the application too. It gets this long to end before it gets one from us."""
DAEMON_SECONDS = 10.0
TICK_SECONDS = 0.2
"""A signal that another thread takes does not wake the main one, and only that one runs the handler."""
NOT_CONNECTED = "a process loaded OpenCL, but could not connect to clverdict"
BYPASSED = "a process loaded a driver by itself, as with a loader that is linked in, so its calls were not seen"
_MARKS = {"lost": NOT_CONNECTED, "bypassed": BYPASSED}
"""What a shim may leave in the session's folder: see `native/runtime/stage.h`."""
Serve = Callable[[int, Connection], None]
"""Handles one process to its end. It gets the process's number, from 0."""


class Ending(NamedTuple):
    status: int | None
    """The command's, or minus the signal that killed it. None if we were interrupted."""
    lost: list[Opaque]
    """The processes that were not served."""


class Session:
    """A folder that only the user can enter, through which the shims find us."""

    def __init__(
        self,
        serve: Serve,
        libraries: Sequence[str] | None,
        mark: str = "",
        as_gpu: bool = False,
        variables: dict[str, str] | None = None,
    ) -> None:
        """With no `libraries`, the shim sends its calls to us instead of a driver. `binaries` explains `mark`."""
        self._serve, self._libraries, self._mark, self._as_gpu = serve, libraries, mark, as_gpu
        self._variables = variables or {}
        self._folder = tempfile.TemporaryDirectory(prefix="clverdict-", ignore_cleanup_errors=True)
        self.folder = Path(self._folder.name)
        self._pids: dict[threading.Thread, int] = {}
        """Of the processes that are being served."""
        self.served = 0
        self._failure: BaseException | None = None
        self.child: subprocess.Popen[bytes] | None = None
        self._family = processes.Family(("CLVERDICT_SESSION", str(self.folder)))
        self._listener = Listener(self.folder, self._admit)

    def environment(self) -> dict[str, str]:
        variables = shims.environment(self.folder, {bits: shim_path(bits) for bits in (64, 32)})
        for name in ("CLVERDICT_DRIVERS", "CLVERDICT_AS_GPU"):
            variables.pop(name, None)
        variables |= {"CLVERDICT_SESSION": str(self.folder), "CLVERDICT_MARK": self._mark, **AGAINST_CACHES}
        if self._libraries is not None:
            variables["CLVERDICT_DRIVERS"] = "\n".join(self._libraries)
        else:  # oneAPI's own list admits only Intel's devices, and Level Zero would come before OpenCL
            variables["SYCL_DEVICE_ALLOWLIST"] = "BackendName:opencl"
        if self._as_gpu:
            variables["CLVERDICT_AS_GPU"] = "1"
        return variables | self._variables

    def start(
        self,
        command: Sequence[str],
        variables: dict[str, str] | None = None,
        stdin: int | None = None,
        stderr: IO[bytes] | None = None,
        cwd: Path | None = None,
        enter: Path | None = None,
    ) -> "subprocess.Popen[bytes]":
        environment = self.environment() | (variables or {})
        try:
            self.child = self._family.start(command, environment, stdin, stderr=stderr, cwd=cwd, enter=enter)
        except OSError as error:
            raise UserError(f"cannot run {command[0]}: {error.strerror}") from None
        threading.Thread(target=self._reap, args=(self.child,), daemon=True).start()
        return self.child

    def _reap(self, child: "subprocess.Popen[bytes]") -> None:
        child.wait()
        self._listener.wake()

    def _run(self, index: int, connection: Connection) -> None:
        try:
            self._serve(index, connection)
        except BaseException as error:
            self._failure = self._failure or error
            self._stop_processes()
        finally:
            del self._pids[threading.current_thread()]
            self._listener.wake()

    def _admit(self, link: Link) -> None:
        thread = threading.Thread(target=self._run, args=(self.served, Connection(link, self.folder)), daemon=True)
        self.served += 1
        self._pids[thread] = link.pid
        thread.start()

    def serve_for_ever(self) -> NoReturn:
        """For processes that another one starts, with our `environment`."""
        while True:
            self._listener.attend(TICK_SECONDS)

    def wait(self, on_tick: Callable[[], None] = lambda: None) -> int:
        """Serves until the command and every process that connected have ended. Returns the command's status."""
        assert self.child
        while True:
            is_busy = self.child.returncode is None or bool(self._pids)
            if not self._listener.attend(TICK_SECONDS if is_busy else 0) and not is_busy:
                break
            on_tick()
        if self._failure:
            raise self._failure
        return self.child.wait()

    def _outlast(self, seconds: float, on_tick: Callable[[], None]) -> list[Member]:
        """Once the command has ended: serves what it left running. Returns those that sat out `seconds` unserved."""
        idle_since = time.monotonic()
        while True:
            served, left = self.served, self._family.members()
            self._listener.attend(TICK_SECONDS / 4 if left else 0)
            self.wait(on_tick)
            suspects = list(filter(self._family.may_use_opencl, left))
            if self.served > served:
                idle_since = time.monotonic()
            elif not left or time.monotonic() - idle_since >= (seconds if suspects else min(seconds, DAEMON_SECONDS)):
                return suspects

    def _living(self) -> list[int]:
        pids = set(self._pids.copy().values())
        if self.child and self.child.returncode is None:
            pids.add(self.child.pid)
        return [pid for pid in pids if not processes.has_ended(pid)]

    def _everyone(self) -> set[int]:
        return {*self._living(), *(one.pid for one in self._family.members())}

    def _end_gently(self) -> None:
        """Lets the application save its own work."""
        for seconds, end in ((SAME_SIGNAL_SECONDS, processes.ask_to_end), (PARTING_SECONDS, processes.kill)):
            deadline = time.monotonic() + seconds
            while (pids := self._everyone()) and time.monotonic() < deadline:
                self._listener.attend(TICK_SECONDS / 10)
            end(pids)

    def run(self, command: Sequence[str], seconds: float, on_tick: Callable[[], None] = lambda: None) -> Ending:
        """Serves the command and all that it starts. An interrupt ends them, and is no error.

        What outlives the command has `seconds` to end or to connect. `on_tick` is called a few times a second.
        """
        self.start(command, enter=enter_path())
        try:
            status, left = self.wait(on_tick), self._outlast(seconds, on_tick)
        except KeyboardInterrupt:
            with contextlib.suppress(KeyboardInterrupt):
                self._end_gently()
            return Ending(None, [])
        lost = [
            Opaque(f"{one.name} (process {one.pid}) still ran {seconds:g} s (--timeout) after the command had ended")
            for one in left
        ]
        lost += [Opaque(reason) for mark, reason in _MARKS.items() if (self.folder / mark).exists()]
        return Ending(status, lost)

    def _stop_processes(self) -> None:
        self._family.stop(self._living())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        with self._folder, contextlib.closing(self._listener), contextlib.closing(self._family):
            self._stop_processes()
            if self.child:
                self.child.wait()
            deadline = time.monotonic() + PARTING_SECONDS
            for thread in self._pids.copy():
                thread.join(max(deadline - time.monotonic(), 0))
