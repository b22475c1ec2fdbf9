"""What a driver does besides giving data: its statuses, and how its process ends."""

from clverdict import endings
from clverdict.api import calls as c
from clverdict.api import records as r
from clverdict.api.effects import effects
from clverdict.findings import Facts, Finding
from clverdict.findings.facts import driver as d
from clverdict.findings.facts import gaps
from clverdict.judging import refusals
from clverdict.judging.accusation import Accusation
from clverdict.judging.error_lists import may_refuse
from clverdict.judging.playback import Misstatement, Orphan, Playback, Premature, Refused
from clverdict.reference.blame import blame, name_of
from clverdict.reference.objects import Kernel, Program
from clverdict.reference.schedule import Command, Queue


class Conduct:
    def __init__(self, playback: Playback) -> None:
        self._playback, self._platform = playback, playback.platform
        self.accusations: list[Accusation] = []

    def _accuse(self, facts: Facts, call: c.Call, culprit: Command | None = None) -> Finding:
        finding, profile = Finding(facts, call=name_of(call), commands={call.number}), self._playback.profile_of(call)
        if not profile:
            self._platform.findings.add(Finding(gaps.NoDevice()))
        elif self._platform.executor.hazards.derailed:
            self._platform.findings.add(Finding(gaps.Spoiled(), call=name_of(call), secondary=True))
        else:
            finding.driver = profile.label
            self.accusations.append(Accusation(finding, culprit))
        return finding

    def weigh(self, event: Refused | Orphan | Misstatement | Premature | r.Stray) -> None:
        if isinstance(event, Refused):
            self._refused(event.call, event.log)
        elif isinstance(event, Orphan):
            self._accuse(d.HandleWithError(event.call.status or 0), event.call)
        elif isinstance(event, Misstatement):
            self._accuse(event.facts, event.call)
        elif isinstance(event, Premature):
            self._accuse(d.CompleteTooEarly(), event.command.call)
        elif self._playback.latest:
            self._accuse(d.StrayWrite(event.offset), self._playback.latest)

    def _refused(self, call: c.Call, log: str) -> None:
        profile, does = self._playback.profile_of(call), effects(call)
        if not profile or not call.status:
            return
        program = self._platform.objects.find(Program, does.program or call.number)
        if call.role == "BUILD" and program and program.builds:
            build = program.builds.get(profile.id) or next(iter(program.builds.values()))
            excuse = refusals.excuse_for_build(call, build, profile, log)
            if excuse:
                blame(self._platform.findings, d.BuildExcused(program.id, excuse), call, severity="note")
            else:
                finding = self._accuse(d.BuildFailed(call.status, log), call)
                finding.source = (program.source or b"").decode(errors="replace")
        elif not may_refuse(self._platform, call, profile, self._playback.group_limits.get(does.kernel)):
            self._accuse(d.ValidCallRefused(call.status), call)

    @property
    def died_in_snapshot(self) -> bool:
        """In a read that a replay added. That is the fault of none of the application's commands."""
        call = self._playback.unfinished
        return call is not None and not call.number and effects(call).receives

    def _last_work(self) -> tuple[c.Call | None, Command | None]:
        """The call that the process was busy with, and the launch that it makes or the command that it waits for."""
        call = self._playback.unfinished or self._playback.latest
        queue = self._platform.objects.find(Queue, call.queue) if isinstance(call, c.Finish) else None
        if queue and queue.last:
            return queue.last.call, queue.last
        if isinstance(call, c.Enqueue) and call.role == "LAUNCH":
            queue = self._platform.objects.find(Queue, call.queue)
            return call, queue.last if queue and queue.last and queue.last.id == call.number else None
        return call if call and call.number else self._playback.latest, None

    def end(self) -> None:
        """Whatever keeps a process from ending normally is an accusation or a gap, unless its exit status tells."""
        playback, p = self._playback, self._platform
        ended, unfinished, replayed = playback.ended, playback.unfinished, playback.process.replayed
        if not ended or not (ended.status or ended.stalled or unfinished):
            return
        call, command = self._last_work()
        status = ended.status or 0
        crashed = endings.is_crash(status) if endings.is_abnormal(status) else bool(unfinished)
        hung = bool(ended.stalled) and not p.schedule.open_user_events
        has_fault = any(finding.blame == "program" and finding.severity == "error" for finding in p.findings)
        if call and (crashed or hung) and not has_fault and not self.died_in_snapshot:
            facts = d.Hang(ended.stalled, p.executor.launcher.effort) if hung else d.Crash(ended.status)
            finding = self._accuse(facts, call, command)
            if command and command.launch:
                finding.kernel = command.launch.signature.name
            elif call.role == "LAUNCH" and (kernel := p.objects.find(Kernel, effects(call).kernel)):
                finding.kernel = kernel.signature.name
        elif replayed or not ended.status:
            lost = gaps.ProcessLost(None if ended.stalled else ended.status, replayed)
            p.findings.add(Finding(lost, call=name_of(call) if call else None, secondary=True))
