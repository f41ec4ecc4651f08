"""hookwell replay, pause, resume and find."""

import json
import threading

from harness import eventually
from harness.events import (WEBHOOK_SECRET, effects, entry, install_function,
                            states)

APPLY = "[queue q]\napply = handle\n"
VERSIONED = APPLY + "key = json:/k\nversion = json:/v\n"


def replay(hookwell, *words):
    report = hookwell.run("replay", *words, "--json").json()
    return report["first_time"], report["again"]


def find(hookwell, id):
    return hookwell.run("find", id, "--json").json()["events"]


def test_replay_runs_the_chosen_events_again(hookwell, redis, db):
    install_function(hookwell, db)
    redis.add_all("q", [entry(n, "ab"[n % 2], k=1, v=n) for n in range(4)])
    hookwell.drain(VERSIONED)
    assert hookwell.run("replay", "q/apply", check=False).returncode == 2
    assert replay(hookwell, "q/apply", "--all", "--dry-run") == (0, 4)
    assert replay(hookwell, "q/apply", "--missing") == (0, 0)
    assert replay(hookwell, "q/apply", "--until", "1h") == (0, 0)
    assert replay(hookwell, "q/apply", "--type", "b") == (0, 2)
    assert replay(hookwell, "q/apply", "3", "2", "0") == (0, 2)
    hookwell.drain(VERSIONED)
    assert effects(db) == list("0123" "1302")
    unknown = hookwell.run("replay", "q/apply", "9", check=False)
    assert unknown.returncode == 1 and "no stored event" in unknown.stderr


def test_missing_events_end_as_if_the_rules_had_been_there(hookwell, redis,
                                                           db):
    install_function(hookwell, db)
    events = [entry(n, k=n % 7, v=n * 37 % 101) for n in range(1200)]
    live = VERSIONED.replace("queue q", "queue live")
    # Arrival times tell only 1,000 entries of one millisecond apart.
    redis.add_all("q", events[:600])
    redis.add_all("q", events[600:])
    hookwell.drain("payload = no")
    redis.add_all("live", events)
    hookwell.drain(VERSIONED + live)
    db.sql("TRUNCATE effects")

    assert replay(hookwell, "q/apply", "--missing") == (1200, 0)
    assert replay(hookwell, "q/apply", "--missing") == (0, 0)
    hookwell.drain(VERSIONED + live)
    for query in ("SELECT id, key, stale, payload FROM hookwell.events",
                  "SELECT key, version, id, payload FROM hookwell.latest"):
        query += " WHERE queue = %s ORDER BY 1"
        assert db.sql(query, "q") == db.sql(query, "live")
    assert db.column("SELECT id::int FROM effects ORDER BY key, n") == sorted(
        range(1200), key=lambda n: n % 7)


def test_a_new_endpoint_gets_its_types_and_changes_no_row(stack, hookwell,
                                                          redis, db):
    install_function(hookwell, db)
    redis.add_all("q", [entry(n, "ab"[n % 2], k=1, v=v)
                        for n, v in enumerate([1, 3, 2, 3, 0, 3])])
    hookwell.drain(VERSIONED)
    rows = ("SELECT e.xmin::text, e.*, l.id FROM hookwell.events e, "
            "hookwell.latest l ORDER BY seq")
    before = db.sql(rows + " LIMIT 2"), db.column(
        "SELECT stale FROM hookwell.events ORDER BY seq")
    receiver = stack.receiver()
    config = VERSIONED + (
        f"[endpoint q/crm]\nurl = {receiver.url}\ntypes = b\n"
        f"secret_file = {stack.file('secret', WEBHOOK_SECRET)}\n")
    hookwell.drain(config)
    assert replay(hookwell, "q/crm", "--missing", "--dry-run") == (3, 0)
    assert replay(hookwell, "q/crm", "--missing") == (3, 0)
    hookwell.drain(config)
    assert [c.headers["webhook-id"] for c in receiver.calls] == list("135")
    assert before == (db.sql(rows + " LIMIT 2"), db.column(
        "SELECT stale FROM hookwell.events ORDER BY seq"))


def test_jobs_keep_their_times_and_cancellations(hookwell, redis, db):
    install_function(hookwell, db)
    later = json.dumps({"at": 4 * 10**12})
    redis.add_all("q", [{**entry("now"), "job": "{}"},
                        {**entry("later"), "job": later},
                        {**entry("unwanted"), "job": "{}"},
                        {**entry("c"), "job": '{"cancel":"unwanted"}'}])
    hookwell.drain()
    hookwell.drain(APPLY)
    assert replay(hookwell, "q/apply", "--missing") == (3, 0)
    hookwell.drain(APPLY)
    assert states(db) == {"now": "done", "later": "waiting",
                          "unwanted": "cancelled"}
    assert replay(hookwell, "q/apply", "--all") == (0, 1)


def test_pauses_outlast_drainers(hookwell, redis, db):
    install_function(hookwell, db)
    hookwell.drain(APPLY)
    for target in "q", "q/apply":
        assert "is paused" in hookwell.run("pause", target).stdout
    assert "already" in hookwell.run("pause", "q").stdout
    redis.add("q", **entry(1))
    hookwell.drain(APPLY)
    assert db.count() == 0
    assert find(hookwell, "1")[0]["state"] == "queued"

    hookwell.start(config=APPLY)
    hookwell.run("resume", "q")
    eventually(db.count, 1)
    assert "the destination is paused" in hookwell.run("find", "1").stdout
    hookwell.run("resume", "q/apply")
    eventually(lambda: effects(db), ["1"])
    for typo in "qq", "q/aply":
        result = hookwell.run("pause", typo, check=False)
        assert result.returncode == 1 and "did you mean" in result.stderr


def test_a_paused_queue_retries_nothing(hookwell, redis, db):
    hookwell.run("migrate")
    db.sql("ALTER TABLE hookwell.events ADD CHECK (type <> 'bad')")
    for name in "q", "other":
        redis.add(name, **entry(1, "bad"))
    hookwell.start(config="backoff = 10ms\nattempts = 10000")
    eventually(lambda: redis.counter("q", "refusals"))
    hookwell.run("pause", "q")
    ours, theirs = (redis.counter(name, "refusals") for name in ("q", "other"))
    eventually(lambda: redis.counter("other", "refusals") > theirs + 20)
    assert redis.counter("q", "refusals") <= ours + 1  # one may be in flight


def test_pause_waits_for_the_batch_in_hand(hookwell, redis, db):
    redis.add("q", **entry(1))
    hookwell.drain()
    batch = db.connect()
    batch.cursor().execute("SELECT hookwell.lock_queue('q', false)")
    pause = threading.Thread(target=hookwell.run, args=["pause", "q"])
    pause.start()
    eventually(lambda: db.count("pg_stat_activity WHERE wait_event = "
                                "'advisory' AND usename = current_user"))
    batch.close()
    pause.join()
    assert db.value("SELECT paused FROM hookwell.queues")


def test_find_follows_an_event_through_its_life(hookwell, redis, db):
    install_function(hookwell, db, "RAISE 'not today';")
    db.sql("ALTER TABLE hookwell.events ADD CHECK (type <> 'poison')")
    redis.add_all("q", [entry("p", "poison"), entry("a", k=1), entry("b", k=1),
                        {"id": "empty"}])
    hookwell.drain(VERSIONED)

    [poison] = find(hookwell, "p")
    assert (poison["state"], poison["attempts"]) == ("retrying", 1)
    assert "check constraint" in poison["history"][0]["error"]
    assert find(hookwell, "empty")[0]["state"] == "dead"
    assert "not today" in hookwell.run("find", "a").stdout
    assert find(hookwell, "b")[0]["deliveries"][0]["behind"] == "a"
    assert '{"k": 1}' in hookwell.run("find", "b", "--body").stdout
    assert hookwell.run("find", "c", check=False).returncode == 1

    redis.stop()
    result = hookwell.run("find", "a", check=False)
    assert "stored in Postgres" in result.stdout
    assert "Redis was not searched" in result.stderr
