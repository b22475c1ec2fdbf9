"""The process at the other end of `sidecar.py`."""

import contextlib
import json
import os
import sys
import threading
import traceback

import msgspec

from clverdict.drivers.wire import Connection
from clverdict.errors import UserError
from clverdict.findings import Finding
from clverdict.findings.facts.gaps import OwnFailure
from clverdict.jobs.check import Checker
from clverdict.jobs.sidecar import Message
from clverdict.report.words import worded
from clverdict.settings import Settings
from clverdict.system import console
from clverdict.system.processes import has_ended

DEVICE_CHOICES = ("PYOPENCL_CTX", "PYOPENCL_TEST")
"""They name a device of the user's, and there is only the reference."""


class _Checker(Checker):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._serving: dict[threading.Thread, int] = {}
        self._failures: list[Finding] = []

    def serve(self, index: int, connection: Connection) -> None:
        """A failure of ours is a finding, since the session would answer it by killing the whole suite."""
        self._serving[threading.current_thread()] = connection.pid
        try:
            super().serve(index, connection)
        except Exception:
            self._failures.append(Finding(OwnFailure(traceback.format_exc())))
        finally:
            del self._serving[threading.current_thread()]

    def message(self) -> Message:
        for thread, pid in list(self._serving.items()):
            while thread.is_alive() and has_ended(pid):  # its last calls may not have run yet
                thread.join(0.1)
        for server in list(self.servers.values()):
            server.p.executor.retry_stuck()  # or the next test to launch one would pass unchecked
        failures, self._failures = self._failures, []
        findings = [worded(finding) for finding in (*self.findings(), *failures)]
        return Message(findings=findings, calls=sum(one.calls for one in list(self.servers.values())))


def _send(message: Message) -> None:
    line = json.dumps(msgspec.to_builtins(message), ensure_ascii=False)
    sys.stdout.buffer.write(line.encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()


def main(settings: Settings) -> None:
    try:
        checker = _Checker(settings)
    except (UserError, OSError) as error:
        return _send(Message(problem=str(error)))
    with checker.session as session, contextlib.suppress(BrokenPipeError):
        wanted = {name: value for name, value in session.environment().items() if name not in DEVICE_CHOICES}
        changed = (name for name in {*wanted, *os.environ} if wanted.get(name) != os.environ.get(name))
        threading.Thread(target=session.serve_for_ever, daemon=True).start()
        _send(Message(variables={name: wanted.get(name) for name in changed}))
        for _ in sys.stdin.buffer:
            _send(checker.message())


if __name__ == "__main__":
    main(msgspec.json.decode(sys.argv[1], type=Settings))
    console.exit_at_once(0)
