"""Events that a trigger refuses or delays, where other features meet them."""

import pytest

from harness import eventually
from harness.events import effects, entry, install_function, job_entry, states

KEYED = "[queue q]\napply = handle\nkey = json:/k\n"


def guard(db, body, when="BEFORE INSERT"):
    """Makes, or replaces, a trigger on the events."""
    db.sql(f"""CREATE OR REPLACE FUNCTION guard() RETURNS trigger
               LANGUAGE plpgsql AS $$ BEGIN {body} RETURN NEW; END $$;
               CREATE OR REPLACE TRIGGER guard {when} ON hookwell.events
               FOR EACH ROW EXECUTE FUNCTION guard()""")


def test_a_delayed_job_and_its_successor_are_retried_together(hookwell, db,
                                                              redis):
    install_function(hookwell, db)
    guard(db, "RAISE 'no';")
    redis.add_all("q", [job_entry("later", {"at": 4 * 10**12}, k=1),
                        job_entry("now", {}, k=1)])
    hookwell.drain(KEYED)
    guard(db, "")
    hookwell.run("retry", "q")
    hookwell.drain(KEYED)
    assert states(db) == {"later": "waiting", "now": "done"}


@pytest.mark.parametrize("root", ["r", "r" * 254], ids=["short", "hashed"])
def test_a_step_moved_to_the_stream_twice_runs_once(stack, db, redis, root):
    proxy = stack.proxy(redis)
    hookwell = stack.hookwell(proxy.url(redis), db)
    install_function(hookwell, db)
    db.sql("CREATE SEQUENCE tries")
    guard(db, "IF NEW.type = 'step' THEN ASSERT nextval('tries') > 1; END IF;")
    trap = proxy.trap("cut", b'["step"]\r\n')
    redis.add("q", **job_entry(root, {"then": [
        {"type": "step", "body": '["step"]'}, {"type": "t", "body": "{}"}]}))
    hookwell.drain(KEYED)
    trap.wait()
    assert len(effects(db)) == 3


def test_a_refused_step_waits_for_the_replicas(stack, hookwell, db, redis):
    replica = stack.replica(redis)
    install_function(hookwell, db)
    guard(db, "ASSERT NEW.type <> 'step';")
    waits = redis.client.info("commandstats")["cmdstat_wait"]["calls"]
    replica.freeze()
    hookwell.start(config=KEYED)
    redis.add("q", **job_entry("a", {"then": [{"type": "step", "body": "1"}]}))
    eventually(lambda: redis.client.info("commandstats").get(
        "cmdstat_wait", {"calls": 0})["calls"] > waits + 3)
    assert db.count("hookwell.outbox") == 1 and redis.length("q") <= 1
    replica.thaw()
    eventually(lambda: db.count("hookwell.outbox"), 0)


def test_a_slow_event_is_stored_without_an_update(hookwell, db, redis):
    install_function(hookwell, db)
    guard(db, """ASSERT TG_OP = 'INSERT';
                 IF NEW.id = 'slow' THEN PERFORM pg_sleep(1); END IF;""",
          "BEFORE INSERT OR UPDATE")
    hookwell.start(config="attempts = 1\n" + KEYED)
    redis.add("q", **entry("slow", k=1))
    eventually(lambda: redis.add("q", body="{}") and "slow" in effects(db))


def test_one_slow_event_does_not_make_the_table_count_as_slow(hookwell, db,
                                                              redis):
    hookwell.run("migrate")
    guard(db, "PERFORM pg_sleep(1);")
    redis.add("q", **entry("slow"))
    hookwell.drain()
    assert (db.count(), redis.counter("q", "last_ms")) == (1, 0)


def test_a_slow_event_is_stored_beside_another_queue_s_hanging_one(hookwell, db,
                                                                   redis):
    hookwell.run("migrate")
    guard(db, "PERFORM pg_sleep(CASE NEW.queue WHEN 'a' THEN 999 ELSE 1 END);")
    redis.add_all("a", map(entry, range(3)))
    drainer = hookwell.start(config="timeout = 1h")
    eventually(lambda: redis.client.zcard(redis.key("a", ":retry")), 3)
    redis.add("b", **entry("slow"))
    eventually(db.count, 1)
    drainer.kill()


def test_a_refused_event_gets_a_place_under_new_rules(hookwell, db, redis):
    install_function(hookwell, db)
    guard(db, "ASSERT NEW.id <> 'a';")
    redis.add("q", **entry("a", k=1))
    hookwell.drain()
    hookwell.run("retry", "q")
    hookwell.drain(KEYED)
    redis.add("q", **entry("b", k=1))
    hookwell.drain(KEYED)
    assert (db.count(), effects(db)) == (1, [])


def test_the_store_is_not_down_once_its_doubt_is_discarded(hookwell, db, redis):
    hookwell.run("migrate")
    guard(db, "RAISE serialization_failure;")
    doubted = redis.add("q", **entry("a"))
    hookwell.start(config="backoff = 100ms")
    eventually(lambda: redis.counter("q", "down_since"))
    redis.client.xack(redis.key("q"), "postgres", doubted)
    eventually(lambda: redis.counter("q", "down_since"), 0)


@pytest.mark.parametrize("rules", ["", "[queue q]\nkey = json:/k"],
                         ids=["unordered", "keyed"])
def test_a_hanging_event_is_found_though_its_page_changes_hands(hookwell, db,
                                                                redis, rules):
    hookwell.run("migrate")
    # After the COPY, so that Postgres does not say which row it was at.
    guard(db, "IF NEW.id = '0' THEN PERFORM pg_sleep(999); END IF;",
          "AFTER INSERT")
    redis.add_all("q", [entry(n, k=n) for n in range(64)])
    drainers = [hookwell.start(config="claim_after = 300ms\n" + rules)
                for _ in range(2)]
    eventually(db.count, 63, timeout=60)
    for drainer in drainers:
        drainer.kill()
