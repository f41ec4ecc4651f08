"""Starts servers, and stops them all in reverse order."""

import functools
from typing import Any

from .drainer import Hookwell
from .nginx import Nginx
from .place import Place
from .postgres import Database, PgBouncer, Postgres
from .process import Env, Process, Result
from .proxy import Proxy
from .receiver import Receiver
from .redis import Redis
from .tls import Authority
from .topologies import Cluster, Sentinel, replica_of


class Stack(Place):
    """A context manager. Each method takes its class's arguments.

    Leaving it raises if anything logged a sanitizer report or nginx alert.
    """

    def redis(self, conf: str = "", **options: Any) -> Redis:
        return Redis(self, conf, **options).start()

    def replica(self, primary: Redis, **options: Any) -> Redis:
        return replica_of(self, primary, **options)

    def sentinel(self, **options: Any) -> Sentinel:
        return Sentinel(self, **options)

    def cluster(self, **options: Any) -> Cluster:
        return Cluster(self, **options)

    def postgres(self, **options: Any) -> Postgres:
        return Postgres(self, **options).start()

    def pgbouncer(self, database: Database, **options: Any) -> PgBouncer:
        return PgBouncer(self, database, **options).start()

    def nginx(self, server: str = "", **options: Any) -> Nginx:
        return Nginx(self, server, **options).start()

    def nginx_test(self, server: str = "", **options: Any) -> Result:
        """nginx -t"""
        return Nginx(self, server, **options).test()

    def hookwell(self, redis: Any = None, database: Any = None,
                 **options: Any) -> Hookwell:
        return Hookwell(self, redis, database, **options)

    def process(self, name: str, *argv: Any, env: Env = {}) -> Process:
        return Process(self, name, argv, env).start()

    def proxy(self, target: Any) -> Proxy:
        """To a port, or to anything that has one."""
        proxy = Proxy(self.port(), getattr(target, "port", target))
        self.callback(proxy.close)
        return proxy

    def receiver(self, *args: Any, port: int = 0, **options: Any) -> Receiver:
        receiver = Receiver(port or self.port(), *args, **options)
        self.callback(receiver.close)
        return receiver

    def authority(self) -> Authority:
        """A new one, which nothing else trusts."""
        return Authority(self.folder("ca"))

    @functools.cached_property
    def ca(self) -> Authority:
        return self.authority()
