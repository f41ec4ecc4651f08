"""Several Redis servers: replicas, Sentinel and Cluster."""

from typing import Any

import redis
from redis.crc import key_slot

from .place import Place
from .redis import Redis, Streams, stream_key
from .waiting import eventually

SLOTS = 16384
# Replicas sync at once, and log in where there are passwords.
REPLICATION = {"repl_diskless_sync_delay": 0}
LOGIN = {"masteruser": "admin", "masterauth": "admin"}
# A node that merely stalls on a loaded machine must not be failed over.
DOWN_AFTER_MS = 5000


def _node(place: Place, options: dict[str, Any], **more: Any) -> Redis:
    login = LOGIN if options.get("password") else {}
    return Redis(place, **{**REPLICATION, **login, **more, **options}).start()


def _role(node: Redis) -> str:
    return node.client.info("replication")["role"]


def _await_replicas(primary: Redis, count: int) -> None:
    # A replica is sent writes only after its first acknowledgement, which
    # may come a second after it reports being in sync.
    def acknowledged() -> int:
        pipeline = primary.client.pipeline(transaction=False)
        return pipeline.publish("harness", "").wait(count, 100).execute()[1]

    eventually(lambda: acknowledged() >= count, what="replicas to sync")


def _url(scheme: str, nodes: list[Redis], path: str,
         options: dict[str, Any], login: str) -> str:
    tls = options.get("tls")
    hosts = ",".join(node.address for node in nodes)
    query = f"?tls=yes&ca={tls.ca}" if tls else ""
    return f"redis+{scheme}://{login}{hosts}{path}{query}"


def replica_of(place: Place, primary: Redis, **options: Any) -> Redis:
    before = primary.client.info("replication")["connected_slaves"]
    primary.client.config_set("repl-diskless-sync-delay", 0)
    replica = _node(place, options, replicaof=f"127.0.0.1 {primary.port}")
    _await_replicas(primary, before + 1)
    return replica


class Sentinel(Streams):
    """A primary, its replicas and their Sentinels. Options are Redis's."""

    name = "main"

    def __init__(self, place: Place, replicas: int = 1, sentinels: int = 1,
                 **options: Any) -> None:
        first = _node(place, options)
        self.nodes = [first] + [replica_of(place, first, **options)
                                for _ in range(replicas)]
        settings = [f"monitor {self.name} 127.0.0.1 {first.port} "
                    f"{sentinels // 2 + 1}",
                    f"down-after-milliseconds {self.name} {DOWN_AFTER_MS}",
                    f"failover-timeout {self.name} 6000"]
        if options.get("password"):
            settings += [f"auth-user {self.name} admin",
                         f"auth-pass {self.name} admin"]
        conf = "\n".join(f"sentinel {line}" for line in settings)
        self.sentinels = [
            Redis(place, conf, durable=False, arguments=["--sentinel"],
                  tls=options.get("tls"), build=options.get("build")).start()
            for _ in range(sentinels)]
        self.url = _url("sentinel", self.sentinels, f"/{self.name}", options,
                        first.login)
        for sentinel in self.sentinels:
            # By default it does nothing for 30 s after a stall of two, and
            # may find its news of a replica too old to promote that.
            sentinel.client.execute_command("SENTINEL", "DEBUG", "tilt-period",
                                            1, "info-period", 2000)
            eventually(lambda: self._knows(sentinel), (replicas, sentinels - 1),
                       what="Sentinel to find the others")

    @property
    def client(self) -> redis.Redis:
        return self.primary().client

    def primary(self) -> Redis:
        """The node that the Sentinels name."""
        _, port = self._asked().sentinel_get_master_addr_by_name(self.name)
        return next(node for node in self.nodes if node.port == port)

    def failover(self) -> Redis:
        """Promotes a replica while the old primary lives; returns it."""
        old = self.primary()
        eventually(lambda: self._asked().execute_command(
            "SENTINEL", "FAILOVER", self.name), ignore=redis.ResponseError)
        eventually(lambda: self.primary() is not old, what="the failover")
        return self.primary()

    def _asked(self) -> redis.Redis:
        return next(one for one in self.sentinels if one.alive).client

    def _knows(self, sentinel: Redis) -> tuple[int, int]:
        replicas = sentinel.client.sentinel_slaves(self.name)
        state = sentinel.client.sentinel_master(self.name)
        return (sum(one["master-link-status"] == "ok" for one in replicas),
                state["num-other-sentinels"])


class _Router:
    """Sends a redis-py call to the owner of its first argument."""

    def __init__(self, cluster: "Cluster") -> None:
        self._cluster = cluster

    def __getattr__(self, command: str) -> Any:
        def call(key: str, *args: Any, **options: Any) -> Any:
            client = self._cluster.owner_of(key).client
            return getattr(client, command)(key, *args, **options)

        return call


def _cluster(node: Redis, *words: Any) -> Any:
    return node.client.execute_command("CLUSTER", *words)


class Cluster(Streams):
    """`shards` primaries with `replicas` each. Options are Redis's."""

    def __init__(self, place: Place, shards: int = 3, replicas: int = 0,
                 **options: Any) -> None:
        buses = [place.port() for _ in range(shards * (1 + replicas))]
        self.nodes = [_node(place, options, cluster_enabled="yes",
                            cluster_port=bus,
                            cluster_node_timeout=DOWN_AFTER_MS,
                            cluster_allow_replica_migration="no")
                      for bus in buses]
        self.client = _Router(self)
        self.url = _url("cluster", self.nodes[:shards], "", options,
                        self.nodes[0].login)
        self._ids = {node: _cluster(node, "MYID") for node in self.nodes}
        for n, node in enumerate(self.nodes):
            _cluster(node, "SET-CONFIG-EPOCH", n + 1)
            if n < shards:
                _cluster(node, "ADDSLOTSRANGE", n * SLOTS // shards,
                         (n + 1) * SLOTS // shards - 1)
        for n, node in enumerate(self.nodes):
            for other, bus in zip(self.nodes[:n], buses):
                _cluster(node, "MEET", "127.0.0.1", other.port, bus)
        for n, node in enumerate(self.nodes[shards:]):
            primary = self._ids[self.nodes[n % shards]]
            eventually(lambda: _cluster(node, "REPLICATE", primary),
                       ignore=redis.ResponseError)
        for node in self.nodes:
            eventually(lambda: b"state:ok" in _cluster(node, "INFO"),
                       what="the cluster to form")
            # A node ignores a failover by one that it takes for a primary.
            eventually(lambda: _cluster(node, "NODES").count(b"slave"),
                       shards * replicas, what="the replicas to be known")
        for node in self.nodes[:shards]:
            _await_replicas(node, replicas)

    def primaries(self) -> list[Redis]:
        return [node for node in self.nodes
                if node.alive and _role(node) == "master"]

    def owner_of(self, key: str) -> Redis:
        slot = key_slot(key.encode())
        # By id: over a unix socket, Redis 7.2+ gives a TLS node's port as 0.
        name = next(owner[2] for first, last, owner, *_
                    in _cluster(self.primaries()[0], "SLOTS")
                    if first <= slot <= last)
        return next(node for node in self.nodes if self._ids[node] == name)

    def owner(self, queue: str) -> Redis:
        return self.owner_of(stream_key(queue))

    def begin_move(self, queue: str, target: Redis) -> None:
        """Moves the queue's keys but not its slot: the owner says ASK."""
        slot, source = key_slot(queue.encode()), self.owner(queue)
        _cluster(target, "SETSLOT", slot, "IMPORTING", self._ids[source])
        _cluster(source, "SETSLOT", slot, "MIGRATING", self._ids[target])
        login = ["AUTH2", "admin", "admin"] if target.login else []
        while keys := _cluster(source, "GETKEYSINSLOT", slot, 100):
            source.client.execute_command("MIGRATE", "127.0.0.1", target.port,
                                          "", 0, 30000, *login, "KEYS", *keys)

    def finish_move(self, queue: str, target: Redis) -> None:
        """Hands the slot over: the old owner now says MOVED."""
        slot = key_slot(queue.encode())
        for node in sorted(self.primaries(), key=lambda one: one is not target):
            _cluster(node, "SETSLOT", slot, "NODE", self._ids[target])

    def move(self, queue: str) -> Redis:
        """Reshards the queue to another primary, and returns that."""
        source = self.owner(queue)
        target = next(one for one in self.primaries() if one is not source)
        self.begin_move(queue, target)
        self.finish_move(queue, target)
        return target

    def failover(self, queue: str) -> Redis:
        """Promotes a replica of the queue's owner, and returns it."""
        port = self.owner(queue).port
        replica = next(
            node for node in self.nodes if node.alive
            and node.client.info("replication").get("master_port") == port)

        def promoted() -> bool:
            _cluster(replica, "FAILOVER")
            return eventually(lambda: _role(replica) == "master", timeout=6)

        # Redis gives a request up after five seconds, and may have dropped it.
        eventually(lambda: _role(replica) == "master" or promoted(),
                   ignore=(AssertionError, redis.ResponseError),
                   what="the promotion")
        eventually(lambda: self.owner(queue) is replica, what="the failover")
        return replica
