"""Opens the file of `clverdict-record` as a trace. `docs/traces.md` has its layout.

It holds each process's stream as the shim wrote it, and the same `Recorder` as in any recording makes the records. It
is a stranger's file: it is checked as a trace is, and nothing of this machine's is read for it or kept from it.
"""

import struct
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from clverdict.api.parameters import Record
from clverdict.api.records import BULK_MARK, Ended, Machine, Opaque
from clverdict.drivers import wire
from clverdict.drivers.binaries import Binaries, Recipes
from clverdict.drivers.recording import Recorder, bearer_of_status, unrecorded
from clverdict.drivers.session import BYPASSED, NOT_CONNECTED
from clverdict.errors import UserError
from clverdict.native import CAPTURE_FORMAT, CAPTURE_MAGIC
from clverdict.trace import file, validity

PIECE = struct.Struct("<II")  # size, checksum
PIECE_BYTES = 1 << 20
CHECKED_AT_ONCE = 64


class _Process(NamedTuple):
    pid: int
    has_lost_link: bool


class _Summary(NamedTuple):
    system: bytes
    processor: bytes
    version: str
    pid: int
    """The command's."""
    status: int
    was_interrupted: bool
    has_lost_process: bool
    processes: list[_Process]
    was_bypassed: bool = False


class _Part:
    """The bytes of the pieces from here to the next empty one."""

    def __init__(self, path: Path, opened: BinaryIO) -> None:
        self._path, self._file = path, opened
        self._rest, self._is_over = memoryview(b""), False

    def _next_piece(self) -> None:
        offset, head = self._file.tell(), self._file.read(PIECE.size)
        size, checksum = PIECE.unpack(head.ljust(PIECE.size, b"\0"))
        if size > PIECE_BYTES:
            raise file.damaged(self._path, offset, "no piece lies there")
        if len(head) < PIECE.size or len(piece := self._file.read(size)) < size:
            raise UserError(f"{self._path} is cut off at byte {self._file.tell():,}; ask for it again")
        if zlib.crc32(piece) != checksum:
            raise file.damaged(self._path, offset, "the checksum does not match")
        self._rest, self._is_over = memoryview(piece), not size

    def read(self, size: int) -> bytes:
        """Fewer at the end."""
        taken = []
        while size and not self._is_over:
            if not self._rest:
                self._next_piece()
            taken.append(self._rest[:size])
            self._rest, size = self._rest[size:], size - len(taken[-1])
        return b"".join(taken)


def _sent(part: _Part) -> Iterator[Record]:
    """What `wire.Connection` would have received."""
    decode, bulk, is_whole = file.record_decoder().decode, deque[bytes](), True
    while is_whole and (head := part.read(wire.LENGTH.size)):
        if is_bulk := int.from_bytes(head, "little") == BULK_MARK:
            head = part.read(wire.LENGTH.size)
        body = part.read(size := int.from_bytes(head, "little"))
        is_whole = len(head) == wire.LENGTH.size and len(body) == size
        if is_bulk:
            bulk.append(body)
        elif is_whole:
            yield wire.with_bulk(decode(body), bulk)
    if bulk or not is_whole:
        yield Opaque(wire.LOST_TAIL)


class CapturedStream:
    """One process of such a file."""

    def __init__(self, path: Path, index: int, offset: int | None, machine: Machine, recipes: Recipes) -> None:
        self.path, self.index, self._offset, self._machine, self._recipes = path, index, offset, machine, recipes
        self.ending: list[Record] = []

    def records(self, opened: BinaryIO) -> Iterator[Record]:
        """Without the ending, from where the file stands."""
        ready = deque[Record]()
        recorder = Recorder(ready.append, None, Binaries(self._recipes, None), lambda _: [self._machine])
        for record in _sent(_Part(self.path, opened)):
            recorder.add(record)
            while ready:
                yield ready.popleft()
        recorder.finish()
        yield from ready

    def __iter__(self) -> Iterator[Record]:
        if self._offset is not None:
            with self.path.open("rb") as opened:
                opened.seek(self._offset)
                yield from self.records(opened)
        yield from self.ending


def _check(records: Iterable[Record]) -> int:
    """Returns how many there are."""
    count, batch = 0, list[Record]()
    for count, record in enumerate(records, 1):
        batch.append(record)
        if count % CHECKED_AT_ONCE == 0 or any(len(data.content or b"") > PIECE_BYTES for data in file.bulk_of(record)):
            validity.check(msgspec.msgpack.encode(batch), batch)
            batch.clear()
    validity.check(msgspec.msgpack.encode(batch), batch)
    return count


def _streams(path: Path, opened: BinaryIO) -> list[CapturedStream]:
    summary = msgspec.msgpack.decode(_Part(path, opened).read(PIECE_BYTES), type=_Summary)
    if len(summary.processes) > file.MAX_STREAMS:
        raise UserError(f"{path} has more than the limit of {file.MAX_STREAMS:,} processes")
    system, processor = (text.decode(errors="replace").strip() for text in (summary.system, summary.processor))
    machine, recipes, streams = Machine(system, processor, summary.version), Recipes(), list[CapturedStream]()
    bearer = bearer_of_status({index: one.pid for index, one in enumerate(summary.processes)}, summary.pid)
    for index, process in enumerate(summary.processes):
        streams.append(stream := CapturedStream(path, index, opened.tell(), machine, recipes))
        if not _check(stream.records(opened)):
            stream.ending = unrecorded(Opaque(NOT_CONNECTED))
            continue
        stream.ending = [Opaque(wire.LOST_LINK)] if process.has_lost_link else []
        status = summary.status if index == bearer else None
        stream.ending.append(Opaque(file.CUT_OFF) if summary.was_interrupted else Ended(status))
        _check(stream.ending)
    for is_marked, reason in ((summary.has_lost_process, NOT_CONNECTED), (summary.was_bypassed, BYPASSED)):
        if is_marked:
            streams.append(CapturedStream(path, len(streams), None, machine, recipes))
            streams[-1].ending = unrecorded(Opaque(reason))
    if opened.read(1):
        raise file.damaged(path, opened.tell() - 1, "something follows the trace's end")
    return streams


def read(path: Path) -> Sequence[file.FileStream | CapturedStream]:
    """The processes of a trace that a user names, whichever program wrote it."""
    with path.open("rb") as opened:
        magic, version = file.HEADER.unpack(opened.read(file.HEADER.size).ljust(file.HEADER.size, b"\0"))
        if magic != CAPTURE_MAGIC.encode():
            return file.read(path)
        if version != CAPTURE_FORMAT:
            raise UserError(f"{path} is damaged, or comes from a newer clverdict-record (format {version})")
        try:
            return _streams(path, opened)
        except file.MALFORMED as error:
            raise file.damaged(path, opened.tell(), error) from None
