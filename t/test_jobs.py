"""Jobs, from the location to the destination."""

import signal
import time

import pytest
from psycopg2.errors import UndefinedObject

from harness import Answer, eventually
from harness.events import effects, install_function, states
from harness.jobs import APPLY, FAILS, endpoint, job


def test_jobs_are_never_early(hookwell, db, publish):
    install_function(hookwell, db)
    began = time.time()
    publish([job("soon", delay="1500ms"), job("now"),
             job("later", at="2127-09-30T08:00:00+02:00"),
             job("past", at="1969-01-01T00:00:00Z")])
    hookwell.drain(APPLY)
    assert {"now", "past"} <= set(effects(db))
    hookwell.start(config=APPLY)
    eventually(lambda: len(effects(db)), 3)
    assert db.value("SELECT at FROM effects WHERE id = 'soon'"
                    ).timestamp() >= began + 1.499
    assert db.value("SELECT due_at::text FROM hookwell.deliveries "
                    "WHERE state = 'waiting'") == "2127-09-30 06:00:00+00"


def test_a_job_waits_for_months_across_restarts(stack, redis, publish):
    db = stack.postgres().database()
    hookwell = stack.hookwell(redis, db)
    install_function(hookwell, db)
    publish(job("a", at="2127-09-30T08:00:00+02:00"))
    for now, ran in [("2127-01-01T00:00Z", []), ("2127-09-30T05:55Z", []),
                     ("2127-09-30T06:00Z", ["a"])]:
        db.server.set_clock(now)
        hookwell.drain(APPLY)
        assert effects(db) == ran


def test_a_delayed_job_joins_its_key_when_due(hookwell, db, publish):
    install_function(hookwell, db)
    publish([job(id, payload={"k": 1}, **more) for id, more in [
        ("far", {"delay": "1h"}), ("a", {}), ("b", {})]])
    hookwell.drain(APPLY + "key = json:/k")
    assert effects(db) == ["a", "b"]
    publish(job("near", payload={"k": 1}, delay="1s"))
    hookwell.start(config=APPLY + "key = json:/k")
    eventually(lambda: effects(db), ["a", "b", "near"])


def test_due_jobs_keep_their_order_while_paused(hookwell, db, publish):
    install_function(hookwell, db)
    config = APPLY + "key = json:/k"
    publish([job(f"z{n}", payload={"k": 1}, delay="1h") for n in range(5)])
    hookwell.drain(config)
    db.sql("UPDATE hookwell.destinations SET paused = true")
    # They come due together, and lie in the table in reverse.
    for n in range(5)[::-1]:
        db.sql("UPDATE hookwell.deliveries SET due_at = '2001-01-01' "
               "WHERE id = %s", f"z{n}")
    assert db.sql("SELECT due, later FROM hookwell.workload('jobs', 'apply', 9)"
                  ) == [(5, 0)]
    publish(job("after", payload={"k": 1}))
    hookwell.drain(config)
    db.sql("UPDATE hookwell.destinations SET paused = false")
    hookwell.drain(config)
    assert effects(db) == ["z0", "z1", "z2", "z3", "z4", "after"]


def test_no_event_passes_a_crowd_of_due_jobs(hookwell, db, publish):
    install_function(hookwell, db)
    config = APPLY + "key = json:/k"
    # As many as join their lines in one go, and two more.
    publish([job(f"c{n}", payload={"k": n}, delay="1h") for n in range(10_000)])
    publish([job(id, payload={"k": "x"}, delay="1h") for id in "ab"])
    hookwell.drain(config)
    hookwell.run("pause", "jobs/apply")
    db.sql("UPDATE hookwell.deliveries SET due_at = due_at - interval '2 h'")
    publish(job("after", payload={"k": "x"}))
    hookwell.drain(config)
    hookwell.run("resume", "jobs/apply")
    hookwell.drain(config)
    assert db.column("SELECT id FROM effects WHERE key = 'x' ORDER BY n") == [
        "a", "b", "after"]


def test_a_job_that_nothing_takes_is_dead(stack, hookwell, db, publish):
    receiver = stack.receiver()
    publish(job("a", "unknown", catch={"type": "page"}))
    hookwell.drain(endpoint(stack, "pager", receiver, "types = page"))
    assert states(db) == {"a": "dead", "a:catch": "done"}
    with pytest.raises(UndefinedObject, match="jobs/- is not a destination"):
        db.sql("SELECT hookwell.redrive('jobs', '-', 1)")


def test_a_batch_s_progress(hookwell, db, publish):
    install_function(hookwell, db, FAILS)
    reply = publish([job("a"), job("b", "bad"), {"type": "t", "delay": "1h"}])
    publish(job("outside"))
    hookwell.drain(APPLY + "attempts = 1")
    assert dict(db.sql("""
        SELECT id, state FROM hookwell.events
        JOIN hookwell.deliveries USING (queue, id) WHERE job_batch = %s""",
                       reply["batch"])) == dict(zip(
                           reply["ids"], ["done", "dead", "waiting"]))


def test_the_ugly_sequence(stack, hookwell, db, publish):
    def respond(call):
        if len(receiver.calls) == 1:
            drainer.signal(signal.SIGKILL)
            return 200
        if len(receiver.calls) == 2:
            return Answer(429, {"Retry-After": "1"})
        return Answer(500, body=b"database is locked")

    receiver = stack.receiver(respond)
    config = ("claim_after = 1s\nbackoff = 20ms\nattempts = 2\n"
              + endpoint(stack, "mailer", receiver))
    drainer = hookwell.start(config=config)
    for _ in range(2):
        publish(job("reminder:42"))
    receiver.wait()
    drainer.kill()
    hookwell.start(config=config)
    eventually(lambda: states(db), {"reminder:42": "dead"})

    history = db.value("SELECT history FROM hookwell.deliveries")
    assert [(h["status"], h.get("attempt")) for h in history] == [
        (429, None), (500, 1), (500, 2)]
    receiver.respond = lambda call: 200
    assert db.value("SELECT hookwell.redrive('jobs', 'mailer', 10)") == 1
    eventually(lambda: states(db), {"reminder:42": "done"})
    assert [c.headers["webhook-id"] for c in receiver.calls] == (
        ["reminder:42"] * 5)
