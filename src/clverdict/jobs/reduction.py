"""`reduce`: shrinks a trace's first fault into a bundle."""

import os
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
from clverdict.judging.trial import Court, Ruling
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
    for stream in captures.read(trace):
        ruling = ruling_up_to_a_fault(Court(settings.timeout, None, progress), stream, named)
        found += ruling.findings
        coverage += ruling.coverage
        if not (first := first_fault(ruling)):
            continue
        driver = (named or _guilty(ruling, first)) if first.blame == "driver" else None
        others = discovery.first_devices() if driver else []
        listing.recognise(ruling, driver, settings)
        with workers() as pool:
            wishes = Wishes(seconds - (monotonic() - began), settings.timeout, rename, others, progress=progress)
            dossier = reduce_fault(stream, ruling, first, driver, pool, folder, wishes)
        if add_to and driver:
            verdicts = {row.driver: row.verdict for row in dossier.others} | {driver.label: "driver-fault"}
            runs = [
                (one.device, verdicts[one.label] != "clean")
                for one in (driver, *others)
                if verdicts.get(one.label) in ("clean", "driver-fault")
            ]
            listing.enter(add_to, dossier.finding, runs, folder / "repro.cltrace", dossier.workarounds)
        dossier.finding.details += [
            f"{one.file} is not proved: {one.failure}." for one in dossier.proofs if one.failure
        ]
        rows = [Row("", driver.label, "driver-fault", dossier.finding.rule), *dossier.others] if driver else []
        return Report(
            [dossier.finding], rows, bundle=str(folder), triggers=dossier.triggers, workarounds=dossier.workarounds
        )
    return Report([worded(one) for one in (*found, *idleness(coverage, 1))], coverage=coverage)
