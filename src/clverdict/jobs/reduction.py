"""`reduce`: shrinks a trace's first fault into a bundle."""

import os
from collections.abc import Sequence
from pathlib import Path
from time import monotonic

from clverdict import outputs
from clverdict.drivers import captures, discovery
from clverdict.drivers.discovery import Driver
from clverdict.errors import UserError
from clverdict.findings import Coverage, Finding
from clverdict.jobs import REFERENCE, Progress, listing, silent
from clverdict.jobs.first_fault import first_fault, ruling_up_to_a_fault
from clverdict.jobs.summary import idleness
from clverdict.judging.trial import Ruling
from clverdict.reducing.bundle.report import Dossier
from clverdict.reducing.crew import workers
from clverdict.reducing.reducer import Wishes, reduce_fault
from clverdict.report.results import Report, Row
from clverdict.report.words import worded
from clverdict.settings import Settings

DEFAULT_SECONDS = 480.0
BUNDLE = ("CMakeLists.txt", "report.md", "repro.c", "repro.py", "repro.cltrace")


def _guilty(ruling: Ruling, finding: Finding) -> Driver:
    playback = ruling.hearing.audit.playback
    devices = (one.device for one in playback.platform.objects.profiles.values() if one.label == finding.driver)
    if driver := discovery.same_as(next(devices), playback.process.word_bits):
        return driver
    raise UserError(
        f"shrinking needs the driver at fault, and {finding.driver} is not installed here; name it with --on"
    )


def _require_room(folder: Path, trace: Path) -> None:
    """A bundle replaces an earlier bundle, and nothing else."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, and the bundle needs a folder")
    taken = [folder / name for name in BUNDLE if os.path.lexists(folder / name)]
    outputs.require_apart(taken, [trace])
    build, case = folder / "CMakeLists.txt", folder / "repro.cltrace"
    is_bundle = build.is_file() and case.is_file() and b"\nproject(repro C)\n" in build.read_bytes()
    if taken and not is_bundle:
        raise UserError(f"the bundle would overwrite {taken[0]}, which is no part of one; choose another folder")


def _enter(path: Path, dossier: Dossier, folder: Path, guilty: Driver, others: Sequence[Driver]) -> None:
    verdicts = {row.driver: row.verdict for row in dossier.others} | {guilty.label: "driver-fault"}
    judged = (one for one in (guilty, *others) if verdicts.get(one.label) in ("clean", "driver-fault"))
    runs = [(one.device, verdicts[one.label] != "clean") for one in judged]
    listing.enter(path, dossier.finding, runs, folder / "repro.cltrace", dossier.workarounds)


def _report(dossier: Dossier, folder: Path, guilty: Driver | None) -> Report:
    finding = dossier.finding
    finding.details += dossier.unproved
    rows = [Row("", guilty.label, "driver-fault", finding.rule), *dossier.others] if guilty else []
    return Report([finding], rows, bundle=str(folder), triggers=dossier.triggers, workarounds=dossier.workarounds)


def reduce(
    trace: Path,
    folder: Path,
    on: str | None = None,
    settings: Settings | None = None,
    seconds: float = DEFAULT_SECONDS,
    rename: bool = False,
    progress: Progress = silent,
    add_to: Path | None = None,
) -> Report:
    """Writes the bundle for the first fault. If there is none, it writes nothing and returns the trace's verdict."""
    settings, began = settings or Settings(), monotonic()
    found, coverage = list[Finding](), Coverage()
    _require_room(folder, trace)
    named = discovery.find(on) if on and on != REFERENCE else None
    with workers() as pool:
        for stream in captures.read(trace):
            ruling = ruling_up_to_a_fault(stream, named, settings, progress)
            found += ruling.findings
            coverage += ruling.coverage
            if not (first := first_fault(ruling)):
                continue
            driver = (named or _guilty(ruling, first)) if first.blame == "driver" else None
            others = discovery.first_devices() if driver else []
            wishes = Wishes(seconds - (monotonic() - began), settings.timeout, rename, others, progress=progress)
            dossier = reduce_fault(stream, ruling, first, driver, pool, folder, wishes)
            if add_to and driver:
                _enter(add_to, dossier, folder, driver, others)
            return _report(dossier, folder, driver)
    return Report([worded(one) for one in (*found, *idleness(coverage, 1))], coverage=coverage)
