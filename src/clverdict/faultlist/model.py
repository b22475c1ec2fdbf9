"""A fault list, as `docs/fault-lists.md` describes it, and what it says of one device."""

import re
import tomllib
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct, field

from clverdict.errors import UserError
from clverdict.faultlist.features import covers
from clverdict.faultlist.versions import Span, numbers
from clverdict.findings.facts.driver import Manner

State = Literal["known bad", "tested good", "unknown"]
SHIPPED = Path(__file__).parent / "known" / "faults.toml"
SIZE_LIMIT = 4 << 20


class Identity(NamedTuple):
    platform: str
    vendor: str
    device: str
    version: str
    os: str
    address_bits: int
    is_processor: bool = False
    """Such a device is named after the processor, and differently by each version of its driver."""


def matches(pattern: str, text: str) -> bool:
    """Only `*` is special, and case does not count."""
    return fnmatchcase(text.lower(), pattern.lower().replace("[", "[[]").replace("?", "[?]"))


def _require_pattern(pattern: str, replacement: str = "") -> None:
    try:
        re.sub(pattern.encode(), replacement.encode(), b"")
    except re.error as error:
        raise ValueError(f"{pattern!r} is no regular expression, or its replacement does not fit: {error}") from None


class Rewrite(Struct, forbid_unknown_fields=True):
    """A change to every program."""

    prelude: str = ""
    replace: list[tuple[str, str]] = field(default_factory=list)
    options: str = ""

    def __post_init__(self) -> None:
        for pattern, replacement in self.replace:
            _require_pattern(pattern, replacement)


class Signs(Struct, forbid_unknown_fields=True):
    """What a finding must show to be this fault."""

    rules: list[str]
    calls: list[str] = field(default_factory=list)
    status: int | None = None
    manner: Manner | None = None
    has: list[str] = field(default_factory=list)
    source: list[str] = field(default_factory=list)
    log: str = ""
    imitation: Rewrite | None = None
    cure: Rewrite | None = None

    def __post_init__(self) -> None:
        for pattern in (*self.source, self.log):
            _require_pattern(pattern)

    def are_among(self, traits: Iterable[str]) -> bool:
        """Whether these include all that it `has`."""
        traits = list(traits)
        return all(any(matches(one, trait) for one in each.split("|") for trait in traits) for each in self.has)

    def are_in(self, source: str) -> bool:
        return all(re.search(pattern, source) for pattern in self.source)


class Entry(Struct, kw_only=True, rename="kebab", forbid_unknown_fields=True):
    feature: str
    platform: str
    title: str = ""
    vendor: str = "*"
    devices: list[str] = field(default_factory=lambda: ["*"])
    os: Literal["*", "linux", "windows", "macos"] = "*"
    address_bits: Literal[0, 32, 64] = 0
    bad: list[str] = field(default_factory=list)
    good: list[str] = field(default_factory=list)
    evidence: Literal["confirmed", "reported"] = "confirmed"
    workaround: str = ""
    reproducer: str = ""
    signs: Signs | None = None

    def __post_init__(self) -> None:
        self.spans(self.bad + self.good)

    @property
    def name(self) -> str:
        """Entries with the same name are one fault."""
        return self.title or self.feature

    def spans(self, texts: Iterable[str]) -> list[Span]:
        return [Span.parse(self.platform, text) for text in texts]

    def is_about(self, who: Identity) -> bool:
        named = matches(self.platform, who.platform) and matches(self.vendor, who.vendor) and self.os in ("*", who.os)
        return (
            named
            and self.address_bits in (0, who.address_bits)
            and any(matches(one, who.device) for one in self.devices)
        )

    def state(self, version: str) -> State:
        """A single version says more than a range, and otherwise bad comes before good."""
        found = numbers(version)
        sides: tuple[tuple[State, list[str]], ...] = (("known bad", self.bad), ("tested good", self.good))
        held = [
            (span.low != span.high, state) for state, texts in sides for span in self.spans(texts) if span.holds(found)
        ]
        return min(held)[1] if held else "unknown"


class FaultList(Struct, forbid_unknown_fields=True):
    format: Literal[1]
    fault: list[Entry] = field(default_factory=list)


def read(path: Path) -> list[Entry]:
    """Reproducers come back as paths that hold from anywhere."""
    if path.stat().st_size > SIZE_LIMIT:
        raise UserError(f"{path} is larger than the limit of {SIZE_LIMIT >> 20} MiB for a fault list")
    try:
        entries = msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8-sig")), FaultList).fault
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UserError(f"{path} is no fault list: {error}") from None
    for entry in entries:
        entry.reproducer = entry.reproducer and str(path.parent / entry.reproducer)
    return entries


class Answer:
    """What the lists say of one device."""

    def __init__(self, who: Identity, entries: Iterable[Entry]) -> None:
        self.device = who
        self.entries: list[tuple[Entry, State]] = [
            (entry, entry.state(who.version)) for entry in entries if entry.is_about(who)
        ]

    @property
    def faults(self) -> list[Entry]:
        """Those that this version is known to have."""
        return [entry for entry, state in self.entries if state == "known bad"]

    @property
    def features(self) -> dict[str, State]:
        return {entry.feature: self.state(entry.feature) for entry, _ in self.entries}

    def state(self, feature: str = "") -> State:
        """Of a feature, of a family such as `transfers`, or of the whole device."""
        within = {state for entry, state in self.entries if not feature or covers(feature, entry.feature)}
        around = {state for entry, state in self.entries if covers(entry.feature, feature)}
        if "known bad" in within | around:
            return "known bad"
        return "tested good" if (within or around) == {"tested good"} else "unknown"

    def allows(self, feature: str = "") -> bool:
        """False only where it is known to be bad."""
        return self.state(feature) != "known bad"
