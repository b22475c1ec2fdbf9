"""One process's connection: the other end of `native/runtime/link.h`.

A stream ends when its program exits or calls exec, and not when its link closes: the application may have closed
that, and the shim then opens another. A stream that has lost anything ends with an `Opaque` record.
"""

import contextlib
import io
import mmap
import struct
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec

from clverdict.api.parameters import Record
from clverdict.api.records import BULK_BYTES, BULK_MARK, Opaque, Reply
from clverdict.errors import UserError
from clverdict.system.links import Link
from clverdict.trace.file import MALFORMED, bulk_of, record_decoder

GREETING = struct.Struct("<II")
"""What opens a stream: the process's id, and the number of its block, which is a file in the session's folder."""
LENGTH = struct.Struct("<I")
BULK = struct.Struct("<II")
STAGE = struct.Struct("<9Q")
SENT, STAGED, RECONNECTIONS, LOST, ASKED, SLEEPS, WATCHED, ANSWERED, REPLY_SIZE = range(9)
"""The words at the start of the shared block. `STAGED` counts the bytes after those `SENT` on links."""
STAGE_BYTES, REPLY_BYTES = 1 << 16, 1 << 14
BLOCK_BYTES = STAGE.size + STAGE_BYTES + REPLY_BYTES
BUFFER_BYTES, KEPT_BUFFER_BYTES = 1 << 20, 1 << 25
HUGE_BYTES = 1 << 25
"""From this size on, an allocation has pages of its own."""
WATCHING = range(2000)
"""So many looks for the next call, which take about 50 microseconds."""
MOST_MISSES = 8
QUIET_MILLISECONDS = 250
PAUSES = [0.0001 * 2**step for step in range(9)]
LOST_LINK = "a process lost its connection to clverdict, so its later calls are missing"
LOST_TAIL = "a process ended in the middle of a call"
_BYTES = (bytes, memoryview)
_encoder = msgspec.msgpack.Encoder()


class _Stage:
    """The block that the process shares with us."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self._view(memoryview(mmap.mmap(file.fileno(), BLOCK_BYTES)))

    def _view(self, block: memoryview) -> None:
        self.words = block[: STAGE.size].cast("Q")
        self.bytes, self.reply = block[STAGE.size : -REPLY_BYTES], block[-REPLY_BYTES:]

    def unmap(self) -> None:
        """Windows deletes no file that is mapped."""
        self._view(memoryview(bytearray(BLOCK_BYTES)))


def frame(message: Record | Reply) -> bytearray:
    framed = bytearray(LENGTH.size)
    _encoder.encode_into(message, framed, LENGTH.size)
    LENGTH.pack_into(framed, 0, len(framed) - LENGTH.size)
    return framed


def _set_apart(reply: Reply) -> list[bytes | memoryview]:
    """Takes the large payloads out of it."""
    apart = []
    for pairs in (reply.settled, reply.svm):
        for index, (key, payload) in enumerate(pairs):
            if isinstance(payload, _BYTES) and len(payload) >= BULK_BYTES:
                apart.append(payload)
                pairs[index] = key, len(payload)
    return apart


def with_bulk(record: Record, bulk: deque[bytes]) -> Record:
    """Puts into it the data that has come apart, before it."""
    for data in bulk_of(record):
        if data.stored:
            data.content, data.stored = bulk.popleft() if bulk else None, 0
    return record


def _ask_for_huge_pages(room: memoryview) -> None:
    """They make filling it several times quicker."""
    import ctypes

    from clverdict.system import memory

    start = ctypes.addressof(ctypes.c_char.from_buffer(room))
    lead = -start % memory.PAGE
    memory.expect_use(start + lead, len(room) - lead)


def _large_buffer(size: int) -> memoryview:
    from clverdict.system import memory

    return memory.allocate(size)


class Connection:
    def __init__(self, link: Link, folder: Path) -> None:
        self._link, self._folder, self.pid = link, folder, link.pid
        self._reconnections = 0
        self._buffer = memoryview(bytearray(BUFFER_BYTES))
        self._start = self._end = 0
        self._received = self._taken = 0  # of the whole stream: through the link, and through either way
        self._stage: _Stage
        self._replies = self._misses = self._skips = 0
        self._died_waiting = False
        self._bulk: deque[bytes] = deque()
        """For the next message."""

    def _send(self, *pieces: bytes | bytearray | memoryview) -> None:
        try:
            for piece in pieces:
                self._link.send(piece)
        except ConnectionError:
            self._died_waiting = True  # reading meets the end next

    def reply(self, message: Reply) -> None:
        apart, words = _set_apart(message), self._stage.words
        size = len(framed := frame(message))
        self._replies += 1
        if apart or size > REPLY_BYTES or words[SLEEPS] == self._replies:
            size = 0
        else:
            self._stage.reply[:size] = framed
        if self._skips:
            self._skips -= 1
        words[WATCHED], words[REPLY_SIZE], words[ANSWERED] = not self._skips, size, self._replies
        if not size:
            self._send(framed, *apart)

    def _wake(self) -> None:
        """The process has stopped watching for the last reply."""
        if size := self._stage.words[REPLY_SIZE]:
            self._send(self._stage.reply[:size])

    def _is_asked(self) -> bool:
        """Watches a moment for the next request. Where that seldom comes in time, this is seldom tried."""
        words, replies = self._stage.words, self._replies
        if not words[WATCHED]:
            return False
        for _ in WATCHING:
            if words[ASKED] != replies:
                self._misses = 0
                return True
        self._misses += self._misses < MOST_MISSES
        self._skips = (1 << self._misses) // 4
        return False

    def acknowledge(self, result: int | None = None) -> None:
        self.reply(Reply(0, result, 0, [], [], b"", []))

    def _make_room(self, wanted: int) -> None:
        if self._start + wanted > len(self._buffer) or self._start == self._end:
            rest = bytes(self._buffer[self._start : self._end])
            if wanted > len(self._buffer) or len(self._buffer) > max(wanted, KEPT_BUFFER_BYTES):
                self._buffer = _large_buffer(wanted + BUFFER_BYTES)
            self._buffer[: len(rest)] = rest
            self._start, self._end = 0, len(rest)

    def _receive(self) -> int | None:
        """The count of bytes that arrived: 0 at the link's end, and None after a quiet spell."""
        room, self._stage.words[WATCHED] = self._buffer[self._end :], False
        if not (count := self._link.receive(room, QUIET_MILLISECONDS)):
            return count
        known = min(count, self._taken - self._received)
        if known:
            room[: count - known] = room[known:count]
        self._received += count
        self._taken += count - known
        self._end += count - known
        return count

    def _receive_bulk(self) -> None:
        """Its header is at the start of the buffer. If the process ends meanwhile, the stream has lost its tail."""
        size, start = BULK.unpack_from(self._buffer, self._start)[1], self._start + BULK.size
        have = min(size, self._end - start)
        file = io.BytesIO(bytes(size))  # it lends its bytes to be filled, and then gives them up without a copy
        with file.getbuffer() as room:
            if size >= HUGE_BYTES:
                _ask_for_huge_pages(room)
            room[:have] = self._buffer[start : start + have]
            self._start = start + have
            count = self._link.fill(room[have:])
        self._received, self._taken = self._received + count, self._taken + count
        self._bulk.append(file.getvalue())

    def _take_staged(self) -> int:
        """Returns how many bytes it has taken. There are none while earlier ones are still in the link."""
        words = self._stage.words
        sent = words[SENT]
        fresh = self._stage.bytes[self._taken - sent : words[STAGED]] if sent <= self._taken else b""
        if (end := self._end + len(fresh)) > len(self._buffer):
            self._make_room(end - self._start)
            end = self._end + len(fresh)
        self._buffer[self._end : end] = fresh
        if words[SENT] != sent:  # the block may have been used again meanwhile
            return 0
        self._end, self._taken = end, self._taken + len(fresh)
        return len(fresh)

    def _goes_on(self, stage: _Stage) -> bool:
        """Once the link has ended: waits a moment for the next one, or for the end of the process."""
        for pause in PAUSES:
            abandoned = not self._link.holds(stage.file) or stage.words[LOST]
            reconnected = stage.words[RECONNECTIONS] > self._reconnections
            if abandoned and not reconnected:
                return False
            if reconnected and self._link.resume():
                self._reconnections += 1
                break
            time.sleep(pause)
        return True

    def _open_stage(self, closing: contextlib.ExitStack) -> _Stage | None:
        if self._link.fill(greeting := memoryview(bytearray(GREETING.size))) < GREETING.size:
            return None
        path = self._folder / f"{GREETING.unpack(greeting)[1]}.block"
        try:
            stage = _Stage(closing.enter_context(path.open("r+b", buffering=0)))
        except (OSError, ValueError):
            raise UserError(f"process {self.pid} made no block of shared memory") from None
        closing.callback(stage.unmap)
        with contextlib.suppress(PermissionError):  # on Windows it goes with the folder
            path.unlink()
        return stage

    def __iter__(self) -> Iterator[Record | None]:
        """The process's records, and None whenever it has been quiet for a moment."""
        decode = record_decoder().decode
        with contextlib.ExitStack() as closing:
            closing.callback(self._link.close)
            if not (stage := self._open_stage(closing)):
                return
            self._stage = stage
            count: int | None = None
            while count != 0:
                if not (count := (self._is_asked() and self._take_staged()) or self._receive()):
                    if count == 0 and self._goes_on(stage):
                        count = None
                    self._take_staged()
                wanted, buffer = LENGTH.size, self._buffer
                while (body := self._start + LENGTH.size) <= self._end:
                    (length,) = LENGTH.unpack_from(buffer, self._start)
                    if (following := body + (LENGTH.size if length == BULK_MARK else length)) > self._end:
                        wanted = following - self._start
                        break
                    if length == BULK_MARK:
                        self._receive_bulk()
                        continue
                    self._start = following
                    if not length:
                        self._wake()
                        continue
                    try:
                        record = decode(buffer[body:following])
                    except MALFORMED as error:
                        raise UserError(f"process {self.pid} sent a damaged message: {error}") from None
                    yield with_bulk(record, self._bulk) if self._bulk else record
                    del record  # it may hold much data
                if self._start == self._end and len(buffer) == BUFFER_BYTES:
                    self._start = self._end = 0
                else:
                    self._make_room(wanted)
                if count is None:
                    yield None
            if stage.words[LOST]:
                yield Opaque(LOST_LINK)
            elif self._end > self._start or self._bulk or self._died_waiting:
                yield Opaque(LOST_TAIL)
