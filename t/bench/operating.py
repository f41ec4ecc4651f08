"""How long the operator's commands take on a large, stuck installation.

    make && PYTHONPATH=t /usr/bin/python3 -m bench.operating [SCALE]

At scale 1: ten million rows, and a million each of queued entries, dead
letters and unfinished deliveries. It needs 3 GB of disk.
"""

import statistics
import sys
import time

from harness import PLAIN_BUILD, Database, Hookwell, Redis, Stack
from harness.events import install_function

STEP = 50_000
FILL = """
    for n = ARGV[1], ARGV[1] + ARGV[2] - 1 do
        redis.call('XADD', KEYS[1], '*', 'id', 'r' .. n, 'type', 't',
                   'body', '{"k":1}', unpack(ARGV, 3))
    end"""


def fill(redis: Redis, db: Database, size: int) -> None:
    for start in range(0, size, STEP):
        redis.client.eval(FILL, 1, redis.key("q"), start, STEP)
        redis.client.eval(FILL, 1, redis.key("q", ":dead"), start, STEP,
                          "error", "refused")
    db.sql(f"""
        INSERT INTO hookwell.events (queue, id, body, received_at, stored_at)
        SELECT 'q', lpad(n::text, 9, '0'), '', at, at
        FROM generate_series(1, {10 * size}) n,
        LATERAL (SELECT now() - ({10 * size} - n) * interval '1 s') t (at);

        -- A tenth each are dead, due and retrying. The rest are held.
        INSERT INTO hookwell.deliveries (queue, id, destination, state, key,
                                         place, held, due_at, finished_at)
        SELECT 'q', lpad(n::text, 9, '0'), 'apply',
               CASE part WHEN 0 THEN 'dead' ELSE 'waiting' END,
               md5((n % ({size} * 3 / 10))::text), n, part > 2,
               now() + (part = 2)::int * interval '1 h',
               CASE part WHEN 0 THEN now() - n * interval '1 ms' END
        FROM generate_series(0, {size} - 1) n,
        LATERAL (SELECT n * 10 / {size}) p (part)""")


def measure(hookwell: Hookwell, command: str, runs: int = 1) -> None:
    seconds = []
    for _ in range(runs):
        began = time.monotonic()
        hookwell.run(*command.split(), timeout=600)
        seconds.append(time.monotonic() - began)
    print(f"{command:32} {1000 * statistics.median(seconds):8.0f} ms"
          f"  (worst of {runs}: {1000 * max(seconds):.0f})", flush=True)


def main() -> None:
    scale = float(sys.argv[1]) if len(sys.argv) > 1 else 1
    with Stack() as stack:
        redis, db = stack.redis(maxmemory="1gb"), stack.postgres().database()
        hookwell = stack.hookwell(redis, db, build=PLAIN_BUILD)
        install_function(hookwell, db)
        hookwell.drain("[queue q]\napply = handle")
        redis.client.sadd("hookwell:queues", "q")
        fill(redis, db, int(1_000_000 * scale))
        measure(hookwell, "status", runs=11)
        for command in ("tail q --once", "stats", "find 000000001",
                        "replay q/apply --since 1h", "dlq list q",
                        "dlq retry q --all"):
            measure(hookwell, command)


if __name__ == "__main__":
    main()
