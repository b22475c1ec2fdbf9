"""Which failing tests have one cause, so that each cause is one finding."""

import re
from collections.abc import Iterable

from msgspec import Struct, field

from clverdict.findings.facts.driver import Manner
from clverdict.report.results import WordedFinding

KINDS_THAT_END_A_FEATURE = 3
"""A function that stops the driver in so many types is not tried in the others."""


def _stem(feature: str) -> str:
    """The same for functions that libraries compute with the same code."""
    plain = re.sub(r"/(half|native|fast)_", "/", feature)
    return re.sub(r"/(sincos|cos|tan)(?=(pi)?$)", "/sin", plain).replace("/distance", "/length")


class Symptom(Struct, frozen=True):
    feature: str
    """With its area. It ends at the slash where the ingredients say the rest."""
    rule: str
    manner: Manner = "wrong"
    status: int = 0
    ingredients: frozenset[str] = frozenset()
    lanes: frozenset[int] = frozenset()
    """The widths that fail, of a built-in in one type."""

    def accounts_for(self, other: "Symptom") -> bool:
        rules, shared = {self.rule, other.rule}, len(self.lanes & other.lanes)
        return (
            (self.feature, self.manner, self.status) == (other.feature, other.manner, other.status)
            and (len(rules) == 1 or rules == {"crash", "hang"})
            and self.ingredients <= other.ingredients
            and 2 * shared >= len(self.lanes | other.lanes)
        )

    @property
    def name(self) -> str:
        """As fault lists name it."""
        if not self.feature.endswith("/"):
            return self.feature
        return self.feature + ("+".join(sorted(self.ingredients)) or "plain-code")


class Fault(Struct):
    finding: WordedFinding
    """Of its first test."""
    symptoms: list[Symptom]
    source: str = ""
    subjects: tuple[str, ...] = ()
    example: tuple[str, ...] = ()
    overloads: set[tuple[str, int]] = field(default_factory=set)
    """The type and the width of each built-in that shows it."""
    case: bytes = b""
    """A trace of that test."""
    known_as: str = ""
    """The title of its entry in a fault list."""
    tests: int = 1
    checked_at: int = 1
    """How many tests had shown it when one was last held against that entry."""
    family: str = ""
    found_at: float = 0.0
    """In seconds of that family."""
    workarounds: list[str] = field(default_factory=list)
    bundle: str = ""
    unproved: list[str] = field(default_factory=list)
    """What is to be said of the bundle's files that are not proved."""

    @property
    def feature(self) -> str:
        return self.finding.known or self.symptoms[0].name

    def accounts_for(self, symptom: Symptom) -> bool:
        return any(one.accounts_for(symptom) for one in self.symptoms)

    def stops(self, feature: str, ingredients: frozenset[str], kind: str) -> bool:
        """Whether such a test would only crash or hang the driver again."""
        kinds = {one for one, _ in self.overloads}
        is_alike = any(one.feature == feature and one.ingredients <= ingredients for one in self.symptoms)
        return is_alike and (not kind or kind in kinds or len(kinds) >= KINDS_THAT_END_A_FEATURE)

    def is_same_as(self, other: "Fault") -> bool:
        if self.known_as or other.known_as:
            return self.known_as == other.known_as
        return self.accounts_for(other.symptoms[0]) or self._is_needed_by(other) or self._shares_code_with(other)

    def _shares_code_with(self, other: "Fault") -> bool:
        """Whether related functions go wrong first at the very same operands, and in the same widths."""
        ours, theirs = self.symptoms[0], other.symptoms[0]
        is_kin = ours.name != theirs.name and _stem(ours.name) == _stem(theirs.name)
        return is_kin and bool(self.example) and (self.example[:-2], ours.lanes) == (other.example[:-2], theirs.lanes)

    def _is_needed_by(self, other: "Fault") -> bool:
        """Whether the other's test uses a function that is plainly wrong, or a barrier where those are."""
        own = self.symptoms[0]
        if own.name == other.symptoms[0].name or own.manner != "wrong" or own.rule != other.finding.rule:
            return False
        if own.name == "compilers/local-exchange":
            return "barrier(CLK_LOCAL_MEM_FENCE)" in other.source
        calls = re.findall(r"\b[a-z_]+\d*\(", self.source) if self.overloads and not other.overloads else []
        return any(
            re.search(rf"\b{re.escape(one)}", other.source)
            for one in calls
            if own.name.endswith(one.rstrip("0123456789("))
        )

    def absorb(self, other: "Fault") -> None:
        self.symptoms += [one for one in other.symptoms if one not in self.symptoms]
        self.overloads |= other.overloads
        self.tests += other.tests


def merged(faults: Iterable[Fault], fault: Fault) -> list[Fault]:
    """With one more, which may be one of them, or the cause of several."""
    faults = list(faults)
    if cause := next((one for one in faults if one.is_same_as(fault)), None):
        cause.absorb(fault)
        return faults
    effects = [one for one in faults if fault.is_same_as(one)]
    for effect in effects:
        fault.absorb(effect)
    return [*(one for one in faults if not any(one is effect for effect in effects)), fault]
