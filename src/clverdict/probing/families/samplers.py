"""Images in kernels: reads, writes and queries over image types, formats and every kind of sampler.

A test departs from a plain two-dimensional RGBA image in a few ways, which are its ingredients.
"""

from collections.abc import Callable
from functools import partial
from math import prod

import numpy as np

from clverdict.api import calls as c
from clverdict.api import formats
from clverdict.api.constants import Addressing, Channel, DeviceInfo, Filter, MemType, Order
from clverdict.probing.builder import Argument, Batch, Builder, Dice, Part
from clverdict.probing.families.images import TYPES, Picture, colours
from clverdict.probing.numbers import vector
from clverdict.reference.profile import Profile

TESTS, POINTS = 10, 96
SUFFIXES = (("f", "float4"), ("i", "int4"), ("ui", "uint4"))
KINDS = {
    "1d": MemType.IMAGE1D,
    "3d": MemType.IMAGE3D,
    "1d-array": MemType.IMAGE1D_ARRAY,
    "2d-array": MemType.IMAGE2D_ARRAY,
}
ORDERS = {"no-alpha": (Order.R, Order.RG), "reordered": (Order.BGRA, Order.ARGB), "one-channel": (Order.A,)}
CHANNELS = {
    "normalized": (Channel.UNORM_INT8, Channel.UNORM_INT16),
    "signed-normalized": (Channel.SNORM_INT8, Channel.SNORM_INT16),
    "half": (Channel.HALF_FLOAT,),
    "signed": (Channel.SIGNED_INT8, Channel.SIGNED_INT16, Channel.SIGNED_INT32),
    "unsigned": (Channel.UNSIGNED_INT8, Channel.UNSIGNED_INT16, Channel.UNSIGNED_INT32),
}
MODES = {one.name.lower().replace("_", "-"): one for one in Addressing if one is not Addressing.NONE}
SUBJECTS = {name: f"an {TYPES[kind][0]}" for name, kind in KINDS.items()}
SUBJECTS |= {name: f"{name.replace('-', ' ')} channels" for name in CHANNELS}
SUBJECTS |= {name: f"CLK_ADDRESS_{mode.name}" for name, mode in MODES.items()}
SUBJECTS |= {
    "no-alpha": "a format without alpha",
    "reordered": "CL_BGRA or CL_ARGB",
    "one-channel": "CL_A",
    "real-coordinates": "float coordinates",
    "normalized-coordinates": "normalized coordinates",
    "linear": "CLK_FILTER_LINEAR",
    "sampler-argument": "a sampler argument",
    "no-sampler": "no sampler",
}


def _picture(seed: int, has: frozenset[str]) -> Picture:
    d = Dice(seed)
    sizes = [d.near_edge(limit, 2) for limit in (40, 12, 5)]
    kind = next((KINDS[name] for name in sorted(has) if name in KINDS), MemType.IMAGE2D)
    order = next((d.choice(ORDERS[name]) for name in sorted(has) if name in ORDERS), Order.RGBA)
    channel = next((d.choice(CHANNELS[name]) for name in sorted(has) if name in CHANNELS), Channel.FLOAT)
    channel = Channel.UNORM_INT8 if "reordered" in has else channel
    return Picture(kind, order, channel, [*sizes[: len(TYPES[kind][1])], 1, 1][:3])


def _points(d: Dice, picture: Picture, is_real: bool, is_normalized: bool, strays: bool) -> bytes:
    """Real coordinates keep clear of the pixels' borders, where rounding may go either way."""
    random, axes = d.array(), TYPES[picture.kind][1]
    points = np.zeros((POINTS, 4), "f" if is_real else "i")
    for axis, (field, size) in enumerate(zip(axes, picture.sizes, strict=False)):
        margin = size + 2 if strays else 0
        column = random.integers(-margin, size + margin, POINTS) + random.choice([0.25, 0.375, 0.75], POINTS) * is_real
        points[:, axis] = column / (size if is_normalized and field != 4 else 1)
    return points.tobytes()


def _coordinates(picture: Picture, whole: str) -> str:
    return whole + {1: ".x", 2: ".xy", 3: ""}[len(TYPES[picture.kind][1])]


def _read(seed: int, name: str, has: frozenset[str]) -> Part:
    picture = _picture(seed, has)
    suffix, colour = SUFFIXES[formats.numbers_of(picture.channel)]
    mode = next((MODES[one] for one in sorted(has) if one in MODES), Addressing.NONE)
    is_normalized = "normalized-coordinates" in has or mode >= Addressing.REPEAT
    is_linear = "linear" in has and suffix == "f" and mode is not Addressing.NONE
    is_real, is_given = is_normalized or is_linear or "real-coordinates" in has, "sampler-argument" in has
    filtering = Filter.LINEAR if is_linear else Filter.NEAREST
    flags = (
        f"CLK_NORMALIZED_COORDS_{str(is_normalized).upper()} | CLK_ADDRESS_{mode.name} | CLK_FILTER_{filtering.name}"
    )
    parameters = f"read_only {TYPES[picture.kind][0]} image, global {colour} *colours"
    parameters += (
        f", global const {vector('float' if is_real else 'int', 4)} *points" + ", sampler_t sampler" * is_given
    )
    at = "sampler, " * ("no-sampler" not in has) + _coordinates(picture, "points[i]")
    own = f"    const sampler_t sampler = {flags};\n" * (not is_given and "no-sampler" not in has)
    body = f"{own}    size_t i = get_global_id(0);\n    colours[i] = read_image{suffix}(image, {at});"

    def run(b: Builder) -> None:
        d = Dice(seed)
        out, points = b.buffer(bytes(16 * POINTS)), _points(d, picture, is_real, is_normalized, mode in MODES.values())
        arguments: list[Argument] = [picture.create(d, b), out, b.buffer(points)]
        if is_given:
            arguments.append(b.add(c.CreateSampler(b.context, int(is_normalized), int(mode), int(filtering))))
        b.launch(b.kernel(name, arguments), [POINTS], [8])
        b.read(out, 16 * POINTS)

    return _part("read_image", run, f"kernel void {name}({parameters}) {{\n{body}\n}}", has, partial(_read, seed, name))


def _write(seed: int, name: str, has: frozenset[str]) -> Part:
    picture = _picture(seed, has)
    suffix, colour = SUFFIXES[formats.numbers_of(picture.channel)]
    pragma = "#pragma OPENCL EXTENSION cl_khr_3d_image_writes : enable\n" * ("3d" in has)
    kind = TYPES[picture.kind][0]
    source = f"""{pragma}kernel void {name}(write_only {kind} image, global const {colour} *colours) {{
    int4 at = (int4)(get_global_id(0), get_global_id(1), get_global_id(2), 0);
    size_t i = (at.z * get_global_size(1) + at.y) * get_global_size(0) + at.x;
    write_image{suffix}(image, {_coordinates(picture, "at")}, colours[i]);
}}"""

    def run(b: Builder) -> None:
        d = Dice(seed)
        image = picture.create(d, b)
        b.launch(b.kernel(name, [image, b.buffer(colours(d, picture, prod(picture.sizes)))]), picture.sizes, [1, 1, 1])
        picture.check(b, image)

    return _part("write_image", run, source, has, partial(_write, seed, name))


def _query(seed: int, name: str, has: frozenset[str]) -> Part:
    picture = _picture(seed, has)
    fields = TYPES[picture.kind][1]
    queries = [{1: "width", 2: "height", 3: "depth", 4: "array_size"}[field] + "(image)" for field in fields]
    queries += ["channel_order(image)", "channel_data_type(image)", *["dim(image).y"] * (2 in fields)]
    stores = " ".join(f"out[{at}] = get_image_{query};" for at, query in enumerate(queries))
    source = f"kernel void {name}(read_only {TYPES[picture.kind][0]} image, global int *out) {{ {stores} }}"

    def run(b: Builder) -> None:
        out = b.buffer(bytes(32))
        b.launch(b.kernel(name, [picture.create(Dice(seed), b), out]), [1], [1])
        b.read(out, 32)

    return _part("get_image", run, source, has, partial(_query, seed, name))


def _part(
    feature: str, run: Callable[[Builder], None], source: str, has: frozenset[str], narrowed: "partial[Part]"
) -> Part:
    return Part(feature, run, source, tuple(SUBJECTS[one] for one in sorted(has)), ingredients=has, narrowed=narrowed)


def _one_of(d: Dice, probability: float, *names: str) -> set[str]:
    return {d.choice(names)} if d.chance(probability) else set()


def generate(d: Dice, profile: Profile, index: int) -> Batch:
    parts = []
    for at in range(TESTS if profile[DeviceInfo.IMAGE_SUPPORT] else 0):
        make = _query if at == 0 else _write if at < 3 else _read
        has = _one_of(d, 0.6, *KINDS) | _one_of(d, 0.3, *ORDERS, "no-alpha") | _one_of(d, 0.8, *CHANNELS)
        if make is _write and "cl_khr_3d_image_writes" not in profile.target.extensions:
            has.discard("3d")
        if make is _read and d.chance(0.1):
            has.add("no-sampler")
        elif make is _read:
            has |= _one_of(d, 0.9, *MODES) | _one_of(d, 0.4, "sampler-argument")
            has |= _one_of(d, 0.6, "real-coordinates", "normalized-coordinates") | _one_of(d, 0.25, "linear")
        parts.append(make(d.getrandbits(64), f"image{at}", frozenset(has)))
    return Batch(parts)
