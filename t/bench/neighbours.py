"""How long a healthy queue's events wait beside ones that are in trouble."""

import contextlib
import time

from harness import BUILD, Stack, eventually
from harness.events import WEBHOOK_SECRET, entry

from .accepting import Figures, scaled
from .servers import Sink, database, durable_redis, plain_nginx

EVENTS = 100
EVENTS_A_SECOND = 10
# The neighbours' trouble begins after this many, so that its onset counts too.
QUIET_EVENTS = 5
PATIENCE = 120

SCHEMA = """
    CREATE TABLE effects (id text);
    CREATE TABLE account AS SELECT 0 AS n;
    CREATE FUNCTION handle(e hookwell.events) RETURNS void LANGUAGE plpgsql
    AS $$ BEGIN
        CASE e.type
            WHEN 'good' THEN INSERT INTO effects VALUES (e.id);
            WHEN 'locked' THEN UPDATE account SET n = n + 1;
            WHEN 'slow' THEN PERFORM pg_sleep(1);
            ELSE RAISE 'no';
        END CASE;
    END $$"""
TRIGGER = """
    CREATE FUNCTION hang() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN PERFORM pg_sleep(3600); RETURN NEW; END $$;
    CREATE TRIGGER hang BEFORE INSERT ON hookwell.events FOR EACH ROW
    WHEN (NEW.type = 'trigger') EXECUTE FUNCTION hang()"""
KEYED = "key = json:/k\n"
APPLY = "apply = handle\n"


class Neighbours:
    """Each of the methods that `beside` can name sets up one queue."""

    def __init__(self, stack: Stack, size: float) -> None:
        self.stack, self.size = stack, size
        self.redis = durable_redis(stack)
        self.db = database(stack, self.redis)
        self.db.sql(SCHEMA)
        self.config = ""
        self.env: dict[str, object] = {}
        # Each queue's name is also its events' type.
        self.backlogs: dict[str, int] = {}
        self.bad_for_each_good = 0
        self._secret = stack.file("neighbour.secret", WEBHOOK_SECRET)

    def queue(self, name: str, backlog: int, settings: str = "") -> None:
        self.config += f"[queue {name}]\n{settings}"
        self.backlogs[name] = scaled(backlog, self.size)

    def endpoint(self, name: str, url: str, settings: str = "") -> None:
        self.config += (f"[endpoint {name}]\nurl = {url}\n"
                        f"secret_file = {self._secret}\n{settings}")

    def answering(self, status: int) -> str:
        return plain_nginx(self.stack, f"return {status};", workers=1,
                           build=None).url

    def locked(self) -> None:
        application = self.stack.enter_context(
            contextlib.closing(self.db.connect()))
        application.cursor().execute("UPDATE account SET n = 1")
        self.queue("locked", 100, APPLY)

    def slow(self) -> None:
        self.queue("slow", 100, APPLY)

    def raising(self) -> None:
        self.queue("raising", 3000, APPLY)

    def trigger(self) -> None:
        self.db.sql(TRIGGER)
        self.queue("trigger", 6, KEYED)

    def hanging(self) -> None:
        self.queue("hanging", 1000)
        self.endpoint("hanging/e",
                      f"http://127.0.0.1:{Sink(self.stack, 60).port}")

    def unavailable(self) -> None:
        self.queue("unavailable", 20_000)
        self.endpoint("unavailable/e", self.answering(503))

    def dns(self) -> None:
        shim = BUILD / "shims/slow-dns.so"
        assert shim.exists(), "run `make bench-tools`"
        self.env["LD_PRELOAD"] = shim
        self.queue("dns", 100)
        self.endpoint("dns/e", f"http://slow-dns.invalid:{self.stack.port()}",
                      "timeout = 2s\n")

    def fanout(self) -> None:
        self.queue("fanout", 3000, KEYED)
        url = self.answering(200)
        for n in range(200):
            self.endpoint(f"fanout/e{n}", url)

    def rejected(self) -> None:
        self.bad_for_each_good = 9


def beside(stack: Stack, size: float, troubles: str) -> Figures:
    """The longest from publishing to the function's commit, or to the call."""
    rig = Neighbours(stack, size)
    for trouble in troubles.split():
        getattr(rig, trouble)()
    sink = plain_nginx(stack, """
        if ($http_hookwell_type != good) { return 400; }
        access_log calls calls if=$good;
        return 200;""", """
        map $status $good { 200 1; }
        log_format calls '$http_webhook_id $msec';""", workers=1, build=None)
    rig.config += f"[queue healthy]\n{APPLY}{KEYED}"
    rig.endpoint("healthy/e", sink.url)
    redis, db = rig.redis, rig.db

    def arrivals() -> list[tuple[str, float | str]]:
        calls = (sink.dir / "calls").read_text().splitlines()
        return [tuple(line.split()) for line in calls] + db.sql(
            "SELECT id, extract(epoch FROM pg_xact_commit_timestamp(xmin))"
            "::float FROM effects")

    stack.hookwell(redis, db).start(config=rig.config, env=rig.env)
    redis.add_all("healthy", [entry("first", "good")])
    eventually(lambda: len(arrivals()), 2)

    # Made beforehand, so as not to hold up the healthy queue's sender.
    backlogs = {name: [entry(n, name, k=n) for n in range(count)]
                for name, count in rig.backlogs.items()}
    published, began = {}, time.time()
    for n in range(QUIET_EVENTS + scaled(EVENTS, size)):
        time.sleep(max(0, began + n / EVENTS_A_SECOND - time.time()))
        if n == QUIET_EVENTS:
            for name, entries in backlogs.items():
                redis.add_all(name, entries)
        elif n > QUIET_EVENTS and n % EVENTS_A_SECOND == 0:
            # Events that come later could each take another connection.
            for name in backlogs:
                redis.add_all(name, [entry(f"late-{n}", name, k=f"late-{n}")])
        bad = [entry(f"{n}-{i}", "bad", k=f"{n}-{i}")
               for i in range(rig.bad_for_each_good)]
        published[str(n)] = time.time()
        redis.add_all("healthy", [*bad, entry(n, "good", k=n)])
    eventually(lambda: len(arrivals()), 2 * (len(published) + 1),
               timeout=PATIENCE, what="the healthy queue's events")
    return {"time": 1000 * max(float(when) - published[id]
                               for id, when in arrivals() if id != "first")}
