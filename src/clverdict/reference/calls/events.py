"""Events, markers, barriers and waiting."""

from clverdict.api import calls as c
from clverdict.api.constants import COMPLETE, RUNNING, SUBMITTED, CommandType
from clverdict.api.constants import Status as S
from clverdict.findings.facts.gaps import FailedUserEvent
from clverdict.findings.facts.host import Assumes, Assumption
from clverdict.reference.blame import blame
from clverdict.reference.handlers import Work, handles
from clverdict.reference.objects import Context, require
from clverdict.reference.schedule import Command, Queue
from clverdict.reference.state import State


@handles(c.CreateUserEvent)
def create_user_event(p: State, call: c.CreateUserEvent) -> None:
    context = p.objects.get(Context, call.context)
    p.objects.live[call.number] = Command(id=call.number, context=context, call=call, type=CommandType.USER)
    p.schedule.open_user_events += 1
    p.reshaped = True


@handles(c.SetUserEventStatus)
def set_user_event(p: State, call: c.SetUserEventStatus) -> None:
    event = p.objects.get(Command, call.event)
    require(event.type == CommandType.USER, S.INVALID_EVENT, f"event #{event.id} is no user event")
    require(call.value <= COMPLETE, S.INVALID_VALUE, "the status must be CL_COMPLETE or negative")
    require(event.status > COMPLETE, S.INVALID_OPERATION, f"the status of event #{event.id} was set before")
    if call.value < 0 and not p.live:
        p.executor.hazards.lose_track()  # what becomes of the queue and its context is left to the implementation
        blame(p.findings, FailedUserEvent(), call)
    if call.value < 0 and event.followers:
        event.context.terminated_by = call.number
    p.schedule.set_user_event(event, call.value)
    p.reshaped = True


@handles(c.WaitForEvents)
def wait_for_events(p: State, call: c.WaitForEvents) -> None:
    require(call.events, S.INVALID_VALUE, "the list of events is empty")
    assert call.events
    context = p.objects.get(Command, call.events[0]).context
    p.schedule.awaited = [p.objects.get(Command, event, context) for event in call.events]


@handles(c.SetEventCallback)
def set_callback(p: State, call: c.SetEventCallback) -> None:
    event = p.objects.get(Command, call.handle)
    require(
        call.callback & 1 and call.stage in (COMPLETE, RUNNING, SUBMITTED),
        S.INVALID_VALUE,
        "the callback or its stage is wrong",
    )
    is_unfinished = event.status > COMPLETE or bool(event.queue and not event.is_seen)
    if (earlier := dict(event.stages).get(call.stage)) is None:
        event.stages += ((call.stage, call.number if is_unfinished else 0),)
    elif is_unfinished or earlier == call.number - 1:  # only that callback, which we ran at once, has shown its end
        blame(p.findings, Assumes(Assumption.CALLBACK_ORDER), call, severity="warning")
    p.progress.announces(event)
    if event.status <= call.stage:
        p.schedule.call_back(event, call.stage, call.number)
    else:
        event.callbacks += ((call.stage, call.number),)
    if call.stage == COMPLETE:
        p.schedule.watched[call.number if p.live else event.id] = event


@handles(c.Flush)
def flush(p: State, call: c.Flush) -> None:
    p.objects.get(Queue, call.queue).flushed = call.number


@handles(c.Finish)
def finish(p: State, call: c.Finish) -> None:
    queue = p.objects.get(Queue, call.queue)
    queue.loose = [command for command in queue.loose if not command.is_seen]
    p.schedule.awaited = [*queue.loose, *([queue.gate] if queue.gate else ())]


@handles(c.EnqueueMarkerWithWaitList, c.EnqueueBarrierWithWaitList)
def mark(p: State, call: c.Enqueue, queue: Queue) -> Work:
    return Work(CommandType.MARKER if isinstance(call, c.EnqueueMarkerWithWaitList) else CommandType.BARRIER)
