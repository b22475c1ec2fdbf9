"""A traced device, as fault lists tell devices apart."""

from clverdict.api.constants import DeviceInfo, DeviceType, PlatformInfo
from clverdict.api.records import Device
from clverdict.faultlist.model import Identity
from clverdict.trace import devices


def identity_of(device: Device) -> Identity:
    queries = (PlatformInfo.NAME, DeviceInfo.VENDOR, DeviceInfo.NAME, DeviceInfo.DRIVER_VERSION)
    platform, vendor, name, version = (devices.text(device, query) for query in queries)
    is_processor = bool(devices.number(device, DeviceInfo.TYPE) & DeviceType.CPU)
    bits = devices.number(device, DeviceInfo.ADDRESS_BITS)
    return Identity(platform, vendor, name, version, devices.system(device), bits, is_processor)
