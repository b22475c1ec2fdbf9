"""One process's connection: the other end of `native/runtime/link.h`."""

import contextlib
import mmap
import os
import select
import socket
import struct
from collections.abc import Iterator

import msgspec

from clverdict.api.parameters import Record
from clverdict.api.records import Reply
from clverdict.errors import UserError
from clverdict.trace.file import MALFORMED, record_decoder

LENGTH = struct.Struct("<I")
STAGE = struct.Struct("<QQ")  # bytes sent on the socket, bytes staged after those
STAGE_BYTES = 1 << 16
BUFFER_BYTES = 1 << 20
POLLS_BEFORE_SLEEP = 200
QUIET_MILLISECONDS = 250
_encoder = msgspec.msgpack.Encoder()


def frame(message: Record | Reply) -> bytearray:
    framed = bytearray(LENGTH.size)
    _encoder.encode_into(message, framed, LENGTH.size)
    LENGTH.pack_into(framed, 0, len(framed) - LENGTH.size)
    return framed


class Connection:
    def __init__(self, link: socket.socket) -> None:
        self._link = link
        self.pid: int = struct.unpack("3i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        self._buffer = memoryview(bytearray(BUFFER_BYTES))
        self._start = self._end = 0
        self._received = self._taken = 0  # of the whole stream: through the socket, and through either way
        self._answered = False

    def reply(self, message: Reply) -> None:
        try:
            self._link.sendall(frame(message))
        except ConnectionError:
            return  # the process has died; reading meets the end next
        self._answered = True

    def acknowledge(self) -> None:
        self.reply(Reply(0, None, 0, [], [], b"", []))

    def _make_room(self, wanted: int) -> None:
        if self._start + wanted > len(self._buffer) or self._start == self._end:
            rest = bytes(self._buffer[self._start : self._end])
            if wanted > len(self._buffer):
                pages = mmap.mmap(-1, wanted + BUFFER_BYTES, flags=mmap.MAP_PRIVATE)
                with contextlib.suppress(OSError):
                    pages.madvise(mmap.MADV_HUGEPAGE)
                self._buffer = memoryview(pages)
            self._buffer[: len(rest)] = rest
            self._start, self._end = 0, len(rest)

    def _receive(self, poller: select.poll) -> int | None:
        """The count of bytes that arrived: 0 at the end, and None after a quiet spell."""
        room = self._buffer[self._end :]
        for _ in range(POLLS_BEFORE_SLEEP if self._answered else 0):
            if poller.poll(0):
                break
        self._answered = False
        if not poller.poll(QUIET_MILLISECONDS):
            return None
        try:
            count = self._link.recv_into(room)
        except ConnectionError:
            return 0
        known = min(count, self._taken - self._received)
        if known:
            room[: count - known] = room[known:count]
        self._received += count
        self._taken += count - known
        self._end += count - known
        return count

    def _take_staged(self, stage: mmap.mmap) -> None:
        sent, staged = STAGE.unpack_from(stage)
        fresh = stage[STAGE.size + self._taken - sent : STAGE.size + staged] if sent <= self._taken else b""
        if STAGE.unpack_from(stage)[0] == sent:
            self._make_room(self._end - self._start + len(fresh))
            self._buffer[self._end : self._end + len(fresh)] = fresh
            self._end += len(fresh)
            self._taken += len(fresh)

    def _map(self, descriptor: int) -> mmap.mmap:
        try:
            return mmap.mmap(descriptor, STAGE.size + STAGE_BYTES, prot=mmap.PROT_READ)
        except (OSError, ValueError):
            raise UserError(f"process {self.pid} sent no block of shared memory") from None
        finally:
            os.close(descriptor)

    def __iter__(self) -> Iterator[Record | None]:
        """The process's records, and None whenever it has been quiet for a moment."""
        decode, poller = record_decoder().decode, select.poll()
        poller.register(self._link, select.POLLIN)
        with self._link:
            _, descriptors, _, _ = socket.recv_fds(self._link, 1, 1)
            if not descriptors:
                return
            stage = self._map(descriptors[0])
            count: int | None = None
            while count != 0:
                if not (count := self._receive(poller)):
                    self._take_staged(stage)
                wanted = LENGTH.size
                while self._end - self._start >= LENGTH.size:
                    body = self._start + LENGTH.size
                    following = body + LENGTH.unpack_from(self._buffer, self._start)[0]
                    if following > self._end:
                        wanted = following - self._start
                        break
                    self._start = following
                    try:
                        yield decode(self._buffer[body:following])
                    except MALFORMED as error:
                        raise UserError(f"process {self.pid} sent a damaged message: {error}") from None
                self._make_room(wanted)
                if count is None:
                    yield None
