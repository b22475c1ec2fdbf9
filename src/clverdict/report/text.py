"""Findings as a compiler prints errors.

A brief terminal keeps to about one screen: the program's faults are shown in full while there is room, and the others
get one line each. No cause is left out.
"""

import io
import os
import re
import shutil
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby
from typing import TextIO

from clverdict.findings import RULES, Coverage, Outcome, Verdict
from clverdict.report import overview
from clverdict.report.notes import call_path, notes
from clverdict.report.results import NO_EFFECT, Place, Report, WordedFinding, trails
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
MOST_IN_FULL, ROOM = 3, 36
"""So many faults are shown in full, in so many lines. A warning, or a fault of no effect, leaves half of those."""
MOST_KERNELS, MOST_HOST_CALLERS = 12, 2


def printable(text: str) -> str:
    """A trace's text must not steer the terminal."""
    return CONTROL.sub("\N{REPLACEMENT CHARACTER}", text.encode(errors="replace").decode())


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def _share(part: int, whole: int) -> str:
    """Rounded down, so that only all of it is 100%."""
    return f"{1000 * part // whole / 10:g}%"


def covered(report: Report) -> str:
    """The end of the verdict's line: what was judged, and what was not."""
    coverage, parts = report.coverage or Coverage(), []
    if coverage.launches:
        kernels = counted(len(coverage.kernels), "kernel")
        parts.append(f"{coverage.launches_judged:,} of {coverage.launches:,} launches judged in {kernels}")
    elif coverage.transfers:
        parts.append(f"{counted(coverage.transfers, 'transfer')} and no launch")
    if coverage.bytes:
        parts.append(f"{_share(coverage.bytes_compared, coverage.bytes)} of {coverage.bytes:,} bytes compared")
        is_faulty = report.hidden or any(one.outcome is Outcome.FAULTY for one in report.findings)
        if is_faulty and coverage.bytes_compared < coverage.bytes:
            parts[-1] += " (what a fault may have reached is not)"
    if left_open := sorted({one.kernel for one in report.findings if one.outcome is Outcome.OPEN and one.kernel}):
        parts.append(f"results left open in {' and '.join(left_open)}")
    if report.hidden_by_baseline is not None:
        parts.append(f"{counted(report.hidden_by_baseline, 'finding')} hidden by the baseline")
    if suppressed := report.hidden - (report.hidden_by_baseline or 0):
        parts.append(f"{counted(suppressed, 'finding')} hidden")
    return "; " * bool(parts) + ", ".join(parts)


class Terminal:
    def __init__(self, stream: TextIO, is_brief: bool = False) -> None:
        self._stream, self._is_brief = stream, is_brief
        self._interactive = console.takes_escapes(stream) and os.environ.get("TERM") != "dumb"
        self._colour = self._interactive and not os.environ.get("NO_COLOR")
        self._status_shown = False
        self._told: dict[Hashable, int] = {}
        """With the count that each had then."""
        self._in_full: list[int] = []
        """The number of lines of each fault that was shown so."""
        self._has_shortened = False
        self._is_live = False
        """The work goes on, so counts may grow."""
        self._is_in_list = False
        """The last line is a finding's only one."""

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

    def _arrow(self, trail: Sequence[Place], kernel: str | None) -> str:
        first, where = trail[0], call_path(trail)
        if first.host or not first.text:
            where += f" ({first.label})" * bool(first.label)
        if not first.own.file:
            where = f"{f'kernel {kernel}' if kernel else 'the source'}, {where}"
        elif kernel and not first.host:
            where += f", in kernel {kernel}"
        return f"  {self.paint('-->', 'margin')} {printable(where)}"

    def _excerpt(self, place: Place, severity: str) -> Iterator[str]:
        start = max(place.column - MAX_LINE // 2, 0) if len(place.text) > MAX_LINE else 0
        text = printable(place.text[start : start + MAX_LINE])
        yield f"{self.paint(f'{place.own.line:5} |', 'margin')} {text.expandtabs(4)}"
        if not place.host:
            indent = " " * len(text[: max(place.column - 1 - start, 0)].expandtabs(4))
            pointer = self.paint(f"^ {printable(place.caption)}".rstrip(), severity)
            yield f"{self.paint('      |', 'margin')} {indent}{pointer}"

    def _excerpts(self, finding: WordedFinding, shown: list[list[Place]]) -> Iterator[str]:
        """Places that share their file and their callers share a heading, and those on one line share that."""
        context, line = None, None
        for first, *callers in shown:
            own = first.own.file, first.host and first.line, [(one.file, one.line) for one in callers]
            if own != context or not first.text:
                context, line = own, None
                yield self._arrow([first, *callers], finding.kernel)
            excerpt = list(self._excerpt(first, finding.severity)) if first.text else []
            yield from excerpt[excerpt[:1] == line :]
            line = excerpt[:1]

    def _heading(self, finding: WordedFinding) -> str:
        count = f" ({finding.count:,} times{' so far' * self._is_live})" if finding.count > 1 else ""
        heading = self.paint(f"{finding.severity}[{finding.rule}]", finding.severity)
        return f"{heading}: {self.paint(printable(finding.message), 'strong')}{count}"

    def lines_of(self, finding: WordedFinding) -> Iterator[str]:
        """The host's lines are quoted only where the finding has none in a kernel."""
        every = trails(finding.places)
        shown = [trail for trail in every if not trail[0].host] or [trail for trail in every if trail[0].role == "end"]
        yield self._heading(finding)
        yield from self._excerpts(finding, shown)
        yield from (f"    {printable(line)}" for line in finding.details)
        unquoted = [trail for trail in every if trail not in shown]
        named = notes(finding, unquoted, MOST_HOST_CALLERS if self._is_brief else None)
        if finding.blame == "program" and finding.rule != "leak":
            named.append(("fix", finding.fix + f" ({finding.spec})" * bool(finding.spec)))
        elif finding.blame == "driver" and finding.spec:
            named.append(("rule", finding.spec))
        yield from (f"  {self.paint('=', 'margin')} {name}: {printable(text)}" for name, text in named)

    def _one_line(self, finding: WordedFinding) -> str:
        copies = f"{len(finding.also):,} more like it" if finding.also else ""
        cause = finding.cause and f"may follow from the {finding.cause}"
        remarks = "; ".join(filter(None, (finding.where, copies, finding.effect, cause)))
        return "  " * bool(cause) + self._heading(finding) + f" [{printable(remarks)}]" * bool(remarks)

    def _has_room(self, finding: WordedFinding, count: int) -> bool:
        """For so many lines, which it then counts as used."""
        if not self._is_brief or finding.blame != "program":
            return True
        if finding.rule == "leak":  # it has one line either way
            return not self._is_in_list
        is_minor = finding.severity != "error" or finding.effect == NO_EFFECT
        fits = len(self._in_full) < MOST_IN_FULL and sum(self._in_full) + count <= (ROOM // 2 if is_minor else ROOM)
        if finding.cause or (is_minor and self._has_shortened) or (self._in_full and not fits):
            self._has_shortened = True
            return False
        self._in_full.append(count)
        return True

    def _end_list(self) -> None:
        self.write(*[""] * self._is_in_list)
        self._is_in_list = False

    def tell(self, finding: WordedFinding, is_live: bool = True) -> None:
        """Prints it at once, and `report` then leaves it out."""
        self._told[finding.key], self._is_live = finding.count, is_live
        lines = [*self.lines_of(finding), ""]
        if self._has_room(finding, len(lines)):
            self._end_list()
            self.write(*lines)
        else:
            self.write(self._one_line(finding))
            self._is_in_list = True

    def _by_kernel(self, report: Report) -> None:
        """A lone fault needs no table, unless there is more of it than was told."""
        faults = [one for one in report.findings if one.blame == "program" and not one.cause and one.rule != "leak"]
        if len(faults) < 2 and all(self._told.get(one.key) == one.count for one in faults):
            return
        if not (rows := overview.rows(report.findings)):
            return
        shown = rows[:MOST_KERNELS] if self._is_brief else rows
        rest = [f"and {counted(len(rows) - len(shown), 'more kernel')}"] if rows != shown else []
        self.write(*map(printable, table([overview.HEADINGS, *shown])), *rest, "")

    def report(self, report: Report) -> None:
        told = set(self._told)
        for finding in report.findings:
            if told.isdisjoint(copy.key for copy in finding.copies):
                self.tell(finding, is_live=False)
        self._end_list()
        self._by_kernel(report)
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
        for row in (row for row in report.drivers if row.explanation):
            self.write(printable(f"{row.driver if len(report.drivers) > 1 else 'driver'}: {row.explanation}"))
        if report.bundle:
            self.write(
                *(f"trigger: {printable(one)}" for one in report.triggers),
                *(f"workaround: {printable(one)}" for one in report.workarounds),
            )
            self.write(f"report: {os.path.join(report.bundle, 'report.md')}")
        verdict = report.verdict
        on = f" on {printable(report.drivers[0].driver)}" if len(report.drivers) == 1 and verdict == "clean" else ""
        self.write(f"verdict: {self.paint(verdict, verdict)} ({MEANINGS[verdict]}{on}){printable(covered(report))}")
        if self._has_shortened:
            self.write("more: --all shows every finding in full, and so does --html FILE")
        if report.next_step:
            self.write(printable(f"next: {' '.join(map(files.quoted, report.next_step))}"))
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
