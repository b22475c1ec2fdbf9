"""Where a search can begin: what is left of a recording once all is cut that is known to have no part in the fault."""

from collections.abc import Iterator
from itertools import islice

from clverdict.api import calls as c
from clverdict.api.effects import effects
from clverdict.api.parameters import Record
from clverdict.compiler.target import Target
from clverdict.judging.accusation import Accusation
from clverdict.judging.audit import Audit
from clverdict.reducing import commands, numbers, source
from clverdict.reducing.case import Case, calls_of, without
from clverdict.reducing.oracle import Oracle
from clverdict.reducing.search import size_of
from clverdict.reference.launch.watchdog import Limits

OF_THE_HOST = (
    *(commands.drop_unused, commands.plainer_commands),
    *(numbers.neutral_addresses, numbers.flags, numbers.buffers),
)
"""Passes that seldom matter to a kernel."""
MOST_HOST_TESTS = 100


def _without_releases(case: Case) -> Case:
    return without(case, lambda _, one: isinstance(one, c.Release))


def parts(case: Case, command: int | None, fault: Accusation | None, oracle: Oracle) -> Iterator[Case]:
    """Ever larger parts of the recording, the faulty command alone first."""
    numbered = ((at, call) for at, call in calls_of(case, c.Call) if call.number == command)
    position, culprit = next(numbered, (len(case), None))
    launches = [call.number for _, call in calls_of(case[:position], c.EnqueueNDRangeKernel)]
    if oracle.rule == "hang" and launches and culprit and culprit.role not in ("LAUNCH", "BUILD"):
        yield from islice(parts(case, launches[-1], None, oracle), 2)  # the call may only have waited for it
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


def with_plain_host(oracle: Oracle, case: Case) -> Case:
    """Takes each such step that the reference admits, so that the driver need only be asked about all together."""
    budget = iter(range(MOST_HOST_TESTS))
    for propose in OF_THE_HOST:
        while True:
            size = size_of(case)
            smaller = (one for one in propose(case) if size_of(one) < size)
            if not (
                found := next((one for _, one in zip(budget, smaller, strict=False) if oracle.is_valid(one)), None)
            ):
                break
            case = found
    return case


def plainer_sources(case: Case, target: Target) -> Iterator[Case]:
    """The case with ever more of its sources' text: first without macros, and with only what its kernels reach."""
    resolved = source.resolved(case, target)
    yield from (source.one_statement_a_line(source.reached(resolved)), resolved, case)
