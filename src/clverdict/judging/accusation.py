"""A finding against a driver, before it is weighed against warnings and replays."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from clverdict.api.effects import blocks
from clverdict.findings import RULES, Finding
from clverdict.findings.facts.build import Concern, SourceWarning
from clverdict.findings.facts.builtins import OutsideDomain
from clverdict.findings.facts.driver import Doubt, Excuse, Unproved
from clverdict.judging.questions import Question
from clverdict.reference.schedule import Command, LaunchSummary
from clverdict.reference.storage import Contents

if TYPE_CHECKING:
    from clverdict.judging.compare import Mask

BUILDING = ("clBuildProgram", "clCompileProgram", "clLinkProgram", "clCreateKernel", "clCreateKernelsInProgram")


class Evidence(NamedTuple):
    """Where wrong bytes showed."""

    question: Question
    bounds: Contents
    wrong: "Mask"


@dataclass(eq=False)
class Accusation:
    finding: Finding
    culprit: Command | None = None
    launches: list[LaunchSummary] | None = None
    """All that can have a part in it. None stands for all that there were."""
    evidence: Evidence | None = None
    shown_in: list[int] = field(default_factory=list)
    """The commands that show it."""
    bystanders: list[LaunchSummary] = field(default_factory=list)
    """Launches that had the means to take part. They may have done so if the driver compiled other code than we did."""

    def excuse(self, findings: Iterable[Finding]) -> Excuse | Concern | None:
        """What else than the driver could be behind it."""
        if self.finding.rule == "build-failure":
            return None
        kernels = None if self.launches is None else {launch.signature.name for launch in self.launches}
        for one in findings:
            is_upstream = kernels is None or not one.kernel or one.kernel in kernels
            rule, is_derailed = RULES[one.rule], self.finding.rule in ("crash", "hang")
            spreads = rule.excuses or (isinstance(one.facts, OutsideDomain) and one.facts.is_folded)
            if isinstance(one.facts, SourceWarning):
                concern, is_building = one.facts.concern, self.finding.call and self.finding.call.function in BUILDING
                if self.launches is None and (concern.may_differ or (concern.may_refuse and is_building)):
                    return concern
            elif one.severity == "warning" and is_upstream and (spreads or (rule.leaves_open and is_derailed)):
                return Excuse(one.rule)
        own = [self.culprit.launch] if self.culprit and self.culprit.launch else []
        peculiarities = (
            launch.executable.peculiarity(launch.signature.name)
            for launch in (*(self.launches or own), *self.bystanders)
        )
        return next(filter(None, peculiarities), None)

    def is_within_reach(self, exposed: set[int]) -> bool:
        """Whether the host itself could have made the wrong bytes, by an access that a recording does not see."""
        if not self.evidence:
            return False
        question = self.evidence.question
        upstream = {number for launch in self.launches or () for number in launch.storages}
        in_flight = question.command.is_exchange and not blocks(question.command.call)
        return in_flight or not exposed.isdisjoint((question.storage, *upstream))

    def unproved(self, cause: Excuse | Concern | Doubt, replays: int = 0) -> Finding:
        """Only a proved fault has a record of its runs."""
        facts = self.finding.facts
        if self.finding.blame != "driver":
            return self.finding
        return replace(self.finding, facts=Unproved(facts, cause, replays), shown=None)
