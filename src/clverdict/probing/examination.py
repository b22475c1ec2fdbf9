"""Runs one batch on a driver, and turns what fails into faults.

A failure that an earlier fault accounts for is only counted. Any other is narrowed down to the fewest tests and
ingredients that show it, and then proved: alone, by the judge's worst-case bounds. That takes a fresh
process, except for the wrong value of a built-in, which two different kernels have then given.
"""

import contextlib
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace as replace_fields
from pathlib import Path
from time import monotonic
from typing import get_args

from msgspec import Struct, field
from msgspec.structs import replace

from clverdict.api.calls import GetProgramBuildInfo
from clverdict.api.parameters import Record
from clverdict.api.records import Deliberate, Ended
from clverdict.drivers.discovery import Driver
from clverdict.drivers.replay import Replay
from clverdict.drivers.script import Pace
from clverdict.faultlist.features import feature_of_call
from clverdict.faultlist.model import Entry
from clverdict.findings.facts.driver import Manner
from clverdict.judging import known
from clverdict.judging.accusation import BUILDING
from clverdict.judging.answers import Rigour
from clverdict.judging.hearing import Hearing, hear
from clverdict.probing import screening
from clverdict.probing.builder import Batch, Builder, Part
from clverdict.probing.causes import Fault, Symptom, merged
from clverdict.probing.screening import STOPS, Failure, Screening
from clverdict.reducing.bundle.citation import section_of
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.profile import Profile
from clverdict.report.words import worded
from clverdict.trace import file

PATIENCE_IN_SCREENING = 0.4
"""Of the timeout. A test that takes longer gets all of it when it runs alone."""
PATIENCE_WITH_COMPILERS = 6
"""Times the timeout. Rusticl 22.3 needs 18 s of processor time to compile `sincos` of a `float16`."""
GRAVITY = get_args(Manner)


class Outcome(Struct):
    seconds: float = 0.0
    """Without those for narrowing and proving."""
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    faults: list[Fault] = field(default_factory=list)
    """One with no case only adds to an earlier one."""
    unconfirmed: list[str] = field(default_factory=list)
    """The features that failed once and not again, or when no time was left."""
    untested: set[str] = field(default_factory=set)
    """The kernels of an application that could not be judged even as they are."""
    invalid: list[str] = field(default_factory=list)
    is_whole: bool = True


class Terms(Struct):
    timeout: float
    seconds: float
    """That are left."""
    entries: list[Entry] = field(default_factory=list)
    """The listed faults that the driver may have."""
    faults: list[Fault] = field(default_factory=list)
    """Those that need no further look."""


class _OutOfTime(Exception):
    pass


def _as_trace(records: list[Record]) -> bytes:
    with tempfile.TemporaryDirectory(prefix="clverdict-") as folder:
        file.write(path := Path(folder, "case.cltrace"), [records])
        return path.read_bytes()


def _halves(parts: list[Part], log: str) -> list[list[Part]]:
    """Where the build's log names functions, their tests come first."""
    named = [part for part in parts if any(len(name) > 3 and name in log for name in (part.feature, *part.subjects))]
    first = named if 0 < len(named) < len(parts) else parts[: len(parts) // 2]
    return [half for half in (first, [part for part in parts if part not in first]) if half]


class Examination:
    def __init__(self, driver: Driver, area: str, terms: Terms) -> None:
        self._driver, self._area, self._terms, self._profile = driver, area, terms, Profile(driver.device)
        self._deadline, self._faults = monotonic() + terms.seconds, terms.faults
        self._batch, self.outcome = Batch(), Outcome()

    def _replay(
        self, parts: Sequence[Part], timeout: float, warm: bool, steps: bool = False
    ) -> tuple[Builder, list[Record]]:
        """By `steps` it is a command itself that ends a run, and not a later one that waits for it."""
        timeout += self._batch.extra_seconds
        if (left := self._deadline - monotonic()) <= 0:
            raise _OutOfTime
        builder = self._batch.assemble(self._profile, parts)
        warm = warm and not isinstance(builder.case[0], Deliberate)  # an invalid call may damage the driver
        replay = Replay(Pace.STEPS if steps or builder.sharers else Pace.FREE, timeout=min(timeout, left), warm=warm)
        records = replay.collect(builder.case, self._driver)
        if left < timeout and any(isinstance(one, Ended) and one.stalled for one in records):
            raise _OutOfTime
        return builder, records

    def _hear(self, records: list[Record]) -> Hearing:
        rigour = Rigour.PATIENT if self._batch.is_foreign else Rigour.BOUNDS
        return hear(records, Limits(self._terms.timeout + self._batch.extra_seconds), rigour)

    def _screen(self, parts: Sequence[Part]) -> Screening:
        batch, timeout = self._batch, self._terms.timeout
        is_small = not batch.shortcut and not batch.is_foreign
        builder, records = self._replay(parts, timeout * (PATIENCE_IN_SCREENING if is_small else 1), True)
        if batch.shortcut:
            if found := screening.by_shortcut(batch, builder, records, self._terms.entries, timeout):
                return found
            if len(parts) > 1:
                logs = (one.result for one in records if isinstance(one, GetProgramBuildInfo))
                log = b"".join(one for one in logs if isinstance(one, bytes))
                return Screening(sharers=list(parts), log=log.decode(errors="replace"))
        return screening.by_judge(builder, parts, self._hear(screening.going_on(records)))

    def _feature(self, part: Part) -> str:
        return f"{self._area}/{part.feature}"

    def _symptom(self, parts: Sequence[Part], failure: Failure) -> Symptom:
        """A command that moves data is at fault itself, whatever the test was of."""
        feature, lanes = self._feature(parts[0]), {part.lanes for part in parts if part.lanes}
        ingredients = frozenset[str]().union(*(part.ingredients for part in parts))
        if self._area == "calls" and not parts[0].feature:
            feature += f"{failure.call} with {'+'.join(ingredients)}"
        elif own := feature_of_call(failure.call) * (not self._batch.together and failure.rule not in STOPS):
            feature, ingredients = own, frozenset()
        lanes = set() if failure.rule in STOPS else lanes
        return Symptom(feature, failure.rule, failure.manner, failure.status, ingredients, frozenset(lanes))

    # Narrowing.

    def _fails(self, parts: Sequence[Part], like: Failure) -> bool:
        found = self._screen(parts)
        is_lost = bool(found.sharers) and like.rule in STOPS and bool(found.stop or self._batch.shortcut)
        return is_lost or any(one.rule == like.rule for one in found.failed.values())

    def _fewest_tests(self, parts: list[Part], like: Failure) -> list[Part]:
        size = len(parts) // 2
        while size:
            for start in reversed(range(0, len(parts), size)):
                if (rest := parts[:start] + parts[start + size :]) and self._fails(rest, like):
                    parts = rest
            size //= 2
        return parts

    def _fewest_ingredients(self, parts: list[Part], like: Failure) -> list[Part]:
        kept = frozenset[str]().union(*(part.ingredients for part in parts if part.narrowed))
        for name in sorted(kept) if len(kept) > 1 or like.rule not in STOPS else ():
            fewer = [part.narrowed(part.ingredients - {name}) if part.narrowed else part for part in parts]
            if self._fails(fewer, like):
                parts = fewer
        return parts

    # Proving.

    def _proved(self, parts: Sequence[Part], failure: Failure) -> Fault | None:
        """A fault that a warning about the test could explain comes back as a suspicion."""
        is_pure = bool(self._batch.shortcut) and failure.rule == "wrong-result"
        may_compile = failure.call in BUILDING or bool(self._batch.shortcut)  # some drivers compile at the launch
        timeout = self._terms.timeout * (PATIENCE_WITH_COMPILERS if failure.rule == "hang" and may_compile else 1)
        for steps in (True, False) if failure.rule == "crash" else (failure.rule == "hang",):
            hearing = self._hear(records := self._replay(parts, timeout, is_pure, steps)[1])
            if accusation := hearing.conviction:
                break
        else:
            return None
        finding, entry = accusation.finding, failure.entry
        if excuse := accusation.excuse(hearing.findings):
            finding = accusation.unproved(excuse)
        elif not entry:
            entry = known.Suspect(finding, hearing, self._driver, self._terms.timeout).recognised(self._terms.entries)
        finding.known = known.facts_of(entry) if entry else None
        said = replace(worded(finding), comparison=None, source="")
        if is_pure:
            said.spec = section_of(parts[0].feature)
        subjects = tuple(dict.fromkeys(subject for part in parts for subject in part.subjects))
        shown = failure if self._batch.shortcut and finding.rule == failure.rule else Failure.of(accusation.finding)
        source = "\n".join(part.source for part in parts)
        fault = Fault(said, [self._symptom(parts, shown)], source, subjects, shown.example, case=_as_trace(records))
        fault.known_as = entry.name if entry else ""
        return fault

    def _note(self, fault: Fault, parts: Sequence[Part]) -> None:
        fault.tests, fault.overloads = len(parts), {(part.kind, part.lanes) for part in parts if part.lanes}
        self.outcome.failed += len(parts)
        self.outcome.faults.append(fault)
        self._faults = merged(
            self._faults, replace(fault, symptoms=list(fault.symptoms), overloads=set(fault.overloads))
        )

    def _is_counted(self, parts: Sequence[Part], failure: Failure, tests: int | None = None) -> bool:
        """Only so many `tests` of the parts have failed."""
        symptom, title = self._symptom(parts, failure), failure.entry.name if failure.entry else ""
        for fault in self._faults:
            is_imitated = bool(fault.known_as and self._batch.shortcut and failure.rule not in STOPS)
            if fault.known_as == title if title or is_imitated else fault.accounts_for(symptom):
                self._note(
                    Fault(fault.finding, fault.symptoms[:1], fault.source, known_as=fault.known_as), parts[:tests]
                )
                return True
        return False

    def _blame(self, parts: Sequence[Part], failure: Failure, company: Sequence[Part], is_mixed: bool = False) -> None:
        """`parts` fail alike. `company` ran with them, and is empty if a fault of its own could be behind that."""
        if not is_mixed and self._is_counted(parts, failure):
            return
        self.outcome.unconfirmed.append(self._symptom(parts, failure).name)
        began = monotonic()
        fault = None if is_mixed else self._proved(self._fewest_ingredients([parts[0]], failure), failure)
        if not fault and failure.rule == "hang":  # it was only slow, which is a cost of testing
            self.outcome.seconds += monotonic() - began
        if not fault and failure.rule != "hang" and company and (is_mixed or self._fails(company, failure)):
            fault = self._proved(self._fewest_ingredients(self._fewest_tests(list(company), failure), failure), failure)
        if fault and len(parts) > 1:
            fault.symptoms = [replace(fault.symptoms[0], lanes=self._symptom(parts, failure).lanes)]
        if fault:
            self._note(fault, parts)
        else:
            self.outcome.skipped += len(parts)
        if fault or failure.rule == "hang" or not company:
            self.outcome.unconfirmed.pop()

    def _blame_all(self, found: Screening, parts: list[Part]) -> None:
        """The widths of a built-in in one type count as one, with the gravest manner among them."""
        failed_before = self.outcome.failed
        groups: dict[object, list[Part]] = defaultdict(list)
        for part, failure in found.failed.items():
            groups[(part.feature, part.kind, failure.entry and failure.entry.name) if part.lanes else part].append(part)
        for group in sorted(groups.values(), key=lambda group: len(group[0].ingredients)):
            group.sort(key=lambda part: (-GRAVITY.index(found.failed[part].manner), part.lanes))
            is_explained = self.outcome.failed > failed_before and not self._batch.shortcut
            self._blame(group, found.failed[group[0]], [] if is_explained else parts)

    # The batch.

    def _worth_running(self, parts: Sequence[Part]) -> list[Part]:
        """A hang costs the timeout each time, and a crash in a shared kernel costs a search."""
        rules = STOPS if self._batch.together else ("hang",)
        stopping = [one for one in self._faults if one.symptoms[0].rule in rules]
        kept = [
            part
            for part in parts
            if not any(one.stops(self._feature(part), part.ingredients, part.kind) for one in stopping)
        ]
        self.outcome.skipped += len(parts) - len(kept)
        return kept

    def _search(self, found: Screening) -> None:
        """Finds the test that has ended a run among those that shared its last call. It may take a mix of them."""
        batch, parts, stop = self._batch, found.sharers, found.stop
        if batch.apart and stop and stop.rule != "build-failure":
            self._batch = replace_fields(batch, together=batch.apart, apart=None)
            try:
                is_found = self._test(parts)
            finally:
                self._batch = batch
        else:
            is_found = sum(self._test(half) for half in _halves(parts, found.log) if len(half) < len(parts)) > 0
        if not is_found and stop and stop.rule != "hang" and not self._is_counted(parts, stop, 1):
            self._blame(parts[:1], stop, parts, is_mixed=True)

    def _test(self, parts: Sequence[Part]) -> bool:
        """Says whether anything ended the run, or would have."""
        if not (kept := self._worth_running(parts)):
            return bool(parts)
        began, outcome = monotonic(), self.outcome
        found = self._screen(kept)
        outcome.seconds += monotonic() - began
        outcome.passed, outcome.skipped = outcome.passed + len(found.passed), outcome.skipped + len(found.skipped)
        if self._batch.is_foreign:
            outcome.untested.update(f"kernel {part.feature}" for part in found.skipped if not part.ingredients)
        else:
            outcome.invalid += found.invalid
        self._blame_all(found, kept)
        if found.sharers:
            self._search(found)
        self._test(found.left)
        return bool(len(kept) < len(parts) or found.stop or found.skipped or found.sharers)

    def run(self, batch: Batch) -> None:
        self._batch, is_whole = batch, False
        with contextlib.suppress(_OutOfTime):
            self._test(batch.parts)
            is_whole = True
        self.outcome.is_whole &= is_whole
