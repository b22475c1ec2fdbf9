"""Images: every command on every type, over formats and pitches."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

import numpy as np

from clverdict.api import calls as c
from clverdict.api import formats
from clverdict.api.constants import Channel, DeviceInfo, MapFlag, MemType, Order
from clverdict.api.parameters import Data
from clverdict.probing.builder import FILLED, Batch, Builder, Dice, seeded
from clverdict.probing.families.transfers import MAPPED_AT, memory
from clverdict.reducing.case import NEUTRAL_ADDRESS
from clverdict.reference.profile import Profile

PARTS = 140
REQUIRED = [(Order.RGBA, channel) for channel in formats.CHANNEL_CODES if channel >= Channel.UNORM_INT8] + [
    (Order.BGRA, Channel.UNORM_INT8)
]
OPTIONAL = [(order, channel) for order in (Order.R, Order.RG, Order.RGBA) for channel in formats.CHANNEL_CODES]
# The type in OpenCL C, and the fields of the descriptor along its coordinates.
TYPES = {
    MemType.IMAGE2D: ("image2d_t", (1, 2)),
    MemType.IMAGE3D: ("image3d_t", (1, 2, 3)),
    MemType.IMAGE1D: ("image1d_t", (1,)),
    MemType.IMAGE1D_ARRAY: ("image1d_array_t", (1, 4)),
    MemType.IMAGE2D_ARRAY: ("image2d_array_t", (1, 2, 4)),
}


class Picture(NamedTuple):
    kind: MemType
    order: int
    channel: int
    sizes: list[int]

    @property
    def pixel(self) -> int:
        return formats.pixel_bytes(self.order, self.channel)

    def content(self, d: Dice, pixels: int) -> bytes:
        if self.channel not in (Channel.FLOAT, Channel.HALF_FLOAT):
            return d.randbytes(pixels * self.pixel)
        return (
            d.array()
            .uniform(-4, 4, pixels * len(formats.CHANNELS[self.order]))
            .astype(formats.CHANNEL_CODES[self.channel])
            .tobytes()
        )

    def pitches(self, d: Dice, region: list[int]) -> tuple[int, int]:
        row = d.pick(0, 0, (region[0] + d.pick(0, 1, 13)) * self.pixel)
        layered = self.kind in (MemType.IMAGE3D, MemType.IMAGE1D_ARRAY, MemType.IMAGE2D_ARRAY)
        rows = 1 if self.kind == MemType.IMAGE1D_ARRAY else region[1]
        return row, row * (rows + d.pick(0, 2) * (rows > 1)) * layered

    def create(self, d: Dice, b: Builder) -> int:
        shape = [int(self.kind), 0, 0, 0, 0, *self.pitches(d, self.sizes), 0, 0, 0]
        for field, size in zip(TYPES[self.kind][1], self.sizes, strict=False):
            shape[field] = size
        host = Data(self.content(d, prod(self.sizes)), d.address(64))
        return b.add(c.CreateImage(b.context, int(FILLED), [int(self.order), int(self.channel)], shape, host))

    def box(self, d: Dice) -> tuple[list[int], list[int]]:
        region = [d.pick(size, d.randint(1, size)) for size in self.sizes]
        return [d.randint(0, size - part) for size, part in zip(self.sizes, region, strict=True)], region

    def check(self, b: Builder, image: int) -> None:
        b.add(c.EnqueueReadImage(b.queue, image, 1, [0, 0, 0], self.sizes, 0, 0, Data(None, NEUTRAL_ADDRESS)))


def any_picture(d: Dice, optional: bool) -> Picture:
    kind, (order, channel) = d.pick(MemType.IMAGE2D, *TYPES), d.choice(OPTIONAL if optional else REQUIRED)
    sizes = [d.pick(d.near_edge(70, 2), d.randint(2, 400)), d.near_edge(20, 2), d.near_edge(5, 2)][
        : len(TYPES[kind][1])
    ]
    return Picture(kind, order, channel, [*sizes, 1, 1][:3])


def _command(name: str, optional: bool) -> Callable[[Dice, Builder], None]:
    def run(d: Dice, b: Builder) -> None:
        picture = any_picture(d, optional)
        image, (origin, region) = picture.create(d, b), picture.box(d)
        size, offset = prod(region) * picture.pixel, d.pick(0, d.near_edge(300)) * picture.pixel
        if name == "read-image":
            b.add(
                c.EnqueueReadImage(
                    b.queue, image, 1, origin, region, *picture.pitches(d, region), Data(None, d.address(picture.pixel))
                )
            )
        elif name == "write-image":
            b.add(
                c.EnqueueWriteImage(
                    b.queue,
                    image,
                    1,
                    origin,
                    region,
                    *picture.pitches(d, region),
                    Data(picture.content(d, prod(region)), d.address(picture.pixel)),
                )
            )
        elif name == "copy-image":
            start = [d.randint(0, whole - part) for whole, part in zip(picture.sizes, region, strict=True)]
            b.add(c.EnqueueCopyImage(b.queue, picture.create(d, b), image, start, origin, region))
        elif name == "fill-image":
            b.add(c.EnqueueFillImage(b.queue, image, colours(d, picture, 1), origin, region))
        elif name == "copy-buffer-to-image":
            b.add(c.EnqueueCopyBufferToImage(b.queue, memory(d, b, offset + size)[0], image, offset, origin, region))
        elif name == "copy-image-to-buffer":
            target, check = memory(d, b, offset + size)
            b.add(c.EnqueueCopyImageToBuffer(b.queue, image, target, origin, region, offset))
            check()
        else:
            flags = d.pick(MapFlag.READ, MapFlag.READ | MapFlag.WRITE)
            b.add(c.EnqueueMapImage(b.queue, image, 1, int(flags), origin, region, True, True, result=MAPPED_AT))
            b.add(
                c.EnqueueUnmapMemObject(
                    b.queue, image, Data(None if flags == MapFlag.READ else picture.content(d, prod(region)), MAPPED_AT)
                )
            )
        picture.check(b, image)

    return run


def colours(d: Dice, picture: Picture, count: int) -> bytes:
    """Integers stay within the channel's range."""
    if not formats.numbers_of(picture.channel):
        return d.array().uniform(-0.2, 1.2, 4 * count).astype("f").tobytes()
    limits = np.iinfo(np.dtype(formats.CHANNEL_CODES[picture.channel]))
    return d.array().integers(limits.min, limits.max, 4 * count, endpoint=True).astype("I").tobytes()


COMMANDS = (
    "read-image",
    "write-image",
    "copy-image",
    "fill-image",
    "copy-buffer-to-image",
    "copy-image-to-buffer",
    "map-image",
)


def generate(d: Dice, profile: Profile, index: int) -> Batch:
    """A format that a device lacks ends a run, so few tests in a batch have optional ones."""
    if not profile[DeviceInfo.IMAGE_SUPPORT]:
        return Batch()
    optional, names = index % 3 == 2, [COMMANDS[count % len(COMMANDS)] for count in range(PARTS)]
    return Batch([seeded(d, name, _command(name, optional)) for name in names[: len(COMMANDS) if optional else PARTS]])
