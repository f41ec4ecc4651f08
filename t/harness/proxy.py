"""A TCP proxy that misbehaves on request."""

import asyncio
import contextlib
import threading
from dataclasses import dataclass, field
from typing import Any, Callable, Literal

from .waiting import PATIENCE

Action = Literal["cut", "freeze", "black_hole"]
Direction = Literal["up", "down"]
CHUNK_BYTES = 1 << 18


@dataclass
class Trap:
    """A fault that waits for its byte, and strikes one connection once."""

    action: Action
    direction: Direction
    at: int | bytes
    before: bool
    sprung: threading.Event = field(default_factory=threading.Event)

    def wait(self, timeout: float = PATIENCE) -> None:
        assert self.sprung.wait(timeout), f"{self.at!r} never passed"

    def find(self, earlier: bytes, data: bytes) -> int | None:
        """How much of `data` passes before the fault, if it is due."""
        if isinstance(self.at, int):
            if self.at <= len(data):
                return self.at
            self.at -= len(data)
            return None
        # The pattern may have begun in the previous read.
        overlap = earlier[max(0, len(earlier) - len(self.at) + 1):]
        start = (overlap + data).find(self.at)
        if start < 0:
            return None
        end = start if self.before else start + len(self.at)
        return max(0, end - len(overlap))


class _Link:
    """A client's connection and ours to the server."""

    def __init__(self, client: asyncio.StreamWriter,
                 server: asyncio.StreamWriter) -> None:
        self.writers = {"up": server, "down": client}
        self.passing = True
        self.thawed = asyncio.Event()
        self.thawed.set()

    def cut(self) -> None:
        # The server still gets what was let through, and then the end.
        self.passing = False
        self.writers["down"].close()
        with contextlib.suppress(OSError):
            self.writers["up"].write_eof()
        self.thawed.set()

    def freeze(self) -> None:
        self.thawed.clear()

    def black_hole(self) -> None:
        self.passing = False


class Proxy:
    """Listens on `port`, and forwards to the loopback port `target`.

    "up" is towards the server. A cut closes the connection; a frozen one
    holds its bytes until `thaw()`; a black hole swallows them for good and
    tells neither side, even when the other closes.

    These may be set at any time: `target`; `delay`, seconds added each way;
    `trickle`, the most bytes in one write; `refusing`, to close new
    connections at once. `passed` counts bytes and `accepted` connections.
    """

    def __init__(self, port: int, target: int) -> None:
        self.port = port
        self.target = target
        self.address = f"127.0.0.1:{port}"
        self.delay = 0.0
        self.trickle = 0
        self.refusing = False
        self.accepted = 0
        self.passed = {"up": 0, "down": 0}
        self._frozen = False
        self._traps: list[Trap] = []
        self._links: set[_Link] = set()
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(
            self._serve, "127.0.0.1", port, limit=CHUNK_BYTES))
        self._thread = threading.Thread(target=self._loop.run_forever,
                                        daemon=True)
        self._thread.start()

    def url(self, server: Any) -> str:
        """The URL of a Redis or database, led through this proxy."""
        return server.url.replace(f":{server.port}", f":{self.port}", 1)

    def trap(self, action: Action, at: int | bytes,
             direction: Direction = "up", before: bool = False) -> Trap:
        """Strikes after `at` more bytes, or just after (or before) `at`."""
        trap = Trap(action, direction, at, before)
        self._call(lambda: self._traps.append(trap))
        return trap

    def cut(self) -> None:
        """Every open connection, now."""
        self._each(_Link.cut)

    def black_hole(self) -> None:
        """Every open connection, now. New ones work."""
        self._each(_Link.black_hole)

    def freeze(self) -> None:
        """Every connection, new ones too."""
        self._frozen = True
        self._each(_Link.freeze)

    def thaw(self) -> None:
        self._frozen = False
        self._each(lambda link: link.thawed.set())

    def disarm(self) -> None:
        """Forgets the traps that have not sprung."""
        self._call(self._traps.clear)

    def close(self) -> None:
        async def finish() -> None:
            self._server.close()
            while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(finish(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, function: Callable[[], Any]) -> None:
        async def call() -> None:
            function()

        asyncio.run_coroutine_threadsafe(call(), self._loop).result()

    def _each(self, action: Callable[[_Link], None]) -> None:
        self._call(lambda: [action(link) for link in self._links])

    async def _serve(self, requests: asyncio.StreamReader,
                     client: asyncio.StreamWriter) -> None:
        self.accepted += 1
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(
                contextlib.suppress(OSError, asyncio.CancelledError))
            cleanup.callback(client.transport.abort)
            if self.refusing:
                return
            replies, server = await asyncio.open_connection(
                "127.0.0.1", self.target, limit=CHUNK_BYTES)
            cleanup.callback(server.transport.abort)
            link = _Link(client, server)
            if self._frozen:
                link.freeze()
            self._links.add(link)
            cleanup.callback(self._links.remove, link)
            await asyncio.gather(self._pump(link, "up", requests),
                                 self._pump(link, "down", replies))

    async def _pump(self, link: _Link, direction: Direction,
                    source: asyncio.StreamReader) -> None:
        # Reading runs ahead, so that a delay adds latency without
        # limiting the rate.
        flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(64)

        async def receive() -> None:
            with contextlib.suppress(OSError):
                while data := await source.read(CHUNK_BYTES):
                    await flight.put((self._loop.time() + self.delay, data))
            await flight.put((0, b""))

        receiving = asyncio.create_task(receive())
        earlier = b""
        while (arrival := await flight.get())[1]:
            due, data = arrival
            if due > self._loop.time():
                await asyncio.sleep(due - self._loop.time())
            await self._forward(link, direction, earlier, data)
            earlier = (earlier + data[-256:])[-256:]
        await receiving
        await link.thawed.wait()
        if link.passing:
            link.writers[direction].close()

    async def _forward(self, link: _Link, direction: Direction,
                       earlier: bytes, data: bytes) -> None:
        await link.thawed.wait()
        for trap in self._traps if link.passing else ():
            if trap.direction != direction:
                continue
            if (count := trap.find(earlier, data)) is not None:
                self._traps.remove(trap)
                # Not awaited: no reply may slip through before the fault.
                self._write(link, direction, data[:count])
                getattr(link, trap.action)()
                trap.sprung.set()
                data = data[count:]
                await link.thawed.wait()
                break
        while data and link.passing:
            count = self.trickle or len(data)
            self._write(link, direction, data[:count])
            data = data[count:]
            with contextlib.suppress(OSError):
                await link.writers[direction].drain()
            if self.trickle:
                await asyncio.sleep(0.0005)

    def _write(self, link: _Link, direction: Direction, data: bytes) -> None:
        if not link.writers[direction].is_closing():
            self.passed[direction] += len(data)
            link.writers[direction].write(data)
