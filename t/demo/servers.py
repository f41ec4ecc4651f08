"""The servers that the demo and `make dev` share."""

from harness import SECRET, Stack, eventually
from harness.terminal import heading, table

PATH = "/webhooks/stripe"
LOCATIONS = """
        location = {path} {{
            hookwell             stripe;
            hookwell_verify      stripe;
            hookwell_secret_file {secret};
        }}
        location = /webhooks/open {{
            hookwell        open;
            hookwell_verify none;
        }}
        location = /webhooks/health {{
            hookwell_health;
        }}"""


class Servers:
    def __init__(self, stack: Stack) -> None:
        heading(f"Starting private servers in {stack.dir}")
        self.secret = stack.file("stripe.secret", SECRET + "\n")
        self.redis = stack.redis()
        self.postgres = stack.postgres(fsync="on")
        self.db = self.postgres.database()
        self.nginx = stack.nginx(
            LOCATIONS.format(path=PATH, secret=self.secret), redis=self.redis,
            timeout="5s")
        self.hookwell = stack.hookwell(self.redis, self.db)
        self.metrics = f"127.0.0.1:{stack.port()}"
        self.drainer = self.hookwell.start(config=f"listen = {self.metrics}\n")
        eventually(lambda: self.db.value(
            "SELECT to_regclass('hookwell.events')"), what="the schema")
        table([("nginx", self.nginx.url), ("Redis", self.redis.url),
               ("Postgres", self.db.url),
               ("drainer", f"http://{self.metrics}/metrics")], "<<")
