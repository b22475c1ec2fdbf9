"""`probe`: tests drivers with generated programs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from clverdict import outputs
from clverdict.api.constants import DeviceInfo
from clverdict.api.records import Device
from clverdict.drivers import captures, discovery
from clverdict.drivers.recording import this_machine
from clverdict.drivers.replay import DEFAULT_TIMEOUT
from clverdict.errors import UserError
from clverdict.faultlist import edit
from clverdict.faultlist.gate import entries
from clverdict.faultlist.identity import identity_of
from clverdict.findings import Finding
from clverdict.findings.facts.gaps import BadGeneratedProgram, Gap, Interrupted, NoTestRan, Unconfirmed
from clverdict.jobs import REFERENCE, Progress, listing, silent
from clverdict.judging.audit import Audit
from clverdict.probing import cluster, tasks, variants
from clverdict.probing.campaign import MOST_BATCHES, Campaign, Course, Station
from clverdict.probing.causes import Fault
from clverdict.probing.families import FAMILIES, Family
from clverdict.reducing.case import as_stream
from clverdict.reducing.crew import workers
from clverdict.reference.launch.watchdog import Limits
from clverdict.reference.profile import NAME, Profile, own_device
from clverdict.report import probes
from clverdict.report.results import Report, Row, WordedFinding, verdict_of
from clverdict.report.words import worded
from clverdict.system.machine import core_count
from clverdict.trace import file

VARIANTS = "variants"
TIMEOUT = 10.0
"""Generated programs are tiny, so a hang shows sooner than in an application."""
SECONDS_PER_ROUND = 8
"""About what one round of `--emit` takes to replay."""


@dataclass
class Plan:
    on: Sequence[str] = ()
    seconds: float = 60.0
    seed: int = 0
    families: Sequence[str] = field(default_factory=list)
    folder: Path | None = None
    cluster: str | None = None
    timeout: float = TIMEOUT
    add_to: Path | None = None
    lists: Sequence[str] = ()
    trace: Path | None = None
    """Its kernels take the place of the families."""

    def chosen(self) -> dict[str, Family]:
        if self.trace:
            if self.families or self.cluster:
                raise UserError("--from goes with neither --family nor --cluster")
            return {VARIANTS: variants.family_of(self.trace)}
        if unknown := set(self.families) - set(FAMILIES):
            raise UserError(f"there is no family {min(unknown)!r}; there are {', '.join(FAMILIES)}")
        return {name: FAMILIES[name] for name in self.families or FAMILIES}


def _modest_device() -> Device:
    """Programs that are valid for it are valid on common GPUs too."""
    device = own_device(64)
    device.info |= {
        DeviceInfo.MEM_BASE_ADDR_ALIGN.value: (8 * 4096).to_bytes(4, "little"),
        DeviceInfo.MAX_WORK_GROUP_SIZE.value: (256).to_bytes(8, "little"),
        DeviceInfo.OPENCL_C_FEATURES.value: b"",
    }
    return device


def emit(plan: Plan, folder: Path) -> list[Path]:
    """Writes one trace for each batch, for the first device of `on`, or else for any device."""
    device = discovery.find(plan.on[0]).device if plan.on and plan.on[0] != REFERENCE else _modest_device()
    profile, paths, rounds = Profile(device), [], max(plan.seconds / SECONDS_PER_ROUND, 1)
    folder.mkdir(parents=True, exist_ok=True)
    for name, family in plan.chosen().items():
        count = max(round(rounds * family.share / 2), family.round_length(profile) if rounds > 1 else 1)
        step = MOST_BATCHES // 2 if family.merges else 1
        spans = (range(start, min(start + step, count)) for start in range(0, count, step))
        for index, batch in enumerate(one for span in spans for one in family.generate(plan.seed, profile, span)):
            process, *rest = as_stream(batch.assemble(profile, batch.parts).case, device, profile.target.address_bits)
            paths.append(folder / f"{name}-{index:03}.cltrace")
            outputs.require_writable(paths[-1], file.TRACE._replace(suffixes=()))  # the user did not choose the name
            file.write(paths[-1], [[process, this_machine(), *rest]])
    return paths


def _conduct(campaign: Campaign, plan: Plan, progress: Progress) -> None:
    campaign.run(plan.seconds, progress)
    campaign.write_bundles(progress)


def _on_cluster(address: str, plan: Plan, course: Course, progress: Progress, campaigns: list[Campaign]) -> None:
    with cluster.stations(address, plan.on) as stations, ThreadPoolExecutor(len(stations)) as threads:
        campaigns += [Campaign(station, course) for station in stations]
        list(threads.map(lambda campaign: _conduct(campaign, plan, progress), campaigns))


def _here(plan: Plan, course: Course, progress: Progress, campaigns: list[Campaign]) -> None:
    """Each driver gets fresh workers, so that what one leaves running takes none of the next one's time."""
    drivers = [None if name == REFERENCE else discovery.find(name) for name in plan.on] or list(tasks.installed())
    if not drivers:
        raise UserError("no OpenCL driver works here; `clverdict doctor` says why")
    for driver in drivers:
        with workers() as pool:
            campaigns.append(Campaign(Station(driver, driver.label if driver else NAME, pool, core_count()), course))
            _conduct(campaigns[-1], plan, progress)


def _title(fault: Fault) -> str:
    symptom = fault.symptoms[0]
    return fault.known_as or probes.title(fault.finding, symptom.name, symptom.manner, fault.subjects, fault.overloads)


def _worded(fault: Fault, folder: Path | None) -> WordedFinding:
    details = [probes.example(fault.source, fault.example)] if fault.example else [fault.finding.message]
    details += fault.finding.details + ([f"bundle: {folder / fault.bundle}"] if fault.bundle and folder else [])
    details += fault.unproved
    message = f"{_title(fault)} ({'known' if fault.known_as else 'new'})"
    return replace(fault.finding, message=message, details=details, feature=fault.feature, count=fault.tests)


def _is_unvisited(campaign: Campaign, family: str) -> bool:
    """An answer about an application needs each of its kernels."""
    return campaign.covered(family) < 1 if family == VARIANTS else not campaign.tally(family).batches


def _findings(campaign: Campaign, families: Iterable[str]) -> list[WordedFinding]:
    state = campaign.state
    found = [_worded(one, campaign.folder) for one in sorted(state.faults, key=lambda one: bool(one.known_as))]
    gaps: list[Gap] = [BadGeneratedProgram(text) for text in state.invalid[:5]]
    if unconfirmed := {name for names in state.unconfirmed.values() for name in names}:
        gaps.append(Unconfirmed(tuple(sorted(unconfirmed))))
    if not any(tally.passed or tally.failed for tally in state.families.values()):
        gaps.append(NoTestRan())
    elif untested := sorted(state.untested) + [name for name in families if _is_unvisited(campaign, name)]:
        gaps.append(NoTestRan(tuple(untested)))
    return found + [worded(Finding(gap, driver=campaign.station.label)) for gap in gaps]


def _enter(path: Path, campaigns: Sequence[Campaign], families: Mapping[str, Family]) -> None:
    """An area counts as good if all its families have tried everything once, and nothing failed."""
    tested = [(campaign, campaign.station.driver.device) for campaign in campaigns if campaign.station.driver]
    for campaign, device in tested:
        for fault in (one for one in campaign.state.faults if one.finding.blame == "driver"):
            reproducer = campaign.folder / fault.bundle / "repro.cltrace" if fault.bundle and campaign.folder else None
            runs = [(device, True)]
            listing.enter(path, fault.finding, runs, reproducer, fault.workarounds, fault.feature, _title(fault))
    for (campaign, device), area in product(tested, dict.fromkeys(one.area for one in families.values())):
        names = [name for name, family in FAMILIES.items() if family.area == area]
        tallies = [campaign.tally(name) for name in names if name in families and campaign.covered(name) == 1]
        is_whole = names and len(tallies) == len(names) and not campaign.state.unconfirmed
        if is_whole and all(tally.passed and not tally.failed for tally in tallies):
            edit.enter(path, area, "", [(identity_of(device), False)])


def _rows(campaign: Campaign) -> Iterator[dict[str, str | int]]:
    for family, tally in campaign.state.families.items():
        yield {
            "driver": campaign.station.label,
            "family": family,
            "passed": tally.passed,
            "failed": tally.failed,
            "skipped": tally.skipped,
            "faults": sum(fault.family == family for fault in campaign.state.faults),
            "covered": f"{int(100 * campaign.covered(family))}%",
        }


def _faults_of_program(trace: Path, timeout: float) -> list[WordedFinding]:
    """No driver is safe for a program that has any."""
    audits = (Audit(stream, Limits(max(timeout, DEFAULT_TIMEOUT))).run() for stream in captures.read(trace))
    found = (one for audit in audits for one in audit.platform.findings)
    return [worded(one) for one in found if one.blame == "program" and one.severity == "error"]


def probe(plan: Plan, progress: Progress = silent) -> Report:
    report, campaigns, cut_short = Report(), list[Campaign](), list[WordedFinding]()
    course = Course(plan.seed, plan.chosen(), plan.timeout, plan.folder, entries(plan.lists))
    if plan.trace and (faults := _faults_of_program(plan.trace, plan.timeout)):
        return Report(faults)
    try:
        if plan.cluster:
            _on_cluster(plan.cluster, plan, course, progress, campaigns)
        else:
            _here(plan, course, progress, campaigns)
    except KeyboardInterrupt:
        cut_short = [worded(Finding(Interrupted()))]
    report.findings += cut_short
    for campaign in campaigns:
        report.findings += (own := _findings(campaign, course.families))
        summary = probes.summary([bool(fault.known_as) for fault in campaign.state.faults])
        report.drivers.append(Row("", campaign.station.label, verdict_of(own + cut_short), summary))
        report.families += _rows(campaign)
    if plan.add_to and not cut_short:
        _enter(plan.add_to, campaigns, course.families)
    return report
