"""Runs many tests at once, and says which look wrong. It proves nothing: `examination` confirms what it points at."""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from clverdict.api import calls as c
from clverdict.api.effects import effects
from clverdict.api.parameters import Record
from clverdict.api.records import Declined, Delivery, Ended
from clverdict.faultlist.model import Entry, Rewrite
from clverdict.findings import RULES, Finding
from clverdict.findings.facts.driver import Difference, Manner
from clverdict.findings.facts.gaps import Spoiled
from clverdict.judging import compare, known
from clverdict.judging.bounding import BOUNDED
from clverdict.judging.hearing import Hearing
from clverdict.judging.manners import gravest, manner_of, status_of
from clverdict.judging.playback import Playback
from clverdict.judging.refusals import LACKS, SHORTAGES
from clverdict.probing.builder import Batch, Builder, Part
from clverdict.reducing.case import as_stream
from clverdict.reference.box import Box
from clverdict.reference.executor import Observer
from clverdict.reference.launch import launcher
from clverdict.reference.launch.request import Request
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.profile import Profile
from clverdict.reference.schedule import Command
from clverdict.reference.storage import Contents, Storage
from clverdict.report.words import worded

STOPS = ("crash", "hang", "build-failure")


class Failure(NamedTuple):
    rule: str
    manner: Manner = "wrong"
    call: str = ""
    status: int = 0
    example: tuple[str, ...] = ()
    """Of a built-in: the operands, the actual result and the expected one."""
    entry: Entry | None = None
    """The listed fault whose imitation gives the same."""

    @staticmethod
    def of(finding: Finding) -> "Failure":
        call = finding.call.function if finding.call else ""
        return Failure(finding.rule, manner_of(finding.facts), call, status_of(finding.facts))


@dataclass
class Screening:
    passed: list[Part] = field(default_factory=list)
    failed: dict[Part, Failure] = field(default_factory=dict)
    skipped: list[Part] = field(default_factory=list)
    """The driver or the reference lacks something that they need."""
    left: list[Part] = field(default_factory=list)
    """The run ended before them."""
    sharers: list[Part] = field(default_factory=list)
    """Or it ended in a call that these share."""
    log: str = ""
    """What the driver's compiler said."""
    stop: Failure | None = None
    """How, if that was the driver's fault."""
    invalid: list[str] = field(default_factory=list)
    """What the reference holds against the generated program. That is our own bug."""


def objections(findings: Iterable[Finding]) -> list[str]:
    """Generated programs may have results that are left to the implementation, but no other flaw."""
    own = (one for one in findings if one.blame == "program" and one.rule != "leak")
    return [f"{one.rule}: {worded(one).message}" for one in own if not RULES[one.rule].leaves_open]


def going_on(records: list[Record]) -> list[Record]:
    """A refused transfer leaves nothing that later tests need, so they can be judged all the same."""

    def is_harmless(before: Record) -> bool:
        if not isinstance(before, c.Enqueue) or before.memory not in ("buffer", "image") or before.event:
            return False
        return before.returns == "status" and before.status not in (*SHORTAGES, *LACKS)

    rest = (one for before, one in pairwise(records) if not (isinstance(one, Declined) and is_harmless(before)))
    return [*records[:1], *rest]


def by_judge(builder: Builder, parts: Sequence[Part], hearing: Hearing) -> Screening:
    result = Screening(invalid=objections(hearing.findings))
    for accusation in hearing.accusations:
        for number in accusation.shown_in or [accusation.finding.command or 0]:
            if part := builder.owners.get(number):
                result.failed.setdefault(part, Failure.of(accusation.finding))
    stops = [one.finding for one in hearing.accusations if one.finding.rule in STOPS]
    stop = next(iter([*stops, *(one for one in hearing.errors if not isinstance(one.facts, Spoiled))]), None)
    if not stop:
        result.passed = [part for part in parts if part not in result.failed]
        return result
    end = 0 if hearing.audit.platform.executor.printed else stop.command or 0  # what was printed may be lost
    late = {part for number, part in builder.owners.items() if number >= end}
    culprit = parts[0] if len(parts) == 1 else builder.owners.get(stop.command or 0)
    result.stop, result.log = Failure.of(stop) if stops else None, getattr(stop.facts, "log", "")
    result.sharers = (
        [] if culprit else list(builder.sharers.get(stop.command or 0) or (one for one in parts if one in late))
    )
    if culprit and result.stop:
        result.failed[culprit] = result.stop
    elif culprit and culprit not in result.failed:
        result.skipped.append(culprit)
    for part in parts:
        if part not in result.failed and part is not culprit and part not in result.sharers:
            (result.left if part in late else result.passed).append(part)
    return result


class _Bounds(Observer):
    def __init__(self) -> None:
        self.of_reads: dict[int, Contents] = {}

    def manner_of(self, command: Command, request: Request, values: bytes) -> launcher.Manner:
        return BOUNDED

    def touched(self, command: Command, storage: Storage, box: Box, writes: bool) -> None:
        if not writes and effects(command.call).receives:
            self.of_reads[command.id] = storage.contents(box)


def bounds_of(builder: Builder, timeout: float, rewrites: Sequence[Rewrite] = ()) -> dict[Part, Contents]:
    """Of each part's one read. Empty if the reference cannot run the case."""
    stream = as_stream(builder.case, builder.profile.device, 8 * builder.word)
    playback = Playback(known.Rewritten(stream, rewrites), Limits(timeout), bounds := _Bounds())
    deque(playback, maxlen=0)
    is_whole = not any(one.severity == "error" for one in playback.platform.findings)
    return {builder.owners[number]: found for number, found in bounds.of_reads.items() if is_whole}


def _failure(batch: Batch, part: Part, bounds: Contents, actual: bytes) -> Failure | None:
    assert batch.shortcut
    if bounds.data == actual or not (wrong := compare.wrong(bounds, actual)).any():
        return None
    code = batch.shortcut.element(part)
    manner, element = gravest(Difference(bytes(bounds.data), actual, wrong.tobytes(), None, code, 0, 0))
    results = (str(compare.as_bytes(data).view(code)[element]) for data in (actual, bounds.data))
    return Failure("wrong-result", manner, example=(*batch.shortcut.operands(part, element), *results))


def _imitable(part: Part, entries: Iterable[Entry]) -> list[Entry]:
    names = re.findall(r"\w+(?=\()", part.source)
    signs = ((one, one.signs) for one in entries if one.signs and one.signs.imitation)
    return [
        one for one, its in signs if "wrong-result" in its.rules and its.are_among(names) and its.are_in(part.source)
    ]


def by_shortcut(
    batch: Batch, builder: Builder, records: list[Record], entries: Sequence[Entry], timeout: float
) -> Screening | None:
    """None unless the driver has run it all, and the reference its stand-in."""
    assert batch.shortcut
    reads = {builder.owners[one.number]: one.data.content or b"" for one in records if isinstance(one, Delivery)}
    is_refused = any(isinstance(one, c.Call) and one.number and one.status != 0 for one in records)
    if is_refused or records[-1] != Ended(0):
        return None
    profile: Profile = builder.profile
    if not (bounds := bounds_of(batch.assemble(profile, list(reads), batch.shortcut.stand_in), timeout)):
        return None
    result = Screening()
    for part, actual in reads.items():
        if failure := _failure(batch, part, bounds[part], actual):
            result.failed[part] = failure
        else:
            result.passed.append(part)

    def despite(chosen: list[Entry], parts: list[Part]) -> dict[Part, Failure | None]:
        """What is still wrong where the reference imitates these faults."""
        imitated = bounds_of(batch.assemble(profile, parts), timeout, known.imitations(chosen)) if parts else {}
        return {part: _failure(batch, part, its, reads[part]) for part, its in imitated.items()}

    likely = {part: found for part in result.failed if (found := _imitable(part, entries))}
    listed, doubtful = [one for one in entries if any(one in found for found in likely.values())], list[Part]()
    for part, unexplained in despite(listed, list(likely)).items():
        result.failed[part] = unexplained or result.failed[part]._replace(entry=likely[part][0])
        doubtful += [part] * (not unexplained and len(likely[part]) > 1)
    for entry in listed:  # of a function's several faults, the first that is needed
        others = [one for one in listed if one is not entry]
        for part, unexplained in despite(others, [part for part in doubtful if entry in likely[part]]).items():
            if unexplained:
                result.failed[part] = result.failed[part]._replace(entry=entry)
                doubtful.remove(part)
    return result
