"""Deliveries over HTTP."""

import base64
import hmac
import queue
import resource
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from email.utils import formatdate

import pytest

from harness import Answer, eventually
from harness.events import WEBHOOK_SECRET, entry, states


@pytest.fixture
def endpoint(stack):
    secret = stack.file("endpoint.secret", WEBHOOK_SECRET)

    def section(receiver, settings="", name="crm", backoff="20ms"):
        return (f"[endpoint q/{name}]\nsecret_file = {secret}\n"
                f"url = {getattr(receiver, 'url', receiver)}/hook\n"
                f"backoff = {backoff}\n{settings}\n")
    return section


def called(receiver):
    return [call.headers["webhook-id"] for call in receiver.calls]


def only_delivery(db):
    [row] = db.sql("SELECT * FROM hookwell.deliveries")
    return row


def is_signed(call):
    key = base64.b64decode(WEBHOOK_SECRET.removeprefix("whsec_"))
    signed = "{webhook-id}.{webhook-timestamp}.".format_map(
        call.headers).encode() + call.body
    return call.headers["webhook-signature"] == "v1," + base64.b64encode(
        hmac.digest(key, signed, "sha256")).decode()


def test_the_call_is_exact_and_signed(stack, hookwell, db, redis, endpoint):
    receiver = stack.receiver(lambda call: Answer(201, body=b"thanks\0"))
    config = endpoint(receiver, "header = Authorization: Bearer abc")
    body = bytes(range(256)) * 8000
    fields = dict(id="evt_1", type="a.b", body=body, headers="""{
        "content-type": "application/x-thing", "traceparent": "00-1",
        "webhook-id": "forged", "host": "elsewhere", "authorization": "old",
        "x-split": "a\\r\\nInjected: 1", "bad name": "x"}""")
    redis.add("q", **fields)
    hookwell.drain(config)
    redis.add("q", **fields)
    hookwell.drain(config)

    [call] = receiver.calls
    assert (call.method, call.path, call.body) == ("POST", "/hook", body)
    assert is_signed(call)
    headers = {name.lower(): value for name, value in call.headers.items()
               if name not in ("webhook-signature", "webhook-timestamp")}
    assert len(call.headers) == len(headers) + 2
    assert headers == {
        "host": f"127.0.0.1:{receiver.port}", "user-agent": "hookwell/0.2.0",
        "accept": "*/*", "webhook-id": "evt_1", "hookwell-type": "a.b",
        "hookwell-attempt": "1", "authorization": "Bearer abc",
        "content-type": "application/x-thing", "traceparent": "00-1",
        "content-length": str(len(body))}
    [note] = only_delivery(db).history
    assert (note["status"], note["response"]) == (201, "thanks\ufffd")


def test_any_id_and_an_empty_body(stack, hookwell, redis, endpoint):
    receiver = stack.receiver()
    redis.add("q", id=" caf\u00e9 ", body="")
    hookwell.drain(endpoint(receiver))
    [call] = receiver.calls
    assert is_signed(call) and "content-type" not in call.headers


def test_fan_out_by_type_past_a_hung_endpoint(stack, hookwell, db, redis,
                                              endpoint):
    release = threading.Event()
    hung = stack.receiver(lambda call: release.wait(60) and 200)
    every, some = stack.receiver(), stack.receiver()
    hookwell.start(config=endpoint(hung, "timeout = 1h", "hung")
                   + endpoint(every, "", "every")
                   + endpoint(some, "types = a.*, ?_c", "some"))
    types = ["a.x", "ax", "b_c", "bxc"]
    redis.add_all("q", [entry(n, types[n % 4]) for n in range(400)])
    eventually(lambda: db.count("hookwell.deliveries WHERE state = 'done'"),
               600)
    assert sorted(map(int, called(every))) == list(range(400))
    assert sorted(map(int, called(some))) == list(range(0, 400, 2))
    eventually(lambda: redis.length("q"), 0)
    assert len(hung.wait(32)) == 32
    release.set()
    hung.wait(400)


@pytest.mark.parametrize("answer, note", [
    (Answer(500, body=b"x" * (3 << 20)), {"status": 500,
                                          "response": "x" * 256}),
    (Answer(302, {"Location": "/elsewhere"}), {"status": 302}),
    (Answer(400, {"Retry-After": "0"}), {"status": 400}),
], ids=["error", "redirect", "no wait"])
def test_failures_end_dead(stack, hookwell, db, redis, endpoint, answer, note):
    receiver = stack.receiver(lambda call: answer)
    redis.add_all("q", [entry("a")])
    hookwell.start(config=endpoint(receiver, "attempts = 3"))
    eventually(lambda: db.count("hookwell.deliveries WHERE state = 'dead'"))
    assert [(call.path, call.headers["hookwell-attempt"])
            for call in receiver.calls] == [("/hook", n) for n in "123"]
    history = only_delivery(db).history
    assert [h["attempt"] for h in history] == [1, 2, 3]
    assert all(note.items() <= h.items() for h in history)


@pytest.mark.parametrize("concurrency", [1, 32])
def test_a_closed_connection_spends_nothing(stack, hookwell, db, redis,
                                            endpoint, concurrency):
    def respond(call):
        # Each connection has its own thread, and serves one request.
        used, connection.used = hasattr(connection, "used"), True
        return None if used else 200

    connection = threading.local()
    redis.add_all("q", map(entry, range(200)))
    hookwell.drain(endpoint(stack.receiver(respond),
                            f"attempts = 1\nconcurrency = {concurrency}"))
    assert db.value("SELECT failed FROM hookwell.destinations") == 0
    assert set(states(db).values()) == {"done"}


def test_tls_is_verified(stack, hookwell, db, redis, endpoint):
    receiver = stack.receiver(tls=stack.ca.issue())
    config = endpoint(receiver, "attempts = 1")
    redis.add_all("q", [entry("a")])
    doubting = hookwell.start(config=config)
    doubting.wait_log("the destination is down: SSL peer certificate")
    doubting.stop()
    assert called(receiver) == []
    hookwell.start(config=config, env={"SSL_CERT_FILE": stack.ca.issue().ca})
    eventually(lambda: states(db), {"a": "done"})


@pytest.mark.parametrize("status, header, least", [
    (429, lambda: "1", 1), (503, lambda: formatdate(time.time() + 3, True), 1),
    (503, lambda: "0", 0), (503, lambda: formatdate(0, True), 0),
    (429, None, 0)], ids=["seconds", "date", "zero", "past", "bare 429"])
def test_being_told_to_wait_spends_nothing(stack, hookwell, db, redis,
                                           endpoint, status, header, least):
    def respond(call):
        if len(receiver.calls) > 1:
            return 200
        return Answer(status, {"Retry-After": header()} if header else {})

    receiver = stack.receiver(respond)
    redis.add_all("q", [entry("a")])
    hookwell.start(config=endpoint(receiver, "attempts = 1"))
    first, second = receiver.wait(2)
    eventually(lambda: states(db), {"a": "done"})
    assert second.time - first.time >= least
    assert only_delivery(db).attempts == 0


def test_an_outage_amid_successes_spends_nothing(stack, hookwell, db, redis,
                                                 endpoint):
    receiver = stack.receiver(
        lambda call: 200 if len(receiver.calls) < 700 else 503)
    redis.add_all("q", map(entry, range(800)))
    hookwell.start(config=endpoint(receiver, "concurrency = 1\nattempts = 1"))
    eventually(lambda: db.value("SELECT failed > 300 FROM hookwell.destinations"
                                ), ignore=Exception)
    assert db.value("SELECT sum(attempts) FROM hookwell.deliveries") == 0


def test_until_empty_gives_up_on_an_endpoint_that_is_down(stack, hookwell,
                                                          redis, endpoint):
    redis.add_all("q", map(entry, range(10)))
    result = hookwell.drain(
        endpoint(stack.receiver(lambda call: 503), backoff="1h"), check=False)
    assert result.returncode == 1 and "q/crm is down" in result.stderr


def test_calls_may_outnumber_the_soft_limit_on_files(stack, hookwell, redis,
                                                     endpoint):
    release = threading.Event()
    receiver = stack.receiver(lambda call: release.wait(60) and 200)
    redis.add_all("q", map(entry, range(300)))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        hookwell.start(config=endpoint(receiver,
                                       "concurrency = 300\ntimeout = 1h"))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    receiver.wait(300)
    release.set()


def test_a_long_call_is_made_once(stack, hookwell, db, redis, endpoint):
    release = threading.Event()
    receiver = stack.receiver(lambda call: release.wait(60) and 200)
    for _ in range(2):
        hookwell.start(config=endpoint(receiver,
                                       "timeout = 2h\nclaim_after = 6s"))
    redis.add_all("q", [entry("a")])
    [call] = receiver.wait()
    eventually(lambda: db.value(
        "SELECT extract(epoch FROM expires_at) FROM hookwell.leases")
        > call.time + 11)
    release.set()
    eventually(lambda: states(db), {"a": "done"})
    assert called(receiver) == ["a"]


def test_find_shows_a_call_in_progress(stack, hookwell, db, redis, endpoint):
    release = threading.Event()
    receiver = stack.receiver(lambda call: release.wait(60) and 200)
    hookwell.start(config=endpoint(receiver, "timeout = 1h\nconcurrency = 1"))
    redis.add_all("q", map(entry, "ab"))
    [call] = receiver.wait()
    eventually(db.count, 2)
    assert [id for id in "ab" if "making the call" in hookwell.run(
        "find", id).stdout] == [call.headers["webhook-id"]]
    release.set()


def test_a_killed_drainer_s_call_is_repeated(stack, hookwell, db, redis,
                                             endpoint):
    receiver = stack.receiver()
    config = endpoint(receiver, "claim_after = 1s")
    drainer = hookwell.start(config=config)
    receiver.respond = lambda call: drainer.signal(signal.SIGKILL) or 200
    redis.add_all("q", [entry("a")])
    receiver.wait()
    drainer.kill()
    receiver.respond = lambda call: 200
    hookwell.drain("claim_after = 1s\n" + config)
    assert (called(receiver), states(db)) == (["a", "a"], {"a": "done"})


def overdue(db):
    return db.count("hookwell.leases WHERE expires_at < now()")


def test_an_overdue_lease_stands_until_taken(stack, hookwell, db, redis,
                                             endpoint):
    def respond(call):
        drainer.signal(signal.SIGSTOP)
        eventually(lambda: overdue(db))
        drainer.signal(signal.SIGCONT)
        return 200

    receiver = stack.receiver(respond)
    drainer = hookwell.start(config=endpoint(receiver, "claim_after = 1s"))
    redis.add_all("q", [entry("a")])
    receiver.wait()
    eventually(lambda: states(db), {"a": "done"})
    assert called(receiver) == ["a"]
    assert db.count("hookwell.leases") == 0


@pytest.mark.parametrize("build", [None, "pg18"])
def test_idle_drainers_take_turns_to_lease(stack, redis, endpoint, build):
    db = stack.postgres(build=build).database()
    hookwell = stack.hookwell(redis, db)
    receiver = stack.receiver()
    hookwell.drain(endpoint(receiver))
    hookwell.run("pause", "q/crm")
    redis.add_all("q", [entry("a")])
    hookwell.drain(endpoint(receiver))
    hookwell.run("resume", "q/crm")

    lease = ("SELECT id FROM hookwell.renew_lease('q', 'crm', %s, 1, 3600000, "
             "'{}', 32, 0, 0, 1000)")
    with closing(db.connect()) as first, ThreadPoolExecutor() as pool:
        cursor = first.cursor()
        cursor.execute(lease, [1])
        second = pool.submit(db.column, lease, 2)
        eventually(lambda: db.count("pg_locks WHERE NOT granted"))
        first.commit()
        assert (cursor.fetchall(), second.result()) == ([("a",)], [])


def test_the_first_back_from_an_outage_takes_no_call(stack, db, redis,
                                                     endpoint):
    release = threading.Event()
    receiver = stack.receiver(lambda call: release.wait(60) and 200)
    config = endpoint(receiver, "timeout = 1h\nclaim_after = 1h")
    proxy = stack.proxy(db.server)
    stack.hookwell(redis, proxy.url(db)).start(config=config)
    redis.add_all("q", [entry("a")])
    receiver.wait()
    proxy.refusing = True
    proxy.cut()
    db.sql("UPDATE hookwell.leases SET expires_at = now() - interval '1 day'")

    stack.hookwell(redis, db).start(config=config)
    eventually(lambda: overdue(db), 0)
    proxy.refusing = False
    release.set()
    eventually(lambda: states(db), {"a": "done"})
    assert called(receiver) == ["a"]


def test_a_delayed_request_leaves_the_lease_alone(stack, db, redis, endpoint):
    answers = queue.Queue()
    receiver = stack.receiver(lambda call: answers.get(timeout=60))
    proxy = stack.proxy(db.server)
    stack.hookwell(redis, proxy.url(db)).start(
        config="timeout = 1s\n" + endpoint(receiver, "timeout = 1h"))
    redis.add_all("q", [entry("a")])
    receiver.wait()
    trap = proxy.trap("freeze", b"hookwell.settle", before=True)
    answers.put(200)
    trap.wait()
    # The drainer gives that connection up, and goes on with another.
    eventually(lambda: states(db), {"a": "done"})
    waiting = eventually(lambda: db.value(
        "SELECT pid FROM pg_stat_activity WHERE datname = current_database() "
        "AND now() - xact_start > '2 s'"))
    redis.add_all("q", [entry("b")])
    receiver.wait(2)

    db.sql("UPDATE hookwell.destinations SET paused = true")
    proxy.thaw()
    eventually(lambda: db.count("pg_stat_activity WHERE pid = %s", waiting), 0)
    assert db.column("SELECT ids FROM hookwell.leases") == [["b"]]
    answers.put(200)


@pytest.mark.parametrize("late", [200, 500])
def test_a_result_counts_for_nothing_once_taken_over(stack, hookwell, db,
                                                     redis, endpoint, late):
    answers = [queue.Queue(), queue.Queue()]
    receiver = stack.receiver(
        lambda call: answers[receiver.calls.index(call)].get(timeout=60))
    config = endpoint(receiver, "timeout = 1h\nattempts = 1")
    frozen = hookwell.start(config=config + "claim_after = 1s")
    redis.add_all("q", [entry("a")])
    receiver.wait()
    frozen.signal(signal.SIGSTOP)
    hookwell.start(config=config + "claim_after = 1h")
    receiver.wait(2)

    # Renewing its lease does not win the delivery back.
    frozen.signal(signal.SIGCONT)
    eventually(lambda: db.column("SELECT ids FROM hookwell.leases ORDER BY 1"),
               [[], ["a"]])
    answers[0].put(late)
    eventually(lambda: db.count("hookwell.leases"), 1)
    assert states(db) == {"a": "waiting"}
    answers[1].put(201)
    eventually(lambda: states(db), {"a": "done"})
    assert [note["status"] for note in only_delivery(db).history] == [201]


def test_order_and_concurrency_over_drainers(stack, hookwell, db, redis,
                                             endpoint):
    slots, accepted, excess = threading.Semaphore(3), [], []

    def respond(call):
        n = int(call.headers["webhook-id"])
        if not slots.acquire(blocking=False):
            excess.append(n)
        time.sleep(0.002)
        fails = n % 23 == 0 and called(receiver).count(str(n)) == 1
        if not fails:
            accepted.append(n)
        slots.release()
        return 500 if fails else 200

    receiver = stack.receiver(respond)
    for _ in range(3):
        hookwell.start(config="[queue q]\nkey = json:/k\n"
                       + endpoint(receiver, "concurrency = 3"))
    redis.add_all("q", [entry(n, k=n % 10) for n in range(400)])
    eventually(lambda: len(accepted), 400)
    assert excess == []
    for key in range(10):
        assert [n for n in accepted if n % 10 == key] == list(
            range(key, 400, 10))


def test_rate(stack, hookwell, db, redis, endpoint):
    receiver = stack.receiver()
    for _ in range(2):
        hookwell.start(config=endpoint(receiver, "rate = 40"))
    began = time.time()
    redis.add_all("q", map(entry, range(60)))
    assert receiver.wait(60)[-1].time - began >= 1.3
