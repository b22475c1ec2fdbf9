"""Lines of kernel source: what `#line` calls them, and what stays of one when it is moved or generated anew."""

import re
from functools import lru_cache
from typing import NamedTuple

_BREAK = re.compile(r"\r\n|\n|\r")
_COMMENT = re.compile(r"//.*|/\*.*?(?:\*/|$)")
_DIRECTIVE = re.compile(r'\ufeff?[ \t]*#[ \t]*(?:line[ \t]+)?(\d+)(?:[ \t]+"((?:\\.|[^"\\])*)")?')


def source_lines(source: str) -> list[str]:
    """As the compiler counts them."""
    return _BREAK.split(source)


def code_of(line: str) -> str:
    """Without comments and white space."""
    return "".join(_COMMENT.sub("", line).split())


def shape_of(line: str) -> str:
    """Equal for the copies of an unrolled statement, and for one that is generated with other sizes or precision."""
    return re.sub(r"0[xX][\da-fA-F]+|[\d.]*\d[\d.]*[fFuUlL]*|double|float|half", "", code_of(line))


class Stretch(NamedTuple):
    """The lines that one `#line` renumbers."""

    lines: range
    """In the source as the program passed it."""
    file: str
    """Empty if no directive so far has named one."""
    shift: int


@lru_cache(maxsize=32)
def stretches(source: str) -> list[Stretch]:
    """Those of a source. `#if` is not followed."""
    lines, file, found = source_lines(source), "", list[Stretch]()
    for number, line in enumerate(lines, 1):
        if directive := _DIRECTIVE.match(line):
            if found:
                found[-1] = found[-1]._replace(lines=range(found[-1].lines.start, number))
            file = re.sub(r'\\([\\"])', r"\1", directive[2] or "") or file
            found.append(Stretch(range(number + 1, len(lines) + 1), file, int(directive[1]) - number - 1))
    return found
