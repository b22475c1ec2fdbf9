"""The recipes of binaries, in our cache. They are forgotten all at once, and with them the mark."""

import contextlib
import os
import random
import string

from msgspec import Struct

from clverdict import cache
from clverdict.drivers.binaries.recipes import Recipe

LIMIT = 256 << 20


class Entry(Struct):
    recipe: Recipe
    made_for: list[str]
    """The labels of the devices."""


def _name(binary: bytes) -> str:
    return cache.digest(binary.rstrip(b"\0"))  # some applications pad it


class Recipes:
    """Those of one run alone."""

    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}

    def add(self, binary: bytes, recipe: Recipe, made_for: list[str]) -> None:
        known = self.get(binary)
        self._entries[_name(binary)] = Entry(recipe, sorted({*made_for, *(known.made_for if known else ())}))

    def get(self, binary: bytes) -> Entry | None:
        return self._entries.get(_name(binary))


class Store(Recipes):
    """With those of earlier runs. Where the cache cannot be written, it remembers for this one."""

    def __init__(self) -> None:
        super().__init__()
        self._folder = cache.folder() / "binaries"
        self._mark_path = self._folder / cache.digest("mark")
        self.mark = cache.load(self._mark_path, str) or self._new_mark()
        """It has no digit, so it changes no version's numbers."""

    def _new_mark(self) -> str:
        mark = " clverdict-" + "".join(random.SystemRandom().choices(string.ascii_lowercase, k=6))
        cache.store(self._mark_path, mark)
        return mark

    def _make_room(self) -> None:
        with contextlib.suppress(OSError):
            if sum(entry.stat().st_size for entry in os.scandir(self._folder)) > LIMIT:
                cache.evict(self._folder, 0)

    def add(self, binary: bytes, recipe: Recipe, made_for: list[str]) -> None:
        if not self._entries:
            self._make_room()
        known = self.get(binary)
        super().add(binary, recipe, made_for)
        if (entry := self.get(binary)) != known:
            cache.store(self._folder / _name(binary), entry)

    def get(self, binary: bytes) -> Entry | None:
        return super().get(binary) or cache.load(self._folder / _name(binary), Entry)
