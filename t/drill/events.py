"""What the drill sends. An event follows from the seed and its number."""

import json
import random
import re
import zlib
from dataclasses import dataclass
from typing import Sequence

from harness import SECRET, sign_stripe

LANES = 64
KEYS_PER_LANE = 4
CHAIN_STEPS = 3

# Each queue's share of the events.
SHARES = {
    "plain": 62,      # stored and no more
    "anonymous": 10,  # any bytes, without an id: the module mints one
    "keyed": 24,      # applied in order by a function that fails at random
    "endpoint": 3,    # posted in order to a receiver that fails at random
    "chains": 1,      # jobs of several steps
}
# These senders try until they are accepted; the others, like GitHub, once.
PERSISTENT = {"keyed", "endpoint", "chains"}


@dataclass
class Event:
    queue: str
    key: str
    body: bytes
    forged: bool
    repeated: bool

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


def step_payload(number: int, step: int) -> dict[str, str | int]:
    return {"id": f"evt_{number}", "key": f"chain_{number}", "n": step}


class Events:
    """One lane sends all of a key's events, in the order of their numbers."""

    def __init__(self, seed: int, queues: Sequence[str]) -> None:
        self._seed = seed
        self._queues = [name for name in queues for _ in range(SHARES[name])]
        self._noise = random.Random(seed).randbytes(1 << 18)
        self._text = self._noise.hex().encode()

    def __getitem__(self, number: int) -> Event:
        dice = zlib.crc32(b"%d/%d" % (self._seed, number))
        queue = self._queues[dice % len(self._queues)]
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
            body = (b'{"id":"evt_%d","type":"drill","key":"%b","n":%d,'
                    b'"filler":"%b"}'
                    % (number, key.encode(), number, self._text[filler]))
        return Event(queue, key, body,
                     forged=queue == "plain" and dice % 101 == 0,
                     repeated=queue != "anonymous" and dice % 19 == 0)
