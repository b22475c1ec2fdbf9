"""From an address in the application's machine code to the lines of its source, by its debug information."""

import sys

if sys.platform == "win32":
    from clverdict.system.windows import host_lines as _side
else:
    from clverdict.system.posix import host_lines as _side

lines_before = _side.lines_before
"""Of the instruction that ends at this offset in a module, and then of the inlined calls that lead to it."""
