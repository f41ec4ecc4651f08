"""`keep`, when a user's foreign key or trigger is in its way."""

import pytest

from harness import eventually
from harness.events import effects, entry, install_function, states

RULES = "[queue q]\napply = handle\nkey = json:/k\n"
KEEP = "keep = 1s\n" + RULES
# Several steps of pruning, with an obstacle in the first and in a later one.
EVENTS = 1200
PINNED = ["evt_0", "evt_700"]


@pytest.fixture(autouse=True)
def finished(hookwell, redis, db):
    install_function(hookwell, db)
    redis.add_all("q", [entry(f"evt_{n}", k=n) for n in range(EVENTS)])
    hookwell.drain(RULES)


def stored(db):
    return db.column("SELECT id FROM hookwell.events ORDER BY id")


def not_pruned(hookwell):
    findings = hookwell.run("status", "--json").json()["findings"]
    return next((f for f in findings if f["code"] == "not_pruned"), None)


def refer_to(db, ids, options=""):
    db.sql(f"""CREATE TABLE invoices (
                   queue text, id text,
                   CONSTRAINT invoice_source FOREIGN KEY (queue, id)
                       REFERENCES hookwell.events {options})""")
    db.sql("INSERT INTO invoices SELECT 'q', unnest(%s)", ids)


def before_delete(db, body):
    db.sql(f"""
        CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN {body} RETURN OLD; END $$;
        CREATE TRIGGER guard BEFORE DELETE ON hookwell.events
        FOR EACH ROW EXECUTE FUNCTION guard()""")


@pytest.mark.parametrize("indexed, options", [
    (True, ""), (False, ""), (True, "DEFERRABLE INITIALLY DEFERRED"),
], ids=["indexed", "unindexed", "deferred"])
def test_a_foreign_key_spares_only_its_events(hookwell, db, indexed, options):
    refer_to(db, PINNED, options)
    if indexed:
        db.sql("CREATE INDEX ON invoices (queue, id)")
    hookwell.start(config=KEEP)
    eventually(db.count, len(PINNED))
    assert stored(db) == PINNED
    assert states(db) == dict.fromkeys(PINNED, "done")

    finding = eventually(lambda: not_pruned(hookwell))
    assert (finding["level"], finding["subject"]) == ("warning", "q")
    assert "invoice_source" in finding["error"]
    assert any(id in finding["error"] for id in PINNED)

    db.sql("DELETE FROM invoices")
    eventually(db.count, 0)
    eventually(lambda: not_pruned(hookwell), None)


def test_pruning_gets_past_many_events_that_must_stay(hookwell, db):
    refer_to(db, [f"evt_{n}" for n in range(EVENTS - 10)])
    hookwell.start(config=KEEP)
    eventually(db.count, EVENTS - 10)


def test_a_trigger_refuses_one_delete(hookwell, db):
    before_delete(db, "IF OLD.id = 'evt_7' THEN RAISE 'under audit'; END IF;")
    hookwell.start(config=KEEP)
    eventually(db.count, 1)
    assert states(db) == {"evt_7": "done"}
    error = eventually(lambda: not_pruned(hookwell))["error"]
    assert "evt_7" in error and "under audit" in error


@pytest.fixture
def slow_pruning(hookwell, db):
    """A drainer whose deletes do not end while `slow` has a row.

    That is how a foreign key without an index behaves on a large table.
    """
    db.sql("CREATE TABLE slow AS SELECT 1; CREATE SEQUENCE deletes")
    before_delete(db, """
        PERFORM nextval('deletes');
        WHILE EXISTS (SELECT FROM slow) LOOP
            PERFORM pg_sleep(0.02);
        END LOOP;""")
    # With the usual timeout, a blocked store would get its turn in the end.
    hookwell.start(config="timeout = 1h\n" + KEEP)
    eventually(lambda: db.value("SELECT is_called FROM deletes"))


def test_slow_pruning_holds_up_no_event(slow_pruning, redis, db):
    for n in range(3):
        redis.add("q", **entry(f"new_{n}", k=0))
        eventually(lambda: effects(db)[-1], f"new_{n}")
    assert db.count() == EVENTS + 3

    db.sql("DELETE FROM slow")
    eventually(db.count, 0)


def test_pruning_does_not_undo_a_replay(slow_pruning, hookwell, db):
    hookwell.run("pause", "q/apply")
    replay = hookwell.start("replay", "q/apply", "evt_0", "--json")
    eventually(lambda: not replay.alive or db.count(
        "pg_stat_activity WHERE datname = %s AND wait_event_type = 'Lock'",
        db.name))
    db.sql("DELETE FROM slow")
    replay.wait()

    # Either may have come first, but a replay that was reported must run.
    again = int(replay.wait_log(r'"again": *(\d+)')[1])
    eventually(lambda: db.count("hookwell.events WHERE id <> 'evt_0'"), 0)
    hookwell.run("resume", "q/apply")
    eventually(lambda: (db.count(), db.count("hookwell.deliveries")), (0, 0))
    assert effects(db).count("evt_0") == 1 + again


def test_another_file_does_not_shorten_a_queue_s_keep(hookwell, db, redis):
    redis.add("b", **entry("kept"))
    hookwell.drain("[queue b]\nkeep = 365d")
    redis.add("c", **entry("pruned"))
    hookwell.drain()
    hookwell.start(config="keep = 1s\n[queue a]")
    eventually(lambda: db.column("SELECT id FROM hookwell.events "
                                 "WHERE queue IN ('b', 'c')"), ["kept"])
    assert "365d" in hookwell.run("rules").stdout
