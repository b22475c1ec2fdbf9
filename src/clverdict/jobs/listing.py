"""From verdicts to entries of a fault list."""

from collections.abc import Iterable
from pathlib import Path

from clverdict.api.constants import DeviceInfo, DeviceType, PlatformInfo
from clverdict.api.records import Device
from clverdict.faultlist.features import feature_of_call
from clverdict.faultlist.model import Identity, read
from clverdict.report.results import WordedFinding
from clverdict.trace import devices


def identity_of(device: Device) -> Identity:
    queries = (PlatformInfo.NAME, DeviceInfo.VENDOR, DeviceInfo.NAME, DeviceInfo.DRIVER_VERSION)
    platform, vendor, name, version = (devices.text(device, query) for query in queries)
    is_processor = bool(devices.number(device, DeviceInfo.TYPE) & DeviceType.CPU)
    system = "windows" if device.library.lower().endswith(b".dll") else "linux"  # a trace may be from either
    return Identity(
        platform, vendor, name, version, system, devices.number(device, DeviceInfo.ADDRESS_BITS), is_processor
    )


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
        edit.enter(path, feature or feature_of(finding), finding.title, known, "".join(workarounds[:1]), reproducer)
