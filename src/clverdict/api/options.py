"""Build options, as drivers split them."""

import os
import shlex


def split_options(options: bytes | None) -> list[str]:
    """Raises ValueError for an unclosed quotation mark."""
    lexer = shlex.shlex(os.fsdecode(options or b""), posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.quotes = True, "", '"'
    return list(lexer)
