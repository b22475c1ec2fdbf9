"""Writes `report.md`, ready to paste into a tracker."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from clverdict.api import calls as c
from clverdict.api.constants import DeviceInfo, PlatformInfo
from clverdict.api.records import Device, Machine
from clverdict.findings import RULES
from clverdict.reducing import modules
from clverdict.reducing.bundle.citation import Citation
from clverdict.reducing.bundle.proof import Proof
from clverdict.reducing.case import Case, calls_of, is_deliberate, sources_of
from clverdict.reducing.triggers import Variation
from clverdict.reducing.workarounds import Attempt, Result
from clverdict.report.results import Row, WordedFinding
from clverdict.trace import devices

PATH = re.compile(r"(?<![\w<])(?:/[\w.+@~-]+){2,}|[A-Z]:\\\S+")
CHECKED = [name for name, rule in RULES.items() if rule.blame == "program" and not rule.only_warns]
STOPPED = "The reduction was stopped before this was done."
RESULTS = {
    Result.CURES: "cures the original recording",
    Result.CURES_A_PART: "cures the small case, but not the original recording",
    Result.UNCONFIRMED: "cures the small case; not tried on the original recording",
    Result.NO_EFFECT: "no effect",
}


@dataclass
class Dossier:
    finding: WordedFinding
    device: Device
    machine: Machine
    word_bits: int
    case: Case
    is_portable: bool
    """The reference's own device can run it."""
    citations: list[Citation] = field(default_factory=list)
    proofs: list[Proof] = field(default_factory=list)
    variations: list[Variation] | None = None
    """None if they were not tried."""
    attempts: list[Attempt] | None = None
    others: list[Row] = field(default_factory=list)

    def cite(self, citations: list[Citation]) -> None:
        self.citations = citations
        self.finding.spec = citations[0].section if citations else self.finding.spec

    @property
    def triggers(self) -> list[str]:
        return list(dict.fromkeys(one.condition for one in self.variations or () if one.condition))

    @property
    def workarounds(self) -> list[str]:
        return [one.text for one in self.attempts or () if one.result is Result.CURES]

    @property
    def unproved(self) -> list[str]:
        return [f"{one.file} is not proved: {one.failure}." for one in self.proofs if one.failure]

    @property
    def title(self) -> str:
        message = private(self.finding.title)
        driver = (
            f"{devices.text(self.device, PlatformInfo.NAME)} {devices.text(self.device, DeviceInfo.DRIVER_VERSION)}"
        )
        return " ".join(f"{driver if self.finding.blame == 'driver' else self.finding.rule}: {message}".split())


def private(text: str) -> str:
    """A compiler's log may name files of this machine."""
    return PATH.sub("<path>", text)


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _plain(text: str) -> str:
    """Text that is not ours, and must not count as Markdown."""
    return re.sub(r"([<`*_\\\[])", r"\\\1", text)


def _table(rows: list[tuple[str, ...]]) -> str:
    lines = ["| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def _environment(d: Dossier) -> str:
    facts = {"OS": d.machine.os, "Processor": d.machine.processor, "Process": f"{d.word_bits}-bit"}
    queries = {
        "Platform": PlatformInfo.VERSION,
        "Device": DeviceInfo.NAME,
        "Device version": DeviceInfo.VERSION,
        "Driver version": DeviceInfo.DRIVER_VERSION,
    }
    facts |= {name: devices.text(d.device, query) for name, query in queries.items()}
    return _table([("", ""), *((name, _plain(text)) for name, text in facts.items())])


def _settings(case: Case) -> Iterator[tuple[str, str]]:
    """How its kernels are built and launched."""

    def sizes(values: list[int] | None) -> str:
        return " x ".join(map(str, values or ()))

    names = {call.number: (call.name or b"").decode(errors="replace") for _, call in calls_of(case, c.CreateKernel)}
    for _, call in calls_of(case, c.Call):
        if isinstance(call, c.BuildProgram | c.CompileProgram | c.LinkProgram):
            options = private((call.options or b"").decode(errors="replace")).strip()
            yield f"Build options ({call.function})", _plain(options) or "none"
        elif isinstance(call, c.EnqueueNDRangeKernel):
            text = f"global size {sizes(call.size)}, local size {sizes(call.local) or 'left to the driver'}"
            text += f", global offset {sizes(call.offset)}" if call.offset else ""
            yield f"Launch of {_plain(names.get(call.kernel, 'a kernel'))}", text


def _steps(d: Dossier) -> Iterator[str]:
    check = f"clverdict check {'' if d.is_portable else '--like repro.cltrace '}-- build/repro"
    run = "build/repro --device 0    # or, with PyOpenCL: python3 repro.py --device 0"
    yield _fenced(f"cmake -B build && cmake --build build\n{run if d.finding.blame == 'driver' else check}", "sh")
    if d.finding.blame == "driver":
        yield "It lists the devices, and exits with 0 where the driver is right and with 1 on this one."
    yield from (_fenced(source.decode(errors="replace"), "c") for source in sources_of(d.case))
    if listings := modules.listings(d.case):
        yield "The program is in SPIR-V. `clverdict show repro.cltrace --extract FOLDER` writes it as a file."
        yield from map(_fenced, listings)
    if settings := list(dict.fromkeys(_settings(d.case))):
        yield _table([("", ""), *settings])


def _proofs(d: Dossier) -> str:
    def said(proof: Proof) -> str:
        if proof.failure:
            return f"**is not proved**: {proof.failure}."
        done = "was compiled with clang and run" if proof.file.endswith(".c") else "was run"
        if d.finding.blame != "driver":
            return f"{done} under `clverdict check`, which finds `{d.finding.rule}`."
        shown = f" ({_plain(private(proof.shown))})" if proof.shown else ""
        return f"{done}. It exits with 1 on this driver{shown}, and with 0 on the reference, which finds no fault."

    return "\n".join(f"- `{proof.file}` {said(proof)}" for proof in d.proofs) or STOPPED


def _trigger(d: Dossier) -> Iterator[str]:
    if d.variations is None:
        yield STOPPED
        return
    *others, last = d.triggers or [""]
    listed = f"{', '.join(others)}{',' * (len(others) > 1)} and {last}" if others else last
    yield f"It fails only when {listed}." if listed else "It fails under every variation that was tried."
    if d.variations:
        yield "Each variation changes one thing in the reproducer:"
        rows = ((one.subject, one.fails or "", one.passes or "") for one in d.variations)
        yield _table([("varied", "fails with", "passes with"), *rows])


def _workaround(d: Dossier) -> Iterator[str]:
    if d.attempts is None:
        yield STOPPED
        return
    if d.workarounds:
        yield "Each of these, applied to the original recording, makes this driver give right results:"
        yield "\n".join(f"- {text}" for text in d.workarounds)
    else:
        yield "None of the changes that were tried avoids the fault in the original recording."
    if rest := [(one.text, RESULTS[one.result]) for one in d.attempts if one.result is not Result.CURES]:
        yield _table([("also tried", "result"), *rest])


def _sections(d: Dossier) -> Iterator[str]:
    finding = d.finding
    yield from (f"# {d.title.replace('<', '&lt;')}", "## Environment", _environment(d), "## Steps", *_steps(d))
    yield "## Expected and actual"
    places = [f"line {place.line}: {place.text.strip()}" for place in finding.places if not place.host]
    yield _fenced(private("\n".join([finding.message, *places, *finding.details])))
    if d.citations:
        yield f"Specification: {d.citations[0].section}: {d.citations[0].rule}."
        yield from (f"The kernel also needs {one.section}: {one.rule}." for one in d.citations[1:])
    else:
        yield f"Specification: {finding.spec}."
    yield from ("## What was proved", _proofs(d))
    if finding.blame != "driver":
        yield from ("## Fix", finding.fix)
        return
    yield from ("## Trigger", *_trigger(d), "## Workaround", *_workaround(d), "## Other drivers")
    words = {"clean": "passes", "driver-fault": "fails"}
    rows = ((_plain(row.driver), words.get(row.verdict, "cannot run it")) for row in d.others)
    yield _table([("driver", "result"), ("clverdict reference", "passes"), *rows])
    yield "## Why the program is valid"
    if is_deliberate(d.case) and any(call.status for _, call in calls_of(d.case, c.Call)):
        yield "One call is invalid on purpose, since the specification says which error it gives. As for the rest:"
    yield (
        f"clverdict {d.machine.clverdict} ran it on a reference implementation that checks every access and call, and"
        f" found none of these: {', '.join(CHECKED)}. Only values that the specification determines are compared,"
        " within the error that it allows. `clverdict judge repro.cltrace` repeats this."
    )


def save(dossier: Dossier, folder: Path) -> None:
    (folder / "report.md").write_text("\n\n".join(_sections(dossier)) + "\n", encoding="utf-8", newline="\n")
