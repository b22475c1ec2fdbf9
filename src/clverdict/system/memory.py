"""Memory in whole pages, and the C library that compiled code calls."""

import sys

if sys.platform == "win32":
    from clverdict.system.windows import memory as _side
else:
    from clverdict.system.posix import memory as _side

PAGE = 4096

allocate = _side.allocate
"""Zeros that begin at a page and live as long as any view of them. A page takes no memory until it is touched.
Raises OSError or OverflowError if the system refuses."""
zero = _side.zero
"""Gives back whole pages of an allocation, which read as zeros again."""
set_all_bits = _side.set_all_bits
"""Fills whole pages of an allocation with ones. Where the system can share such pages, they too take no memory."""
expect_use = _side.expect_use
"""All of these whole pages are about to be used, so they may as well come as huge ones, which fault far less often."""
c_library = _side.c_library
"""It has the functions of `<math.h>` too."""
