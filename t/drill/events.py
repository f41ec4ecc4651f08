"""What the drill sends. A good event follows from the seed and its number."""

import collections
import json
import random
import re
import zlib
from dataclasses import dataclass
from typing import NamedTuple, Sequence

from harness import SECRET, sign_stripe

LANES = 64
KEYS_PER_LANE = 4
CHAIN_STEPS = 3
ONE_BAD_IN = 101

# Each queue's share of the events.
SHARES = {
    "plain": 59,      # stored and no more
    "anonymous": 10,  # any bytes, without an id: the module mints one
    "keyed": 24,      # applied in order by a function
    "endpoint": 3,    # posted in order to a receiver
    "unkeyed": 3,     # applied and posted, in any order
    "chains": 1,      # jobs of several steps
}
ORDERED = {"keyed", "endpoint"}
# These senders try until they are accepted; the others, like GitHub, once.
PERSISTENT = ORDERED | {"chains"}

# Where a queue's events can fail: in the store, or at a destination.
STAGES = {
    "plain": ["store"],
    "keyed": ["store", "apply"],
    "endpoint": ["store", "receiver", "absent"],
    "unkeyed": ["store", "apply", "receiver", "absent"],
}
# The first kinds of failure end in death; the others, when the drill says.
FATAL = ["rejected", "doubtful", "hanging"]
MENDABLE = ["postponed", "unreachable"]
KINDS = {"store": FATAL, "apply": FATAL, "receiver": [*FATAL, "postponed"],
         "absent": ["unreachable"]}


class Flaw(NamedTuple):
    """Where and how a bad event fails, every time that it is tried."""

    queue: str
    stage: str
    kind: str

    @property
    def type(self) -> str:
        return f"{self.stage}.{self.kind}"


FLAWS = [Flaw(queue, stage, kind) for queue, stages in STAGES.items()
         for stage in stages for kind in KINDS[stage]]


@dataclass
class Event:
    queue: str
    key: str
    body: bytes
    forged: bool
    repeated: bool
    persistent: bool

    def request(self) -> bytes:
        headers = sign_stripe(self.body, "guess" if self.forged else SECRET)
        if self.queue == "chains":
            headers["Authorization"] = f"Bearer {SECRET}"
        lines = "".join(f"{k}: {v}\r\n" for k, v in headers.items())
        return (f"POST /{self.queue} HTTP/1.1\r\nHost: drill\r\n{lines}"
                f"Content-Length: {len(self.body)}\r\n\r\n".encode()
                + self.body)


def number_in(body: bytes) -> int | None:
    found = re.match(rb'\{"id": ?"evt_(\d+)"', body)
    return int(found[1]) if found else None


def number_of(event_id: str) -> int | None:
    """None for a minted id, or that of a chain's later step."""
    found = re.fullmatch(r"evt_(\d+)", event_id)
    return int(found[1]) if found else None


def step_payload(number: int, step: int) -> dict[str, str | int]:
    return {"id": f"evt_{number}", "key": f"chain_{number}", "n": step}


class Events:
    """One lane sends all of a key's events, in the order of their numbers.

    The next events to be sent get the flaws in `planned`, where None leaves one
    good. While `some_bad` is set, a few of the others get a flaw too. `bad`
    has them all, by number.
    """

    def __init__(self, seed: int, queues: Sequence[str],
                 flaws: Sequence[Flaw]) -> None:
        self.flaws = flaws
        self.planned: collections.deque[Flaw | None] = collections.deque()
        self.some_bad = False
        self.bad: dict[int, Flaw] = {}
        # A hanging event takes seconds to die, so those are only planned.
        self._quick = [flaw for flaw in flaws if flaw.kind != "hanging"]
        self._seed = seed
        self._queues = [name for name in queues for _ in range(SHARES[name])]
        self._noise = random.Random(seed).randbytes(1 << 18)
        self._text = self._noise.hex().encode()

    def make(self, number: int) -> Event:
        """Decides whether an event that is about to be sent is bad."""
        if self.planned:
            if flaw := self.planned.popleft():
                self.bad[number] = flaw
        elif self.some_bad and self._quick and number % ONE_BAD_IN == 0:
            turn = number // ONE_BAD_IN
            self.bad[number] = self._quick[turn % len(self._quick)]
        return self[number]

    def failure(self, number: int | None, stage: str) -> str | None:
        """The kind of failure that this event meets there, if any."""
        flaw = self.bad.get(number)
        return flaw.kind if flaw and flaw.stage == stage else None

    def __getitem__(self, number: int) -> Event:
        dice = zlib.crc32(b"%d/%d" % (self._seed, number))
        flaw = self.bad.get(number)
        queue = flaw.queue if flaw else self._queues[dice % len(self._queues)]
        key = f"key_{number % LANES}_{(dice >> 8) % KEYS_PER_LANE}"
        size = 100_000 if dice % 997 == 0 else (dice >> 10) % 2000
        filler = slice(dice % 100_003, dice % 100_003 + size)
        if queue == "anonymous":
            body = b'{"id":"evt_%d"%b' % (number, self._noise[filler])
        elif queue == "chains":
            first, *rest = ({"type": "step", "payload": step_payload(number, n)}
                            for n in range(CHAIN_STEPS))
            body = json.dumps({"id": f"evt_{number}", **first,
                               "then": rest}).encode()
        else:
            label = flaw.type if flaw else "good"
            body = (b'{"id":"evt_%d","type":"%b","key":"%b","n":%d,'
                    b'"filler":"%b"}' % (number, label.encode(), key.encode(),
                                         number, self._text[filler]))
        return Event(queue, key, body,
                     forged=queue == "plain" and not flaw and dice % 101 == 0,
                     repeated=queue != "anonymous" and dice % 19 == 0,
                     persistent=queue in PERSISTENT or bool(flaw))
