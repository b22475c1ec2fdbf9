"""Says whether the program's faults explain what a driver did."""

from collections.abc import Sequence

from clverdict.findings import RULES, Coverage, Finding, Outcome
from clverdict.findings.facts import gaps
from clverdict.report.results import NO_EFFECT, WordedFinding
from clverdict.report.words.gaps import ending
from clverdict.report.words.words import actor, command

CAN_EXPLAIN = "these faults can explain what it did"


def _named(faults: Sequence[WordedFinding]) -> str:
    return f"the {faults[0].name}" + (f" and {len(faults) - 1:,} more" if faults[1:] else "")


def _of_difference(faults: Sequence[WordedFinding], finding: Finding, spoiled: gaps.Spoiled) -> str:
    differs = f"{spoiled.memory} differs from the reference's at {command(finding.call)}"
    upstream = [one for one in faults if any(copy.kernel in spoiled.kernels for copy in one.copies)]
    if not upstream:
        suspects = [one for one in faults if not one.kernel or RULES[one.rule].strays] or faults
        return f"{differs}, and {_named(suspects)} may be behind that. Fix that first, and the driver can be judged."
    if all(one.effect == NO_EFFECT for one in upstream):
        return (
            f"these faults may not explain what it did: {differs}, and comes through {_named(upstream)}, "
            "of which no effect was seen. Fix that, and the driver can be judged."
        )
    return f"{CAN_EXPLAIN}: {differs}, and comes through {_named(upstream)}. Fix that first."


def explanation(shown: Sequence[WordedFinding], findings: Sequence[Finding], coverage: Coverage) -> str:
    """For one driver, from all its `findings` and those that are `shown`. Empty if the program has no fault."""
    if not (faults := [one for one in shown if one.outcome is Outcome.FAULTY and not one.secondary and not one.cause]):
        return ""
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
