"""The work that goes to a worker: run some batches, or shrink one fault. A worker finds its own drivers."""

import tempfile
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from clverdict.drivers import discovery
from clverdict.drivers.discovery import Driver
from clverdict.errors import UserError
from clverdict.judging import compare
from clverdict.judging.answers import Rigour
from clverdict.judging.bounding import BOUNDED
from clverdict.judging.hearing import hear
from clverdict.judging.reruns import reference_results
from clverdict.judging.trial import Court
from clverdict.probing.builder import Batch
from clverdict.probing.examination import Examination, Outcome, Terms
from clverdict.probing.families import Family
from clverdict.probing.screening import bounds_of, objections
from clverdict.reducing.case import as_stream
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.profile import Profile, own_device
from clverdict.report.words import worded
from clverdict.trace import file

REDUCTION_SECONDS = 60


def installed() -> list[Driver]:
    return [driver for found in discovery.working() for driver in found]


def _flaws(batch: Batch, profile: Profile, timeout: float) -> list[str]:
    """Every program must be valid, the tiers must agree, and a stand-in must allow all that its tests may give."""
    builder, limits = batch.assemble(profile, batch.parts), Limits(timeout)
    stream = as_stream(builder.case, profile.device, 64)
    hearing = hear(stream, limits)
    errors = (one for one in (*hearing.errors, *(one.finding for one in hearing.accusations)) if one.blame != "program")
    flaws = objections([] if batch.is_foreign else hearing.findings) + [worded(one).message for one in errors]
    if reference_results(stream, limits) != reference_results(stream, limits, BOUNDED):
        flaws.append("the reference's tiers disagree")
    if batch.shortcut:
        twins = bounds_of(batch.assemble(profile, batch.parts, batch.shortcut.stand_in), timeout)
        for part, own in bounds_of(builder, timeout).items():
            if part not in twins or compare.wrong(twins[part], own.data).any():
                flaws.append(f"the stand-in for `{part.source}` in {part.kind}{part.lanes} gives other values")
    return flaws


def run_batches(driver: Driver | None, family: Family, seed: int, indices: range, terms: Terms) -> Outcome:
    """No driver means the reference."""
    began, profile = monotonic(), Profile(driver.device if driver else own_device(64))
    batches = [batch for batch in family.generate(seed, profile, indices) if batch.parts]
    if not driver:
        flaws = [flaw for batch in batches for flaw in _flaws(batch, profile, terms.timeout)]
        return Outcome(monotonic() - began, sum(len(batch.parts) for batch in batches), invalid=flaws)
    examination = Examination(driver, family.area, terms)
    examination.outcome.seconds = monotonic() - began
    for batch in batches:
        examination.run(batch)
    return examination.outcome


class Shrunk(NamedTuple):
    files: dict[str, bytes]
    """Of the bundle. There are none if the fault does not come back."""
    workarounds: list[str]
    unproved: list[str]


def shrink(driver: Driver, case: bytes, timeout: float, is_new: bool) -> Shrunk:
    from clverdict.reducing.reducer import Wishes, reduce_fault

    with tempfile.TemporaryDirectory(prefix="clverdict-") as folder:
        Path(folder, "case.cltrace").write_bytes(case)
        stream, bundle = file.read(Path(folder, "case.cltrace"))[0], Path(folder, "bundle")
        ruling = Court(timeout, rigour=Rigour.BOUNDS).judge(stream, driver)
        if not (finding := next((one for one in ruling.findings if one.blame == "driver"), None)):
            return Shrunk({}, [], [])
        try:
            wishes = Wishes(REDUCTION_SECONDS, timeout, others=discovery.first_devices(), investigate=is_new)
            dossier = reduce_fault(stream, ruling, finding, driver, None, bundle, wishes)
        except UserError:
            return Shrunk({}, [], [])
        files = {path.name: path.read_bytes() for path in bundle.iterdir()}
        return Shrunk(files, dossier.workarounds, dossier.unproved)


def wake() -> None:
    """A worker that has run this has loaded the package."""
