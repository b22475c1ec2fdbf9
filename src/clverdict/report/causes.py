"""Groups findings by cause, by the keys of `findings.kinship`. Nothing is lost: copies go into `also`."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from clverdict.findings.kinship import Kinship
from clverdict.report.results import WordedFinding


def _joined(first: WordedFinding, copies: Sequence[WordedFinding]) -> WordedFinding:
    """`first` may have copies already."""
    every = [first, *copies]
    in_same_source = (one for one in every if one.source == first.source)
    lines = dict.fromkeys(line for one in in_same_source for line in (one.line, *one.related_lines))
    gravest = min(every, key=lambda one: (one.effect is None, one.urgency))
    return replace(
        first,
        related_lines=[line for line in lines if line and line != first.line],
        count=sum(one.count for one in every),
        secondary=all(one.secondary for one in every),
        effect=gravest.effect,
        evidence=gravest.evidence,
        also=[*first.also, *copies],
        kinship=Kinship(
            tuple({key: None for one in every for key in one.kinship.same}),
            tuple({key: None for one in every for key in one.kinship.explains}),
            first.kinship.follows,
        ),
    )


def merged(findings: Iterable[WordedFinding]) -> list[WordedFinding]:
    """One for each fault. It is the first of its copies, so later findings never displace one that has been shown."""
    groups: list[list[WordedFinding]] = []
    by_key: dict[str, list[WordedFinding]] = {}
    for finding in findings:
        group = next((by_key[key] for key in finding.kinship.same if key in by_key), [])
        if not group:
            groups.append(group)
        group.append(finding)
        by_key |= {key: group for key in finding.kinship.same if key not in by_key}
    return [_joined(first, copies) if copies else first for first, *copies in groups]


def _may_precede(cause: WordedFinding, consequence: WordedFinding) -> bool:
    return cause.command is None or consequence.command is None or cause.command <= consequence.command


def with_consequences(findings: Sequence[WordedFinding]) -> list[WordedFinding]:
    """In the same order, except that what may follow from a fault comes right after it, and names it as its `cause`."""
    explaining: dict[str, list[int]] = {}
    for index, finding in enumerate(findings):
        for key in finding.kinship.explains:
            explaining.setdefault(key, []).append(index)
    parents: dict[int, int] = {}

    def root_of(index: int) -> int:
        while index in parents:
            index = parents[index]
        return index

    for index, finding in enumerate(findings):
        causes = (cause for key in finding.kinship.follows for cause in explaining.get(key, ()))
        possible = (one for one in causes if root_of(one) != index and _may_precede(findings[one], finding))
        if (parent := next(possible, None)) is not None:
            parents[index] = parent
    order = sorted(range(len(findings)), key=lambda index: (root_of(index), index in parents))
    return [replace(findings[at], cause=findings[root_of(at)].name if at in parents else None) for at in order]
