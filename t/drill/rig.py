"""The servers under drill, with a proxy on every connection between them."""

import random
import time
from pathlib import Path
from typing import Sequence

from harness import SECRET, Stack
from harness.receiver import Call

from .events import number_in

DRAINERS = 3
CLAIM_AFTER_SECONDS = 1

SIGNED = f"hookwell_verify stripe; hookwell_secret {SECRET};"
LOCATIONS = {
    "anonymous": "hookwell_verify none;",
    "chains": f"hookwell_verify bearer; hookwell_secret {SECRET}; "
              "hookwell_jobs on;",
}
# With one attempt, an outage that spent it would show as a dead letter.
SETTINGS = f"""
attempts    = 1
backoff     = 20ms..200ms
timeout     = 2s
claim_after = {CLAIM_AFTER_SECONDS}s
"""
SECTIONS = {
    "keyed": """
[queue keyed]
attempts = 100
apply    = public.record_effect
key      = json:/key
""",
    "endpoint": """
[queue endpoint]
attempts = 100
key      = json:/key

[endpoint endpoint/receiver]
url         = {url}/hook
secret_file = {secret}
""",
    "chains": """
[queue chains]
attempts = 100
apply    = public.record_effect
""",
}


class Rig:
    def __init__(self, stack: Stack, queues: Sequence[str], seed: int) -> None:
        self.queues = queues
        # Small, so that kills also meet rewrites, and restarts are quick.
        self.redis = stack.redis(auto_aof_rewrite_min_size="16mb")
        self.postgres = stack.postgres(log_min_messages="fatal",
                                       log_min_error_statement="panic")
        self.db = self.postgres.database()
        stack.hookwell(self.redis, self.db).run("migrate")
        self.db.sql(Path(__file__).with_name("effects.sql").read_text())

        self._luck = random.Random(seed)
        self.answered: list[int | None] = []
        self.receiver = stack.receiver(self._respond)

        self.edge_link = stack.proxy(self.redis)
        self.nginx = stack.nginx(
            "\n".join(f"location = /{queue} {{ hookwell {queue}; "
                      f"{LOCATIONS.get(queue, SIGNED)} }}" for queue in queues),
            http="hookwell_timeout 1s;", redis=self.edge_link.url(self.redis),
            workers=2, log_level="warn")

        config = SETTINGS + "".join(SECTIONS.get(q, "") for q in queues).format(
            url=self.receiver.url,
            secret=stack.file("endpoint.secret", "whsec_" + "drill" * 8))
        self.redis_links = [stack.proxy(self.redis) for _ in range(DRAINERS)]
        self.db_links = [stack.proxy(self.db) for _ in range(DRAINERS)]
        self.drainers = [
            stack.hookwell(to_redis.url(self.redis),
                           to_db.url(self.db)).start(config=config)
            for to_redis, to_db in zip(self.redis_links, self.db_links)]
        self.frozen_until: dict[int, float] = {}

    def _respond(self, call: Call) -> int | None:
        if self._luck.random() < 0.02:
            return self._luck.choice([500, None])
        self.answered.append(number_in(call.body))
        return 200

    def tend(self) -> None:
        """Wakes the drainers that are due, and fails if one has died."""
        for index, due in list(self.frozen_until.items()):
            if time.monotonic() > due:
                del self.frozen_until[index]
                self.drainers[index].thaw()
                self.db_links[index].thaw()
        for process in (*self.drainers, self.nginx, self.redis, self.postgres):
            assert process.alive, f"{process.dir.name} exited by itself"

    def backlog(self) -> int:
        self.tend()
        return sum(map(self.redis.length, self.queues))

    def undelivered(self) -> int:
        return self.db.count("hookwell.deliveries WHERE state = 'waiting'")
