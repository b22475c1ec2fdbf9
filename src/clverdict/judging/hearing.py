"""All that can be learnt from one stream alone: its audit, and the ladder's answers to the audit's questions."""

from collections.abc import Set
from dataclasses import dataclass

from msgspec.structs import replace

from clverdict.compiler.target import Setting
from clverdict.findings import Coverage, Finding
from clverdict.findings.facts.host import InvalidCall
from clverdict.judging.accusation import Accusation
from clverdict.judging.answers import Answers, Rigour
from clverdict.judging.audit import Audit, Listener
from clverdict.judging.macros import WithMacros, settings_against, weight_of
from clverdict.reference.launch.watchdog import Limits
from clverdict.trace import Stream


class Interruption(KeyboardInterrupt):
    """It carries what had been found by then."""

    def __init__(self, findings: list[Finding]) -> None:
        self.findings = findings


@dataclass
class Hearing:
    audit: Audit
    answers: Answers
    findings: list[Finding]
    """All but the accusations."""
    accusations: list[Accusation]
    """In the order of their commands."""

    @property
    def conviction(self) -> Accusation | None:
        """The first accusation that is more than a suspicion."""
        return next((one for one in self.accusations if one.finding.blame == "driver"), None)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    def coverage(self, findings: list[Finding]) -> Coverage:
        audit = self.audit
        coverage = audit.platform.coverage(findings)
        coverage.launches += audit.playback.unreached or 0
        coverage.bytes, coverage.bytes_compared = audit.bytes, audit.bytes - audit.uncompared - self.answers.uncompared
        return coverage


def _without_consequences(audit: Audit, answers: Answers, accusations: list[Accusation]) -> list[Finding]:
    """The audit's findings, less those in kernels that only the driver's wrong bytes brought about."""
    findings = list(audit.platform.findings)
    faults = [one.finding for one in accusations if one.finding.blame == "driver"]
    if not faults:
        return findings
    first = min(fault.command or 0 for fault in faults)
    later = [one for one in findings if one.severity == "error" and (one.command or 0) > first]
    if answers.wrong_sightings and any(one.kernel for one in later):
        again = Audit(audit.stream, audit.limits, distrusted=answers.wrong_sightings).run()
        own = {(one.rule, one.place) for one in again.platform.findings}
        findings = [one for one in findings if not one.kernel or (one.rule, one.place) in own]
    for finding in later:
        finding.secondary = True
    if any(fault.rule != "wrong-result" for fault in faults):  # calls on an object that the driver failed to make
        findings = [
            replace(one, severity="warning") if one.secondary and isinstance(one.facts, InvalidCall) else one
            for one in findings
        ]
    return findings


def _hear(
    stream: Stream, limits: Limits, rigour: Rigour, only: Set[int] | None, listener: Listener | None = None
) -> Hearing:
    audit, answers = Audit(stream, limits, only, listener=listener), Answers()
    try:
        audit.run()
        if audit.questions or audit.text_questions:
            from clverdict.judging.ladder import climb  # it needs NumPy, which is slow to import

            answers = climb(audit, rigour)
    except KeyboardInterrupt:
        raise Interruption(list(audit.platform.findings)) from None
    accusations = sorted([*audit.conduct.accusations, *answers.accusations], key=lambda one: one.finding.command or 0)
    findings = _without_consequences(audit, answers, accusations) + answers.findings
    return Hearing(audit, answers, findings, accusations)


def hear(
    stream: Stream,
    limits: Limits,
    rigour: Rigour = Rigour.PATIENT,
    only: Set[int] | None = None,
    listener: Listener | None = None,
) -> Hearing:
    """Under the driver's likeliest macros. Raises `Interruption` in place of `KeyboardInterrupt`."""
    best = _hear(stream, limits, rigour, only, listener)
    adopted: Setting = ()
    for setting in settings_against(best.accusations):
        # Each is tried alone, so that none is missed, and on top of what has helped, which may be in another program.
        for each in dict.fromkeys((tuple((dict(adopted) | dict(setting)).items()), setting)):
            other = _hear(WithMacros(stream, each), limits, rigour, only)
            if not other.accusations:
                return other
            if weight_of(other.accusations) < weight_of(best.accusations):
                best, adopted = other, each
    return best
