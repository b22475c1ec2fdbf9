"""Suppressions, the filter by kernel, and the limit on findings."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from clverdict.errors import UserError
from clverdict.findings.results import Finding
from clverdict.findings.rules import RULES

COMMENT = re.compile(r"(?://|/\*|#)\s*clverdict:\s*ignore\b((?:[ ,]+[a-z]+(?:-[a-z]+)*)*)")
_SEVERITIES = ("error", "warning", "note")
_BLAMES = ("program", "driver", "nobody")


class Suppression(NamedTuple):
    rule: str
    kernel: str = "*"
    line: int | None = None

    def matches(self, finding: Finding) -> bool:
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


def _commented_out(finding: Finding) -> bool:
    comments = filter(None, (COMMENT.search(place.text) for place in finding.places))
    rules = ([word for word in re.split(r"[ ,]+", comment[1]) if word] for comment in comments)
    return any(not named or finding.rule in named for named in rules)


def select(
    findings: Iterable[Finding], suppressions: Sequence[Suppression], kernels: Sequence[str], limit: int | None
) -> list[Finding]:
    """The findings to report, the gravest first. What could not be judged is never suppressed."""

    def wanted(finding: Finding) -> bool:
        if finding.kernel and kernels and not any(fnmatchcase(finding.kernel, pattern) for pattern in kernels):
            return False
        return finding.blame == "nobody" or not (
            _commented_out(finding) or any(one.matches(finding) for one in suppressions)
        )

    kept = list(filter(wanted, findings))
    if not any(finding.severity == "error" for finding in kept):
        for finding in kept:  # a suppressed fault still keeps what follows from it from being judged
            if finding.rule == "not-judged":
                finding.severity = "error"
    kept.sort(
        key=lambda one: (_SEVERITIES.index(one.severity), _BLAMES.index(one.blame) if one.severity == "error" else 0)
    )
    if limit is not None and len(kept) > limit:
        kept[limit:] = [
            Finding(rule="not-shown", severity="note", message=f"{len(kept) - limit:,} more findings (--max-findings)")
        ]
    return kept
