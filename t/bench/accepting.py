"""Trials of nginx and Redis alone. Each returns its figures by name."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

from harness import ROOT, Nginx, Redis, Stack

from .senders import Sent, h2load, load
from .servers import (WORKERS, durable_redis, lua_nginx, our_nginx,
                      plain_nginx, queued)

Figures = dict[str, float]

SECONDS = 2
BACKLOG_BYTES_MAX = 1 << 30


def scaled(count: int, size: float) -> int:
    return max(int(count * size), 1)


def _measure(edge: Nginx, redis: Redis, send: Callable[[], Sent],
             events_each: int = 1) -> Figures:
    def usage() -> tuple[float, int]:
        return edge.cpu_seconds() + redis.cpu_seconds(), queued(redis)

    before, sent = usage(), send()
    cpu, landed = (new - old for new, old in zip(usage(), before))
    assert sent.accepted <= landed / events_each <= sent.sent, (landed, sent)
    return {"rate": sent.accepted * events_each / sent.took, "p99": sent.p99,
            "cpu": cpu / landed * 1e6}


def accept(stack: Stack, size: float, peer: bool = False, slow: bool = False,
           body: int = 2048, connections: int = 256, workers: int = WORKERS,
           queues: int = 1, fresh: bool = False, tls_streams: int = 0,
           pace: int = 0) -> Figures:
    """Flat out; with `pace`, p99 is then taken at that many a second."""
    redis = durable_redis(stack, slow)
    edge = (lua_nginx if peer else our_nginx)(
        stack, redis, queues, workers=workers,
        tls=stack.ca.issue() if tls_streams else None,
        listen="http2" if tls_streams > 1 else "")

    def send(**options: Any) -> Sent:
        if tls_streams:
            return h2load(stack, edge, tls_streams, **options)
        return load(edge.port, *["-x"] * fresh, b=body, c=connections, q=queues,
                    n=BACKLOG_BYTES_MAX // body, **options)

    send(t=0.2, r=pace or 2000)  # Warms connection pools and the peer's JIT.
    seconds = max(SECONDS * size * (0.5 if pace else 1), 0.2)
    if pace:
        paced = _measure(edge, redis, lambda: send(t=seconds, r=pace))
    figures = _measure(edge, redis, lambda: send(t=seconds))
    return {**figures, "p99": paced["p99"]} if pace else figures


def ceiling(stack: Stack, size: float) -> Figures:
    """An nginx that only answers, which nothing that stores can beat."""
    edge = plain_nginx(stack, "return 202;", build=None)
    sent = load(edge.port, t=SECONDS * size, n=10 ** 7)
    return {"rate": sent.accepted / sent.took}


def footprint(stack: Stack, size: float) -> Figures:
    """What Redis allocates for a backlog, over the size of its bodies."""
    redis = durable_redis(stack)
    edge = our_nginx(stack, redis)
    before = redis.client.info("memory")["used_memory"]
    sent = load(edge.port, n=scaled(30_000, size))
    assert queued(redis) == sent.accepted
    edge.stop()
    after = redis.client.info("memory")
    return {"overhead": (after["used_memory"] - after["mem_aof_buffer"]
                         - before) / sent.bytes}


def _replay(stack: Stack, size: float, verify: str, headers: list[list[str]],
            body: bytes, events_each: int = 1) -> Figures:
    redis = durable_redis(stack)
    edge = our_nginx(stack, redis, verify=verify)
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers)
    request = stack.file("request", (
        f"POST /q0 HTTP/1.1\r\nHost: localhost\r\n{lines}"
        f"Content-Length: {len(body)}\r\n\r\n").encode() + body)
    return _measure(edge, redis, lambda: load(
        edge.port, f=request, t=size, c=max(256 // events_each, 16)),
        events_each)


def scheme(stack: Stack, size: float, provider: str) -> Figures:
    """Repeats the provider's first test vector, of a few hundred bytes."""
    lines = (ROOT / "t/vectors.jsonl").read_text().splitlines()
    case = next(case for case in map(json.loads, lines)
                if (case["provider"], case["expect"]) == (provider, "accept"))
    verify = (f'hookwell_verify {provider}; hookwell_url "{case["url"]}";'
              f'hookwell_secret "{case["secrets"][0]}";'
              "hookwell_tolerance off;")
    return _replay(stack, size, verify, case["headers"],
                   base64.b64decode(case["body_b64"]))


def split(stack: Stack, size: float, elements: int) -> Figures:
    """Arrays of 200-byte events."""
    body = json.dumps([{"id": f"evt_{n}", "text": "x" * 170}
                       for n in range(elements)]).encode()
    return _replay(stack, size, 'hookwell_verify none; hookwell_split "";'
                   "hookwell_id json:/id;", [], body, elements)


def neighbour(stack: Stack, size: float) -> Figures:
    """Another location's p99, without and with 25 MB bodies arriving."""
    redis, seconds = durable_redis(stack), max(SECONDS * size, 0.5)
    edge = our_nginx(stack, redis, workers=1)

    def probe() -> float:
        return load(edge.port, u="/other", b=0, r=1000, t=seconds).p99

    quiet = probe()
    with ThreadPoolExecutor() as background:
        large = background.submit(load, edge.port, b=25_000_000, c=2, r=4,
                                  t=seconds)
        busy = probe()
    assert queued(redis) == large.result().accepted
    return {"rise": busy - quiet}
