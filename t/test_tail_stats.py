"""hookwell tail and hookwell stats."""

import json

from harness import eventually
from harness.events import entry, install_function

INSERT = "INSERT INTO hookwell.events (queue, id, body) VALUES ('q', %s, '')"


def ids(text):
    return [json.loads(line)["id"] for line in text.split("\n")[:-1]
            if line.startswith("{")]


def test_tail_starts_a_few_back(hookwell, redis):
    redis.add_all("q", [entry(n, "ab"[n % 2], n="\x1b") for n in range(12)])
    hookwell.drain("connections = 2")

    def tail(*words):
        return hookwell.run("tail", "q", "--once", *words).stdout

    assert ids(tail("--json")) == [str(n) for n in range(2, 12)]
    assert ids(tail("--json", "-n", 4, "--type", "b")) == ["9", "11"]
    assert tail("-n", 1, "--body").endswith('11  {"n": "\\u001b"}\n')
    assert tail("-n", 0) == ""


def test_tail_misses_no_late_commit_and_no_outage(stack, redis):
    db = stack.postgres().database()
    hookwell = stack.hookwell(redis, db)
    redis.add("q", **entry("first"))
    hookwell.drain()
    tail = hookwell.start("tail", "q", "--json")
    tail.wait_log("first")

    slow = db.connect()
    slow.cursor().execute(INSERT, ["slow"])
    db.sql(INSERT, "quick")
    polls = ("SELECT max(query_start) FROM pg_stat_activity "
             "WHERE application_name = 'hookwell'")
    for _ in range(3):
        before = db.value(polls)
        eventually(lambda: db.value(polls) > before)
    slow.commit()
    slow.close()
    tail.wait_log("quick")

    db.server.stop()
    tail.wait_log("waiting for Postgres")
    db.server.start()
    db.sql(INSERT, "last")
    eventually(lambda: ids(tail.log_path.read_text()),
               ["first", "slow", "quick", "last"])


def test_stats(hookwell, redis, db):
    install_function(hookwell, db, "IF e.id = '1' THEN RAISE 'no'; END IF;")
    redis.add_all("q", [entry(n, "aab"[n % 3]) for n in range(6)])
    redis.add("plain", **entry(1))
    hookwell.drain("attempts = 1\n[queue q]\napply = handle")
    db.sql("""UPDATE hookwell.events SET stored_at = now() - interval '3 h',
              received_at = now() - interval '3 h 2 s' WHERE id = '0';
              INSERT INTO hookwell.deliveries (queue, id, destination)
              VALUES ('q', '2', 'crm')""")

    def stats(part, names, *words):
        rows = hookwell.run("stats", "--json", *words).json()[part]
        return [[row.get(name) for name in names.split()] for row in rows]

    assert stats("queues", "queue events done waiting dead success") == [
        ["plain", 1, 0, 0, 0, None], ["q", 5, 4, 1, 1, 0.8]]
    assert stats("types", "type events", "q", "--since", "4h") == [
        ["a", 4], ["b", 2]]
    assert stats("destinations", "destination events") == [["apply", 5],
                                                           ["crm", 1]]
    assert stats("periods", "events store_p95_ms", "--since", "4h")[0] == [
        1, 2000]
    assert "80.0%" in hookwell.run("stats").stdout
    assert "No stored event" in hookwell.run("stats", "--since", "0").stdout
