"""Build options, as drivers split them."""

import re
import shlex
from collections.abc import Iterable

from clverdict.api import paths

_FOLDER = re.compile(rb'(?<!\S)-I\s*(?:"[^"]*"|\S+)|(?<==)(?:"[A-Za-z]:\\[^"]*"|[A-Za-z]:\\\S*)')
_SEPARATOR = re.compile(rb'\\[^\s"]|[.:]\\')


def with_forward_slashes(options: bytes | None) -> bytes:
    """In the name of a Windows folder, a backslash escapes nothing."""
    return _FOLDER.sub(lambda one: one[0].replace(b"\\", b"/") if _SEPARATOR.search(one[0]) else one[0], options or b"")


def split_options(options: bytes | None) -> list[str]:
    """Raises ValueError for an unclosed quotation mark."""
    lexer = shlex.shlex(paths.decode(with_forward_slashes(options)), posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.quotes = True, "", '"'
    return list(lexer)


def join_options(words: Iterable[str]) -> bytes:
    """What `split_options` takes apart into these words. Drivers differ on quotes, so only spaces get them."""
    escaped = (re.sub(r'["\\]', r"\\\g<0>", word) for word in words)
    return paths.encode(" ".join(word if re.fullmatch(r"[^ \t\r\n]+", word) else f'"{word}"' for word in escaped))
