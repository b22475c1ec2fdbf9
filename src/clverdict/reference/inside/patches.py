"""What a run has written, kept apart from the memory, so that runs can be put aside and stacked."""

from collections.abc import Iterable, Iterator, Sequence
from struct import pack
from typing import NamedTuple

from clverdict.compiler.runtime import patching
from clverdict.compiler.runtime.layout import PAGE
from clverdict.reference.launch.code import native
from clverdict.reference.launch.prepared import Prepared
from clverdict.reference.pages import Pages
from clverdict.reference.storage import Storage


class Difference(NamedTuple):
    storage: Storage
    start: int
    ours: bytes
    other: bytes


def written_bytes(prepared: Prepared) -> int:
    return PAGE * sum(storage.store.dirty_count for storage in prepared.outputs)


class _Part:
    """Of one storage."""

    def __init__(self, storage: Storage, numbers: Sequence[int]) -> None:
        self.storage, self.numbers, self.defined = storage, numbers, storage.store.defined_up_to
        count = len(self.numbers)
        self._room = Pages((2 * PAGE + 4) * count)
        self._room.view[2 * PAGE * count :][: 4 * count] = pack(f"{count}I", *self.numbers)
        self.arguments = storage.store, self._room.address + 2 * PAGE * count, count, self._room.address
        native(patching.exchange_patch)(*self.arguments, True)

    def pages(self, numbers: list[int]) -> Iterator[memoryview]:
        """The data of each. Where the run has not written, that is the memory's own."""
        places = {number: 2 * PAGE * index for index, number in enumerate(self.numbers)}
        for number in numbers:
            own = self.storage.data[number * PAGE :][:PAGE]
            yield self._room.view[places[number] :][: len(own)] if number in places else own


class Patch:
    def __init__(self, parts: list[_Part]) -> None:
        self._parts = parts

    @classmethod
    def lifted(cls, prepared: Prepared) -> "Patch":
        """Takes the launch's last run out of the memory."""
        patch = cls([_Part(storage, storage.dirty_pages()) for storage in prepared.outputs])
        prepared.take_back()
        return patch

    @classmethod
    def whole(cls, storages: Iterable[Storage]) -> "Patch":
        """A copy of all that they hold."""
        return cls([_Part(storage, range(-(-storage.size // PAGE))) for storage in storages])

    def swap(self) -> None:
        """Puts the run back in, or takes it out again."""
        for part in self._parts:
            native(patching.exchange_patch)(*part.arguments, False)
            store = part.storage.store
            store.defined_up_to, part.defined = part.defined, store.defined_up_to

    def restore(self) -> None:
        """Puts it back as the last run on its memory, with the undo log that other runs have used meanwhile."""
        self.swap()
        for part in self._parts:
            part.storage.store.defined_before = part.defined
            native(patching.undo_by_patch)(*part.arguments)

    def differences(self, other: "Patch") -> Iterator[Difference]:
        """The pages whose data differ. Neither run may be in the memory."""
        by_storage = {part.storage: part for part in other._parts}
        for own, theirs in ((part, by_storage[part.storage]) for part in self._parts):
            numbers = sorted({*own.numbers, *theirs.numbers})
            for number, first, second in zip(numbers, own.pages(numbers), theirs.pages(numbers), strict=True):
                if (ours := first.tobytes()) != (others := second.tobytes()):
                    yield Difference(own.storage, number * PAGE, ours, others)
