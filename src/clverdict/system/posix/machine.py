import os
import sys
from pathlib import Path

assert sys.platform != "win32"


def system_name() -> str:
    import platform

    try:
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    except OSError:
        system = "Linux"
    return f"{system}, Linux {platform.release()}, {platform.machine()}"


def processor_name() -> str:
    lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "unknown")


def core_count() -> int:
    return len(os.sched_getaffinity(0))


def boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text(encoding="utf-8")
