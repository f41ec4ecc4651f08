"""The module with logins, TLS, names, replicas, Sentinel and Cluster."""

import socket
import socketserver
import struct
import threading

import pytest

from harness import eventually
from harness.senders import BRIEF, Traffic, bodies, hook, outcome, together

REPLICATED = "hookwell_durability disk replicas=1;"
HEALTH = "location = /health { hookwell_health; }"
BUILDS = pytest.mark.parametrize("build", [None, "redis8", "valkey9"])
LEAST_RIGHTS = ("+multi +exec +xadd +xlen +sadd +hincrby +hset +config|get "
                "+info +select +wait +asking +cluster|slots")

# One on each of three shards; the set of queues shares that of "b".
QUEUES = ["b", "c", "a"]


def attempts(stack, urls, good=0, **options):
    """Posts through each URL, the good ones first. Returns outcomes and log."""
    edge = stack.nginx("".join(
        hook(f"q{n}", f'hookwell_redis "{url}";' + BRIEF * (n >= good))
        for n, url in enumerate(urls)), **options)
    return together(lambda n: outcome(edge.post(f"/q{n}", b"x")),
                    range(len(urls))), edge.log()


@BUILDS
def test_a_user_with_the_least_rights(stack, build):
    redis = stack.redis(user="edge", password="p@ss/1", build=build,
                        acl=f"~shop:* {LEAST_RIGHTS}")
    password = stack.file("password", "\ufeffp@ss/1\r\n")
    edge = stack.nginx(
        hook(more="hookwell_max_backlog 9;") + HEALTH,
        redis=f"redis://edge@{redis.address}/3?prefix=shop"
              f"&password_file={password}")
    assert edge.post("/q", b"x").status == 202
    assert edge.get("/q").status == 405
    assert edge.get("/health").status == 200
    edge.stop()
    assert redis.client.acl_log() == []
    assert {name: db["keys"] for name, db
            in redis.client.info("keyspace").items()} == {"db3": 3}


def test_logins(stack):
    redis = stack.redis(password="right-one")
    results, log = attempts(stack, [
        redis.url, f"unix://:right-one@{redis.socket}",
        f"redis://:wrong-one@{redis.address}", f"redis://{redis.address}",
        f"{redis.url}/99"], good=2)
    assert results == ["queued"] * 2 + ["redis_unavailable"] * 3
    for cause in "AUTH failed: WRONGPASS", "give the password", "SELECT failed":
        assert cause in log
    assert "-one" not in log
    assert redis.length("q4") == 0


def test_tls_checks_the_chain_and_the_name(stack):
    named = stack.redis(tls=stack.ca.issue("localhost"))
    numbered = stack.redis(tls=stack.ca.issue("127.0.0.1"))
    expired = stack.redis(tls=stack.ca.issue(expired=True))
    ca = f"?ca={stack.ca.path}"
    results, log = attempts(stack, [
        f"rediss://localhost:{named.port}{ca}", numbered.url,
        named.url, f"rediss://localhost:{numbered.port}{ca}", expired.url,
        f"rediss://{numbered.address}?ca={stack.authority().path}",
        f"rediss://{numbered.address}", f"redis://{numbered.address}"], good=2)
    assert results == ["queued"] * 2 + ["redis_unavailable"] * 6
    for cause in ("IP address mismatch", "hostname mismatch", "has expired",
                  "signed certificate in certificate chain"):
        assert cause in log


def test_large_bodies_over_tls(stack):
    redis = stack.redis(tls=stack.ca.issue())
    edge = stack.nginx(hook(more="client_max_body_size 0;"), redis=redis)
    sent = [bytes([n]) * 3 ** n for n in range(8, 16)]
    assert {reply.status for reply in
            together(lambda body: edge.post("/q", body), sent)} == {202}
    assert sorted(bodies(redis)) == sent


class Names(socketserver.BaseRequestHandler):
    """DNS that gives its server's `address` for redis.test, and no more."""

    def handle(self):
        query, channel = self.request
        found = query[12:].startswith(b"\5redis\4test\0")
        answer = (struct.pack(">HHHIH", 0xC00C, 1, 1, 0, 4)
                  + socket.inet_aton(self.server.address))
        channel.sendto(
            query[:2] + struct.pack(">5H", 0x8180 if found else 0x8183, 1,
                                    found, 0, 0)
            + query[12:] + answer * found, self.client_address)


def test_a_name_is_resolved_again_on_reconnecting(stack):
    first = stack.redis()
    second = stack.redis(f"bind 127.0.0.2\nport {first.port}")
    names = stack.enter_context(socketserver.UDPServer(("127.0.0.1", 0), Names))
    names.address = "127.0.0.1"
    threading.Thread(target=names.serve_forever, args=[0.01]).start()
    stack.callback(names.shutdown)
    edge = stack.nginx(
        f"resolver 127.0.0.1:{names.server_address[1]} ipv6=off;"
        + hook() + hook("hosts", f"hookwell_redis redis://localhost:"
                        f"{first.port};"),
        redis=f"redis://redis.test:{first.port}")
    assert edge.post("/hosts", b"x").status == 202
    assert edge.post("/q", b"first").status == 202
    names.address = "127.0.0.2"
    first.kill()
    assert edge.post("/q", b"second").status == 202
    assert bodies(second) == [b"second"]


def test_no_202_until_the_replica_has_it(stack, redis):
    replica = stack.replica(redis)
    edge = stack.nginx(BRIEF + REPLICATED + hook() + HEALTH, redis=redis)
    eventually(lambda: edge.get("/health").status, 200)
    assert outcome(edge.post("/q", b"both")) == "queued"
    # It is sent again if the replica is slow to confirm.
    assert set(bodies(replica)) == {b"both"}
    before = bodies(redis)
    replica.kill()
    assert outcome(edge.post("/q", b"alone")) == "not_replicated"
    assert edge.get("/health").text.startswith("not_replicated: 0 replicas")
    assert bodies(redis) == [*before, b"alone"]
    replica.start()
    eventually(lambda: outcome(edge.post("/q")), "queued")


@pytest.mark.parametrize("build", [None, "valkey9"])
def test_sentinel_s_failover_loses_and_refuses_nothing(stack, build):
    group = stack.sentinel(build=build, user="edge", password="p",
                           tls=None if build else stack.ca.issue())
    edge = stack.nginx(REPLICATED + hook(), redis=group)
    with Traffic(edge) as traffic:
        old = group.primary()
        new = group.failover()
        edge.wait_log(f"the primary of .* is {new.address}")

        # Sentinel itself would leave the old one a primary for ten seconds.
        old.client.execute_command("REPLICAOF", "127.0.0.1", new.port)
        traffic.flow()
    assert not traffic.refused
    traffic.check(new)


def test_sentinel_replaces_a_frozen_primary(stack):
    group = stack.sentinel()
    silent = stack.proxy(group.sentinels[0])
    silent.freeze()
    url = group.url.replace("//", f"//127.0.0.1:{stack.port()},"
                            f"{silent.address},")
    edge = stack.nginx(BRIEF + "hookwell_durability disk replicas=0;" + hook(),
                       redis=url)
    with Traffic(edge) as traffic:
        old = group.primary()
        old.freeze()
        eventually(lambda: group.primary() is not old)
        traffic.flow()
    assert traffic.accepted[-1][2] in bodies(group)
    old.kill()


def test_a_wrong_sentinel_name_is_explained(stack):
    group = stack.sentinel(replicas=0)
    results, log = attempts(stack, [group.url + "x"], http=REPLICATED)
    assert results == ["redis_unavailable"]
    assert "/mainx: it knows of none" in log


@BUILDS
def test_resharding_under_load(stack, build):
    cluster = stack.cluster(build=build, user="edge", password="p",
                            acl=f"~hookwell:* {LEAST_RIGHTS}")
    assert len(set(map(cluster.owner, QUEUES))) == 3
    edge = stack.nginx(
        f"hookwell_durability disk replicas=0; {HEALTH}"
        + hook("a", "hookwell_max_backlog 1000000;") + hook("b") + hook("c"),
        redis=cluster)
    with Traffic(edge, QUEUES) as traffic:
        source, target = cluster.owner("a"), cluster.owner("c")
        cluster.begin_move("a", target)
        traffic.flow()
        assert edge.get("/health").status == 200
        cluster.finish_move("a", target)
        traffic.flow()
        cluster.client.delete("hookwell:queues")
        eventually(lambda: cluster.client.scard("hookwell:queues"), 3)
    assert not traffic.refused
    traffic.check(cluster)
    assert "errorstat_ASK" in source.client.info("errorstats")

    results, log = attempts(stack, [source.url], good=1)
    assert results == ["redis_error"] and "needs a redis+cluster://" in log


def test_cluster_failovers_lose_and_refuse_nothing(stack):
    cluster = stack.cluster(replicas=1)
    only_seed = cluster.owner("a")
    edge = stack.nginx(REPLICATED + "".join(map(hook, QUEUES)),
                       redis=f"redis+cluster://{only_seed.address}")
    with Traffic(edge, QUEUES) as traffic:
        cluster.failover("c")
        traffic.flow()
        only_seed.kill()
        eventually(lambda: cluster.owner("a") is not only_seed)
        only_seed.start()
        traffic.flow()
    assert not traffic.refused
    traffic.check(cluster)
