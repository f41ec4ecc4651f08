"""What the drill breaks. A fault returns whether it really struck."""

import random
import time
from typing import Callable, NamedTuple, Sequence

from harness import Process, Proxy, eventually
from harness.proxy import Action, Direction

from .rig import CLAIM_AFTER_SECONDS, DRAINERS, Rig

Strike = Callable[[Rig, random.Random], bool]

TRAP_SECONDS = 2
COPY = b"PGCOPY\n"


class Fault(NamedTuple):
    name: str
    description: str
    # Faults that stall everything are rarer, so that the rest meet load.
    weight: int
    strike: Strike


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
    rig.frozen_until.pop(index, None)
    rig.drainers[index].kill()
    # What the proxy holds back must not arrive after all.
    rig.db_links[index].cut()
    rig.drainers[index].start()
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
        links = {"nginx": [rig.edge_link], "redis": rig.redis_links,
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
    def refusals() -> object:
        return rig.redis.client.info("errorstats").get("errorstat_OOM")

    before = refusals()
    rig.redis.client.config_set("maxmemory", 1)
    eventually(lambda: refusals() != before, what="a full Redis to refuse")
    time.sleep(dice.uniform(0, 0.2))
    rig.redis.client.config_set("maxmemory", 0)
    return True


EXEC, COMMIT = b"EXEC\r\n", b"COMMIT\0"
FAULTS = [
    Fault("kill-nginx", "kill -9 of nginx", 5,
          lambda rig, _: _crash(rig.nginx)),
    Fault("kill-worker", "kill -9 of an nginx worker", 5, kill_worker),
    Fault("reload", "nginx reloaded, up to three times", 5, reload_nginx),
    Fault("kill-redis", "kill -9 of Redis", 3,
          lambda rig, _: _crash(rig.redis)),
    Fault("full-redis", "Redis over maxmemory", 3, fill_redis),
    Fault("kill-postgres", "kill -9 of Postgres", 2,
          lambda rig, _: _crash(rig.postgres)),
    Fault("kill-drainer", "kill -9 of a drainer", 6,
          any_drainer(_crash_drainer)),
    Fault("kill-copy", "kill -9 of a drainer mid-COPY", 5,
          mid_copy(_crash_drainer)),
    Fault("stop-drainer", "SIGSTOP of a drainer past claim_after", 3,
          any_drainer(_freeze_drainer)),
    Fault("stop-copy", "the same, mid-COPY", 2, mid_copy(_freeze_drainer)),
    Fault("cut-nginx", "nginx to Redis: cut at any byte", 6,
          network("nginx", "cut")),
    Fault("cut-exec", "nginx to Redis: cut at EXEC", 6,
          network("nginx", "cut", EXEC)),
    Fault("hole-nginx", "nginx to Redis: black hole at any byte", 1,
          network("nginx", "black_hole")),
    Fault("hole-exec", "nginx to Redis: black hole at EXEC", 1,
          network("nginx", "black_hole", EXEC)),
    Fault("cut-redis", "drainer to Redis: cut at any byte", 6,
          network("redis", "cut")),
    Fault("hole-redis", "drainer to Redis: black hole at any byte", 1,
          network("redis", "black_hole")),
    Fault("cut-postgres", "drainer to Postgres: cut at any byte", 6,
          network("postgres", "cut")),
    Fault("cut-commit", "drainer to Postgres: cut at COMMIT", 6,
          network("postgres", "cut", COMMIT)),
    Fault("hole-postgres", "drainer to Postgres: black hole at any byte", 1,
          network("postgres", "black_hole")),
    Fault("hole-commit", "drainer to Postgres: black hole at COMMIT", 1,
          network("postgres", "black_hole", COMMIT)),
]
