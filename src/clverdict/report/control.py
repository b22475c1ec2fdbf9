"""Which findings a report shows, and in what order: suppressions, the baseline, filters, grouping and the limit."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from clverdict.errors import UserError
from clverdict.findings import RULES, Outcome
from clverdict.report import causes
from clverdict.report.baseline import Baseline
from clverdict.report.origins import Sources
from clverdict.report.results import WordedFinding

COMMENT = re.compile(r"(?://|/\*|#)\s*clverdict:\s*ignore\b(.*?)(?:\*/|$)")
_SEVERITIES = ("error", "warning", "note")


class Suppression(NamedTuple):
    rule: str
    kernel: str = "*"
    line: int | None = None

    def matches(self, finding: WordedFinding) -> bool:
        on_line = self.line is None or self.line in (finding.line, *finding.related_lines)
        return fnmatchcase(finding.rule, self.rule) and fnmatchcase(finding.kernel or "", self.kernel) and on_line


def read_suppressions(path: Path) -> list[Suppression]:
    """Each line is `RULE [KERNEL [LINE]]`. The first two are shell patterns, and `#` begins a comment."""
    found = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        if len(words) > 3 or not all(word.isdecimal() for word in words[2:]):
            raise UserError(f"{path}:{number}: expected RULE [KERNEL [LINE]]")
        if not any(fnmatchcase(rule, words[0]) for rule in RULES):
            raise UserError(f"{path}:{number}: there is no rule {words[0]!r}; `clverdict explain` lists them")
        found.append(Suppression(words[0], (*words, "*")[1], int(words[2]) if words[2:] else None))
    return found


def _comments(finding: WordedFinding) -> list[str]:
    """What follows `ignore` in each comment on the finding's lines."""
    own = (place for place in finding.places if place.role in ("end", "launch") or not place.host)
    return [found[1].strip() for place in own if (found := COMMENT.search(place.text))]


def _rules_in(comment: str) -> list[str]:
    """The rules that it begins with. What follows those is the user's reason."""
    return list(takewhile(RULES.__contains__, re.findall(r"[\w-]+", comment)))


class Filter(NamedTuple):
    suppressions: Sequence[Suppression] = ()
    kernels: Sequence[str] = ()
    limit: int | None = None
    baseline: Baseline | None = None
    merges: bool = True
    """The copies of a fault become one finding."""
    sources: Sources | None = None
    """Where to look for the user's own files."""

    def hides(self, finding: WordedFinding) -> bool:
        """What could not be judged is never hidden."""
        return finding.blame != "nobody" and (self._is_known(finding) or self._is_suppressed(finding))

    def _is_known(self, finding: WordedFinding) -> bool:
        return self.baseline is not None and finding.blame != "nobody" and self.baseline.holds(finding)

    def _merged(self, findings: Iterable[WordedFinding]) -> list[WordedFinding]:
        return causes.merged(findings) if self.merges else list(findings)

    def hidden(self, findings: Iterable[WordedFinding]) -> list[WordedFinding]:
        """As a report would have shown them."""
        return Filter(merges=self.merges, sources=self.sources).select(filter(self.hides, findings))

    def count_hidden(self, findings: Sequence[WordedFinding]) -> tuple[int, int | None]:
        """All that it hides, and those that the baseline holds, each counted as a report would."""
        known = len(self._merged(filter(self._is_known, findings)))
        others = len(self._merged(one for one in findings if self.hides(one) and not self._is_known(one)))
        return known + others, None if self.baseline is None else known

    def _is_suppressed(self, finding: WordedFinding) -> bool:
        if finding.kernel and self.kernels and not any(fnmatchcase(finding.kernel, one) for one in self.kernels):
            return True
        in_comment = any(not comment or finding.rule in _rules_in(comment) for comment in _comments(finding))
        return in_comment or any(one.matches(finding) for one in self.suppressions)

    def select(self, findings: Iterable[WordedFinding]) -> list[WordedFinding]:
        """The findings to report, the gravest first. They give the same verdict however few the limit leaves."""
        kept = [finding for finding in findings if not self.hides(finding)]
        kept = self._merged(map(self.sources.located, kept) if self.sources else kept)
        faults = [one for one in kept if one.outcome >= Outcome.WRONG]
        has_fault = any(not one.secondary for one in faults)
        kept = [_presented(finding, bool(faults) if finding.blame == "nobody" else has_fault) for finding in kept]
        kept.sort(
            key=lambda one: (_SEVERITIES.index(one.severity), has_fault and one.secondary, -one.outcome, one.urgency)
        )
        kept = causes.with_consequences(kept)
        if self.limit is not None and len(kept) > self.limit:
            message = f"{len(kept) - self.limit:,} more findings (--max-findings)"
            kept[self.limit :] = [WordedFinding(rule="not-shown", severity="note", message=message)]
        return kept


def _presented(finding: WordedFinding, has_fault: bool) -> WordedFinding:
    if finding.blame == "nobody":
        return replace(finding, severity="note") if finding.secondary and has_fault else finding
    details = list(finding.details)
    if not all(map(_rules_in, _comments(finding))):
        details.append(f"The comment names no rule, so it hides nothing. Write `clverdict: ignore {finding.rule}`.")
    if finding.secondary and has_fault:
        details.append("This comes after the driver's fault, and may follow from it.")
    return replace(finding, details=details)
