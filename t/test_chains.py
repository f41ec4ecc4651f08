"""A job's `then` and `catch`."""

import threading

import pytest

from harness import eventually
from harness.events import effects, install_function, states
from harness.jobs import APPLY, FAILS, endpoint, job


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
    "ALTER TABLE hookwell.events ADD CONSTRAINT c CHECK (type <> 'refused')",
    """CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN RAISE 'no'; END $$;
       CREATE CONSTRAINT TRIGGER c AFTER INSERT ON hookwell.events
           INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.type = 'refused')
           EXECUTE FUNCTION audit()"""], ids=["check", "trigger"])


@REFUSALS
def test_a_refused_step_is_a_dead_letter(hookwell, db, redis, publish, refusal):
    install_function(hookwell, db, FAILS)
    db.sql(refusal)
    publish([job("a", then=[{"type": "refused"}, {"type": "t"}],
                 catch={"type": "page"}),
             job("b", "refused", catch={"type": "page"}),
             job("c", "bad", catch={"type": "refused"})])
    hookwell.start(config=APPLY)
    eventually(lambda: sorted(e["id"] for e in redis.entries("jobs", ":dead")),
               [b"a:1", b"b", b"c:catch"])
    eventually(lambda: sorted(effects(db)), ["a", "a:catch", "b:catch"])

    db.sql("DROP TRIGGER IF EXISTS c ON hookwell.events;"
           "ALTER TABLE hookwell.events DROP CONSTRAINT IF EXISTS c")
    hookwell.run("dlq", "retry", "jobs", "a:1")
    eventually(lambda: effects(db)[3:], ["a:1", "a:2"])
    assert db.value("SELECT count(DISTINCT received_at) FROM hookwell.events "
                    "WHERE id LIKE 'a%'") == 1


def test_a_refused_step_keeps_its_place(hookwell, db, redis, publish):
    install_function(hookwell, db)
    db.sql("ALTER TABLE hookwell.events ADD CONSTRAINT c CHECK (id <> 'a:1')")
    publish([job(id, then=[{"type": "t", "payload": {"k": 1}}]) for id in "ab"])
    hookwell.start(config="connections = 2\n[queue jobs]\napply = handle\n"
                   "key = json:/k\nconcurrency = 1")
    eventually(lambda: redis.counter("jobs", "refusals"))
    eventually(db.count, 3)
    db.sql("ALTER TABLE hookwell.events DROP CONSTRAINT c")
    hookwell.run("retry", "jobs")
    eventually(lambda: effects(db), ["a", "b", "a:1", "b:1"])


@REFUSALS
def test_a_refused_step_repeats_no_call(stack, hookwell, db, publish, refusal):
    hookwell.run("migrate")
    db.sql(refusal)
    receiver = stack.receiver()
    publish([job(f"j{n}", then=[{"type": "refused" if n == 10 else "t"}],
                 catch={"type": "page"}) for n in range(20)])
    hookwell.drain("attempts = 1\n" + endpoint(stack, "e", receiver))
    assert states(db)["j10"] == states(db)["j10:catch"] == "done"
    assert len(receiver.calls) == 20 * 2


def test_a_chain_goes_on_without_redis(stack, hookwell, db, redis, publish):
    release = threading.Event()
    receiver = stack.receiver(lambda call: release.wait(60) and 200)
    drainer = hookwell.start(
        config=endpoint(stack, "e", receiver, "timeout = 1h"))
    publish(job("a", then=[{"type": "t"}] * 2))
    receiver.wait()
    redis.kill()
    drainer.wait_log("waiting for Redis")
    release.set()
    eventually(lambda: states(db), {id: "done" for id in ("a", "a:1", "a:2")})


def test_a_paused_queue_stores_no_step(hookwell, db, publish):
    install_function(hookwell, db)
    publish(job("a", delay="1h", then=[{"type": "t"}]))
    hookwell.drain(APPLY)
    hookwell.run("pause", "jobs")
    db.sql("UPDATE hookwell.deliveries SET due_at = now()")
    hookwell.drain(APPLY)
    assert (states(db), db.count("hookwell.outbox")) == ({"a": "done"}, 1)
    hookwell.run("resume", "jobs")
    hookwell.drain(APPLY)
    assert effects(db) == ["a", "a:1"]


def test_a_drainer_with_old_rules_repeats_no_call(stack, hookwell, db, publish):
    release = threading.Event()
    receiver = stack.receiver(lambda call: release.wait(60) and 200)
    config = endpoint(stack, "e", receiver, "timeout = 1h\nclaim_after = 1h")
    hookwell.start(config=config)
    publish([job("chain", then=[{"type": "t"}]), job("plain")])
    receiver.wait(2)
    hookwell.start(config=config + "types = t").wait_log("recorded new rules")
    release.set()
    eventually(lambda: db.count("hookwell.deliveries WHERE state = 'done'"), 3)
    assert sorted(call.headers["webhook-id"] for call in receiver.calls) == [
        "chain", "chain:1", "plain"]


@pytest.mark.parametrize("kind", ["apply", "endpoint"])
def test_a_broken_table_kills_no_chain(stack, hookwell, db, publish, kind):
    install_function(hookwell, db)
    receiver = stack.receiver()
    config = "attempts = 1\nbackoff = 20ms\n" + {
        "apply": "[queue jobs]\napply = handle",
        "endpoint": endpoint(stack, "e", receiver)}[kind]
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


def test_a_step_whose_id_is_taken_gets_another(hookwell, db, publish):
    install_function(hookwell, db)
    publish([job("a:1"), job("a", then=[{"type": "t"}] * 2)])
    hookwell.drain(APPLY)
    assert sorted(effects(db)) == ["a", "a:1", "a:1+", "a:2"]
