"""From a site in compiled code to places in the source."""

from functools import lru_cache

from clverdict import findings
from clverdict.api import paths
from clverdict.compiler.frontend import HEADERS
from clverdict.compiler.plan import Frame, Site
from clverdict.compiler.program import Executable
from clverdict.findings import Facts, Finding, Severity, Trail
from clverdict.findings.lines import source_lines, stretches


@lru_cache(maxsize=32)
def source_text(executable: Executable, kernel: str, file: str = "") -> str:
    own = executable.units[executable.signature(kernel).unit].source
    files = {paths.same_file(path): text for unit in executable.units for path, text in unit.source.files}
    return (files.get(paths.same_file(file), b"") if file else own.text).decode("utf-8-sig", errors="replace")


@lru_cache(maxsize=32)
def _lines(executable: Executable, kernel: str, file: str) -> list[str]:
    """Kept, since a warning is found anew in each launch."""
    return source_lines(source_text(executable, kernel, file))


def _as_passed(frame: Frame, source: str) -> Frame:
    """The compiler obeys `#line` only in a source that asks for `__LINE__`. This undoes that."""
    file, line, column = frame
    for stretch in stretches(source) if "__LINE__" in source else ():
        is_same = paths.same_file(file).endswith(paths.same_file(stretch.file)) if stretch.file else not file
        if is_same and line - stretch.shift in stretch.lines:
            return "", line - stretch.shift, column
    return frame


def trail_of(executable: Executable, kernel: str, site: Site) -> Trail:
    found, source = [], source_text(executable, kernel)
    for depth, (file, line, column) in enumerate(_as_passed(frame, source) for frame in site.stack if frame[1]):
        lines = (
            _lines(executable, kernel, file)
            if file or len(executable.units) == 1 or depth == len(site.stack) - 1
            else []
        )
        text = lines[line - 1] if line <= len(lines) else ""
        column = len(text.encode()[: max(column - 1, 0)].decode(errors="ignore")) + 1 if text and column else column
        found.append(findings.Site(file.removeprefix(HEADERS + "/"), line, column, text))
    return tuple(found)


def finding_at(
    facts: Facts, executable: Executable, kernel: str, *ends: Trail, severity: Severity = "error"
) -> Finding:
    return Finding(facts, severity, kernel=kernel, ends=ends, source=source_text(executable, kernel))
