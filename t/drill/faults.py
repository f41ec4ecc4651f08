"""What the drill breaks. A fault returns whether it really struck."""

import random
import time
from typing import Callable, NamedTuple, Sequence

from harness import Process, Proxy, eventually
from harness.proxy import Action, Direction

from . import commands
from .commands import at_a_destination, holds_a_key, is_rejected
from .events import Flaw
from .rig import CLAIM_AFTER_SECONDS, DRAINERS, Rig

Strike = Callable[[Rig, random.Random], bool]

TRAP_SECONDS = 2
COPY = b"PGCOPY\n"
FLOOD_EVENTS = 128

# The stages that a fault may hold up. Trouble between a sender and Redis
# holds up no accepted event, and trouble with Redis no stored one.
NEITHER, STORE, BOTH = (), ("store",), ("store", "deliver")


class Fault(NamedTuple):
    name: str
    description: str
    # Faults that stall everything are rarer, so that the rest meet load.
    weight: int
    delays: tuple[str, ...]
    strike: Strike
    # If set, it can strike only where there are such bad events.
    needs: Callable[[Flaw], bool] | None = None


def _spring(rig: Rig, links: Sequence[Proxy], action: Action, at: int | bytes,
            direction: Direction = "up", before: bool = False) -> list[int]:
    """Sets a trap on each link until one springs; returns those that did."""
    traps = [link.trap(action, at, direction, before) for link in links]
    deadline = time.monotonic() + TRAP_SECONDS
    while (not any(trap.sprung.is_set() for trap in traps)
           and time.monotonic() < deadline):
        rig.tend()
        time.sleep(0.003)
    for link in links:
        link.disarm()
    return [n for n, trap in enumerate(traps) if trap.sprung.is_set()]


def _crash(process: Process) -> bool:
    process.kill()
    process.start()
    return True


def _crash_drainer(rig: Rig, index: int) -> bool:
    rig.crash_drainer(index)
    return True


def _freeze_drainer(rig: Rig, index: int) -> bool:
    rig.drainers[index].freeze()
    rig.frozen_until[index] = time.monotonic() + 1.5 * CLAIM_AFTER_SECONDS
    return True


def any_drainer(harm: Callable[[Rig, int], bool]) -> Strike:
    return lambda rig, dice: harm(rig, dice.randrange(DRAINERS))


def mid_copy(harm: Callable[[Rig, int], bool]) -> Strike:
    def strike(rig: Rig, dice: random.Random) -> bool:
        caught = _spring(rig, rig.db_links, "freeze", COPY)
        return any([harm(rig, index) for index in caught])

    return strike


def network(path: str, action: Action, command: bytes = b"") -> Strike:
    """At a random byte or, with `command`, just before or after that."""
    def strike(rig: Rig, dice: random.Random) -> bool:
        links = {"nginx": rig.edge_links, "redis": rig.redis_links,
                 "postgres": rig.db_links}[path]
        if command:
            return bool(_spring(rig, links, action, command,
                                before=dice.random() < 0.5))
        return bool(_spring(rig, links, action, int(2 ** dice.uniform(0, 13)),
                            dice.choice(["up", "down"])))

    return strike


def kill_worker(rig: Rig, dice: random.Random) -> bool:
    rig.nginx.kill_worker()
    return True


def reload_nginx(rig: Rig, dice: random.Random) -> bool:
    for _ in range(dice.randint(1, 3)):
        rig.nginx.reload()
    return True


def fill_redis(rig: Rig, dice: random.Random) -> bool:
    client = rig.redis.primary.client

    def refusals() -> object:
        return client.info("errorstats").get("errorstat_OOM")

    before = refusals()
    client.config_set("maxmemory", 1)
    eventually(lambda: refusals() != before, what="a full Redis to refuse")
    time.sleep(dice.uniform(0, 0.2))
    client.config_set("maxmemory", 0)
    return True


def fail_over(rig: Rig, dice: random.Random) -> bool:
    rig.redis.fail_over(overlap_seconds=dice.uniform(0, 1))
    return True


def make_read_only(rig: Rig, dice: random.Random) -> bool:
    def set_to(value: str) -> None:
        rig.postgres.sql("ALTER SYSTEM"
                         f" SET default_transaction_read_only = {value}")
        rig.postgres.sql("SELECT pg_reload_conf()")

    set_to("on")
    time.sleep(dice.uniform(1, 2))
    set_to("off")
    return True


def flood(rig: Rig, dice: random.Random) -> bool:
    """With no success between them, rejections can look like an outage."""
    flaw = dice.choice(list(filter(is_rejected, rig.events.flaws)))
    half = [flaw] * (FLOOD_EVENTS // 2)
    rig.events.planned.extend([*half, None, *half])
    eventually(lambda: rig.tend() or len(rig.events.planned), 0,
               what="the flood to be sent")
    return True


EXEC, COMMIT = b"EXEC\r\n", b"COMMIT\0"
FAULTS = [
    Fault("kill-nginx", "kill -9 of nginx", 5, NEITHER,
          lambda rig, _: _crash(rig.nginx)),
    Fault("kill-worker", "kill -9 of an nginx worker", 5, NEITHER, kill_worker),
    Fault("reload", "nginx reloaded, up to three times", 5, NEITHER,
          reload_nginx),
    Fault("kill-redis", "kill -9 of Redis", 3, STORE,
          lambda rig, _: _crash(rig.redis.primary)),
    Fault("full-redis", "Redis over maxmemory", 3, STORE, fill_redis),
    Fault("failover", "Sentinel promotes the replica", 1, STORE, fail_over),
    Fault("kill-postgres", "kill -9 of Postgres", 2, BOTH,
          lambda rig, _: _crash(rig.postgres)),
    Fault("read-only", "Postgres read-only", 1, BOTH, make_read_only),
    Fault("kill-drainer", "kill -9 of a drainer", 6, BOTH,
          any_drainer(_crash_drainer)),
    Fault("kill-copy", "kill -9 of a drainer mid-COPY", 5, BOTH,
          mid_copy(_crash_drainer)),
    Fault("stop-drainer", "SIGSTOP of a drainer past claim_after", 3, BOTH,
          any_drainer(_freeze_drainer)),
    Fault("stop-copy", "the same, mid-COPY", 2, BOTH,
          mid_copy(_freeze_drainer)),
    Fault("cut-nginx", "nginx to Redis: cut at any byte", 6, NEITHER,
          network("nginx", "cut")),
    Fault("cut-exec", "nginx to Redis: cut at EXEC", 6, NEITHER,
          network("nginx", "cut", EXEC)),
    Fault("hole-nginx", "nginx to Redis: black hole at any byte", 1, NEITHER,
          network("nginx", "black_hole")),
    Fault("hole-exec", "nginx to Redis: black hole at EXEC", 1, NEITHER,
          network("nginx", "black_hole", EXEC)),
    Fault("cut-redis", "drainer to Redis: cut at any byte", 6, STORE,
          network("redis", "cut")),
    Fault("hole-redis", "drainer to Redis: black hole at any byte", 1, STORE,
          network("redis", "black_hole")),
    Fault("cut-postgres", "drainer to Postgres: cut at any byte", 6, BOTH,
          network("postgres", "cut")),
    Fault("cut-commit", "drainer to Postgres: cut at COMMIT", 6, BOTH,
          network("postgres", "cut", COMMIT)),
    Fault("hole-postgres", "drainer to Postgres: black hole at any byte", 1,
          BOTH, network("postgres", "black_hole")),
    Fault("hole-commit", "drainer to Postgres: black hole at COMMIT", 1, BOTH,
          network("postgres", "black_hole", COMMIT)),
    Fault("flood", f"{FLOOD_EVENTS} rejected events around a good one", 1,
          NEITHER, flood, is_rejected),
    Fault("reload-rules", "new rules, by SIGHUP", 1, BOTH,
          commands.reload_rules),
    Fault("apply-rules", "new rules, by hookwell rules apply", 1, BOTH,
          commands.apply_rules),
    Fault("old-file", "a drainer restarted with the file before", 1, BOTH,
          commands.restart_with_old_file),
    Fault("pause-queue", "hookwell pause and resume of a queue", 1, BOTH,
          commands.pause_queue),
    Fault("pause-destination", "the same, of a destination", 1, ("deliver",),
          commands.pause_destination, at_a_destination),
    Fault("retry", "hookwell retry", 2, NEITHER, commands.retry),
    Fault("dlq-retry", "hookwell dlq retry", 2, NEITHER, commands.retry_dead,
          is_rejected),
    Fault("dlq-drop", "hookwell dlq drop", 2, NEITHER, commands.drop_dead,
          is_rejected),
    Fault("xack", "XACK of a refused entry", 2, NEITHER,
          commands.acknowledge_refused, holds_a_key),
]
