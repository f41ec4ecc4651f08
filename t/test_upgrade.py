"""From release 0.1.0 to today's build, and `migrate --print`."""

import re
import threading
from collections import defaultdict
from contextlib import closing
from datetime import datetime

import pytest

from harness import ROOT, builds, eventually
from harness.events import (WEBHOOK_SECRET, effects, entry, install_function,
                            job_entry, states)
from harness.process import run
from harness.release import release_build

VERSION = 2
APPLY = "[queue q]\napply = handle\nkey = json:/k\n"
DDL = r"(?im)^\s*(CREATE|ALTER|DROP)\b"

USER_OBJECTS = """
    ALTER TABLE hookwell.events ADD region text NOT NULL DEFAULT 'eu';
    CREATE VIEW all_events AS SELECT * FROM hookwell.events;
    CREATE VIEW all_deliveries AS SELECT * FROM hookwell.deliveries;
    CREATE TABLE invoices (queue text, id text,
                           FOREIGN KEY (queue, id) REFERENCES hookwell.events);
    -- Bodies in this form depend on what they name, as views do.
    CREATE FUNCTION label(e hookwell.events) RETURNS text
        RETURN e.region || '/' || e.id;
    CREATE FUNCTION redrive_all() RETURNS integer
        RETURN hookwell.redrive('q', 'apply', 100)"""


@pytest.fixture
def old(stack, redis, db):
    return stack.hookwell(redis, db, build=release_build())


def psql(db, script, user=""):
    """As in a plain pipe, it goes on after errors. Returns those."""
    stderr = run([builds.program("psql", db.server.build), "-Xq",
                  db.url_for(user=user)], stdin=script).stderr
    return re.findall("ERROR: +(.*)", stderr)


def printed(hookwell, *options, **more):
    return hookwell.run("migrate", "--print", *options, **more).stdout


def by_drain(hookwell, db):
    hookwell.drain()


def by_migrate(hookwell, db):
    hookwell.run("migrate")


def by_script(hookwell, db):
    assert psql(db, printed(hookwell)) == []


every_way = pytest.mark.parametrize("upgrade",
                                    [by_drain, by_migrate, by_script])


def version(db):
    return db.value("SELECT max(version) FROM hookwell.migrations")


def schema(db):
    dump = run([builds.program("pg_dump", db.server.build), "--schema-only",
                "--no-owner", db.url]).stdout
    # Recent versions add psql commands with a random key.
    return re.sub(r"(?m)^\\.*", "", dump)


def endpoint(stack, receiver):
    secret = stack.file("crm.secret", WEBHOOK_SECRET)
    return f"[endpoint q/crm]\nurl = {receiver.url}\nsecret_file = {secret}\n"


def called(receiver):
    return [call.headers["webhook-id"] for call in receiver.calls]


def finding_codes(hookwell):
    return [finding["code"]
            for finding in hookwell.run("status", "--json").json()["findings"]]


# Work that 0.1.0 left half done. An event KEY-N is the Nth of its key.

def pair(key, type="t"):
    return [entry(f"{key}-1", type, k=key), entry(f"{key}-2", k=key)]


def by_key(ids):
    """{KEY: "12"} if each of a key's two events came once and in order."""
    numbers = defaultdict(str)
    for id in ids:
        key, _, number = id.partition("-")
        numbers[key] += number
    return numbers


def applied(db, jobs=False):
    return db.column("SELECT id FROM effects WHERE (key IS NULL) = %s "
                     "ORDER BY n", jobs)


def leave_work_half_done(old, redis, db, config):
    """Postgres refuses the type `poison`, and `handle` the type `bad`.

    Fewer than five fail in a row, which 0.1.0 would take for an outage.
    """
    def drain(settings, *entries):
        redis.add_all("q", entries)
        old.drain(settings + config)

    dying, waiting = "attempts = 1\n", "backoff = 1h\n"
    drain(dying, *pair("done"))
    old.run("pause", "q/crm")
    drain(dying, *pair("letter", "poison"), *pair("retried", "poison"),
          *pair("dropped", "poison"), *pair("dead", "bad"))
    old.run("dlq", "drop", "q", "dropped-1")

    redis.add_all("jobs", [
        job_entry("chain", {"then": [{"type": "bad", "body": "{}"},
                                     {"type": "t", "body": "{}"}],
                            "catch": {"type": "t", "body": "{}"}}),
        job_entry("delayed", {"at": 1000 * int(
            datetime.fromisoformat("2041-01-01T08:00Z").timestamp())})])
    acknowledged = redis.add("q", **entry("acked-1", "poison", k="acked"))
    drain(waiting, entry("acked-2", k="acked"), *pair("refused", "poison"),
          *pair("failed", "bad"))
    redis.client.xack(redis.key("q"), "postgres", acknowledged)

    # A drainer died with these in hand, having committed the first.
    redis.add_all("q", [entry("done-2", k="done"), entry("read-1", k="read")])
    redis.client.xreadgroup("postgres", "gone", {redis.key("q"): ">"})
    old.run("dlq", "retry", "q", "retried-1")
    redis.add_all("q", [entry("read-2", k="read"), *pair("queued")])

    assert by_key(applied(db)) == {"done": "12", "dropped": "2"}
    assert applied(db, jobs=True) == ["chain"]


@pytest.mark.parametrize("way", ["drain", "script", "role without DDL rights"])
def test_work_left_half_done_is_finished_once_and_in_order(stack, redis, way):
    db = stack.postgres().database()
    db.server.set_clock("2041-01-01T06:00Z")
    role = db.server.role() if way.startswith("role") else db.owner
    grant = ["--grant", role] if role != db.owner else []
    old = stack.hookwell(redis, db.url_for(user=role), build=release_build())
    new = stack.hookwell(redis, db.url_for(user=role))
    crm = stack.receiver()
    config = (APPLY + endpoint(stack, crm) + "[queue jobs]\napply = handle\n"
              "[schedule daily]\nqueue = jobs\ncron = 0 7 * * *\n")

    assert psql(db, printed(old, *grant)) == []
    install_function(old, db, "IF e.type = 'bad' THEN RAISE 'no'; END IF;")
    db.sql(f"""{USER_OBJECTS};
        GRANT ALL ON effects, effects_n_seq TO {role};
        ALTER TABLE hookwell.events
            ADD CONSTRAINT no_poison CHECK (type <> 'poison')""")
    leave_work_half_done(old, redis, db, config)
    db.sql("INSERT INTO invoices VALUES ('q', 'done-1');"
           "ALTER TABLE hookwell.events DROP CONSTRAINT no_poison")
    install_function(old, db)
    rows = db.sql("SELECT * FROM all_events")
    failures = ("SELECT id, state, attempts, history FROM all_deliveries "
                "WHERE attempts > 0 AND NOT reserved ORDER BY id")
    failed = db.sql(failures)
    assert [row.id for row in failed] == ["chain:1", "dead-1", "failed-1"]

    if grant:
        result = new.drain(config, check=False)
        assert result.returncode == 1 and "migrate --print" in result.stderr
        assert version(db) == 1
    if way != "drain":
        assert psql(db, printed(new, *grant)) == []
    drainer = new.start(config=config)

    # What was dead, paused or not yet due stays so.
    finished = {"done": "12", "dropped": "2", "acked": "2", "retried": "12",
                "read": "12", "queued": "12"}
    eventually(lambda: by_key(applied(db)), finished)
    assert drainer.stop() == 0
    new.drain(config)
    assert version(db) == VERSION
    assert by_key(applied(db)) == finished
    assert applied(db, jobs=True) == ["chain"]
    assert called(crm) == ["done-1", "done-2"]
    assert db.sql(failures) == failed
    dead = new.run("dlq", "list", "q", "--json").json()["events"]
    assert sorted(event["id"] for event in dead) == ["dead-1", "letter-1"]

    assert db.value("SELECT redrive_all()") == 1
    new.run("dlq", "retry", "q", "letter-1")
    new.run("resume", "q/crm")
    # The refused entry waits by Redis's clock, and the rest by Postgres's.
    new.run("retry", "q")
    db.server.set_clock("2041-01-01T09:00Z")
    new.drain(config)

    finished |= dict.fromkeys(["letter", "dead", "refused", "failed"], "12")
    assert by_key(applied(db)) == by_key(called(crm)) == finished
    jobs = applied(db, jobs=True)
    assert sorted(jobs) == ["chain", "chain:1", "chain:2",
                            "daily:2041-01-01T07:00:00Z", "delayed"]
    assert jobs.index("chain:1") < jobs.index("chain:2")
    assert db.count("all_deliveries WHERE state <> 'done' OR reserved") == 0
    assert [redis.length("q"), redis.length("q", ":dead")] == [0, 0]

    now = db.sql("SELECT * FROM all_events")
    assert len(now) == len(effects(db)) and all(row in now for row in rows)
    assert db.value("SELECT label(e) FROM hookwell.events e "
                    "WHERE id = 'queued-1'") == "eu/queued-1"
    assert "foreign key" in psql(db, "DELETE FROM hookwell.events")[0]


def test_the_recorded_rules_outlast_the_upgrade(stack, old, hookwell, redis,
                                                db):
    crm = stack.receiver()
    config = APPLY + "version = json:/v\n" + endpoint(stack, crm) + "types = t"
    install_function(old, db)
    redis.add("q", **entry("a", k=1, v=2))
    old.drain(config)
    old.run("pause", "q")

    redis.add_all("q", [entry("b", k=1, v=1), entry("c", "other", k=1, v=3)])
    redis.add("plain", **entry("d"))
    without_a_file = hookwell.start()
    eventually(db.count, 2)
    assert db.count("hookwell.events WHERE queue = 'q'") == 1
    hookwell.run("resume", "q")
    eventually(db.count, 4)
    assert without_a_file.stop() == 0

    hookwell.drain(config)
    assert db.sql("SELECT id, key, stale FROM effects ORDER BY n") == [
        ("a", "1", False), ("b", "1", True), ("c", "1", False)]
    assert called(crm) == ["a", "b"]


@pytest.mark.parametrize("owns", [True, False], ids=["owner", "granted"])
def test_a_superuser_s_upgrade_takes_no_right_away(stack, old, hookwell, redis,
                                                   db, owns):
    role = db.owner if owns else db.server.role()
    assert psql(db, printed(old, "--grant", role)) == []
    install_function(old, db)
    db.sql(f"GRANT ALL ON effects, effects_n_seq TO {role}")
    assert psql(db, printed(hookwell), user="postgres") == []

    redis.add("q", **job_entry("a", {"then": [{"type": "t", "body": "{}"}]}))
    stack.hookwell(redis, db.url_for(user=role)).drain(APPLY)
    assert effects(db) == ["a", "a:1"]
    # The owner can still apply the next release's functions.
    db.sql("UPDATE hookwell.migrations SET functions = 'of another build'")
    hookwell.run("migrate")


# A 0.1.0 drainer that is still running.

def start(hookwell, config):
    drainer = hookwell.start(config=config)
    drainer.wait_log("is draining")
    return drainer


def await_passes(proxy, statement):
    """Returns once the statement has been sent three more times."""
    for _ in range(3):
        proxy.trap("freeze", statement).wait()
        proxy.thaw()


def test_an_old_drainer_stores_nothing_and_is_reported(old, hookwell, redis,
                                                       db):
    # Entries that it held on to would stay out of reach.
    config = "claim_after = 1h\n" + APPLY
    install_function(old, db)
    outdated = start(old, config)
    for queue in "q", "plain":
        redis.add(queue, **entry("before", k=1))
    eventually(lambda: (db.count(), effects(db)), (2, ["before"]))

    hookwell.run("migrate")
    queues = "q", "plain", "unheard-of"
    for queue in queues:
        redis.add(queue, **entry("after", k=1))
    for queue in queues:
        outdated.wait_log(rf"\b{queue}\b.*rules differ")
    assert db.count() == 2
    eventually(lambda: "drainer_outdated" in finding_codes(hookwell))

    hookwell.start(config=config)
    eventually(lambda: (db.count(), effects(db)), (5, ["before", "after"]))
    assert outdated.stop() == 0
    eventually(lambda: finding_codes(hookwell), [])


def test_an_old_drainer_does_not_start_again(old, hookwell, db):
    hookwell.run("migrate")
    result = old.drain(check=False)
    assert result.returncode == 1 and "upgrade hookwell" in result.stderr


def test_an_upgrade_under_load(old, hookwell, redis, db):
    sent = []

    def send():
        ids = range(len(sent), len(sent) + 20)
        redis.add_all("q", [entry(n, k=n % 7) for n in ids])
        sent.extend(ids)
        return True

    install_function(old, db)
    start(old, APPLY)
    eventually(lambda: send() and db.count("effects") > 100)
    drainers = [hookwell.start(config=APPLY) for _ in range(2)]
    eventually(lambda: send() and all("is draining" in drainer.log()
                                      for drainer in drainers))
    send()

    eventually(lambda: db.count("hookwell.deliveries WHERE state = 'done'"),
               len(sent))
    ran = [int(id) for id in effects(db)]
    assert sorted(ran, key=lambda n: n % 7) == sorted(sent, key=lambda n: n % 7)
    assert db.count("hookwell.deliveries WHERE attempts > 0") == 0


@pytest.mark.parametrize("stage", ["store", "apply"])
def test_an_old_drainer_is_in_mid_transaction(old, hookwell, redis, db, stage):
    def sessions(condition):
        return db.count(f"pg_stat_activity WHERE datname = %s AND {condition}",
                        db.name)

    gate = """WHILE EXISTS (SELECT FROM closed) LOOP
                  PERFORM pg_sleep(0.02);
              END LOOP;"""
    db.sql("CREATE TABLE closed AS SELECT 1")
    install_function(old, db, gate if stage == "apply" else "")
    if stage == "store":
        db.sql(f"""CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql
                   AS $$ BEGIN {gate} RETURN NEW; END $$;
                   CREATE TRIGGER gate BEFORE INSERT ON hookwell.events
                   FOR EACH ROW EXECUTE FUNCTION gate()""")
    redis.add_all("q", [
        job_entry("a", {"then": [{"type": "t", "body": "{}"}]}, k=1),
        entry("b", k=1)])
    start(old, APPLY)
    eventually(lambda: sessions("wait_event = 'PgSleep'"))

    drainer = hookwell.start(config=APPLY)
    eventually(lambda: sessions("wait_event_type = 'Lock'")
               or "is draining" in drainer.log())
    db.sql("DELETE FROM closed")
    drainer.wait_log("is draining")
    redis.add("q", **entry("c", k=1))

    eventually(lambda: states(db),
               dict.fromkeys(["a", "a:1", "b", "c"], "done"))
    assert applied(db) == ["a", "b", "c"]
    assert applied(db, jobs=True) == ["a:1"]
    assert db.count("hookwell.deliveries WHERE attempts > 0") == 0


@pytest.mark.parametrize("status", [200, 400])
def test_an_old_drainer_has_a_call_in_flight(stack, old, hookwell, redis, db,
                                             status):
    answer = threading.Event()
    stack.callback(answer.set)

    def respond(call):
        if "From" not in call.headers:
            return 200
        answer.wait()
        return status

    crm = stack.receiver(respond)
    config = ("claim_after = 2s\nbackoff = 20ms\n[queue q]\nkey = json:/k\n"
              + endpoint(stack, crm))
    redis.add_all("q", [
        job_entry("a", {"then": [{"type": "t", "body": "{}"}]}, k=1),
        entry("b", k=1)])
    outdated = start(old, config + "header = From: old")
    crm.wait(1)

    start(hookwell, config)
    answer.set()
    redis.add("q", **entry("c", k=1))
    eventually(lambda: states(db),
               dict.fromkeys(["a", "a:1", "b", "c"], "done"))
    assert outdated.stop() == 0

    # Its answer may go unrecorded, so that one call may be repeated.
    calls = called(crm)
    assert calls.count("a:1") == 1
    assert re.fullmatch("a+bc", "".join(id for id in calls if id != "a:1"))
    assert {call.headers["webhook-id"] for call in crm.calls
            if "From" in call.headers} == {"a"}


def test_an_old_drainer_s_keep_deletes_nothing(stack, hookwell, redis, db):
    proxy = stack.proxy(db)
    old = stack.hookwell(redis, proxy.url(db), build=release_build())
    install_function(old, db)
    start(old, "keep = 1s\n" + APPLY)
    hookwell.run("migrate")
    for queue in "q", "plain":
        redis.add(queue, **entry("a", k=1))
    hookwell.start(config=APPLY)
    eventually(lambda: (db.count(), effects(db)), (2, ["a"]))

    eventually(lambda: db.value("SELECT now() > max(finished_at) + '1s' "
                                "FROM hookwell.deliveries"))
    await_passes(proxy, b"SELECT name, rules FROM hookwell.queues")
    assert db.count() == 2


# The migration itself.

def test_the_first_migration_is_the_released_one():
    released = release_build().parent / "drainer/schema/tables.sql"
    first = ROOT / "drainer/schema/migrations/0001.sql"
    assert first.read_bytes() == released.read_bytes()


@every_way
def test_an_upgraded_schema_equals_a_new_one(stack, old, hookwell, db, upgrade):
    old.run("migrate")
    upgrade(hookwell, db)
    fresh = db.server.database()
    stack.callback(fresh.drop)
    stack.hookwell(None, fresh).run("migrate")
    assert version(db) == version(fresh) == VERSION
    assert schema(db) == schema(fresh)


@every_way
def test_events_are_neither_rewritten_nor_locked(old, hookwell, redis, db,
                                                 upgrade):
    files = """SELECT oid, relfilenode FROM pg_class
               WHERE oid = 'hookwell.events'::regclass
                  OR oid IN (SELECT indexrelid FROM pg_index
                             WHERE indrelid = 'hookwell.events'::regclass)"""
    redis.add("q", **entry("a"))
    old.drain()
    before = set(db.sql(files))
    with closing(db.connect()) as application:
        application.cursor().execute(
            "SELECT FROM hookwell.events; UPDATE hookwell.events SET type = ''")
        upgrade(hookwell, db)
        assert version(db) == VERSION
    assert before <= set(db.sql(files))


def test_print_starts_from_the_database_s_version(old, hookwell, db):
    nowhere = {"DATABASE_URL": None}
    whole = printed(hookwell, env=nowhere)
    assert "CREATE TABLE hookwell.events" in whole
    assert printed(hookwell) == printed(hookwell, "--from", 0) == whole

    old.run("migrate")
    rest = printed(hookwell)
    assert "CREATE TABLE hookwell.events" not in rest and re.search(DDL, rest)
    assert printed(hookwell, "--from", 1, env=nowhere) == rest
    assert printed(hookwell, "--from", 0) == whole
    assert version(db) == 1


def test_print_has_nothing_to_add_to_a_current_schema(hookwell, db):
    by_script(hookwell, db)
    assert version(db) == VERSION
    script = printed(hookwell)
    assert not re.search(DDL, script)
    assert psql(db, script) == []


@pytest.mark.parametrize("actual, assumed", [
    (0, 1), (1, 0), (1, VERSION), (VERSION, 0), (VERSION, 1)])
def test_a_script_refuses_another_version(old, hookwell, db, actual, assumed):
    if actual:
        (old if actual == 1 else hookwell).run("migrate")
    before = schema(db)
    errors = psql(db, printed(hookwell, "--from", assumed))
    assert errors and "version" in errors[0]
    assert schema(db) == before


@pytest.mark.parametrize("words", [
    ["--print", "--from", VERSION + 1], ["--print", "--from", "-1"],
    ["--print", "--from", "one"], ["--from", 1],
], ids=["future", "negative", "word", "no print"])
def test_a_bad_from_is_refused(hookwell, words):
    result = hookwell.run("migrate", *words, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert "--from" in result.stderr


def test_print_does_not_guess_when_the_database_is_out_of_reach(stack, db):
    hookwell = stack.hookwell(None, db.url_for(port=stack.port()))
    result = hookwell.run("migrate", "--print", check=False)
    assert (result.returncode, result.stdout) == (1, "")


@pytest.mark.parametrize("words", [["migrate"], ["migrate", "--print"],
                                   ["drain"]], ids=" ".join)
def test_a_newer_schema_is_refused(hookwell, db, words):
    hookwell.run("migrate")
    db.sql("UPDATE hookwell.migrations SET version = version + 1 "
           "WHERE version = %s", VERSION)
    result = hookwell.run(*words, check=False)
    assert result.returncode == 1 and "upgrade hookwell" in result.stderr


@every_way
def test_functions_are_applied_again_when_they_change(hookwell, db, upgrade):
    hookwell.run("migrate")
    db.sql(USER_OBJECTS)
    current = schema(db)
    db.sql("""CREATE OR REPLACE FUNCTION hookwell.redrive(
                  queue text, destination text, most integer)
              RETURNS integer RETURN -1""")
    upgrade(hookwell, db)
    assert db.value("SELECT redrive_all()") == -1, "the digest is unchanged"

    db.sql("UPDATE hookwell.migrations SET functions = 'of another build'")
    upgrade(hookwell, db)
    assert schema(db) == current
    assert not re.search(DDL, printed(hookwell))
