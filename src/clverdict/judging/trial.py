"""Reaches the ruling on one process: hears its recording, and replays it where that leaves a doubt.

A replay by steps reads memory back after each command. It names the command at fault, keeps differences from growing
across launches, holds what kernels print, and runs none of the application's code. Further replays say whether a fault
is steady.
"""

import tempfile
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic

from xxhash import xxh3_64_intdigest

from clverdict.api import calls as c
from clverdict.api.records import Delivery
from clverdict.drivers import discovery
from clverdict.drivers.discovery import Driver
from clverdict.drivers.replay import DEFAULT_TIMEOUT, Replay
from clverdict.drivers.script import Pace
from clverdict.findings import Coverage, Finding, Findings
from clverdict.findings.facts import gaps
from clverdict.findings.facts.driver import Doubt, Open
from clverdict.findings.latitude import Latitude
from clverdict.judging.accusation import Accusation
from clverdict.judging.answers import Rigour
from clverdict.judging.audit import Listener
from clverdict.judging.hearing import Hearing, Interruption, hear
from clverdict.judging.windows import windows_of
from clverdict.reference.launch.watchdog import Limits
from clverdict.trace import Stream, devices, file

PATIENCE = 10
"""A driver may take this many times the reference's time, on top of the timeout."""
RERUNS = 2
TRIES_FOR_RARE_FAULTS = 6
OF_DATA = ("wrong-result", "wrong-printf", "suspect-result")


@dataclass
class Ruling:
    hearing: Hearing
    """Of the stream itself."""
    findings: list[Finding]
    fault: Accusation | None = None
    """The first of the driver's that stands."""

    @property
    def coverage(self) -> Coverage:
        return self.hearing.coverage(self.findings)


def _uncertain(hearing: Hearing) -> list[Finding]:
    """The program's faults that were only ever seen on inputs which may mix two executions."""
    uncertain = hearing.audit.uncertain
    return [one for one in hearing.errors if one.blame == "program" and one.kernel and one.commands <= uncertain]


def _only_rounding_differs(hearing: Hearing, before: int) -> bool:
    """Then mixing two executions changes no count and no order."""
    earlier = (one for one in hearing.audit.questions if one.command.id < before)
    return all(
        one.element() in ("e", "f", "d") and Latitude.ATOMIC_ORDER not in one.origin.latitudes for one in earlier
    )


def _without_replay(hearing: Hearing) -> list[Finding]:
    """The findings, with a gap for each that only a replay could have settled."""
    findings, audit = list(hearing.findings), hearing.audit
    for one in _uncertain(hearing):
        if not _only_rounding_differs(hearing, one.command or 0):
            findings.remove(one)
            findings.append(Finding(gaps.UncertainFault(one.rule), call=one.call, kernel=one.kernel, ends=one.ends))
    if audit.platform.executor.printed and not audit.playback.process.replayed:
        launches = {command.id for command, _ in audit.platform.executor.printed}
        findings.append(Finding(gaps.OutputUnheard(), commands=launches, secondary=True))
    return findings


def _ruling(
    hearing: Hearing, findings: list[Finding], accusations: list[Accusation], doubt: Doubt | None = None, tries: int = 0
) -> Ruling:
    """Weighs the accusations against warnings. `doubt` is cast on the first, which so many `tries` did not show.

    Those showed none of the others either, so each keeps its own doubt."""
    ruling, merged = Ruling(hearing, findings), Findings()
    for accusation in accusations:
        finding = accusation.finding
        if doubt and accusation is accusations[0]:
            finding = accusation.unproved(doubt, tries)
        elif doubt and tries and (own := _doubt_about(hearing, accusation)):
            finding = accusation.unproved(own, tries)
        elif excuse := accusation.excuse(findings):
            finding = accusation.unproved(excuse)
        elif finding.blame == "driver":
            ruling.fault = ruling.fault or accusation
        merged.add(finding, (finding.driver, finding.kernel or (finding.call and finding.call.function)))
    ruling.findings = [*findings, *merged]
    return ruling


def _doubt_about(hearing: Hearing, accusation: Accusation) -> Doubt | None:
    """What else than the driver could be behind what a recording shows and no replay does."""
    playback = hearing.audit.playback
    if playback.process.replayed or accusation.finding.blame != "driver":
        return None
    if accusation.finding.rule != "wrong-result":
        return Doubt.APPLICATION
    lent = Doubt.LENT_MEMORY if accusation.is_within_reach(playback.platform.objects.exposed) else None
    return min(playback.doubts, key=lambda doubt: doubt.value, default=lent)


class Court:
    def __init__(
        self,
        timeout: float = DEFAULT_TIMEOUT,
        budget: float | None = None,
        progress: Callable[[str], None] = lambda _: None,
        trusted: bool = True,
        rigour: Rigour = Rigour.PATIENT,
        lock_step: int = 0,
        explains: bool = False,
        launches: int | None = None,
    ) -> None:
        """A trace that is not `trusted` goes to no driver but one that the caller names."""
        self._trusted, self._rigour = trusted, rigour
        self.timeout, self._progress = timeout, progress
        self.limits = Limits(
            timeout,
            None if budget is None else monotonic() + budget,
            lock_step,
            explains=explains and budget is None,
            launches=launches,
            skips_rest=True,
        )

    @contextmanager
    def replayed(self, stream: Stream, driver: Driver, replay: Replay) -> Iterator[Stream]:
        """The replay goes through a file, so that a long one needs no more memory than a short one."""
        self._progress(f"replaying on {driver.label}")
        with tempfile.TemporaryDirectory(prefix="clverdict-") as folder:
            writer = file.Writer(path := Path(folder, "replay.cltrace"))
            try:
                replay.run(stream, driver, lambda record: writer.add(0, record))
            finally:
                writer.close()
            yield file.read(path)[0]

    def _hear(
        self, stream: Stream, rigour: Rigour, only: Set[int] | None = None, listener: Listener | None = None
    ) -> Hearing:
        self._progress("running the reference")
        return hear(stream, self.limits, Rigour.BOUNDS if self._rigour is Rigour.BOUNDS else rigour, only, listener)

    def _again(self, stream: Stream, driver: Driver, replay: Replay) -> Hearing:
        with self.replayed(stream, driver, replay) as again:
            return self._hear(again, Rigour.PATIENT)

    def _count_runs(self, stream: Stream, driver: Driver, replay: Replay, finding: Finding, runs: int) -> None:
        """It has shown in all of so many runs so far. A few more tell whether it is steady."""
        shown = runs
        while runs <= (1 if finding.rule == "hang" else RERUNS if shown > 1 else TRIES_FOR_RARE_FAULTS):
            rules = {one.finding.rule for one in self._again(stream, driver, replay).accusations}
            shown += finding.rule in rules or bool({finding.rule, *rules} >= {"crash", "wrong-result"})
            runs += 1
        finding.shown = shown, runs

    def _recorded_driver(self, hearing: Hearing) -> Driver | None:
        playback = hearing.audit.playback
        used = [profile.device for profile in (playback.used or playback.platform.objects.profiles).values()]
        if not self._trusted or len({devices.identity(device) for device in used}) != 1:
            return None
        return discovery.same_as(used[0], playback.process.word_bits)

    def _alone(self, hearing: Hearing) -> Ruling:
        if hearing.answers.spared:
            hearing = self._hear(hearing.audit.stream, Rigour.PATIENT)
        accusations = hearing.accusations
        doubt = _doubt_about(hearing, accusations[0]) if accusations else None
        rule = accusations[0].finding.rule if accusations else ""
        stands = rule != "crash" and not (rule == "wrong-result" and Doubt.THREADS in hearing.audit.playback.doubts)
        return _ruling(hearing, _without_replay(hearing), accusations, None if stands else doubt)

    def _by_steps(self, own: Hearing, driver: Driver, timeout: float) -> tuple[Hearing, Replay]:
        """An accused driver may have written anywhere, so all of its memory is read back."""
        stream, windows = own.audit.stream, None if own.accusations else windows_of(own.audit)
        replay = Replay(Pace.SNAPSHOTS, timeout=timeout, windows=windows)
        if (close := self._again(stream, driver, replay)).audit.conduct.died_in_snapshot and not close.conviction:
            replay = Replay(Pace.STEPS, timeout=timeout)
            close = self._again(stream, driver, replay)
        return close, replay

    def _with_replay(self, own: Hearing, driver: Driver) -> Ruling:
        stream = own.audit.stream
        timeout = self.timeout + PATIENCE * own.audit.platform.executor.launcher.effort
        close, stepped = self._by_steps(own, driver, timeout)
        ended = close.audit.playback.ended
        is_whole = ended is not None and ended.status == 0 and close.audit.playback.unreached is None
        findings = _merged(own, close) if is_whole else _without_replay(own)
        found = [one for one in close.accusations if own.accusations or one.finding.rule in OF_DATA]
        if any(one.finding.blame == "driver" for one in found):
            findings = [one for one in findings if not isinstance(one.facts, gaps.OutputUnheard)]
            ruling = _ruling(own, findings, found)
            if fault := ruling.fault:
                until = replace(stepped, last=min(fault.shown_in, default=fault.finding.command))
                self._count_runs(stream, driver, until, fault.finding, 2 if own.accusations else 1)
            return ruling
        if any(isinstance(one.facts, gaps.OutputUnheard) for one in findings):
            findings += [one for one in close.findings if isinstance(one.facts, gaps.ProcessLost | gaps.ReplayRefused)]
        if not own.accusations or (is_whole and _has_same_results(own, close)):
            return _ruling(own, findings, found)
        if own.answers.spared:
            own = self._hear(stream, Rigour.PATIENT)
        if not (first := own.conviction) or first.excuse(findings):
            return _ruling(own, findings, own.accusations or found)
        self._count_runs(stream, driver, Replay(timeout=timeout), first.finding, 1)
        shown, runs = first.finding.shown or (1, 1)
        accusations = [first, *(one for one in own.accusations if one is not first)]
        return _ruling(own, findings, accusations, _doubt_about(own, first) if shown == 1 else None, runs - 1)

    def judge(self, stream: Stream, driver: Driver | None = None, listener: Listener | None = None) -> Ruling:
        """`driver` is the one that the stream was recorded on. Without it, we look for that among those installed."""
        own = self._hear(stream, Rigour.QUICK if driver or self._trusted else Rigour.PATIENT, listener=listener)
        audit = own.audit
        is_unheard = audit.platform.executor.printed and not audit.playback.process.replayed
        if not (own.accusations or own.answers.is_blurred or is_unheard or _uncertain(own)):
            return Ruling(own, own.findings)
        try:
            driver = driver or self._recorded_driver(own)
            return self._with_replay(own, driver) if driver else self._alone(own)
        except KeyboardInterrupt:
            raise Interruption(_without_replay(own)) from None

    def where_drivers_disagree(self, stream: Stream, drivers: Sequence[Driver]) -> Iterator[tuple[Driver, Ruling]]:
        """Judges only the commands after which the drivers hold different bytes. Yields the convictions."""
        with ExitStack() as stack:
            replay = Replay(Pace.SNAPSHOTS, timeout=self.timeout)
            replays = [stack.enter_context(self.replayed(stream, driver, replay)) for driver in drivers]
            hashes = [set(_snapshot_hashes(one)) for one in replays]
            disputed = {command for command, _ in set.union(*hashes) - set.intersection(*hashes)}
            for driver, one in zip(drivers, replays, strict=True) if disputed else ():
                hearing = self._hear(one, Rigour.PATIENT, disputed)
                if (ruling := _ruling(hearing, hearing.findings, hearing.accusations)).fault:
                    yield driver, ruling


def _has_same_results(own: Hearing, close: Hearing) -> bool:
    """Whether all that is held against the recording is data that the replay gave too, and was cleared of there."""
    ours, theirs = own.audit.results, close.audit.results
    reads = [one.evidence.question.command.id if one.evidence else 0 for one in own.accusations]
    return all(read in ours and ours[read] == theirs.get(read) for read in reads)


def _merged(own: Hearing, close: Hearing) -> list[Finding]:
    """The findings of a recording, as its whole replay by steps settles them."""
    confirmed = {(one.rule, one.place) for one in close.findings}
    artefacts = [one for one in _uncertain(own) if (one.rule, one.place) not in confirmed]
    findings = [one for one in own.findings if one not in artefacts]
    added = [one for one in close.findings if one.blame == "nobody" or one.local_size]
    if artefacts:  # what they spoiled has been judged there
        findings = [one for one in findings if not isinstance(one.facts, gaps.Spoiled)]
    elif own.audit.results == close.audit.results:  # so what grew across launches has been compared step by step
        if not any(isinstance(one.facts, Open) for one in close.findings):
            findings, own.answers.uncompared = [one for one in findings if not isinstance(one.facts, Open)], 0
        added = [one for one in added if not isinstance(one.facts, Open | gaps.Spoiled)]
    known = {(type(one.facts), one.place) for one in findings}
    return findings + [one for one in added if (type(one.facts), one.place) not in known]


def _snapshot_hashes(stream: Stream) -> Iterator[tuple[int, int]]:
    """For each command, a hash of what was read back after it."""
    command = 0
    for record in stream:
        if isinstance(record, c.Call):
            command = record.number or command
        elif isinstance(record, Delivery) and not record.number:
            yield command, xxh3_64_intdigest(record.data.content or b"")
