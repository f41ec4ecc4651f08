"""What is measured, beside what, and the target."""

from typing import Any, Callable, NamedTuple

from .accepting import (Figures, accept, ceiling, footprint, neighbour, scheme,
                        split)
from .delivering import deliver, due_lag
from .neighbours import beside
from .storing import (APPLY, KEYED, bare_copy, drain, end_to_end, idle, latency,
                      soak, status)


class Trial(NamedTuple):
    """One contender's run. Rows that name the same trial share its results."""

    label: str
    function: Callable[..., Figures]
    options: tuple[tuple[str, Any], ...]
    # Takes minutes, so runs in the first round only.
    once: bool


class Row(NamedTuple):
    """With a `base` the target bounds the ratio to it, otherwise our figure."""

    name: str
    title: str
    figure: str
    ours: Trial
    base: Trial | None = None
    target: str = ""


def trial(function: Callable[..., Figures], label: str = "Hookwell",
          once: bool = False, **options: Any) -> Trial:
    return Trial(label, function, tuple(options.items()), once)


def beside_lua(**options: Any) -> tuple[Trial, Trial]:
    return trial(accept, **options), trial(accept, "Lua", peer=True, **options)


UNITS = {"rate": "/s", "cpu": " µs", "p99": " ms", "rise": " ms", "time": " ms",
         "memory": " MB", "busy": "%", "overhead": "x", "worker growth": "x",
         "drainer growth": "x"}

# p99 is compared at `pace` requests a second, which both sides can sustain.
SHAPES: dict[str, tuple[str, dict[str, Any]]] = {
    "200b": ("200 B", dict(body=200, pace=5000)),
    "64k": ("64 KB", dict(body=65536, connections=64, pace=500)),
    "1m": ("1 MB", dict(body=1 << 20, connections=16, pace=50)),
    "c1": ("1 connection", dict(connections=1, pace=500)),
    "c2000": ("2,000 connections", dict(connections=2000, pace=5000)),
    "close": ("a connection each", dict(fresh=True, pace=3000)),
    "tls": ("TLS", dict(tls_streams=1, pace=5000)),
    "h2": ("HTTP/2", dict(tls_streams=16, pace=5000)),
    "w1": ("1 worker", dict(workers=1, pace=5000)),
    "w2": ("2 workers", dict(workers=2, pace=5000)),
    "w8": ("8 workers", dict(workers=8, pace=5000)),
    "queues": ("100 queues", dict(queues=100, pace=5000)),
}
# The slow endpoint gets as many calls at a time from both sides.
CALLS: dict[str, tuple[str, dict[str, Any]]] = {
    "200b": ("200 B", dict(body=200)),
    "64k": ("64 KB", dict(body=65536, events=5000)),
    "backlog": ("a backlog of 600,000", dict(events=600_000)),
    "keyed": ("1,000 keys in order", dict(config="key = json:/data/object/id")),
    "slow": ("answered in 20 ms", dict(answer_after=0.02, events=20_000,
                                       config="concurrency = 100")),
}
FAMILIES = {"github": "HMAC of the body", "standard-webhooks": "HMAC, base64",
            "twilio": "HMAC of URL and form", "mailgun": "signed fields",
            "adyen": "signed items", "qstash": "JWT", "gitlab": "token",
            "discord": "Ed25519", "sendgrid": "ECDSA"}
TROUBLES = {"locked": "a function blocked on a row",
            "slow": "a slow function",
            "raising": "a function that always raises",
            "trigger": "a trigger that hangs",
            "hanging": "an endpoint that hangs",
            "unavailable": "503s, with a backlog of 20,000",
            "dns": "a DNS lookup that hangs",
            "fanout": "200 endpoints, 3,000 events",
            "rejected": "90% bad events in its queue"}

END_TO_END = trial(end_to_end)
LUA_NODE = trial(end_to_end, "Lua + Node", peer="lua")
APPLIED = trial(end_to_end, "apply", config=APPLY)
DRAIN = trial(drain, "plain drain")
AWAY = {n: trial(drain, f"{n} drainer" + "s" * (n > 1), drainers=n,
                 distance=0.005) for n in (1, 2, 4)}
BULL_CALLS = trial(deliver, "BullMQ", peer=True)
SOAK = trial(soak, once=True)

DEFAULT = [
    Row("accept", "Accepting", "rate", *beside_lua(), ">= 2"),
    Row("accept.cpu", "  nginx + Redis CPU an event", "cpu", *beside_lua(),
        "<= 0.5"),
    Row("accept.memory", "  Redis memory over bodies' bytes", "overhead",
        trial(footprint), None, "<= 1.25"),
    Row("fsync", "Accepting, 2 ms fsync", "rate", *beside_lua(slow=True),
        ">= 1.2"),
    Row("e2e.lua", "End to end", "rate", END_TO_END, LUA_NODE, ">= 2"),
    Row("e2e.bull", "End to end", "rate", END_TO_END,
        trial(end_to_end, "BullMQ", peer="bull", events=20_000), ">= 8"),
    Row("e2e.raw", "End to end, payload = no", "rate",
        trial(end_to_end, config="payload = no"), LUA_NODE, ">= 3"),
    Row("drain", "Draining a backlog", "rate", DRAIN,
        trial(bare_copy, "bare COPY"), ">= 0.85"),
    Row("latency", "202 to row at 1,000/s, p99", "p99",
        trial(latency, rate=1000), None, "<= 20"),
    Row("apply", "End to end with apply", "rate", APPLIED, LUA_NODE, ">= 0.7"),
    Row("apply.keyed", "  with key and version", "rate",
        trial(end_to_end, config=KEYED), APPLIED, ">= 0.8"),
    Row("deliver", "Calling an endpoint", "rate", trial(deliver, stored=True),
        BULL_CALLS, ">= 2"),
    Row("deliver.storing", "  and storing the events too", "rate",
        trial(deliver), BULL_CALLS, ">= 2"),
    Row("beside.several", "Longest wait beside stuck queues", "time",
        trial(beside, troubles="locked slow raising trigger hanging "
              "unavailable dns rejected"), None, "<= 2000"),
]
ROWS = DEFAULT + [
    *(Row(f"beside.{name}", f"  beside {title}", "time",
          trial(beside, troubles=name), None, "<= 2000")
      for name, title in TROUBLES.items()),
    Row("ceiling", "Accepting", "rate", trial(accept),
        trial(ceiling, "return 202")),
    *(row for name, (title, shape) in SHAPES.items() for row in (
        Row(f"shape.{name}", f"Accepting, {title}", "rate",
            *beside_lua(**shape), ">= 1"),
        Row(f"shape.{name}.p99", f"  p99 at {shape['pace']:,}/s", "p99",
            *beside_lua(**shape), "<= 1"))),
    *(Row(f"scheme.{name}", f"Accepting, {family}", "rate",
          trial(scheme, provider=name)) for name, family in FAMILIES.items()),
    *(Row(f"split.{n}", f"Accepting, arrays of {n:,}", "rate",
          trial(split, elements=n)) for n in (100, 1000)),
    Row("neighbour", "Others' p99 rise, 25 MB bodies", "rise", trial(neighbour),
        None, "<= 10"),
    *(Row(f"backlog.dup{n}", f"Draining, {n}% duplicates", "rate",
          trial(drain, duplicates=n), DRAIN, ">= 0.8") for n in (1, 50)),
    Row("backlog.queues", "Draining, 1,000 queues", "rate",
        trial(drain, queues=1000), DRAIN, ">= 0.8"),
    Row("backlog.table", "Draining into 10 million rows", "rate",
        trial(drain, once=True, rows=10_000_000), DRAIN, ">= 0.8"),
    Row("backlog.refused", "Draining, 1 in 1,000 refused", "rate",
        trial(drain, refuse=True), DRAIN, ">= 0.5"),
    *(Row(f"far.{n}", f"Postgres 5 ms away, {n} drainers", "rate", AWAY[n],
          AWAY[n // 2], ">= 1.7") for n in (2, 4)),
    *(Row(f"calls.{name}", f"Calling, {title}", "rate",
          trial(deliver, stored=True, **shape),
          trial(deliver, "BullMQ", peer=True, **shape))
      for name, (title, shape) in CALLS.items()),
    Row("lag.apply", "202 to applied at 100/s, p99", "p99",
        trial(latency, rate=100, config=APPLY), None, "<= 50"),
    Row("lag.due", "Due to called, p99", "p99", trial(due_lag), None, "<= 100"),
    Row("lag.million", "  with a million jobs waiting", "p99",
        trial(due_lag, once=True, waiting=1_000_000), None, "<= 100"),
    Row("idle", "An idle drainer, of a core", "busy", trial(idle, once=True),
        None, "<= 1"),
    Row("status", "status, 1M queued and 10M stored", "time",
        trial(status, once=True), None, "<= 200"),
    Row("memory.backlog", "Drainer's peak, backlog of a million", "memory",
        trial(drain, once=True, events=1_000_000), None, "<= 64"),
    *(Row(f"memory.soak.{who}", f"Growth of the {who}, 1M to 10M events",
          f"{who} growth", SOAK, None, "<= 1.1")
      for who in ("worker", "drainer")),
]
CHARTED = ("accept", "e2e.lua", "e2e.bull", "deliver")
