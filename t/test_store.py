"""From stream entries to rows."""

import json
import random
import signal

import pytest

from harness import SECRET, eventually, sign_stripe
from harness.events import entry

FAST = "backoff = 20ms\nattempts = 3\n"
REFUSE = ("ALTER TABLE hookwell.events ADD CONSTRAINT no_bad "
          "CHECK (type <> 'bad')")


def ids(db):
    return db.column("SELECT id FROM hookwell.events ORDER BY seq")


def pending(redis, queue="q"):
    return redis.client.xpending(redis.key(queue), "postgres")["pending"]


def test_a_signed_request_becomes_one_row(nginx, hookwell, db, redis):
    edge = nginx(f"""
        location = /hook {{
            hookwell        stripe;
            hookwell_verify stripe;
            hookwell_secret {SECRET};
        }}""")
    hookwell.start()
    body = b'{"id": "evt_1",  "type": "invoice.paid", "total": 19.99}'
    for _ in range(2):
        assert edge.post("/hook", body, sign_stripe(body)).status == 202
    eventually(lambda: redis.counter("stripe", "duplicates"), 1)
    eventually(lambda: redis.length("stripe"), 0)

    [row] = db.sql("SELECT *, stored_at - received_at < '30s' AS recent "
                   "FROM hookwell.events")
    assert (row.queue, row.id, row.type, row.body, row.recent) == (
        "stripe", "evt_1", "invoice.paid", body, True)
    assert row.payload == json.loads(body)
    assert row.headers == {"content-type": "application/json"}
    assert db.count("hookwell.deliveries") == 0


def test_duplicates_make_no_second_row(hookwell, db, redis):
    redis.add_all("q", [entry("a", n=1), entry("b"), entry("a", n=1),
                        entry("a", n=2)])
    redis.add_all("other", [entry("a", n=3)])
    hookwell.drain()
    redis.add_all("q", [entry("a", n=1), entry("b", n=4)])
    log = hookwell.drain().stderr

    assert sorted(db.sql("SELECT queue, id, payload->>'n' AS n "
                         "FROM hookwell.events")) == [
        ("other", "a", "3"), ("q", "a", "1"), ("q", "b", None)]
    assert [redis.counter("q", name) for name in (
        "stored", "duplicates", "conflicts")] == [2, 4, 2]
    assert "another body" in log


def test_racing_drainers_store_each_id_once(hookwell, db, redis):
    shuffle = random.Random(1)
    redis.add_all("q", [entry(shuffle.randrange(n // 2 + 1))
                        for n in range(4000)])
    distinct = {e["id"] for e in redis.entries("q")}
    drainers = [hookwell.start(config="batch_size = 50") for _ in range(3)]
    eventually(lambda: redis.length("q"), 0)
    assert db.count() == len(distinct)
    assert redis.length("q", ":dead") == 0
    assert not any("error" in drainer.log() for drainer in drainers)


BODIES = {
    "empty": (b"", None),
    "text": (b"hello", None),
    "binary": (bytes(range(256)), None),
    "nul": (rb'{"a":"\u0000"}', {"a": "\ufffd"}),
    "surrogate": (rb'{"a":"\ud83d"}', {"a": "\ufffd"}),
    "bom": (b'\xef\xbb\xbf{"a":1}', {"a": 1}),
    "nested": (b"[" * 100000 + b"]" * 100000, None),
    "overflow": (b"[1e999999]", None),
    "large": (random.Random(1).randbytes(25 << 20), None),
}


def test_any_body_is_stored_exactly(hookwell, db, redis):
    redis.add_all("q", [{"id": name, "body": body}
                        for name, (body, _) in BODIES.items()])
    hookwell.drain()
    rows = db.sql("SELECT id, body, payload FROM hookwell.events")
    assert {row.id: (row.body, row.payload) for row in rows} == BODIES


def test_large_entries_after_small_ones(hookwell, db, redis):
    hookwell.start()
    redis.add_all("q", [entry("small")])
    eventually(db.count, 1)
    redis.add_all("q", [{"id": n, "job" if n == 0 else "x": " " * (9 << 20)
                         + "{}", "body": "x" * (1 << 20)} for n in range(4)])
    eventually(db.count, 5)


def test_entries_made_by_hand(hookwell, db, redis):
    plain = redis.add("q", body="1")
    redis.add("q", id="garbage", headers=b"\xff{\0", body="2")
    redis.add("q", id="array", headers="[]", type=b"\0", body="3")
    redis.add("q", id=b"\0\xff" * 3000, body="4")
    redis.add("q", id='a"\\,{NULL}', body="5")
    redis.add("q", id="no-body", note="kept")
    redis.add("q", id="bad-job", job='{"at":"soon"}', body="6")
    hookwell.drain()

    rows = {r.body: r for r in db.sql("SELECT * FROM hookwell.events")}
    assert sorted(rows) == [b"1", b"2", b"3", b"4", b"5"]
    assert rows[b"1"].id.startswith(plain + "-")
    assert rows[b"2"].headers == {"unreadable": "\ufffd{\ufffd"}
    assert len(rows[b"4"].id) == 64
    assert rows[b"5"].id == 'a"\\,{NULL}'
    no_body, bad_job = redis.entries("q", ":dead")
    assert (no_body["note"], no_body["attempts"]) == (b"kept", b"1")
    assert b"no body" in no_body["error"]
    assert b"job field" in bad_job["error"]
    assert redis.length("q") == 0


def test_payload_may_be_left_out(hookwell, db, redis):
    redis.add_all("q", [entry("a", n=1)])
    hookwell.drain("payload = no")
    assert db.sql("SELECT body, payload FROM hookwell.events") == [
        (b'{"n": 1}', None)]


def test_batch_size_and_batch_wait(hookwell, db, redis):
    hookwell.start(config="batch_size = 10\nbatch_wait = 1m\nconnections = 2")
    for n in range(25):
        redis.add("q", **entry(n))
    eventually(db.count, 20)
    assert db.column("SELECT count(*) FROM hookwell.events "
                     "GROUP BY xmin::text") == [10, 10]
    hookwell.drain("batch_wait = 100ms")
    assert db.count() == 25


def test_several_create_the_schema_at_once(hookwell, db, redis):
    redis.add_all("q", [entry("a")])
    drainers = [hookwell.start("drain", "--until-empty") for _ in range(5)]
    assert [drainer.wait() for drainer in drainers] == [0] * 5
    assert (db.count("hookwell.migrations"), db.count()) == (2, 1)


def test_stalled_entries_are_taken_over(hookwell, db, redis):
    key = redis.key("q")
    redis.add_all("q", map(entry, range(2500)))
    redis.client.xgroup_create(key, "postgres", 0)
    redis.client.xreadgroup("postgres", "crashed", {key: ">"})
    drainer = hookwell.start(config="claim_after = 1s")
    eventually(lambda: redis.length("q"), 0)
    assert db.count() == 2500
    eventually(lambda: b"crashed" not in [
        c["name"] for c in redis.client.xinfo_consumers(key, "postgres")])
    assert drainer.stop() == 0
    assert redis.client.xinfo_consumers(key, "postgres") == []


@pytest.mark.parametrize("refusal", [REFUSE, """
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            RAISE 'no_bad: %', NEW.payload USING ERRCODE = 'check_violation';
        END $$;
    CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON hookwell.events
        INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.type = 'bad')
        EXECUTE FUNCTION refuse()"""], ids=["check", "deferred trigger"])
def test_a_refused_entry_is_dead_lettered(hookwell, db, redis, refusal):
    hookwell.run("migrate")
    db.sql(refusal)
    bad = {7, 100, 101, 102, 103, 104, 105, 106, 299}
    redis.add_all("q", [entry(n, "bad" if n in bad else "good", card="4242")
                        for n in range(300)])
    drainer = hookwell.start(config=FAST)
    eventually(lambda: redis.length("q", ":dead"), len(bad))

    assert set(map(int, ids(db))) == set(range(300)) - bad
    for letter in redis.entries("q", ":dead"):
        assert int(letter["id"]) in bad
        assert (letter["attempts"], letter["body"]) == (
            b"3", b'{"card": "4242"}')
        assert b"no_bad" in letter["error"]
        assert [note["attempt"] for note in json.loads(letter["history"])] == [
            1, 2, 3]
    assert redis.length("q") == 0
    assert not redis.client.exists(*[
        redis.key("q", name) for name in (":attempts", ":retry", ":history")])
    assert "4242" not in drainer.log()


def test_a_waiting_entry_pins_nothing(hookwell, db, redis):
    hookwell.run("migrate")
    db.sql(REFUSE)
    waiting = redis.add("q", **entry("waits", "bad"))
    hookwell.start(config="backoff = 1h\nclaim_after = 1s")
    for round in range(3):
        redis.add_all("q", [entry(f"{round}.{n}") for n in range(2000)])
        eventually(db.count, 2000 * (round + 1))
        eventually(lambda: redis.length("q"), 1)

    # Whoever claims it, it neither runs early nor gets lost.
    redis.client.xclaim(redis.key("q"), "postgres", "operator", 0, [waiting])
    eventually(lambda: redis.client.xpending(redis.key("q"), "postgres")[
        "consumers"], [{"name": b"hookwell-retry", "pending": 1}])
    assert redis.client.hget(redis.key("q", ":attempts"), waiting) == b"1"


@pytest.mark.parametrize("during_a_try", [False, True])
def test_an_acknowledged_entry_is_discarded(stack, db, redis, during_a_try):
    def fall_due():
        redis.client.zadd(redis.key("q", ":retry"), {bad: 0}, xx=True)

    proxy = stack.proxy(db.server)
    hookwell = stack.hookwell(redis, proxy.url(db))
    hookwell.run("migrate")
    db.sql(REFUSE)
    bad = redis.add("q", **entry("a", "bad"))
    drainer = hookwell.start(config="backoff = 1h")
    eventually(lambda: redis.client.exists(redis.key("q", ":retry")))
    if during_a_try:
        trap = proxy.trap("freeze", b"COPY hookwell", before=True)
        fall_due()
        trap.wait()
    redis.client.xack(redis.key("q"), "postgres", bad)
    if during_a_try:
        proxy.thaw()
    else:
        fall_due()
    eventually(lambda: redis.client.exists(
        redis.key("q", ":retry"), redis.key("q", ":attempts")), 0)
    eventually(lambda: redis.length("q"), 0)
    assert redis.length("q", ":dead") == 0
    assert "loss" not in drainer.log()


def test_sigterm_finishes_the_batch_in_hand(hookwell, db, redis):
    hookwell.run("migrate")
    db.sql("""
        CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            WHILE NOT pg_try_advisory_xact_lock(1) LOOP
                PERFORM pg_sleep(0.01);
            END LOOP;
            RETURN NEW;
        END $$;
        CREATE TRIGGER gate BEFORE INSERT ON hookwell.events
            FOR EACH ROW EXECUTE FUNCTION gate()""")
    gate = db.connect()
    gate.cursor().execute("SELECT pg_advisory_lock(1)")
    redis.add_all("q", map(entry, range(10)))
    # On a table known to be slow, the batch is not taken to hang.
    redis.client.hset(redis.key("q", ":state"), "last_ms", 10_000)
    drainer = hookwell.start()
    eventually(lambda: db.count("pg_stat_activity WHERE wait_event = 'PgSleep' "
                                "AND datname = current_database()"))
    drainer.signal(signal.SIGTERM)
    gate.close()
    assert drainer.wait() == 0
    assert (db.count(), pending(redis), redis.length("q")) == (10, 0, 0)


def test_many_queues_are_found(hookwell, db, redis):
    hookwell.start()
    for n in range(300):
        redis.add_all(f"q{n}", map(entry, range(20 if n % 50 == 0 else 1)))
    eventually(db.count, 294 + 6 * 20)
