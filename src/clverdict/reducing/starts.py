"""Where a search can begin: what is left of a recording once all is cut that is known to have no part in the fault."""

from collections.abc import Iterator

from clverdict.api import calls as c
from clverdict.api.effects import effects
from clverdict.api.parameters import Record
from clverdict.compiler.target import Target
from clverdict.judging.accusation import Accusation
from clverdict.judging.audit import Audit
from clverdict.reducing import commands, source
from clverdict.reducing.case import Case, calls_of, without
from clverdict.reducing.oracle import Oracle
from clverdict.reference.launch.watchdog import Limits


def _without_releases(case: Case) -> Case:
    return without(case, lambda _, one: isinstance(one, c.Release))


def parts(case: Case, command: int | None, fault: Accusation | None, oracle: Oracle) -> Iterator[Case]:
    """Ever larger parts of the recording, the faulty command alone first."""
    numbered = ((at, call) for at, call in calls_of(case, c.Call) if call.number == command)
    position, culprit = next(numbered, (len(case), None))
    last, queue = 1 + max(call.number for _, call in calls_of(case, c.Call)), effects(culprit).queue
    ending: list[Record] = [c.Finish(queue, number=last + 1, status=0)] if queue else []
    if fault and fault.evidence and not effects(culprit).receives:
        read = commands.read_back(case, fault.evidence.question.storage, queue, last)
        ending = [read] if read else ending
    prefix, seeds = _without_releases([*case[: position + 1], *ending]), {command or 0, last, last + 1}
    sliced = commands.sliced(prefix, seeds)
    at = next((at for at, call in calls_of(sliced, c.Call) if call.number == command), 0)
    if queue and any(isinstance(one, c.Enqueue) for one in sliced[:at]):
        before = Audit(oracle.stream(sliced[:at]), Limits(oracle.timeout)).run().platform.objects
        yield commands.sliced(commands.isolated(sliced, at, before), seeds)
    yield from (sliced, prefix, [*case[: position + 1], *ending], case)


def plainer_sources(case: Case, target: Target) -> Iterator[Case]:
    """The case with ever more of its sources' text: first without macros, and with only what its kernels reach."""
    resolved = source.resolved(case, target)
    yield from (source.one_statement_a_line(source.reached(resolved)), resolved, case)
