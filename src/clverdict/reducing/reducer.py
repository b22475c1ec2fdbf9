"""From a fault in a trace to its bundle: cut by knowledge, search, prove, and look for triggers and workarounds."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from clverdict.api import calls as c
from clverdict.api.constants import Status
from clverdict.api.parameters import Record
from clverdict.drivers.discovery import Driver
from clverdict.drivers.recording import this_machine
from clverdict.errors import UserError
from clverdict.findings import RULES, Finding
from clverdict.findings.facts.build import InvalidSource
from clverdict.findings.facts.driver import WrongError
from clverdict.judging.answers import Rigour
from clverdict.judging.hearing import Hearing
from clverdict.judging.trial import Court, Ruling
from clverdict.reducing import case as cases
from clverdict.reducing import commands, modules, numbers, source, starts, syntax, triggers, witness, workarounds
from clverdict.reducing.bundle import expectation, files, report
from clverdict.reducing.bundle.citation import citations
from clverdict.reducing.bundle.steps import Program
from clverdict.reducing.case import Case, calls_of
from clverdict.reducing.crew import Crew
from clverdict.reducing.oracle import REFERENCE_SECONDS, Oracle, ends_idle, manner_of, warnings_in
from clverdict.reducing.search import Search, Size
from clverdict.reference.profile import Profile
from clverdict.report.results import Row, verdict_of
from clverdict.report.words import worded
from clverdict.trace import Stream

STAGES = (
    (modules.unused_parts, commands.drop_unused, source.dead_code, commands.drop_commands, numbers.launches),
    (
        commands.plainer_commands,
        numbers.neutral_addresses,
        numbers.telling_contents,
        source.tables,
        source.identities,
        modules.actions,
        modules.branches,
    ),
    (source.statements, source.kernel_arguments, source.functions, numbers.buffers, commands.drop_objects),
    (
        source.unwrapping,
        source.late_values,
        source.top_level,
        numbers.fields,
        numbers.host_addresses,
        numbers.flags,
        numbers.options,
    ),
    (source.variables, source.expressions, source.literals, modules.values, numbers.contents),
)
LAST_PASSES = (source.statements, source.unwrapping, source.dead_code, source.kernel_arguments, numbers.launches)
"""Changes far away may have made these possible."""
HANG_SECONDS = 1.5
"""While a hang is shrunk, it is waited for so long at most. The result is confirmed with the full timeout."""
ENDLESS_SECONDS = 0.5
"""Many a proposal makes a loop endless. The reference runs one so long, unless the recording needs more."""
REPRODUCER_SECONDS = 10
TRIES_FOR_RARE_FAULTS = 5
MOST_PROOFS = 3
"""Of ever larger cases, until the reproducers of one show the fault."""


@dataclass(frozen=True)
class Wishes:
    seconds: float
    """For the search. Proving and investigating come on top."""
    timeout: float
    rename: bool = False
    others: Sequence[Driver] = ()
    """The drivers to try the small case on."""
    investigate: bool = True
    progress: Callable[[str], None] = lambda _: None


class _Exhibit(NamedTuple):
    """A case, and a run that shows its fault."""

    case: Case
    records: list[Record]
    hearing: Hearing
    finding: Finding


def _failures(finding: Finding) -> dict[int, int]:
    """The status that the faulty call must have, if it must fail."""
    if isinstance(finding.facts, WrongError):
        return {finding.command or 0: finding.facts.due}
    is_unbuilt = isinstance(finding.facts, InvalidSource)
    return {finding.command or 0: Status.BUILD_PROGRAM_FAILURE.value} if is_unbuilt else {}


def _attuned(oracle: Oracle, case: Case, finding: Finding) -> tuple[Oracle, Case] | None:
    """If the case shows the fault: the oracle that holds all later cases to it, and the case to begin with."""
    hearing = oracle.on_reference(case)
    oracle, errors = replace(oracle, warnings=warnings_in(hearing.findings)), hearing.errors
    if not oracle.driver:
        alike = [one for one in errors if oracle.is_the_fault(one) and one.kernel == finding.kernel]
        if not alike or not all(one.command == finding.command or one.rule == oracle.rule for one in errors):
            return None
        oracle = replace(
            oracle, manner=manner_of(alike[0]), beside=frozenset(one.rule for one in errors) - {oracle.rule}
        )
        return replace(oracle, must_be_portable=oracle.is_portable(case)), case
    if errors or any(RULES[one.rule].excuses for one in hearing.findings):
        return None
    filled = [cases.initialised(case)] if oracle.rule == "wrong-result" else []
    for form in [*filled, *[case] * (case not in filled)] * oracle.tries:
        if (hearing := oracle.on_driver(form)[1]).conviction and oracle.answer_to(hearing) == "fails":
            manner = manner_of(hearing.conviction.finding)
            oracle = replace(oracle, manner=manner, must_be_portable=oracle.is_portable(form))
            must_wait = oracle.rule != "wrong-result" and ends_idle(form)
            return replace(oracle, must_initialise=form in filled, must_wait=must_wait), form
    return None


def _exhibit(oracle: Oracle, case: Case) -> _Exhibit | None:
    if not oracle.driver:
        hearing = oracle.on_reference(case)
        finding = next(filter(oracle.is_the_fault, hearing.findings), None)
        return _Exhibit(case, oracle.stream(case), hearing, finding) if finding else None
    for _ in range(oracle.tries if oracle.rule == "hang" else 3 * oracle.tries):
        records, hearing = oracle.on_driver(case)
        if hearing.conviction and oracle.answer_to(hearing) == "fails":
            court = Court(oracle.timeout, rigour=Rigour.BOUNDS)
            exact = [] if oracle.rule == "hang" else court.judge(records, oracle.driver).findings
            finding = next((one for one in exact if one.rule == oracle.rule), hearing.conviction.finding)
            return _Exhibit(case, records, hearing, finding)
    return None


def _row(oracle: Oracle, case: Case) -> Row:
    assert oracle.driver
    hearing = oracle.on_driver(case)[1]
    findings = (*hearing.findings, *(accusation.finding for accusation in hearing.accusations))
    return Row("", oracle.driver.label, verdict_of(map(worded, findings)))


class _Reduction:
    def __init__(
        self, stream: Stream, ruling: Ruling, finding: Finding, driver: Driver | None, crew: Crew, wishes: Wishes
    ) -> None:
        self._ruling, self._finding, self._crew, self._wishes = ruling, finding, crew, wishes
        self._playback = playback = ruling.hearing.audit.playback
        profiles = playback.used or playback.platform.objects.profiles
        recorded = cases.from_stream(stream, _failures(finding))
        on_one_device = [cases.with_ids(one, lambda old: min(old, cases.DEVICE)) for one in recorded]
        self._original = cases.without(on_one_device, lambda *_: False)
        self._patience = patience = 3 * playback.platform.executor.launcher.effort
        self._oracle = Oracle(
            finding.rule,
            driver.device if driver else next(iter(profiles.values())).device,
            playback.process.word_bits,
            driver,
            min(HANG_SECONDS + patience, wishes.timeout) if finding.rule == "hang" else wishes.timeout,
            TRIES_FOR_RARE_FAULTS if finding.steady is False else 1,
            max(patience, REFERENCE_SECONDS),
            kind=None if driver else type(finding.facts),
        )
        self._is_minimal = False

    def _begin(self) -> Case:
        target, fault = Profile(self._oracle.device).target, self._ruling.fault
        fault = fault if fault and fault.finding is self._finding else None
        attune = self._crew.run_in_all if self._oracle.driver else self._crew.run
        for warm in (True, False) if self._oracle.driver else (True,):
            tried: list[Case] = []
            for part in starts.parts(self._original, self._finding.command, fault, self._oracle):
                for case in (one for one in starts.plainer_sources(part, target) if one not in tried):
                    tried.append(case)
                    if found := attune(_attuned, replace(self._oracle, warm=warm), case, self._finding):
                        self._oracle, case = found
                        return case
        raise UserError(
            f"the fault ({self._finding.rule}) does not show when the trace is replayed alone, so it cannot be shrunk"
        )

    def shrink(self, deadline: float) -> list[Case]:
        """Ever smaller cases. An interruption ends the search, and no more is then looked for."""

        def show(size: Size) -> None:
            self._wishes.progress(
                f"shrinking: {size.calls} calls, {size.tokens} tokens of source, {size.data:,} bytes of data "
                f"({self._crew.tests} tests)"
            )

        start = self._begin()
        hasty = replace(self._oracle, reference_seconds=max(self._patience, ENDLESS_SECONDS))
        search = Search(start, hasty, self._crew, deadline, show)
        try:
            if not search.out_of_time:
                search.consider(self._crew.run(witness.cuts, self._oracle, start))
            if self._oracle.manner == "kernel" and not search.out_of_time:  # each step would cost a hang
                search.consider([self._crew.run(starts.with_plain_host, self._oracle, search.best)])
            search.run(STAGES, LAST_PASSES)
            self._is_minimal = not search.out_of_time
        except KeyboardInterrupt:
            self._wishes, self._crew = replace(self._wishes, investigate=False), Crew(None)
        return search.history

    def _exhibits(self, history: list[Case]) -> Iterator[_Exhibit]:
        """The smallest cases that show the fault in a fresh worker, with the full timeout, as they will be written."""
        oracle = replace(self._oracle, timeout=self._wishes.timeout, warm=False)
        oracle = oracle if oracle.driver else replace(oracle, manner=None)  # names and lines change
        steps_back = (2**power for power in range(len(history).bit_length()))
        for steps in dict.fromkeys((*steps_back, len(history))):
            case = modules.renamed(source.renamed(history[-steps])) if self._wishes.rename else history[-steps]
            for form in (cases.with_sources(case, syntax.formatted), case)[: 2 if steps == len(history) else 1]:
                if exhibit := _exhibit(oracle, cases.renumbered(form)):
                    yield exhibit
                    break
            self._is_minimal = False

    def _written(self, exhibit: _Exhibit, folder: Path) -> report.Dossier:
        """The bundle is whole before it is proved, so that stopping that loses nothing."""
        case, records, hearing, finding = exhibit
        oracle = replace(self._oracle, timeout=self._wishes.timeout)
        finding.known = self._finding.known
        machine = this_machine() if oracle.driver else self._playback.machine or this_machine()
        dossier = report.Dossier(
            worded(finding), oracle.device, machine, oracle.word_bits, case, oracle.must_be_portable
        )
        dossier.cite(citations(case, finding) if self._is_minimal else [])
        elements = expectation.elements_of(case, oracle.on_reference(case).audit.platform.objects)
        is_steady = finding.steady is not False and self._finding.steady is not False
        seconds = min(REPRODUCER_SECONDS + 10 * hearing.audit.platform.executor.launcher.effort, oracle.timeout)
        expected = expectation.of(hearing, elements, is_steady, max(round(seconds), 1))
        plain, exact = (Program(case, expected, elements, oracle.word_bits // 8, one) for one in (False, True))
        files.write(folder, records, plain, exact, dossier.title)
        report.save(dossier, folder)
        self._wishes.progress("proving the reproducers")
        dossier.proofs = files.prove(folder, plain, exact, dossier.title, oracle)
        report.save(dossier, folder)
        return dossier

    def bundle(self, history: list[Case], folder: Path) -> report.Dossier:
        """Of the smallest case whose reproducers are proved; or else of the smallest, which says that they are not."""
        tried: list[tuple[_Exhibit, report.Dossier]] = []
        for exhibit in self._exhibits(history):
            tried.append((exhibit, dossier := self._written(exhibit, folder)))
            if not any(proof.misses_the_fault for proof in dossier.proofs):
                return dossier
            if len(tried) == MOST_PROOFS:
                break
        if tried:
            return self._written(tried[0][0], folder) if len(tried) > 1 else tried[0][1]
        if self._wishes.rename:
            raise UserError("the fault goes away when the identifiers are renamed; reduce it without --rename")
        raise UserError("the fault no longer shows, so no report was written")

    def investigate(self, start: Case, dossier: report.Dossier) -> None:
        oracle, crew, progress = replace(self._oracle, must_be_portable=False), self._crew, self._wishes.progress
        if not oracle.driver or not self._wishes.investigate:
            return
        numbered = (call for _, call in calls_of(dossier.case, c.Call) if call.number == dossier.finding.command)
        culprit = next(numbered, None)
        launches = [call for _, call in calls_of(dossier.case, c.EnqueueNDRangeKernel)]
        if oracle.rule in ("crash", "hang") and launches:  # the call at fault may only have waited for it
            culprit = launches[-1]
        progress("looking for the trigger")
        dossier.variations = triggers.find(dossier.case, culprit, oracle, crew)
        progress("trying workarounds")
        ground = workarounds.Ground(dossier.case, start, self._original, culprit, dossier.variations)
        dossier.attempts = [] if cases.is_deliberate(start) else workarounds.find(ground, oracle, crew)
        progress("trying the other drivers")
        others = [one for one in self._wishes.others if one.label != oracle.driver.label]
        fresh = replace(oracle, warm=False, timeout=max(oracle.timeout, min(REPRODUCER_SECONDS, self._wishes.timeout)))
        dossier.others = crew.map(_row, [replace(fresh, driver=one) for one in others], [dossier.case] * len(others))


def reduce_fault(
    stream: Stream,
    ruling: Ruling,
    finding: Finding,
    driver: Driver | None,
    pool: Executor | None,
    folder: Path,
    wishes: Wishes,
) -> report.Dossier:
    """`driver` is the guilty one, and None for a program's fault. Without a pool, this process does all the work."""
    deadline = monotonic() + wishes.seconds
    reduction = _Reduction(stream, ruling, finding, driver, Crew(pool), wishes)
    history = reduction.shrink(deadline)
    dossier = reduction.bundle(history, folder)
    with contextlib.suppress(KeyboardInterrupt):
        reduction.investigate(history[0], dossier)
    report.save(dossier, folder)
    return dossier
