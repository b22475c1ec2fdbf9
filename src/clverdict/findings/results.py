"""What checks produce and reports present."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Literal

import msgspec
from msgspec import Struct, field

from clverdict.findings.rules import RULES, Blame

Severity = Literal["error", "warning", "note"]
Verdict = Literal["clean", "program-fault", "driver-fault", "inconclusive"]
EXIT_STATUS: dict[Verdict, int] = {"clean": 0, "program-fault": 1, "driver-fault": 3, "inconclusive": 4}


class Place(Struct):
    """A line of kernel or host source. An empty `file` is the source as the program passed it."""

    label: str
    file: str
    line: int
    column: int = 0
    text: str = ""
    host: bool = False


class Comparison(Struct):
    """Expected beside actual, for a window around the first wrong element."""

    element: str
    """A NumPy type code."""
    width: int
    """Elements in a row; 0 where the data has no rows."""
    first: int
    """The index of the window's first element."""
    expected: bytes
    actual: bytes
    wrong: bytes
    """One byte for each element: whether it is wrong."""


class Finding(Struct, kw_only=True):
    rule: str
    message: str
    blame: Blame = "nobody"
    severity: Severity = "error"
    kernel: str | None = None
    line: int | None = None
    related_lines: list[int] = field(default_factory=list)
    command: int | None = None
    call: str | None = None
    spec: str = ""
    driver: str | None = None
    feature: str | None = None
    """As fault lists name it."""
    count: int = 1
    details: list[str] = field(default_factory=list)
    fix: str = ""
    places: list[Place] = field(default_factory=list)
    steady: bool | None = None
    """For a driver's fault: whether every replay showed it. None if it was not replayed."""
    source: str = ""
    """The kernel source that `places` lie in."""
    comparison: Comparison | None = None

    def __post_init__(self) -> None:
        rule = RULES[self.rule]
        self.blame = rule.blame
        self.spec = self.spec or rule.spec
        self.fix = self.fix or rule.fix

    @property
    def title(self) -> str:
        """Without the numbers of commands and objects, which mean nothing outside the trace."""
        plain = re.sub(r" \((?:command |[\w -]+ #)\d+\)", "", self.message)
        return re.sub(
            r"\b(buffer|image|SVM allocation) #\d+", lambda found: f"a{'n' * (found[1] != 'buffer')} {found[1]}", plain
        )


class Findings:
    """Keeps one finding for each fault, however often it is hit."""

    def __init__(self) -> None:
        self._found: dict[object, Finding] = {}
        self._taken: list[Finding] = []

    def add(self, finding: Finding, key: object = None) -> Finding:
        """Findings of one rule with the same `key` are one fault. The default key is the message."""
        known = self._found.setdefault((finding.rule, finding.severity, key or finding.message), finding)
        if known is not finding:
            known.count += finding.count
        return known

    def take(self) -> list[Finding]:
        """Those since the last time. A fault that is hit again after this is a new finding."""
        found, self._found = self._found, {}
        self._taken += found.values()
        return list(found.values())

    def __iter__(self) -> Iterator[Finding]:
        return chain(self._taken, self._found.values())

    def __len__(self) -> int:
        return len(self._taken) + len(self._found)


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    blamed = {finding.blame for finding in findings if finding.severity == "error"}
    order: dict[Blame, Verdict] = {"program": "program-fault", "driver": "driver-fault", "nobody": "inconclusive"}
    return next((verdict for blame, verdict in order.items() if blame in blamed), "clean")


class Row(Struct):
    """One line of the table of drivers."""

    trace: str
    driver: str
    verdict: Verdict
    summary: str = ""


class Step(Struct, gc=False):
    """A command on a timeline."""

    position: int
    """Among all the steps of its process. A jump is where steps were left out."""
    number: int
    call: str
    queue: int
    """0 for a call that involves none."""
    subject: str
    waits: list[int]
    blocks: bool


class Timeline(Struct):
    """Some of the commands of one process, in the order of their calls."""

    title: str
    steps: list[Step]
    marks: list[tuple[int, Finding]]
    """The commands that findings are about."""


class Report(Struct):
    findings: list[Finding] = field(default_factory=list)
    drivers: list[Row] = field(default_factory=list)
    app_status: int | None = None
    trace: str | None = None
    """Where the recording was kept."""
    bundle: str | None = None
    triggers: list[str] = field(default_factory=list)
    workarounds: list[str] = field(default_factory=list)
    families: list[dict[str, str | int]] = field(default_factory=list)
    """`probe`'s table."""
    features: list[dict[str, str | int]] = field(default_factory=list)
    """`gate`'s table."""
    timelines: list[Timeline] = field(default_factory=list)
    """Only where they are asked for, and never in the JSON."""

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.findings)

    def to_json(self) -> bytes:
        import json  # unlike msgspec, it lets a path that is not UTF-8 pass

        findings = [msgspec.structs.asdict(finding) for finding in self.findings]
        for finding in findings:
            del finding["source"], finding["comparison"]
        extras = {name: value for name, value in msgspec.structs.asdict(self).items() if value not in (None, [])}
        extras.pop("timelines", None)
        whole = {"format": 1, "verdict": self.verdict} | extras | {"findings": findings}
        return json.dumps(msgspec.to_builtins(whole), indent=2, ensure_ascii=False).encode(errors="replace") + b"\n"
