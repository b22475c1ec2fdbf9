"""From verdicts to entries of a fault list, and back."""

from collections.abc import Iterable
from pathlib import Path

from clverdict.api.records import Device
from clverdict.drivers.discovery import Driver
from clverdict.faultlist.features import feature_of_call
from clverdict.faultlist.gate import entries as all_entries
from clverdict.faultlist.identity import identity_of
from clverdict.faultlist.model import read
from clverdict.judging.trial import Ruling
from clverdict.report.results import WordedFinding
from clverdict.settings import Settings


def recognise(ruling: Ruling, driver: Driver | None, settings: Settings, trusted: bool = True) -> None:
    """Marks the driver's faults that a list has. Without `driver`, a `trusted` trace's own is looked for."""
    if any(one.blame == "driver" for one in ruling.findings):
        from clverdict.judging import known  # it needs NumPy, which is slow to import

        known.mark(ruling, driver, settings.timeout, all_entries(settings.fault_lists), trusted)


def feature_of(finding: WordedFinding) -> str:
    if finding.kernel or finding.rule == "build-failure":
        return f"{'printf' if finding.rule == 'wrong-printf' else 'compilers'}/{finding.kernel or 'build'}"
    return feature_of_call(finding.call or "") or f"calls/{finding.call}"


def enter(
    path: Path,
    finding: WordedFinding | None,
    runs: Iterable[tuple[Device, bool]],
    reproducer: Path | None,
    workarounds: list[str],
    feature: str = "",
    title: str = "",
) -> None:
    """`runs` are the devices that ran it, each with whether it has the fault. An entry is known by its reproducer."""
    from clverdict.faultlist import edit  # it needs more than the light install has

    entries = read(path) if path.exists() and reproducer else []
    same = next(
        (
            one
            for one in entries
            if one.reproducer and reproducer and Path(one.reproducer).resolve() == reproducer.resolve()
        ),
        None,
    )
    known = [(identity_of(device), is_bad) for device, is_bad in runs]
    if same:
        edit.enter(path, same.feature, same.title or same.feature, known)
    elif finding:
        edit.enter(
            path, feature or feature_of(finding), title or finding.title, known, "".join(workarounds[:1]), reproducer
        )
