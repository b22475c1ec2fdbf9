"""The streams of bytes between the shims and us: sockets in a session's folder, or a pipe named after it."""

import sys

if sys.platform == "win32":
    from clverdict.system.windows import links as _side
else:
    from clverdict.system.posix import links as _side

Listener = _side.Listener
"""`attend` waits at most so long for a new process or a `wake`, and says whether anything happened."""
Link = _side.Link
"""One process's stream. `receive` returns 0 at its end and None after a quiet spell, `fill` returns less than it has
room for only at the end, and `send` raises ConnectionError there.

An application may close a socket of ours and live on. It then still `holds` the file of its shared block, and the
stream will `resume` once the shim has opened another."""
