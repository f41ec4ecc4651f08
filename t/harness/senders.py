"""Locations and senders that the module's tests share."""

import contextlib
import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Iterable, Iterator

from .client import Reply, read_reply
from .nginx import Nginx
from .waiting import eventually

# What Nginx sets by itself, for a configuration that it does not write.
PATIENT = "hookwell_timeout 20s;"
# For a request that must run out of time, but not because of a stall.
BRIEF = "hookwell_timeout 5s;"


def hook(queue: str = "q", more: str = "", verify: str = "none") -> str:
    """A location at /QUEUE."""
    return (f"location = /{queue} {{ hookwell {queue}; "
            f"hookwell_verify {verify}; {more} }}\n")


def outcome(reply: Reply) -> str:
    """"queued", or the cause of a 503."""
    if reply.status == 202:
        return "queued"
    assert reply.status == 503, reply
    assert int(reply.headers["Retry-After"]) > 0
    return reply.json()["error"]


def bodies(redis: Any, queue: str = "q") -> list[bytes]:
    return [entry["body"] for entry in redis.entries(queue)]


def together(send: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    items = list(items)
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(send, items))


@contextlib.contextmanager
def waiting(edge: Nginx, queues: Iterable[str]) -> Iterator[list[str]]:
    """Posts each queue its name, and enters once the one worker has them all.

    The list that it gives holds their outcomes after the `with`.
    """
    with contextlib.ExitStack() as cleanup:
        connections, outcomes = [], []
        for queue in queues:
            connections.append(cleanup.enter_context(edge.connect()))
            connections[-1].sendall(
                f"POST /{queue} HTTP/1.0\r\nContent-Length: {len(queue)}"
                f"\r\n\r\n{queue}".encode())
        # A worker reads its connections in the order that they came in.
        edge.get("/")
        yield outcomes
        outcomes += [outcome(read_reply(one)) for one in connections]


class Traffic:
    """Posts unique bodies to /QUEUE for as long as its `with` lasts."""

    def __init__(self, edge: Nginx, queues: Iterable[str] = "qqq") -> None:
        self.accepted: list[tuple[str, bytes, bytes]] = []
        self.refused: Counter[str] = Counter()
        self._edge = edge
        self._queues = list(queues)
        self._numbers = itertools.count()
        self._over = threading.Event()
        self._pool = ThreadPoolExecutor(len(self._queues))

    def __enter__(self) -> "Traffic":
        self._senders = [self._pool.submit(self._send, queue)
                         for queue in self._queues]
        try:
            self.flow()
        except BaseException:
            self._over.set()
            raise
        return self

    def __exit__(self, *_: Any) -> None:
        self._over.set()
        self._pool.shutdown()
        for sender in self._senders:
            sender.result()

    def flow(self, count: int = 10) -> None:
        """Waits until each queue has accepted so many more."""
        start = len(self.accepted)

        def slowest() -> int:
            recent = Counter(queue for queue, *_ in self.accepted[start:])
            return min(recent[queue] for queue in self._queues)

        eventually(lambda: slowest() >= count, what="events to be accepted")

    def check(self, redis: Any) -> None:
        """Each accepted event is there, and a resent one kept its id."""
        stored = {(queue, entry["id"], entry["body"])
                  for queue in set(self._queues)
                  for entry in redis.entries(queue)}
        assert set(self.accepted) <= stored
        assert len({body for *_, body in stored}) == len(stored)
        assert len({id for _, id, _ in stored}) == len(stored)

    def _send(self, queue: str) -> None:
        while not self._over.wait(0.002):
            body = b"event %d" % next(self._numbers)
            reply = self._edge.post(f"/{queue}", body)
            if reply.status == 202:
                self.accepted.append((queue, reply.json()["id"].encode(), body))
            else:
                self.refused[outcome(reply)] += 1
