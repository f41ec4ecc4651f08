"""A queue or destination that is stuck holds up no other."""

import itertools
import threading
from contextlib import closing

import pytest

from harness import BUILD, builds, eventually
from harness.events import WEBHOOK_SECRET, entry, install_function

# What the function or trigger does for an event of the type "stuck".
WAITS = {"row lock": "UPDATE account SET n = n + 1",
         "sleep": "WHILE (SELECT n FROM account) = 0 LOOP "
                  "PERFORM pg_sleep(0.1); END LOOP"}


@pytest.fixture
def endpoint(stack):
    secret = stack.file("endpoint.secret", WEBHOOK_SECRET)
    return lambda name, url, settings="": (
        f"[endpoint {name}]\nurl = {url}\nsecret_file = {secret}\n{settings}\n")


class Healthy:
    """A queue whose function and endpoint take every event."""

    def __init__(self, db, redis, config):
        self.db = db
        self.redis = redis
        self.config = config
        self._numbers = itertools.count()

    def delivers(self, times=1, type="t"):
        """Publishes events one at a time, and waits for each."""
        for id in itertools.islice(self._numbers, times):
            self.redis.add_all("healthy", [entry(id, type, k=id)])
            eventually(lambda: self.db.count(
                "hookwell.deliveries WHERE queue = 'healthy' AND id = %s "
                "AND state = 'done'", str(id)), 2,
                what="the healthy queue's deliveries")
        return True


@pytest.fixture
def healthy(stack, hookwell, db, redis, endpoint):
    install_function(hookwell, db)
    return Healthy(db, redis,
                   "[queue healthy]\napply = handle\nkey = json:/k\n"
                   + endpoint("healthy/crm", stack.receiver().url))


@pytest.fixture
def application(db):
    """Holds up whatever is in WAITS, until it commits."""
    db.sql("CREATE TABLE account AS SELECT 0 AS n")
    with closing(db.connect()) as connection:
        connection.cursor().execute("UPDATE account SET n = 1")
        yield connection


def stuck_statements(db, longer_than="1.5 s"):
    """By default, those that are past any time that a batch is given."""
    return set(db.sql("""
        SELECT pid, query_start FROM pg_stat_activity
        WHERE datname = current_database() AND state = 'active'
          AND now() - query_start > %s""", longer_than))


def while_stuck(db, action):
    """The action must end before a stuck statement reaches its timeout."""
    stuck = eventually(lambda: stuck_statements(db), what="a stuck statement")
    action()
    assert stuck & stuck_statements(db)


def done(db):
    return db.count(
        "hookwell.deliveries WHERE queue <> 'healthy' AND state = 'done'")


def spent(db):
    return db.value("SELECT sum(attempts) FROM hookwell.deliveries")


def add_stuck(redis, queues, ids):
    for queue in range(queues):
        redis.add_all(f"q{queue}", [entry(n, "stuck", k=n) for n in ids])


def deliver_as_more_get_stuck(db, redis, healthy, queues):
    """Six in each queue, in batches that could each take a connection."""
    def add_the_rest():
        for n in range(1, 6):
            add_stuck(redis, queues, [n])
            healthy.delivers(2)
        # By then any that were first tried in a batch are stuck for good.
        eventually(lambda: healthy.delivers() and stuck_statements(db, "6 s"))

    add_stuck(redis, queues, [0])
    healthy.delivers()
    while_stuck(db, add_the_rest)


@pytest.mark.parametrize("queues", [1, 2, 3])
@pytest.mark.parametrize("wait", WAITS)
def test_beside_blocked_functions(hookwell, db, redis, healthy, application,
                                  wait, queues):
    install_function(hookwell, db,
                     f"IF e.type = 'stuck' THEN {WAITS[wait]}; END IF;")
    hookwell.start(config=healthy.config + "".join(
        f"[queue q{n}]\napply = handle\n" for n in range(queues)))
    deliver_as_more_get_stuck(db, redis, healthy, queues)
    assert done(db) == 0
    application.commit()
    eventually(lambda: done(db), 6 * queues)


def test_a_slow_function_beside_a_blocked_one(hookwell, db, redis, healthy,
                                              application):
    install_function(hookwell, db, f"""
        IF e.type = 'stuck' THEN {WAITS["row lock"]}; END IF;
        IF e.type = 'slow' THEN PERFORM pg_sleep(0.7); END IF;""")
    hookwell.start(config=healthy.config + "[queue q0]\napply = handle")
    add_stuck(redis, 1, range(6))
    while_stuck(db, lambda: healthy.delivers(2, "slow"))
    application.commit()
    eventually(lambda: done(db), 6)


def test_rejected_events_beside_a_blocked_and_a_slow_function(
        hookwell, db, redis, healthy, application):
    install_function(hookwell, db, f"""
        IF e.type = 'bad' THEN RAISE 'no'; END IF;
        IF e.queue = 'q0' THEN {WAITS["row lock"]}; END IF;
        IF e.queue = 'q1' THEN PERFORM pg_sleep(1); END IF;""")
    hookwell.start(config=healthy.config + "".join(
        f"[queue q{n}]\napply = handle\n" for n in range(2)))
    add_stuck(redis, 2, range(200))
    eventually(lambda: stuck_statements(db))
    redis.add_all("healthy", [entry(n, "bad" if n % 10 else "t", k=n)
                              for n in range(1000)])
    applied = ("hookwell.deliveries WHERE queue = 'healthy' "
               "AND destination = 'apply' AND state = 'done'")
    while_stuck(db, lambda: eventually(lambda: db.count(applied), 100))


def test_beside_slow_functions_with_backlogs(hookwell, db, redis, healthy):
    install_function(hookwell, db,
                     "IF e.type = 'stuck' THEN PERFORM pg_sleep(0.3); END IF;")
    hookwell.start(config=healthy.config + "".join(
        f"[queue q{n}]\napply = handle\n" for n in range(3)))
    add_stuck(redis, 3, range(1000))
    eventually(lambda: done(db))
    healthy.delivers(10)
    assert done(db) < 1000 and spent(db) == 0


@pytest.mark.parametrize("queues", [1, 3])
@pytest.mark.parametrize("wait", WAITS)
def test_beside_hanging_triggers(hookwell, db, redis, healthy, application,
                                 wait, queues):
    db.sql(f"""
        CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {WAITS[wait]}; RETURN NEW; END $$;
        CREATE TRIGGER guard BEFORE INSERT ON hookwell.events FOR EACH ROW
            WHEN (NEW.type = 'stuck') EXECUTE FUNCTION guard()""")
    hookwell.start(config=healthy.config + "".join(
        f"[queue q{n}]\nkey = json:/k\n" for n in range(queues)))
    deliver_as_more_get_stuck(db, redis, healthy, queues)
    application.commit()
    eventually(lambda: db.count("hookwell.events WHERE type = 'stuck'"),
               6 * queues)


@pytest.mark.parametrize("endpoints", [1, 20])
def test_beside_hanging_endpoints(stack, hookwell, db, redis, healthy, endpoint,
                                  endpoints):
    release = threading.Event()
    stack.callback(release.set)
    hung = stack.receiver(lambda call: release.wait() and 200)
    hookwell.start(config=healthy.config + "".join(
        endpoint(f"q0/e{n}", hung.url, "timeout = 1h")
        for n in range(endpoints)))
    add_stuck(redis, 1, range(50))
    hung.wait(32 * endpoints)
    healthy.delivers(10)
    release.set()
    eventually(lambda: done(db), 50 * endpoints)


@pytest.mark.parametrize("status", [400, 429, 503])
def test_beside_a_failing_endpoint_with_a_backlog(stack, hookwell, db, redis,
                                                  healthy, endpoint, status):
    failing = stack.receiver(lambda call: status)
    hookwell.start(config=healthy.config + endpoint(
        "q0/crm", failing.url, "backoff = 1ms\nattempts = 10000"))
    add_stuck(redis, 1, range(3000))
    failing.wait(600)
    healthy.delivers(10)
    assert bool(spent(db)) == (status == 400)


def test_beside_200_endpoints_with_a_backlog(stack, hookwell, db, redis,
                                             healthy, endpoint):
    sink = stack.nginx("return 200;", build=None, connections=8192,
                       listen="backlog=4096", log_level="warn")
    hookwell.start(config=healthy.config + "[queue q0]\nkey = json:/k\n"
                   + "".join(endpoint(f"q0/e{n}", sink.url)
                             for n in range(200)))
    healthy.delivers()
    add_stuck(redis, 1, range(1000))
    # While the backlog is stored, and then while it is called.
    eventually(lambda: healthy.delivers() and redis.length("q0") == 0,
               timeout=90)
    eventually(lambda: done(db))
    healthy.delivers(5)
    assert done(db) < 200 * 1000 / 2


@pytest.fixture
def slow_dns(stack, hookwell):
    """The drainer cannot look up slow-dns.invalid until this file exists."""
    shim = BUILD / "shims/slow-dns.so"
    assert shim.exists(), "run `make units`"
    resolved = stack.dir / "resolved"
    # ASan refuses to run unless it is loaded first.
    hookwell.env.update(
        LD_PRELOAD=f"{builds.asan_runtime(hookwell.program)} {shim}",
        SLOW_DNS_UNTIL=resolved)
    return resolved


def test_beside_a_lookup_that_outlasts_its_timeout(stack, hookwell, db, redis,
                                                   healthy, endpoint, slow_dns):
    def given_up():
        return "destination_down" in hookwell.run("status", "--json").stdout

    port = stack.receiver().port
    drainer = hookwell.start(config=healthy.config + endpoint(
        "q0/crm", f"http://slow-dns.invalid:{port}", "timeout = 2s"))
    add_stuck(redis, 1, range(6))
    drainer.wait_log("a lookup has begun")
    eventually(lambda: healthy.delivers() and given_up())
    healthy.delivers(10)
    assert (done(db), spent(db)) == (0, 0)
    slow_dns.touch()
    eventually(lambda: done(db), 6)


def test_a_lookup_does_not_hold_up_a_stop(stack, hookwell, redis, endpoint,
                                          slow_dns):
    drainer = hookwell.start(config=endpoint(
        "q0/crm", f"http://slow-dns.invalid:{stack.port()}", "timeout = 2s"))
    add_stuck(redis, 1, range(1))
    drainer.wait_log("a lookup has begun")
    assert drainer.stop() == 0
