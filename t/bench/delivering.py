"""Trials that end at an HTTP endpoint. Each returns its figures by name."""

import datetime
import json
import time
from typing import Any

from harness import Nginx, Stack, eventually

from .accepting import Figures, scaled
from .senders import load, p99
from .servers import Sink, database, durable_redis, node, our_nginx, queued

JOBS_A_REQUEST = 500


def deliver(stack: Stack, size: float, peer: bool = False,
            stored: bool = False, events: int = 60_000, body: int = 2048,
            answer_after: float = 0, config: str = "") -> Figures:
    """From the first call to the last, of a backlog in Redis or `stored`."""
    redis, sink = durable_redis(stack), Sink(stack, answer_after)
    count = scaled(events, size)
    if peer:
        port = stack.port()
        node(stack, "bull-in", port, redis)
        load(port, n=count, b=body)
        node(stack, "bull-call", sink.port, redis)
    else:
        config = sink.config(config)
        hookwell = stack.hookwell(redis, database(stack, redis))
        hookwell.drain(config)
        load(our_nginx(stack, redis).port, n=count, b=body)
        if stored:
            hookwell.run("pause", "q0/sink")
            hookwell.drain(config, timeout=600)
            hookwell.run("resume", "q0/sink")
        hookwell.start(config=config)
    times = [when for when, _ in sink.calls(count)]
    return {"rate": count / (max(times) - min(times))}


def _publish(edge: Nginx, jobs: list[dict[str, Any]]) -> None:
    reply = edge.post("/q0", json.dumps(jobs))
    assert reply.status == 202, reply


def due_lag(stack: Stack, size: float, waiting: int = 0) -> Figures:
    """How late jobs are called, with `waiting` others due next month."""
    redis, sink = durable_redis(stack), Sink(stack)
    db = database(stack, redis)
    edge = our_nginx(stack, redis,
                     verify="hookwell_verify none; hookwell_jobs on;")
    stack.hookwell(redis, db).start(config=sink.config())
    requests = int(waiting * size) // JOBS_A_REQUEST
    for _ in range(requests):
        _publish(edge, [{"type": "later", "payload": {}, "delay": "720h"}]
                 * JOBS_A_REQUEST)
    eventually(lambda: queued(redis), 0, timeout=600)
    assert db.count("hookwell.deliveries") == requests * JOBS_A_REQUEST

    # A job's type carries its due time to the sink's log.
    dues = [round(time.time() + 1 + n / 200, 3)
            for n in range(min(scaled(400, size), JOBS_A_REQUEST))]
    _publish(edge, [{"type": str(due), "payload": {},
                     "at": datetime.datetime.fromtimestamp(
                         due, datetime.timezone.utc).isoformat()}
                    for due in dues])
    return {"p99": 1000 * p99([when - float(due)
                               for when, due in sink.calls(len(dues))])}
