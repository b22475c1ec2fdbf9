"""Words for what a driver did."""

import re
from collections.abc import Set
from difflib import SequenceMatcher
from functools import partial
from math import isfinite

from clverdict import endings
from clverdict.api.constants import status_name
from clverdict.findings import Finding
from clverdict.findings.facts import driver as d
from clverdict.findings.facts.build import Concern
from clverdict.findings.finding import CallName
from clverdict.findings.latitude import Latitude
from clverdict.findings.rules.rule import in_api, in_c
from clverdict.report.words.build import reason
from clverdict.report.words.gaps import REPLAY
from clverdict.report.words.words import Words, actor, command, counted, words

LINES_SHOWN, LINES_COMPARED, LOG_LINES = 3, 1000, 12
LATITUDES = {
    Latitude.ROUNDING: "floating-point operations may be contracted, flushed or off by their allowed ulps",
    Latitude.ATOMIC_ORDER: "the order of atomic operations is not fixed",
    Latitude.ADDRESSES: "addresses differ between drivers",
    Latitude.PADDING: "padding and a 3-vector's fourth lane have no fixed value",
    Latitude.LEFT_OPEN: "some results are left to the implementation",
    Latitude.FILTERING: "the precision of image filtering and conversion is not fixed",
    Latitude.SUM_ORDER: "the order of a collective sum is not fixed",
    Latitude.LOCAL_SIZE: "the program leaves the local size to the driver",
    Latitude.SUB_GROUP_SIZE: "the size of a sub-group is the driver's choice",
}
DOUBTS = {
    d.Doubt.APPLICATION: "the application's own code may be behind it",
    d.Doubt.THREADS: "threads may have made calls, or shared memory by atomics, in an order that a trace cannot fix",
    d.Doubt.HOST_POINTER: "the host may have touched memory behind CL_MEM_USE_HOST_PTR",
    d.Doubt.FINE_GRAINED: "the host may have touched fine-grained SVM at any time",
    d.Doubt.LENT_MEMORY: "the host may have changed a mapping, SVM or a read's destination when it had no right to; "
    "`clverdict check` would show that",
}
ODDITIES = {
    d.Oddity.FAR: "None of {samples} sampled legal executions comes near these values{factor}.",
    d.Oddity.OTHER_VALUES: "{samples} sampled legal executions put the same values in other places, but not these.",
    d.Oddity.UNIFORM: "Each of {samples} sampled legal executions gives values that vary, and the driver repeats one.",
    d.Oddity.UNTOUCHED: "Each of {samples} sampled legal executions changes these elements, and the driver does not.",
}


def _listed(latitudes: Set[Latitude]) -> list[str]:
    return [f"- {text}" for latitude, text in LATITUDES.items() if latitude in latitudes]


def _section_of(call: CallName) -> str:
    return f"OpenCL API, {call.function}"


def _data(facts: d.WrongData, finding: Finding, adjective: str) -> Words:
    from clverdict.report.words import pattern  # it needs NumPy

    memory = f"`{facts.argument}` ({facts.memory})" if facts.argument else facts.memory
    verb = f"gives the host {adjective} data from" if facts.received else f"leaves {adjective} data in"
    evidence = pattern.Evidence(facts.difference)
    details = pattern.side_by_side(evidence)
    if facts.shows_in:
        details.append(
            f"This shows in {command(facts.shows_in)}. The trace has nothing between the two, so the fault may lie in "
            "any command up to there."
        )
    message = f"{actor(finding)} {verb} {memory}: {pattern.describe(evidence, adjective)}"
    return Words(message, details=details, spec=in_api(facts.section), comparison=pattern.window(evidence))


@words.register
def _wrong_data(facts: d.WrongData, finding: Finding) -> Words:
    return _data(facts, finding, "wrong")


@words.register
def _implausible(facts: d.Implausible, finding: Finding) -> Words:
    said = _data(facts.data, finding, "implausible")
    times = facts.times_the_spread
    factor = f": they lie up to {times:,.0f} times as far from the reference's" if isfinite(times) else ""
    said.details.append(ODDITIES[facts.oddity].format(samples=facts.samples, factor=factor))
    cause = "The cause may be" if Latitude.LEFT_OPEN in facts.latitudes else "The likely cause is"
    said.details.append(f"{cause} the driver, but no bound in the specification rules these values out:")
    said.details += _listed(facts.latitudes)
    return said


@words.register
def _stray_write(facts: d.StrayWrite, finding: Finding) -> Words:
    return Words(f"{actor(finding)} changes host memory outside its destination, at offset {facts.offset:,}")


def _likeness(one: bytes, other: bytes) -> float:
    return SequenceMatcher(None, one[:200], other[:200]).ratio()


@words.register
def _wrong_text(facts: d.WrongText, finding: Finding) -> Words:
    ours, theirs = facts.expected.splitlines(), facts.actual.splitlines()
    missing, extra = (
        [line for line in one if line not in other] for one, other in ((ours, set(theirs)), (theirs, set(ours)))
    )
    lines, pairs = [], list[tuple[bytes | None, bytes | None]]()
    for wanted in missing[:LINES_SHOWN]:  # work-items print in any order, so each line goes beside the one most like it
        nearest = max(extra[:LINES_COMPARED], key=partial(_likeness, wanted), default=None)
        pairs.append((wanted, nearest))
        extra = [line for line in extra if line is not nearest]
    for pair in [*pairs, *((None, line) for line in extra)][:LINES_SHOWN]:
        for label, line in zip(("expected", "actual  "), pair, strict=True):
            lines.append(f"{label}  {'(nothing)' if line is None else repr(line.decode(errors='replace'))}")
    counts = f"expected {len(ours):,} lines, and got {len(theirs):,}, or the same ones in another order"
    return Words(f"{actor(finding)} prints the wrong text", details=lines or [counts])


@words.register
def _valid_call_refused(facts: d.ValidCallRefused, finding: Finding) -> Words:
    return Words(f"{command(finding.call)} is valid, but returns {status_name(facts.status)}")


@words.register
def _handle_with_error(facts: d.HandleWithError, finding: Finding) -> Words:
    assert finding.call
    return Words(
        f"{command(finding.call)} fails with {status_name(facts.status)}, but returns a handle where NULL is due",
        spec=_section_of(finding.call),
    )


@words.register
def _wrong_error(facts: d.WrongError, finding: Finding) -> Words:
    assert finding.call
    message = f"{command(finding.call)} returns {status_name(facts.status)} where {status_name(facts.due)} is due"
    return Words(message, details=[f"The call is invalid on purpose: {facts.why}."], spec=_section_of(finding.call))


def _answer(data: bytes) -> str:
    is_number = len(data) in (4, 8) and not re.fullmatch(rb"\w{3,}\0", data)
    return f"{int.from_bytes(data, 'little'):#x}" if is_number else repr(data.rstrip(b"\0"))[1:]


@words.register
def _wrong_answer(facts: d.WrongAnswer, finding: Finding) -> Words:
    assert finding.call
    message = f"{command(finding.call)} gives {_answer(facts.actual)} for {facts.name}, not {_answer(facts.expected)}"
    return Words(message, spec=_section_of(finding.call))


@words.register
def _complete_too_early(facts: d.CompleteTooEarly, finding: Finding) -> Words:
    message = f"{command(finding.call)} is reported complete, although it waits for a user event that is still open"
    return Words(message, spec=in_api("Event Objects"))


@words.register
def _build_failed(facts: d.BuildFailed, finding: Finding) -> Words:
    message = f"{command(finding.call)} fails with {status_name(facts.status)} on a valid program"
    return Words(message, details=facts.log.strip().splitlines()[:LOG_LINES])


@words.register
def _crash(facts: d.Crash, finding: Finding) -> Words:
    if facts.status is None:
        return Words(f"{actor(finding)} ends the process")
    how = endings.cause(facts.status) if endings.is_abnormal(facts.status) else f"exit status {facts.status}"
    return Words(f"{actor(finding)} ends the process with {how}")


@words.register
def _hang(facts: d.Hang, finding: Finding) -> Words:
    return Words(
        f"{actor(finding)} makes no progress for {facts.seconds:.0f} s; "
        f"the reference needs {facts.reference_seconds:.2g} s for all launches"
    )


@words.register
def _known_fault(facts: d.KnownFault, _: Finding) -> Words:
    details = [f"Workaround: {facts.workaround}"] if facts.workaround else []
    return Words(f"{facts.title} ({facts.evidence})", details=details, feature=facts.feature)


@words.register
def _unproved(facts: d.Unproved, finding: Finding) -> Words:
    said = words(facts.accusation, finding)
    if isinstance(facts.cause, d.Excuse):
        why = f"it may also follow from the warning [{facts.cause.rule}]"
    elif isinstance(facts.cause, Concern):
        why = reason(facts.cause)
    elif facts.replays:
        why = f"none of {counted(facts.replays, 'replay')} showed it, and {DOUBTS[facts.cause]}"
    else:
        why = f"{DOUBTS[facts.cause]}. To tell, {REPLAY}"
    said.message += f". It may be the driver's fault ({facts.accusation.rule}), but {why}"
    return said


@words.register
def _consistent(facts: d.Consistent, _: Finding) -> Words:
    message = (
        f"in {counted(facts.count, 'byte')}, the driver differs from the reference no more than legal executions do"
    )
    return Words(message, details=_listed(facts.latitudes))


@words.register
def _open(facts: d.Open, finding: Finding) -> Words:
    source = f"kernel {finding.kernel}" if finding.kernel else command(finding.call)
    causes = [
        f"- kernel {kernel} has an undefined or implementation-defined result in line {line}"
        for kernel, line in facts.causes
    ]
    return Words(
        f"{counted(facts.count, 'byte')} from {source} went uncompared, since legal executions give anything there",
        details=causes or _listed(facts.latitudes),
    )


@words.register
def _text_differs(facts: d.TextDiffers, _: Finding) -> Words:
    return Words("the driver's printf output differs only in order", spec=in_c("printf Output Synchronization"))


@words.register
def _text_open(facts: d.TextOpen, finding: Finding) -> Words:
    return Words(f"what kernel {finding.kernel} prints differs in parts that are not determined")


@words.register
def _build_excused(facts: d.BuildExcused, _: Finding) -> Words:
    return Words(f"the driver does not build program #{facts.program}, and need not: {reason(facts.excuse)}")
