"""A private Redis."""

from typing import Any, Iterable, Sequence
from urllib.parse import quote

import redis

from . import builds
from .place import Place
from .process import Env, Process
from .tls import Certificate
from .waiting import PATIENCE

EVERYTHING = "~* &* +@all"


def stream_key(queue: str, suffix: str = "") -> str:
    return f"hookwell:{{{queue}}}{suffix}"


class Streams:
    """Hookwell's keys, read and written through `client`."""

    client: Any

    key = staticmethod(stream_key)

    def add(self, queue: str, **fields: str | bytes) -> str:
        """Publishes an entry as the module would; returns its stream id."""
        self.client.sadd("hookwell:queues", queue)
        return self.client.xadd(stream_key(queue), fields).decode()

    def add_all(self, queue: str, entries: Iterable[dict[str, Any]]) -> None:
        """Many entries, in order, with one fsync."""
        self.client.sadd("hookwell:queues", queue)
        pipeline = self.client.pipeline()
        for fields in entries:
            pipeline.xadd(stream_key(queue), fields)
        pipeline.execute()

    def counter(self, queue: str, name: str) -> int:
        """One of the counts that drainers keep."""
        return int(self.client.hget(stream_key(queue, ":state"), name) or 0)

    def length(self, queue: str, suffix: str = "") -> int:
        return self.client.xlen(stream_key(queue, suffix))

    def entries(self, queue: str, suffix: str = "") -> list[dict[str, bytes]]:
        return [{name.decode(): value for name, value in fields.items()}
                for _, fields in self.client.xrange(stream_key(queue, suffix))]


class Redis(Process, Streams):
    """Configured as conf/redis.conf says, unless `durable` is false.

    `conf` is more lines of redis.conf, and so is each other keyword:
    maxmemory_policy="allkeys-lru". With `password`, `url` carries it; with
    `user` too, that is an ACL user who has the rights in `acl`. `client`
    (redis-py) may always do everything.
    """

    def __init__(self, place: Place, conf: str = "", *, durable: bool = True,
                 tls: Certificate | None = None, user: str = "",
                 password: str = "", acl: str = EVERYTHING,
                 build: str | None = None, env: Env = {},
                 arguments: Sequence[str] = (), **settings: Any) -> None:
        server = builds.program("redis-server", build)
        super().__init__(place, "redis", [server, "redis.conf", *arguments],
                         env)
        self.port = place.port()
        self.address = f"127.0.0.1:{self.port}"
        self.socket = self.dir / "socket"
        self.unix_url = f"unix://{self.socket}"
        self.login = (f"{quote(user, '')}:{quote(password, '')}@"
                      if password else "")
        self.url = (f"rediss://{self.login}{self.address}?ca={tls.ca}" if tls
                    else f"redis://{self.login}{self.address}")

        lines = ["bind 127.0.0.1", f"unixsocket {self.socket}"]
        if durable:
            lines += [f"include {builds.ROOT}/conf/redis.conf", "maxmemory 0"]
        lines += self._listen(tls) + self._users(user, password, acl)
        lines += [f"{name.replace('_', '-')} {value}"
                  for name, value in settings.items()]
        (self.dir / "redis.conf").write_text("\n".join([*lines, conf, ""]))
        admin = {"username": "admin", "password": "admin"} if password else {}
        self.client = redis.Redis(unix_socket_path=str(self.socket),
                                  socket_timeout=PATIENCE, **admin)

    def _listen(self, tls: Certificate | None) -> list[str]:
        if not tls:
            return [f"port {self.port}"]
        return ["port 0", f"tls-port {self.port}", "tls-auth-clients no",
                f"tls-cert-file {tls.cert}", f"tls-key-file {tls.key}",
                f"tls-ca-cert-file {tls.ca}", "tls-replication yes",
                "tls-cluster yes"]

    def _users(self, user: str, password: str, acl: str) -> list[str]:
        if not password:
            return []
        lines = [f"user admin on >admin {EVERYTHING}",
                 f'user {user or "default"} on ">{password}" {acl}']
        return lines + ["user default off"] * bool(user)

    def ready(self) -> bool:
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False

    def wipe(self) -> None:
        """Deletes a stopped server's data, so that it starts empty."""
        for file in [*self.dir.glob("appendonlydir/*"),
                     *self.dir.glob("*.rdb")]:
            file.unlink()

    def close(self) -> None:
        self.client.connection_pool.disconnect()
        self.kill()
