"""Our own standard streams and signals, set up so that neither can change a verdict or lose a report."""

import io
import os
import sys
import time
from typing import TYPE_CHECKING

from clverdict.system import console

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

ECHO_SECONDS = 0.25
"""Signals this close together are one: `timeout` signals its child, and then the whole group."""


class _Outlet(io.FileIO):
    """Once its reader has gone, it drops what is written."""

    is_unread = False

    def write(self, content: "ReadableBuffer", /) -> int:
        while not self.is_unread:
            try:
                return os.write(self.fileno(), content)
            except BlockingIOError:  # the application shares the stream, and may have changed its mode
                time.sleep(0.01)
            except OSError as error:
                if self.fileno() == 1 and not console.is_broken_pipe(error) and not self.isatty():
                    raise
                self.is_unread = True
        return memoryview(content).nbytes


_outlets: dict[int, _Outlet] = {}


def _text_stream(descriptor: int, given: object) -> io.TextIOWrapper:
    _outlets[descriptor] = outlet = _Outlet(descriptor, "wb", closefd=False)
    encoding = console.encoding(given.encoding) if isinstance(given, io.TextIOWrapper) else "utf-8"
    buffer, by_line = io.BufferedWriter(console.raw_console(descriptor) or outlet), descriptor == 2 or outlet.isatty()
    return io.TextIOWrapper(buffer, encoding, "backslashreplace", line_buffering=by_line)


def guard_streams() -> None:
    """A closed stream gets a stand-in, so that no file of ours takes its number. The application finds it closed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        continue
    os.close(descriptor)
    sys.stdout, sys.stderr = _text_stream(1, sys.stdout), _text_stream(2, sys.stderr)


def output_is_unread() -> bool:
    return 1 in _outlets and _outlets[1].is_unread


class _Interrupter:
    def __init__(self) -> None:
        self.deaf_until = 0.0

    def __call__(self, number: int, frame: object) -> None:
        if time.monotonic() >= self.deaf_until:
            self.deaf_until = time.monotonic() + ECHO_SECONDS
            raise KeyboardInterrupt


_interrupter = _Interrupter()


def catch_signals() -> None:
    """Each becomes a `KeyboardInterrupt`."""
    console.on_stop(_interrupter)


def put_off_signals(seconds: float) -> None:
    _interrupter.deaf_until = time.monotonic() + seconds
