"""What a reproducer checks, taken from the reference's view of a run in which the driver was wrong."""

import numpy as np

from clverdict.api import calls as c
from clverdict.api import formats
from clverdict.compiler.runtime.layout import CERTAIN
from clverdict.findings.facts.driver import WrongAnswer
from clverdict.judging.accusation import Evidence
from clverdict.judging.compare import FORM_CODES
from clverdict.judging.hearing import Hearing
from clverdict.reducing.bundle.steps import Expectation, Witness, identifier
from clverdict.reducing.case import Case, calls_of
from clverdict.reference.launch.table import element_of
from clverdict.reference.objects import Kernel, Mem
from clverdict.reference.registry import Objects

MOST_WITNESSES = 16
RUNS_FOR_RARE_FAULTS = 50


def elements_of(case: Case, objects: Objects) -> dict[int, tuple[str, str]]:
    """A name and an element type for each memory object; and under minus its number, for each value set."""
    found = {
        mem.id: ("", formats.CHANNEL_CODES.get(mem.image.channel, "B"))
        for mem in objects.live.values()
        if isinstance(mem, Mem) and mem.image
    }
    for _, call in calls_of(case, c.SetKernelArg):
        if (kernel := objects.find(Kernel, call.kernel)) and call.index < len(kernel.signature.arguments):
            argument = kernel.signature.arguments[call.index]
            key = call.value if isinstance(call.value, int) else -call.number
            found.setdefault(key, (identifier(argument.name), element_of(argument.base_type)[0] or "I"))
    for _, pointer in calls_of(case, c.SetKernelArgSVMPointer):
        kernel, allocation = objects.find(Kernel, pointer.kernel), objects.addresses.find(pointer.address)
        if kernel and allocation and pointer.index < len(kernel.signature.arguments):
            code = element_of(kernel.signature.arguments[pointer.index].base_type)[0]
            found.setdefault(allocation.storage.number, ("", code or "I"))
    return found


def _witnesses(evidence: Evidence, code: str) -> tuple[str, list[Witness]]:
    contents, first = evidence.bounds, int(evidence.wrong.argmax())
    if contents.slack is not None and contents.forms is not None and contents.slack[first]:
        code = FORM_CODES.get(int(contents.forms[first]) & CERTAIN - 8, "B")
        code = code.upper() if code in "bh" else code
    size = np.dtype(code).itemsize
    count = len(contents.data) // size
    slack = np.zeros(count * size) if contents.slack is None else contents.slack[: count * size]
    undefined = np.zeros(count * size, bool) if contents.undefined is None else contents.undefined[: count * size] != 0
    slack, usable = slack.reshape(count, size).max(1), ~undefined.reshape(count, size).any(1)
    wrong = evidence.wrong[: count * size].reshape(count, size).any(1) & usable & (slack < np.inf)
    if size > 1 and (not wrong.any() or evidence.question.width % size):
        return _witnesses(evidence, "B") if contents.slack is None or not contents.slack[first] else (code, [])
    values = np.frombuffer(contents.data, code, count)
    if code == "e":  # C has no such type, so its bits stand for it
        steps = np.spacing(np.abs(np.where(np.isfinite(values), values, 0)))
        slack, values = np.where(np.isfinite(values), np.ceil(2 * slack / steps), 0), values.view("H")
    indexes = np.flatnonzero(wrong)
    indexes = (
        indexes[np.unique(np.linspace(0, len(indexes) - 1, MOST_WITNESSES).astype(int))] if len(indexes) else indexes
    )
    width = evidence.question.width // size
    labels = (f"[{index % width}, {index // width}]" if width else f"[{index}]" for index in indexes)
    return code, [
        Witness(label, int(index) * size, values[index], float(slack[index]))
        for label, index in zip(labels, indexes, strict=True)
    ]


def of(hearing: Hearing, elements: dict[int, tuple[str, str]], steady: bool, seconds: int) -> Expectation:
    """After `seconds`, a reproducer of a hang gives up."""
    accusation = hearing.conviction
    if not accusation:
        return Expectation("")
    result = Expectation(
        accusation.finding.rule, accusation.finding.command or 0, runs=1 if steady else RUNS_FOR_RARE_FAULTS
    )
    result.seconds = seconds if result.rule == "hang" else 0
    if isinstance(facts := accusation.finding.facts, WrongAnswer):
        due = enumerate(np.frombuffer(facts.expected, "B"))
        result.witnesses = [Witness(f"{facts.name}, byte {at}:", at, byte, 0.0) for at, byte in due]
    if evidence := accusation.evidence:
        result.command = evidence.question.command.id
        result.code, result.witnesses = _witnesses(evidence, elements.get(evidence.question.storage, ("", "B"))[1])
        if (question := evidence.question).is_snapshot:
            result.allocation = question.storage
            result.witnesses = [one._replace(offset=question.box.offset_of(one.offset)) for one in result.witnesses]
    printouts = [printout for _, printout in hearing.audit.platform.executor.printed]
    result.printed, result.any_order = (
        b"".join(one.text for one in printouts),
        sum(len(one.items) for one in printouts) > 1,
    )
    return result
