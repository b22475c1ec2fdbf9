import contextlib
import fcntl
import os
import select
import socket
import struct
import sys
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

assert sys.platform != "win32"


def _peer_of(link: socket.socket) -> int:
    return int(struct.unpack("3i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])


class Link:
    def __init__(self, first: socket.socket) -> None:
        self.pid, self.is_open = _peer_of(first), True
        self.later = deque[socket.socket]()
        self._use(first)

    def _use(self, link: socket.socket) -> None:
        self._socket, self._poller = link, select.poll()
        self._poller.register(link, select.POLLIN)

    def send(self, content: bytes | bytearray | memoryview) -> None:
        self._socket.sendall(content)

    def receive(self, room: memoryview, milliseconds: int) -> int | None:
        try:
            return self._socket.recv_into(room) if self._poller.poll(milliseconds) else None
        except ConnectionError:
            return 0

    def fill(self, room: memoryview) -> int:
        have = 0
        with contextlib.suppress(ConnectionError):
            while have < len(room) and (count := self._socket.recv_into(room[have:], 0, socket.MSG_WAITALL)):
                have += count
        return have

    def holds(self, block: BinaryIO) -> bool:
        try:
            fcntl.flock(block, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False

    def resume(self) -> bool:
        if not self.later:
            return False
        self._socket.close()
        self._use(self.later.popleft())
        return True

    def close(self) -> None:
        self.is_open = False
        self._socket.close()


class Listener:
    def __init__(self, folder: Path, on_link: Callable[[Link], None]) -> None:
        self._folder, self._on_link = folder, on_link
        self._first, self._again = self._listen("socket"), self._listen("again")
        self._wakes, self._waker = socket.socketpair()
        self._latest: dict[int, Link] = {}

    def _listen(self, name: str) -> socket.socket:
        listener, directory = socket.socket(socket.AF_UNIX), os.open(self._folder, os.O_PATH)
        listener.bind(f"/proc/self/fd/{directory}/{name}")  # short, however long the folder's path is
        os.close(directory)
        listener.listen()
        return listener

    def wake(self) -> None:
        with contextlib.suppress(OSError):  # it is closed, or has wakes enough
            self._waker.send(b"!", socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)

    def attend(self, seconds: float) -> bool:
        poller = select.poll()
        for one in (self._first, self._again, self._wakes):
            poller.register(one, select.POLLIN)
        ready = dict(poller.poll(1000 * seconds))
        if self._wakes.fileno() in ready:
            self._wakes.recv(4096)
        if self._first.fileno() in ready:
            link = Link(self._first.accept()[0])
            self._latest[link.pid] = link
            self._on_link(link)
        elif self._again.fileno() in ready:
            later = self._again.accept()[0]
            if (known := self._latest.get(_peer_of(later))) and known.is_open:
                known.later.append(later)
            else:  # we took its stream for ended
                later.close()
                (self._folder / "lost").mkdir(exist_ok=True)
        return bool(ready)

    def close(self) -> None:
        for one in (self._first, self._again, self._wakes, self._waker):
            one.close()
