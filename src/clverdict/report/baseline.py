"""The findings of an earlier JSON report, and which new ones they stand for.

A finding is known by its rule, its kernel, its memory and the code on its lines and calls, so lines may move and be
indented or commented anew. Where a known line is gone from the source, it also stands for a line that differs only in
numbers and precision, as another device's generated source does. While it is still there, such a line is a new fault.
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct

from clverdict.errors import UserError
from clverdict.findings.lines import code_of, shape_of, source_lines
from clverdict.report.results import CALLED_FROM, WordedFinding


class _File(Struct):
    format: int
    findings: list[WordedFinding]


def _code(finding: WordedFinding, host: bool) -> list[str]:
    """A race is one fault from all call sites. Earlier reports give no roles, and tell a caller only by its label."""
    takes_calls = not host and finding.rule != "data-race"
    own = (one for one in finding.places if one.host == host)
    kept = (one for one in own if (takes_calls if one.label == CALLED_FROM else one.role == "end"))
    return sorted({code_of(place.text) for place in kept} - {""})


def _outline(finding: WordedFinding) -> Hashable:
    kernel = shape_of(finding.kernel or "")
    if finding.blame == "driver":
        return finding.rule, kernel, finding.call, finding.driver
    if code := _code(finding, host=False):
        return finding.rule, kernel, *sorted(set(map(shape_of, code)))
    return finding.rule, kernel, finding.call, shape_of(finding.title).replace(",", "")


@lru_cache(maxsize=8)
def _codes_in(source: str) -> set[str]:
    return set(map(code_of, source_lines(source)))


def _stands_for(known: WordedFinding, new: WordedFinding) -> bool:
    """The two have one outline."""
    if known.severity != "error" and new.severity == "error":
        return False
    if known.subject and shape_of(known.subject) != shape_of(new.subject):
        return False
    is_on_host = not new.kernel or (new.blame == "program" and not _code(new, host=False))
    if is_on_host and (old := _code(known, host=True)) and (own := _code(new, host=True)):
        return not set(old).isdisjoint(own)
    if known.kernel != new.kernel:
        return (known.kernel or "") not in new.source
    if (old := _code(known, host=False)) == _code(new, host=False):
        return known.subject in ("", new.subject)
    return not _codes_in(new.source).issuperset(old)


class Baseline:
    def __init__(self, findings: Iterable[WordedFinding] = ()) -> None:
        self._known: defaultdict[Hashable, list[WordedFinding]] = defaultdict(list)
        for finding in (copy for one in findings for copy in one.copies):
            self._known[_outline(finding)].append(finding)

    def holds(self, finding: WordedFinding) -> bool:
        return bool(self._known) and any(_stands_for(one, finding) for one in self._known.get(_outline(finding), ()))


def read_baseline(path: Path) -> Baseline:
    try:
        file = msgspec.convert(json.loads(path.read_bytes()), _File)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UserError(f"{path} is no report that --json has written: {error}") from None
    if file.format != 1:
        raise UserError(f"{path} has format {file.format}, and this clverdict reads format 1")
    return Baseline(file.findings)
