import io
import os
import signal
import sys
from typing import NoReturn, TextIO

assert sys.platform != "win32"

KEYBOARD_SIGNALS, OTHER_STOP_SIGNALS = (signal.SIGINT,), (signal.SIGTERM, signal.SIGHUP)


def raw_console(descriptor: int) -> io.RawIOBase | None:
    return None


def encoding(chosen: str) -> str:
    return chosen


def is_broken_pipe(error: OSError) -> bool:
    return isinstance(error, BrokenPipeError)


def takes_escapes(stream: TextIO) -> bool:
    return stream.isatty()


def exit_at_once(status: int) -> NoReturn:
    os._exit(status)
