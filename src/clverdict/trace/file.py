"""The `.cltrace` file: a header, then checksummed zstd frames. `docs/formats.md` has the layout.

Frames are appended as the application runs, so every whole frame of a cut-off file is still good. Reading decodes
MessagePack into fixed types, and runs nothing.
"""

import struct
import sys
import threading
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import BinaryIO, Union

import msgspec
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from clverdict.api.parameters import Data, Record
from clverdict.api.records import RECORDS, Includes, Opaque
from clverdict.errors import UserError
from clverdict.trace import Stream

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAGIC, VERSION = b"CLTRACE\n", 1
HEADER = struct.Struct("<8sI")
FRAME = struct.Struct("<BIQQ")  # kind, stream, plain size, compressed size
CHECKSUM = struct.Struct("<Q")
BATCH, BLOB, END = 1, 2, 3
SIZE_LIMITS = {BATCH: 64 << 20, BLOB: 1 << 32, END: 0}
BATCH_BYTES = 1 << 20
SMALLEST_BLOB = 1024
CUT_OFF = "the trace is cut off, so the rest of the run is missing"


@cache
def record_decoder() -> "msgspec.msgpack.Decoder[Record]":
    return msgspec.msgpack.Decoder(Union[RECORDS])  # type: ignore[arg-type]  # noqa: UP007


@cache
def _batch_decoder() -> "msgspec.msgpack.Decoder[list[Record]]":
    return msgspec.msgpack.Decoder(list[Union[RECORDS]])  # type: ignore[arg-type,valid-type]  # noqa: UP007


@cache
def _data_fields(kind: type[Record]) -> tuple[str, ...]:
    return tuple(field.name for field in msgspec.structs.fields(kind) if _is_data(field.type))


def _is_data(hint: object) -> bool:
    return getattr(hint, "__origin__", hint) is Data


def bulk_of(record: Record) -> list[Data]:
    """The bulk data that a record holds."""
    if type(record) is Includes:
        return list(record.files.values())
    return [getattr(record, name) for name in _data_fields(type(record))]


class Writer:
    """Appends the records of any number of processes, from any thread."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb", buffering=0)
        self._lock = threading.Lock()
        self._blobs: dict[bytes, int] = {}
        self._batches: dict[int, tuple[bytearray, int]] = {}
        self._encoder = msgspec.msgpack.Encoder()
        self._offset = 0
        self._write(HEADER.pack(MAGIC, VERSION))

    def _write(self, content: bytes) -> None:
        rest = memoryview(content)
        while rest:
            rest = rest[self._file.write(rest) :]
        self._offset += len(content)

    def _frame(self, kind: int, stream: int, plain: bytes | bytearray) -> None:
        packed = zstd.compress(plain, level=3 if len(plain) < 2 * BATCH_BYTES else -50)
        head = FRAME.pack(kind, stream, len(plain), len(packed))
        self._write(head + CHECKSUM.pack(xxh3_64_intdigest(packed, xxh3_64_intdigest(head))))
        self._write(packed)

    def add(self, stream: int, record: Record) -> None:
        with self._lock:
            moved = []
            for data in bulk_of(record):
                if data.content is not None and len(data.content) >= SMALLEST_BLOB:
                    digest = xxh3_128_digest(data.content)
                    if digest not in self._blobs:
                        self._blobs[digest] = self._offset
                        self._frame(BLOB, 0, data.content)
                    moved.append((data, data.content))
                    data.content, data.stored = None, self._blobs[digest]
            batch, count = self._batches.get(stream) or (bytearray(5), 0)
            self._encoder.encode_into(record, batch, -1)
            self._batches[stream] = batch, count + 1
            for data, content in moved:
                data.content, data.stored = content, 0
            if len(batch) >= BATCH_BYTES:
                self._flush(stream)

    def _flush(self, stream: int) -> None:
        batch, count = self._batches.pop(stream)
        batch[:5] = b"\xdd" + count.to_bytes(4)  # the header of a MessagePack array
        self._frame(BATCH, stream, batch)

    def flush(self) -> None:
        with self._lock:
            for stream in list(self._batches):
                self._flush(stream)

    def close(self, whole: bool = True) -> None:
        with self._file:
            self.flush()
            if whole:
                self._frame(END, 0, b"")


def write(path: Path, streams: Sequence[Stream]) -> None:
    writer = Writer(path)
    for index, stream in enumerate(streams):
        for record in stream:
            writer.add(index, record)
    writer.close()


class FileStream:
    """One process of a trace file. It holds one batch in memory at a time."""

    def __init__(self, path: Path, index: int) -> None:
        self.path, self.index = path, index
        self.batches: list[int] = []
        self.whole = False

    def _damaged(self, offset: int, why: object) -> UserError:
        return UserError(f"{self.path} is damaged at byte {offset:,}: {why}")

    def _frame(self, file: BinaryIO, offset: int, wanted: int) -> bytes:
        end = file.seek(0, 2)
        if not 0 <= offset <= end - FRAME.size - CHECKSUM.size:
            raise self._damaged(offset, "no frame lies there")
        file.seek(offset)
        head = file.read(FRAME.size)
        kind, _, plain_size, packed_size = FRAME.unpack(head)
        if kind != wanted or plain_size > SIZE_LIMITS[kind] or packed_size > end - offset:
            raise self._damaged(offset, "the frame's kind or size is impossible")
        (checksum,) = CHECKSUM.unpack(file.read(CHECKSUM.size))
        packed = file.read(packed_size)
        if xxh3_64_intdigest(packed, xxh3_64_intdigest(head)) != checksum:
            raise self._damaged(offset, "the checksum does not match")
        try:
            decompressor = zstd.ZstdDecompressor()
            plain = decompressor.decompress(packed, plain_size + 1)
        except zstd.ZstdError as error:
            raise self._damaged(offset, error) from None
        if len(plain) != plain_size or not decompressor.eof:
            raise self._damaged(offset, "the frame is not of its stated size")
        return plain

    def __iter__(self) -> Iterator[Record]:
        with self.path.open("rb") as file:
            for offset in self.batches:
                try:
                    records = _batch_decoder().decode(self._frame(file, offset, BATCH))
                except (msgspec.DecodeError, UnicodeDecodeError) as error:
                    raise self._damaged(offset, error) from None
                records.reverse()
                while records:
                    record = records.pop()
                    for data in bulk_of(record):
                        if data.stored:
                            data.content, data.stored = self._frame(file, data.stored, BLOB), 0
                    yield record
        if not self.whole:
            yield Opaque(CUT_OFF)


def read(path: Path) -> list[FileStream]:
    """The processes of a trace, in the order in which they first called OpenCL."""
    streams: dict[int, FileStream] = {}
    whole = False
    with path.open("rb") as file:
        header, end = file.read(HEADER.size), path.stat().st_size
        if len(header) < HEADER.size or not header.startswith(MAGIC):
            raise UserError(f"{path} is not a clverdict trace")
        if (version := HEADER.unpack(header)[1]) != VERSION:
            raise UserError(f"{path} has trace format {version}; this clverdict reads format {VERSION}")
        offset = HEADER.size
        while not whole and len(head := file.read(FRAME.size)) == FRAME.size:
            kind, stream, _, size = FRAME.unpack(head)
            following = offset + FRAME.size + CHECKSUM.size + size
            if kind not in SIZE_LIMITS:
                raise UserError(f"{path} is damaged at byte {offset:,}: no frame lies there")
            if following > end:
                break
            if kind == BATCH:
                streams.setdefault(stream, FileStream(path, stream)).batches.append(offset)
            whole = kind == END and following == end
            offset = file.seek(following)
    if not whole and not streams:
        raise UserError(f"{path} is cut off before its first call")
    for one in streams.values():
        one.whole = whole
    return [streams[index] for index in sorted(streams)]
