"""The scalar types of OpenCL C, and values of them at which implementations tend to go wrong."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from clverdict.reference.launch.table import CODES
from clverdict.reference.profile import Profile

Pool = Literal["any", "tame", "unit", "small", "bits", "narrow", "divisor"]
"""Any value; one far from overflow; one from 0 to 1; an exponent; a count of bits; 24 bits; neither 0 nor -1."""
INTEGERS = ("int", "uint", "char", "uchar", "short", "ushort", "long", "ulong")
WIDTHS = (1, 2, 3, 4, 8, 16)
REALS = {"float": "", "double": "cl_khr_fp64", "half": "cl_khr_fp16"}
"""Each with the extension that it needs."""
GRID = 16
"""So many edges are tried in all pairs."""
LANDMARKS = (1.5, 2.5, 0.25, 0.75, 0.49999997, 10, 127.5, 128, 255.5, 256, 2047, 32767.5, 65504, 65520, 2**23 + 1)
LANDMARKS_OF_WIDE = (2**24 + 1, 2**31, 2**32, 2**52 + 1, 2**63, 2**64, np.pi, np.pi / 2, 88.7, 709.7, 2**-14, 2**-24)


def reals_of(profile: Profile) -> tuple[str, ...]:
    return tuple(kind for kind, extension in REALS.items() if not extension or extension in profile.target.extensions)


def pragmas(profile: Profile, source: str) -> str:
    """Those that enable the types which the source names."""
    needed = (REALS[kind] for kind in reals_of(profile)[1:] if kind in source)
    return "".join(f"#pragma OPENCL EXTENSION {extension} : enable\n" for extension in needed)


def size_of(kind: str) -> int:
    return np.dtype(CODES[kind]).itemsize


def signed(kind: str) -> str:
    """The signed integer of the same size."""
    return {1: "char", 2: "short", 4: "int", 8: "long"}[size_of(kind)]


def unsigned(kind: str) -> str:
    return "u" + signed(kind)


def vector(kind: str, lanes: int) -> str:
    return kind + suffix(lanes)


def suffix(lanes: int) -> str:
    return str(lanes) if lanes > 1 else ""


def edges(kind: str) -> NDArray[Any]:
    """`GRID` values."""
    code = CODES[kind]
    if kind in REALS:
        limits = np.finfo(code)
        ends = (np.inf, -np.inf, np.nan, limits.max, limits.smallest_subnormal)
        return np.array([0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, -2.5, *ends], code)
    bounds = np.iinfo(code)
    low, high, bits = bounds.min, bounds.max, bounds.bits
    listed = (low, low + 1, high - 1, high, high // 2, high // 2 + 1, 0, 1, 2, 3, -1, -2, bits - 1, bits, bits + 1)
    return np.array([one % (1 << bits) for one in (*listed, 1 << bits // 2)], "Q").astype(code)


def _reals(random: np.random.Generator, kind: str, pool: Pool, count: int) -> NDArray[Any]:
    code, limits = CODES[kind], np.finfo(CODES[kind])
    if pool == "unit":
        return np.clip(random.uniform(-0.05, 1.05, count), 0, 1).astype(code)
    landmarks = random.choice(np.array([*LANDMARKS, *LANDMARKS_OF_WIDE, limits.tiny, *edges(kind)]), count).astype(code)
    exponents = random.integers(limits.minexp - limits.nmant, limits.maxexp, count)
    pools = [
        random.uniform(0, 1, count),
        random.uniform(0, 12, count),
        2 ** random.uniform(-20, 34 if kind != "half" else 15, count),
        random.integers(0, 80, count) / 2,
        landmarks,
        np.nextafter(landmarks, random.choice(np.array([0, np.inf], code), count)),
        np.ldexp(random.uniform(1, 2, count), exponents),
    ]
    chosen = np.choose(random.integers(0, 2 if pool == "tame" else len(pools), count), pools)
    return np.asarray(chosen * random.choice([-1, 1], count)).astype(code)


def _integers(random: np.random.Generator, kind: str, pool: Pool, count: int) -> NDArray[Any]:
    code, bounds = CODES[kind], np.iinfo(CODES[kind])
    if pool in ("small", "narrow", "bits"):
        top = random.choice({"small": [4, 40, 300, 2200], "narrow": [1 << 23], "bits": [5]}[pool], count)
        return np.asarray(random.integers(-top if bounds.min and pool != "bits" else 0, top, count)).astype(code)
    anything = random.integers(bounds.min, bounds.max, count, code, endpoint=True)
    shifts = random.integers(0, bounds.bits, count).astype(code)
    near_power = (np.ones(count, code) << shifts) + random.integers(-1, 2, count).astype(code)
    pools = [random.choice(edges(kind), count), anything, anything, anything >> shifts, near_power]
    chosen = np.choose(random.integers(0, len(pools), count), pools)
    is_trap = (chosen == 0) | (chosen == np.array(-1).astype(code))
    return np.asarray(np.where(is_trap, 3, chosen) if pool == "divisor" else chosen).astype(code)


def values(random: np.random.Generator, kind: str, pool: Pool, count: int) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        return (_reals if kind in REALS else _integers)(random, kind, pool, count)
