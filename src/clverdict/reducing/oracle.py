"""Says whether a case still shows the fault.

For a driver's fault the case must be free of the program's faults, and the driver must fail in the same manner. For a
program's fault the same kind of breach must lie in the same statements, so that it is not traded for a new one.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from clverdict.api import calls as c
from clverdict.api.effects import blocks
from clverdict.api.parameters import Record
from clverdict.api.records import Device, Ended
from clverdict.drivers.discovery import Driver
from clverdict.drivers.replay import BUILD_FACTOR, Replay
from clverdict.findings import RULES, Finding
from clverdict.findings.facts.build import InvalidSource, SourceWarning
from clverdict.findings.facts.driver import (
    BuildFailed,
    Difference,
    HandleWithError,
    Hang,
    ValidCallRefused,
    WrongAnswer,
    WrongData,
    WrongError,
    WrongText,
)
from clverdict.findings.facts.gaps import ReplayRefused
from clverdict.findings.facts.host import InvalidCall
from clverdict.findings.facts.kernel import MemoryAccess, OutOfBounds
from clverdict.judging.answers import Rigour
from clverdict.judging.hearing import Hearing, hear
from clverdict.reducing import batches
from clverdict.reducing.case import Case, as_stream, initialised
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.profile import own_device

Answer = Literal["invalid", "passes", "fails"]
REFERENCE_SECONDS = 2.0
SLIGHT = 1e-4
"""A relative error."""
BUILD_ERROR = re.compile(r"(?i)error:?(.*)")
SHOWN_BY_RESULTS = ("wrong-result", "wrong-printf")
"""These faults leave the process alive, so that many cases can share a build."""


def _gravity(difference: Difference) -> str:
    """A compiler that loses a value, one that rounds badly and one that loses a zero's sign have different faults."""
    if difference.element not in ("e", "f", "d"):
        return "gross"
    ours, theirs = (np.frombuffer(one, difference.element) for one in (difference.expected, difference.actual))
    wrong = np.frombuffer(difference.marked, "B").reshape(len(ours), -1).any(1)
    with np.errstate(all="ignore"):
        if (ours[wrong] == theirs[wrong]).all():
            return "sign of zero"
        return "slight" if np.isclose(theirs[wrong], ours[wrong], SLIGHT, 0).all() else "gross"


def manner_of(finding: Finding) -> object:
    """What must stay the same, besides the rule, so that shrinking does not slip to another fault."""
    facts, function = finding.facts, finding.call and finding.call.function
    if isinstance(facts, WrongData):
        return _gravity(facts.difference) if finding.kernel else "gross"
    if isinstance(facts, WrongText):
        expected, actual = Counter(facts.expected), Counter(facts.actual)
        return bool(expected - actual), bool(actual - expected)
    if isinstance(facts, BuildFailed):
        reason = BUILD_ERROR.search(facts.log)
        return reason and re.findall(r"(?<![\w'/.-])[a-z]{3,}(?![\w'/.-])", reason[1])[:2]
    if isinstance(facts, Hang):  # whichever call waits for it
        return "kernel" if finding.kernel else "call"
    if isinstance(facts, WrongError):
        return function, facts.due, facts.status
    if isinstance(facts, WrongAnswer):
        return facts.name
    if finding.blame == "driver":
        return function, facts if isinstance(facts, ValidCallRefused | HandleWithError) else None
    statements = sorted(re.sub(r"[\s{}]", "", trail[0].text) for trail in finding.ends if trail)
    if isinstance(facts, InvalidSource):
        return facts.message, statements
    if isinstance(facts, InvalidCall):
        return function, facts.status
    if isinstance(facts, MemoryAccess) and any(statements):  # any access lies outside a buffer that has shrunk enough
        return statements, facts.memory.variable, facts.memory.size if isinstance(facts, OutOfBounds) else None
    return list(filter(None, statements))


def warnings_in(findings: Iterable[Finding]) -> frozenset[object]:
    """Their kinds."""
    warnings = (one for one in findings if one.severity == "warning")
    return frozenset(one.facts.concern.why if isinstance(one.facts, SourceWarning) else one.rule for one in warnings)


def ends_idle(case: Case) -> bool:
    """Whether the host waits after its last command. A reproducer that does not may exit before the fault."""
    for call in reversed(case):
        if isinstance(call, c.Finish | c.WaitForEvents) or (isinstance(call, c.Call) and blocks(call)):
            return True
        if isinstance(call, c.Enqueue):
            return False
    return True


@dataclass(frozen=True)
class Oracle:
    rule: str
    device: Device
    word_bits: int
    driver: Driver | None = None
    """None for a program's fault."""
    timeout: float = 30.0
    tries: int = 1
    reference_seconds: float = REFERENCE_SECONDS
    warm: bool = True
    manner: object = None
    """None admits any."""
    kind: type | None = None
    """Of the facts of a program's fault, so that a race between kernels does not shrink into one within a kernel."""
    beside: frozenset[str] = frozenset()
    """The other rules that the faulty command of a program breaks."""
    must_wait: bool = False
    must_initialise: bool = False
    """No memory may begin unwritten. A result that the driver fails to store would else be whatever lay there."""
    must_be_portable: bool = False
    """It must be valid on the reference's own device too, so that `clverdict check` passes the reproducer."""
    warnings: frozenset[object] | None = None
    """The only kinds that it may draw. None admits any."""
    hang_seconds: float | None = None
    """In place of the timeout, for the driver's calls other than builds."""

    def stream(self, case: Case, device: Device | None = None) -> list[Record]:
        """A failed build counts only if the program ends over it."""
        ending = [Ended(1)] if self.rule == InvalidSource.RULE else []
        return [*as_stream(case, device or self.device, self.word_bits), *ending]

    def on_reference(self, case: Case, device: Device | None = None) -> Hearing:
        return hear(self.stream(case, device), Limits(self.reference_seconds))

    def is_portable(self, case: Case) -> bool:
        """Whether the reference's own device finds in it what the recorded one should."""
        errors = {one.rule for one in self.on_reference(case, own_device(self.word_bits)).errors}
        return errors - self.beside == (set() if self.driver else {self.rule})

    def on_driver(self, case: Case) -> tuple[list[Record], Hearing]:
        assert self.driver
        replay = Replay(
            timeout=self.hang_seconds or self.timeout, warm=self.warm, build_timeout=BUILD_FACTOR * self.timeout
        )
        records = replay.collect(case, self.driver)
        return records, self._heard(records)

    def _heard(self, records: list[Record]) -> Hearing:
        return hear(records, Limits(self.timeout), Rigour.BOUNDS)

    def is_the_fault(self, finding: Finding) -> bool:
        is_alike = finding.rule == self.rule and self.kind in (None, type(finding.facts))
        return is_alike and finding.severity == "error" and (self.manner is None or manner_of(finding) == self.manner)

    def _by_reference(self, case: Case) -> Answer | None:
        """None if it takes the driver to say."""
        if (self.must_wait and not ends_idle(case)) or (self.must_initialise and initialised(case) != case):
            return "invalid"
        hearing = self.on_reference(case)
        if any(isinstance(one.finding.facts, WrongError) for one in hearing.accusations):  # a call has become invalid
            return "invalid"
        findings = hearing.findings
        errors = {finding.rule for finding in findings if finding.severity == "error"}
        if self.warnings is not None and warnings_in(findings) - self.warnings:
            return "invalid"
        if self.driver:
            return "invalid" if errors or any(RULES[finding.rule].excuses for finding in findings) else None
        is_same = errors - self.beside == {self.rule} and any(map(self.is_the_fault, findings))
        return "fails" if is_same else "invalid" if errors else "passes"

    def is_valid(self, case: Case) -> bool:
        """As far as the reference can tell."""
        return self._by_reference(case) != "invalid"

    def answer_to(self, hearing: Hearing) -> Answer:
        """Of a run on the driver."""
        if not (accusation := hearing.conviction):
            return "invalid" if hearing.errors else "passes"
        errors = (one for one in hearing.errors if not isinstance(one.facts, ReplayRefused))  # that may be the fault
        is_valid = all(one.secondary for one in errors) and not accusation.excuse(hearing.findings)
        return "fails" if is_valid and self.is_the_fault(accusation.finding) else "invalid"

    def _by_driver(self, cases: list[Case]) -> list[Answer]:
        assert self.driver
        if self.warm and self.rule in SHOWN_BY_RESULTS:
            runs = batches.replayed(cases, Replay(timeout=self.timeout, warm=True), self.driver)
            answers = [self.answer_to(self._heard(records)) for records in runs]
        else:
            answers = [self.answer_to(self.on_driver(case)[1]) for case in cases]
        for index, case in enumerate(cases):
            for _ in range(self.tries - 1):
                if answers[index] == "passes":
                    answers[index] = self.answer_to(self.on_driver(case)[1])
        return answers

    def screen(self, cases: Sequence[Case]) -> list[Answer]:
        """The cases may share a build, so an answer is only a strong hint of what the case does alone."""
        first = [self._by_reference(case) for case in cases]
        asked = [case for case, answer in zip(cases, first, strict=True) if not answer]
        rest = iter(self._by_driver(asked) if asked else ())
        answers = [answer or next(rest) for answer in first]
        if not self.must_be_portable or not self.driver:
            return answers
        pairs = zip(cases, answers, strict=True)
        return ["invalid" if answer == "fails" and not self.is_portable(case) else answer for case, answer in pairs]

    def __call__(self, case: Case) -> Answer:
        return self.screen([case])[0]
