"""The source of a launch: its lines, and the statements that a user's LINE, FILE:LINE or FUNCTION stands for."""

import re
from collections.abc import Callable
from typing import NamedTuple

from clverdict.compiler.frontend import HEADERS
from clverdict.debugging import Mistake
from clverdict.findings.lines import source_lines
from clverdict.reference.inside.view import View
from clverdict.reference.launch.places import source_text

Origins = Callable[[str, int], tuple[str, int] | None]
"""From a source and a line of it, the user's own file and line, where they can be found."""


def lines_of(view: View, file: str) -> list[str]:
    text = source_text(view.request.executable, view.request.signature.name, file)
    return source_lines(text.removesuffix("\n").removesuffix("\r")) if text else []


def shown(file: str) -> str:
    return file.removeprefix(f"{HEADERS}/")


def place(file: str, line: int) -> str:
    return f"{shown(file)}:{line}" if file else f"line {line}"


def origin_of(view: View, line: int, origins: Origins) -> tuple[str, int] | None:
    return origins(source_text(view.request.executable, view.request.signature.name), line)


def full_place(view: View, file: str, line: int, origins: Origins) -> str:
    """With the user's own file and line too, which is how a report names it."""
    own = None if file else origin_of(view, line, origins)
    return place(file, line) + (f" ({own[0]}:{own[1]})" if own else "")


def program_of(view: View) -> int:
    return hash(view.request.executable.units[view.request.signature.unit].source.text)


class Spot(NamedTuple):
    """A line of one program, or the start of any function of a name."""

    file: str = ""
    line: int = 0
    program: int | None = None
    function: str = ""

    def _at_line(self, view: View) -> set[int]:
        """A line without code stands for the next with some, unless a function ends between them."""
        own = {number: one for number, one in view.statements.items() if one.file == self.file}
        if found := {number for number, one in own.items() if one.first[0] <= self.line <= one.last[0]}:
            return found
        following = min((one.first[0] for one in own.values() if one.first[0] > self.line), default=0)
        found = {number for number, one in own.items() if one.first[0] == following}
        functions = {own[number].activation for number in found}
        is_within = any(one.activation in functions and one.first[0] < self.line for one in own.values())
        return (
            found
            if is_within or "}" not in "".join(lines_of(view, self.file)[self.line - 1 : following - 1])
            else set()
        )

    def statements(self, view: View) -> set[int]:
        if not self.function:
            return self._at_line(view) if self.program == program_of(view) else set()
        firsts = {one.activation: number for number, one in reversed(view.statements.items())}
        return {number for own, number in firsts.items() if view.plan.activations[own].shown == self.function}


def _is_called(file: str, name: str) -> bool:
    return f"/{file}".replace("\\", "/").endswith("/" + name.replace("\\", "/").removeprefix("./").lstrip("/"))


def _in_file(view: View, name: str, line: int, origins: Origins) -> tuple[str, int]:
    """The file is one that the source includes, or the one that the source stands in."""
    files = {one.file for one in view.statements.values()}
    files.update(path for unit in view.request.executable.units for path, _ in unit.source.files)
    if included := sorted(file for file in files if file and _is_called(file, name)):
        return included[0], line
    own = ((at, origin_of(view, at, origins)) for at in sorted({one.first[0] for one in view.statements.values()}))
    near = [
        (abs(origin[1] - line), at + line - origin[1]) for at, origin in own if origin and _is_called(origin[0], name)
    ]
    if not near:
        raise Mistake(f"No line of kernel {view.request.signature.name} is known to come from {name}.")
    return "", max(min(near)[1], 0)


def spot_of(view: View, text: str, current: str, origins: Origins) -> Spot:
    """A bare line is one of the source as the program passed it, or if the kernel has no code there, of `current`."""
    if text.isidentifier():
        return Spot(function=text)
    if not (found := re.fullmatch(r"(?:(.+):)?([0-9]{1,9})", text)):
        raise Mistake("A place is LINE, FILE:LINE or FUNCTION.")
    own = "" if any(not one.file for one in view.statements.values()) else current
    file, line = _in_file(view, found[1].strip("\"'"), int(found[2]), origins) if found[1] else (own, int(found[2]))
    count = len(lines_of(view, file))
    if not line or 0 < count < line:
        raise Mistake(f"There is no {place(file, line)}: the source has {count} lines.")
    return Spot(file, line, program_of(view))
