"""How the shim gets into a process: as the only driver of its loader, or on Windows in the loader's place."""

import sys

if sys.platform == "win32":
    from clverdict.system.windows import shims as _side
else:
    from clverdict.system.posix import shims as _side

environment = _side.environment
"""Ours, changed so that a process finds these shims. It may need files in the folder."""
load_here = _side.load_here
"""For a process that had started before its environment was changed."""
platform_functions = _side.platform_functions
"""Its clGetPlatformIDs and clGetPlatformInfo, if this process has the shim."""
