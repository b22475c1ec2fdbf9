"""The bytes behind buffers, images, SVM and program-scope variables, with their shadows.

A large storage costs memory only for the pages that are written, in its data and in each shadow.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from clverdict.compiler.runtime.layout import PAGE_SHIFT, STORAGE_ORIGIN, Store
from clverdict.reference.box import Box
from clverdict.reference.pages import LARGE, Pages
from clverdict.reference.slack import Slack
from clverdict.reference.spans import Spans

if TYPE_CHECKING:
    from numpy.typing import NDArray

PLANES = {"origins": "q", "slack": "d", "forms": "B"}
"""The shadows that only the full tier has, with the type of the item that each keeps for a byte."""
ATTRIBUTED_BYTES = 16 << 20
"""A copy of more unwritten bytes than this does not remember where they came from."""
FILL_BLOCK = 1 << 16
_DEFINED, _HAS_ORIGINS, _DIRTY, _DIRTY_COUNT = (
    Store.FIELDS[name][0] // 8 for name in ("defined_up_to", "has_origins", "dirty", "dirty_count")
)


@dataclass(slots=True)
class Contents:
    """A box of a storage at one moment, packed. A shadow that is None is all zero."""

    data: bytes
    undefined: "NDArray[Any] | None" = None
    slack: "NDArray[Any] | None" = None
    forms: "NDArray[Any] | None" = None
    origins: "NDArray[Any] | None" = None
    spoiled: bool = False

    def _shadows(self) -> "tuple[NDArray[Any] | None, ...]":
        return self.undefined, self.slack, self.forms, self.origins

    @property
    def has_shadows(self) -> bool:
        return any(shadow is not None for shadow in self._shadows())

    def part(self, start: int, size: int) -> "Contents":
        undefined, slack, forms, origins = (None if x is None else x[start : start + size] for x in self._shadows())
        return Contents(self.data[start : start + size], undefined, slack, forms, origins, self.spoiled)

    def repeated(self, count: int) -> "Contents":
        undefined, slack, forms, origins = (
            None if x is None else x[None].repeat(count, 0).ravel() for x in self._shadows()
        )
        return Contents(self.data * count, undefined, slack, forms, origins, self.spoiled)


class Storage:
    def __init__(self, number: int, name: str, size: int, address: int, content: bytes | None = None) -> None:
        self.number, self.name, self.size, self.address = number, name, size, address
        self.spoiled = False
        """A program's fault, or work that we skipped, may have changed it, so a driver's bytes prove nothing."""
        self.version = 0
        self.mappings = Spans[Any]()
        """The open ones, by the bytes that they map."""
        self.history: Any = None
        """Of the commands that have touched it."""
        self.launches: set[Hashable] = set()
        """The keys of the prepared launches that hold it."""
        self.called: dict[str, str] = {}
        """The argument that each kernel last had it as."""
        self.planes: dict[str, Pages] = {}
        self._slack: Slack | None = None
        # The odd multiple of a cache line keeps the planes from sharing cache sets.
        step, table = -(-size // 128) * 128 + 320, -(-8 * ((size >> PAGE_SHIFT) + 1) // 64) * 64
        self._pages = pages = Pages(128 + 2 * table + 5 * step)
        self._words, self._first = pages.view[: Store.SIZE].cast("q"), 128 + 2 * table
        self._step = step
        self.data, self.undefined = (pages.view[self._first + i * step :][:size] for i in range(2))
        self.store = store = Store(pages.address)
        first = pages.address + self._first
        fields = {"size": size, "stamps": store + 128, "dirty": store + 128 + table}
        fields |= {
            plane: first + i * step
            for i, plane in enumerate(("data", "undefined", "saved_data", "saved_undefined", "types"))
        }
        for field, value in fields.items():
            self._words[Store.FIELDS[field][0] // 8] = value
        self._trimmed = 0 if content is None else size
        """Up to here the shadow of unwritten bits costs no memory."""
        if content is None:
            pages.set_all_bits(self._first + step, size)
        else:
            self._expect_use(0, len(content))
            self.data[: len(content)] = content
            self._words[_DEFINED] = size

    @property
    def whole(self) -> Box:
        return Box(0, self.size)

    @property
    def origin(self) -> int:
        return STORAGE_ORIGIN | self.number & STORAGE_ORIGIN - 1

    def plane(self, name: str) -> Pages:
        if name not in self.planes:
            self.planes[name] = Pages(self.size * (1 if PLANES[name] == "B" else 8))
        return self.planes[name]

    @property
    def slack(self) -> Slack:
        if not self._slack:
            self._slack = Slack(self.size, self.plane("slack"), self.plane("forms"))
        return self._slack

    def discard(self) -> None:
        """Gives back its memory at once. Nothing may use its contents afterwards."""
        for pages in (self._pages, *self.planes.values()):
            if len(pages.view) > LARGE + Store.SIZE:
                pages.clear(Store.SIZE, len(pages.view) - Store.SIZE)

    def shadow(self, name: str, box: Box) -> "NDArray[Any]":
        return box.over(self.undefined) if name == "undefined" else box.over(self.plane(name).view, PLANES[name])

    def dirty_pages(self) -> list[int]:
        """Those that the last launch on it wrote."""
        start = self._words[_DIRTY] - self._pages.address
        return self._pages.view[start : start + 4 * self._words[_DIRTY_COUNT]].cast("I").tolist()

    def _expect_use(self, start: int, size: int) -> None:
        for plane in (0, 2):  # the data, and what launches save of it
            self._pages.expect_use(self._first + plane * self._step + start, size)

    def expect_writes(self, box: Box) -> None:
        """A launch is about to write most of this. If it is unwritten, its pages come quicker now, and in bulk."""
        if box.size >= LARGE and self.is_unwritten(box):
            self._expect_use(box.start, box.size)
            self._pages.make_own(self._first + self._step + box.start, box.size, 255)

    def trim(self) -> None:
        """Gives back the memory of shadows that say nothing."""
        defined = self._words[_DEFINED]
        if defined - self._trimmed >= LARGE:
            for plane in (1, 3):  # the unwritten bits, and what launches save of them
                self._pages.clear(self._first + plane * self._step + self._trimmed, defined - self._trimmed)
            self._trimmed = defined
        self._trimmed = min(self._trimmed, defined)

    def is_defined(self, box: Box) -> bool:
        """Surely so; it may be although this says no."""
        return box.end <= self._words[_DEFINED]

    def _shadow_is(self, byte: int, box: Box) -> bool:
        """Whether each byte of the box has these bits unwritten."""
        if box.is_solid:
            return not box.size or self._pages.holds_only(byte, self._first + self._step + box.start, box.size)
        return self.undefined[box.start] == byte and bool((self.shadow("undefined", box) == byte).all())

    def is_unwritten(self, box: Box) -> bool:
        """All of it."""
        return box.start >= self._words[_DEFINED] and self._shadow_is(255, box)

    @property
    def has_origins(self) -> bool:
        return bool(self._words[_HAS_ORIGINS])

    @property
    def has_slack(self) -> bool:
        return self._slack is not None and self._slack.any_in(self.whole)

    def read(self, box: Box) -> bytes:
        return bytes(self.data[box.start : box.end]) if box.is_solid else box.over(self.data).tobytes()

    def contents(self, box: Box) -> Contents:
        found = Contents(self.read(box), spoiled=self.spoiled)
        if not self.is_defined(box) and not self._shadow_is(0, box):
            found.undefined = self.shadow("undefined", box).flatten()
            found.origins = self.shadow("origins", box).flatten() if self.has_origins else None
        if self._slack and self._slack.any_in(box):
            found.slack, found.forms = self._slack.read(box)
        return found

    def _note_written(self, box: Box) -> None:
        start, size, defined = box.start, box.size, self._words[_DEFINED]
        if defined < box.end and not box.is_solid:
            self.shadow("undefined", box)[...] = 0
        elif defined < box.end:
            self._pages.clear(self._first + self._step + start, size)
            self._words[_DEFINED] = start + size if defined >= start else defined
            self.trim()
        if self._slack:
            self._slack.clear(box)
        self.spoiled &= size < self.size

    def write(self, box: Box, data: bytes | memoryview) -> None:
        start, size = box.start, len(data)
        if size != box.width and not box.is_solid:
            self.adopt(box, data)
            return self._note_written(box)
        if size >= LARGE:
            self._expect_use(start, size)
        self.data[start : start + size] = data
        if self._words[_DEFINED] < start + size or self.planes or self.spoiled:
            self._note_written(box)

    def fill(self, box: Box, pattern: Contents) -> None:
        count = box.size // len(pattern.data)
        if box.size <= FILL_BLOCK or not box.is_solid or pattern.has_shadows:
            return self.put(box, pattern.repeated(count))
        if not any(pattern.data) and not self.version:  # later it has been paid for, and is quicker to keep
            self._pages.clear(self._first + box.start, box.size)
        else:
            self._expect_use(box.start, box.size)
            block, part = pattern.data * (FILL_BLOCK // len(pattern.data)), self.data[box.start : box.end]
            for at in range(0, box.size, len(block)):
                part[at : at + len(block)] = block[: box.size - at]
        return self._note_written(box)

    def copy(self, box: Box, source: "Storage", part: Box) -> None:
        """Takes a part of the same size from the source, with its shadows."""
        if part.is_solid and not source._slack and (source.is_defined(part) or source._shadow_is(0, part)):
            spoiled = source.spoiled
            self.write(box, source.data[part.start : part.end])
            self.spoiled |= spoiled
        else:
            self.put(box, source.contents(part), source)

    def put(self, box: Box, contents: Contents, source: "Storage | None" = None) -> None:
        self.write(box, contents.data)
        self.spoiled |= contents.spoiled
        shape = (box.slices, box.rows, box.width)
        if contents.undefined is not None:
            self.shadow("undefined", box)[...] = contents.undefined.reshape(shape)
            self._words[_DEFINED] = min(self._words[_DEFINED], box.start)
            if contents.origins is not None or self.has_origins or box.size <= ATTRIBUTED_BYTES:
                origins = self.shadow("origins", box)
                origins[...] = 0 if contents.origins is None else contents.origins.reshape(shape)
                origins[origins == 0] = (source or self).origin
                self._words[_HAS_ORIGINS] = 1
        if contents.slack is not None and contents.forms is not None:
            self.slack.put(box, contents.slack, contents.forms)

    def adopt(self, box: Box, data: bytes | memoryview) -> None:
        """Takes a driver's values in place of ours. What was never written stays so."""
        box.over(self.data)[...] = Box(0, *box[1:4], box.width, box.width * box.rows).over(memoryview(data))
        if self._slack:
            self._slack.clear(box)

    def undefine(self, box: Box) -> None:
        if box.is_solid:
            self._pages.set_all_bits(self._first + self._step + box.start, box.size)
        else:
            self.shadow("undefined", box)[...] = 255
        self._words[_DEFINED] = min(self._words[_DEFINED], box.start)
        if self.has_origins:
            self.shadow("origins", box)[...] = 0

    def spoil(self) -> None:
        """Its contents are unknown, which is no reason to call them unwritten."""
        self.spoiled = True
        if self._words[_DEFINED] < self.size:
            self._pages.clear(self._first + self._step, self.size)
            self._words[_DEFINED] = self.size
