"""From a site in compiled code to places in the source."""

import os
import re

from clverdict.compiler.frontend import HEADERS
from clverdict.compiler.plan import Site
from clverdict.compiler.program import Executable
from clverdict.findings import Finding, Place
from clverdict.findings.results import Severity

LINE_BREAK = re.compile(r"\r\n|\n|\r")


def source_text(executable: Executable, kernel: str, file: str = "") -> str:
    own = executable.units[executable.signature(kernel).unit].source
    files = {os.path.normpath(path): text for unit in executable.units for path, text in unit.source.files}
    return (files.get(os.path.normpath(file), b"") if file else own.text).decode("utf-8-sig", errors="replace")


def places_of(executable: Executable, kernel: str, site: Site, label: str) -> list[Place]:
    found = []
    for depth, (file, line, column) in enumerate(frame for frame in site.stack if frame[1]):
        lines = (
            LINE_BREAK.split(source_text(executable, kernel, file))
            if file or len(executable.units) == 1 or depth == len(site.stack) - 1
            else []
        )
        text = lines[line - 1] if line <= len(lines) else ""
        column = len(text.encode()[: max(column - 1, 0)].decode(errors="ignore")) + 1 if text and column else column
        found.append(
            Place("called from here" if depth else label, file.removeprefix(HEADERS + "/"), line, column, text)
        )
    return found


def _line(places: list[Place]) -> list[int]:
    """Of the innermost place in the source as the program passed it."""
    return [place.line for place in places if not place.file][:1] or [place.line for place in places[:1]]


def finding_at(
    rule: str, message: str, executable: Executable, kernel: str, *ends: list[Place], severity: Severity = "error"
) -> Finding:
    lines = [line for end in ends for line in _line(end)]
    places = [place for end in ends for place in end]
    related = [place.line for place in places if not place.file and place.line not in lines[:1]]
    finding = Finding(rule=rule, message=message, severity=severity, kernel=kernel, places=places)
    finding.line, finding.related_lines = next(iter(lines), None), list(dict.fromkeys(related))
    finding.source = source_text(executable, kernel)
    return finding
