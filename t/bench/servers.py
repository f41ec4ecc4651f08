"""The servers of a trial, set up alike for Hookwell and for its peers."""

import itertools
from pathlib import Path
from typing import Any

from harness import (BUILD, SECRET, Database, Nginx, Process, Redis, Stack,
                     eventually)

HERE = Path(__file__).parent
WORKERS = 2
STRIPE = f"hookwell_verify stripe; hookwell_secret {SECRET};"
HTTP = """
    keepalive_requests      100000000;
    client_max_body_size    30m;
    client_body_buffer_size 2m;
"""
LUA_MODULES = [f"/usr/lib/nginx/modules/{name}.so"
               for name in ("ndk_http_module", "ngx_http_lua_module")]
PEER_TABLE = """
    CREATE TABLE peer_events (
        queue text, event_id text COLLATE "C", type text,
        received_at timestamptz DEFAULT now(), payload jsonb COMPRESSION lz4,
        PRIMARY KEY (queue, event_id));
    ALTER TABLE peer_events ALTER payload SET STORAGE MAIN"""


def durable_redis(stack: Stack, slow: bool = False) -> Redis:
    shim = BUILD / "bench/slow-fsync.so"
    return stack.redis(env={"LD_PRELOAD": shim if slow else None})


def plain_nginx(stack: Stack, server: str, http: str = "", listen: str = "",
                workers: int = WORKERS, **options: Any) -> Nginx:
    return stack.nginx(server, http=HTTP + http, connections=8192,
                       listen=f"backlog=4096 reuseport {listen}",
                       workers=workers, log_level="warn", timeout=None,
                       **options)


def our_nginx(stack: Stack, redis: Redis, queues: int = 1, verify: str = STRIPE,
              **options: Any) -> Nginx:
    server = "".join(f"location = /q{n} {{ hookwell q{n}; {verify} }}\n"
                     for n in range(queues))
    edge = plain_nginx(stack, server + """
        location = /health { hookwell_health; }
        location /other { return 200; }""", redis=redis, **options)
    if not options.get("tls"):
        eventually(lambda: edge.get("/health").status, 200)
    return edge


def lua_nginx(stack: Stack, redis: Redis, queues: int = 1,
              **options: Any) -> Nginx:
    server = "".join(f"location = /q{n} {{ content_by_lua_block {{"
                     f' ingest({redis.port}, "peer:q{n}") }} }}\n'
                     for n in range(queues))
    return plain_nginx(stack, server, f"""
        lua_package_path "{HERE}/?.lua;;";
        init_by_lua_block {{ ingest = require "ingest" }}""",
                       modules=LUA_MODULES, build=None, **options)


def queued(redis: Redis) -> int:
    return sum(map(redis.client.xlen, redis.client.scan_iter(_type="stream")))


def database(stack: Stack, redis: Redis, rows: int = 0) -> Database:
    """Postgres as installed, with both schemas and `rows` older events."""
    db = stack.postgres(fsync="on", track_commit_timestamp="on").database()
    stack.hookwell(redis, db).run("migrate")
    db.sql(PEER_TABLE)
    if rows:
        db.sql("INSERT INTO hookwell.events (queue, id, body)"
               " SELECT 'q0', 'evt_' || lpad(to_hex(n * %s), 8, '0'), '{}'"
               " FROM generate_series(1::bigint, %s) AS n",
               (2 ** 32 - 1) // rows, rows)
        db.sql("VACUUM ANALYZE hookwell.events")
        db.admin("CHECKPOINT")
    return db


def node(stack: Stack, role: str, port: int, redis: Redis,
         db: Database | None = None) -> Process:
    process = stack.process(role, "node", HERE / "node-stack.mjs", role, port,
                            redis.port, db.url if db else "")
    process.wait_log("ready")
    return process


class Sink:
    """An nginx that answers 200, after so many seconds, and logs each call."""

    def __init__(self, stack: Stack, after: float = 0) -> None:
        answer = (f"location / {{ content_by_lua_block {{ ngx.sleep({after}) }}"
                  " }" if after else "return 200;")
        self._nginx = plain_nginx(
            stack, f"access_log calls calls buffer=1m flush=100ms; {answer}",
            "log_format calls '$msec $http_webhook_id $http_hookwell_type';",
            workers=1, build=None, modules=LUA_MODULES if after else [])
        self._secret = stack.file("sink.secret", "whsec_" + "bench" * 8)
        self.port = self._nginx.port

    def config(self, queue_settings: str = "") -> str:
        return (f"[queue q0]\n{queue_settings}\n[endpoint q0/sink]\n"
                f"url = {self._nginx.url}/\nsecret_file = {self._secret}\n")

    def calls(self, count: int) -> list[tuple[float, str]]:
        """Waits for that many events; returns each one's time and type."""
        log = self._nginx.dir / "calls"
        # Only what is new is read, so that waiting takes no time from a trial.
        with log.open("rb") as file:
            seen = itertools.accumulate(iter(
                lambda: file.read().count(b"\n"), None))
            eventually(lambda: next(seen) >= count, timeout=600,
                       what="the calls")
        lines = [line.split() for line in log.read_text().splitlines()]
        assert len({name for _, name, _ in lines}) == len(lines) == count
        return [(float(when), kind) for when, _, kind in lines]
