"""A refused entry holds its key only for as long as the entry exists."""

import pytest

from harness import eventually
from harness.events import effects, entry, install_function, states

RESERVED = "hookwell.deliveries WHERE reserved"
either_on_dead = pytest.mark.parametrize("on_dead", ["hold", "skip"])


def config(on_dead="hold", attempts=10):
    """No retry comes due by itself."""
    return (f"attempts = {attempts}\nbackoff = 1h\n[queue q]\napply = handle\n"
            f"key = json:/k\non_dead = {on_dead}\n")


@pytest.fixture(autouse=True)
def refusing(hookwell, db):
    install_function(hookwell, db)
    db.sql("ALTER TABLE hookwell.events "
           "ADD CONSTRAINT no_poison CHECK (type <> 'poison')")


def mend(db):
    db.sql("ALTER TABLE hookwell.events DROP CONSTRAINT no_poison")


def add_pair(redis, key):
    """KEY1 is refused, and KEY2 follows it. Returns KEY1's stream id."""
    refused = redis.add("q", **entry(f"{key}1", "poison", k=key))
    redis.add("q", **entry(f"{key}2", k=key))
    return refused


def places(db):
    return dict(db.sql(f"SELECT id, state FROM {RESERVED}"))


def waiting(redis):
    return redis.client.zcard(redis.key("q", ":retry"))


def listed(hookwell):
    report = hookwell.run("dlq", "list", "q", "--json").json()
    return [(event["id"], event["destination"]) for event in report["events"]]


def acknowledge(redis, stream_id):
    assert redis.client.xack(redis.key("q"), "postgres", stream_id) == 1


def delete(redis, stream_id):
    assert redis.client.xdel(redis.key("q"), stream_id) == 1


def trim(redis, stream_id):
    ms, seq = stream_id.split("-")
    assert redis.client.execute_command(
        "XTRIM", redis.key("q"), "MINID", f"{ms}-{int(seq) + 1}") == 1


@either_on_dead
@pytest.mark.parametrize("discard", [acknowledge, delete, trim])
def test_discarding_a_refused_entry_frees_its_key(hookwell, redis, db, discard,
                                                  on_dead):
    first = add_pair(redis, "a")
    add_pair(redis, "b")
    hookwell.start(config=config(on_dead))
    eventually(lambda: (waiting(redis), db.count()), (2, 2))
    assert effects(db) == []

    discard(redis, first)
    eventually(lambda: effects(db), ["a2"])
    assert places(db) == {"b1": "waiting"}
    eventually(lambda: waiting(redis), 1)


@pytest.mark.parametrize("discard", [
    acknowledge, delete, lambda redis, _: redis.client.flushall(),
], ids=["acknowledge", "delete", "flush"])
def test_an_entry_is_discarded_while_no_drainer_runs(hookwell, redis, db,
                                                     discard):
    first = add_pair(redis, "a")
    hookwell.drain(config())
    assert (places(db), effects(db)) == ({"a1": "waiting"}, [])

    discard(redis, first)
    hookwell.start(config=config())
    eventually(lambda: effects(db), ["a2"])
    assert places(db) == {}


def test_a_repeat_of_the_entry_keeps_the_place(hookwell, redis, db):
    first, other = add_pair(redis, "a"), add_pair(redis, "b")
    redis.add("q", **entry("a1", "poison", k="a"))
    hookwell.start(config=config())
    eventually(lambda: (waiting(redis), db.count()), (3, 2))

    acknowledge(redis, first)
    acknowledge(redis, other)
    eventually(lambda: effects(db), ["b2"])
    assert places(db) == {"a1": "waiting"}

    mend(db)
    hookwell.run("retry", "q")
    eventually(lambda: effects(db), ["b2", "a1", "a2"])


@either_on_dead
def test_a_kill_just_after_the_dead_letter(stack, hookwell, redis, db, on_dead):
    settings = config(on_dead, attempts=1)
    proxy = stack.proxy(redis)
    drainer = stack.hookwell(proxy.url(redis), db).start(config=settings)
    # Loads the scripts into Redis, so that the next refusal takes one request.
    redis.add("q", **entry("keyless", "poison"))
    drainer.wait_log("dead-lettered")

    # The request that writes the letter has the error in it. Redis gets that
    # request only once the drainer can no longer act on the reply.
    trap = proxy.trap("freeze", b"no_poison")
    add_pair(redis, "a")
    trap.wait()
    drainer.freeze()
    proxy.thaw()
    eventually(lambda: redis.length("q", ":dead"), 2)
    drainer.kill()
    assert places(db) == {"a1": "waiting"}

    # The killed drainer may have read a2.
    hookwell.start(config="claim_after = 1s\n" + settings)
    eventually(lambda: (places(db), db.count()), ({"a1": "dead"}, 1))
    if on_dead == "skip":
        eventually(lambda: effects(db), ["a2"])
    else:
        assert effects(db) == []
        [destination] = hookwell.run("status", "--json").json()["destinations"]
        assert destination["held_keys"] == 1
    assert listed(hookwell) == [("keyless", "(store)"), ("a1", "(store)")]


def drop_letter(hookwell, redis):
    hookwell.run("dlq", "drop", "q", "a1")


def delete_letter(hookwell, redis):
    dead = redis.key("q", ":dead")
    redis.client.xdel(dead, redis.client.xrange(dead)[0][0])


@either_on_dead
@pytest.mark.parametrize("discard", [drop_letter, delete_letter])
def test_a_dead_letter_takes_its_place_with_it(hookwell, redis, db, discard,
                                               on_dead):
    add_pair(redis, "a")
    add_pair(redis, "b")
    hookwell.start(config=config(on_dead, attempts=1))
    eventually(lambda: places(db), {"a1": "dead", "b1": "dead"})

    discard(hookwell, redis)
    eventually(lambda: places(db), {"b1": "dead"})
    eventually(lambda: sorted(effects(db)),
               {"hold": ["a2"], "skip": ["a2", "b2"]}[on_dead])
    assert "a1" not in states(db)


@either_on_dead
def test_the_dead_letter_stream_is_deleted(hookwell, redis, db, on_dead):
    add_pair(redis, "a")
    drainer = hookwell.start(config=config(on_dead, attempts=1))
    eventually(lambda: places(db), {"a1": "dead"})
    assert listed(hookwell) == [("a1", "(store)")]
    drainer.stop()

    redis.client.delete(redis.key("q", ":dead"))
    assert listed(hookwell) == []
    drainer.start()
    eventually(lambda: states(db), {"a2": "done"})


@either_on_dead
def test_a_retried_letter_is_delivered_in_order(hookwell, redis, db, on_dead):
    add_pair(redis, "a")
    hookwell.start(config=config(on_dead, attempts=1))
    eventually(lambda: places(db), {"a1": "dead"})
    eventually(lambda: effects(db), {"hold": [], "skip": ["a2"]}[on_dead])

    mend(db)
    hookwell.run("dlq", "retry", "q", "a1")
    redis.add("q", **entry("a3", k="a"))
    eventually(lambda: effects(db), {"hold": ["a1", "a2", "a3"],
                                     "skip": ["a2", "a1", "a3"]}[on_dead])
    assert places(db) == {}


def test_a_retried_letter_holds_its_key_until_it_is_stored(hookwell, redis, db):
    add_pair(redis, "a")
    add_pair(redis, "b")
    hookwell.start(config=config(attempts=1))
    eventually(lambda: (places(db), db.count()),
               ({"a1": "dead", "b1": "dead"}, 2))

    # Now a1 is neither a dead letter nor refused, but unread.
    hookwell.run("pause", "q")
    hookwell.run("dlq", "retry", "q", "a1")
    redis.client.delete(redis.key("q", ":dead"))
    eventually(lambda: effects(db), ["b2"])
    assert places(db) == {"a1": "waiting"}

    mend(db)
    hookwell.run("resume", "q")
    eventually(lambda: effects(db), ["b2", "a1", "a2"])


def test_a_retried_letter_is_deleted_unread(hookwell, redis, db):
    add_pair(redis, "a")
    hookwell.drain(config(attempts=1))
    hookwell.run("dlq", "retry", "q", "a1")
    [(stream_id, _)] = redis.client.xrange(redis.key("q"))
    delete(redis, stream_id)

    hookwell.start(config=config())
    eventually(lambda: states(db), {"a2": "done"})


def test_a_retried_letter_that_dies_again_keeps_its_place(hookwell, redis, db):
    add_pair(redis, "a")
    hookwell.start(config=config(attempts=1))
    eventually(lambda: places(db), {"a1": "dead"})
    hookwell.run("dlq", "retry", "q", "a1")
    eventually(lambda: redis.counter("q", "dead"), 2)
    eventually(lambda: places(db), {"a1": "dead"})

    mend(db)
    hookwell.run("dlq", "retry", "q", "a1")
    eventually(lambda: effects(db), ["a1", "a2"])
