"""Jobs, from the location to the destination."""

import json
import signal
import threading
import time
from contextlib import closing

import pytest
from psycopg2.errors import UndefinedObject

from harness import Answer, eventually
from harness.events import WEBHOOK_SECRET, effects, install_function, states

APPLY = "backoff = 20ms\nattempts = 2\n[queue jobs]\napply = handle\n"
FAILS = "IF e.type = 'bad' THEN RAISE 'no'; END IF;"


@pytest.fixture
def publish(nginx):
    edge = nginx("""
        location = /jobs {
            hookwell        jobs;
            hookwell_verify bearer;
            hookwell_secret letmein;
            hookwell_jobs   on;
        }""")

    def post(document):
        if not isinstance(document, bytes):
            document = json.dumps(document).encode()
        reply = edge.post("/jobs", document,
                          {"Authorization": "Bearer letmein"})
        assert reply.status == 202, reply.body
        return json.loads(reply.body)
    return post


def job(id, type="t", **more):
    return {"id": id, "type": type, "payload": {}, **more}


def endpoint(stack, name, receiver, settings=""):
    secret = stack.file(f"{name}.secret", WEBHOOK_SECRET)
    return (f"[endpoint jobs/{name}]\nurl = {receiver.url}\n"
            f"secret_file = {secret}\n{settings}\n")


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


def test_a_chain_runs_step_by_step(hookwell, db, publish):
    install_function(hookwell, db, FAILS)
    publish(b"""{"id": "c", "type": "t", "catch": {"type": "page"}, "then": [
        {"type": "one", "payload": {"k" : 1.50}},
        {"type": "two", "payload": {"k": "\\u0000"}}]}""")
    hookwell.drain(APPLY + "key = json:/k")
    assert effects(db) == ["c", "c:1", "c:2"]
    assert db.sql("SELECT type, body, key FROM hookwell.events "
                  "WHERE id = 'c:1'") == [("one", b'{"k" : 1.50}', "1.50")]
    assert db.count("hookwell.jobs") == 0


def test_catch_runs_once_and_a_redrive_goes_on(hookwell, db, publish):
    install_function(hookwell, db, FAILS)
    publish(job("c", then=[{"type": "bad"}, {"type": "t"}],
                catch={"type": "page"}))
    hookwell.start(config=APPLY)
    eventually(lambda: effects(db), ["c", "c:catch"])
    db.sql("SELECT hookwell.redrive('jobs', 'apply', 1)")
    eventually(lambda: states(db)["c:1"], "dead")
    install_function(hookwell, db)
    db.sql("SELECT hookwell.redrive('jobs', 'apply', 1)")
    eventually(lambda: effects(db), ["c", "c:catch", "c:1", "c:2"])


def test_a_catch_passes_the_key_that_its_job_holds(hookwell, db, publish):
    install_function(hookwell, db, FAILS)
    publish([job("a", "bad", payload={"k": 1},
                 catch={"type": "page", "payload": {"k": 1}}),
             job("b", payload={"k": 1})])
    hookwell.drain(APPLY + "attempts = 1\nkey = json:/k")
    assert states(db) == {"a": "dead", "a:catch": "done", "b": "waiting"}
    assert db.column("SELECT key FROM effects") == ["1"]


def test_so_does_a_catch_that_nothing_took_at_first(stack, hookwell, db,
                                                    publish):
    receiver = stack.receiver(
        lambda call: 200 if call.headers["hookwell-type"] == "page" else 500)
    config = "[queue jobs]\nkey = json:/k\n" + endpoint(stack, "e", receiver,
                                                        "attempts = 1")
    publish(job("a", payload={"k": 1},
                catch={"type": "page", "payload": {"k": 1}}))
    hookwell.drain(config + "types = t")
    assert states(db) == {"a": "dead", "a:catch": "dead"}
    hookwell.drain(config)
    hookwell.run("dlq", "retry", "jobs", "a:catch")
    hookwell.drain(config)
    assert states(db) == {"a": "dead", "a:catch": "done"}


def test_a_step_waits_for_every_destination(stack, hookwell, db, publish):
    install_function(hookwell, db)
    receivers = [stack.receiver(), stack.receiver()]
    config = APPLY + "".join(endpoint(stack, f"e{n}", receiver)
                             for n, receiver in enumerate(receivers))
    for _ in range(2):
        hookwell.start(config=config)
    publish([job(f"j{n}", then=[{"type": "t"}] * 3) for n in range(50)])
    eventually(lambda: db.count("hookwell.deliveries WHERE state = 'done'"),
               50 * 4 * 3)
    assert [len(r.calls) for r in receivers] == [200, 200]
    assert db.count("""hookwell.deliveries d JOIN hookwell.deliveries next
        ON next.id = d.id || ':1' AND next.finished_at < d.finished_at""") == 0


REFUSALS = pytest.mark.parametrize("refusal", [
    "ALTER TABLE hookwell.events ADD CHECK (type <> 'refused')",
    """CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN PERFORM FROM missing_table; END';
       CREATE CONSTRAINT TRIGGER audit AFTER INSERT ON hookwell.events
           INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.type = 'refused')
           EXECUTE FUNCTION audit()"""], ids=["check", "broken trigger"])


@REFUSALS
def test_a_refused_step_fails_the_job_before_it(hookwell, db, publish, refusal):
    install_function(hookwell, db, FAILS)
    db.sql(refusal)
    publish([job("a", then=[{"type": "refused"}], catch={"type": "page"}),
             job("b"), job("c", "bad", catch={"type": "refused"}),
             job("d", then=[{"type": "refused"}], catch={"type": "refused"})])
    hookwell.start(config=APPLY)
    eventually(lambda: states(db), {"a": "dead", "a:catch": "done",
                                    "b": "done", "c": "dead", "d": "dead"})
    assert sorted(effects(db)) == ["a:catch", "b"]


@REFUSALS
def test_a_refused_step_repeats_no_other_call(stack, hookwell, db, publish,
                                              refusal):
    hookwell.run("migrate")
    db.sql(refusal)
    receiver = stack.receiver()
    publish([job(f"j{n}", then=[{"type": "refused" if n == 10 else "t"}],
                 catch={"type": "page"}) for n in range(20)])
    hookwell.start(config=endpoint(stack, "e", receiver,
                                   "backoff = 20ms\nattempts = 2"))
    eventually(lambda: db.count("hookwell.deliveries WHERE state = 'done'"),
               19 * 2 + 1)
    assert (states(db)["j10"], len(receiver.calls)) == ("dead", 19 * 2 + 3)


@pytest.mark.parametrize("paused", [False, True])
def test_new_rules_repeat_no_call_of_a_chain(stack, hookwell, db, publish,
                                             paused):
    release = threading.Event()
    receiver = stack.receiver(lambda call: release.wait(60) and 200)
    config = endpoint(stack, "e", receiver, "types = t\ntimeout = 1h")
    drainer = hookwell.start(config=config)
    publish(job("a", then=[{"type": "new"}]))
    receiver.wait()
    if paused:
        hookwell.run("pause", "jobs/e")

    # The call ends while the new rules wait to be recorded.
    newcomer = stack.receiver()
    with closing(db.connect()) as keeper:
        keeper.cursor().execute("SELECT hookwell.lock_queue('jobs', true)")
        drainer.reload(config + endpoint(stack, "f", newcomer))
        eventually(lambda: db.count("pg_locks WHERE NOT granted"))
        release.set()
        eventually(lambda: db.count("pg_locks WHERE NOT granted"), 2)
    eventually(lambda: states(db), {"a": "done", "a:1": "done"})
    assert (len(receiver.calls), len(newcomer.calls)) == (1, 1)


def test_a_drainer_with_old_rules_repeats_only_a_chain_s_call(stack, hookwell,
                                                              db, publish):
    release = threading.Event()
    receiver = stack.receiver(lambda call: release.wait(60) and 200)
    config = endpoint(stack, "e", receiver, "timeout = 1h\nclaim_after = 1h")
    old = hookwell.start(config=config)
    publish([job("chain", then=[{"type": "t"}]), job("plain")])
    receiver.wait(2)
    hookwell.start(config=config + "types = t").wait_log("recorded new rules")
    release.set()
    old.wait_log("cannot record calls: the queue has new rules")
    assert old.stop() == 0
    eventually(lambda: db.count("hookwell.deliveries WHERE state = 'done'"), 3)
    assert sorted(call.headers["webhook-id"] for call in receiver.calls) == [
        "chain", "chain", "chain:1", "plain"]


@pytest.mark.parametrize("kind", ["apply", "endpoint"])
def test_a_broken_table_kills_no_chain(stack, hookwell, db, publish, kind):
    install_function(hookwell, db)
    receiver = stack.receiver()
    config = "attempts = 1\n" + {"apply": "[queue jobs]\napply = handle",
                                 "endpoint": endpoint(stack, "e", receiver)
                                 }[kind]
    publish(job("a", delay="1h", then=[{"type": "t"}]))
    hookwell.drain(config)
    db.sql("""ALTER TABLE hookwell.events ADD tenant int NOT NULL DEFAULT 0;
              ALTER TABLE hookwell.events ALTER tenant DROP DEFAULT;
              UPDATE hookwell.deliveries SET due_at = now()""")
    hookwell.start(config=config)
    # Each try draws a number for the step.
    eventually(lambda: db.value(
        "SELECT last_value > 5 FROM hookwell.events_seq_seq"))
    db.sql("ALTER TABLE hookwell.events DROP tenant")
    eventually(lambda: states(db), {"a": "done", "a:1": "done"})


def test_a_step_whose_id_is_taken_fails_the_job_before_it(hookwell, db,
                                                          publish):
    install_function(hookwell, db)
    publish([job("a:1"), job("a", then=[{"type": "t"}], catch={"type": "p"})])
    hookwell.start(config=APPLY)
    eventually(lambda: states(db),
               {"a:1": "done", "a": "dead", "a:catch": "done"})
    assert "the id of the next step, a:1" in db.value(
        "SELECT history -> -1 ->> 'error' FROM hookwell.deliveries "
        "WHERE id = 'a'")


def test_a_job_that_nothing_takes_is_dead(stack, hookwell, db, publish):
    receiver = stack.receiver()
    publish(job("a", "unknown", catch={"type": "page"}))
    hookwell.drain(endpoint(stack, "pager", receiver, "types = page"))
    assert states(db) == {"a": "dead", "a:catch": "done"}
    with pytest.raises(UndefinedObject, match="jobs/- is not a destination"):
        db.sql("SELECT hookwell.redrive('jobs', '-', 1)")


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
def test_a_cancelled_job_that_fails_neither_waits_nor_dies(stack, hookwell, db,
                                                           publish, attempts):
    def respond(call):
        publish({"cancel": "a"})
        eventually(db.count, 2)
        return 500

    receiver = stack.receiver(respond)
    publish(job("a", catch={"type": "page"}))
    hookwell.drain(endpoint(stack, "e", receiver,
                            f"backoff = 1h\nattempts = {attempts}"))
    assert (states(db), len(receiver.calls)) == ({"a": "cancelled"}, 1)


def test_a_running_job_finishes_but_its_steps_are_cancelled(stack, hookwell,
                                                            db, publish):
    def respond(call):
        publish({"cancel": "a"})
        eventually(db.count, 2)
        return 200

    receiver = stack.receiver(respond)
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
                                                      publish):
    def respond(call):
        if call.headers["webhook-id"] == "a":
            return 200
        publish({"cancel": "a"})
        eventually(db.count, 3)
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
def test_a_replay_overrules_only_earlier_cancellations(stack, hookwell, db,
                                                       publish,
                                                       cancelled_again):
    def respond(call):
        if len(receiver.calls) > 55:  # more than a history holds
            return 200
        if cancelled_again:
            publish({"cancel": "a"})
            eventually(db.count, 3)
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
    db.sql("SELECT hookwell.prune('jobs', now(), 0)")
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
