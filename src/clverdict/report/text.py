"""Findings as a compiler prints errors."""

import io
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TextIO

from clverdict.findings import RULES, Outcome, Verdict
from clverdict.report.results import Place, Report, WordedFinding
from clverdict.report.words.words import counted
from clverdict.system import console, files

COLOURS = {"error": "1;31", "warning": "1;33", "note": "1;36", "margin": "34", "strong": "1"}
COLOURS |= {"clean": "1;32", "program-fault": "1;31", "driver-fault": "1;35", "inconclusive": "1;33"}
MEANINGS: dict[Verdict, str] = {
    "clean": "no fault found",
    "program-fault": "the program breaks a rule",
    "driver-fault": "the program is valid, and the driver is wrong",
    "inconclusive": "something could not be judged",
}
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
MAX_LINE = 160


def printable(text: str) -> str:
    """A trace's text must not steer the terminal."""
    return CONTROL.sub("\N{REPLACEMENT CHARACTER}", text.encode(errors="replace").decode())


def source_lines(source: str) -> list[str]:
    """As the compiler counts them."""
    return re.split(r"\r\n|\n|\r", source)


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def _share(part: int, whole: int) -> str:
    """Rounded down, so that only all of it is 100%."""
    return f"{1000 * part // whole / 10:g}%"


def covered(report: Report) -> str:
    """The end of the verdict's line: what was judged, and what was not."""
    if not (coverage := report.coverage) or not (coverage.launches or coverage.transfers):
        return ""
    kernels = counted(len(coverage.kernels), "kernel")
    launches = f"{coverage.launches_judged:,} of {coverage.launches:,} launches judged in {kernels}"
    parts = [launches if coverage.launches else f"{counted(coverage.transfers, 'transfer')} and no launch"]
    if coverage.bytes:
        parts.append(f"{_share(coverage.bytes_compared, coverage.bytes)} of {coverage.bytes:,} bytes compared")
    if left_open := sorted({one.kernel for one in report.findings if one.outcome is Outcome.OPEN and one.kernel}):
        parts.append(f"results left open in {' and '.join(left_open)}")
    if report.hidden:
        parts.append(f"{counted(report.hidden, 'finding')} hidden")
    return "; " + ", ".join(parts)


class Terminal:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._interactive = console.takes_escapes(stream) and os.environ.get("TERM") != "dumb"
        self._colour = self._interactive and not os.environ.get("NO_COLOR")
        self._status_shown = False

    def paint(self, text: str, role: str) -> str:
        return f"\x1b[{COLOURS[role]}m{text}\x1b[0m" if self._colour else text

    def progress(self, message: str) -> None:
        """One line that each message replaces. A pipe gets none of it."""
        if self._interactive and (message or self._status_shown):
            self._stream.write("\r\x1b[K" + printable(message)[: shutil.get_terminal_size().columns - 1])
            self._stream.flush()
            self._status_shown = bool(message)

    def write(self, *lines: str) -> None:
        self.progress("")
        self._stream.write("".join(line + "\n" for line in lines))
        self._stream.flush()

    def _excerpt(self, place: Place, kernel: str | None, severity: str) -> Iterator[str]:
        within = f"kernel {kernel}" if kernel else "the source"
        where = f"{place.file}:{place.line}" if place.file else f"{within}, line {place.line}"
        yield f"  {self.paint('-->', 'margin')} {printable(where)}" + (
            f" ({place.label})" if place.label and (place.host or not place.text) else ""
        )
        if place.text:
            start = max(place.column - MAX_LINE // 2, 0) if len(place.text) > MAX_LINE else 0
            text = printable(place.text[start : start + MAX_LINE])
            yield f"{self.paint(f'{place.line:5} |', 'margin')} {text.expandtabs(4)}"
            if not place.host:
                indent = " " * len(text[: max(place.column - 1 - start, 0)].expandtabs(4))
                pointer = self.paint(f"^ {printable(place.label)}".rstrip(), severity)
                yield f"{self.paint('      |', 'margin')} {indent}{pointer}"

    def lines_of(self, finding: WordedFinding) -> Iterator[str]:
        count = f" ({finding.count:,} times)" if finding.count > 1 else ""
        heading = self.paint(f"{finding.severity}[{finding.rule}]", finding.severity)
        yield f"{heading}: {self.paint(printable(finding.message), 'strong')}{count}"
        for place in finding.places:
            yield from self._excerpt(place, finding.kernel, finding.severity)
        yield from (f"    {printable(line)}" for line in finding.details)
        brief = finding.rule == "leak" or finding.blame == "nobody"
        notes = {"driver": finding.driver, "feature": finding.feature} | (
            {} if brief else {"rule": finding.spec, "fix": finding.fix if finding.blame == "program" else ""}
        )
        yield from (f"  {self.paint('=', 'margin')} {name}: {printable(text)}" for name, text in notes.items() if text)

    def report(self, report: Report) -> None:
        for finding in report.findings:
            self.write(*self.lines_of(finding), "")
        for rows_of_table in filter(None, (report.families, report.features)):
            for driver, own in groupby(rows_of_table, key=lambda row: row["driver"]):
                cells = [list(map(str, row.values()))[1:] for row in own]
                self.write(
                    printable(str(driver)),
                    *(printable(f"  {line}") for line in table([list(rows_of_table[0])[1:], *cells])),
                    "",
                )
        if len(report.drivers) > 1:
            named = len({row.trace for row in report.drivers}) > 1
            rows = [(*[row.trace][:named], row.driver, row.verdict, row.summary) for row in report.drivers]
            self.write(*map(printable, table([(*["trace"][:named], "driver", "verdict", ""), *rows])), "")
        if report.bundle:
            self.write(
                *(f"trigger: {printable(one)}" for one in report.triggers),
                *(f"workaround: {printable(one)}" for one in report.workarounds),
            )
            self.write(f"report: {os.path.join(report.bundle, 'report.md')}")
        verdict = report.verdict
        on = f" on {printable(report.drivers[0].driver)}" if len(report.drivers) == 1 and verdict == "clean" else ""
        self.write(f"verdict: {self.paint(verdict, verdict)} ({MEANINGS[verdict]}{on}){printable(covered(report))}")
        only_builds = all(
            one.rule in ("build-error", "app-failed") for one in report.findings if one.severity == "error"
        )
        if report.trace and verdict.endswith("fault") and not only_builds:
            self.write(f"next: clverdict reduce {files.quoted(report.trace)} -o report")
        elif report.trace:
            self.write(f"trace: {report.trace}")

    def explain(self, name: str) -> None:
        rule = RULES[name]
        whose = {"program": "the program's fault", "driver": "the driver's fault", "nobody": "nobody's fault"}
        parts = (rule.summary, rule.edges, rule.fix and f"Fix: {rule.fix}", rule.spec and f"Specification: {rule.spec}")
        self.write(f"{self.paint(name, 'strong')}: {whose[rule.blame]}", *(f"\n{part}" for part in parts if part))


def plain(findings: Sequence[WordedFinding]) -> str:
    """As a pipe gets them."""
    terminal = Terminal(io.StringIO())
    return "\n\n".join("\n".join(terminal.lines_of(finding)) for finding in findings)
