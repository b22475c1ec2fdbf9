"""Replays many cases with one build. Most of a small build's time goes into the compiler's own headers and library.

The sources are joined, each with its own names, and the cases run one after another. Each then gets back the records
that it would have had alone. Whatever stops the joint run leaves the later cases to another.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from clverdict.api import calls as c
from clverdict.api.effects import makes_device_queue
from clverdict.api.parameters import Data, Record
from clverdict.api.records import Declined, Ended
from clverdict.drivers.discovery import Driver
from clverdict.drivers.replay import Replay
from clverdict.reducing.case import Case, calls_of, is_on_svm, renumbered, replace
from clverdict.reducing.outline import outline

SHARED = (c.CreateContext, c.CreateProgramWithSource, c.BuildProgram)
DIRECTIVE = re.compile(rb"^\s*#(?!\s*pragma\s+(?:unroll|nounroll|OPENCL\s+EXTENSION\s+\w+\s*:\s*enable))", re.M)
"""One whose effect could reach the next source."""


class _Part(NamedTuple):
    context: c.CreateContext
    program: c.CreateProgramWithSource
    build: c.BuildProgram
    rest: Case

    @property
    def source(self) -> bytes:
        return self.program.source.content or b""


def _part(case: Case) -> _Part | None:
    """None unless it builds one source, and leaves nothing behind that the next case could meet."""
    shared, rest = ([one for one in case if isinstance(one, SHARED) == wanted] for wanted in (True, False))
    if any(not isinstance(one, c.Call) or one.makes == "program" or one.role in ("BUILD", "RELEASE") for one in rest):
        return None
    if any(is_on_svm(one) or makes_device_queue(one) or isinstance(one, c.CreateUserEvent) for one in rest):
        return None
    match shared:
        case [c.CreateContext() as context, c.CreateProgramWithSource() as program, c.BuildProgram() as build]:
            part = _Part(context, program, build, rest)
            has_state = any(item.is_global_variable for item in outline(part.source))
            return None if has_state or DIRECTIVE.search(part.source) else part
    return None


def _with_own_names(source: bytes, suffix: bytes) -> bytes:
    names = sorted({name for item in outline(source) for name in item.defines})
    opening = b"".join(b"#define %s %s%s\n" % (name, name, suffix) for name in names)
    return opening + source + b"\n" + b"".join(b"#undef %s\n" % name for name in names)


def _together(parts: Sequence[_Part], replay: Replay, driver: Driver) -> list[list[Record]]:
    """The records of as many cases as the run has reached."""
    sources = dict.fromkeys(part.source for part in parts)
    suffixes = {source: b"_case%d" % index if len(sources) > 1 else b"" for index, source in enumerate(sources)}
    joined = b"".join(_with_own_names(source, suffix) if suffix else source for source, suffix in suffixes.items())
    whole = renumbered([parts[0].context, replace(parts[0].program, source=Data(joined)), parts[0].build])
    owners: dict[int, int] = {}
    for index, part in enumerate(parts):
        waits = [c.Finish(call.number, status=0) for _, call in calls_of(part.rest, c.Create) if call.makes == "queue"]
        shared = {part.context.number: 1, part.program.number: 2}
        for record in renumbered([*part.rest, *waits], len(whole) + 1, shared):
            if isinstance(record, c.CreateKernel):
                record = replace(record, name=(record.name or b"") + suffixes[part.source])
            whole.append(record)
            owners[len(whole)] = index
    *records, end = replay.collect(whole, driver)
    opening, own = list[Record](), [list[Record]() for _ in parts]
    current = opening
    for record in records:
        if isinstance(record, Declined):  # the rest means nothing
            current.append(record)
            break
        if isinstance(record, c.Call) and record.number in owners:
            current, suffix = own[owners[record.number]], suffixes[parts[owners[record.number]].source]
            if isinstance(record, c.CreateKernel):
                record = replace(record, name=(record.name or b"").removesuffix(suffix))
        if not isinstance(record, c.Finish) or record.number:  # a replay ends by finishing every case's queues again
            current.append(record)

    def opening_of(part: _Part) -> Iterator[Record]:
        for one in opening:
            yield replace(one, source=part.program.source) if isinstance(one, c.CreateProgramWithSource) else one

    reached = list(filter(None, own))
    ends = [*[Ended(0)] * (len(reached) - 1), end]
    return [[*opening_of(part), *its, its_end] for part, its, its_end in zip(parts, reached, ends, strict=False)]


def replayed(cases: Sequence[Case], replay: Replay, driver: Driver) -> list[list[Record]]:
    """The records of each case's replay. Those of a shared run have other numbers than their case's calls."""
    groups: dict[bytes, dict[int, _Part]] = {}
    for index, case in enumerate(cases if len(cases) > 1 else ()):
        if part := _part(case):
            groups.setdefault(part.build.options or b"", {})[index] = part
    results: dict[int, list[Record]] = {}
    for group in groups.values():
        waiting = list(group)
        while len(waiting) > 1 and (runs := _together([group[index] for index in waiting], replay, driver)):
            results.update(zip(waiting, runs, strict=False))
            del waiting[: len(runs)]
    return [results.get(index) or replay.collect(case, driver) for index, case in enumerate(cases)]
