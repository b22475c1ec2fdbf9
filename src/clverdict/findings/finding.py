"""A finding is data: a rule's facts, and where they apply. Only `clverdict.report` puts them into words."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import chain
from typing import ClassVar, Literal

from msgspec import Struct, field

from clverdict.findings.outcomes import Outcome
from clverdict.findings.rules import RULES
from clverdict.findings.rules.rule import Blame, Severity
from clverdict.findings.scene import Effect, Scene


class Facts(Struct, frozen=True):
    """What happened. Each kind has a subclass in `findings.facts`, and its words in `report.words`."""

    RULE: ClassVar[str]

    @property
    def rule(self) -> str:
        return self.RULE

    @property
    def only_reads(self) -> bool:
        """Whether the fault leaves alone all memory but its command's own outputs, although its rule `strays`."""
        return False


class Site(Struct, frozen=True):
    """A line of kernel or host source. An empty `file` is the source as the program passed it."""

    file: str
    line: int
    column: int = 0
    text: str = ""
    host: bool = False
    function: str = ""
    """That a host's line lies in, if that is known."""


Trail = tuple[Site, ...]
"""A place, then the calls that lead to it."""


class CallName(Struct, frozen=True):
    """One call of the application."""

    function: str
    number: int


class Caller(Struct, frozen=True):
    """What a stack of the host has done."""

    did: Literal["call", "access", "creation", "launch", "first launch"]
    """A kernel's first launch stands in for a launch whose own stack is not known."""
    command: int = 0
    memory: str = ""
    """What a creation has made."""


class Known(Struct, frozen=True):
    """The entry of a fault list that a driver's fault has been shown to match."""

    feature: str
    title: str
    workaround: str
    good: tuple[str, ...]
    """The versions that are."""


class Finding(Struct):
    facts: Facts
    severity: Severity = "error"
    call: CallName | None = None
    kernel: str | None = None
    ends: tuple[Trail, ...] = ()
    """The places in the kernel that the facts are about, such as the two accesses of a race."""
    source: str = ""
    """The kernel source that `ends` lie in."""
    related: tuple[int, ...] = ()
    """The other commands that the facts are about."""
    callers: list[tuple[Caller, Trail]] = field(default_factory=list)
    """The application's own stacks, where they are known."""
    driver: str | None = None
    count: int = 1
    commands: set[int] = field(default_factory=set)
    """All that it was found in."""
    shown: tuple[int, int] | None = None
    """For a driver's fault that was replayed: how many runs showed it, and how many there were."""
    local_size: tuple[int, ...] = ()
    """For a fault that shows only with another local size than the reference chooses."""
    secondary: bool = False
    """It may be no more than the consequence of an earlier fault, so where one is reported, that one decides."""
    known: Known | None = None
    scene: Scene | None = None
    effect: Effect | None = None
    """For a race or an unwritten value. None if it has not been tried."""
    remedies: tuple[Trail, ...] = ()
    """The places at which the fix belongs, where those are not the ends."""

    @property
    def rule(self) -> str:
        return self.facts.rule

    @property
    def blame(self) -> Blame:
        return RULES[self.rule].blame

    @property
    def outcome(self) -> Outcome:
        return RULES[self.rule].outcome_of(self.severity)

    @property
    def command(self) -> int | None:
        return self.call.number if self.call else None

    @property
    def steady(self) -> bool | None:
        return self.shown[0] == self.shown[1] if self.shown else None

    @property
    def line(self) -> int | None:
        """Of the first end's innermost place in the source as the program passed it, or else in an included file."""
        trail = next(filter(None, self.ends), ())
        return next((site.line for site in trail if not site.file), trail[0].line if trail else None)

    @property
    def related_lines(self) -> list[int]:
        """In the same file as `line`."""
        sites = [site for trail in self.ends for site in trail]
        file = sites[0].file if sites and all(site.file for site in sites) else ""
        lines = (site.line for site in sites if site.file == file)
        return [line for line in dict.fromkeys(lines) if line != self.line]

    @property
    def place(self) -> Hashable:
        """Equal for findings at the same lines of one kernel."""
        file = next((site.file for trail in self.ends for site in trail), "")
        return self.kernel, file, self.line, *sorted(self.related_lines)


class Findings:
    """Keeps one finding for each fault, however often it is hit."""

    def __init__(self) -> None:
        self._found: dict[Hashable, Finding] = {}
        self._taken: list[Finding] = []

    def add(self, finding: Finding, key: Hashable = None) -> Finding:
        """Findings of one rule with the same `key` are one fault. The default key is the facts."""
        known = self._found.setdefault((finding.rule, finding.severity, key or finding.facts), finding)
        if known is not finding:
            known.count += finding.count
            known.commands |= finding.commands
        if finding.call:
            known.commands.add(finding.call.number)
        return known

    def knows(self, finding: Finding, key: Hashable) -> bool:
        """Whether `add` would only count it."""
        return (finding.rule, finding.severity, key) in self._found

    def take(self) -> list[Finding]:
        """Those since the last time. A fault that is hit again after this is a new finding."""
        found, self._found = self._found, {}
        self._taken += found.values()
        return list(found.values())

    def __iter__(self) -> Iterator[Finding]:
        return chain(self._taken, self._found.values())

    def __len__(self) -> int:
        return len(self._taken) + len(self._found)


def outcomes_of(findings: Iterable[Finding]) -> dict[int, Outcome]:
    """The outcome of each command that has a finding. All others are equal."""
    outcomes: dict[int, Outcome] = {}
    for finding in sorted(findings, key=lambda one: one.outcome):
        outcomes |= dict.fromkeys(finding.commands, finding.outcome)
    return outcomes
