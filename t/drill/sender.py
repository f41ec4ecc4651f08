"""Sends the events, and keeps the ledger of what became of each request."""

import asyncio
import collections
import enum
import re
import threading
from typing import Iterator

from harness import eventually

from .events import LANES, Events

REPLY_SECONDS = 30
RETRY_SECONDS = 0.05
# Ahead of its quota a lane goes slowly, so that faults always meet traffic.
DAWDLE_SECONDS = 0.2


class Fate(enum.IntEnum):
    ACCEPTED = 1
    # A 503 or a broken connection: it may be stored, or not.
    UNCERTAIN = 2
    REJECTED = 3


class _Connection:
    def __init__(self, port: int) -> None:
        self._port = port
        self._writer: asyncio.StreamWriter | None = None

    async def exchange(self, request: bytes) -> int:
        """The reply's status, or 0 if none came."""
        try:
            async with asyncio.timeout(REPLY_SECONDS):
                if not self._writer:
                    self._reader, self._writer = await asyncio.open_connection(
                        "127.0.0.1", self._port)
                self._writer.write(request)
                head = await self._reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"Content-Length: (\d+)", head)
                await self._reader.readexactly(int(length[1]))
        except (OSError, asyncio.IncompleteReadError):
            self.close()
            return 0
        if b"Connection: close" in head:
            self.close()
        return int(head[9:12])

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self._writer = None


class Sender(threading.Thread):
    """Hurries until `finished` reaches `quota`."""

    def __init__(self, port: int, events: Events) -> None:
        super().__init__(daemon=True)
        self.quota = 0
        self.finished = 0
        self.statuses: collections.Counter[int] = collections.Counter()
        self._port = port
        self._events = events
        self._fates = [bytearray() for _ in range(LANES)]
        self._stopping = False

    def run(self) -> None:
        async def lanes() -> None:
            await asyncio.gather(*map(self._lane, range(LANES)))

        asyncio.run(lanes())

    def stop(self) -> None:
        self._stopping = True
        self.join()

    def flush(self, timeout: float) -> None:
        """Waits until the events that are planned or under way are sent."""
        eventually(lambda: len(self._events.planned), 0, timeout=timeout,
                   what="bad events to be sent")
        before = [len(fates) for fates in self._fates]
        eventually(lambda: all(len(fates) > count for fates, count
                               in zip(self._fates, before)),
                   timeout=timeout, what="every sender to be answered")

    def ledger(self) -> Iterator[tuple[int, int]]:
        """Each event's number and fate."""
        for lane, fates in enumerate(self._fates):
            for turn, fate in enumerate(fates):
                yield turn * LANES + lane, fate

    async def _lane(self, lane: int) -> None:
        connection, fates = _Connection(self._port), self._fates[lane]
        while not self._stopping:
            number = len(fates) * LANES + lane
            fates.append(await self._send(connection, number))
            self.finished += 1
            for _ in range(4):
                if self.finished >= self.quota:
                    await asyncio.sleep(DAWDLE_SECONDS / 4)
        connection.close()

    async def _send(self, connection: _Connection, number: int) -> Fate:
        event = self._events.make(number)

        async def attempt() -> int:
            status = await connection.exchange(event.request())
            self.statuses[status] += 1
            if status not in (202, 401):
                await asyncio.sleep(RETRY_SECONDS)
            return status

        status = await attempt()
        while status != 202 and event.persistent and not self._stopping:
            status = await attempt()
        if status == 202 and event.repeated:
            await attempt()
        return {202: Fate.ACCEPTED, 401: Fate.REJECTED}.get(status,
                                                            Fate.UNCERTAIN)
