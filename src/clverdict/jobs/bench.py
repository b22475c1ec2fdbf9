"""Judges traces, and gathers the rulings into one report with a row for each driver."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from clverdict import cache
from clverdict.api.parameters import FIRST_DEVICE_ID
from clverdict.api.records import Device
from clverdict.drivers import captures, discovery
from clverdict.drivers.discovery import Driver
from clverdict.drivers.replay import Replay
from clverdict.findings import Coverage, Finding, Outcome
from clverdict.findings.facts import gaps
from clverdict.jobs import REFERENCE, Progress
from clverdict.jobs.herald import Announce, Herald
from clverdict.jobs.listing import recognise
from clverdict.jobs.summary import filter_of, idleness, summary
from clverdict.jobs.timeline import Log
from clverdict.judging.hearing import Interruption
from clverdict.judging.trial import PATIENCE, Court, Ruling
from clverdict.reference.callers import name_callers
from clverdict.reference.platform import Platform
from clverdict.reference.profile import NAME
from clverdict.report.results import Report, Row, Timeline, verdict_of
from clverdict.report.words import worded
from clverdict.report.words.aftermath import explanation
from clverdict.settings import Settings
from clverdict.trace import Stream

MAX_TIMELINES = 16


def _is_generated(stream: Stream) -> bool:
    """A trace from `probe --emit` has calls, but no results of a driver."""
    return any(isinstance(record, Device) and record.id == FIRST_DEVICE_ID for record in islice(stream, 3))


def _identity(finding: Finding) -> Hashable:
    """Equal for one fault in several processes, and for the program's fault in several replays."""
    if finding.blame == "program":
        return finding.rule, finding.severity, finding.place, finding.command, None if finding.call else finding.facts
    return finding.driver, finding.kernel, finding.facts


@dataclass
class _Row:
    device: Device | None = None
    findings: list[Finding] = field(default_factory=list)
    coverage: Coverage = field(default_factory=Coverage)


class Bench:
    def __init__(
        self,
        settings: Settings,
        on: Sequence[str],
        progress: Progress,
        local: bool,
        recorded: bool = True,
        timeline: bool = False,
        announce: Announce | None = None,
    ) -> None:
        """The traces are `local` if they have just been recorded. Unless `recorded`, only their replays are judged."""
        self._recorded, self._timeline, self._local = recorded, timeline, local
        self._filter, self._settings, self._progress = filter_of(settings), settings, progress
        self._herald = Herald(self._filter, announce, settings.stop_at_first)
        self._drivers = [discovery.find(name) for name in on if name != REFERENCE]
        self._with_reference = REFERENCE in on
        self._findings: dict[Hashable, Finding] = {}
        self._rows: dict[tuple[str, str], _Row] = {}
        self._timelines: list[Timeline] = []
        self._coverage = Coverage()
        self._idle: list[Finding] = []
        self.calls = 0
        self.is_interrupted = False

    def note(self, findings: Sequence[Finding]) -> None:
        for finding in findings:
            self._findings.setdefault(_identity(finding), finding)

    def _name_callers(self, platform: Platform, findings: list[Finding]) -> None:
        name_callers(findings, platform.sites, platform.executor.kernels, self._local)

    def _tell(self, platform: Platform, findings: list[Finding]) -> None:
        if self._herald.is_listening:
            self._name_callers(platform, findings)
            self._herald.hear(findings)
        if self._herald.says_stop:
            raise KeyboardInterrupt

    def _add(self, trace: str, ruling: Ruling, driver: Driver | None) -> None:
        playback, coverage = ruling.hearing.audit.playback, ruling.coverage
        self._name_callers(playback.platform, ruling.findings)
        devices = {profile.label: profile.device for profile in playback.used.values()}
        devices = {driver.label: driver.device} if driver else devices
        for finding in ruling.findings:
            if finding.blame == "nobody" and len(devices) == 1:
                finding.driver = next(iter(devices))
        accused = (one.driver for one in ruling.findings if one.driver)
        for label in dict.fromkeys((*devices, *accused)):
            row = self._rows.setdefault((trace, label), _Row(devices.get(label)))
            row.findings += [finding for finding in ruling.findings if finding.driver in (None, label)]
            row.coverage += coverage
        if self._with_reference and not driver:
            row = self._rows.setdefault((trace, NAME), _Row())
            row.findings += [one for one in ruling.findings if one.blame == "program"]
            row.coverage += coverage
        self._coverage += coverage
        self.note(ruling.findings)

    def _rulings(self, stream: Stream, own_trace: bool) -> Iterator[tuple[Ruling, Driver | None]]:
        settings, pending, seconds = self._settings, list(self._drivers), 0.0
        trusted = own_trace or bool(pending)
        court = Court(
            settings.timeout,
            settings.budget,
            self._progress,
            trusted,
            lock_step=settings.lock_step,
            explains=True,
            launches=settings.launches,
        )
        if settings.budget is not None and len(pending) > 1:
            for driver, ruling in court.where_drivers_disagree(stream, list(pending)):
                yield ruling, driver
                pending.remove(driver)
        if self._recorded and not (pending and _is_generated(stream)):
            yield (own := court.judge(stream, listener=self._tell)), None
            audit = own.hearing.audit
            pending = pending if audit.playback.used or own.fault else []
            seconds = audit.platform.executor.launcher.effort
        replay = Replay(timeout=settings.timeout + PATIENCE * seconds)
        for driver in pending:
            with court.replayed(stream, driver, replay) as again:
                yield court.judge(again, driver), driver

    def _draw(self, title: str, stream: Stream, findings: list[Finding]) -> None:
        marked = {number for one in findings for number in (one.command, *one.related)}
        (log := Log()).read(stream, marked)
        self._timelines.append(log.timeline(title, map(worded, findings)))
        if len(self._timelines) > MAX_TIMELINES:
            self._timelines.remove(min(reversed(self._timelines), key=lambda one: bool(one.marks)))

    def _judge(self, path: Path, name: str, status: int | None) -> None:
        coverage, calls, missing_type, may_pose, explained = Coverage(), 0, 0, False, False
        for stream in captures.read(path):
            findings = list[Finding]()
            own_trace = self._local or cache.is_own(path)
            for ruling, driver in self._rulings(stream, own_trace):
                recognise(ruling, driver, self._settings, trusted=own_trace or bool(self._drivers))
                self._add(name, ruling, driver)
                playback = ruling.hearing.audit.playback
                findings += ruling.findings
                coverage, calls = coverage + ruling.coverage, calls + playback.calls
                missing_type = missing_type or playback.platform.missing_type
                may_pose |= playback.may_pose
                if playback.ended and not playback.process.replayed:
                    status = status or playback.ended.status
                    explained |= any(one.outcome in (Outcome.WRONG, Outcome.SUSPECT) for one in ruling.findings)
            if self._timeline:
                self._draw(f"{name} process {stream.index}".strip(), stream, findings)
        self.calls += calls
        self._idle += idleness(coverage, calls, missing_type, may_pose)
        if status:
            self.note([Finding(gaps.AppFailed(status), secondary=explained)])

    def judge(self, path: Path, name: str, status: int | None = 0) -> None:
        """`status` is the application's, if it has just run. An interruption keeps what has been found."""
        try:
            self._judge(path, name, status)
        except KeyboardInterrupt as interrupt:
            found = interrupt.findings if isinstance(interrupt, Interruption) else []
            self.note([*found, self._herald.reason_to_end()])
            self.is_interrupted = True

    def _row(self, trace: str, label: str, row: _Row) -> Row:
        kept = summary(row.findings, row.coverage, self._filter, idleness(row.coverage, 1)).findings
        errors = (one for one in kept if one.severity == "error")
        names = (f"{one.rule} in command {one.command}" if one.blame == "driver" else one.rule for one in errors)
        hidden = self._filter.hidden(map(worded, row.findings))
        explained = explanation(kept, hidden, row.findings, row.coverage) if row.device else ""
        return Row(trace, label, verdict_of(kept), ", ".join(dict.fromkeys(names)), explained)

    def runs(self, trace: str) -> list[tuple[Device, list[Finding]]]:
        """The devices that have run this trace, each with all findings about it, hidden or not."""
        rows = (row for (name, _), row in self._rows.items() if name == trace)
        return [(row.device, [*row.findings, *idleness(row.coverage, 1)]) for row in rows if row.device]

    def report(self) -> Report:
        report = summary(self._findings.values(), self._coverage, self._filter, self._idle[:1])
        report.drivers = [self._row(trace, label, row) for (trace, label), row in self._rows.items()]
        report.timelines = self._timelines
        return report
