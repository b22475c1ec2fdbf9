"""Driver versions. Two compare only within one branch, since a vendor fixes each branch on its own."""

import re
from typing import NamedTuple

PARTS = 6
Numbers = tuple[int, ...]


def dotted(version: str) -> list[int]:
    """The first run of dotted numbers, as in `3.1+debian`."""
    found = re.search(r"\d+(?:\.\d+)*", version, re.ASCII)
    return [int(part[:9]) for part in found[0].split(".")] if found else []


def numbers(version: str) -> Numbers:
    """What is compared of it, padded with zeroes. Empty if it has no number. The C header does the same."""
    parts = dotted(version)
    if len(parts) == 5 and parts[0] == 15 and parts[3] == 64:
        del parts[3]  # Intel names the 64-bit package of 15.36.19.4170 15.36.19.64.4170
    elif len(parts) == 4 and 20 <= parts[0] < 100 and 100 <= parts[2] < 200:
        parts[:2] = 0, 0  # Intel's build is the 101.2111 of 31.0.101.2111; the rest names Windows's driver model
    return tuple([*parts, *[0] * PARTS][:PARTS]) if parts else ()


def _listed(platform: str, version: str) -> Numbers:
    """A list may spell NVIDIA's 551.86 as Windows's Device Manager does: 31.0.15.5186."""
    found = numbers(version)
    if "nvidia" in platform.lower() and len(dotted(version)) == 4 and found[0] < 100:
        return numbers(f"{found[2] % 10 * 100 + found[3] // 100}.{found[3] % 100}")
    return found


def branch_length(platform: str, version: Numbers) -> int:
    """How many leading numbers name the branch."""
    if "nvidia" in platform.lower():
        return 1
    if "intel" in platform.lower() and version[0] < 1000 and version[3]:  # graphics
        return 2 if version[0] in (0, 15) else 3 if 10 <= version[2] < 100 else 0  # the last is for Linux
    return 0


class Span(NamedTuple):
    """`A`, `A..B`, or `A..` for A and all later versions of its branch."""

    low: Numbers
    high: Numbers
    branch: int

    @classmethod
    def parse(cls, platform: str, text: str) -> "Span":
        first, dots, last = text.partition("..")
        low = _listed(platform, first)
        high = _listed(platform, last) if last.strip() else (999_999_999,) * PARTS if dots else low
        if not low or not high or high < low:
            raise ValueError(f"{text!r} is no version or range of versions")
        branch = branch_length(platform, low)
        if last.strip() and low[:branch] != high[:branch]:
            raise ValueError(f"the ends of {text!r} lie in different branches; give each branch its own range")
        return cls(low, high, branch)

    def holds(self, version: Numbers) -> bool:
        return version[: self.branch] == self.low[: self.branch] and self.low <= version <= self.high
