"""One process's OpenCL platform. It takes calls, live or from a trace, and hands each to its handler."""

import re
from collections import Counter

from clverdict.api import calls as c
from clverdict.api.constants import QueueFlag, Status
from clverdict.api.effects import blocks
from clverdict.findings import Coverage, Finding
from clverdict.findings.facts.host import InvalidCall, Leaks, NeverAwaited, UsedAfterTermination
from clverdict.findings.finding import outcomes_of
from clverdict.findings.outcomes import Outcome
from clverdict.reference import calls  # noqa: F401  (it fills in HANDLERS)
from clverdict.reference.blame import blame
from clverdict.reference.handlers import HANDLERS, Work
from clverdict.reference.objects import Mem, Refusal, require
from clverdict.reference.schedule import Command, Queue
from clverdict.reference.state import State
from clverdict.trace.legacy import modern


def checked_modern(call: c.Call) -> c.Call:
    """The old spellings have error conditions of their own."""
    match call:
        case c.EnqueueMarker():
            require(call.event, Status.INVALID_VALUE, "there is no room for the event")
        case c.EnqueueWaitForEvents():
            require(call.waits, Status.INVALID_VALUE, "the list of events is empty")
        case c.CreateImage3D():
            require(call.depth > 1, Status.INVALID_IMAGE_SIZE, "the depth is less than 2")
    return modern(call)


_ON_DEVICE = QueueFlag.ON_DEVICE.value


class Platform(State):
    def report(self, call: c.Call, refusal: Refusal) -> Finding:
        """Refusals that differ only in their numbers are one fault."""
        key = call.function, refusal.status, re.sub(r"\d", "", refusal.why)
        return blame(self.findings, InvalidCall(refusal.rule, refusal.status, refusal.why), call, key)

    def _waits(self, call: c.Enqueue, queue: Queue) -> list[Command]:
        if queue.flags & _ON_DEVICE:
            raise Refusal(Status.INVALID_COMMAND_QUEUE, "only kernels can enqueue on a device queue")
        if call.waits is None:
            raise Refusal(Status.INVALID_EVENT_WAIT_LIST, "the wait list and its length disagree")
        try:
            return [self.objects.get(Command, number, queue.context) for number in call.waits]
        except Refusal as refusal:
            if refusal.status == Status.INVALID_EVENT:
                refusal.status = Status.INVALID_EVENT_WAIT_LIST
            raise

    def prepare(self, call: c.Enqueue) -> None:
        """Checks an enqueue call, and does nothing."""
        self._waits(call, queue := self.objects.get(Queue, call.queue))
        HANDLERS[type(call)](self, call, queue)

    def perform(self, call: c.Call, work: Work | None = None) -> c.Result:
        """Raises `Refusal` if the call fails. An enqueue call that has been checked may come with its `work`."""
        if not (handler := HANDLERS.get(type(call))):
            handler = HANDLERS[type(call := checked_modern(call))]
        if self.threads.restricted:
            self.threads.check(call)
        if not isinstance(call, c.Enqueue):
            result: c.Result = handler(self, call)
            if self.schedule.awaited:
                self._blocks(call)
            return result
        objects = self.objects
        queue = objects.get(Queue, call.queue)
        waits = self._waits(call, queue) if call.waits != [] or queue.flags & _ON_DEVICE else []
        work = work or handler(self, call, queue)
        command = Command(id=call.number, context=queue.context, call=call, type=work.type, queue=queue, run=work.run)
        if call.event:
            objects.live[call.number] = command
        if work.accepted:
            work.accepted(command)
        if waits:
            self.progress.waits_for(command, waits)
        if objects.any_views:
            command.views = tuple(held.view for held in work.holds if isinstance(held, Mem))
        if by := queue.context.terminated_by:
            blame(self.findings, UsedAfterTermination(by), call, "any", by, "warning")
        self.schedule.submit(command, queue, waits, work.holds, work.storages)
        if blocks(call):
            self.schedule.awaited = [command]
            self._blocks(call)
        return None

    def _blocks(self, call: c.Call) -> None:
        self.progress.blocks(call, self.schedule.awaited)
        self.executor.hazards.host_pointers.waited()

    def conclude(self, status: int | None) -> None:
        """The application has ended, in any way."""
        self.builds.conclude(status, self.executor.launches)

    def finish(self) -> None:
        """The process has ended normally."""
        nouns = Counter(found.NOUN for found in self.objects.live.values() if found.references)
        nouns.update("USM allocation" if one.usm else "SVM allocation" for one in self.objects.addresses.live)
        nouns.update("sub-device" for one in self.objects.profiles.values() if one.references)
        if nouns:
            self.findings.add(Finding(Leaks(tuple(nouns.items())), "warning"))
        self.progress.finish(found for found in self.objects.live.values() if isinstance(found, Queue))
        self.executor.hazards.host_pointers.finish()
        for command in self.schedule.transfers.values():
            if command.received and command.host and not command.is_seen:
                blame(self.findings, NeverAwaited(), command.call, severity="warning")

    def coverage(self, findings: list[Finding]) -> Coverage:
        """Of the commands that have run, given all findings about them."""
        done, outcomes = self.executor, outcomes_of(findings)
        counts = Counter[Outcome](outcome for outcome in outcomes.values() if outcome is not Outcome.EQUAL)
        counts[Outcome.EQUAL] = max(self.schedule.submitted - counts.total(), 0)
        named = {outcome.name.lower().replace("_", "-"): counts[outcome] for outcome in Outcome if counts[outcome]}
        judged = done.launches - done.left_out
        return Coverage(done.launches, judged, transfers=self.schedule.moves, kernels=set(done.kernels), outcomes=named)
