"""Which findings have one cause, and which may follow from another.

Each finding gets keys from its facts. Findings that share a key of `same` are copies of one fault: one change in the
source cures them all. A finding `follows` an earlier one that `explains` the same key. The keys only arrange a report,
which keeps every finding, so no verdict rests on them.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from clverdict.api.constants import Status
from clverdict.findings.facts import gaps, host
from clverdict.findings.facts import kernel as k
from clverdict.findings.facts.build import SourceWarning, Why
from clverdict.findings.facts.builtins import Breach, OutsideDomain
from clverdict.findings.finding import Facts, Finding
from clverdict.findings.lines import shape_of
from clverdict.findings.rules import RULES

Key = tuple[object, ...]
PROVOKED = {
    "clSetKernelArg": Status.INVALID_KERNEL_ARGS,
    "clCreateKernel": Status.INVALID_KERNEL,
    "clCreateBuffer": Status.INVALID_MEM_OBJECT,
    "clCreateSubBuffer": Status.INVALID_MEM_OBJECT,
    "clCreateImage": Status.INVALID_MEM_OBJECT,
    "clCreateSampler": Status.INVALID_SAMPLER,
    "clCreateCommandQueue": Status.INVALID_COMMAND_QUEUE,
    "clCreateContext": Status.INVALID_CONTEXT,
    "clCreateProgram": Status.INVALID_PROGRAM,
    "clBuildProgram": Status.INVALID_PROGRAM_EXECUTABLE,
    "clEnqueue": Status.INVALID_EVENT,
}
"""What later calls return if the application goes on after one that begins with this name has failed."""
ONE_HABIT = (Why.PLAIN_INLINE, Why.OTHER_LANES)
"""A source that has one of these has many."""


class Kinship(Struct, frozen=True):
    same: tuple[str, ...] = ()
    explains: tuple[str, ...] = ()
    follows: tuple[str, ...] = ()


class Subject(Struct, frozen=True):
    """The memory that some facts are about."""

    variable: str = ""
    owner: str = ""
    """As in "buffer #3"."""

    @property
    def creation(self) -> int | None:
        """The call that made the owner."""
        return int(found[1]) if (found := re.search(r"#(\d+)$", self.owner)) else None


def subject_of(facts: Facts) -> Subject:
    if isinstance(facts, k.Undefined):
        origin = facts.origin
        return Subject(origin.argument, origin.name) if origin.kind == "memory" else Subject(origin.name)
    memory = getattr(facts, "memory", None) or getattr(facts, "allocation", None)
    if isinstance(memory, k.Memory):
        return Subject(memory.variable, memory.owner)
    return Subject(owner=memory) if isinstance(memory, str) else Subject()


def _statements(finding: Finding) -> list[tuple[str, int, str]]:
    """Of each end, whoever has called it."""
    return [(site.file, site.line, site.text) for trail in finding.ends for site in trail[:1]]


def _copies_of_race(race: k.Race, finding: Finding) -> Iterator[Key]:
    statements, kernel, memory = sorted(_statements(finding)), finding.kernel, race.memory.variable
    if race.same_value:
        yield "stores alike", kernel
    elif race.folded:
        yield "in step", kernel
        yield "in step", *statements
    else:
        yield "between", *statements
        yield "between", kernel, memory, *sorted(shape_of(text) or str(line) for _, line, text in statements)
        # One barrier parts a statement from all those before it that it races with, or from all those after it.
        yield from (("beside", kernel, memory, race.missing_fence, *end) for end in enumerate(statements))
        yield from (("fence", trail[0]) for trail in finding.remedies if trail)


def _copies(finding: Finding) -> Iterator[Key]:
    facts, subject, statements = finding.facts, subject_of(finding.facts), _statements(finding)
    if isinstance(facts, k.Race):
        yield from _copies_of_race(facts, finding)
    elif isinstance(facts, SourceWarning):
        yield facts.concern.why, facts.concern.why in ONE_HABIT or (facts.concern.subject, statements)
    elif isinstance(facts, OutsideDomain) and facts.breach is Breach.FINITE_MATHS:
        yield (facts.breach,)  # one NaN breaks the options' promise in each kernel that it passes through
    elif isinstance(facts, k.Forbidden) and facts.by != "constant":
        yield from ((facts.by, subject.variable, sharer) for sharer in (finding.kernel, subject.owner))
    elif isinstance(facts, k.Aliasing):
        yield finding.kernel, subject.variable, facts.read_as, facts.stored_as
    elif isinstance(facts, k.Undefined) and facts.origin.kind in ("memory", "variable"):
        yield finding.kernel, facts.origin, statements[1:]
    if finding.kernel and statements and not isinstance(facts, k.Race):
        shapes = ([shape_of(site.text) or site.line for site in trail] for trail in finding.ends)
        yield type(facts).__name__, getattr(facts, "kind", ""), subject.variable, finding.kernel, *shapes


def _explains(finding: Finding) -> Iterator[Key]:
    facts, subject, here = finding.facts, subject_of(finding.facts), (finding.kernel, *_statements(finding)[:1])
    yield "launch", finding.command
    if RULES[finding.rule].derails:
        yield ("derailed",)
    if isinstance(facts, k.Race | host.Unordered) or (isinstance(facts, k.OutOfBounds) and facts.kind == "write"):
        yield ("unwritten", subject.owner) if subject.owner else ("unwritten", finding.kernel, subject.variable)
    if isinstance(facts, k.OutOfBounds) and facts.kind == "read":
        yield "value", *here
    if isinstance(facts, k.Overflow) or (isinstance(facts, k.UndefinedUsed) and facts.use == "address"):
        yield "address", *here
    if isinstance(facts, k.Divergence):
        yield "barrier", finding.kernel
    if isinstance(facts, host.InvalidCall) and finding.call:
        yield ("derailed",)
        yield from (("status", int(code)) for name, code in PROVOKED.items() if finding.call.function.startswith(name))
        if finding.call.function.startswith("clEnqueue"):
            yield ("not run",)


def _follows(finding: Finding) -> Iterator[Key]:
    facts, subject, here = finding.facts, subject_of(finding.facts), (finding.kernel, *_statements(finding)[:1])
    if isinstance(facts, k.Undefined) and facts.origin.kind == "division":
        yield "value", *here
    elif isinstance(facts, k.Undefined | host.ReadsUnwritten):
        yield ("unwritten", subject.owner) if subject.owner else ("unwritten", finding.kernel, subject.variable)
        if isinstance(facts, host.ReadsUnwritten):
            yield ("not run",)
    elif isinstance(facts, k.Race) and facts.missing_fence:
        yield "barrier", finding.kernel
    elif isinstance(facts, k.OutOfBounds | k.Misaligned | k.WildPointer):
        yield "address", *here
    elif isinstance(facts, host.InvalidCall):
        yield "status", int(facts.status)
    elif isinstance(facts, gaps.Runaway):
        yield "launch", finding.command
    elif isinstance(facts, gaps.AppFailed):
        yield ("derailed",)


def kinship_of(finding: Finding) -> Kinship:
    if isinstance(finding.facts, gaps.BinarySetAside):
        return Kinship(same=(finding.rule,))
    if finding.blame != "program":
        return Kinship(follows=tuple(map(repr, _follows(finding))))
    return Kinship(
        tuple(repr((finding.rule, finding.severity, *key)) for key in _copies(finding)),
        tuple(map(repr, _explains(finding))) if finding.severity == "error" else (),
        tuple(map(repr, _follows(finding))),
    )
