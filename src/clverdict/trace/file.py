"""The `.cltrace` file: a header, then checksummed zstd frames. `docs/traces.md` has the layout.

Frames are appended as the application runs, so every whole frame of a cut-off file is still good. Reading decodes
MessagePack into fixed types, and runs nothing.
"""

import errno
import io
import struct
import threading
import time
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import BinaryIO, Union

import msgspec
from xxhash import xxh3_64, xxh3_64_intdigest, xxh3_128_digest

from clverdict import outputs
from clverdict.api.calls import Call
from clverdict.api.parameters import Data, Record
from clverdict.api.records import RECORDS, Includes, Opaque
from clverdict.errors import UserError
from clverdict.system import files
from clverdict.trace import Stream, packing, validity
from clverdict.trace.legacy import upgraded

MAGIC, VERSION = b"CLTRACE\n", 2
TRACE = outputs.Kind("a trace", MAGIC, (".cltrace",))
HEADER = struct.Struct("<8sI")
FRAME = struct.Struct("<BIQQ")  # kind, stream, plain size, compressed size
CHECKSUM = struct.Struct("<Q")
BATCH, BLOB, END = 1, 2, 3
SIZE_LIMITS = {BATCH: 64 << 20, BLOB: 1 << 32, END: 0}
BATCH_BYTES = 1 << 20
FLUSH_SECONDS = 1.0
"""An application that moves data all the time is never quiet, and may take long to fill a batch."""
SMALLEST_BLOB = 1024
MAX_STREAMS = 1 << 16
REMEMBERED_BLOBS = 1 << 16
MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
CUT_OFF = "the trace is cut off, so the rest of the run is missing"


@cache
def record_decoder() -> "msgspec.msgpack.Decoder[Record]":
    return msgspec.msgpack.Decoder(Union[RECORDS])  # noqa: UP007


@cache
def _batch_decoder() -> "msgspec.msgpack.Decoder[list[Record]]":
    return msgspec.msgpack.Decoder(list[Union[RECORDS]])  # type: ignore[valid-type]  # noqa: UP007


@cache
def _data_fields(kind: type[Record]) -> tuple[str, ...]:
    return tuple(field.name for field in msgspec.structs.fields(kind) if _is_data(field.type))


def _is_data(hint: object) -> bool:
    return getattr(hint, "__origin__", hint) is Data


def bulk_of(record: Record) -> list[Data]:
    """The bulk data that a record holds."""
    if type(record) is Includes:
        return list(record.files.values())
    names = _data_fields(type(record))
    return [getattr(record, name) for name in names] if names else []


def without_bulk(call: Call) -> Call:
    """A copy that has the addresses of its data, and not the bytes."""
    emptied = {name: Data(None, getattr(call, name).address) for name in _data_fields(type(call))}
    return msgspec.structs.replace(call, **emptied) if emptied else call


class Writer:
    """Appends the records of any number of processes, from any thread.

    An old trace at the path stays until there is a first frame to replace it with.
    """

    def __init__(self, path: Path) -> None:
        outputs.require_writable(path, TRACE)
        self._path = path
        self._file: io.FileIO | None = None
        self._failure: OSError | None = None
        self._lock = threading.Lock()
        self._blobs: dict[bytes, int] = {}
        self._batches: dict[int, tuple[bytearray, int]] = {}
        self._encoder = msgspec.msgpack.Encoder()
        self._offset, self._frames = HEADER.size, 0
        self._flushed_at = time.monotonic()
        self.is_empty = True

    def _write(self, pieces: list[packing.Piece]) -> None:
        """After a failure it writes no more, so that the file is cut off and not damaged."""
        while pieces and not self._failure:
            try:
                self._file = self._file or outputs.begin(self._path, HEADER.pack(MAGIC, VERSION))
                done = files.write_some(self._file.fileno(), pieces)
            except OSError as error:
                self._failure = OSError(error.errno, error.strerror, str(self._path))
                break
            self._offset += done
            while pieces and done >= len(pieces[0]):
                done -= len(pieces.pop(0))
            if done:
                pieces[0] = memoryview(pieces[0])[done:]
        if self._failure:
            raise self._failure

    def _frame(self, kind: int, stream: int, plain: bytes | bytearray) -> None:
        pieces = packing.pack(plain)
        head = FRAME.pack(kind, stream, len(plain), sum(map(len, pieces)))
        checksum = xxh3_64(seed=xxh3_64_intdigest(head))
        for piece in pieces:
            checksum.update(piece)
        self._write([head + CHECKSUM.pack(checksum.intdigest()), *pieces])
        self._frames += 1

    def add(self, stream: int, record: Record) -> None:
        with self._lock:
            moved, self.is_empty = [], False
            for data in bulk_of(record):
                if data.content is not None and len(data.content) >= SMALLEST_BLOB:
                    moved.append((data, data.content))
                    data.stored, data.content = self._blob(data.content), None
            batch, count = self._batches.get(stream) or (bytearray(5), 0)
            start = len(batch)
            self._encoder.encode_into(record, batch, -1)
            for data, content in moved:
                data.content, data.stored = content, 0
            self._batches[stream] = batch, count + 1
            if len(batch) >= BATCH_BYTES:
                if len(batch) > SIZE_LIMITS[BATCH]:
                    reason = f"a record of the kind {type(record).__name__} is too large for a trace"
                    batch[start:] = self._encoder.encode(Opaque(reason, final=True))
                self._flush(stream)
            elif moved and time.monotonic() - self._flushed_at > FLUSH_SECONDS:
                self._flush(stream)

    def _blob(self, content: bytes) -> int:
        """Where the content lies. Equal contents are written once."""
        if (digest := xxh3_128_digest(content)) not in self._blobs:
            if len(self._blobs) >= REMEMBERED_BLOBS:
                self._blobs.clear()
            offset = self._offset
            self._frame(BLOB, 0, content)
            self._blobs[digest] = offset
        return self._blobs[digest]

    def _flush(self, stream: int) -> None:
        batch, count = self._batches.pop(stream)
        batch[:5] = b"\xdd" + count.to_bytes(4)  # the header of a MessagePack array
        self._frame(BATCH, stream, batch)
        self._flushed_at = time.monotonic()

    def flush(self) -> None:
        with self._lock:
            for stream in list(self._batches):
                self._flush(stream)

    def close(self, whole: bool = True) -> None:
        """With no records, it leaves an old trace alone."""
        try:
            self.flush()
            with self._lock:
                if whole and not (self.is_empty and outputs.holds_anything(self._path)):
                    self._frame(END, self._frames % (1 << 32), b"")
        finally:
            with self._lock:
                self._failure = self._failure or OSError(errno.EBADF, "the trace is closed", str(self._path))
                if self._file:
                    self._file.close()


def write(path: Path, streams: Sequence[Stream]) -> None:
    writer = Writer(path)
    for index, stream in enumerate(streams):
        for record in stream:
            writer.add(index, record)
    writer.close()


def damaged(path: Path, offset: int, why: object) -> UserError:
    return UserError(f"{path} is damaged at byte {offset:,}: {why}")


class _Frames:
    """The whole frames of a file, up to `end`."""

    def __init__(self, path: Path) -> None:
        self.path, self.end = path, HEADER.size
        self._verified = False

    def verify(self, file: BinaryIO) -> None:
        """Checks them all before the first record is used, since a damaged header can hide a batch."""
        offset = file.seek(self.end if self._verified else HEADER.size)
        while offset < self.end:
            head = file.read(FRAME.size + CHECKSUM.size).ljust(FRAME.size + CHECKSUM.size, b"\0")
            checksum, left = xxh3_64(seed=xxh3_64_intdigest(head[: FRAME.size])), FRAME.unpack_from(head)[3]
            while left and (piece := file.read(min(left, BATCH_BYTES))):
                checksum.update(piece)
                left -= len(piece)
            if CHECKSUM.pack(checksum.intdigest()) != head[FRAME.size :]:
                raise damaged(self.path, offset, "the checksum does not match")
            offset = file.tell()
        self._verified = True

    def content(self, file: BinaryIO, offset: int, wanted: int) -> bytes:
        if not HEADER.size <= offset <= self.end - FRAME.size - CHECKSUM.size:
            raise damaged(self.path, offset, "no frame lies there")
        file.seek(offset)
        head = file.read(FRAME.size).ljust(FRAME.size, b"\0")
        kind, _, plain_size, packed_size = FRAME.unpack(head)
        if kind != wanted or plain_size > SIZE_LIMITS[kind] or packed_size > self.end - offset:
            raise damaged(self.path, offset, "the frame's kind or size is impossible")
        checksum, packed = file.read(CHECKSUM.size), file.read(packed_size)
        if CHECKSUM.pack(xxh3_64_intdigest(packed, xxh3_64_intdigest(head))) != checksum:
            raise damaged(self.path, offset, "the checksum does not match")
        try:
            return packing.unpack(packed, plain_size)
        except ValueError as error:
            raise damaged(self.path, offset, error) from None


class FileStream:
    """One process of a trace file. It holds one batch in memory at a time."""

    def __init__(self, frames: _Frames, index: int) -> None:
        self._frames, self.path, self.index = frames, frames.path, index
        self.batches: list[int] = []
        self.whole = False
        self._valid_to = 0

    def _records(self, file: BinaryIO, offset: int) -> list[Record]:
        batch = self._frames.content(file, offset, BATCH)
        try:
            records = _batch_decoder().decode(batch)
            if offset > self._valid_to:
                validity.check(batch, records)
                self._valid_to = offset
        except MALFORMED as error:
            raise damaged(self.path, offset, error) from None
        return records

    def __iter__(self) -> Iterator[Record]:
        with self.path.open("rb") as file:
            self._frames.verify(file)
            for offset in self.batches:
                records = self._records(file, offset)
                records.reverse()
                while records:
                    record = records.pop()
                    for data in bulk_of(record):
                        if data.stored:
                            data.content, data.stored = self._frames.content(file, data.stored, BLOB), 0
                    yield upgraded(record) if type(record) is Opaque else record
        if not self.whole:
            yield Opaque(CUT_OFF)


def read(path: Path) -> list[FileStream]:
    """The processes of a trace, in the order in which they first called OpenCL."""
    streams: dict[int, FileStream] = {}
    frames, count, whole = _Frames(path), 0, False
    with path.open("rb") as file:
        header, end = file.read(HEADER.size), path.stat().st_size
        if len(header) < HEADER.size or not header.startswith(MAGIC):
            raise UserError(f"{path} is not a clverdict trace")
        if not 1 <= (version := HEADER.unpack(header)[1]) <= VERSION:
            raise UserError(f"{path} has trace format {version}; this clverdict reads formats 1 to {VERSION}")
        while len(head := file.read(FRAME.size)) == FRAME.size:
            kind, stream, plain_size, size = FRAME.unpack(head)
            offset, following = frames.end, frames.end + FRAME.size + CHECKSUM.size + size
            if kind not in SIZE_LIMITS:
                raise damaged(path, offset, "no frame lies there")
            if plain_size > SIZE_LIMITS[kind]:
                raise damaged(path, offset, f"the frame is larger than the limit of {SIZE_LIMITS[kind] >> 20:,} MiB")
            if following > end:
                break
            if kind == END and (following != end or stream not in (0, count % (1 << 32))):
                raise damaged(path, offset, "frames are missing or added, or something follows the trace's end")
            if kind == BATCH:
                if stream not in streams:
                    streams[stream] = FileStream(frames, stream)
                streams[stream].batches.append(offset)
            if len(streams) > MAX_STREAMS:
                raise UserError(f"{path} has more than the limit of {MAX_STREAMS:,} processes")
            whole, count, frames.end = kind == END, count + 1, file.seek(following)
        if not streams:
            frames.verify(file)
    if not whole and not streams:
        raise UserError(f"{path} is cut off before its first call")
    for one in streams.values():
        one.whole = whole
    return [streams[index] for index in sorted(streams)]
