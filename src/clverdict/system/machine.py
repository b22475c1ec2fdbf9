"""What this machine is."""

import sys

if sys.platform == "win32":
    from clverdict.system.windows import machine as _side
else:
    from clverdict.system.posix import machine as _side

system_name = _side.system_name
"""With its version, as a vendor asks for it."""
processor_name = _side.processor_name
core_count = _side.core_count
"""Of those that this process may use."""
boot = _side.boot
"""Changes each time that the machine starts."""
