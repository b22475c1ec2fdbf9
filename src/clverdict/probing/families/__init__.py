"""The generators. Each makes the same tests for the same seed, index and device."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from clverdict.probing.builder import Batch, Dice
from clverdict.probing.families import (
    builtins,
    compilers,
    groups,
    images,
    launches,
    order,
    printf,
    queries,
    samplers,
    transfers,
    wide,
)
from clverdict.reference.profile import Profile

Generator = Callable[[int, Profile, range], list[Batch]]
"""(the campaign's seed, the device, the batches' indices)"""


class Family(NamedTuple):
    generate: Generator
    share: float
    """Of the time, as long as it finds nothing."""
    area: str
    """What its features' names start with."""
    length: int | Callable[[Profile], int] = 1
    """So many batches try everything that it has once."""
    merges: bool = False
    """Neighbouring batches cost less when they are made together."""
    origin: str = ""
    """The digest of the trace that its tests are made of."""

    def round_length(self, profile: Profile) -> int:
        return self.length if isinstance(self.length, int) else self.length(profile)


def _one_by_one(
    generate: Callable[[Dice, Profile, int], Batch], seed: int, profile: Profile, indices: range
) -> list[Batch]:
    return [generate(Dice(f"{generate.__module__} {seed} {index}"), profile, index) for index in indices]


def _family(
    generate: Callable[[Dice, Profile, int], Batch], share: float, area: str, length: int | Callable[[Profile], int] = 1
) -> Family:
    return Family(partial(_one_by_one, generate), share, area, length)


FAMILIES = {
    "transfers": _family(transfers.generate, 1, "transfers"),
    "images": _family(images.generate, 0.5, "images"),
    "samplers": _family(samplers.generate, 1, "images"),
    "launches": _family(launches.generate, 1, "launches", 2),
    "order": _family(order.generate, 0.3, "order"),
    "queries": _family(queries.generate, 0.1, "calls", 2),
    "printf": _family(printf.generate, 0.3, "printf"),
    "compilers": _family(compilers.generate, 2, "compilers", 2),
    "wide-kernels": _family(wide.generate, 3, "compilers"),
    "groups": _family(groups.generate, 1, "groups", groups.round_length),
    "built-ins": Family(builtins.generate, 2, "built-ins", builtins.round_length, True),
}
