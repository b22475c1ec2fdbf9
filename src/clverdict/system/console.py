"""Our own standard streams, the signals that stop us, and our exit."""

import signal
import sys
from collections.abc import Callable

if sys.platform == "win32":
    from clverdict.system.windows import console as _side
else:
    from clverdict.system.posix import console as _side

raw_console = _side.raw_console
"""A stream for this descriptor, if it is a console that does not take bytes as a file does."""
encoding = _side.encoding
"""For a standard stream, given the one that Python chose."""
is_broken_pipe = _side.is_broken_pipe
is_terminal = _side.is_terminal
takes_escapes = _side.takes_escapes
"""Whether the stream is a terminal that obeys the codes for colours and for erasing a line."""
exit_at_once = _side.exit_at_once
"""With any status that a process may have had here."""


def on_stop(handler: Callable[[int, object], None]) -> None:
    """Handles each signal that asks us to stop, unless it is ignored, as one is under `nohup`."""
    for number in (*_side.KEYBOARD_SIGNALS, *_side.OTHER_STOP_SIGNALS):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


def ignore_interrupts() -> None:
    """For a helper, whose parent answers the keyboard."""
    for number in _side.KEYBOARD_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
