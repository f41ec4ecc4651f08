"""Load generators."""

import json
import re
import time
from typing import Any, NamedTuple

from harness import BUILD, Nginx, Stack, sign_stripe
from harness.process import run

LOAD = BUILD / "bench/load"


class Sent(NamedTuple):
    sent: int
    distinct: int
    accepted: int
    failed: int
    bytes: int
    began: float
    took: float
    p99: float


def p99(values: list[float]) -> float:
    return sorted(values)[len(values) * 99 // 100]


def load(port: int, *flags: str, **options: Any) -> Sent:
    """Each keyword is an option of load.c: c=256."""
    words = [word for letter, value in {"c": 256, **options}.items()
             for word in (f"-{letter}", value)]
    sent = Sent(**run([LOAD, "-p", port, *flags, *words], timeout=7200).json())
    assert sent.accepted == sent.sent > 0, f"not all were accepted: {sent}"
    return sent


def h2load(stack: Stack, edge: Nginx, streams: int, t: float,
           r: int = 0) -> Sent:
    """Over TLS, 256 requests at a time: HTTP/2, or HTTP/1.1 if 1 stream."""
    body = json.dumps({"id": "evt_1", "type": "paid", "data": {
        f"member_{n}": f"value {n:12}" for n in range(60)}}).encode()
    clients, log = 256 // streams, stack.folder("h2load") / "log"
    said = run([
        "h2load", "-c", clients, "-D", f"{t * 1000:.0f}ms", "--log-file", log,
        "--warm-up-time=500ms", "-d", stack.file("body", body),
        *(["-m", streams] if streams > 1 else ["--h1"]),
        *(["--rps", r / clients] if r else []),
        *(f"-H{name}: {value}" for name, value in sign_stripe(body).items()),
        f"{edge.url}/q0"]).stdout
    assert re.search(r" 0 failed, 0 errored", said), said
    took_us = [int(line.split()[2]) for line in log.read_text().splitlines()]
    # The warm-up's requests, and those cut off at the end, are not counted.
    return Sent(sent=2 ** 62, distinct=1, accepted=len(took_us), failed=0,
                bytes=len(body) * len(took_us), began=time.time() - t, took=t,
                p99=p99(took_us) / 1000)
