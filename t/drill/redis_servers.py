"""The drill's Redis, alone or under Sentinel, and the proxies before it."""

import time

from harness import Proxy, Redis, Stack, eventually

# Small, so that kills also meet rewrites, and restarts are quick.
OPTIONS = {"auto_aof_rewrite_min_size": "16mb"}


class Single:
    durability = "disk"

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self.primary = stack.redis(**OPTIONS)
        self.url = self.primary.url

    def proxied(self) -> tuple[str, list[Proxy]]:
        """A URL, and the new proxies through which it leads to Redis."""
        link = self._stack.proxy(self.primary)
        return link.url(self.primary), [link]


class _SentinelProxy(Proxy):
    """Makes Sentinel name a server's proxy in place of the server."""

    def __init__(self, port: int, target: int, links: list[Proxy]) -> None:
        self._ports = [(b"\n%d\r" % link.target, b"\n%d\r" % link.port)
                       for link in links]
        super().__init__(port, target)

    def _write(self, link, direction, data):
        # Every port has five digits, so the reply's lengths stay true.
        for server, proxy in self._ports:
            data = data.replace(server, proxy)
        super()._write(link, direction, data)


def _has_a_copy_on_disk(replica: Redis) -> bool:
    info = replica.client.info()
    return (info.get("master_link_status") == "up"
            and not info["aof_rewrite_in_progress"]
            and not info["aof_rewrite_scheduled"])


class Replicated:
    """A primary, and a replica that has every accepted event."""

    durability = "disk replicas=1"

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._group = stack.sentinel(**OPTIONS)
        self._sentinel = self._group.sentinels[0]
        self.primary = self._group.primary()
        self.url = self._group.url
        # Only the drill starts a failover, however slow a restart is.
        self._sentinel.client.sentinel_set(
            self._group.name, "down-after-milliseconds", 600_000)

    def proxied(self) -> tuple[str, list[Proxy]]:
        links = [self._stack.proxy(node) for node in self._group.nodes]
        front = _SentinelProxy(self._stack.port(), self._sentinel.port, links)
        self._stack.callback(front.close)
        return self.url.replace(self._sentinel.address, front.address), links

    def fail_over(self, overlap_seconds: float) -> None:
        """The old primary takes writes for a while, and then loses them."""
        old = self.primary
        replica, = (node for node in self._group.nodes if node is not old)
        eventually(lambda: _has_a_copy_on_disk(replica), what="the replica")
        self.primary = self._group.failover()
        time.sleep(overlap_seconds)
        # Sentinel would take ten seconds, in which nothing is accepted.
        old.client.replicaof("127.0.0.1", self.primary.port)
