"""Says whether the program's faults explain what a driver did."""

from collections.abc import Sequence

from clverdict.findings import RULES, Coverage, Finding, Outcome
from clverdict.findings.facts import gaps
from clverdict.report.results import NO_EFFECT, WordedFinding
from clverdict.report.words.gaps import ending
from clverdict.report.words.words import actor, command

MOST_NAMED = 3
CAN_EXPLAIN = "these faults can explain what it did"


def _named(faults: Sequence[WordedFinding]) -> str:
    rest = [f"{len(faults) - MOST_NAMED:,} more"] if faults[MOST_NAMED:] else []
    return " and ".join([*(f"the {one.name}" for one in faults[:MOST_NAMED]), *rest])


def _difference(finding: Finding, spoiled: gaps.Spoiled) -> str:
    return f"{spoiled.memory or 'its result'} differs from the reference's at {command(finding.call)}"


def _upstream(faults: Sequence[WordedFinding], spoiled: gaps.Spoiled) -> list[WordedFinding]:
    return [one for one in faults if any(copy.kernel in spoiled.kernels for copy in one.copies)]


def _faults(findings: Sequence[WordedFinding]) -> list[WordedFinding]:
    return [one for one in findings if one.outcome is Outcome.FAULTY and not one.secondary and not one.cause]


def _of_hidden(faults: Sequence[WordedFinding], findings: Sequence[Finding]) -> str:
    for finding in findings if faults else ():
        if isinstance(facts := finding.facts, gaps.Spoiled):
            causes = _named(_upstream(faults, facts) or faults)
            return (
                f"it cannot be judged: {_difference(finding, facts)}, which {causes} can explain, although hidden. "
                "Fix the program; until then, `check` tells whether it has new faults."
            )
    return ""


def _of_difference(faults: Sequence[WordedFinding], finding: Finding, spoiled: gaps.Spoiled) -> str:
    differs, upstream = _difference(finding, spoiled), _upstream(faults, spoiled)
    if not upstream:
        suspects = [one for one in faults if not one.kernel or RULES[one.rule].strays] or faults
        return f"{differs}, and {_named(suspects)} may be behind that. Fix that first, and the driver can be judged."
    if all(one.effect == NO_EFFECT for one in upstream):
        return (
            f"these faults may not explain what it did: {differs}, and comes through {_named(upstream)}, "
            "of which no effect was seen. Fix that, and the driver can be judged."
        )
    return f"{CAN_EXPLAIN}: {differs}, and comes through {_named(upstream)}. Fix the program first."


def explanation(
    shown: Sequence[WordedFinding], hidden: Sequence[WordedFinding], findings: Sequence[Finding], coverage: Coverage
) -> str:
    """For one driver, from all its `findings`. Empty if no fault of the program's bears on it."""
    if not (faults := _faults(shown)):
        return _of_hidden(_faults(hidden), findings)
    if wrong := next((one for one in findings if one.outcome is Outcome.WRONG), None):
        return f"these faults do not explain what it did: the {wrong.rule} in {actor(wrong)} is beyond their reach."
    for finding in findings:
        if isinstance(finding.facts, gaps.Spoiled):
            return _of_difference(faults, finding, finding.facts)
    derailing = [one for one in faults if RULES[one.rule].derails]
    for facts in (finding.facts for finding in findings) if derailing else ():
        if isinstance(facts, gaps.ProcessLost):
            how = "did not finish" if facts.status is None else ending(facts.status)
            return f"{CAN_EXPLAIN}: the process {how}, as it may after {_named(derailing)}."
    if not coverage.bytes_compared:
        return "none of its results could be compared."
    is_whole = coverage.bytes_compared == coverage.bytes and all(
        one.outcome < Outcome.OPEN or one.blame == "program" for one in findings
    )
    return (
        f"its results agree with the reference's{'' if is_whole else ' wherever they could be compared'}, "
        "so nothing points at it. If they are wrong, begin with these faults."
    )
