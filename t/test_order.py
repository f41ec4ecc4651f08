"""Keys, versions and hookwell.latest."""

import random
from datetime import datetime, timedelta, timezone

import pytest

from harness import eventually
from harness.events import effects, entry, install_function, states

KEYED = ("backoff = 10ms\nattempts = 2\n"
         "[queue q]\napply = handle\nkey = json:/k\n")
VERSIONED = "[queue q]\nkey = json:/k\nversion = json:/v\n"


def inversions(db):
    return db.count("""(SELECT id::int < lag(id::int) OVER (
        PARTITION BY key ORDER BY n) AS back FROM effects) e WHERE back""")


def latest(db):
    return dict(db.sql("SELECT key, id FROM hookwell.latest"))


def test_order_holds_through_failures_and_claims(hookwell, db, redis):
    install_function(hookwell, db,
                     "IF random() < 0.02 THEN RAISE 'unlucky'; END IF;")
    config = KEYED + "attempts = 100\nbatch_size = 40\nclaim_after = 2s"
    drainers = [hookwell.start(config=config) for _ in range(3)]
    chance, key = random.Random(5), redis.key("q")
    for start in range(0, 3000, 300):
        redis.add_all("q", [entry(n, k=n % 7 * (n % 3))
                            for n in range(start, start + 300)])
        redis.add_all("q", [entry(start, k="repeat")])
        eventually(lambda: redis.client.xinfo_groups(key))
        taken = redis.client.xreadgroup("postgres", "operator", {key: ">"}, 5)
        for held in redis.client.xpending_range(key, "postgres", "-", "+", 9):
            if not taken and chance.random() < 0.5:
                redis.client.xclaim(key, "postgres", "operator", 0,
                                    [held["message_id"]])
        if start % 900 == 0:
            drainers[chance.randrange(3)].kill()
            for drainer in drainers:
                if not drainer.alive:
                    drainer.start()
    eventually(lambda: len(effects(db)), 3000)
    assert len(set(effects(db))) == 3000
    assert inversions(db) == 0
    assert db.column("SELECT id::int FROM hookwell.events ORDER BY seq") == (
        list(range(3000)))


def test_one_hot_key_moves_in_batches(hookwell, db, redis):
    install_function(hookwell, db)
    redis.add_all("q", [entry(n, k="hot") for n in range(3000)])
    hookwell.drain(KEYED)
    assert effects(db) == [str(n) for n in range(3000)]
    assert db.value("SELECT count(DISTINCT xact) FROM effects") < 100


@pytest.mark.parametrize("on_dead, after", [("hold", "waiting"),
                                            ("skip", "done")])
def test_on_dead(hookwell, db, redis, on_dead, after):
    install_function(hookwell, db, "IF e.id = 'b' THEN RAISE 'no'; END IF;")
    redis.add_all("q", [entry(id, k=1) for id in "abc"]
                  + [entry("d", k=2), entry("keyless")])
    config = KEYED + f"on_dead = {on_dead}"
    drainer = hookwell.start(config=config)
    eventually(lambda: states(db).get("b"), "dead")
    drainer.stop()
    hookwell.drain(config)
    assert states(db) == {"a": "done", "b": "dead", "c": after, "d": "done",
                          "keyless": "done"}

    install_function(hookwell, db)
    assert db.value("SELECT hookwell.redrive('q', 'apply', 10)") == 1
    hookwell.drain(config)
    assert [id for id in effects(db) if id in "abc"] == list(
        "abc" if on_dead == "hold" else "acb")


def test_changing_to_skip_frees_held_keys(hookwell, db, redis):
    install_function(hookwell, db, "IF e.id = 'a' THEN RAISE 'no'; END IF;")
    redis.add_all("q", [entry("a", k=1), entry("b", k=1)])
    hookwell.drain(KEYED + "attempts = 1")
    assert effects(db) == []
    hookwell.drain(KEYED + "on_dead = skip")
    assert effects(db) == ["b"]


def refuse_b(hookwell, db, redis, settings):
    install_function(hookwell, db)
    db.sql("ALTER TABLE hookwell.events ADD CONSTRAINT c CHECK (id <> 'b')")
    redis.add_all("q", [entry(id, k=1) for id in "abc"] + [entry("d", k=2)])
    hookwell.start(config=KEYED + settings)
    eventually(db.count, 3)


def test_a_refused_event_delays_only_its_own_key(hookwell, db, redis):
    refuse_b(hookwell, db, redis, "attempts = 1000\nbackoff = 100ms")
    eventually(lambda: redis.counter("q", "refusals") >= 3)
    eventually(lambda: sorted(effects(db)), ["a", "d"])
    db.sql("ALTER TABLE hookwell.events DROP CONSTRAINT c")
    eventually(lambda: [id for id in effects(db) if id != "d"], list("abc"))


@pytest.mark.parametrize("on_dead, order", [("hold", "abc"), ("skip", "acb")])
def test_a_dead_letter_obeys_on_dead(hookwell, db, redis, on_dead, order):
    refuse_b(hookwell, db, redis, f"on_dead = {on_dead}")
    eventually(lambda: states(db)["b"], "dead")
    db.sql("ALTER TABLE hookwell.events DROP CONSTRAINT c")
    redis.add_all("q", [entry("b", k=1)])
    eventually(lambda: [id for id in effects(db) if id != "d"], list(order))


def test_shuffled_updates_leave_latest_right(hookwell, db, redis):
    start = datetime(2027, 1, 1, tzinfo=timezone.utc)
    updates = [(parcel, step) for parcel in range(5000) for step in range(20)]
    random.Random(2).shuffle(updates)
    redis.add_all("q", [
        entry(f"{parcel}.{step}", k=parcel, v=(
            start + timedelta(minutes=step)).astimezone(
                timezone(timedelta(hours=(parcel + step) % 9 - 4))
        ).isoformat()) for parcel, step in updates])
    drainers = [hookwell.start("drain", "--until-empty", config=VERSIONED)
                for _ in range(2)]
    assert [drainer.wait(120) for drainer in drainers] == [0, 0]

    assert latest(db) == {str(p): f"{p}.19" for p in range(5000)}
    newest, stale = {}, set()
    for parcel, step in updates:
        if step < newest.get(parcel, 0):
            stale.add(f"{parcel}.{step}")
        newest[parcel] = max(step, newest.get(parcel, 0))
    assert set(db.column("SELECT id FROM hookwell.events WHERE stale")) == stale


@pytest.mark.parametrize("batch_size", [1, 100])
def test_ties_go_by_rank_then_arrival(hookwell, db, redis, batch_size):
    pairs = {"a": [("created", 5), ("updated", 5)],
             "b": [("updated", 5), ("created", 5)],
             "c": [("deleted", 5), ("updated", 5)],
             "d": [("updated", 5), ("updated", 5)],
             "e": [("deleted", 9), ("created", 10)],
             "f": [("updated", "10"), ("updated", 9.5)]}
    redis.add_all("q", [entry(f"{key}{n}", f"s.{verb}", k=key, v=version)
                        for key, pair in pairs.items()
                        for n, (verb, version) in enumerate(pair, 1)])
    hookwell.drain(VERSIONED + "rank = *.created, *, *.deleted\n"
                   f"batch_size = {batch_size}")
    assert sorted(latest(db).values()) == ["a2", "b1", "c1", "d2", "e2", "f1"]
    assert db.column("SELECT id FROM hookwell.events WHERE stale "
                     "ORDER BY 1") == ["b2", "c2", "f2"]
    assert db.value("SELECT payload FROM hookwell.latest WHERE key = 'e'") == {
        "k": "e", "v": 10}


@pytest.mark.parametrize("deaths", [0, 1, 2])
def test_a_refused_event_wins_no_tie_by_being_late(hookwell, db, redis, deaths):
    hookwell.run("migrate")
    db.sql("ALTER TABLE hookwell.events ADD CONSTRAINT c CHECK (id <> 'a')")
    redis.add_all("q", [entry(id, k=1, v=5) for id in "ab"])
    hookwell.start(config=VERSIONED + "backoff = 50ms\n"
                   f"attempts = {1 if deaths else 1000}")
    eventually(db.count, 1)
    for left in reversed(range(deaths)):
        eventually(lambda: redis.length("q", ":dead"), 1)
        if left > 0:
            hookwell.run("dlq", "retry", "q", "a")
    db.sql("ALTER TABLE hookwell.events DROP CONSTRAINT c")
    hookwell.run("dlq", "retry", "q", "--all")

    eventually(db.count, 2)
    assert latest(db) == {"1": "b"}
    assert db.sql("SELECT id, stale FROM hookwell.events ORDER BY received_at"
                  ) == [("a", True), ("b", False)]


def test_an_unreadable_version_never_moves_latest(hookwell, db, redis):
    redis.add_all("q", [entry("good", k=1, v=1)] + [
        entry(n, k=1, v=v) for n, v in enumerate(
            ["soon", None, {}, True, "NaN", "1e999999", "", "\0", "1 2"])])
    log = hookwell.drain(VERSIONED).stderr
    assert (latest(db), db.count()) == ({"1": "good"}, 10)
    assert redis.counter("q", "unversioned") == 9
    assert "version is unreadable" in log
