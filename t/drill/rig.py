"""The servers under drill, with a proxy on every connection between them."""

import collections
import random
import time
from pathlib import Path
from typing import Any, Sequence

from harness import SECRET, Answer, Stack
from harness.receiver import Call

from .events import Events, number_in
from .redis_servers import Replicated, Single

DRAINERS = 3
CLAIM_AFTER_SECONDS = 1
TIMEOUT_SECONDS = 2
# Four attempts take under half a second. Every outage lasts longer, so one
# that spent attempts would kill good events.
ATTEMPTS = 4

SIGNED = f"hookwell_verify stripe; hookwell_secret {SECRET};"
LOCATIONS = {
    "anonymous": "hookwell_verify none;",
    "chains": f"hookwell_verify bearer; hookwell_secret {SECRET}; "
              "hookwell_jobs on;",
}
SETTINGS = f"""
attempts    = {ATTEMPTS}
backoff     = 20ms..200ms
timeout     = {TIMEOUT_SECONDS}s
claim_after = {CLAIM_AFTER_SECONDS}s
on_dead     = skip

[queue keyed]
apply = public.record_effect
key   = json:/key

[queue endpoint]
key = json:/key

[queue unkeyed]
apply = public.record_effect

[queue chains]
apply = public.record_effect
"""
ENDPOINT = """
[endpoint {name}]
url         = http://127.0.0.1:{port}/{name}
secret_file = {secret}
types       = {types}
"""


def takes_copies(revision: int) -> bool:
    """Each change of rules turns the endpoint unkeyed/copy on or off."""
    return revision % 2 == 0


def entry_time(entry_id: bytes) -> float:
    return int(entry_id.split(b"-")[0]) / 1000


class Rig:
    def __init__(self, stack: Stack, events: Events, queues: Sequence[str],
                 seed: int, replicated: bool, drainer_build: Path) -> None:
        self._stack = stack
        self.events = events
        self.queues = queues
        self.redis = Replicated(stack) if replicated else Single(stack)
        self.postgres = stack.postgres(log_min_messages="fatal",
                                       log_min_error_statement="panic")
        self.db = self.postgres.database()
        self.hookwell = stack.hookwell(self.redis, self.db, build=drainer_build)
        self.hookwell.run("migrate")
        self.db.sql(Path(__file__).with_name("effects.sql").read_text())

        # What the audit must know. Times are seconds since 1970.
        # By stage: when each fault that could hold it up began and ended.
        self.disturbed: dict[str, list[tuple[float, float]]] = {
            "store": [], "deliver": []}
        # By revision of the rules: when recording it began and ended.
        self.revisions = [(0.0, 0.0)]
        # By event number: when this was done for it or to it.
        self.mended: dict[int, float] = {}
        self.retried: dict[int, float] = {}
        self.discarded: dict[int, float] = {}
        # By endpoint: the events that it answered with 200, in that order.
        self.answered: dict[str, list[Any]] = collections.defaultdict(list)

        self._luck = random.Random(seed)
        self.receivers = [stack.receiver(self._respond)]
        self._absent_port = stack.port()
        self._secret = stack.file("endpoint.secret", "whsec_" + "drill" * 8)

        url, self.edge_links = self.redis.proxied()
        self.nginx = stack.nginx(
            "\n".join(f"location = /{queue} {{ hookwell {queue}; "
                      f"{LOCATIONS.get(queue, SIGNED)} }}" for queue in queues),
            http="hookwell_timeout 1s; "
                 f"hookwell_durability {self.redis.durability};",
            redis=url, workers=2, log_level="warn")

        url, self.redis_links = self.redis.proxied()
        self.db_links = [stack.proxy(self.db) for _ in range(DRAINERS)]
        self.drainers = [
            stack.hookwell(url, link.url(self.db), build=drainer_build)
            .start(config=self.config(0)) for link in self.db_links]
        self.frozen_until: dict[int, float] = {}

    def config(self, revision: int) -> str:
        port = self.receivers[0].port
        copies = "good, " * takes_copies(revision) + f"revision_{revision}_"
        return SETTINGS + "".join(
            ENDPOINT.format(name=name, port=port, types=types,
                            secret=self._secret)
            for name, port, types in [
                ("endpoint/receiver", port, "*"),
                ("endpoint/absent", self._absent_port, "absent.*"),
                ("unkeyed/receiver", port, "*"),
                ("unkeyed/absent", self._absent_port, "absent.*"),
                ("unkeyed/copy", port, copies)])

    def _respond(self, call: Call) -> Answer | int | None:
        number, endpoint = number_in(call.body), call.path[1:]
        failure = self.events.failure(number, endpoint.split("/")[1])
        if failure == "rejected":
            return 400
        if failure == "doubtful":
            return self._luck.choice([502, 503, 504, None])
        if failure == "hanging":
            time.sleep(5 * TIMEOUT_SECONDS)
            return None
        if failure == "postponed" and number not in self.mended:
            return self._luck.choice([429, Answer(503, {"Retry-After": "1"})])
        if (call.headers["hookwell-attempt"] == "1"
                and self._luck.random() < 0.02):
            return self._luck.choice([Answer(500, body=b"unlucky"), None])
        self.answered[endpoint].append(number)
        return 200

    def mend(self, kind: str) -> None:
        """Lets the events so far that fail in this way be delivered."""
        if kind == "unreachable":
            self.receivers.append(
                self._stack.receiver(self._respond, port=self._absent_port))
        for number, flaw in self.events.bad.copy().items():
            if flaw.kind == kind:
                self.mended.setdefault(number, time.time())

    def tend(self) -> None:
        """Wakes the drainers that are due, and fails if one has died."""
        for index, due in list(self.frozen_until.items()):
            if time.monotonic() > due:
                del self.frozen_until[index]
                self.drainers[index].thaw()
                self.db_links[index].thaw()
        for process in (*self.drainers, self.nginx, self.redis.primary,
                        self.postgres):
            assert process.alive, f"{process.dir.name} exited by itself"

    def crash_drainer(self, index: int) -> None:
        self.frozen_until.pop(index, None)
        self.drainers[index].kill()
        # What the proxy holds back must not arrive after all.
        self.db_links[index].cut()
        self.drainers[index].start()

    def dead_letters(self) -> list[tuple[float, dict[str, bytes]]]:
        """When each was written, and its fields."""
        redis = self.redis.primary
        return [(entry_time(entry), {k.decode(): v for k, v in fields.items()})
                for queue in self.queues for entry, fields
                in redis.client.xrange(redis.key(queue, ":dead"))]

    def backlog(self) -> int:
        self.tend()
        return sum(map(self.redis.primary.length, self.queues))

    def undelivered(self) -> int:
        rows = "SELECT FROM hookwell.deliveries WHERE state = 'waiting'"
        if "chains" in self.queues:
            # In one statement, since a chain moves between the two.
            rows += " UNION ALL SELECT FROM hookwell.outbox"
        return self.db.count(f"({rows}) AS unfinished")

    def stray_places(self) -> list[str]:
        """Events that have a place in their key's order, but are gone."""
        places = self.db.column("SELECT id FROM hookwell.deliveries"
                                " WHERE reserved")
        letters = {fields["id"].decode() for _, fields in self.dead_letters()}
        return sorted(set(places) - letters)

    def has_work_from_before(self, moment: float) -> bool:
        self.tend()
        redis = self.redis.primary
        for queue in self.queues:
            if redis.client.xrange(redis.key(queue), "-", int(moment * 1000),
                                   count=1):
                return True
        return self.db.count(
            "hookwell.deliveries JOIN hookwell.events USING (queue, id)"
            " WHERE state = 'waiting' AND destination <> 'absent'"
            " AND received_at <= to_timestamp(%s)", moment) > 0
