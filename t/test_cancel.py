"""Cancelling jobs."""

import pytest

from harness import eventually
from harness.events import effects, install_function, states
from harness.jobs import APPLY, FAILS, endpoint, job


@pytest.fixture
def cancel(publish, db):
    """Cancels the job `a`, and waits until the request is stored."""
    def request():
        before = db.count()
        publish({"cancel": "a"})
        eventually(db.count, before + 1)
    return request


def test_cancel(hookwell, db, publish):
    install_function(hookwell, db)
    config = APPLY + "key = json:/k"
    publish({"cancel": "published-later"})
    publish([job("done"), job("waits", delay="1h", payload={"k": 1})])
    hookwell.drain(config)
    publish(job("same-batch", payload={"k": 1}))
    publish(job("behind", payload={"k": 1}))
    for id in "same-batch", "waits", "done", "unknown", "chain:1":
        publish({"cancel": id})
    publish(job("published-later"))
    hookwell.drain(config)
    assert states(db) == {
        "done": "done", "waits": "cancelled", "same-batch": "cancelled",
        "behind": "done", "published-later": "done"}


@pytest.mark.parametrize("attempts", [1, 2])
def test_a_cancelled_job_that_fails_neither_waits_nor_dies(
        stack, hookwell, db, publish, cancel, attempts):
    receiver = stack.receiver(lambda call: cancel() or 500)
    publish(job("a", catch={"type": "page"}))
    hookwell.drain(endpoint(stack, "e", receiver,
                            f"backoff = 1h\nattempts = {attempts}"))
    assert (states(db), len(receiver.calls)) == ({"a": "cancelled"}, 1)


def test_a_running_job_finishes_but_its_steps_are_cancelled(
        stack, hookwell, db, publish, cancel):
    receiver = stack.receiver(lambda call: cancel() or 200)
    publish(job("a", then=[{"type": "t"}] * 2))
    hookwell.drain(endpoint(stack, "e", receiver))
    assert states(db) == {"a": "done", "a:1": "cancelled"}
    assert len(receiver.calls) == 1


def test_cancel_finds_the_step_that_a_chain_has_reached(hookwell, db, publish):
    install_function(hookwell, db)
    publish([job("a", then=[{"type": "t"}, {"type": "t", "delay": "1h"}]),
             job("a:3", delay="1h")])
    hookwell.drain(APPLY)
    publish({"cancel": "a"})
    hookwell.drain(APPLY)
    assert states(db) == {"a": "done", "a:1": "done", "a:2": "cancelled",
                          "a:3": "waiting"}


def test_a_running_step_is_not_retried_once_cancelled(stack, hookwell, db,
                                                      publish, cancel):
    def respond(call):
        if call.headers["webhook-id"] == "a":
            return 200
        cancel()
        return 500

    receiver = stack.receiver(respond)
    publish(job("a", then=[{"type": "t"}]))
    hookwell.start(config=endpoint(stack, "e", receiver, "backoff = 10ms"))
    receiver.wait()
    eventually(lambda: states(db), {"a": "done", "a:1": "cancelled"})
    assert len(receiver.calls) == 2


def test_cancel_reaches_a_job_that_waits_for_a_slot(stack, hookwell, db,
                                                    publish):
    def respond(call):
        # Quick answers make the drainer lease more than it can call at once.
        if cancelled or len(receiver.calls) % 10 > 0:
            return 200
        waiting = set(db.value("SELECT ids FROM hookwell.leases")) - {
            each.headers["webhook-id"] for each in receiver.calls}
        if waiting:
            cancelled.add(min(waiting))
            publish({"cancel": min(waiting)})
            eventually(db.count, 201)
            eventually(lambda: db.count("hookwell.leases WHERE %s = ANY (ids)",
                                        min(waiting)), 0)
        return 200

    cancelled = set()
    receiver = stack.receiver(respond)
    publish([job(f"j{n}") for n in range(200)])
    hookwell.drain(endpoint(stack, "e", receiver, "concurrency = 1"))
    [id] = cancelled
    assert (states(db)[id], len(receiver.calls)) == ("cancelled", 199)


def test_cancel_withdraws_a_dead_job_from_the_next_redrive(hookwell, db,
                                                           publish):
    install_function(hookwell, db, FAILS)
    config = APPLY + "attempts = 1\nkey = json:/k"
    publish([job("a", "bad", payload={"k": 1}), job("b", payload={"k": 1})])
    hookwell.drain(config)
    assert states(db) == {"a": "dead", "b": "waiting"}
    publish({"cancel": "a"})
    hookwell.drain(config)
    assert states(db) == {"a": "cancelled", "b": "done"}


@pytest.mark.parametrize("cancelled_again", [False, True])
def test_a_replay_overrules_only_earlier_cancellations(
        stack, hookwell, db, publish, cancel, cancelled_again):
    def respond(call):
        if len(receiver.calls) > 55:  # more than a history holds
            return 200
        if cancelled_again:
            cancel()
        return 429

    receiver = stack.receiver(respond)
    config = endpoint(stack, "e", receiver, "backoff = 10ms")
    publish(job("a", delay="1h"))
    publish({"cancel": "a"})
    hookwell.drain(config)
    hookwell.run("replay", "jobs/e", "a")
    hookwell.start(config=config)
    eventually(lambda: (states(db)["a"], len(receiver.calls)),
               ("cancelled", 1) if cancelled_again else ("done", 56))


def test_a_retry_overrules_no_cancellation(hookwell, db, publish):
    install_function(hookwell, db)
    publish(job("a", delay="1h"))
    publish({"cancel": "a"})
    hookwell.drain(APPLY)
    # As if it had died just when the request was stored.
    db.sql("UPDATE hookwell.deliveries SET state = 'dead'")
    assert db.value("SELECT hookwell.redrive('jobs', 'apply', 1)") == 1
    hookwell.drain(APPLY)
    assert (states(db), effects(db)) == ({"a": "cancelled"}, [])


def prune(db):
    db.sql("""UPDATE hookwell.queues SET rules = rules || '{"keep_ms": 0}';
              SELECT hookwell.prune('jobs', array_agg(event))
              FROM hookwell.next_expired('jobs', 0);
              UPDATE hookwell.queues SET rules = rules - 'keep_ms'""")
    return db.column("SELECT CASE type WHEN 'cancel' THEN type ELSE id END "
                     "FROM hookwell.events ORDER BY seq")


def test_keep_spares_a_chain_and_its_cancellation(hookwell, db, publish):
    install_function(hookwell, db)
    publish([job("a", then=[{"type": "t"}, {"type": "t", "delay": "1h"}]),
             job("b")])
    hookwell.drain(APPLY)
    assert prune(db) == ["a", "a:2"]
    publish({"cancel": "a"})
    hookwell.drain(APPLY)
    assert [prune(db) for _ in range(3)] == [["a", "cancel"], ["cancel"], []]


def test_keep_spares_the_cancellation_of_a_step_to_come(hookwell, db, publish):
    install_function(hookwell, db)
    publish(job("a", delay="1h", then=[{"type": "t"}]))
    publish({"cancel": "a:1"})
    hookwell.drain(APPLY)
    assert prune(db) == ["a", "cancel"]
    db.sql("UPDATE hookwell.deliveries SET due_at = now()")
    hookwell.drain(APPLY)
    assert states(db) == {"a": "done", "a:1": "cancelled"}
