"""hookwell status names each cause, and only when it is there."""

import json

import pytest

from harness import SECRET, Answer, eventually
from harness.events import WEBHOOK_SECRET, entry, install_function

APPLY = "[queue q]\napply = handle\nkey = json:/k\n"


def status(hookwell):
    return hookwell.run("status", "--json").json()


def findings(hookwell):
    return {f["code"]: f for f in status(hookwell)["findings"]}


def finding(hookwell, code):
    return eventually(lambda: findings(hookwell).get(code), what=code)


def all_well(hookwell):
    eventually(lambda: findings(hookwell), {})


def add_old(redis, count, body="{}"):
    """Entries that arrived a minute ago."""
    ms = redis.client.time()[0] * 1000 - 60_000
    pipeline = redis.client.pipeline()
    pipeline.sadd("hookwell:queues", "q")
    for n in range(count):
        pipeline.xadd(redis.key("q"), {"id": n, "body": body}, f"{ms}-{n}")
    pipeline.execute()


def test_drainers_come_and_go(hookwell, redis, db):
    add_old(redis, 1200)
    redis.client.config_set("maxmemory", "20mb")
    report = status(hookwell)
    [queue] = report["queues"]
    assert queue["backlog"] == 1200 and queue["oldest_ms"] >= 60_000
    assert report["redis"]["shards"][0]["full_in_ms"] > 0
    assert {"no_drainer", "redis_filling"} <= set(findings(hookwell))
    assert hookwell.run("status", "--check", check=False).returncode == 1

    drainer = hookwell.start()
    eventually(db.count, 1200)
    all_well(hookwell)
    # A slow batch shows late, and for a while, as a warning.
    eventually(lambda: "All is well" in hookwell.run("status",
                                                     "--check").stdout)
    drainer.stop()
    assert set(findings(hookwell)) == {"no_drainer"}

    redis.client.hset("hookwell:drainers", "gone",
                      f"{redis.client.time()[0] * 1000 - 9000} {{}}")
    assert set(findings(hookwell)) == {"no_drainer", "drainer_silent"}


def test_either_server_may_be_down(stack, redis):
    db = stack.postgres().database()
    hookwell = stack.hookwell(redis, db)
    redis.add("q", **entry(1))
    hookwell.drain()
    db.server.stop()
    redis.client.config_set("maxmemory", 1)
    hookwell.start()
    assert "refused" in finding(hookwell, "postgres_down")["text"]
    assert set(findings(hookwell)) == {"postgres_down", "redis_full"}

    redis.stop()
    assert hookwell.run("status", check=False).returncode == 1
    db.server.start()
    assert set(findings(hookwell)) == {"redis_unreachable"}
    assert [q["name"] for q in status(hookwell)["queues"]] == ["q"]


def test_poison_dead_and_held(hookwell, redis, db):
    install_function(hookwell, db, "IF e.id = 'a' THEN RAISE 'no'; END IF;")
    db.sql("ALTER TABLE hookwell.events ADD CHECK (type <> 'poison')")
    redis.add_all("q", [entry("p", "poison"), entry("ok"), entry("a", k=1),
                        entry("b", k=1), {"id": "empty"}])
    hookwell.drain(APPLY)
    found = findings(hookwell)
    assert set(found) == {"no_drainer", "poison", "failing", "dead_letters"}
    assert "check constraint" in found["poison"]["error"]

    db.sql("UPDATE hookwell.deliveries SET due_at = now()")
    hookwell.drain("attempts = 2\n" + APPLY)
    [to] = status(hookwell)["destinations"]
    assert [to[n] for n in ("due", "held", "dead", "held_keys")] == [0, 1, 1, 1]
    assert {"dead_deliveries", "held_keys"} < set(findings(hookwell))

    hookwell.drain("[queue q]")
    assert findings(hookwell)["not_in_rules"]["subject"] == "q/apply"


def test_a_locked_table(hookwell, redis, db):
    hookwell.run("migrate")
    migration = db.connect()
    migration.cursor().execute("LOCK hookwell.events")
    redis.add("q", **entry(1))
    hookwell.start(config="timeout = 200ms")
    assert "timeout" in finding(hookwell, "store_down")["error"]
    assert (str(migration.get_backend_pid())
            in finding(hookwell, "table_locked")["fix"])
    migration.close()
    all_well(hookwell)


def test_a_slow_database(hookwell, redis, db):
    hookwell.run("migrate")
    db.sql("""
        CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(1); RETURN NULL; END';
        CREATE TRIGGER dawdle AFTER INSERT ON hookwell.events
        EXECUTE FUNCTION dawdle()""")
    add_old(redis, 1000)
    hookwell.start(config="batch_size = 10")
    finding(hookwell, "slow_database")
    assert "catching up in about" in finding(hookwell, "behind")["text"]


def test_a_destination_down_then_paused(stack, hookwell, redis):
    receiver = stack.receiver(lambda call: 503)
    redis.add_all("q", map(entry, range(8)))
    hookwell.start(config=f"""
        [endpoint q/crm]
        url = {receiver.url}
        secret_file = {stack.file("secret", WEBHOOK_SECRET)}
        backoff = 50ms
        """)
    down = finding(hookwell, "destination_down")
    assert (down["subject"], down["error"]) == ("q/crm", "HTTP 503")
    hookwell.run("pause", "q/crm")
    assert findings(hookwell)["paused"]["fix"] == "hookwell resume q/crm"
    receiver.respond = lambda call: 200
    hookwell.run("resume", "q/crm")
    all_well(hookwell)


def test_a_destination_that_no_drainer_delivers_to(hookwell, db):
    install_function(hookwell, db)
    hookwell.drain(APPLY)
    hookwell.start()
    found = finding(hookwell, "not_served")
    assert (found["subject"], found["level"]) == ("q/apply", "problem")
    hookwell.start(config=APPLY)
    all_well(hookwell)


def test_a_foreign_group_is_no_backlog(hookwell, redis, db):
    add_old(redis, 3)
    redis.client.xgroup_create(redis.key("q"), "audit", 0)
    hookwell.drain()
    assert '"audit" keeps 3 entries' in findings(hookwell)[
        "foreign_group"]["text"]
    assert status(hookwell)["queues"][0]["backlog"] == 0


def test_refusals_at_nginx(nginx, hookwell):
    edge = nginx(f"location /hook {{ hookwell q; hookwell_verify stripe; "
                 f"hookwell_secret {SECRET}; }}")
    assert edge.post("/hook", b"{}").status == 401
    assert "bad_signature" in finding(hookwell, "refused")["text"]


def test_loss_the_wrong_database_and_a_broken_key(hookwell, redis):
    hookwell.run("migrate")
    redis.client.sadd("hookwell:queues", "q", "odd")
    redis.client.set(redis.key("odd"), "text")
    redis.client.hset(redis.key("q", ":state"), "lost", 2)
    redis.client.set("hookwell:database", "1/other")
    assert set(findings(hookwell)) == {"no_drainer", "loss", "wrong_database",
                                       "queue_unreadable"}


def test_counts_stop_early_and_say_so(hookwell, db):
    install_function(hookwell, db)
    hookwell.drain(APPLY)
    db.sql("INSERT INTO hookwell.deliveries (queue, id, destination) "
           "SELECT 'q', n, 'apply' FROM generate_series(1, 10500) n")
    assert "10,000+" in hookwell.run("status").stdout


def test_watch_draws_trends(hookwell, redis):
    redis.add("q", **entry(1))
    screen = hookwell.start("status", "--watch")
    lines = hookwell.start("status", "--watch", "--json")
    screen.wait_log("█")
    redis.add_all("q", map(entry, range(99)))
    screen.wait_log("▁█")
    lines.wait_log('"backlog":100.*\n')
    assert json.loads(lines.log_path.read_text().split("\n")[0])["findings"]


def test_each_shard_of_a_cluster(stack, db):
    cluster = stack.cluster()
    for queue in "abc":
        cluster.add(queue, **entry(1))
    report = status(stack.hookwell(cluster, db))
    assert [q["backlog"] for q in report["queues"]] == [1, 1, 1]
    assert len(report["redis"]["shards"]) > 1


@pytest.mark.parametrize("builds", [("redis8", "pg18"), ("valkey9", None)])
def test_other_servers_and_a_pooler(stack, builds):
    redis = stack.redis(build=builds[0])
    db = stack.postgres(build=builds[1], fsync="on").database()
    hookwell = stack.hookwell(redis, stack.pgbouncer(db))
    install_function(hookwell, db, "RAISE 'no';")
    redis.add_all("q", [entry(1, k=1), {"id": "empty"}])
    hookwell.drain("attempts = 1\n" + APPLY)
    assert set(findings(hookwell)) == {"no_drainer", "dead_letters",
                                       "dead_deliveries", "held_keys"}
    for command, said in [("doctor", "0 problems"), ("stats", "0.0%"),
                          ("tail q --once", " 1\n"), ("find 1", "apply: dead"),
                          ("replay q/apply --all", "1 event to run again"),
                          ("dlq retry q --all", "Retried 1 event")]:
        assert said in hookwell.run(*command.split()).stdout


def test_a_schedule_that_no_drainer_ticks(hookwell):
    config = "[schedule report]\nqueue = q\ncron = 0 3 * * *"
    hookwell.run("rules", "apply", config=config)
    hookwell.start()
    assert finding(hookwell, "not_served")["subject"] == "q/report"
    hookwell.start(config=config)
    eventually(lambda: "not_served" not in findings(hookwell))


@pytest.mark.parametrize("code, down", [(503, True), (429, False)])
def test_a_maintenance_page_is_down(stack, hookwell, redis, code, down):
    receiver = stack.receiver(lambda call: Answer(code, {"Retry-After": "600"}))
    redis.add("q", **entry(1))
    hookwell.drain(f"[endpoint q/crm]\nurl = {receiver.url}\nsecret_file = "
                   f"{stack.file('secret', WEBHOOK_SECRET)}")
    assert ("destination_down" in findings(hookwell)) == down


def test_an_entry_acknowledged_by_hand_is_no_longer_reported(hookwell, redis,
                                                             db):
    hookwell.run("migrate")
    db.sql("ALTER TABLE hookwell.events ADD CHECK (false)")
    refused = redis.add("q", **entry(1))
    hookwell.start(config="backoff = 1h")
    finding(hookwell, "poison")
    redis.client.xack(redis.key("q"), "postgres", refused)
    all_well(hookwell)


@pytest.mark.parametrize("name", ["apply", "crm"])
def test_a_missing_right_on_our_own_table(stack, hookwell, redis, db, name):
    install_function(hookwell, db)
    config = "[queue q]\napply = handle" if name == "apply" else (
        f"[endpoint q/crm]\nurl = {stack.receiver().url}\n"
        f"secret_file = {stack.file('secret', WEBHOOK_SECRET)}")
    hookwell.drain(config)
    db.sql("REVOKE UPDATE ON hookwell.deliveries FROM CURRENT_USER")
    redis.add("q", **entry(1))
    assert f"q/{name} is down" in hookwell.drain(config, check=False).stderr
    hookwell.start(config=config)
    assert "permission denied" in finding(hookwell, "destination_down")["error"]
    db.sql("GRANT UPDATE ON hookwell.deliveries TO CURRENT_USER")
    all_well(hookwell)
