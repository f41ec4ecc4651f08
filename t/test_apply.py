"""The user's SQL function: once for each event, whatever it does."""

import re
from contextlib import closing

import pytest

from harness import eventually
from harness.events import effects, entry, install_function, states

APPLY = "backoff = 20ms\nattempts = 3\n[queue q]\napply = handle\n"


def delivery(db, id):
    return db.sql("SELECT * FROM hookwell.deliveries WHERE id = %s", id)[0]


def test_each_event_is_applied_once_in_batches(hookwell, db, redis):
    install_function(hookwell, db)
    redis.add_all("q", [entry(n % 2000) for n in range(3000)])
    hookwell.drain(APPLY)
    assert sorted(map(int, effects(db))) == list(range(2000))
    assert db.value("SELECT count(DISTINCT xact) FROM effects") < 100
    assert set(states(db).values()) == {"done"}


@pytest.mark.parametrize("failure, code", [
    ("RAISE 'no %', e.payload", "P0001"),
    ("RAISE check_violation USING MESSAGE = e.payload", "23514"),
    ("ASSERT false", "P0004"),
    ("PERFORM pg_sleep(60)", "57014"),
    ("INSERT INTO orphans VALUES (1)", "23503"),
], ids=["raises", "own code", "asserts", "hangs", "deferred"])
def test_a_bad_event_dies_alone(hookwell, db, redis, failure, code):
    db.sql("CREATE TABLE parents (id int PRIMARY KEY); CREATE TABLE orphans "
           "(id int REFERENCES parents INITIALLY DEFERRED)")
    install_function(hookwell, db, f"IF e.id = '3' THEN {failure}; END IF;")
    redis.add_all("q", [entry(n, card="4242") for n in range(40)])
    drainer = hookwell.start(
        config=APPLY + ("timeout = 2s" if code == "57014" else ""))
    eventually(lambda: states(db), {
        str(n): "dead" if n == 3 else "done" for n in range(40)})

    assert sorted(map(int, effects(db))) == [n for n in range(40) if n != 3]
    bad = delivery(db, "3")
    assert [(h["attempt"], h["code"]) for h in bad.history] == [
        (1, code), (2, code), (3, code)]
    assert db.value("SELECT sum(attempts) FROM hookwell.deliveries") == 3
    drainer.wait_log("dead")
    assert "4242" not in drainer.log()


def test_the_function_gets_the_usual_planner(hookwell, db, redis):
    changed = ("pg_settings WHERE category LIKE 'Query Tuning%' "
               "AND name <> 'jit' AND setting <> reset_val")
    install_function(hookwell, db,
                     f"ASSERT NOT EXISTS (SELECT FROM {changed});")
    redis.add_all("q", [entry("a")])
    hookwell.drain(APPLY + "attempts = 1")
    assert states(db) == {"a": "done"}


def test_a_slow_function_runs_on_all_its_threads_but_one(hookwell, db, redis):
    db.sql("CREATE TABLE gate ()")
    install_function(hookwell, db, "LOCK gate IN SHARE MODE;")
    redis.add_all("q", map(entry, range(200)))
    with closing(db.connect()) as keeper:
        keeper.cursor().execute("LOCK gate")
        hookwell.start(config="connections = 10\n" + APPLY + "timeout = 1h")
        # The other soon gives way, for events that are not slow.
        eventually(lambda: db.count("""pg_locks WHERE NOT granted
            AND relation = 'gate'::regclass AND now() - waitstart > '2 s'"""),
                   10 - 3)
    eventually(lambda: sorted(map(int, effects(db))), list(range(200)))
    assert db.value("SELECT sum(attempts) FROM hookwell.deliveries") == 0


def test_a_hanging_event_holds_up_no_other(hookwell, db, redis):
    install_function(hookwell, db,
                     "IF e.type = 'hang' THEN PERFORM pg_sleep(999); END IF;")
    redis.add_all("q", [entry(n, "hang" if n in (2, 3) else "t")
                        for n in range(20)])
    drainer = hookwell.start(config=APPLY + "timeout = 10m\nclaim_after = 1h")
    eventually(lambda: len(effects(db)), 18)
    redis.add_all("q", map(entry, range(20, 3000)))
    eventually(lambda: len(effects(db)), 2998)
    eventually(lambda: redis.length("q"), 0)
    drainer.kill()


@pytest.mark.parametrize("failure", [
    "RAISE serialization_failure", "RAISE deadlock_detected",
    "PERFORM pg_terminate_backend(pg_backend_pid())"])
def test_a_transient_failure_spends_nothing(hookwell, db, redis, failure):
    db.sql("CREATE SEQUENCE tries")
    install_function(hookwell, db, f"""
        IF nextval('tries') <= 6 THEN {failure}; END IF;""")
    redis.add_all("q", [entry("a")])
    hookwell.start(config=APPLY + "attempts = 1")
    eventually(lambda: states(db), {"a": "done"})
    assert (effects(db), delivery(db, "a").attempts) == (["a"], 0)


def test_batches_that_deadlock_spend_nothing(hookwell, db, redis):
    db.sql("CREATE TABLE totals AS SELECT generate_series(0, 9) k, 0 n")
    db.admin(f"ALTER DATABASE {db.name} SET deadlock_timeout = '50ms'")
    install_function(hookwell, db, """
        UPDATE totals SET n = n + 1 WHERE k = abs(hashtext(e.id)) % 10;""")
    redis.add_all("q", map(entry, range(1500)))
    for _ in range(2):
        hookwell.start(config=APPLY + "attempts = 1")
    eventually(lambda: db.value("SELECT sum(n) FROM totals"), 1500)
    assert set(states(db).values()) == {"done"}


def test_a_broken_function_is_down_and_spends_nothing(hookwell, db, redis):
    install_function(hookwell, db, "PERFORM FROM missing_table;")
    hookwell.start(config=APPLY + "attempts = 1")
    redis.add_all("q", map(entry, range(100)))
    eventually(lambda: db.count("hookwell.destinations WHERE failed > 300 "
                                "AND down_since IS NOT NULL"))
    eventually(lambda: redis.length("q"), 0)
    install_function(hookwell, db)
    eventually(lambda: len(effects(db)), 100)
    assert db.value("SELECT sum(attempts) FROM hookwell.deliveries") == 0


@pytest.mark.parametrize("definition, complaint", [
    ("", "does not exist"),
    ("CREATE FUNCTION handle(text) RETURNS int RETURN 1", "does not exist"),
    ("CREATE PROCEDURE handle(hookwell.events) BEGIN ATOMIC END",
     "not a plain function")])
def test_a_wrong_function_is_reported(hookwell, db, definition, complaint):
    hookwell.run("migrate")
    db.sql(definition or "SELECT")
    result = hookwell.run("drain", config=APPLY, check=False)
    assert result.returncode == 1
    assert "handle(hookwell.events)" in result.stderr
    assert complaint in result.stderr


def test_no_event_slips_past_new_rules(hookwell, db, redis):
    install_function(hookwell, db)
    hookwell.start()
    old = hookwell.start(config="[queue q]")
    redis.add_all("q", [entry("before")])
    eventually(db.count, 1)
    old.wait_log("is draining")

    hookwell.drain(APPLY)
    redis.add_all("q", map(entry, range(100)))
    eventually(lambda: db.count("hookwell.deliveries"), 100)

    old.reload("[queue q]\napply = missing")
    old.wait_log("not reloaded")
    old.reload(APPLY)
    eventually(lambda: len(effects(db)), 100)


def test_each_reload_is_answered(hookwell):
    def answers():
        return re.findall("not reloaded|reloaded the settings$", drainer.log(),
                          re.MULTILINE)

    drainer = hookwell.start(config="")
    drainer.wait_log("is draining")
    for count, config in enumerate(["", "attempts = many"] * 2, 1):
        drainer.reload(config)
        eventually(lambda: len(answers()), count)
    assert "repeated" not in drainer.log()


def test_rate_holds_over_all_drainers(hookwell, db, redis):
    install_function(hookwell, db)
    for _ in range(3):
        hookwell.start(config=APPLY + "rate = 50")
    redis.add_all("q", map(entry, range(80)))
    eventually(lambda: len(effects(db)), 80)
    # No load on the machine can make this shorter.
    assert db.value("SELECT max(at) - min(stored_at) "
                    "FROM effects, hookwell.events").total_seconds() >= 1.4


@pytest.mark.parametrize("concurrency", [1, 2])
def test_concurrency_holds_over_all_drainers(hookwell, db, redis, concurrency):
    install_function(hookwell, db, "PERFORM pg_sleep(0.02);")
    for _ in range(3):
        hookwell.start(config=APPLY + f"concurrency = {concurrency}")
    redis.add_all("q", map(entry, range(80)))
    eventually(lambda: len(effects(db)), 80)
    assert db.value("""
        WITH spans AS (SELECT min(at) began, max(at) ended FROM effects
                       GROUP BY xact)
        SELECT max((SELECT count(*) FROM spans b
                    WHERE a.began BETWEEN b.began AND b.ended))
        FROM spans a""") == concurrency


def test_keep_deletes_only_what_is_finished(hookwell, db, redis):
    install_function(hookwell, db, """
        IF e.type = 'bad' THEN RAISE 'no'; END IF;""")
    redis.add_all("q", [entry(n, k=n, v=1) for n in range(1200)]
                  + [entry("dead", "bad", k="x"), entry("held", k="x")])
    redis.add_all("plain", [entry("a")])
    redis.add_all("kept", [entry("b")])
    hookwell.start(config="keep = 1s\n" + APPLY + "key = json:/k\n"
                   "version = json:/v\n[queue kept]\nkeep = forever")
    eventually(lambda: states(db), {"dead": "dead", "held": "waiting"},
               ignore=Exception)
    eventually(lambda: db.column("SELECT id FROM hookwell.events ORDER BY 1"),
               ["b", "dead", "held"])
    assert db.count("hookwell.latest WHERE payload IS NOT NULL") == 1200
