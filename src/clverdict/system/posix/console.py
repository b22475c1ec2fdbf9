import io
import os
import signal
import sys
from typing import IO, Any, NoReturn

assert sys.platform != "win32"

KEYBOARD_SIGNALS, OTHER_STOP_SIGNALS = (signal.SIGINT,), (signal.SIGTERM, signal.SIGHUP)


def raw_console(descriptor: int) -> io.RawIOBase | None:
    return None


def encoding(chosen: str) -> str:
    return chosen


def is_broken_pipe(error: OSError) -> bool:
    return isinstance(error, BrokenPipeError)


def is_terminal(stream: IO[Any]) -> bool:
    return stream.isatty()


takes_escapes = is_terminal


def exit_at_once(status: int) -> NoReturn:
    os._exit(status)
