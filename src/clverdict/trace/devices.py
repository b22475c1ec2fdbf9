"""Reads a device's recorded answers."""

from clverdict.api.constants import DeviceInfo, PlatformInfo
from clverdict.api.records import Device


def number(device: Device, name: int) -> int:
    return int.from_bytes(device.info.get(name, b""), "little")


def text(device: Device, name: int) -> str:
    return device.info.get(name, b"").split(b"\0")[0].decode(errors="replace").strip()


def system(device: Device) -> str:
    """That its driver ran on, which need not be ours."""
    return "windows" if device.library.lower().endswith(b".dll") else "linux"


def label(device: Device) -> str:
    """The driver, its version and the device, as a verdict names them."""
    platform, version = text(device, PlatformInfo.NAME), text(device, DeviceInfo.DRIVER_VERSION)
    return f"{platform} {version} ({text(device, DeviceInfo.NAME)})"


def identity(device: Device) -> tuple[str, ...]:
    """Equal for the same driver build on the same kind of device."""
    return (label(device), text(device, PlatformInfo.VERSION), str(number(device, DeviceInfo.ADDRESS_BITS)))
