"""All that depends on the operating system.

Each module here is one typed interface, and has its two sides under the same name in `posix` and `windows`. Nothing
outside this package makes a call that only one system has; `pyproject.toml` bans those, and mypy checks both platforms.
Paths and exit statuses in a trace may be the other system's: `api.paths` and `endings` read those.
"""

import sys

NAME = {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")
"""As fault lists spell it."""
