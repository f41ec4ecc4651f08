"""Trials that end in Postgres. Each returns its figures by name."""

import bisect
import contextlib
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from harness import Database, Stack, builds, eventually
from harness.process import run

from .accepting import Figures, scaled
from .senders import load, p99
from .servers import (database, durable_redis, lua_nginx, node, our_nginx,
                      queued)

EVENTS = "hookwell.events"
APPLY = "[queue q0]\napply = public.note\n"
KEYED = APPLY + "key = json:/data/object/id\nversion = json:/created\n"
FUNCTION = """
    CREATE TABLE effects (id text, type text);
    CREATE FUNCTION note(event hookwell.events) RETURNS void LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO effects VALUES (event.id, event.type); END $$"""
MB = 1e6


def last_commit(db: Database, rows: str, count: int) -> float:
    """Waits for `count` of "TABLE [WHERE ...]"; returns when the last came."""
    with contextlib.closing(db.connect()) as connection:
        connection.autocommit = True
        cursor = connection.cursor()

        def log_position() -> int:
            cursor.execute("SELECT pg_current_wal_insert_lsn() - '0/0'")
            return cursor.fetchone()[0]

        # Counting would take CPU from the trial, so wait for a lull first.
        def counted() -> int | None:
            before = log_position()
            time.sleep(0.25)
            return db.count(rows) if log_position() - before < 1e5 else None

        eventually(counted, count, timeout=120 + count / 500, what=rows)
    return db.value("SELECT extract(epoch FROM"
                    f" max(pg_xact_commit_timestamp(xmin)))::float FROM {rows}")


def end_to_end(stack: Stack, size: float, config: str = "", peer: str = "",
               events: int = 100_000) -> Figures:
    """From the first request to the last row, or the last effect."""
    redis = durable_redis(stack)
    db = database(stack, redis)
    db.sql(FUNCTION)
    if peer == "bull":
        port = stack.port()
        node(stack, "bull-in", port, redis)
        node(stack, "bull-store", 0, redis, db)
    elif peer == "lua":
        port = lua_nginx(stack, redis).port
        node(stack, "stream-store", 0, redis, db)
    else:
        port = our_nginx(stack, redis).port
        stack.hookwell(redis, db).start(config=config)
    sent = load(port, n=scaled(events, size))
    table = "peer_events" if peer else "effects" if APPLY in config else EVENTS
    took = last_commit(db, table, sent.accepted) - sent.began
    return {"rate": sent.accepted / took}


def drain(stack: Stack, size: float, events: int = 100_000,
          duplicates: int = 0, queues: int = 1, rows: int = 0,
          refuse: bool = False, drainers: int = 1,
          distance: float = 0) -> Figures:
    """Stores a backlog. `distance` is the round trip to Postgres."""
    redis = durable_redis(stack)
    db = database(stack, redis, int(rows * size))
    sent = load(our_nginx(stack, redis, queues).port, n=scaled(events, size),
                d=duplicates, q=queues)
    wanted, url = sent.distinct, db.url
    if refuse:
        db.sql(f"ALTER TABLE {EVENTS} ADD CHECK (id NOT LIKE '%999')")
        wanted -= wanted // 1000
    if distance:
        proxy = stack.proxy(db)
        proxy.delay, url = distance / 2, proxy.url(db)
    began = time.time()
    # One store connection each, or the first drainer fills two cores alone.
    config = "connections = 2" if distance else ""
    running = [stack.hookwell(redis, url).start(config=config)
               for _ in range(drainers)]
    took = last_commit(db, f"{EVENTS} WHERE seq > {int(rows * size)}",
                       wanted) - began
    return {"rate": sent.accepted / took,
            "memory": running[0].memory("VmHWM") / MB}


def bare_copy(stack: Stack, size: float, events: int = 100_000) -> Figures:
    """The rows that `drain` makes, in one COPY into a new server's table."""
    def psql(db: Database, command: str) -> None:
        run([builds.program("psql"), "-Xc", command, db.url], cwd=stack.dir,
            timeout=3600)

    columns = "queue, id, type, received_at, headers, body"
    with Stack() as source:
        redis = durable_redis(source)
        db = database(source, redis)
        sent = load(our_nginx(source, redis).port, n=scaled(events, size))
        source.hookwell(redis, db).drain(timeout=3600)
        # Binary jsonb is a version byte and the text.
        psql(db, rf"\copy (SELECT {columns}, '\x01' || body FROM {EVENTS}"
             " ORDER BY seq) TO rows BINARY")
    db = database(stack, durable_redis(stack))
    began = time.time()
    psql(db, rf"\copy {EVENTS} ({columns}, payload) FROM rows BINARY")
    took = last_commit(db, EVENTS, sent.accepted) - began
    return {"rate": sent.accepted / took}


def latency(stack: Stack, size: float, rate: int, config: str = "") -> Figures:
    """From a 202 until a reader sees the row, or the effect."""
    redis = durable_redis(stack)
    db = database(stack, redis)
    db.sql(FUNCTION)
    edge = our_nginx(stack, redis)
    stack.hookwell(redis, db).start(config=config)
    table, log = "effects" if config else EVENTS, stack.dir / "accepted"
    redis.add("q0", id="first", body="{}")
    eventually(lambda: db.count(table), 1)

    # Every transaction below a snapshot's xmin is visible to it.
    horizons, times = [], []
    with (contextlib.closing(db.connect()) as connection,
          ThreadPoolExecutor() as background):
        connection.autocommit = True
        cursor, count = connection.cursor(), scaled(3 * rate, size)
        sending = background.submit(load, edge.port, r=rate, n=count, a=log)
        watch_until = time.time() + count / rate + 1
        while time.time() < watch_until:
            cursor.execute("SELECT pg_snapshot_xmin(pg_current_snapshot())")
            horizons.append(int(cursor.fetchone()[0]))
            times.append(time.time())
            time.sleep(0.001)
    assert db.count(table) == sending.result().accepted + 1
    replied = dict(line.split() for line in log.read_text().splitlines())
    delays = [times[bisect.bisect(horizons, int(xmin))] - float(replied[n])
              for n, xmin in db.sql(f"SELECT split_part(id, '_', 3), xmin"
                                    f" FROM {table} WHERE id <> 'first'")]
    return {"p99": p99(delays) * 1000}


def idle(stack: Stack, size: float) -> Figures:
    redis = durable_redis(stack)
    db = database(stack, redis)
    db.sql(FUNCTION)
    drainer = stack.hookwell(redis, db).start(config=APPLY)
    redis.add("q0", body="{}")
    eventually(lambda: db.count("effects"), 1)
    before, seconds = drainer.cpu_seconds(), 5 * size
    time.sleep(seconds)
    return {"busy": (drainer.cpu_seconds() - before) / seconds * 100}


def soak(stack: Stack, size: float) -> Figures:
    """Memory after ten million small events, over that after one million."""
    redis = durable_redis(stack)
    db = database(stack, redis)
    edge = our_nginx(stack, redis)
    drainer = stack.hookwell(redis, db).start()
    peaks, each = [], scaled(1_000_000, size)
    for tenth in range(10):
        load(edge.port, n=each, b=200, o=tenth * each)
        eventually(lambda: queued(redis), 0, timeout=600)
        peaks.append((edge.memory("VmHWM"), drainer.memory("VmHWM")))
    assert db.count() == 10 * each
    return {"worker growth": peaks[-1][0] / peaks[0][0],
            "drainer growth": peaks[-1][1] / peaks[0][1]}


def status(stack: Stack, size: float) -> Figures:
    redis = durable_redis(stack)
    db = database(stack, redis, scaled(10_000_000, size))
    load(our_nginx(stack, redis).port, n=scaled(1_000_000, size), b=200)

    def timed() -> float:
        began = time.time()
        said = stack.hookwell(redis, db).run("status", check=False)
        assert "q0" in said.stdout, said
        return (time.time() - began) * 1000

    return {"time": statistics.median(timed() for _ in range(5))}
