"""The reference for a process that is already running, such as pytest.

It has a process of its own, because the caller may hold the interpreter's lock during an OpenCL call. The two exchange
lines of JSON. It ends when the caller does, since objects are still released while the interpreter shuts down.
"""

import ctypes
import os
import sys
from functools import cache

import msgspec

from clverdict.errors import UserError
from clverdict.native import shim_path
from clverdict.report.results import WordedFinding
from clverdict.settings import Settings
from clverdict.system import processes, shims

PLATFORM_NAME = 0x902
SHIM = shim_path(8 * ctypes.sizeof(ctypes.c_void_p))


class Message(msgspec.Struct):
    variables: dict[str, str | None] = {}
    """What to change in the environment. None removes a variable."""
    findings: list[WordedFinding] = []
    calls: int = 0
    problem: str = ""


def _catch_up() -> int:
    """The shim posts launches without waiting. A query's answer comes only after all of those have run.

    Returns how many calls it has made.
    """
    if not (functions := shims.platform_functions(SHIM)):
        return 0  # this process has not used OpenCL
    (list_platforms, query), platform = functions, ctypes.c_void_p()
    if list_platforms(1, ctypes.byref(platform), None):
        return 0
    query(platform, PLATFORM_NAME, ctypes.c_size_t(0), None, ctypes.byref(ctypes.c_size_t()))
    return 1


class Sidecar:
    def __init__(self, settings: bytes) -> None:
        (its_input, self._requests), (replies, its_output) = os.pipe(), os.pipe()
        command = [sys.executable, "-P", "-m", "clverdict.jobs.sidecar_main", settings.decode()]
        processes.start_apart(command, its_input, its_output)
        os.close(its_input)
        os.close(its_output)
        self._replies = os.fdopen(replies, "rb", closefd=False)
        self.variables = self._receive().variables
        self.calls = self._own_calls = 0

    def attach(self) -> None:
        """Once the environment has the `variables`."""
        shims.load_here(SHIM)

    def _receive(self) -> Message:
        line = self._replies.readline()
        message = msgspec.json.decode(line, type=Message) if line else Message(problem="the reference has died")
        if message.problem:
            raise UserError(message.problem)
        return message

    def take(self) -> list[WordedFinding]:
        """The findings since the last time, with those of all the work that has been enqueued."""
        self._own_calls += _catch_up()
        try:
            os.write(self._requests, b"\n")
        except OSError:
            raise UserError("the reference has died") from None
        message = self._receive()
        self.calls = message.calls - self._own_calls
        return message.findings


_started = cache(Sidecar)


def start(settings: Settings) -> Sidecar:
    """A process stays connected to its first sidecar, so a second run with the same limits gets the same one."""
    return _started(
        msgspec.json.encode(
            Settings(timeout=settings.timeout, like=settings.like, limits=settings.limits, lock_step=settings.lock_step)
        )
    )
