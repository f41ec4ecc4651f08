"""A job's `then` and `catch`."""

import threading
from contextlib import closing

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
