"""Folders, and files that are no ordinary ones."""

import sys

if sys.platform == "win32":
    from clverdict.system.windows import files as _side
else:
    from clverdict.system.posix import files as _side

cache_home = _side.cache_home
"""Where programs keep their caches, by these environment variables."""
other_homes = _side.other_homes
"""Where else they keep files, by these environment variables."""
is_device = _side.is_device
"""Whether the path names a stream of ours or a device, whatever it looks like to `stat`."""
write_some = _side.write_some
"""Writes from the start of these pieces to a descriptor, and returns how many bytes it has written."""
short_name = _side.short_name
"""A name for the folder `target` under `cwd`, for a compiler that runs there. Where it can, it avoids spaces by making
`link`."""
quoted = _side.quoted
"""A word as the user would type it in a command."""
