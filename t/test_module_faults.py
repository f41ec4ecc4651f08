"""The module, when one Redis or the way to it fails."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from redis import ResponseError

from harness import PLAIN_BUILD, eventually
from harness.client import read_reply
from harness.senders import (BRIEF, Traffic, bodies, hook, outcome, together,
                             waiting)

HEALTH = "location = /health { hookwell_health; }"
# Only where the test bears any request running out of time.
HASTY = "hookwell_timeout 400ms;"
BUILDS = pytest.mark.parametrize("build", [None, "redis8", "valkey9"])
MB = 1024 * 1024


def post(edge, body=b"x", queue="q"):
    return outcome(edge.post(f"/{queue}", body))


def health(edge):
    reply = edge.get("/health")
    assert reply.status == (200 if reply.text == "ok\n" else 503)
    return reply.text.split(":")[0].strip()


@BUILDS
def test_a_stock_redis_is_refused_until_the_logged_fix_is_run(stack, build):
    redis = stack.redis(durable=False, build=build)
    edge = stack.nginx(hook() + HEALTH, redis=redis)
    assert (post(edge), health(edge)) == ("redis_unsafe", "redis_unsafe")
    assert redis.length("q") == 0

    # The new file is of no use until it is complete, so make that take a while.
    redis.client.config_set("rdb-key-save-delay", 100000)
    for command in edge.wait_log("in redis-cli: (.*REWRITE)")[1].split("; "):
        redis.client.execute_command(*command.split())
    assert (post(edge, b"kept"), health(edge)) == ("queued", "ok")
    redis.kill()
    redis.start()
    assert bodies(redis) == [b"kept"]


def test_a_new_worker_waits_for_the_first_file_too(stack):
    redis = stack.redis(durable=False, save='""')
    redis.client.set("slow to save", 1)
    redis.client.config_set("rdb-key-save-delay", 2_000_000)
    redis.client.config_set("appendfsync", "always")
    redis.client.config_set("appendonly", "yes")
    redis.client.config_set("rdb-key-save-delay", 0)
    redis.client.config_rewrite()
    edge = stack.nginx(hook(), redis=redis)
    assert post(edge, b"kept") == "queued"
    redis.kill()
    redis.start()
    assert bodies(redis) == [b"kept"]


@pytest.mark.parametrize("durability", ["disk", "trust"])
def test_a_replica_that_takes_writes_is_refused(stack, durability):
    redis = stack.redis(replica_read_only="no")
    edge = stack.nginx(BRIEF + hook(more=f"hookwell_durability {durability};"),
                       redis=redis)
    assert post(edge) == "queued"
    redis.client.execute_command("REPLICAOF", "127.0.0.1", stack.port())
    assert post(edge) == "redis_unavailable"
    assert "it is a replica" in edge.log()


def test_a_location_s_own_buffer_counts_only_its_bodies(stack, nginx, redis):
    slow = stack.proxy(redis)
    edge = nginx(hook("slow", f"hookwell_redis {slow.url(redis)};")
                 + hook("small", "hookwell_buffer 1k;"))
    trap = slow.trap("freeze", b"xxxx")
    with ThreadPoolExecutor() as background:
        large = background.submit(post, edge, b"x" * 5000, "slow")
        trap.wait()
        assert post(edge, queue="small") == "queued"
        slow.thaw()
    assert large.result() == "queued"


@pytest.mark.parametrize("durability, refused", [
    ("disk", ["appendfsync", "no-appendfsync-on-rewrite", "maxmemory-policy",
              "appendonly"]),
    ("trust", ["maxmemory-policy"])])
def test_a_change_is_noticed_before_the_next_202(nginx, redis, durability,
                                                 refused):
    edge = nginx(hook(more=f"hookwell_durability {durability};"))
    redis.client.config_set("maxmemory-policy", "volatile-lru")
    for name, value in [("appendfsync", "everysec"),
                        ("no-appendfsync-on-rewrite", "yes"),
                        ("maxmemory-policy", "allkeys-lru"),
                        ("appendonly", "no")]:
        before = redis.client.config_get(name)[name]
        assert post(edge) == "queued"
        redis.client.config_set(name, value)
        expected = "redis_unsafe" if name in refused else "queued"
        assert [post(edge), post(edge)] == [expected] * 2
        assert (f"CONFIG SET {name} " in edge.log()) == (name in refused)
        redis.client.config_set(name, before)


def test_a_managed_redis_must_be_trusted_by_name(stack):
    redis = stack.redis('rename-command CONFIG ""')
    edge = stack.nginx(hook() + hook("trusting", "hookwell_durability trust;"),
                       redis=redis)
    assert post(edge) == "redis_unsafe"
    assert "hookwell_durability trust" in edge.log()
    assert post(edge, queue="trusting") == "queued"


@BUILDS
def test_errors_refuse_events_and_fail_the_health_check(stack, build):
    redis = stack.redis(build=build)
    edge = stack.nginx(HASTY + hook() + HEALTH, redis=redis)
    run = redis.client.execute_command

    def refusals():
        results = set(together(lambda ask: ask(edge), [post, health]))
        assert not results & {"queued", "ok"}
        return results

    for fault, cure, expected in [
            ("CONFIG SET maxmemory 1", "CONFIG SET maxmemory 0", "redis_full"),
            ("CONFIG SET min-replicas-to-write 1",
             "CONFIG SET min-replicas-to-write 0", "not_replicated"),
            (f"REPLICAOF 127.0.0.1 {stack.port()}", "REPLICAOF NO ONE",
             "redis_unavailable"),
            ("SET hookwell:{q} text", "DEL hookwell:{q}", "redis_error")]:
        run(*fault.split())
        eventually(refusals, {expected})
        run(*cure.split())
        eventually(lambda: (post(edge), health(edge)), ("queued", "ok"))

    # Counts that a full Redis could not take are reported later.
    eventually(lambda: redis.client.hget(redis.key("q", ":requests"),
                                         "redis_full"))
    assert not redis.client.exists(redis.key("q", ":health"))


def test_a_failed_snapshot_refuses_events(nginx, redis):
    edge = nginx(hook())
    (redis.dir / "dump.rdb").mkdir()
    redis.client.config_set("save", "3600 1")
    redis.client.config_set("stop-writes-on-bgsave-error", "yes")
    redis.client.bgsave()
    eventually(lambda: post(edge), "redis_error")
    assert "MISCONF" in edge.log()
    redis.kill()


def test_one_queue_s_error_spares_the_others(stack):
    redis = stack.redis(user="edge", password="p", acl="+@all ~hookwell:queues "
                        "~hookwell:{q} ~hookwell:{text}")
    redis.client.set(redis.key("text"), "not a stream")
    proxy = stack.proxy(redis)
    proxy.delay = 0.02
    edge = stack.nginx(hook() + hook("text") + hook("denied"),
                       redis=proxy.url(redis))
    queues = ["q", "text", "denied"] * 10
    assert together(lambda queue: post(edge, queue=queue), queues) == [
        "queued", "redis_error", "redis_error"] * 10
    assert redis.length("q") == 10


def test_many_queues_share_a_transaction(stack, redis):
    proxy = stack.proxy(redis)
    proxy.freeze()
    queues = [f"q{n}" for n in range(40)]
    edge = stack.nginx("".join(map(hook, queues)), redis=proxy.url(redis))
    with waiting(edge, queues) as outcomes:
        proxy.thaw()
    assert outcomes == ["queued"] * 40
    assert all(bodies(redis, queue) == [queue.encode()] for queue in queues)
    [file] = redis.dir.glob("appendonlydir/*.incr.aof")
    counts = [part.count(b"XADD") for part in file.read_bytes().split(b"EXEC")]
    assert max(counts) == 40


def burst(edge, name):
    sent = [b"%b %d " % (name, n) + bytes(7000) for n in range(40)]
    return dict(zip(sent, together(lambda body: post(edge, body), sent)))


def test_a_burst_spreads_over_connections_which_may_all_be_cut(stack, redis):
    proxy = stack.proxy(redis)
    proxy.delay = 0.05
    edge = stack.nginx(hook() + hook("trusting", "hookwell_durability trust;"),
                       redis=proxy.url(redis))
    together(lambda _: post(edge, bytes(7000), "trusting"), range(40))
    assert proxy.accepted == 2
    results = {}
    eventually(lambda: results.update(burst(edge, b"a")) or proxy.accepted > 4)
    trap = proxy.trap("cut", b"b 20 ")
    results.update(burst(edge, b"b"))
    trap.wait()
    assert set(results.values()) == {"queued"}
    assert set(bodies(redis)) == set(results)


def test_a_redis_with_few_connections_to_spare_takes_a_burst(stack):
    redis = stack.redis(maxclients=3)
    proxy = stack.proxy(redis)
    proxy.delay = 0.05
    edge = stack.nginx(hook(more="hookwell_max_backlog 999999;"),
                       redis=proxy.url(redis))

    def rejected():
        assert set(burst(edge, b"a").values()) == {"queued"}
        return redis.client.info("stats")["rejected_connections"]

    assert eventually(rejected) < 64


def test_the_backlog_limit_holds_across_connections(stack, redis):
    proxy = stack.proxy(redis)
    proxy.delay = 0.02
    edge = stack.nginx(hook(more="hookwell_max_backlog 60;"),
                       redis=proxy.url(redis))
    results = {**burst(edge, b"a"), **burst(edge, b"b")}
    assert list(results.values()).count("queued") == redis.length("q")
    assert 60 <= redis.length("q") < 66


def test_the_backlog_limit(nginx, redis):
    edge = nginx(hook(more="hookwell_max_backlog 5;") + hook("other") + HEALTH)
    redis.add("q", body="another publisher's")
    results = together(lambda _: post(edge), range(12))
    assert sorted(results) == ["backlog_full"] * 8 + ["queued"] * 4
    assert (health(edge), post(edge, queue="other")) == ("backlog_full",
                                                         "queued")
    redis.client.xtrim(redis.key("q"), 4, approximate=False)
    assert [health(edge), post(edge), post(edge)] == [
        "ok", "queued", "backlog_full"]


def test_health_checks_the_redis_that_it_is_given(stack, nginx):
    other = stack.redis(durable=False)
    edge = nginx(hook() + HEALTH + "location = /other { hookwell_health; "
                 f"hookwell_redis {other.url}; }}")
    assert (health(edge), edge.post("/health").status) == ("ok", 405)
    assert "CONFIG SET appendonly yes" in edge.get("/other").text
    assert other.client.keys() == []


def test_queues_are_listed_again_after_a_flush(nginx, redis):
    edge = nginx(hook() + hook("idle"))
    redis.client.flushall()
    assert post(edge) == "queued"
    assert redis.client.sismember("hookwell:queues", "q")
    eventually(lambda: redis.client.sismember("hookwell:queues", "idle"))


def test_restarts_and_reloads_are_invisible(nginx, redis):
    edge = nginx(hook(), workers=2)
    with Traffic(edge) as traffic:
        redis.kill()
        edge.reload()
        redis.start()
        traffic.flow()
        for _ in range(3):
            edge.reload()
            traffic.flow()
        redis.restart()
        traffic.flow()
    assert not traffic.refused
    traffic.check(redis)
    eventually(lambda: len(edge.children()), 2)


def test_a_quitting_worker_finishes_an_upload(nginx, redis):
    edge = nginx(hook())
    with edge.connect() as connection:
        connection.sendall(b"POST /q HTTP/1.1\r\nHost: x\r\nContent-Length: "
                           b"1000000\r\nExpect: 100-continue\r\n\r\n")
        connection.recv(100)
        edge.reload()
        redis.client.client_kill_filter(_type="normal", skipme=True)
        connection.sendall(bytes(1000000))
        assert read_reply(connection).status == 202
    assert bodies(redis) == [bytes(1000000)]


def test_a_forced_shutdown_abandons_requests_cleanly(stack, redis):
    proxy = stack.proxy(redis)
    edge = stack.nginx(hook(more="client_max_body_size 0;") + HEALTH,
                       main="worker_shutdown_timeout 100ms;",
                       redis=proxy.url(redis))
    trap = proxy.trap("freeze", b"half")
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(edge.post, "/q", b"half" * (8 * MB))
        trap.wait()
        assert edge.stop() == 0
        assert isinstance(sent.exception(), ConnectionError)
    proxy.thaw()
    assert redis.length("q") == 0


def test_events_wait_while_redis_loads(nginx, redis):
    edge = nginx(hook())
    redis.client.mset({n: "x" * 1100 for n in range(1000)})
    redis.client.config_set("rdbcompression", "no")
    redis.client.bgrewriteaof()
    eventually(lambda: not redis.client.info()["aof_rewrite_in_progress"])
    redis.stop()
    redis.argv += ["--key-load-delay", "30000",
                   "--loading-process-events-interval-bytes", "1024"]
    with ThreadPoolExecutor() as pool, waiting(edge, ["q"]) as outcomes:
        started = pool.submit(redis.start)
        edge.wait_log("LOADING")
        redis.client.config_set("key-load-delay", 0)
        started.result()
    assert outcomes == ["queued"]


def test_events_wait_for_another_client_s_script(nginx, redis):
    edge = nginx(hook())
    redis.client.config_set("busy-reply-threshold", 10)
    with Traffic(edge) as traffic, ThreadPoolExecutor() as pool:
        script = pool.submit(redis.client.eval, "while true do end", 0)
        edge.wait_log("BUSY")
        redis.client.script_kill()
        assert isinstance(script.exception(), ResponseError)
        traffic.flow()
    assert not traffic.refused
    traffic.check(redis)


def test_a_demoted_primary_is_left_for_the_new_one(stack, redis):
    replica = stack.replica(redis)
    address = stack.proxy(redis)
    edge = stack.nginx(hook(more="hookwell_durability disk replicas=1;"),
                       redis=address.url(redis))
    with Traffic(edge) as traffic:
        redis.client.execute_command("FAILOVER")
        eventually(lambda: replica.client.info()["role"], "master")
        address.target = replica.port
        traffic.flow()
    assert not traffic.refused
    traffic.check(replica)


def test_a_cut_anywhere_is_mended_by_sending_again(stack, redis):
    proxy = stack.proxy(redis)
    edge = stack.nginx(hook(), redis=proxy.url(redis))
    places = [("up", at) for at in (b"MULTI", b"XADD", b"event", b"EXEC\r",
                                    b"EXEC\r\n", b"appendfsync")]
    # "$15" and "-" are in a stream id, whatever else shares its transaction.
    places += [("down", at) for at in (b"+OK", b"+QUEUED\r\n", b"$15", b"-",
                                       b"always")]
    ids = set()
    for direction, at in places:
        trap = proxy.trap("cut", at, direction)
        ids.add(edge.post("/q", b"event").json()["id"].encode())
        trap.wait()
    stored = [entry["id"] for entry in redis.entries("q")]
    assert set(stored) == ids and len(stored) > len(ids) == len(places)


def test_replies_may_come_a_byte_at_a_time(stack, redis):
    proxy = stack.proxy(redis)
    proxy.trickle = 1
    edge = stack.nginx(hook(), redis=proxy.url(redis))
    assert post(edge) == "queued"
    assert bodies(redis) == [b"x"]


def test_a_black_hole_is_given_up(stack, redis):
    proxy = stack.proxy(redis)
    edge = stack.nginx(HASTY + hook(), redis=proxy.url(redis))
    eventually(lambda: post(edge), "queued")
    proxy.black_hole()
    eventually(lambda: post(edge), "queued")
    assert proxy.accepted > 1


def test_a_half_sent_body_is_never_committed(stack, redis):
    proxy = stack.proxy(redis)
    edge = stack.nginx(
        hook(more=f"client_max_body_size 0; {BRIEF}") + hook("other"),
        redis=proxy.url(redis))
    trap = proxy.trap("freeze", b"half")
    with ThreadPoolExecutor() as pool:
        large = pool.submit(post, edge, b"half" * (8 * MB))
        trap.wait()
        assert post(edge, queue="other") == "queued"
        assert large.result() == "redis_timeout"
    proxy.thaw()
    assert (redis.length("q"), redis.length("other")) == (0, 1)


def test_a_body_that_redis_will_not_take_is_given_up(stack):
    redis = stack.redis(proto_max_bulk_len="1mb")
    edge = stack.nginx(hook(more="client_max_body_size 0;"), redis=redis)
    assert together(lambda body: post(edge, body), [bytes(2 * MB), b"x"]) == [
        "redis_error", "queued"]
    assert "raise its proto-max-bulk-len" in edge.log()


def test_a_frozen_redis_costs_bounded_time_and_memory(stack, redis):
    edge = stack.nginx(
        hook(more=f"hookwell_buffer 4m; {BRIEF}")
        + "location = /page { return 200; }", redis=redis, build=PLAIN_BUILD)
    eventually(lambda: post(edge), "queued")
    before = edge.memory("VmHWM")
    redis.freeze()
    with ThreadPoolExecutor(40) as pool:
        began = time.monotonic()
        sent = [pool.submit(post, edge, bytes(MB)) for _ in range(40)]
        assert edge.get("/page").status == 200
        assert not all(one.done() for one in sent)
        results = {one.result() for one in sent}
    assert results - {"redis_timeout", "redis_unavailable"} == {"buffer_full"}
    assert time.monotonic() - began < 15
    assert edge.memory("VmHWM") - before < 8 * MB
    redis.thaw()
    eventually(lambda: post(edge, bytes(MB)), "queued")


def test_bodies_in_memory_are_refused_once_the_buffer_is_full(nginx, redis):
    edge = nginx(hook(more="hookwell_buffer 10000;"))
    redis.freeze()
    with ThreadPoolExecutor(5) as pool:
        sent = [pool.submit(post, edge, bytes(4000)) for _ in range(5)]
        eventually(lambda: sum(one.done() for one in sent), 3)
        redis.thaw()
    assert sorted(one.result() for one in sent) == (
        ["buffer_full"] * 3 + ["queued"] * 2)


def test_an_outage_is_logged_once(stack):
    edge = stack.nginx(HASTY + hook(more="error_log /dev/null;"))
    assert [post(edge), post(edge)] == ["redis_unavailable"] * 2
    assert len(re.findall(r"\[(?:error|crit)\]", edge.log())) == 1
    assert "Connection refused" in edge.log()


def test_a_server_that_is_not_redis(stack):
    web = stack.nginx(build=None)
    edge = stack.nginx(BRIEF + hook(), redis=f"redis://127.0.0.1:{web.port}")
    assert post(edge) == "redis_unavailable"
    edge.wait_log("does not speak as Redis does")
