"""Other processes: starting a command, finding all that it starts, and ending them."""

import sys

if sys.platform == "win32":
    from clverdict.system.windows import processes as _side
else:
    from clverdict.system.posix import processes as _side

Family = _side.Family
"""A command and its descendants, even those whose parents have gone. Its `mark` is a variable and a value that only
their environments hold.

`start` takes the program that puts the shim into a new process, where one must. A command with an input of its own is
not the user's, so Ctrl-C does not reach it. `stop` kills these processes with their descendants, and on Windows the
whole family, of which none outlives us either. It spares a process that started us and is served by us."""
has_ended = _side.has_ended
details = _side.details
open_files = _side.open_files
"""Paths that lead to the files which a process has open, where the system tells."""
ask_to_end = _side.ask_to_end
kill = _side.kill
confined = _side.confined
"""Limits a child's bytes of memory and seconds of processor time. Its crash leaves no dump and opens no window."""
OUT_OF_TIME = _side.OUT_OF_TIME
"""The statuses with which such a child may end."""
start_apart = _side.start_apart
"""Starts a command on these descriptors for input and output. Ctrl-C does not reach it, and nobody waits for it."""
after_fork = _side.after_fork
"""Has this called in each child that is a copy of this process."""
