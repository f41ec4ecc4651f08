"""The drainer on each kind of Redis that people run."""

import re

import pytest
from psycopg2.errors import UndefinedTable

from harness import ROOT, eventually


def publish(redis, queue, numbers):
    for number in numbers:
        redis.add(queue, id=str(number), body=f'{{"n":{number}}}')


def assert_drained(redis, db, queue, count):
    """Events 0 to count - 1 are rows, and Redis holds none of them."""
    eventually(lambda: db.column(
        "SELECT (payload->>'n')::int FROM hookwell.events"
        f" WHERE queue = '{queue}' ORDER BY 1"), list(range(count)),
        ignore=UndefinedTable)
    eventually(lambda: redis.length(queue), 0)
    assert redis.length(queue, ":dead") == 0


def complaint(stack, url, db, pattern):
    drainer = stack.hookwell(url, db).start()
    eventually(lambda: re.search(pattern, drainer.log()), what=pattern)
    assert "SECRET" not in drainer.log()


def documented_rights(user):
    manual = (ROOT / "docs/redis.md").read_text().replace("\\\n", "")
    return re.search(rf"ACL SETUSER {user} on '>\w+' (.*)",
                     manual)[1].replace("'", "")


def exercise(stack, redis, db):
    """Stores, retries, dead-letters and takes over, so as to use it all."""
    hookwell = stack.hookwell(redis, db)
    hookwell.run("migrate")
    db.sql("ALTER TABLE hookwell.events ADD CHECK (id <> 'bad')")
    publish(redis, "q", range(5))
    redis.client.xgroup_create(redis.key("q"), "postgres", "0")
    redis.client.xreadgroup("postgres", "gone", {redis.key("q"): ">"}, 2)
    redis.add("q", id="bad", body="{}")
    drainer = hookwell.start(
        config="attempts = 2\nbackoff = 10ms\nclaim_after = 1s")
    eventually(lambda: redis.length("q", ":dead"), 1)
    eventually(db.count, 5)
    eventually(lambda: redis.length("q"), 0)
    assert drainer.stop() == 0


@pytest.mark.parametrize("build", [None, "redis8", "valkey9"])
def test_the_documented_rights_suffice(stack, db, build):
    redis = stack.redis(build=build, user="drainer", password="p@ss/%?",
                        acl=documented_rights("hookwell-drainer"))
    exercise(stack, redis, db)
    assert redis.client.execute_command("ACL", "LOG") == []


def test_a_unix_socket_with_a_password_file(stack, db):
    redis = stack.redis(user="drainer", password="SECRET")
    file = stack.file("password", "\ufeffSECRET\r\n")
    publish(redis, "q", range(3))
    stack.hookwell(f"unix://drainer@{redis.socket}?password_file={file}",
                   db).drain()
    assert_drained(redis, db, "q", 3)


@pytest.mark.parametrize("login, said", [
    ("", "NOAUTH.*password_file"), (":SECRET@", "WRONGPASS.*check the user")])
def test_a_refused_login_is_explained(stack, db, login, said):
    redis = stack.redis(password="right")
    complaint(stack, f"redis://{login}{redis.address}", db, f"(?s){said}")


def test_a_prefix_and_a_database_keep_apart(stack, redis, db):
    publish(redis, "q", range(1))
    other = redis.client.from_url(f"{redis.url}/2")
    other.sadd("shop:eu:queues", "q")
    other.xadd("shop:eu:{q}", {"id": "ours", "body": "{}"})
    stack.hookwell(f"{redis.url}/2?prefix=shop:eu", db).drain()
    assert db.column("SELECT id FROM hookwell.events") == ["ours"]
    assert all(key.startswith(b"shop:eu:") for key in other.keys())
    assert redis.length("q") == 1


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_tls_carries_a_large_body(stack, db, host):
    redis = stack.redis(tls=stack.ca.issue(host), durable=False)
    body = bytes(range(256)) * 100_000
    redis.add("q", id="large", body=body)
    stack.hookwell(redis.url.replace("127.0.0.1", host), db).drain()
    assert db.value("SELECT body FROM hookwell.events") == body


@pytest.mark.parametrize("host, names, expired, trusted, said", [
    ("localhost", ["other.test"], False, True, "hostname mismatch"),
    ("127.0.0.1", ["localhost"], False, True, "IP address mismatch"),
    ("127.0.0.1", [], True, True, "expired"),
    ("127.0.0.1", [], False, False, "certificate is refused"),
])
def test_tls_refuses_a_doubtful_server(stack, db, host, names, expired,
                                       trusted, said):
    redis = stack.redis(tls=stack.ca.issue(*names, expired=expired))
    publish(redis, "q", range(1))
    option = f"?ca={stack.ca.path}" if trusted else ""
    complaint(stack, f"rediss://{host}:{redis.port}{option}", db, said)
    assert redis.length("q") == 1


def test_a_url_without_tls_is_explained(stack, db):
    redis = stack.redis(tls=stack.ca.issue())
    complaint(stack, f"redis://{redis.address}", db, "use rediss://")


def test_scripts_that_redis_forgot_are_sent_again(hookwell, redis, db):
    drainer = hookwell.start()
    for count in range(1, 4):
        publish(redis, "q", [count - 1])
        assert_drained(redis, db, "q", count)
        redis.client.script_flush()
    assert "NOSCRIPT" not in drainer.log()


def test_a_demoted_server_is_left(stack, redis, db):
    """The proxy stands for a name that a managed service points elsewhere."""
    replica = stack.replica(redis)
    proxy = stack.proxy(redis)
    stack.hookwell(proxy.url(redis), db).start()
    publish(redis, "q", range(3))
    assert_drained(replica, db, "q", 3)
    replica.client.slaveof()
    proxy.target = replica.port
    redis.client.slaveof("127.0.0.1", replica.port)
    publish(replica, "q", range(3, 6))
    assert_drained(replica, db, "q", 6)


def test_sentinel_is_followed_while_the_old_primary_lives(stack, db):
    group = stack.sentinel(tls=stack.ca.issue(), user="drainer", password="p",
                           acl=documented_rights("hookwell-drainer"))
    nobody = f"127.0.0.1:{stack.port()}"
    stack.hookwell(group.url.replace("@", f"@{nobody},"), db).start()
    old = group.primary()
    publish(group, "q", range(3))
    assert_drained(group, db, "q", 3)
    # Sentinel would demote it in the end, which any client notices.
    old.client.execute_command("ACL", "SETUSER", "admin", "-slaveof",
                               "-replicaof")
    group.failover()
    publish(group, "q", range(3, 6))
    assert_drained(group, db, "q", 6)
    assert old.client.info()["role"] == "master"


def test_a_frozen_primary_is_left(stack, db):
    group = stack.sentinel()
    stack.hookwell(group, db).start()
    old = group.primary()
    publish(group, "q", range(3))
    assert_drained(group, db, "q", 3)
    old.freeze()
    eventually(lambda: group.primary() is not old)
    publish(group, "q", range(3, 6))
    assert_drained(group, db, "q", 6)


def test_sentinels_with_a_password_of_their_own(stack, db):
    group = stack.sentinel(replicas=0, password="server")
    publish(group, "q", range(3))
    primary = group.primary()
    group.sentinels[0].client.execute_command(
        "ACL", "SETUSER", "default", ">SECRET")
    complaint(stack, group.url, db, "sentinel_password_file")
    url = f"{group.url}?sentinel_password=SECRET"
    complaint(stack, url.replace("/main", "/other"), db, 'no primary "other"')
    stack.hookwell(url, db).drain()
    assert_drained(primary, db, "q", 3)


@pytest.mark.parametrize("build", [None, "valkey9"])
def test_a_cluster_is_resharded_under_load(stack, db, build):
    cluster = stack.cluster(build=build, user="drainer", password="p",
                            acl=documented_rights("hookwell-drainer"))
    queues = ["a", "b", "c"]
    assert len({cluster.owner(queue) for queue in queues}) == 3
    drainer = stack.hookwell(cluster, db).start(config="batch_size = 7")
    cluster.client.sadd("hookwell:queues", *queues)
    for first in range(0, 900, 300):
        for queue in queues:
            burst = cluster.owner(queue).client.pipeline()
            for n in range(first, first + 300):
                burst.xadd(cluster.key(queue), {"body": f'{{"n":{n}}}'})
            burst.execute()
            eventually(lambda: cluster.length(queue) < 300)
            cluster.move(queue)
    for queue in queues:
        assert_drained(cluster, db, queue, 900)
    assert not re.search("lost|loss", drainer.log())


def test_a_half_moved_slot_holds_up_only_its_queue(stack, db):
    cluster = stack.cluster(shards=2)
    target = next(node for node in cluster.nodes
                  if node is not cluster.owner("q"))
    publish(cluster, "q", range(3))
    cluster.begin_move("q", target)
    stack.hookwell(cluster, db).start()
    eventually(lambda: "errorstat_ASK" in cluster.owner("q").client.info(
        "errorstats"))
    publish(cluster, "z", range(3))
    assert_drained(cluster, db, "z", 3)
    cluster.finish_move("q", target)
    assert_drained(cluster, db, "q", 3)


def test_a_cluster_fails_over(stack, db):
    cluster = stack.cluster(replicas=1, tls=stack.ca.issue())
    seed = cluster.owner("q")
    stack.hookwell(f"redis+cluster://{seed.address}?tls=yes"
                   f"&ca={stack.ca.path}", db).start()
    publish(cluster, "q", range(3))
    assert_drained(cluster, db, "q", 3)

    seed.kill()
    eventually(lambda: cluster.owner("q") is not seed)
    eventually(lambda: all(node.client.cluster("INFO")["cluster_state"] == "ok"
                           for node in cluster.primaries()))
    publish(cluster, "q", range(3, 6))
    assert_drained(cluster, db, "q", 6)


def test_the_documented_rights_suffice_for_nginx(stack):
    redis = stack.redis(user="nginx", password="p",
                        acl=documented_rights("hookwell-nginx"))
    edge = stack.nginx("location /q { hookwell q; hookwell_verify none; }",
                       redis=redis)
    assert edge.post("/q", b"{}").status == 202
    eventually(lambda: redis.client.sismember("hookwell:queues", "q"))
    edge.stop()
    assert redis.client.execute_command("ACL", "LOG") == []
