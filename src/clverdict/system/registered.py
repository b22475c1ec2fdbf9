"""Where the system's ICD loader finds drivers. Nothing here loads one."""

import sys

if sys.platform == "win32":
    from clverdict.system.windows import registered as _side
else:
    from clverdict.system.posix import registered as _side

drivers = _side.drivers
"""In the loader's order, for 64 and 32 bits."""
where = _side.where
"""The place in which drivers register, in words."""
is_library = _side.is_library
"""Whether a file's name is that of a library."""
watched = _side.watched
"""The files and folders that change when a driver is installed or a device comes."""
VARIABLES = _side.VARIABLES
"""Those of the environment by which the loader finds other drivers."""
ADVICE = _side.ADVICE
"""For each pattern in the reason why a driver does not load, what to do."""
