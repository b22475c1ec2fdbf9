"""What a command returns and the reports present. Everything here is in words already."""

import re
from collections.abc import Hashable, Iterable
from typing import Any, Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from clverdict.findings import RULES, Coverage, Outcome, Severity, Verdict, outcomes
from clverdict.findings.kinship import Kinship
from clverdict.findings.rules.rule import Blame
from clverdict.outputs import Kind

CALLED_FROM = "called from here"
CHANGES, NO_EFFECT = "changes the result", "no effect seen"
Role = Literal["end", "caller", "remedy", "launch", "creation"]
NOT_IN_JSON = ("source", "comparison", "kinship")
JSON_REPORT = Kind("a JSON report", b'"format"', (".json",))


class Origin(Struct, frozen=True):
    """Where a line of kernel source stands in the user's own file, which is empty if `#line` names none."""

    file: str
    line: int
    column: int
    text: str


class Place(Struct):
    """A line of kernel or host source. An empty `file` is the source as the program passed it."""

    label: str
    file: str
    line: int
    column: int = 0
    text: str = ""
    host: bool = False
    role: Role = "end"
    """An end is what the finding is about. Each place is followed by its callers."""
    function: str = ""
    origin: Origin | None = None
    values: dict[str, str] = field(default_factory=dict)
    """What the work-item has read in this statement."""

    @property
    def own(self) -> "Origin | Place":
        """With the file and the line that the user knows."""
        return self.origin or self

    @property
    def caption(self) -> str:
        return ": ".join(filter(None, (self.label, _assignments(self.values))))

    @property
    def short(self) -> str:
        name = re.split(r"[/\\]", self.own.file)[-1]
        return f"{name}:{self.own.line}" if name else f"line {self.own.line}"


def trails(places: Iterable[Place]) -> list[list[Place]]:
    """Each place with its callers."""
    found: list[list[Place]] = []
    for place in places:
        if place.role != "caller" or not found:
            found.append([])
        found[-1].append(place)
    return found


class Launch(Struct):
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    offset: tuple[int, ...]
    arguments: dict[str, str]
    """Those that are passed by value."""

    def __str__(self) -> str:
        size, local = (" x ".join(map(str, sizes)) for sizes in (self.global_size, self.local_size))
        offset = f", from offset {self.offset}" if any(self.offset) else ""
        return f"{size} work-items in groups of {local}{offset}" + f"; {_assignments(self.arguments)}" * bool(
            self.arguments
        )


def _assignments(values: dict[str, str]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())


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


class WordedFinding(Struct, kw_only=True):
    """Users of the package know it as `clverdict.Finding`."""

    rule: str
    message: str
    blame: Blame = "nobody"
    severity: Severity = "error"
    kernel: str | None = None
    line: int | None = None
    related_lines: list[int] = field(default_factory=list)
    command: int | None = None
    call: str | None = None
    related_commands: list[int] = field(default_factory=list)
    spec: str = ""
    driver: str | None = None
    feature: str | None = None
    """As fault lists name it."""
    known: str | None = None
    """The feature of the fault list's entry that a driver's fault matches."""
    count: int = 1
    details: list[str] = field(default_factory=list)
    fix: str = ""
    places: list[Place] = field(default_factory=list)
    steady: bool | None = None
    """For a driver's fault: whether every replay showed it. None if it was not replayed."""
    secondary: bool = False
    """It may be no more than the consequence of an earlier fault."""
    source: str = ""
    """The kernel source that `places` lie in."""
    comparison: Comparison | None = None
    subject: str = ""
    """The kernel's name for the memory that it is about."""
    launch: Launch | None = None
    effect: str | None = None
    """`CHANGES` or `NO_EFFECT`, where the launch has been run otherwise."""
    evidence: str = ""
    also: "list[WordedFinding]" = field(default_factory=list)
    """The other findings that have the same cause. `count` and `related_lines` take them in."""
    cause: str | None = None
    """The name of the finding that it may follow from, and that it comes after in a report."""
    kinship: Kinship = field(default_factory=Kinship)

    def __post_init__(self) -> None:
        if not (rule := RULES.get(self.rule)):
            raise ValueError(f"there is no rule {self.rule!r}")
        self.blame = rule.blame
        self.spec = self.spec or rule.spec
        self.fix = self.fix or rule.fix

    @property
    def outcome(self) -> Outcome:
        return RULES[self.rule].outcome_of(self.severity)

    @property
    def key(self) -> Hashable:
        """The same however often a finding is worded, and however a report presents it."""
        return (
            self.rule,
            self.command,
            self.message,
            self.driver,
            self.line,
            self.kernel,
            *(one.line for one in self.places if not one.host),
        )

    @property
    def copies(self) -> "list[WordedFinding]":
        """Itself and the others of its cause, each with its own count."""
        return [replace(self, count=self.count - sum(one.count for one in self.also), also=[]), *self.also]

    @property
    def urgency(self) -> int:
        """The least comes first. A fault that is never tried, such as an overrun, is taken to matter."""
        untried = self.rule in ("data-race", "uninitialized")
        return {CHANGES: 0, NO_EFFECT: 2}.get(self.effect or "", int(untried))

    @property
    def where(self) -> str:
        """In a few words, which may be none."""
        place = [f"at {one.short}" for one in self.places[:1] if one.role in ("end", "launch")]
        return " ".join([*([f"in {self.kernel}"] if self.kernel else []), *place])

    @property
    def name(self) -> str:
        return f"{self.rule} {self.where or (f'in command {self.command}' if self.command else '')}".rstrip()

    def as_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in msgspec.structs.asdict(self).items() if name not in NOT_IN_JSON}
        return fields | {"also": [one.as_json() for one in self.also]}

    @property
    def title(self) -> str:
        """Without the numbers of commands and objects, which mean nothing outside the trace."""
        plain = re.sub(r" \((?:command |[\w -]+ #)\d+\)", "", self.message)
        plain = re.sub(r"\b(image|SVM allocation) #\d+", r"an \1", plain)
        return re.sub(r"\b(buffer|\w+ allocation) #\d+", r"a \1", plain)


def verdict_of(findings: Iterable[WordedFinding]) -> Verdict:
    """A fault that may only follow from another decides nothing beside that one."""
    every, primary = set(), set()
    for finding in findings:
        every.add(finding.outcome)
        if not finding.secondary:
            primary.add(finding.outcome)
    return outcomes.verdict_of(primary if primary & {Outcome.WRONG, Outcome.FAULTY} else every)


class Row(Struct):
    """One line of the table of drivers."""

    trace: str
    driver: str
    verdict: Verdict
    summary: str = ""
    explanation: str = ""
    """Whether the program's faults, if it has any, explain what this driver did."""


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
    marks: list[tuple[int, WordedFinding]]
    """The commands that findings are about."""


class Report(Struct):
    findings: list[WordedFinding] = field(default_factory=list)
    drivers: list[Row] = field(default_factory=list)
    app_status: int | None = None
    trace: str | None = None
    """Where the recording was kept."""
    debug_arguments: list[str] = field(default_factory=list)
    """With these, `debug` comes to the same findings. They are never in the JSON."""
    bundle: str | None = None
    triggers: list[str] = field(default_factory=list)
    workarounds: list[str] = field(default_factory=list)
    families: list[dict[str, str | int]] = field(default_factory=list)
    """`probe`'s table."""
    features: list[dict[str, str | int]] = field(default_factory=list)
    """`gate`'s table."""
    timelines: list[Timeline] = field(default_factory=list)
    """Only where they are asked for, and never in the JSON."""
    coverage: Coverage | None = None
    hidden: int = 0
    """The findings that suppressions, filters and the baseline leave out."""
    hidden_by_baseline: int | None = None
    """None without a baseline."""

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.findings)

    @property
    def next_step(self) -> list[str]:
        """The words of the command that a fault calls for, if there is one."""
        errors = [one for one in self.findings if one.severity == "error" and one.rule != "app-failed"]
        in_kernel = any(one.blame == "program" and one.kernel and one.line for one in errors)
        if self.verdict == "program-fault" and in_kernel and self.debug_arguments:
            return ["clverdict", "debug", *self.debug_arguments]
        if self.trace and self.verdict.endswith("fault") and any(one.rule != "build-error" for one in errors):
            return ["clverdict", "reduce", self.trace, "-o", "report"]
        return []

    def to_json(self) -> bytes:
        import json  # unlike msgspec, it lets a path that is not UTF-8 pass

        findings = [finding.as_json() for finding in self.findings]
        extras = {name: value for name, value in msgspec.structs.asdict(self).items() if value not in (None, [])}
        extras = {name: value for name, value in extras.items() if name not in ("timelines", "debug_arguments")}
        whole = {"format": 1, "verdict": self.verdict} | extras | {"findings": findings}
        plain = msgspec.to_builtins(whole)
        if self.coverage:
            plain["coverage"]["kernels"].sort()
        return json.dumps(plain, indent=2, ensure_ascii=False).encode(errors="replace") + b"\n"
