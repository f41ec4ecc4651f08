"""What each kind of failure costs, and that a bad event delays no other.

Most tests run three times: on the store, on `apply` and on an endpoint.
"""

import itertools
import json
import threading
import time
from contextlib import closing

import pytest

from harness import Answer, eventually
from harness.events import (WEBHOOK_SECRET, effects, entry, install_function,
                            states)
from harness.jobs import FAILS, job

KEYED = "key = json:/k\n"
SLEEP = "WHILE NOT EXISTS (SELECT FROM mended) LOOP PERFORM pg_sleep(0.1); " \
        "END LOOP"


class Stage:
    """Where the queue q's events of the type "bad" fail, until `mend()`.

    `fail` takes "rejected", "doubtful", "hangs", or a fault of that stage's
    own. The notes that `histories` gives have "attempt" if they spent one.
    """

    def __init__(self, stack, hookwell, db, redis):
        self.stack = stack
        self.hookwell = hookwell
        self.db = db
        self.redis = redis
        self._numbers = itertools.count()

    def start(self, settings=""):
        return self.hookwell.start(
            config=f"[queue q]\n{settings}\n{self.section}")

    def add(self, type, count=1):
        """Each event has a key of its own. Returns their ids."""
        ids = [f"{type}-{next(self._numbers)}" for _ in range(count)]
        self.redis.add_all("q", [entry(id, type, k=id) for id in ids])
        return ids

    def wait_done(self, ids):
        eventually(lambda: len(set(ids) - set(self.done())), 0,
                   what="the number of events that have yet to succeed")

    def pass_good(self, count=1):
        self.wait_done(self.add("good", count))

    def done(self):
        return self.db.column(
            "SELECT id FROM hookwell.deliveries WHERE state = 'done'")

    def dead(self):
        """Attempts, by id."""
        return dict(self.db.sql("SELECT id, attempts FROM hookwell.deliveries "
                                "WHERE state = 'dead'"))

    def histories(self):
        return self.db.column(
            "SELECT history FROM hookwell.deliveries "
            "WHERE id LIKE 'bad-%' AND history <> '[]'")

    def failures(self):
        """For each bad event that has failed, the attempt that each of its
        notes spent, or None. Repeats of a free failure may share a note."""
        return [[note.get("attempt") for note in history
                 if "action" not in note]
                for history in self.histories()]

    def spent(self):
        return sum(map(bool, itertools.chain(*self.failures())))

    def backing_off(self):
        """How many events are not due for minutes."""
        return self.db.count("hookwell.deliveries WHERE state = 'waiting' "
                             "AND due_at > now() + '5 min'")


class InPostgres(Stage):
    faults = {"rejected": "RAISE 'no'", "hangs": SLEEP,
              "doubtful": "RAISE serialization_failure"}
    check = ("IF {}.type = 'bad' THEN "
             "PERFORM nextval('tries'); PERFORM fault(); END IF;")

    def __init__(self, *servers):
        super().__init__(*servers)
        install_function(self.hookwell, self.db, self.check.format("e"))
        self.db.sql("CREATE TABLE mended (); CREATE SEQUENCE tries; "
                    "CREATE TABLE strict (n int NOT NULL CHECK (n > 0))")

    def fail(self, how):
        self.db.sql("CREATE OR REPLACE FUNCTION fault() RETURNS void "
                    "LANGUAGE plpgsql "
                    f"AS $$ BEGIN {self.faults.get(how, how)}; END $$")

    def mend(self):
        self.fail("NULL")
        self.db.sql("INSERT INTO mended DEFAULT VALUES")

    def tries(self):
        return self.db.value("SELECT last_value FROM tries")

    def hanging(self):
        """Statements that are past any time that a batch is given."""
        return set(self.db.sql("""
            SELECT pid, query_start FROM pg_stat_activity
            WHERE datname = current_database() AND state = 'active'
              AND now() - query_start > '1.5 s'"""))


class Store(InPostgres):
    name, section = "q", ""

    def __init__(self, *servers):
        super().__init__(*servers)
        self.db.sql(f"""CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {self.check.format("NEW")} RETURN NEW; END $$""")
        self.trigger("TRIGGER guard BEFORE INSERT ON hookwell.events")

    def trigger(self, definition):
        self.db.sql("DROP TRIGGER IF EXISTS guard ON hookwell.events")
        self.db.sql(f"CREATE {definition} FOR EACH ROW "
                    "EXECUTE FUNCTION guard()")

    def done(self):
        return self.db.column("SELECT id FROM hookwell.events")

    def dead(self):
        return {letter["id"].decode(): int(letter["attempts"])
                for letter in self.redis.entries("q", ":dead")}

    def backing_off(self):
        return self.redis.client.zcount(self.redis.key("q", ":retry"),
                                        (time.time() + 300) * 1000, "inf")

    def histories(self):
        # In one transaction, or an entry that dies meanwhile is seen twice.
        both = self.redis.client.pipeline()
        both.hvals(self.redis.key("q", ":history"))
        both.xrange(self.redis.key("q", ":dead"))
        waiting, letters = both.execute()
        return [json.loads(history) for history in
                waiting + [fields[b"history"] for _, fields in letters]]


class Apply(InPostgres):
    name, section = "q/apply", "apply = handle\n"


class Endpoint(Stage):
    name = "q/crm"
    faults = {"rejected": 400, "doubtful": 503, "hangs up": None}

    def __init__(self, *servers):
        super().__init__(*servers)
        self.hookwell.run("migrate")
        self._mended = threading.Event()
        self._hanging = set()
        self.stack.callback(self._mended.set)
        self.receiver = self.stack.receiver(self._respond)
        self.point_at(self.receiver.url)

    def point_at(self, url):
        secret = self.stack.file("crm.secret", WEBHOOK_SECRET)
        self.section = (f"[endpoint q/crm]\nurl = {url}\n"
                        f"secret_file = {secret}\n")

    def _respond(self, call):
        if call.headers["hookwell-type"] != "bad":
            return 200
        if self._answer != "hangs":
            return self._answer
        self._hanging.add(call.headers["webhook-id"])
        self._mended.wait()
        return 200

    def fail(self, how):
        self._answer = (self.faults.get(how, how) if isinstance(how, str)
                        else how)

    def mend(self):
        self.fail(200)
        self._mended.set()

    def tries(self):
        return sum(id.startswith("bad-") for id in self.called())

    def hanging(self):
        return set(self._hanging)

    def called(self):
        return [call.headers["webhook-id"] for call in self.receiver.calls]


STAGES = {"store": Store, "apply": Apply, "endpoint": Endpoint}


@pytest.fixture(params=STAGES)
def stage(request, stack, hookwell, db, redis):
    return STAGES[request.param](stack, hookwell, db, redis)


def at(*stages):
    return pytest.mark.parametrize("stage", stages, indirect=True)


def faults(**by_stage):
    """Parameters `stage` and `fault`, from each stage's faults by name."""
    return pytest.mark.parametrize("stage, fault", [
        pytest.param(stage, fault, id=f"{stage}-{name}")
        for stage, named in by_stage.items() for name, fault in named.items()
    ], indirect=["stage"])


def findings(hookwell):
    return {finding["code"]: finding for finding in
            hookwell.run("status", "--json").json()["findings"]}


# Rejected: always spends an attempt, and other events go on.

def test_a_few_good_events_among_many_rejected(stage):
    stage.fail("rejected")
    stage.start(KEYED)
    stage.pass_good()
    ids = []
    for type in (["bad"] * 12 + ["good"] * 3 + ["bad"] * 15) * 3:
        ids += stage.add(type)
        time.sleep(0.05)  # A steady stream, rather than one batch.
    stage.wait_done([id for id in ids if id.startswith("good")])
    eventually(lambda: [notes[0] for notes in stage.failures()], [1] * 81)
    assert not stage.dead()


def test_one_good_event_amid_a_backlog_of_rejected(stage):
    stage.fail("rejected")
    stage.add("bad", 100)
    good = stage.add("good")
    stage.add("bad", 100)
    stage.start()
    stage.wait_done(good)
    eventually(lambda: [notes[0] for notes in stage.failures()], [1] * 200)
    assert not stage.dead()


REJECTED = {"raises": "RAISE 'no'", "check": "INSERT INTO strict VALUES (0)"}


@faults(store=REJECTED,
        apply={**REJECTED, "null": "INSERT INTO strict VALUES (NULL)"},
        endpoint={status: status for status in (301, 404, 500)})
def test_rejected_events_die_on_a_quiet_queue(stage, fault):
    stage.fail(fault)
    bad = stage.add("bad", 8)
    stage.start("attempts = 3\nbackoff = 20ms")
    eventually(stage.dead, dict.fromkeys(bad, 3))
    assert stage.failures() == [[1, 2, 3]] * 8
    if isinstance(stage, Endpoint):
        assert sorted(stage.called()) == sorted(bad * 3)


@at("apply", "endpoint")
def test_a_destination_s_timeout_spends_an_attempt(stage):
    stage.fail("hangs")
    bad = stage.add("bad", 5)
    stage.start("attempts = 1\ntimeout = 1s")
    eventually(stage.dead, dict.fromkeys(bad, 1))


def test_keys_go_on_once_their_first_events_die(stage):
    stage.fail("rejected")
    stage.redis.add_all("q", [entry(f"{type}-{key}", type, k=key)
                              for type in ("bad", "good") for key in range(5)])
    stage.start(KEYED + "on_dead = skip\nattempts = 2\nbackoff = 20ms")
    stage.wait_done([f"good-{key}" for key in range(5)])
    eventually(stage.dead, {f"bad-{key}": 2 for key in range(5)})
    stage.hookwell.run("dlq", "drop", "q", "--all", "--yes")
    assert not stage.dead()


def test_failing_jobs_run_their_catches(hookwell, db, publish):
    install_function(hookwell, db, FAILS)
    publish([job(f"j{n}", "bad", catch={"type": "page"}) for n in range(5)])
    hookwell.start(config="[queue jobs]\napply = handle\n"
                   "attempts = 3\nbackoff = 20ms")
    eventually(lambda: sorted(effects(db)), [f"j{n}:catch" for n in range(5)])
    assert db.sql("SELECT state, attempts FROM hookwell.deliveries "
                  "WHERE id NOT LIKE '%:catch'") == [("dead", 3)] * 5


# Doubtful: spends an attempt only if another event has succeeded since.

TRANSIENT = {
    **{code: f"RAISE SQLSTATE '{code}'" for code in (
        "08006", "25P03", "40001", "40P01", "53100", "55P03", "58030")},
    "right": "PERFORM FROM pg_authid",
    "table": "PERFORM FROM missing",
    "column": "PERFORM missing FROM strict",
    "function": "PERFORM missing()",
    "terminated": "PERFORM pg_terminate_backend(pg_backend_pid())"}


@faults(store={**TRANSIENT, "null": "INSERT INTO strict VALUES (NULL)"},
        apply=TRANSIENT,
        endpoint={how: how for how in (502, 503, 504, "hangs up")})
def test_a_doubtful_event_dies_only_while_others_succeed(stage, fault):
    stage.fail(fault)
    [bad] = stage.add("bad")
    stage.start("attempts = 2\nbackoff = 20ms")
    eventually(lambda: stage.tries() > 8)
    assert (stage.spent(), stage.dead()) == (0, {})

    eventually(lambda: stage.pass_good() or stage.dead(), {bad: 2})
    assert stage.spent() == 2 and len(stage.done()) >= 2


@at("store")
def test_a_timeout_in_the_store_is_doubtful(stage):
    stage.fail("hangs")
    [bad] = stage.add("bad")
    stage.start("attempts = 1\nbackoff = 20ms\ntimeout = 1s")
    eventually(lambda: stage.tries() > 3)
    assert (stage.spent(), stage.dead()) == (0, {})
    eventually(lambda: stage.add("good") and stage.dead().get(bad), 1)


def test_each_success_lets_one_doubtful_failure_count(stage):
    def spent_after_a_retry():
        stage.hookwell.run("retry", stage.name)
        eventually(stage.backing_off, 1)
        return stage.spent()

    stage.fail("doubtful")
    stage.start("backoff = 1h")
    # A success before the first failure does not count.
    stage.pass_good()
    stage.add("bad")
    eventually(stage.backing_off, 1)
    assert spent_after_a_retry() == 0
    stage.pass_good()
    eventually(stage.spent, 1)
    assert spent_after_a_retry() == 1


def test_a_success_makes_only_free_failures_due(stage):
    stage.start("backoff = 1h")
    stage.fail("rejected")
    rejected = stage.add("bad", 3)
    eventually(stage.spent, 3)
    stage.fail("doubtful")
    doubtful = stage.add("bad", 40)
    eventually(lambda: len(stage.failures()), 43)

    stage.mend()
    stage.pass_good()
    stage.wait_done(doubtful)
    stage.pass_good()
    assert set(rejected).isdisjoint(stage.done())
    assert stage.spent() == 3


def test_a_long_run_of_doubt_slows_the_tries_until_a_success(stage):
    def failed():
        return len(stage.failures())

    stage.fail("doubtful")
    stage.start("backoff = 1h")
    bad = stage.add("bad", 520)
    eventually(failed, 520)

    began = time.monotonic()
    bad += stage.add("bad", 2000)
    eventually(lambda: failed() >= 520 + 75)
    # 25 tries a second. No load on the machine can make this shorter.
    assert time.monotonic() - began >= 1.5
    assert stage.spent() == 0

    # At that pace the rest would take longer than `eventually` waits.
    stage.mend()
    stage.wait_done(bad)
    assert stage.spent() == 0


# Postponed: never spends an attempt, and other events go on.

@faults(endpoint={
    "429": 429, "429 and a time": Answer(429, {"Retry-After": "1"}),
    "503 and a time": Answer(503, {"Retry-After": "1"}),
    "400 and a time": Answer(400, {"Retry-After": "1"})})
def test_a_postponed_event_spends_nothing_while_others_succeed(stage, fault):
    stage.fail(fault)
    bad = stage.add("bad", 8)
    stage.start("attempts = 1\nbackoff = 20ms")
    eventually(lambda: stage.pass_good() or
               min(map(stage.called().count, bad)) >= 3)
    stage.mend()
    stage.wait_done(bad)
    assert stage.spent() == 0


@at("endpoint")
@pytest.mark.parametrize("status", [429, 503])
def test_a_success_does_not_cut_a_retry_after_short(stage, status):
    stage.start("backoff = 1h")
    stage.fail(Answer(status, {"Retry-After": "3600"}))
    [postponed] = stage.add("bad")
    eventually(stage.failures, [[None]])
    stage.fail("doubtful")
    doubtful = stage.add("bad")
    eventually(stage.failures, [[None]] * 2)

    stage.mend()
    stage.pass_good()
    stage.wait_done(doubtful)
    stage.pass_good()
    assert stage.called().count(postponed) == 1


# Unreachable: never spends an attempt, and all wait while one probe backs off.

@pytest.mark.parametrize("fault, mend, error", [
    ("REVOKE INSERT ON hookwell.events FROM CURRENT_USER",
     "GRANT INSERT ON hookwell.events TO CURRENT_USER", "permission denied"),
    ("COMMIT; BEGIN; LOCK hookwell.events", "COMMIT", "timeout"),
    ("ALTER ROLE CURRENT_USER SET default_transaction_read_only = on",
     "ALTER ROLE CURRENT_USER RESET ALL", "read-only"),
], ids=["no right", "locked", "read-only"])
def test_a_store_that_takes_no_rows_spends_nothing(hookwell, db, redis, fault,
                                                   mend, error):
    config = "attempts = 1\nbackoff = 1h\ntimeout = 2s"
    hookwell.drain(config)
    redis.add_all("q", map(entry, range(20)))
    with closing(db.connect()) as connection:
        connection.autocommit = True
        connection.cursor().execute(fault)
        hookwell.start(config=config).wait_log(error)
        assert not redis.client.exists(redis.key("q", ":retry"))
        connection.cursor().execute(mend)
    eventually(db.count, 20)
    assert redis.length("q", ":dead") == 0


@pytest.mark.parametrize("kind", [Store, Apply, Endpoint])
def test_postgres_going_down_in_mid_try_spends_nothing(stack, redis, kind):
    db = stack.postgres().database()
    stage = kind(stack, stack.hookwell(redis, db), db, redis)
    stage.fail("hangs")
    drainer = stage.start("attempts = 1\ntimeout = 1h")
    ids = stage.add("bad")
    eventually(stage.hanging)
    db.server.stop()
    ids += stage.add("good", 20)
    drainer.wait_log("waiting for Postgres")
    db.server.start()
    stage.mend()
    stage.wait_done(ids)
    assert stage.spent() == 0


@at("endpoint")
def test_a_closed_port_spends_nothing(stage, stack, hookwell):
    port = stack.port()
    stage.point_at(f"http://127.0.0.1:{port}")
    stage.start("attempts = 1\nbackoff = 1h")
    ids = stage.add("bad")
    eventually(lambda: "destination_down" in findings(hookwell))
    ids += stage.add("bad", 100)
    stack.receiver(port=port)
    stage.wait_done(ids)
    assert stage.spent() == 0


@pytest.fixture
def tls_proxy(stage, stack, hookwell):
    """Between the drainer and an endpoint that has TLS."""
    certificate = stack.ca.issue()
    hookwell.env["SSL_CERT_FILE"] = certificate.ca
    proxy = stack.proxy(stack.receiver(tls=certificate))
    stage.point_at(f"https://{proxy.address}")
    return proxy


@at("endpoint")
def test_one_probe_tries_an_endpoint_whose_tls_fails(stage, hookwell,
                                                     tls_proxy):
    tls_proxy.refusing = True
    stage.start("attempts = 1\nbackoff = 1h")
    ids = stage.add("bad")
    eventually(lambda: "destination_down" in findings(hookwell))
    ids += stage.add("bad", 500)
    eventually(stage.db.count, 501)
    before = tls_proxy.accepted
    eventually(lambda: tls_proxy.accepted >= before + 2)
    assert tls_proxy.accepted < 30
    tls_proxy.refusing = False
    stage.wait_done(ids)
    assert stage.spent() == 0


@at("endpoint")
def test_a_timeout_before_anything_is_sent_spends_nothing(stage, tls_proxy):
    tls_proxy.freeze()
    ids = stage.add("bad")
    stage.start("backoff = 20ms\ntimeout = 1s")
    eventually(lambda: tls_proxy.accepted >= 3)
    assert stage.spent() == 0
    tls_proxy.thaw()
    stage.wait_done(ids)


# Retries

def test_hanging_retries_leave_room_for_first_tries(stage):
    stage.fail("rejected")
    stage.start("backoff = 1h\ntimeout = 1h")
    bad = stage.add("bad", 200)
    eventually(stage.spent, 200)
    stage.fail("hangs")
    stage.hookwell.run("retry", stage.name)
    eventually(stage.hanging)
    for _ in range(3):
        stage.pass_good(50)
    stage.mend()
    stage.wait_done(bad)


@at("endpoint")
def test_first_tries_keep_their_order_among_retries(stage):
    stage.fail("rejected")
    ids = [id for _ in range(30)
           for id in stage.add("bad", 4) + stage.add("good")]
    stage.start("concurrency = 1\nbackoff = 1ms\nattempts = 10000")
    eventually(lambda: list(dict.fromkeys(stage.called())), ids)


@pytest.mark.parametrize("whole_queue", [True, False])
def test_retry_makes_waiting_retries_due(stage, whole_queue):
    stage.fail("rejected")
    stage.start("backoff = 1h")
    bad = stage.add("bad", 8)
    eventually(stage.failures, [[1]] * 8)
    stage.hookwell.run("retry", "q" if whole_queue else stage.name)
    eventually(stage.failures, [[1, 2]] * 8)
    stage.mend()
    stage.hookwell.run("retry", "q" if whole_queue else stage.name)
    stage.wait_done(bad)


@at("endpoint")
def test_retry_touches_nothing_else(stage, hookwell, db, redis):
    def attempts():
        return {(row.queue, row.destination, row.id): row.attempts
                for row in db.sql("SELECT * FROM hookwell.deliveries "
                                  "WHERE id IN ('bad', 'delayed')")}

    install_function(hookwell, db, FAILS)
    stage.fail("rejected")
    stage.section += "[queue other]\napply = handle\nbackoff = 1h\n"
    stage.start("apply = handle\nbackoff = 1h")
    tomorrow = json.dumps({"at": int(time.time() + 86400) * 1000})
    redis.add_all("q", [entry("bad", "bad"),
                        {**entry("delayed", "bad"), "job": tomorrow}])
    redis.add_all("other", [entry("bad", "bad")])
    before = {("q", "crm", "bad"): 1, ("q", "crm", "delayed"): 0,
              ("q", "apply", "bad"): 1, ("q", "apply", "delayed"): 0,
              ("other", "apply", "bad"): 1}
    eventually(attempts, before)

    hookwell.run("retry", "q/crm")
    # Whatever else it had made due would be tried along with these.
    for queue in ("q", "other"):
        redis.add_all(queue, [entry("later")])
    eventually(lambda: db.count("hookwell.deliveries WHERE state = 'done'"), 3)
    eventually(attempts, {**before, ("q", "crm", "bad"): 2})


# An event that hangs is set aside.

TRIGGERS = {
    "before": "TRIGGER guard BEFORE INSERT ON hookwell.events",
    "after": "TRIGGER guard AFTER INSERT ON hookwell.events",
    "deferred": "CONSTRAINT TRIGGER guard AFTER INSERT ON hookwell.events "
                "INITIALLY DEFERRED"}


def pass_good_while_hanging(stage):
    """Before the try that hangs has reached its timeout."""
    hanging = eventually(stage.hanging, what="a try that hangs")
    for _ in range(3):
        stage.pass_good(20)
    assert hanging & stage.hanging()


@at("store")
@pytest.mark.parametrize("rules", ["", KEYED], ids=["unkeyed", "keyed"])
@pytest.mark.parametrize("trigger", TRIGGERS)
def test_an_event_whose_trigger_hangs(stage, hookwell, redis, trigger, rules):
    stage.trigger(TRIGGERS[trigger])
    stage.fail("hangs")
    good = stage.add("good", 20)
    [bad] = stage.add("bad")
    good += stage.add("good", 20)
    stage.start(rules)
    stage.wait_done(good)
    pass_good_while_hanging(stage)

    assert redis.client.zcard(redis.key("q", ":retry")) == 1
    eventually(lambda: any(
        bad in finding.get("error", "") for code, finding
        in findings(hookwell).items() if code in ("poison", "store_down")))
    stage.mend()
    stage.wait_done([bad])


@at("store", "apply")
@pytest.mark.parametrize("rules", ["", KEYED], ids=["unkeyed", "keyed"])
def test_events_that_wait_for_a_row(stage, db, rules):
    db.sql("INSERT INTO strict VALUES (1)")
    stage.fail("UPDATE strict SET n = n + 1")
    with closing(db.connect()) as application:
        application.cursor().execute("UPDATE strict SET n = n")
        bad = stage.add("bad", 6)
        good = stage.add("good", 20)
        stage.start(rules)
        stage.wait_done(good)
        pass_good_while_hanging(stage)
        assert stage.spent() == 0
    stage.wait_done(bad)
    assert db.value("SELECT n FROM strict") == 1 + 6


@at("store", "apply")
@pytest.mark.parametrize("rules", ["", KEYED], ids=["unkeyed", "keyed"])
def test_an_event_that_hangs_again_when_retried(stage, rules):
    stage.fail("hangs")
    [bad] = stage.add("bad")
    drainer = stage.start(rules + "timeout = 2s\nbackoff = 1h")
    eventually(stage.failures)
    eventually(stage.hanging, set())
    drainer.stop()

    stage.start(rules)
    stage.hookwell.run("retry", "q")
    pass_good_while_hanging(stage)
    stage.mend()
    stage.wait_done([bad])


@at("store", "apply")
def test_a_slow_event_gets_the_whole_timeout_and_keeps_its_order(stage, db):
    stage.fail("PERFORM pg_sleep(1.5)")
    stage.redis.add_all("q", [entry(n, "bad" if n == 1 else "good", k="same")
                              for n in range(4)])
    if isinstance(stage, Store):
        install_function(stage.hookwell, db)
        stage.section = Apply.section
    stage.start(KEYED + "attempts = 1")
    eventually(lambda: effects(db), list("0123"))


# A body that is too costly to parse

def array(element, count):
    return b"[" + b",".join([element] * count) + b"]"


@pytest.mark.parametrize("element, count, copies, parsed", [
    (b"{}", 1_700_000, 1, False), (b"[]", 1_700_000, 1, False),
    (b"{}", 500_000, 1, False), (b"{}", 499_999, 4, True),
    (b"0", 12_000_000, 1, False), (b"0", 3_999_000, 1, True),
    (b'"{[,]}"', 600_000, 1, True),
], ids=["objects", "arrays", "one too many", "most objects", "values",
        "most values", "brackets in strings"])
def test_a_body_cannot_exhaust_a_backend_s_memory(stack, redis, element, count,
                                                  copies, parsed):
    server = stack.postgres()
    server.stop()
    server.argv[:0] = ["prlimit", f"--as={1 << 30}"]
    db = server.start().database()
    body = array(element, count)
    redis.add_all("q", [{"id": f"large-{n}", "body": body}
                        for n in range(copies)]
                  + [entry(n, k=n) for n in range(50)])
    stack.hookwell(redis, db).start(config="[queue q]\n" + KEYED)
    eventually(db.count, copies + 50, timeout=90)
    assert db.sql("SELECT length(body), payload IS NOT NULL "
                  "FROM hookwell.events WHERE id LIKE 'large-%'"
                  ) == [(len(body), parsed)] * copies
    assert "out of memory" not in server.log()


# What a function leaves behind

@pytest.mark.parametrize("scope", ["SESSION", "LOCAL"])
@pytest.mark.parametrize("name, value", [
    ("role", None), ("search_path", "elsewhere"), ("app.tenant", "acme"),
    ("TimeZone", "Asia/Tokyo"), ("synchronous_commit", "off"),
    ("default_transaction_read_only", "on")])
def test_a_function_s_settings_end_with_its_call(hookwell, db, redis, scope,
                                                 name, value):
    if name == "role":
        value = db.server.role()
        db.admin(f"GRANT {value} TO {db.owner}")
    note = f"INSERT INTO public.seen VALUES (current_setting('{name}', true));"
    install_function(hookwell, db, f"{note} SET {scope} {name} = '{value}';")
    # The triggers see what the drainer's own statements run with.
    db.sql(f"""
        CREATE TABLE seen (value text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {note} RETURN NULL; END $$;
        CREATE TRIGGER note AFTER INSERT ON hookwell.events
            EXECUTE FUNCTION note();
        CREATE TRIGGER note AFTER INSERT OR UPDATE ON hookwell.deliveries
            EXECUTE FUNCTION note()""")
    hookwell.start(config="[queue q]\napply = handle")
    for total in (20, 40, 60):
        redis.add_all("q", map(entry, range(total - 20, total)))
        eventually(lambda: list(states(db).values()), ["done"] * total)

    assert sorted(map(int, effects(db))) == list(range(60))
    assert db.value("SELECT count(DISTINCT xact) FROM effects") < 60
    assert db.count("seen") > 60
    assert db.count("seen WHERE value = %s", value) == 0
    assert db.count("hookwell.deliveries WHERE history <> '[]'") == 0
