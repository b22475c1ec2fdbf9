"""The variables of the environment with which a driver's makers let its user choose other code."""

from collections.abc import Iterator

from clverdict.api.constants import DeviceInfo, DeviceType, PlatformInfo
from clverdict.api.records import Device
from clverdict.reducing.workarounds.workaround import Workaround
from clverdict.trace import devices

SWITCHES = {
    # PoCL's manual, "Usage": doc/sphinx/source/using.rst
    "pocl": ("POCL_WORK_GROUP_METHOD=cbs", "POCL_WORK_GROUP_METHOD=loops", "POCL_WORK_GROUP_SPECIALIZATION=0"),
    # The notes in cl.cfg, which comes with Intel's CPU runtime
    "intel(r) opencl": (
        "CL_CONFIG_USE_VECTORIZER=False",
        "CL_CONFIG_CPU_RT_LOOP_UNROLL_FACTOR=1",
        "CL_CONFIG_CPU_TARGET_ARCH=core-avx2",
        "CL_CONFIG_CPU_TARGET_ARCH=corei7",
    ),
    # Mesa's manual: docs/drivers/llvmpipe.rst and docs/envvars.rst
    "llvmpipe": ("LP_NATIVE_VECTOR_WIDTH=128",),
    "rusticl": ("RUSTICL_DEBUG=sync",),
}
"""By a part of the platform's or the device's name or version."""
FAMILY = "switches"
FOR_ANY_DEVICE = ("rusticl",)
"""The others concern only code for a processor."""


def of_driver(device: Device) -> Iterator[Workaround]:
    queries = (PlatformInfo.NAME, PlatformInfo.VERSION, DeviceInfo.NAME, DeviceInfo.VERSION)
    about = " ".join(devices.text(device, query) for query in queries).lower()
    is_processor = devices.number(device, DeviceInfo.TYPE) & DeviceType.CPU
    for part, settings in SWITCHES.items():
        for setting in settings if part in about and (is_processor or part in FOR_ANY_DEVICE) else ():
            name, _, value = setting.partition("=")
            yield Workaround(f"Set `{setting}` in the environment.", list, FAMILY, switches=((name, value),))
